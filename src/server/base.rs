//! What the ports share: listening, reading a body, the shape of replies, and health.

pub(super) mod body;
pub(super) mod claims;
pub(super) mod decisions;
pub mod health;
pub mod listen;
pub(super) mod problem;
pub(super) mod revision;
