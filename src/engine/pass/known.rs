//! What every pass reads first. A [`Known`] exists only once that is read, so what it does not find does not exist.
//!
//! All else is in `asking.rs`, where each accessor can end the pass with the query that it needs.

use std::{borrow::Cow, ops::Deref};

use jiff::Timestamp;
use serde_json::Value;

use super::{
    flow::Flow,
    layout::{Layout, Sets, Ungrouped},
    observed::Observed,
};
use crate::effects::Query;
use crate::model::{Hold, Kind, Revision, Split, bridge::Bridge, hash::template_hash};
use crate::traffic::{route::Route, service::Service};
use crate::workloads::{ReplicaSet, Workload};

pub(crate) struct Known<'a> {
    observed: &'a Observed,
    pub layout: &'static dyn Layout,
    pub(super) sets: Cow<'a, Sets>,
    /// Why some kind of route that may carry a split could not be read.
    pub(super) unread_splits: Option<String>,
}

impl Deref for Known<'_> {
    type Target = Observed;

    fn deref(&self) -> &Observed {
        self.observed
    }
}

impl<'a> Known<'a> {
    /// Reads the workload, its running revision and its marked objects, and with a hold or a revision its pods' sets.
    pub fn read(seen: &'a Observed, layout: &'static dyn Layout, now: Timestamp) -> Flow<Self> {
        let (handle, running) = (&seen.handle, seen.active_revision());
        let [past, sets, services] =
            [Kind::Revision, Kind::ReplicaSet, Kind::Service].map(|it| Query::marked(it, handle));
        let latest = seen.last_running.as_ref().map_or_else(|| past.clone(), |it| Query::named(Kind::Revision, it));
        seen.need([Query::named(handle.kind, &handle.name), latest, sets, services])?;
        if layout.needs_past_revisions() || running.is_none_or(|it| !it.status.is_written()) {
            seen.need([past.clone()])?;
        }
        let mut known = Self { observed: seen, layout, sets: Cow::Borrowed(&seen.replica_sets), unread_splits: None };
        let (history, is_involved) = (known.history(), seen.workload.is_some() && seen.is_engaged());
        let splits = seen.split_queries();
        // Routes and the Namespace are only asked for here, since a refusal must not stop what does not rely on them.
        let further = history.iter().cloned().chain([Query::named(Kind::Namespace, &seen.namespace)]);
        seen.ask(splits.iter().cloned().chain(further.filter(|_| is_involved)))?;
        known.unread_splits = splits.iter().find_map(|query| seen.refusal_to_read(query));
        match (seen.need(history), &seen.workload) {
            (Ok(()), Some(workload)) => {
                let parts = Ungrouped { versions: &seen.versions, pods: &seen.pods };
                known.sets = layout.group(workload, running, parts, now).map_or(known.sets, Cow::Owned);
            }
            (Err(stop), _) if is_involved => return Err(stop),
            _ => {}
        }
        // Only a past revision may still have the stable template.
        seen.need(known.stable().is_none().then_some(past))?;
        Ok(known)
    }

    pub(super) fn history(&self) -> Vec<Query> {
        let of = |workload: &Workload| {
            self.layout.history().iter().map(|kind| Query::labelled(*kind, workload.selector.clone())).collect()
        };
        self.workload().map(of).unwrap_or_default()
    }

    pub fn workload(&self) -> Option<&Workload> {
        self.workload.as_ref()
    }

    pub fn held(&self) -> Option<(&Workload, &Hold)> {
        Some((self.workload()?, self.workload()?.hold.as_ref()?))
    }

    /// The running revision, or else the last one.
    pub fn latest_revision(&self) -> Option<&Revision> {
        self.revisions.values().max_by_key(|revision| revision.spec.number)
    }

    /// The running revision's status as it is stored, with any fields of a newer version.
    pub fn stored_status(&self, revision: &Revision) -> &Value {
        self.stored.get(&revision.meta.name).map_or(&Value::Null, |(status, _)| status)
    }

    /// For the name of a set that Rollgate makes. Those carry the workload's label, and so are always read.
    pub fn own_set(&self, name: &str) -> Option<&ReplicaSet> {
        self.sets.get(name)
    }

    pub fn marked_sets(&self) -> impl Iterator<Item = &ReplicaSet> {
        self.sets.values().filter(|set| set.is_marked() && !set.meta.deleting)
    }

    pub fn canary_of(&self, revision: &Revision) -> (Option<&ReplicaSet>, String) {
        self.layout.canary(revision, &self.sets, self.owned_with(&revision.spec.hash))
    }

    /// The sets that the workload controls. They are read only while it has a hold or a running revision.
    pub fn owned(&self) -> impl Iterator<Item = &ReplicaSet> {
        debug_assert!(self.is_engaged(), "the sets of an idle workload must be asked for");
        self.sets.values().filter(|set| !set.meta.deleting && self.is_owned(set))
    }

    pub fn is_owned(&self, set: &ReplicaSet) -> bool {
        self.workload().is_some_and(|workload| workload.meta.controls(&set.meta))
    }

    /// The workload's set for a template: one with pods, or else the one that its controller would take.
    pub fn owned_with(&self, hash: &str) -> Option<&ReplicaSet> {
        self.owned().filter(|set| set.hash == hash).min_by_key(|set| (set.size == 0, set.meta.created, &set.meta.name))
    }

    pub fn stable(&self) -> Option<&ReplicaSet> {
        self.owned_with(&self.held()?.1.stable)
    }

    pub fn stable_template(&self) -> Option<&Value> {
        let (_, hold) = self.held()?;
        let mut recorded = self.revisions.values().flat_map(|it| [&it.spec.stable_template, &it.spec.template]);
        self.stable().map(|set| &set.template).or_else(|| recorded.find(|it| template_hash(it) == hold.stable))
    }

    /// Those that Rollgate has made for the canary and the baseline.
    pub fn own_services(&self) -> impl Iterator<Item = &Service> {
        self.services.values().filter(|service| service.canary_of.as_ref() == Some(&self.handle))
    }

    /// Whether the pods find each other through it. It must then keep all of them, and is never pinned or bridged.
    pub fn is_governing(&self, service: &Service) -> bool {
        let named = self.workload().and_then(|workload| workload.ordinals.governing_service.as_ref());
        service.is_headless() && named == Some(&service.meta.name)
    }

    /// A Service that has a mark, or that this pass has asked for.
    pub fn readable_service(&self, name: &str) -> Option<&Service> {
        self.services.get(name)
    }

    pub fn pinned_services(&self) -> impl Iterator<Item = &Service> {
        self.services.values().filter(|service| service.pin.as_ref().is_some_and(|pin| pin.workload == self.handle))
    }

    pub fn bridged_services(&self) -> impl Iterator<Item = &Service> {
        self.bridges().filter(|(_, bridge)| !bridge.lifted).map(|(service, _)| service)
    }

    /// With those that are lifted.
    pub fn bridges(&self) -> impl Iterator<Item = (&Service, &Bridge)> {
        let marked = self.services.values().filter_map(|service| Some((service, service.bridge_mark.as_ref()?)));
        marked.filter(|(_, bridge)| bridge.workload == self.handle)
    }

    /// The user's Service, if it selects only the canary.
    pub fn switched_service(&self) -> Option<&Service> {
        self.pinned_services().find(|service| service.pin.as_ref().is_some_and(|pin| pin.switched))
    }

    /// The splits on the routes that could be read, for taking requests off. [`Known::splits`] has all of them.
    pub fn readable_splits(&self) -> impl Iterator<Item = (&Route, &Split)> {
        self.routes.values().filter_map(|route| Some((route, route.split(&self.handle)?)))
    }

    /// The routes that Rollgate has made beside those.
    pub fn readable_companions(&self) -> impl Iterator<Item = &Route> {
        self.routes.values().filter(|route| route.companion_of.as_ref() == Some(&self.handle))
    }
}
