//! Releases under load and under faults, which `ROLLGATE_SOAK_SEED` chooses. It fails if a promise is broken.

use std::{
    collections::BTreeMap,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use fastrand::Rng;
use http::Method;
use rollgate_lab::{
    api::{items, path, text},
    process::lock,
    scene::Scene,
    server::decode,
    token, wire,
};
use serde_json::{Value, json};

use crate::{
    Bench,
    faults::{self, Fault, Faults, persist},
    table,
};

#[derive(Default)]
struct Ledger {
    endings: BTreeMap<String, u32>,
    decisions: usize,
    lost_decisions: usize,
    unapproved_pods: usize,
}

/// One application, the manifests that its GitOps loop applies, and the people who release it.
struct Lane<'a> {
    scene: Scene<'a>,
    wanted: Mutex<Value>,
}

fn plans(faults: &Faults<'_>) -> [Value; 4] {
    let (route, rising) = (json!([{"kind": "HTTPRoute"}]), json!([{"weight": 25, "duration": "3s"}, {"weight": 50}]));
    let switch = json!([{"replicas": "100%", "weight": 0}, {"weight": 100, "duration": "3s"}]);
    let source = json!({"address": format!("http://{}", faults::PROMETHEUS), "query": "vector(1)"});
    [(&route, &rising, "Surge"), (&route, &rising, "Replace"), (&json!([]), &rising, "Surge"), (&json!([]), &switch, "Surge")].map(
        |(routes, steps, capacity)| {
            json!({
                "gates": {"confirmRollout": {}, "confirmPromotion": {}}, "traffic": {"routes": routes, "drain": "3s"},
                "steps": steps, "capacity": capacity, "historyLimit": 100,
                "analysis": {"interval": "2s", "failureThreshold": 3, "checks": [{"name": "alive", "prometheus": source, "min": 1}]},
                "hooks": [{"name": "hook", "type": "pre-rollout", "url": faults.hooks.url("hook"), "timeout": "3s"}],
            })
        },
    )
}

impl Lane<'_> {
    fn read(&self, resource: &str) -> Option<Value> {
        self.scene.lab.api.send(Method::GET, &path(&self.scene.namespace, resource), &Value::Null).ok()
    }

    /// Returns how many of the objects met a conflict.
    fn reapply(&self) -> usize {
        let (api, wanted) = (&self.scene.lab.api, lock(&self.wanted).clone());
        let is_conflict = |object: &&Value| {
            let resource = format!("{}s/web", text(&object["kind"]).to_lowercase());
            let result = api.apply(&self.scene.namespace, &resource, "gitops", object);
            matches!(result, Err(kube::Error::Api(status)) if status.code == 409)
        };
        items(&wanted["items"]).iter().filter(is_conflict).count()
    }

    fn want(&self, version: &str) {
        lock(&self.wanted)["items"][0]["spec"]["template"]["spec"]["containers"][0]["image"] =
            format!("app:{version}").into();
    }

    fn await_revision(&self, number: u32, gate: &str) -> Value {
        let is_there = |it: &Value| it["status"]["waitingFor"] == gate || !it["status"]["decisionsAtEnd"].is_null();
        persist(&self.scene, gate, || self.read(&format!("rolloutrevisions/web-{number}")).filter(is_there))
    }

    /// Whether the API said that it is stored. If not, the revision has moved on.
    fn decide(&self, number: u32, action: &str) -> bool {
        let lab = self.scene.lab;
        let line = format!("POST /api/v1/namespaces/{}/revisions/web-{number}/{action}", self.scene.namespace);
        let request = wire::request(&line, &format!("Authorization: Bearer {}", token(&lab.sandbox, "alice")), "");
        persist(&self.scene, action, || {
            let registered =
                lab.api.send(Method::GET, &path("", "mutatingwebhookconfigurations/rollgate"), &Value::Null).ok()?;
            let stream =
                wire::connect_tls("127.0.0.1:8444", &decode(&registered["webhooks"][0]["clientConfig"]["caBundle"]));
            let code = wire::exchange(stream.ok()?, &request).ok()?.code;
            [200, 409].contains(&code).then_some(code == 200)
        })
    }

    /// Returns whether it was promoted.
    fn release(&self, number: u32, choices: [&str; 2], delay: Duration, ledger: &Mutex<Ledger>) -> bool {
        let (version, mut stored, mut unapproved) = (format!("v{}", number + 1), Vec::new(), 0);
        self.want(&version);
        for (gate, action) in ["confirm-rollout", "confirm-promotion"].into_iter().zip(choices) {
            self.await_revision(number, gate);
            std::thread::sleep(delay);
            unapproved = if gate == "confirm-rollout" { self.scene.starts(&version) } else { unapproved };
            stored.extend(self.decide(number, action).then_some(action));
        }
        let revision = self.await_revision(number, "the end");
        let (phase, kept) = (text(&revision["status"]["phase"]), items(&revision["spec"]["decisions"]));
        let is_lost = |action: &&&str| {
            kept.iter().all(|it| it["action"] != **action) || (**action == "rollback" && phase != "Failed")
        };
        let ledger = &mut *lock(ledger);
        *ledger.endings.entry(text(&revision["status"]["outcome"]["reason"]).into()).or_default() += 1;
        (ledger.decisions, ledger.lost_decisions) =
            (ledger.decisions + stored.len(), ledger.lost_decisions + stored.iter().filter(is_lost).count());
        ledger.unapproved_pods += if choices[0] == "rollback" { self.scene.starts(&version) } else { unapproved };
        let has = |gate: &&str| kept.iter().any(|it| it["action"] == *gate);
        if phase == "Succeeded" && !["confirm-rollout", "confirm-promotion"].iter().all(has) {
            ledger.unapproved_pods += self.scene.starts(&version);
        }
        phase == "Succeeded"
    }

    fn work(&self, mut random: Rng, is_over: &AtomicBool, ledger: &Mutex<Ledger>) {
        let mut stable = 1;
        for number in (1..).take_while(|_| !is_over.load(Relaxed)) {
            let choices = ["confirm-rollout", "confirm-promotion"]
                .map(|gate| if random.u8(..5) == 0 { "rollback" } else { gate });
            if self.release(number, choices, Duration::from_millis(random.u64(..2000)), ledger) {
                stable = number + 1;
            }
        }
        self.want(&format!("v{stable}"));
        let is_free =
            |it: &Value| it.to_string().contains(&format!("\"app:v{stable}\"")) && crate::cluster::is_rolled_out(it);
        persist(&self.scene, "the last hold to end", || self.read("deployments/web").filter(is_free));
    }

    fn leftovers(&self) -> usize {
        let objects =
            ["deployments", "replicasets", "services", "httproutes"].map(|kind| self.scene.list(kind)).concat();
        let has_trace = |it: &&Value| {
            it.to_string().replace("rollgate.dev/plan", "").contains("rollgate.dev")
                || it.to_string().contains("web-canary")
        };
        objects.iter().filter(has_trace).inspect(|it| eprintln!("left behind: {it}")).count()
    }
}

pub fn run(bench: &Bench) {
    let seed = std::env::var("ROLLGATE_SOAK_SEED").map_or(1, |seed| seed.parse().expect("the seed is a number"));
    let (mut random, faults) = (Rng::with_seed(seed), Faults::prepare(&bench.lab));
    let lane = |(index, plan): (usize, &Value)| {
        let mut scene = Scene::new(&bench.lab, &format!("soak-{index}"));
        scene.container()["lifecycle"]["preStop"]["sleep"]["seconds"] = 2.into();
        scene.set_plan(plan);
        let lane = Lane { wanted: Mutex::new(scene.application()), scene };
        lane.reapply();
        lane.scene.await_serving("v1");
        lane
    };
    let lanes: Vec<Lane<'_>> = plans(&faults).iter().enumerate().take(bench.size(4, 1)).map(lane).collect();
    let loads: Vec<_> = lanes.iter().map(|lane| lane.scene.load()).collect();
    let (ledger, is_over, is_done) = (Mutex::default(), AtomicBool::new(false), AtomicBool::new(false));
    let (length, mut inflicted) = (Duration::from_secs(bench.size(14 * 60, 5) as u64), BTreeMap::<_, u32>::new());
    let conflicts = std::thread::scope(|threads| {
        let (ledger, is_over) = (&ledger, &is_over);
        let people: Vec<_> = lanes
            .iter()
            .map(|lane| (lane, random.fork()))
            .map(|(lane, own)| threads.spawn(move || lane.work(own, is_over, ledger)))
            .collect();
        let gitops = threads.spawn(|| {
            let seconds = std::iter::repeat_with(|| std::thread::sleep(Duration::from_secs(1)));
            seconds
                .take_while(|()| !is_done.load(Relaxed))
                .flat_map(|()| lanes.iter().map(Lane::reapply))
                .sum::<usize>()
        });
        let (began, mut all) = (Instant::now(), faults::ALL);
        let order = std::iter::repeat_with(|| {
            (random.shuffle(&mut all), all.map(|it| (it, random.u64(2..15), random.u64(2..15)))).1
        });
        // Rollouts wait for two minutes after a restart. With one in every round, the other faults would meet none that move.
        let order = order.enumerate().flat_map(|(round, all)| {
            all.into_iter().filter(move |(fault, ..)| round % 3 == 0 || *fault != Fault::RestartApiServer)
        });
        for (fault, lasts, rests) in order.take_while(|_| began.elapsed() < length) {
            let lasts = if fault == Fault::RestartApiServer { faults::ROUTER_RECOVERY } else { lasts };
            eprintln!("{} {fault:?} for {lasts}s", jiff::Timestamp::now());
            faults.inflict(fault, Duration::from_secs(lasts).min(length));
            *inflicted.entry(fault).or_default() += 1;
            std::thread::sleep(Duration::from_secs(rests).min(length));
        }
        is_over.store(true, Relaxed);
        let ended = people.into_iter().all(|it| it.join().is_ok());
        is_done.store(true, Relaxed);
        assert!(ended);
        gitops.join().unwrap()
    });
    let (ledger, tallies) = (lock(&ledger), loads.iter().map(|load| load.so_far()).collect::<Vec<_>>());
    tallies
        .iter()
        .zip(&lanes)
        .for_each(|(it, lane)| it.failures.iter().take(5).for_each(|it| eprintln!("{}: {it}", lane.scene.namespace)));
    table::plain(&format!("Faults in {length:?}, seed {seed}"), &format!("{inflicted:?}"));
    table::plain("Rollouts finished", &format!("{} {:?}", ledger.endings.values().sum::<u32>(), ledger.endings));
    table::plain("Requests sent", &tallies.iter().map(|it| it.total()).sum::<u32>().to_string());
    table::plain("Decisions stored", &ledger.decisions.to_string());
    table::plain("What the faults met", &faults.effects());
    let zeros = [
        ("Requests failed", tallies.iter().map(|it| it.failures.len()).sum()),
        ("Unapproved pods started", ledger.unapproved_pods),
        ("Decisions lost", ledger.lost_decisions),
        ("Objects left behind", lanes.iter().map(Lane::leftovers).sum()),
        ("Conflicts in the GitOps loop", conflicts),
    ];
    zeros.iter().for_each(|(what, count)| table::plain(what, &count.to_string()));
    assert!(zeros.iter().all(|(_, count)| *count == 0));
}
