//! Before the first step: waits for a plan, and finds out how the requests can be split.

use crate::engine::evidence::{checks, late_checks};
use crate::engine::pass::{Flow, Stop};
use crate::engine::record::Run;
use crate::engine::steering::{targets, users_service};
use crate::engine::{evidence, pods, pods::Settling, steering};
use crate::model::{Hold, Note, marks::BYPASS};
use crate::workloads::Workload;

pub(super) fn await_plan(run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold) -> Flow {
    pods::of(&workload.handle).settle(run.pass, workload, hold)?;
    if run.status.plan.is_none() {
        let cause = run.pass.find_plan()?.err().unwrap_or_default();
        run.stall(Note::NoPlan, Note::NoPlan, &format!("Cannot start: {cause}"));
        return run.rest(format!("Cannot start: {cause}"));
    }
    Ok(())
}

pub(super) fn advance(run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold) -> Flow {
    let pods = pods::of(&workload.handle);
    pods.shed(run, workload)?;
    let settling = pods.settle(run.pass, workload, hold)?;
    survey(run, workload, hold, settling, checks::try_providers)
}

/// Fits the plan to the workload, and finds its Service and routes. It writes nothing, so a diagnosis runs it too.
pub(crate) fn survey(
    run: &mut Run<'_, '_>,
    workload: &Workload,
    hold: &Hold,
    settling: Settling,
    try_checks: impl Fn(&mut Run<'_, '_>) -> Flow,
) -> Flow {
    if !run.is_paused() {
        users_service::require_reachable(run, hold)?;
        fit(run, workload)?;
    }
    if run.status.traffic.is_none() && !run.plan.steps.is_empty() {
        if run.is_paused() {
            return Err(Stop::Wait);
        }
        let stable = run.seen.stable();
        if settling == Settling::Rolling {
            return run.rest("Waiting for the previous rolling update to finish".into());
        }
        try_checks(run)?;
        let stable = stable.filter(|_| settling == Settling::Done);
        if stable.is_some() || keeps_canary(run, workload)? {
            let found = targets::discover(run, workload, stable)?;
            *run.status.edit().traffic = Some(found);
        }
    }
    if late_checks::are_wanted(run) {
        try_checks(run)?;
    }
    Ok(())
}

fn fit(run: &mut Run<'_, '_>, workload: &Workload) -> Flow {
    let is_open = run.status.traffic.is_none();
    if is_open && !run.plan.checks().is_empty() {
        users_service::adopt(run)?;
    }
    if is_open && !run.plan.steps.is_empty() {
        steering::optional::skip_absent(run)?;
    }
    pods::of(&workload.handle).fit_plan(run, workload);
    if is_open { evidence::optional::skip_inapplicable(run) } else { Ok(()) }
}

/// With no single stable version, no Service can be kept from the canary. It still gets no more than the plan says.
///
/// Returns whether the steps go on, with traffic split by pod count. Otherwise they are dropped, or the revision waits.
fn keeps_canary(run: &mut Run<'_, '_>, workload: &Workload) -> Flow<bool> {
    let (plan, seen) = (&run.plan, run.seen);
    if !run.steers() {
        return Ok(true);
    }
    if !workload.observed {
        return run.wait_for(0, format!("Waiting for the {} controller", workload.handle.kind.name()));
    }
    if workload.replicas == 0 {
        return run.rest(format!("Step 1 waits, because {}", pods::of(&workload.handle).why_empty()));
    }
    let serving: u32 = seen.owned().map(|set| set.available).sum();
    let takes_room = !seen.layout.has_room() || plan.replaces();
    let share_at = |step: u32| {
        let size = plan.size_at(step, workload.replicas);
        let others = if takes_room { serving.min(workload.replicas).saturating_sub(size) } else { serving };
        (100 * u64::from(size)).div_ceil((u64::from(size) + u64::from(others)).max(1))
    };
    let Some(step) = (1..=plan.last_step()).find(|step| share_at(*step) > plan.weight_at(*step).into()) else {
        return Ok(true);
    };
    let has_preview = (1..=plan.last_step()).any(|step| plan.weight_at(step) == 0 && share_at(step) > 0);
    let has_one_place = !seen.layout.has_room() && workload.replicas == 1;
    let unit = workload.handle.facts().unit;
    let cause = match () {
        () if seen.stable().is_none() => "no stable version has ever run",
        () if seen.owned().all(|set| set.pods == 0) => {
            run.await_stable_pod()?;
            "no stable pod exists"
        }
        () if has_one_place && !has_preview => &format!("the {} has one {unit}", workload.handle.kind.name()),
        () => {
            let (share, weight) = (share_at(step), plan.weight_at(step));
            let remedy = if has_one_place { &format!("add a {unit}") } else { "let the earlier rolling update finish" };
            return run.wait_for(0, format!(
                "Cannot split traffic: there is no single stable version to pin the Service to, and split by pod count, step {step} \
                 would get {share}% of the requests where the plan says {weight}%; {remedy}, or ship this change with the annotation {BYPASS}"
            ));
        }
    };
    run.drop_steps(cause);
    Ok(false)
}
