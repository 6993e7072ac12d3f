//! What users do to the cluster.

use rollgate::{
    model::{
        decision::{Action, Decision},
        hash::{bare_template, template_hash},
        hold::Hold,
        json::Json,
        kind::Kind,
        marks::{BYPASS, PLAN, splits},
        span::Span,
        split::Split,
    },
    workloads::workload::recreates,
};
use serde_json::{Value, json};

use crate::{
    Verdict,
    chart::{self, route},
    excuses::Cause,
    pods::{self, RESTARTED_AT, is_ready, version},
    store::{Object, Refused, name, owner},
    story::{Event, Health, partitioned},
    world::World,
};

const DEV: &str = "dev";
/// For how many ticks after an outage the router stays behind.
const CATCH_UP: u32 = 25;

pub fn template(health: Health, number: usize) -> Value {
    json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"image": format!("{health:?}-{number}")}]}})
}

impl World<'_> {
    pub fn manifest(&self, template: &Value, replicas: u32) -> Value {
        let strategy = if self.store.is_in_place() { "updateStrategy" } else { "strategy" };
        let mut spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": "web"}}, "template": template,
                          strategy: self.strategy, "revisionHistoryLimit": self.story.history_limit});
        self.story.stateful.iter().for_each(|fields| json_patch::merge(&mut spec, fields));
        json!({"kind": self.store.kind().name(), "metadata": {"name": "web", "labels": {PLAN: "careful"}}, "spec": spec})
    }

    pub fn applied(&self) -> &Value {
        self.templates.last().unwrap_or(&Value::Null)
    }

    pub fn latest(&self) -> Object {
        self.store
            .all(Kind::Revision)
            .max_by_key(|revision| revision["spec"]["number"].count())
            .cloned()
            .unwrap_or_default()
    }

    pub fn set_plan(&mut self, spec: &Value) {
        let plan = json!({"metadata": {"name": "careful"}, "spec": spec});
        let stored =
            self.store.update(Kind::Plan, plan.clone(), DEV).or_else(|_| self.store.create(Kind::Plan, plan, DEV));
        self.promises.ledger.set_plan(stored.ok());
    }

    pub fn create_workload(&mut self, workload: Value) {
        let template = &workload["spec"]["template"];
        self.promises.versions.insert(template_hash(template), version(template));
        self.promises.ledger.create_workload(version(template));
        self.promises.excuses.grant(Cause::Created);
        drop(self.store.create(self.store.kind(), workload, DEV));
    }

    /// Puts back a Service or a route that is missing.
    pub fn restore(&mut self) {
        drop((
            self.store.create(Kind::Service, chart::service(self.applied()), DEV),
            self.store.create(Kind::HttpRoute, route(), DEV),
        ));
    }

    pub fn decide(&mut self, user: &str, action: Action) {
        let mut revision = Value::clone(&self.latest());
        let step = revision["status"]["step"]
            .as_u64()
            .and_then(|step| step.try_into().ok())
            .filter(|_| action == Action::ConfirmStep);
        if let Some(decisions) = revision.pointer_mut("/spec/decisions").and_then(Value::as_array_mut) {
            decisions.push(json!(Decision::wish(action, step, None)));
            if let Ok(stored) = self.store.update(Kind::Revision, revision, user) {
                self.promises.ledger.decide(&stored, user, action, step);
                // A rejected template stays so through a restart, and a bypass then ships it with that.
                if action == Action::Bypass && !stored["status"]["decisionsAtEnd"].is_null() {
                    self.promises.ledger.bypass(version(self.templates.last().unwrap_or(&Value::Null)));
                }
            }
        }
    }

    fn change(&mut self, template: Value, replicas: Option<u32>) {
        self.edit(template, |workload| replicas.into_iter().for_each(|it| workload.put(&["spec", "replicas"], it)));
    }

    /// A new template comes from a manifest that has no bypass in it.
    fn edit(&mut self, template: Value, change: impl FnOnce(&mut Value)) {
        let (before, is_new) = (self.store.workload(), template != *self.applied());
        let mut workload = Value::clone(&before);
        workload.put(&["spec", "template"], template.clone());
        workload.set_annotation(BYPASS, before.annotation(BYPASS).filter(|_| !is_new));
        change(&mut workload);
        // A chart's Service comes first. If either is refused, the earlier chart is put back.
        let has_moved = chart::shape(&template) != chart::shape(self.applied());
        if has_moved && (self.store.webhook_is_down || !self.apply_service(&template)) {
            return;
        }
        let Ok(after) = self.store.update(self.store.kind(), workload, DEV) else {
            has_moved.then(|| self.apply_service(&self.applied().clone()));
            return;
        };
        if is_new {
            self.promises.versions.insert(template_hash(&template), version(&template));
            self.promises.ledger.bypassed = None;
            self.store.weather.applied.entry(pods::image(&template).to_owned()).or_insert(self.store.tick);
            self.templates.push(template);
        }
        if !self.store.is_in_place() {
            self.strategy = after["spec"]["strategy"].clone();
        }
        self.promises.excuses.grant_if(recreates(&after) && !recreates(&before), Cause::WasRolling);
        let shrinks = after["spec"]["replicas"].count() < before["spec"]["replicas"].count();
        self.promises.excuses.grant_if(shrinks && self.store.is_in_place(), Cause::NodesLeft);
        self.promises.excuses.grant_if(shrinks && self.store.tick < self.network.stale_until, Cause::RouterBehind);
        let grows = after["spec"]["replicas"].count() > before["spec"]["replicas"].count();
        self.promises.excuses.grant_if(grows && self.store.is_in_place(), Cause::NodesJoined);
        // A promotion's floor is a size intent.
        let has_floor =
            Hold::read(&after).is_some_and(|hold| hold.released) || self.latest()["status"]["phase"] == "Promoting";
        self.promises.excuses.grant_if(shrinks && self.store.webhook_is_down && has_floor, Cause::WebhookDown);
        self.promises.note_causes(&self.store);
        self.promises.note_room(&self.store);
    }

    fn apply_service(&mut self, template: &Value) -> bool {
        self.promises.excuses.grant(Cause::ServiceMoved);
        !matches!(self.store.update(Kind::Service, chart::service(template), DEV), Err(Refused::Denied(_)))
    }

    /// The next release's template.
    fn next(&self, health: Health) -> Value {
        chart::shaped_like(template(health, self.templates.len()), self.applied())
    }

    fn switch_strategy(&mut self, template: Value) {
        let rolling = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}});
        let strategy = if recreates(&self.store.workload()) { rolling } else { json!({"type": "Recreate"}) };
        self.edit(template, |workload| workload.put(&["spec", "strategy"], strategy));
    }

    /// Applies a StatefulSet's manifest with another strategy.
    fn apply_strategy(&mut self, strategy: Value, template: Value) {
        let before = self.store.workload();
        // A PUT cannot show that it wants the value which the hold has set.
        if before["spec"]["updateStrategy"] == strategy && self.strategy != strategy {
            self.patch(&json!({"spec": {"updateStrategy": partitioned(1000)}}));
        }
        let version = self.store.version;
        self.edit(template, |workload| workload.put(&["spec", "updateStrategy"], strategy.clone()));
        if self.store.version > version {
            let least = &mut self.promises.ledger.least_partition;
            *least = strategy["rollingUpdate"]["partition"].count().min(*least);
            self.strategy = strategy;
        }
    }

    fn undo_with_kubectl(&mut self) {
        let workload = self.store.workload();
        let earlier = self.templates.iter().rev().skip(1).find_map(|template| {
            let is_its_set = |set: &&Object| {
                *owner(set) == workload["metadata"]["uid"] && version(&set["spec"]["template"]) == version(template)
            };
            Some((template.clone(), self.store.all(Kind::ReplicaSet).find(is_its_set)?.clone()))
        });
        if let Some((template, set)) = earlier.filter(|_| workload["spec"]["paused"] != true) {
            self.edit(template, |workload| workload.set_annotation(BYPASS, set.annotation(BYPASS)));
        }
    }

    fn raise_weights(&mut self, least: u32) {
        let Some(mut spec) = self.store.get(Kind::Plan, "careful").map(|plan| plan["spec"].clone()) else { return };
        let steps = spec["steps"].as_array_mut().into_iter().flatten().filter(|step| step["weight"] != 0);
        steps.for_each(|step| step["weight"] = step["weight"].count().max(least).into());
        self.set_plan(&spec);
    }

    /// Applying the same manifests again changes nothing.
    fn reapply(&mut self) -> Verdict {
        let stored = self.store.workload();
        let mut workload = self.manifest(self.applied(), stored["spec"]["replicas"].count());
        workload.set_annotation(BYPASS, stored.annotation(BYPASS));
        if Hold::read(&stored).map_or(stored["spec"]["paused"] == true, |hold| hold.owner_paused) {
            workload.put(&["spec", "paused"], true);
        }
        let around = [
            (Kind::Service, chart::service(self.applied())),
            (Kind::HttpRoute, route()),
            (Kind::PodDisruptionBudget, chart::budget()),
        ];
        for (kind, manifest) in [(self.store.kind(), workload)].into_iter().chain(around) {
            let Some(before) = self.store.get(kind, "web").filter(|_| !self.store.webhook_is_down) else { continue };
            let after = self
                .store
                .update(kind, manifest, DEV)
                .map_err(|refusal| format!("a re-apply was refused: {refusal:?}"))?;
            if (&before["spec"], Hold::read(&before)) != (&after["spec"], Hold::read(&after)) {
                return Err(format!("a re-apply changed the {}", kind.name()));
            }
        }
        Ok(())
    }

    fn stable_template(&self) -> Option<Value> {
        let hold = Hold::read(&self.store.workload())?;
        self.templates.iter().find(|template| template_hash(template) == hold.stable).map(bare_template)
    }

    pub fn happen(&mut self, event: &Event) -> Verdict {
        self.store.say(|| format!("== {event:?}"));
        let (applied, number) = (self.applied().clone(), self.templates.len());
        match event {
            Event::Release(health) => self.change(self.next(*health), None),
            Event::Move(what, health) => self.change(chart::moved(self.next(*health), *what, number), None),
            Event::Drain => self.drain()?,
            Event::Return(back) => self.change(self.templates[number.saturating_sub(back + 1)].clone(), None),
            Event::Revert => self.change(self.stable_template().unwrap_or(applied), None),
            Event::Restart => {
                let mut restarted = applied;
                restarted.set_annotation(RESTARTED_AT, Some(&number.to_string()));
                self.change(restarted, None);
            }
            Event::Reapply => self.reapply()?,
            Event::Scale(replicas) => self.change(applied, Some(*replicas)),
            Event::ScaleAndRelease(replicas) => self.change(self.next(Health::Good), Some(*replicas)),
            Event::Decide(action) => self.decide("alice", *action),
            Event::OwnerPause(_) if self.store.is_daemon_set => {}
            Event::OwnerPause(paused) => {
                self.patch(&json!({"spec": {"paused": paused.then_some(true)}}));
                // The worker may take the hold back before the tick ends.
                self.promises.note_causes(&self.store);
            }
            Event::BypassAnnotation => {
                if self.patch(&json!({"metadata": {"annotations": {BYPASS: self.store.version.to_string()}}})) {
                    self.promises.ledger.bypass(version(&applied));
                }
            }
            Event::EditPlan(spec) => self.set_plan(spec),
            Event::RaiseWeights(least) => self.raise_weights(*least),
            Event::DeletePlan => {
                self.store.delete(Kind::Plan, "careful");
                self.promises.ledger.set_plan(None);
            }
            Event::Partition(_) if !self.store.is_stateful => {}
            Event::Partition(partition) => self.apply_strategy(partitioned(*partition), applied),
            Event::SwitchStrategy(health) if self.store.is_stateful => {
                let other =
                    if self.strategy["type"] == "OnDelete" { partitioned(0) } else { json!({"type": "OnDelete"}) };
                self.apply_strategy(other, health.map_or(applied, |it| self.next(it)));
            }
            Event::SwitchStrategy(_) | Event::KubectlUndo if self.store.is_daemon_set => {}
            Event::SwitchStrategy(health) => self.switch_strategy(health.map_or(applied, |it| self.next(it))),
            Event::KubectlUndo => self.undo_with_kubectl(),
            Event::Deny(verb, kind, ticks) => self.store.denial = Some((*verb, *kind, self.store.tick + ticks)),
            Event::DeafRouter(ticks) => self.network.deaf_until = self.store.tick + ticks,
            Event::Outage(_) if self.store.webhook_is_down => {}
            Event::Outage(ticks) if self.worker.is_resting(&self.store) => {
                self.outage_until = self.store.tick + ticks;
                self.store.webhook_is_down = true;
                self.worker.crash(self.outage_until);
                if ticks.is_multiple_of(2) {
                    let has_weight = splits(&self.store.web(Kind::HttpRoute)).iter().any(Split::is_active);
                    let knows_none = self.network.pods_behind("web-canary").is_empty();
                    self.promises.excuses.grant_if(has_weight && knows_none, Cause::RouterBehind);
                    self.network.stale_until = self.outage_until + CATCH_UP;
                    // The router looks a few ticks after it could.
                    let wait = Span::seconds((ticks + CATCH_UP + 5).into());
                    self.worker.catch_up_until = Some(wait.after(self.store.now()));
                }
            }
            Event::Outage(ticks) => self.worker.crash(self.store.tick + ticks.min(&15)),
            Event::Trouble(trouble, ticks) => {
                self.store.weather.troubles.insert(*trouble, self.store.tick..self.store.tick + ticks);
                self.worker.must_run = true;
            }
            Event::KillPod => self.kill_pod(),
            Event::DeleteService => {
                let name = self.rng.choice(["web", "web-canary"]).unwrap_or_default();
                self.promises.excuses.grant_if(self.store.get(Kind::Service, name).is_some(), Cause::ServiceDeleted);
                self.store.delete(Kind::Service, name);
            }
            Event::DeleteRoute => {
                self.promises.excuses.grant(Cause::RouteDeleted);
                self.store.delete(Kind::HttpRoute, "web");
            }
            Event::DeleteCanary => self.delete_canary(),
            Event::RestoreWorkload if self.store.webhook_is_down => {}
            Event::RestoreWorkload => {
                let mut dump = Value::clone(&self.store.workload());
                dump.discard(&["status"]);
                self.store.delete(self.store.kind(), name(&dump));
                self.create_workload(dump);
            }
        }
        Ok(())
    }

    /// Returns whether it was admitted.
    fn patch(&mut self, patch: &Value) -> bool {
        self.store.patch(self.store.kind(), "web", patch, DEV).is_ok()
    }

    fn kill_pod(&mut self) {
        let Some(pod) = self.rng.choice(self.store.list(Kind::Pod)) else { return };
        self.promises.excuses.grant_if(is_ready(&pod), Cause::PodKilled);
        pods::terminate(&mut self.store, &pod);
        self.promises.note_causes(&self.store);
    }

    fn delete_canary(&mut self) {
        let revision = self.latest();
        let Some(set) =
            self.store.all(Kind::ReplicaSet).find(|set| *owner(set) == revision["metadata"]["uid"]).cloned()
        else {
            return;
        };
        let patch = json!({"metadata": {"deletionTimestamp": self.store.now()}});
        drop(self.store.patch(Kind::ReplicaSet, name(&set), &patch, DEV));
        self.promises.excuses.grant(Cause::CanaryDeleted);
    }
}
