//! One request of a visitor: their rights, the objects that they may read, and their decisions.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use axum::{extract::FromRequestParts, http::request::Parts};
use kube::api::ListParams;
use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Rights, Visitor, memo::Memo, mirror::Mirrors};
use crate::{
    cluster::{self, Place},
    model::{
        decision::{Action, Decision, Refusal, User},
        handle::Handle,
        hash::text_hash,
        json::{Json, one_line, to_text},
        kind::Kind,
        marks,
        names::is_object_name,
        revision::Revision,
    },
    server::base::{decisions, problem::Problem},
};

/// How long the answer about a right to read is used. A decision always gets a new one.
pub(super) const RECENT: Duration = Duration::from_secs(15);
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
const REVIEWS_AT_ONCE: usize = 16;
/// Each can have a few megabytes in memory.
const READERS_AT_ONCE: usize = 6;
/// The default history fits into one page.
const REVISIONS_AT_ONCE: u32 = 12;

/// Each Namespace's plan label.
pub(super) type Plans = BTreeMap<String, BTreeMap<Kind, String>>;

/// What all visits of one router share. They all have the same client.
pub(crate) struct Shared {
    reviews: Memo<bool>,
    reviewers: Semaphore,
    readers: Arc<Semaphore>,
    pub(super) plans: Memo<Arc<Plans>>,
    pub(super) mirrors: Mirrors,
}

impl Default for Shared {
    fn default() -> Self {
        let (reviewers, readers) = (Semaphore::new(REVIEWS_AT_ONCE), Arc::new(Semaphore::new(READERS_AT_ONCE)));
        Self { reviews: Memo::default(), reviewers, readers, plans: Memo::default(), mirrors: Mirrors::default() }
    }
}

pub(crate) struct Visit {
    pub(super) visitor: Visitor,
    pub(super) shared: Arc<Shared>,
    /// Stands for the name, the groups and all else that a review is told.
    identity: String,
}

impl FromRequestParts<Arc<Shared>> for Visit {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, shared: &Arc<Shared>) -> Result<Self, Problem> {
        let visitor: Visitor = parts.extensions.remove().ok_or_else(|| Problem::new(401, "nobody is signed in"))?;
        Ok(Self { identity: text_hash(&to_text(&visitor.user), 32), visitor, shared: shared.clone() })
    }
}

impl Visit {
    pub fn user(&self) -> &User {
        &self.visitor.user
    }

    pub fn is_hosted(&self) -> bool {
        self.visitor.rights == Rights::Reviewed
    }

    /// To be held while whole objects are in memory.
    pub async fn turn(&self) -> Result<OwnedSemaphorePermit, Problem> {
        let turn = tokio::time::timeout(PATIENCE, self.shared.readers.clone().acquire_owned()).await;
        turn.ok().and_then(Result::ok).ok_or_else(|| Problem::new(503, "the dashboard is busy; try again in a moment"))
    }

    /// Whether the pages may show this namespace at all.
    pub(super) fn admit(&self, namespace: &str) -> Result<(), Problem> {
        let Visitor { cluster, namespaces, .. } = &self.visitor;
        let cause = match () {
            () if !is_object_name(namespace) => {
                return Err(Problem::new(400, format!("{:?} is not the name of a namespace", one_line(namespace, 70))));
            }
            () if cluster.excludes(namespace) => "it is in the chart's excludedNamespaces",
            () if namespaces.is_empty() || namespaces.iter().any(|it| it == namespace) => return Ok(()),
            () if self.is_hosted() => "it is not in the chart's watchNamespaces",
            () => "it was started with -n for another one; start `rollgate dashboard` without -n",
        };
        Err(Problem::new(404, format!("this dashboard does not show namespace {namespace}, because {cause}")))
    }

    async fn review(&self, verb: &str, place: Place<'_>) -> Result<bool, Problem> {
        let (Visitor { cluster, user, rights, .. }, name) =
            (&self.visitor, Some(place.name).filter(|it| !it.is_empty()));
        let answer = match rights {
            Rights::Own => cluster.may_i_on(verb, place.kind, place.namespace, name).await,
            Rights::Reviewed => cluster.may_on(user, verb, place.kind, place.namespace, name).await,
        };
        answer.map_err(|error| self.failed(error))
    }

    /// An empty namespace or name means all of them.
    pub async fn may(&self, verb: &str, place: Place<'_>) -> Result<bool, Problem> {
        self.might(verb, place, RECENT).await
    }

    /// The same, by an answer of up to this age.
    pub(super) async fn might(&self, verb: &str, place: Place<'_>, age: Duration) -> Result<bool, Problem> {
        let question = to_text(&(&self.identity, verb, place.kind.plural(), place.namespace, place.name));
        let ask = async {
            let _turn = self.shared.reviewers.acquire().await;
            self.review(verb, place).await
        };
        self.shared.reviews.recall(&question, age, ask).await
    }

    pub async fn may_decide(&self, action: Action, place: Place<'_>) -> Result<bool, Problem> {
        for verb in action.verbs() {
            if self.may(verb, place).await? {
                // With their own client, people store the decision themselves.
                return Ok(self.is_hosted() || self.may("patch", place).await?);
            }
        }
        Ok(false)
    }

    pub async fn require(&self, verb: &str, place: Place<'_>) -> Result<(), Problem> {
        self.admit(place.namespace)?;
        if self.may(verb, place).await? {
            return Ok(());
        }
        let (who, what, namespace) = (one_line(&self.user().username, 200), place.kind.plural(), place.namespace);
        let role = if place.kind == Kind::ConfigMap { "view" } else { "rollgate-viewer or rollgate-approver" };
        let cure = format!("ask for a RoleBinding to the ClusterRole {role} there");
        Err(Problem::new(403, format!("{who} may not {verb} {what} in namespace {namespace}; {cure}")))
    }

    pub async fn get(&self, place: Place<'_>) -> Result<Option<Value>, Problem> {
        if place.kind == Kind::Secret || !is_object_name(place.name) {
            return Err(Problem::new(400, format!("the dashboard cannot show {:?}", one_line(place.name, 70))));
        }
        self.require("get", place).await?;
        self.visitor.cluster.get(place).await.map_err(|error| self.failed(error))
    }

    /// What `keep` makes of each revision of a workload. Few are in memory at once.
    pub async fn history<T>(
        &self,
        namespace: &str,
        workload: &Handle,
        keep: impl Fn(Revision) -> T,
    ) -> Result<Vec<T>, Problem> {
        self.require("list", Place::new(Kind::Revision, namespace, "")).await?;
        let labels = format!("{}={}", marks::WORKLOAD, workload.id());
        let (mut params, mut kept) = (ListParams::default().labels(&labels).limit(REVISIONS_AT_ONCE), Vec::new());
        loop {
            let page = self.visitor.cluster.list(Kind::Revision, namespace, &params).await;
            let page = page.map_err(|error| self.failed(error))?;
            let revisions = page["items"].items().iter().filter_map(|object| Revision::read(object).ok());
            kept.extend(revisions.filter(|it| it.spec.workload.handle() == *workload).map(&keep));
            match page["metadata"]["continue"].text() {
                "" => return Ok(kept),
                token => params.continue_token = Some(token.to_owned()),
            }
        }
    }

    pub async fn decide(&self, namespace: &str, name: &str, uid: &str, wish: &Decision) -> Result<(), Problem> {
        self.admit(namespace)?;
        let (Visitor { cluster, user, .. }, place) = (&self.visitor, Place::new(Kind::Revision, namespace, name));
        if !self.is_hosted() {
            return cluster.decide(place, uid, wish).await.map(drop).map_err(|error| self.failed(error));
        }
        for verb in wish.action.verbs() {
            if self.review(verb, place).await? {
                return decisions::store(cluster, place, Some(uid), wish, user).await.map(drop);
            }
        }
        Err(Refusal::may_not_decide(user, wish.action, namespace).into())
    }

    /// People see the API server's reason only for calls that are their own.
    pub(super) fn failed(&self, error: cluster::Error) -> Problem {
        match self.visitor.rights {
            Rights::Own => Problem::new(error.code().filter(|code| *code != 401).unwrap_or(502), error.explained()),
            Rights::Reviewed => error.into(),
        }
    }
}
