//! `rollgate freeze` and `rollgate unfreeze`.

use rollgate_lab::{scene::Scene, until};
use serde_json::json;

crate::tests!(Cluster: people_on_call_freeze_a_namespace_or_all);

fn people_on_call_freeze_a_namespace_or_all(scene: Scene<'_>) {
    let mut other = Scene::new(scene.lab, "beside-the-freeze").replicas(1).start(&json!({}));
    let mut scene = scene.replicas(1).start(&json!({}));
    scene.rollgate("dev", "freeze --reason fire").refused("rollgate-operator");
    scene.kubectl("admin", "create rolebinding operators --clusterrole rollgate-operator --user nobody").ok();
    until("the binding", || scene.kubectl("nobody", "auth can-i create rolloutfreezes").run().code == 0);
    scene.rollgate("nobody", "freeze -A --reason fire").refused("ClusterRoleBinding");
    let forged = json!({"apiVersion": "rollgate.dev/v1", "kind": "RolloutFreeze", "metadata": {"name": "x"}, "spec": {"reason": "x", "by": "alice"}});
    scene.kubectl("nobody", "create -f -").input(&forged).refused("carries the name");

    scene.rollgate("nobody", "freeze --reason fire").ok().says("by nobody");
    scene.rollgate("dev", "status deploy/web").ok().says("Frozen in namespace");
    scene.release("v2");
    other.release("v2");
    assert_eq!(
        scene.await_message(1, "by nobody until someone runs `rollgate unfreeze -n")["delay"]["reason"],
        "Freeze"
    );
    other.await_phase(1, "Succeeded");

    scene.rollgate("oncall", "freeze -A --reason flood").ok();
    scene.rollgate("nobody", "unfreeze").ok().says("Lifted");
    scene.await_message(1, "Frozen in all namespaces by oncall");
    // A new leader must not act before it knows of the freeze.
    scene.lab.server.stop_all();
    scene.lab.server.restore();
    other.release("v3");
    other.await_message(2, "flood");
    other.rollgate("alice", "list").ok().says("Frozen in all namespaces");
    other.rollgate("oncall", "bypass deploy/web --reason fix").ok();
    other.await_phase(2, "Succeeded");
    assert_eq!(scene.starts("v2"), 0);

    scene.rollgate("oncall", "freeze --reason drizzle --for 3s").ok();
    scene.rollgate("oncall", "unfreeze -A").ok().says("flood");
    scene.await_phase(1, "Succeeded");
    other.clear();
}
