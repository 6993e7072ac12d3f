//! A change goes through staging first.

pub mod abroad;

use rollgate_lab::{api::text, scene::Scene};
use serde_json::{Value, json};

crate::tests!(Namespace: a_change_follows_its_success_in_staging);

fn following(place: Value) -> Value {
    json!({"gates": {"confirmRollout": {"approvals": 0, "after": [place]}}, "analysis": {"interval": "1s"}})
}

fn a_change_follows_its_success_in_staging(scene: Scene<'_>) {
    let staging = Scene::new(scene.lab, &format!("{}-staging", scene.namespace));
    let mut staging =
        staging.replicas(1).start(&json!({"gates": {"confirmRollout": {}}, "fastTrack": {"skipGates": true}}));
    let plan = |soak| following(json!({"namespace": "{{ namespace }}-staging", "soak": soak}));
    let mut scene = scene.replicas(1).start(&plan("1h"));
    staging.release("v2");
    scene.release("v2");
    let status = scene.await_message(1, "in its annotation rollgate.dev/precedes");
    assert_eq!(status["delay"]["reason"], "After");
    scene.rollgate("admin", "doctor deploy/web").refused("rollgate.dev/precedes");
    let consent = format!("annotate namespace {} rollgate.dev/precedes=other,{}", staging.namespace, scene.namespace);
    scene.lab.kubectl("admin", &consent).ok();
    scene.await_message(1, "revision 1 with these images is still running");

    staging.rollgate("alice", "rollback deploy/web --reason flaky").ok();
    scene.await_message(1, "failed: Rolled back by alice: flaky");
    staging.await_phase(1, "Failed");
    staging.rollgate("alice", "retry deploy/web").ok();
    staging.approve(2, "confirm-rollout");
    let status = scene.await_message(1, "revision 2 with these images soaks until");
    assert!(text(&status["delay"]["until"]) > text(&status["clock"]["updatedAt"]));

    staging.await_phase(2, "Succeeded");
    staging.release("v1");
    scene.await_message(1, "was rolled back: revision 3 goes back");
    scene.set_plan(&plan("2s"));
    scene.await_status(1, "the edit", |status| status["timeline"].to_string().contains("PlanChanged"));
    staging.await_phase(3, "Succeeded");
    assert_eq!(scene.starts("v2"), 0);
    staging.release("v2");
    staging.approve(4, "confirm-rollout");
    assert!(scene.await_phase(1, "Succeeded")["timeline"].to_string().contains("FailedElsewhere"));
    staging.clear();
}
