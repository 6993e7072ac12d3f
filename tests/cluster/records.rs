//! What a revision records, how long it is kept, and names at their limits.

use rollgate_lab::{
    api::{items, text},
    manifests,
    scene::Scene,
    until,
};
use serde_json::json;

use crate::{halfway, ungated};

crate::tests!(Namespace: history_is_pruned_and_numbers_never_repeat, the_longest_names_work, status_and_metrics_tell_the_story);

fn history_is_pruned_and_numbers_never_repeat(scene: Scene<'_>) {
    let mut scene = scene.replicas(1).start(&json!({"historyLimit": 2, "gates": {"confirmRollout": {}}}));
    scene.release("v2");
    scene.approve(1, "confirm-rollout");
    scene.await_phase(1, "Succeeded");
    for number in 2..=5 {
        scene.release(&format!("v{}", number + 1));
        scene.await_gate(number, "confirm-rollout");
    }
    let names: Vec<_> =
        scene.list("rolloutrevisions").iter().map(|it| text(&it["metadata"]["name"]).to_owned()).collect();
    assert_eq!(names, ["web-1", "web-4", "web-5"]);
}

fn the_longest_names_work(scene: Scene<'_>) {
    let (name, service) = ("w".repeat(253), "s".repeat(63));
    let mut plan = ungated(json!([{"weight": 50}]));
    plan["traffic"]["service"] = service.as_str().into();
    scene.set_plan(&plan);
    let mut deployment = manifests::deployment(&service, "v1", 2);
    deployment["metadata"]["name"] = name.as_str().into();
    let objects =
        manifests::list([deployment, manifests::service(&service), manifests::route(&service, &scene.host())]);
    scene.kubectl("dev", "apply -f -").input(&objects).ok();
    scene.rollgate("dev", &format!("wait deploy/{name} --timeout 90s")).ok();
    scene.kubectl("dev", &format!("set image deploy/{name} app=app:v2")).ok();
    scene.rollgate("dev", &format!("wait deploy/{name} --timeout 90s")).ok();
    assert_eq!(scene.starts("v2"), 2);
    scene.assert_no_trace();
}

fn status_and_metrics_tell_the_story(scene: Scene<'_>) {
    let scene = halfway(scene);
    let conditions = |number| {
        let status = scene.status(number);
        items(&status["conditions"])
            .iter()
            .map(|it| format!("{}={}", text(&it["type"]), text(&it["status"])))
            .collect::<Vec<_>>()
            .join(" ")
    };
    let revision = scene.get("rolloutrevisions/web-1");
    assert_eq!(revision["status"]["observedGeneration"], revision["metadata"]["generation"]);
    assert_eq!(conditions(1), "Ready=False Progressing=True Paused=False Stalled=False");
    let server = &scene.lab.server;
    let metrics = || server.health(server.leader(), "/metrics").unwrap().body;
    let labels = format!("workload_namespace=\"{}\",workload=\"web\"", scene.namespace);
    until("the weight", || metrics().contains(&format!("rollgate_canary_weight{{{labels}}} 50")));
    until("the gate", || {
        metrics().contains(&format!("rollgate_gate_waiting_seconds{{{labels},gate=\"confirm-promotion\"}}"))
    });
    assert!(metrics().contains(&format!("rollgate_revision_stalled{{{labels}}} 0")));
    scene.approve(1, "confirm-promotion");
    scene.await_phase(1, "Succeeded");
    assert_eq!(conditions(1), "Ready=True Progressing=False Paused=False Stalled=False");
    until("the workload's series to go", || !metrics().contains(&labels));
    assert!(!metrics().contains("rollgate_revisions_finished_total{result=\"Succeeded\"} 0"));
    let alerts = std::fs::read_to_string(rollgate_lab::project().join("charts/rollgate/files/alerts.yaml")).unwrap();
    let all: String =
        server.running().iter().map(|replica| server.health(*replica, "/metrics").unwrap().body).collect();
    // Those of a running revision were checked above.
    let used = alerts.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.starts_with("rollgate_"));
    for name in used.filter(|name| !["rollgate_revision_stalled", "rollgate_gate_waiting_seconds"].contains(name)) {
        assert!(all.contains(name), "an alert uses {name}");
    }
}
