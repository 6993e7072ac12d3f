//! The simulator's model of a cluster, checked against the real one on the main stories.

use rollgate::model::{decision::Action, status::Phase};
use rollgate_lab::{
    api::{items, text},
    scene::Scene,
    until,
};
use rollgate_sim::story::{Cue, Event, Health, Story, partitioned};
use serde_json::{Value, json};

use crate::gated;

crate::tests!(Namespace: a_promotion_is_modelled, a_rollback_is_modelled, a_newer_template_is_modelled, a_crash_is_modelled, an_ordered_stateful_set_is_modelled, a_parallel_stateful_set_is_modelled);

fn plan(duration: &str) -> Value {
    let mut plan = gated(json!([{"weight": 25}, {"weight": 50, "duration": duration}]));
    plan["traffic"]["drain"] = "5s".into();
    plan
}

/// Both must give the same transitions, in the same order, and the same number of pod starts.
fn assert_modelled(scene: &Scene<'_>, plan: Value, first: Health, later: Option<Event>) {
    let later = later.map(|event| (Cue { phase: Some(Phase::Progressing), delay: 20 }, event));
    let events = [(Cue { phase: None, delay: 0 }, Event::Release(first))].into_iter().chain(later).collect();
    assert_story(scene, &Story::calm(4, plan, events));
}

fn assert_story(scene: &Scene<'_>, story: &Story) {
    let record = rollgate_sim::play(story, false).unwrap();
    let reasons = |revision: &Value| {
        items(&revision["status"]["timeline"]).iter().map(|it| text(&it["reason"]).to_owned()).collect()
    };
    assert_eq!(scene.list("rolloutrevisions").iter().map(reasons).collect::<Vec<Vec<_>>>(), record.timelines);
    let starts: Vec<usize> =
        ["v1", "v2", "v3", "v4"].iter().map(|version| scene.starts(version)).filter(|starts| *starts > 0).collect();
    assert_eq!(starts, record.starts);
}

fn promote(scene: &Scene<'_>, number: u32) {
    scene.approve(number, "confirm-rollout");
    scene.approve(number, "confirm-promotion");
    scene.await_phase(number, "Succeeded");
}

fn a_promotion_is_modelled(scene: Scene<'_>) {
    let mut scene = scene.start(&plan("0"));
    scene.release("v2");
    promote(&scene, 1);
    assert_modelled(&scene, plan("0"), Health::Good, None);
}

fn in_the_long_step(scene: Scene<'_>) -> Scene<'_> {
    let mut scene = scene.start(&plan("20s"));
    scene.release("v2");
    scene.approve(1, "confirm-rollout");
    scene.await_message(1, "staying for");
    scene
}

fn a_rollback_is_modelled(scene: Scene<'_>) {
    let scene = in_the_long_step(scene);
    scene.post("alice", 1, "rollback", "").is(200, "");
    scene.await_phase(1, "Failed");
    assert_modelled(&scene, plan("20s"), Health::Good, Some(Event::Decide(Action::Rollback)));
}

fn a_newer_template_is_modelled(scene: Scene<'_>) {
    let mut scene = in_the_long_step(scene);
    scene.release("v3");
    promote(&scene, 2);
    assert_modelled(&scene, plan("20s"), Health::Good, Some(Event::Release(Health::Good)));
}

fn a_crash_is_modelled(scene: Scene<'_>) {
    let mut scene = scene.start(&plan("0"));
    scene.edit("v2", &[("CRASH", "always")]);
    scene.apply();
    scene.approve(1, "confirm-rollout");
    scene.await_phase(1, "Failed");
    assert_modelled(&scene, plan("0"), Health::Crashes, None);
}

/// A promotion, a crash, and a scale to zero and back while the rejected template is held.
fn assert_stateful_set_is_modelled(scene: Scene<'_>, policy: &str) {
    let mut scene = scene.stateful_set(policy);
    scene.workload["spec"]["ordinals"] = json!({"start": 7});
    let mut scene = scene.start(&plan("8s"));
    scene.release("v2");
    promote(&scene, 1);
    scene.edit("v3", &[("CRASH", "always")]);
    scene.apply();
    scene.approve(2, "confirm-rollout");
    scene.await_phase(2, "Failed");
    scene.kubectl("dev", "scale sts/web --replicas 0").ok();
    until("the pods to go", || scene.list("pods").is_empty());
    scene.kubectl("dev", "scale sts/web --replicas 4").ok();
    scene.await_serving("v2");

    let after = |phase, delay, event| (Cue { phase, delay }, event);
    let events = vec![
        after(None, 0, Event::Release(Health::Good)),
        after(None, 150, Event::Release(Health::Crashes)),
        after(None, 100, Event::Scale(0)),
        after(None, 50, Event::Scale(4)),
    ];
    let stateful = Some(json!({"podManagementPolicy": policy, "ordinals": {"start": 7}}));
    assert_story(&scene, &Story { stateful, strategy: partitioned(0), ..Story::calm(4, plan("8s"), events) });
}

fn an_ordered_stateful_set_is_modelled(scene: Scene<'_>) {
    assert_stateful_set_is_modelled(scene, "OrderedReady");
}

fn a_parallel_stateful_set_is_modelled(scene: Scene<'_>) {
    assert_stateful_set_is_modelled(scene, "Parallel");
}
