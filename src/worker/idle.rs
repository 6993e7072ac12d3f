//! Wakes idle workloads whose plan may gate their configuration. Only namespaces that allow that are watched,
//! and only from the moment at which some plan asks for it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::{
    FutureExt, StreamExt,
    future::ready,
    stream::{self, BoxStream},
};
use serde_json::Value;

use super::{
    copies::Copies,
    queue::{Key, Wakeup},
};
use crate::{
    cluster::{Cluster, watch::Seen},
    model::{
        handle::Handle,
        json::Json,
        kind::Kind,
        marks::{COPY_FOR, PLAN},
    },
};

#[derive(Default)]
struct Known {
    /// Each workload's generation and plan.
    workloads: BTreeMap<Key, (u32, Option<String>)>,
    gated_namespaces: BTreeSet<String>,
}

impl Known {
    fn is_gated(&self, key: &Key, plan: &Option<String>) -> bool {
        plan.is_some() || self.gated_namespaces.contains(&key.namespace)
    }

    fn concerned(&mut self, kind: Kind, object: &Value, exists: bool) -> Vec<Key> {
        let (namespace, name) = (object["metadata"]["namespace"].text(), object["metadata"]["name"].text());
        let chosen = |known: &Self, wanted: &dyn Fn(&Key, &Option<String>) -> bool| {
            known.workloads.iter().filter(|(key, (_, plan))| wanted(key, plan)).map(|(key, _)| key.clone()).collect()
        };
        match kind {
            Kind::Namespace => {
                _ = if exists { self.gated_namespaces.insert(name.into()) } else { self.gated_namespaces.remove(name) };
                chosen(self, &|key, _| key.namespace == name)
            }
            Kind::Plan | Kind::ClusterPlan => chosen(self, &|key, plan| {
                let may_name_it = self.is_gated(key, plan) && plan.as_ref().is_none_or(|plan| plan == name);
                may_name_it && (namespace.is_empty() || key.namespace == namespace)
            }),
            _ => {
                let key = Key { kind, namespace: namespace.into(), name: name.into() };
                let state = (object["metadata"]["generation"].count(), object.label(PLAN).map(str::to_owned));
                let before = if exists {
                    self.workloads.insert(key.clone(), state.clone())
                } else {
                    self.workloads.remove(&key)
                };
                let is_gated = before.iter().chain([&state]).any(|(_, plan)| self.is_gated(&key, plan));
                Vec::from_iter((is_gated && (!exists || before != Some(state))).then_some(key))
            }
        }
    }
}

/// An empty namespace means all of them. Secrets are copied in `with_secrets`.
pub fn wakeups(
    cluster: &Cluster,
    namespaces: &[String],
    with_secrets: &[String],
    copies: &Arc<Copies>,
) -> BoxStream<'static, Wakeup> {
    let plans = namespaces
        .iter()
        .map(|it| (Kind::Plan, it.as_str()))
        .chain(namespaces.first().map(|_| (Kind::ClusterPlan, "")));
    let gates_config = |seen: &Seen| ready(matches!(seen, Seen::Changed(plan) if plan["spec"]["gateConfig"] == true));
    let asking =
        plans.map(|(kind, namespace)| cluster.watch_objects(kind, namespace, "", "").filter(gates_config).boxed());
    // Copies that are there at the start may be those of a plan that has changed meanwhile.
    let copied =
        namespaces.iter().map(|it| (Kind::ConfigMap, it)).chain(with_secrets.iter().map(|it| (Kind::Secret, it)));
    let left = copied.map(|(kind, namespace)| {
        let (first, copies) = (cluster.watch_metadata(kind, namespace, COPY_FOR, "").take(1), copies.clone());
        let namespace = namespace.clone();
        let is_copy = move |seen: &Seen| {
            let is_empty = matches!(seen, Seen::Listed);
            is_empty.then(|| copies.note_empty(kind, &namespace));
            ready(!is_empty)
        };
        first.filter(is_copy).boxed()
    });
    let first_sign = stream::select_all(asking.chain(left)).into_future().map(|(sign, _)| sign);
    let (cluster, namespaces) = (cluster.clone(), namespaces.to_vec());
    first_sign.into_stream().filter_map(ready).flat_map(move |_| of_workloads(&cluster, &namespaces)).boxed()
}

fn of_workloads(cluster: &Cluster, namespaces: &[String]) -> BoxStream<'static, Wakeup> {
    let local = namespaces
        .iter()
        .flat_map(|it| Handle::ALL_KINDS.into_iter().chain([Kind::Plan]).map(move |kind| (kind, it.as_str(), "")));
    let global = [(Kind::ClusterPlan, "", ""), (Kind::Namespace, "", PLAN)];
    let watch = |(kind, namespace, labels)| {
        cluster.watch_metadata(kind, namespace, labels, "").map(move |seen| (kind, seen)).boxed()
    };
    let mut known = Known::default();
    let wake = move |(kind, seen)| {
        let keys = match seen {
            Seen::Changed(object) => known.concerned(kind, &object, true),
            Seen::Deleted(object) => known.concerned(kind, &object, false),
            Seen::Listed => Vec::new(),
        };
        stream::iter(keys).map(|key| Wakeup::Object { key, version: String::new() })
    };
    stream::select_all(local.chain(global).map(watch)).flat_map(wake).boxed()
}
