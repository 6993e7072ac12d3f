//! Who calls, and what they may do. The caller's own token decides: one of Kubernetes, or of a listed issuer.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::FromRequestParts,
    http::{header, request::Parts},
};
use tokio::sync::Semaphore;

use super::{issuers::Issuers, state::Api};
use crate::{
    cluster,
    model::decision::{Refusal, User},
    server::base::problem::Problem,
};

const LONGEST_QUEUE: Duration = Duration::from_secs(5);

/// Makes a call for somebody who has proved nothing yet. Few run at once, so that a flood does not pass on to the API server.
pub(super) async fn for_stranger<T>(call: impl Future<Output = cluster::Result<T>>) -> Result<T, Problem> {
    static TURNS: Semaphore = Semaphore::const_new(4);
    let turn = tokio::time::timeout(LONGEST_QUEUE, TURNS.acquire()).await;
    let _turn =
        turn.map_err(|_| Problem::new(429, "too many tokens are being checked; try again, or use the command line"))?;
    Ok(call.await?)
}

pub(super) struct Caller(pub User);

impl FromRequestParts<Arc<Api>> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Problem> {
        let credentials =
            parts.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let token =
            credentials.filter(|(scheme, token)| scheme.eq_ignore_ascii_case("bearer") && !token.trim().is_empty());
        let (_, token) = token
            .ok_or_else(|| Problem::new(401, "send a Kubernetes token in the header Authorization: Bearer TOKEN"))?;
        if let Some(issuers) = parts.extensions.get::<Arc<Issuers>>()
            && let Some(user) = issuers.identify(token.trim()).await?
        {
            return Ok(Self(user));
        }
        let user = for_stranger(api.cluster.authenticate(token.trim())).await?;
        user.map(Self).ok_or_else(|| {
            Problem::new(401, "the cluster does not accept this token; `kubectl create token` makes one")
        })
    }
}

impl Api {
    pub(super) fn serves(&self, namespace: &str) -> bool {
        let is_watched = self.namespaces.is_empty() || self.namespaces.iter().any(|served| served == namespace);
        is_watched && !self.cluster.excludes(namespace)
    }

    pub(super) async fn require(
        &self,
        user: &User,
        verb: &str,
        namespace: &str,
        name: Option<&str>,
        deed: &str,
    ) -> Result<(), Problem> {
        if !self.cluster.may(user, verb, namespace, name).await? {
            return Err(Refusal::lacks(user, verb, namespace, deed).into());
        }
        if self.cluster.excludes(namespace) {
            return Err(Problem::new(404, format!("namespace {namespace} is in the chart's excludedNamespaces")));
        }
        if !self.serves(namespace) {
            return Err(Problem::new(
                404,
                format!("this installation serves only the namespaces {}; name one", self.namespaces.join(", ")),
            ));
        }
        Ok(())
    }
}
