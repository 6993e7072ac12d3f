//! The API server restarts just as a canary becomes ready, again and again, so that the router backs off further each time.

use rollgate_lab::{scene::Scene, until};
use serde_json::json;

use crate::{Bench, faults::persist, table};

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
        let tally = persist(scene, "a request to the canary", || {
            Some(load.so_far()).filter(|it| it.versions.contains_key("v2"))
        });
        (sent, failed) = (sent + tally.total(), failed + tally.failures.len());
    }
    table::plain(
        &format!("Requests failed in {} restarts", bench.size(scenes.len(), 0)),
        &format!("{failed} of {sent}"),
    );
    assert_eq!(failed, 0);
}
