//! Flagger's gates and rollback switches. The open ones are keys of one ConfigMap, which every replica reads.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::payload::Payload;
use crate::{
    cluster::Place,
    effects::Query,
    model::{
        decision::{Action, Decision, User},
        handle::Handle,
        json::{Json, one_line},
        kind::Kind,
        marks, names,
        revision::Revision,
        selector::Selector,
    },
    server::{
        api::{access::for_stranger, state::Api},
        base::{decisions, problem::Problem},
    },
};

/// So that one tenant cannot fill the ConfigMap.
const MOST_OPEN: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Switch {
    Gate,
    Rollback,
}

fn store(api: &Api) -> Place<'_> {
    Place::new(Kind::ConfigMap, &api.flagger.store.0, &api.flagger.store.1)
}

async fn open_switches(api: &Api) -> Result<Value, Problem> {
    let missing =
        || Problem::new(503, format!("ConfigMap {} is gone; upgrade the chart to restore it", store(api).name));
    Ok(for_stranger(api.cluster.get(store(api))).await?.ok_or_else(missing)?["data"].take())
}

impl Switch {
    pub(super) fn name(self) -> &'static str {
        if self == Self::Gate { "gate" } else { "rollback" }
    }

    fn key(self, payload: &Payload) -> String {
        names::flagger_gate(&payload.namespace, &payload.name, self.name())
    }

    pub(super) async fn is_open(self, api: &Api, payload: &Payload) -> Result<bool, Problem> {
        Ok(open_switches(api).await?[self.key(payload)].is_string())
    }

    pub(super) async fn set(self, api: &Api, user: &User, payload: &Payload, opens: bool) -> Result<(), Problem> {
        let (Payload { namespace, name, .. }, key) = (payload, self.key(payload));
        let path = format!("/{}/{}", self.name(), if opens { "open" } else { "close" });
        if opens && self == Self::Rollback {
            api.require_action(user, Action::Rollback, namespace, None).await?;
        } else {
            api.require(user, "approve", namespace, None, &path).await?;
        }
        if opens && let Some(workload) = gated_workload(api, payload).await? {
            return self.decide(api, user, payload, &workload, &path).await;
        }
        let open = open_switches(api).await?;
        if open[&key].is_string() == opens {
            return Ok(());
        }
        let own = open.as_object().into_iter().flatten().filter(|(key, _)| key.starts_with(&format!("{namespace}.")));
        if opens && own.count() >= MOST_OPEN {
            return Err(Problem::new(
                429,
                format!("namespace {namespace} has {MOST_OPEN} open switches, the limit; close some"),
            ));
        }
        let by = one_line(&user.username, 200);
        let record = opens.then(|| json!({"by": by, "at": Timestamp::now()}).to_string());
        api.cluster.merge(store(api), &json!({"data": {key: record}})).await?;
        tracing::info!(namespace, canary = name, by, "{path}");
        let canary =
            json!({"apiVersion": "flagger.app/v1beta1", "kind": "Canary", "namespace": namespace, "name": name});
        api.cluster
            .record_event(
                canary,
                false,
                if opens { "SwitchOpened" } else { "SwitchClosed" },
                &format!("{path} by {by}"),
            )
            .await;
        Ok(())
    }

    async fn decide(
        self,
        api: &Api,
        user: &User,
        payload: &Payload,
        workload: &Handle,
        path: &str,
    ) -> Result<(), Problem> {
        let Payload { namespace, checksum, .. } = payload;
        let query = Query::labelled(Kind::Revision, Selector::label(marks::WORKLOAD, &workload.id()));
        let list = api.cluster.query(namespace, &query).await?;
        let running =
            list["items"].items().iter().filter_map(|it| Revision::read(it).ok()).find(|it| !it.is_finished());
        let conflict = |cause: &str| {
            Problem::new(409, format!("Rollgate gates {}, and {cause}; see `rollgate status`", workload.spelled()))
        };
        let revision = running.ok_or_else(|| conflict("no revision of it runs"))?;
        if !revision.spec.hash.starts_with(checksum) {
            return Err(conflict("its running revision has another checksum"));
        }
        let action = if self == Self::Gate { revision.status.waiting_for } else { Some(Action::Rollback) };
        let action = action.ok_or_else(|| conflict("its revision is not waiting at a gate"))?;
        let step = revision.status.step.filter(|_| action == Action::ConfirmStep);
        let wish = Decision::wish(action, step, Some(format!("through {path}")));
        decisions::store(&api.cluster, Place::new(Kind::Revision, namespace, &revision.meta.name), None, &wish, user)
            .await
            .map(drop)
    }
}

async fn gated_workload(api: &Api, Payload { namespace, name, .. }: &Payload) -> Result<Option<Handle>, Problem> {
    let home = api.cluster.get(Place::new(Kind::Namespace, "", namespace)).await?.unwrap_or_default();
    for kind in Handle::ALL_KINDS {
        let found = api.cluster.get(Place::new(kind, namespace, name)).await?;
        if found.is_some_and(|it| {
            it.label(marks::PLAN).or(it.label(marks::HELD)).or(marks::inherited_plan(&home, kind)).is_some()
        }) {
            return Ok(Some(Handle::new(kind, name)));
        }
    }
    Ok(None)
}
