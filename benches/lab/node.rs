//! Rollouts on a real node, with Rollgate in the chart's own pods.

use std::{iter::repeat_n, time::Duration};

use http::Method;
use rollgate_lab::{
    api::{items, path, text},
    scene::Scene,
    server::NAMESPACE,
    until,
};
use serde_json::{Value, json};

use crate::{
    Bench,
    cluster::{self, Request, Watch, change, create, deployment, send},
    herd::Herd,
    requests,
    table::{self, Samples},
    throughput::Costs,
};

/// What Rollgate waits before it starts anything.
const REST_OF_AN_APPLY: Duration = Duration::from_secs(1);

pub fn run(bench: &Bench) {
    let values = "--set image.repository=rollgate,image.tag=lab --wait --timeout 90s";
    bench.lab.helm(&format!("install rollgate charts/rollgate -n {NAMESPACE} --create-namespace {values}")).ok();
    bench.lab.server.await_admission();
    until("the roles", || bench.lab.kubectl("dev", "get httproutes,rolloutrevisions").run().code == 0);
    three_steps(bench);
    twenty(bench);
}

/// Pods that are stopping would slow the next sample.
fn await_calm(bench: &Bench) {
    let is_staying = |pod: &Value| pod["metadata"]["deletionTimestamp"].is_null();
    until("the old pods to go", || items(&bench.lab.api.get("", "pods")["items"]).iter().all(is_staying));
}

fn three_steps(bench: &Bench) {
    let (api, replicas) = (&bench.lab.api, bench.size(10, 2) as u32);
    let scenes = [("stepped", Some("careful")), ("rolling", None)].map(|(namespace, plan)| {
        let mut scene = Scene::new(&bench.lab, namespace);
        scene.workload = deployment("web", plan, replicas);
        scene.start(&requests::three_steps("0s"))
    });
    let scale = |sizes: &[(&str, u32)]| {
        let begin = |&(name, replicas): &(&str, u32)| {
            let watch = Watch::start(api, "rolling", &format!("deployments?fieldSelector=metadata.name%3D{name}"));
            api.patch("rolling", &format!("deployments/{name}"), &json!({"spec": {"replicas": replicas}})).unwrap();
            (watch, replicas)
        };
        for (watch, replicas) in sizes.iter().map(begin).collect::<Vec<_>>() {
            watch.until(|it| it["spec"]["replicas"] == replicas && cluster::is_rolled_out(it));
        }
    };
    let (mut old, mut new) = ("blue", "green");
    [old, new]
        .into_iter()
        .for_each(|name| drop(send(api, create("rolling", "deployments", deployment(name, None, 0)))));
    scale(&[(old, replicas)]);
    let mut samples = <[Samples; 3]>::default();
    for version in 2..2 + bench.size(7, 1) {
        for (scene, samples) in scenes.iter().zip(&mut samples) {
            let watch = Watch::start(api, &scene.namespace, "deployments?fieldSelector=metadata.name%3Dweb");
            samples.time(|| {
                let generation = send(api, change(&scene.namespace, "web", version))["metadata"]["generation"].as_u64();
                watch.until(|it| it["metadata"]["generation"].as_u64() >= generation && cluster::is_rolled_out(it))
            });
            await_calm(bench);
        }
        samples[2].time(|| {
            std::thread::sleep(REST_OF_AN_APPLY);
            [20, 50, 80].into_iter().for_each(|share| scale(&[(new, (replicas * share).div_ceil(100))]));
            scale(&[(new, replicas), (old, 0)]);
        });
        (old, new) = (new, old);
        await_calm(bench);
    }
    let [ours, native, batches] = samples.map(|it| it.in_seconds());
    table::medians(&format!("Three steps of {replicas} pods, against a rolling update"), "s", &ours, &native);
    table::medians(
        "Only the first second, and scaling two Deployments by hand in those batches, against the same",
        "s",
        &batches,
        &native,
    );
    scenes.iter().for_each(Scene::clear);
    until("their pods to go", || scenes.iter().all(|scene| scene.list("pods").is_empty()));
}

fn twenty(bench: &Bench) {
    let (api, count) = (&bench.lab.api, bench.size(20, 1));
    send(api, cluster::namespace("twenty"));
    send(api, cluster::cluster_plan("twenty", &json!({"steps": [{"weight": 50}]})));
    // Rollgate's webhooks and policies leave its own namespace out, so the baseline is there.
    let herds = [("twenty", Some("twenty")), (NAMESPACE, None)]
        .map(|(namespace, plan)| Herd::within(bench, namespace, plan, repeat_n(namespace.to_owned(), count), 2));
    let mut costs = <[Costs; 3]>::default();
    for round in 1..=bench.size(3, 1) {
        for (herd, costs) in herds.iter().zip(&mut costs) {
            costs.add(|| (herd.roll(bench, count, 2 * round), await_calm(bench)).1);
        }
        let writes = bare_writes(bench, count, round);
        costs[2].add(|| {
            writes.into_iter().for_each(|request| drop(send(api, request)));
            herds[1].roll(bench, count, 2 * round + 1);
            await_calm(bench);
        });
    }
    Costs::compare(&format!("{count} rollouts of 2 pods at once on a real node"), &costs[0], &costs[1]);
    Costs::compare("Rolling updates with as many writes again, and no read or admission", &costs[2], &costs[1]);
}

/// For each of the baseline's Deployments, writes of the kinds and sizes that a rollout of one step makes.
fn bare_writes(bench: &Bench, count: usize, round: usize) -> Vec<Request> {
    let (api, mut writes) = (&bench.lab.api, Vec::new());
    let (model, sets) = (api.get("twenty", "rolloutrevisions/app-0-1"), api.get(NAMESPACE, "replicasets"));
    let patch = |resource: String, body: Value| (Method::PATCH, path(NAMESPACE, &resource), body);
    for workload in (0..count).map(|index| format!("app-{index}")) {
        let name = format!("{workload}-{round}");
        let mut revision = model.clone();
        revision["metadata"] = json!({"name": name});
        writes.push(create(NAMESPACE, "rolloutrevisions", revision));
        let is_live = |set: &&Value| set["metadata"]["labels"]["app"] == *workload && set["spec"]["replicas"] != 0;
        let set = text(&items(&sets["items"]).iter().find(is_live).unwrap()["metadata"]["name"]);
        for number in 0..4 {
            let (mut status, mark) = (model["status"].clone(), format!("{round}.{number}"));
            status["message"] = mark.clone().into();
            // Like Rollgate's own, it has no field owners.
            writes.push(match number {
                0 => patch(format!("rolloutrevisions/{name}"), json!({"metadata": {"managedFields": [{}]}})),
                _ => patch(format!("rolloutrevisions/{name}/status"), json!({"status": status})),
            });
            let marking = json!({"metadata": {"annotations": {"mark": mark}}});
            writes.push(patch(format!("replicasets/{set}"), json!({"metadata": {"annotations": {"size": mark}}})));
            if number < 3 {
                let event = json!({"metadata": {"generateName": "note-"}, "involvedObject": {"namespace": NAMESPACE}});
                writes.extend([patch(format!("deployments/{workload}"), marking), create(NAMESPACE, "events", event)]);
            }
        }
    }
    writes
}
