//! Checks: probes, a real Prometheus, JSON endpoints, and where they may call.

use rollgate_lab::{
    api::{items, text},
    manifests,
    process::Process,
    scene::Scene,
};
use serde_json::{Value, json};

use crate::ungated;

crate::tests!(Namespace:
    a_probe_rolls_a_bad_version_back_and_passes_a_good_one,
    a_probe_judges_latency_with_a_workloads_own_limit,
    a_probe_speaks_each_protocol,
    prometheus_judges_the_canary_alone,
    checks_go_on_at_a_gate_and_in_a_pause,
    credentials_need_an_opted_in_secret,
    a_plan_calls_only_where_it_may,
);

fn plan(checks: Value) -> Value {
    let mut plan = ungated(json!([{"weight": 25}]));
    plan["analysis"] = json!({"interval": "1s", "checks": checks});
    plan
}

fn ends(scene: &mut Scene<'_>, number: u32, environment: &[(&str, &str)], phase: &str, phrase: &str) -> Value {
    scene.edit(&format!("v{}", number + 1), environment);
    scene.apply();
    let status = scene.await_phase(number, phase);
    assert!(text(&status["message"]).contains(phrase), "{status:#}");
    status
}

fn a_probe_rolls_a_bad_version_back_and_passes_a_good_one(scene: Scene<'_>) {
    let mut plan = plan(
        json!([{"name": "smoke", "count": 2, "probe": {"rate": 20}}, {"name": "idle", "mode": "Report", "probe": {"expectText": "never"}}]),
    );
    plan["steps"] = json!([{"replicas": 1, "weight": 0}, {"weight": 50, "checks": ["smoke"]}]);
    let mut scene = scene.start(&plan);
    let load = scene.load();
    let status =
        ends(&mut scene, 1, &[("ERROR_RATE", "100")], "Failed", "Check smoke failed: 0 of 20 requests succeeded");
    assert!(status["step"] == 1 && status["timeline"].to_string().contains("1 of 2 times"));
    scene.rollgate("dev", "status deploy/web").ok().says("the first failure was status 500");
    let status = ends(&mut scene, 2, &[], "Succeeded", "Every pod");
    let results: Vec<_> = items(&status["checks"])
        .iter()
        .map(|it| (text(&it["name"]), text(&it["result"]), it["step"].clone()))
        .collect();
    assert_eq!(results, [("idle", "Failed", json!(1)), ("smoke", "Passed", json!(2))]);
    assert!(load.assert_flawless().errors.is_empty());
}

fn a_probe_judges_latency_with_a_workloads_own_limit(scene: Scene<'_>) {
    let mut plan = plan(json!([{"name": "quick", "probe": {"maxP99": "{{ vars.limit }}", "timeout": "10s"}}]));
    plan["vars"] = json!({"limit": "100ms"});
    let mut scene = scene.start(&plan);
    ends(&mut scene, 1, &[("DELAY", "300")], "Failed", "above 100ms");
    scene.deployment["metadata"]["annotations"] = json!({"rollgate.dev/var.limit": "soon"});
    scene.edit("v3", &[("DELAY", "300")]);
    scene.apply();
    scene.await_message(2, "Cannot run check quick: probe.maxP99");
    scene.kubectl("dev", "annotate deploy/web --overwrite rollgate.dev/var.limit=9s").ok();
    scene.await_phase(2, "Succeeded");
}

fn a_probe_speaks_each_protocol(scene: Scene<'_>) {
    let echo = |name: &str, protocol: &str, version: &str| {
        let expected = format!(r#"{version} PUT Some("web") {{"in": "web"}}"#);
        json!({"name": name, "probe": {"protocol": protocol, "port": 8080, "path": "/echo", "method": "PUT", "headers": {"x-probe": "{{ workload }}"},
               "body": r#"{"in": "{{ workload }}"}"#, "expectStatus": [201], "expectText": expected}})
    };
    let mut scene = scene.start(&plan(json!([echo("one", "HTTP1", "HTTP/1.1"), echo("two", "HTTP2", "HTTP/2.0"), {"name": "grpc", "probe": {"protocol": "GRPC"}}])));
    ends(&mut scene, 1, &[], "Succeeded", "Every pod");
    let status = ends(&mut scene, 2, &[("ERROR_RATE", "100")], "Failed", "other than SERVING");
    assert!(text(&status["message"]).starts_with("Check grpc"));
}

fn start_prometheus(scene: &Scene<'_>) -> Process {
    let sandbox = &scene.lab.sandbox;
    let config = json!({"global": {"scrape_interval": "500ms"}, "scrape_configs": [{"job_name": "pods",
        "kubernetes_sd_configs": [{"role": "pod", "kubeconfig_file": sandbox.kubeconfig("admin"), "namespaces": {"names": [scene.namespace]}}],
        "relabel_configs": [{"source_labels": ["__meta_kubernetes_pod_label_pod_template_hash"], "target_label": "pod_template_hash"}]}]});
    sandbox.write("prometheus.yaml", config.to_string()).unwrap();
    let arguments =
        "--config.file=prometheus.yaml --storage.tsdb.path=scratch/prometheus --web.listen-address=10.2.0.1:9090";
    Process::daemon(sandbox, "prometheus", arguments).unwrap()
}

fn prometheus_judges_the_canary_alone(scene: Scene<'_>) {
    let query = |query: &str| {
        plan(json!([{"name": "errors", "max": 1.5, "prometheus": {"address": "http://10.2.0.1:9090", "query": query}}]))
    };
    let errors = query(r#"max(max_over_time(app_error_percent{pod_template_hash="{{ canary.hash }}"}[3s]))"#);
    let mut scene = scene.start(&errors);
    scene.release("v2");
    scene.await_message(1, "Cannot run check errors: it could not be measured: cannot connect");
    let _prometheus = start_prometheus(&scene);
    scene.set_plan(&query("max("));
    scene.await_message(1, "parse error");
    assert_eq!(scene.starts("v2"), 0);
    let two_series = r#"vector(0) or label_replace(vector(0), "side", "b", "", "")"#;
    for (text, message) in
        [("nothing", "the result is empty"), ("0/0", "the result is NaN"), (two_series, "2 values; aggregate them")]
    {
        scene.set_plan(&query(text));
        scene.await_message(1, message);
    }
    scene.set_plan(&errors);
    scene.await_phase(1, "Succeeded");
    let status = ends(&mut scene, 2, &[("ERROR_RATE", "7")], "Failed", "7 is above the maximum of 1.5");
    let at = |reason: &str| {
        text(&items(&status["timeline"]).iter().find(|it| it["reason"] == reason).unwrap()["at"])
            .parse::<jiff::Timestamp>()
            .unwrap()
    };
    // Neither failure looked at time that the step, or the other failure, does not own.
    assert!(at("CheckHalted").duration_since(at("StepReached")).as_secs() >= 3);
    assert!(at("CheckFailed").duration_since(at("StepReached")).as_secs() >= 6);
}

/// A JSON endpoint behind the Service `judge`.
fn start_judge(scene: &Scene<'_>, environment: Value) {
    let mut judge = manifests::deployment("judge", "v9", 1);
    judge["metadata"]["labels"] = json!({});
    judge["spec"]["template"]["spec"]["containers"][0]["env"] = environment;
    scene.kubectl("dev", "apply -f -").input(&manifests::list([judge, manifests::service("judge")])).ok();
    scene.kubectl("dev", "rollout status deploy/judge --timeout 90s").ok();
}

fn web(url: &str) -> Value {
    json!({"name": "report", "max": 1, "web": {"url": url, "jsonPath": "$.errors.percent"}})
}

fn checks_go_on_at_a_gate_and_in_a_pause(scene: Scene<'_>) {
    let mut own = web("http://{{ canary.service }}/report");
    own["name"] = "own".into();
    let mut plan = plan(json!([web("http://judge/report"), own]));
    plan["gates"] = json!({"confirmPromotion": {}});
    let mut scene = scene.start(&plan);
    for number in 1..=2 {
        start_judge(&scene, json!([]));
        scene.release(&format!("v{}", number + 1));
        scene.await_gate(number, "confirm-promotion");
        if number == 2 {
            scene.post("alice", number, "pause", "").is(200, "");
        }
        start_judge(&scene, json!([{"name": "ERROR_RATE", "value": "9"}]));
        assert_eq!(scene.await_phase(number, "Failed")["outcome"]["reason"], "CheckFailed");
    }
}

fn credentials_need_an_opted_in_secret(scene: Scene<'_>) {
    let mut check = web("http://judge.{{ namespace }}.svc/report");
    let mut scene = scene.start(&plan(json!([check])));
    start_judge(&scene, json!([{"name": "TOKEN", "value": "open-sesame"}]));
    scene.release("v2");
    scene.await_message(1, "401 Unauthorized");
    scene.kubectl("dev", "create secret generic key --from-literal token=open-sesame").ok();
    check["web"]["secretRef"] = json!({"name": "key"});
    scene.set_plan(&plan(json!([check])));
    scene.await_message(1, "no Secret key with the label rollgate.dev/readable=true");
    scene.kubectl("dev", "label secret key rollgate.dev/readable=true").ok();
    assert!(!scene.await_phase(1, "Succeeded").to_string().contains("open-sesame"));
}

fn a_plan_calls_only_where_it_may(scene: Scene<'_>) {
    let bystander = std::net::TcpListener::bind("10.3.0.1:0").unwrap();
    let address = bystander.local_addr().unwrap();
    bystander.set_nonblocking(true).unwrap();
    let mut scene = scene.start(&plan(json!([web(&format!("http://{address}/"))])));
    scene.kubectl("dev", "create service externalname alias --external-name 10.3.0.1").ok();
    scene.release("v2");
    scene.await_message(1, "10.3.0.1 may not be called");
    scene.set_plan(&plan(json!([web(&format!("http://alias:{}/", address.port()))])));
    scene.await_message(1, "Service alias does not select pods");

    let mut check = web("http://{{ service }}/report");
    check["web"]["secretRef"] = json!({"name": "key"});
    let mut shared = manifests::plan(&scene.namespace, &plan(json!([check])));
    shared["kind"] = "ClusterRolloutPlan".into();
    scene.kubectl("admin", "apply -f -").input(&shared).ok();
    scene.kubectl("oncall", &format!("label deploy/web --overwrite rollgate.dev/plan={}", scene.namespace)).ok();
    scene.await_message(1, "must have a URL without templates");
    assert!(bystander.accept().is_err());
    assert_eq!(scene.starts("v2"), 0);
}
