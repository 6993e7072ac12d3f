//! Field ownership. A field that we rewrite has no owner meanwhile, so no tool conflicts over it.

use serde_json::{Value, json};

use super::Case;
use crate::model::{
    json::{Json, to_text},
    marks::{HISTORY_OWNERS, MANAGED, MANAGER, OWNERS, RELEASE_MANAGER, is_mark},
};

fn entries(object: &Value) -> &[Value] {
    object["metadata"]["managedFields"].items()
}

fn store(object: &mut Value, entries: Vec<Value>) {
    if entries.is_empty() {
        object.discard(&["metadata", "managedFields"]);
    } else {
        object.put(&["metadata", "managedFields"], entries);
    }
}

/// The path in `managedFields` of a field of the spec, such as `updateStrategy.type`.
fn keys(field: &str) -> Vec<String> {
    ["spec"].into_iter().chain(field.split('.')).map(|key| format!("f:{key}")).collect()
}

fn owns(fields: &Value, keys: &[String]) -> bool {
    keys.iter().try_fold(fields, |place, key| place.get(key)).is_some()
}

/// Whether some manager owns a field of the spec, and not the label as well.
pub(super) fn has_owner_without_label(object: &Value, field: &str, label: &str) -> bool {
    entries(object).iter().map(|entry| &entry["fieldsV1"]).any(|fields| {
        owns(fields, &keys(field)) && fields["f:metadata"]["f:labels"].get(format!("f:{label}")).is_none()
    })
}

/// Nobody owns a mark. An entry that named one would outlive it.
pub(super) fn disown_marks(object: &mut Value) {
    let Some(Value::Array(all)) = object.pointer_mut("/metadata/managedFields") else { return };
    let ours = all.extract_if(.., |entry| entry["manager"] == MANAGER || entry["manager"] == RELEASE_MANAGER).count();
    for map in ["/fieldsV1/f:metadata/f:annotations", "/fieldsV1/f:metadata/f:labels"] {
        for fields in all.iter_mut().filter_map(|entry| entry.pointer_mut(map)?.as_object_mut()) {
            fields.retain(|field, _| !field.strip_prefix("f:").is_some_and(is_mark));
        }
    }
    if ours > 0 && all.is_empty() {
        store(object, Vec::new());
    }
}

/// Moves the owners of a field of the spec, with what each owns of it, into a mark while it is `rewritten`, and back afterwards.
///
/// `changed` says that the caller gave the field a new value, which takes it from its earlier owners.
pub(super) fn update(case: &mut Case<'_>, field: &str, mark: &str, rewritten: bool, changed: bool) {
    let stored: Option<Vec<Value>> = case.request.old.mark(mark);
    case.object.set_annotation(mark, None);
    if !rewritten && stored.is_none() {
        return;
    }
    let key = keys(field);
    let claims = take_claims(&mut case.object, &key);
    // On reinvocation, the first pass has moved the claims into the incoming mark.
    let saved = case.request.object.mark(mark).filter(|_| claims.is_empty());
    let owners = match saved.or(stored.filter(|_| !changed)) {
        None => claims,
        Some(mut owners) => {
            // Writing the value that is there already makes only an apply its co-owner.
            let joins = |claim: &Value| claim["operation"] == "Apply" && !owners.contains(claim);
            let joining: Vec<Value> = claims.into_iter().filter(joins).collect();
            owners.extend(joining);
            owners
        }
    };
    if rewritten {
        case.object.set_annotation(mark, Some(&to_text(&owners)));
        if !owners.is_empty() && entries(&case.object).is_empty() {
            keep_tracked(&mut case.object);
        }
    } else {
        give_back(&mut case.object, &key, owners);
    }
}

/// The result of a dry run, with the owners that are stored.
///
/// Whoever applies a field joins its owners. Tools that look for drift leave `managedFields` out of their comparison,
/// but not our marks, so they would see a change that only their own question has made.
pub(super) fn for_dry_run(old: &Value, admitted: &Value) -> Value {
    let mut result = admitted.clone();
    let annotations = result.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut);
    for (key, owners) in annotations.into_iter().flatten() {
        if let Some(stored) = old.annotation(key).filter(|_| key.starts_with(OWNERS) || key == HISTORY_OWNERS) {
            *owners = stored.into();
        }
    }
    result
}

/// With no entry at all, the next apply would find every field owned by `before-first-apply`, and conflict.
fn keep_tracked(object: &mut Value) {
    let fields = json!({"f:metadata": {"f:labels": {format!("f:{MANAGED}"): {}}}});
    let entry = json!({"manager": MANAGER, "operation": "Update", "apiVersion": object["apiVersion"], "fieldsType": "FieldsV1", "fieldsV1": fields});
    store(object, vec![entry]);
}

fn identity(entry: &Value) -> Value {
    json!({"manager": entry["manager"], "operation": entry["operation"], "apiVersion": entry["apiVersion"]})
}

fn take_claims(object: &mut Value, keys: &[String]) -> Vec<Value> {
    let (mut kept, mut claims) = (entries(object).to_vec(), Vec::new());
    for entry in kept.iter_mut().filter(|entry| owns(&entry["fieldsV1"], keys)) {
        let (mut claim, owned) = (identity(entry), keys.iter().fold(&entry["fieldsV1"], |place, key| &place[key]));
        if *owned != json!({}) {
            claim.put(&["fields"], owned.clone());
        }
        claims.push(claim);
        remove(&mut entry["fieldsV1"], keys);
    }
    kept.retain(|entry| entry["fieldsV1"] != json!({}));
    store(object, kept);
    claims
}

/// An empty map would claim its parent, so those go too.
fn remove(fields: &mut Value, keys: &[String]) {
    let Some((key, rest)) = keys.split_first() else { return };
    remove(&mut fields[key], rest);
    if rest.is_empty() || fields[key] == json!({}) {
        fields.discard(&[key]);
    }
}

fn give_back(object: &mut Value, keys: &[String], owners: Vec<Value>) {
    let mut all = entries(object).to_vec();
    for claim in owners {
        let path: Vec<&str> = ["fieldsV1"].into_iter().chain(keys.iter().map(String::as_str)).collect();
        let (mut owner, owned) = (identity(&claim), claim.get("fields").cloned().unwrap_or(json!({})));
        match all.iter_mut().find(|entry| identity(entry) == owner && entry["subresource"].is_null()) {
            Some(entry) => entry.put(&path, owned),
            None => {
                owner.put(&["fieldsType"], "FieldsV1");
                owner.put(&path, owned);
                all.push(owner);
            }
        }
    }
    store(object, all);
}
