//! The bake: the new pods have replaced the old and have their requests, and can still be rolled back.

use super::promoting;
use crate::engine::evidence::{checks, freshness, late_checks};
use crate::engine::gates::{Clearance, together};
use crate::engine::pass::{Flow, Stop};
use crate::engine::record::Run;
use crate::engine::steering::splits;
use crate::model::{Hold, status::Baking};
use crate::workloads::Workload;

/// Returns what came of the promotion, in a sentence.
pub(super) fn advance(run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold, proof: Clearance) -> Flow<String> {
    let (step, now) = (run.plan.bake_step(), run.pass.now);
    let duration = run.plan.bake.as_ref().map(|bake| bake.duration).unwrap_or_default();
    let until = duration.after(run.status.clock.step_reached_at.unwrap_or(now));
    let (mut traffic_left_at, baking) =
        (run.status.bake.and_then(|it| it.traffic_left_at), format!("Baking until {}", until.strftime("%a %F %T UTC")));
    *run.status.edit().bake = Some(Baking { until, traffic_left_at });
    checks::measure(run, step)?;
    // It goes on watching the pods, so one that crashes now fails the revision too.
    let replaced = promoting::advance(run, workload, hold, proof);
    if matches!(replaced, Err(Stop::Wait)) && !run.status.message.starts_with("Baking") && !run.is_paused() {
        *run.status.edit().message = format!("{baking}. {}", run.status.message);
    }
    let message = replaced?;
    if traffic_left_at.is_none() && splits::lag(run)?.is_none() {
        traffic_left_at = Some(now);
        *run.status.edit().bake = Some(Baking { until, traffic_left_at });
    }
    if !run.pass.is_due(until) {
        return run.rest(format!("{baking}. Until then, a failure or a rollback brings the earlier version back"));
    }
    if run.plan.baked_checks().any(|check| check.decides()) {
        late_checks::await_new_pod(run)?;
        checks::require(run, step)?;
        freshness::lapse(run, step).map_or(Ok(()), |lapse| run.rest(lapse))?;
    }
    together::await_replaced(run)?;
    Ok(message)
}
