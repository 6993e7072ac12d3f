//! What Rollgate asks of the world, as plain data: reads, writes and tasks, and what their results mean.

mod pace;
mod query;
mod task;
pub(crate) mod verdict;
mod write;

pub use self::{
    pace::Pace,
    query::Query,
    task::{Baseline, JobRun, LogReview, Measurement, Poll, Polled, Probing, Reading, Subject, Task, Work},
    write::{Change, Write},
};
