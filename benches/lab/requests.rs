//! What one rollout asks of the API server: Rollgate's own requests, and the admission of everybody's writes.

use std::collections::BTreeMap;

use rollgate_lab::{scene::Scene, until};
use serde_json::{Value, json};

use crate::{
    Bench, audit, cluster,
    table::{self, Samples},
    usage,
};

/// Each count, with the API server's metric and the texts that pick its series.
const COUNTS: [(&str, &str, &[&str]); 4] = [
    ("Writes of Deployments and ReplicaSets", "apiserver_request_total", &[r#"group="apps""#, r#"verb="P"#]),
    ("Calls of Rollgate's webhooks", "apiserver_admission_webhook_request_total", &["rollgate.dev"]),
    ("Conditions of its webhooks evaluated", CONDITIONS, &["rollgate", r#"kind="webhook""#]),
    ("Conditions of its policies evaluated", CONDITIONS, &["rollgate", r#"kind="policy""#]),
];
const CONDITIONS: &str = "apiserver_admission_match_condition_evaluation_seconds_count";

pub fn three_steps(drain: &str) -> Value {
    let steps = json!([{"weight": 20}, {"weight": 50}, {"weight": 80}]);
    json!({"traffic": {"routes": [{"kind": "HTTPRoute"}], "drain": drain}, "steps": steps})
}

fn count<T>(bench: &Bench, samples: &mut [Samples; 4], work: impl FnOnce() -> T) -> T {
    let read = || {
        let metrics = usage::api_server_metrics(bench);
        COUNTS.map(|(_, name, series)| usage::sum(&metrics, name, series))
    };
    let (before, result) = (read(), work());
    samples.iter_mut().zip(read()).zip(before).for_each(|((samples, after), before)| samples.0.push(after - before));
    result
}

pub fn run(bench: &Bench) {
    let (routed, plain) = (three_steps("2s"), json!({"steps": [{"weight": 50}]}));
    let three = "three steps on an HTTPRoute";
    let shapes = [("one step with no router", &plain, 2), (three, &routed, 10), (three, &routed, 100)];
    for (shape, plan, replicas) in shapes.into_iter().take(bench.size(3, 2)) {
        let mut scene = Scene::new(&bench.lab, &format!("writes-{replicas}")).replicas(replicas).start(plan);
        let mut native = Scene::new(&bench.lab, &format!("native-{replicas}")).replicas(replicas);
        native.workload["metadata"]["labels"].take();
        let mut native = native.start(plan);
        let (mut requests, mut calls, mut admission) = (Samples::default(), Vec::new(), <[[Samples; 4]; 2]>::default());
        for number in 1..=bench.size(7, 1) as u32 {
            let version = format!("v{}", number + 1);
            let roll_out = || _ = (scene.release(&version), scene.await_phase(number, "Succeeded"));
            calls = count(bench, &mut admission[0], || audit::during(bench, roll_out));
            requests.0.push(calls.len() as f64);
            count(bench, &mut admission[1], || {
                native.release(&version);
                until("the rolling update", || cluster::is_rolled_out(&native.get("deployments/web")));
            });
        }
        table::plain(&format!("All requests of {shape}, with {replicas} replicas"), &requests.spread("requests"));
        table::plain("Those of the first, which starts any shared watch", &requests.0[0].to_string());
        let mut kinds = BTreeMap::<String, BTreeMap<String, u32>>::new();
        calls.into_iter().for_each(|call| *kinds.entry(call.verb).or_default().entry(call.resource).or_default() += 1);
        for (verb, resources) in kinds {
            let parts: Vec<String> = resources.iter().map(|(resource, count)| format!("{count} {resource}")).collect();
            table::plain(&format!("The last one's {verb}"), &parts.join(", "));
        }
        for (index, (what, ..)) in COUNTS.iter().enumerate() {
            table::medians(
                &format!("{what}, against a rolling update"),
                "",
                &admission[0][index],
                &admission[1][index],
            );
        }
    }
}
