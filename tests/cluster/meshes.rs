//! Istio's kinds and declared ones. The lab has their CRDs and no data plane, so these tests read what is stored.

use rollgate_lab::{
    api::{items, text},
    crds::Family,
    manifests,
    scene::Scene,
    try_until,
};
use serde_json::{Value, json};

use crate::routers::on;

crate::tests!(Namespace:
    a_virtual_service_splits_by_host,
    a_virtual_service_splits_by_subset,
    declared_kinds_are_picked_up_when_they_are_installed,
);

fn istio(kind: &str, spec: Value) -> Value {
    json!({"apiVersion": "networking.istio.io/v1beta1", "kind": kind, "metadata": {"name": "web"}, "spec": spec})
}

fn shares(backends: &Value, name: &str) -> Vec<String> {
    items(backends).iter().map(|it| format!("{} {}", text(it.pointer(name).unwrap()), it["weight"])).collect()
}

fn a_virtual_service_splits_by_host(mut scene: Scene<'_>) {
    let to_web = json!([{"destination": {"host": "web", "port": {"number": 80}}}]);
    let spec = json!({"hosts": ["web"], "http": [{"route": to_web, "timeout": "5s"}], "tcp": [{"route": to_web}]});
    let policy = json!({"tls": {"mode": "ISTIO_MUTUAL"}});
    scene.routes.extend([
        istio("DestinationRule", json!({"host": "web", "trafficPolicy": policy})),
        istio("VirtualService", spec),
    ]);
    let testers = json!([{"headers": [{"name": "x-canary", "value": "yes"}]}]);
    let steps = json!([{"mirror": [{"percent": 10}], "gate": {}}, {"weight": 30, "match": testers, "gate": {}}]);
    let mut scene = scene.start(&on(json!([{"kind": "VirtualService"}]), steps));
    scene.release("v2");
    scene.await_step_gate(1, 1);
    let rule = scene.get("virtualservices/web")["spec"]["http"][0].clone();
    assert_eq!(
        (&rule["mirror"]["host"], &rule["mirrorPercentage"]["value"], &rule["route"]),
        (&json!("web-canary"), &json!(10), &to_web)
    );
    assert_eq!(
        scene.get("destinationrules/web.web-canary")["spec"],
        json!({"host": "web-canary", "trafficPolicy": policy})
    );
    scene.approve(1, "confirm-step");
    scene.await_step_gate(1, 2);
    scene.routes[2]["spec"]["http"][0]["timeout"] = "9s".into();
    scene.kubectl("dev", "apply -f -").input(&scene.routes[2]).ok();
    let stored = scene.get("virtualservices/web")["spec"].clone();
    let [matched, rest] = items(&stored["http"]) else { panic!("{stored:#}") };
    assert_eq!(matched["match"], json!([{"headers": {"x-canary": {"exact": "yes"}}}]));
    assert_eq!(
        (&matched["route"][0]["destination"]["host"], &matched["timeout"]),
        (&json!("web-canary"), &json!("9s"))
    );
    for rule in [rest, &stored["tcp"][0]] {
        assert_eq!(
            (shares(&rule["route"], "/destination/host"), &rule["mirror"]),
            (vec!["web 70".into(), "web-canary 30".into()], &Value::Null)
        );
    }
    scene.approve(1, "confirm-step");
    scene.await_phase(1, "Succeeded");
    assert_eq!(scene.get("virtualservices/web")["spec"], scene.routes[2]["spec"]);
    scene.assert_no_trace();
}

fn a_virtual_service_splits_by_subset(mut scene: Scene<'_>) {
    let route =
        json!([{"destination": {"host": format!("web.{}.svc.cluster.local", scene.namespace), "subset": "main"}}]);
    scene.routes.push(istio("VirtualService", json!({"hosts": ["web"], "http": [{"route": route}]})));
    let routes = json!([{"kind": "VirtualService", "splitBy": "Subset"}]);
    let mut scene = scene.start(&on(routes, json!([{"weight": 20, "gate": {}}])));
    scene.release("v2");
    scene.await_message(1, "uses subset main, which no DestinationRule");
    let rule =
        istio("DestinationRule", json!({"host": "web", "subsets": [{"name": "main", "labels": {"app": "web"}}]}));
    scene.kubectl("dev", "apply -f -").input(&rule).ok();
    let status = scene.await_step_gate(1, 1);
    let subsets = json!([
        {"name": "main", "labels": {"app": "web", "pod-template-hash": status["stable"]["podHash"]}},
        {"name": "main-canary", "labels": {"pod-template-hash": status["canary"]["podHash"]}},
    ]);
    scene.kubectl("dev", "apply -f -").input(&rule).ok();
    assert_eq!(scene.get("destinationrules/web")["spec"]["subsets"], subsets);
    assert_eq!(
        shares(&scene.get("virtualservices/web")["spec"]["http"][0]["route"], "/destination/subset"),
        ["main 80", "main-canary 20"]
    );
    assert_eq!(scene.get("services/web")["spec"]["selector"], json!({"app": "web"}));
    scene.approve(1, "confirm-step");
    scene.await_phase(1, "Succeeded");
    assert_eq!(scene.get("destinationrules/web")["spec"], rule["spec"]);
    scene.assert_no_trace();
}

fn declared_kinds_are_picked_up_when_they_are_installed(scene: Scene<'_>) {
    let [example, installed] = ["examples/routers/values.yaml", "tests/lab/routers.yaml"].map(|file| {
        serde_saphyr::from_str::<Value>(&std::fs::read_to_string(rollgate_lab::project().join(file)).unwrap()).unwrap()
    });
    assert!(items(&installed["routers"]).starts_with(items(&example["routers"])), "the lab must install the example");
    let routes = json!([{"kind": "TrafficSplit"}, {"kind": "VirtualRouter"}]);
    let mut scene = scene.start(&on(routes, json!([{"weight": 20, "gate": {}}])));
    scene.release("v2");
    scene.await_message(1, "no TrafficSplit points at Service web");
    for family in [Family::Smi, Family::AppMesh] {
        scene.lab.kubectl("admin", "apply --server-side -f -").input(&family.definitions().unwrap()).ok();
    }
    let object = |version: &str, kind: &str, spec: Value| json!({"apiVersion": version, "kind": kind, "metadata": {"name": "web"}, "spec": spec});
    let split = object(
        "split.smi-spec.io/v1alpha4",
        "TrafficSplit",
        json!({"service": "shop", "backends": [{"service": "web", "weight": 1}]}),
    );
    let action = json!({"weightedTargets": [{"virtualNodeRef": {"name": "web"}, "weight": 100}]});
    let spec = json!({"listeners": [{"portMapping": {"port": 80, "protocol": "http"}}],
                      "routes": [{"name": "all", "httpRoute": {"match": {"prefix": "/"}, "action": action}}]});
    let both = manifests::list([split.clone(), object("appmesh.k8s.aws/v1beta2", "VirtualRouter", spec.clone())]);
    try_until("the new kinds", || scene.kubectl("dev", "apply -f -").input(&both).try_ok().ok()).unwrap();
    let acknowledge = || {
        let status =
            json!({"status": {"observedGeneration": scene.get("virtualrouters/web")["metadata"]["generation"]}});
        scene.lab.api.patch(&scene.namespace, "virtualrouters/web/status", &status).unwrap();
    };
    scene.await_message(1, "VirtualRouter web: its controller has not applied it");
    acknowledge();
    scene.await_message(1, "Waiting for VirtualRouter web");
    acknowledge();
    scene.await_step_gate(1, 1);
    scene.kubectl("dev", "apply -f -").input(&both).ok();
    let targets = &scene.get("virtualrouters/web")["spec"]["routes"][0]["httpRoute"]["action"]["weightedTargets"];
    assert_eq!(shares(targets, "/virtualNodeRef/name"), ["web 80", "web-canary 20"]);
    assert_eq!(shares(&scene.get("trafficsplits/web")["spec"]["backends"], "/service"), ["web 80", "web-canary 20"]);
    scene.approve(1, "confirm-step");
    scene.await_message(1, "Waiting for VirtualRouter web");
    acknowledge();
    scene.await_phase(1, "Succeeded");
    assert_eq!(
        [&scene.get("virtualrouters/web")["spec"], &scene.get("trafficsplits/web")["spec"]],
        [&spec, &split["spec"]]
    );
    scene.assert_no_trace();
}
