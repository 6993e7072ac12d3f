//! A PodDisruptionBudget counts every ready pod that it selects, so an idle canary would let a drain evict all of stable.
//!
//! While the two sides get separate requests, the user's budget leaves the canary out, and the canary has its own.
//! A pod that two budgets select cannot be evicted at all, and one that none selects is not protected. Between the two
//! writes that end this, the first is the lesser harm.

use serde_json::json;

use super::splits;
use crate::engine::pass::{Flow, Known, Stop, write};
use crate::engine::record::Run;
use crate::model::{Json, Kind, Phase, exclusion::Exclusion, marks, selector::Labels, to_text};
use crate::workloads::{Pod, ReplicaSet, budget::Budget, workload::pod_labels};

pub(crate) const UNPROTECTED: &str = "a drain can evict the pods that serve";

/// Returns a warning if the pods that serve are not protected. The rollout goes on all the same.
pub(crate) fn sync(run: &mut Run<'_, '_>) -> Flow<Option<String>> {
    let flow = divide(run);
    match run.pass.refusal_in(&flow) {
        Some(refusal) => Ok(Some(format!("{UNPROTECTED}, unless you let Rollgate adjust their budget. {refusal}"))),
        None => flow,
    }
}

fn divide(run: &mut Run<'_, '_>) -> Flow<Option<String>> {
    let seen = run.seen;
    let is_in_step = run.status.phase == Phase::Progressing;
    let is_narrowed = seen.pinned_services().chain(seen.bridged_services()).next().is_some();
    // A canary that takes the place of stable pods leaves their number as it is.
    if !seen.layout.has_room() || (is_in_step && !is_narrowed && !run.is_separated()) {
        return Ok(None);
    }
    if !is_in_step && !is_narrowed && !seen.is_exposed()? {
        return restore(seen).map(|()| None);
    }
    let new_hash = run.candidate().map_or_else(|| run.canary_hash(), |set| set.pod_hash.clone());
    let exclusion = Exclusion { workload: seen.handle.clone(), pod_hashes: vec![new_hash, run.baseline_hash()] };
    let new: Labels =
        pod_labels(&run.revision.spec.template).into_iter().chain(run.plan.canary_labels.clone()).collect();
    let stable = seen.stable().map_or_else(|| new.clone(), |set| pod_labels(&set.template));
    let mut users = run.pass.budgets()?;
    users.retain(|budget| budget.canary_of.is_none() && (budget.covers(&new) || budget.covers(&stable)));
    if users.is_empty() {
        return restore(seen).map(|()| None);
    }
    users.iter().filter(|it| !it.follows(&exclusion)).try_for_each(|it| exclude(seen, it, Some(&exclusion)))?;
    let step =
        run.status.traffic.as_ref().and_then(|it| splits::at(run, it, run.step(), run.plan.weight_at(run.step())));
    let will_serve = match run.status.phase {
        Phase::Progressing => step.is_some_and(|split| split.is_active()),
        phase => phase == Phase::Promoting,
    };
    if will_serve || seen.is_exposed()? {
        [run.candidate(), run.baseline()].into_iter().flatten().try_for_each(|set| protect(run, set))?;
    }
    let moved = users.first().filter(|_| is_in_step && users.iter().all(|budget| !budget.covers(&stable)));
    Ok(moved.map(|budget| {
        let name = &budget.meta.name;
        format!(
            "{UNPROTECTED}, because PodDisruptionBudget {name} selects only the new ones; select labels that both have"
        )
    }))
}

fn exclude(seen: &Known<'_>, budget: &Budget, exclusion: Option<&Exclusion>) -> Flow {
    // Admission removes the label `managed` with the last exclusion.
    let key = Exclusion::key(&seen.handle);
    let labels = json!({marks::MANAGED: "true", &key: exclusion.map(|_| "true")});
    let patch = json!({"metadata": {"labels": labels, "annotations": {key: exclusion.map(to_text)}}});
    write::patch(Kind::PodDisruptionBudget, &budget.meta, patch)
}

fn own<'a>(run: &Run<'_, 'a>, set: &ReplicaSet) -> Flow<Option<&'a Budget>> {
    let mut budgets = run.seen.marked_budgets()?.into_iter();
    Ok(budgets.find(|budget| budget.canary_of.is_some() && budget.meta.name == set.meta.name))
}

/// Lets one pod of the set go at a time, and never the last.
fn protect(run: &Run<'_, '_>, set: &ReplicaSet) -> Flow {
    let (handle, replicas) = (&run.seen.handle, run.held().map_or(0, |(workload, _)| workload.replicas));
    let least = run.plan.size_at(run.step(), replicas).min(set.size).saturating_sub(1).max(1);
    if let Some(budget) = own(run, set)? {
        let patch = json!({"spec": {"minAvailable": least}});
        return if budget.min_available == least {
            Ok(())
        } else {
            write::patch(Kind::PodDisruptionBudget, &budget.meta, patch)
        };
    }
    let mut budget = json!({
        "metadata": write::intent(handle, marks::CANARY_OF, Some(handle.to_string())),
        "spec": {"minAvailable": least, "unhealthyPodEvictionPolicy": "AlwaysAllow", "selector": {"matchLabels": {handle.hash_label(): set.pod_hash}}},
    });
    budget.put(&["metadata", "name"], set.meta.name.as_str());
    budget.put(&["metadata", "ownerReferences"], vec![run.revision.meta.as_controller(Kind::Revision)]);
    budget.set_label(&Exclusion::key(handle), Some("true"));
    write::create(Kind::PodDisruptionBudget, budget)
}

/// The extra pods that let a drain finish: one, while the only pod of a protected set is on a cordoned node.
pub(crate) fn spare(run: &mut Run<'_, '_>, set: &ReplicaSet, size: u32) -> Flow<u32> {
    let mut look = || {
        if size != 1 || !run.is_separated() || own(run, set)?.is_none() {
            return Ok(false);
        }
        let cordoned = run.pass.cordoned_nodes()?;
        let is_leaving = |pod: &&Pod| !pod.meta.deleting && !pod.ended && cordoned.contains(&pod.node);
        Ok(!cordoned.is_empty() && run.pass.pods_of(set)?.iter().any(is_leaving))
    };
    match look() {
        Err(Stop::Unreadable(_)) => Ok(0),
        is_leaving => is_leaving.map(u32::from),
    }
}

/// If the budgets cannot be read, a later sweep finds what is left.
pub(crate) fn restore(seen: &Known<'_>) -> Flow {
    let budgets = match seen.marked_budgets() {
        Err(Stop::Unreadable(_)) => return Ok(()),
        found => found?,
    };
    budgets.iter().filter(|it| it.is_marked_for(&seen.handle)).try_for_each(|budget| exclude(seen, budget, None))?;
    let mut own = budgets.iter().filter(|budget| budget.canary_of.is_some() && !budget.meta.deleting);
    own.try_for_each(|budget| write::delete(Kind::PodDisruptionBudget, &budget.meta))
}
