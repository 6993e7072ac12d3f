//! A workload, a plan, and what happens to them.

use std::fmt;

use fastrand::Rng;
use rollgate::model::{decision::Action, kind::Kind, status::Phase};
use serde_json::{Value, json};

pub use crate::{chart::Move, store::Verb, weather::Trouble};

/// Of every check and hook, in ticks.
pub const INTERVAL: u32 = 3;
pub(crate) const BAKE: u32 = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Health {
    Good,
    Crashes,
    NeverReady,
    /// Ready, but it fails requests, which only a check can see.
    Errs,
    /// The same, but only from 20 seconds after a pod has started.
    Decays,
}

#[derive(Clone, Debug)]
pub enum Event {
    /// A template that was never seen before.
    Release(Health),
    /// The same with another port or label, and with a Service that is made for it.
    Move(Move, Health),
    /// Evicts every pod that the disruption budgets let go.
    Drain,
    /// The template of this many releases ago.
    Return(usize),
    Revert,
    Restart,
    Reapply,
    Scale(u32),
    ScaleAndRelease(u32),
    Decide(Action),
    OwnerPause(bool),
    BypassAnnotation,
    EditPlan(Value),
    DeletePlan,
    KillPod,
    DeleteService,
    DeleteRoute,
    /// Deletes the workload, and creates it again from a dump.
    RestoreWorkload,
    /// Neither the webhook nor the worker runs, for this many ticks. An even number also leaves the router behind.
    Outage(u32),
    /// From RollingUpdate to Recreate, or for a StatefulSet to OnDelete, or back, by itself or with a new template.
    SwitchStrategy(Option<Health>),
    /// `kubectl rollout undo`, which also brings back the ReplicaSet's annotations.
    KubectlUndo,
    /// Raises the weight of each step of the plan to at least this.
    RaiseWeights(u32),
    /// Deletes the canary's ReplicaSet in the foreground.
    DeleteCanary,
    /// For this many ticks, Rollgate may not read or write a kind.
    Deny(Verb, Kind, u32),
    /// For this many ticks, the router takes in no change of the route.
    DeafRouter(u32),
    /// The owner of a StatefulSet sets its partition.
    Partition(u32),
    /// For this many ticks.
    Trouble(Trouble, u32),
}

/// When an event happens: after `delay` ticks, counted from the phase if one is given and comes soon.
#[derive(Clone, Debug)]
pub struct Cue {
    pub phase: Option<Phase>,
    pub delay: u32,
}

#[derive(Clone, Debug)]
pub struct Story {
    pub seed: u64,
    pub is_daemon_set: bool,
    /// For a StatefulSet, the fields of the spec that only that kind has.
    pub stateful: Option<Value>,
    /// Its pods declare a port, and a Deployment's have a disruption budget.
    pub has_chart: bool,
    pub replicas: u32,
    pub strategy: Value,
    pub history_limit: u32,
    pub plan: Value,
    /// The chance, in percent and for each tick, that someone approves a waiting gate.
    pub approval: u8,
    /// The chance, in percent, of a crash after a write, of an edit by another writer, and of a lagging cache.
    pub noise: u8,
    pub events: Vec<(Cue, Event)>,
}

fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

fn gate(rng: &mut Rng) -> Value {
    pick(rng, &[Value::Null, Value::Null, json!({}), json!({}), json!({"approvals": 2}), json!({"timeout": "25s"})])
}

fn without_nulls(object: Value) -> Value {
    let mut kept = json!({});
    json_patch::merge(&mut kept, &object);
    kept
}

fn plan(rng: &mut Rng) -> Value {
    let (mut weight, is_routed) = (0, rng.u8(..4) > 0);
    let steps: Value = (0..pick(rng, &[0, 1, 1, 2, 2, 3]))
        .map(|_| {
            weight = pick(rng, &[0, 10, 30, 50, 100]).max(weight).max((!is_routed).into());
            let replicas = pick(rng, &[Value::Null, Value::Null, json!(1), json!("100%")]);
            without_nulls(
                json!({"weight": weight, "replicas": replicas, "duration": pick(rng, &["0", "5s"]), "gate": gate(rng)}),
            )
        })
        .collect();
    let mut sometimes = |chance: u8, choices: &[Value]| -> Value {
        (weight > 0 && rng.u8(..100) < chance).then(|| pick(rng, choices)).into_iter().collect()
    };
    let smoke = |count| json!({"name": "smoke", "probe": {}, "count": count});
    let checks = sometimes(50, &[smoke(1), smoke(2), json!({"name": "smoke", "probe": {}, "compare": {}})]);
    let hooks = sometimes(
        25,
        &[false, true].map(|it| json!({"name": "test", "url": "http://test/", "async": it, "timeout": "20s"})),
    );
    let alerts = sometimes(25, &[json!({"name": "chat", "type": "Slack", "url": "http://chat/"})]);
    let routes = if is_routed { json!([{"kind": "HTTPRoute"}]) } else { json!([]) };
    json!({
        "gates": without_nulls(json!({"confirmRollout": gate(rng), "confirmPromotion": gate(rng)})), "steps": steps,
        "analysis": {"interval": format!("{INTERVAL}s"), "checks": checks}, "hooks": hooks, "alerts": alerts,
        "traffic": {"routes": routes, "drain": format!("{}s", crate::world::DRAIN)}, "progressDeadline": "60s",
        "onDeadline": pick(rng, &["Rollback", "Rollback", "Report"]), "fastTrack": {"skipGates": rng.bool()}, "historyLimit": pick(rng, &[1, 3]),
    })
}

/// Gives a plan one of the strategies beyond plain weights.
fn vary(plan: &mut Value, rng: &mut Rng) {
    let is_routed = plan["traffic"]["routes"] != json!([]);
    let steps = plan["steps"].as_array_mut().into_iter().flatten();
    match rng.u8(..6) {
        0 => {
            let preview = without_nulls(json!({"replicas": "100%", "weight": 0, "gate": gate(rng)}));
            (plan["steps"], plan["traffic"]["routes"]) =
                (json!([preview, {"weight": 100, "duration": "8s"}]), json!([]));
        }
        1 => steps
            .filter(|step| [10, 30, 50].iter().any(|it| step["weight"] == *it))
            .for_each(|step| step["baseline"] = rng.bool().into()),
        2 if is_routed => {
            steps.take(1).for_each(|step| step["match"] = json!([{"headers": [{"name": "x-canary", "value": "yes"}]}]));
            plan["traffic"]["handBack"] = json!({"decrement": 20, "interval": "2s"});
        }
        _ => plan["capacity"] = "Replace".into(),
    }
    if rng.u8(..4) == 0 {
        plan["canaryLabels"] = json!({"track": "new"});
    }
}

/// Makes the plan's route an optional one that does not exist, and begins with a step that must get no request.
fn ask_for_another_route(plan: &mut Value) {
    let Some(route) = plan["traffic"]["routes"].get_mut(0) else { return };
    (route["name"], route["optional"]) = ("other".into(), true.into());
    if let Some(steps) = plan["steps"].as_array_mut().filter(|steps| !steps.is_empty()) {
        steps.insert(0, json!({"replicas": 1, "weight": 0, "gate": {}}));
    }
}

fn event(rng: &mut Rng) -> Event {
    match rng.u8(..28) {
        0..3 => Event::Release(Health::Good),
        3 => Event::Release(Health::Errs),
        4 => Event::Release(Health::Crashes),
        5 => Event::Release(Health::NeverReady),
        6 => Event::Return(rng.usize(1..4)),
        7 | 8 => Event::Revert,
        9 => Event::Restart,
        10 => Event::Reapply,
        11..14 => Event::Scale(pick(rng, &[0, 1, 2, 4, 6])),
        14 => Event::ScaleAndRelease(pick(rng, &[0, 3, 5])),
        15 | 16 => Event::Decide(Action::Rollback),
        17..20 => Event::Decide(pick(
            rng,
            &[Action::Pause, Action::Pause, Action::Resume, Action::Retry, Action::Retry, Action::Bypass],
        )),
        20 => Event::OwnerPause(rng.bool()),
        21 | 22 => Event::EditPlan(plan(rng)),
        23 => pick(rng, &[Event::DeletePlan, Event::BypassAnnotation]),
        24 => Event::KillPod,
        25 => pick(rng, &[Event::DeleteService, Event::DeleteRoute, Event::RestoreWorkload]),
        _ => Event::Outage(rng.u32(1..25)),
    }
}

/// A few events that belong together, and that chance would seldom put in a row.
fn episode(rng: &mut Rng) -> Vec<(Cue, Event)> {
    let delay = pick(rng, &[0, 2, 5, 8, 11, 15]);
    let during = |phase, event| (Cue { phase: Some(phase), delay }, event);
    let then = |event| (Cue { phase: None, delay: 2 }, event);
    let any_phase =
        pick(rng, &[Phase::Pending, Phase::Progressing, Phase::Progressing, Phase::Promoting, Phase::RollingBack]);
    let kinds = [Kind::Deployment, Kind::DaemonSet, Kind::Revision, Kind::ReplicaSet, Kind::Service, Kind::HttpRoute];
    let read_only = [Kind::Plan, Kind::Namespace, Kind::Pod, Kind::EndpointSlice];
    let denial = match rng.bool() {
        true => Event::Deny(Verb::Write, pick(rng, &kinds), pick(rng, &[5, 30])),
        false => Event::Deny(Verb::Read, pick(rng, &[&kinds[..], &read_only].concat()), pick(rng, &[5, 30])),
    };
    match rng.u8(..12) {
        0 => vec![
            during(Phase::Succeeded, Event::Return(1)),
            then(Event::Reapply),
            during(Phase::Succeeded, Event::Return(1)),
        ],
        1 => vec![
            then(Event::BypassAnnotation),
            during(Phase::Succeeded, Event::Release(Health::Good)),
            then(Event::Reapply),
            during(Phase::Succeeded, Event::KubectlUndo),
        ],
        2 | 3 => vec![during(
            any_phase,
            Event::SwitchStrategy(pick(rng, &[None, None, Some(Health::Good), Some(Health::Errs)])),
        )],
        4 => vec![during(Phase::Progressing, Event::RaiseWeights(pick(rng, &[30, 50])))],
        5 => vec![during(Phase::Progressing, Event::DeleteCanary)],
        6 | 7 => vec![during(Phase::Progressing, denial), then(Event::Decide(Action::Rollback))],
        8 | 9 => vec![during(any_phase, denial)],
        10 => vec![during(Phase::Progressing, Event::Outage(pick(rng, &[9, 15])))],
        _ => vec![during(pick(rng, &[Phase::Progressing, Phase::Promoting]), Event::DeafRouter(pick(rng, &[10, 70])))],
    }
}

pub fn partitioned(partition: u32) -> Value {
    json!({"type": "RollingUpdate", "rollingUpdate": {"partition": partition}})
}

impl Story {
    pub fn generate(seed: u64) -> Self {
        if seed % 8 == 6 { Self::of_stateful_set(seed) } else { Self::of_stateless(seed) }
    }

    pub fn of_stateful_set(seed: u64) -> Self {
        let (mut story, rng) = (Self::of_stateless(seed), &mut Rng::with_seed(!seed));
        let policy = pick(rng, &["OrderedReady", "Parallel"]);
        story.stateful = Some(json!({"podManagementPolicy": policy, "ordinals": {"start": pick(rng, &[0, 0, 7])}}));
        let [plain, on_delete] = [partitioned(0), json!({"type": "OnDelete"})];
        story.strategy =
            pick(rng, &[plain.clone(), plain.clone(), plain.clone(), plain, on_delete, partitioned(1), partitioned(2)]);
        story.is_daemon_set = false;
        story.events.retain(|(_, event)| !matches!(event, Event::Drain | Event::DeleteCanary | Event::KubectlUndo));
        for (_, event) in &mut story.events {
            match event {
                Event::OwnerPause(_) => *event = Event::Partition(rng.u32(..4)),
                Event::Deny(_, kind @ (Kind::Deployment | Kind::DaemonSet), _) => *kind = Kind::StatefulSet,
                Event::Deny(_, kind @ Kind::ReplicaSet, _) => *kind = Kind::Pod,
                _ => {}
            }
        }
        if rng.u8(..4) == 0 {
            story.plans().filter(|_| rng.u8(..8) > 0).for_each(|plan| plan["onFailure"] = "Stop".into());
        }
        story
    }

    /// A story whose plans also have a bake, blockers, a gate after staging, or a check of logs.
    pub fn guarded(seed: u64) -> Self {
        let (mut story, rng) = (Self::generate(seed), &mut Rng::with_seed(seed.rotate_left(32) ^ 1));
        let [bakes, blocks, follows, reads_logs] = [4, 2, 2, 2].map(|odds| rng.u8(..odds) > 0);
        for plan in story.plans() {
            if bakes {
                plan["bake"] = json!({"duration": format!("{BAKE}s")});
            }
            if bakes && plan["steps"] == json!([]) && !seed.is_multiple_of(3) {
                plan["analysis"]["checks"] = json!([{"name": "smoke", "probe": {}}]);
            }
            if blocks {
                plan["blockers"] =
                    json!([{"name": "paging", "alertmanager": {"address": "http://alerts", "matchers": ["a=b"]}}]);
            }
            if follows {
                let gate = &mut plan["gates"]["confirmRollout"];
                if gate.is_null() {
                    gate["approvals"] = 0.into();
                }
                gate["after"] = json!([{"namespace": "staging", "soak": format!("{}s", crate::weather::SOAK)}]);
            }
            let checks = plan["analysis"]["checks"].as_array_mut().into_iter().flatten().filter(|_| reads_logs);
            checks.for_each(|check| *check = json!({"name": "smoke", "logs": {}}));
        }
        for (cue, event) in &mut story.events {
            if matches!(event, Event::Release(Health::Errs)) && rng.bool() {
                *event = Event::Release(Health::Decays);
            }
            // Into the bake.
            cue.delay += if cue.phase == Some(Phase::Promoting) { pick(rng, &[0, 10, 20]) } else { 0 };
        }
        for _ in 0..rng.u8(1..3) {
            let cue = Cue { phase: Some(pick(rng, &[Phase::Pending, Phase::Progressing, Phase::Promoting])), delay: 0 };
            let event = Event::Trouble(pick(rng, &[Trouble::Alert, Trouble::Silence, Trouble::Freeze]), rng.u32(5..40));
            story.events.insert(rng.usize(1..=story.events.len().min(3)), (cue, event));
        }
        story
    }

    fn of_stateless(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let rolling = |surge: Value, unavailable: Value| json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}});
        let default = rolling("25%".into(), "25%".into());
        let strategies = [
            default.clone(),
            default,
            rolling(1.into(), 0.into()),
            rolling("100%".into(), 0.into()),
            json!({"type": "Recreate"}),
        ];
        let phases = [
            None,
            None,
            Some(Phase::Pending),
            Some(Phase::Progressing),
            Some(Phase::Promoting),
            Some(Phase::Promoting),
            Some(Phase::RollingBack),
        ];
        let mut events = vec![(
            Cue { phase: None, delay: 0 },
            Event::Release(pick(rng, &[Health::Good, Health::Good, Health::Good, Health::Crashes, Health::Errs])),
        )];
        events
            .extend((0..rng.usize(..9)).map(|_| {
                (Cue { phase: pick(rng, &phases), delay: pick(rng, &[0, 0, 1, 2, 3, 5, 8, 15]) }, event(rng))
            }));
        let (replicas, strategy, history_limit) =
            (pick(rng, &[1, 2, 4, 5]), pick(rng, &strategies), pick(rng, &[0, 10, 10]));
        let is_daemon_set = seed % 4 == 3;
        let strategy = if is_daemon_set { rolling(0.into(), rng.u8(1..3).into()) } else { strategy };
        let story = Self {
            seed,
            is_daemon_set,
            stateful: None,
            has_chart: [0, 3].contains(&(seed % 7)),
            replicas,
            strategy,
            history_limit,
            plan: plan(rng),
            approval: pick(rng, &[10, 50]),
            noise: pick(rng, &[0, 10, 30]),
            events,
        };
        let mut story = if seed % 4 == 1 { story.varied(rng) } else { story };
        if !seed.is_multiple_of(5) {
            let place = rng.usize(1..=story.events.len().min(3));
            story.events.splice(place..place, episode(rng));
        }
        if seed % 11 == 5 {
            story.plans().for_each(ask_for_another_route);
        }
        if story.has_chart { story.with_chart_events(rng) } else { story }
    }

    fn with_chart_events(mut self, rng: &mut Rng) -> Self {
        for (_, event) in &mut self.events {
            match (&*event, rng.u8(..4)) {
                (Event::Release(health), 0) => *event = Event::Move(Move::Port, *health),
                (Event::Release(health), 1) => *event = Event::Move(Move::Label, *health),
                _ => {}
            }
        }
        if !self.is_daemon_set {
            let cue = Cue {
                phase: Some(pick(rng, &[Phase::Progressing, Phase::Progressing, Phase::Promoting])),
                delay: rng.u32(..15),
            };
            self.events.insert(rng.usize(1..=self.events.len()), (cue, Event::Drain));
        }
        self
    }

    fn plans(&mut self) -> impl Iterator<Item = &mut Value> {
        let edits = self
            .events
            .iter_mut()
            .filter_map(|(_, event)| if let Event::EditPlan(plan) = event { Some(plan) } else { None });
        [&mut self.plan].into_iter().chain(edits)
    }

    fn varied(mut self, rng: &mut Rng) -> Self {
        self.plans().for_each(|plan| vary(plan, rng));
        // With no surge, the owner of a single pod has asked for a gap.
        let has_one_pod = self.replicas == 1 || self.events.iter().any(|(_, event)| matches!(event, Event::Scale(1)));
        if !has_one_pod && rng.u8(..3) == 0 {
            self.strategy = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}});
        }
        self
    }

    /// A story with the default strategy, prompt approvals and no noise.
    pub fn calm(replicas: u32, plan: Value, events: Vec<(Cue, Event)>) -> Self {
        let strategy = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}});
        Self {
            seed: 0,
            is_daemon_set: false,
            stateful: None,
            has_chart: false,
            replicas,
            strategy,
            history_limit: 10,
            plan,
            approval: 100,
            noise: 0,
            events,
        }
    }
}

impl fmt::Display for Story {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            out,
            "{} {}, {}, revisionHistoryLimit {}, noise {}%\nplan {}",
            self.replicas,
            if self.is_daemon_set { "nodes" } else { "replicas" },
            self.strategy,
            self.history_limit,
            self.noise,
            self.plan
        )?;
        self.stateful.iter().try_for_each(|fields| writeln!(out, "a StatefulSet with {fields}"))?;
        self.events.iter().try_for_each(|(cue, event)| {
            let from = cue.phase.map_or("later".to_owned(), |phase| format!("into {phase}"));
            match event {
                Event::EditPlan(plan) => writeln!(out, "  {}s {from}: EditPlan {plan}", cue.delay),
                event => writeln!(out, "  {}s {from}: {event:?}", cue.delay),
            }
        })
    }
}
