//! Decides the next write for one workload. It has no memory, client or clock of its own.
//!
//! Each pass walks the wanted state from the top, and stops at the first thing that is not so yet.
//! Start reading at `lifecycle/machine.rs`. ARCHITECTURE.md has the order of the folders.

mod config;
pub mod diagnosis;
mod evidence;
#[cfg(test)]
mod fixture;
mod gates;
mod lifecycle;
mod pass;
mod pods;
mod premises;
mod record;
mod steering;

pub(crate) use evidence::urgency::Urgency;
pub use lifecycle::decide;
pub use pass::{Event, Next, Observed, Turn};
pub(crate) use premises::Premises;

pub use crate::effects::{Baseline, Change, JobRun, Measurement, Pace, Probing, Query, Reading, Task, Work, Write};
pub use crate::model::validate::plan_status;
