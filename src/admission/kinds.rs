//! Chooses the handler for a kind of workload.

mod daemon_set;
mod deployment;
mod handler;
mod stateful_set;

use self::{daemon_set::DaemonSet, deployment::Deployment, handler::Handler, stateful_set::StatefulSet};
use crate::model::{handle::Handle, workload_kind::Replacement};

pub(super) fn handler(workload: &Handle) -> &'static dyn Handler {
    match workload.facts().replacement {
        Replacement::NodeByNode => &DaemonSet,
        Replacement::ByOrdinal => &StatefulSet,
        Replacement::ByReplicaSet => &Deployment,
    }
}
