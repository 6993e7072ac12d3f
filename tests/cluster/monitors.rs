//! The labels and names by which monitors and policies know a canary.

use http::Method;
use rollgate_lab::{
    api::{path, text},
    scene::Scene,
};
use serde_json::{Value, json};

use crate::ungated;

crate::tests!(Namespace:
    the_canary_has_the_users_labels_and_a_native_hash,
    opentelemetry_learns_the_canarys_deployment,
);

fn at_the_step(scene: Scene<'_>, prepare: impl FnOnce(&Scene<'_>)) -> (Scene<'_>, String) {
    let mut scene = scene.start(&ungated(json!([{"weight": 50, "gate": {}}])));
    prepare(&scene);
    scene.release("v2");
    let hash = text(&scene.await_step_gate(1, 1)["canary"]["podHash"]).to_owned();
    (scene, hash)
}

fn the_canary_has_the_users_labels_and_a_native_hash(mut scene: Scene<'_>) {
    let labels = json!({"app": "web", "team": "shop", "app.kubernetes.io/managed-by": "Helm"});
    scene.workload["spec"]["template"]["metadata"]["labels"] = labels.clone();
    let (scene, hash) = at_the_step(scene, |scene| {
        let labels = "app.kubernetes.io/instance=shop istio.io/use-waypoint=own kustomize.toolkit.fluxcd.io/name=shop";
        scene.kubectl("dev", &format!("label service/web {labels}")).ok();
    });
    assert!(hash.len() == 10 && hash.chars().all(|it| "bcdfghjklmnpqrstvwxz2456789".contains(it)), "{hash}");
    let labels_of = |object: &str| {
        let mut labels = scene.get(object)["metadata"]["labels"].clone();
        labels.as_object_mut().unwrap().retain(|key, _| !key.starts_with("rollgate.dev/"));
        labels
    };
    let set = format!("replicasets/web-{hash}");
    assert_eq!(
        [labels_of("services/web-canary"), labels_of(&set)],
        [json!({"app.kubernetes.io/instance": "shop", "istio.io/use-waypoint": "own"}), json!({"team": "shop"})]
    );
    scene.approve(1, "confirm-step");
    scene.await_phase(1, "Succeeded");
    let mut adopted = labels;
    adopted["pod-template-hash"] = hash.into();
    assert_eq!(labels_of(&set), adopted);
    scene.assert_no_trace();
}

fn opentelemetry_learns_the_canarys_deployment(mut scene: Scene<'_>) {
    const NAME: &str = "resource.opentelemetry.io/k8s.deployment.name";
    let asks = json!({"instrumentation.opentelemetry.io/inject-java": "true"});
    scene.workload["spec"]["template"]["metadata"]["annotations"] = asks.clone();
    let (scene, hash) = at_the_step(scene, |_| {});
    let [stable, canary] = ["v1", "v2"].map(|version| scene.get(&format!("pods/{}", scene.pods(version)[0])));
    assert_eq!([&stable, &canary].map(|pod| &pod["metadata"]["annotations"][NAME]), [&Value::Null, &json!("web")]);
    let set = format!("web-{hash}");
    assert_eq!(scene.get(&format!("replicasets/{set}"))["spec"]["template"]["metadata"]["annotations"], asks);

    // What the operator makes of a pod if its webhook comes first.
    let environment = |service: &str, more: &str| {
        let attributes = format!("{more}k8s.container.name=app,k8s.replicaset.name={set}");
        json!([{"name": "OTEL_SERVICE_NAME", "value": service}, {"name": "OTEL_RESOURCE_ATTRIBUTES", "value": attributes}])
    };
    for (given, expected) in [(set.as_str(), "web"), ("checkout", "checkout")] {
        let pod = json!({"metadata": {"name": "instrumented", "ownerReferences": canary["metadata"]["ownerReferences"]},
                         "spec": {"containers": [{"name": "app", "image": "app:v2", "env": environment(given, "")}]}});
        let admitted = scene.lab.api.send(Method::POST, &path(&scene.namespace, "pods?dryRun=All"), &pod).unwrap();
        assert_eq!(admitted["spec"]["containers"][0]["env"], environment(expected, "k8s.deployment.name=web,"));
    }
}
