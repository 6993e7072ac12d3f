//! A held StatefulSet while Rollgate is down.

use rollgate_lab::scene::Scene;
use serde_json::json;

use super::{await_versions, by_pods, scale};

crate::tests!(Cluster: its_pods_heal_and_scale_with_the_stable_template);

fn its_pods_heal_and_scale_with_the_stable_template(scene: Scene<'_>) {
    let server = &scene.lab.server;
    let mut scene = scene.replicas(2).stateful_set("OrderedReady").start(&by_pods(json!([{"replicas": "100%"}])));
    scene.release("v2");
    scene.await_gate(1, "confirm-rollout");
    server.stop_all();
    scene.kubectl("dev", "delete pod web-1").ok();
    [3, 0, 2].into_iter().for_each(|replicas| scale(&scene, replicas));
    await_versions(&scene, "v1 v1");
    let lower = r#"patch sts/web -p {"spec":{"updateStrategy":{"rollingUpdate":{"partition":0}}}}"#;
    scene.kubectl("dev", lower).refused("failed calling webhook");
    assert_eq!(scene.starts("v2"), 0);

    server.restore();
    scene.approve(1, "confirm-rollout");
    scene.await_gate(1, "confirm-promotion");
    server.stop_all();
    scene.kubectl("dev", "delete pod web-0").ok();
    scene.rollgate("oncall", "release sts/web").ok().says("this command does the work");
    await_versions(&scene, "v1 v1");
    scene.assert_no_trace();
}
