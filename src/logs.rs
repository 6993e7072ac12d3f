//! Tells whether a canary logs errors that stable does not.
//!
//! `lines` finds the errors in a log, `patterns` masks and groups them, and `judge` compares the two sides.

mod judge;
mod lines;
mod patterns;
mod sample;
#[cfg(test)]
mod tests;

pub use self::{
    judge::{Finding, judge, learn},
    sample::{Excerpt, Sample},
};
