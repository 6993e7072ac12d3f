//! What a gate's `after` learns about a revision elsewhere. Doc comments here are in the OpenAPI document.

use std::collections::BTreeSet;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::values::{
    hash::text_hash,
    json::{Json, to_text},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Precedent {
    /// As in deploy/web.
    pub workload: String,
    /// The revision's number.
    pub revision: u32,
    /// A hash of the set of its images.
    pub images: String,
    /// A hash of its rollgate.dev/release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    /// What has become of it.
    pub fate: Fate,
    /// When it succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// Why it has not, or no longer counts.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Fate {
    Running,
    Succeeded,
    Failed,
    RolledBack,
    Abandoned,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Precedents {
    pub items: Vec<Precedent>,
}

pub fn images_hash(template: &Value) -> String {
    let containers = ["initContainers", "containers"].into_iter().flat_map(|list| template["spec"][list].items());
    text_hash(&to_text(&containers.map(|it| it["image"].text()).collect::<BTreeSet<_>>()), 20)
}

pub(crate) fn name_hash(release: &str) -> String {
    text_hash(release, 20)
}
