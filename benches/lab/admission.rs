//! What admission costs: through the API server, and by itself.

use std::{
    io::{BufRead, BufReader, Read, Write},
    time::{Duration, Instant},
};

use http::Method;
use rollgate_lab::{
    api::path,
    server::{NAMESPACE, address},
    wire,
};
use serde_json::{Value, json};

use crate::{
    Bench,
    cluster::{self, Watch, change, create, deployment, send, send_all},
    table::{self, Samples},
    usage, webhook,
};

/// The controllers' answer to one update must not be in the time of the next.
const PACE: Duration = Duration::from_millis(60);

/// It is stored as about 6 KB of JSON.
fn typical(name: &str, plan: Option<&str>) -> Value {
    let mut object = deployment(name, plan, 0);
    let container = &mut object["spec"]["template"]["spec"]["containers"][0];
    let setting =
        |index| json!({"name": format!("SHOP_SETTING_{index}"), "value": format!("https://part-{index}.shop.test")});
    container["env"] = (0..18).map(setting).collect();
    container["resources"] = json!({"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}});
    container["livenessProbe"] = container["readinessProbe"].clone();
    object
}

/// Each part of a gated update, with the histogram that times it and a text that picks its series.
const PARTS: [[&str; 3]; 5] = [
    [
        "all mutating webhooks, with their conditions and patches",
        "apiserver_admission_controller_admission_duration_seconds",
        r#"name="MutatingAdmissionWebhook",operation="UPDATE",rejected="false",type="admit""#,
    ],
    ["match conditions", "apiserver_admission_match_condition_evaluation_seconds", "rollgate"],
    ["calls to Rollgate", "apiserver_admission_webhook_admission_duration_seconds", "rollgate.dev"],
    ["Rollgate's handler", "rollgate_admission_duration_seconds", ""],
    [
        "admission policies",
        "apiserver_admission_controller_admission_duration_seconds",
        r#"name="ValidatingAdmissionPolicy",operation="UPDATE""#,
    ],
];

/// The milliseconds that each of [`PARTS`] has taken so far.
fn spent(bench: &Bench) -> [f64; 5] {
    let all = usage::api_server_metrics(bench) + &bench.lab.server.health(1, "/metrics").unwrap().body;
    PARTS.map(|[_, name, series]| usage::sum(&all, &format!("{name}_sum"), &[series]) * 1000.0)
}

/// A replica takes a Lease that stays unchanged.
fn keep_lease(bench: &Bench, beat: usize) {
    bench.lab.api.patch(NAMESPACE, "leases/rollgate", &json!({"spec": {"leaseTransitions": beat}})).unwrap();
}

/// By dry runs, so that no controller's answer is in the API server's figures.
fn profile(bench: &Bench, count: usize) {
    let (method, place, patch) = change("update", "gated-0", 2);
    let (before, mut total) = (spent(bench), Samples::default());
    for index in 0..count {
        if index % 50 == 0 {
            keep_lease(bench, count + index);
        }
        total.time(|| send(&bench.lab.api, (method.clone(), format!("{place}?dryRun=All"), patch.clone())));
        std::thread::sleep(PACE);
    }
    let mean = |sum: f64| format!("{:.2} ms", sum / count as f64);
    table::plain("A dry run of a gated update, mean", &mean(total.0.iter().sum()));
    for ([part, ..], (before, after)) in PARTS.iter().zip(before.into_iter().zip(spent(bench))) {
        table::plain(&format!("Of that, {part}"), &mean(after - before));
    }
}

pub fn update(bench: &Bench) {
    let (api, count) = (&bench.lab.api, bench.size(300, 3));
    let rule =
        json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["UPDATE"]});
    let entry = |arm: &str| json!({"rules": [rule], "objectSelector": {"matchLabels": {"arm": arm}}});
    webhook::register(&bench.lab, "allow", entry("allowed"), async || true);

    send_all(
        api,
        [cluster::namespace("update"), cluster::cluster_plan("update", &json!({"gates": {"confirmRollout": {}}}))],
    );
    // Rollgate's webhooks and policies leave its own namespace out, so the baselines are there.
    let arms = [("update", "gated"), (NAMESPACE, "allowed"), (NAMESPACE, "bare"), (NAMESPACE, "paused")];
    let mut samples = arms.map(|_| Samples::default());
    let changes = Watch::start(api, "", "deployments?labelSelector=arm");
    for index in 0..count {
        for (namespace, arm) in arms {
            let mut object = typical(&format!("{arm}-{index}"), Some("update"));
            object["metadata"]["labels"]["arm"] = arm.into();
            send(api, create(namespace, "deployments", object));
        }
    }
    changes.until_many(arms.len() * count, cluster::is_rolled_out);
    webhook::register_pausing(&bench.lab, entry("paused"));
    // With the worker at work on the same two cores, every arm would measure that.
    let (server, lease) =
        (&bench.lab.server, json!({"spec": {"holderIdentity": "bench", "leaseDurationSeconds": 3600}}));
    server.stop_all();
    api.patch(NAMESPACE, "leases/rollgate", &lease).unwrap();
    server.start(1, &[]);
    server.await_admission();
    profile(bench, count);
    for index in 0..count {
        for arm in (0..arms.len()).map(|turn| (turn + index) % arms.len()) {
            let request = change(arms[arm].0, &format!("{}-{index}", arms[arm].1), 2);
            assert_eq!(samples[arm].time(|| send(api, request))["spec"]["paused"] == true, arm == 0 || arm == 3);
            std::thread::sleep(PACE);
            keep_lease(bench, index);
        }
    }
    assert!(!server.is_leading(1), "the worker ran, and is in every figure");
    server.restore();
    for (baseline, name) in [(1, "a webhook that allows everything"), (2, "no webhook")] {
        table::medians(&format!("A gated update, against {name}"), "ms", &samples[0], &samples[baseline]);
        table::tails("The same", &samples[0], &samples[baseline]);
    }
    table::medians(
        "A webhook that only pauses, with one condition and one policy, against allowing everything",
        "ms",
        &samples[3],
        &samples[1],
    );
}

/// The request for a new image on a stored Deployment, and that object's size.
pub fn request(bench: &Bench, namespace: &str) -> (Vec<u8>, usize) {
    let api = &bench.lab.api;
    send(api, cluster::namespace(namespace));
    send(api, create(namespace, "deployments", typical("web", Some("careful"))));
    Watch::start(api, namespace, "deployments").until(cluster::is_rolled_out);
    let old = send(api, (Method::GET, path(namespace, "deployments/web"), Value::Null));
    let mut new = old.clone();
    new["spec"]["template"]["spec"]["containers"][0]["image"] = "app:v2".into();
    let request =
        json!({"uid": "1", "namespace": namespace, "userInfo": {"username": "dev"}, "object": new, "oldObject": old});
    let body = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string();
    let head = format!("POST /admit/workload HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n", body.len());
    ((head + &body).into_bytes(), old.to_string().len())
}

/// Sends a request on a connection that stays open, and checks that it is allowed.
pub fn ask(stream: &mut BufReader<impl Read + Write>, request: &[u8]) {
    stream.get_mut().write_all(request).unwrap();
    let head = stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    let length = head.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).last().unwrap();
    let mut body = String::new();
    stream.take(length).read_to_string(&mut body).unwrap();
    assert!(body.contains(r#""allowed":true"#), "{body}");
}

pub fn review(bench: &Bench) {
    let (server, (request, size)) = (&bench.lab.server, request(bench, "review"));
    let (constant, certificate) = webhook::spawn_constant(&bench.lab);
    let arms = [
        (address(1, 8443), server.authorities(), server.process_id(1)),
        (webhook::CONSTANT.into(), certificate, constant.id()),
    ];
    let (mut rates, length) =
        ([Samples::default(), Samples::default()], Duration::from_millis(bench.size(2000, 50) as u64));
    for _ in 0..bench.size(7, 1) {
        for ((address, authorities, process), rates) in arms.iter().zip(&mut rates) {
            let (began, used) = (Instant::now(), usage::cpu_seconds(*process));
            let client = || {
                let mut stream = BufReader::new(wire::connect_tls(address, authorities).unwrap());
                std::iter::repeat_with(|| ask(&mut stream, &request)).take_while(|()| began.elapsed() < length).count()
                    + 1
            };
            let sent: usize =
                std::thread::scope(|threads| [(); 4].map(|()| threads.spawn(client)).map(|it| it.join().unwrap()))
                    .iter()
                    .sum();
            rates.0.push(sent as f64 / (usage::cpu_seconds(*process) - used));
        }
    }
    let what = format!("Reviews of a {:.1} KB Deployment over TLS, against a constant answer", size as f64 / 1000.0);
    table::medians(&what, "a CPU second", &rates[0], &rates[1]);
}
