//! The running revisions and a stream of changes, for scripts.
//!
//! The pages ask at intervals instead, because a browser has only six connections for all its tabs.

use std::{convert::Infallible, time::Duration};

use axum::{
    Json,
    response::{
        IntoResponse, Sse,
        sse::{Event, KeepAlive},
    },
};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::{sync::Semaphore, time::sleep};

use super::offers;
use crate::{
    model::hash::text_hash,
    server::{
        base::problem::Problem,
        dashboard::visitor::{record::Record, visit::Visit},
    },
};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// The guard then sees the visitor again.
const LONGEST_STREAM: Duration = Duration::from_secs(300);
static STREAMS: Semaphore = Semaphore::const_new(32);

pub(super) async fn running(visit: Visit) -> Result<Json<Value>, Problem> {
    let survey = visit.survey("").await?;
    let _turn = visit.turn().await?;
    let is_mine = offers::awaited(&visit, &survey).await?;
    let item = |record: &Record| {
        let revision = record.rollout()?;
        let (spec, status) = (&revision.spec, &revision.status);
        Some(json!({
            "namespace": record.namespace, "name": revision.meta.name, "workload": record.workload.spelled(), "number": spec.number,
            "images": record.images.split(", ").collect::<Vec<_>>(), "requestedBy": spec.requested_by, "created": revision.meta.created,
            "phase": status.phase, "message": status.message, "weight": status.weight, "isWaiting": status.is_waiting(),
            "isFinished": revision.is_finished(), "isMine": is_mine(record),
        }))
    };
    let items: Vec<Value> = survey.records.iter().filter_map(|record| item(record)).collect();
    Ok(Json(json!({"user": visit.user().username, "items": items})))
}

async fn state(visit: &Visit) -> Result<String, Problem> {
    let survey = visit.survey("").await?;
    Ok(text_hash(&survey.records.iter().flat_map(|it| [&it.version, " "]).collect::<String>(), 16))
}

/// Says only that something has changed which the visitor may list. It ends when they no longer may.
pub(super) async fn changes(visit: Visit) -> Result<impl IntoResponse, Problem> {
    let place = STREAMS.try_acquire().map_err(|_| Problem::new(429, "too many streams are open; try again later"))?;
    let first = state(&visit).await?;
    let later = stream::unfold((visit, first, place), |(visit, last, place)| async move {
        loop {
            sleep(LOOK_EVERY).await;
            let now = state(&visit).await.ok()?;
            if now != last {
                return Some(((), (visit, now, place)));
            }
        }
    });
    let events = stream::iter([()]).chain(later).map(|()| Ok::<_, Infallible>(Event::default().data("changed")));
    Ok(Sse::new(events.take_until(sleep(LONGEST_STREAM))).keep_alive(KeepAlive::default()))
}
