//! The workloads of a namespace: those of the kinds that Rollgate can gate, and the others.

use kube::api::ListParams;
use serde_json::Value;

use super::{Session, output::complain};
use crate::{
    cluster::{Error, Place, Result},
    model::{handle::Handle, json::Json, kind::Kind, marks, workload_kind::WorkloadKind},
};

/// The API version, the kind and the plural of what runs pods, and is never held.
const UNGATED: [(&str, &str, &str); 5] = [
    ("batch/v1", "CronJob", "cronjobs"),
    ("batch/v1", "Job", "jobs"),
    ("apps/v1", "ReplicaSet", "replicasets"),
    ("v1", "Pod", "pods"),
    ("argoproj.io/v1alpha1", "Rollout", "rollouts"),
];

/// A role that was written for the other kinds need not cover one that has to be opted in.
pub fn is_excusable_denial(kind: Kind, error: &Error) -> bool {
    error.code() == Some(403) && WorkloadKind::of(kind).opt_in.is_some()
}

pub fn unless_denied<T: Default>(kind: Kind, list: Result<T>) -> Result<T> {
    match list {
        Err(error) if is_excusable_denial(kind, &error) => {
            complain(format!("warning: you may not list {}, so they are left out", kind.plural()));
            Ok(T::default())
        }
        list => list,
    }
}

/// Tells the workloads that have opted in, by their own label or their Namespace's, or need not.
async fn opted_in(session: &Session) -> impl Fn(Kind, &Value) -> bool + use<> {
    let namespace = session.cluster.get(Place::new(Kind::Namespace, "", &session.namespace)).await;
    let namespace = namespace.ok().flatten().unwrap_or_default();
    move |kind, object| {
        marks::is_opted_in(&namespace, kind) || object.label(marks::PLAN).or(object.label(marks::HELD)).is_some()
    }
}

/// `keep` reduces each workload that has these labels and is not being deleted.
pub async fn workloads<T>(session: &Session, labels: &str, keep: impl Fn(Kind, &Value) -> T) -> Result<Vec<T>> {
    let (mut found, is_opted_in) = (Vec::new(), opted_in(session).await);
    for kind in Handle::ALL_KINDS {
        let is_wanted = |object: &Value| object["metadata"]["deletionTimestamp"].is_null() && is_opted_in(kind, object);
        let keep = |object: &Value| is_wanted(object).then(|| keep(kind, object));
        let list = session.cluster.gather(kind, &session.namespace, ListParams::default().labels(labels), keep).await;
        found.extend(unless_denied(kind, list)?);
    }
    Ok(found)
}

/// Each as `kind/name` with the cause, as far as the caller may list them. What another object has made is left to its owner's line.
pub async fn ungated(session: &Session, labels: &str) -> Vec<(String, String)> {
    let is_opted_in = opted_in(session).await;
    let of_kind = async |kind: Kind| {
        let entry = |object: &Value| {
            let cause = match kind.is_workload() {
                true => (!is_opted_in(kind, object)).then(|| marks::why_ungated(kind))?,
                false => object["metadata"]["ownerReferences"]
                    .items()
                    .is_empty()
                    .then(|| "Rollgate does not gate this kind".into())?,
            };
            Some((format!("{}/{}", kind.name().to_lowercase(), object["metadata"]["name"].text()), cause))
        };
        session
            .cluster
            .gather(kind, &session.namespace, ListParams::default().labels(labels), entry)
            .await
            .unwrap_or_default()
    };
    let optional = WorkloadKind::ALL.iter().filter(|row| row.opt_in.is_some()).map(|row| row.kind);
    let never = UNGATED.map(|(version, kind, plural)| Kind::custom(version, kind, plural));
    futures::future::join_all(optional.chain(never).map(of_kind)).await.concat()
}
