//! Async hooks, their tokens, and the k6 example.

use std::process::Command;

use rollgate_lab::{
    ENTRY_POINT,
    api::text,
    process::Process,
    project,
    receiver::{Call, Receiver},
    scene::Scene,
    until,
    wire::{self, Reply},
};
use serde_json::{Value, json};

use crate::{checks::ends, ungated};

crate::tests!(Namespace: a_token_counts_once_for_its_own_attempt, no_verdict_is_a_failure, an_edited_hook_starts_again_and_can_fail_a_pause, k6_judges_through_its_callback);

pub fn plan(receiver: &Receiver, kind: &str) -> Value {
    let mut plan = ungated(json!([{"weight": 25}, {"weight": 50}]));
    plan["analysis"] = json!({"interval": "1s"});
    plan["hooks"] = json!([{"name": "test", "type": kind, "url": receiver.url("test"), "async": true}]);
    plan
}

fn path(call: &Call) -> String {
    text(&call.json()["callbackUrl"]).strip_prefix("https://localhost:8444").unwrap().to_owned()
}

#[track_caller]
pub fn report(scene: &Scene<'_>, call: &Call, result: &str) -> Reply {
    scene.lab.server.call(
        "",
        &format!("POST {}", path(call)),
        &json!({"result": result, "message": "so\nit went", "url": format!("https://reports.test/{result}")})
            .to_string(),
    )
}

fn a_token_counts_once_for_its_own_attempt(scene: Scene<'_>) {
    let receiver = Receiver::start().unwrap();
    let mut plan = plan(&receiver, "rollout");
    plan["alerts"] = json!([{"name": "chat", "type": "Slack", "url": receiver.url("chat"), "severity": "Error"}]);
    let mut scene = scene.start(&plan);
    scene.release("v2");
    let first = receiver.await_call("test", 0);
    let (status, own) = (scene.await_message(1, "Waiting for hook test: its verdict is due by"), path(&first));
    assert!(!status.to_string().contains(own.rsplit('.').next().unwrap()));
    for foreign in
        [format!("{}x", &own[..own.len() - 1]), own.replace(".web-1.", ".web-2."), "/api/v1/callbacks/..%2F".into()]
    {
        scene.lab.server.call("", &format!("POST {foreign}"), r#"{"result": "pass"}"#).is(404, "no hook waits");
    }
    report(&scene, &first, "maybe").is(400, "expected `pass` or `fail`");
    let scripted = r#"{"result": "pass", "url": "javascript:alert(1)"}"#;
    scene.lab.server.call("", &format!("POST {own}"), scripted).is(400, "url must start with http");
    report(&scene, &first, "fail").is(200, "web-1");
    assert!([404, 409].contains(&report(&scene, &first, "pass").code));

    let second = receiver.await_call("test", 1);
    report(&scene, &first, "pass").is(404, "a newer attempt");
    assert_ne!(first.headers["idempotency-key"], second.headers["idempotency-key"]);
    assert_eq!((&scene.status(1)["step"], &scene.status(1)["hooks"][0]["url"]), (&json!(1), &Value::Null));
    report(&scene, &second, "pass").is(200, "");
    let third = receiver.await_call("test", 2);
    assert_eq!(third.json()["step"], 2);
    report(&scene, &third, "fail").is(200, "");
    assert_eq!(scene.await_phase(1, "Failed")["message"], "Hook test failed: it reported fail: so it went");
    report(&scene, &third, "pass").is(409, "no longer waits");
    assert_eq!(scene.status(1)["hooks"][0]["url"], "https://reports.test/fail");
    scene.rollgate("dev", "status deploy/web").ok().says("so it went; see https://reports.test/fail");
    assert!(receiver.await_call("chat", 0).body.contains("Report of test: https://reports.test/fail"));
    assert_eq!(receiver.calls("test").len(), 3);
}

fn no_verdict_is_a_failure(scene: Scene<'_>) {
    let receiver = Receiver::start().unwrap();
    let mut plan = plan(&receiver, "pre-rollout");
    (plan["hooks"][0]["timeout"], plan["analysis"]["interval"]) = ("3s".into(), "1h".into());
    let mut scene = scene.start(&plan);
    scene.release("v2");
    assert_eq!(scene.await_message(1, "no verdict within 3s")["weight"], 0);
    report(&scene, &receiver.await_call("test", 0), "pass").is(409, "expired");
    receiver.answer("test", Some(400));
    plan["analysis"]["interval"] = "1s".into();
    scene.set_plan(&plan);
    assert_eq!(scene.await_phase(1, "Failed")["message"], "Hook test failed: status 400 because");
}

fn k6_judges_through_its_callback(scene: Scene<'_>) {
    let (sandbox, address) = (&scene.lab.sandbox, "10.2.0.3:8080");
    let mut command = Command::new(sandbox.program("python3"));
    command.arg(project().join("examples/k6/launcher.py")).arg(address);
    // The lab has no DNS, so the route's host is reached with the gateway as a proxy.
    command
        .env("PATH", sandbox.program("k6").parent().unwrap())
        .env("HTTP_PROXY", ENTRY_POINT)
        .env("HOME", &sandbox.directory);
    let _launcher = Process::spawn(sandbox, "k6", &mut command).unwrap();
    until("the launcher", || wire::connect(address).is_ok());
    let mut plan = ungated(json!([{"weight": 50}]));
    let metadata = json!({"target": format!("http://{}/", scene.host()), "duration": "2s"});
    plan["hooks"] = json!([{"name": "k6", "url": format!("http://{address}/"), "async": true, "metadata": metadata}]);
    plan["analysis"] = json!({"failureThreshold": 1});
    let mut scene = scene.start(&plan);
    ends(&mut scene, 1, &[("ERROR_RATE", "100")], "Failed", "requests broke http_req_failed rate<0.01");
    let status = ends(&mut scene, 2, &[], "Succeeded", "Every pod");
    assert!(text(&status["hooks"][0]["message"]).ends_with("requests met every threshold"));
    plan["hooks"][0]["metadata"]["duration"] = "soon".into();
    scene.set_plan(&plan);
    ends(&mut scene, 3, &[], "Failed", "k6 ended with code");
}

fn an_edited_hook_starts_again_and_can_fail_a_pause(scene: Scene<'_>) {
    let receiver = Receiver::start().unwrap();
    let mut plan = plan(&receiver, "pre-rollout");
    plan["analysis"]["failureThreshold"] = 1.into();
    let mut scene = scene.start(&plan);
    scene.release("v2");
    let first = receiver.await_call("test", 0);
    plan["hooks"][0]["url"] = receiver.url("corrected").into();
    scene.set_plan(&plan);
    let second = receiver.await_call("corrected", 0);
    report(&scene, &first, "pass").is(404, "a newer attempt");
    scene.post("alice", 1, "pause", "").is(200, "");
    scene.await_message(1, "Paused");
    report(&scene, &second, "fail").is(200, "");
    scene.await_phase(1, "Failed");
}
