//! A plan and its parts: what a user writes to say how changes are rolled out.

pub mod after;
pub mod alert;
pub mod analysis;
pub mod bake;
pub mod blocker;
pub mod compare;
pub(crate) mod config_scope;
pub mod custom_router;
pub mod declared_freeze;
pub(super) mod definition;
mod edits;
pub(super) mod exporter;
pub(super) mod gate;
pub mod hook;
pub(super) mod limit;
pub mod logs;
pub mod promql;
pub mod routing;
pub mod schedule;
pub(super) mod secret_ref;
pub(crate) mod share;
pub mod source;
pub(super) mod spec;
pub mod step;
pub mod template;
pub(crate) mod unknown_fields;

pub use self::{
    gate::{Gate, Gates},
    spec::*,
};
