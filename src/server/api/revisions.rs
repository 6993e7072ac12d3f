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

use super::{access::Caller, state::Api};
use crate::{
    cluster::Place,
    model::{
        decision::{Action, Decision},
        json::one_line,
        kind::Kind,
        names::is_object_name,
        revision::RevisionSpec,
        status::RevisionStatus,
    },
    server::base::{
        body::{self, LARGEST_BODY},
        decisions,
        problem::Problem,
    },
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

async fn read_wish(action: &str, body: Body) -> Result<Decision, Problem> {
    let actions = "confirm-rollout, confirm-step, confirm-promotion, rollback, pause, resume, retry or bypass";
    let action: Action = action.parse().map_err(|_| Problem::new(404, format!("no such action; use {actions}")))?;
    let received = body::read(body, LARGEST_BODY).await?;
    let wish = match received.bytes.trim_ascii() {
        [] => Ok(Wish::default()),
        text @ [b'{', ..] => serde_json::from_slice(text)
            .map_err(|error| one_line(&error.to_string().replace("u32", "a whole number"), 200)),
        _ => Err("the body is not a JSON object".to_owned()),
    };
    let wish = wish.map_err(|cause| {
        Problem::new(
            400,
            format!(r#"{cause}; send nothing, or JSON such as {{"reason": "looks good"}} or {{"step": 2}}"#),
        )
    })?;
    Ok(Decision::wish(action, wish.step, wish.reason))
}

pub(super) async fn decide(
    State(api): State<Arc<Api>>,
    Caller(user): Caller,
    path: Result<Path<[String; 3]>, PathRejection>,
    body: Body,
) -> Result<Json<Value>, Problem> {
    let Path([namespace, name, action]) = path.map_err(|_| no_such_path())?;
    let (place, wish) = (locate(&namespace, &name)?, read_wish(&action, body).await?);
    api.require(&user, wish.action.verb(), &namespace, Some(&name), &action).await?;
    decisions::store(&api.cluster, place, None, &wish, &user).await.map(Json)
}
