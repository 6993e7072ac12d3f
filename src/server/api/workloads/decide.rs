//! Finds the revision that a decision about a workload means.

use std::sync::Arc;

use axum::{Json, body::Body, extract::State};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::path::Named;
use crate::{
    cluster::{Place, snapshot::NEW_REVISION},
    model::{
        decision::{Action, Decision},
        json::one_line,
        kind::Kind,
        revision::Revision,
    },
    server::{
        api::{access::Caller, state::Api, wish},
        base::{decisions, problem::Problem},
    },
    view::snapshot::Snapshot,
};

const EXAMPLES: &str = r#"JSON such as {"revision": 7} or {"release": "abc123"}"#;

/// An approval and a bypass need revision or release. Any other action honours them.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::server::api) struct WorkloadWish {
    /// The number of the revision that is meant.
    revision: Option<u32>,
    /// The value of rollgate.dev/release of the change that is meant.
    release: Option<String>,
    /// Why, in at most 1000 characters.
    reason: Option<String>,
    /// For confirm-step, and only for that: the step that it approves.
    step: Option<u32>,
}

/// Whether it lets a template past a gate, and so must never land on one that its author has not seen.
fn ships(action: Action) -> bool {
    action == Action::Bypass || Action::APPROVALS.contains(&action)
}

pub(in crate::server::api) async fn decide(
    State(api): State<Arc<Api>>,
    Caller(user): Caller,
    named: Named,
    body: Body,
) -> Result<Json<Value>, Problem> {
    let (action, wish) = wish::read::<WorkloadWish>(&named.action, body, EXAMPLES).await?;
    let Named { namespace, handle, .. } = &named;
    api.require_action(&user, action, namespace, None).await?;
    if wish.release.as_deref() == Some("") {
        return Err(Problem::new(400, format!("release is empty; send {EXAMPLES}")));
    }
    if ships(action) && wish.revision.is_none() && wish.release.is_none() {
        return Err(Problem::new(400, format!("{action} must name what it lets through; send {EXAMPLES}")));
    }
    let absent = || Problem::new(404, named.absence());
    let mut snapshot = api.cluster.snapshot(namespace, handle).await?.0.ok_or_else(absent)?;
    let needs_no_new_revision =
        matches!(action, Action::Rollback | Action::Retry) && wish.choose(action, &snapshot).is_ok();
    if snapshot.awaits_revision() && !needs_no_new_revision {
        snapshot = api.cluster.recorded_snapshot(namespace, handle, NEW_REVISION).await?.ok_or_else(absent)?;
    }
    let chosen = wish.choose(action, &snapshot);
    let revision = &chosen.map_err(|cause| Problem::new(409, format!("{action} does not apply: {cause}")))?.meta;
    let (place, wish) =
        (Place::new(Kind::Revision, namespace, &revision.name), Decision::wish(action, wish.step, wish.reason));
    decisions::store(&api.cluster, place, Some(&revision.uid), &wish, &user).await.map(Json)
}

impl WorkloadWish {
    /// Whether the moment is right is left to the rule that signs the decision.
    fn choose<'a>(&self, action: Action, snapshot: &'a Snapshot) -> Result<&'a Revision, String> {
        let revision = match self.revision {
            Some(number) => {
                let found = snapshot.history().find(|it| it.spec.number == number);
                found.ok_or_else(|| format!("revision {number} does not exist or is no longer kept"))?
            }
            None => newest(action, snapshot)?,
        };
        let (number, workload) = (revision.spec.number, &snapshot.workload);
        // A rejected template stays that revision's when a restart is stamped into it.
        let rejected = workload.hold.as_ref().and_then(|hold| Some(hold.rejected.as_ref()?.revision));
        let is_stored = revision.spec.hash == workload.hash || rejected == Some(number);
        if let Some(release) = &self.release {
            self.check_release(action, snapshot, revision, release)?;
        }
        // An earlier bypass is a repeat as long as its template is stored, though a newer revision runs that.
        let is_outrun = action != Action::Bypass && snapshot.latest().is_some_and(|it| it.spec.number > number);
        if ships(action) && (is_outrun || !is_stored) {
            return Err(format!("the workload has moved on from revision {number}; read its state again"));
        }
        Ok(revision)
    }

    fn check_release(
        &self,
        action: Action,
        snapshot: &Snapshot,
        revision: &Revision,
        release: &str,
    ) -> Result<(), String> {
        let (workload, spec, shown) = (&snapshot.workload, &revision.spec, one_line(release, 200));
        // The annotation can change without the template, and a revision keeps the one that it began with.
        let is_named_now = workload.release.as_deref() == Some(release) && spec.hash == workload.hash;
        if !is_named_now && spec.release.as_deref() != Some(release) {
            return Err(format!(
                "revision {} is not of release {shown}, which was replaced or has no revision yet",
                spec.number
            ));
        }
        // The hash covers gated configuration, which anyone may have edited since the caller's tests.
        let first =
            snapshot.history().find(|it| it.spec.release.as_deref() == Some(release) && it.spec.hash != spec.hash);
        match first.filter(|_| ships(action) && self.revision.is_none()) {
            Some(first) => Err(format!(
                r#"release {shown} was revision {}, and revision {1} has another template or configuration under the same name; to mean that one, send {{"revision": {1}}}"#,
                first.spec.number, spec.number
            )),
            None => Ok(()),
        }
    }
}

fn newest(action: Action, snapshot: &Snapshot) -> Result<&Revision, String> {
    if let Some(cause) = snapshot.unrecorded().filter(|_| action != Action::Retry) {
        return Err(format!("the change that is held has no revision. {cause}"));
    }
    let mut history = snapshot.history().rev();
    let (latest, before) = (history.next(), history.next());
    let is_revived =
        |revision: &&Revision| revision.revival().is_some() && revision.spec.hash == snapshot.workload.hash;
    match latest {
        // A retry that is sent twice means the same revision, though the first has started the next one.
        Some(latest) if action == Action::Retry => {
            Ok(before.filter(is_revived).filter(|_| !latest.is_finished()).unwrap_or(latest))
        }
        // Otherwise the decision would pass for a repeat of one about the revision before.
        _ if snapshot.awaits_revision() && snapshot.is_settled() => {
            Err("the change that is held has no revision yet; wait for it with until=gate".into())
        }
        latest => latest.ok_or_else(|| "the workload has no revision; one appears when its template changes".into()),
    }
}
