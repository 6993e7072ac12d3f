//! The server's flags.

use std::{net::SocketAddr, path::PathBuf};

use crate::{
    egress::guard::Allowed,
    model::{custom_router::CustomRouter, names::is_service_name, span::Span, validate::is_url},
    server::api::issuers,
};

#[derive(Clone, Debug, clap::Args)]
pub struct Settings {
    /// Address of the admission webhook (TLS)
    #[arg(long, env = "ROLLGATE_WEBHOOK_ADDRESS", default_value = "[::]:8443")]
    pub(super) webhook_address: SocketAddr,
    /// Address of the HTTP API (TLS)
    #[arg(long, env = "ROLLGATE_API_ADDRESS", default_value = "[::]:8444")]
    pub(super) api_address: SocketAddr,
    /// Address of /healthz, /readyz and /metrics (plain HTTP)
    #[arg(long, env = "ROLLGATE_HEALTH_ADDRESS", default_value = "[::]:8080")]
    pub(super) health_address: SocketAddr,
    /// Act only in these namespaces, separated by commas [default: all]
    #[arg(long, env = "ROLLGATE_WATCH_NAMESPACES", value_delimiter = ',', value_parser = namespace_name)]
    pub(super) watch_namespaces: Vec<String>,
    /// Never read or write in these namespaces, separated by commas
    #[arg(long = "exclude-namespace", env = "ROLLGATE_EXCLUDE_NAMESPACE", value_delimiter = ',', value_parser = namespace_name)]
    pub(super) excluded_namespaces: Vec<String>,
    /// Hosts, *.SUFFIX and CIDRs that checks and hooks may call besides their namespace's Services, separated by commas
    #[arg(long, env = "ROLLGATE_EGRESS_ALLOW", value_delimiter = ',')]
    pub(super) egress_allow: Vec<Allowed>,
    /// An HTTP proxy for the https:// calls of checks, hooks and alerts, as http://[USER:PASSWORD@]HOST:PORT
    #[arg(long, env = "ROLLGATE_EGRESS_PROXY", value_name = "URL", hide_env_values = true)]
    pub(super) egress_proxy: Option<String>,
    /// Hosts, domains and addresses that are called without that proxy, as in NO_PROXY
    #[arg(long, env = "ROLLGATE_EGRESS_NO_PROXY", value_delimiter = ',')]
    pub(super) egress_no_proxy: Vec<String>,
    /// A token for the audience sts.amazonaws.com, with which cluster plans may assume AWS roles
    #[arg(long, env = "ROLLGATE_AWS_TOKEN_FILE")]
    pub(super) aws_token_file: Option<PathBuf>,
    /// Copy ConfigMaps in these namespaces, separated by commas, or * for all, to gate them and to restore pruned ones
    #[arg(long, env = "ROLLGATE_CONFIG_MAP_NAMESPACES", value_delimiter = ',', value_parser = namespace_or_all)]
    pub(super) config_map_namespaces: Vec<String>,
    /// Those of them in which Secrets that opt in are copied too
    #[arg(long, env = "ROLLGATE_SECRET_SNAPSHOT_NAMESPACES", value_delimiter = ',', value_parser = namespace_or_all)]
    pub(super) secret_snapshot_namespaces: Vec<String>,
    /// Let checks judge pods' logs in these namespaces, separated by commas, or * for all [default: none]
    #[arg(long, env = "ROLLGATE_LOG_NAMESPACES", value_delimiter = ',', value_parser = namespace_or_all)]
    pub(super) log_namespaces: Vec<String>,
    /// A further kind of route, as JSON in the form of the chart's value routers. Repeat it for each
    #[arg(long = "router", env = "ROLLGATE_ROUTER", value_name = "JSON")]
    pub(super) routers: Vec<CustomRouter>,
    /// How many rollouts may run at once. The others wait in the order in which they were ready [default: no limit]
    #[arg(long, env = "ROLLGATE_MAX_ROLLOUTS")]
    pub(super) max_rollouts: Option<std::num::NonZeroUsize>,
    /// The HTTP API's URL as async hooks reach it, for their callbacks
    #[arg(long, env = "ROLLGATE_API_URL", value_parser = base_url)]
    pub(super) api_url: Option<String>,
    /// The hosted dashboard's URL as people reach it. Alerts, warnings and statuses link to it
    #[arg(long, env = "ROLLGATE_DASHBOARD_URL", value_parser = super::hosting::origin)]
    pub(super) dashboard_url: Option<String>,
    #[command(flatten)]
    pub(super) hosting: super::hosting::Hosting,
    /// An issuer whose tokens the HTTP API takes, as JSON in the form of the chart's value tokenIssuers. Repeat it for each
    #[arg(long = "token-issuer", env = "ROLLGATE_TOKEN_ISSUER", value_name = "JSON")]
    pub(super) token_issuers: Vec<issuers::Entry>,
    #[command(flatten)]
    pub(super) reports: super::reports::Reports,
    /// Serve Flagger's endpoints for these namespaces, separated by commas, or * for all [default: off]
    #[arg(long, env = "ROLLGATE_FLAGGER_NAMESPACES", value_delimiter = ',', value_parser = namespace_or_all)]
    pub(super) flagger_namespaces: Vec<String>,
    /// Name of the ConfigMap that keeps Flagger's open gates, in Rollgate's own namespace
    #[arg(long, env = "ROLLGATE_FLAGGER_STORE", default_value = "rollgate-flagger")]
    pub(super) flagger_store: String,
    /// Name of the Lease, in Rollgate's own namespace
    #[arg(long, env = "ROLLGATE_LEASE", default_value = "rollgate")]
    pub(super) lease: String,
    /// Name of the MutatingWebhookConfiguration that gets the CA bundle
    #[arg(long, env = "ROLLGATE_WEBHOOK_CONFIGURATION", default_value = "rollgate")]
    pub(super) webhook_configuration: String,
    /// Serve tls.crt and tls.key from this directory, and trust its ca.crt, instead of issuing a certificate
    #[arg(long, env = "ROLLGATE_CERT_DIR")]
    pub(super) cert_dir: Option<PathBuf>,
    /// Name of the Secret that keeps the self-issued certificate
    #[arg(long, env = "ROLLGATE_CERT_SECRET", default_value = "rollgate-tls")]
    pub(super) cert_secret: String,
    /// Host names and addresses in the self-issued certificate, separated by commas
    #[arg(long, env = "ROLLGATE_CERT_NAMES", value_delimiter = ',', required_unless_present = "cert_dir")]
    pub(super) cert_names: Vec<String>,
    /// Lifetime of a self-issued certificate
    #[arg(long, env = "ROLLGATE_CERT_LIFETIME", default_value = "90d", value_parser = lifetime)]
    pub(super) cert_lifetime: Span,
    /// Lifetime of a self-issued CA
    #[arg(long, env = "ROLLGATE_CA_LIFETIME", default_value = "3650d", value_parser = lifetime)]
    pub(super) ca_lifetime: Span,
    /// How long routers get to catch up after the API server was unreachable, before rollouts move traffic or pods again
    #[arg(long, env = "ROLLGATE_CATCH_UP", default_value = "2m")]
    pub(super) catch_up: Span,
    /// How long to keep answering after SIGTERM, while the Services take this replica out
    #[arg(long, env = "ROLLGATE_SHUTDOWN_DELAY", default_value = "5s")]
    pub(super) shutdown_delay: Span,
}

pub fn namespace_name(text: &str) -> Result<String, String> {
    if is_service_name(text) { Ok(text.to_owned()) } else { Err("give a namespace's name".into()) }
}

fn namespace_or_all(text: &str) -> Result<String, String> {
    if text == "*" { Ok(text.to_owned()) } else { namespace_name(text) }
}

fn base_url(text: &str) -> Result<String, String> {
    if is_url(text) {
        Ok(text.trim_end_matches('/').to_owned())
    } else {
        Err("give a URL that starts with https://".into())
    }
}

fn lifetime(text: &str) -> Result<Span, String> {
    let span = text.parse::<Span>().map_err(|error| error.to_string())?;
    if span >= Span::seconds(6) { Ok(span) } else { Err("use 6s or more".into()) }
}
