use serde_json::{Value, json};

use super::{Clearance, confirm, together};
use crate::{
    effects::{Measurement, Polled, Reading},
    engine::{
        Turn,
        fixture::{NOW, Scene, ago, assert_line},
    },
    model::{
        Action, Kind, marks,
        precedent::{Fate, Precedent, images_hash, name_hash},
    },
};

fn at_promotion(plan: Value, approvers: &[&str]) -> Scene {
    let approval = |by| json!({"action": "confirm-promotion", "by": by, "at": NOW});
    let gate = json!({"gate": {"action": "confirm-promotion", "since": ago(60), "firstDecision": 1}});
    // The first was given before the gate was reached.
    let decisions: Vec<Value> = ["early"].iter().chain(approvers).map(approval).collect();
    Scene::new(plan, gate).with(Kind::Revision, json!({"spec": {"decisions": decisions}}))
}

#[test]
fn the_promotion_gate_gives_its_proof_only_when_nothing_is_missing() {
    let gated = |gate: Value| json!({"gates": {"confirmPromotion": gate}});
    let hooked = json!({"hooks": [{"name": "boss", "type": "confirm-promotion", "url": "http://boss/"}]});
    let cases: [(Value, &[&str], &str); 9] = [
        (json!({"steps": [{"weight": 10}, {"weight": 50}]}), &[], "waits"),
        (json!({}), &[], "goes on"),
        (gated(json!({})), &[], "waits: Waiting for confirm-promotion"),
        (gated(json!({})), &["sre"], "goes on"),
        (gated(json!({"approvals": 2})), &["sre", "sre"], "waits: Waiting for confirm-promotion: 1 of 2"),
        (gated(json!({"approvals": 2})), &["sre", "lead"], "goes on"),
        (gated(json!({"allowSelfApproval": false})), &["dev"], "waits: Waiting for confirm-promotion"),
        (hooked, &[], "waits: Waiting for hook boss"),
        (json!({"freezes": [{"reason": "audit"}]}), &[], "waits: Frozen until…audit"),
    ];
    for (plan, approvers, expected) in cases {
        assert_line(&at_promotion(plan, approvers).run(|run| Clearance::by_gate(run).map(drop)), expected);
    }
}

#[test]
fn a_gate_times_out_only_while_approvals_are_missing() {
    let cases: [(&str, &[&str], &str); 3] =
        [("61s", &[], "goes on"), ("60s", &[], "ends with GateTimedOut"), ("60s", &["sre"], "goes on")];
    for (timeout, approvers, expected) in cases {
        let scene = at_promotion(json!({"gates": {"confirmPromotion": {"timeout": timeout}}}), approvers);
        assert_line(&scene.run(confirm::check_timeout), expected);
    }
}

#[test]
fn a_place_in_the_queue_is_asked_for_last() {
    for (plan, turn, expected) in [
        (json!({"gates": {"confirmRollout": {}}}), Turn::Unasked, "waits: Waiting for confirm-rollout"),
        (json!({}), Turn::Unasked, "asks Turn"),
        (json!({}), Turn::Queued { limit: 3 }, "waits: Queued"),
        (json!({}), Turn::Granted, "goes on"),
    ] {
        let mut scene = Scene::new(plan, json!({"phase": "Pending", "step": null}));
        scene.seen.turn = turn;
        assert_line(&scene.run(|run| confirm::await_gate(run, Action::ConfirmRollout)), expected);
    }
}

#[test]
fn a_namespace_that_was_not_read_is_no_bypass() {
    let scene = || Scene::new(json!({}), json!({}));
    let unlabelled = || scene().with(Kind::Deployment, json!({"metadata": {"labels": {marks::PLAN: null}}}));
    let annotated = || scene().with_hold(json!({"bypass": {"by": "sre", "at": NOW, "reason": "fire"}}));
    let newer = json!({"spec": {"template": {"spec": {"hostname": "newer"}}}});
    for (mut scene, unreadable, expected) in [
        (scene(), None, "goes on with None"),
        (annotated(), None, "goes on with Some…fire"),
        (annotated().with(Kind::Deployment, newer), None, "goes on with None"),
        (unlabelled(), None, "goes on with Some…the plan label was removed"),
        (unlabelled(), Some(Kind::Namespace), "Cannot read namespaces"),
    ] {
        scene.unreadable = unreadable;
        let line = scene.run(|run| Ok(Clearance::by_bypass(run, run.held().unwrap().1)?.map(|(_, it)| it.reason)));
        assert_line(&line, expected);
    }
}

#[test]
fn a_member_that_cannot_read_its_release_has_not_passed() {
    let status = json!({"together": {"members": ["ds/agent"], "since": ago(60), "passed": true}});
    let names_agent = json!({"metadata": {"annotations": {marks::RELEASE_WITH: "ds/agent"}}});
    let mut scene = Scene::new(json!({}), status).with(Kind::Deployment, names_agent);
    scene.unreadable = Some(Kind::DaemonSet);
    let line = scene.keep(|run| together::follow(run, run.held().unwrap().0));
    assert_line(&line, &format!("writes RolloutRevision…together:{{members:[ds/agent],since:{}}}", ago(60)));
}

/// Says how the promotion gate fares once its one poll has had this answer, so many seconds ago.
fn polled(mut scene: Scene, answer: Option<(u64, Polled)>) -> String {
    let asked =
        scene.run(|run| Ok(Clearance::by_gate(run).err().and(run.pass.tasks.first()).map(|it| it.scope.clone())));
    let measurement = |((age, answer), scope): (_, &str)| Measurement {
        scope: scope.into(),
        ended: NOW,
        reading: Reading::Polled(ago(age), answer),
    };
    scene.seen.measurements.extend(answer.zip(asked.split('"').nth(1)).map(measurement));
    scene.run(|run| Clearance::by_gate(run).map(|_| Vec::from_iter(run.notes().iter().map(|it| it.reason.clone()))))
}

#[test]
fn a_blocker_opens_only_on_a_recent_answer() {
    let (firing, failed) = (Polled::Firing("fire".into()), Polled::Failed("refused".into()));
    for (on_error, team, answer, expected) in [
        ("Block", "a", None, "waits: Asking blocker slo"),
        ("Block", "a", Some((31, Polled::Quiet)), "goes on with []"),
        ("Block", "a", Some((33, Polled::Quiet)), "waits: Asking blocker slo"),
        ("Block", "a", Some((99, firing.clone())), "waits: Blocked by slo: fire"),
        ("Block", "a", Some((1, failed.clone())), "waits: Blocked by slo…refused…onError: Pass"),
        ("Pass", "a", Some((1, firing)), "waits: Blocked by slo: fire"),
        ("Pass", "a", Some((1, failed.clone())), "goes on…BlockerIgnored"),
        ("Pass", "a", Some((33, failed)), "waits: Asking blocker slo"),
        ("Pass", "a}) or (", None, "waits: Blocked by slo…correct the workload's annotation"),
    ] {
        let source = json!({"address": "http://prometheus", "query": "burn > {{ vars.team }}"});
        let plan =
            json!({"vars": {"team": "a"}, "blockers": [{"name": "slo", "prometheus": source, "onError": on_error}]});
        let scene = Scene::new(plan, json!({"plan": {"spec": {"vars": {"team": team}}}}));
        assert_line(&polled(scene, answer), expected);
    }
}

#[test]
fn after_opens_only_on_a_success_that_has_lasted() {
    let template = |image: &str| json!({"spec": {"containers": [{"image": image}]}});
    let there = |revision, image, fate, age| Precedent {
        workload: "deploy/web".into(),
        revision,
        images: images_hash(&template(image)),
        release: Some(name_hash(&format!("r{revision}"))),
        fate,
        since: Some(ago(age)),
        cause: "why".into(),
    };
    let (done, by_release) = (there(1, "v2", Fate::Succeeded, 60), |name| json!({"release": name}));
    for (by, spec, all, expected) in [
        (
            "Images",
            json!({}),
            vec![there(1, "v1", Fate::Succeeded, 60)],
            "waits…in staging, which has no revision with these",
        ),
        ("Images", json!({"stableTemplate": template("v2")}), vec![], "goes on"),
        ("Images", json!({"fastTrack": "Restart"}), vec![there(1, "v2", Fate::Failed, 0)], "goes on"),
        ("Images", json!({}), vec![there(1, "v2", Fate::Running, 60)], "waits…still running"),
        ("Images", json!({}), vec![there(1, "v2", Fate::Succeeded, 59)], "waits…soaks until"),
        ("Images", json!({}), vec![done.clone()], "goes on"),
        ("Images", json!({}), vec![done.clone(), there(2, "v2", Fate::Abandoned, 0)], "goes on"),
        (
            "Images",
            json!({}),
            vec![done.clone(), there(2, "v2", Fate::Failed, 0)],
            "waits…revision 2 with these images failed: why",
        ),
        ("Images", json!({}), vec![there(1, "v2", Fate::RolledBack, 60)], "waits…was rolled back"),
        ("Images", json!({}), vec![there(1, "v2", Fate::Abandoned, 60)], "waits…ended unfinished"),
        ("Release", by_release("r1"), vec![there(1, "other", Fate::Succeeded, 60)], "goes on"),
        ("Release", by_release("r2"), vec![done.clone()], "waits…no revision with release r2"),
        ("Release", json!({}), vec![Precedent { release: None, ..done }], "waits…names no release"),
    ] {
        let gate = json!({"approvals": 0, "after": [{"namespace": "staging", "by": by, "soak": "1m"}]});
        let scene = Scene::new(json!({"gates": {"confirmPromotion": gate}}), json!({}))
            .with(Kind::Revision, json!({"spec": spec}));
        assert_line(
            &polled(scene, Some((1, Polled::Precedents(all)))),
            &expected.replacen("waits…", "waits: Waiting for deploy/web…", 1),
        );
    }
}

#[test]
fn no_gate_opens_while_the_freezes_are_unknown() {
    let mut scene = Scene::new(json!({}), json!({}));
    scene.seen.unread_freezes = Some("forbidden".into());
    assert_line(&polled(scene, None), "waits: Waiting to read the freezes: forbidden");
}
