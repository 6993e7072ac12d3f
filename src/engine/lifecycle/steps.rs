//! A step: makes it real, judges it, and waits until it may be left.

use super::warnings;
use crate::engine::evidence::{checks, hooks};
use crate::engine::gates::confirm;
use crate::engine::pass::{Flow, Stop};
use crate::engine::record::{Run, summary};
use crate::engine::steering::{optional, targets};
use crate::engine::{pods, pods::labels};
use crate::model::{Action, Hold, HookType, Note, Span};
use crate::workloads::Workload;

const STEADY: Span = Span::seconds(30);

pub(super) fn advance(run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold, step: u32) -> Flow {
    let pods = pods::of(&workload.handle);
    // Judging comes first, so that no refused write keeps a failure from being seen.
    checks::measure(run, step)?;
    pods.shed(run, workload)?;
    let settling = pods.settle(run.pass, workload, hold)?;
    let is_tested = run.lacks_routes() && hooks::have_agreed(run, HookType::PreRollout);
    optional::join(run, is_tested)?;
    let flow = targets::keep_newcomers(run);
    run.pass.attempt(flow)?;
    warnings::of_budgets(run)?;
    labels::put_on(run)?;
    pods.keep_step(run, workload, hold, settling)?;
    leave(run, step)
}

pub(super) fn describe(run: &Run<'_, '_>, workload: &Workload, step: u32) -> String {
    let size = pods::of(&workload.handle).planned_size(run, workload, step);
    let size = size.map(|size| format!("{size} canary pod{}", if size == 1 { "" } else { "s" }));
    let goal = if run.plan.counts_pods_at(step) {
        format!("{}, with traffic split by pod count", size.as_deref().unwrap_or("the step's canary pods"))
    } else {
        format!("weight {}{}", run.plan.weight_at(step), size.map(|size| format!(" with {size}")).unwrap_or_default())
    };
    format!("Step {step} of {}: aiming for {goal}", run.plan.last_step())
}

fn leave(run: &mut Run<'_, '_>, step: u32) -> Flow {
    if run.is_paused() {
        return Err(Stop::Wait);
    }
    let duration = run.plan.step(step).and_then(|step| step.duration).unwrap_or_default();
    wait_until_steady(run, step, duration)?;
    if run.status.gate.as_ref().is_some_and(|gate| gate.action == Action::ConfirmPromotion) {
        return checks::require(run, step);
    }
    let position = format!("Step {step} of {}", run.plan.last_step());
    if run.status.clock.step_reached_at.is_none() {
        run.note(Note::StepReached, format!("{position}: the canary has {}% of the traffic", summary::share(run)?));
    }
    let reached = *run.status.edit().clock.step_reached_at.get_or_insert(run.pass.now);
    if !run.pass.is_due(duration.after(reached)) {
        return run.rest(format!("{position}: staying for {duration}"));
    }
    checks::require(run, step)?;
    confirm::await_gate(run, Action::ConfirmStep)
}

/// One ready moment must not pass a canary that flickers. This wait counts towards the deadline, so such a canary fails.
fn wait_until_steady(run: &mut Run<'_, '_>, step: u32, duration: Span) -> Flow {
    let steady = STEADY.min(duration).min(run.plan.deadline().divided_by(2));
    if run.status.clock.recovered_at.is_some_and(|at| !run.pass.is_due(steady.after(at))) {
        let available = run.canary().map_or(0, |set| set.available);
        return run.wait_for(
            available,
            format!("Step {step}: the canary was short of pods, and must now stay ready for {steady}"),
        );
    }
    run.status.edit().clock.recovered_at = None;
    Ok(())
}
