//! The canary's logs, from a real kubelet.

use rollgate_lab::{scene::Scene, until};
use serde_json::json;

use super::install;

crate::tests!(RealNode: a_crashed_canarys_log_outlives_it);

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
