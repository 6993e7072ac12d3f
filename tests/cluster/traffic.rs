//! Services and routes that are missing, shared, deleted or in the way.

use rollgate_lab::{api::text, manifests, receiver::Receiver, scene::Scene, until};
use serde_json::json;

use crate::{gated, halfway, ungated};

crate::tests!(Namespace:
    a_deleted_service_or_route_is_picked_up_again,
    a_service_that_is_shared_is_not_pinned,
    obstacles_are_found_before_the_first_pod,
    a_service_with_no_stable_pod_is_reported,
    the_only_service_that_selects_the_pods_is_used,
    the_canary_service_behaves_like_the_users,
    two_workloads_share_a_route,
    a_route_can_be_changed_mid_rollout,
);

fn a_deleted_service_or_route_is_picked_up_again(scene: Scene<'_>) {
    let scene = halfway(scene);
    for (object, message) in
        [("service/web", "Service web is gone"), ("httproute/web", "no route points at Service web")]
    {
        scene.kubectl("dev", &format!("delete {object}")).ok();
        scene.await_message(1, message);
        scene.kubectl("dev", "apply -f -").input(&scene.application()).ok();
        assert_eq!(scene.await_message(1, "Waiting for confirm-promotion")["weight"], 50);
    }
    let first = scene.get("services/web-canary")["metadata"]["uid"].clone();
    scene.kubectl("dev", "delete service/web-canary --wait=false").ok();
    until("a new canary Service", || {
        scene.get("services/web-canary")["metadata"]["uid"].as_str().is_some_and(|uid| first != uid)
    });
    scene.approve(1, "confirm-promotion");
    scene.await_phase(1, "Succeeded");
    scene.assert_no_trace();
}

fn a_service_that_is_shared_is_not_pinned(scene: Scene<'_>) {
    let mut scene = scene.start(&gated(json!([{"weight": 50}])));
    let mut helper = manifests::deployment("web", "v7", 1)["spec"]["template"].take();
    (helper["apiVersion"], helper["kind"], helper["metadata"]["name"]) = ("v1".into(), "Pod".into(), "helper".into());
    scene.kubectl("dev", "apply -f -").input(&helper).ok();
    scene.kubectl("dev", "expose deploy/web --name internal --port 80").ok();
    scene.kubectl("dev", "annotate service internal rollgate.dev/keep-to-stable=false").ok();
    scene.release("v2");
    scene.approve(1, "confirm-rollout");
    let status = scene.await_message(1, "also selects pod helper");
    assert!(text(&status["message"]).contains("to split by pod count"), "{status:#}");
    assert_eq!((scene.starts("v2"), &scene.get("services/web")["spec"]["selector"]), (0, &json!({"app": "web"})));
    scene.kubectl("dev", "delete pod helper").ok();
    assert_eq!(scene.await_gate(1, "confirm-promotion")["traffic"]["otherServices"], json!(["internal"]));
}

fn obstacles_are_found_before_the_first_pod(scene: Scene<'_>) {
    let mut scene = scene.start(&ungated(json!([{"weight": 50}])));
    let mut full = manifests::route("full", "full.test");
    full["spec"]["parentRefs"] = json!([]);
    full["spec"]["rules"][0]["backendRefs"] =
        (0..16).map(|index| json!({"name": if index == 0 { "web" } else { "other" }, "port": 80})).collect();
    scene.kubectl("dev", "apply -f -").input(&manifests::list([full, manifests::service("web-canary")])).ok();
    let foreign = scene.get("services/web-canary");
    scene.release("v2");
    scene.await_message(1, "Service web-canary exists and is not Rollgate's");
    assert_eq!(scene.get("services/web-canary"), foreign);
    scene.kubectl("dev", "delete service web-canary").ok();
    scene.await_message(1, "in HTTPRoute full, rules[0] has no room");
    scene
        .kubectl("dev", r#"patch httproute full --type json -p [{"op":"remove","path":"/spec/rules/0/backendRefs/1"}]"#)
        .ok();
    scene.await_message(1, "HTTPRoute full: no gateway has reported on it");
    scene.rollgate("dev", "status deploy/web").ok().says("remove the obstacle");
    assert_eq!(scene.starts("v2"), 0);
    scene.kubectl("dev", "delete httproute full").ok();
    scene.await_phase(1, "Succeeded");
}

fn two_workloads_share_a_route(scene: Scene<'_>) {
    let mut scene = scene.start(&ungated(json!([{"weight": 50, "gate": {}}])));
    let mut route = manifests::route("web", &scene.host());
    route["spec"]["rules"][0]["backendRefs"] =
        json!([{"name": "web", "port": 80, "weight": 4}, {"name": "shop", "port": 80}]);
    scene
        .kubectl("dev", "apply -f -")
        .input(&manifests::list([manifests::deployment("shop", "v7", 2), manifests::service("shop")]))
        .ok();
    scene.kubectl("dev", "rollout status deploy/shop").ok();
    scene.kubectl("dev", "apply -f -").input(&route).ok();
    let rules = scene.get("httproutes/web")["spec"]["rules"].clone();
    scene.release("v2");
    scene.kubectl("dev", "set image deploy/shop app=app:v8").ok();
    scene.await_share("v2", 40);
    scene.await_share("v8", 10);
    scene.approve(1, "confirm-step");
    scene.await_phase(1, "Succeeded");
    scene.await_share("v2", 80);
    scene.await_share("v8", 10);
    scene.rollgate("dev", "release deploy/shop").ok();
    assert_eq!(scene.get("httproutes/web")["spec"]["rules"], rules);
    scene.assert_no_trace();
}

fn a_route_can_be_changed_mid_rollout(scene: Scene<'_>) {
    let scene = halfway(scene);
    let mut route = manifests::route("web", &scene.host());
    let extra = json!({"matches": [{"path": {"type": "PathPrefix", "value": "/cart"}}], "backendRefs": [{"name": "web", "port": 80}]});
    route["spec"]["rules"].as_array_mut().unwrap().push(extra);
    scene.kubectl("dev", "apply -f -").input(&route).ok();
    assert_eq!(scene.get("httproutes/web")["spec"]["rules"][1]["backendRefs"][1]["weight"], 50);
    scene.approve(1, "confirm-promotion");
    scene.await_phase(1, "Succeeded");
    assert_eq!(scene.get("httproutes/web")["spec"]["rules"][1]["matches"][0]["path"]["value"], "/cart");
    scene.assert_no_trace();
}

fn a_service_with_no_stable_pod_is_reported(scene: Scene<'_>) {
    const OUTAGE: &str = "Service web reaches no stable pod";
    let (chat, mut plan) = (Receiver::start().unwrap(), gated(json!([{"weight": 50}])));
    plan["alerts"] = json!([{"name": "chat", "type": "Webhook", "url": chat.url("chat"), "severity": "Warning"}]);
    let mut scene = scene.start(&plan);
    let told = || chat.calls("chat").iter().filter(|call| text(&call.json()["message"]).contains(OUTAGE)).count();
    let events = |scene: &Scene<'_>| scene.list("events?fieldSelector=reason=StableUnreachable").len();
    scene.release("v2");
    scene.await_gate(1, "confirm-rollout");
    for count in [1, 2] {
        scene.lab.kubelet.set_sick(&scene.namespace, "v1", true);
        until("an alert and an Event", || told() == count && events(&scene) == count);
        scene.rollgate("dev", "status deploy/web").ok().says(OUTAGE);
        scene.rollgate("dev", "wait deploy/web --timeout 0").refused(OUTAGE);
        scene.lab.kubelet.set_sick(&scene.namespace, "v1", false);
        until("the warning to go", || {
            !scene.rollgate("dev", "wait deploy/web --timeout 0").run().text.contains(OUTAGE)
        });
        // The second time, the rejected template is held with no running revision.
        if count == 1 {
            scene.post("alice", 1, "rollback", "").is(200, "");
            scene.await_phase(1, "Failed");
        }
    }
}

fn the_only_service_that_selects_the_pods_is_used(scene: Scene<'_>) {
    let mut scene = scene.start(&gated(json!([{"weight": 50}])));
    for name in ["web-http", "web-admin"] {
        scene.kubectl("dev", &format!("expose deploy/web --name {name} --port 80 --target-port http")).ok();
    }
    let mut route = manifests::route("web", &scene.host());
    route["spec"]["rules"][0]["backendRefs"][0]["name"] = "web-http".into();
    scene.kubectl("dev", "apply -f -").input(&route).ok();
    scene.kubectl("dev", "delete service web").ok();
    scene.release("v2");
    scene.approve(1, "confirm-rollout");
    scene.await_message(1, "the Services web-admin, web-http all select these pods");
    scene.kubectl("dev", "delete service web-admin").ok();
    assert_eq!(scene.await_gate(1, "confirm-promotion")["traffic"]["service"], "web-http");
    scene.await_share("v2", 50);
}

fn the_canary_service_behaves_like_the_users(scene: Scene<'_>) {
    let mut scene = scene.start(&gated(json!([{"weight": 50}])));
    let hint = "traefik.ingress.kubernetes.io/service.passhostheader";
    let settings = json!({"metadata": {"annotations": {hint: "true", "dns.test/name": "shop"}}, "spec": {"type": "NodePort", "sessionAffinity": "ClientIP"}});
    scene.kubectl("dev", &format!("patch service/web -p {settings}")).ok();
    scene.release("v2");
    scene.approve(1, "confirm-rollout");
    scene.await_gate(1, "confirm-promotion");
    let canary = scene.get("services/web-canary");
    assert_eq!(
        (&canary["spec"]["type"], &canary["spec"]["sessionAffinity"]),
        (&json!("ClusterIP"), &json!("ClientIP"))
    );
    assert_eq!(canary["metadata"]["annotations"], json!({hint: "true", "rollgate.dev/canary-of": "web"}));
    // A replica of another version can have made it for another hash.
    let other = r#"patch service/web-canary --field-manager rollgate-release -p {"spec":{"selector":{"pod-template-hash":"0123456789"}}}"#;
    scene.kubectl("admin", other).ok();
    until("its selector to be corrected", || scene.get("services/web-canary")["spec"] == canary["spec"]);
}
