//! Releases through a real Argo CD that prunes and heals, in each of its ways of syncing and of tracking.

use rollgate_lab::{
    api::items,
    argo_cd::{Application, ArgoCd},
    manifests,
    scene::Scene,
    try_until, until,
};
use serde_json::{Value, json};

use crate::ungated;

crate::tests!(RealNode: tracking_by_annotation_sees_no_drift, tracking_by_label_sees_no_drift);

const SYNC_OPTIONS: [&[&str]; 3] = [&[], &["ServerSideApply=true"], &["Replace=true"]];

/// What a commit changes.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Change {
    Deployment,
    DaemonSet,
    Config,
}

fn tracking_by_annotation_sees_no_drift(scene: Scene<'_>) {
    release_in_every_way(&scene, "annotation", 0);
}

fn tracking_by_label_sees_no_drift(scene: Scene<'_>) {
    release_in_every_way(&scene, "label", 1);
}

/// Every other release is promoted, and `turn` says which, so that the two tests give each of them both ends.
fn release_in_every_way(scene: &Scene<'_>, tracking: &str, turn: usize) {
    super::install(scene.lab, "lab");
    let argo_cd = &ArgoCd::start(scene.lab, &scene.namespace, tracking).unwrap();
    let changes = [Change::Deployment, Change::DaemonSet, Change::Config];
    let ways = changes.into_iter().flat_map(|change| SYNC_OPTIONS.map(|options| (change, options)));
    std::thread::scope(|threads| {
        for (index, (change, options)) in ways.enumerate() {
            let scene = Scene::new(scene.lab, &format!("by-{tracking}-{index}"));
            let thread = std::thread::Builder::new().name(format!("{change:?} {options:?} in {}", scene.namespace));
            thread.spawn_scoped(threads, move || release(argo_cd, scene, change, options, index % 2 == turn)).unwrap();
        }
    });
}

/// The annotation's value, from the manual.
fn compare_options() -> String {
    let page = std::fs::read_to_string(rollgate_lab::project().join("docs/gitops.md")).unwrap();
    page.lines().find_map(|line| line.strip_prefix("argocd.argoproj.io/compare-options: ")).unwrap().to_owned()
}

fn objects(scene: &Scene<'_>, change: Change, version: &str) -> Value {
    let mut scene = scene.clone();
    let beside = if change == Change::Config {
        scene.container()["envFrom"] = json!([{"configMapRef": {"name": "settings"}}]);
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"VERSION": version}})
    } else {
        scene.container()["image"] = format!("app:{version}").into();
        manifests::budget("web", json!({"minAvailable": 1}))
    };
    manifests::list(items(&scene.application()["items"]).iter().cloned().chain([beside]))
}

/// Waits until two comparisons in a row find these four objects and no difference, with no sync between them.
///
/// A single one may differ: Argo CD compares a dry run with its cache, which lags behind any controller's write.
#[track_caller]
fn await_rest(application: &Application<'_>, health: &str) {
    application.await_health(health);
    let is_at_rest = |status: &Value| {
        items(&status["resources"]).iter().map(|it| &it["status"]).eq(["Synced"; 4])
            && status["conditions"].is_null()
            && status["health"]["status"] == health
            && status["operationState"]["phase"] == "Succeeded"
    };
    let rested = try_until("Argo CD to rest", || {
        let [first, second] = [application.refresh(), application.refresh()];
        (is_at_rest(&first) && is_at_rest(&second) && first["operationState"] == second["operationState"]).then_some(())
    });
    assert!(rested.is_ok(), "not Synced and {health}: {:#}", application.refresh());
}

fn release(argo_cd: &ArgoCd<'_>, scene: Scene<'_>, change: Change, sync_options: &[&str], promotes: bool) {
    let (mut scene, mut plan) = (scene.replicas(1), ungated(json!([{"weight": 50}])));
    let is_split = change != Change::DaemonSet;
    if !is_split {
        // All of them share the one node, where the canary takes the place of the stable pod.
        scene = scene.daemon_set(0, 1.into());
        scene.container()["ports"][0].as_object_mut().unwrap().remove("hostPort");
        plan = json!({"steps": [{"replicas": 1}]});
    }
    scene.workload["spec"]["revisionHistoryLimit"] = 1.into();
    (plan["gates"], plan["gateConfig"]) = (json!({"confirmPromotion": {}}), (change == Change::Config).into());
    scene.set_plan(&json!({"gateConfig": plan["gateConfig"]}));
    let application = argo_cd.add(&scene.namespace, sync_options, &compare_options(), &objects(&scene, change, "v1"));
    application.await_sync();
    // The first snapshot of the configuration is a revision of its own.
    let number = if change == Change::Config { 2 } else { 1 };
    if number == 2 {
        scene.await_phase(1, "Succeeded");
    }
    scene.await_serving("v1");
    scene.set_plan(&plan);
    await_rest(&application, "Healthy");

    let load = is_split.then(|| scene.load());
    application.push(&objects(&scene, change, "v2"));
    scene.await_gate(number, "confirm-promotion");
    await_rest(&application, "Suspended");
    application.sync();
    await_rest(&application, "Suspended");
    if is_split {
        scene.await_share("v2", 50);
    }

    if promotes {
        scene.approve(number, "confirm-promotion");
        scene.await_phase(number, "Succeeded");
    } else {
        scene.post("alice", number, "rollback", "").is(200, "");
        scene.await_phase(number, "Failed");
        await_rest(&application, "Degraded");
        application.push(&objects(&scene, change, "v1"));
    }
    await_rest(&application, "Healthy");
    let version = if promotes { "v2" } else { "v1" };
    until(version, || rollgate_lab::load::sample(&scene.host(), 20).share(version) == 100);
    if let Some(load) = load {
        load.assert_flawless();
    }
    assert_eq!(scene.list("rolloutrevisions").len(), number as usize);
    // Otherwise Argo CD would put back what is cleared.
    drop(application);
    scene.clear();
}
