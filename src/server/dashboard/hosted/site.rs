//! What the hosted dashboard's handlers share.

use super::{keyring::Keyring, provider::Provider};
use crate::{
    cluster::Cluster,
    model::{span::Span, template::url_encoded},
};

pub(crate) struct Site {
    /// An origin, as browsers write it.
    pub url: String,
    pub cluster: Cluster,
    /// Empty for all.
    pub namespaces: Vec<String>,
    pub provider: Provider,
    pub keyring: Keyring,
    pub session_lifetime: Span,
}

impl Site {
    /// It has the host, so that a sign-in that is asked for under another name sets its cookie where it will end.
    pub(super) fn sign_in_link(&self, next: &str) -> String {
        format!("{}/auth/sign-in?next={}", self.url, url_encoded(next))
    }

    pub(super) fn callback(&self) -> String {
        format!("{}/auth/callback", self.url)
    }
}
