//! A Service is not held with its workload. One that was changed for the new pods is kept on the stable ones.
//!
//! This needs no revision, so it starts with the hold, and lasts through a rollback.

use super::{intents, outage::CaughtUp, services};
use crate::engine::pass::{Flow, Known, Pass};
use crate::engine::record::Run;
use crate::model::{Revision, Span, bridge::Bridge, surface::Surface};
use crate::traffic::service::Service;
use crate::workloads::{ReplicaSet, Workload};

pub(crate) const NO_STABLE_POD: &str = "reaches no stable pod";
const NEW_SERVICE: Span = Span::seconds(60);

pub(crate) fn sync(pass: &mut Pass<'_>) -> Flow {
    let seen = pass.seen;
    let stored = seen.workload().map(|workload| Surface::of(&workload.template)).unwrap_or_default();
    for (service, bridge) in seen.bridges() {
        let settled = if seen.workload().is_some() { bridge.settled(&stored) } else { bridge.clone() };
        if settled != *bridge {
            return intents::ensure_bridge(seen, service, Some(&settled));
        }
    }
    let is_kept_back =
        seen.held().is_some_and(|(_, hold)| !hold.is_handed_over() && !hold.is_everywhere) && !is_canary_alone(seen);
    let stable = seen.stable().filter(|_| is_kept_back).map(|set| (Surface::of(&set.template), &set.pod_hash));
    let Some((stable, pod_hash)) = stable.filter(|(stable, _)| *stable != stored) else {
        if is_kept_back && has_misfits(seen, &stored) {
            return Ok(());
        }
        return lift(seen, &stored);
    };
    let must_wait = awaits_stable(seen, &stored);
    let is_due = |service: &&Service| service.is_free_for(&seen.handle) && (service.bridge.is_some() || !must_wait);
    for service in pass.services()?.values().filter(is_due) {
        let bridge = Some(service.bridge_to(&stable, &stored, &seen.handle, pod_hash));
        let is_ours =
            service.selects(&stored.labels) || seen.workload().is_some_and(|it| service.is_meant_for(&it.selector));
        let bridge = bridge
            .filter(|bridge| is_ours && !bridge.is_empty() && !service.is_left_open && !seen.is_governing(service));
        // Narrowing a shared Service would cut the other pods off.
        let is_shared = bridge.is_some() && services::foreign_pod(pass, service)?.is_some();
        // One Service that refuses the write must not hold up the others.
        pass.attempt(intents::ensure_bridge(seen, service, bridge.as_ref().filter(|_| !is_shared)))?;
    }
    Ok(())
}

fn lift(seen: &Known<'_>, stored: &Surface) -> Flow {
    let may_be_reverted = seen.held().is_some_and(|(_, hold)| !hold.is_handed_over())
        && seen.stable().is_some_and(|set| Surface::of(&set.template) != *stored);
    seen.bridges().try_for_each(|(service, bridge)| {
        let lifted = may_be_reverted.then(|| Bridge { lifted: true, ..bridge.clone() });
        intents::ensure_bridge(seen, service, lifted.as_ref())
    })
}

/// After a revert, pods that are replaced in place go back one by one, and the Service no longer fits those that are left.
fn has_misfits(seen: &Known<'_>, stored: &Surface) -> bool {
    let canary = seen.active_revision().and_then(|revision| seen.canary_of(revision).0);
    !seen.layout.has_room() && canary.is_some_and(|set| set.pods > 0 && Surface::of(&set.template) != *stored)
}

/// After the rollback of a promotion, the pods that the Service was made for serve until stable has come back.
fn awaits_stable(seen: &Known<'_>, stored: &Surface) -> bool {
    let (back, floor) = (
        seen.stable().map_or(0, ReplicaSet::surely_available),
        seen.workload().map_or(0, Workload::availability_floor),
    );
    let serving = seen.owned().filter(|set| Surface::of(&set.template) == *stored).map(|set| set.available);
    back < floor.max(1).min(serving.sum())
}

/// Where requests split by pod count, or the canary takes stable's nodes, it gets all of them once stable has no ready pod.
fn is_canary_alone(seen: &Known<'_>) -> bool {
    let counts_pods = |it: &&Revision| {
        it.status.traffic.as_ref().is_some_and(|traffic| traffic.canary_service.is_none() || !seen.layout.has_room())
    };
    let canary = seen.active_revision().filter(counts_pods).and_then(|revision| seen.canary_of(revision).0);
    canary.is_some_and(|set| set.available > 0) && seen.stable().is_some_and(|set| set.available == 0)
}

/// Moves each bridged Service to the new pods in one write, since it cannot serve both versions.
pub(crate) fn switch_over(run: &mut Run<'_, '_>, new: &ReplicaSet, caught_up: CaughtUp) -> Flow {
    run.seen.bridged_services().try_for_each(|service| intents::ensure_switched(run, service, new, Some(caught_up)))?;
    services::await_pin(run, new.available)
}

/// Says which Service has no ready stable pod, why, and what to do.
pub(crate) fn outage(pass: &mut Pass<'_>) -> Flow<Option<String>> {
    let seen = pass.seen;
    let (Some((workload, hold)), Some(set)) = (seen.held(), seen.stable()) else { return Ok(None) };
    let [stable, new] = [&set.template, &workload.template].map(Surface::of);
    let is_down = seen.owned().all(|set| set.available == 0) && set.observed && set.size > 0;
    let is_emptied =
        |it: &Service| it.pinned_hash() == Some(&set.pod_hash) && it.bridge.is_none() && !it.selects(&stable.labels);
    if workload.replicas == 0 || (stable == new && !is_down && !seen.pinned_services().any(is_emptied)) {
        return Ok(None);
    }
    let is_bridged = |service: &Service| service.bridge.as_ref().is_some_and(|it| it.workload == seen.handle);
    let fits_stable = |service: &Service| {
        (is_bridged(service) && service.for_stable().reaches(&stable))
            || (service.reaches(&stable) && service.bridge_to(&stable, &new, &seen.handle, "").is_empty())
    };
    // One that came with the change, as for a new port, has had no requests to lose.
    let is_old = |service: &Service| {
        NEW_SERVICE.after(service.meta.created) < hold.requested_at
            || service.meta.name == seen.handle.name
            || is_emptied(service)
    };
    let is_known = |it: &Service| {
        it.is_meant_for(&workload.selector) && (it.meta.name == seen.handle.name || is_bridged(it) || is_emptied(it))
    };
    let users = pass
        .services()?
        .values()
        .filter(|it| it.canary_of.is_none() && (is_known(it) || it.reaches(&stable) || it.reaches(&new)));
    let (fitting, cut_off): (Vec<&Service>, _) = users.partition(|service| fits_stable(service));
    let (service, cause) = match (cut_off.into_iter().find(|it| is_old(it) && !it.is_left_open), fitting.first()) {
        (Some(service), _) => {
            (service, "its selector or its ports do not fit them; put back the earlier ones until the promotion")
        }
        (None, Some(service)) if is_down => (*service, "none of them is ready; mend that"),
        _ => return Ok(None),
    };
    Ok(Some(format!(
        "Service {} {NO_STABLE_POD}, because {cause}, or ship the change with `rollgate bypass`",
        service.meta.name
    )))
}
