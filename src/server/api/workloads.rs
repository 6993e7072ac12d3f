//! The routes that name a workload, so that a pipeline need not know the name of a revision.

pub(super) mod decide;
mod path;
mod places;
pub(super) mod wait;
