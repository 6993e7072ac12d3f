//! Configuration: the snapshots that gate it, and the copies that stable needs.

mod rescue;
mod snapshots;

pub(crate) use rescue::rescued;
pub(crate) use snapshots::{lost, sync};
