//! Finds protection that a plan asks for and a workload does not get, for `doctor` and `status`.

use serde_json::Value;

use super::{Session, inventory};
use crate::{
    cluster::{Place, Result},
    effects::Query,
    model::{
        config_scope::{self, ConfigScope},
        doubts,
        handle::Handle,
        json::Json,
        kind::Kind,
        marks::{self, GATED, PLAN},
        validate::read_plan_object,
    },
    workloads::{config, workload::Workload},
};

/// Where the server may copy ConfigMaps and Secrets.
pub struct Scopes {
    pub config_maps: ConfigScope,
    pub secrets: ConfigScope,
}

/// The warnings for a workload's next change. A plan that the caller may not read has none.
pub async fn of_workload(session: &Session, workload: &Workload) -> Vec<String> {
    let Ok(Some(plan)) = plan_of(session, workload, &namespace(session).await).await else {
        return Vec::new();
    };
    let condition = &plan["status"]["conditions"][0];
    let gap = condition["message"].text().split(". ").next().filter(|_| condition["reason"] == "ConfigNotGated");
    match read_plan_object(&plan) {
        Ok(spec) => {
            let doubts = doubts::with_overrides(&spec, &workload.vars);
            gap.map(str::to_owned).into_iter().chain(doubts).chain(doubts::of_kind(&spec, &workload.handle)).collect()
        }
        Err(faults) => vec![format!("{} is invalid: {faults}", title(&plan))],
    }
}

pub fn title(plan: &Value) -> String {
    format!("{} {}", plan["kind"].text(), plan["metadata"]["name"].text())
}

/// Null if the caller may not read it.
async fn namespace(session: &Session) -> Value {
    session.cluster.get(Place::new(Kind::Namespace, "", &session.namespace)).await.ok().flatten().unwrap_or_default()
}

async fn plan_of(session: &Session, workload: &Workload, namespace: &Value) -> Result<Option<Value>> {
    let inherited = marks::inherited_plan(namespace, workload.handle.kind);
    let Some(name) = workload.meta.label(PLAN).or(inherited).filter(|name| !name.is_empty()) else { return Ok(None) };
    for &kind in Kind::of_plan(inherited.is_some(), marks::allowed_plans(namespace).any(|it| it == name)) {
        if let Some(plan) = session.cluster.get(Place::new(kind, &session.namespace, name)).await? {
            return Ok(Some(plan));
        }
    }
    Ok(None)
}

/// The plans that gate one workload, or any in the namespace, each with the workloads that it gates.
pub async fn plans_in_use(session: &Session, only: Option<&Handle>) -> Result<Vec<(Value, Vec<Workload>)>> {
    let (namespace, mut found) = (namespace(session).await, Vec::<(Value, Vec<Workload>)>::new());
    for kind in Handle::ALL_KINDS.into_iter().filter(|kind| only.is_none_or(|only| only.kind == *kind)) {
        let query = only.map_or(Query::all(kind), |only| Query::named(kind, &only.name));
        let list = inventory::unless_denied(kind, session.cluster.query(&session.namespace, &query).await)?;
        for object in list["items"].items() {
            let workload = Workload::read(kind, object);
            let name = workload.meta.label(PLAN).or(marks::inherited_plan(&namespace, kind));
            match found.iter_mut().find(|(plan, _)| plan["metadata"]["name"].as_str() == name) {
                Some((_, users)) => users.push(workload),
                None => found.extend(plan_of(session, &workload, &namespace).await?.map(|it| (it, vec![workload]))),
            }
        }
    }
    Ok(found)
}

/// What `gateConfig` leaves open. Without the server's `scopes`, only the plan's status can tell.
pub async fn open_config(
    session: &Session,
    plan: &Value,
    users: &[Workload],
    scopes: Option<&Scopes>,
) -> Option<String> {
    let namespace = &session.namespace;
    let is_reported =
        plan["kind"] == Kind::Plan.name() && plan["status"]["conditions"][0]["reason"] == "ConfigNotGated";
    match scopes {
        _ if plan["spec"]["gateConfig"] != true => None,
        _ if scopes.map_or(is_reported, |it| !it.config_maps.covers(namespace)) => {
            Some(config_scope::is_off_in(namespace))
        }
        Some(scopes) if !scopes.secrets.covers(namespace) => {
            let name = gated_secret(session, users).await?;
            Some(format!(
                "Secret {name} has the label {GATED}=true, but its edits reach the pods unapproved; add {namespace} to the chart's secretSnapshots.namespaces"
            ))
        }
        _ => None,
    }
}

async fn gated_secret(session: &Session, users: &[Workload]) -> Option<String> {
    for source in
        users.iter().flat_map(|it| config::sources(&it.template).into_keys()).filter(|it| it.kind == Kind::Secret)
    {
        let found = session.cluster.get(Place::new(Kind::Secret, &session.namespace, &source.name)).await;
        if found.ok().flatten().is_some_and(|secret| secret.label(GATED) == Some("true")) {
            return Some(source.name);
        }
    }
    None
}
