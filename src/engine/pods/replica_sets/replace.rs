//! `capacity: Replace`: stable shrinks as the canary grows, and grows back on a rollback, in batches.
//!
//! A batch uses the Deployment's maxSurge. It uses maxUnavailable only where there is no surge, or no room for one.

use super::{room, sizes};
use crate::engine::evidence::hooks;
use crate::engine::pass::{Flow, Known};
use crate::engine::record::Run;
use crate::engine::steering::{splits, weights};
use crate::model::{Amount, HookType, Phase, share};
use crate::workloads::{ReplicaSet, Workload, fleet::count};

/// Whether the stored revision has taken over the size of stable.
pub(super) fn sizes_stable(seen: &Known<'_>) -> bool {
    seen.active_revision().is_some_and(|revision| {
        let status = &revision.status;
        status.phase == Phase::Progressing
            && status.traffic.is_some()
            && status.plan.as_ref().is_some_and(|it| it.spec.replaces())
    })
}

/// The most pods that the workload may have, if it or its latest revision keeps to its surge.
pub(super) fn most_in_all(seen: &Known<'_>, workload: &Workload) -> u32 {
    let latest = seen.latest_revision();
    let replaces = latest.and_then(|it| it.status.plan.as_ref()).is_some_and(|plan| plan.spec.replaces());
    match () {
        () if room::is_confined(workload) => workload.replicas,
        () if replaces => most_pods(workload),
        () => u32::MAX,
    }
}

/// A single replica needs a second pod to be replaced without a gap.
fn most_pods(workload: &Workload) -> u32 {
    workload.replicas.saturating_add(workload.max_surge).max(2)
}

/// The pods that stable needs for the requests that a step leaves it.
fn least_stable(run: &Run<'_, '_>, workload: &Workload, step: u32) -> u32 {
    // With no route, a Service that cannot serve both versions sends every request to stable.
    let serves_all = !run.is_separated() && run.seen.bridged_services().next().is_some();
    let weight = if serves_all { 0 } else { run.plan.weight_at(step).min(100) };
    let least = if run.is_separated() || serves_all {
        Amount::Percent(100 - weight).of_rounded_down(workload.replicas).min(workload.availability_floor()).max(1)
    } else {
        u32::from(run.plan.size_at(step, 100) < 100)
    };
    least.min(workload.replicas)
}

pub(super) fn canary_size(run: &Run<'_, '_>, workload: &Workload, step: u32) -> u32 {
    let size = run.plan.size_at(step, workload.replicas);
    if !run.plan.replaces() {
        return size;
    }
    size.min(most_pods(workload) - least_stable(run, workload, step))
}

/// A canary that is short of pods bears its part of those that the Deployment insists on.
pub(super) fn bearable(run: &Run<'_, '_>, workload: &Workload, canary: u32, stable: u32) -> u32 {
    let by_pods = share::percent(canary, stable.min(workload.availability_floor().saturating_sub(canary)));
    let at = |step| {
        let is_complete = canary >= canary_size(run, workload, step).max(1);
        run.plan.weight_at(step).min(if is_complete { 100 } else { by_pods })
    };
    (1..=run.step()).map(at).max().unwrap_or(0)
}

/// Whether the side that grows has no surge to use: its pods find no node, or a quota refuses them.
fn is_cramped(run: &mut Run<'_, '_>, workload: &Workload, growing: Option<&ReplicaSet>) -> Flow<bool> {
    let Some(set) = growing.filter(|set| set.available < set.size && workload.max_surge > 0) else {
        return Ok(most_pods(workload) == workload.replicas);
    };
    Ok(set.refusal.is_some() || run.pass.pods_of(set)?.iter().any(|pod| pod.is_unschedulable))
}

/// How many pods must stay available while a batch is replaced.
fn kept(workload: &Workload, is_cramped: bool) -> u32 {
    if is_cramped { workload.availability_floor().max(1).min(workload.replicas) } else { workload.replicas }
}

/// Moves stable towards the step, and returns the size that the canary may have now, without its spare pods.
pub(super) fn advance(
    run: &mut Run<'_, '_>,
    workload: &Workload,
    stable: &ReplicaSet,
    (size, spare): (u32, u32),
    is_frozen: bool,
) -> Flow<u32> {
    let (seen, step, replicas, canary) = (run.seen, run.step(), workload.replicas, run.canary());
    let is_cramped = is_cramped(run, workload, canary)?;
    let least = least_stable(run, workload, step).max(replicas.saturating_sub(size));
    let ample = Amount::Percent(100 - run.plan.weight_at(step).min(100)).of(replicas).min(most_pods(workload) - size);
    let most = if is_frozen {
        replicas
    } else if run.is_separated() && !is_cramped {
        ample
    } else {
        0
    };
    let goal = stable.size.min(most).max(least);
    let ready = canary.map_or(0, ReplicaSet::surely_available);
    // Beside a canary with no pod that serves, stable also grows, as it must after a scale from zero.
    let at_hand = if canary.is_some_and(|set| set.available > 0) { stable.size } else { replicas };
    let next = goal.max(at_hand.min(kept(workload, is_cramped).saturating_sub(ready)));
    let weight = share::percent(ready, next).min(run.plan.weight_at(step));
    if let Some(canary) = canary.filter(|_| next < stable.size && run.is_routed() && weight > 0) {
        // Requests leave stable before its pods do.
        if run.status.clock.step_reached_at.is_none() {
            hooks::await_agreement(run, HookType::PreRollout)?;
        }
        weights::raise_to(run, canary, weight.max(seen.weight()?))?;
    }
    let (present, total) = (canary.map_or(0, |set| set.size), most_pods(workload));
    let too_large = canary.filter(|_| present > size + spare);
    too_large.map_or(Ok(()), |set| sizes::ensure_size(&seen.handle.name, set, size + spare))?;
    sizes::resize_stable(run, stable, next)?;
    // A pod that its ReplicaSet has not stopped yet still takes room.
    let taken = if stable.observed { next.max(stable.pods) } else { total };
    Ok(size.min(present.max(total.saturating_sub(taken))))
}

/// Stable and the canary, while a rollback has to move pods between them.
fn sides<'a>(run: &Run<'_, 'a>) -> Option<(&'a Workload, &'a ReplicaSet, &'a ReplicaSet)> {
    let (workload, _) = run.held().filter(|_| run.plan.replaces() && !run.status.has_shipped())?;
    let canary = run.canary().filter(|set| set.is_unadopted_canary())?;
    Some((workload, run.seen.stable()?, canary))
}

pub(super) fn is_retreating(run: &Run<'_, '_>) -> bool {
    sides(run).is_some()
}

/// The canary's pods that stable cannot do without yet.
fn missed(run: &mut Run<'_, '_>) -> Flow<u32> {
    let Some((workload, stable, canary)) = sides(run).filter(|_| run.status.clock.drained_at.is_none()) else {
        return Ok(0);
    };
    let is_cramped = is_cramped(run, workload, Some(stable))?;
    // A ReplicaSet that has shrunk and grown again can still count the pods that it has stopped.
    let serving = count(run.pass.pods_of(stable)?.iter().filter(|pod| pod.is_ready && !pod.meta.deleting));
    Ok(kept(workload, is_cramped).saturating_sub(stable.surely_available().min(serving)).min(canary.available))
}

/// The weight that must stay with the canary, because stable cannot carry it yet.
pub(super) fn weight_in_retreat(run: &mut Run<'_, '_>) -> Flow<u32> {
    let (missed, stable) = (missed(run)?, run.seen.stable().map_or(0, |set| set.available));
    Ok(share::percent(missed, stable).max(missed.min(1)))
}

/// Returns once stable can carry every request. The canary's last batch stays for the drain.
pub(super) fn retreat(run: &mut Run<'_, '_>, cause: &str) -> Flow {
    let (seen, Some((workload, stable, canary))) = (run.seen, sides(run)) else { return Ok(()) };
    let (name, replicas, total) = (&seen.handle.name, workload.replicas, most_pods(workload));
    let taken = if canary.observed { canary.size.max(canary.pods) } else { total };
    sizes::ensure_size(name, stable, stable.size.max(total.saturating_sub(taken)).min(replicas))?;
    let (missed, is_cramped) = (missed(run)?, is_cramped(run, workload, Some(stable))?);
    let last_batch = if is_cramped { replicas } else { total }.saturating_sub(kept(workload, is_cramped)).max(1);
    let next = canary.size.min(missed.max(last_batch));
    let progress = format!("{cause}. {} of {replicas} stable pods are back", stable.available);
    if next < canary.size
        && (splits::lag(run)?.is_none() || splits::patience(run).is_some_and(|it| run.has_waited(stable.available, it)))
    {
        return sizes::ensure_size(name, canary, next);
    }
    if missed == 0 && next == canary.size {
        return Ok(());
    }
    sizes::nudge(run, stable)?;
    let trouble = run.pass.trouble(stable)?.map(|trouble| format!(": {}", trouble.message));
    if trouble.is_none() && !run.has_waited(stable.available, run.plan.deadline()) {
        return run.wait_for(stable.available, progress);
    }
    // A stable version that cannot grow must not block the change that would fix it.
    if run.is_overtaken() && stable.available > 0 && run.has_waited(stable.available, run.plan.deadline()) {
        return weights::withdraw(run, 0);
    }
    let remedy = format!("The canary serves until all are back, or you delete ReplicaSet {}", canary.meta.name);
    run.wait_for(stable.available, format!("{progress}{}. {remedy}", trouble.unwrap_or_default()))
}

/// The canary's last batch may have had the room for stable's, and a quota frees that only after the pods have gone.
pub(super) fn refill(run: &mut Run<'_, '_>, workload: &Workload, cause: &str) -> Flow {
    let seen = run.seen;
    let is_alone = seen.owned().filter(|set| set.is_active()).count() == 1;
    let stable =
        seen.stable().filter(|set| run.plan.replaces() && is_alone && set.intent.is_some() && !seen.is_offline);
    let Some((stable, refusal)) = stable.and_then(|set| Some((set, set.refusal.as_ref()?))) else { return Ok(()) };
    if run.has_waited(stable.available, run.plan.deadline()) {
        return Ok(());
    }
    sizes::ensure_size(&seen.handle.name, stable, workload.replicas)?;
    sizes::nudge(run, stable)?;
    let progress = format!("{cause}. {} of {} stable pods are back: {refusal}", stable.available, workload.replicas);
    run.wait_for(stable.available, progress)
}
