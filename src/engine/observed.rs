//! What has been read about one workload.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Measurement, Query};
use crate::{
    model::{
        hold::{Exemption, Hold},
        json::Json,
        kind::Kind,
        marks,
        meta::Meta,
        revision::Revision,
    },
    traffic::{
        endpoints::{EndpointSlice, SERVICE_NAME},
        http_route::HttpRoute,
        service::Service,
    },
    workloads::{deployment::Deployment, pod::Pod, replica_set::ReplicaSet},
};

#[derive(Clone, Debug, Default)]
pub struct Observed {
    pub namespace: String,
    pub name: String,
    /// Why the last write failed. The engine then reports that, and waits.
    pub refusal: Option<String>,
    /// No task will be run, so the end of a revision must not wait for one.
    pub is_offline: bool,
    /// What the tasks have measured lately, oldest first.
    pub measurements: Vec<Measurement>,
    /// Random, and never stored. Callback tokens are derived from it, and none is issued without it.
    pub secret: Option<String>,
    pub(super) deployment: Option<Deployment>,
    pub(super) revisions: BTreeMap<String, Revision>,
    pub(super) replica_sets: BTreeMap<String, ReplicaSet>,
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
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned(), ..Self::default() }
    }

    pub fn answer<'a>(
        &mut self,
        query: Query,
        objects: impl IntoIterator<Item = &'a Value>,
    ) -> Result<(), serde_json::Error> {
        objects.into_iter().try_for_each(|object| self.absorb(query.kind, object))?;
        self.answered.insert(query);
        Ok(())
    }

    /// Takes in an object that was read, or that a write returned.
    pub fn absorb(&mut self, kind: Kind, object: &Value) -> Result<(), serde_json::Error> {
        let name = object["metadata"]["name"].text().to_owned();
        match kind {
            Kind::Deployment => self.deployment = Some(Deployment::read(object)).filter(|it| !it.meta.deleting),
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
            Kind::Secret | Kind::ConfigMap | Kind::CronJob | Kind::Job | Kind::Lease | Kind::WebhookConfiguration => {}
        }
        Ok(())
    }

    /// Takes in a deletion.
    pub fn forget(&mut self, kind: Kind, name: &str) {
        match kind {
            Kind::Revision => drop(self.revisions.remove(name)),
            Kind::ReplicaSet => drop(self.replica_sets.remove(name)),
            Kind::Service => drop(self.services.remove(name)),
            _ => {}
        }
    }

    pub fn workload(&self) -> Option<&Meta> {
        self.deployment.as_ref().map(|deployment| &deployment.meta)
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

    pub(super) fn held(&self) -> Option<(&Deployment, &Hold)> {
        let deployment = self.deployment.as_ref()?;
        Some((deployment, deployment.hold.as_ref()?))
    }

    /// The name of the plan that gates the workload, if any does.
    pub(super) fn plan_name(&self) -> Option<&str> {
        self.deployment.as_ref()?.meta.label(marks::PLAN).or(self.namespace_plan.as_deref())
    }

    /// The ReplicaSets that the Deployment controls.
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
        self.routes.values().filter_map(|route| Some((route, route.split(&self.name)?)))
    }

    pub(super) fn pinned_services(&self) -> impl Iterator<Item = &Service> {
        self.services.values().filter(|service| service.pin.as_ref().is_some_and(|pin| pin.workload == self.name))
    }

    pub(super) fn slices_of<'a>(&'a self, service: &'a str) -> impl Iterator<Item = &'a EndpointSlice> {
        self.slices.values().filter(move |slice| slice.meta.label(SERVICE_NAME) == Some(service))
    }
}
