//! The dashboard's files and their data. All data is under `/api/`.

use std::{collections::BTreeMap, convert::Infallible};

use axum::{
    Extension, Json, Router,
    body::Body,
    extract::Path,
    http::{HeaderValue, header},
    middleware::map_response,
    response::{
        IntoResponse, Response, Sse,
        sse::{Event, KeepAlive},
    },
    routing::get,
};
use futures::StreamExt;
use jiff::Timestamp;
use kube::api::ListParams;
use serde::Deserialize;
use serde_json::{Value, json};

use super::visitor::Visitor;
use crate::{
    cluster::Place,
    model::{
        decision::{Action, Decision},
        hash::bare_template,
        json::Json as _,
        kind::Kind,
        revision::Revision,
        status::Phase,
    },
    server::base::{
        body::{self, LARGEST_BODY},
        problem::{Problem, with_fallbacks},
        revision::presented,
    },
    view::{self, diff, stages},
};

const ASSETS: [(&str, &str, &str); 5] = [
    ("/", "text/html; charset=utf-8", include_str!("index.html")),
    ("/style.css", "text/css", include_str!("style.css")),
    ("/app.js", "text/javascript", include_str!("app.js")),
    ("/pages.js", "text/javascript", include_str!("pages.js")),
    ("/elements.js", "text/javascript", include_str!("elements.js")),
];
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";
const MOST_FINISHED: usize = 100;

type Shared = Extension<Visitor>;

/// It needs a guard around it.
pub(super) fn router() -> Router {
    let data = Router::new()
        .route("/api/revisions", get(overview))
        .route("/api/changes", get(changes))
        .route("/api/revisions/{namespace}/{name}", get(detail).post(decide));
    let all = ASSETS.into_iter().fold(data, |router, (path, kind, text)| {
        router.route(path, get(async move || ([(header::CONTENT_TYPE, kind)], text)))
    });
    with_fallbacks(all, "the dashboard")
}

/// Goes around the guard, so that its refusals have the headers too.
pub(super) fn with_headers(router: Router) -> Router {
    router.layer(map_response(async |mut response: Response| {
        for (name, value) in [
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "no-referrer"),
            (header::CACHE_CONTROL, "no-store"),
        ] {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        response
    }))
}

impl Visitor {
    fn namespace(&self) -> &str {
        self.namespaces.first().map_or("", String::as_str)
    }

    /// The decision, if someone with its verb could store it now.
    fn offer(&self, revision: &Revision, action: Action) -> Result<Decision, String> {
        let wish = Decision::wish(action, revision.status.step.filter(|_| action == Action::ConfirmStep), None);
        match wish.sign(revision, &self.user, Timestamp::now()) {
            Ok(Some(_)) => Ok(wish),
            Ok(None) => Err("you have approved it".into()),
            Err(refusal) => Err(refusal.to_string()),
        }
    }
}

async fn overview(Extension(dashboard): Shared) -> Result<Json<Value>, Problem> {
    let summary = |object: &Value| {
        let revision = Revision::read(object).ok()?;
        let (spec, status) = (&revision.spec, &revision.status);
        Some(json!({
            "namespace": object["metadata"]["namespace"], "name": revision.meta.name, "workload": spec.workload.handle().spelled(),
            "number": spec.number, "images": spec.images(), "requestedBy": spec.requested_by, "created": revision.meta.created,
            "phase": status.phase, "message": status.message, "weight": status.weight, "isWaiting": status.is_waiting(),
            "isFinished": revision.is_finished(), "isMine": status.waiting_for.is_some_and(|gate| dashboard.offer(&revision, gate).is_ok()),
        }))
    };
    dashboard.require("list", dashboard.namespace(), None, "listing revisions").await?;
    let cluster = &dashboard.cluster;
    let mut items = cluster
        .gather(Kind::Revision, dashboard.namespace(), ListParams::default(), summary)
        .await
        .map_err(|error| dashboard.failed(error))?;
    items.sort_by(|one, other| other["created"].text().cmp(one["created"].text()));
    let mut finished = 0..;
    items.retain(|item| item["isFinished"] == false || finished.next() < Some(MOST_FINISHED));
    let mut rights = BTreeMap::new();
    for item in items.iter_mut().filter(|item| item["isMine"] == true) {
        let namespace = item["namespace"].text().to_owned();
        if !rights.contains_key(&namespace) {
            rights.insert(namespace.clone(), dashboard.may("approve", &namespace, None).await?);
        }
        item.put(&["isMine"], rights.get(&namespace) == Some(&true));
    }
    Ok(Json(json!({"user": dashboard.user.username, "namespace": dashboard.namespace(), "items": items})))
}

/// Says only that something has changed. The page then reads what it shows.
async fn changes(Extension(dashboard): Shared) -> impl IntoResponse {
    let changes = dashboard.cluster.watch_metadata(Kind::Revision, dashboard.namespace(), "", "");
    Sse::new(changes.map(|_| Ok::<_, Infallible>(Event::default().data("changed")))).keep_alive(KeepAlive::default())
}

async fn detail(
    Extension(dashboard): Shared,
    Path([namespace, name]): Path<[String; 2]>,
) -> Result<Json<Value>, Problem> {
    dashboard.require("get", &namespace, Some(&name), "reading a revision").await?;
    let cluster = &dashboard.cluster;
    let object =
        cluster.get(Place::new(Kind::Revision, &namespace, &name)).await.map_err(|error| dashboard.failed(error))?;
    let object = object.ok_or_else(|| {
        Problem::new(404, format!("there is no revision {name} in {namespace}; it may have been pruned"))
    })?;
    let revision =
        Revision::read(&object).map_err(|error| Problem::new(500, format!("cannot read the revision: {error}")))?;
    let (spec, status, workload) = (&revision.spec, &revision.status, revision.spec.workload.handle());
    let is_rejected = status.phase == Phase::Failed && {
        let stored = cluster.get(Place::new(workload.kind, &namespace, &workload.name)).await;
        revision.check_current(&stored.ok().flatten().unwrap_or_default()).is_ok()
    };
    let may_decide = dashboard.may("approve", &namespace, None).await?;
    let others = [
        revision.pause().map_or(Action::Pause, |_| Action::Resume),
        if is_rejected { Action::Retry } else { Action::Rollback },
    ];
    let offers = status
        .waiting_for
        .into_iter()
        .chain(others)
        .filter(|_| may_decide)
        .filter_map(|action| dashboard.offer(&revision, action).ok());
    let barred = if may_decide {
        status.waiting_for.and_then(|gate| dashboard.offer(&revision, gate).err())
    } else {
        (!revision.is_finished())
            .then(|| "you can only watch; deciding needs the ClusterRole rollgate-approver".to_owned())
    };
    let [stable, new] =
        [&spec.stable_template, &spec.template].map(|it| if it.is_null() { Value::Null } else { bare_template(it) });
    Ok(Json(json!({
        "user": dashboard.user.username, "workload": workload.spelled(), "isWaiting": status.is_waiting(), "isFinished": revision.is_finished(),
        "diff": diff::unified(&stable, &new), "stages": stages::of_revision(status), "offers": offers.collect::<Vec<_>>(), "barred": barred,
        "next": view::next_command(&revision, &format!("{} -n {namespace}", workload.spelled()), is_rejected),
        "revision": presented(object),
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

async fn decide(
    Extension(dashboard): Shared,
    Path([namespace, name]): Path<[String; 2]>,
    body: Body,
) -> Result<Json<Value>, Problem> {
    let click: Click = serde_json::from_slice(&body::read(body, LARGEST_BODY).await?.bytes)
        .map_err(|error| Problem::new(400, error.to_string()))?;
    let wish = Decision::wish(click.action, click.step, click.reason.filter(|reason| !reason.trim().is_empty()));
    dashboard.decide(&namespace, &name, &click.uid, &wish).await?;
    Ok(Json(json!({})))
}
