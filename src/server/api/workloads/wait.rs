//! A workload's state: now, or once a release has come to a gate or to its end.

use std::sync::Arc;

use axum::{
    Extension, Json,
    extract::{self, Query, rejection::QueryRejection},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::{sync::watch, time::Instant};

use super::{path::Named, places::Places};
use crate::{
    cluster::follow::Follower,
    model::{
        json::{Json as _, one_line},
        kind::Kind,
        span::Span,
    },
    server::{
        api::{access::Caller, revisions::RevisionObject, state::Api},
        base::{
            listen::{self, Stage},
            problem::Problem,
            revision::presented,
        },
    },
    view::{
        snapshot::Snapshot,
        wait::{Standing, State, Wait},
    },
};

const DEFAULT_TIMEOUT: Span = Span::seconds(3600);
const LONGEST_TIMEOUT: Span = Span::seconds(6 * 3600);
static WAITS: Places = Places::new();

/// With any of these, the request waits.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::server::api) struct Goal {
    /// Wait for the change whose annotation rollgate.dev/release has this value. Default: the template that is stored now.
    release: Option<String>,
    /// With gate, also answer at a gate that you have not approved yet. Default: end.
    until: Option<Until>,
    /// With false, the change counts as rolled out once its bake has begun. Default: true.
    bake: Option<bool>,
    /// Answer 408 after this long, at most 6h. 0 looks once. Default: 1h.
    timeout: Option<Span>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Until {
    Gate,
    End,
}

#[derive(Serialize, JsonSchema)]
pub(in crate::server::api) struct WorkloadState {
    /// Only with 408 and 409.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Problem>,
    namespace: String,
    kind: &'static str,
    name: String,
    /// The workload's annotation rollgate.dev/release.
    release: Option<String>,
    /// Where the awaited change stands, or else the stored template.
    state: State,
    /// The same, in a sentence.
    message: String,
    /// The newest revision, or that of the awaited change if the workload has moved on. Null if there is none.
    #[schemars(with = "Option<RevisionObject>")]
    revision: Option<Value>,
}

impl WorkloadState {
    fn new(named: &Named, Standing { state, message, past }: Standing, snapshot: Option<Snapshot>) -> Self {
        let (release, revisions) = snapshot.map(|it| (it.workload.release, it.revisions)).unwrap_or_default();
        let found = revisions.into_iter().rfind(|(it, _)| past.is_none_or(|number| it.spec.number == number));
        let revision = found.map(|(_, mut object)| {
            object.put(&["apiVersion"], Kind::Revision.api_version());
            object.put(&["kind"], Kind::Revision.name());
            presented(object)
        });
        let (namespace, kind, name) = (named.namespace.clone(), named.handle.kind.name(), named.handle.name.clone());
        Self { error: None, namespace, kind, name, release, state, message, revision }
    }

    fn refused(self, code: StatusCode, verdict: &str) -> Response {
        let error = Problem::new(code.as_u16(), format!("{verdict}: {}", self.message));
        (code, Json(Self { error: Some(error), ..self })).into_response()
    }
}

impl Goal {
    fn checked(query: Result<Query<Self>, QueryRejection>) -> Result<Self, Problem> {
        let Query(goal) = query.map_err(|rejection| Problem::new(400, one_line(&rejection.body_text(), 300)))?;
        // An unset variable in a script must not wait for an hour.
        if goal.release.as_deref() == Some("") {
            return Err(Problem::new(400, "release is empty; give the value of rollgate.dev/release, or leave it out"));
        }
        if goal.timeout.is_some_and(|timeout| timeout > LONGEST_TIMEOUT) {
            return Err(Problem::new(400, format!("timeout is at most {LONGEST_TIMEOUT}; to wait longer, ask again")));
        }
        Ok(goal)
    }

    fn is_set(&self) -> bool {
        self.release.is_some() || self.until.is_some() || self.timeout.is_some() || self.bake.is_some()
    }

    fn is_reached(&self, state: State) -> bool {
        state == State::RolledOut || (state == State::WaitingForApproval && self.until == Some(Until::Gate))
    }

    fn goes_on_at(&self, state: State) -> bool {
        !self.is_reached(state) && matches!(state, State::InProgress | State::WaitingForApproval)
    }
}

pub(in crate::server::api) async fn show(
    extract::State(api): extract::State<Arc<Api>>,
    Caller(user): Caller,
    named: Named,
    query: Result<Query<Goal>, QueryRejection>,
    stage: Option<Extension<watch::Receiver<Stage>>>,
) -> Result<Response, Problem> {
    let goal = Goal::checked(query)?;
    api.require_reading(&user, &named.namespace, &named.handle).await?;
    let approver = goal.is_set().then(|| user.username.clone());
    let wait = Wait {
        release: goal.release.clone(),
        looks_back: true,
        approver,
        skips_bake: goal.bake == Some(false),
        ..Wait::default()
    };
    let mut follower = Follower::new(&api.cluster, &named.namespace, &named.handle, wait);
    let mut found = look(&mut follower, &named).await;
    if !goal.is_set() {
        return found.map(|found| Json(found).into_response());
    }
    let timeout = goal.timeout.unwrap_or(DEFAULT_TIMEOUT);
    // A restart of the API server must not fail a pipeline.
    let goes_on = |found: &Result<WorkloadState, Problem>| {
        found.as_ref().map_or_else(|problem| problem.code == 503, |found| goal.goes_on_at(found.state))
    };
    if timeout > Span::ZERO && goes_on(&found) {
        let (_place, deadline) = (WAITS.take(&user.username)?, Instant::now() + timeout.duration());
        tracing::info!(
            namespace = named.namespace,
            workload = named.handle.spelled(),
            by = user.username,
            "began a wait"
        );
        let following = async {
            while goes_on(&found) {
                follower.rest().await;
                found = look(&mut follower, &named).await;
            }
        };
        tokio::select! {
            _ = tokio::time::timeout_at(deadline, following) => {}
            () = closing(stage) => return Err(Problem::new(503, "this replica is shutting down; ask again")),
        }
        if found.is_ok() {
            // Rights can be taken away during a long wait.
            api.require_reading(&user, &named.namespace, &named.handle).await?;
        }
    }
    let (found, workload) = (found?, named.handle.spelled());
    Ok(match found.state {
        state if goal.is_reached(state) => Json(found).into_response(),
        state if goal.goes_on_at(state) => {
            found.refused(StatusCode::REQUEST_TIMEOUT, &format!("the wait for {workload} timed out after {timeout}"))
        }
        _ => found.refused(StatusCode::CONFLICT, &format!("{workload} is not rolled out")),
    })
}

async fn look(follower: &mut Follower<'_>, named: &Named) -> Result<WorkloadState, Problem> {
    // While the API server starts, it may not know the revisions' resource yet, so even a 404 is worth another try.
    let found = follower.look().await.map_err(|error| {
        tracing::warn!(%error, "cannot read a workload for a caller");
        Problem::new(503, "Rollgate's own call to the Kubernetes API failed; try again, or see its log")
    })?;
    let (standing, snapshot) = match found {
        Some((standing, snapshot)) => (standing, Some(snapshot)),
        None if follower.wait.awaits_release() => (Standing::new(State::InProgress, named.absence()), None),
        None if follower.wait.template.is_some() => (Standing::new(State::Failed, "it was deleted meanwhile"), None),
        None => return Err(Problem::new(404, named.absence())),
    };
    Ok(WorkloadState::new(named, standing, snapshot))
}

/// By then the Service has let go of this replica, so the caller's next try reaches another.
async fn closing(stage: Option<Extension<watch::Receiver<Stage>>>) {
    match stage {
        Some(Extension(mut stage)) => listen::reached(&mut stage, Stage::Closing).await,
        None => std::future::pending().await,
    }
}
