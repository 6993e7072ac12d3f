//! Runs a step's checks: takes in their measurements, asks for the next, and halts or rolls back.

use jiff::Timestamp;

use super::{
    Flow, hooks,
    run::Run,
    verdict::{self, Task, Work},
};
use crate::model::{
    analysis::{Check, CheckStatus, Verdict},
    hash::text_hash,
    hook::HookType,
    json::to_text,
    names,
    span::Span,
    status::Phase,
    template::{self, look_back},
};

/// The step number of the trial that each provider gets before the canary starts.
const TRIAL: u32 = 0;
const TRIAL_RETRY: Span = Span::seconds(5);

/// Waits until every provider has answered once, so that a wrong address or query moves no traffic.
pub(super) fn try_providers(run: &mut Run<'_, '_>) -> Flow {
    let checks: Vec<Check> = run.plan.checks().iter().filter(|check| check.decides()).cloned().collect();
    let mut obstacle = None;
    for check in &checks {
        let filled = match fill(run, check) {
            Ok(filled) => filled,
            Err(fault) => return run.wait_for(0, format!("Cannot run check {}: {fault}", check.name)),
        };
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
            obstacle = failure.or(obstacle).or_else(|| Some("Trying the checks' providers".to_owned()));
        }
    }
    obstacle.map_or(Ok(()), |message| run.wait_for(0, message))
}

/// Keeps the step's checks running, and rolls back when one has failed too often.
pub(super) fn measure(run: &mut Run<'_, '_>, step: u32) -> Flow {
    let Some(reached) = run.status.clock.step_reached_at.filter(|_| run.canary().is_some_and(|set| set.available > 0))
    else {
        return Ok(());
    };
    let checks: Vec<Check> = run.plan.checks_at(step).filter_map(|check| fill(run, check).ok()).collect();
    for check in &checks {
        let found = take_in(run, check, step);
        if let Some(found) = found.as_ref().filter(|found| found.result == Verdict::Failed && check.decides())
            && found.failures >= run.plan.failure_threshold()
        {
            return run.end(Phase::Failed, "CheckFailed", format!("Check {} failed: {}", check.name, found.message));
        }
        let interval = run.plan.interval(check);
        let window = check.prometheus.as_ref().map_or(interval, |source| look_back(&source.query).max(interval));
        let start = check.initial_delay.unwrap_or_default().after(reached);
        let due = match (&check.probe, found) {
            (Some(_), Some(last)) if last.result == Verdict::Error => interval.after(last.measured_at),
            (Some(_), Some(last)) => last.measured_at,
            (Some(_), None) => start,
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
pub(super) fn require(run: &mut Run<'_, '_>, step: u32) -> Flow {
    let checks: Vec<Check> = run.plan.checks_at(step).filter(|check| check.decides()).cloned().collect();
    let Some(canary) = run.canary() else {
        let waits = format!(
            "Step {step} waits, because the Deployment is scaled to zero and its checks have nothing to measure"
        );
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
                return run.wait_for(
                    canary.available,
                    format!("Step {step}: check {name} has no evidence: {}", found.message),
                );
            }
            Ok(Some(found)) if found.result == Verdict::Failed => {
                pending = Some(format!("Step {step} is halted by check {name}: {}", found.message))
            }
            Ok(Some(found)) if found.passes >= check.count.unwrap_or(1) => {}
            Ok(_) => pending = pending.or(Some(format!("Step {step}: waiting for check {name} to pass"))),
        }
    }
    pending.map_or(Ok(()), |message| run.rest(message))
}

fn fill(run: &Run<'_, '_>, check: &Check) -> Result<Check, String> {
    let seen = run.seen;
    let service = run.plan.service().unwrap_or(&seen.name);
    let canary_service = run.plan.traffic.as_ref().and_then(|traffic| traffic.canary_service.clone());
    let mut values = run.plan.values(check);
    values.extend(
        [
            ("namespace", seen.namespace.clone()),
            ("workload", seen.name.clone()),
            ("service", service.to_owned()),
            ("canary.service", canary_service.unwrap_or_else(|| names::canary_service(service))),
            ("canary.hash", run.canary_hash()),
            ("stable.hash", seen.stable().map(|set| set.pod_hash.clone()).unwrap_or_default()),
        ]
        .map(|(name, value)| (name.to_owned(), value)),
    );
    // The workload's owner chooses its name and variables, and must not steer the cluster's credentials with them.
    if run.is_of_cluster_plan() && check.secret().is_some() && check.url().is_some_and(|url| url.contains("{{")) {
        return Err("a cluster plan that uses a Secret must have a URL without templates".into());
    }
    template::fill(check, &values)
}

fn definition(check: &Check) -> String {
    text_hash(&to_text(check), 10)
}

fn scope(run: &Run<'_, '_>, check: &Check, step: u32) -> String {
    format!("{}/{step}/{}", run.revision.meta.uid, definition(check))
}

fn current<'r>(run: &'r Run<'_, '_>, check: &Check, step: u32) -> Option<&'r CheckStatus> {
    run.status.checks.iter().find(|it| it.name == check.name && it.step == step && it.hash == definition(check))
}

fn ask(run: &mut Run<'_, '_>, check: &Check, step: u32, due: Timestamp) {
    if run.pass.is_due(due) {
        run.pass.tasks.push(Task {
            scope: scope(run, check, step),
            after: current(run, check, step).map(|last| last.measured_at),
            is_of_cluster_plan: run.is_of_cluster_plan(),
            work: match check.probe.clone() {
                Some(probe) => {
                    let pods = run.canary().map_or((0, 0), |set| (set.meta.generation, set.available));
                    Work::Probe { probe, interval: run.plan.interval(check), pod_hash: run.canary_hash(), pods }
                }
                None => Work::Query(Box::new(check.clone())),
            },
        });
    }
}

/// Adds the measurements that the status does not have yet, and returns where the check stands in this step.
fn take_in(run: &mut Run<'_, '_>, check: &Check, step: u32) -> Option<CheckStatus> {
    let (seen, scope) = (run.seen, scope(run, check, step));
    for measurement in seen.measurements.iter().filter(|measurement| measurement.scope == scope) {
        let last = current(run, check, step);
        if last.is_some_and(|last| last.measured_at >= measurement.ended) {
            continue;
        }
        let (result, message) = verdict::judge(check, &measurement.reading);
        let (passes, failed) = (last.map_or(0, |last| last.passes), result == Verdict::Failed && step != TRIAL);
        let earlier =
            run.status.checks.iter().position(|it| it.name == check.name).map(|index| run.status.checks.remove(index));
        let failures = earlier.map_or(0, |earlier| earlier.failures).saturating_add(failed.into());
        if failed && check.decides() && failures < run.plan.failure_threshold() {
            run.note(
                "CheckHalted",
                format!("Check {} failed, {failures} of {} times: {message}", check.name, run.plan.failure_threshold()),
            );
        }
        run.status.checks.push(CheckStatus {
            name: check.name.clone(),
            step,
            hash: definition(check),
            result,
            message,
            measured_at: measurement.ended,
            passes: if result == Verdict::Passed { (passes + 1).min(check.count.unwrap_or(1)) } else { 0 },
            failures,
        });
        run.status.checks.sort_by(|one, other| one.name.cmp(&other.name));
    }
    current(run, check, step).cloned()
}
