//! What Rollgate serves: the admission webhook, the HTTP API and the dashboard, each over `base` and apart from the others.

pub mod api;
mod base;
pub mod dashboard;
pub mod webhook;

pub(crate) use self::base::claims::Mapping;
pub use self::{
    api::{flagger, openapi},
    base::{health, listen},
};
