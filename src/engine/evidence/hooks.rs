//! Calls a plan's hooks at their moments, and acts on their answers.

use jiff::Timestamp;

use super::{callbacks, calls, payload};
use crate::effects::{Reading, Task};
use crate::engine::pass::{Event, Flow};
use crate::engine::record::Run;
use crate::model::{Cause, Hook, HookType, Note, Outcome, Phase, Reason, Span, hook::HookStatus, one_line};

fn of(run: &Run<'_, '_>, kind: HookType) -> Vec<Hook> {
    // Those that test a canary have nothing left to test in the bake.
    run.plan.hooks.iter().filter(|hook| hook.is(kind) && !(run.status.is_baking() && hook.judges())).cloned().collect()
}

/// Keeps asking, and says what is awaited unless every hook's latest answer is yes. A confirmation lasts one interval.
pub(crate) fn objection(run: &mut Run<'_, '_>, kind: HookType) -> Option<String> {
    let answers: Vec<_> = of(run, kind).into_iter().map(|hook| (poll(run, &hook), hook)).collect();
    let is_fresh = |answer: &HookStatus| run.plan.hook_interval().after(answer.answered_at) > run.pass.now;
    answers.into_iter().find_map(|(answer, hook)| match answer {
        Some(answer) if !answer.agreed => Some(format!("Waiting for hook {}: {}", hook.name, answer.message)),
        Some(answer) if is_fresh(&answer) || !hook.confirms() => None,
        _ => Some(format!("Waiting for hook {}", hook.name)),
    })
}

/// A short rollout must not outrun a rollback switch that is already on.
pub(crate) fn unheard_rollback(run: &mut Run<'_, '_>) -> Option<String> {
    let hook = of(run, HookType::Rollback).into_iter().find(|hook| take_in(run, hook).is_none())?;
    Some(format!("Waiting for hook {}", hook.name))
}

/// Whether [`await_agreement`] would go on.
pub(crate) fn have_agreed(run: &mut Run<'_, '_>, kind: HookType) -> bool {
    of(run, kind).iter().all(|hook| take_in(run, hook).is_some_and(|answer| answer.agreed))
}

/// Calls hooks one after another, each until it has agreed once.
pub(crate) fn await_agreement(run: &mut Run<'_, '_>, kind: HookType) -> Flow {
    for hook in of(run, kind) {
        let answer = take_in(run, &hook);
        if answer.as_ref().is_some_and(|answer| answer.agreed) {
            continue;
        }
        check_failures(run, answer.as_ref())?;
        payload::read_service(run, &hook)?;
        let detail = poll(run, &hook).map(|answer| format!(": {}", answer.message)).unwrap_or_default();
        return run.rest(format!("Waiting for hook {}{detail}", hook.name));
    }
    Ok(())
}

/// Keeps the `rollout` hooks running, like checks.
pub(super) fn measure(run: &mut Run<'_, '_>) -> Flow {
    of(run, HookType::Rollout).iter().try_for_each(|hook| {
        payload::read_service(run, hook)?;
        let answer = poll(run, hook);
        check_failures(run, answer.as_ref())
    })
}

/// A load test that has begun can fail a paused revision too.
pub(super) fn hear_verdicts(run: &mut Run<'_, '_>) -> Flow {
    of(run, HookType::PreRollout).iter().filter(|hook| hook.is_async).try_for_each(|hook| {
        let answer = take_in(run, hook);
        check_failures(run, answer.as_ref())
    })
}

pub(crate) fn listen_for_rollback(run: &mut Run<'_, '_>) -> Flow {
    let is_bypassed = run.status.bypass.is_some();
    for hook in of(run, HookType::Rollback).into_iter().filter(|_| !is_bypassed) {
        if poll(run, &hook).is_some_and(|answer| answer.agreed) {
            return run.end(Cause::RolledBack, format!("Rolled back by hook {}", hook.name));
        }
    }
    Ok(())
}

/// Calls each `post-rollout` hook once, whatever it answers. The final phase waits for that, unless a newer template does.
pub(crate) fn announce_end(run: &mut Run<'_, '_>, outcome: &Outcome) -> Flow {
    let mut hooks = of(run, HookType::PostRollout);
    hooks.retain(|hook| take_in(run, hook).is_none() && matches!(outcome.phase, Phase::Succeeded | Phase::Failed));
    let Some(first) = hooks.first().filter(|_| !run.is_overtaken() && !run.seen.is_offline) else { return Ok(()) };
    for hook in &hooks {
        poll(run, hook);
    }
    run.rest(format!("{}. Waiting for hook {}", outcome.message, first.name))
}

/// The calls that tell `event` hooks of a transition, and at the end those `post-rollout` hooks that were not waited for.
pub(crate) fn for_event(run: &Run<'_, '_>, event: &Event) -> Vec<Task> {
    // The status warns of a hook whose templates cannot be filled in.
    let call = |hook: &Hook| {
        let mut metadata = payload::metadata(run, hook).ok()?;
        let mut hook = hook.clone();
        if hook.is(HookType::Event) {
            let added = [
                ("eventMessage", event.message.clone()),
                ("eventType", if event.warning { "Warning" } else { "Normal" }.to_owned()),
                ("timestamp", run.pass.now.as_millisecond().to_string()),
            ];
            metadata.extend(added.map(|(key, value)| (key.to_owned(), value)));
            // Each event is a call of its own.
            hook.metadata.clone_from(&metadata);
        }
        Some(calls::task(run, &hook, metadata, None))
    };
    let is_end = [Note::Succeeded, Note::Failed].map(Note::name).contains(&event.reason.as_str());
    let mut untold = of(run, HookType::PostRollout);
    untold.retain(|hook| is_end && run.status.hooks.iter().all(|answer| answer.name != hook.name));
    of(run, HookType::Event).iter().chain(&untold).filter_map(call).collect()
}

fn check_failures(run: &mut Run<'_, '_>, answer: Option<&HookStatus>) -> Flow {
    match answer.filter(|answer| !answer.agreed && answer.failures >= run.plan.failure_threshold()) {
        Some(answer) => run.end(Cause::HookFailed, format!("Hook {} failed: {}", answer.name, answer.message)),
        None => Ok(()),
    }
}

/// Asks again an interval after the last answer, and returns that answer.
fn poll(run: &mut Run<'_, '_>, hook: &Hook) -> Option<HookStatus> {
    let answer = take_in(run, hook);
    if hook.is_async {
        callbacks::drive(run, hook, answer);
        return calls::current(run, hook).cloned();
    }
    let (last, interval) = (answer.as_ref().map(|answer| answer.answered_at), run.plan.hook_interval());
    if !run.pass.is_due(last.map_or(Timestamp::MIN, |last| Span::after(interval, last))) {
        return answer;
    }
    match payload::metadata(run, hook).map(|metadata| calls::task(run, hook, metadata, last)) {
        Ok(task) if run.pass.tasks.contains(&task) => {}
        Ok(task) => run.pass.tasks.push(task),
        Err(fault) => {
            calls::record_unsent(run, hook, &fault);
            return calls::current(run, hook).cloned();
        }
    }
    answer
}

fn take_in(run: &mut Run<'_, '_>, hook: &Hook) -> Option<HookStatus> {
    let (seen, scope) = (run.seen, calls::scope(run, hook));
    if hook.is_async {
        callbacks::take_in(run, hook);
    }
    for measurement in seen.measurements.iter().filter(|measurement| measurement.scope == scope && !hook.is_async) {
        if run.status.hooks.iter().any(|last| last.name == hook.name && last.answered_at >= measurement.ended) {
            continue;
        }
        let (agreed, message) = match &measurement.reading {
            Reading::Error(cause) => (false, one_line(cause, 300)),
            reading => (*reading == Reading::Agreed, "it agreed".to_owned()),
        };
        calls::record_direct(run, hook, agreed, message, measurement.ended);
    }
    calls::current(run, hook).cloned()
}
