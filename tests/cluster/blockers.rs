//! No rollout goes on during an incident.

use std::time::Instant;

use rollgate_lab::{alertmanager::Alertmanager, manifests, prometheus, receiver::Receiver, scene::Scene, until};
use serde_json::{Value, json};

use crate::ungated;

crate::tests!(Namespace:
    an_alert_in_alertmanager_stops_all_but_the_way_back,
    a_query_blocks_while_it_has_a_result_or_no_answer,
    many_workloads_share_one_poll,
);

fn blocked_by(blocker: Value, steps: Value) -> Value {
    let mut plan = ungated(steps);
    (plan["blockers"], plan["analysis"]) = (json!([blocker]), json!({"interval": "1s"}));
    plan
}

fn an_alert_in_alertmanager_stops_all_but_the_way_back(scene: Scene<'_>) {
    let alerts = Alertmanager::start(&scene, "10.2.0.4:9093").unwrap();
    let matchers = [r#"severity="page""#, r#"namespace=~"{{ namespace }}|all""#];
    let blocker = json!({"name": "paging", "alertmanager": {"address": "http://10.2.0.4:9093", "matchers": matchers}});
    let mut scene = scene.replicas(2).start(&blocked_by(blocker, json!([{"weight": 50, "gate": {}}, {"weight": 100}])));
    let page = |name: &str| json!({"alertname": name, "severity": "page", "namespace": "all"});
    alerts.fire(json!({"alertname": "Elsewhere", "severity": "page", "namespace": "other", "inhibits": "yes"}), true);
    alerts.fire(page("DiskFull"), true);
    scene.release("v2");
    let status = scene.await_message(1, "Blocked by paging: the alert DiskFull fires");
    assert_eq!(
        (&status["phase"], &status["delay"]["reason"], scene.starts("v2")),
        (&json!("Pending"), &json!("Blocker"), 0)
    );
    scene.rollgate("dev", "status deploy/web").ok().says("[>] blockers");

    alerts.silence("DiskFull");
    scene.await_step_gate(1, 1);
    alerts.fire(page("Checkout"), true);
    scene.await_message(1, "the alert Checkout fires");
    scene.approve(1, "confirm-step");
    assert_eq!(scene.await_status(1, "the approval to count", |status| status["waitingFor"].is_null())["step"], 1);
    alerts.fire(page("Checkout"), false);
    scene.await_phase(1, "Succeeded");

    alerts.fire(page("Latency"), true);
    scene.release("v3");
    scene.await_message(2, "the alert Latency fires");
    scene.rollgate("alice", "rollback deploy/web").ok();
    scene.await_phase(2, "Failed");
    scene.rollgate("oncall", "bypass deploy/web --reason fix").ok();
    scene.await_phase(3, "Succeeded");
}

fn a_query_blocks_while_it_has_a_result_or_no_answer(scene: Scene<'_>) {
    let plan = |query: &str, on_error: &str| {
        let source = json!({"address": "http://10.2.0.4:9090", "query": query});
        blocked_by(json!({"name": "budget", "prometheus": source, "onError": on_error}), json!([]))
    };
    let mut scene = scene.replicas(1).start(&plan("vector(3) > 2", "Block"));
    scene.release("v2");
    scene.await_message(1, "Blocked by budget: its source gives no answer (cannot connect");
    let server = prometheus::start(&scene, "10.2.0.4:9090", &[]).unwrap();
    scene.await_message(1, "Blocked by budget: the query has a result: vector(3) > 2");
    scene.set_plan(&plan("vector(1) >", "Block"));
    scene.await_message(1, "parse error");
    assert_eq!(scene.starts("v2"), 0);
    scene.set_plan(&plan("vector(1) > 2", "Block"));
    scene.await_phase(1, "Succeeded");

    drop(server);
    scene.set_plan(&plan("vector(3) > 2", "Pass"));
    scene.release("v3");
    assert!(scene.await_phase(2, "Succeeded")["timeline"].to_string().contains("Blocker budget is ignored"));
}

fn many_workloads_share_one_poll(scene: Scene<'_>) {
    let (receiver, other) = (Receiver::start().unwrap(), Scene::new(scene.lab, &format!("{}-b", scene.namespace)));
    // More than Rollgate reads, which must not count as an error that may pass.
    receiver.serve("api/v2/alerts", |_| json!([{"labels": {"alertname": "x".repeat(1 << 20)}}]).to_string());
    let source = json!({"address": receiver.url(""), "matchers": ["severity=page"]});
    let mut plan = blocked_by(json!({"name": "paging", "alertmanager": source, "onError": "Pass"}), json!([]));
    plan["analysis"]["interval"] = "2s".into();
    let began = Instant::now();
    for scene in [&scene, &other] {
        scene.set_plan(&plan);
        for version in ["v1", "v2"] {
            let workloads =
                manifests::list((0..4).map(|index| manifests::deployment(&format!("w{index}"), version, 0)));
            scene.kubectl("dev", "apply -f -").input(&workloads).ok();
        }
    }
    let blocked = |scene: &Scene<'_>| {
        scene.list("rolloutrevisions").iter().filter(|it| it["status"]["delay"]["reason"] == "Blocker").count()
    };
    until("all to be blocked", || blocked(&scene) + blocked(&other) == 8);
    let polls = || receiver.calls("api/v2/alerts").len() as u64;
    let so_far = polls();
    until("three more polls", || polls() >= so_far + 3);
    assert!(polls() <= began.elapsed().as_secs() / 2 + 1, "{} polls in {:?}", polls(), began.elapsed());
    other.clear();
}
