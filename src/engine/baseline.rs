//! New pods of the stable template, so that a comparison sets like against like.

use super::{Flow, catch_up, run::Run, settle, steps, weights, write};
use crate::{
    model::{kind::Kind, names, span::Span, split::Split, status::Phase},
    workloads::{replica_set::ReplicaSet, workload::Workload},
};

pub(super) fn pod_hash(run: &Run<'_, '_>) -> String {
    names::canary_pod_hash(&format!("{}/baseline", run.revision.meta.uid))
}

pub(super) fn is_wanted(run: &Run<'_, '_>) -> bool {
    run.status.phase == Phase::Progressing
        && run.plan.has_baseline_at(run.step())
        && run.seen.stable().is_some()
        && !run.seen.handle.is_daemon_set()
}

pub(super) fn find<'a>(run: &Run<'_, 'a>) -> Option<&'a ReplicaSet> {
    run.seen.replica_sets.get(&names::hashed(&run.seen.handle.name, &pod_hash(run))).filter(|set| !set.meta.deleting)
}

/// Gives a step that wants one a baseline of the canary's size. Returns it while it is short of pods.
pub(super) fn keep<'a>(run: &mut Run<'_, 'a>, workload: &Workload, size: u32) -> Flow<Option<&'a ReplicaSet>> {
    let Some(stable) = run.seen.stable().filter(|_| is_wanted(run)) else { return Ok(None) };
    run.status.clock.baseline_drained_at = None;
    let Some(set) = find(run) else { return steps::create_pods(run, workload, &stable.template, &pod_hash(run), size) };
    write::ensure_size(&run.seen.handle.name, set, size)?;
    Ok(Some(set).filter(|set| set.surely_available() < size))
}

/// Its troubles are not the canary's, so only the deadline judges them.
pub(super) fn wait<T>(run: &mut Run<'_, '_>, set: &ReplicaSet, progress: u32) -> Flow<T> {
    let trouble = settle::trouble(run.pass, set)?.map(|it| format!(": {}", it.message)).unwrap_or_default();
    run.wait_for(progress, format!("Step {}: waiting for the baseline's pods{trouble}", run.step()))
}

/// Takes requests off a baseline that is no longer wanted, and removes it after the drain. Returns whether it still runs.
pub(super) fn retire(run: &mut Run<'_, '_>) -> Flow<bool> {
    if is_wanted(run) {
        return Ok(true);
    }
    if find(run).is_none() {
        return Ok(false);
    }
    weights::reduce(run.seen, |split| Split { baseline_service: None, ..split.clone() })?;
    if run.status.clock.baseline_drained_at.is_none() && weights::lag(run).is_none() {
        let drain = if run.is_routed() { run.plan.drain() } else { Span::ZERO };
        run.status.clock.baseline_drained_at = Some(drain.after(run.pass.now));
    }
    let has_drained = run.status.clock.baseline_drained_at.is_some_and(|at| run.pass.is_due(at));
    if has_drained && !catch_up::holds_back(run) { remove(run) } else { Ok(true) }
}

/// Returns whether it still runs. Its pods must be on their way out before the Service is unpinned.
pub(super) fn remove(run: &Run<'_, '_>) -> Flow<bool> {
    let Some(set) = find(run) else { return Ok(false) };
    write::ensure_size(&run.seen.handle.name, set, 0)?;
    if set.is_active() { Ok(true) } else { write::delete(Kind::ReplicaSet, &set.meta) }
}
