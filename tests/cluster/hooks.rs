//! Hooks of all eight types.

use rollgate_lab::{api::text, manifests, receiver::Receiver, scene::Scene, until};
use serde_json::{Value, json};

use crate::ungated;

crate::tests!(Namespace:
    each_hook_is_called_at_its_moment,
    a_failing_hook_rolls_back_after_its_retries,
    a_rollback_hook_is_heard_beside_a_hanging_one,
    a_hook_is_signed_and_cannot_be_edited_away,
    checks_go_on_while_an_increase_is_held,
    an_old_yes_does_not_promote,
    a_canary_that_starts_late_still_meets_its_hooks,
    templates_are_filled_only_with_plain_values,
);

/// Each hook has its type as its name and path.
fn plan(receiver: &Receiver, types: &[&str]) -> Value {
    let mut plan = ungated(json!([{"weight": 25}, {"weight": 50, "gate": {}}]));
    plan["analysis"] = json!({"interval": "1s"});
    plan["hooks"] = types
        .iter()
        .map(|kind| json!({"name": kind, "type": kind, "url": receiver.url(kind), "metadata": {"suite": "smoke"}}))
        .collect();
    plan
}

fn each_hook_is_called_at_its_moment(scene: Scene<'_>) {
    let receiver = Receiver::start().unwrap();
    let held = ["confirm-rollout", "confirm-traffic-increase", "confirm-promotion"];
    held.iter().for_each(|name| receiver.answer(name, Some(403)));
    receiver.answer("rollback", Some(204));
    let mut scene = scene.start(&plan(
        &receiver,
        &[&held[..], &["pre-rollout", "rollout", "post-rollout", "rollback", "event"]].concat(),
    ));
    scene.release("v2");
    for name in &held[..2] {
        scene.await_message(1, &format!("Waiting for hook {name}: status 403 because"));
        assert_eq!(scene.starts("v2"), 0);
        receiver.answer(name, Some(202));
    }
    scene.approve(1, "confirm-step");
    assert_eq!(scene.await_message(1, "Waiting for hook confirm-promotion: status 403")["weight"], 50);
    receiver.answer("confirm-promotion", Some(200));
    scene.await_phase(1, "Succeeded");

    let seen = |name: &str, field: &str| {
        let mut values: Vec<Value> = receiver.calls(name).iter().map(|call| call.json()[field].clone()).collect();
        values.dedup();
        Value::from(values)
    };
    let mut payload = receiver.calls("pre-rollout")[0].json();
    assert_eq!(text(&payload["checksum"].take()).len(), 10);
    let url = format!("http://web-canary.{}.svc:80", scene.namespace);
    let canary = json!({"hash": scene.status(1)["canary"]["podHash"], "service": "web-canary", "url": url});
    assert_eq!(seen("confirm-rollout", "canary"), json!([{}]));
    assert_eq!(
        payload,
        json!({"name": "web", "namespace": scene.namespace, "phase": "Progressing", "checksum": null, "metadata": {"suite": "smoke"},
               "hook": "pre-rollout", "revision": 1, "step": 1, "weight": 25, "images": ["app:v2"], "canary": canary})
    );
    assert_eq!((receiver.calls("pre-rollout").len(), receiver.calls("post-rollout").len()), (1, 1));
    assert_eq!((seen("confirm-traffic-increase", "weight"), seen("rollout", "step")), (json!([25, 50]), json!([1, 2])));
    assert_eq!(
        (seen("confirm-rollout", "phase"), seen("post-rollout", "phase")),
        (json!(["Waiting"]), json!(["Succeeded"]))
    );
    let transitions = scene.status(1)["timeline"].as_array().unwrap().len();
    until("an event for each transition", || receiver.calls("event").len() == transitions);
    assert_eq!(receiver.calls("event")[0].json()["metadata"]["eventType"], "Normal");
}

fn a_failing_hook_rolls_back_after_its_retries(scene: Scene<'_>) {
    let receiver = Receiver::start().unwrap();
    let mut plan = plan(&receiver, &["pre-rollout", "rollout", "post-rollout"]);
    plan["hooks"][0]["retries"] = 1.into();
    let mut scene = scene.start(&plan);
    let load = scene.load();
    receiver.answer("pre-rollout", Some(503));
    scene.release("v2");
    assert_eq!(scene.await_phase(1, "Failed")["message"], "Hook pre-rollout failed: status 503 because");
    assert_eq!(load.assert_flawless().share("v1"), 100);
    let keys: Vec<String> =
        receiver.calls("pre-rollout").iter().map(|call| call.headers["idempotency-key"].clone()).collect();
    assert!(keys.len() == 4 && keys[0] == keys[1] && keys[1] != keys[2], "{keys:?}");
    assert_eq!(receiver.calls("post-rollout")[0].json()["phase"], "Failed");

    receiver.answer("pre-rollout", Some(200));
    scene.release("v3");
    scene.await_gate(2, "confirm-step");
    receiver.answer("rollout", Some(400));
    assert_eq!(scene.await_phase(2, "Failed")["outcome"]["reason"], "HookFailed");
}

fn a_rollback_hook_is_heard_beside_a_hanging_one(scene: Scene<'_>) {
    let receiver = Receiver::start().unwrap();
    let mut plan = plan(&receiver, &["confirm-rollout", "rollback"]);
    plan["hooks"][0]["timeout"] = "10m".into();
    receiver.answer("confirm-rollout", None);
    receiver.answer("rollback", Some(403));
    let mut scene = scene.start(&plan);
    scene.release("v2");
    until("a few calls", || receiver.calls("rollback").len() >= 3);
    assert_eq!((text(&scene.status(1)["phase"]), receiver.calls("confirm-rollout").len()), ("Pending", 1));
    receiver.answer("rollback", Some(200));
    assert_eq!(scene.await_phase(1, "Failed")["message"], "Rolled back by hook rollback");
}

fn a_hook_is_signed_and_cannot_be_edited_away(scene: Scene<'_>) {
    let receiver = Receiver::start().unwrap();
    receiver.answer("confirm-rollout", Some(403));
    let mut plan = plan(&receiver, &["confirm-rollout"]);
    plan["hooks"][0]["secretRef"] = json!({"name": "key"});
    scene.kubectl("dev", "create secret generic key --from-literal signing-key=k --from-literal header.x-team=shop --from-literal username=a --from-literal password=b").ok();
    scene.kubectl("dev", "label secret key rollgate.dev/readable=true").ok();
    let mut scene = scene.start(&plan);
    scene.release("v2");
    scene.await_message(1, "status 403");
    let call = &receiver.calls("confirm-rollout")[0];
    let digest = scene.lab.command("openssl".as_ref(), "dev", "dgst -sha256 -hmac k -r").input(&call.body).ok().stdout;
    assert_eq!(call.headers["x-rollgate-signature"], format!("sha256={}", &digest[..64]));
    assert_eq!((call.headers["x-team"].as_str(), call.headers["authorization"].as_str()), ("shop", "Basic YTpi"));
    scene.set_plan(&json!({}));
    let status = scene.await_status(1, "the edit", |status| status["timeline"].to_string().contains("PlanChanged"));
    assert_eq!(status["phase"], "Pending");
}

fn checks_go_on_while_an_increase_is_held(scene: Scene<'_>) {
    let receiver = Receiver::start().unwrap();
    let mut plan = plan(&receiver, &["confirm-traffic-increase", "rollout", "post-rollout"]);
    plan["steps"] = json!([{"weight": 25, "gate": {}}, {"weight": 50}]);
    plan["hooks"][2]["timeout"] = "10m".into();
    receiver.answer("post-rollout", None);
    let mut scene = scene.start(&plan);
    scene.release("v2");
    scene.await_gate(1, "confirm-step");
    receiver.answer("confirm-traffic-increase", Some(403));
    scene.await_status(1, "the refusal", |status| status["hooks"][0]["agreed"] == false);
    scene.approve(1, "confirm-step");
    assert_eq!(scene.await_message(1, "Waiting for hook confirm-traffic-increase")["weight"], 25);
    receiver.answer("rollout", Some(400));
    assert_eq!(scene.await_message(1, "Waiting for hook post-rollout")["outcome"]["reason"], "HookFailed");
    scene.release("v3");
    scene.await_message(2, "Waiting for hook confirm-traffic-increase");
}

fn an_old_yes_does_not_promote(scene: Scene<'_>) {
    let receiver = Receiver::start().unwrap();
    let mut plan = plan(&receiver, &["confirm-promotion", "rollback"]);
    (plan["steps"], plan["gates"]) = (json!([]), json!({"confirmPromotion": {}}));
    receiver.answer("rollback", Some(403));
    let mut scene = scene.start(&plan);
    scene.release("v2");
    scene.await_status(1, "the yes", |status| status["hooks"][0]["agreed"] == true);
    scene.post("alice", 1, "pause", "").is(200, "");
    scene.await_message(1, "Paused");
    receiver.answer("confirm-promotion", Some(403));
    let rounds = receiver.calls("rollback").len();
    until("more than an interval", || receiver.calls("rollback").len() > rounds + 2);
    scene.approve(1, "confirm-promotion");
    scene.post("alice", 1, "resume", "").is(200, "");
    scene.await_message(1, "Waiting for hook confirm-promotion: status 403");
}

fn a_canary_that_starts_late_still_meets_its_hooks(scene: Scene<'_>) {
    let receiver = Receiver::start().unwrap();
    receiver.answer("pre-rollout", Some(400));
    let mut scene = scene.replicas(0).start(&plan(&receiver, &["pre-rollout"]));
    scene.release("v2");
    scene.await_message(1, "scaled to zero");
    scene.kubectl("dev", "scale deploy/web --replicas 2").ok();
    assert_eq!(scene.await_phase(1, "Failed")["outcome"]["reason"], "HookFailed");
}

fn templates_are_filled_only_with_plain_values(scene: Scene<'_>) {
    let receiver = Receiver::start().unwrap();
    let metadata = json!({"cmd": "hey {{ canary.url }}{{ vars.path }}"});
    let hook =
        |name: &str| json!({"name": name, "type": "pre-rollout", "url": receiver.url(name), "metadata": metadata});
    let mut plan = ungated(json!([{"weight": 50}]));
    (plan["vars"], plan["analysis"]) = (json!({"path": "/"}), json!({"interval": "1s"}));
    plan["hooks"] = json!([hook("filled"), hook("plain")]);
    plan["hooks"][0]["templated"] = true.into();
    for (kind, field, value, fault) in [
        ("RolloutPlan", "metadata", json!({"a": "{{ vars.other }}"}), "hooks[0].metadata.a:"),
        ("RolloutPlan", "type", json!("event"), "only a pre-rollout or rollout hook can use canary.url"),
        ("ClusterRolloutPlan", "secretRef", json!({"name": "a"}), "a hook with a secretRef cannot use vars"),
    ] {
        let mut object = manifests::plan("faulty", &plan);
        (object["kind"], object["spec"]["hooks"][0][field]) = (kind.into(), value);
        scene.rollgate("dev", "lint -").input(&object).refused(fault);
        scene.kubectl("admin", "create --dry-run=server -f -").input(&object).refused(fault);
    }
    let mut scene = scene.replicas(1).start(&plan);
    scene.workload["metadata"]["annotations"]["rollgate.dev/var.path"] = "/; date".into();
    scene.release("v2");
    let status = scene.await_phase(1, "Failed");
    assert!(text(&status["message"]).contains("it was not called: metadata.cmd: vars.path may hold only"), "{status}");
    assert!(text(&status["warnings"][0]).contains("hook filled is not called") && receiver.calls("filled").is_empty());

    scene.workload["metadata"]["annotations"]["rollgate.dev/var.path"] = "/health".into();
    for (number, service) in [(2, "web-canary"), (3, "web")] {
        scene.release(&format!("v{}", number + 1));
        scene.await_phase(number, "Succeeded");
        let sent = |name: &str| receiver.calls(name).last().unwrap().json()["metadata"].clone();
        assert_eq!(sent("filled")["cmd"], format!("hey http://{service}.{}.svc:80/health", scene.namespace));
        assert_eq!(sent("plain"), metadata);
        // Such a workload has no canary.
        scene
            .kubectl("dev", r#"patch deploy/web -p {"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}"#)
            .ok();
    }
}
