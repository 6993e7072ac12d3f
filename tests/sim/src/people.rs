//! What users do to the cluster.

use rollgate::model::{
    decision::{Action, Decision},
    hash::{bare_template, template_hash},
    hold::Hold,
    json::Json,
    kind::Kind,
    marks::{BYPASS, PLAN},
    span::Span,
};
use serde_json::{Value, json};

use crate::{
    Verdict, pods,
    store::{Object, name},
    story::{Event, Health},
    world::World,
};

const DEV: &str = "dev";
/// For how many ticks after an outage the router stays behind.
const CATCH_UP: u32 = 25;

pub fn service() -> Value {
    json!({"metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}})
}

pub fn route() -> Value {
    json!({"kind": "HTTPRoute", "metadata": {"name": "web"}, "spec": {"rules": [{"backendRefs": [{"name": "web", "weight": 1}]}]}})
}

pub fn template(health: Health, number: usize) -> Value {
    json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"image": format!("{health:?}-{number}")}]}})
}

impl World<'_> {
    pub fn manifest(&self, template: &Value, replicas: u32) -> Value {
        let strategy = if self.store.is_daemon_set { "updateStrategy" } else { "strategy" };
        let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": "web"}}, "template": template,
                          strategy: self.story.strategy, "revisionHistoryLimit": self.story.history_limit});
        json!({"kind": self.store.kind().name(), "metadata": {"name": "web", "labels": {PLAN: "careful"}}, "spec": spec})
    }

    pub fn applied(&self) -> &Value {
        self.templates.last().unwrap_or(&Value::Null)
    }

    pub fn latest(&self) -> Object {
        self.store
            .list(Kind::Revision)
            .into_iter()
            .max_by_key(|revision| revision["spec"]["number"].count())
            .unwrap_or_default()
    }

    pub fn set_plan(&mut self, spec: &Value) {
        let plan = json!({"metadata": {"name": "careful"}, "spec": spec});
        drop(self.store.update(Kind::Plan, plan.clone(), DEV).or_else(|_| self.store.create(Kind::Plan, plan, DEV)));
    }

    /// Puts back a Service or a route that is missing.
    pub fn restore(&mut self) {
        drop((self.store.create(Kind::Service, service(), DEV), self.store.create(Kind::HttpRoute, route(), DEV)));
    }

    pub fn decide(&mut self, user: &str, action: Action) {
        let mut revision = Value::clone(&self.latest());
        let step = revision["status"]["step"]
            .as_u64()
            .and_then(|step| step.try_into().ok())
            .filter(|_| action == Action::ConfirmStep);
        if let Some(decisions) = revision.pointer_mut("/spec/decisions").and_then(Value::as_array_mut) {
            decisions.push(json!(Decision::wish(action, step, None)));
            drop(self.store.update(Kind::Revision, revision, user));
        }
    }

    fn change(&mut self, template: Value, replicas: Option<u32>) {
        let mut workload = Value::clone(&self.store.workload());
        let before = workload["spec"]["replicas"].count();
        workload.put(&["spec", "template"], template.clone());
        workload.put(&["spec", "replicas"], replicas.unwrap_or(before));
        if self.store.update(self.store.kind(), workload, DEV).is_ok() && template != *self.applied() {
            self.templates.push(template);
        }
        // Nodes leave with their pods, whatever those carry. A promotion's floor lapses while the webhook is down.
        let is_unguarded =
            self.store.is_daemon_set || (self.store.webhook_is_down && self.latest()["status"]["phase"] == "Promoting");
        if replicas.is_some_and(|replicas| replicas == 0 || (replicas < before && is_unguarded)) {
            self.promises.disturb();
        }
    }

    /// 3: applying the same manifests again changes nothing.
    fn reapply(&mut self) -> Verdict {
        let stored = self.store.workload();
        let mut workload = self.manifest(self.applied(), stored["spec"]["replicas"].count());
        workload.set_annotation(BYPASS, stored.annotation(BYPASS));
        if Hold::read(&stored).map_or(stored["spec"]["paused"] == true, |hold| hold.owner_paused) {
            workload.put(&["spec", "paused"], true);
        }
        for (kind, manifest) in [(self.store.kind(), workload), (Kind::Service, service()), (Kind::HttpRoute, route())]
        {
            let Some(before) = self.store.get(kind, "web").filter(|_| !self.store.webhook_is_down) else { continue };
            let after = self
                .store
                .update(kind, manifest, DEV)
                .map_err(|refusal| format!("promise 3: a re-apply was refused: {refusal:?}"))?;
            if (&before["spec"], Hold::read(&before)) != (&after["spec"], Hold::read(&after)) {
                return Err(format!("promise 3: a re-apply changed the {}", kind.name()));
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
            Event::Release(health) => self.change(template(*health, number), None),
            Event::Return(back) => self.change(self.templates[number.saturating_sub(back + 1)].clone(), None),
            Event::Revert => self.change(self.stable_template().unwrap_or(applied), None),
            Event::Restart => {
                let mut restarted = applied;
                restarted.set_annotation("kubectl.kubernetes.io/restartedAt", Some(&number.to_string()));
                self.change(restarted, None);
            }
            Event::Reapply => self.reapply()?,
            Event::Scale(replicas) => self.change(applied, Some(*replicas)),
            Event::ScaleAndRelease(replicas) => self.change(template(Health::Good, number), Some(*replicas)),
            Event::Decide(action) => self.decide("alice", *action),
            Event::OwnerPause(_) if self.store.is_daemon_set => {}
            Event::OwnerPause(paused) => self.patch(&json!({"spec": {"paused": paused.then_some(true)}})),
            Event::BypassAnnotation => {
                self.patch(&json!({"metadata": {"annotations": {BYPASS: self.store.tick.to_string()}}}))
            }
            Event::EditPlan(spec) => self.set_plan(spec),
            Event::DeletePlan => self.store.delete(Kind::Plan, "careful"),
            Event::Outage(_) if self.store.webhook_is_down => {}
            Event::Outage(ticks) if self.worker.is_resting(&self.store) => {
                self.outage_until = self.store.tick + ticks;
                self.store.webhook_is_down = true;
                self.worker.crash(self.outage_until);
                if ticks.is_multiple_of(2) {
                    self.network.stale_until = self.outage_until + CATCH_UP;
                    // The router looks a few ticks after it could.
                    let wait = Span::seconds((ticks + CATCH_UP + 5).into());
                    self.worker.catch_up_until = Some(wait.after(self.store.now()));
                }
            }
            Event::Outage(ticks) => self.worker.crash(self.store.tick + ticks.min(&15)),
            Event::KillPod | Event::DeleteService | Event::DeleteRoute | Event::RestoreWorkload => self.destroy(event),
        }
        Ok(())
    }

    fn patch(&mut self, patch: &Value) {
        drop(self.store.patch(self.store.kind(), "web", patch, DEV));
    }

    fn destroy(&mut self, event: &Event) {
        self.promises.disturb();
        match event {
            Event::DeleteService => {
                self.store.delete(Kind::Service, self.rng.choice(["web", "web-canary"]).unwrap_or_default())
            }
            Event::DeleteRoute => self.store.delete(Kind::HttpRoute, "web"),
            Event::RestoreWorkload if !self.store.webhook_is_down => {
                let mut dump = Value::clone(&self.store.workload());
                dump.discard(&["status"]);
                self.store.delete(self.store.kind(), name(&dump));
                self.promises.promoted.insert(template_hash(self.applied()));
                drop(self.store.create(self.store.kind(), dump, DEV));
            }
            _ => self
                .rng
                .choice(self.store.list(Kind::Pod))
                .into_iter()
                .for_each(|pod| pods::terminate(&mut self.store, &pod)),
        }
    }
}
