//! Drives the built executable in the lab. Most tests share one cluster, and each has a namespace.

mod after;
mod alerts;
mod amazon;
mod api;
mod audit;
mod availability;
mod bake;
mod blockers;
mod bridges;
mod callbacks;
mod calls;
mod capacity;
mod certificates;
mod chart;
mod checks;
mod commands;
mod comparisons;
mod config;
mod costs;
mod daemon_sets;
mod dashboard;
mod evidence;
mod exclusion;
mod failures;
mod flagger;
mod freezes;
mod gateways;
mod gitops;
mod holding;
mod hooks;
mod ingresses;
mod interruptions;
mod isolation;
mod issuers;
mod manual;
mod meshes;
mod migration;
mod mixed;
mod model;
mod monitors;
mod obstacles;
mod pages;
mod parity;
mod pipelines;
mod pod_hook;
mod proxies;
mod queue;
mod quick;
mod real_node;
mod records;
mod rollout;
mod routers;
mod scaling;
mod schedule;
mod sign_in;
mod single_sign_on;
mod stateful_sets;
mod strategies;
mod together;
mod traffic;
mod trust;
mod tutorial;
mod twins;
mod upgrade;
mod views;

use std::{
    path::Path,
    process::ExitCode,
    sync::{Arc, OnceLock},
};

use anyhow::Result;
use libtest_mimic::{Arguments, Trial};
use rollgate_lab::{
    Lab, alertmanager, browser, neighbour, provider,
    sandbox::{self, Nodes, Sandbox},
    scene::Scene,
};
use serde_json::{Value, json};

const PROVIDER: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/oidc-provider");

#[derive(Clone, Copy, Debug, PartialEq)]
enum Needs {
    Namespace,
    /// A namespace, and Chromium.
    Browser,
    /// It disturbs Rollgate or the control plane, so it runs alone.
    Cluster,
    RealNode,
}

impl Needs {
    const ALL: [Self; 4] = [Self::Namespace, Self::Browser, Self::Cluster, Self::RealNode];
}

struct Test {
    name: &'static str,
    needs: Needs,
    run: fn(Scene<'_>),
}

impl Test {
    fn short_name(&self) -> &'static str {
        self.name.trim_start_matches("cluster::")
    }

    fn needs_provider(&self) -> bool {
        ["single_sign_on::", "issuers::"].iter().any(|module| self.short_name().starts_with(module))
    }

    /// A program that it needs, and that is not installed.
    fn lacks(&self) -> Option<&'static str> {
        let needs_browser = self.needs == Needs::Browser || self.short_name().starts_with("single_sign_on::");
        match () {
            () if needs_browser && browser::program().is_none() => Some("Chromium"),
            () if self.needs_provider() && !provider::can_run() => Some("Node.js and npm"),
            () if self.short_name().contains("alertmanager") && alertmanager::program().is_none() => {
                Some("Alertmanager")
            }
            () => None,
        }
    }

    fn is_quick(&self) -> bool {
        quick::TESTS.contains(&self.short_name())
    }
}

macro_rules! tests {
    ($needs:ident: $($test:ident),+ $(,)?) => {
        pub const TESTS: &[crate::Test] =
            &[$(crate::Test { name: concat!(module_path!(), "::", stringify!($test)), needs: crate::Needs::$needs, run: $test }),+];
    };
}
use tests;

const MODULES: &[&[Test]] = &[
    parity::TESTS,
    rollout::TESTS,
    tutorial::TESTS,
    mixed::TESTS,
    holding::TESTS,
    api::TESTS,
    commands::TESTS,
    views::TESTS,
    gitops::TESTS,
    migration::TESTS,
    dashboard::TESTS,
    single_sign_on::TESTS,
    pipelines::TESTS,
    pages::TESTS,
    issuers::TESTS,
    audit::TESTS,
    trust::TESTS,
    interruptions::TESTS,
    scaling::TESTS,
    failures::TESTS,
    obstacles::TESTS,
    evidence::TESTS,
    traffic::TESTS,
    bridges::TESTS,
    strategies::TESTS,
    capacity::TESTS,
    routers::TESTS,
    gateways::TESTS,
    ingresses::TESTS,
    meshes::TESTS,
    monitors::TESTS,
    together::TESTS,
    schedule::TESTS,
    blockers::TESTS,
    after::TESTS,
    bake::TESTS,
    records::TESTS,
    checks::TESTS,
    calls::TESTS,
    sign_in::TESTS,
    amazon::TESTS,
    proxies::TESTS,
    comparisons::TESTS,
    hooks::TESTS,
    callbacks::TESTS,
    alerts::TESTS,
    flagger::TESTS,
    daemon_sets::TESTS,
    stateful_sets::TESTS,
    stateful_sets::opting_in::TESTS,
    stateful_sets::outage::TESTS,
    config::TESTS,
    model::TESTS,
    chart::TESTS,
    availability::TESTS,
    isolation::TESTS,
    costs::TESTS,
    exclusion::TESTS,
    upgrade::TESTS,
    queue::TESTS,
    freezes::TESTS,
    after::abroad::TESTS,
    certificates::TESTS,
    pod_hook::TESTS,
    real_node::TESTS,
    real_node::logs::TESTS,
    real_node::etcd::TESTS,
    real_node::argo_cd::TESTS,
];

/// Both gates, and these steps on the route.
fn gated(steps: Value) -> Value {
    let mut plan = ungated(steps);
    plan["gates"] = json!({"confirmRollout": {}, "confirmPromotion": {}});
    plan
}

fn ungated(steps: Value) -> Value {
    json!({"traffic": {"routes": [{"kind": "HTTPRoute"}], "drain": "2s"}, "steps": steps})
}

/// The spec of a plan in `examples/strategies`, with its times cut short.
fn example(name: &str) -> Value {
    fn hurry(value: &mut Value) {
        value.as_array_mut().into_iter().flatten().for_each(hurry);
        for (key, value) in value.as_object_mut().into_iter().flatten() {
            if key == "duration" || key == "interval" { *value = "2s".into() } else { hurry(value) }
        }
    }
    let text =
        std::fs::read_to_string(rollgate_lab::project().join(format!("examples/strategies/{name}.yaml"))).unwrap();
    let mut spec = serde_saphyr::from_str::<Value>(&text).unwrap()["spec"].take();
    hurry(&mut spec);
    spec["traffic"]["drain"] = "2s".into();
    spec
}

/// An application whose revision 1, of v2, waits for its promotion with half of the traffic.
fn halfway(scene: Scene<'_>) -> Scene<'_> {
    let mut scene = scene.start(&gated(json!([{"weight": 50}])));
    scene.release("v2");
    scene.approve(1, "confirm-rollout");
    scene.await_gate(1, "confirm-promotion");
    scene
}

/// An application whose promotion of v2 has begun, and is stuck because the quota `new` allows one pod of v2.
fn mid_promotion(scene: Scene<'_>) -> Scene<'_> {
    let mut scene = scene.start(&gated(json!([{"replicas": 1, "weight": 25}])));
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "new"}, "spec": {"hard": {"pods": "1"},
        "scopeSelector": {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "Exists"}]}}});
    scene.kubectl("admin", "apply -f -").input(&quota).ok();
    scene.workload["spec"]["template"]["spec"]["priorityClassName"] = "system-cluster-critical".into();
    scene.release("v2");
    scene.workload["spec"]["template"]["spec"].as_object_mut().unwrap().remove("priorityClassName");
    scene.approve(1, "confirm-rollout");
    scene.approve(1, "confirm-promotion");
    assert_eq!(scene.await_message(1, "exceeded quota")["phase"], "Promoting");
    scene
}

fn may_skip() -> bool {
    std::env::var_os("ROLLGATE_LAB_REQUIRE_ALL").is_none()
}

fn skips_quick() -> bool {
    std::env::var_os("ROLLGATE_LAB_SKIP_QUICK").is_some()
}

/// A test that is not among the quick ones counts as ignored, unless the command line names tests.
fn trials(needs: &[Needs], lab: &Arc<OnceLock<Lab>>, arguments: &Arguments) -> Vec<Trial> {
    let can_run = |test: &Test| (test.lacks().is_none() || !may_skip()) && !(skips_quick() && test.is_quick());
    let tests =
        MODULES.iter().copied().flatten().enumerate().filter(|(_, it)| needs.contains(&it.needs) && can_run(it));
    let trial = |(index, test): (usize, &'static Test)| {
        let (name, lab) = (test.short_name(), lab.clone());
        Trial::test(name, move || {
            let lab = lab.get().expect("the lab runs");
            if test.needs == Needs::Cluster {
                lab.server.restore();
                lab.renew_router().unwrap();
            }
            let words: String =
                name.rsplit(':').next().unwrap_or_default().replace('_', "-").chars().take(30).collect();
            let scene = Scene::new(lab, &format!("{words}-{index}"));
            (test.run)(scene.clone());
            scene.clear();
            Ok(())
        })
        .with_ignored_flag(arguments.filter.is_none() && !test.is_quick())
    };
    tests.map(trial).collect()
}

/// These take a moment and need no lab, so they count among the quick ones.
fn trials_without_lab() -> Vec<Trial> {
    let trial = |&(name, run): &(&str, fn())| {
        Trial::test(name, move || {
            run();
            Ok(())
        })
    };
    manual::TESTS.iter().filter(|_| !skips_quick()).map(trial).collect()
}

fn main() -> Result<ExitCode> {
    let inside = Sandbox::current()?;
    let (mut arguments, lab) = (Arguments::from_args(), Arc::new(OnceLock::new()));
    let unknown =
        quick::TESTS.iter().find(|name| MODULES.iter().copied().flatten().all(|it| it.short_name() != **name));
    anyhow::ensure!(unknown.is_none(), "quick.rs names {unknown:?}, which is no test");
    if arguments.list {
        let all = trials_without_lab().into_iter().chain(trials(&Needs::ALL, &lab, &arguments)).collect();
        return Ok(libtest_mimic::run(&arguments, all).exit_code());
    }
    let filter = arguments.clone();
    let runs = |trial: &Trial| !filter.is_filtered_out(trial) && !filter.is_ignored(trial);
    let is_chosen = |needs: Needs| trials(&[needs], &lab, &filter).iter().any(runs);
    if let Some(sandbox) = inside {
        if neighbour::is_one(&sandbox) {
            return neighbour::serve(&Lab::start(sandbox, Path::new(env!("CARGO_BIN_EXE_rollgate")))?)
                .map(|()| ExitCode::SUCCESS);
        }
        let (chosen, mut passed) = (std::fs::read_to_string(sandbox.directory.join("groups"))?, true);
        drop(lab.set(Lab::start(sandbox, Path::new(env!("CARGO_BIN_EXE_rollgate")))?));
        for needs in Needs::ALL.into_iter().filter(|needs| chosen.contains(&format!("{needs:?}"))) {
            // Tests mostly wait, so more of them run than there are cores.
            arguments.test_threads =
                if needs == Needs::Namespace { arguments.test_threads.or(Some(5)) } else { Some(1) };
            passed &= !libtest_mimic::run(&arguments, trials(&[needs], &lab, &arguments)).has_failed();
        }
        std::process::exit((!passed).into());
    }
    if trials(&Needs::ALL, &lab, &filter).iter().any(|trial| runs(trial) && trial.name().starts_with("amazon::")) {
        rollgate_lab::moto::install(Path::new(amazon::MOTO))?;
    }
    let chosen: Vec<Trial> = trials(&Needs::ALL, &lab, &filter).into_iter().filter(runs).collect();
    let is_among_chosen = |test: &Test| chosen.iter().any(|trial| trial.name() == test.short_name());
    if MODULES.iter().copied().flatten().any(|test| test.needs_provider() && is_among_chosen(test)) {
        provider::install(Path::new(PROVIDER))?;
    }
    let without_lab = trials_without_lab();
    let manual_passed = !without_lab.iter().any(runs) || !libtest_mimic::run(&arguments, without_lab).has_failed();
    let run = |nodes: Nodes, groups: &[Needs]| {
        let groups: Vec<&Needs> = groups.iter().filter(|needs| is_chosen(**needs)).collect();
        match sandbox::real_node_obstacle().filter(|_| nodes == Nodes::Real) {
            _ if groups.is_empty() => Ok(true),
            None => sandbox::enter(nodes, |directory| {
                if groups.contains(&&Needs::Cluster) {
                    rollgate_lab::audit_rollgate(directory)?;
                }
                Ok(std::fs::write(directory.join("groups"), format!("{groups:?}"))?)
            }),
            Some(obstacle) => {
                println!("\nskipped the tests on a real node: {obstacle}");
                Ok(may_skip())
            }
        }
    };
    // Those that must run alone get labs of their own, beside the shared one.
    let passed = std::thread::scope(|threads| {
        let alone = threads
            .spawn(|| anyhow::Ok(run(Nodes::Simulated, &[Needs::Cluster])? & run(Nodes::Real, &[Needs::RealNode])?));
        anyhow::Ok(run(Nodes::Simulated, &[Needs::Namespace, Needs::Browser])? & alone.join().unwrap()?)
    })?;
    for test in MODULES.iter().copied().flatten().filter(|_| may_skip()) {
        test.lacks().inspect(|program| println!("skipped {}: it needs {program}", test.short_name()));
    }
    if filter.filter.is_none() && !filter.include_ignored && !filter.ignored {
        println!("These were the main paths. `cargo test-all` runs every test.");
    }
    Ok(if passed && manual_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
