//! The labels and annotations that Rollgate reads and writes.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::model::values::{json::Json, kind::Kind, workload_kind::WorkloadKind};

/// The user's label, on a workload or a Namespace, that names a plan.
pub const PLAN: &str = "rollgate.dev/plan";
/// The annotation on a Namespace that lists the cluster plans among which an editor may choose.
pub(crate) const ALLOWED_PLANS: &str = "rollgate.dev/allowed-plans";
/// The annotation on a Namespace that lists the namespaces whose gates may ask about its revisions.
pub(crate) const PRECEDES: &str = "rollgate.dev/precedes";
/// The user's annotation that names a release, such as a commit.
pub const RELEASE: &str = "rollgate.dev/release";
/// The user's annotation that lists the workloads of this one's release.
pub const RELEASE_WITH: &str = "rollgate.dev/release-with";
/// The user's annotation that skips the gate, with a reason.
pub const BYPASS: &str = "rollgate.dev/bypass";

/// Prefix of the user's annotations that override a plan's variables.
pub const VAR: &str = "rollgate.dev/var.";
/// The user's label on a Secret that plans may use.
pub const READABLE: &str = "rollgate.dev/readable";
/// The user's label on a CronJob that checks may run.
pub const RUNNABLE: &str = "rollgate.dev/runnable";
/// Label on a check's Jobs, which tells that check of that revision from all others.
pub const CHECK: &str = "rollgate.dev/check";
/// The user's label that opts a Secret in to `gateConfig` with `true`, or a ConfigMap out with `false`.
pub const GATED: &str = "rollgate.dev/gated";
/// The user's annotation that, with `false`, lets a Service besides the plan's reach the canary.
pub(crate) const KEEP_TO_STABLE: &str = "rollgate.dev/keep-to-stable";
/// The annotation by which a route's owner lets the workloads of the listed namespaces split it.
pub(crate) const SPLIT_BY: &str = "rollgate.dev/split-by";
/// Label on the extra pod that `rollgate restart` runs, with the workload's id.
pub(crate) const STAND_IN: &str = "rollgate.dev/stand-in";

/// Annotation on a pod template that names the snapshots of its configuration.
pub const CONFIG: &str = "rollgate.dev/config";
/// Annotation on a workload with the value of [`CONFIG`] that a person has undone, and that is not proposed again.
pub const CONFIG_UNDONE: &str = "rollgate.dev/config-undone";
/// Label on a snapshot, a spare copy or a restored ConfigMap, with the workload's id.
pub const COPY_FOR: &str = "rollgate.dev/copy-for";
/// Annotation on a snapshot or a spare copy that names its source.
pub const COPY_OF: &str = "rollgate.dev/copy-of";
/// Annotation on a spare copy with the metadata that its source is restored with.
pub const COPIED_METADATA: &str = "rollgate.dev/copied-metadata";

/// Label on a held workload. Its value tells admission policies the state of the hold.
pub const HELD: &str = "rollgate.dev/held";
/// Label on a held workload with the phase of its change, for health checks that see only that object.
pub const PHASE: &str = "rollgate.dev/phase";
/// Label beside it while the change waits for a person or for its time.
pub const WAITING_FOR: &str = "rollgate.dev/waiting-for";
/// Annotation with the [`Hold`](super::hold::Hold).
pub const HOLD: &str = "rollgate.dev/hold";
/// Label on every other object that carries an intent, so that one selector finds them.
pub const MANAGED: &str = "rollgate.dev/managed";
/// Label with the [workload's id](crate::model::values::handle::Handle::id).
pub const WORKLOAD: &str = "rollgate.dev/workload";
/// Annotation with a [`Pin`](super::intents::Pin).
pub const PIN: &str = "rollgate.dev/pin";
/// Annotation with the labels and ports by which a Service still reaches the stable pods.
pub(crate) const BRIDGE: &str = "rollgate.dev/bridge";
/// Annotation on a Service or a route that Rollgate created. Its value is the workload's [`Handle`](crate::model::values::handle::Handle).
pub const CANARY_OF: &str = "rollgate.dev/canary-of";
/// Annotation on a revision with its workload's [`Handle`](crate::model::values::handle::Handle), which a label may be too short for.
pub const REVISION_OF: &str = "rollgate.dev/revision-of";
/// Annotation on a revision whose canary gets a hash in Kubernetes' alphabet.
pub(crate) const NATIVE_HASH: &str = "rollgate.dev/native-hash";
/// Annotation with a [`Size`](super::intents::Size).
pub const SIZE: &str = "rollgate.dev/size";
/// Annotation with the time at which Rollgate last had a ReplicaSet try to create its pods again.
pub(crate) const NUDGED: &str = "rollgate.dev/nudged";
/// Prefix of a label, and of an annotation with a [`Split`](super::split::Split). The workload's id follows it.
pub const SPLIT: &str = "split.rollgate.dev/";
/// Prefix of a label and an annotation on a disruption budget that leaves a workload's canary out. The workload's id follows it.
pub(crate) const EXCLUDE: &str = "exclude.rollgate.dev/";
/// Annotation with a route's rules as the user applied them.
pub const ORIGINAL: &str = "rollgate.dev/original";
/// Annotation with the field managers of a field that admission rewrites. On a route, a dot and the field follow it.
pub const OWNERS: &str = "rollgate.dev/owners";
/// The same for a workload's `revisionHistoryLimit`.
pub const HISTORY_OWNERS: &str = "rollgate.dev/history-owners";
/// Annotation on a Namespace that records who last removed or changed its plan.
pub const PLAN_CHANGE: &str = "rollgate.dev/plan-change";
/// Annotation on the Lease, after an outage of the API server.
pub const CATCH_UP_UNTIL: &str = "rollgate.dev/catch-up-until";

/// The field manager of the server's writes.
pub const MANAGER: &str = "rollgate";
/// With this field manager, a caller who may `bypass` is not sent to the webhook, and so can free a workload in an outage.
pub const RELEASE_MANAGER: &str = "rollgate-release";

/// Whether a label or annotation is one that only Rollgate may write.
pub fn is_mark(key: &str) -> bool {
    [
        HELD,
        PHASE,
        WAITING_FOR,
        HOLD,
        MANAGED,
        WORKLOAD,
        PIN,
        BRIDGE,
        CANARY_OF,
        REVISION_OF,
        NATIVE_HASH,
        SIZE,
        NUDGED,
        ORIGINAL,
        HISTORY_OWNERS,
    ]
    .contains(&key)
        || key.starts_with(OWNERS)
        || key.starts_with(SPLIT)
        || key.starts_with(EXCLUDE)
}

/// Whether a Namespace's plan, if it has one, applies to a kind of workload.
pub(crate) fn is_opted_in(namespace: &Value, kind: Kind) -> bool {
    WorkloadKind::of(kind).opt_in.is_none_or(|key| namespace.label(key) == Some("true"))
}

/// The plan that a Namespace gives its workloads of a kind.
pub(crate) fn inherited_plan(namespace: &Value, kind: Kind) -> Option<&str> {
    namespace.label(PLAN).filter(|_| is_opted_in(namespace, kind))
}

pub(crate) fn inherited_plans(namespace: &Value) -> BTreeMap<Kind, String> {
    let of = |row: &WorkloadKind| Some((row.kind, inherited_plan(namespace, row.kind)?.to_owned()));
    WorkloadKind::ALL.iter().filter_map(of).collect()
}

/// Why nothing gates a workload of this kind that has no label of its own, as the end of a sentence.
pub(crate) fn why_ungated(kind: Kind) -> String {
    match WorkloadKind::of(kind).opt_in {
        None => format!("neither it nor its Namespace has the label {PLAN}"),
        Some(key) => format!("it has no label {PLAN}, and its Namespace does not have both that label and {key}=true"),
    }
}

pub(crate) fn allowed_plans(namespace: &Value) -> impl Iterator<Item = &str> {
    listed_in(namespace, ALLOWED_PLANS)
}

/// The names in an annotation that lists them with commas.
pub(crate) fn listed_in<'a>(object: &'a Value, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    object.annotation(key).unwrap_or_default().split(',').map(str::trim).filter(|name| !name.is_empty())
}

pub fn owners_of(field: &str) -> String {
    format!("{OWNERS}.{}", field.get(..50).unwrap_or(field).trim_end_matches(['.', '_']))
}

/// Replaces the marks on `object` with those on `source`.
pub fn copy(source: &Value, object: &mut Value) {
    for key in keys(object, "labels").into_iter().chain(keys(source, "labels")) {
        object.set_label(&key, source.label(&key));
    }
    for key in keys(object, "annotations").into_iter().chain(keys(source, "annotations")) {
        object.set_annotation(&key, source.annotation(&key));
    }
}

pub fn strip(object: &mut Value) {
    copy(&Value::Null, object);
}

pub(super) fn keys(object: &Value, map: &str) -> Vec<String> {
    let entries = object["metadata"][map].as_object().into_iter().flatten();
    entries.map(|(key, _)| key).filter(|key| is_mark(key)).cloned().collect()
}
