//! Who looks at the pages, and the only way from them to the cluster.
//!
//! A page never gets the [`Visitor`], whose client may have Rollgate's own rights. It gets a `Visit`, which keeps
//! the client and the shared watches to this module, and asks for the visitor's right before each use of them.

mod memo;
mod mirror;
pub(super) mod record;
pub(super) mod survey;
pub(super) mod visit;

use crate::{cluster::Cluster, model::decision::User};

/// A guard puts one into the extensions of each request for data.
#[derive(Clone)]
pub(super) struct Visitor {
    pub cluster: Cluster,
    pub user: User,
    pub rights: Rights,
    /// Those that the pages may show. Empty for all.
    pub namespaces: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rights {
    /// The client has the visitor's own credentials.
    Own,
    /// The client is Rollgate's, so each read and each decision needs a SubjectAccessReview first.
    Reviewed,
}
