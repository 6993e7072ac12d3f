//! The workloads of a namespace: those of the kinds that Rollgate can gate, and the others.

use kube::api::ListParams;
use serde_json::Value;

use super::Session;
use crate::{
    cluster::Result,
    model::{handle::Handle, json::Json, kind::Kind},
};

/// The API version, the kind and the plural of what runs pods, and is never held.
const UNGATED: [(&str, &str, &str); 6] = [
    ("apps/v1", "StatefulSet", "statefulsets"),
    ("batch/v1", "CronJob", "cronjobs"),
    ("batch/v1", "Job", "jobs"),
    ("apps/v1", "ReplicaSet", "replicasets"),
    ("v1", "Pod", "pods"),
    ("argoproj.io/v1alpha1", "Rollout", "rollouts"),
];

/// `keep` reduces each Deployment and DaemonSet that has these labels and is not being deleted.
pub async fn workloads<T>(session: &Session, labels: &str, keep: impl Fn(Kind, &Value) -> T) -> Result<Vec<T>> {
    let mut found = Vec::new();
    for kind in Handle::KINDS {
        let keep = |object: &Value| object["metadata"]["deletionTimestamp"].is_null().then(|| keep(kind, object));
        found.extend(
            session.cluster.gather(kind, &session.namespace, ListParams::default().labels(labels), keep).await?,
        );
    }
    Ok(found)
}

/// Each as `kind/name`, as far as the caller may list them. What another object has made is left to its owner's line.
pub async fn ungated(session: &Session, labels: &str) -> Vec<String> {
    let of_kind = async |(version, kind, plural): (&str, &str, &str)| {
        let name = |object: &Value| {
            let is_own = kind == "StatefulSet" || object["metadata"]["ownerReferences"].items().is_empty();
            is_own.then(|| format!("{}/{}", kind.to_lowercase(), object["metadata"]["name"].text()))
        };
        let (kind, params) = (Kind::custom(version, kind, plural), ListParams::default().labels(labels));
        session.cluster.gather(kind, &session.namespace, params, name).await.unwrap_or_default()
    };
    futures::future::join_all(UNGATED.map(of_kind)).await.concat()
}
