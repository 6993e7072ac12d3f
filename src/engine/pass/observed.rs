//! What has been read about one workload.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::Value;

use crate::effects::{Measurement, Query, Write};
use crate::model::{
    Handle, Hold, Json, Kind, Revision, Selector, Split, custom_router::CustomRouter, declared_freeze::DeclaredFreeze,
    hold::Exemption, marks, meta::Meta, names, one_line, outreach::Outreach, revision::Novelties, selector::Labels,
    unknown_fields,
};
use crate::traffic::{classes::Classes, endpoints::EndpointSlice, grant::Grant, route::Route, service::Service};
use crate::workloads::config::{Config, Source};
use crate::workloads::{Pod, ReplicaSet, Workload, budget::Budget, version::Version};

/// Whether the limit on running rollouts lets this one start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Turn {
    #[default]
    Granted,
    Unasked,
    Queued {
        limit: usize,
    },
}

/// The Namespace's label that names a plan, and who last changed it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Gating {
    pub plan: Option<String>,
    pub change: Option<Exemption>,
    /// The cluster plans among which an editor may choose.
    pub allowed: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Observed {
    pub namespace: String,
    pub handle: Handle,
    /// Which of ConfigMap and Secret Rollgate may copy in this namespace.
    pub copyable: Vec<Kind>,
    /// Why no write but that of a status can be made. [`Observed::refuse_write`] refuses one object's.
    pub refusal: Option<String>,
    /// The same for an optional write. None is asked for again in this pass.
    pub optional_refusal: Option<String>,
    /// No task will be run, so the end of a revision must not wait for one.
    pub is_offline: bool,
    /// What the tasks have measured lately, oldest first.
    pub measurements: Vec<Measurement>,
    /// Random, and never stored. Callback tokens are derived from it, and none is issued without it.
    pub secret: Option<String>,
    pub custom_routers: Vec<CustomRouter>,
    /// The dry runs so far, each with the API server's objection.
    pub trials: Vec<(Write, Option<String>)>,
    pub turn: Turn,
    /// Until then, routers may not have recovered from an outage of the API server.
    pub catch_up_until: Option<Timestamp>,
    /// The revision that ran in the previous pass. It only saves reads.
    pub last_running: Option<String>,
    /// Those that people have declared for the namespace or the cluster.
    pub freezes: Vec<DeclaredFreeze>,
    /// Why there may be more. No gate opens meanwhile.
    pub(crate) unread_freezes: Option<String>,
    /// Other namespaces in which a route was seen with a split of this workload.
    pub(crate) route_namespaces: BTreeSet<String>,
    pub(crate) outreach: Outreach,
    /// Many rollouts have just begun, so a write that only reports can wait.
    pub(crate) is_crowded: bool,
    pub(super) workload: Option<Workload>,
    /// Other workloads that may be part of its release.
    pub(super) members: BTreeMap<Handle, Workload>,
    pub(super) member_revisions: BTreeMap<String, Revision>,
    pub(super) revisions: BTreeMap<String, Revision>,
    pub(super) replica_sets: BTreeMap<String, ReplicaSet>,
    pub(super) versions: BTreeMap<String, Version>,
    /// Each node's labels.
    pub(super) nodes: BTreeMap<String, Labels>,
    pub(super) cordoned: BTreeSet<String>,
    pub(super) budgets: BTreeMap<String, Budget>,
    pub(super) grants: BTreeMap<String, Grant>,
    pub(super) configs: BTreeMap<Source, Config>,
    pub(super) past_configs: BTreeMap<Source, Config>,
    /// When and why the workload's controller last failed to create a pod.
    pub(super) creation_refusal: Option<(Timestamp, String)>,
    pub(super) services: BTreeMap<String, Service>,
    pub(super) routes: BTreeMap<(Kind, String), Route>,
    pub(super) classes: Classes,
    pub(super) pods: BTreeMap<String, Pod>,
    /// Kept, since a pod can be read again later in the pass.
    pod_events: Vec<Value>,
    /// By the name of the pod.
    pub(super) logs: BTreeMap<String, String>,
    pub(super) kept_logs: BTreeSet<String>,
    pub(super) slices: BTreeMap<String, EndpointSlice>,
    /// Each plan's spec, and the faults of the fields beside it.
    pub(super) plans: BTreeMap<Kind, (Value, Vec<String>)>,
    pub(super) gating: Gating,
    /// What the API server has refused in this pass, and why.
    pub(super) refused_reads: BTreeMap<Query, String>,
    pub(super) refused_writes: BTreeMap<(Kind, String), String>,
    /// For each unfinished revision, its status as it is stored, and what only a newer Rollgate can follow in it.
    pub(super) stored: BTreeMap<String, (Value, Novelties)>,
    pub(super) answered: BTreeSet<Query>,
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
            let keyed = |it: Config| (Source { kind: query.kind, name: it.meta.name.clone() }, it);
            self.past_configs.extend(objects.into_iter().map(Config::read).map(keyed));
        } else if query.kind == Kind::Node && query.field.is_some() {
            self.cordoned = objects.into_iter().map(|node| Meta::read(node).name).collect();
        } else {
            // An earlier query may have found it, and a watch that starts from this one would never see it go.
            let prefix = query.namespace.as_ref().map(|it| format!("{it}/")).unwrap_or_default();
            query.only_name().into_iter().for_each(|name| self.forget(query.kind, &format!("{prefix}{name}")));
            objects.into_iter().try_for_each(|object| self.absorb(query.kind, object))?;
        }
        self.answered.insert(query);
        Ok(())
    }

    /// Takes in an object that was read, or that a write returned.
    pub fn absorb(&mut self, kind: Kind, object: &Value) -> Result<(), serde_json::Error> {
        let name = object["metadata"]["name"].text().to_owned();
        match kind {
            _ if kind.is_workload() && (kind, &name) != (self.handle.kind, &self.handle.name) => {
                let member = Some(Workload::read(kind, object)).filter(|it| !it.meta.deleting);
                self.members.extend(member.map(|member| (member.handle.clone(), member)));
            }
            _ if kind.is_workload() => {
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
            Kind::Revision => {
                let (revision, novelties) = Revision::read_with_novelties(object)?;
                let is_own = revision.spec.workload.is_known() && revision.spec.workload.handle() == self.handle;
                if is_own && !revision.is_finished() {
                    self.stored.insert(name.clone(), (object["status"].clone(), novelties));
                }
                if is_own { &mut self.revisions } else { &mut self.member_revisions }.insert(name, revision);
            }
            Kind::ReplicaSet => drop(self.replica_sets.insert(name, ReplicaSet::read(object))),
            Kind::Service => drop(self.services.insert(name, Service::read(object))),
            Kind::PodDisruptionBudget => drop(self.budgets.insert(name, Budget::read(object))),
            _ if Grant::takes(kind) => drop(self.grants.insert(name, Grant::read(object))),
            _ if kind.is_route() => {
                let route = Route::read(kind, object).seen_from(&self.namespace);
                self.routes.insert((kind, route.meta.name.clone()), route);
            }
            _ if Classes::takes(kind) => self.classes.absorb(kind, object),
            Kind::Pod => {
                let mut pod = Pod::read(object);
                self.pod_events.iter().for_each(|event| pod.note_mount_failure(event));
                self.pods.insert(name, pod);
            }
            Kind::EndpointSlice => drop(self.slices.insert(name, EndpointSlice::read(object))),
            Kind::Plan | Kind::ClusterPlan => {
                self.plans.insert(kind, (object["spec"].clone(), unknown_fields::beside_spec(object)));
            }
            Kind::Namespace => {
                let plan = marks::inherited_plan(object, self.handle.kind).map(str::to_owned);
                let allowed = marks::allowed_plans(object).map(str::to_owned).collect();
                self.gating = Gating { plan, change: object.mark(marks::PLAN_CHANGE), allowed };
            }
            Kind::PodLog => drop(self.logs.insert(name, object["text"].text().to_owned())),
            Kind::KeptLog => drop(self.kept_logs.insert(name)),
            Kind::Event => {
                self.pods.values_mut().for_each(|pod| pod.note_mount_failure(object));
                self.pod_events.push(object.clone());
            }
            _ => {}
        }
        Ok(())
    }

    /// Takes in a deletion.
    pub fn forget(&mut self, kind: Kind, name: &str) {
        match kind {
            Kind::Revision => drop(self.revisions.remove(name)),
            Kind::ReplicaSet => drop(self.replica_sets.remove(name)),
            Kind::Service => drop(self.services.remove(name)),
            Kind::PodDisruptionBudget => drop(self.budgets.remove(name)),
            Kind::ConfigMap | Kind::Secret => drop(self.configs.remove(&Source { kind, name: name.to_owned() })),
            Kind::Pod => self.pods.get_mut(name).into_iter().for_each(|pod| pod.meta.deleting = true),
            kind if kind.is_route() => drop(self.routes.remove(&(kind, name.to_owned()))),
            _ => {}
        }
    }

    /// For a diagnosis: as if a change had just been applied.
    pub(crate) fn pretend_held(&mut self) {
        if let Some(workload) = &mut self.workload {
            let hold = Hold { stable: workload.hash.clone(), owner_paused: workload.is_paused, ..Hold::default() };
            workload.hold.get_or_insert(hold);
        }
    }

    pub fn workload(&self) -> Option<&Meta> {
        self.workload.as_ref().map(|workload| &workload.meta)
    }

    pub fn active_revision(&self) -> Option<&Revision> {
        self.revisions.values().filter(|revision| !revision.is_finished()).min_by_key(|revision| revision.spec.number)
    }

    pub(crate) fn novelties(&self) -> Option<&Novelties> {
        Some(&self.stored.get(&self.active_revision()?.meta.name)?.1)
    }

    /// Why this version leaves the running revision alone.
    pub(crate) fn unfollowable(&self) -> Option<String> {
        self.novelties().filter(|novelties| novelties.hide_state())?.describe()
    }

    /// Whether Rollgate still has anything to do with this workload.
    pub fn is_engaged(&self) -> bool {
        self.workload.as_ref().is_some_and(|workload| workload.hold.is_some()) || self.active_revision().is_some()
    }

    pub(crate) fn is_handed_over(&self) -> bool {
        self.hold().is_some_and(Hold::is_handed_over)
    }

    fn hold(&self) -> Option<&Hold> {
        self.workload.as_ref()?.hold.as_ref()
    }

    /// Whether stable has a ReplicaSet with no pod that serves.
    pub(crate) fn has_empty_stable(&self) -> bool {
        self.replica_sets.values().any(|set| set.available == 0 && self.hold().is_some_and(|it| it.stable == set.hash))
    }

    pub(crate) fn size_of(&self, set: &str) -> u32 {
        self.replica_sets.get(set).map_or(0, |set| set.size)
    }

    /// Whether a patch of a route only removes the workload's split, or gives the canary less of what it has.
    pub(crate) fn adds_no_requests(&self, write: &Write, patch: &Value) -> bool {
        let Some(route) = self.routes.get(&(write.kind, write.target.name.clone())) else { return false };
        let (key, present) = (route.split_key(&self.handle), route.split(&self.handle));
        match patch.mark::<Split>(&key) {
            Some(wanted) => wanted == wanted.within(present),
            None => patch["metadata"]["annotations"].get(&key) == Some(&Value::Null),
        }
    }

    /// Finds the routes with a split of this workload. With no running revision, any kind can have been left with one.
    pub(super) fn split_queries(&self) -> BTreeSet<Query> {
        let query = |kind, namespace: Option<&str>| {
            let key = Split::key(&self.handle, namespace.map(|_| self.namespace.as_str()));
            Query::labelled(kind, Selector::label(&key, "true")).within(namespace)
        };
        if let Some(revision) = self.active_revision() {
            let targets = revision.status.traffic.iter().flat_map(|traffic| &traffic.routes);
            return targets.filter_map(|it| Some(query(it.as_kind()?, names::unqualified(&it.name).0))).collect();
        }
        let local = Kind::splittable().chain(self.custom_routers.iter().map(CustomRouter::as_kind));
        let abroad = Kind::splittable().filter(|kind| kind.crosses_namespaces());
        let abroad = abroad.flat_map(|kind| self.route_namespaces.iter().map(move |it| query(kind, Some(it))));
        local.map(|kind| query(kind, None)).chain(abroad).collect()
    }
}
