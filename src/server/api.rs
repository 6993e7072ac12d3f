//! The HTTP API: revisions and decisions, callbacks, and Flagger's endpoints.

mod access;
mod authorities;
mod callback;
mod diff;
pub mod flagger;
pub(crate) mod issuers;
mod listing;
pub mod openapi;
mod outcomes;
mod revisions;
mod rights;
mod state;
mod wish;
mod workloads;

use std::sync::Arc;

use axum::{Router, extract::State, middleware::map_response_with_state, response::Response};

use self::state::{Api, Flagger};
use super::base::problem::with_fallbacks;
use crate::cluster::Cluster;

pub fn router(cluster: Cluster, namespaces: Vec<String>, flagger: Flagger) -> Router {
    let api = Arc::new(Api { cluster, namespaces, flagger });
    let routes =
        openapi::routes().merge(if api.flagger.namespaces.is_empty() { Router::new() } else { flagger::routes() });
    let serves = "GET /api/v1/revisions, GET /api/v1/namespaces/NS/revisions/NAME, GET /api/v1/namespaces/NS/deployments/NAME, daemonsets/NAME or statefulsets/NAME, POST to those with /ACTION, a revision's /diff, GET /api/v1/namespaces/NS/outcomes, callbacks, /ca.crt, /api/v1/openapi.json, and with flagger.namespaces the endpoints of Flagger";
    with_fallbacks(routes.with_state(api.clone()), serves).layer(map_response_with_state(api, count))
}

async fn count(State(api): State<Arc<Api>>, response: Response) -> Response {
    api.cluster.metrics.count_api_response(response.status().as_u16());
    response
}
