//! What has been read about one workload.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use jiff::Timestamp;
use serde_json::Value;

use super::{Measurement, Query, nodes};
use crate::{
    model::{
        handle::Handle,
        hold::{Exemption, Hold},
        json::{Json, one_line},
        kind::Kind,
        marks,
        meta::Meta,
        revision::Revision,
        selector::Labels,
    },
    traffic::{
        endpoints::{EndpointSlice, SERVICE_NAME},
        http_route::HttpRoute,
        service::Service,
    },
    workloads::{
        config::{Config, Source},
        pod::Pod,
        replica_set::ReplicaSet,
        version::Version,
        workload::Workload,
    },
};

#[derive(Clone, Debug, Default)]
pub struct Observed {
    pub namespace: String,
    pub handle: Handle,
    /// Which of ConfigMap and Secret Rollgate may copy in this namespace.
    pub copyable: Vec<Kind>,
    /// Why the last write failed. The engine then reports that, and waits.
    pub refusal: Option<String>,
    /// The same for an optional write. None is asked for again in this pass.
    pub optional_refusal: Option<String>,
    /// No task will be run, so the end of a revision must not wait for one.
    pub is_offline: bool,
    /// What the tasks have measured lately, oldest first.
    pub measurements: Vec<Measurement>,
    /// Random, and never stored. Callback tokens are derived from it, and none is issued without it.
    pub secret: Option<String>,
    pub(super) workload: Option<Workload>,
    pub(super) revisions: BTreeMap<String, Revision>,
    pub(super) replica_sets: BTreeMap<String, ReplicaSet>,
    pub(super) versions: BTreeMap<String, Version>,
    /// Each node's labels.
    pub(super) nodes: BTreeMap<String, Labels>,
    pub(super) configs: BTreeMap<Source, Config>,
    pub(super) past_configs: BTreeMap<String, Config>,
    /// When and why a DaemonSet last failed to create a pod.
    pub(super) creation_refusal: Option<(Timestamp, String)>,
    pub(super) services: BTreeMap<String, Service>,
    pub(super) routes: BTreeMap<String, HttpRoute>,
    pub(super) pods: BTreeMap<String, Pod>,
    slices: BTreeMap<String, EndpointSlice>,
    pub(super) plans: BTreeMap<Kind, Value>,
    pub(super) namespace_plan: Option<String>,
    pub(super) namespace_change: Option<Exemption>,
    answered: BTreeSet<Query>,
}

impl Observed {
    pub fn new(namespace: &str, handle: Handle) -> Self {
        Self { namespace: namespace.to_owned(), handle, ..Self::default() }
    }

    pub fn answer<'a>(
        &mut self,
        query: Query,
        objects: impl IntoIterator<Item = &'a Value>,
    ) -> Result<(), serde_json::Error> {
        if query.at.is_some() {
            self.past_configs.extend(objects.into_iter().map(Config::read).map(|it| (it.meta.name.clone(), it)));
        } else {
            // An earlier query may have found it, and a watch that starts from this one would never see it go.
            query.only_name().into_iter().for_each(|name| self.forget(query.kind, name));
            objects.into_iter().try_for_each(|object| self.absorb(query.kind, object))?;
        }
        self.answered.insert(query);
        Ok(())
    }

    /// Takes in an object that was read, or that a write returned.
    pub fn absorb(&mut self, kind: Kind, object: &Value) -> Result<(), serde_json::Error> {
        let name = object["metadata"]["name"].text().to_owned();
        match kind {
            Kind::Deployment | Kind::DaemonSet => {
                self.workload = Some(Workload::read(kind, object)).filter(|it| !it.meta.deleting)
            }
            Kind::ControllerRevision => drop(self.versions.insert(name, Version::read(object))),
            Kind::Node => drop(self.nodes.insert(name, Meta::read(object).labels)),
            Kind::ConfigMap | Kind::Secret => drop(self.configs.insert(Source { kind, name }, Config::read(object))),
            Kind::Event if object["reason"] == "FailedCreate" => {
                let refusal = (
                    object["lastTimestamp"].text().parse().unwrap_or_default(),
                    one_line(object["message"].text(), 300),
                );
                self.creation_refusal = self.creation_refusal.take().max(Some(refusal));
            }
            Kind::Revision => drop(self.revisions.insert(name, Revision::read(object)?)),
            Kind::ReplicaSet => drop(self.replica_sets.insert(name, ReplicaSet::read(object))),
            Kind::Service => drop(self.services.insert(name, Service::read(object))),
            Kind::HttpRoute => drop(self.routes.insert(name, HttpRoute::read(object))),
            Kind::Pod => drop(self.pods.insert(name, Pod::read(object))),
            Kind::EndpointSlice => drop(self.slices.insert(name, EndpointSlice::read(object))),
            Kind::Plan | Kind::ClusterPlan => drop(self.plans.insert(kind, object["spec"].clone())),
            Kind::Namespace => {
                self.namespace_plan = object.label(marks::PLAN).map(str::to_owned);
                self.namespace_change = object.mark(marks::PLAN_CHANGE);
            }
            Kind::Event => self.pods.values_mut().for_each(|pod| pod.note_mount_failure(object)),
            Kind::CronJob | Kind::Job | Kind::Lease | Kind::WebhookConfiguration => {}
        }
        Ok(())
    }

    /// Takes in a deletion.
    pub fn forget(&mut self, kind: Kind, name: &str) {
        match kind {
            Kind::Revision => drop(self.revisions.remove(name)),
            Kind::ReplicaSet => drop(self.replica_sets.remove(name)),
            Kind::Service => drop(self.services.remove(name)),
            Kind::ConfigMap | Kind::Secret => drop(self.configs.remove(&Source { kind, name: name.to_owned() })),
            Kind::Pod => self.pods.get_mut(name).into_iter().for_each(|pod| pod.meta.deleting = true),
            _ => {}
        }
    }

    /// With a DaemonSet's pods grouped by template, so that most of the engine need not know its kind.
    pub(super) fn with_pod_sets(&self, now: Timestamp) -> Cow<'_, Self> {
        let Some(workload) = self.workload.as_ref().filter(|_| self.handle.is_daemon_set()) else {
            return Cow::Borrowed(self);
        };
        let sets = nodes::pod_sets(self, workload, now).into_iter().map(|set| (set.meta.name.clone(), set));
        Cow::Owned(Self { replica_sets: sets.collect(), ..self.clone() })
    }

    pub fn workload(&self) -> Option<&Meta> {
        self.workload.as_ref().map(|workload| &workload.meta)
    }

    pub fn active_revision(&self) -> Option<&Revision> {
        self.revisions.values().filter(|revision| !revision.is_finished()).min_by_key(|revision| revision.spec.number)
    }

    /// Whether Rollgate still has anything to do with this workload.
    pub fn is_engaged(&self) -> bool {
        self.held().is_some() || self.active_revision().is_some()
    }

    pub(super) fn has_answered(&self, query: &Query) -> bool {
        self.answered.contains(query)
    }

    pub(super) fn held(&self) -> Option<(&Workload, &Hold)> {
        let workload = self.workload.as_ref()?;
        Some((workload, workload.hold.as_ref()?))
    }

    /// The name of the plan that gates the workload, if any does.
    pub(super) fn plan_name(&self) -> Option<&str> {
        self.workload.as_ref()?.meta.label(marks::PLAN).or(self.namespace_plan.as_deref())
    }

    /// The ReplicaSets that the workload controls.
    pub(super) fn owned(&self) -> impl Iterator<Item = &ReplicaSet> {
        self.replica_sets.values().filter(|set| !set.meta.deleting && self.is_owned(set))
    }

    pub(super) fn is_owned(&self, set: &ReplicaSet) -> bool {
        self.workload().is_some_and(|workload| workload.controls(&set.meta))
    }

    /// The Deployment's ReplicaSet for a template: one with pods, or else the one that its controller would take.
    pub(super) fn owned_with(&self, hash: &str) -> Option<&ReplicaSet> {
        self.owned().filter(|set| set.hash == hash).min_by_key(|set| (set.size == 0, set.meta.created, &set.meta.name))
    }

    pub(super) fn stable(&self) -> Option<&ReplicaSet> {
        self.owned_with(&self.held()?.1.stable)
    }

    /// The routes that carry a split of this workload, with its weight.
    pub(super) fn split_routes(&self) -> impl Iterator<Item = (&HttpRoute, &marks::Split)> {
        self.routes.values().filter_map(|route| Some((route, route.split(&self.handle)?)))
    }

    pub(super) fn pinned_services(&self) -> impl Iterator<Item = &Service> {
        self.services.values().filter(|service| service.pin.as_ref().is_some_and(|pin| pin.workload == self.handle))
    }

    pub(super) fn slices_of<'a>(&'a self, service: &'a str) -> impl Iterator<Item = &'a EndpointSlice> {
        self.slices.values().filter(move |slice| slice.meta.label(SERVICE_NAME) == Some(service))
    }
}
