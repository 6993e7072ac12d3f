//! `GET /ca.crt`. It is public, so it answers from memory.

use std::sync::Arc;

use axum::{Extension, http::header, response::IntoResponse};

use crate::{certs::Serving, server::base::problem::Problem};

pub(super) const PEM: &str = "application/x-pem-file";

pub(super) async fn show(serving: Option<Extension<Arc<Serving>>>) -> Result<impl IntoResponse, Problem> {
    let bundle = serving.map(|serving| serving.authorities()).filter(|bundle| !bundle.is_empty());
    let bundle =
        bundle.ok_or_else(|| Problem::new(503, "there is no certificate authority yet; see Rollgate's log"))?;
    Ok(([(header::CONTENT_TYPE, PEM), (header::CACHE_CONTROL, "no-cache")], bundle))
}
