//! Clean-up once the outcome is decided. The final phase is written last.

use serde_json::{Map, Value, json};

use super::{
    Change, Flow, Stop, alerts, baseline, between, catch_up, hooks, in_place, pod_labels, promote, replace,
    run::Run,
    services,
    settle::{self, Settling},
    splits, weights, write,
};
use crate::{
    model::{
        hold::{Hold, Rejection},
        json::one_line,
        kind::Kind,
        marks,
        span::Span,
        status::{Outcome, Phase},
    },
    workloads::{replica_set::ReplicaSet, workload::Workload},
};

/// A gateway that never answers must not keep a rollback from ending.
const ROUTER_PATIENCE: Span = Span::seconds(30);

pub(super) fn advance(run: &mut Run<'_, '_>) -> Flow {
    let seen = run.seen;
    let Some(outcome) = run.status.outcome.clone() else { return Ok(()) };
    let weight = replace::weight_in_retreat(run)?;
    weights::withdraw(run, weight)?;
    if !outcome.becomes_stable {
        weights::switch_back(run, run.held().map_or(0, |(workload, _)| workload.availability_floor()).max(1))?;
    }
    match run.held() {
        Some((workload, hold)) if outcome.becomes_stable => accept(run, workload, hold)?,
        Some((workload, hold)) => withdraw(run, workload, hold, &outcome)?,
        // Nothing holds the stable pods in place any more.
        None => write::ensure_unpinned(seen)?,
    }
    drain(run, &outcome)?;
    if baseline::remove(run)? {
        return run.wait_for(0, format!("{}. Stopping the baseline", outcome.message));
    }
    remove_canary(run, &outcome)?;
    if seen.handle.is_daemon_set() {
        pod_labels::take_off(run)?;
    }
    write::ensure_traffic_restored(seen)?;
    if let Some((workload, _)) = run.held().filter(|(workload, hold)| workload.hash == hold.stable) {
        between::end_hold(workload)?;
    }
    if seen.held().is_none() {
        seen.owned().try_for_each(write::ensure_unsized)?;
    }
    hooks::announce_end(run, &outcome)?;
    alerts::flush(run, &outcome)?;
    run.status.decisions_at_end = u32::try_from(run.revision.spec.decisions.len()).ok();
    let message = run.status.outcome.as_ref().map(|latest| latest.message.clone()).unwrap_or_default();
    run.enter(outcome.phase, &outcome.phase.to_string(), message);
    Ok(())
}

/// Makes this revision's template the stable one.
fn accept(run: &Run<'_, '_>, workload: &Workload, hold: &Hold) -> Flow {
    let hash = &run.revision.spec.hash;
    run.canary().filter(|set| set.floor.is_some()).map_or(Ok(()), write::ensure_unsized)?;
    if hold.released && workload.hash == *hash {
        return write::hold(workload, None);
    }
    let is_running =
        run.candidate().is_some_and(|set| set.size > 0 || workload.replicas == 0 || workload.handle.is_daemon_set());
    if hold.stable != *hash && is_running {
        return write::hold(workload, Some(&Hold { stable: hash.clone(), is_everywhere: false, ..hold.clone() }));
    }
    Ok(())
}

/// Stops the roll, marks a rejection, and keeps the Service's requests off the new pods where it can.
fn withdraw(run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold, outcome: &Outcome) -> Flow {
    let (seen, spec) = (run.seen, &run.revision.spec);
    let promoted =
        run.candidate().filter(|set| seen.is_owned(set) && set.hash != hold.stable && !workload.handle.is_daemon_set());
    let is_draining = run.status.clock.drained_at.is_none_or(|at| at > run.pass.now);
    if let Some(candidate) = promoted.filter(|set| is_draining && (set.size > 0 || hold.released)) {
        let room = replace::room(seen, workload).saturating_sub(candidate.size);
        promote::freeze(run, workload, candidate, workload.replicas.min(room))?;
    }
    if let Some(stable) = seen.stable().filter(|_| hold.released && workload.recreates) {
        // Once paused, the controller would start it, perhaps just after it has started the new pods.
        write::ensure_size(&seen.handle.name, stable, stable.size)?;
    }
    let rejects = outcome.phase == Phase::Failed && workload.hash == spec.hash && workload.hash != hold.stable;
    if rejects && hold.rejected.as_ref().is_none_or(|rejection| rejection.revision != spec.number) {
        let rejected = Some(Rejection { revision: spec.number, message: one_line(&outcome.message, 300) });
        // `fell_back` keeps a rejected template from becoming stable through the pods that it still has.
        let fell_back = hold.fell_back || hold.released || promoted.is_some();
        return write::hold(
            workload,
            Some(&Hold { released: false, rejected, bypass: None, fell_back, ..hold.clone() }),
        );
    }
    if !workload.observed {
        // A controller that has not seen the pause may still make a ReplicaSet, or replace one that it loses.
        return run.wait_for(0, outcome.message.clone());
    }
    settle::guard(run.pass, workload, hold)?;
    replace::retreat(run, &outcome.message, ROUTER_PATIENCE)?;
    let name = run.status.traffic.as_ref().and_then(|traffic| traffic.service.clone());
    let (Some(name), Some(stable)) = (name, seen.stable()) else { return write::ensure_unpinned(seen) };
    if seen.pinned_services().any(|service| service.pinned_hash() != Some(&stable.pod_hash)) {
        return write::ensure_unpinned(seen);
    }
    if workload.handle.is_daemon_set() {
        // The last stable pod may have gone with its node.
        return if stable.available == 0 { write::ensure_unpinned(seen) } else { Ok(()) };
    }
    let can_carry_all = stable.surely_available() >= workload.availability_floor().max(1);
    let Some(candidate) = run.candidate().filter(|set| set.size > 0 && set.hash != hold.stable) else { return Ok(()) };
    if is_draining && can_carry_all && seen.is_owned(candidate) {
        return disown(run, candidate);
    }
    if seen.owned().any(|set| set.meta.uid != stable.meta.uid && set.size > 0) {
        return Ok(());
    }
    if !replace::is_retreating(run) {
        write::ensure_unsized(stable)?;
    }
    if is_draining && can_carry_all {
        let service = services::read(run, &name)?.filter(|service| service.is_free_for(&seen.handle));
        service.map_or(Ok(()), |service| write::ensure_pin(service, &splits::pin_to(run, &stable.pod_hash)))?;
    }
    Ok(())
}

/// Makes a promoted ReplicaSet a canary again, before the Service is pinned.
///
/// While the Deployment has it, only size intents keep stable from being emptied, and those lapse while Rollgate is down.
fn disown(run: &Run<'_, '_>, set: &ReplicaSet) -> Flow {
    let labels = set.meta.labels.keys().filter(|key| !marks::is_mark(key)).map(|key| (key.clone(), Value::Null));
    let owner = run.revision.meta.as_controller(Kind::Revision);
    let metadata = json!({"labels": labels.collect::<Map<_, _>>(), "ownerReferences": [owner]});
    write::send(Kind::ReplicaSet, &set.meta, Change::Patch(json!({"metadata": metadata})))
}

/// Waits until the routers have taken traffic off the canary, and then for `drain`.
fn drain(run: &mut Run<'_, '_>, outcome: &Outcome) -> Flow {
    let seen = run.seen;
    if run.status.clock.drained_at.is_none() {
        let pinned = seen.pinned_services().next().map(|service| service.meta.name.clone());
        let mut lag = weights::lag(run);
        if let Some(service) = pinned.as_ref().filter(|_| lag.is_none()) {
            lag = (!services::endpoints_follow_pin(run, service)?).then(|| services::awaiting_endpoints(service));
        }
        if let Some(lag) = lag.filter(|_| !run.has_waited(0, ROUTER_PATIENCE)) {
            run.status.message = format!("{}. {lag}", outcome.message);
            return Err(Stop::Wait);
        }
        let had_pods = run.candidate().is_some_and(|set| set.size > 0);
        let had_traffic = seen.split_routes().next().is_some() || (pinned.is_some() && had_pods);
        let drain = if had_traffic { run.plan.drain() } else { Span::ZERO };
        (run.status.clock.drained_at, run.status.clock.progress) = (Some(drain.after(run.pass.now)), None);
        if had_traffic {
            run.note("Draining", format!("The canary's traffic has moved; draining for {drain}"));
        }
    }
    if run.status.clock.drained_at.is_some_and(|at| !run.pass.is_due(at)) {
        return run.rest(format!("{}. Draining for {}", outcome.message, run.plan.drain()));
    }
    if seen.split_routes().next().is_some() || seen.pinned_services().next().is_some() {
        catch_up::before_ending(run)?;
    }
    Ok(())
}

fn remove_canary(run: &mut Run<'_, '_>, outcome: &Outcome) -> Flow {
    let seen = run.seen;
    if let Some((workload, hold)) = run.held().filter(|_| seen.handle.is_daemon_set() && !outcome.becomes_stable) {
        return in_place::restore(run, workload, hold, outcome);
    }
    if let Some(canary) = run.canary().filter(|set| set.is_unadopted_canary()) {
        // Its pods must be on their way out before the Service is unpinned, and a deletion does not show that.
        write::ensure_size(&seen.handle.name, canary, 0)?;
        if canary.is_active() {
            return run.wait_for(0, format!("{}. Stopping the canary", outcome.message));
        }
        // Traefik's provider for these Ingresses also sends requests to pods that are shutting down.
        let has_ingress = run.status.route_kinds().any(|kind| kind == Kind::Ingress);
        if has_ingress && !settle::pods_of(run.pass, canary)?.is_empty() && !run.has_waited(0, ROUTER_PATIENCE) {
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
    let restored = seen.stable().map_or(0, |set| set.available);
    let no_way_back = Hold { fell_back: true, ..hold.clone() };
    if settle::settle(run.pass, workload, &no_way_back)? == Settling::Rolling
        && !run.has_waited(restored, run.plan.deadline())
    {
        run.status.message = format!("{}. Bringing the stable pods back", outcome.message);
        return Err(Stop::Wait);
    }
    Ok(())
}
