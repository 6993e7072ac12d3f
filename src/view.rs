//! How plans and revisions are put to people. The command line and the dashboard say the same things.

pub mod diff;
pub(crate) mod precedents;
pub(crate) mod record;
pub mod reference;
pub(crate) mod snapshot;
pub mod stages;
pub(crate) mod wait;

use crate::model::{
    decision::Action,
    revision::Revision,
    status::{DelayReason, Phase},
};

/// The right that a next step takes.
#[derive(Clone, Copy)]
pub(crate) enum Needs {
    Reading,
    Deciding(Action),
    /// A change of the workload.
    Editing,
}

/// The command to run next. `target` is the workload with its namespace, and `is_rejected` that its hold is.
pub fn next_command(revision: &Revision, target: &str, is_rejected: bool) -> Option<String> {
    next_command_for(revision, target, is_rejected, |_| true)
}

/// The same, with only the choices that someone `may` take.
pub(crate) fn next_command_for(
    revision: &Revision,
    target: &str,
    is_rejected: bool,
    may: impl Fn(Needs) -> bool,
) -> Option<String> {
    let status = &revision.status;
    let decide = |action, command| (Needs::Deciding(action), format!("rollgate {command} {target}"));
    let choices = match (status.phase, status.waiting_for) {
        (Phase::Failed, _) if is_rejected => vec![
            (Needs::Editing, "apply a fix".into()),
            decide(Action::Retry, "retry"),
            (Needs::Editing, format!("rollgate undo {target}")),
        ],
        _ if status.is_stopped() => {
            vec![
                (Needs::Editing, "apply a fix".into()),
                decide(Action::Retry, "retry"),
                decide(Action::Rollback, "rollback"),
            ]
        }
        (phase, _) if phase.is_final() => Vec::new(),
        _ if revision.pause().is_some() => vec![decide(Action::Resume, "resume")],
        _ if status.holds("Paused") => vec![(Needs::Editing, format!("kubectl rollout resume {target}"))],
        _ if status.outcome.is_none() && (status.holds("Stalled") || status.message.starts_with("Cannot ")) => {
            vec![(Needs::Reading, "remove the obstacle above".into()), decide(Action::Rollback, "rollback")]
        }
        (_, Some(gate)) if may(Needs::Deciding(gate)) => {
            vec![decide(gate, "approve"), decide(Action::Rollback, "rollback")]
        }
        _ if status.delay.is_some_and(|it| [DelayReason::Queue, DelayReason::Release].contains(&it.reason)) => {
            vec![(Needs::Reading, "rollgate list -A, to see the rollouts that it waits for".into())]
        }
        _ if status.is_baking() && status.outcome.is_none() => {
            vec![(Needs::Reading, format!("rollgate wait {target}")), decide(Action::Rollback, "rollback")]
        }
        _ => vec![(Needs::Reading, format!("rollgate wait {target}"))],
    };
    let open: Vec<String> = choices.into_iter().filter(|(needs, _)| may(*needs)).map(|(_, text)| text).collect();
    (!open.is_empty()).then(|| open.join(", or: "))
}
