//! The canary's logs, from a real kubelet.

use rollgate_lab::{api::text, scene::Scene, until};
use serde_json::json;

use super::{install, install_with};

crate::tests!(RealNode: a_crashed_canarys_log_outlives_it, new_errors_fail_a_canary_and_a_bake);

fn a_crashed_canarys_log_outlives_it(scene: Scene<'_>) {
    let mut scene = scene.replicas(1);
    install(scene.lab, "lab");
    scene.set_plan(&json!({"steps": [{"replicas": 1}]}));
    scene.apply();
    scene.rollgate("dev", "wait deploy/web --timeout 90s").ok();
    scene.rollgate("dev", "logs deploy/web").refused("has no revision");
    *scene.container() = json!({"name": "app", "image": "rollgate:lab", "args": ["hunter2"], "readinessProbe": {"tcpSocket": {"port": 1}}});
    scene.apply();
    let secret = "unrecognized subcommand";
    until("the live log", || {
        let ran = scene.rollgate("dev", "logs deploy/web").run();
        ran.stdout.contains(secret) && !ran.text.contains("are gone")
    });
    let status = scene.await_phase(1, "Failed");
    until("the pod to go", || scene.list("pods").len() == 1);
    scene.rollgate("dev", "logs deploy/web").ok().says(secret).says("Container app of pod web-");
    assert_eq!(scene.rollgate("dev", "logs deploy/web --revision 1 --tail 1").ok().stdout.lines().count(), 1);

    // An approver may not read pods' logs.
    assert!(!status.to_string().contains(secret));
    scene.rollgate("alice", "logs deploy/web").refused("rollgate-log-reader");
    scene.kubectl("alice", "get rolloutlogs").refused("forbidden");
    scene.kubectl("admin", "delete rolloutrevision web-1").ok();
    until("the log to go with its revision", || scene.kubectl("dev", "get rolloutlog web-1").run().code != 0);
}

fn new_errors_fail_a_canary_and_a_bake(scene: Scene<'_>) {
    const USUAL: &str = "level=info msg=\"took job #\"\nlevel=error msg=\"job # has no owner\"";
    let plan = |checks: &[&str], bake: &str| {
        let analysis = json!({"interval": "2s", "checks": [{"name": "new-errors", "logs": {"ignore": ["flaky"]}}]});
        json!({"steps": [{"replicas": 1, "checks": checks}], "analysis": analysis, "bake": {"duration": bake}})
    };
    // A queue worker, with no port and no Service.
    let mut scene = scene.replicas(1);
    *scene.container() = json!({"name": "app"});
    install(scene.lab, "lab");
    scene.set_plan(&plan(&["new-errors"], "2s"));
    scene.edit("v1", &[("LOG", USUAL)]);
    scene.apply();
    scene.rollgate("dev", "wait deploy/web --timeout 90s").ok();
    scene.rollgate("admin", "doctor deploy/web").refused("check new-errors: Rollgate may not judge logs");

    scene.edit("v2", &[("LOG", &format!("{USUAL}\nWARN a new feature\nERROR the flaky thing"))]);
    scene.apply();
    scene.await_message(1, "add it to the chart's logs.namespaces");
    install_with(scene.lab, "restricted", &format!("image.tag=lab,logs.namespaces={{{}}}", scene.namespace));
    let status = scene.await_phase(1, "Succeeded");
    assert!(text(&status["checks"][0]["message"]).contains("no error that stable lacks"), "{status:#}");

    scene.edit(
        "v3",
        &[("LOG", USUAL), ("ERROR_LOG", r#"{"level":"error","msg":"login # failed with password swordfish"}"#)],
    );
    scene.apply();
    let status = scene.await_phase(2, "Failed");
    assert!(text(&status["message"]).contains("login <*> failed with password <*>"), "{status:#}");
    assert!(!status.to_string().contains("swordfish") && status["bake"].is_null());

    scene.set_plan(&plan(&[], "10m"));
    let trace = "Traceback (most recent call last):\n  File \"worker.py\", line #\nMemoryError: the pool is empty";
    scene.edit("v1", &[("LOG", USUAL), ("ERROR_LOG", trace), ("HEALTHY_FOR", "5000")]);
    scene.apply();
    scene
        .rollgate("dev", "wait deploy/web --timeout 3m")
        .refused("failed during the bake")
        .says("MemoryError the pool is empty");
    assert_eq!((scene.pods("v2").len(), scene.pods("v1").len()), (1, 0));
}
