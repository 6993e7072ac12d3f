//! One workload, and the revisions that it has kept.

use std::cmp::Reverse;

use axum::{
    Json,
    extract::{Path, Query},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    cluster::Place,
    model::{handle::Handle, json::one_line, marks, revision::Revision, status::Phase},
    server::{base::problem::Problem, dashboard::visitor::visit::Visit},
    view::snapshot::own_part,
    workloads::workload::{Workload, images},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Attempt {
    pub name: String,
    pub number: u32,
    phase: Phase,
    is_waiting: bool,
    message: String,
    images: String,
    requested_by: String,
    created: Timestamp,
    #[serde(skip)]
    hash: String,
}

/// What the visitor may not read is `Err`, with the cause and the cure.
pub(super) fn unless_forbidden<T>(read: Result<T, Problem>) -> Result<Result<T, String>, Problem> {
    match read {
        Err(problem) if problem.code == 403 => Ok(Err(problem.message)),
        other => other.map(Ok),
    }
}

/// Newest first.
pub(super) async fn attempts(visit: &Visit, namespace: &str, workload: &Handle) -> Result<Vec<Attempt>, Problem> {
    let attempt = |Revision { meta, spec, status }| Attempt {
        name: meta.name,
        number: spec.number,
        phase: status.phase,
        is_waiting: status.is_waiting(),
        message: status.message,
        images: images(&spec.template),
        requested_by: spec.requested_by,
        created: meta.created,
        hash: own_part(&spec.template),
    };
    let mut attempts = visit.history(namespace, workload, attempt).await?;
    attempts.sort_by_key(|attempt| Reverse(attempt.number));
    Ok(attempts)
}

fn handle(plural: &str, name: &str) -> Result<Handle, Problem> {
    let found = Handle::parse(&format!("{plural}/{name}")).filter(|it| it.kind.plural() == plural);
    found.ok_or_else(|| {
        Problem::new(
            404,
            format!("{} is no workload that Rollgate can gate", one_line(&format!("{plural}/{name}"), 100)),
        )
    })
}

#[derive(Deserialize)]
pub(super) struct Wanted {
    /// The [`own_part`] of a template, whose revision need not exist yet.
    change: Option<String>,
}

/// Where the link to a change leads. An earlier attempt at the same template is passed over while a new one is due.
fn find_change(hash: &str, attempts: &[Attempt], workload: Option<&Workload>) -> Value {
    let is_due = workload.is_some_and(|workload| {
        let hold = workload.hold.as_ref().filter(|hold| hold.rejected.is_none() && !hold.is_handed_over());
        own_part(&workload.template) == hash && hold.is_some_and(|hold| hold.stable != workload.hash)
    });
    let found = attempts.iter().find(|it| it.hash == hash).filter(|it| !is_due || !it.phase.is_final());
    json!({"revision": found.map(|it| &it.name), "isDue": is_due})
}

pub(super) async fn show(
    visit: Visit,
    Path([namespace, plural, name]): Path<[String; 3]>,
    Query(wanted): Query<Wanted>,
) -> Result<Json<Value>, Problem> {
    let (handle, _turn) = (handle(&plural, &name)?, visit.turn().await?);
    // In this order, a revision that is made in between is seen.
    let stored = unless_forbidden(visit.get(Place::new(handle.kind, &namespace, &name)).await)?;
    let attempts = attempts(&visit, &namespace, &handle).await?;
    if matches!(stored, Ok(None)) && attempts.is_empty() {
        return Err(Problem::new(404, format!("there is no {} in namespace {namespace}", handle.spelled())));
    }
    let object = stored.as_ref().ok().and_then(Option::as_ref);
    let workload = object.map(|object| Workload::read(handle.kind, object));
    let hold = workload.as_ref().and_then(|it| it.hold.as_ref());
    let standing = match (&stored, hold) {
        (Err(cause), _) => format!("You see only its revisions, because {cause}"),
        (Ok(None), _) => "It has been deleted".into(),
        (_, None) => "Nothing is held".into(),
        (_, Some(hold)) => match &hold.rejected {
            Some(it) => {
                format!("The template of revision {} was rejected, and stays held: {}", it.revision, it.message)
            }
            None if hold.is_handed_over() => "Its template is being promoted".into(),
            None => format!("A change by {} is held", hold.requested_by),
        },
    };
    let plan = match workload.as_ref().map(|it| it.meta.label(marks::PLAN)) {
        None => None,
        Some(Some(plan)) => Some(format!("plan {plan}")),
        Some(None) => {
            Some(match visit.plans([namespace.clone()].into()).await?.get(&namespace).map(|it| it.get(&handle.kind)) {
                Some(Some(plan)) => format!("plan {plan}, by its Namespace's label"),
                Some(None) => format!("not gated, because {}", marks::why_ungated(handle.kind)),
                None => "no plan label of its own, and you may not read its Namespace's".into(),
            })
        }
    };
    let pods = object.zip(workload.as_ref()).map(|(object, workload)| {
        let [.., available] = handle.facts().pod_counts;
        json!({"wanted": workload.replicas, "available": object["status"][available].as_u64().unwrap_or(0)})
    });
    Ok(Json(json!({
        "namespace": namespace, "workload": handle.spelled(), "plural": plural, "name": name, "standing": standing, "plan": plan, "pods": pods,
        "images": workload.as_ref().map(|it| images(&it.template)), "isHeld": hold.is_some(),
        "troubles": hold.iter().flat_map(|it| it.outage.iter().chain(&it.unrecorded)).collect::<Vec<_>>(),
        "change": wanted.change.map(|hash| find_change(&hash, &attempts, workload.as_ref())), "revisions": attempts,
    })))
}

/// A page reads its data again when this changes.
pub(super) async fn pulse(
    visit: Visit,
    Path([namespace, plural, name]): Path<[String; 3]>,
) -> Result<Json<String>, Problem> {
    visit.pulse(&namespace, &handle(&plural, &name)?).await.map(Json)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::hold::{Hold, Rejection};

    #[test]
    fn the_link_to_a_change_waits_for_its_own_attempt() {
        let attempt = |phase| {
            let (message, images, requested_by, created) = Default::default();
            Attempt {
                name: "web-1".into(),
                number: 1,
                phase,
                is_waiting: false,
                message,
                images,
                requested_by,
                created,
                hash: own_part(&Value::Null),
            }
        };
        let workload =
            |hold| Workload { hash: "new".into(), hold, ..Workload::read(Handle::ALL_KINDS[0], &Value::Null) };
        let rejected = Hold { rejected: Some(Rejection { revision: 1, message: String::new() }), ..Hold::default() };
        for (phase, hold, is_found) in [
            (Phase::Pending, Some(Hold::default()), true),
            (Phase::Superseded, Some(Hold::default()), false),
            (Phase::Failed, Some(rejected), true),
            (Phase::Succeeded, None, true),
        ] {
            let found = find_change(&own_part(&Value::Null), &[attempt(phase)], Some(&workload(hold)));
            assert_eq!(found["revision"] == "web-1", is_found, "{phase}");
        }
    }
}
