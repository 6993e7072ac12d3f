//! Scaling during a hold, and the traps of a paused Deployment.

use rollgate_lab::{scene::Scene, until};
use serde_json::json;

use crate::{gated, halfway, mid_promotion, ungated};

crate::tests!(Namespace:
    the_canary_follows_its_share,
    scaling_through_zero_starts_no_unapproved_pod,
    a_workload_at_zero_is_promoted,
    scaling_to_zero_does_not_pass_a_step,
    a_promotion_is_scaled,
    an_orphaned_canary_is_not_adopted,
);

fn scale(scene: &Scene<'_>, replicas: u32, stable: usize, canary: usize) {
    scene.kubectl("dev", &format!("scale deploy/web --replicas {replicas}")).ok();
    until(&format!("{stable} stable pods and {canary} new"), || {
        (scene.pods("v1").len(), scene.pods("v2").len()) == (stable, canary)
    });
}

fn the_canary_follows_its_share(scene: Scene<'_>) {
    let scene = halfway(scene);
    let load = scene.load();
    scale(&scene, 10, 10, 5);
    scene.await_share("v2", 50);
    scene.post("alice", 1, "pause", "").is(200, "");
    scale(&scene, 2, 2, 1);
    load.assert_flawless();
    scale(&scene, 0, 0, 0);
    scale(&scene, 4, 4, 2);
    scene.await_status(1, "the weight", |status| status["weight"] == 50 && status["canary"]["availableReplicas"] == 2);
    assert_eq!(scene.list("rolloutrevisions").len(), 1);
}

fn scaling_through_zero_starts_no_unapproved_pod(scene: Scene<'_>) {
    let mut scene = scene.start(&json!({}));
    for (number, version) in [(1, "v2"), (2, "v3"), (3, "v1")] {
        scene.release(version);
        scene.await_phase(number, "Succeeded");
    }
    scene.set_plan(&gated(json!([])));
    let before = (scene.starts("v2"), scene.starts("v3"));
    scale(&scene, 0, 0, 0);
    // A retained ReplicaSet has this template, and the same update scales up from zero.
    scene.release("v2");
    scene.await_gate(4, "confirm-rollout");
    scene.await_serving("v1");
    scene.kubectl("dev", r#"patch deploy/web -p {"spec":{"revisionHistoryLimit":0}}"#).ok();
    scale(&scene, 0, 0, 0);
    scale(&scene, 3, 3, 0);
    assert_eq!((scene.starts("v2"), scene.starts("v3")), before);
    scene.approve(4, "confirm-rollout");
    scene.approve(4, "confirm-promotion");
    scene.await_phase(4, "Succeeded");
    assert_eq!(scene.get("deployments/web")["spec"]["revisionHistoryLimit"], 0);
}

fn a_workload_at_zero_is_promoted(scene: Scene<'_>) {
    let mut scene = scene.replicas(0).start(&ungated(json!([{"weight": 50, "gate": {}}])));
    scene.release("v2");
    scene.approve(1, "confirm-step");
    scene.await_phase(1, "Succeeded");
    scale(&scene, 2, 0, 2);
    scene.assert_no_trace();
}

fn scaling_to_zero_does_not_pass_a_step(scene: Scene<'_>) {
    let mut scene = scene.start(&ungated(json!([{"weight": 50}])));
    scene.edit("v2", &[("READY", "never")]);
    scene.apply();
    until("the canary", || scene.starts("v2") == 2);
    scale(&scene, 0, 0, 0);
    scene.await_message(1, "scaled to zero");
    scale(&scene, 4, 4, 2);
    assert_eq!(scene.status(1)["phase"], "Progressing");
}

fn a_promotion_is_scaled(scene: Scene<'_>) {
    let scene = mid_promotion(scene);
    scene.post("alice", 1, "pause", "").is(200, "");
    until("the roll to stop", || scene.get("deployments/web")["spec"]["paused"] == true);
    scene.kubectl("dev", "scale deploy/web --replicas 10").ok();
    until("stable to make up the rest", || scene.pods("v1").len() >= 6);
    scene.kubectl("admin", "delete quota new").ok();
    scene.post("alice", 1, "resume", "").is(200, "");
    scene.await_phase(1, "Succeeded");
    assert_eq!(scene.pods("v2").len(), 10);
}

fn an_orphaned_canary_is_not_adopted(scene: Scene<'_>) {
    let scene = halfway(scene);
    let canary = format!("replicasets/web-{}", scene.status(1)["canary"]["podHash"].as_str().unwrap());
    scene.kubectl("dev", &format!(r#"patch {canary} --type merge -p {{"metadata":{{"ownerReferences":null}}}}"#)).ok();
    scene.kubectl("dev", &format!("set image {canary} app=app:v9")).refused("Rollgate manages this ReplicaSet");
    scale(&scene, 6, 6, 3);
    assert!(scene.get(&canary)["metadata"]["ownerReferences"].is_null());
    scene.post("alice", 1, "rollback", "").is(200, "");
    scene.await_phase(1, "Failed");
    assert!(scene.get(&canary).is_null());
}
