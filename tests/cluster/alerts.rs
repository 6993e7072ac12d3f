//! Alerts in each format.

use rollgate_lab::{api::text, receiver::Receiver, scene::Scene, until};
use serde_json::{Value, json};

use crate::{checks::readable_secret, ungated};

crate::tests!(Namespace: each_event_is_told_once, a_reason_stays_text_in_every_format, a_broken_chat_holds_nothing_up, a_promotion_is_told_though_it_is_overtaken);

fn plan(alerts: Value) -> Value {
    let mut plan = ungated(json!([{"weight": 25, "gate": {}}]));
    plan["alerts"] = alerts;
    plan
}

fn each_event_is_told_once(scene: Scene<'_>) {
    let chat = Receiver::start().unwrap();
    let alert = |severity: &str| json!({"name": severity.to_lowercase(), "type": "Webhook", "url": chat.url(severity), "severity": severity});
    let mut scene = scene.start(&plan(["Info", "Warning", "Error"].map(alert).into()));
    scene.release("v2");
    let waiting = chat.await_call("Warning", 0).json();
    assert_eq!(
        (&waiting["message"], &waiting["images"]),
        (&json!("Waiting for confirm-step at step 1"), &json!(["app:v2"]))
    );
    scene
        .lab
        .rollgate("alice", &format!("{} --yes", text(&waiting["command"]).strip_prefix("rollgate ").unwrap()))
        .ok();
    scene.await_phase(1, "Succeeded");
    scene.edit("v3", &[("CRASH", "always")]);
    scene.apply();
    scene.await_phase(2, "Failed");
    let told = |name: &str| {
        chat.calls(name)
            .iter()
            .map(|call| format!("{} {}", call.json()["revision"], text(&call.json()["event"])))
            .collect::<Vec<_>>()
    };
    assert_eq!(told("Info"), ["1 held", "1 waiting", "1 promoted", "2 held", "2 failed"]);
    assert_eq!(told("Warning"), ["1 waiting", "2 failed"]);
    assert_eq!(told("Error"), ["2 failed"]);
    assert!(text(&chat.calls("Error")[0].json()["message"]).contains("CrashLoopBackOff"));
}

fn a_reason_stays_text_in_every_format(scene: Scene<'_>) {
    let (chat, formats) = (Receiver::start().unwrap(), ["Slack", "Teams", "Discord", "GoogleChat"]);
    chat.answer("Discord", Some(204));
    let alerts = formats.map(|format| {
        readable_secret(&scene, &format.to_lowercase(), json!({"address": chat.url(format)}));
        json!({"name": format.to_lowercase(), "type": format, "secretRef": {"name": format.to_lowercase()}, "severity": "Error"})
    });
    let mut scene = scene.start(&plan(alerts.into()));
    scene.release("v2");
    scene.await_gate(1, "confirm-step");
    scene.post("alice", 1, "rollback", r#"{"reason": "<!channel> ``` @everyone [a](b) &"}"#).is(200, "");
    assert!(!scene.await_phase(1, "Failed")["timeline"].to_string().contains("AlertFailed"));
    let [slack, teams, discord, google] = formats.map(|format| chat.await_call(format, 0).json());
    let (escaped, namespace) = ("Rolled back by alice: &lt;!channel&gt; ``` @everyone [a](b) &amp;", &scene.namespace);
    let whole = format!(
        "{namespace}/web: revision 1 has failed\n{escaped}\nImages: app:v2\nRequested by: dev\nGate: confirm-step\nNext: rollgate status deploy/web -n {namespace}"
    );
    assert_eq!((text(&slack["text"]), &slack["mrkdwn"]), (whole.as_str(), &json!(false)));
    assert_eq!(google["cardsV2"][0]["card"]["sections"][0]["widgets"][1]["textParagraph"]["text"], escaped);
    assert_eq!(
        teams["attachments"][0]["content"]["body"][1]["inlines"],
        json!([{"type": "TextRun", "text": "Rolled back by alice: <!channel> ``` @everyone [a](b) &"}])
    );
    assert_eq!(
        (text(&discord["content"]).matches('`').count(), &discord["allowed_mentions"]),
        (6, &json!({"parse": []}))
    );
}

fn a_broken_chat_holds_nothing_up(scene: Scene<'_>) {
    let chat = Receiver::start().unwrap();
    chat.answer("hangs", None);
    chat.answer("refuses", Some(404));
    let alerts = ["hangs", "refuses"].map(|name| json!({"name": name, "type": "Slack", "url": chat.url(name)}));
    let mut scene = scene.start(&plan(alerts.into()));
    scene.release("v2");
    scene.approve(1, "confirm-step");
    let status = scene.await_phase(1, "Succeeded");
    assert_eq!((text(&status["message"]), &status["unsentAlerts"]), ("Every pod runs the new template", &Value::Null));
    assert!(chat.calls("hangs").iter().any(|call| call.body.contains("is promoted")));
    for told in [": status 404 Not Found\"", "Alert hangs did not get the message"] {
        assert_eq!(status["timeline"].to_string().matches(told).count(), 3, "{status:#}");
    }
}

fn a_promotion_is_told_though_it_is_overtaken(scene: Scene<'_>) {
    let chat = Receiver::start().unwrap();
    let mut scene = scene.start(&plan(json!([{"name": "audit", "type": "Webhook", "url": chat.url("audit")}])));
    scene.edit("v2", &[("STARTUP", "8000")]);
    scene.apply();
    scene.approve(1, "confirm-step");
    scene.await_message(1, "Replacing the stable pods");
    until("the release", || scene.get("deployments/web")["spec"]["paused"] != true);
    scene.release("v3");
    scene.await_phase(1, "Superseded");
    assert_eq!(chat.await_call("audit", 2).json()["event"], "promoted");
}
