//! Reading is asking. Each accessor gives the objects, their absence, or the query that is still needed.
//!
//! Those of [`Pass`] also wake the workload when their answer changes. Marked objects do that anyway.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{
    context::Pass,
    flow::{Flow, Next, Stop},
    known::Known,
    observed::Gating,
};
use crate::effects::{Query, Write};
use crate::model::{
    Handle, Kind, Revision, Selector, Split, exclusion::Exclusion, marks, names, selector::Labels, status::RouteTarget,
};
use crate::traffic::classes::{ClassSource, Classes};
use crate::traffic::endpoints::{EndpointSlice, SERVICE_NAME};
use crate::traffic::{grant::Grant, route::Route, service::Service};
use crate::workloads::config::{Config, Source};
use crate::workloads::pod::{Crash, Trouble};
use crate::workloads::{Pod, ReplicaSet, Workload, budget::Budget, version::Version};

impl Known<'_> {
    pub fn revisions(&self) -> Flow<impl Iterator<Item = &Revision> + Clone> {
        self.need([Query::marked(Kind::Revision, &self.handle)]).map(|()| self.revisions.values())
    }

    /// At least the running one. This may show that something is in use, and never that it is not.
    pub fn some_revisions(&self) -> impl Iterator<Item = &Revision> {
        self.revisions.values()
    }

    pub fn is_revision_of_another(&self, name: &str) -> Flow<bool> {
        self.need([Query::named(Kind::Revision, name)]).map(|()| self.member_revisions.contains_key(name))
    }

    pub fn gating(&self) -> Flow<&Gating> {
        self.need([Query::named(Kind::Namespace, &self.namespace)]).map(|()| &self.gating)
    }

    /// The name of the plan that gates the workload, if any does.
    pub fn plan_name(&self) -> Flow<Option<&str>> {
        let of_namespace = self.gating()?.plan.as_deref();
        Ok(self.workload().and_then(|workload| workload.meta.label(marks::PLAN).or(of_namespace)))
    }

    /// The sets that the workload's selector finds, whoever controls them. Also reads its history.
    pub fn all_sets(&self) -> Flow<impl Iterator<Item = &ReplicaSet> + Clone> {
        self.need(self.history()).map(|()| self.sets.values())
    }

    pub fn versions(&self) -> Flow<impl Iterator<Item = &Version> + Clone> {
        self.need(self.history()).map(|()| self.versions.values())
    }

    pub fn pods(&self, selector: &Selector) -> Flow<Vec<&Pod>> {
        self.need([Query::labelled(Kind::Pod, selector.clone())])?;
        Ok(self.pods.values().filter(|pod| selector.matches(&pod.meta.labels)).collect())
    }

    /// The last lines of a container's log, unless there are none.
    pub fn log(&self, pod: &str, crash: &Crash) -> Flow<Option<&str>> {
        self.need([Query::log_of(pod, crash)])?;
        Ok(self.logs.get(pod).map(String::as_str).filter(|text| !text.is_empty()))
    }

    pub fn has_kept_log(&self, revision: &str) -> Flow<bool> {
        self.need([Query::named(Kind::KeptLog, revision)]).map(|()| self.kept_logs.contains(revision))
    }

    pub fn nodes(&self) -> Flow<&BTreeMap<String, Labels>> {
        self.need([Query::all(Kind::Node)]).map(|()| &self.nodes)
    }

    /// The budgets that leave this workload's canary out, and the canary's own.
    pub fn marked_budgets(&self) -> Flow<Vec<&Budget>> {
        let (kind, key) = (Kind::PodDisruptionBudget, Exclusion::key(&self.handle));
        let is_open = !self.answered.contains(&Query::all(kind));
        self.need(is_open.then(|| Query::labelled(kind, Selector::label(&key, "true"))))?;
        Ok(self.budgets.values().filter(|budget| budget.meta.label(&key).is_some()).collect())
    }

    pub fn slices(&self, service: &str) -> Flow<Vec<&EndpointSlice>> {
        self.need([Query::slices_of(service)])?;
        Ok(self.slices.values().filter(|slice| slice.meta.label(SERVICE_NAME) == Some(service)).collect())
    }

    /// The routes that carry a split of this workload, each with that split.
    pub fn splits(&self) -> Flow<impl Iterator<Item = (&Route, &Split)>> {
        self.unread_splits.clone().map_or(Ok(self.readable_splits()), |refusal| Err(Stop::Unreadable(refusal)))
    }

    /// The highest weight that is set for the canary.
    pub fn weight(&self) -> Flow<u32> {
        let switched = self.switched_service().map(|_| 100);
        Ok(self.splits()?.map(|(_, split)| split.weight).chain(switched).max().unwrap_or(0))
    }

    /// Whether any request is steered to the canary.
    pub fn is_exposed(&self) -> Flow<bool> {
        Ok(self.splits()?.any(|(_, split)| split.is_active()) || self.switched_service().is_some())
    }

    pub fn route(&self, kind: Kind, name: &str) -> Flow<Option<&Route>> {
        let found = self.routes.get(&(kind, name.to_owned()));
        let is_open = found.is_none() && !self.answered.contains(&Query::all(kind).within(names::unqualified(name).0));
        self.need(is_open.then(|| Query::route(kind, name))).map(|()| found)
    }

    pub fn classes(&self, route: &Route) -> Flow<&Classes> {
        let query = |ClassSource { kind, namespace, name }| Query {
            namespace,
            ..name.map_or(Query::all(kind), |name| Query::named(kind, &name))
        };
        self.need(self.classes.sources(route).into_iter().map(query)).map(|()| &self.classes)
    }

    /// The API server's objection to a dry run.
    pub fn trial(&self, write: &Write) -> Flow<Option<&String>> {
        let tried = self.trials.iter().find(|(tried, _)| tried == write);
        tried.map(|(_, objection)| objection.as_ref()).ok_or_else(|| Stop::Ask(Next::Try(Box::new(write.clone()))))
    }

    pub fn config(&self, source: &Source) -> Flow<Option<&Config>> {
        self.need([Query::named(source.kind, &source.name)]).map(|()| self.configs.get(source))
    }

    /// As it was at a resourceVersion.
    pub fn past_config(&self, source: &Source, at: &str) -> Flow<Option<&Config>> {
        self.need([Query { at: Some(at.to_owned()), ..Query::opted_in(source) }])?;
        Ok(self.past_configs.get(source))
    }

    /// The ConfigMaps and Secrets that Rollgate has made for the workload.
    pub fn copies(&self, workload: &Workload) -> Flow<Vec<(&Source, &Config)>> {
        let own = Selector::label(marks::COPY_FOR, &self.handle.id());
        self.need(self.copyable.iter().map(|kind| Query::labelled(*kind, own.clone())))?;
        Ok(self.configs.iter().filter(|(_, copy)| workload.meta.controls(&copy.meta)).collect())
    }
}

impl<'a> Pass<'a> {
    pub fn service(&mut self, name: &str) -> Flow<Option<&'a Service>> {
        if self.seen.services.get(name).is_none_or(|service| service.meta.marks.is_empty()) {
            self.follow(Query::named(Kind::Service, name))?;
        }
        Ok(self.seen.services.get(name))
    }

    pub fn services(&mut self) -> Flow<&'a BTreeMap<String, Service>> {
        self.follow(Query::all(Kind::Service)).map(|()| &self.seen.services)
    }

    /// Those that no rollout has marked. So the marks of other workloads' rollouts seldom wake this one.
    pub fn unmarked_services(&mut self) -> Flow<impl Iterator<Item = &'a Service> + use<'a>> {
        self.follow(Query::labelled(Kind::Service, Selector::without(marks::MANAGED)))?;
        Ok(self.seen.services.values().filter(|service| service.meta.label(marks::MANAGED).is_none()))
    }

    pub fn route(&mut self, target: &RouteTarget) -> Flow<Option<&'a Route>> {
        let (seen, Some(kind)) = (self.seen, target.as_kind()) else { return Ok(None) };
        if seen.readable_splits().all(|(route, _)| (route.kind, &route.meta.name) != (kind, &target.name)) {
            self.follow(Query::route(kind, &target.name))?;
        }
        seen.route(kind, &target.name)
    }

    /// Those of another `namespace`, or else of the workload's own.
    pub fn routes(&mut self, kind: Kind, namespace: Option<&str>) -> Flow<Vec<&'a Route>> {
        self.follow(Query::all(kind).within(namespace))?;
        Ok(self.seen.routes.values().filter(|it| it.kind == kind && it.foreign_namespace() == namespace).collect())
    }

    /// The other namespaces whose routes of a kind may point at a Service.
    pub fn granted(&mut self, kind: Kind, service: &str) -> Flow<BTreeSet<&'a str>> {
        self.follow(Query::all(Grant::KIND))?;
        let granted = self.seen.grants.values().flat_map(|grant| grant.namespaces(kind, service));
        Ok(granted.filter(|namespace| *namespace != self.seen.namespace).collect())
    }

    pub fn budgets(&mut self) -> Flow<Vec<&'a Budget>> {
        self.follow(Query::all(Kind::PodDisruptionBudget)).map(|()| self.seen.budgets.values().collect())
    }

    pub fn cordoned_nodes(&mut self) -> Flow<&'a BTreeSet<String>> {
        self.follow(Query::cordoned_nodes()).map(|()| &self.seen.cordoned)
    }

    pub fn pods(&mut self, selector: &Selector) -> Flow<Vec<&'a Pod>> {
        self.follow(Query::labelled(Kind::Pod, selector.clone()))?;
        self.seen.pods(selector)
    }

    pub fn pods_of(&mut self, set: &ReplicaSet) -> Flow<Vec<&'a Pod>> {
        let (layout, workload) = (self.seen.layout, self.seen.workload());
        let selected = self.pods(&layout.selector(workload, set))?;
        Ok(selected.into_iter().filter(|pod| layout.has_pod(workload, set, pod)).collect())
    }

    /// The worst reason why a ReplicaSet is short of available pods. The workload is woken when it turns fatal.
    pub fn trouble(&mut self, set: &ReplicaSet) -> Flow<Option<Trouble>> {
        if set.available >= set.size {
            return Ok(None);
        }
        let (pods, now) = (self.pods_of(set)?, self.now);
        let slowest = pods.iter().filter_map(|pod| Some((pod.mount_check_at()?, &pod.meta.uid))).min();
        if let Some((_, uid)) = slowest.filter(|(at, _)| self.is_due(*at)) {
            self.follow(Query::with_field(Kind::Event, "involvedObject.uid", uid))?;
        }
        let worst =
            pods.iter().filter_map(|pod| pod.trouble.clone()).min_by_key(|it| (it.fatal_at.is_none(), it.fatal_at));
        if let Some(fatal_at) = worst.as_ref().and_then(|it| it.fatal_at).filter(|at| *at > now) {
            self.is_due(fatal_at);
        }
        Ok(worst.or_else(|| set.refusal.clone().map(|message| Trouble { message, fatal_at: None })))
    }

    /// A Secret that has not opted in is not read, and counts as absent.
    pub fn config(&mut self, source: &Source) -> Flow<Option<&'a Config>> {
        self.follow(Query::opted_in(source))?;
        Ok(self.seen.configs.get(source))
    }

    /// When and why the workload's controller last failed to create a pod.
    pub fn creation_refusal(&mut self, workload: &Workload) -> Flow<Option<&'a (Timestamp, String)>> {
        self.follow(Query::with_field(Kind::Event, "involvedObject.uid", &workload.meta.uid))?;
        Ok(self.seen.creation_refusal.as_ref())
    }

    /// Another workload of the namespace.
    pub fn member(&mut self, handle: &Handle) -> Flow<Option<&'a Workload>> {
        self.follow(Query::named(handle.kind, &handle.name)).map(|()| self.seen.members.get(handle))
    }

    pub fn revisions_of(&mut self, members: &[Handle]) -> Flow<Vec<&'a Revision>> {
        let mut queries = members.iter().map(|member| Query::marked(Kind::Revision, member));
        self.seen.need(queries.clone())?;
        queries.try_for_each(|query| self.follow(query))?;
        Ok(self.seen.member_revisions.values().filter(|it| members.contains(&it.spec.workload.handle())).collect())
    }
}
