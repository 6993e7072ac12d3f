//! The watch after the promotion.

use rollgate_lab::{api::text, scene::Scene};
use serde_json::{Value, json};

use crate::{config::edit_config, ungated};

crate::tests!(Namespace:
    a_version_that_fails_after_20_seconds_is_rolled_back,
    a_person_can_roll_back_until_the_bake_is_over,
    a_scale_is_not_called_a_replacement,
    a_newer_template_is_not_delayed,
    nor_is_newer_configuration_of_a_singleton,
    a_restart_does_not_get_a_version_past_its_bake,
);

/// Its check runs only in the bake, so it does not matter how long the machine takes to get there.
fn baked(duration: &str) -> Value {
    let mut plan = ungated(json!([{"weight": 50, "checks": []}]));
    plan["analysis"] = json!({"interval": "2s", "checks": [{"name": "smoke", "probe": {}}]});
    plan["bake"] = json!({"duration": duration});
    plan
}

fn a_version_that_fails_after_20_seconds_is_rolled_back(scene: Scene<'_>) {
    let mut scene = scene.replicas(2).start(&baked("10m"));
    scene.edit("v2", &[("ERROR_RATE", "100"), ("HEALTHY_FOR", "20000")]);
    scene.apply();
    scene.rollgate("dev", "wait deploy/web --timeout 3m").refused("Check smoke failed during the bake");
    scene.await_phase(1, "Failed");
    scene.await_serving("v1");
    let stored = scene.stored();
    assert_eq!(stored["spec"]["template"]["spec"]["containers"][0]["image"], "app:v2");
    assert_eq!(stored["metadata"]["labels"]["rollgate.dev/held"], "rejected");
    scene.rollgate("dev", "status deploy/web").ok().says("[x] promotion").says("[!] bake").says("in the bake: Failed");
}

fn a_person_can_roll_back_until_the_bake_is_over(scene: Scene<'_>) {
    let mut scene = scene.replicas(2).start(&baked("10m"));
    let load = scene.load();
    scene.release("v2");
    scene.rollgate("dev", "wait deploy/web --no-bake --timeout 90s").ok();
    let status = scene.await_message(1, "Baking until");
    assert!(status["phase"] == "Promoting" && status["bake"]["until"].is_string() && scene.pods("v1").is_empty());
    assert_eq!(scene.rollgate("dev", "wait deploy/web --timeout 0").run().code, 3);
    let ask = |query| format!("GET /api/v1/namespaces/{}/deployments/web?timeout=0{query}", scene.namespace);
    scene.lab.server.call("alice", &ask(""), "").is(408, "Baking until");
    scene.lab.server.call("alice", &ask("&bake=false"), "").is(200, "RolledOut");
    scene.rollgate("alice", "rollback deploy/web").ok();
    scene.await_phase(1, "Failed");
    scene.await_serving("v1");

    scene.set_plan(&baked("3s"));
    scene.rollgate("alice", "retry deploy/web").ok();
    let status = scene.await_phase(2, "Succeeded");
    assert_eq!((text(&status["checks"][0]["result"]), &status["checks"][0]["step"]), ("Passed", &json!(2)));
    load.assert_flawless();
    scene.assert_no_trace();
}

fn a_scale_is_not_called_a_replacement(scene: Scene<'_>) {
    let mut scene = scene.replicas(1).start(&baked("10m"));
    scene.kubectl("admin", "create quota few --hard pods=3").ok();
    scene.release("v2");
    scene.await_message(1, "Baking until");
    scene.kubectl("dev", "scale deploy/web --replicas 4").ok();
    scene.await_message(1, "UTC. Waiting for all pods to be ready");
}

fn a_newer_template_is_not_delayed(scene: Scene<'_>) {
    let mut scene = scene.replicas(2).start(&baked("10m"));
    scene.release("v2");
    scene.await_status(1, "the routes to settle", |status| status["bake"]["trafficLeftAt"].is_string());
    scene.release("v3");
    let status = scene.await_phase(1, "Superseded");
    assert!(status["outcome"]["becomesStable"] == true && !status["timeline"].to_string().contains("Draining"));
    scene.await_message(2, "Baking until");
    scene.rollgate("alice", "rollback deploy/web").ok();
    scene.await_phase(2, "Failed");
    scene.await_serving("v2");
    assert_eq!(scene.starts("v1"), 2);
}

fn nor_is_newer_configuration_of_a_singleton(scene: Scene<'_>) {
    let mut scene = scene.replicas(1);
    edit_config(&scene, "v1");
    scene.container()["envFrom"] = json!([{"configMapRef": {"name": "settings"}}]);
    scene.workload["spec"]["strategy"] = json!({"type": "Recreate"});
    let scene = scene.start(&json!({}));
    scene.set_plan(&json!({"gateConfig": true, "bake": {"duration": "10m"}}));
    scene.await_message(1, "Baking until");
    edit_config(&scene, "v1-tuned");
    assert_eq!(scene.await_phase(1, "Superseded")["outcome"]["becomesStable"], true);
    scene.await_message(2, "Baking until");
}

fn a_restart_does_not_get_a_version_past_its_bake(scene: Scene<'_>) {
    let mut scene = scene.replicas(2).start(&baked("10m"));
    let load = scene.load();
    scene.release("v2");
    scene.await_message(1, "Baking until");
    scene.kubectl("dev", "rollout restart deploy/web").ok();
    assert_ne!(scene.await_phase(1, "Superseded")["outcome"]["becomesStable"], true);
    scene.await_message(2, "Baking until");
    scene.rollgate("alice", "rollback deploy/web").ok();
    scene.await_phase(2, "Failed");
    scene.await_serving("v1");
    load.assert_flawless();
}
