//! What a rollout asks of the API server. The benchmarks have the exact counts; these bounds hold on a busy machine too.

use rollgate_lab::{api::text, scene::Scene, until};
use serde_json::{Value, json};

crate::tests!(
    Cluster: a_rollout_reads_little_and_does_not_fight_its_controller,
    a_look_at_an_idle_workload_searches_no_routes,
);

fn calls_in(scene: &Scene<'_>) -> Vec<Value> {
    let log = std::fs::read_to_string(scene.lab.sandbox.directory.join("scratch/audit.log")).unwrap();
    let is_ours = |call: &Value| {
        call["objectRef"]["namespace"] == *scene.namespace && text(&call["user"]["username"]).ends_with(":rollgate")
    };
    log.lines().filter_map(|line| serde_json::from_str(line).ok()).filter(is_ours).collect()
}

fn a_rollout_reads_little_and_does_not_fight_its_controller(scene: Scene<'_>) {
    let plan = json!({"steps": [{"weight": 25}], "traffic": {"routes": [{"kind": "HTTPRoute"}], "drain": "0s"}});
    let mut scene = scene.start(&plan);
    // A leader that has only just started reads live, until its watches have listed what is marked.
    scene.release("v2");
    scene.await_phase(1, "Succeeded");
    let earlier = calls_in(&scene).len();
    // Slow pods, so that the promotion lasts.
    scene.edit("v3", &[("STARTUP", "2s")]);
    scene.apply();
    // While the copy is missing, the Deployment controller sends it again in every sync.
    until("the new ReplicaSet to keep the controller's copy of the hold", || {
        let has_copy = |set: &Value| text(&set["metadata"]["annotations"]["rollgate.dev/hold"]).contains("released");
        scene.list("replicasets").iter().any(has_copy)
    });
    scene.await_phase(2, "Succeeded");
    scene.assert_no_trace();
    assert_eq!(scene.get("rolloutrevisions/web-1")["metadata"]["managedFields"], Value::Null);

    let calls = calls_in(&scene).split_off(earlier);
    let uris: Vec<&str> = calls.iter().map(|call| text(&call["requestURI"])).collect();
    assert!((20..110).contains(&calls.len()), "{uris:#?}");
    assert_no_unused_routes(&calls);
}

fn a_look_at_an_idle_workload_searches_no_routes(scene: Scene<'_>) {
    let mut scene = scene.start(&json!({"gateConfig": true}));
    scene.release("v2");
    scene.await_phase(1, "Succeeded");
    let earlier = calls_in(&scene).len();
    // A plan that gates configuration has each change of the workload looked at, whether or not that is held.
    scene.kubectl("dev", "scale deploy/web --replicas 3").ok();
    until("the look", || calls_in(&scene)[earlier..].iter().any(|call| call["objectRef"]["resource"] == "deployments"));
    scene.release("v3");
    scene.await_phase(2, "Succeeded");
    assert_no_unused_routes(&calls_in(&scene)[earlier..]);
}

fn assert_no_unused_routes(calls: &[Value]) {
    let uris: Vec<&str> = calls.iter().map(|call| text(&call["requestURI"])).collect();
    assert!(uris.iter().all(|uri| !uri.contains("ingresses") && !uri.contains("grpcroutes")), "{uris:#?}");
}
