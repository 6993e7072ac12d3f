//! One call of a hook: its payload, and its answer's place in the status.

use jiff::Timestamp;
use serde_json::json;

use super::payload;
use crate::effects::{Task, Work};
use crate::engine::record::Run;
use crate::model::{Hook, HookType, Json, Note, hook::HookStatus, one_line, template::Values, text_hash, to_text};

/// The step that a call is about. An increase is asked for before the step that brings it is entered.
fn subject(run: &Run<'_, '_>, hook: &Hook) -> Option<u32> {
    let is_ahead = hook.is(HookType::ConfirmTrafficIncrease) && run.status.clock.step_reached_at.is_some();
    run.status.step.map(|step| step + u32::from(is_ahead))
}

/// An answer counts only for the same identity.
pub(super) fn identity(run: &Run<'_, '_>, hook: &Hook) -> String {
    let stage = subject(run, hook).map(|step| (step, run.plan.weight_at(step)));
    let is_for_each_step = hook.is(HookType::Rollout) || hook.is(HookType::ConfirmTrafficIncrease);
    let text = if hook.is(HookType::PreRollout) {
        hook.name.clone()
    } else {
        to_text(&(hook, stage.filter(|_| is_for_each_step))) + &payload::variables(run, hook)
    };
    let round = run.status.clock.round.filter(|_| hook.is(HookType::Rollout));
    text_hash(&(text + &round.map(|round| round.to_string()).unwrap_or_default()), 10)
}

pub(super) fn scope(run: &Run<'_, '_>, hook: &Hook) -> String {
    format!("{}/{}", run.revision.meta.uid, identity(run, hook))
}

/// `metadata` is filled in.
pub(super) fn task(run: &Run<'_, '_>, hook: &Hook, metadata: Values, after: Option<Timestamp>) -> Task {
    let (spec, phase) = (&run.revision.spec, run.status.phase_for_hooks());
    let step = subject(run, hook);
    let mut payload = json!({
        "name": spec.workload.name, "namespace": run.seen.namespace, "phase": phase, "checksum": spec.hash.get(..10),
        "hook": hook.name, "revision": spec.number, "step": step, "weight": run.plan.weight_at(step.unwrap_or(0)), "images": spec.images(),
        "canary": payload::canary(run, hook),
    });
    if !metadata.is_empty() {
        payload.put(&["metadata"], json!(metadata));
    }
    Task {
        scope: scope(run, hook),
        after,
        is_of_cluster_plan: run.is_of_cluster_plan(),
        work: Work::Call { hook: hook.clone(), payload, token: None },
    }
}

pub(super) fn current<'r>(run: &'r Run<'_, '_>, hook: &Hook) -> Option<&'r HookStatus> {
    let hash = identity(run, hook);
    run.status.hooks.iter().find(|it| it.name == hook.name && it.hash == hash)
}

/// Stores an answer, and counts it if it is a failure.
pub(super) fn record<'r>(
    run: &'r mut Run<'_, '_>,
    hook: &Hook,
    agreed: bool,
    message: String,
    at: Timestamp,
) -> &'r mut HookStatus {
    let counts = !agreed && hook.judges();
    let failures = entry(run, hook).failures.saturating_add(counts.into());
    if (counts && failures < run.plan.failure_threshold()) || (!agreed && hook.is(HookType::PostRollout)) {
        run.note(Note::HookRefused, format!("Hook {} failed: {message}", hook.name));
    }
    let answer = entry(run, hook);
    (answer.agreed, answer.message, answer.answered_at, answer.failures) = (agreed, message, at, failures);
    answer
}

/// Stores an answer that no callback has brought.
pub(super) fn record_direct(run: &mut Run<'_, '_>, hook: &Hook, agreed: bool, message: String, at: Timestamp) {
    let answer = record(run, hook, agreed, message, at);
    (answer.callback, answer.url) = (None, None);
}

/// A hook whose templates cannot be filled in is not called, which counts as a call that has failed.
pub(super) fn record_unsent(run: &mut Run<'_, '_>, hook: &Hook, fault: &str) {
    let now = run.pass.now;
    record_direct(run, hook, false, format!("it was not called: {}", one_line(fault, 300)), now);
    run.pass.is_due(run.plan.hook_interval().after(now));
}

/// The hook's place in the status, which from now on is about its present identity.
pub(super) fn entry<'r>(run: &'r mut Run<'_, '_>, hook: &Hook) -> &'r mut HookStatus {
    let (hash, answers) = (identity(run, hook), run.status.edit().hooks);
    let index = answers.binary_search_by(|it| it.name.cmp(&hook.name)).unwrap_or_else(|index| {
        answers.insert(index, HookStatus { name: hook.name.clone(), ..HookStatus::default() });
        index
    });
    answers[index].hash = hash;
    &mut answers[index]
}
