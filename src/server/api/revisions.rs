//! Reads one revision, and stores a decision about it.

use std::sync::Arc;

use axum::{
    Json,
    body::Body,
    extract::{Path, State, rejection::PathRejection},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{access::Caller, state::Api, wish};
use crate::{
    cluster::Place,
    model::{decision::Decision, kind::Kind, names::is_object_name, revision::RevisionSpec, status::RevisionStatus},
    server::base::{decisions, problem::Problem},
};

fn locate<'a>(namespace: &'a str, name: &'a str) -> Result<Place<'a>, Problem> {
    if is_object_name(namespace) && is_object_name(name) {
        Ok(Place::new(Kind::Revision, namespace, name))
    } else {
        Err(no_such_path())
    }
}

fn no_such_path() -> Problem {
    Problem::new(404, "no namespace or revision can have such a name")
}

pub(super) async fn show(
    State(api): State<Arc<Api>>,
    Caller(user): Caller,
    path: Result<Path<[String; 2]>, PathRejection>,
) -> Result<Json<Value>, Problem> {
    let Path([namespace, name]) = path.map_err(|_| no_such_path())?;
    let place = locate(&namespace, &name)?;
    api.require(&user, "get", &namespace, Some(&name), "reading a revision").await?;
    decisions::fetch(&api.cluster, place).await.map(Json)
}

/// A stored RolloutRevision, as the Kubernetes API has it.
#[derive(JsonSchema)]
#[schemars(rename = "RolloutRevision", rename_all = "camelCase")]
#[expect(dead_code, reason = "replies carry the stored JSON, and this describes it")]
pub(super) struct RevisionObject {
    api_version: String,
    kind: String,
    metadata: serde_json::Map<String, Value>,
    spec: RevisionSpec,
    status: Option<RevisionStatus>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Wish {
    /// Why, in at most 1000 characters.
    reason: Option<String>,
    /// For confirm-step, and only for that: the step that it approves.
    step: Option<u32>,
}

pub(super) async fn decide(
    State(api): State<Arc<Api>>,
    Caller(user): Caller,
    path: Result<Path<[String; 3]>, PathRejection>,
    body: Body,
) -> Result<Json<Value>, Problem> {
    let Path([namespace, name, action]) = path.map_err(|_| no_such_path())?;
    let place = locate(&namespace, &name)?;
    let examples = r#"nothing, or JSON such as {"reason": "looks good"} or {"step": 2}"#;
    let (action, Wish { reason, step }) = wish::read(&action, body, examples).await?;
    api.require_action(&user, action, &namespace, Some(&name)).await?;
    let wish = Decision::wish(action, step, reason);
    decisions::store(&api.cluster, place, None, &wish, &user).await.map(Json)
}
