//! StatefulSets, from the highest ordinal down.

pub mod opting_in;
pub mod outage;

use rollgate_lab::{
    api::{items, text},
    manifests,
    scene::Scene,
    until,
};
use serde_json::{Value, json};

use crate::{config::edit_config, daemon_sets::by_nodes as by_pods, gated, together};

crate::tests!(Namespace:
    a_change_waits_and_then_goes_down_from_the_highest_ordinal,
    a_crashing_pod_goes_back_by_itself,
    a_parallel_rollback_goes_one_at_a_time_broken_pods_first,
    a_route_carries_the_weight_and_the_peers_keep_every_pod,
    the_governing_service_is_never_pinned,
    the_owners_partition_is_kept,
    an_owner_who_deletes_pods_gets_the_stable_ones,
    a_single_replica_has_a_way_back,
    a_plan_can_stop_for_a_person,
    a_broken_stable_does_not_block_its_fix,
    configuration_is_gated_and_released_with_a_deployment,
    a_restart_replaces_only_the_stable_pods,
);

/// The version of each pod that is not terminating, by its name.
fn versions(scene: &Scene<'_>) -> String {
    let pods = scene.list("pods");
    let living = pods
        .iter()
        .filter(|pod| pod["metadata"]["deletionTimestamp"].is_null() && pod["metadata"]["labels"]["app"] == "web");
    Vec::from_iter(living.map(|pod| text(&pod["spec"]["containers"][0]["image"]).trim_start_matches("app:"))).join(" ")
}

#[track_caller]
fn await_versions(scene: &Scene<'_>, wanted: &str) {
    let is_there =
        || versions(scene) == wanted && scene.stored()["status"]["readyReplicas"] == wanted.split(' ').count();
    assert!(rollgate_lab::try_until(wanted, || is_there().then_some(())).is_ok(), "the pods run {}", versions(scene));
}

fn scale(scene: &Scene<'_>, replicas: usize) {
    scene.kubectl("dev", &format!("scale sts/web --replicas {replicas}")).ok();
    until("the scale", || scene.list("pods").len() == replicas);
}

fn a_change_waits_and_then_goes_down_from_the_highest_ordinal(scene: Scene<'_>) {
    let mut scene = scene.replicas(3).stateful_set("OrderedReady");
    (scene.workload["spec"]["ordinals"], scene.workload["spec"]["minReadySeconds"]) = (json!({"start": 5}), 1.into());
    scene.workload["spec"]["updateStrategy"] = json!({"rollingUpdate": {"partition": 0}});
    let mut scene = scene.start(&by_pods(json!([{"replicas": 1, "gate": {}}, {"replicas": "50%"}])));
    scene.release("v2").says("rollgate status sts/web").says("`kubectl rollout status` reports success at once");
    scene.await_gate(1, "confirm-rollout");
    scene.kubectl("dev", "delete pod web-7").ok();
    [0, 4, 3].into_iter().for_each(|replicas| scale(&scene, replicas));
    await_versions(&scene, "v1 v1 v1");
    assert_eq!(scene.starts("v2"), 0);

    scene.rollgate("alice", "approve sts/web --yes").ok();
    scene.await_step_gate(1, 1);
    let generation = scene.stored()["metadata"]["generation"].clone();
    for method in ["apply", "apply --server-side", "replace"] {
        scene.kubectl("dev", &format!("{method} -f -")).input(&scene.workload).ok();
        assert_eq!(
            (&scene.stored()["metadata"]["generation"], &*versions(&scene)),
            (&generation, "v1 v1 v2"),
            "{method}"
        );
    }
    scene.kubectl("dev", "delete pods web-5 web-7").ok();
    await_versions(&scene, "v1 v1 v2");
    scale(&scene, 4);
    await_versions(&scene, "v1 v1 v1 v2");
    until("the pods to be available", || scene.stored()["status"]["availableReplicas"] == 4);

    let census = scene.census();
    scene.approve(1, "confirm-step");
    scene.await_gate(1, "confirm-promotion");
    assert_eq!(versions(&scene), "v1 v1 v2 v2");
    scene.rollgate("dev", "status sts/web").ok().says("2 of 2 available").says("web-8 ready");
    scene.rollgate("dev", "list").ok().says("sts/web");
    let route = format!("/api/v1/namespaces/{}/statefulsets/web", scene.namespace);
    scene.lab.server.call("alice", &format!("POST {route}/confirm-promotion"), r#"{"revision": 1}"#).is(200, "");
    scene.rollgate("dev", "wait statefulset/web --timeout 90s").ok();
    assert_eq!((&*versions(&scene), census.extremes().fewest_ready), ("v2 v2 v2 v2", 3));
    scene.assert_no_trace();
}

fn a_crashing_pod_goes_back_by_itself(scene: Scene<'_>) {
    let mut scene = scene.replicas(3).stateful_set("OrderedReady");
    scene.workload["spec"]["revisionHistoryLimit"] = 0.into();
    let mut scene = scene.start(&json!({"steps": [{"replicas": 2}]}));
    let census = scene.census();
    scene.edit("v2", &[("CRASH", "always")]);
    scene.apply();
    assert!(text(&scene.await_phase(1, "Failed")["message"]).contains("CrashLoopBackOff"));
    assert_eq!((&*versions(&scene), census.extremes().fewest_ready), ("v1 v1 v1", 2));
    scene.rollgate("dev", "wait sts/web").refused("revision 1 failed");
    scale(&scene, 4);
    scene.rollgate("dev", "undo sts/web").ok();
    scene.rollgate("dev", "wait sts/web --timeout 90s").ok();
    assert_eq!((scene.starts("v2"), scene.starts("v1")), (1, 5));
    scene.assert_no_trace();
}

fn a_parallel_rollback_goes_one_at_a_time_broken_pods_first(scene: Scene<'_>) {
    let mut scene = scene.stateful_set("Parallel").start(&by_pods(json!([{"replicas": "100%"}])));
    let census = scene.census();
    scene.release("v2");
    scene.approve(1, "confirm-rollout");
    scene.await_gate(1, "confirm-promotion");
    let unready = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    scene.lab.api.patch(&scene.namespace, "pods/web-1/status", &unready).unwrap();
    scene.post("alice", 1, "rollback", "").is(200, "");
    until("the first stable pod", || !scene.pods("v1").is_empty());
    assert!(scene.pods("v1").contains(&"web-1".to_owned()));
    scene.await_phase(1, "Failed");
    assert_eq!((&*versions(&scene), census.extremes().fewest_ready, scene.starts("v2")), ("v1 v1 v1 v1", 3, 4));
}

fn peers() -> Value {
    let mut peers = manifests::service("web");
    (peers["metadata"]["name"], peers["spec"]["clusterIP"]) = ("peers".into(), "None".into());
    peers
}

fn a_route_carries_the_weight_and_the_peers_keep_every_pod(scene: Scene<'_>) {
    let mut scene = scene.replicas(3).stateful_set("OrderedReady");
    scene.container()["lifecycle"]["preStop"]["sleep"]["seconds"] = 5.into();
    scene.routes.push(peers());
    let mut plan = gated(json!([{"replicas": 1, "weight": 10, "gate": {}}, {"weight": 100}]));
    plan["analysis"] = json!({"interval": "1s", "checks": [{"name": "smoke", "probe": {"expectText": "v2"}}]});
    let mut scene = scene.start(&plan);
    let load = scene.load();
    scene.release("v2");
    scene.approve(1, "confirm-rollout");
    assert_eq!(scene.await_step_gate(1, 1)["traffic"]["otherServices"], json!(["peers"]));
    scene.await_share("v2", 10);
    assert_eq!(scene.get("services/peers")["spec"]["selector"], json!({"app": "web"}));
    // What a replica from before StatefulSets would make of the pin.
    let misread =
        r#"patch svc/web --field-manager rollgate-release -p {"spec":{"selector":{"pod-template-hash":"a"}}}"#;
    scene.kubectl("oncall", misread).refused("cannot steer the requests of a StatefulSet");
    scene.approve(1, "confirm-step");
    scene.await_gate(1, "confirm-promotion");
    scene.await_share("v2", 100);
    assert_eq!(versions(&scene), "v1 v2 v2");
    scene.approve(1, "confirm-promotion");
    scene.await_phase(1, "Succeeded");
    load.assert_flawless();
    scene.assert_no_trace();
}

fn the_governing_service_is_never_pinned(scene: Scene<'_>) {
    let mut scene = scene.replicas(2).stateful_set("Parallel");
    let mut plan = crate::ungated(json!([{"weight": 50}]));
    plan["traffic"]["service"] = "peers".into();
    scene.routes.push(peers());
    let mut scene = scene.start(&plan);
    scene.release("v2");
    scene.await_message(1, "Service peers is the one by which the StatefulSet's pods find each other");
    assert_eq!((scene.starts("v2"), &scene.get("services/peers")["spec"]["selector"]), (0, &json!({"app": "web"})));
}

fn the_owners_partition_is_kept(scene: Scene<'_>) {
    let mut scene = scene.replicas(3).stateful_set("OrderedReady");
    scene.workload["spec"]["updateStrategy"] = json!({"rollingUpdate": {"partition": 2}});
    let mut scene = scene.start(&json!({"gates": {"confirmPromotion": {}}, "steps": [{"replicas": "100%"}]}));
    scene.release("v2");
    scene.approve(1, "confirm-promotion");
    assert!(text(&scene.await_phase(1, "Succeeded")["message"]).contains("once you lower the StatefulSet's partition"));
    assert_eq!(versions(&scene), "v1 v1 v2");
    scene.rollgate("dev", "wait sts/web --timeout 0").refused("its partition of 2");
    scene.assert_no_trace();

    scene.release("v3");
    scene.await_gate(2, "confirm-promotion");
    scene.kubectl("dev", "delete pod web-0").ok();
    await_versions(&scene, "v1 v1 v3");
    scene.post("alice", 2, "rollback", "").is(200, "");
    scene.await_phase(2, "Failed");
    scene.kubectl("dev", "delete pod web-1").ok();
    await_versions(&scene, "v1 v1 v2");

    scene.workload["spec"]["updateStrategy"]["rollingUpdate"]["partition"] = 0.into();
    scene.apply();
    await_versions(&scene, "v2 v2 v2");
    assert_eq!(scene.starts("v3"), 1);
    scene.rollgate("dev", "undo sts/web").ok();
    scene.rollgate("dev", "wait sts/web --timeout 90s").ok();
    scene.assert_no_trace();
}

fn an_owner_who_deletes_pods_gets_the_stable_ones(scene: Scene<'_>) {
    let mut scene = scene.replicas(2).stateful_set("Parallel");
    scene.workload["spec"]["updateStrategy"] = json!({"type": "OnDelete"});
    let mut scene = scene.start(&json!({"gates": {"confirmRollout": {}}, "steps": [{"replicas": 1}]}));
    let own = scene.stored()["spec"]["updateStrategy"].clone();
    scene.release("v2");
    scene.approve(1, "confirm-rollout");
    assert!(text(&scene.await_phase(1, "Succeeded")["message"]).starts_with("1 of 2 pods run the new template"));
    assert_eq!(scene.stored()["spec"]["updateStrategy"], own);

    scene.edit("v3", &[]);
    for _ in 0..2 {
        scene.kubectl("dev", "apply --server-side -f -").input(&scene.workload).ok();
        scene.await_gate(2, "confirm-rollout");
    }
    await_versions(&scene, "v1 v2");
    scene.kubectl("dev", "delete pod web-0").ok();
    await_versions(&scene, "v2 v2");
    scene.rollgate("dev", "undo sts/web").ok();
    scene.await_phase(2, "Cancelled");
    assert_eq!((scene.stored()["spec"]["updateStrategy"].clone(), scene.starts("v3")), (own, 0));
    scene.assert_no_trace();
}

fn a_single_replica_has_a_way_back(scene: Scene<'_>) {
    let mut scene = scene.replicas(1).stateful_set("OrderedReady").start(&by_pods(json!([{"replicas": 1}])));
    scene.release("v2");
    scene.approve(1, "confirm-rollout");
    scene.await_gate(1, "confirm-promotion");
    await_versions(&scene, "v2");
    scene.rollgate("alice", "rollback sts/web").ok();
    scene.await_phase(1, "Failed");
    assert_eq!(versions(&scene), "v1");
}

fn a_plan_can_stop_for_a_person(scene: Scene<'_>) {
    let check = json!({"name": "smoke", "probe": {"expectText": "v5"}});
    let plan =
        json!({"onFailure": "Stop", "steps": [{"replicas": 1}], "analysis": {"interval": "1s", "checks": [check]}});
    let mut scene = scene.replicas(2).stateful_set("OrderedReady").start(&plan);
    scene.release("v2");
    scene.await_message(1, "The new pods stay, because of onFailure: Stop");
    scene.rollgate("dev", "wait sts/web").refused("rollgate rollback sts/web");
    scene.rollgate("dev", "doctor sts/web").run().says("The new pods stay");
    scene.kubectl("dev", "rollout restart sts/web").refused("would come back with the stable template");
    scene.kubectl("dev", "delete pod web-1").ok();
    await_versions(&scene, "v1 v2");
    scene.rollgate("alice", "retry sts/web").ok();
    scene.await_message(2, "The new pods stay");
    scene.edit("v3", &[("CRASH", "always")]);
    scene.apply();
    assert!(text(&scene.await_message(3, "The new pods stay")["message"]).contains("CrashLoopBackOff"));
    scene.release("v4").says("one that is deleted before this change reaches it comes back stable");
    let timeline = scene.await_message(4, "The new pods stay")["timeline"].to_string();
    assert!(timeline.contains("keeps pods that are not stable, from web-1 up"), "{timeline}");
    assert_eq!((&*versions(&scene), scene.starts("v1"), scene.starts("v2")), ("v1 v4", 2, 2));
    scene.rollgate("alice", "rollback sts/web").ok();
    scene.await_phase(4, "Failed");
    assert_eq!(versions(&scene), "v1 v1");
    scene.release("v5");
    scene.await_phase(5, "Succeeded");
    scene.assert_no_trace();
}

fn a_broken_stable_does_not_block_its_fix(scene: Scene<'_>) {
    let mut scene = scene.replicas(3).stateful_set("OrderedReady");
    scene.set_plan(&json!({"steps": [{"replicas": 1, "gate": {}}]}));
    scene.edit("v1", &[("CRASH", "always")]);
    scene.apply();
    until("the controller", || scene.stored()["status"]["currentRevision"].is_string());
    scene.release("v2");
    let timeline = scene.await_gate(1, "confirm-promotion")["timeline"].to_string();
    assert!(timeline.contains("pod web-0 has to be replaced first"), "{timeline}");
    scene.approve(1, "confirm-promotion");
    scene.await_phase(1, "Succeeded");
    assert_eq!((&*versions(&scene), scene.starts("v1")), ("v2 v2 v2", 1));
}

fn configuration_is_gated_and_released_with_a_deployment(scene: Scene<'_>) {
    let mut scene = scene.replicas(2).stateful_set("Parallel");
    edit_config(&scene, "v1");
    scene.container()["envFrom"] = json!([{"configMapRef": {"name": "settings"}}]);
    let mut api = manifests::deployment("api", "v7", 1);
    api["metadata"]["annotations"] = json!({"rollgate.dev/release-with": "sts/web"});
    scene.workload["metadata"]["annotations"] = json!({"rollgate.dev/release-with": "deploy/api"});
    scene.routes.push(api);
    let scene = scene.start(&json!({"gateConfig": true, "steps": [{"replicas": 1, "gate": {}}]}));
    scene.approve(1, "confirm-step");
    scene.await_phase(1, "Succeeded");
    let sources = || {
        let pods = scene.list("pods");
        let own = pods.iter().filter(|pod| pod["metadata"]["labels"]["app"] == "web");
        Vec::from_iter(
            own.map(|pod| items(&pod["spec"]["containers"][0]["envFrom"])[0]["configMapRef"]["name"].clone()),
        )
    };
    let stable = sources();
    edit_config(&scene, "v2");
    scene.kubectl("dev", "set image deploy/api app=app:v8").ok();
    scene.approve(2, "confirm-step");
    scene.await_message(2, "deploy/api is not ready for promotion yet");
    assert!(sources()[0] == stable[0] && sources()[1] != stable[1] && stable[0] != "settings");
    together::await_other(&scene, "api-1", "/waitingFor", "confirm-step");
    scene.rollgate("alice", "rollback deploy/api").ok();
    scene.await_phase(2, "Failed");
    assert_eq!(sources(), stable);
}

fn a_restart_replaces_only_the_stable_pods(scene: Scene<'_>) {
    let mut scene = scene.replicas(3).stateful_set("Parallel").start(&json!({"steps": [{"replicas": 1, "gate": {}}]}));
    scene.release("v2");
    scene.await_step_gate(1, 1);
    let census = scene.census();
    scene.rollgate("dev", "restart sts/web --timeout 90s").ok();
    assert_eq!((scene.starts("v1"), scene.starts("v2"), census.extremes().fewest_ready), (5, 1, 2));
}
