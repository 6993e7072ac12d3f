//! The way back for a revision that does not ship: stops its roll, keeps requests off its pods, and marks a rejection.

use serde_json::{Map, Value, json};

use super::{promote, replace, settle, sizes};
use crate::engine::pass::{Flow, Stop, write};
use crate::engine::pods::{contract::Settling, holds};
use crate::engine::record::Run;
use crate::engine::steering::{intents, services, splits};
use crate::model::{Hold, Kind, Outcome, marks};
use crate::traffic::route::uses_terminating_pods;
use crate::workloads::{ReplicaSet, Workload, replica_set};

pub(super) fn advance(run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold, outcome: &Outcome) -> Flow {
    if is_apart(run, hold) {
        let flow = settle::guard(run.pass, workload, hold);
        run.pass.attempt(flow)?;
    } else {
        stop_roll(run, workload, hold, outcome)?;
        if !workload.observed {
            // A controller that has not seen the pause may still make a ReplicaSet, or replace one that it loses.
            return run.wait_for(0, outcome.message.clone());
        }
        settle::guard(run.pass, workload, hold)?;
    }
    replace::retreat(run, &outcome.message)?;
    shield(run, workload, hold)
}

/// Whether the new pods are a canary that the Deployment does not know. No write of the Deployment is needed to stop those.
fn is_apart(run: &Run<'_, '_>, hold: &Hold) -> bool {
    !hold.is_handed_over() && run.canary().is_some_and(ReplicaSet::is_unadopted_canary)
}

/// A Deployment that cannot be paused keeps its new ReplicaSet, but a size intent can still empty that.
pub(super) fn empty_promoted(run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold) -> Flow {
    let seen = run.seen;
    let can_carry_all = seen.stable().is_some_and(|set| set.surely_available() >= workload.availability_floor().max(1));
    let is_unrouted = seen.splits().is_ok() && !seen.is_exposed()? && splits::lag(run)?.is_none();
    let set = promoted(run, hold).filter(|_| can_carry_all && is_unrouted && !workload.recreates);
    let flow = set.map_or(Ok(()), |set| sizes::ensure_size(&seen.handle.name, set, 0));
    run.pass.attempt(flow).map(drop)
}

fn promoted<'a>(run: &Run<'_, 'a>, hold: &Hold) -> Option<&'a ReplicaSet> {
    run.candidate().filter(|set| run.seen.is_owned(set) && set.hash != hold.stable)
}

fn is_draining(run: &Run<'_, '_>) -> bool {
    run.status.clock.drained_at.is_none_or(|at| at > run.pass.now)
}

pub(super) fn stop_roll(run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold, outcome: &Outcome) -> Flow {
    let seen = run.seen;
    if let Some(candidate) =
        promoted(run, hold).filter(|set| is_draining(run) && (set.size > 0 || hold.is_handed_over()))
    {
        let room = replace::most_in_all(seen, workload).saturating_sub(candidate.size);
        promote::freeze(run, workload, candidate, workload.replicas.min(room))?;
    }
    if let Some(stable) = seen.stable().filter(|_| hold.is_handed_over() && workload.recreates) {
        // Once paused, the controller would start it, perhaps just after it has started the new pods.
        sizes::ensure_size(&seen.handle.name, stable, stable.size)?;
    }
    holds::reject(run, workload, hold, outcome, promoted(run, hold).is_some())
}

/// Keeps the Service's requests off the new pods, where stable can carry them all.
fn shield(run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold) -> Flow {
    let seen = run.seen;
    let Some((name, stable)) = services::unpin_unless_stable(run)? else { return Ok(()) };
    let can_shield = is_draining(run) && stable.surely_available() >= workload.availability_floor().max(1);
    let Some(candidate) = run.candidate().filter(|set| set.size > 0 && set.hash != hold.stable) else { return Ok(()) };
    if can_shield && seen.is_owned(candidate) {
        return disown(run, workload, candidate);
    }
    if seen.owned().any(|set| set.meta.uid != stable.meta.uid && set.size > 0) {
        return Ok(());
    }
    // If the Service cannot be pinned, the canary is stopped without a drain.
    let mut pin = || {
        if !replace::is_retreating(run) {
            sizes::ensure_unsized(stable)?;
        }
        let service = if can_shield { run.pass.service(&name)? } else { None };
        let service = service.filter(|service| service.is_free_for(&seen.handle));
        service.map_or(Ok(()), |service| intents::ensure_pinned(run, service, stable))
    };
    let flow = pin();
    run.pass.attempt(flow).map(drop)
}

/// Makes a promoted ReplicaSet a canary again, before the Service is pinned.
///
/// While the Deployment has it, only size intents keep stable from being emptied, and those lapse while Rollgate is down.
fn disown(run: &Run<'_, '_>, workload: &Workload, set: &ReplicaSet) -> Flow {
    let kept = replica_set::labels_apart(&workload.selector, &set.template);
    let dropped = set.meta.labels.keys().filter(|key| !marks::is_mark(key) && !kept.contains_key(*key));
    let labels = dropped.map(|key| (key.clone(), Value::Null));
    let owner = run.revision.meta.as_controller(Kind::Revision);
    let metadata = json!({"labels": labels.collect::<Map<_, _>>(), "ownerReferences": [owner]});
    write::patch(Kind::ReplicaSet, &set.meta, json!({"metadata": metadata}))
}

pub(super) fn remove_canary(run: &mut Run<'_, '_>, outcome: &Outcome) -> Flow {
    let seen = run.seen;
    if let Some(canary) = run.canary().filter(|set| set.is_unadopted_canary()) {
        // Its pods must be on their way out before the Service is unpinned, and a deletion does not show that.
        sizes::ensure_size(&seen.handle.name, canary, 0)?;
        if canary.is_active() {
            return run.wait_for(0, format!("{}. Stopping the canary", outcome.message));
        }
        let is_still_used = run.status.route_kinds().any(uses_terminating_pods);
        if is_still_used && !run.pass.pods_of(canary)?.is_empty() && !run.has_waited(0, splits::ROUTER_PATIENCE) {
            return run.wait_for(0, format!("{}. Stopping the canary", outcome.message));
        }
        return write::delete(Kind::ReplicaSet, &canary.meta);
    }
    // After a newer template, it is the next revision that brings the stable pods back.
    let is_last =
        |(workload, hold): &(&Workload, &Hold)| [&run.revision.spec.hash, &hold.stable].contains(&&workload.hash);
    let Some((workload, hold)) = run.held().filter(is_last).filter(|_| !outcome.becomes_stable) else {
        return Ok(());
    };
    replace::refill(run, workload, &outcome.message)?;
    let restored = seen.stable().map_or(0, |set| set.available);
    let no_way_back = Hold { fell_back: true, ..hold.clone() };
    if settle::settle(run.pass, workload, &no_way_back)? == Settling::Rolling
        && !run.has_waited(restored, run.plan.deadline())
    {
        *run.status.edit().message = format!("{}. Bringing the stable pods back", outcome.message);
        return Err(Stop::Wait);
    }
    Ok(())
}
