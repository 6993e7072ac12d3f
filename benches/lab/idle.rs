//! What gated workloads cost while nothing changes. They have no replicas, and a namespace has 100 of them.

use std::time::{Duration, Instant};

use rollgate_lab::{
    api::{Api, path, text},
    scene::Scene,
};
use serde_json::{Value, json};

use crate::{
    Bench, audit,
    cluster::{self, Watch, create, deployment, send_all},
    herd::{self, Herd},
    reaction,
    table::{self, Samples},
    usage,
};

const PAST_REVISIONS: usize = 10;

fn starts(bench: &Bench) -> Samples {
    let (server, mut samples) = (&bench.lab.server, Samples::default());
    for _ in 0..bench.size(21, 1) {
        let (began, _process) = (Instant::now(), server.spawn(3, &[]));
        while !server.health(3, "/readyz").is_ok_and(|reply| reply.code == 200) {
            assert!(began.elapsed() < rollgate_lab::PATIENCE);
            std::thread::sleep(Duration::from_millis(1));
        }
        samples.add(began.elapsed());
    }
    samples
}

/// A revision that has really run, to copy.
fn finished_revision(bench: &Bench) -> Value {
    let mut scene = Scene::new(&bench.lab, "model").replicas(1).start(&json!({"steps": [{"replicas": 1}]}));
    scene.release("v2");
    scene.await_phase(1, "Succeeded");
    scene.get("rolloutrevisions/web-1")
}

/// Only Rollgate may write revisions, so this acts as it, while it is stopped.
fn add_history(bench: &Bench, model: &Value, workloads: &[Value]) {
    let own = Api::connect(&bench.lab.sandbox.kubeconfig("rollgate")).unwrap();
    let copies = workloads.iter().flat_map(|it| (1..=PAST_REVISIONS).map(move |number| (&it["metadata"], number)));
    let copy = async |(owner, number): (&Value, usize)| {
        let (name, namespace) = (text(&owner["name"]), text(&owner["namespace"]));
        let metadata = json!({"name": format!("{name}-{number}"), "labels": {"rollgate.dev/workload": format!("deployment.{name}")}});
        let mut revision = model.clone();
        (revision["metadata"], revision["spec"]["number"]) = (metadata, number.into());
        revision["spec"]["workload"] = json!({"kind": "Deployment", "name": name, "uid": owner["uid"]});
        own.call(http::Method::POST, &path(namespace, "rolloutrevisions"), &revision).await.unwrap();
        let place = path(namespace, &format!("rolloutrevisions/{name}-{number}/status"));
        own.call(http::Method::PATCH, &place, &json!({"status": model["status"]})).await.unwrap();
    };
    own.runtime.block_on(futures::StreamExt::for_each_concurrent(futures::stream::iter(copies), 8, copy));
}

/// Every tenth workload gets past revisions.
fn fill(bench: &Bench, model: &Value, namespaces: std::ops::Range<usize>) {
    let (api, each, mut with_history) = (&bench.lab.api, bench.size(100, 1), Vec::new());
    bench.lab.server.stop_all();
    for namespace in namespaces.map(|index| format!("idle-{index}")) {
        cluster::send(api, cluster::namespace(&namespace));
        let watch = Watch::start(api, &namespace, "deployments");
        send_all(
            api,
            (0..each).map(|it| create(&namespace, "deployments", deployment(&format!("app-{it}"), Some("idle"), 0))),
        );
        watch.until_many(each, cluster::is_rolled_out);
        with_history.extend((0..each).step_by(10).map(|it| api.get(&namespace, &format!("deployments/app-{it}"))));
    }
    add_history(bench, model, &with_history);
    bench.lab.server.restore();
}

/// A new leader lists once before it watches.
fn await_first_lists(bench: &Bench) {
    rollgate_lab::until("the first lists to end", || {
        audit::during(bench, || std::thread::sleep(Duration::from_secs(1))).iter().all(|it| it.verb == "watch")
    });
}

pub fn run(bench: &Bench) {
    let (empty, takeovers, model) = (starts(bench), reaction::takeovers(bench, "early"), finished_revision(bench));
    cluster::send(&bench.lab.api, cluster::cluster_plan("idle", &json!({"steps": [{"weight": 50}]})));
    let (all, each, quiet) = (bench.size(100, 2), bench.size(100, 1), Duration::from_secs(bench.size(20, 1) as u64));
    let resident = [0..all.div_ceil(10), all.div_ceil(10)..all].map(|namespaces| {
        let count = namespaces.end * each;
        fill(bench, &model, namespaces);
        await_first_lists(bench);
        let calls = audit::during(bench, || std::thread::sleep(quiet)).iter().filter(|it| it.verb != "watch").count();
        table::plain(
            &format!("Requests in {quiet:?} with {count} idle workloads, but for the Lease and watches"),
            &calls.to_string(),
        );
        let replicas = bench.lab.server.running().into_iter().map(|it| bench.lab.server.process_id(it));
        Samples(vec![replicas.map(|it| usage::memory(it, "VmHWM")).fold(0.0, f64::max)])
    });
    let count = all * each;
    table::medians(
        &format!("Peak memory with {count} idle workloads, against a tenth"),
        "MiB",
        &resident[1],
        &resident[0],
    );
    table::medians(&format!("Start to ready with {count} workloads, against none"), "ms", &starts(bench), &empty);
    let what = format!("Winning the Lease to a waiting rollback's write among {count} past revisions, against none");
    table::medians(&what, "ms", &reaction::takeovers(bench, "late"), &takeovers);
    await_first_lists(bench);
    let mut decisions = reaction::Decisions::new(bench, "idle-0");
    let among = format!("among {count} workloads");
    let calls = audit::during(bench, || decisions.measure(&among, |taken| taken < bench.size(98, 1)));
    for (verb, resource) in [("patch", "rolloutrevisions"), ("list", "endpointslices"), ("patch", "httproutes")] {
        let times = calls.iter().filter(|it| it.verb == verb && it.resource == resource).map(|it| it.millis);
        table::plain(
            &format!("Of that, the API server's time to {verb} {resource}"),
            &Samples(times.collect()).spread("ms"),
        );
    }
    herd::prepare(bench, "busy");
    let busy = bench.size(500, 2);
    let herd = Herd::new(bench, "busy", Some("busy"), (busy, 2));
    std::thread::scope(|threads| {
        let rolling = threads.spawn(|| herd.roll(bench, busy, 2));
        decisions.measure(&format!("during {busy} rollouts"), |_| !rolling.is_finished());
    });
}
