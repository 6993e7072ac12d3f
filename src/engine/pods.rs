//! How each kind of workload runs new pods beside, or in place of, its stable ones.

mod batches;
mod by_ordinal;
mod contract;
pub(crate) mod holds;
mod in_place;
pub(crate) mod labels;
mod replica_sets;
#[cfg(test)]
mod tests;

pub(crate) use contract::{Pods, Settling};
pub(crate) use replica_sets::sizes::ensure_unsized;

use crate::model::{Handle, workload_kind::Replacement};

/// The one place where the engine tells the kinds apart.
pub(crate) fn of(workload: &Handle) -> &'static dyn Pods {
    match workload.facts().replacement {
        Replacement::NodeByNode => &in_place::InPlace,
        Replacement::ByOrdinal => &by_ordinal::ByOrdinal,
        Replacement::ByReplicaSet => &replica_sets::ByReplicaSet,
    }
}
