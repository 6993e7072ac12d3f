//! A revision: one attempt at a template, what people decided about it, and where it stands.

pub(crate) mod approvals;
pub mod callback;
pub mod decision;
mod derived;
pub(crate) mod kept_log;
pub(crate) mod lineage;
pub mod precedent;
pub(crate) mod reason;
mod signing;
pub mod status;
pub(super) mod stored;

pub use self::stored::*;
