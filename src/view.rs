//! How plans and revisions are put to people. The command line and the dashboard say the same things.

pub mod diff;
pub(crate) mod record;
pub mod reference;
pub(crate) mod snapshot;
pub mod stages;
pub(crate) mod wait;

use crate::model::{
    revision::Revision,
    status::{DelayReason, Phase},
};

/// The command to run next. `target` is the workload with its namespace, and `is_rejected` that its hold is.
pub fn next_command(revision: &Revision, target: &str, is_rejected: bool) -> Option<String> {
    let status = &revision.status;
    Some(match status.phase {
        Phase::Failed if is_rejected => format!("apply a fix, or: rollgate retry {target}, or: rollgate undo {target}"),
        phase if phase.is_final() => return None,
        _ if revision.pause().is_some() => format!("rollgate resume {target}"),
        _ if status.holds("Paused") => format!("kubectl rollout resume {target}"),
        _ if status.outcome.is_none() && (status.holds("Stalled") || status.message.starts_with("Cannot ")) => {
            format!("remove the obstacle above, or: rollgate rollback {target}")
        }
        _ if status.waiting_for.is_some() => format!("rollgate approve {target}, or: rollgate rollback {target}"),
        _ if status.delay.is_some_and(|it| [DelayReason::Queue, DelayReason::Release].contains(&it.reason)) => {
            "rollgate list -A, to see the rollouts that it waits for".into()
        }
        _ => format!("rollgate wait {target}"),
    })
}
