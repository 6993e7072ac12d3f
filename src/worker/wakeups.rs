//! The standing watches. They select by mark or by phase, so an idle workload costs nothing.

use std::{collections::HashMap, time::Duration};

use futures::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use jiff::Timestamp;
use serde_json::Value;

use super::{
    Scope,
    queue::{Key, Wakeup},
    vitals,
};
use crate::{
    cluster::{Cluster, identity, version_of, watch::Seen},
    model::{
        custom_router::CustomRouter, handle::Handle, hold::Hold, json::Json, kind::Kind, marks, revision::UNFINISHED,
    },
};

pub fn all(cluster: &Cluster, scope: &Scope) -> impl Stream<Item = Wakeup> + use<> {
    let (namespaces, everywhere) = (&scope.namespaces[..], [String::new()]);
    let mut streams = vec![watch(cluster, Kind::ClusterPlan, ""), watch(cluster, Kind::Namespace, "")];
    for namespace in if namespaces.is_empty() { &everywhere } else { namespaces } {
        let kinds = Handle::ALL_KINDS.into_iter().chain([
            Kind::Revision,
            Kind::ReplicaSet,
            Kind::Service,
            Kind::PodDisruptionBudget,
            Kind::Plan,
        ]);
        let routes = Kind::splittable().chain(scope.custom_routers.iter().map(CustomRouter::as_kind));
        streams.extend(kinds.chain(routes).map(|kind| watch(cluster, kind, namespace)));
    }
    stream::select_all(streams)
}

fn watch(cluster: &Cluster, kind: Kind, namespace: &str) -> BoxStream<'static, Wakeup> {
    let (labels, fields) = match kind {
        kind if kind.is_workload() => (marks::HELD, ""),
        Kind::Revision => ("", UNFINISHED),
        Kind::Namespace => (marks::PLAN, ""),
        Kind::Plan | Kind::ClusterPlan => ("", ""),
        _ => (marks::MANAGED, ""),
    };
    let (scope, mut vitals) = (namespace.to_owned(), Vitals::default());
    let wakeups = move |seen| match seen {
        Seen::Changed(object) => concerned(kind, &object, identity(&object), vitals.is_alarming(kind, &object)),
        // A deletion can carry the version that was last read.
        Seen::Deleted(object) => concerned(kind, &object, String::new(), vitals.forget(&object)),
        Seen::Listed => {
            vec![Wakeup::Listed { kind, namespace: scope.clone() }, Wakeup::Workloads { namespace: scope.clone() }]
        }
    };
    let changes = match kind {
        // Only its status shows a loss of pods.
        Kind::ReplicaSet => cluster.watch_objects(kind, namespace, labels, fields).boxed(),
        // Nothing is concluded from their absence here, and a new leader must not wait for etcd to read them all.
        _ if kind == Kind::Revision || kind.is_workload() => {
            cluster.watch_cached(kind, namespace, labels, fields).boxed()
        }
        _ => cluster.watch_metadata(kind, namespace, labels, fields).boxed(),
    };
    changes.map(wakeups).flat_map(stream::iter).boxed()
}

/// The vital fact of each watched object, by its uid.
#[derive(Default)]
struct Vitals(HashMap<String, Value>);

impl Vitals {
    fn is_alarming(&mut self, kind: Kind, object: &Value) -> bool {
        let now = vitals::of(kind, object);
        !now.is_null()
            && vitals::is_alarming(kind, self.0.insert(object["metadata"]["uid"].text().to_owned(), now), object)
    }

    /// Returns whether pods went with it.
    fn forget(&mut self, object: &Value) -> bool {
        self.0.remove(object["metadata"]["uid"].text());
        vitals::had_pods(object)
    }
}

fn concerned(kind: Kind, object: &Value, version: String, is_alarming: bool) -> Vec<Wakeup> {
    let (namespace, name) =
        (object["metadata"]["namespace"].text().to_owned(), object["metadata"]["name"].text().to_owned());
    let key = |kind, name| Key { kind, namespace: namespace.clone(), name };
    let at = version_of(object).parse().unwrap_or(0);
    let pause = Hold::read(object).map_or(Duration::ZERO, |hold| hold.slack(Timestamp::now()).duration());
    let wake = |key: Key| Wakeup::Marked { key, kind, version: version.clone(), at, pause, is_alarming };
    match kind {
        kind if kind.is_workload() => vec![wake(key(kind, name))],
        Kind::Namespace => vec![Wakeup::Workloads { namespace: name }],
        Kind::Plan | Kind::ClusterPlan => vec![
            Wakeup::Object { key: key(kind, name), version: version.clone() },
            Wakeup::Workloads { namespace: namespace.clone() },
        ],
        _ => {
            let guests = marks::guests(object).into_iter().map(|(home, Handle { kind, name })| Wakeup::ForeignRoute {
                key: Key { kind, namespace: home, name },
                version: version.clone(),
                namespace: namespace.clone(),
            });
            marks::workloads(object)
                .into_iter()
                .map(|workload| wake(key(workload.kind, workload.name)))
                .chain(guests)
                .collect()
        }
    }
}
