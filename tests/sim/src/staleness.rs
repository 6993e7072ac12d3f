//! Memory that lags must never ship, delete or raise a weight. This judges what a pass was told against the store.

use std::collections::BTreeSet;

use rollgate::{
    engine::Query,
    model::{hold::Hold, json::Json, kind::Kind, marks},
};
use serde_json::Value;

use crate::{
    Verdict,
    store::{Object, Store, name},
};

/// The objects of which the pass has been told something that was untrue before it began.
#[derive(Default)]
pub struct Staleness {
    began_at: u64,
    untrue: BTreeSet<(Query, String)>,
}

fn version(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].text().parse().unwrap_or(0)
}

impl Staleness {
    pub fn new(store: &Store) -> Self {
        Self { began_at: store.version, untrue: BTreeSet::new() }
    }

    pub fn told(&mut self, store: &Store, query: &Query, answer: &[Object]) {
        self.untrue.retain(|(other, _)| other != query);
        let truth = store.query(query);
        for object in answer.iter().chain(&truth) {
            let [told, real] =
                [answer, &truth].map(|all| all.iter().find(|it| name(it) == name(object)).map(|it| version(it)));
            let changed_at =
                store.get(query.kind, name(object)).map_or(store.changed_at(&[query.kind]), |it| version(&it));
            if told == real {
                self.has_seen(query.kind, name(object));
            } else if changed_at <= self.began_at && object["status"]["decisionsAtEnd"].is_null() {
                self.untrue.insert((query.clone(), name(object).to_owned()));
            }
        }
    }

    pub fn has_seen(&mut self, kind: Kind, name: &str) {
        self.untrue.retain(|(query, other)| (query.kind, other.as_str()) != (kind, name));
    }

    /// `after` is null for a deletion.
    pub fn check(&mut self, kind: Kind, before: &Value, after: &Value) -> Verdict {
        // Its preconditions have held.
        self.has_seen(kind, name(before));
        let weight = |route: &Value| marks::splits(route).iter().map(|split| split.weight).max().unwrap_or(0);
        let is_free = |workload: &Value| Hold::read(workload).is_none_or(|hold| hold.released || hold.is_everywhere);
        let is_promoting = |revision: &Value| revision["status"]["phase"] == "Promoting";
        let partition = |set: &Value| set["spec"]["updateStrategy"]["rollingUpdate"]["partition"].count();
        let deed = match kind {
            _ if after.is_null() => "deleted",
            Kind::HttpRoute if weight(after) > weight(before) => "raised a weight",
            Kind::Deployment | Kind::DaemonSet if is_free(after) && !is_free(before) => "shipped",
            Kind::StatefulSet if partition(after) < partition(before) && after.label(marks::HELD).is_some() => {
                "shipped"
            }
            Kind::Revision if is_promoting(after) && !is_promoting(before) => "promoted",
            _ => return Ok(()),
        };
        let matters = |query: &Query| match query.kind {
            Kind::Service | Kind::HttpRoute | Kind::PodDisruptionBudget => false,
            Kind::Plan | Kind::ClusterPlan | Kind::Namespace => deed == "promoted",
            // The promotion has judged the pods, and the hand-over only carries it out.
            Kind::ReplicaSet | Kind::Pod | Kind::EndpointSlice if deed == "shipped" && kind == Kind::Deployment => {
                false
            }
            // Stable is not what a weight or a promotion is judged by.
            Kind::ReplicaSet => deed == "deleted" || query.is_by_mark(),
            _ => true,
        };
        match self.untrue.iter().find(|(query, _)| matters(query)) {
            Some((query, name)) => {
                Err(format!("Memory: a pass has {deed} on an old view of {} {name}", query.kind.name()))
            }
            None => Ok(()),
        }
    }
}
