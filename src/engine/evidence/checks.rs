//! Runs a step's checks: takes in their measurements, asks for the next, and halts or rolls back.

use jiff::Timestamp;

use super::{
    hooks, optional,
    results::{TRIAL, current, is_fatal, of_step, scope, take_in},
    work::{self, fill},
};
use crate::effects::Task;
use crate::engine::pass::Flow;
use crate::engine::record::Run;
use crate::model::analysis::{Check, Verdict};
use crate::model::{Cause, HookType, Span, marks::CHECK, template::look_back};

const TRIAL_RETRY: Span = Span::seconds(5);

/// The check with its templates filled in, or why it could never run.
pub(crate) fn prepare(run: &mut Run<'_, '_>, check: &Check) -> Flow<Result<Check, String>> {
    let prepared = optional::obstacle(run, check)?.map_or_else(|| fill(run, check), Err);
    Ok(prepared.map_err(|fault| format!("Cannot run check {}: {fault}", check.name)))
}

/// Waits until every provider has answered once, so that a wrong address or query moves no traffic.
pub(crate) fn try_providers(run: &mut Run<'_, '_>) -> Flow {
    let checks: Vec<Check> = run.plan.checks().iter().filter(|check| check.decides()).cloned().collect();
    let mut obstacle = None;
    for check in &checks {
        let filled = prepare(run, check)?.or_else(|obstacle| run.wait_for(0, obstacle))?;
        // The canary cannot answer before it exists.
        if filled.probe.is_some() || check.url().is_some_and(|url| url.contains("canary.service")) {
            continue;
        }
        let found = take_in(run, &filled, TRIAL);
        if found.as_ref().is_none_or(|found| found.result == Verdict::Error) {
            ask(
                run,
                &filled,
                TRIAL,
                found.as_ref().map_or(Timestamp::MIN, |found| TRIAL_RETRY.after(found.measured_at)),
            );
            let failure = found.map(|found| format!("Cannot run check {}: {}", check.name, found.message));
            obstacle = failure.or(obstacle).or_else(|| Some("Testing that the checks can run".to_owned()));
        }
    }
    obstacle.map_or(Ok(()), |message| run.wait_for(0, message))
}

/// Keeps the step's checks running, and rolls back when one has failed too often.
pub(crate) fn measure(run: &mut Run<'_, '_>, step: u32) -> Flow {
    hooks::hear_verdicts(run)?;
    let Some(reached) = run.status.clock.step_reached_at.filter(|_| run.judged().is_some_and(|set| set.available > 0))
    else {
        return Ok(());
    };
    let checks: Vec<Check> = of_step(&run.plan, step).into_iter().filter_map(|check| fill(run, check).ok()).collect();
    for check in &checks {
        let found = take_in(run, check, step);
        if let Some(found) = found.as_ref().filter(|found| is_fatal(run, check, found)) {
            let when = if run.status.is_baking() { " during the bake" } else { "" };
            return run.end(Cause::CheckFailed, format!("Check {} failed{when}: {}", check.name, found.message));
        }
        let interval = run.plan.interval(check);
        let query = check.prometheus.as_ref().and_then(|source| source.query.as_deref());
        let window = query.map_or(interval, |query| look_back(query).max(interval));
        let start = check.initial_delay.unwrap_or_default().after(reached);
        let due = match (&check.probe, found) {
            (Some(_), Some(last)) if last.result == Verdict::Error => interval.after(last.measured_at),
            (Some(_), Some(last)) => last.measured_at,
            (Some(_), None) => start,
            (None, None) if check.job.is_some() => start,
            // Counting starts from a sample, and one from this step exists only after an interval.
            (None, None) if check.compare.is_some() => interval.after(interval.after(start)),
            // A query must not look back into the previous step, nor at a blip that has been counted.
            (None, None) => window.after(start),
            (None, Some(last)) if last.result == Verdict::Failed => window.after(last.measured_at),
            (None, Some(last)) => interval.after(last.measured_at),
        };
        ask(run, check, step, due);
    }
    hooks::measure(run)
}

/// Holds the step until each check has passed on data from it.
pub(crate) fn require(run: &mut Run<'_, '_>, step: u32) -> Flow {
    let checks: Vec<Check> = of_step(&run.plan, step).into_iter().filter(|check| check.decides()).cloned().collect();
    let place = match () {
        () if run.status.is_baking() => "The bake".to_owned(),
        () if run.plan.steps.is_empty() => "The promotion".to_owned(),
        () => format!("Step {step}"),
    };
    let Some(canary) = run.judged() else {
        let waits =
            format!("{place} waits, because the Deployment is scaled to zero and its checks have nothing to measure");
        let has_hooks = run.plan.hooks.iter().any(|hook| hook.is(HookType::PreRollout) || hook.is(HookType::Rollout));
        return if checks.is_empty() && (!has_hooks || run.plan.size_at(step, 100) == 0) {
            Ok(())
        } else {
            run.rest(waits)
        };
    };
    let mut pending = hooks::objection(run, HookType::Rollout);
    for check in &checks {
        let found = fill(run, check).map(|filled| current(run, &filled, step).cloned());
        let name = &check.name;
        match found {
            Err(fault) => return run.wait_for(canary.available, format!("Cannot run check {name}: {fault}")),
            Ok(Some(found)) if matches!(found.result, Verdict::NoData | Verdict::Error) => {
                return run
                    .wait_for(canary.available, format!("{place}: check {name} has no evidence: {}", found.message));
            }
            Ok(Some(found)) if found.result == Verdict::Failed => {
                pending = Some(format!("{place} is halted by check {name}: {}", found.message))
            }
            // While both sides get requests a conclusion must come, so this wait has no deadline.
            Ok(Some(found)) if found.result == Verdict::Inconclusive => {
                pending = pending.or(Some(format!("{place}: check {name} has not enough evidence yet")))
            }
            Ok(Some(found)) if found.passes >= check.count.unwrap_or(1) => {}
            Ok(_) if check.job.is_some() => {
                pending = pending.or(Some(format!(
                    "{place}: waiting for the Job of check {name}; see `kubectl get jobs -l {CHECK}`"
                )))
            }
            Ok(_) => pending = pending.or(Some(format!("{place}: waiting for check {name} to pass"))),
        }
    }
    pending.map_or(Ok(()), |message| run.rest(message))
}

fn ask(run: &mut Run<'_, '_>, check: &Check, step: u32, due: Timestamp) {
    if run.pass.is_due(due) {
        let (scope, after) = (scope(run, check, step), current(run, check, step).map(|last| last.measured_at));
        let work = work::of(run, check, (step != TRIAL).then_some(due), &scope, after);
        run.pass.tasks.push(Task { scope, after, is_of_cluster_plan: run.is_of_cluster_plan(), work });
    }
}
