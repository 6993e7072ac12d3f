//! The AdmissionReview envelope. Objects stay raw, so that fields unknown to us survive.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Admitted;
use crate::model::{
    decision::User,
    json::{Json, one_line, to_text},
};

const API_VERSION: &str = "admission.k8s.io/v1";

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Review {
    pub uid: String,
    #[serde(default)]
    pub namespace: String,
    pub user_info: User,
    pub object: Value,
    #[serde(default)]
    pub old_object: Value,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}; send an AdmissionReview of {API_VERSION} for a create or an update")]
pub struct Unreadable(String);

impl Review {
    pub fn read(body: &[u8]) -> Result<Self, Unreadable> {
        let unreadable = |error: serde_json::Error| Unreadable(one_line(&error.to_string(), 200));
        let mut envelope: Value = serde_json::from_slice(body).map_err(unreadable)?;
        if envelope["apiVersion"] != API_VERSION || envelope["kind"] != "AdmissionReview" {
            let found = format!("{} {}", envelope["apiVersion"], envelope["kind"]);
            return Err(Unreadable(format!("apiVersion and kind are {}", one_line(&found, 100))));
        }
        let review: Self = serde_json::from_value(envelope["request"].take()).map_err(unreadable)?;
        if review.object.is_object() { Ok(review) } else { Err(Unreadable("request.object is not an object".into())) }
    }

    pub fn allow(&self, admitted: &Admitted) -> Value {
        let mut response = json!({"uid": self.uid, "allowed": true, "warnings": admitted.warnings});
        let patch = json_patch::diff(&self.object, &admitted.object);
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

fn envelope(response: Value) -> Value {
    json!({"apiVersion": API_VERSION, "kind": "AdmissionReview", "response": response})
}
