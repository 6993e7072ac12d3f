use serde_json::json;

use super::{checks, freshness, hooks};
use crate::{
    effects::{Measurement, Reading},
    engine::fixture::{Scene, ago, assert_line},
    model::{HookType, Span, compare::Tally},
};

fn probed(failed: u32) -> Reading {
    Reading::Requests { sent: 10, failed, p99: Span::ZERO, first_failure: "status 500".into() }
}

/// Answers the scene's one task with each reading, so many seconds ago.
fn measured(mut scene: Scene, readings: &[(u64, Reading)]) -> Scene {
    let asked = scene.run(|run| checks::measure(run, 1).map(|()| run.pass.tasks[0].scope.clone()));
    let scope = asked.split('"').nth(1).unwrap();
    let measurement = |(age, reading): &(u64, Reading)| Measurement {
        scope: scope.into(),
        ended: ago(*age),
        reading: reading.clone(),
    };
    scene.seen.measurements = readings.iter().map(measurement).collect();
    scene
}

fn reached(plan: serde_json::Value) -> Scene {
    Scene::new(plan, json!({"clock": {"stepReachedAt": ago(100)}})).with_canary(1, 1)
}

#[test]
fn a_step_is_left_only_on_a_fresh_pass() {
    let analysis = json!({"interval": "10s", "failureThreshold": 2, "checks": [{"name": "smoke", "probe": {}}]});
    for (readings, expected) in [
        (vec![], "waits: Step 1: waiting for check smoke to pass"),
        (vec![(1, probed(0))], "goes on with None"),
        (vec![(20, probed(0))], "goes on with None"),
        (vec![(21, probed(0))], "goes on with Some…more than two intervals old"),
        (vec![(11, probed(0)), (1, probed(5))], "waits: Step 1 is halted by check smoke"),
        (vec![(11, probed(5)), (1, probed(0))], "goes on with None"),
        (vec![(21, probed(5)), (11, probed(0)), (1, probed(5))], "ends with CheckFailed"),
        (vec![(1, Reading::Error("refused".into()))], "waits: Step 1: check smoke has no evidence"),
    ] {
        let scene = measured(reached(json!({"steps": [{"weight": 25}], "analysis": analysis})), &readings);
        let line = scene.run(|run| {
            checks::measure(run, 1)?;
            checks::require(run, 1).map(|()| freshness::lapse(run, 1))
        });
        assert_line(&line, expected);
    }
}

#[test]
fn a_pass_from_before_a_step_began_again_does_not_count() {
    let plan = json!({"steps": [{"weight": 25}], "analysis": {"checks": [{"name": "smoke", "probe": {}}]}});
    let scene = measured(reached(plan), &[(1, probed(0))]);
    for (has_restarted, expected) in [(false, "goes on"), (true, "waits: Step 1: waiting for check smoke")] {
        let line = scene.run(|run| {
            if has_restarted {
                run.status.edit().clock.restart_step();
                run.status.edit().clock.step_reached_at = Some(ago(2));
            }
            checks::measure(run, 1).and_then(|()| checks::require(run, 1))
        });
        assert_line(&line, expected);
    }
}

#[test]
fn a_rollout_hook_counts_as_a_check() {
    let no = || Reading::Error("status 500".into());
    let hook = json!({"name": "load", "type": "rollout", "url": "http://tester/"});
    for (readings, expected) in [
        (vec![], "goes on with Some…Waiting for hook load"),
        (vec![(1, Reading::Agreed)], "goes on with None"),
        (vec![(1, no())], "goes on with Some…status 500"),
        (vec![(40, no()), (1, no())], "ends with HookFailed"),
    ] {
        let plan = json!({"steps": [{"weight": 25}], "hooks": [hook], "analysis": {"failureThreshold": 2}});
        let scene = measured(reached(plan), &readings);
        assert_line(&scene.run(|run| hooks::measure(run).map(|()| hooks::objection(run, HookType::Rollout))), expected);
    }
}

#[test]
fn the_bake_compares_with_what_stable_showed_before() {
    let check = json!({"name": "errors", "probe": {}, "compare": {}});
    let plan = json!({"steps": [{"weight": 50}], "analysis": {"interval": "10s", "checks": [check]}, "bake": {"duration": "1m"}});
    for (stable_bad, latest_bad, expected) in [
        (50, [10, 10], "goes on"),
        (0, [10, 10], "ends with CheckFailed…during the bake…before the promotion 0 of stable's 500"),
        (50, [10, 90], "waits: The bake is halted by check errors…90 of 100"),
    ] {
        let earlier = json!({"name": "errors", "step": 1, "hash": "", "result": "Passed", "message": "", "measuredAt": ago(200),
                             "passes": 1, "failures": 0, "beforePromotion": {"total": 500, "bad": stable_bad}});
        let status = json!({"phase": "Promoting", "bake": {"until": ago(0)}, "clock": {"stepReachedAt": ago(60)}, "checks": [earlier]});
        let mut scene = Scene::new(plan.clone(), status).with_canary(4, 4);
        let asked = scene.run(|run| checks::measure(run, 2).map(|()| run.pass.tasks[0].scope.clone()));
        let measurement = |(bad, age)| Measurement {
            scope: asked.split('"').nth(1).unwrap().into(),
            ended: ago(age),
            reading: Reading::Counts { canary: Tally { total: 100, bad }, stable: Tally::default() },
        };
        scene.seen.measurements = latest_bad.into_iter().zip([11, 1]).map(measurement).collect();
        assert_line(&scene.run(|run| checks::measure(run, 2).and_then(|()| checks::require(run, 2))), expected);
    }
}
