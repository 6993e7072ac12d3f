//! How soon a decision takes effect.
//!
//! A rollback's baseline is one write of the route, with no admission. The decision alone takes longer than its target:
//! a TLS handshake, a TokenReview, a SubjectAccessReview, a read and a write. The worker then reads, and writes the route.

use std::time::{Duration, Instant};

use rollgate_lab::{api::text, load, manifests, scene::Scene, server::NAMESPACE, token, until, wire};
use serde_json::{Value, json};

use crate::{
    Bench,
    cluster::Watch,
    table::{self, Samples},
};

/// Longer than Traefik holds back one change after another.
const CALM: Duration = Duration::from_millis(300);

fn plan(steps: Value) -> Value {
    json!({"traffic": {"routes": [{"kind": "HTTPRoute"}], "drain": "0s"}, "steps": steps})
}

fn weighted(weight: usize) -> Value {
    let backends = [("old", 100 - weight), ("new", weight)]
        .map(|(name, weight)| json!({"name": name, "port": 80, "weight": weight}));
    json!({"spec": {"rules": [{"backendRefs": backends}]}})
}

/// Beside the application, a route `old` that a person splits between two ungated Deployments.
fn add_manual_route(scene: &Scene<'_>) -> String {
    let (host, mut new) = (format!("manual.{}", scene.host()), crate::cluster::deployment("new", None, 1));
    new["spec"]["template"]["spec"]["containers"][0]["image"] = "app:v2".into();
    let objects = [crate::cluster::deployment("old", None, 1), new, manifests::route("old", &host)];
    scene
        .kubectl("dev", "apply -f -")
        .input(&manifests::list(objects.into_iter().chain(["old", "new"].map(manifests::service))))
        .ok();
    host
}

/// From the start of `act`: to its end, to the write of weight 0 on `route`, and to the last answer of v2.
fn until_canary_is_silent(scene: &Scene<'_>, route: &str, host: &str, act: impl FnOnce() + Send) -> [Duration; 3] {
    until("the canary to get every request", || load::sample(host, 20).share("v2") == 100);
    let watch =
        Watch::start(&scene.lab.api, &scene.namespace, &format!("httproutes?fieldSelector=metadata.name%3D{route}"));
    let has_canary = |route: &Value| route["spec"]["rules"][0]["backendRefs"][1]["weight"] == 100;
    watch.until(has_canary);
    std::thread::sleep(CALM);
    let (began, mut last, mut stable) = (Instant::now(), Duration::ZERO, 0);
    let answered = std::thread::scope(|threads| {
        let request = threads.spawn(|| (act(), began.elapsed()).1);
        while stable < 20 {
            assert!(began.elapsed() < rollgate_lab::PATIENCE);
            let is_canary = load::sample(host, 1).share("v2") == 100;
            (last, stable) = if is_canary { (began.elapsed(), 0) } else { (last, stable + 1) };
            std::thread::sleep(Duration::from_millis(1));
        }
        request.join().unwrap()
    });
    [answered, watch.until(|route| !has_canary(route)).0 - began, last]
}

pub fn rollback(bench: &Bench) {
    let mut scene = Scene::new(&bench.lab, "rollback").replicas(1).start(&plan(json!([{"weight": 100, "gate": {}}])));
    let (manual, mut samples) = (add_manual_route(&scene), <[[Samples; 3]; 2]>::default());
    let mut record =
        |arm: usize, times: [Duration; 3]| samples[arm].iter_mut().zip(times).for_each(|(all, it)| all.add(it));
    let edit = |weight| drop(bench.lab.api.patch("rollback", "httproutes/old", &weighted(weight)).unwrap());
    // `Scene::post` would look these up in the time that is measured.
    let (address, authorities) = (bench.lab.server.service_address("api"), bench.lab.server.authorities());
    let credentials = format!("Authorization: Bearer {}", token(&bench.lab.sandbox, "alice"));
    scene.release("v2");
    for number in 1..=bench.size(25, 1) as u32 {
        scene.await_step_gate(number, 1);
        edit(100);
        record(1, until_canary_is_silent(&scene, "old", &manual, || edit(0)));
        let line = format!("POST /api/v1/namespaces/rollback/revisions/web-{number}/rollback");
        let request = wire::request(&line, &credentials, "");
        let roll_back =
            || _ = wire::exchange(wire::connect_tls(&address, &authorities).unwrap(), &request).unwrap().is(200, "");
        record(0, until_canary_is_silent(&scene, "web", &scene.host(), roll_back));
        scene.await_phase(number, "Failed");
        scene.post("alice", number, "retry", "").is(200, "");
    }
    let moments = ["its answer", "the route's write", "the last canary response"];
    for (moment, (ours, baseline)) in moments.iter().zip(samples[0].iter().zip(&samples[1])) {
        table::medians(&format!("`rollback` to {moment}, against editing the route"), "ms", ours, baseline);
    }
}

/// A rollout of many gated steps, beside a route that a person edits.
pub struct Decisions<'a> {
    scene: Scene<'a>,
    steps: usize,
    revisions: u32,
}

impl<'a> Decisions<'a> {
    /// `namespace` exists, and has other workloads.
    pub fn new(bench: &'a Bench, namespace: &str) -> Self {
        let (mut scene, steps) = (Scene::new(&bench.lab, "decision").replicas(1), bench.size(50, 3));
        (scene.namespace, scene.routes) =
            (namespace.into(), vec![manifests::route("web", &format!("{namespace}.test"))]);
        let scene =
            scene.start(&plan((1..=steps).map(|it| json!({"replicas": 1, "weight": it, "gate": {}})).collect()));
        add_manual_route(&scene);
        Self { scene, steps, revisions: 0 }
    }

    /// Takes samples for as long as `goes_on` says, which is told how many there are.
    pub fn measure(&mut self, circumstance: &str, goes_on: impl Fn(usize) -> bool) {
        let mut samples = [Samples::default(), Samples::default()];
        while samples[0].0.is_empty() || goes_on(samples[0].0.len()) {
            self.revisions += 1;
            self.scene.release(&format!("v{}", self.revisions + 1));
            self.scene.await_step_gate(self.revisions, 1);
            for step in 1..self.steps {
                if samples[0].0.is_empty() || goes_on(samples[0].0.len()) {
                    self.sample(step, &mut samples);
                }
            }
            self.scene.post("alice", self.revisions, "rollback", "").is(200, "");
        }
        let what = format!("Stored decision to route write {circumstance}, against two bare writes");
        table::medians(&what, "ms", &samples[0], &samples[1]);
        table::tails(&format!("The same, of {} samples", samples[0].0.len()), &samples[0], &samples[1]);
    }

    fn sample(&self, step: usize, [ours, bare]: &mut [Samples; 2]) {
        let (api, namespace, number) = (&self.scene.lab.api, &self.scene.namespace, self.revisions);
        let watch =
            |kind, name: &str| Watch::start(api, namespace, &format!("{kind}?fieldSelector=metadata.name%3D{name}"));
        let (route, revision) = (watch("httproutes", "web"), watch("rolloutrevisions", &format!("web-{number}")));
        route.until(|_| true);
        revision.until(|it| it["status"]["step"] == step && it["status"]["waitingFor"] == "confirm-step");
        // The watches have taken the open connections, and the baseline must not pay for a new one.
        (0..2).for_each(|_| drop(api.get(namespace, "services/old")));
        std::thread::sleep(CALM);
        bare.time(|| {
            api.patch(
                namespace,
                "services/old",
                &json!({"metadata": {"annotations": {"step": format!("{number}.{step}")}}}),
            )
            .unwrap();
            api.patch(namespace, "httproutes/old", &weighted(step)).unwrap();
        });
        std::thread::sleep(CALM / 3);
        self.scene.post("alice", number, "confirm-step", &json!({"step": step}).to_string()).is(200, "");
        let (stored, _) = revision.until(|it| it["spec"]["decisions"][step - 1].is_object());
        let (written, _) = route.until(|it| it["spec"]["rules"][0]["backendRefs"][1]["weight"] == step + 1);
        ours.add(written - stored);
    }
}

/// From a replica's write of the Lease to its write of the route, for a rollback that was stored while nobody led.
pub fn takeovers(bench: &Bench, namespace: &str) -> Samples {
    let (api, server, mut samples) = (&bench.lab.api, &bench.lab.server, Samples::default());
    let mut scene = Scene::new(&bench.lab, namespace).replicas(1).start(&plan(json!([{"weight": 50, "gate": {}}])));
    let hand_to = |holder: &str| api.patch(NAMESPACE, "leases/rollgate", &json!({"spec": {"holderIdentity": holder}}));
    let has_canary = |route: &Value| route["spec"]["rules"][0]["backendRefs"][1]["weight"] == 50;
    for number in 1..=bench.size(5, 1) as u32 {
        scene.release(&format!("v{}", number + 1));
        scene.await_step_gate(number, 1);
        server.stop_all();
        hand_to("bench").unwrap();
        server.start(1, &[]);
        server.await_admission();
        scene.post("alice", number, "rollback", "").is(200, "");
        let (lease, route) = (Watch::start(api, NAMESPACE, "leases"), Watch::start(api, namespace, "httproutes"));
        route.until(has_canary);
        hand_to("").unwrap();
        let (won, _) = lease.until(|it| text(&it["spec"]["holderIdentity"]).starts_with("replica"));
        samples.add(route.until(|route| !has_canary(route)).0 - won);
        scene.await_phase(number, "Failed");
    }
    server.restore();
    scene.clear();
    samples
}
