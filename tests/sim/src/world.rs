//! Plays a story, tick by tick. A tick is one second.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use rollgate::model::{decision::Action, hash::template_hash, hold::Hold, json::Json, kind::Kind};
use serde_json::{Value, json};

use crate::{
    Verdict, daemon_set_controller,
    deployment_controller::Controller,
    network::Network,
    outage::Standing,
    people, pods,
    promises::{self, Promises},
    store::Store,
    story::{Event, Health, Story},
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
}

pub struct World<'a> {
    pub story: &'a Story,
    pub store: Store,
    pub worker: Worker,
    pub promises: Promises,
    pub rng: Rng,
    /// Every template that was applied, oldest first.
    pub templates: Vec<Value>,
    pub outage_until: u32,
    controller: Controller,
    daemon_set_controller: daemon_set_controller::Controller,
    pub network: Network,
    starts: BTreeMap<String, usize>,
    behind: Vec<Standing>,
    /// The store's version, and for how many ticks it has had it.
    stillness: (u64, u32),
}

pub fn play(story: &Story, trace: bool) -> Verdict<Record> {
    let mut world = World {
        story,
        store: Store::default(),
        worker: Worker::default(),
        promises: Promises::default(),
        rng: Rng::with_seed(story.seed),
        templates: vec![people::template(Health::Good, 0)],
        outage_until: 0,
        controller: Controller::default(),
        daemon_set_controller: Default::default(),
        network: Network::default(),
        starts: BTreeMap::new(),
        behind: Vec::new(),
        stillness: (0, 0),
    };
    world.play(trace).map_err(|breach| format!("at {}s, {breach}", world.store.tick))
}

impl World<'_> {
    fn play(&mut self, trace: bool) -> Verdict<Record> {
        let (story, mut record) = (self.story, Record::default());
        self.store.is_daemon_set = story.is_daemon_set;
        self.promises.promoted.insert(template_hash(self.applied()));
        self.promises.disturb();
        self.set_plan(&story.plan);
        self.restore();
        drop(self.store.create(self.store.kind(), self.manifest(self.applied(), story.replicas), "dev"));
        (0..25).try_for_each(|_| self.tick())?;
        self.promises.is_disturbed = false;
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
        let reasons = |revision: &Value| {
            revision["status"]["timeline"].items().iter().map(|it| it["reason"].text().to_owned()).collect()
        };
        record.timelines = self.store.list(Kind::Revision).iter().map(|revision| reasons(revision)).collect();
        record.starts =
            self.templates.iter().filter_map(|template| self.starts.remove(pods::image(template))).collect();
        record.behind = std::mem::take(&mut self.behind);
        self.last_release()?;
        Ok(record)
    }

    /// Whatever has happened, a good version must still get out, and leave nothing behind.
    fn last_release(&mut self) -> Verdict {
        self.set_plan(&json!({"traffic": {"routes": [{"kind": "HTTPRoute"}], "drain": format!("{DRAIN}s")}, "steps": [{"weight": 50}]}));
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
        if workload["spec"]["revisionHistoryLimit"] != self.story.history_limit {
            return Err("promise 3: revisionHistoryLimit was not restored".into());
        }
        promises::trace(&self.store).map_or(Ok(()), |object| Err(format!("promise 3: a trace is left on {object}")))
    }

    /// Does only what the status asks people to do, until no revision runs.
    fn come_to_rest(&mut self, is_last: bool) -> Verdict {
        for _ in 0..PATIENCE {
            self.tick()?;
            let (latest, workload) = (self.latest(), self.store.workload());
            if self.store.webhook_is_down || self.stillness.1 < 3 {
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
            } else if holds("Paused") {
                self.decide("alice", Action::Resume);
            } else if let Some((_, set)) =
                status["message"].text().split_once("delete ReplicaSet ").filter(|_| holds("Stalled"))
            {
                self.promises.disturb();
                self.store.delete(Kind::ReplicaSet, set);
            } else if holds("Stalled") && !is_last {
                self.decide("alice", Action::Rollback);
            }
        }
        Err(format!("promise 5: the run is stuck: {}", self.latest()["status"]["message"]))
    }

    fn tick(&mut self) -> Verdict {
        let noise = self.story.noise;
        self.store.tick += 1;
        self.store.webhook_is_down = self.store.tick < self.outage_until;
        if let Ok(gate) = self.latest()["status"]["waitingFor"].text().parse()
            && self.rng.u8(..100) < self.story.approval
        {
            let approver = self.rng.choice(["alice", "bob"]).unwrap_or_default();
            self.decide(approver, gate);
        }
        if self.rng.u8(..10) == 0 {
            self.restore();
        }
        let is_still = self.stillness.0 == self.store.version && self.stillness.1 > 12;
        // With the worker on both sides, each of its writes can meet the cluster in either order.
        self.worker.tick(&mut self.store, &mut self.promises, noise, &mut self.rng)?;
        if !is_still || self.stillness.0 != self.store.version {
            self.run_cluster()?;
            self.worker.tick(&mut self.store, &mut self.promises, noise, &mut self.rng)?;
            let applied = self.templates.last().unwrap_or(&Value::Null);
            self.promises.after_tick(&self.store, &self.network, applied, self.worker.is_resting(&self.store))?;
        }
        if self.store.tick < self.network.stale_until {
            self.behind.push(Standing::of(&self.store, &self.latest()));
        }
        self.stillness =
            (self.store.version, if self.stillness.0 == self.store.version { self.stillness.1 + 1 } else { 0 });
        Ok(())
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
        for pod in started {
            self.promises.pod_started(store, &pod)?;
            *self.starts.entry(pods::image(&pod).to_owned()).or_default() += 1;
        }
        shrunk.iter().try_for_each(|set| self.promises.set_shrunk(store, set))?;
        self.network.tick(store, noise, rng);
        Ok(())
    }
}
