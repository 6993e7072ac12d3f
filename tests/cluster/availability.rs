//! Rollgate and the control plane failing, and many rollouts at once.

use std::sync::atomic::{AtomicBool, Ordering};

use rollgate_lab::{
    api::{items, text},
    load::Load,
    manifests,
    receiver::Receiver,
    scene::Scene,
    server::{NAMESPACE, VALUES},
    try_until, until,
};
use serde_json::{Value, json};

use crate::{gated, halfway, mid_promotion, pipelines, ungated};

crate::tests!(Cluster:
    a_callback_and_an_alert_outlive_both_replicas,
    fifty_rollouts_finish_beside_another_writer,
    with_the_server_down_production_runs,
    a_shutdown_hands_the_lease_over,
    a_budget_protects_stable_without_the_server,
    a_foreign_route_is_freed_without_its_revision,
    a_frozen_leader_does_not_act_again,
    an_api_server_restart_loses_nothing,
    a_wait_outlasts_its_replica_and_the_api_server,
    a_lost_revision_ships_nothing,
    two_installations_share_a_cluster,
    release_works_without_the_server,
    logs_are_json_without_secrets,
);

fn fifty_rollouts_finish_beside_another_writer(scene: Scene<'_>) {
    scene.set_plan(&ungated(json!([{"weight": 50}])));
    let names: Vec<String> = (0..50).map(|index| format!("app-{index}")).collect();
    let objects = |version: &str| {
        let all = |name: &String| {
            [
                manifests::deployment(name, version, 2),
                manifests::service(name),
                manifests::route(name, &format!("{name}.test")),
            ]
        };
        manifests::list(names.iter().flat_map(all))
    };
    scene.kubectl("dev", "apply -f -").input(&objects("v1")).ok();
    until("fifty applications", || scene.list("deployments").iter().all(|it| it["status"]["availableReplicas"] == 2));
    let done = AtomicBool::new(false);
    std::thread::scope(|threads| {
        threads.spawn(|| {
            for round in (0..5000).take_while(|_| !done.load(Ordering::Relaxed)) {
                let object = format!(
                    "{}/{}",
                    ["deployments", "services", "httproutes"][round % 3],
                    names[fastrand::usize(..50)]
                );
                scene
                    .lab
                    .api
                    .patch(
                        &scene.namespace,
                        &object,
                        &json!({"metadata": {"annotations": {"round": round.to_string()}}}),
                    )
                    .unwrap();
                std::thread::sleep(std::time::Duration::from_millis(30));
            }
        });
        scene.kubectl("dev", "apply -f -").input(&objects("v2")).ok();
        for name in &names {
            until(name, || scene.get(&format!("rolloutrevisions/{name}-1"))["status"]["phase"] == "Succeeded");
        }
        done.store(true, Ordering::Relaxed);
    });
    assert_eq!((scene.list("rolloutrevisions").len(), scene.starts("v1"), scene.starts("v2")), (50, 100, 100));
    scene.assert_no_trace();
    scene.kubectl("admin", "delete deployments,services,httproutes --all --wait=false").ok();
}

fn with_the_server_down_production_runs(scene: Scene<'_>) {
    let scene = halfway(scene);
    let load = scene.load();
    let mut ungated = manifests::deployment("other", "v7", 1);
    ungated["metadata"]["labels"] = json!({});
    scene.kubectl("dev", "apply -f -").input(&manifests::list([ungated, manifests::deployment("idle", "v7", 1)])).ok();
    scene.lab.server.stop_all();
    scene.kubectl("dev", "set image deploy/other app=app:v8").ok();
    for name in ["web", "idle"] {
        scene.kubectl("dev", &format!("set image deploy/{name} app=app:v3")).refused("failed calling webhook");
        scene.kubectl("dev", &format!("annotate deploy/{name} note=fine")).ok();
    }
    scene.kubectl("dev", "rollout resume deploy/web").refused("failed calling webhook");
    scene.kubectl("dev", "annotate service/web httproute/web note=fine").ok();
    scene.kubectl("dev", r#"patch deploy/web -p {"spec":{"replicas":6}}"#).ok();
    scene.kubectl("dev", &format!("delete pod {} --wait=false", scene.pods("v1")[0])).ok();
    until("stable to heal and scale", || {
        scene.pods("v1").len() == 6 && scene.starts("v1") == 7 && scene.starts("v8") == 1
    });
    scene.rollgate("alice", "approve deploy/web --yes").refused("server does not answer");
    let plain = manifests::list([manifests::route("web", &scene.host()), manifests::service("web")]);
    scene.kubectl("dev", "apply --server-side -f -").input(&plain).refused("failed calling webhook");
    scene.kubectl("dev", "replace -f -").input(&plain).ok();
    scene.lab.server.restore();
    scene.await_status(1, "the step again", |status| {
        status["canary"]["availableReplicas"] == 3 && status["weight"] == 50
    });
    scene.await_share("v2", 50);
    scene.approve(1, "confirm-promotion");
    scene.await_phase(1, "Succeeded");
    load.assert_flawless();
    scene.assert_no_trace();
}

fn lease_time(scene: &Scene<'_>, field: &str) -> jiff::Timestamp {
    text(&scene.lab.api.get(NAMESPACE, "leases/rollgate")["spec"][field]).parse().unwrap()
}

fn a_shutdown_hands_the_lease_over(scene: Scene<'_>) {
    let (server, scene) = (&scene.lab.server, halfway(scene));
    let mut leader = server.remove(server.leader());
    let signalled = jiff::Timestamp::now();
    leader.signal("TERM");
    scene.approve(1, "confirm-promotion");
    scene.await_phase(1, "Succeeded");
    until("the old leader to end", || leader.exit_code() == Some(0));
    // Sooner than an expiry, so it was released.
    let took = lease_time(&scene, "acquireTime").duration_since(signalled);
    assert!(took.as_secs() < 10, "{took:?}");
    println!("hand-over after a shutdown: {took:#}");
}

fn a_frozen_leader_does_not_act_again(scene: Scene<'_>) {
    let (server, scene) = (&scene.lab.server, halfway(scene));
    let replica = server.leader();
    let frozen = server.remove(replica);
    frozen.signal("STOP");
    let (stopped, renewed) = (jiff::Timestamp::now(), lease_time(&scene, "renewTime"));
    server.drop_connections(replica);
    scene.approve(1, "confirm-promotion");
    scene.await_phase(1, "Succeeded");
    assert!(lease_time(&scene, "acquireTime").duration_since(renewed).as_secs() >= 15);
    println!("hand-over after a freeze: {:#}", lease_time(&scene, "acquireTime").duration_since(stopped));
    let (logged, revision) = (frozen.log().len(), scene.get("rolloutrevisions/web-1"));
    frozen.signal("CONT");
    until("the old leader to stand down", || frozen.log()[logged..].contains("lost the Lease"));
    // It may still report what it had stored before the freeze, so its log proves nothing.
    assert!(!server.is_leading(replica));
    assert_eq!(scene.get("rolloutrevisions/web-1"), revision);
    scene.assert_no_trace();
}

fn an_api_server_restart_loses_nothing(scene: Scene<'_>) {
    let (server, flags) = (&scene.lab.server, ["--catch-up=30s"]);
    server.stop_all();
    (1..=2).for_each(|replica| server.start(replica, &flags));
    server.await_admission();
    let doomed = halfway(Scene::new(scene.lab, "restart-doomed"));
    let mut scene = scene.start(&gated(json!([{"weight": 25, "gate": {}}, {"replicas": 1, "weight": 50}])));
    scene.release("v2");
    scene.approve(1, "confirm-rollout");
    scene.await_step_gate(1, 1);
    let loads = [scene.load(), doomed.load()];
    scene.lab.restart_api_server().unwrap();
    let until_when = try_until("the outage to be recorded", || {
        let lease = scene.lab.api.get(NAMESPACE, "leases/rollgate");
        text(&lease["metadata"]["annotations"]["rollgate.dev/catch-up-until"]).parse::<jiff::Timestamp>().ok()
    });
    let until_when = until_when.unwrap();
    // These two have not seen the outage.
    server.stop_all();
    server.restore();
    doomed.post("alice", 1, "rollback", "{}").is(200, "");
    scene.approve(1, "confirm-step");
    scene.approve(1, "confirm-promotion");
    let (promoted, failed) = (scene.await_phase(1, "Succeeded"), doomed.await_phase(1, "Failed"));
    let first = |status: &Value, field: &str, value: Value| {
        items(&status["timeline"]).iter().find(|entry| entry[field] == value).unwrap().clone()
    };
    assert_eq!(first(&failed, "reason", "RolledBack".into())["weight"], 0);
    for waited in [first(&promoted, "weight", 50.into()), first(&failed, "reason", "Failed".into())] {
        assert!(text(&waited["at"]).parse::<jiff::Timestamp>().unwrap() >= until_when, "{waited} {until_when}");
    }
    scene.release("v3");
    scene.await_gate(2, "confirm-rollout");
    drop(loads.map(Load::assert_flawless));
    doomed.clear();
}

fn a_lost_revision_ships_nothing(scene: Scene<'_>) {
    let mut scene = halfway(scene);
    let first = scene.get("rolloutrevisions/web-1")["metadata"]["uid"].clone();
    scene
        .kubectl("admin", "delete rolloutrevision web-1 --as system:kube-controller-manager --as-group system:masters")
        .ok();
    scene.await_gate(1, "confirm-rollout");
    assert_ne!(scene.get("rolloutrevisions/web-1")["metadata"]["uid"], first);
    until("the canary to go", || scene.pods("v2").is_empty());
    scene.release("v1");
    scene.await_phase(1, "Cancelled");
    scene.assert_no_trace();
}

fn two_installations_share_a_cluster(scene: Scene<'_>) {
    let (lab, outside) = (scene.lab, Scene::new(scene.lab, "outside").replicas(1).start(&gated(json!([]))));
    let upgrade = |values: &str| {
        lab.server.stop_all();
        lab.helm(&format!("upgrade rollgate charts/rollgate -n {NAMESPACE} -f tests/lab/routers.yaml --set replicaCount=0,{VALUES}{values}"))
            .ok();
    };
    upgrade(&format!(",watchNamespaces={{default,{}}}", scene.namespace));
    lab.server.restore();
    let second = "second charts/rollgate -n second --create-namespace --set replicaCount=0,crds.install=false,watchNamespaces={outside}";
    lab.helm(&format!("install {second}")).ok();
    let scene = halfway(scene);
    lab.kubectl("rollgate", "-n outside get deployments").refused("forbidden");
    outside.kubectl("dev", "set image deploy/web app=app:v2").refused("second-rollgate-webhook");
    lab.server.call("admin", "GET /api/v1/revisions?namespace=outside", "").is(404, "serves only");
    scene.approve(1, "confirm-promotion");
    scene.await_phase(1, "Succeeded");
    lab.helm("uninstall second -n second --no-hooks").ok();
    upgrade("");
}

fn release_works_without_the_server(scene: Scene<'_>) {
    let lab = scene.lab;
    let mut rejected = halfway(Scene::new(lab, "rejected"));
    rejected.post("alice", 1, "rollback", "").is(200, "");
    rejected.await_phase(1, "Failed");
    rejected.edit("v1", &[]);
    let scenes = [halfway(scene), mid_promotion(Scene::new(lab, "promoting")), rejected];
    let loads = scenes.each_ref().map(Scene::load);
    lab.server.stop_all();
    scenes[0].rollgate("dev", "release deploy/web").refused("rollgate-releaser");
    scenes[0].kubectl("admin", "create rolebinding local --clusterrole rollgate-releaser --user nobody").ok();
    scenes[0].rollgate("nobody", "release --all").ok();
    scenes[1].rollgate("oncall", "release --all --check").refused("(1 in all)");
    let within = scenes.each_ref().map(|scene| scene.namespace.as_str()).join(",");
    lab.rollgate("oncall", &format!("release --all --within {within}")).ok().says("this command does the work");
    for (scene, load) in scenes.iter().zip(loads) {
        scene.await_serving("v1");
        scene.kubectl("dev", "rollout status deploy/web --timeout 90s").ok();
        load.assert_flawless();
        scene.assert_no_trace();
    }
    assert_eq!(scenes[0].starts("v1"), 4);
    scenes[0].kubectl("oncall", "set image deploy/web app=app:v3 --field-manager rollgate-release").ok();
    scenes[0].await_serving("v3");
}

fn logs_are_json_without_secrets(scene: Scene<'_>) {
    let (lab, server) = (scene.lab, &scene.lab.server);
    server.stop_all();
    server.start(3, &["--log-level=debug"]);
    server.await_admission();
    halfway(scene);
    let log = server.remove(3).log();
    let lines: serde_json::Value =
        log.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()).collect();
    assert!(items(&lines).iter().any(|line| line["message"] == "stored a decision" && line["by"] == "alice"));
    assert!(
        !log.contains(&rollgate_lab::token(&lab.sandbox, "alice"))
            && !log.contains("PRIVATE KEY")
            && !log.contains("eyJ")
    );
}

fn a_callback_and_an_alert_outlive_both_replicas(scene: Scene<'_>) {
    let (receiver, server) = (Receiver::start().unwrap(), &scene.lab.server);
    receiver.answer("chat", None);
    let mut plan = crate::callbacks::plan(&receiver, "pre-rollout");
    plan["alerts"] = json!([{"name": "chat", "type": "Webhook", "url": receiver.url("chat")}]);
    let mut scene = scene.start(&plan);
    scene.release("v2");
    let (call, unanswered) = (receiver.await_call("test", 0), receiver.await_call("chat", 0));
    scene.await_status(1, "the delivery", |status| status["hooks"][0]["callback"]["stage"] == "Delivered");
    server.running().into_iter().for_each(|replica| drop(server.remove(replica)));
    receiver.answer("chat", Some(200));
    server.restore();
    crate::callbacks::report(&scene, &call, "pass").is(200, "");
    scene.await_phase(1, "Succeeded");
    assert_eq!(receiver.calls("test").len(), 1);
    let alerts = receiver.calls("chat");
    let [.., held, promoted] = &alerts[..] else { panic!("{alerts:?}") };
    assert_eq!(
        (&held.headers["idempotency-key"], &promoted.json()["event"]),
        (&unanswered.headers["idempotency-key"], &json!("promoted"))
    );
}

fn a_budget_protects_stable_without_the_server(scene: Scene<'_>) {
    let mut scene = scene.replicas(2);
    scene.use_own_nodes(1);
    scene.edit("v1", &[("STARTUP", "2000")]);
    let mut scene = scene.start(&gated(json!([{"replicas": 2, "weight": 0}])));
    let budget = manifests::budget("web", json!({"minAvailable": 1}));
    scene.kubectl("dev", "apply --server-side -f -").input(&budget).ok();
    scene.release("v2");
    scene.approve(1, "confirm-rollout");
    scene.await_gate(1, "confirm-promotion");
    let narrowed = scene.get("poddisruptionbudgets/web")["spec"].clone();
    scene.kubectl("dev", "apply --server-side -f -").input(&budget).ok();
    assert_eq!(scene.get("poddisruptionbudgets/web")["spec"], narrowed);
    let load = scene.load();
    scene.lab.server.stop_all();
    scene.drain_onto(1);
    scene.rollgate("oncall", "release deploy/web").ok();
    assert_eq!(load.assert_flawless().share("v1"), 100);
    assert_eq!(scene.get("poddisruptionbudgets/web")["spec"], budget["spec"]);
    scene.assert_no_trace();
}

/// When a workload is deleted, its revision goes too, and only the route's own mark leads to the split.
fn a_foreign_route_is_freed_without_its_revision(scene: Scene<'_>) {
    let (lab, edge) = (scene.lab, Scene::new(scene.lab, "edge"));
    let mut scenes = [scene, Scene::new(lab, "second-guest")];
    let mut route = manifests::route("web", "edge.test");
    let homes = scenes.each_ref().map(|scene| scene.namespace.clone());
    route["metadata"]["annotations"] = json!({"rollgate.dev/split-by": homes.join(", ")});
    route["spec"]["rules"][0]["backendRefs"] =
        homes.iter().map(|home| json!({"name": "web", "namespace": home, "port": 80})).collect();
    edge.kubectl("admin", "apply -f -").input(&route).ok();
    let backends = || items(&edge.get("httproutes/web")["spec"]["rules"][0]["backendRefs"]).len();
    for scene in &mut scenes {
        let grant = json!({"apiVersion": "gateway.networking.k8s.io/v1beta1", "kind": "ReferenceGrant", "metadata": {"name": "edge"},
            "spec": {"from": [{"group": "gateway.networking.k8s.io", "kind": "HTTPRoute", "namespace": "edge"}], "to": [{"group": "", "kind": "Service"}]}});
        scene.kubectl("admin", "apply -f -").input(&grant).ok();
        *scene = halfway(scene.clone());
    }
    assert_eq!(backends(), 4);
    let delete = |scene: &Scene<'_>| {
        scene.kubectl("dev", "delete deploy/web").ok();
        until("the revision to go", || scene.list("rolloutrevisions").is_empty());
    };
    lab.server.stop_all();
    scenes.iter().for_each(delete);
    lab.rollgate("oncall", &format!("release --all --within {},edge", homes[0])).ok();
    assert_eq!(backends(), 3);
    lab.server.restore();
    until("the worker to find the other split", || backends() == 2);
    edge.assert_no_trace();
    edge.clear();
}

fn a_wait_outlasts_its_replica_and_the_api_server(scene: Scene<'_>) {
    let (server, mut scene) = (&scene.lab.server, scene.replicas(1).start(&json!({"gates": {"confirmRollout": {}}})));
    scene.release("v2");
    scene.await_gate(1, "confirm-rollout");
    let wait = || pipelines::curl(&scene, "alice", "?until=end");
    let [once, retried] = [wait(), wait().arg("--retry").arg("20").arg("--retry-delay").arg("1")]
        .map(|run| pipelines::begin(&scene, run));
    // The time that routers get after an outage is kept on the Lease, and would hold up the next test.
    server.start(3, &["--catch-up=0s"]);
    let leaving = [1, 2].map(|replica| server.remove(replica));
    leaving.iter().for_each(|process| process.signal("TERM"));
    pipelines::finish(once).is(503, "shutting down");
    until("the wait to begin again", || server.log().contains("began a wait"));
    scene.lab.restart_api_server().unwrap();
    server.await_admission();
    scene.approve(1, "confirm-rollout");
    let reply = pipelines::finish(retried);
    reply.is(200, r#""state":"RolledOut""#);
    assert_eq!(reply.body.matches(r#""code":503"#).count(), 1, "{reply:?}");
    server.stop_all();
}
