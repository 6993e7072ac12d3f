//! Gated ConfigMaps and Secrets, and ConfigMaps that are pruned during a hold.

use rollgate_lab::{
    api::{items, text},
    manifests,
    scene::Scene,
    until,
};
use serde_json::{Value, json};

use crate::{daemon_sets::evict, gated};

crate::tests!(Namespace:
    an_edit_is_a_revision_and_stable_keeps_its_values,
    only_what_opts_in_is_gated_and_no_secret_shows,
    workloads_that_share_a_config_decide_apart,
    helm_changes_config_and_image_in_one_run,
    a_pruned_config_map_is_put_back,
    a_refused_snapshot_blocks_no_release,
    a_hotfix_ships_no_undone_config,
    a_deleted_snapshot_and_a_further_edit_are_named,
    a_snapshot_outlives_the_option_if_its_source_is_gone,
);

fn plan() -> Value {
    let mut plan = gated(json!([{"weight": 50}]));
    (plan["gateConfig"], plan["historyLimit"]) = (true.into(), 1.into());
    plan
}

/// Pods that read it answer with this version.
fn config_map(name: &str, version: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"VERSION": version}})
}

pub fn edit_config(scene: &Scene<'_>, version: &str) {
    scene.kubectl("dev", "apply -f -").input(&config_map("settings", version)).ok();
}

fn promote(scene: &Scene<'_>, number: u32) {
    scene.approve(number, "confirm-rollout");
    scene.approve(number, "confirm-promotion");
    scene.await_phase(number, "Succeeded");
}

/// An application that reads the ConfigMap `settings`, after the revision that has turned the option on.
pub fn configured(mut scene: Scene<'_>) -> Scene<'_> {
    edit_config(&scene, "v1");
    scene.container()["envFrom"] = json!([{"configMapRef": {"name": "settings"}}]);
    let scene = scene.start(&gated(json!([])));
    scene.set_plan(&plan());
    promote(&scene, 1);
    scene
}

fn copies(scene: &Scene<'_>, plural: &str) -> Vec<Value> {
    scene.list(&format!("{plural}?labelSelector=rollgate.dev/copy-for"))
}

fn an_edit_is_a_revision_and_stable_keeps_its_values(mut scene: Scene<'_>) {
    scene.workload["spec"]["revisionHistoryLimit"] = 0.into();
    let scene = configured(scene.replicas(2));
    let load = scene.load();
    let restart_all = || {
        scene.kubectl("dev", &format!("delete pod --wait=false {}", scene.pods("v1")[0])).ok();
        scene.await_serving("v1");
    };
    edit_config(&scene, "v1-bad");
    assert!(scene.await_gate(2, "confirm-rollout")["timeline"].to_string().contains("configmap/settings"));
    for method in ["replace", "apply --server-side", "apply"] {
        scene.kubectl("dev", &format!("{method} -f -")).input(&scene.workload).ok();
    }
    restart_all();
    scene.approve(2, "confirm-rollout");
    scene.await_gate(2, "confirm-promotion");
    scene.await_share("v1-bad", 50);
    scene.post("alice", 2, "rollback", "").is(200, "");
    scene.await_phase(2, "Failed");
    restart_all();
    scene.rollgate("dev", "undo deploy/web").ok().says("the earlier content of configmap/settings");
    scene.rollgate("dev", "wait deploy/web --timeout 60s").ok();

    edit_config(&scene, "v1-good");
    promote(&scene, 3);
    scene.await_share("v1-good", 100);
    until("the rejected snapshot to go", || {
        copies(&scene, "configmaps").iter().all(|copy| copy["data"]["VERSION"] != "v1-bad")
    });
    assert!(copies(&scene, "configmaps").iter().all(|copy| copy["immutable"] == true));
    scene.set_plan(&gated(json!([])));
    promote(&scene, 4);
    load.assert_flawless();
    // The earlier template names snapshots. Kubernetes prunes it only once the user's history limit is back.
    until("the earlier ReplicaSet to go", || scene.list("replicasets").len() == 1);
    scene.assert_no_trace();
}

fn only_what_opts_in_is_gated_and_no_secret_shows(scene: Scene<'_>) {
    let secret = |scene: &Scene<'_>, name: &str, labels: Value, value: &str| {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "labels": labels}, "stringData": {"key": value}});
        scene.kubectl("dev", "apply -f -").input(&secret).ok();
    };
    let (mut scene, opted_in) = (scene.daemon_set(2, 1.into()), json!({"rollgate.dev/gated": "true"}));
    secret(&scene, "gated", opted_in.clone(), "open-sesame");
    secret(&scene, "rotated", json!({}), "one");
    let mut live = config_map("live", "a");
    live["metadata"]["labels"] = json!({"rollgate.dev/gated": "false"});
    scene.kubectl("dev", "apply -f -").input(&live).ok();
    let sources = json!([{"secret": {"name": "gated"}}, {"secret": {"name": "rotated"}}, {"configMap": {"name": "live"}}, {"configMap": {"name": "later", "optional": true}}]);
    scene.workload["spec"]["template"]["spec"]["volumes"] = json!([{"name": "all", "projected": {"sources": sources}}]);
    scene.container()["lifecycle"]["preStop"]["sleep"]["seconds"] = 2.into();
    let scene = configured(scene);
    let mounted = || {
        let pod = evict(&scene, &scene.node(0));
        let name = |source: &Value| text(&source.as_object().unwrap().values().next().unwrap()["name"]).to_owned();
        items(&pod["spec"]["volumes"][0]["projected"]["sources"]).iter().map(name).collect::<Vec<_>>()
    };
    let before = mounted();
    assert!(
        before[0].starts_with("gated-") && before[1..3] == ["rotated", "live"] && before[3].starts_with("later-"),
        "{before:?}"
    );

    secret(&scene, "rotated", json!({}), "two");
    scene.kubectl("dev", r#"patch configmap live -p {"data":{"VERSION":"b"}}"#).ok();
    scene.kubectl("dev", "annotate secret gated note=touched").ok();
    scene.kubectl("dev", "create -f -").input(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "later"}, "binaryData": {"a": "AAE="}})).ok();
    assert!(
        text(&scene.await_gate(2, "confirm-rollout")["timeline"][0]["message"]).ends_with("(app:v1; configmap/later)")
    );
    assert!(copies(&scene, "configmaps").iter().any(|copy| copy["binaryData"]["a"] == "AAE="));
    secret(&scene, "gated", opted_in.clone(), "shut-sesame");
    assert!(scene.await_gate(3, "confirm-rollout")["timeline"].to_string().contains("secret/gated"));
    assert_eq!((mounted(), copies(&scene, "secrets").len()), (before.clone(), 2));

    // The same content gets another name later, so a name is no hash of it.
    let pending = copies(&scene, "secrets").into_iter().find(|copy| copy["metadata"]["name"] != *before[0]).unwrap();
    scene.kubectl("dev", "annotate secret gated --overwrite note=again").ok();
    scene.kubectl("dev", &format!("delete secret {}", text(&pending["metadata"]["name"]))).ok();
    scene.await_gate(4, "confirm-rollout");
    let logs = [1, 2].map(|replica| {
        std::fs::read_to_string(scene.lab.sandbox.directory.join(format!("rollgate-{replica}.log"))).unwrap()
    });
    let shown = format!("{:?}{logs:?}", ["rolloutrevisions", "events", "daemonsets"].map(|plural| scene.list(plural)));
    assert!(!shown.contains("shut-sesame") && !shown.contains(text(&pending["data"]["key"])));
}

fn workloads_that_share_a_config_decide_apart(scene: Scene<'_>) {
    let scene = configured(scene.replicas(1));
    scene.set_plan(&json!({"gateConfig": true, "gates": {"confirmRollout": {}}}));
    let mut other = manifests::deployment("other", "v7", 1);
    other["spec"]["template"] = scene.get("deployments/web")["spec"]["template"].clone();
    other["spec"]["template"]["metadata"]["labels"]["app"] = "other".into();
    scene.kubectl("dev", "apply -f -").input(&other).ok();
    let awaits = |name: &str| {
        until(name, || scene.get(&format!("rolloutrevisions/{name}"))["status"]["waitingFor"] == "confirm-rollout")
    };
    awaits("other-1");
    scene.rollgate("alice", "approve deploy/other --yes").ok();
    scene.rollgate("dev", "wait deploy/other --timeout 90s").ok();
    edit_config(&scene, "v1-new");
    ["other-2", "web-2"].into_iter().for_each(awaits);
    scene.rollgate("alice", "approve deploy/other --yes").ok();
    scene.rollgate("dev", "wait deploy/other --timeout 90s").ok();
    scene.kubectl("dev", "delete deploy/other --cascade=foreground").ok();
    scene.kubectl("dev", "scale deploy/web --replicas 2").ok();
    scene.await_serving("v1");
    edit_config(&scene, "v1");
    scene.await_phase(2, "Cancelled");
}

/// Installs or upgrades a Helm release of the application, which reads this ConfigMap.
fn helm(scene: &mut Scene<'_>, image: &str, config: Value) {
    scene.edit(image, &[]);
    scene.container()["envFrom"] = json!([{"configMapRef": {"name": config["metadata"]["name"]}}]);
    let mut values = scene.application();
    values["items"].as_array_mut().unwrap().push(config);
    scene
        .lab
        .helm(&format!("upgrade --install shop tests/cluster/shop -n {} -f -", scene.namespace))
        .input(&values)
        .ok();
}

fn helm_changes_config_and_image_in_one_run(scene: Scene<'_>) {
    let mut scene = scene.replicas(2);
    scene.set_plan(&plan());
    helm(&mut scene, "v1", config_map("settings", "v1"));
    scene.await_serving("v1");
    promote(&scene, 1);
    for (number, name) in [(2, "settings"), (3, "settings-3")] {
        helm(&mut scene, &format!("v{number}"), config_map(name, &format!("v{number}-set")));
        scene.await_gate(number, "confirm-rollout");
        scene.kubectl("dev", "scale deploy/web --replicas 3").ok();
        until("stable to scale", || scene.get("deployments/web")["status"]["availableReplicas"] == 3);
        promote(&scene, number);
        scene.await_share(&format!("v{number}-set"), 100);
        scene.workload["spec"]["replicas"] = 3.into();
    }
}

fn a_pruned_config_map_is_put_back(scene: Scene<'_>) {
    let mut scene = scene.replicas(2);
    scene.set_plan(&gated(json!([{"weight": 50}])));
    helm(&mut scene, "v1", config_map("settings-1", "v1"));
    scene.await_serving("v1");
    helm(&mut scene, "v2", config_map("settings-2", "v2"));
    scene.await_gate(1, "confirm-rollout");
    for _ in 0..2 {
        until("the ConfigMap", || scene.get("configmaps/settings-1")["data"]["VERSION"] == "v1");
        scene.kubectl("dev", "delete configmap settings-1 --wait=false").ok();
    }
    scene.kubectl("dev", &format!("delete pod --wait=false {}", scene.pods("v1")[0])).ok();
    scene.await_serving("v1");

    scene.lab.helm(&format!("rollback shop -n {}", scene.namespace)).ok();
    scene.await_phase(1, "Cancelled");
    until("Helm to have it again", || copies(&scene, "configmaps").is_empty());
    assert!(scene.get("configmaps/settings-1")["metadata"]["ownerReferences"].is_null());
    helm(&mut scene, "v2", config_map("settings-2", "v2"));
    promote(&scene, 2);
    until("the copies to go", || {
        copies(&scene, "configmaps").is_empty() && scene.get("configmaps/settings-1").is_null()
    });
    scene.assert_no_trace();
}

fn a_refused_snapshot_blocks_no_release(scene: Scene<'_>) {
    let mut scene = configured(scene.replicas(1));
    scene.kubectl("admin", "create quota few --hard configmaps=1").ok();
    until("the quota", || !scene.get("resourcequotas/few")["status"]["used"].is_null());
    edit_config(&scene, "v2");
    until("the Event", || scene.list("events").iter().any(|event| event["reason"] == "ConfigRefused"));
    scene.release("v3");
    promote(&scene, 2);
    scene.await_share("v1", 100);
    scene.kubectl("admin", "delete quota few").ok();
    promote(&scene, 3);
    scene.await_share("v2", 100);
}

fn a_hotfix_ships_no_undone_config(scene: Scene<'_>) {
    let mut scene = configured(scene.replicas(1));
    edit_config(&scene, "v1-bad");
    assert_eq!(scene.rollgate("dev", "wait deploy/web --timeout 0").run().code, 3);
    scene.await_gate(2, "confirm-rollout");
    scene.rollgate("dev", "undo deploy/web").ok();
    scene.await_phase(2, "Cancelled");
    scene.edit("v2", &[]);
    scene.workload["metadata"]["annotations"] = json!({"rollgate.dev/bypass": "hotfix"});
    scene.kubectl("oncall", "apply -f -").input(&scene.workload).ok();
    scene.rollgate("dev", "wait deploy/web --timeout 90s").ok();
    scene.await_share("v1", 100);
}

fn a_snapshot_outlives_the_option_if_its_source_is_gone(scene: Scene<'_>) {
    let scene = configured(scene.replicas(1));
    let is_named = || scene.get("deployments/web")["spec"]["template"].to_string().contains("rollgate.dev/config");
    scene.kubectl("dev", "delete configmap settings").ok();
    scene.kubectl("oncall", "label deploy/web rollgate.dev/plan-").ok().says("every pod is replaced");
    until("the record", || scene.get("deployments/web")["metadata"]["labels"].is_null());
    scene.kubectl("dev", "scale deploy/web --replicas 2").ok();
    scene.await_serving("v1");
    assert!(is_named());
    edit_config(&scene, "v2");
    until("the annotation to go", || !is_named());
}

fn a_deleted_snapshot_and_a_further_edit_are_named(scene: Scene<'_>) {
    let scene = configured(scene.replicas(1));
    let stable = text(&copies(&scene, "configmaps")[0]["metadata"]["name"]).to_owned();
    edit_config(&scene, "v1-next");
    assert_eq!(scene.await_gate(2, "confirm-rollout")["warnings"], Value::Null);
    scene.kubectl("dev", &format!("delete configmap {stable}")).ok();
    scene.await_status(2, "a warning", |status| {
        text(&status["warnings"][0]).starts_with(&format!("configmap/{stable}, the stable pods' snapshot"))
    });
    edit_config(&scene, "v1-last");
    let message = scene.await_phase(2, "Superseded")["message"].take();
    assert_eq!(message, "The configuration in configmap/settings has newer content");
    scene.await_gate(3, "confirm-rollout");
    edit_config(&scene, "v1");
    let message = scene.await_phase(3, "Cancelled")["message"].take();
    assert_eq!(message, "The configuration in configmap/settings has its stable content again");
    assert_ne!(scene.get(&format!("configmaps/{stable}")), Value::Null);
}
