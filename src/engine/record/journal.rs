//! Stores a transition before anything is done about it, so a worker that dies after any write is followed correctly.
//!
//! A [`Run`] can only be had from here, and whatever its code wants to write comes back through here.
//! While the draft is ahead of the stored status, that write is dropped, and the status is written in its place.

use super::{
    alerts,
    draft::{Draft, Pen},
    run::Run,
    summary,
    waits::{BRIEF, brief_in_a_crowd},
};
use crate::effects::{Change, Task, Work, Write};
use crate::engine::pass::{Event, Flow, Pass, Stop, write};
use crate::model::{Action, Cause, Kind, Outcome, Reason, Revision, RevisionStatus, Span, status::Entry};

const LONGEST_TIMELINE: usize = 50;
/// Pod counts alone are written no more often than this.
const ROUTINE: Span = Span::seconds(60);

/// Lets `advance` work on a draft. `calls` tells hooks of each new entry in the timeline.
pub(crate) fn keep<'a>(
    pass: &mut Pass<'a>,
    revision: &'a Revision,
    advance: impl FnOnce(&mut Run<'_, 'a>, Pen) -> Flow,
    calls: impl Fn(&Run<'_, 'a>, &Event) -> Vec<Task>,
) -> Flow {
    let mut run = Run::new(pass, revision);
    alerts::take_in(&mut run);
    let flow = advance(&mut run, Pen(()));
    alerts::send(&mut run);
    let is_ahead = !run.news.is_empty() || commitments(&run.status) != commitments(&revision.status);
    let is_unrecordable = run.seen.is_unwritable(Kind::Revision, &revision.meta.name);
    if is_unrecordable {
        // A call or an alert must be in the status before it goes out. Measuring need not.
        run.pass.tasks.retain(|task| !matches!(task.work, Work::Call { .. } | Work::Alert(..)));
    }
    match &flow {
        Err(Stop::Ask(_)) => return flow,
        Err(Stop::Write(_)) if !is_ahead => return flow,
        // The stored decision is commitment enough, so the traffic need not wait for the status.
        Err(Stop::Write(write)) if write.kind.is_route() && is_called_off(&run) => return flow,
        Err(Stop::Write(write)) if is_unrecordable && protects(&run, write) => return flow,
        _ => summary::complete(&mut run),
    }
    if !is_ahead && !is_worth_writing(&mut run) {
        return Err(Stop::Wait);
    }
    let announced = |event: &Event| Event {
        message: format!("Revision {}: {}", revision.spec.number, event.message),
        calls: calls(&run, event),
        ..event.clone()
    };
    let events: Vec<Event> = run.news.iter().filter(|_| !is_unrecordable).map(announced).collect();
    let Run { pass, news, status: Draft(mut status), .. } = run;
    pass.events.extend(events);
    let weight = Some(status.weight);
    status.timeline.extend(news.into_iter().map(|it| Entry {
        at: pass.now,
        reason: it.reason,
        message: it.message,
        weight,
    }));
    status.timeline.drain(..status.timeline.len().saturating_sub(LONGEST_TIMELINE));
    status.clock.updated_at = Some(pass.now);
    let status = revision.status_over(pass.seen.stored_status(revision), &status);
    write::send(Write::of(Kind::Revision, &revision.meta, Change::Status(status)))
}

/// Lets `attempt` work on a draft that is then thrown away. No write comes out of it.
pub(crate) fn without_storing<'a, T>(
    pass: &mut Pass<'a>,
    revision: &'a Revision,
    attempt: impl FnOnce(&mut Run<'_, 'a>) -> Flow<T>,
) -> Flow<T> {
    attempt(&mut Run::new(pass, revision)).map_err(|stop| if let Stop::Write(_) = stop { Stop::Wait } else { stop })
}

/// What later writes rely on. A change of it is a transition, whether or not it was noted.
fn commitments(status: &RevisionStatus) -> impl PartialEq + use<'_> {
    let stage = (status.phase, status.step, status.bypass.is_some(), status.outcome.is_some());
    let nodes = status.nodes.as_ref().map_or(&[][..], |chosen| &chosen.names);
    (stage, &status.traffic, nodes, status.clock.paused_at, status.clock.drained_at)
}

/// Whether the write takes requests off a canary that is being rolled back.
fn protects(run: &Run<'_, '_>, write: &Write) -> bool {
    // Taking the canary away would take these causes with it, and the next pass would bring it back.
    let is_lasting = |outcome: &Outcome| {
        ![Cause::PodFailed, Cause::ProgressDeadlineExceeded].map(Cause::name).contains(&outcome.reason.as_str())
    };
    let canary = run.canary().filter(|set| set.is_unadopted_canary());
    run.status.outcome.as_ref().is_some_and(|outcome| !outcome.becomes_stable && is_lasting(outcome))
        && canary.is_some_and(|set| write.kind.is_route() || write.kind == Kind::Service || write.target == set.meta)
}

fn is_called_off(run: &Run<'_, '_>) -> bool {
    run.revision.status.outcome.is_none() && run.revision.decision(Action::Rollback).is_some()
}

fn is_worth_writing(run: &mut Run<'_, '_>) -> bool {
    let (stored, draft) = (&run.revision.status, &*run.status);
    let is_same_state = stored.essence() == draft.essence();
    let pause = match stored.clock.updated_at {
        _ if stored == draft => return false,
        // A timer that stayed in the stored status would fire during a later wait.
        _ if stored.clock.progress.is_some() && draft.clock.progress.is_none() => return true,
        Some(at) if is_same_state && (&stored.message, stored.weight) == (&draft.message, draft.weight) => {
            ROUTINE.min(run.plan.deadline().divided_by(4)).after(at)
        }
        Some(at) if is_same_state && draft.clock.progress.is_some() => brief(run).after(at),
        _ => return true,
    };
    run.pass.is_due(pause)
}

fn brief(run: &Run<'_, '_>) -> Span {
    run.patience.filter(|_| run.seen.is_crowded).map_or(BRIEF, |limit| brief_in_a_crowd(limit, run.status.phase))
}
