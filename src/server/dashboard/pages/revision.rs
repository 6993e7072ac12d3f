//! One revision's page, and the decisions that come from it.

use axum::{
    Json,
    body::Body,
    extract::{Path, Query},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    changes, checks, gate, offers, timeline,
    workload::{attempts, unless_forbidden},
};
use crate::{
    cluster::Place,
    model::{
        decision::{Action, Decision},
        hash::template_hash,
        hold::Hold,
        json::{Json as _, one_line},
        kind::Kind,
        revision::Revision,
        status::Phase,
    },
    server::{
        base::{
            body::{self, LARGEST_BODY},
            problem::Problem,
            revision::presented,
        },
        dashboard::visitor::visit::Visit,
    },
    view::{self, Needs, stages},
};

#[derive(Deserialize)]
pub(super) struct Known {
    /// The uid of the revision whose changes the page has already. They never change.
    known: Option<String>,
}

/// What has become of the template of a revision that has ended.
fn standing(revision: &Revision, workload: &Value, is_rejected: bool) -> Option<&'static str> {
    let stable = Hold::read(workload).map_or_else(|| template_hash(&workload["spec"]["template"]), |hold| hold.stable);
    revision.is_finished().then_some(match () {
        () if workload["metadata"]["uid"] != *revision.spec.workload.uid => "Its workload has been deleted.",
        () if stable == revision.spec.hash => "This template is the stable one now.",
        () if is_rejected => "This template is still stored in the workload. It is held, and does not run.",
        () if revision.status.has_shipped() => "This template is no longer the stable one.",
        () => "This template did not become the stable one.",
    })
}

pub(super) async fn show(
    visit: Visit,
    Path([namespace, name]): Path<[String; 2]>,
    Query(Known { known }): Query<Known>,
) -> Result<Json<Value>, Problem> {
    let _turn = visit.turn().await?;
    let gone = || {
        Problem::new(
            404,
            format!(
                "there is no revision {} in namespace {namespace}; it may have been deleted or pruned",
                one_line(&name, 260)
            ),
        )
    };
    let mut object = presented(visit.get(Place::new(Kind::Revision, &namespace, &name)).await?.ok_or_else(gone)?);
    let revision =
        Revision::read(&object).map_err(|error| Problem::new(500, format!("cannot read the revision: {error}")))?;
    let (spec, status, handle) = (&revision.spec, &revision.status, revision.spec.workload.handle());
    let place = Place::new(handle.kind, &namespace, &handle.name);

    let attempts = unless_forbidden(attempts(&visit, &namespace, &handle).await)?.unwrap_or_default();
    let (older, newer) =
        (attempts.iter().find(|it| it.number < spec.number), attempts.iter().rfind(|it| it.number > spec.number));
    let workload = match revision.is_finished() {
        true => unless_forbidden(visit.get(place).await)?.ok().map(Option::unwrap_or_default),
        false => None,
    };
    // Someone who may not read the workload can still try, and is refused if it has moved on.
    let is_rejected = status.phase == Phase::Failed
        && newer.is_none()
        && workload.as_ref().is_none_or(|it| revision.check_current(it).is_ok());
    let offers = offers::of(&visit, &namespace, &revision, is_rejected).await?;
    let may_edit = visit.may("patch", place).await?;
    let next =
        view::next_command_for(&revision, &format!("{} -n {namespace}", handle.spelled()), is_rejected, |needs| {
            match needs {
                Needs::Editing => may_edit,
                // Those who have signed in may have no kubeconfig, and have the buttons.
                _ if visit.is_hosted() => false,
                Needs::Reading => true,
                Needs::Deciding(action) => offers.open.iter().any(|offer| offer.action == action),
            }
        });
    let changes = match known.is_some_and(|uid| uid == revision.meta.uid) {
        true => None,
        false => Some(changes::of(&visit, &namespace, spec).await?),
    };
    let has_traffic = status.traffic.as_ref().is_some_and(|it| it.service.is_some() || !it.other_services.is_empty());
    object.discard(&["spec", "template"]);
    object.discard(&["spec", "stableTemplate"]);
    Ok(Json(json!({
        "user": visit.user().username, "namespace": namespace, "workload": handle.spelled(), "plural": handle.kind.plural(), "name": handle.name,
        "images": spec.images(), "isWaiting": status.is_waiting(), "isFinished": revision.is_finished(), "hasTraffic": has_traffic,
        "isRevived": is_rejected && revision.revival().is_some(),
        "standing": workload.as_ref().and_then(|it| standing(&revision, it, is_rejected)), "older": older, "newer": newer,
        "offers": offers.open, "barred": offers.barred, "next": next, "deadline": gate::deadline(&revision),
        "changes": changes, "stages": stages::with_nodes(&revision), "checks": checks::of(status), "hooks": gate::hooks(status, &object["status"]),
        "timeline": timeline::of(&revision, has_traffic), "revision": object,
    })))
}

/// It names the revision and the gate that the page showed, so that a late click cannot pass another.
#[derive(Deserialize)]
struct Click {
    uid: String,
    action: Action,
    step: Option<u32>,
    reason: Option<String>,
}

pub(super) async fn decide(
    visit: Visit,
    Path([namespace, name]): Path<[String; 2]>,
    body: Body,
) -> Result<Json<Value>, Problem> {
    let click: Click = serde_json::from_slice(&body::read(body, LARGEST_BODY).await?.bytes)
        .map_err(|error| Problem::new(400, error.to_string()))?;
    let wish = Decision::wish(click.action, click.step, click.reason.filter(|reason| !reason.trim().is_empty()));
    visit.decide(&namespace, &name, &click.uid, &wish).await?;
    Ok(Json(json!({})))
}
