//! Who looks at the pages, and the only way from them to the cluster.

use serde_json::Value;

use crate::{
    cluster::{self, Cluster, Place},
    model::{
        decision::{Decision, Refusal, User},
        kind::Kind,
    },
    server::base::{decisions, problem::Problem},
};

/// A guard puts one into the extensions of each request for data.
#[derive(Clone)]
pub(super) struct Visitor {
    pub cluster: Cluster,
    pub user: User,
    pub rights: Rights,
    /// Those that the pages may show. Empty for all.
    pub namespaces: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rights {
    /// The client has the visitor's own credentials.
    Own,
    /// The client is Rollgate's, so each read and each decision needs a SubjectAccessReview first.
    Reviewed,
}

impl Visitor {
    pub async fn may(&self, verb: &str, namespace: &str, name: Option<&str>) -> Result<bool, Problem> {
        let answer = match self.rights {
            Rights::Own => self.cluster.may_i(verb, namespace).await,
            Rights::Reviewed => self.cluster.may(&self.user, verb, namespace, name).await,
        };
        answer.map_err(|error| self.failed(error))
    }

    pub async fn require(&self, verb: &str, namespace: &str, name: Option<&str>, deed: &str) -> Result<(), Problem> {
        if self.rights == Rights::Own || self.may(verb, namespace, name).await? {
            return Ok(());
        }
        Err(Refusal::lacks(&self.user, verb, namespace, deed).into())
    }

    pub async fn decide(&self, namespace: &str, name: &str, uid: &str, wish: &Decision) -> Result<Value, Problem> {
        let place = Place::new(Kind::Revision, namespace, name);
        self.require(wish.action.verb(), namespace, Some(name), &wish.action.to_string()).await?;
        match self.rights {
            Rights::Own => self.cluster.decide(place, uid, wish).await.map_err(|error| self.failed(error)),
            Rights::Reviewed => decisions::store(&self.cluster, place, Some(uid), wish, &self.user).await,
        }
    }

    /// People see the API server's reason only for calls that are their own.
    pub fn failed(&self, error: cluster::Error) -> Problem {
        match self.rights {
            Rights::Own => Problem::new(error.code().filter(|code| *code != 401).unwrap_or(502), error.explained()),
            Rights::Reviewed => error.into(),
        }
    }
}
