//! Stores the decision of someone whom Rollgate has identified itself.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{problem::Problem, revision::presented};
use crate::{
    cluster::{Cluster, Place, version_of},
    effects::Query,
    model::{
        decision::{Decision, User},
        json::Json,
        kind::Kind,
        revision::Revision,
    },
};

/// Each conflict means that another write succeeded, and a gate takes at most 10 approvals.
pub const ATTEMPTS: usize = 20;
/// A revision exists for a moment before it has a status.
const FIRST_STATUS: Duration = Duration::from_secs(2);

/// Appends the wish of a user who has its verb, and returns the revision. With a `uid`, no namesake gets it.
pub async fn store(
    cluster: &Cluster,
    place: Place<'_>,
    uid: Option<&str>,
    wish: &Decision,
    user: &User,
) -> Result<Value, Problem> {
    let mut stored = fetch(cluster, place).await?;
    let uid = uid.unwrap_or(stored["metadata"]["uid"].text()).to_owned();
    if stored["status"].is_null() {
        let query = Query::named(Kind::Revision, place.name);
        let changed = cluster.changed_since(place.namespace, &query, version_of(&stored).to_owned());
        if tokio::time::timeout(FIRST_STATUS, changed).await.is_ok() {
            stored = fetch(cluster, place).await?;
        }
    }
    for _ in 0..ATTEMPTS {
        if stored["metadata"]["uid"] != uid {
            return Err(Problem::new(409, format!("another revision has the name {} now; read it first", place.name)));
        }
        match append(cluster, place, &stored, wish, user).await? {
            Some(revision) => return Ok(revision),
            None => stored = fetch(cluster, place).await?,
        }
    }
    Err(Problem::new(503, "the revision kept changing; send the decision again"))
}

pub async fn fetch(cluster: &Cluster, place: Place<'_>) -> Result<Value, Problem> {
    let unknown = || Problem::new(404, format!("there is no revision {} in namespace {}", place.name, place.namespace));
    cluster.get(place).await?.map(presented).ok_or_else(unknown)
}

/// `None` if the revision has changed since it was read, and the decision must be checked again.
async fn append(
    cluster: &Cluster,
    place: Place<'_>,
    stored: &Value,
    wish: &Decision,
    user: &User,
) -> Result<Option<Value>, Problem> {
    let revision =
        Revision::read(stored).map_err(|error| Problem::new(500, format!("cannot read the revision: {error}")))?;
    let Some(signed) = wish.sign(&revision, user, Timestamp::now())? else { return Ok(Some(stored.clone())) };
    if wish.action.needs_current_template() {
        let workload = cluster
            .get(Place::new(revision.spec.workload.handle().kind, place.namespace, &revision.spec.workload.name))
            .await?;
        revision.check_current(&workload.unwrap_or_default())?;
    }
    let decisions: Vec<Value> = stored["spec"]["decisions"].items().iter().cloned().chain([json!(signed)]).collect();
    let patch = json!({"metadata": {"resourceVersion": version_of(stored)}, "spec": {"decisions": decisions}});
    match cluster.merge(place, &patch).await {
        Err(error) if error.is_stale() => Ok(None),
        result => {
            let revision = presented(result?);
            tracing::info!(namespace = place.namespace, revision = place.name, action = %signed.action, by = signed.by, "stored a decision");
            Ok(Some(revision))
        }
    }
}
