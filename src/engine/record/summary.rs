//! The parts of a status that follow from the rest: the sides, the weight, and the conditions.

use super::run::Run;
use crate::engine::pass::Flow;
use crate::model::{Phase, RevisionStatus, approvals::Approvals, outreach::Outreach, status::Side};
use crate::workloads::ReplicaSet;

/// The percentage of requests that reach the new pods: the routes' weight, and their part of the Service's.
pub(crate) fn share(run: &Run<'_, '_>) -> Flow<u32> {
    let seen = run.seen;
    let weight = seen.weight()?.min(100);
    let is_separated = seen.pinned_services().chain(seen.bridged_services()).next().is_some()
        || (run.is_separated() && run.status.phase == Phase::Progressing);
    let new = run.candidate().filter(|_| !is_separated).map_or(0, |set| u64::from(set.available));
    let old: u64 = seen
        .owned()
        .chain(run.baseline())
        .filter(|set| set.hash != run.revision.spec.hash)
        .map(|set| u64::from(set.available))
        .sum();
    let through_service = (u64::from(100 - weight) * new + (new + old) / 2).checked_div(new + old).unwrap_or(0);
    Ok(weight + u32::try_from(through_service).unwrap_or(0))
}

pub(super) fn complete(run: &mut Run<'_, '_>) {
    let side = |set: Option<&ReplicaSet>| Side {
        pod_hash: set.map(|set| set.pod_hash.clone()),
        replicas: set.map_or(0, |set| set.size),
        available_replicas: set.map_or(0, |set| set.available),
    };
    let phase = run.status.phase;
    let is_promoted = run.status.has_shipped();
    let stable = run.seen.stable().filter(|_| !is_promoted);
    let known = run.status.stable.pod_hash.clone();
    run.status.0.stable = side(stable.or_else(|| run.seen.owned().find(|set| known.as_ref() == Some(&set.pod_hash))));
    run.status.0.canary = side(run.candidate());
    run.status.0.baseline = run.baseline().map(|set| side(Some(set)));
    run.status.0.weight = match phase {
        Phase::Succeeded => 100,
        Phase::Failed | Phase::Superseded | Phase::Cancelled => 0,
        _ => share(run).unwrap_or(run.status.weight),
    };
    run.status.0.waiting_for = run.revision.approvals(&run.status).filter(Approvals::is_short).map(|it| it.gate.action);
    // Without the server, nobody knows its settings.
    if !run.seen.is_offline {
        let Outreach { links, archive, .. } = &run.seen.outreach;
        run.status.0.url = links.as_ref().map(|links| links.revision(&run.seen.namespace, &run.revision.meta.name));
        run.status.0.record = archive.as_ref().map(|_| RevisionStatus::RECORD_DUE.into());
    }
    run.status.0.observed_generation = run.revision.meta.generation;
    if let Some(cause) = run.pause.take().filter(|_| run.is_paused()) {
        run.status.0.message = cause;
    }
    run.status.0.conditions = run.status.derive_conditions(run.stalled, &run.revision.status.conditions, run.pass.now);
}
