//! The AdmissionReview envelope. Objects stay raw, so that fields unknown to us survive.

use base64::{Engine, engine::general_purpose::STANDARD};
use json_patch::{AddOperation, Patch, PatchOperation, RemoveOperation, ReplaceOperation, jsonptr::PointerBuf};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    Admitted, Hook,
    folding::{self, Folded},
    ownership,
};
use crate::model::{
    decision::User,
    json::{Json, one_line, to_text},
};

const API_VERSION: &str = "admission.k8s.io/v1";

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", bound = "Object: Default + Deserialize<'de>")]
pub struct Review<Object = Value> {
    pub uid: String,
    #[serde(default)]
    pub namespace: String,
    pub user_info: User,
    pub object: Object,
    #[serde(default)]
    pub old_object: Object,
    #[serde(default)]
    pub(super) dry_run: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, bound = "Object: Default + Deserialize<'de>")]
struct Envelope<Object> {
    api_version: Value,
    kind: Value,
    request: Option<Review<Object>>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}; send an AdmissionReview of {API_VERSION} for a create or an update")]
pub struct Unreadable(String);

impl Review {
    pub fn read(body: &[u8]) -> Result<Self, Unreadable> {
        Self::read_as::<Value>(body)
    }

    /// With only as much parsed as the hook needs.
    pub(crate) fn read_for(hook: Hook, body: &[u8]) -> Result<Self, Unreadable> {
        let has_template =
            matches!(hook, Hook::Workload | Hook::WorkloadInGatedNamespace | Hook::WorkloadStatus | Hook::ReplicaSet);
        // An object of an unusual shape cannot be folded.
        has_template.then(|| Self::read_as::<Folded>(body).ok()).flatten().map_or_else(|| Self::read(body), Ok)
    }

    fn read_as<Object: Default + DeserializeOwned + Into<Value>>(body: &[u8]) -> Result<Self, Unreadable> {
        // One check of the whole is quicker than one of each string.
        let body = str::from_utf8(body).map_err(|error| Unreadable(error.to_string()))?;
        let unreadable = |error: serde_json::Error| Unreadable(one_line(&error.to_string(), 200));
        let Envelope::<Object> { api_version, kind, request } = serde_json::from_str(body).map_err(unreadable)?;
        if api_version != API_VERSION || kind != "AdmissionReview" {
            return Err(Unreadable(format!(
                "apiVersion and kind are {}",
                one_line(&format!("{api_version} {kind}"), 100)
            )));
        }
        let Review { uid, namespace, user_info, object, old_object, dry_run } =
            request.ok_or_else(|| Unreadable("it has no request".into()))?;
        let review = Self { uid, namespace, user_info, object: object.into(), old_object: old_object.into(), dry_run };
        if review.object.is_object() { Ok(review) } else { Err(Unreadable("request.object is not an object".into())) }
    }

    pub fn allow(&self, admitted: &Admitted) -> Value {
        let mut response = json!({"uid": self.uid, "allowed": true, "warnings": admitted.warnings});
        let mut patch = Patch::default();
        let tried = (self.dry_run == Some(true)).then(|| ownership::for_dry_run(&self.old_object, &admitted.object));
        differences(&mut PointerBuf::new(), &self.object, tried.as_ref().unwrap_or(&admitted.object), &mut patch);
        patch.0.iter_mut().for_each(unfold_value);
        if !patch.is_empty() {
            response.put(&["patchType"], "JSONPatch");
            response.put(&["patch"], STANDARD.encode(to_text(&patch)));
        }
        envelope(response)
    }

    pub fn deny(&self, code: u16, message: &str) -> Value {
        envelope(json!({"uid": self.uid, "allowed": false, "status": {"code": code, "message": message}}))
    }
}

fn unfold_value(operation: &mut PatchOperation) {
    if let PatchOperation::Replace(ReplaceOperation { path, value }) = operation
        && path.as_str() == "/metadata/managedFields"
    {
        folding::unfold(value);
    }
}

/// The index of the one item that a list has lost, as `managedFields` does with each of Rollgate's own writes.
fn lost_item(from: &Value, to: &Value) -> Option<usize> {
    let (before, after) = (from.as_array()?, to.as_array()?);
    let index = before.iter().zip(after).take_while(|(old, new)| old == new).count();
    (before.get(index + 1..)? == &after[index..]).then_some(index)
}

/// Comparing is much quicker than diffing, and nearly all of an object stays as it came.
fn differences(place: &mut PointerBuf, from: &Value, to: &Value, patch: &mut Patch) {
    if let Some(index) = lost_item(from, to) {
        return patch.0.push(PatchOperation::Remove(RemoveOperation { path: place.with_trailing_token(index) }));
    }
    let (Value::Object(before), Value::Object(after)) = (from, to) else {
        return patch.0.push(PatchOperation::Replace(ReplaceOperation { path: place.clone(), value: to.clone() }));
    };
    for key in before.keys().chain(after.keys().filter(|key| !before.contains_key(*key))) {
        let (old, new) = (before.get(key), after.get(key));
        if old != new {
            place.push_back(key.as_str());
            match (old, new) {
                (_, None) => patch.0.push(PatchOperation::Remove(RemoveOperation { path: place.clone() })),
                (None, Some(value)) => {
                    patch.0.push(PatchOperation::Add(AddOperation { path: place.clone(), value: value.clone() }))
                }
                (Some(old), Some(new)) => differences(place, old, new, patch),
            }
            place.pop_back();
        }
    }
}

fn envelope(response: Value) -> Value {
    json!({"apiVersion": API_VERSION, "kind": "AdmissionReview", "response": response})
}
