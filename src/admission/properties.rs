//! Seeded series of writes. Each patch applies, changes nothing the second time, and touches only Rollgate's fields.

use base64::{Engine, engine::general_purpose::STANDARD};
use fastrand::Rng;
use serde_json::json;

use super::{
    tests::{admit, with},
    wire::Review,
    *,
};
use crate::{fuzz::rounds, model::json::to_text};

fn anything(random: &mut Rng, depth: u8) -> Value {
    let key = |random: &mut Rng| ["a", "b/c", "~0", "é", "", "0", "-"][random.usize(..7)];
    match random.u8(..if depth == 0 { 3 } else { 5 }) {
        0 => random.i64(..).into(),
        1 => key(random).into(),
        2 => random.bool().into(),
        3 => (0..random.u8(..3)).map(|_| anything(random, depth - 1)).collect(),
        _ => (0..random.u8(..3))
            .map(|_| (key(random), anything(random, depth - 1)))
            .collect::<Vec<_>>()
            .into_iter()
            .collect(),
    }
}

/// A hook, a user's object, and the fields besides marks that Rollgate may change.
fn subject(choice: u64, random: &mut Rng) -> (Hook, Value, &'static [&'static str]) {
    let template = json!({"spec": {"image": random.u8(..3)}});
    let (hook, kind, spec, ours): (_, _, _, &[&str]) = match choice % 6 {
        0 => (
            Hook::Workload,
            "Deployment",
            json!({"template": template, "paused": (random.u8(..5) == 0).then_some(true)}),
            &["paused", "revisionHistoryLimit"],
        ),
        1 => (
            Hook::Workload,
            "DaemonSet",
            json!({"template": template, "updateStrategy": {"type": "RollingUpdate"}}),
            &["updateStrategy/type", "revisionHistoryLimit"],
        ),
        2 => (Hook::Service, "Service", json!({"selector": {"app": "web"}}), &["selector/pod-template-hash"]),
        4 => (
            Hook::Service,
            "PodDisruptionBudget",
            json!({"selector": {"matchLabels": {"app": random.u8(..2)}, "matchExpressions": random.bool().then(|| [anything(random, 1)])}}),
            &["selector/matchExpressions"],
        ),
        3 => (Hook::ReplicaSet, "ReplicaSet", json!({"replicas": random.u8(..5)}), &["replicas"]),
        _ => (
            Hook::Route,
            "HTTPRoute",
            json!({"rules": [{"backendRefs": [{"name": "web", "x": anything(random, 2)}], "y": anything(random, 2)}]}),
            &["rules"],
        ),
    };
    let metadata = json!({"name": "web", "labels": {marks::PLAN: "careful"}, "annotations": {"a/b~c": random.u8(..2).to_string()}});
    let object = json!({"kind": kind, "metadata": metadata, "spec": {"revisionHistoryLimit": random.u8(..4), "future": anything(random, 3)}});
    (hook, with(&object, json!({"spec": spec})), ours)
}

fn intent(hook: Hook, object: &Value, random: &mut Rng) -> Value {
    let (key, value) = match hook {
        _ if object["kind"] == "PodDisruptionBudget" => (
            format!("{}deployment.web", marks::EXCLUDE),
            json!({"workload": "web", "podHashes": [random.u8(..2).to_string()]}),
        ),
        Hook::Service => (marks::PIN.into(), json!({"workload": "web", "podHash": random.u8(..2).to_string()})),
        Hook::ReplicaSet => (marks::SIZE.into(), json!({"workload": "web", "replicas": random.u8(..5)})),
        Hook::Route => (
            format!("{}deployment.web", marks::SPLIT),
            json!({"workload": "web", "service": "web", "canaryService": "web-canary", "weight": random.u8(..=100)}),
        ),
        _ => return json!({"metadata": {"annotations": {marks::HOLD: null}, "labels": {marks::HELD: null}}}),
    };
    json!({"metadata": {"annotations": {key: random.bool().then(|| to_text(&value))}}})
}

/// Rules are patched as a whole, so this is what a split by weight must leave as it was.
fn beside_weights(route: &Value) -> Vec<Value> {
    let of_rule = |rule: &Value| {
        let mut backends: Vec<Value> =
            rule["backendRefs"].items().iter().map(|it| with(it, json!({"name": null, "weight": null}))).collect();
        backends.dedup();
        with(rule, json!({"backendRefs": backends}))
    };
    route["spec"]["rules"].items().iter().map(of_rule).collect()
}

#[test]
fn every_patch_applies_once_and_only_to_our_fields() {
    let mut patched = 0;
    for seed in 0..rounds(500) {
        let random = &mut Rng::with_seed(seed);
        let mut history = vec![subject(seed, random).1];
        for _ in 0..8 {
            let ((hook, fresh, ours), old) = (subject(seed, random), history.last().unwrap());
            let (caller, mut object) = match random.u8(..4) {
                0 => ("rollgate", with(old, intent(hook, old, random))),
                1 => ("dev", history[random.usize(..history.len())].clone()),
                2 => ("dev", with(old, json!({"spec": {"future": anything(random, 2)}}))),
                _ => ("dev", fresh),
            };
            let Ok(admitted) = admit(hook, caller, old, &object) else { continue };
            let review = Review {
                uid: "1".into(),
                namespace: String::new(),
                user_info: User::default(),
                object: object.clone(),
                old_object: Value::Null,
                dry_run: None,
            };
            let response = review.allow(&Admitted { object: admitted.clone(), warnings: Vec::new() });
            let patch = STANDARD.decode(response["response"]["patch"].text()).unwrap();
            let patch: json_patch::Patch = serde_json::from_slice(&patch).unwrap_or_default();
            for path in patch.iter().map(|it| it.path().to_string()) {
                let is_mark =
                    path.starts_with("/metadata/") && path.contains("rollgate.dev~1") && !path.ends_with("~1plan");
                // A list that has lost one item is patched at its index.
                let list = path.rsplit_once('/').filter(|(_, last)| last.parse::<usize>().is_ok()).map(|it| it.0);
                assert!(
                    is_mark || ours.iter().any(|field| list.unwrap_or(&path) == format!("/spec/{field}")),
                    "seed {seed} touches {path}"
                );
            }
            assert_eq!(beside_weights(&admitted), beside_weights(&object), "seed {seed}");
            json_patch::patch(&mut object, &patch).unwrap();
            assert_eq!(object, admitted, "seed {seed}");
            patched += u64::from(!patch.is_empty());
            history.push(admitted);
        }
    }
    assert!(patched > rounds(500));
}

#[test]
fn what_is_left_unparsed_comes_back_as_it_was() {
    for seed in 0..rounds(200) {
        let random = &mut Rng::with_seed(seed);
        let mut entry = |manager: &str| {
            let spec = json!({"f:template": {"f:a": anything(random, 2)}, "f:revisionHistoryLimit": {}});
            json!({"manager": manager, "operation": "Update", "fieldsV1": {"f:spec": spec, "f:status": {"f:\"": {}}}})
        };
        let owners = [entry("dev"), entry(["rollgate", "other"][seed as usize % 2]), entry("last")];
        let [old, object] =
            [(); 2].map(|()| with(&subject(0, random).1, json!({"metadata": {"managedFields": owners}})));
        let request = json!({"uid": "1", "userInfo": {}, "object": object, "oldObject": old});
        let body = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
        let review = Review::read_for(Hook::Workload, body.to_string().as_bytes()).unwrap();
        assert!(review.object["metadata"]["managedFields"][0]["fieldsV1"]["f:status"].is_string());
        let admitted = admit(Hook::Workload, "dev", &review.old_object, &review.object).unwrap();
        let response = review.allow(&Admitted { object: admitted, warnings: Vec::new() });
        let patch = STANDARD.decode(response["response"]["patch"].text()).unwrap();
        let mut patched = object.clone();
        json_patch::patch(&mut patched, &serde_json::from_slice::<json_patch::Patch>(&patch).unwrap_or_default())
            .unwrap();
        assert_eq!(patched, admit(Hook::Workload, "dev", &old, &object).unwrap(), "seed {seed}");
    }
}
