//! From the first gate to the last: starts the canary, sizes it, and moves through the steps.

use serde_json::json;

use super::{
    Flow, Query, Stop, checks, gates, hooks, in_place, replan,
    run::Run,
    settle::{self, Settling},
    targets, weights, write,
};
use crate::{
    model::{
        amount::Amount, decision::Action, hold::Hold, hook::HookType, json::Json, kind::Kind, marks, span::Span,
        status::Phase,
    },
    traffic::service::Service,
    workloads::{
        replica_set::{self, ReplicaSet},
        workload::Workload,
    },
};

/// How long a step waits for stable pods. After that they count as broken, and must not block their own fix.
const STABLE_PATIENCE: Span = Span::seconds(30);
const STEADY: Span = Span::seconds(30);

pub(super) fn begin(run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold) -> Flow {
    settle::settle(run.pass, workload, hold)?;
    if run.status.plan.is_none() {
        let cause = replan::find_plan(run.pass)?.err().unwrap_or_default();
        if !run.revision.status.holds("Stalled") {
            run.note("NoPlan", format!("Cannot start: {cause}"));
        }
        run.stalled = Some("NoPlan");
        return run.rest(format!("Cannot start: {cause}"));
    }
    gates::pass(run, Action::ConfirmRollout)?;
    run.enter(Phase::Progressing, "Started", "The rollout has started".into());
    Ok(())
}

pub(super) fn advance(run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold) -> Flow {
    weights::shed(run, workload.replicas)?;
    let settling = settle::settle(run.pass, workload, hold)?;
    if run.status.traffic.is_none() && !run.plan.steps.is_empty() {
        if run.is_paused() {
            return Err(Stop::Wait);
        }
        let stable = run.seen.stable();
        if settling == Settling::Rolling {
            return run.rest("Waiting for the previous roll to finish".into());
        }
        checks::try_providers(run)?;
        run.status.traffic = Some(targets::discover(run, stable.filter(|_| settling == Settling::Done))?);
    }
    loop {
        if let Some(step) = run.status.step {
            checks::measure(run, step)?;
            if workload.handle.is_daemon_set() {
                in_place::hold_step(run, workload, hold, step)?;
            } else {
                hold_step(run, workload, step)?;
            }
            leave_step(run, step)?;
        }
        let next = run.status.step.unwrap_or(0) + 1;
        if next > run.plan.last_step() {
            break;
        }
        run.status.step = Some(next);
        run.status.clock.restart_step();
        let (size, weight) = (run.plan.size_at(next, workload.replicas), run.plan.weight_at(next));
        let size = if workload.handle.is_daemon_set() { String::new() } else { format!(" with a canary of {size}") };
        let aim = format!("Step {next} of {}: aiming for weight {weight}{size}", run.plan.last_step());
        run.enter(Phase::Progressing, "StepStarted", aim);
    }
    gates::pass(run, Action::ConfirmPromotion)?;
    run.enter(Phase::Promoting, "Promoting", "Replacing the stable pods".into());
    Ok(())
}

fn leave_step(run: &mut Run<'_, '_>, step: u32) -> Flow {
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
        run.note("StepReached", format!("{position}: the canary has {}% of the traffic", super::report::share(run)));
    }
    let reached = *run.status.clock.step_reached_at.get_or_insert(run.pass.now);
    if !run.pass.is_due(duration.after(reached)) {
        return run.rest(format!("{position}: staying for {duration}"));
    }
    checks::require(run, step)?;
    gates::pass(run, Action::ConfirmStep)
}

/// Makes the step's pods and weight real, and keeps them so.
fn hold_step(run: &mut Run<'_, '_>, workload: &Workload, step: u32) -> Flow {
    let seen = run.seen;
    let mut size = run.plan.size_at(step, workload.replicas);
    let frozen = run.is_paused() && run.status.clock.step_reached_at.is_none();
    if frozen {
        size = size.min(run.canary().map_or(0, |set| set.size).max(run.plan.size_at(step - 1, workload.replicas)));
    }
    separate_services(run)?;
    // Asked already on leaving a step, but not before the first, nor after an edit of the plan.
    let rises = run.plan.weight_at(step) > run.plan.weight_at(step - 1);
    if rises && !frozen && run.status.clock.step_reached_at.is_none() {
        let earlier = run.plan.size_at(step - 1, workload.replicas);
        run.canary()
            .filter(|set| set.size < earlier)
            .map_or(Ok(()), |set| write::ensure_size(&seen.handle.name, set, earlier))?;
        hooks::pass_once(run, HookType::ConfirmTrafficIncrease)?;
    }
    let Some(canary) = run.canary() else {
        if size > 0 && run.status.clock.step_reached_at.is_some() {
            run.status.clock.restart_step();
            run.enter(Phase::Progressing, "StepStarted", format!("Step {step} starts again, with a new canary"));
        }
        return if size == 0 { Ok(()) } else { create_canary(run, workload, size) };
    };
    write::ensure_size(&seen.handle.name, canary, size)?;
    let is_scaled_away = workload.replicas == 0;
    track_lapses(run, canary.available < size || is_scaled_away);
    if is_scaled_away {
        return run.rest(format!(
            "Step {step} waits, because the Deployment was scaled to zero before the canary had passed"
        ));
    }
    if !canary.observed || canary.available < size {
        return run.wait_for_pods(canary, canary.available, &format!("Step {step}: waiting for the canary's pods"));
    }
    if frozen {
        return Ok(());
    }
    let weight = if size == 0 { 0 } else { run.plan.weight_at(step) };
    if run.status.clock.step_reached_at.is_none() {
        hooks::pass_once(run, HookType::PreRollout)?;
        wait_for_stable(run, canary, Amount::Percent(100 - weight.min(100)).of(workload.replicas))?;
    }
    weights::raise_to(run, canary, weight)
}

pub(super) fn track_lapses(run: &mut Run<'_, '_>, is_short: bool) {
    let (clock, now) = (&mut run.status.clock, run.pass.now);
    let Some(reached) = clock.step_reached_at else { return };
    if is_short {
        clock.short_since.get_or_insert(now);
    } else if let Some(since) = clock.short_since.take() {
        (clock.step_reached_at, clock.recovered_at) =
            (Some(Span::between(since, now).after(reached).min(now)), Some(now));
    }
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
    run.status.clock.recovered_at = None;
    Ok(())
}

fn wait_for_stable(run: &mut Run<'_, '_>, canary: &ReplicaSet, needed: u32) -> Flow {
    let Some(stable) = run.seen.stable().filter(|set| set.available < needed) else { return Ok(()) };
    let patience = STABLE_PATIENCE.min(run.plan.deadline().divided_by(2));
    if settle::trouble(run.pass, stable)?.is_some() || run.has_waited(canary.available, patience) {
        return Ok(());
    }
    run.wait_for(canary.available, "Waiting for enough stable pods to carry their share".into())
}

/// Pins the user's Service to stable before any new pod exists, and gives the canary a Service of its own.
pub(super) fn separate_services(run: &mut Run<'_, '_>) -> Flow {
    let (seen, traffic) = (run.seen, run.status.traffic.clone().unwrap_or_default());
    let (Some(name), Some(canary_name), Some(stable)) = (traffic.service, traffic.canary_service, seen.stable()) else {
        return Ok(());
    };
    let Some(service) = read_service(run, &name)?.filter(|service| service.is_free_for(&seen.handle)) else {
        return run.wait_for(
            0,
            format!("Cannot split traffic: Service {name} is gone, or was narrowed by someone else; restore it"),
        );
    };
    if in_place::has_stable_pods(run, stable, service) {
        write::ensure_pin(&seen.handle, service, &stable.pod_hash)?;
    } else {
        write::ensure_unpinned(seen)?;
    }
    let spec = service.canary_spec(&seen.handle, &run.canary_hash());
    match read_service(run, &canary_name)? {
        None => {
            let mut metadata = write::intent(&seen.handle, marks::CANARY_OF, Some(seen.handle.to_string()));
            service.router_hints.iter().for_each(|(key, value)| metadata.put(&["annotations", key], value.as_str()));
            metadata.put(&["name"], canary_name);
            metadata.put(&["ownerReferences"], vec![run.revision.meta.as_controller(Kind::Revision)]);
            write::create(Kind::Service, json!({"metadata": metadata, "spec": spec}))
        }
        Some(found) if found.canary_of.as_ref() != Some(&seen.handle) => {
            run.wait_for(0, format!("Cannot split traffic: {}", targets::name_taken(&canary_name)))
        }
        Some(found) if found.ports != service.ports => {
            write::send(Kind::Service, &found.meta, write::Change::Patch(json!({"spec": {"ports": service.ports}})))
        }
        Some(_) if run.canary().is_none() && !weights::endpoints_follow_pin(run, &name)? => {
            run.wait_for(0, format!("Waiting for the endpoints of Service {name}"))
        }
        Some(_) => Ok(()),
    }
}

/// A Service with a mark has been read already, and is watched.
pub(super) fn read_service<'a>(run: &mut Run<'_, 'a>, name: &str) -> Flow<Option<&'a Service>> {
    if run.seen.services.get(name).is_none_or(|service| service.meta.marks.is_empty()) {
        run.pass.follow(Query::named(Kind::Service, name))?;
    }
    Ok(run.seen.services.get(name))
}

fn create_canary(run: &Run<'_, '_>, workload: &Workload, size: u32) -> Flow {
    let mut set = replica_set::manifest(workload, &run.revision.spec.template, &run.canary_hash(), size);
    json_patch::merge(&mut set["metadata"], &write::size_intent(&run.seen.handle.name, size));
    set.put(&["metadata", "ownerReferences"], vec![run.revision.meta.as_controller(Kind::Revision)]);
    write::create(Kind::ReplicaSet, set)
}
