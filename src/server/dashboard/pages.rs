//! The dashboard's files and their data. All data is under `/api/`.

mod changes;
mod checks;
mod feed;
mod gate;
mod offers;
mod overview;
mod revision;
mod timeline;
mod workload;

use std::sync::Arc;

use axum::{
    Json, Router,
    http::{HeaderValue, header},
    middleware::map_response,
    response::{Html, Response},
    routing::get,
};
use serde_json::json;

use super::visitor::visit::{Shared, Visit};
use crate::server::base::problem::with_fallbacks;

/// They all get the same file, whose script reads the address.
const PAGES: [&str; 4] = [
    "/",
    "/revisions/{namespace}/{name}",
    "/workloads/{namespace}/{plural}/{name}",
    "/workloads/{namespace}/{plural}/{name}/changes/{hash}",
];
const SCRIPTS: [(&str, &str); 9] = [
    ("/app.js", include_str!("app.js")),
    ("/charts.js", include_str!("charts.js")),
    ("/dialog.js", include_str!("dialog.js")),
    ("/elements.js", include_str!("elements.js")),
    ("/evidence.js", include_str!("evidence.js")),
    ("/overview.js", include_str!("overview.js")),
    ("/revision.js", include_str!("revision.js")),
    ("/server.js", include_str!("server.js")),
    ("/workload.js", include_str!("workload.js")),
];
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

/// It needs a guard around it.
pub(super) fn router() -> Router {
    let visitor = async |visit: Visit| Json(json!({"user": visit.user().username, "isHosted": visit.is_hosted()}));
    let mut router = Router::new()
        .route("/api/visitor", get(visitor))
        .route("/api/workloads", get(overview::show))
        .route("/api/workloads/{namespace}/{plural}/{name}", get(workload::show))
        .route("/api/workloads/{namespace}/{plural}/{name}/pulse", get(workload::pulse))
        .route("/api/revisions/{namespace}/{name}", get(revision::show).post(revision::decide))
        .route("/api/revisions", get(feed::running))
        .route("/api/changes", get(feed::changes))
        .route("/style.css", get(async || ([(header::CONTENT_TYPE, "text/css")], include_str!("style.css"))));
    for path in PAGES {
        router = router.route(path, get(async || Html(include_str!("index.html"))));
    }
    for (path, text) in SCRIPTS {
        router = router.route(path, get(async move || ([(header::CONTENT_TYPE, "text/javascript")], text)));
    }
    with_fallbacks(router.with_state(Arc::new(Shared::default())), "the dashboard")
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
