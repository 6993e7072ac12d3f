//! Checks, hooks and callbacks: asks for their work, takes in their results, and says whether they have passed.

mod callbacks;
mod calls;
pub(crate) mod checks;
pub(crate) mod freshness;
pub(crate) mod hooks;
pub(crate) mod late_checks;
pub(crate) mod optional;
mod payload;
mod results;
#[cfg(test)]
mod tests;
pub(crate) mod urgency;
mod work;
