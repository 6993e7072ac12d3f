//! Plain values, which know nothing of plans or revisions.

pub mod amount;
pub(super) mod condition;
pub(super) mod crd;
pub mod handle;
pub mod hash;
pub mod json;
pub mod kind;
pub(crate) mod links;
pub mod names;
pub(crate) mod newer;
pub(crate) mod outreach;
pub mod selector;
pub mod span;
pub(crate) mod surface;
pub(super) mod syntax;
pub(crate) mod workload_kind;
