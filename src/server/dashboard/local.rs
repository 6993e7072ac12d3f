//! `rollgate dashboard`. It acts with the rights of whoever started it, so only that person's browser may reach it.

use std::sync::Arc;

use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, header},
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
};

use super::{
    pages,
    visitor::{Rights, Visitor},
};
use crate::{
    cluster::Cluster,
    model::{decision::User, hash::text_hash},
    server::base::problem::Problem,
};

pub struct Dashboard {
    pub cluster: Cluster,
    pub user: User,
    /// Empty for all.
    pub namespace: String,
    pub token: String,
}

pub fn router(dashboard: Dashboard) -> Router {
    pages::with_headers(pages::router().layer(from_fn_with_state(Arc::new(dashboard), guard)))
}

/// The Host check stops a page whose name is made to resolve to loopback. Any port passes, for the sake of tunnels.
fn objection(dashboard: &Dashboard, path: &str, headers: &HeaderMap) -> Option<Problem> {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let host = text(header::HOST).unwrap_or_default();
    let is_local = host
        .parse::<http::uri::Authority>()
        .is_ok_and(|it| ["127.0.0.1", "localhost"].contains(&it.host()) && !host.contains('@'));
    let token = text(header::AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer ")).unwrap_or_default();
    if !is_local || text(header::ORIGIN).is_some_and(|origin| origin != format!("http://{host}")) {
        return Some(Problem::new(403, "only the dashboard's own page on 127.0.0.1 may call it"));
    }
    // Comparing hashes gives away nothing by its timing.
    let is_known = text_hash(token, 64) == text_hash(&dashboard.token, 64);
    (path.starts_with("/api/") && !is_known)
        .then(|| Problem::new(401, "open the link that `rollgate dashboard` printed; it is new at each start"))
}

async fn guard(State(dashboard): State<Arc<Dashboard>>, mut request: Request, next: Next) -> Response {
    if let Some(problem) = objection(&dashboard, request.uri().path(), request.headers()) {
        let mut response = problem.into_response();
        // By this the page knows that there is no sign-in to offer.
        if let Some(challenge) = response.headers_mut().get_mut(header::WWW_AUTHENTICATE) {
            *challenge = HeaderValue::from_static("Bearer realm=\"link\"");
        }
        return response;
    }
    request.extensions_mut().insert(Visitor {
        cluster: dashboard.cluster.clone(),
        user: dashboard.user.clone(),
        rights: Rights::Own,
        namespaces: Some(dashboard.namespace.clone()).into_iter().filter(|it| !it.is_empty()).collect(),
    });
    next.run(request).await
}
