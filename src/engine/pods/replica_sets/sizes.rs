//! Size intents. A paused Deployment still resizes its ReplicaSets, and admission answers each attempt with the intent.

use serde_json::{Value, json};

use crate::engine::pass::{Flow, write};
use crate::engine::record::Run;
use crate::engine::steering::CaughtUp;
use crate::model::{Handle, Json, Kind, Span, marks, marks::Size, names, to_text};
use crate::workloads::{ReplicaSet, Workload, replica_set};

fn size_intent(workload: &str, replicas: u32) -> Value {
    let size = Size { workload: workload.to_owned(), replicas, or_more: false };
    write::intent(&workload.into(), marks::SIZE, Some(to_text(&size)))
}

pub(super) fn floor_intent(workload: &str, replicas: u32) -> Value {
    let floor = Size { workload: workload.to_owned(), replicas, or_more: true };
    write::intent(&workload.into(), marks::SIZE, Some(to_text(&floor)))
}

pub(super) fn ensure_size(workload: &str, set: &ReplicaSet, replicas: u32) -> Flow {
    if (set.intent, set.size) == (Some(replicas), replicas) {
        return Ok(());
    }
    // The ReplicaSet hook fails open, so the size is written as well as intended.
    let patch = json!({"metadata": size_intent(workload, replicas), "spec": {"replicas": replicas}});
    write::patch(Kind::ReplicaSet, &set.meta, patch)
}

pub(super) fn ensure_floor(workload: &str, set: &ReplicaSet, replicas: u32) -> Flow {
    if set.floor == Some(replicas) {
        return Ok(());
    }
    write::patch(Kind::ReplicaSet, &set.meta, json!({"metadata": floor_intent(workload, replicas)}))
}

pub(crate) fn ensure_unsized(set: &ReplicaSet) -> Flow {
    if !set.is_marked() {
        return Ok(());
    }
    let mut metadata = write::intent(&Handle::default(), marks::SIZE, None);
    [marks::HOLD, marks::NUDGED].iter().for_each(|key| metadata.put(&["annotations", key], Value::Null));
    write::patch(Kind::ReplicaSet, &set.meta, json!({"metadata": metadata}))
}

/// Each time that a quota refuses its pods, a ReplicaSet's controller waits twice as long, and soon for minutes.
///
/// Room comes when the other side's pods have gone, which does not wake it. Any write does.
pub(super) fn nudge(run: &mut Run<'_, '_>, set: &ReplicaSet) -> Flow {
    let Some(progress) = run.revision.status.clock.progress.filter(|_| set.refusal.is_some() && set.intent.is_some())
    else {
        return Ok(());
    };
    let last = set.meta.marks.get(marks::NUDGED).and_then(|at| at.parse().ok()).unwrap_or(progress.at).max(progress.at);
    let pause = Span::between(progress.at, last).divided_by(4).clamp(Span::seconds(3), Span::seconds(60));
    if !run.pass.is_due(pause.after(last)) {
        return Ok(());
    }
    let flow =
        write::patch(Kind::ReplicaSet, &set.meta, json!({"metadata": {"annotations": {marks::NUDGED: run.pass.now}}}));
    run.pass.attempt(flow).map(drop)
}

/// For making room for a canary, which must wait after an outage.
pub(super) fn resize_stable(run: &mut Run<'_, '_>, stable: &ReplicaSet, replicas: u32) -> Flow {
    if replicas < stable.size {
        CaughtUp::wait(run)?;
    }
    ensure_size(&run.seen.handle.name, stable, replicas)
}

/// Creates a ReplicaSet that the revision controls, so that the Deployment ignores it.
pub(super) fn create_pods<T>(
    run: &mut Run<'_, '_>,
    workload: &Workload,
    template: &Value,
    pod_hash: &str,
    size: u32,
) -> Flow<T> {
    let name = names::hashed(&workload.meta.name, pod_hash);
    if run.seen.own_set(&name).is_some_and(|set| set.meta.deleting) {
        let remedy = "it is made again once its pods and finalizers are gone";
        return run.wait_for(0, format!("Someone is deleting ReplicaSet {name}; {remedy}"));
    }
    let mut set = replica_set::manifest(workload, template, pod_hash, size);
    set.put(&["metadata", "labels"], json!(replica_set::labels_apart(&workload.selector, template)));
    json_patch::merge(&mut set["metadata"], &size_intent(&run.seen.handle.name, size));
    set.put(&["metadata", "ownerReferences"], vec![run.revision.meta.as_controller(Kind::Revision)]);
    write::create(Kind::ReplicaSet, set)
}
