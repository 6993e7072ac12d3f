//! What keeps a gate shut besides approvals and hooks: a freeze, a window, a blocker, `after`, the queue, or the rest of a release.

use super::{after, blockers, polls::Shut, together};
use crate::engine::pass::{Flow, Next, Stop, Turn};
use crate::engine::record::Run;
use crate::model::status::{Delay, DelayReason};
use crate::model::{Action, Note, Reason, one_line, schedule::next_chance};

/// Sets the status's delay, and describes it. The queue and the release come into it only for a gate that `is_approved`.
pub(super) fn find(run: &mut Run<'_, '_>, action: Action, is_approved: bool) -> Flow<Option<String>> {
    if run.is_urgent() {
        return Ok(None);
    }
    let mut causes = Vec::from_iter(declared(run).into_iter().chain(closed(run, action)));
    causes.extend(blockers::find(run).into_iter().chain(after::find(run, action)));
    let without_end = |reason| move |message| Shut::Delay(reason, None, message);
    let found = match (causes.into_iter().min_by_key(|it| matches!(it, Shut::Asking(_))), action) {
        (None, Action::ConfirmRollout) if is_approved => queued(run)?.map(without_end(DelayReason::Queue)),
        (None, Action::ConfirmPromotion) if is_approved => {
            together::awaited(run)?.map(without_end(DelayReason::Release))
        }
        (found, _) => found,
    };
    Ok(found.and_then(|shut| match shut {
        Shut::Asking(message) => {
            // A new leader has no answers yet, and that must not cost a rollout its place in the queue.
            let stored = run.revision.status.delay;
            if is_approved && stored.is_some_and(|it| it.reason == DelayReason::Queue) {
                *run.status.edit().delay = stored;
            }
            is_approved.then_some(message)
        }
        Shut::Delay(reason, until, message) => {
            *run.status.edit().delay = Some(Delay { reason, until });
            let is_told =
                run.notes().iter().any(|it| it.reason == Note::FailedElsewhere.name() && it.message == message);
            if run.status.delay != run.revision.status.delay && !is_told {
                run.note(Note::Delayed, message.clone());
            }
            Some(message)
        }
    }))
}

/// Of the freezes that people have declared, the one that lasts longest.
fn declared(run: &mut Run<'_, '_>) -> Option<Shut> {
    let seen = run.seen;
    let in_force = seen.freezes.iter().filter(|freeze| freeze.spec.until.is_none_or(|until| !run.pass.is_due(until)));
    match in_force.max_by_key(|freeze| (freeze.spec.until.is_none(), freeze.spec.until)) {
        Some(freeze) => Some(Shut::Delay(DelayReason::Freeze, freeze.spec.until, freeze.describe())),
        None => seen.unread_freezes.as_ref().map(|cause| Shut::Asking(format!("Waiting to read the freezes: {cause}"))),
    }
}

fn closed(run: &mut Run<'_, '_>, action: Action) -> Option<Shut> {
    let (now, freezes) = (run.pass.now, &run.plan.freezes);
    let windows = run.status.gate_rules(action).map_or(&[][..], |gate| &gate.windows);
    let until = next_chance(windows, freezes, now);
    if until.is_some_and(|until| run.pass.is_due(until)) {
        return None;
    }
    let when =
        until.map_or("the freeze is removed from the plan".to_owned(), |it| it.strftime("%a %F %T UTC").to_string());
    let endless = || freezes.iter().find(|freeze| freeze.until.is_none() && until.is_none());
    Some(match freezes.iter().find(|freeze| freeze.covers(now)).or_else(endless) {
        Some(freeze) => {
            Shut::Delay(DelayReason::Freeze, until, format!("Frozen until {when}: {}", one_line(&freeze.reason, 300)))
        }
        None => Shut::Delay(DelayReason::Window, until, format!("Outside the window of {action}, until {when}")),
    })
}

fn queued(run: &mut Run<'_, '_>) -> Flow<Option<String>> {
    match run.seen.turn {
        // The members that run wait for this one, and would keep their places for ever.
        _ if together::has_begun(run)? => Ok(None),
        Turn::Granted => Ok(None),
        Turn::Unasked => Err(Stop::Ask(Next::Turn)),
        Turn::Queued { limit } => Ok(Some(format!("Queued, because the limit of running rollouts is {limit}"))),
    }
}
