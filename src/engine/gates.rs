//! The conditions for going on, and the proof that a template may ship.

mod after;
mod blockers;
mod clearance;
pub(crate) mod confirm;
mod delays;
mod polls;
#[cfg(test)]
mod tests;
pub(crate) mod together;

pub(crate) use clearance::Clearance;
