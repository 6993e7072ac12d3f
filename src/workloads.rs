//! Workloads and their pods, reduced to the facts that the engine decides on.

pub(crate) mod budget;
pub mod config;
pub mod fleet;
pub(crate) mod needs;
pub(crate) mod ordinals;
pub(crate) mod placement;
pub mod pod;
pub mod replica_set;
pub(crate) mod roster;
pub(crate) mod stamps;
pub mod version;
pub mod workload;

// The names that most of the engine uses.
pub(crate) use self::{fleet::Fleet, pod::Pod, replica_set::ReplicaSet, workload::Workload};
