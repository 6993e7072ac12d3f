use serde_json::{Value, json};

use super::{Settling, holds, of};
use crate::{
    engine::{
        fixture::{NOW, Scene, assert_line},
        steering::CaughtUp,
    },
    model::{Hold, Kind, Span, marks, names},
};

fn by_pod_count(capacity: &str) -> Scene {
    Scene::new(json!({"capacity": capacity, "steps": [{"weight": 50}]}), json!({"traffic": {"service": "web"}}))
}

#[test]
fn a_step_makes_its_canary_and_waits_for_it() {
    let (surge, replace) = (|| by_pod_count("Surge"), || by_pod_count("Replace"));
    let mut after_an_outage = replace().with_canary(1, 1);
    after_an_outage.seen.catch_up_until = Some(Span::seconds(9).after(NOW));
    for (scene, expected) in [
        (surge(), "writes ReplicaSet web-…replicas:2…kind:RolloutRevision"),
        (surge().with_canary(1, 1), "writes ReplicaSet web-…spec:{replicas:2}"),
        (surge().with_canary(2, 1), "waits: Step 1: waiting for the canary's pods"),
        (surge().with_canary(2, 2), "goes on"),
        // Stable gives up a pod only for one that is ready.
        (replace().with_canary(1, 0), "writes ReplicaSet web-old…spec:{replicas:4}"),
        (replace().with_canary(1, 1), "writes ReplicaSet web-old…spec:{replicas:3}"),
        (after_an_outage, "waits: The Kubernetes API was unreachable"),
    ] {
        let line = scene.run(|run| {
            let (workload, hold) = run.held().unwrap();
            of(&workload.handle).keep_step(run, workload, hold, Settling::Done)
        });
        assert_line(&line, expected);
    }
}

#[test]
fn a_failed_canary_is_emptied_before_it_is_deleted() {
    let failed =
        json!({"phase": "RollingBack", "outcome": {"phase": "Failed", "reason": "RolledBack", "message": "no"}});
    let scene = || Scene::new(json!({}), failed.clone());
    for (scene, expected) in [
        (scene().with_canary(2, 2), "writes ReplicaSet web-…spec:{replicas:0}"),
        (scene().with_canary(0, 0), "writes ReplicaSet web-…deleted"),
        (scene(), "goes on"),
    ] {
        let line = scene.run(|run| {
            let (outcome, caught_up) = (run.status.outcome.clone().unwrap(), CaughtUp::wait(run)?);
            of(&run.seen.handle).clear(run, &outcome, caught_up)
        });
        assert_line(&line, expected);
    }
}

#[test]
fn no_write_of_a_hold_ships_without_proof() {
    let scene = |hold: Value| Scene::new(json!({}), json!({})).with_hold(hold);
    let reverted = json!({"spec": {"template": {"spec": {"containers": [{"image": "v1"}]}}}});
    for (scene, amended, ended) in [
        (scene(json!({})), "held:waiting", "goes on"),
        (scene(json!({"released": true})), "held:released", "writes Deployment web…hold:null"),
        (scene(json!({})).with(Kind::Deployment, reverted), "held:waiting", "writes Deployment web…hold:null"),
    ] {
        let amend = scene.run(|run| {
            let (workload, hold) = run.held().unwrap();
            holds::amend::<()>(
                workload,
                Hold { released: true, stable: "forged".into(), is_everywhere: true, ..hold.clone() },
            )
        });
        assert!(!amend.contains("forged") && !amend.contains("everywhere"), "{amend}");
        assert_line(&amend, &format!("writes Deployment web…{amended}"));
        assert_line(&scene.run(|run| run.held().map(|(workload, _)| holds::end_if_over(workload)).unwrap()), ended);
    }
}

#[test]
fn only_a_new_revision_that_an_earlier_version_can_take_over_gets_a_native_hash() {
    let (native, earlier) = (names::native_pod_hash("revision"), names::canary_pod_hash("revision"));
    let new = || {
        by_pod_count("Surge").with(Kind::Revision, json!({"metadata": {"annotations": {marks::NATIVE_HASH: "true"}}}))
    };
    for (scene, expected) in [
        (new(), &native),
        (by_pod_count("Surge"), &earlier),
        // An earlier version has led for a while, and has made the canary.
        (new().with_canary(2, 2), &earlier),
        (new().with(Kind::Revision, json!({"status": {"traffic": {"bySubset": true}}})), &earlier),
    ] {
        assert_line(&scene.run(|run| Ok(run.canary_hash())), &format!("goes on with {expected:?}"));
    }
}
