//! The labels and annotations that Rollgate puts on other objects, and what they carry.

pub(crate) mod bridge;
pub(crate) mod claims;
pub(crate) mod exclusion;
pub mod hold;
mod intents;
pub(super) mod keys;
pub mod meta;
pub mod split;

pub use self::{intents::*, keys::*};
pub use super::values::workload_kind::{POD_HASH, REVISION_HASH};
