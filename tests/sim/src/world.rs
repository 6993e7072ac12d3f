//! Plays a story, tick by tick. A tick is one second.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use rollgate::model::{decision::Action, hold::Hold, json::Json, kind::Kind, marks::MANAGED};
use serde_json::{Value, json};

use crate::{
    Verdict,
    chart::{self, Move},
    coverage::Coverage,
    daemon_set_controller,
    deployment_controller::Controller,
    excuses::Cause,
    network::Network,
    outage::Standing,
    people, pods,
    promises::{self, Promises},
    stateful_set_controller::{self, Deed},
    store::{Store, Verb},
    story::{Event, Health, Story, partitioned},
    worker::Worker,
};

pub const DRAIN: u32 = 5;
/// How long an event waits for its phase.
const LONGEST_CUE: u32 = 40;
/// How long the system gets to come to rest.
const PATIENCE: u32 = 900;

/// What came of a story, before the last release that every story ends with.
#[derive(Debug, Default)]
pub struct Record {
    /// The reasons in each revision's timeline.
    pub timelines: Vec<Vec<String>>,
    /// Pod starts, for each template in the order of its first application.
    pub starts: Vec<usize>,
    pub met: BTreeSet<(String, String)>,
    /// One for each tick in which the router was behind.
    pub behind: Vec<Standing>,
    /// Of the whole story.
    pub coverage: Coverage,
}

pub struct World<'a> {
    pub story: &'a Story,
    pub store: Store,
    pub worker: Worker,
    pub promises: Promises,
    pub rng: Rng,
    /// Every template that was applied, oldest first.
    pub templates: Vec<Value>,
    pub strategy: Value,
    pub outage_until: u32,
    controller: Controller,
    daemon_set_controller: daemon_set_controller::Controller,
    stateful_set_controller: stateful_set_controller::Controller,
    pub network: Network,
    starts: BTreeMap<String, usize>,
    behind: Vec<Standing>,
    /// The store's version, and for how many ticks it has had it.
    stillness: (u64, u32),
}

pub fn play(story: &Story, trace: bool) -> Verdict<Record> {
    let mut world = World::new(story);
    world.play(trace).map_err(|breach| format!("at {}s, {breach}", world.store.tick))
}

impl<'a> World<'a> {
    pub fn new(story: &'a Story) -> Self {
        let first = people::template(Health::Good, 0);
        Self {
            story,
            store: Store::default(),
            worker: Worker::default(),
            promises: Promises::default(),
            rng: Rng::with_seed(story.seed),
            templates: vec![if story.has_chart { chart::moved(first, Move::Port, 0) } else { first }],
            strategy: story.strategy.clone(),
            outage_until: 0,
            controller: Controller::default(),
            daemon_set_controller: Default::default(),
            stateful_set_controller: Default::default(),
            network: Network::default(),
            starts: BTreeMap::new(),
            behind: Vec::new(),
            stillness: (0, 0),
        }
    }

    pub fn play(&mut self, trace: bool) -> Verdict<Record> {
        let (story, mut record) = (self.story, Record::default());
        self.store.is_daemon_set = story.is_daemon_set;
        self.store.is_stateful = story.stateful.is_some();
        self.promises.ledger.least_partition = story.strategy["rollingUpdate"]["partition"].count();
        self.worker.broken_kind = (story.seed % 7 == 6).then_some(Kind::VirtualService);
        self.set_plan(&story.plan);
        self.restore();
        if story.has_chart && !self.store.is_in_place() {
            drop(self.store.create(Kind::PodDisruptionBudget, chart::budget(), "dev"));
        }
        self.create_workload(self.manifest(self.applied(), story.replicas));
        (0..25).try_for_each(|_| self.tick())?;
        self.promises.coverage = Coverage::default();
        self.store.trace = trace;
        for (cue, event) in &story.events {
            for _ in 0..LONGEST_CUE {
                if cue.phase.is_none_or(|phase| self.latest()["status"]["phase"] == *phase.to_string()) {
                    break;
                }
                self.tick()?;
            }
            (0..cue.delay).try_for_each(|_| self.tick())?;
            let kind = format!("{event:?}").chars().take_while(char::is_ascii_alphabetic).collect();
            record.met.insert((kind, self.latest()["status"]["phase"].text().to_owned()));
            self.happen(event)?;
        }
        self.come_to_rest(false)?;
        if self.store.is_stateful {
            self.promises.check_way_back(&self.store)?;
        }
        let reasons = |revision: &Value| {
            revision["status"]["timeline"].items().iter().map(|it| it["reason"].text().to_owned()).collect()
        };
        record.timelines = self.store.list(Kind::Revision).iter().map(|revision| reasons(revision)).collect();
        record.starts =
            self.templates.iter().filter_map(|template| self.starts.remove(pods::image(template))).collect();
        record.behind = std::mem::take(&mut self.behind);
        self.last_release()?;
        record.coverage = std::mem::take(&mut self.promises.coverage);
        Ok(record)
    }

    /// Whatever has happened, a good version must still get out, and leave nothing behind.
    pub fn last_release(&mut self) -> Verdict {
        self.set_plan(&json!({"traffic": {"routes": [{"kind": "HTTPRoute"}], "drain": format!("{DRAIN}s")}, "steps": [{"weight": 50}]}));
        self.happen(&Event::Partition(0))?;
        self.happen(&Event::Release(Health::Good))?;
        self.come_to_rest(true)?;
        let (latest, workload) = (self.latest(), self.store.workload());
        if latest["status"]["phase"] != "Succeeded" || latest["spec"]["template"] != *self.applied() {
            return Err(format!(
                "the last release ended as {} {}",
                latest["status"]["phase"], latest["status"]["message"]
            ));
        }
        let pods = self.store.list(Kind::Pod);
        let is_new = |pod: &Value| {
            pods::is_ready(pod) && pod.label("track").is_none() && pods::image(pod) == pods::image(self.applied())
        };
        if pods.len() != workload["spec"]["replicas"].count() as usize || !pods.iter().all(|pod| is_new(pod)) {
            return Err("the last release left the wrong pods".into());
        }
        if self.store.is_stateful && workload["spec"]["updateStrategy"] != partitioned(0) {
            return Err("the strategy was not restored".into());
        }
        if workload["spec"]["revisionHistoryLimit"] != self.story.history_limit {
            return Err("revisionHistoryLimit was not restored".into());
        }
        if self.store.get(Kind::Service, "web").is_some_and(|it| it["spec"] != chart::service(self.applied())["spec"]) {
            return Err("the Service is not the applied one".into());
        }
        promises::trace(&self.store).map_or(Ok(()), |object| Err(format!("a trace is left on {object}")))
    }

    /// Does only what the status asks people to do, until no revision runs.
    pub fn come_to_rest(&mut self, is_last: bool) -> Verdict {
        for _ in 0..PATIENCE {
            self.tick()?;
            let (latest, workload) = (self.latest(), self.store.workload());
            let is_hampered = self.store.denied().is_some()
                || self.worker.feeds.is_lagging()
                || self.store.tick < self.network.deaf_until;
            if self.store.webhook_is_down || is_hampered || self.stillness.1 < 3 {
                continue;
            }
            let (status, hold) = (&latest["status"], Hold::read(&workload));
            let holds =
                |name: &str| status["conditions"].items().iter().any(|it| it["type"] == name && it["status"] == "True");
            if hold.as_ref().map_or(workload["spec"]["paused"] == true, |hold| hold.owner_paused) {
                self.happen(&Event::OwnerPause(false))?;
            } else if self.store.get(Kind::Plan, "careful").is_none() {
                self.set_plan(&self.story.plan.clone());
            } else if latest.is_null() || !status["decisionsAtEnd"].is_null() {
                if hold.is_none_or(|hold| hold.rejected.is_some()) && self.stillness.1 > 8 {
                    return Ok(());
                }
            } else if status["message"].text().contains("scaled to zero")
                || status["message"].text().contains("no node runs")
            {
                self.happen(&Event::Scale(2))?;
            } else if ["; lower it", "; delete a pod"].iter().any(|remedy| status["message"].text().contains(remedy)) {
                self.happen(&Event::Partition(0))?;
            } else if holds("Paused") {
                self.decide("alice", Action::Resume);
            } else if let Some((_, set)) =
                status["message"].text().split_once("delete ReplicaSet ").filter(|_| holds("Stalled"))
            {
                self.promises.excuses.grant(Cause::CanaryDeleted);
                self.store.delete(Kind::ReplicaSet, set);
            } else if (holds("Stalled") || status["message"].text().contains("let it succeed there")) && !is_last {
                self.decide("alice", Action::Rollback);
            }
        }
        Err(format!("the run is stuck: {}", self.latest()["status"]["message"]))
    }

    fn tick(&mut self) -> Verdict {
        let noise = self.story.noise;
        self.store.tick += 1;
        self.store.webhook_is_down = self.store.tick < self.outage_until;
        let latest = self.latest();
        if let Some(gate) = latest["status"]["waitingFor"].as_str() {
            self.promises.ledger.attempt(&latest).into_iter().for_each(|it| _ = it.awaited.insert(gate.to_owned()));
            if let Some(gate) = gate.parse().ok().filter(|_| self.rng.u8(..100) < self.story.approval) {
                let approver = self.rng.choice(["alice", "bob"]).unwrap_or_default();
                self.decide(approver, gate);
            }
        }
        if self.rng.u8(..10) == 0 {
            self.restore();
        }
        let (denied, is_deaf) = (self.store.denied(), self.store.tick < self.network.deaf_until);
        self.promises.excuses.grant_if(denied.is_some_and(|it| blocks_rollback(&self.store, it)), Cause::Denied);
        self.promises.excuses.grant_if(is_deaf && self.may_give_up(&latest), Cause::RouterDeaf);
        let is_lagging = self.store.tick <= self.network.deaf_until.max(self.network.stale_until) + 3;
        let is_still = self.stillness.0 == self.store.version && self.stillness.1 > 12 && !is_lagging;
        // The controller tries a status again that was refused during an outage.
        let is_still = is_still && !(self.store.is_stateful && self.store.tick == self.outage_until);
        // With the worker on both sides, each of its writes can meet the cluster in either order.
        self.worker.tick(&mut self.store, &mut self.promises, noise, &mut self.rng)?;
        if !is_still || self.stillness.0 != self.store.version {
            self.run_cluster()?;
            self.worker.tick(&mut self.store, &mut self.promises, noise, &mut self.rng)?;
        }
        self.promises.after_change(&self.store, &self.network, self.templates.last().unwrap_or(&Value::Null))?;
        let is_up =
            !self.store.webhook_is_down && self.store.tick >= self.worker.down_until && !self.worker.feeds.is_lagging();
        self.promises.end_tick(&self.store, is_up, denied.is_none() && !is_lagging);
        if self.store.tick < self.network.stale_until {
            self.behind.push(Standing::of(&self.store, &self.latest()));
        }
        self.stillness =
            (self.store.version, if self.stillness.0 == self.store.version { self.stillness.1 + 1 } else { 0 });
        Ok(())
    }

    fn may_give_up(&self, revision: &Value) -> bool {
        let (ledger, outcome) = (&self.promises.ledger, &revision["status"]["outcome"]);
        let is_reverted = ledger.stable() == pods::version(self.applied()) && outcome["becomesStable"] != true;
        let is_overtaken = revision["spec"]["template"] != *self.applied();
        outcome["phase"] == "Failed" || is_reverted || (is_overtaken && ledger.bypassed.is_some())
    }

    fn run_cluster(&mut self) -> Verdict {
        let (noise, store, rng) = (self.story.noise, &mut self.store, &mut self.rng);
        if self.stillness.1 == 0 && rng.u8(..100) < noise {
            let kind = rng.choice([store.kind(), Kind::Service, Kind::HttpRoute]).unwrap_or(Kind::Service);
            drop(store.patch(
                kind,
                "web",
                &json!({"metadata": {"annotations": {"touched": store.tick.to_string()}}}),
                "other",
            ));
        }
        store.collect_garbage();
        self.controller.tick(store, noise, rng);
        let (mut started, shrunk) = pods::tick(store, noise, rng);
        if store.is_daemon_set {
            started.extend(self.daemon_set_controller.tick(store, noise, rng));
        }
        let deeds = if store.is_stateful { self.stateful_set_controller.tick(store, noise, rng) } else { Vec::new() };
        for deed in deeds {
            match deed {
                Deed::Started(pod) => started.push(pod),
                Deed::Stopped(pod) => self.promises.member_stopped(store, &pod, false)?,
            }
        }
        for pod in started {
            self.promises.pod_started(store, &pod)?;
            *self.starts.entry(pods::image(&pod).to_owned()).or_default() += 1;
        }
        shrunk.iter().try_for_each(|set| self.promises.set_shrunk(store, set))?;
        self.network.tick(store, noise, rng);
        Ok(())
    }
}

/// Taking requests off a canary needs to see the rollout, and to write the route or, with none, what selects or sizes the pods.
fn blocks_rollback(store: &Store, (verb, kind): (Verb, Kind)) -> bool {
    let is_routed = store.web(Kind::HttpRoute).label(MANAGED).is_some();
    match verb {
        Verb::Read => [store.kind(), Kind::Revision, Kind::ReplicaSet, Kind::Service, Kind::HttpRoute].contains(&kind),
        Verb::Write if is_routed => kind == Kind::HttpRoute,
        Verb::Write => [Kind::ReplicaSet, Kind::Service].contains(&kind),
    }
}
