//! What a revision changes.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Path, State, rejection::PathRejection},
};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::{access::Caller, revisions, state::Api};
use crate::{model::hash::bare_template, server::base::problem::Problem, view::diff};

/// The difference between the template that was stable and the revision's.
#[derive(Serialize, JsonSchema)]
pub(super) struct Diff {
    /// One line for each field.
    changes: Vec<String>,
    /// The hunks of a unified diff of the two as YAML.
    diff: String,
    /// Why this is not the whole change.
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<&'static str>,
}

fn of(spec: &Value) -> Diff {
    let (stable, template) = (&spec["stableTemplate"], &spec["template"]);
    let before = if stable.is_null() { Value::Null } else { bare_template(stable) };
    Diff {
        changes: diff::changes(stable, template),
        diff: diff::unified(&before, &bare_template(template)),
        warning: stable
            .is_null()
            .then_some("the revision does not have the stable template, so all of its own is shown"),
    }
}

pub(super) async fn show(
    api: State<Arc<Api>>,
    caller: Caller,
    path: Result<Path<[String; 2]>, PathRejection>,
) -> Result<Json<Diff>, Problem> {
    let Json(revision) = revisions::show(api, caller, path).await?;
    // A large one would hold up every other request on the API's one thread.
    let compared = tokio::task::spawn_blocking(move || of(&revision["spec"])).await;
    compared.map(Json).map_err(|_| Problem::new(503, "the comparison was cut short; try again"))
}
