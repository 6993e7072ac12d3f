//! The main stories, under load.

use rollgate_lab::{api::text, scene::Scene, until};
use serde_json::json;

use crate::{gated, halfway, ungated};

crate::tests!(Namespace:
    a_change_is_held_approved_stepped_and_promoted,
    a_canary_of_one_pod_is_kept,
    a_full_size_canary_is_kept,
    a_rollback_returns_to_untouched_pods,
    without_a_route_traffic_splits_by_pod_count,
    without_steps_only_the_gates_apply,
    a_step_lasts_its_duration,
);

fn a_change_is_held_approved_stepped_and_promoted(scene: Scene<'_>) {
    let mut scene = scene.replicas(5).start(&gated(json!([{"weight": 20, "gate": {}}, {"weight": 60}])));
    let load = scene.load();
    scene.release("v2").says("Warning: Rollgate holds this change").says("rollgate status deploy/web");
    assert_eq!(scene.await_gate(1, "confirm-rollout")["phase"], "Pending");
    scene.kubectl("dev", "rollout status deploy/web --timeout 1s").refused("timed out");
    scene.kubectl("dev", "get rolloutrevisions").ok().says("Pending").says("confirm-rollout").says("dev");
    assert_eq!(scene.starts("v2"), 0);

    scene.approve(1, "confirm-rollout");
    assert_eq!(scene.await_gate(1, "confirm-step")["weight"], 20);
    scene.await_share("v2", 20);
    scene.approve(1, "confirm-step");
    let status = scene.await_gate(1, "confirm-promotion");
    assert_eq!(
        (&status["weight"], &status["canary"]["replicas"], &status["stable"]["replicas"]),
        (&json!(60), &json!(3), &json!(5))
    );
    scene.await_share("v2", 60);
    let tested = scene.pods("v2");

    scene.approve(1, "confirm-promotion");
    scene.kubectl("dev", "rollout status deploy/web --timeout 90s").ok();
    scene.await_phase(1, "Succeeded");
    scene.await_share("v2", 100);
    load.assert_flawless();
    assert!(tested.iter().all(|pod| scene.pods("v2").contains(pod)));
    assert_eq!((scene.starts("v1"), scene.starts("v2")), (5, 5));
    scene.assert_no_trace();
    scene.kubectl("dev", "rollout history deploy/web --revision 2").ok().says("app:v2");
    for reason in ["Held", "Waiting", "Approved", "StepReached", "Promoting", "Succeeded"] {
        until(reason, || {
            scene
                .list("events")
                .iter()
                .any(|event| event["reason"] == reason && event["involvedObject"]["name"] == "web")
        });
    }
}

fn promotes_with_one_start_for_each_pod(scene: Scene<'_>, steps: serde_json::Value) {
    let mut scene = scene.replicas(6).start(&ungated(steps));
    let load = scene.load();
    scene.release("v2");
    scene.await_phase(1, "Succeeded");
    scene.await_serving("v2");
    load.assert_flawless();
    assert_eq!((scene.starts("v1"), scene.starts("v2")), (6, 6));
    scene.assert_no_trace();
}

fn a_canary_of_one_pod_is_kept(scene: Scene<'_>) {
    promotes_with_one_start_for_each_pod(scene, json!([{"replicas": 1, "weight": 10}]));
}

fn a_full_size_canary_is_kept(scene: Scene<'_>) {
    promotes_with_one_start_for_each_pod(scene, json!([{"replicas": "100%", "weight": 0}, {"weight": 100}]));
}

fn a_rollback_returns_to_untouched_pods(mut scene: Scene<'_>) {
    // With no preStop, only the drain keeps requests from failing.
    scene.container()["lifecycle"] = json!({});
    let mut scene = halfway(scene);
    let (load, stable) = (scene.load(), scene.pods("v1"));
    scene.await_share("v2", 50);
    scene.post("bob", 1, "rollback", r#"{"reason": "too slow"}"#).is(200, "too slow");
    scene.kubectl("dev", "rollout status deploy/web --timeout 90s").refused("exceeded its progress deadline");
    assert_eq!(text(&scene.await_phase(1, "Failed")["message"]), "Rolled back by bob: too slow");
    scene.await_share("v1", 100);
    assert_eq!((scene.pods("v1"), scene.pods("v2").len()), (stable, 0));

    scene
        .kubectl("dev", "apply --server-side -f -")
        .input(&scene.workload)
        .ok()
        .says("rejected this template as revision 1");
    scene.release("v3");
    scene.kubectl("dev", "rollout status deploy/web --timeout 2s").refused("timed out");
    scene.await_gate(2, "confirm-rollout");
    scene.release("v1");
    scene.await_phase(2, "Cancelled");
    scene.kubectl("dev", "rollout status deploy/web --timeout 90s").ok();
    load.assert_flawless();
    assert_eq!((scene.starts("v1"), scene.starts("v3"), scene.list("rolloutrevisions").len()), (4, 0, 2));
    scene.assert_no_trace();
}

fn without_a_route_traffic_splits_by_pod_count(scene: Scene<'_>) {
    let plan = json!({"traffic": {"drain": "2s"}, "gates": {"confirmPromotion": {}}, "steps": [{"weight": 50}]});
    let mut scene = scene.start(&plan);
    let load = scene.load();
    scene.release("v2");
    assert_eq!(scene.await_gate(1, "confirm-promotion")["weight"], 33);
    scene.await_share("v2", 33);
    assert_eq!(scene.get("services/web")["spec"]["selector"], json!({"app": "web"}));
    scene.post("alice", 1, "rollback", "").is(200, "");
    scene.await_phase(1, "Failed");
    scene.release("v3");
    scene.approve(2, "confirm-promotion");
    scene.await_phase(2, "Succeeded");
    load.assert_flawless();
    assert_eq!((scene.starts("v1"), scene.starts("v3")), (4, 4));
    scene.assert_no_trace();
}

fn without_steps_only_the_gates_apply(scene: Scene<'_>) {
    let mut scene = scene.start(&gated(json!([])));
    let load = scene.load();
    scene.release("v2");
    scene.approve(1, "confirm-rollout");
    scene.await_gate(1, "confirm-promotion");
    assert_eq!(scene.starts("v2"), 0);
    scene.approve(1, "confirm-promotion");
    scene.await_phase(1, "Succeeded");
    scene.await_serving("v2");
    load.assert_flawless();
    scene.assert_no_trace();
}

fn a_step_lasts_its_duration(scene: Scene<'_>) {
    let mut scene = scene.start(&ungated(json!([{"weight": 25, "duration": "3s"}])));
    scene.release("v2");
    let status = scene.await_phase(1, "Succeeded");
    let moment = |reason: &str| {
        let entry = status["timeline"].as_array().unwrap().iter().find(|entry| entry["reason"] == reason).unwrap();
        text(&entry["at"]).parse::<jiff::Timestamp>().unwrap()
    };
    assert!(moment("Promoting").duration_since(moment("StepReached")).as_secs() >= 3);
}
