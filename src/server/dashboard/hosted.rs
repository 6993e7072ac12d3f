//! The dashboard that every replica serves. A person signs in with OpenID Connect, and RBAC decides the rest.

mod auth;
mod cookies;
mod keyring;
mod notice;
mod provider;
mod seal;
mod session;
mod site;

use std::sync::Arc;

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    http::{HeaderMap, Method, header},
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Redirect, Response},
    routing::get,
};
use futures::StreamExt;

use self::session::Session;
pub(crate) use self::{keyring::Keyring, provider::Provider, site::Site};
use super::{
    pages,
    visitor::{Rights, Visitor},
};
use crate::server::base::problem::Problem;

/// The site's keyring must be maintained beside it.
pub(crate) fn router(site: Arc<Site>) -> Router {
    let pages = pages::router().layer(from_fn_with_state(site.clone(), guard));
    // Some load balancers check their backends themselves, and take a redirect for a failure.
    let open = auth::routes().route("/healthz", get("ok")).with_state(site.clone());
    pages::with_headers(open.merge(pages).layer(from_fn_with_state(site, keep_out_other_sites)))
}

/// `SameSite` is not enough, because a sibling host counts as the same site. Under `Referrer-Policy: no-referrer`
/// some browsers send the origin `null`, and then the header that no script can set decides.
fn is_from(origin: &str, headers: &HeaderMap) -> bool {
    match headers.get(header::ORIGIN).filter(|sent| *sent != "null") {
        Some(sent) => sent == origin,
        None => headers.get("sec-fetch-site").is_some_and(|site| site == "same-origin"),
    }
}

async fn keep_out_other_sites(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    if request.method().is_safe() || is_from(&site.url, request.headers()) {
        return next.run(request).await;
    }
    Problem::new(403, format!("only the dashboard's own pages at {} may send this", site.url)).into_response()
}

/// A script or a style sheet, which hold no data. A workload's name can have a dot too, but it comes further down.
fn is_file(path: &str) -> bool {
    path.rfind('/') == Some(0) && path.contains('.')
}

async fn guard(State(site): State<Arc<Site>>, mut request: Request, next: Next) -> Response {
    let path = request.uri().path();
    if is_file(path) {
        return next.run(request).await;
    }
    let is_page = !path.starts_with("/api/") && matches!(*request.method(), Method::GET | Method::HEAD);
    let session = match site.keyring.current().map(|keys| Session::read(&site, &keys, request.headers())) {
        Ok(Some(session)) => session,
        _ if is_page => {
            let wanted = request.uri().path_and_query().map_or("/", |wanted| wanted.as_str());
            return Redirect::to(&site.sign_in_link(wanted)).into_response();
        }
        Ok(None) => return Problem::new(401, "you are not signed in; reload the page to sign in").into_response(),
        Err(problem) => return problem.into_response(),
    };
    request.extensions_mut().insert(Visitor {
        cluster: site.cluster.clone(),
        user: session.user.clone(),
        rights: Rights::Reviewed,
        namespaces: site.namespaces.clone(),
    });
    let response = next.run(request).await;
    if response.headers().get(header::CONTENT_TYPE).is_none_or(|kind| kind != "text/event-stream") {
        return response;
    }
    response.map(|events| Body::from_stream(events.into_data_stream().take_until(session.end(site))))
}
