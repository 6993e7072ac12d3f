//! `capacity: Replace`.

use rollgate_lab::{scene::Scene, until};
use serde_json::{Value, json};

use crate::{example, ungated};

crate::tests!(Namespace:
    stable_shrinks_within_the_surge,
    a_rollback_moves_weight_with_the_pods,
    a_refused_canary_starts_once_there_is_room,
    a_full_namespace_needs_no_room,
    a_rollback_lasts_until_stable_has_its_last_pod,
);

fn with_strategy(mut scene: Scene<'_>, surge: u32, unavailable: u32) -> Scene<'_> {
    scene.workload["spec"]["strategy"] = json!({"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}});
    scene
}

fn replacing(steps: Value) -> Value {
    let mut plan = ungated(steps);
    plan["capacity"] = "Replace".into();
    plan
}

fn sizes(scene: &Scene<'_>) -> [usize; 2] {
    ["v1", "v2"].map(|version| scene.pods(version).len())
}

fn stable_shrinks_within_the_surge(scene: Scene<'_>) {
    let mut scene = with_strategy(scene, 1, 0).start(&example("replace"));
    let (load, census) = (scene.load(), scene.census());
    scene.release("v2");
    scene.await_step_gate(1, 2);
    until("stable to shrink", || sizes(&scene) == [1, 3]);
    scene.await_share("v2", 75);
    scene.approve(1, "confirm-step");
    scene.await_phase(1, "Succeeded");
    assert_eq!((census.extremes().most_alive, census.extremes().fewest_ready), (5, 4));
    assert_eq!((scene.starts("v1"), scene.starts("v2")), (4, 4));
    load.assert_flawless();
    scene.assert_no_trace();
}

fn a_rollback_moves_weight_with_the_pods(mut scene: Scene<'_>) {
    scene.edit("v1", &[("STARTUP", "1000")]);
    let mut scene = with_strategy(scene, 1, 0).start(&replacing(json!([{"weight": 75, "gate": {}}])));
    let (load, census) = (scene.load(), scene.census());
    scene.release("v2");
    let stable = format!("replicasets/web-{}", scene.await_step_gate(1, 1)["stable"]["podHash"].as_str().unwrap());
    until("stable to shrink", || sizes(&scene) == [1, 3]);
    scene.post("alice", 1, "rollback", "").is(200, "");
    let mut weights = Vec::new();
    until("the weight to return", || {
        let weight = scene.get("httproutes/web")["spec"]["rules"][0]["backendRefs"][1]["weight"].as_u64().unwrap_or(0);
        // Stable only grows now, so a later count can only excuse too little.
        let ready = scene.get(&stable)["status"]["availableReplicas"].as_u64().unwrap();
        assert!(100 - weight <= ready * 25, "{ready} stable pods have {}%", 100 - weight);
        weights.push(weight);
        weight == 0
    });
    weights.dedup();
    assert_eq!(weights, [75, 50, 25, 0]);
    scene.await_phase(1, "Failed");
    until("stable to be whole", || sizes(&scene) == [4, 0]);
    assert_eq!((census.extremes().most_alive, census.extremes().fewest_ready), (5, 4));
    load.assert_flawless();
}

fn a_full_namespace_needs_no_room(scene: Scene<'_>) {
    let mut scene = with_strategy(scene, 1, 1).start(&replacing(json!([{"weight": 50, "gate": {}}])));
    scene.kubectl("admin", "create quota full --hard pods=4").ok();
    until("the quota", || scene.get("resourcequotas/full")["status"]["used"]["pods"] == "4");
    let (load, census) = (scene.load(), scene.census());
    scene.release("v2");
    scene.await_step_gate(1, 1);
    assert_eq!(sizes(&scene), [2, 2]);
    scene.await_share("v2", 50);
    scene.rollgate("dev", "undo deploy/web").ok();
    scene.await_phase(1, "Cancelled");
    scene.await_serving("v1");
    assert_eq!(census.extremes().fewest_ready, 3);
    load.assert_flawless();
    scene.assert_no_trace();
}

fn a_rollback_lasts_until_stable_has_its_last_pod(scene: Scene<'_>) {
    let mut scene = with_strategy(scene, 1, 1).start(&replacing(json!([{"weight": 50, "gate": {}}])));
    let stable = format!("replicasets/{}", scene.list("replicasets")[0]["metadata"]["name"].as_str().unwrap());
    scene.workload["spec"]["template"]["spec"]["priorityClassName"] = "system-cluster-critical".into();
    scene.release("v2");
    scene.await_step_gate(1, 1);
    // It stands for a full quota that is slow to notice that the canary has gone.
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "old"}, "spec": {"hard": {"pods": "3"},
        "scopeSelector": {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "DoesNotExist"}]}}});
    scene.kubectl("admin", "apply -f -").input(&quota).ok();
    until("the quota", || scene.get("resourcequotas/old")["status"]["used"]["pods"] == "2");
    scene.rollgate("dev", "undo deploy/web").ok();
    until("the canary to go", || scene.list("replicasets").len() == 1);
    for attempt in 0..25 {
        scene.kubectl("admin", &format!("annotate --overwrite {stable} attempt={attempt}")).ok();
    }
    assert_eq!(scene.await_message(1, "exceeded quota")["phase"], "RollingBack");
    scene.kubectl("admin", "delete quota old").ok();
    scene.await_phase(1, "Cancelled");
    scene.await_serving("v1");
    scene.assert_no_trace();
}

fn a_refused_canary_starts_once_there_is_room(scene: Scene<'_>) {
    let mut scene = scene.start(&crate::ungated(json!([{"weight": 25, "gate": {}}])));
    scene.kubectl("admin", "create quota full --hard pods=4").ok();
    until("the quota", || scene.get("resourcequotas/full")["status"]["used"]["pods"] == "4");
    scene.release("v2");
    let hash = scene.await_message(1, "exceeded quota")["canary"]["podHash"].clone();
    let canary = format!("replicasets/web-{}", hash.as_str().unwrap());
    // Each write is one more refusal, which doubles the controller's wait until it is a quarter of an hour.
    for attempt in 0..25 {
        scene.kubectl("admin", &format!("annotate --overwrite {canary} attempt={attempt}")).ok();
    }
    until("a nudge", || scene.get(&canary)["metadata"]["annotations"]["rollgate.dev/nudged"].is_string());
    scene.kubectl("admin", "delete quota full").ok();
    scene.approve(1, "confirm-step");
    scene.await_phase(1, "Succeeded");
    scene.assert_no_trace();
}
