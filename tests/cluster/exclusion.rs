//! Namespaces that the installer has excluded.

use rollgate_lab::{api::text, manifests, scene::Scene, server::NAMESPACE, until};
use serde_json::{Value, json};

crate::tests!(Cluster: an_excluded_namespace_is_neither_gated_nor_read);

fn stop_and_exclude(scene: &Scene<'_>, excluded: Value) {
    scene.lab.server.stop_all();
    let upgrade =
        format!("upgrade rollgate charts/rollgate -n {NAMESPACE} --reuse-values --force-conflicts --set-json");
    scene.lab.helm(&format!("{upgrade} excludedNamespaces={excluded}")).ok();
}

fn an_excluded_namespace_is_neither_gated_nor_read(mut scene: Scene<'_>) {
    let (lab, vault) = (scene.lab, Scene::new(scene.lab, "vault"));
    stop_and_exclude(&scene, json!(["vault"]));
    let audit = || std::fs::read_to_string(lab.sandbox.directory.join("scratch/audit.log")).unwrap();
    let began = jiff::Timestamp::now();
    lab.server.restore();

    vault.set_plan(&json!({"gates": {"confirmRollout": {}}, "gateConfig": true}));
    lab.kubectl("admin", "label namespace vault rollgate.dev/plan=careful").ok();
    vault.kubectl("dev", "apply -f -").input(&manifests::deployment("web", "v1", 1)).ok();
    // The API server takes up to a second to follow a change of its admission policies.
    until("the exclusion", || vault.kubectl("dev", "set image deploy/web app=app:v2 --dry-run=server").run().code == 0);
    assert!(!vault.kubectl("dev", "set image deploy/web app=app:v2").ok().text.contains("Rollgate"));
    vault.kubectl("dev", "rollout status deploy/web --timeout 90s").ok();
    vault.rollgate("admin", "doctor --all").ok().says("nothing is gated here");
    lab.server.call("alice", "GET /api/v1/namespaces/vault/revisions/web-1", "").is(404, "excludedNamespaces");

    scene = scene.replicas(1).start(&json!({"gateConfig": false, "steps": [{"replicas": 1}]}));
    scene.release("v2");
    scene.await_phase(1, "Succeeded");
    assert_eq!(vault.get("rolloutplans/careful")["status"], Value::Null);
    // A watch is logged when it starts, so those that are open count too.
    let calls: Vec<Value> = audit().lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let is_new =
        |call: &&Value| text(&call["requestReceivedTimestamp"]).parse().is_ok_and(|at: jiff::Timestamp| at > began);
    let clusterwide =
        ["clusterrolloutplans", "clusterrolloutfreezes", "mutatingwebhookconfigurations", "nodes", "ingressclasses"];
    let mut watches = 0;
    for call in calls.iter().filter(is_new).filter(|call| text(&call["user"]["username"]).ends_with(":rollgate")) {
        let (object, uri) = (&call["objectRef"], text(&call["requestURI"]));
        assert!(object["namespace"] != "vault", "{uri}");
        let is_wide = ["list", "watch"].contains(&text(&call["verb"])) && object["namespace"].is_null();
        if is_wide && !clusterwide.contains(&text(&object["resource"])) {
            assert!(uri.contains("%21%3Dvault"), "{uri}");
            watches += 1;
        }
    }
    assert!(watches > 10);
    stop_and_exclude(&scene, json!([]));
    lab.server.restore();
    until("the plan to get a status", || !vault.get("rolloutplans/careful")["status"].is_null());
    lab.kubectl("admin", "delete namespace vault --wait=false").ok();
}
