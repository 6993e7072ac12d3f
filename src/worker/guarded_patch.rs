//! A merge patch as a JSON patch that tests the target's marks in place of its resourceVersion.
//!
//! Controllers write the status of a workload and its ReplicaSets all through a rollout, and each conflict costs two more requests.

use json_patch::jsonptr::PointerBuf;
use serde_json::{Value, json};

use crate::model::{marks::is_mark, meta::Meta};

fn operation(name: &str, path: &[&str], value: impl Into<Value>) -> Value {
    json!({"op": name, "path": PointerBuf::from_tokens(path.iter().copied()).as_str(), "value": value.into()})
}

/// `None` if the patch touches more than marks, labels, owners and the size.
pub(super) fn of(target: &Meta, patch: &Value) -> Option<Value> {
    let mut operations = vec![operation("test", &["metadata", "uid"], &*target.uid)];
    operations.push(match &target.controller_uid {
        Some(uid) => operation("test", &["metadata", "ownerReferences", "0", "uid"], &**uid),
        None => operation("test", &["metadata", "ownerReferences"], Value::Null),
    });
    // Null stands for an absent one.
    let written = patch["metadata"]["annotations"].as_object().into_iter().flat_map(|it| it.keys());
    for key in target.marks.keys().chain(written.filter(|key| !target.marks.contains_key(*key))) {
        operations.push(operation("test", &["metadata", "annotations", key], target.marks.get(key).cloned()));
    }
    for (part, fields) in patch.as_object()? {
        for (field, value) in fields.as_object()? {
            let present = match (&**part, &**field) {
                ("metadata", "labels") => &target.labels,
                ("metadata", "annotations") if value.as_object()?.keys().all(|key| is_mark(key)) => &target.marks,
                ("metadata", "ownerReferences") | ("spec", "replicas") => {
                    operations.push(operation("add", &[part, field], value.clone()));
                    continue;
                }
                _ => return None,
            };
            for (key, value) in value.as_object()? {
                let name = if !value.is_null() {
                    "add"
                } else if present.contains_key(key) {
                    "remove"
                } else {
                    "test"
                };
                operations.push(operation(name, &[part, field, key], value.clone()));
            }
        }
    }
    Some(operations.into())
}
