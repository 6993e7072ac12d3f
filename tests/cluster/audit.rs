//! What outlasts a revision: audit annotations, records and metrics. Also the links that lead people to it.

use rollgate_lab::{
    api::{items, text},
    receiver::Receiver,
    scene::Scene,
    server::NAMESPACE,
    until,
};
use serde_json::{Value, json};

use crate::ungated;

crate::tests!(Cluster: every_channel_leaves_an_audit_annotation, a_record_outlasts_its_receiver_and_its_leader);

/// Those of the namespace's stored writes, without their times.
fn annotations(scene: &Scene<'_>) -> Vec<Value> {
    let log = std::fs::read_to_string(scene.lab.sandbox.directory.join("scratch/audit.log")).unwrap();
    let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let is_ours = |it: &Value| it["objectRef"]["namespace"] == *scene.namespace && it["responseStatus"]["code"] == 200;
    let decision = |event: Value| {
        let (_, value) =
            event["annotations"].as_object()?.iter().find(|(key, _)| key.ends_with("rollgate.dev/decision"))?;
        let mut decision: Value = serde_json::from_str(text(value)).unwrap();
        decision.as_object_mut()?.remove("at");
        Some(decision)
    };
    events.filter(is_ours).filter_map(decision).collect()
}

fn every_channel_leaves_an_audit_annotation(scene: Scene<'_>) {
    let mut plan = ungated(json!([{"replicas": 1, "gate": {}}]));
    plan["gates"] = json!({"confirmRollout": {}, "confirmPromotion": {}});
    let mut scene = scene.replicas(1).start(&plan);
    let mut count = 0;
    let mut expect = |scene: &Scene<'_>, decision: Value| {
        count += 1;
        until(&format!("the annotation {decision}"), || annotations(scene).len() >= count);
        assert_eq!(annotations(scene)[count - 1..], [decision]);
    };
    let of_revision = |mut decision: Value| {
        json_patch::merge(&mut decision, &json!({"workload": "Deployment/web", "revision": 1, "release": "abc"}));
        decision
    };
    let bypass = |by: &str, reason: &str| json!({"action": "bypass", "by": by, "reason": reason});
    scene.workload["metadata"]["annotations"] = json!({"rollgate.dev/release": "abc"});
    scene.release("v2");
    scene.await_gate(1, "confirm-rollout");
    let odd = json!({"reason": "a \"quote\",\u{7}a \\ and é"}).to_string();
    for _repeat in 0..2 {
        scene.post("alice", 1, "confirm-rollout", &odd).is(200, "");
    }
    expect(
        &scene,
        of_revision(json!({"action": "confirm-rollout", "by": "alice", "reason": "a \"quote\", a \\ and é"})),
    );
    scene.await_gate(1, "confirm-step");
    scene.rollgate("dev", "approve deploy/web --yes").refused("rollgate-approver");
    scene.rollgate("alice", "approve deploy/web --yes").ok();
    expect(&scene, of_revision(json!({"action": "confirm-step", "by": "alice", "step": 1})));
    scene.await_gate(1, "confirm-promotion");
    let append = r#"patch rolloutrevision web-1 --type json -p [{"op":"add","path":"/spec/decisions/-","value":{"action":"rollback","by":"bob"}}]"#;
    scene.kubectl("alice", &format!("{append} --dry-run=server")).ok();
    scene.kubectl("alice", &format!("{append} --field-manager rollgate-release")).ok();
    expect(&scene, of_revision(json!({"action": "rollback", "by": "alice"})));
    scene.await_phase(1, "Failed");

    scene.kubectl("oncall", r#"annotate deploy/web rollgate.dev/bypass=fire"},"notice":{"#).ok();
    expect(&scene, bypass("oncall", r#"fire"},"notice":{"#));
    scene.await_phase(2, "Succeeded");
    scene.kubectl("oncall", "label deploy/web rollgate.dev/plan=other --overwrite").ok();
    expect(&scene, bypass("oncall", "changing the label rollgate.dev/plan from careful to other"));
    until("the hold to end", || scene.get("deployments/web")["metadata"]["labels"]["rollgate.dev/held"].is_null());
    let (lab, namespace) = (scene.lab, &scene.namespace);
    for change in ["rollgate.dev/plan=careful", "team=shop", "rollgate.dev/plan-"] {
        lab.kubectl("admin", &format!("label namespace {namespace} {change}")).ok();
    }
    expect(&scene, bypass("admin", r#"changing rollgate.dev/plan from "careful" to "" on the Namespace"#));
    lab.kubectl("admin", &format!("annotate namespace {namespace} rollgate.dev/allowed-plans=lax")).ok();
    expect(&scene, bypass("admin", r#"changing rollgate.dev/allowed-plans from "" to "lax" on the Namespace"#));

    lab.server.stop_all();
    scene.kubectl("oncall", "set image deploy/web app=app:v9 --field-manager rollgate-release").ok();
    expect(&scene, bypass("oncall", "skipping admission with the field manager rollgate-release"));
    lab.server.restore();
}

fn a_record_outlasts_its_receiver_and_its_leader(scene: Scene<'_>) {
    let (lab, archive, chat) = (scene.lab, Receiver::start().unwrap(), Receiver::start().unwrap());
    let upgrade = format!("upgrade rollgate charts/rollgate -n {NAMESPACE} --reuse-values --force-conflicts --set");
    lab.server.stop_all();
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "archive", "labels": {"rollgate.dev/readable": "true"}},
                        "stringData": {"address": archive.url("records"), "token": "sesame"}});
    lab.kubectl("admin", &format!("apply -n {NAMESPACE} -f -")).input(&secret).ok();
    lab.helm(&format!("{upgrade} clusterName=eu-1,record.secret=archive")).ok();
    let start = || {
        lab.server.start(1, &["--dashboard-url=https://rollgate.test", "--log-format=text"]);
        lab.server.await_admission();
    };
    start();
    archive.answer("records", Some(503));

    let mut plan = ungated(json!([{"weight": 50, "gate": {}}]));
    plan["historyLimit"] = 1.into();
    plan["analysis"] =
        json!({"interval": "1s", "checks": [{"name": "smoke", "probe": {"rate": 5, "minSuccessRate": 99}}]});
    plan["alerts"] = ["Webhook", "Slack", "Teams", "Discord", "GoogleChat"]
        .map(|format| json!({"name": format.to_lowercase(), "type": format, "url": chat.url(format), "severity": "Warning"}))
        .into();
    let mut scene = scene.replicas(1).start(&plan);
    let (namespace, applied) = (scene.namespace.clone(), scene.release("v2"));
    let link = format!("https://rollgate.test/revisions/{namespace}/web-1");
    assert_eq!(scene.await_gate(1, "confirm-step")["url"], link);
    let hash = scene.get("rolloutrevisions/web-1")["spec"]["hash"].take();
    applied.says(&format!(
        "Follow it at https://rollgate.test/workloads/{namespace}/deployments/web/changes/{}",
        text(&hash)
    ));
    scene.rollgate("dev", "status deploy/web").ok().says(&link);
    let alert = chat.await_call("Webhook", 0).json();
    assert_eq!(
        json!(["url", "cluster", "gate", "requestedBy"].map(|field| &alert[field])),
        json!([link, "eu-1", "confirm-step", "dev"])
    );
    for format in ["Slack", "Teams", "Discord", "GoogleChat"] {
        let body = chat.await_call(format, 0).body;
        assert!(
            [&link, "web in eu-1", "Gate: confirm-step", "Requested by: dev"].iter().all(|it| body.contains(it)),
            "{body}"
        );
    }
    scene.post("alice", 1, "confirm-step", r#"{"step": 1, "reason": "fine"}"#).is(200, "");
    assert_eq!(scene.await_phase(1, "Succeeded")["record"], "Due");
    for number in 2..=3 {
        scene.release(&format!("v{}", number + 1));
        scene.await_gate(number, "confirm-step");
        scene.post("alice", number, "rollback", "").is(200, "");
        scene.await_phase(number, "Failed");
    }
    let has_metric =
        |line: &str| lab.server.health(1, "/metrics").unwrap().body.contains(&format!("\nrollgate_{line}\n"));
    for line in [
        format!(r#"releases_total{{workload_namespace="{namespace}",result="promoted"}} 1"#),
        format!(r#"releases_total{{workload_namespace="{namespace}",result="failed"}} 2"#),
        format!(r#"release_duration_seconds_count{{workload_namespace="{namespace}"}} 1"#),
    ] {
        until(&line, || has_metric(&line));
    }
    assert!(!has_metric("records_unsent 0"));
    until("the Event", || {
        scene.list("events").iter().any(|it| text(&it["message"]).contains("did not get its record: status 503"))
    });
    let lines =
        lab.server.log().lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()).collect::<Vec<_>>();
    let logged: Vec<&Value> =
        lines.iter().map(|line| &line["record"]).filter(|it| it["namespace"] == *namespace).collect();
    let outcomes = logged.iter().map(|it| json!([it["revision"], it["outcome"]["phase"], it["outcome"]["shipped"]]));
    assert_eq!(
        outcomes.collect::<Value>(),
        json!([[1, "Succeeded", true], [2, "Failed", false], [3, "Failed", false]])
    );
    let record = logged[0];
    let told =
        [&record["cluster"], &record["requestedBy"], &record["decisions"][0]["reason"], &record["checks"][0]["result"]];
    assert_eq!(json!(told), json!(["eu-1", "dev", "fine", "Passed"]));
    assert!(items(&record["change"]["fields"]).iter().any(|it| text(it).ends_with("app:v1 -> app:v2")), "{record:#}");
    assert_documented(record);

    drop(lab.server.remove(1));
    let refused = archive.calls("records").len();
    archive.answer("records", Some(204));
    start();
    for record in logged {
        let delivered = || archive.calls("records").into_iter().skip(refused).find(|call| call.json() == *record);
        until("the record", || delivered().is_some());
        let call = delivered().unwrap();
        assert_eq!(
            [call.header("authorization"), call.header("idempotency-key")],
            ["Bearer sesame", text(&record["id"])]
        );
    }
    scene.await_status(3, "the record to be noted", |status| status["record"] == "Sent");
    until("the count", || has_metric("records_unsent 0"));
    scene.release("v5");
    scene.await_gate(4, "confirm-step");
    assert_eq!(scene.list("rolloutrevisions").len(), 2);

    lab.server.stop_all();
    lab.helm(&format!("{upgrade} clusterName=,record.secret=")).ok();
    lab.server.restore();
}

/// The manual's example has the same fields.
fn assert_documented(record: &Value) {
    fn paths(value: &Value) -> Vec<String> {
        let below = |(key, value): (&String, &Value)| {
            paths(value).into_iter().map(|path| format!("{key}.{path}")).chain([key.clone()]).collect::<Vec<_>>()
        };
        value.get(0).unwrap_or(value).as_object().into_iter().flatten().flat_map(below).collect()
    }
    let page = std::fs::read_to_string(rollgate_lab::project().join("docs/records.md")).unwrap();
    let example = page.split("```json\n").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    assert_eq!(paths(&serde_json::from_str(example).unwrap()), paths(record));
}
