//! Gives a step its canary, and then its weight.

use super::{baseline, replace, room, sizes};
use crate::engine::evidence::hooks;
use crate::engine::pass::Flow;
use crate::engine::pods::contract::Settling;
use crate::engine::record::Run;
use crate::engine::steering::{budgets, services, weights};
use crate::model::{Amount, HookType, Note, Span};
use crate::workloads::{ReplicaSet, Workload};

/// How long a step waits for stable pods. After that they count as broken, and must not block their own fix.
const STABLE_PATIENCE: Span = Span::seconds(30);

pub(super) fn keep(run: &mut Run<'_, '_>, workload: &Workload, step: u32, settling: Settling) -> Flow {
    let seen = run.seen;
    let (earlier, mut size) =
        (replace::canary_size(run, workload, step - 1), replace::canary_size(run, workload, step));
    let frozen = run.is_paused() && run.status.clock.step_reached_at.is_none();
    if frozen {
        size = size.min(run.canary().map_or(0, |set| set.size).max(earlier));
    }
    services::separate(run, |_, _| true)?;
    room::make(run, workload)?;
    let spare = run.canary().map_or(Ok(0), |set| budgets::spare(run, set, size))?;
    let shrinking = seen.stable().filter(|_| run.plan.replaces() && settling == Settling::Done);
    // Asked already on leaving a step, but not before the first, nor after an edit of the plan.
    let rises = run.plan.weight_at(step) > run.plan.weight_at(step - 1);
    if rises && !frozen && run.status.clock.step_reached_at.is_none() {
        run.canary()
            .filter(|set| set.size < earlier && shrinking.is_none())
            .map_or(Ok(()), |set| sizes::ensure_size(&seen.handle.name, set, earlier))?;
        hooks::await_agreement(run, HookType::ConfirmTrafficIncrease)?;
    }
    let batch = shrinking.map_or(Ok(size), |stable| replace::advance(run, workload, stable, (size, spare), frozen))?;
    let Some(canary) = run.canary() else {
        if size > 0 && run.status.clock.step_reached_at.is_some() {
            run.status.edit().clock.restart_step();
            *run.status.edit().gate = None;
            run.note(Note::StepStarted, format!("Step {step} starts again, with a new canary"));
        }
        let template = &run.revision.spec.template;
        return if size == 0 { Ok(()) } else { sizes::create_pods(run, workload, template, &run.canary_hash(), batch) };
    };
    sizes::ensure_size(&seen.handle.name, canary, batch + spare)?;
    let short_baseline = baseline::keep(run, workload, size)?;
    let is_scaled_away = workload.replicas == 0;
    let is_short = canary.available < size || short_baseline.is_some() || is_scaled_away;
    run.status.edit().clock.track_shortage(is_short, run.pass.now);
    if is_scaled_away {
        return run.rest(format!("Step {step} waits, because the Deployment is scaled to zero; scale it up to go on"));
    }
    if !canary.observed || canary.available < size {
        sizes::nudge(run, canary)?;
        return run.wait_for_pods(canary, canary.available, &format!("Step {step}: waiting for the canary's pods"));
    }
    if let Some(set) = short_baseline {
        return baseline::wait(run, set, canary.available + set.available);
    }
    if frozen {
        return Ok(());
    }
    let weight = if size == 0 { 0 } else { run.plan.weight_at(step) };
    if run.status.clock.step_reached_at.is_none() {
        hooks::await_agreement(run, HookType::PreRollout)?;
        wait_for_stable(run, canary, Amount::Percent(100 - weight.min(100)).of(workload.replicas))?;
    }
    weights::raise_to(run, canary, weight)
}

fn wait_for_stable(run: &mut Run<'_, '_>, canary: &ReplicaSet, needed: u32) -> Flow {
    let Some(stable) = run.seen.stable().filter(|set| set.available < needed.min(set.intent.unwrap_or(needed))) else {
        return Ok(());
    };
    let patience = STABLE_PATIENCE.min(run.plan.deadline().divided_by(2));
    // With no stable pod at all, waiting would only make the outage longer.
    if stable.available == 0 || run.pass.trouble(stable)?.is_some() || run.has_waited(canary.available, patience) {
        return Ok(());
    }
    run.wait_for(canary.available, "Waiting for enough stable pods to take their share of the traffic".into())
}
