use serde_json::json;

use super::{Run, waits::brief_in_a_crowd};
use crate::{
    effects::{Change, Write},
    engine::{
        fixture::{NOW, Scene, ago, assert_line},
        pass::{Flow, write},
    },
    model::{Kind, Note, Phase, Span, meta::Meta, status::TrafficTargets},
};

#[test]
fn nothing_is_written_ahead_of_a_transition() {
    type Edit = fn(&mut Run<'_, '_>);
    let cases: [(Edit, &str); 6] = [
        (|_| {}, "writes Service web"),
        (|run| *run.status.edit().message = "only words".into(), "writes Service web"),
        (|run| run.note(Note::Started, "noted".into()), "writes RolloutRevision web-1…reason:Started"),
        // None of these is noted.
        (|run| *run.status.edit().traffic = Some(TrafficTargets::default()), "writes RolloutRevision web-1"),
        (|run| run.status.edit().clock.drained_at = Some(NOW), "writes RolloutRevision web-1"),
        (|run| run.status.edit().clock.paused_at = Some(NOW), "writes RolloutRevision web-1"),
    ];
    for (edit, expected) in cases {
        let line = Scene::new(json!({}), json!({})).keep(|run| {
            edit(run);
            write::delete(Kind::Service, &Meta { name: "web".into(), ..Meta::default() })
        });
        assert_line(&line, expected);
    }
}

#[test]
fn a_stored_rollback_moves_traffic_before_the_status() {
    let rollback = json!([{"action": "rollback", "by": "sre", "at": NOW}]);
    for (decisions, kind, expected) in [
        (&rollback, Kind::HttpRoute, "writes HTTPRoute"),
        (&rollback, Kind::ReplicaSet, "writes RolloutRevision"),
        (&json!([]), Kind::HttpRoute, "writes RolloutRevision"),
    ] {
        let scene = Scene::new(json!({}), json!({})).with(Kind::Revision, json!({"spec": {"decisions": decisions}}));
        let line = scene.keep(|run| {
            run.note(Note::Draining, "ahead".into());
            write::send(Write::of(kind, &Meta::default(), Change::Delete))
        });
        assert_line(&line, expected);
    }
}

#[test]
fn only_a_wait_for_the_cluster_has_a_deadline() {
    let bypass = json!({"by": "sre", "at": NOW, "reason": "fire"});
    let for_pods = |run: &mut Run<'_, '_>| -> Flow { run.wait_for(2, "pods".into()) };
    for (on_deadline, best, since, bypass, expected) in [
        ("Rollback", 2, 59, &json!(null), "waits: pods"),
        ("Rollback", 2, 60, &json!(null), "ends with ProgressDeadlineExceeded"),
        ("Rollback", 1, 60, &json!(null), "waits: pods"),
        ("Report", 2, 60, &json!(null), "waits: No progress for 1m"),
        ("Rollback", 2, 60, &bypass, "waits: No progress for 1m"),
    ] {
        let status = json!({"bypass": bypass, "clock": {"progress": {"at": ago(since), "best": best}}});
        let scene = Scene::new(json!({"progressDeadline": "1m", "onDeadline": on_deadline}), status);
        assert_line(&scene.run(for_pods), expected);
        assert_line(&scene.run(|run| run.rest::<()>("a person".into())), "waits: a person");
    }
}

#[test]
fn a_mass_release_looks_at_starting_pods_only_once_they_are_late() {
    for (is_crowded, clock, expected) in [
        (false, json!({}), "Cannot read pods"),
        (true, json!({}), "waits: starting"),
        (true, json!({"updatedAt": ago(30)}), "Cannot read pods"),
        (true, json!({"stepReachedAt": ago(5)}), "Cannot read pods"),
    ] {
        let mut scene = Scene::new(json!({}), json!({"clock": clock})).with_canary(1, 0);
        (scene.seen.is_crowded, scene.unreadable) = (is_crowded, Some(Kind::Pod));
        assert_line(&scene.run(|run| run.wait_for_pods::<()>(run.canary().unwrap(), 0, "starting")), expected);
    }
}

#[test]
fn a_mass_release_tells_of_a_wait_long_before_its_deadline() {
    for (limit, phase, expected) in [
        (600, Phase::Progressing, 30),
        (600, Phase::Promoting, 60),
        (60, Phase::Promoting, 6),
        (5, Phase::Promoting, 2),
    ] {
        assert_eq!(brief_in_a_crowd(Span::seconds(limit), phase), Span::seconds(expected));
    }
}
