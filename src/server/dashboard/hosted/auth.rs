//! The paths under `/auth`: to the provider, back from it, and out.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Router,
    extract::{Query, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Redirect, Response},
    routing::{get, post},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{cookies, notice, provider::Proofs, session::Session, site::Site};
use crate::{
    model::{json::one_line, span::Span},
    server::base::problem::Problem,
};

/// Each sign-in has a cookie of its own, named after its state, so that those of several tabs all finish.
const PENDING: &str = "sign-in-";
const MOST_PENDING: usize = 12;
const TIME_TO_SIGN_IN: Span = Span::seconds(30 * 60);
const LONGEST_PATH: usize = 800;

type Shared = State<Arc<Site>>;
type Parameters = Query<BTreeMap<String, String>>;

#[derive(Serialize, Deserialize)]
struct Pending {
    proofs: Proofs,
    next: String,
    ends: Timestamp,
}

pub(super) fn routes() -> Router<Arc<Site>> {
    Router::new()
        .route("/auth/sign-in", get(sign_in))
        .route("/auth/callback", get(callback))
        .route("/auth/sign-out", post(sign_out))
        .route("/auth/signed-out", get(async |State(site): Shared| notice::signed_out(&site.sign_in_link("/"))))
}

/// A path of this site, or else its first page.
fn own_path(wanted: &str) -> &str {
    let is_plain = wanted.len() <= LONGEST_PATH && wanted.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    let is_page = wanted.starts_with('/') && !wanted.starts_with("//") && !wanted.starts_with("/auth/");
    if is_plain && is_page { wanted } else { "/" }
}

async fn sign_in(State(site): Shared, Query(parameters): Parameters, request: HeaderMap) -> Response {
    let next = own_path(parameters.get("next").map_or("/", String::as_str));
    leave(&site, next, &request).await.unwrap_or_else(|problem| notice::failed(&problem, &site.sign_in_link(next)))
}

async fn leave(site: &Site, next: &str, request: &HeaderMap) -> Result<Response, Problem> {
    let (url, state, proofs) = site.provider.begin(site.callback()).await?;
    let pending = Pending { proofs, next: next.to_owned(), ends: TIME_TO_SIGN_IN.after(Timestamp::now()) };
    let (name, mut reply) = (format!("{PENDING}{state}"), HeaderMap::new());
    // Abandoned ones would pile up until a request's head is too large.
    let earlier: Vec<&str> = cookies::all(request).map(|(name, _)| name).filter(|it| it.starts_with(PENDING)).collect();
    earlier.iter().rev().skip(MOST_PENDING - 1).for_each(|name| cookies::remove(&mut reply, name));
    cookies::set(&mut reply, &name, &site.keyring.current()?.seal.close(&name, &pending)?, TIME_TO_SIGN_IN);
    Ok((reply, Redirect::to(&url)).into_response())
}

async fn callback(State(site): Shared, Query(parameters): Parameters, request: HeaderMap) -> Response {
    let (mut reply, mut next) = (HeaderMap::new(), "/".to_owned());
    let response = match come_back(&site, &parameters, &request, &mut reply, &mut next).await {
        Ok(()) => Redirect::to(&format!("{}{next}", site.url)).into_response(),
        Err(problem) => notice::failed(&problem, &site.sign_in_link(&next)),
    };
    (reply, response).into_response()
}

/// It sets `next` as soon as it knows that, so that another try leads there too.
async fn come_back(
    site: &Site,
    parameters: &BTreeMap<String, String>,
    request: &HeaderMap,
    reply: &mut HeaderMap,
    next: &mut String,
) -> Result<(), Problem> {
    let parameter = |name: &str| parameters.get(name).map_or("", String::as_str);
    let (keys, name) = (site.keyring.current()?, format!("{PENDING}{}", parameter("state")));
    let pending = cookies::get(request, &name).and_then(|sealed| keys.seal.open::<Pending>(&name, sealed));
    let Some(pending) = pending.filter(|pending| Timestamp::now() < pending.ends) else {
        // The back button leads here.
        return Session::read(site, &keys, request).map(drop).ok_or_else(|| {
            Problem::new(400, "this sign-in has been used, has expired, or began in another browser. It needs cookies")
        });
    };
    cookies::remove(reply, &name);
    *next = pending.next;
    if parameter("code").is_empty() {
        let answer = one_line(&format!("{} {}", parameter("error"), parameter("error_description")), 300);
        return Err(Problem::new(403, format!("the provider did not sign you in: {}", answer.trim())));
    }
    let user = site.provider.finish(site.callback(), parameter("code").to_owned(), pending.proofs).await;
    let user = user.inspect_err(|problem| tracing::info!(cause = problem.message, "a sign-in failed"))?;
    let username = user.username.clone();
    Session::begin(site, &*site.keyring.current()?, user, request, reply)?;
    tracing::info!(user = username, "signed in");
    Ok(())
}

/// Removing the cookie would leave a copy of it valid, so this ends all of the person's sessions.
async fn sign_out(State(site): Shared, request: HeaderMap) -> Response {
    let end_all = async {
        let Some(session) = Session::read(&site, &*site.keyring.current()?, &request) else { return Ok(()) };
        site.keyring.sign_out(&session.user.username, Timestamp::now().max(session.began)).await?;
        tracing::info!(user = session.user.username, "signed out");
        Ok(())
    };
    let ended = end_all.await.map(|()| StatusCode::NO_CONTENT).map_err(|problem: Problem| {
        Problem::new(503, format!("this browser is signed out, but your other sessions are not: {}", problem.message))
    });
    let mut reply = HeaderMap::new();
    Session::forget(&request, &mut reply);
    (reply, ended).into_response()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sign_in_leads_only_to_a_page_of_this_site() {
        assert_eq!(own_path("/revisions/shop/web-1?a=b"), "/revisions/shop/web-1?a=b");
        for wanted in
            ["https://a.test", "//a.test", "/\\a.test", "/\t/a.test", "@a.test", ".a.test", "/auth/sign-in", ""]
        {
            assert_eq!(own_path(wanted), "/");
        }
    }
}
