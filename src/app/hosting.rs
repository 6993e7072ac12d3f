//! The hosted dashboard's flags, and what is made from them.

use std::{net::SocketAddr, path::PathBuf, sync::Arc};

use oauth2::url::Url;
use tokio::{net::TcpListener, sync::watch};

use crate::{
    cluster::Cluster,
    egress::{
        issuer::{Issuer, Line, check_issuer},
        proxy::Proxy,
    },
    model::{span::Span, validate::is_url},
    server::{
        Mapping,
        dashboard::hosted::{self, Keyring, Provider, Site},
        listen::{self, Stage},
    },
};

#[derive(Clone, Debug, clap::Args)]
pub(super) struct Hosting {
    /// Host the dashboard, and let people sign in at this OpenID Connect provider [default: off]
    #[arg(long, env = "ROLLGATE_OIDC_ISSUER_URL", requires_all = ["dashboard_url", "oidc_client_id"])]
    oidc_issuer_url: Option<String>,
    /// The dashboard's client ID at that provider
    #[arg(long, env = "ROLLGATE_OIDC_CLIENT_ID", requires = "oidc_issuer_url")]
    oidc_client_id: Option<String>,
    /// A file with the client's secret [default: a public client]
    #[arg(long, env = "ROLLGATE_OIDC_CLIENT_SECRET_FILE")]
    oidc_client_secret_file: Option<PathBuf>,
    /// The CAs of the provider's certificate [default: the system's]
    #[arg(long, env = "ROLLGATE_OIDC_CA", value_name = "PEM", allow_hyphen_values = true)]
    oidc_ca: Option<String>,
    /// The scopes to ask for besides openid, separated by commas
    #[arg(long, env = "ROLLGATE_OIDC_SCOPES", value_delimiter = ',')]
    oidc_scopes: Vec<String>,
    /// The claim that names the user. Give this flag and the next four the values that the API server has
    #[arg(long, env = "ROLLGATE_OIDC_USERNAME_CLAIM", default_value = "sub")]
    oidc_username_claim: String,
    /// What comes before that name, or - for nothing [default: ISSUER#, but nothing for the claim email]
    #[arg(long, env = "ROLLGATE_OIDC_USERNAME_PREFIX")]
    oidc_username_prefix: Option<String>,
    /// The claim that lists the user's groups
    #[arg(long, env = "ROLLGATE_OIDC_GROUPS_CLAIM")]
    oidc_groups_claim: Option<String>,
    /// What comes before each group
    #[arg(long, env = "ROLLGATE_OIDC_GROUPS_PREFIX")]
    oidc_groups_prefix: Option<String>,
    /// A claim that a user must have. Repeat it for each
    #[arg(long, env = "ROLLGATE_OIDC_REQUIRED_CLAIM", value_name = "CLAIM=VALUE", value_parser = required_claim)]
    oidc_required_claim: Vec<(String, String)>,
    /// Address of the hosted dashboard (plain HTTP, for a proxy that adds TLS)
    #[arg(long, env = "ROLLGATE_DASHBOARD_ADDRESS", default_value = "[::]:8081")]
    pub dashboard_address: SocketAddr,
    /// How long a sign-in lasts
    #[arg(long, env = "ROLLGATE_SESSION_LIFETIME", default_value = "8h", value_parser = session_lifetime)]
    session_lifetime: Span,
    /// Name of the Secret that keeps the key of the dashboard's sessions
    #[arg(long, env = "ROLLGATE_SESSION_SECRET", default_value = "rollgate-sessions")]
    session_secret: String,
}

/// The dashboard's URL as a browser writes it in `Origin`.
pub(super) fn origin(text: &str) -> Result<String, &'static str> {
    let url = Url::parse(text).ok().filter(|_| is_url(text)).ok_or("give a URL that starts with https://")?;
    if url.path() != "/" || url.query().is_some() || url.fragment().is_some() {
        return Err(
            "the dashboard cannot be served under a path; give it a host of its own, as in https://rollgate.example.com",
        );
    }
    if url.scheme() == "http" && !matches!(url.host_str(), Some("localhost" | "127.0.0.1")) {
        return Err("browsers keep its session only over https://, or on http://localhost");
    }
    Ok(url.origin().ascii_serialization())
}

fn required_claim(text: &str) -> Result<(String, String), &'static str> {
    let (claim, value) = text.split_once('=').ok_or("write it as CLAIM=VALUE")?;
    Ok((claim.trim().to_owned(), value.trim().to_owned()))
}

fn session_lifetime(text: &str) -> Result<Span, String> {
    let span = text.parse::<Span>().map_err(|error| error.to_string())?;
    let is_allowed = (Span::seconds(5)..=Keyring::LONGEST_SESSION).contains(&span);
    if is_allowed { Ok(span) } else { Err("use between 5s and 7d".into()) }
}

/// A dashboard that is switched on.
pub(super) struct Dashboard {
    url: String,
    provider: Provider,
    session_lifetime: Span,
    session_secret: String,
}

impl Hosting {
    pub fn dashboard(self, url: Option<String>, proxy: Option<Proxy>) -> Result<Option<Dashboard>, &'static str> {
        let (Some(url), Some(issuer), Some(client_id)) = (url, self.oidc_issuer_url, self.oidc_client_id) else {
            return Ok(None);
        };
        check_issuer(&issuer, self.oidc_ca.as_deref())?;
        let prefix = self.oidc_username_prefix.unwrap_or_default();
        let mapping = Mapping {
            username_prefix: Mapping::username_prefix_of(&prefix, &self.oidc_username_claim, &issuer),
            username_claim: self.oidc_username_claim,
            groups_claim: self.oidc_groups_claim,
            groups_prefix: self.oidc_groups_prefix.unwrap_or_default(),
            required: self.oidc_required_claim.into_iter().map(|(claim, value)| (claim, vec![value])).collect(),
        };
        mapping.check()?;
        let provider = Provider {
            issuer: Issuer::new(issuer, Line { proxy, authorities: self.oidc_ca }),
            client_id,
            client_secret_file: self.oidc_client_secret_file,
            scopes: self.oidc_scopes,
            mapping,
        };
        Ok(Some(Dashboard {
            url,
            provider,
            session_lifetime: self.session_lifetime,
            session_secret: self.session_secret,
        }))
    }
}

impl Dashboard {
    pub async fn serve(
        self,
        listener: std::net::TcpListener,
        cluster: Cluster,
        own_namespace: String,
        namespaces: Vec<String>,
        stage: watch::Receiver<Stage>,
    ) -> anyhow::Result<()> {
        let (Self { url, provider, session_lifetime, session_secret }, cluster) = (self, cluster.apart()?);
        let keyring = Keyring::new(cluster.clone(), own_namespace, session_secret);
        let site = Arc::new(Site { url, cluster, namespaces, provider, keyring, session_lifetime });
        tokio::select! {
            () = listen::serve(TcpListener::from_std(listener)?, None, hosted::router(site.clone()), stage) => {}
            () = site.keyring.maintain() => {}
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_dashboards_url_is_an_origin() {
        assert_eq!(origin("https://Gate.test:443/").unwrap(), "https://gate.test");
        assert_eq!(origin("http://localhost:8081").unwrap(), "http://localhost:8081");
        assert!(origin("https://a.test/rollgate").unwrap_err().contains("under a path"));
        assert!(
            ["http://a.test", "a.test", "https://a@a.test", "https://a.test?b"].iter().all(|it| origin(it).is_err())
        );
    }
}
