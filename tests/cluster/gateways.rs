//! What other gateways write into a route's status. The lab runs only Traefik, so these tests write it in their place.

use std::time::{Duration, Instant};

use rollgate_lab::{
    api::{items, text},
    manifests,
    scene::Scene,
    until,
};
use serde_json::{Value, json};

use crate::{routers::on, ungated};

crate::tests!(Namespace:
    stale_entries_in_a_routes_status_are_passed_over,
    a_mesh_need_not_say_which_generation_it_has_seen,
    a_step_that_the_gateway_cannot_serve_is_rolled_back,
    aws_gets_node_ports_small_weights_and_time,
);

fn condition(name: &str, status: &str, reason: &str, generation: &Value) -> Value {
    json!({"type": name, "status": status, "reason": reason, "message": "", "observedGeneration": generation,
           "lastTransitionTime": "2020-01-01T00:00:00Z"})
}

fn entry(parent: &Value, controller: &str, generation: &Value) -> Value {
    let conditions = [condition("Accepted", "True", "Accepted", generation)];
    json!({"parentRef": parent, "controllerName": controller, "conditions": conditions})
}

/// Adds the route `other` for the Service, with a parent that Traefik does not serve.
fn with_other_route(mut scene: Scene<'_>, parent: Value) -> Scene<'_> {
    let mut route = manifests::route("web", "other.test");
    (route["metadata"]["name"], route["spec"]["parentRefs"]) = ("other".into(), json!([parent]));
    scene.routes.push(route);
    scene
}

/// Accepts that route as it is now, with what `amend` makes of the entry.
fn report(scene: &Scene<'_>, controller: &str, amend: impl Fn(&mut Value, &Value)) {
    let route = scene.get("httproutes/other");
    let mut entry = entry(&route["spec"]["parentRefs"][0], controller, &route["metadata"]["generation"]);
    amend(&mut entry, &route);
    scene.lab.api.patch(&scene.namespace, "httproutes/other/status", &json!({"status": {"parents": [entry]}})).unwrap();
}

fn stale_entries_in_a_routes_status_are_passed_over(scene: Scene<'_>) {
    let mut scene = scene.start(&ungated(json!([{"weight": 50, "gate": {}}])));
    let parents = || scene.get("httproutes/web")["status"]["parents"].clone();
    until("Traefik's entry", || items(&parents()).len() == 1);
    let stale = [json!({"name": "removed"}), scene.routes[0]["spec"]["parentRefs"][0].clone()];
    let stale = stale.map(|parent| entry(&parent, "example.com/retired", &1.into()));
    let status = json!({"status": {"parents": ([&stale, items(&parents())].concat())}});
    scene.lab.api.patch(&scene.namespace, "httproutes/web/status", &status).unwrap();
    let load = scene.load();
    scene.release("v2");
    scene.await_step_gate(1, 1);
    scene.await_share("v2", 50);
    assert_eq!(items(&scene.get("httproutes/web")["status"]["parents"]).len(), 3);
    scene.approve(1, "confirm-step");
    scene.await_phase(1, "Succeeded");
    load.assert_flawless();
}

fn a_mesh_need_not_say_which_generation_it_has_seen(scene: Scene<'_>) {
    let scene = with_other_route(scene, json!({"group": "core", "kind": "Service", "name": "web", "port": 80}));
    let mut scene = scene.start(&ungated(json!([{"weight": 50}])));
    report(&scene, "linkerd.io/policy-controller", |entry, _| {
        entry["conditions"][0].as_object_mut().unwrap().remove("observedGeneration");
    });
    scene.release("v2");
    scene.await_message(1, "Giving HTTPRoute other time to take effect");
    scene.await_phase(1, "Succeeded");
}

fn a_step_that_the_gateway_cannot_serve_is_rolled_back(scene: Scene<'_>) {
    let mut plan = on(json!([{"kind": "HTTPRoute", "name": "other"}]), json!([{"weight": 50, "gate": {}}]));
    plan["traffic"]["sticky"] = json!({});
    let mut scene = with_other_route(scene, json!({"name": "other"})).start(&plan);
    let own = scene.get("httproutes/other")["spec"].clone();
    let refuse_if = |scene: &Scene<'_>, is_refused: fn(&Value) -> bool| {
        report(scene, "example.com/no-filters", |entry, route| {
            let reason = if is_refused(route) { "UnsupportedValue" } else { "BackendNotFound" };
            let refs = condition("ResolvedRefs", "False", reason, &route["metadata"]["generation"]);
            entry["conditions"].as_array_mut().unwrap().push(refs);
        })
    };
    refuse_if(&scene, |_| true);
    scene.release("v2");
    scene.await_message(1, "the gateway cannot serve a rule of HTTPRoute other");
    until("the rollback", || {
        refuse_if(&scene, |route| route["spec"].to_string().contains("Set-Cookie"));
        scene.status(1)["phase"] == "Failed"
    });
    assert_eq!(
        (text(&scene.status(1)["outcome"]["reason"]), &scene.get("httproutes/other")["spec"]),
        ("RouteBroken", &own)
    );
}

fn aws_gets_node_ports_small_weights_and_time(scene: Scene<'_>) {
    let mut scene = with_other_route(scene, json!({"name": "other"}));
    scene.routes[1]["spec"]["rules"][0]["backendRefs"] =
        json!([{"name": "web", "port": 80, "weight": 70}, {"name": "shop", "port": 80, "weight": 30}]);
    let routes = json!([{"kind": "HTTPRoute", "name": "other", "settle": "8s"}]);
    let mut scene = scene.start(&on(routes, json!([{"weight": 33, "gate": {}}])));
    scene.kubectl("dev", r#"patch service/web -p {"spec":{"type":"NodePort"}}"#).ok();
    scene.release("v2");
    let mut unsplit_at = Instant::now();
    until("the step", || {
        report(&scene, "gateway.k8s.aws/alb", |_, _| {});
        let now = Instant::now();
        if scene.get("httproutes/other")["metadata"]["generation"] == 1 {
            unsplit_at = now;
        }
        scene.status(1)["waitingFor"] == "confirm-step"
    });
    assert!(unsplit_at.elapsed() >= Duration::from_secs(7), "{:?}", unsplit_at.elapsed());
    let backends = scene.get("httproutes/other")["spec"]["rules"][0]["backendRefs"].clone();
    assert_eq!(items(&backends).iter().map(|it| &it["weight"]).collect::<Vec<_>>(), [999, 492, 639]);
    assert_eq!(scene.get("services/web-canary")["spec"]["type"], "NodePort");
}
