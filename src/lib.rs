//! Rollgate: a Kubernetes admission gate for progressive delivery.
//!
//! The modules are layers, and each imports only from those before it:
//! `model`; `workloads`, `traffic`, `logs` and `files`; `effects`; `engine`, `import` and `view`; `driver`, `memory` and `admission`;
//! `cluster`; `egress` and `certs`; `tasks`; `worker` and `server`; `app`; `cli`. `tests/layers.rs` enforces that.
//! Up to `admission` there is no I/O and no clock.

pub mod admission;
pub mod app;
pub mod certs;
pub mod cli;
pub mod cluster;
pub mod driver;
pub mod effects;
pub mod egress;
pub mod engine;
pub mod files;
pub mod import;
#[doc(hidden)]
pub mod logs;
pub mod memory;
pub mod model;
pub mod server;
pub mod tasks;
pub mod traffic;
pub mod view;
pub mod worker;
pub mod workloads;

#[cfg(test)]
mod fuzz;
