//! Promotion: gives the canary to the Deployment, whose own controller then finishes the roll.

use serde_json::json;

use super::{baseline, replace, settle, sizes};
use crate::engine::gates::Clearance;
use crate::engine::pass::{Flow, Known, Stop, write};
use crate::engine::pods::holds;
use crate::engine::record::Run;
use crate::engine::steering::{CaughtUp, bridges, intents, services, splits};
use crate::model::{Hold, Kind, Span, marks};
use crate::workloads::{Pod, ReplicaSet, Workload};

const STABLE_PATIENCE: Span = Span::seconds(5);

pub(super) fn advance(run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold, proof: Clearance) -> Flow {
    let seen = run.seen;
    if run.is_paused() {
        return stand_still(run, workload, hold);
    }
    if !hold.is_handed_over() && CaughtUp::check(run)?.is_none() {
        // Size intents would block a scale. They may also have lapsed in the outage, and no pod that runs must stop.
        let present = |set: &ReplicaSet| set.size.max(set.intent.unwrap_or(0));
        run.canary().map_or(Ok(()), |canary| fix_sizes(run, workload, canary, 0, present))?;
    }
    let to_hand_over = (!hold.is_handed_over()).then(|| CaughtUp::wait(run)).transpose()?;
    if baseline::retire(run)? {
        let message = "Retiring the baseline".to_owned();
        let is_draining = run.status.clock.baseline_drained_at.is_some_and(|at| at > run.pass.now);
        return if is_draining { run.rest(message) } else { run.wait_for(0, message) };
    }
    to_hand_over.map_or(Ok(()), |caught_up| switch_over(run, workload, caught_up))?;
    // A Service that has switched must not meet the old pods again.
    let mut on_stable = seen.pinned_services().filter(|service| service.pin.as_ref().is_some_and(|pin| !pin.switched));
    on_stable.try_for_each(|service| intents::unpin(seen, service))?;
    if let Some(caught_up) = to_hand_over {
        if let Some(canary) = run.canary() {
            adopt(run, workload, hold, canary)?;
        }
        await_stable(run, workload)?;
        return holds::hand_over(proof, caught_up, workload, hold);
    }
    lift_sizes(seen, workload, floor(run, workload)?)?;
    if !is_rolled_out(seen, workload) {
        let message =
            if run.status.is_baking() { "Waiting for all pods to be ready" } else { "Replacing the stable pods" };
        let Some(candidate) = seen.owned_with(&workload.hash) else { return run.wait_for(0, message.into()) };
        let old_pods: u32 = seen.owned().filter(|set| set.hash != workload.hash).map(|set| set.pods).sum();
        return run.wait_for_pods(candidate, candidate.available + workload.replicas.saturating_sub(old_pods), message);
    }
    Ok(())
}

/// A Service that cannot serve both versions gets a complete set of new pods first, where there is room for one.
fn switch_over(run: &mut Run<'_, '_>, workload: &Workload, caught_up: CaughtUp) -> Flow {
    let has_room = !workload.recreates && !run.plan.replaces() && workload.max_surge > 0 && workload.replicas > 0;
    // Behind no Service, a pod with a load balancer's readiness gate would never be ready.
    let can_start = run.is_routed() || workload.template["spec"]["readinessGates"].is_null();
    let Some(service) = run.seen.bridged_services().next().filter(|_| has_room && can_start) else { return Ok(()) };
    let Some(new) = run.candidate() else {
        return sizes::create_pods(run, workload, &run.revision.spec.template, &run.canary_hash(), workload.replicas);
    };
    sizes::ensure_size(&workload.meta.name, new, workload.replicas)?;
    if new.surely_available() < workload.replicas {
        let message = format!(
            "Service {} cannot serve both versions, so it switches once all new pods are ready",
            service.meta.name
        );
        return run.wait_for_pods(new, new.available, &message);
    }
    bridges::switch_over(run, new, caught_up)
}

/// A controller that has only just started stable again may not see those pods, and Recreate would start the new ones beside them.
fn await_stable(run: &mut Run<'_, '_>, workload: &Workload) -> Flow {
    let is_starting = |set: &ReplicaSet| !set.is_marked() && (!set.observed || set.pods < workload.replicas);
    if workload.recreates && run.seen.stable().is_some_and(is_starting) && !run.has_waited(0, STABLE_PATIENCE) {
        return run.wait_for(0, "Waiting for the Deployment controller".into());
    }
    Ok(())
}

fn stand_still(run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold) -> Flow {
    let Some(candidate) = run.candidate() else {
        // Between the two halves of a Recreate nothing runs, so that is no place to stop.
        return if hold.is_handed_over() && !workload.recreates {
            holds::amend(workload, Hold { released: false, ..hold.clone() })
        } else {
            Err(Stop::Wait)
        };
    };
    freeze(run, workload, candidate, 0)?;
    if hold.is_handed_over() {
        return holds::amend(workload, Hold { released: false, ..hold.clone() });
    }
    run.wait_for_pods(candidate, 0, "")
}

fn adopt(run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold, canary: &ReplicaSet) -> Flow {
    let seen = run.seen;
    if !seen.is_owned(canary) {
        settle::guard(run.pass, workload, hold)?;
        // A full-size canary lets the controller stop every stable pod at once, so the Service must have it first.
        services::await_pin(run, 0)?;
        if run.status.traffic.as_ref().is_some_and(|traffic| traffic.by_subset) {
            splits::lag(run)?.map_or(Ok(()), |lag| run.wait_for(0, lag))?;
        }
    }
    let has_floor = canary.floor.is_some_and(|floor| floor <= workload.replicas);
    if is_complete(workload, canary) && seen.owned().all(|set| set.intent.is_none() || set.meta.uid == canary.meta.uid)
    {
        // The controller stops stable at once, paused or not, so an intent would only make it try again and again.
    } else if has_floor {
        fix_others(run, workload, canary, (canary.size.min(workload.replicas), 0), intended)?;
    } else {
        freeze(run, workload, canary, 0)?;
    }
    if !seen.is_owned(canary) {
        let owner = workload.meta.as_controller(Kind::Deployment);
        let mut metadata = json!({"labels": canary.template["metadata"]["labels"], "ownerReferences": [owner]});
        // Admission keeps it at this size until the hand-over, so that needs no write of its own.
        json_patch::merge(&mut metadata, &sizes::floor_intent(&seen.handle.name, canary.size));
        return write::patch(Kind::ReplicaSet, &canary.meta, json!({"metadata": metadata}));
    }
    // Unpaused sooner, a controller that has not seen the adoption would make a second ReplicaSet.
    if canary.numbered {
        Ok(())
    } else {
        run.wait_for(0, "Waiting for the Deployment controller to take over the canary".into())
    }
}

/// Whether the canary has all the pods that the workload is to have.
fn is_complete(workload: &Workload, canary: &ReplicaSet) -> bool {
    [canary.size, canary.surely_available()] == [workload.replicas; 2] && workload.replicas > 0 && !workload.recreates
}

/// Fixes the size of every live ReplicaSet, which a paused Deployment would otherwise grow or cut.
pub(super) fn freeze(run: &Run<'_, '_>, workload: &Workload, candidate: &ReplicaSet, least_stable: u32) -> Flow {
    fix_sizes(run, workload, candidate, least_stable, intended)
}

fn intended(set: &ReplicaSet) -> u32 {
    set.intent.unwrap_or(set.size)
}

/// Once Recreate has stopped stable, only the new pods run, and they follow a scale.
fn is_alone(run: &Run<'_, '_>, workload: &Workload, candidate: &ReplicaSet) -> bool {
    let has_replaced =
        candidate.size > 0 || run.seen.owned().all(|set| set.meta.uid == candidate.meta.uid || !set.is_active());
    workload.recreates && run.plan.steps.is_empty() && run.status.outcome.is_none() && has_replaced
}

fn fix_sizes(
    run: &Run<'_, '_>,
    workload: &Workload,
    candidate: &ReplicaSet,
    least_stable: u32,
    present: fn(&ReplicaSet) -> u32,
) -> Flow {
    let kept = present(candidate).min(workload.replicas);
    let size = match () {
        () if is_alone(run, workload, candidate) => workload.replicas,
        () if run.status.outcome.is_some() || run.status.bypass.is_some() => kept,
        () => kept.max(replace::canary_size(run, workload, run.step())),
    };
    sizes::ensure_size(&run.seen.handle.name, candidate, size)?;
    fix_others(run, workload, candidate, (size, least_stable), present)
}

/// Fixes the sizes beside a candidate of `size` pods.
fn fix_others(
    run: &Run<'_, '_>,
    workload: &Workload,
    candidate: &ReplicaSet,
    (size, least_stable): (u32, u32),
    present: fn(&ReplicaSet) -> u32,
) -> Flow {
    let (seen, replicas, is_alone) = (run.seen, workload.replicas, is_alone(run, workload, candidate));
    let kept = |set: &ReplicaSet| present(set).min(replicas);
    for set in seen.owned().filter(|set| set.meta.uid != candidate.meta.uid) {
        let is_stable = seen.stable().is_some_and(|stable| stable.meta.uid == set.meta.uid);
        if is_stable && !workload.recreates {
            sizes::ensure_size(&seen.handle.name, set, kept(set).max(replicas - size).max(least_stable))?;
        } else if is_stable || set.size > 0 {
            sizes::ensure_size(&seen.handle.name, set, if is_alone { 0 } else { kept(set) })?;
        }
    }
    Ok(())
}

/// The ReplicaSet that the controller must not empty yet, and its least size.
fn floor<'a>(run: &Run<'_, 'a>, workload: &Workload) -> Flow<Option<(&'a ReplicaSet, u32)>> {
    // Stable keeps its floor until a current status shows new pods: an older one may count pods that have gone.
    let has_floor = run.seen.stable().is_some_and(|stable| stable.floor.is_some());
    let kept = match run.candidate().filter(|set| set.available > 0 && (set.observed || !has_floor)) {
        // After a revert it would go at once, before its weight is 0.
        Some(canary) if run.seen.is_exposed()? => Some((canary, replace::canary_size(run, workload, run.step()))),
        // A scale-down is shared out by size, and can leave only the pods that do not work.
        None if !workload.recreates => run.seen.stable().map(|stable| (stable, workload.availability_floor())),
        _ => None,
    };
    Ok(kept.map(|(set, least)| (set, least.min(set.size))))
}

/// Lifts the size intents, once the controller knows that the Deployment is no longer paused.
///
/// While it rolls, the new ReplicaSet keeps some floor, since only a marked one may keep the controller's copy of the hold.
pub(super) fn lift_sizes(seen: &Known<'_>, workload: &Workload, floor: Option<(&ReplicaSet, u32)>) -> Flow {
    let (name, new) = (&seen.handle.name, seen.owned_with(&workload.hash));
    let stays_marked = |set: &ReplicaSet| {
        new.is_some_and(|new| new.meta.uid == set.meta.uid) && (set.floor.is_some() || !is_rolled_out(seen, workload))
    };
    seen.owned().filter(|_| workload.observed).try_for_each(|set| match floor {
        Some((kept, least)) if kept.meta.uid == set.meta.uid => sizes::ensure_floor(name, set, least),
        _ if stays_marked(set) => {
            sizes::ensure_floor(name, set, set.floor.filter(|floor| *floor <= workload.replicas).unwrap_or(0))
        }
        _ => sizes::ensure_unsized(set),
    })
}

/// A `rollgate restart` that was killed has left a pod of the old template, which no controller replaces.
pub(super) fn dismiss_stand_ins(seen: &Known<'_>) -> Flow {
    let Some(workload) = seen.workload() else { return Ok(()) };
    let pods = seen.pods(&workload.selector.and(marks::STAND_IN, &seen.handle.id()))?;
    let is_own = |pod: &&&Pod| !pod.meta.deleting && workload.meta.controls(&pod.meta);
    pods.iter().filter(is_own).try_for_each(|pod| write::delete(Kind::Pod, &pod.meta))
}

pub(super) fn is_rolled_out(seen: &Known<'_>, workload: &Workload) -> bool {
    let Some(new) = seen.owned_with(&workload.hash) else { return false };
    workload.observed
        && new.observed
        && new.available >= workload.replicas
        && seen.owned().all(|set| set.meta.uid == new.meta.uid || !set.is_active())
}
