//! What Rollgate serves: the admission webhook, the HTTP API, and health and metrics.

pub mod api;
mod body;
mod callback;
pub mod flagger;
pub mod health;
pub mod listen;
mod listing;
mod problem;
pub mod webhook;
