//! The same with staging in another cluster.

use rollgate_lab::{
    manifests,
    neighbour::Neighbour,
    scene::Scene,
    server::{NAMESPACE, decode},
};
use serde_json::json;

use super::following;

crate::tests!(Cluster: a_release_follows_its_success_in_another_cluster);

fn a_release_follows_its_success_in_another_cluster(scene: Scene<'_>) {
    let staging = Neighbour::start(scene.lab).unwrap();
    let apply_there = |version: &str, release: &str, crash: &str| {
        let mut workload = manifests::deployment("web", version, 1);
        workload["metadata"]["annotations"] = json!({"rollgate.dev/release": release});
        workload["spec"]["template"]["spec"]["containers"][0]["env"] = json!([{"name": "CRASH", "value": crash}]);
        staging.kubectl("apply -f -").input(&manifests::list([manifests::plan("careful", &json!({})), workload])).ok();
    };
    apply_there("v1", "first", "");
    staging.kubectl("rollout status deploy/web --timeout 90s").ok();
    staging.kubectl("create serviceaccount reader").ok();
    let token = staging.kubectl("create token reader").ok().stdout;
    let authority = decode(
        &staging.kubectl(&format!("-n {NAMESPACE} get secret rollgate-tls -o json")).ok().json()["data"]["ca.crt"],
    );
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"token": token, "ca.crt": authority},
                        "metadata": {"name": "staging", "labels": {"rollgate.dev/readable": "true"}}});
    scene.kubectl("admin", "apply -f -").input(&secret).ok();

    let place = json!({"url": staging.url(), "secretRef": {"name": "staging"}, "namespace": "default", "by": "Release", "soak": "2s"});
    let mut scene = scene.replicas(1).start(&following(place));
    scene.workload["metadata"]["annotations"] = json!({"rollgate.dev/release": "bad"});
    scene.release("v2");
    scene.await_message(1, "which cannot be asked: the server answered 403");
    staging.kubectl("create rolebinding reader --clusterrole rollgate-viewer --serviceaccount default:reader").ok();
    scene.await_message(1, "which has no revision with release bad yet");
    apply_there("v7", "bad", "always");
    scene.await_message(1, "revision 1 with release bad failed: The new pods cannot run");

    scene.workload["metadata"]["annotations"] = json!({"rollgate.dev/release": "good"});
    scene.release("v3");
    scene.await_message(2, "which has no revision with release good yet");
    apply_there("v8", "good", "");
    scene.await_phase(2, "Succeeded");
    assert_eq!(scene.starts("v2"), 0);

    drop(staging);
    scene.workload["metadata"]["annotations"] = json!({"rollgate.dev/release": "next"});
    scene.release("v4");
    scene.await_message(3, "which cannot be asked");
    assert_eq!(scene.starts("v4"), 0);
}
