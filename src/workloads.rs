//! Workloads and their pods, reduced to the facts that the engine decides on.

pub mod config;
pub mod fleet;
pub mod pod;
pub mod replica_set;
pub mod version;
pub mod workload;
