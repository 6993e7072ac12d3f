//! How often the check of logs fails one half of a real program's log against the other.

use std::{
    collections::BTreeSet,
    fs,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use fastrand::Rng;
use http::Method;
use jiff::Timestamp;
use rollgate::{
    logs::{self, Excerpt, Sample},
    model::{analysis::Verdict, logs::Logs, span::Span},
};
use rollgate_lab::{api::path, manifests, scene::Scene};
use serde_json::{Value, json};

use crate::{Bench, table};

const PROGRAMS: [&str; 4] = ["etcd", "kube-apiserver", "kube-controller-manager", "traefik"];
const INTERVAL: Span = Span::seconds(30);

type Line = (Timestamp, String);

pub fn run(bench: &Bench) {
    let (began, is_over, trials) = (Timestamp::now(), AtomicBool::new(false), bench.size(1000, 1));
    let logs = std::thread::scope(|threads| {
        let followers = PROGRAMS.map(|program| threads.spawn(|| follow(bench, program, &is_over)));
        let result = threads.spawn(|| churn(bench, Duration::from_secs(bench.size(240, 2) as u64))).join();
        is_over.store(true, Relaxed);
        result.unwrap();
        followers.map(|it| it.join().unwrap())
    });
    let seconds = Span::between(began, Timestamp::now()).duration().as_secs();
    let (at, rng) = (|second| Span::seconds(second).after(began), &mut Rng::with_seed(1));
    for (program, lines) in PROGRAMS.iter().zip(&logs) {
        let sample = |(from, until): (u64, u64), is_own: &dyn Fn(u64) -> bool| {
            let is_taken = |second| (from..until).contains(&second) && is_own(second);
            let own = lines.iter().filter(|(time, _)| is_taken(Span::between(began, *time).duration().as_secs()));
            // It gives the sample a start, and a program that logs only errors something to judge.
            let text =
                own.fold(format!("{} start\n", at(from)), |text, (time, line)| text + &format!("{time} {line}\n"));
            [Sample::read(&text, Excerpt::Whole, (at(from), at(until)), &Logs::default().ignored().unwrap())]
        };
        let judge = |canary: &[Sample], stable: &[Sample], end| {
            logs::judge(&Logs::default(), canary, &logs::learn(stable, canary, INTERVAL), (INTERVAL, at(end)))
        };
        let (mut alarms, mut patterns) = ([0, 0], BTreeSet::new());
        for _ in 0..trials {
            let coins: Vec<bool> = (0..seconds).map(|_| rng.bool()).collect();
            let [one, other] = [true, false].map(|side| sample((0, seconds), &|second| coins[second as usize] == side));
            let half = rng.u64(seconds / 8..=seconds / 2);
            let cut = rng.u64(half..=seconds - half);
            let [earlier, later] = [(cut - half, cut), (cut, cut + half)].map(|part| sample(part, &|_| true));
            for (count, found) in
                alarms.iter_mut().zip([judge(&one, &other, seconds), judge(&later, &earlier, cut + half)])
            {
                if found.result == Verdict::Failed {
                    *count += 1;
                    patterns.extend(found.message.split_once(": ").map(|(_, pattern)| pattern.to_owned()));
                }
            }
        }
        let errors = judge(&sample((0, seconds), &|_| true), &[], seconds).new_lines;
        let what = format!(
            "False alarms of {program}, with {errors} errors in {} lines: side by side, and in a row",
            lines.len()
        );
        table::plain(&what, &format!("{} and {} of {trials}", alarms[0], alarms[1]));
        patterns.iter().for_each(|pattern| table::plain("An error that raised them", pattern));
    }
}

/// Stamps each line as a kubelet does. Those of the start all get the first moment.
fn follow(bench: &Bench, program: &str, is_over: &AtomicBool) -> Vec<Line> {
    let (file, mut lines, mut read) = (bench.lab.sandbox.directory.join(format!("{program}.log")), Vec::new(), 0);
    while !is_over.load(Relaxed) {
        let (bytes, now) = (fs::read(&file).unwrap(), Timestamp::now());
        let end = bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
        lines.extend(String::from_utf8_lossy(&bytes[read..end]).lines().map(|line| (now, line.to_owned())));
        read = end;
        std::thread::sleep(Duration::from_millis(200));
    }
    lines
}

/// What a busy cluster meets: namespaces that come and go, releases, routes that lead nowhere, and a webhook that is down.
fn churn(bench: &Bench, length: Duration) {
    let (api, rng, began) = (&bench.lab.api, &mut Rng::with_seed(1), Instant::now());
    let rule =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["limitranges"], "operations": ["CREATE"]});
    let webhook = json!({"name": "down.example.com", "rules": [rule], "clientConfig": {"url": "https://127.0.0.1:1"},
                         "failurePolicy": "Ignore", "sideEffects": "None", "admissionReviewVersions": ["v1"]});
    let configuration = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
                               "metadata": {"name": "down"}, "webhooks": [webhook]});
    bench.lab.kubectl("admin", "apply -f -").input(&configuration).ok();
    let mut scenes: Vec<Scene<'_>> = Vec::new();
    for number in (0..).take_while(|_| began.elapsed() < length) {
        if scenes.len() < 6 {
            let scene = Scene::new(&bench.lab, &format!("churn-{number}")).replicas(2);
            scene.set_plan(
                &json!({"traffic": {"routes": [{"kind": "HTTPRoute"}], "drain": "1s"}, "steps": [{"weight": 50}]}),
            );
            scene.kubectl("dev", "apply -f -").input(&scene.application()).ok();
            scenes.push(scene);
            continue;
        }
        let index = rng.usize(..scenes.len());
        let scene = &mut scenes[index];
        let remove =
            |namespace: &str, resource: &str| drop(api.send(Method::DELETE, &path(namespace, resource), &Value::Null));
        let apply = |scene: &Scene<'_>, object: Value| drop(scene.kubectl("admin", "apply -f -").input(&object).run());
        match rng.u8(..10) {
            0 => remove("", &format!("namespaces/{}", scenes.swap_remove(index).namespace)),
            1 => remove(&scene.namespace, "services/web"),
            2 => apply(scene, manifests::service("web")),
            3 => apply(
                scene,
                json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": format!("l{number}")}}),
            ),
            4 => {
                let spec = json!({"weighted": {"services": [{"name": "gone", "port": 80}]}});
                apply(
                    scene,
                    json!({"apiVersion": "traefik.io/v1alpha1", "kind": "TraefikService", "metadata": {"name": "old"}, "spec": spec}),
                )
            }
            _ => drop(scene.release(&format!("v{number}"))),
        }
        std::thread::sleep(Duration::from_millis(rng.u64(..2000)));
    }
    bench.lab.kubectl("admin", "delete -f -").input(&configuration).ok();
    scenes.iter().for_each(Scene::clear);
}
