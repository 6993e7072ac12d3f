//! The admission endpoint: unwraps a review, and answers the handler's questions.

use std::{sync::Arc, time::Instant};

use axum::{Json, Router, body::Body, extract::State, routing::post};
use jiff::Timestamp;
use serde_json::Value;

use super::base::{
    body,
    problem::{Problem, with_fallbacks},
};
use crate::{
    admission::{self, Admitted, Answers, Halt, Hook, Question, Request, wire::Review},
    cluster::{self, Cluster, Place, version_of},
    effects::Query,
    model::{
        config_scope::ConfigScope, custom_router::CustomRouter, decision::Refusal, handle::Handle, hold::Hold,
        links::Links,
    },
    view::snapshot::own_part,
};

/// A review holds two objects, and the API server takes at most 3 MiB for each.
const LARGEST_REVIEW: usize = 16 << 20;

struct Webhook {
    cluster: Cluster,
    own_username: String,
    custom_routers: Value,
    config_scope: Option<ConfigScope>,
    links: Option<Links>,
}

enum Failure {
    Denied(Refusal),
    LookUp(cluster::Error),
}

impl From<cluster::Error> for Failure {
    fn from(error: cluster::Error) -> Self {
        Self::LookUp(error)
    }
}

pub fn router(cluster: Cluster, own_username: String, custom_routers: &[CustomRouter]) -> Router {
    scoped_router(cluster, own_username, custom_routers, None, None)
}

/// With a scope, a plan gets a warning where its `gateConfig` has no effect.
pub(crate) fn scoped_router(
    cluster: Cluster,
    own_username: String,
    custom_routers: &[CustomRouter],
    config_scope: Option<ConfigScope>,
    links: Option<Links>,
) -> Router {
    let custom_routers = custom_routers.iter().map(|router| router.kind.as_str()).collect();
    let routes = Hook::ALL.into_iter().fold(Router::new(), |router, (hook, name)| {
        router.route(&format!("/admit/{name}"), post(move |State(webhook), body| admit(webhook, hook, name, body)))
    });
    with_fallbacks(
        routes.with_state(Arc::new(Webhook { cluster, own_username, custom_routers, config_scope, links })),
        "POST /admit/HOOK, for the API server",
    )
}

async fn admit(webhook: Arc<Webhook>, hook: Hook, name: &'static str, body: Body) -> Result<Json<Value>, Problem> {
    let began = Instant::now();
    let received = body::read(body, LARGEST_REVIEW).await?;
    let review = Review::read_for(hook, &received.bytes).map_err(|error| Problem::new(400, error.to_string()))?;
    let (result, response) = match judge(&webhook, hook, &review).await {
        Ok(mut admitted) => {
            let gates_config = hook == Hook::Plan && review.object["spec"]["gateConfig"] == true;
            let scope = webhook.config_scope.as_ref().filter(|_| gates_config);
            admitted.warnings.extend(scope.and_then(|scope| scope.shortfall(&review.namespace)));
            admitted
                .warnings
                .extend(webhook.links.as_ref().and_then(|links| link_to_change(links, &review, &admitted)));
            ("allowed", Ok(review.allow(&admitted)))
        }
        Err(Failure::Denied(refusal)) => ("denied", Ok(review.deny(refusal.code(), &refusal.to_string()))),
        // A denial is final. A failed call leaves it to the entry's failurePolicy, just as an outage does.
        Err(Failure::LookUp(error)) if hook.may_fail_open() => ("error", Err(Problem::from(error))),
        Err(Failure::LookUp(error)) => {
            let Problem { code, message } = error.into();
            ("error", Ok(review.deny(code, &message)))
        }
    };
    webhook.cluster.metrics.time_admission(name, result, began.elapsed());
    response.map(Json)
}

/// Follows the warning that a change is held.
fn link_to_change(links: &Links, review: &Review, admitted: &Admitted) -> Option<String> {
    let is_warned = !admitted.warnings.is_empty() && Handle::knows(admitted.object["kind"].as_str()?);
    is_warned.then(|| Hold::read(&admitted.object))?.filter(|hold| hold.pending != hold.stable)?;
    let hash = own_part(&admitted.object["spec"]["template"]);
    Some(format!("Follow it at {}", links.change(&review.namespace, &Handle::of(&admitted.object), &hash)))
}

async fn judge(webhook: &Webhook, hook: Hook, review: &Review) -> Result<Admitted, Failure> {
    let (cluster, user) = (&webhook.cluster, &review.user_info);
    let namespace = if hook == Hook::Namespace {
        review.object["metadata"]["name"].as_str().unwrap_or_default()
    } else {
        &review.namespace
    };
    let own = user.username == webhook.own_username;
    let request =
        Request { hook, namespace, object: &review.object, old: &review.old_object, user, own, now: Timestamp::now() };
    let mut answers = Answers::new();
    loop {
        let question = match admission::review(request, &answers) {
            Ok(admitted) => return Ok(admitted),
            Err(Halt::Deny(refusal)) => return Err(Failure::Denied(refusal)),
            Err(Halt::Ask(question)) => question,
        };
        let answer = match &question {
            Question::May { verb, revision } => cluster.may(user, verb, namespace, revision.as_deref()).await?.into(),
            Question::Read { kind, name } => cluster.get(Place::new(*kind, namespace, name)).await?.unwrap_or_default(),
            Question::List { kind, labels } => {
                cluster.query(namespace, &Query::labelled(*kind, labels.clone())).await?
            }
            Question::CustomRouters => webhook.custom_routers.clone(),
            Question::Version { kind, name } => {
                let list = cluster.query(namespace, &Query::named(*kind, name)).await;
                list.map_or(Value::Null, |list| version_of(&list).into())
            }
        };
        answers.insert(question, answer);
    }
}
