//! `GET /api/v1/namespaces/NS/outcomes`: what a gate's `after` in another cluster asks.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Path, State},
};
use tokio::sync::Semaphore;

use super::{access::Caller, state::Api};
use crate::{
    model::{names::is_service_name, precedent::Precedents},
    server::base::problem::Problem,
};

/// Each reads all revisions of a namespace.
static READS: Semaphore = Semaphore::const_new(2);

pub(super) async fn list(
    State(api): State<Arc<Api>>,
    Caller(user): Caller,
    namespace: Result<Path<String>, axum::extract::rejection::PathRejection>,
) -> Result<Json<Precedents>, Problem> {
    let namespace = namespace.ok().map(|Path(name)| name).filter(|name| is_service_name(name));
    let namespace = namespace.ok_or_else(|| Problem::new(404, "no namespace can have such a name"))?;
    api.require(&user, "list", &namespace, None, "listing outcomes").await?;
    let turn = tokio::time::timeout(std::time::Duration::from_secs(5), READS.acquire()).await;
    let _turn = turn.map_err(|_| Problem::new(429, "too many outcomes are being read; try again later"))?;
    Ok(Json(Precedents { items: api.cluster.precedents(&namespace).await? }))
}
