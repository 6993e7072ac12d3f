//! Two versions of Rollgate run during an upgrade, and each meets what the other has stored.

use rollgate_lab::{
    api::{items, text},
    scene::Scene,
    until,
};
use serde_json::{Value, json};

use crate::halfway;

crate::tests!(Cluster: what_a_newer_version_wrote_is_kept, an_upgrade_keeps_its_rights_to_config_maps);

const CRD: &str = "crd/rolloutrevisions.rollgate.dev";

/// Writes as a newer replica would.
fn write_status(scene: &Scene<'_>, operations: Value) {
    let command = "patch rolloutrevision web-1 --subresource status --field-manager rollgate-release --type json -p";
    scene.kubectl("admin", command).arg(operations.to_string()).ok();
}

fn what_a_newer_version_wrote_is_kept(scene: Scene<'_>) {
    let scene = halfway(scene);
    let schema = "/spec/versions/0/schema/openAPIV3Schema/properties/status";
    let known = scene.kubectl("admin", &format!("get {CRD} -o json")).ok().json().pointer(schema).cloned().unwrap();
    let set_schema = |value: &Value| {
        let patch = json!([{"op": "replace", "path": schema, "value": value}]);
        scene.kubectl("admin", &format!("patch {CRD} --type json -p")).arg(patch.to_string()).ok();
    };
    let text_field = json!({"type": "string"});
    set_schema(
        &json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": {"phase": text_field, "waitingFor": text_field, "record": text_field}}),
    );
    let add = |path: &str, value: Value| json!({"op": "add", "path": format!("/status/{path}"), "value": value});
    until("the newer schema", || {
        write_status(&scene, json!([add("novelty", json!({"until": "later"})), add("timeline/0/actor", "x".into())]));
        scene.status(1)["novelty"].is_object()
    });

    write_status(&scene, json!([add("plan/spec/guardians", json!([{}])), add("delay", json!({"reason": "Incident"}))]));
    scene.approve(1, "confirm-promotion");
    let status = scene.await_message(1, "a newer Rollgate wrote status.plan.spec.guardians");
    assert_eq!(status["phase"], "Progressing");

    write_status(&scene, json!([add("phase", "Simmering".into())]));
    scene.rollgate("dev", "status deploy/web").ok().says("a newer Rollgate wrote");
    until("an Event", || scene.list("events").iter().any(|event| event["reason"] == "NewerRevision"));
    assert_eq!((text(&scene.status(1)["phase"]), scene.list("rolloutrevisions").len()), ("Simmering", 1));

    write_status(&scene, json!([add("phase", "Progressing".into())]));
    scene.post("alice", 1, "rollback", "").is(200, "");
    let status = scene.await_phase(1, "Failed");
    let kept =
        [&status["novelty"]["until"], &status["timeline"][0]["actor"], &items(&status["plan"]["spec"]["guardians"])[0]];
    assert!(kept.iter().all(|field| !field.is_null()), "{status:#}");
    set_schema(&known);
}

fn an_upgrade_keeps_its_rights_to_config_maps(scene: Scene<'_>) {
    let (lab, gated) = (scene.lab, Scene::new(scene.lab, "gated-by-another"));
    let may_copy = |values: &str| {
        let common = format!("replicaCount=0,crds.install=false,watchNamespaces={{{}}}", gated.namespace);
        lab.helm(&format!("upgrade --install other charts/rollgate -n {} --set {common} {values}", scene.namespace))
            .ok();
        let bindings = gated.kubectl("admin", "get rolebindings -o name").ok().stdout;
        let flags = scene.get("deployments/other-rollgate")["spec"]["template"].to_string();
        assert_eq!(bindings.contains("config-maps"), flags.contains("--config-map-namespaces=gated-by-another"));
        bindings.contains("config-maps")
    };
    let (none, listed) = ("--set-json configMaps.namespaces=[]", "--set configMaps.namespaces={gated-by-another}");
    let rights = ["", "", "--reuse-values", none, "", "--reuse-values", listed, ""].map(may_copy);
    lab.helm(&format!("uninstall other -n {} --no-hooks", scene.namespace)).ok();
    assert_eq!(rights, [true, true, true, false, false, false, true, true]);
}
