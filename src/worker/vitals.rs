//! For each kind of object, the one fact whose change can mean a rollback.

use serde_json::Value;

use crate::model::{hold::Hold, json::Json, kind::Kind};

/// Null for a kind that has none.
pub(super) fn of(kind: Kind, object: &Value) -> Value {
    match kind {
        Kind::Revision => object["metadata"]["generation"].clone(),
        Kind::ReplicaSet => object["status"]["availableReplicas"].count().into(),
        kind if kind.is_workload() => Hold::read(object).map(|hold| hold.pending).into(),
        _ => Value::Null,
    }
}

pub(super) fn is_alarming(kind: Kind, before: Option<Value>, object: &Value) -> bool {
    let now = of(kind, object);
    match kind {
        Kind::Revision => now.count() > before.map_or(1, |it| it.count()),
        Kind::ReplicaSet => now.count() < before.map_or(0, |it| it.count()).min(object["spec"]["replicas"].count()),
        _ => before.is_some_and(|before| before != now),
    }
}

/// Whether pods go with an object that is deleted.
pub(super) fn had_pods(object: &Value) -> bool {
    object["status"]["availableReplicas"].count() > 0
}
