//! The lasting record of a finished revision. docs/records.md is its schema, to which fields may only be added.

use serde_json::{Value, json};

use super::diff;
use crate::model::revision::Revision;

const SCHEMA: &str = "rollgate.dev/record/v1";
/// Log collectors cut long lines.
const MOST_CHANGES: usize = 100;

pub(crate) fn of(revision: &Revision, namespace: &str, cluster: Option<&str>) -> Value {
    let Revision { meta, spec, status } = revision;
    let mut changes = diff::changes(&spec.stable_template, &spec.template);
    let left_out = changes.len().saturating_sub(MOST_CHANGES);
    changes.truncate(MOST_CHANGES);
    let checks = status.checks.iter().map(|it| {
        json!({"name": it.name, "result": it.result, "message": it.message, "step": it.step, "failures": it.failures, "at": it.measured_at})
    });
    let hooks = status.hooks.iter().map(|it| {
        json!({"name": it.name, "agreed": it.agreed, "message": it.message, "failures": it.failures, "at": it.answered_at, "url": it.url})
    });
    // A retry or a bypass that follows the end is in the next attempt's record.
    let decisions = spec.decisions.iter().take(status.decisions_at_end.map_or(usize::MAX, |count| count as usize));
    let outcome = status.outcome.as_ref();
    json!({
        "schema": SCHEMA, "id": meta.uid, "cluster": cluster, "namespace": namespace, "name": meta.name, "url": status.url,
        "workload": spec.workload, "revision": spec.number, "release": spec.release,
        "plan": status.plan.as_ref().map(|plan| json!({"kind": plan.kind, "name": plan.name, "hash": plan.hash})),
        "change": {"hash": spec.hash, "images": spec.images(), "fields": changes, "fieldsLeftOut": left_out, "fastTrack": spec.fast_track},
        "requestedBy": spec.requested_by, "alsoChangedBy": spec.also_changed_by,
        "requestedAt": revision.applied_at(), "finishedAt": status.clock.updated_at,
        "decisions": Vec::from_iter(decisions), "retry": spec.retry, "bypass": status.bypass,
        "checks": Vec::from_iter(checks), "hooks": Vec::from_iter(hooks), "skipped": status.skipped, "warnings": status.warnings,
        "outcome": {
            "phase": status.phase, "shipped": status.has_shipped(),
            "reason": outcome.map(|it| &it.reason), "message": outcome.map(|it| &it.message), "at": outcome.map(|it| it.at),
        },
    })
}
