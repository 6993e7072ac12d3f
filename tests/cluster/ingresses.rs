//! What ingress-nginx needs of a canary. Traefik serves these Ingresses, so the tests also read what is stored.

use rollgate_lab::{
    api::{items, text},
    scene::Scene,
    until,
};
use serde_json::{Value, json};

use crate::{
    routers::{ingress, on},
    strategies::share_with,
};

crate::tests!(Namespace:
    a_canary_ingress_has_only_what_ingress_nginx_takes,
    the_service_opens_to_the_canary_while_stable_is_down,
);

fn a_canary_ingress_has_only_what_ingress_nginx_takes(mut scene: Scene<'_>) {
    let mut other = ingress(&format!("other.{}", scene.host()));
    other["metadata"]["name"] = "other".into();
    scene.routes = vec![ingress(&scene.host()), other];
    let steps = json!([{"match": [{"headers": [{"name": "x-user", "value": "ann@example.com"}]}], "gate": {}}]);
    let mut scene = scene.start(&on(json!([{"kind": "Ingress", "name": "web"}]), steps));
    scene.release("v2");
    let status = scene.await_step_gate(1, 1);
    let canary = scene.get("ingresses/web.web-canary");
    let pattern = &canary["metadata"]["annotations"]["nginx.ingress.kubernetes.io/canary-by-header-pattern"];
    assert_eq!(pattern, r"^ann\x40example\.com$");
    until("the match", || share_with(&scene, "/", "X-User: ann@example.com") == 100);
    assert_eq!(share_with(&scene, "/", "X-User: joann@example.com"), 0);
    let warning = items(&status["timeline"]).iter().find(|entry| entry["reason"] == "AlsoSplit").unwrap();
    assert!(text(&warning["message"]).contains("from Ingress other, because"), "{warning}");
}

fn the_service_opens_to_the_canary_while_stable_is_down(mut scene: Scene<'_>) {
    scene.routes = vec![ingress(&scene.host())];
    let mut scene = scene.start(&on(json!([{"kind": "Ingress"}]), json!([{"weight": 25, "gate": {}}])));
    scene.release("v2");
    let stable = scene.await_step_gate(1, 1)["stable"]["podHash"].clone();
    for (is_down, pin, weight) in [(true, Value::Null, 100), (false, stable, 25)] {
        scene.lab.kubelet.set_sick(&scene.namespace, "v1", is_down);
        until("the Service and the weight to follow", || {
            scene.get("services/web")["spec"]["selector"]["pod-template-hash"] == pin
                && scene.status(1)["weight"] == weight
        });
    }
    scene.approve(1, "confirm-step");
    scene.await_phase(1, "Succeeded");
    scene.assert_no_trace();
}
