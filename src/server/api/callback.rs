//! Takes a load test's verdict. The token is the caller's only identity.

use std::sync::Arc;

use axum::{
    Json,
    body::Body,
    extract::{Path, State, rejection::PathRejection},
};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::{access::for_stranger, state::Api};
use crate::{
    cluster::{Place, version_of},
    model::{
        callback::{self, Posted},
        json::one_line,
        kind::Kind,
        revision::Revision,
    },
    server::base::{
        body::{self, LARGEST_BODY},
        decisions::ATTEMPTS,
        problem::Problem,
    },
};

/// The revision that has the verdict now.
#[derive(Serialize, JsonSchema)]
pub(super) struct Receipt {
    namespace: String,
    revision: String,
}

pub(super) async fn receive(
    State(api): State<Arc<Api>>,
    token: Result<Path<String>, PathRejection>,
    body: Body,
) -> Result<Json<Receipt>, Problem> {
    let unknown = || Problem::new(404, "no hook waits for this token; a newer attempt may have replaced it");
    let Path(token) = token.map_err(|_| unknown())?;
    let (namespace, name) =
        callback::subject(&token).filter(|(namespace, _)| api.serves(namespace)).ok_or_else(unknown)?;
    let report: Posted = serde_json::from_slice(&body::read(body, LARGEST_BODY).await?.bytes).map_err(|error| {
        let cause = one_line(&error.to_string(), 200);
        Problem::new(400, format!(r#"{cause}; send JSON such as {{"result": "fail", "message": "too slow"}}"#))
    })?;
    let place = Place::new(Kind::Revision, namespace, name);
    for _ in 0..ATTEMPTS {
        let stored = for_stranger(api.cluster.get(place)).await?.ok_or_else(unknown)?;
        let revision = Revision::read(&stored).map_err(|_| unknown())?;
        let mut status = revision.status.clone();
        report.record(&mut status, &token, Timestamp::now()).ok_or_else(unknown)??;
        match api
            .cluster
            .set_status(place, version_of(&stored), &revision.status_over(&stored["status"], &status))
            .await
        {
            Err(error) if error.is_stale() => {}
            written => {
                written?;
                tracing::info!(namespace, revision = name, result = ?report.result, "stored a callback");
                return Ok(Json(Receipt { namespace: namespace.to_owned(), revision: name.to_owned() }));
            }
        }
    }
    Err(Problem::new(503, "the revision kept changing; send the verdict again"))
}
