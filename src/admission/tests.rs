use serde_json::json;

use super::*;
use crate::model::{
    hold::Hold,
    json::to_text,
    marks::{BYPASS, HELD, HOLD, MANAGED, PIN, PLAN, SPLIT},
};

/// Reviews twice, as the API server may, and checks that the second pass changes nothing.
pub(super) fn admit(hook: Hook, caller: &str, old: &Value, object: &Value) -> Result<Value, Refusal> {
    let user = User { username: caller.into(), ..User::default() };
    let request = Request {
        hook,
        namespace: "shop",
        object,
        old,
        user: &user,
        own: caller == "rollgate",
        now: Timestamp::UNIX_EPOCH,
    };
    let mut answers = Answers::new();
    loop {
        match review(request, &answers) {
            Ok(first) => {
                assert_eq!(
                    review(Request { object: &first.object, ..request }, &answers).unwrap().object,
                    first.object
                );
                return Ok(first.object);
            }
            Err(Halt::Deny(refusal)) => return Err(refusal),
            Err(Halt::Ask(question @ Question::May { .. })) => answers.insert(question, (caller == "admin").into()),
            Err(Halt::Ask(question)) => answers.insert(question, json!({"metadata": {"labels": {PLAN: "strict"}}})),
        };
    }
}

pub(super) fn with(object: &Value, patch: Value) -> Value {
    let mut object = object.clone();
    json_patch::merge(&mut object, &patch);
    object
}

fn web(image: &str) -> Value {
    json!({"metadata": {"name": "web", "labels": {PLAN: "careful"}}, "spec": {"revisionHistoryLimit": 0, "template": {"image": image}}})
}

fn held() -> Value {
    admit(Hook::Workload, "dev", &web("1"), &web("2")).unwrap()
}

#[test]
fn a_hold_pauses_and_its_end_leaves_no_trace() {
    let held = held();
    assert_eq!((&held["spec"]["paused"], &held["spec"]["revisionHistoryLimit"]), (&json!(true), &json!(2)));
    assert_eq!(Hold::read(&held).unwrap().requested_by, "dev");
    let ended = with(&held, json!({"metadata": {"annotations": null, "labels": {HELD: null}}}));
    assert_eq!(admit(Hook::Workload, "rollgate", &held, &ended).unwrap(), web("2"));
}

#[test]
fn no_edit_by_a_user_loosens_a_hold() {
    let held = held();
    let forged = to_text(&Hold { released: true, ..Hold::read(&held).unwrap() });
    for attempt in [
        web("2"),
        with(&held, json!({"spec": {"paused": null}})),
        with(&held, json!({"metadata": {"annotations": null}})),
        with(&web("2"), json!({"metadata": {"annotations": {HOLD: forged}, "labels": {HELD: "released"}}})),
    ] {
        assert_eq!(admit(Hook::Workload, "dev", &held, &attempt).unwrap(), held);
    }
}

#[test]
fn a_dump_or_a_stale_copy_loses_the_marks_and_their_effects() {
    for old in [Value::Null, web("2")] {
        assert_eq!(admit(Hook::Workload, "dev", &old, &held()).unwrap(), web("2"));
    }
}

#[test]
fn the_owners_pause_outlives_the_hold() {
    let paused = |image| with(&web(image), json!({"spec": {"paused": true}}));
    let held = admit(Hook::Workload, "dev", &paused("1"), &paused("2")).unwrap();
    assert!(Hold::read(&held).unwrap().owner_paused);
    let resumed = admit(Hook::Workload, "dev", &held, &with(&held, json!({"spec": {"paused": null}}))).unwrap();
    assert!(!Hold::read(&resumed).unwrap().owner_paused && resumed["spec"]["paused"] == true);
}

#[test]
fn every_way_past_the_gate_needs_the_verb() {
    let labelled = |plan: Value| json!({"metadata": {"labels": {PLAN: plan}}});
    let bare = with(&web("1"), labelled(Value::Null));
    for (hook, old, change) in [
        (Hook::Workload, held(), labelled(Value::Null)),
        (Hook::Workload, web("1"), labelled(json!("lax"))),
        (Hook::Workload, held(), json!({"metadata": {"annotations": {BYPASS: "fire"}}})),
        (Hook::WorkloadInGatedNamespace, bare.clone(), labelled(json!("lax"))),
    ] {
        let new = with(&old, change);
        assert!(matches!(admit(hook, "dev", &old, &new), Err(Refusal::Forbidden(_))));
        let hold = Hold::read(&admit(hook, "admin", &old, &new).unwrap()).unwrap();
        assert_eq!(hold.bypass.or(hold.notice).unwrap().by, "admin");
    }
    let same_plan = with(&bare, labelled(json!("strict")));
    assert_eq!(admit(Hook::WorkloadInGatedNamespace, "dev", &bare, &same_plan).unwrap(), same_plan);
}

#[test]
fn a_kind_that_only_a_newer_version_gates_is_not_taken_for_a_deployment() {
    let [old, new] = ["1", "2"].map(|image| with(&web(image), json!({"kind": "CronJob"})));
    assert!(matches!(admit(Hook::Workload, "dev", &old, &new), Err(Refusal::WrongMoment(_))));
    assert_eq!(marks::workloads(&json!({"metadata": {"annotations": {marks::REVISION_OF: "cronjob/web"}}})), []);
}

#[test]
fn a_hold_keeps_a_newer_versions_fields_until_the_template_changes() {
    let mut mark: Value = held().mark(HOLD).unwrap();
    mark["baking"] = true.into();
    let newer = with(&held(), json!({"metadata": {"annotations": {HOLD: mark.to_string()}}}));
    let after = |image| admit(Hook::Workload, "dev", &newer, &web(image)).unwrap().mark::<Value>(HOLD).unwrap();
    assert!(after("2")["baking"] == true && after("3")["baking"].is_null());
}

#[test]
fn a_pin_survives_a_replace_and_gives_the_owners_back() {
    let owner = json!({"manager": "helm", "operation": "Apply", "apiVersion": "v1", "fieldsType": "FieldsV1",
                       "fieldsV1": {"f:spec": {"f:selector": {}}}});
    let plain = json!({"metadata": {"managedFields": [owner]}, "spec": {"selector": {"app": "web"}}});
    let intent = json!({"metadata": {"annotations": {PIN: r#"{"workload":"web","podHash":"abc"}"#}}});
    let pinned = admit(Hook::Service, "rollgate", &plain, &with(&plain, intent)).unwrap();
    assert_eq!(pinned["spec"]["selector"], json!({"app": "web", "pod-template-hash": "abc"}));
    assert!(pinned["metadata"]["managedFields"].items().iter().all(|entry| entry["manager"] == marks::MANAGER));
    assert_eq!(admit(Hook::Service, "dev", &pinned, &plain).unwrap(), pinned);
    assert!(admit(Hook::Service, "dev", &pinned, &with(&pinned, json!({"spec": {"selector": {"app": "x"}}}))).is_err());
    let freed = with(&pinned, json!({"metadata": {"annotations": {PIN: null}}}));
    assert_eq!(admit(Hook::Service, "rollgate", &pinned, &freed).unwrap(), plain);
}

#[test]
fn a_split_survives_every_way_of_writing_the_route() {
    let plain = json!({"kind": "HTTPRoute", "metadata": {"generation": 1}, "spec": {"rules": [{"backendRefs": [{"name": "web", "weight": 1}]}]}});
    let key = format!("{SPLIT}deployment.web");
    let split = r#"{"workload":"web","service":"web","canaryService":"web-canary","weight":20}"#;
    let intent = json!({"metadata": {"labels": {MANAGED: "true"}, "annotations": {&key: split}}});
    let marked = admit(Hook::Route, "rollgate", &plain, &with(&plain, intent)).unwrap();
    assert_eq!(marked["spec"]["rules"][0]["backendRefs"][1], json!({"name": "web-canary", "weight": 20}));
    for copy in [&plain, &marked] {
        assert_eq!(admit(Hook::Route, "dev", &marked, copy).unwrap(), marked);
    }
    let mut edited = marked.clone();
    edited["spec"]["rules"][0]["backendRefs"][1]["weight"] = 90.into();
    assert!(admit(Hook::Route, "dev", &marked, &edited).is_err());
    assert_eq!(admit(Hook::Route, "dev", &plain, &marked).unwrap(), plain);
    let freed = with(&marked, json!({"metadata": {"annotations": {&key: null}}}));
    assert_eq!(admit(Hook::Route, "rollgate", &marked, &freed).unwrap(), plain);
}

#[test]
fn no_shape_of_object_panics() {
    let shapes = [
        json!({}),
        json!({"metadata": 1, "spec": [], "status": "x"}),
        json!({"spec": {"rules": [1], "decisions": [2], "selector": 3}}),
    ];
    let user = User::default();
    for (hook, _) in Hook::ALL {
        for (old, object) in shapes.iter().flat_map(|old| shapes.iter().map(move |object| (old, object))) {
            let request = Request { hook, namespace: "", object, old, user: &user, own: false, now: Timestamp::MAX };
            assert!(review(request, &Answers::new()).map_or(true, |admitted| admitted.object.is_object()));
        }
    }
}

#[test]
fn only_a_change_that_takes_nothing_from_stable_lets_the_worker_wait() {
    let container = |port: u16, source: &str| json!({"ports": [{"containerPort": port}], "envFrom": [{"configMapRef": {"name": source}}]});
    let serving = |image: &str, container: Value, available: u32| {
        let template = json!({"spec": {"containers": [container]}});
        with(&web(image), json!({"spec": {"template": template}, "status": {"availableReplicas": available}}))
    };
    for (new, available, is_plain) in [
        (container(80, "a"), 1, true),
        (container(81, "a"), 1, false),
        (container(80, "b"), 1, false),
        (container(80, "a"), 0, false),
    ] {
        let (old, new) = (serving("1", container(80, "a"), available), serving("2", new, available));
        let hold = Hold::read(&admit(Hook::Workload, "dev", &old, &new).unwrap()).unwrap();
        assert_eq!(hold.slack(hold.requested_at).duration().as_secs(), u64::from(is_plain), "{new}");
    }
}
