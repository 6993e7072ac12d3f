//! Services, routes and weights: where the requests go.

pub(crate) mod bridges;
pub(crate) mod budgets;
mod companions;
mod foreign;
pub(crate) mod intents;
pub(crate) mod optional;
mod outage;
mod preflight;
pub(crate) mod services;
pub(crate) mod splits;
pub(crate) mod targets;
#[cfg(test)]
mod tests;
pub(crate) mod users_service;
pub(crate) mod weights;

pub(crate) use outage::CaughtUp;
