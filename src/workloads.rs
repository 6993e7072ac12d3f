//! Workloads and their pods, reduced to the facts that the engine decides on.

pub mod deployment;
pub mod pod;
pub mod replica_set;
