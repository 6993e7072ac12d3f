//! `cargo demo`: a good release and a bad one, under load, on a real control plane. `--keep` leaves it running.

mod bridge;

use std::{
    path::PathBuf,
    process::{Command, ExitCode},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use rollgate_lab::{
    Lab, PATIENCE,
    api::text,
    load::{self, Tally},
    sandbox::{self, Nodes, Sandbox},
    scene::Scene,
};
use serde_json::{Value, json};

fn main() -> Result<ExitCode> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let keep = arguments == ["--keep"];
    ensure!(keep || arguments.is_empty(), "usage: cargo demo [--keep]");
    let Some(sandbox) = Sandbox::current()? else {
        println!("Building Rollgate.");
        build()?;
        let succeeded =
            sandbox::enter(Nodes::Simulated, |directory| if keep { bridge::open_outside(directory) } else { Ok(()) })?;
        return Ok(if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    };
    println!("Starting etcd, Kubernetes, Traefik and two replicas of Rollgate.");
    let lab = Lab::start(sandbox, &executable()?)?;
    let scene = perform(&lab)?;
    if keep {
        bridge::open_inside(&scene)?;
        loop {
            std::thread::park();
        }
    }
    std::process::exit(0);
}

fn build() -> Result<()> {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // Build scripts watch the variables that `cargo run` has set, so half of the crates would be built again.
    let is_of_this_run = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_of_this_run)) {
        cargo.env_remove(name);
    }
    ensure!(cargo.args(["build", "--quiet", "--bin", "rollgate"]).status()?.success(), "the build failed");
    Ok(())
}

/// Cargo puts examples in a folder beside the binary.
fn executable() -> Result<PathBuf> {
    Ok(std::env::current_exe()?.ancestors().nth(2).unwrap_or(".".as_ref()).join("rollgate"))
}

fn perform(lab: &Lab) -> Result<Scene<'_>> {
    let plan = json!({
        "gates": {"confirmRollout": {}, "confirmPromotion": {}},
        "traffic": {"routes": [{"kind": "HTTPRoute"}], "drain": "2s"},
        "steps": [{"weight": 20, "duration": "3s"}, {"weight": 50, "duration": "3s"}],
        "analysis": {"interval": "2s", "checks": [{"name": "smoke", "probe": {"rate": 20, "minSuccessRate": 99}}]},
    });
    let mut scene = Scene::new(lab, "shop").replicas(5).start(&plan);
    let load = scene.load();
    println!(
        "\nThe Deployment web has 5 pods of v1, the label rollgate.dev/plan, and requests flowing through Traefik."
    );

    println!("\n$ kubectl apply   # v2, a good version");
    print!("{}", scene.release("v2").text);
    watch(&scene, 1, |status, _| status["waitingFor"] == "confirm-rollout")?;
    decide(&scene, 1, "confirm-rollout", "the diff looks right");
    watch(&scene, 1, |status, _| status["waitingFor"] == "confirm-promotion")?;
    decide(&scene, 1, "confirm-promotion", "no errors at 50%");
    watch(&scene, 1, |status, _| status["phase"] == "Succeeded")?;

    println!("\n$ kubectl apply   # v3, which answers half of its requests with an error");
    scene.edit("v3", &[("ERROR_RATE", "50")]);
    print!("{}", scene.apply().text);
    watch(&scene, 2, |status, _| status["waitingFor"] == "confirm-rollout")?;
    decide(&scene, 2, "confirm-rollout", "the diff looks right");
    watch(&scene, 2, |status, _| status["phase"] == "Failed")?;

    println!("\n$ rollgate history deploy/web\n{}", scene.rollgate("dev", "history deploy/web").ok().text);
    let tally = load.so_far();
    println!("Summary\n  Requests in the steady load: {}", tally.total());
    println!("  Lost in promotion or rollback: {}", tally.failures.len());
    println!("  Answered with an error by v3 itself: {}", tally.errors.values().sum::<u32>());
    println!("  Pod starts: {} of v2, for 5 replicas, and {} of v3", scene.starts("v2"), scene.starts("v3"));
    ensure!(tally.failures.is_empty(), "requests failed: {:?}", tally.failures);
    Ok(scene)
}

fn decide(scene: &Scene<'_>, number: u32, action: &str, reason: &str) {
    let reply = scene.post("alice", number, action, &json!({"reason": reason}).to_string());
    println!("alice: POST /api/v1/namespaces/shop/revisions/web-{number}/{action} -> {}", reply.is(200, "").code);
}

/// Prints a line whenever the status or the measured split changes, until `is_there`.
fn watch(scene: &Scene<'_>, number: u32, is_there: impl Fn(&Value, &Tally) -> bool) -> Result<()> {
    let (began, mut shown) = (Instant::now(), (String::new(), 0));
    loop {
        ensure!(began.elapsed() < PATIENCE, "the demo is stuck at: {}", shown.0);
        let (tally, status) = (load::sample(&scene.host(), 100), scene.status(number));
        ensure!(tally.failures.is_empty(), "requests failed: {:?}", tally.failures);
        let (phase, weight, message) = (text(&status["phase"]), status["weight"].to_string(), text(&status["message"]));
        let share = tally.share(&format!("v{}", number + 1));
        if !status.is_null() && (message != shown.0 || share.abs_diff(shown.1) > 8) {
            let split: Vec<String> =
                tally.versions.keys().map(|version| format!("{version} {:>3}%", tally.share(version))).collect();
            println!("  {phase:<12} weight {weight:>3}%   measured {:<17} {message}", split.join("  "));
            shown = (message.to_owned(), share);
        }
        if is_there(&status, &tally) {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(300));
    }
}
