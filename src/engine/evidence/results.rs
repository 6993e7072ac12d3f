//! Where each check stands in a step: takes its measurements into the status.

use jiff::Timestamp;

use crate::effects::{Measurement, Reading, verdict};
use crate::engine::record::Run;
use crate::model::analysis::{Check, CheckStatus, Sample, Verdict};
use crate::model::{
    Note, Plan, Span,
    compare::{Conclusion, Evidence, Tally},
    text_hash, to_text,
};

/// The step number of the trial that each provider gets before the canary starts.
pub(super) const TRIAL: u32 = 0;
const MOST_SAMPLES: usize = 30;

/// With no steps, all checks judge the pods that have replaced stable.
pub(super) fn of_step(plan: &Plan, step: u32) -> Vec<&Check> {
    match () {
        () if step == plan.bake_step() => plan.baked_checks().collect(),
        () if plan.steps.is_empty() => plan.checks().iter().collect(),
        () => plan.checks_at(step).collect(),
    }
}

/// A comparison that fails has strong evidence already, and does not wait for a second failure.
pub(super) fn is_fatal(run: &Run<'_, '_>, check: &Check, found: &CheckStatus) -> bool {
    let is_worse = check.compare.as_ref().zip(found.evidence.as_ref()).is_some_and(|(compare, evidence)| {
        evidence.conclusion(compare, run.plan.comparisons()) == Some(Conclusion::Worse)
    });
    found.result == Verdict::Failed && check.decides() && (is_worse || found.failures >= run.plan.failure_threshold())
}

/// What is measured, and in which round. A step that begins again, as after an edit of its weight, is measured afresh.
fn definition(run: &Run<'_, '_>, check: &Check) -> String {
    let round = run.status.clock.round.map(|round| round.to_string()).unwrap_or_default();
    text_hash(&(to_text(check) + &round), 10)
}

pub(super) fn scope(run: &Run<'_, '_>, check: &Check, step: u32) -> String {
    format!("{}/{step}/{}", run.revision.meta.uid, definition(run, check))
}

pub(super) fn current<'r>(run: &'r Run<'_, '_>, check: &Check, step: u32) -> Option<&'r CheckStatus> {
    run.status.checks.iter().find(|it| it.name == check.name && it.step == step && it.hash == definition(run, check))
}

/// Adds the measurements that the status does not have yet, and returns where the check stands in this step.
pub(super) fn take_in(run: &mut Run<'_, '_>, check: &Check, step: u32) -> Option<CheckStatus> {
    let (seen, scope) = (run.seen, scope(run, check, step));
    for measurement in seen.measurements.iter().filter(|measurement| measurement.scope == scope) {
        // Whatever its definition was then: an edit that is taken back must not count a failure again.
        if run.status.checks.iter().any(|it| it.name == check.name && it.measured_at >= measurement.ended) {
            continue;
        }
        let has_lapsed =
            |last: &&CheckStatus| last.result == Verdict::Passed && has_gap(run, check, last.measured_at, measurement);
        let last = current(run, check, step).filter(|last| !has_lapsed(last));
        let mut evidence = check.compare.as_ref().map(|_| last.and_then(|it| it.evidence.clone()).unwrap_or_default());
        let kept = run.status.checks.iter().find(|it| it.name == check.name);
        let (before, known) = kept.map(|it| (it.before_promotion, it.known_errors.clone())).unwrap_or_default();
        let (result, message) = weigh(run, (check, step), &measurement.reading, evidence.as_mut(), before);
        let before_promotion = match measurement.reading {
            Reading::Counts { stable, .. } if run.plan.bake.is_some() && (step == TRIAL || !run.judges_in_place()) => {
                Some(before.unwrap_or_default().plus(stable))
            }
            _ => before,
        };
        let known_errors = if let Reading::Logs(found) = &measurement.reading { Some(found.1.clone()) } else { known };
        let (passes, failed) = (last.map_or(0, |last| last.passes), result == Verdict::Failed && step != TRIAL);
        let earlier = run
            .status
            .checks
            .iter()
            .position(|it| it.name == check.name)
            .map(|index| run.status.edit().checks.remove(index));
        let (failures, mut samples) = earlier.map(|earlier| (earlier.failures, earlier.samples)).unwrap_or_default();
        samples.extend(sample(check, measurement, result).filter(|_| step != TRIAL));
        samples.drain(..samples.len().saturating_sub(MOST_SAMPLES));
        let (failures, (min, max)) = (failures.saturating_add(failed.into()), check.limits());
        let found = CheckStatus {
            name: check.name.clone(),
            step,
            hash: definition(run, check),
            result,
            message,
            measured_at: measurement.ended,
            passes: if result == Verdict::Passed { (passes + 1).min(check.count.unwrap_or(1)) } else { 0 },
            failures,
            evidence,
            before_promotion,
            known_errors,
            samples,
            min,
            max,
            max_p99: check.latency_limit().map(millis),
        };
        if failed && check.decides() && !is_fatal(run, check, &found) {
            let (threshold, message) = (run.plan.failure_threshold(), &found.message);
            run.note(
                Note::CheckHalted,
                format!("Check {} failed, {failures} of {threshold} times: {message}", check.name),
            );
        }
        run.status.edit().checks.push(found);
        run.status.edit().checks.sort_by(|one, other| one.name.cmp(&other.name));
    }
    current(run, check, step).cloned()
}

/// A comparison adds the reading to its `evidence`. `before` is what stable has shown, for the bake.
fn weigh(
    run: &Run<'_, '_>,
    (check, step): (&Check, u32),
    reading: &Reading,
    evidence: Option<&mut Evidence>,
    before: Option<Tally>,
) -> (Verdict, String) {
    let Some((compare, evidence)) = check.compare.as_ref().zip(evidence).filter(|_| step != TRIAL) else {
        return verdict::judge(check, reading);
    };
    let bake = run.plan.bake.as_ref().filter(|_| run.status.is_baking());
    match (reading, bake.zip(before.filter(|it| it.total > 0))) {
        (Reading::Counts { canary, .. }, Some((bake, before))) => {
            let looks = bake.duration.duration().div_duration_f64(run.plan.interval(check).duration()).ceil();
            verdict::weigh_against_before(check, compare, evidence, (*canary, before), looks as u32)
        }
        (Reading::Counts { canary, .. }, _) if run.judges_in_place() => {
            verdict::weigh_alone(check, compare, evidence, *canary)
        }
        _ => verdict::weigh(check, compare, evidence, run.plan.comparisons(), reading),
    }
}

fn sample(check: &Check, measurement: &Measurement, result: Verdict) -> Option<Sample> {
    let p99 = match measurement.reading {
        Reading::Requests { p99, .. } => check.latency_limit().map(|_| millis(p99)),
        _ => None,
    };
    Some(Sample {
        at: measurement.ended,
        value: verdict::value(&measurement.reading)?,
        p99,
        failed: result == Verdict::Failed,
    })
}

fn millis(span: Span) -> f64 {
    span.duration().as_millis() as f64
}

/// Whether nobody measured between the measurement that ended at `last` and the next, as while Rollgate was down.
fn has_gap(run: &Run<'_, '_>, check: &Check, last: Timestamp, next: &Measurement) -> bool {
    let interval = run.plan.interval(check);
    interval.after(interval.after(last)) < interval.before(next.ended) && !was_watched(run, &next.scope, last)
}

pub(super) fn was_watched(run: &Run<'_, '_>, scope: &str, ended: Timestamp) -> bool {
    run.seen.measurements.iter().any(|it| it.scope == scope && it.ended == ended)
}
