//! The API server restarts just as a canary becomes ready, again and again, so that the router backs off further each time.

use std::time::{Duration, Instant};

use rollgate_lab::{scene::Scene, until};
use serde_json::json;

use crate::{Bench, table};

const PATIENCE: Duration = Duration::from_secs(300);

pub fn run(bench: &Bench) {
    let (lab, traffic) = (&bench.lab, json!({"routes": [{"kind": "HTTPRoute"}]}));
    // The last canary stays unready while all the others have their turn.
    let plan = json!({"gates": {"confirmPromotion": {}}, "traffic": traffic, "steps": [{"weight": 25}], "progressDeadline": "1h"});
    let prepare = |index: usize| {
        let mut scene = Scene::new(lab, &format!("restart-{index}")).start(&plan);
        lab.kubelet.set_sick(&scene.namespace, "v2", true);
        scene.release("v2");
        until("the canary's pod", || scene.pods("v2").len() == 1);
        scene
    };
    let scenes: Vec<Scene<'_>> = (0..bench.size(8, 1)).map(prepare).collect();
    let (mut sent, mut failed) = (0, 0);
    for scene in &scenes {
        let load = scene.load();
        // The tiny run has no two minutes to wait.
        if bench.is_full {
            lab.restart_api_server().unwrap();
        }
        lab.kubelet.set_sick(&scene.namespace, "v2", false);
        let began = Instant::now();
        while !load.so_far().versions.contains_key("v2") {
            assert!(began.elapsed() < PATIENCE, "no request reached the canary: {}", scene.status(1)["message"]);
            std::thread::sleep(Duration::from_millis(200));
        }
        let tally = load.so_far();
        (sent, failed) = (sent + tally.total(), failed + tally.failures.len());
    }
    table::plain(&format!("Requests failed in {} restarts", scenes.len()), &format!("{failed} of {sent}"));
    assert_eq!(failed, 0);
}
