//! Brings a held Deployment to one live ReplicaSet, the stable one, and keeps unapproved ones from starting.
//!
//! A paused Deployment with two live ReplicaSets never finishes its roll, so size intents finish it.

use serde_json::Value;

use super::{replace, room, sizes};
use crate::engine::pass::{Flow, Pass, write};
use crate::engine::pods::{contract::Settling, holds};
use crate::model::{Hold, Json, Kind, Span, names};
use crate::workloads::{ReplicaSet, Workload, replica_set};

/// How long an interrupted roll may lag behind the pods that it replaces before it counts as stalled.
const PATIENCE: Span = Span::seconds(60);

/// Makes sure that stable has a ReplicaSet, and that a scale-up from zero would start no other.
pub(super) fn guard(pass: &mut Pass<'_>, workload: &Workload, hold: &Hold) -> Flow {
    let seen = pass.seen;
    let stable = seen.stable();
    let is_other = |set: &&ReplicaSet| stable.is_none_or(|stable| stable.meta.uid != set.meta.uid);
    let would_start = |set: &&ReplicaSet| set.hash == workload.hash || stable.is_some_and(|it| set.is_newer_than(it));
    if stable.is_none() {
        if let Some(template) = seen.stable_template() {
            return recreate(workload, template);
        }
        // The hold began before the controller had made a ReplicaSet of the previous template.
        if let Some(live) = seen.owned().filter(|set| set.size > 0).max_by_key(|set| set.available) {
            return holds::fall_back(workload, hold.clone(), live);
        }
    }
    for set in seen.owned().filter(is_other).filter(would_start).filter(|set| !set.is_active()) {
        // Recreate waits only for the terminating pods of ReplicaSets that still exist.
        if !workload.recreates || pass.pods_of(set)?.iter().all(|pod| pod.ended) {
            return write::delete(Kind::ReplicaSet, &set.meta);
        }
        sizes::ensure_size(&seen.handle.name, set, 0)?;
    }
    Ok(())
}

fn recreate(workload: &Workload, template: &Value) -> Flow {
    let pod_hash = names::native_pod_hash(&format!("{}/{}", workload.meta.uid, workload.meta.generation));
    let mut set = replica_set::manifest(workload, template, &pod_hash, 0);
    let labels = set["spec"]["template"]["metadata"]["labels"].clone();
    set.put(&["metadata", "labels"], labels);
    set.put(&["metadata", "ownerReferences"], vec![workload.meta.as_controller(Kind::Deployment)]);
    write::create(Kind::ReplicaSet, set)
}

pub(super) fn settle(pass: &mut Pass<'_>, workload: &Workload, hold: &Hold) -> Flow<Settling> {
    guard(pass, workload, hold)?;
    let (seen, name) = (pass.seen, &workload.meta.name);
    let Some(stable) = seen.stable() else { return Ok(Settling::Done) };
    let others: Vec<&ReplicaSet> =
        seen.owned().filter(|set| set.meta.uid != stable.meta.uid && set.is_active()).collect();
    // A roll that began as a RollingUpdate has both versions serving already, and is finished as one.
    let is_mixed = stable.available > 0 && others.iter().any(|set| set.available > 0);
    if workload.recreates
        && !is_mixed
        && (!others.is_empty() || stable.intent == Some(0))
        && !is_clear_of_others(pass, workload, stable)?
    {
        sizes::ensure_size(name, stable, stable.size)?;
        others.iter().try_for_each(|set| sizes::ensure_size(name, set, 0))?;
        return Ok(Settling::Rolling);
    }
    if others.is_empty() {
        let is_kept_empty = |set: &&ReplicaSet| set.hash == workload.hash || set.is_newer_than(stable);
        let is_free = |set: &&ReplicaSet| {
            if set.meta.uid == stable.meta.uid { !replace::sizes_stable(seen) } else { !is_kept_empty(set) }
        };
        seen.owned().filter(is_free).try_for_each(sizes::ensure_unsized)?;
        return Ok(Settling::Done);
    }
    let room = replace::most_in_all(seen, workload).saturating_sub(others.iter().map(|set| set.size).sum());
    sizes::ensure_size(name, stable, stable.size.max(room).min(workload.replicas))?;
    // One pod goes on serving, unless stable cannot start before that has gone.
    let last = u32::from(workload.replicas > 0 && !room::is_confined(workload));
    let mut missing = workload.availability_floor().max(last).saturating_sub(stable.surely_available());
    for set in &others {
        let kept = missing.min(set.available);
        sizes::ensure_size(name, set, kept)?;
        missing -= kept;
    }
    let Some(best) = others.iter().filter(|set| set.size > 0).max_by_key(|set| set.available) else {
        return Ok(Settling::Rolling);
    };
    let failing = pass.trouble(stable)?.is_some_and(|it| it.fatal_at.is_some_and(|at| at <= pass.now));
    if !failing && !pass.is_due(PATIENCE.after(hold.requested_at.max(stable.meta.created))) {
        return Ok(Settling::Rolling);
    }
    if !hold.fell_back && hold.rejected.is_none() && (failing || best.available > stable.available) {
        return holds::fall_back(workload, Hold { fell_back: true, ..hold.clone() }, best);
    }
    Ok(if failing || pass.is_due(PATIENCE.after(PATIENCE.after(hold.requested_at))) {
        Settling::Stuck
    } else {
        Settling::Rolling
    })
}

/// A ReplicaSet does not count terminating pods, and Recreate must wait for them too.
fn is_clear_of_others(pass: &mut Pass<'_>, workload: &Workload, stable: &ReplicaSet) -> Flow<bool> {
    let mut pods = pass.pods(&workload.selector)?.into_iter().filter(|pod| !pod.ended);
    let others_idle = pass.seen.owned().all(|set| set.meta.uid == stable.meta.uid || !set.is_active());
    Ok(others_idle && pods.all(|pod| stable.meta.controls(&pod.meta)))
}
