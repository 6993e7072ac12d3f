//! The flags for what Rollgate tells the world outside the cluster.

use crate::model::{
    links::Links,
    names::is_object_name,
    outreach::{Archive, Outreach},
    validate::is_url,
};

#[derive(Clone, Debug, clap::Args)]
pub(super) struct Reports {
    /// This cluster's name, for alerts and records
    #[arg(long, env = "ROLLGATE_CLUSTER_NAME")]
    cluster_name: Option<String>,
    /// Post the record of each finished revision here
    #[arg(long, env = "ROLLGATE_RECORD_URL", value_parser = url, hide_env_values = true)]
    record_url: Option<String>,
    /// A Secret in Rollgate's own namespace with the credentials for that. Its key address can hold the URL
    #[arg(long, env = "ROLLGATE_RECORD_SECRET", value_parser = secret_name)]
    record_secret: Option<String>,
}

impl Reports {
    pub fn outreach(&self, dashboard_url: Option<String>) -> Outreach {
        let (url, secret) = (self.record_url.clone(), self.record_secret.clone());
        Outreach {
            cluster: self.cluster_name.clone().filter(|name| !name.is_empty()),
            links: dashboard_url.map(Links),
            archive: (url.is_some() || secret.is_some()).then_some(Archive { url, secret }),
        }
    }
}

fn url(text: &str) -> Result<String, &'static str> {
    if is_url(text) { Ok(text.to_owned()) } else { Err("give an http:// or https:// URL with no user or password") }
}

fn secret_name(text: &str) -> Result<String, &'static str> {
    if is_object_name(text) { Ok(text.to_owned()) } else { Err("give a Secret's name, with no namespace") }
}
