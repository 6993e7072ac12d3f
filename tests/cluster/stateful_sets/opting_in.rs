//! A Namespace's plan leaves StatefulSets alone until it opts them in.

use rollgate_lab::{scene::Scene, until};
use serde_json::json;

use super::await_versions;

crate::tests!(Namespace: a_namespace_gates_them_only_with_the_second_label, their_own_label_gates_them_in_any_namespace);

fn label(scene: &Scene<'_>, user: &str, label: &str) -> rollgate_lab::process::Run {
    scene.kubectl(user, &format!("label --overwrite namespace {} {label}", scene.namespace))
}

fn a_namespace_gates_them_only_with_the_second_label(scene: Scene<'_>) {
    let mut scene = scene.replicas(1).stateful_set("Parallel");
    scene.workload["metadata"]["labels"] = json!({});
    label(&scene, "admin", "rollgate.dev/plan=careful").ok();
    let mut scene = scene.start(&json!({"gates": {"confirmRollout": {}}}));
    scene.release("v2");
    await_versions(&scene, "v2");
    scene.rollgate("dev", "status sts/web").ok().says("rollgate.dev/statefulsets=true");
    scene
        .rollgate("dev", "wait --all --timeout 0")
        .refused("Not waiting for what Rollgate does not gate: statefulset/web");
    assert!(!scene.rollgate("dev", "list").ok().stdout.contains("sts/web"));

    label(&scene, "admin", "rollgate.dev/statefulsets=yes").ok().says("the value must be true");
    label(&scene, "admin", "rollgate.dev/statefulsets=true").ok();
    // The API server's view of the Namespace lags.
    until("the gate", || {
        scene.kubectl("dev", "set image sts/web app=app:v9 --dry-run=server").run().text.contains("holds this change")
    });
    scene.release("v3");
    scene.await_gate(1, "confirm-rollout");
    scene.kubectl("admin", "create role namespace --verb get,patch --resource namespaces").ok();
    scene.kubectl("admin", "create rolebinding namespace --role namespace --user dev").ok();
    until("the refusal", || {
        label(&scene, "dev", "rollgate.dev/statefulsets-").run().text.contains("needs the verb bypass")
    });
    label(&scene, "admin", "rollgate.dev/statefulsets-").ok();
    assert!(scene.await_phase(1, "Succeeded")["bypass"]["reason"].to_string().contains("rollgate.dev/statefulsets"));
    scene.assert_no_trace();
}

fn their_own_label_gates_them_in_any_namespace(scene: Scene<'_>) {
    label(&scene, "admin", "rollgate.dev/plan=another").ok();
    let mut scene = scene.replicas(1).stateful_set("Parallel").start(&json!({"gates": {"confirmRollout": {}}}));
    scene.release("v2");
    scene.await_gate(1, "confirm-rollout");
    scene.kubectl("dev", "label sts/web rollgate.dev/plan-").refused("needs the verb bypass");
    for strategy in [r#"{"type":"OnDelete"}"#, r#"{"type":"RollingUpdate","rollingUpdate":{"partition":0}}"#] {
        scene.kubectl("dev", &format!(r#"patch sts/web -p {{"spec":{{"updateStrategy":{strategy}}}}}"#)).ok();
        scene.kubectl("dev", "delete pod web-0").ok();
        await_versions(&scene, "v1");
    }
    scene.kubectl("oncall", "label sts/web rollgate.dev/plan-").ok();
    scene.await_phase(1, "Succeeded");
    assert_eq!(scene.starts("v2"), 1);
}
