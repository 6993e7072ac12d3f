//! What rollouts cost: one, many at once, and many in a row.

use std::{collections::BTreeMap, time::Instant};

use rollgate_lab::{api::text, scene::Scene};
use serde_json::{Value, json};

use crate::{
    Bench, audit,
    cluster::{self, Watch, change, create, deployment, send_all},
    table::{self, Samples, figure},
    usage,
};

const IN_A_NAMESPACE: usize = 10;

pub fn writes(bench: &Bench) {
    let steps = json!([{"weight": 20}, {"weight": 50}, {"weight": 80}]);
    let routed = json!({"traffic": {"routes": [{"kind": "HTTPRoute"}], "drain": "2s"}, "steps": steps});
    let plain = json!({"steps": [{"weight": 50}]});
    let three = "three steps on an HTTPRoute";
    let shapes = [("one step with no router", &plain, 2), (three, &routed, 10), (three, &routed, 100)];
    for (shape, plan, replicas) in shapes.into_iter().take(bench.size(3, 2)) {
        let mut scene = Scene::new(&bench.lab, &format!("writes-{replicas}")).replicas(replicas).start(plan);
        let (mut counts, mut kinds) = (Samples::default(), BTreeMap::<String, BTreeMap<String, u32>>::new());
        for number in 1..=bench.size(5, 2) as u32 {
            let calls = audit::during(bench, || {
                scene.release(&format!("v{}", number + 1));
                scene.await_phase(number, "Succeeded");
            });
            counts.0.push(calls.len() as f64);
            kinds.clear();
            calls
                .into_iter()
                .for_each(|call| *kinds.entry(call.verb).or_default().entry(call.resource).or_default() += 1);
        }
        table::plain(&format!("All requests of {shape}, with {replicas} replicas"), &counts.spread("requests"));
        for (verb, resources) in kinds {
            let parts: Vec<String> = resources.iter().map(|(resource, count)| format!("{count} {resource}")).collect();
            table::plain(&format!("The last one's {verb}"), &parts.join(", "));
        }
    }
}

/// Deployments that are changed together.
struct Herd {
    name: String,
    members: Vec<(String, String)>,
}

impl Herd {
    fn new(bench: &Bench, name: &str, plan: Option<&str>, (count, replicas): (usize, u32)) -> Self {
        let (api, member) = (&bench.lab.api, |it| (format!("{name}-{}", it / IN_A_NAMESPACE), format!("app-{it}")));
        let herd = Self { name: name.into(), members: (0..count).map(member).collect() };
        send_all(api, herd.members.iter().step_by(IN_A_NAMESPACE).map(|(namespace, _)| cluster::namespace(namespace)));
        let object = |(namespace, member): &(String, String)| {
            let mut object = deployment(member, plan, replicas);
            object["metadata"]["labels"]["herd"] = name.into();
            create(namespace, "deployments", object)
        };
        let watch = herd.watch(bench);
        send_all(api, herd.members.iter().map(object));
        watch.until_many(count, cluster::is_rolled_out);
        herd
    }

    fn watch(&self, bench: &Bench) -> Watch {
        Watch::start(&bench.lab.api, "", &format!("deployments?labelSelector=herd%3D{}", self.name))
    }

    /// Changes the first `count`, and waits until each is rolled out and no longer held.
    fn roll(&self, bench: &Bench, count: usize, version: usize) {
        let watch = self.watch(bench);
        send_all(
            &bench.lab.api,
            self.members[..count].iter().map(|(namespace, name)| change(namespace, name, version)),
        );
        let is_new =
            |it: &Value| text(&it["spec"]["template"]["metadata"]["annotations"]["version"]) == version.to_string();
        watch.until_many(count, |it| is_new(it) && cluster::is_rolled_out(it));
    }
}

fn two_steps(bench: &Bench, name: &str) {
    let plan = json!({"steps": [{"weight": 50}, {"weight": 100}], "traffic": {"drain": "0s"}});
    cluster::send(&bench.lab.api, cluster::cluster_plan(name, &plan));
}

pub fn many(bench: &Bench) {
    let (all, leader) = (bench.size(500, 2), usage::leader(bench));
    (4..=6).for_each(|it| {
        rollgate_lab::kubelet::add_node(&bench.lab.api, &format!("node-{it}"), json!({}), json!([])).unwrap()
    });
    two_steps(bench, "many");
    let herds = [("gated", Some("many")), ("native", None)].map(|(name, plan)| Herd::new(bench, name, plan, (all, 2)));
    let programs = ["rollgate", "kube-apiserver", "etcd", "kube-controller", "traefik"];
    let mut versions = 2..;
    for count in [all.div_ceil(10), all] {
        let (mut times, mut used) = ([Samples::default(), Samples::default()], [[0.0; 5]; 2]);
        for version in versions.by_ref().take(bench.size(3, 1)) {
            for ((herd, times), used) in herds.iter().zip(&mut times).zip(&mut used) {
                let before = programs.map(usage::cpu_seconds_of);
                times.time(|| herd.roll(bench, count, version));
                *used = std::array::from_fn(|index| usage::cpu_seconds_of(programs[index]) - before[index]);
            }
        }
        let [ours, native] = times.map(|it| it.in_seconds());
        table::medians(&format!("{count} rollouts of 2 pods at once, against rolling updates"), "s", &ours, &native);
        table::plain("Peak memory until then", &format!("{:.1} MiB", usage::memory(leader, "VmHWM")));
        let shares = programs
            .iter()
            .enumerate()
            .map(|(it, name)| format!("{name} {} / {}", figure(used[0][it]), figure(used[1][it])));
        table::plain("CPU seconds in the last round, gated / native", &shares.collect::<Vec<_>>().join(", "));
    }
}

pub fn endurance(bench: &Bench) {
    let (lanes, rounds, leader) = (bench.size(20, 1), bench.size(100, 2), usage::leader(bench));
    two_steps(bench, "endurance");
    let herds: Vec<Herd> =
        (0..lanes).map(|it| Herd::new(bench, &format!("lane{it}"), Some("endurance"), (1, 0))).collect();
    let (mut marks, mut began) = (Vec::new(), Instant::now());
    for tenth in (0..rounds).collect::<Vec<_>>().chunks(rounds.div_ceil(10)) {
        std::thread::scope(|threads| {
            herds
                .iter()
                .for_each(|herd| drop(threads.spawn(|| tenth.iter().for_each(|round| herd.roll(bench, 1, round + 2)))))
        });
        marks.push((
            usage::memory(leader, "VmRSS"),
            std::mem::replace(&mut began, Instant::now()).elapsed().as_secs_f64(),
        ));
    }
    let (memory, times): (Vec<_>, Vec<_>) =
        marks.into_iter().map(|(memory, time)| (figure(memory), figure(time))).unzip();
    let what = format!("Memory after each tenth of {} rollouts of {lanes} workloads with no replicas", lanes * rounds);
    table::plain(&what, &format!("{} MiB", memory.join(", ")));
    table::plain("The time of each tenth", &format!("{} s", times.join(", ")));
}
