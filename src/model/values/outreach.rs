//! What the installer has said about how Rollgate reports to people and programs outside the cluster.

use super::links::Links;

#[derive(Clone, Debug, Default)]
pub(crate) struct Outreach {
    pub cluster: Option<String>,
    pub links: Option<Links>,
    pub archive: Option<Archive>,
}

/// The webhook that gets the record of each finished revision.
#[derive(Clone, Debug)]
pub(crate) struct Archive {
    /// With none, the Secret has it.
    pub url: Option<String>,
    /// In Rollgate's own namespace.
    pub secret: Option<String>,
}
