//! Keeps the end of a crashed pod's log, before the rollback takes the pod away.

use serde_json::json;

use crate::engine::pass::{Flow, write};
use crate::engine::record::Run;
use crate::model::{Kind, Note, Outcome, Phase, Reason, kept_log::KeptLog};
use crate::workloads::pod::Crash;

/// It is tried once. Whatever is refused, the rollback goes on.
pub(super) fn keep(run: &mut Run<'_, '_>, outcome: &Outcome) -> Flow {
    let is_tried = |reason: &str| [Note::LogKept, Note::LogLost].map(Note::name).contains(&reason);
    if outcome.phase != Phase::Failed
        || run.seen.is_offline
        || run.status.timeline.iter().any(|it| is_tried(&it.reason))
    {
        return Ok(());
    }
    let Some(set) = run.candidate().filter(|set| set.available < set.size) else { return Ok(()) };
    let pods = run.pass.pods_of(set);
    let pods = if run.pass.refusal_in(&pods).is_some() { Vec::new() } else { pods? };
    let crashed = pods.iter().filter_map(|pod| Some((&pod.meta.name, pod.crash.as_ref()?)));
    let Some((pod, crash)) = crashed.max_by_key(|(_, crash)| crash.restarts) else { return Ok(()) };
    let flow = store(run, pod, crash);
    let (handle, namespace) = (run.seen.handle.spelled(), &run.seen.namespace);
    let message = run.status.message.clone();
    match run.pass.refusal_in(&flow).map_or(flow, |refusal| Ok(Some(refusal)))? {
        None => run.note(Note::LogKept, format!("Pod {pod} has crashed. See: rollgate logs {handle} -n {namespace}")),
        Some(cause) => run.note(Note::LogLost, format!("Pod {pod} has crashed, and its log is not kept. {cause}")),
    }
    *run.status.edit().message = message;
    Ok(())
}

/// Returns why there is nothing to store.
fn store(run: &Run<'_, '_>, pod: &str, crash: &Crash) -> Flow<Option<String>> {
    let revision = &run.revision.meta;
    if run.seen.has_kept_log(&revision.name)? {
        return Ok(None);
    }
    let Some(text) = run.seen.log(pod, crash)? else { return Ok(Some("It is empty".into())) };
    let spec = KeptLog { pod: pod.to_owned(), container: crash.container.clone(), text: text.to_owned() };
    let metadata = json!({"name": revision.name, "ownerReferences": [revision.as_controller(Kind::Revision)]});
    write::create(Kind::KeptLog, json!({"metadata": metadata, "spec": spec}))
}
