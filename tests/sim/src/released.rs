//! Upgrades in the middle of a rollout. Each file in `released` is this model's cluster, as a released version left it.

use rollgate::model::{
    hash::template_hash,
    json::{Json, to_value},
    kind::Kind,
    names::canary_pod_hash,
    revision::Revision,
};
use serde_json::Value;

use crate::{
    excuses::Cause,
    pods::version,
    promises::{Judge, Measured},
    story::Story,
    world::World,
};

const KINDS: [Kind; 9] = {
    use Kind::*;
    [Plan, Deployment, DaemonSet, Revision, ReplicaSet, ControllerRevision, Service, HttpRoute, Pod]
};

fn objects(dump: &Value) -> impl Iterator<Item = (Kind, &Value)> {
    let kind = |name: &Value| KINDS.into_iter().find(|kind| name == kind.name()).unwrap();
    dump["objects"].items().iter().map(move |pair| (kind(&pair[0]), &pair[1]))
}

/// Tells the promises what people had done, and what had been measured, before the upgrade.
fn recall(world: &mut World<'_>, revision: &Value) {
    let (promises, status) = (&mut world.promises, &revision["status"]);
    let (uid, its_version) = (revision["metadata"]["uid"].text(), version(&revision["spec"]["template"]));
    promises.ledger.begin(uid, its_version.clone());
    for decision in Revision::read(revision).unwrap().spec.decisions {
        promises.ledger.decide(revision, &decision.by, decision.action, decision.step);
    }
    if ["Promoting", "Succeeded"].contains(&status["phase"].text()) {
        promises.ledger.promoted.insert(its_version);
    }
    let attempt = promises.ledger.attempt(revision).unwrap();
    (attempt.has_started, attempt.has_ended) = (status["phase"] != "Pending", !status["decisionsAtEnd"].is_null());
    (attempt.had_canary, attempt.had_steps) = (status["step"].is_number(), status["step"].is_number());
    for (judge, result) in [(Judge::Probe, &status["checks"][0]), (Judge::Hook, &status["hooks"][0])] {
        let (failed, passed) = (result["failures"].count(), result["result"] == "Passed" || result["agreed"] == true);
        let outcomes = (0..failed).map(|_| false).chain(passed.then_some(true));
        promises.measured.extend(outcomes.map(|has_passed| Measured {
            attempt: uid.into(),
            judge,
            began: 0,
            ended: 0,
            has_passed,
        }));
    }
}

fn resume(dump: &Value) -> Vec<String> {
    let find = |wanted: &[Kind]| objects(dump).find(|(kind, _)| wanted.contains(kind)).unwrap();
    let ((kind, workload), (_, plan)) = (find(&[Kind::Deployment, Kind::DaemonSet]), find(&[Kind::Plan]));
    let story = Story::calm(4, plan["spec"].clone(), Vec::new());
    let mut world = World::new(&story);
    (world.store.tick, world.store.version) = (dump["tick"].count(), dump["version"].count().into());
    (world.store.is_daemon_set, world.templates) = (kind == Kind::DaemonSet, dump["applied"].items().to_vec());
    objects(dump).for_each(|(kind, object)| world.store.load(kind, object.clone()));
    world.promises.versions.extend(world.templates.iter().map(|template| (template_hash(template), version(template))));
    world.promises.ledger.create_workload(version(&world.templates[0]));
    world.promises.ledger.set_plan(world.store.get(Kind::Plan, "careful"));
    world.promises.excuses.grant_if(workload["spec"]["strategy"]["type"] == "Recreate", Cause::GapAllowed);
    for (_, stored) in objects(dump).filter(|(kind, _)| *kind == Kind::Revision) {
        let revision = Revision::read(stored).unwrap();
        assert_eq!(
            [to_value(&revision.spec), to_value(&revision.status)],
            [stored["spec"].clone(), stored["status"].clone()]
        );
        recall(&mut world, stored);
    }
    world.network.tick(&mut world.store, 0, &mut world.rng);
    world.worker.crash(0);
    world.come_to_rest(false).unwrap();
    for (_, stored) in
        objects(dump).filter(|(kind, it)| *kind == Kind::Revision && it["status"]["phase"] != "Succeeded")
    {
        let ended = world.store.get(Kind::Revision, stored["metadata"]["name"].text()).unwrap();
        if kind == Kind::Deployment && ended["status"]["phase"] == "Succeeded" && ended["status"]["step"].is_number() {
            assert_eq!(ended["status"]["canary"]["podHash"], canary_pod_hash(stored["metadata"]["uid"].text()));
        }
    }
    let phases = world.store.all(Kind::Revision).map(|it| it["status"]["phase"].text().to_owned()).collect();
    world.last_release().unwrap();
    phases
}

#[test]
fn what_the_first_release_left_in_each_phase_opens_whole_and_finishes() {
    for (name, ends) in [
        ("deployment-pending", "Succeeded"),
        ("deployment-progressing", "Succeeded"),
        ("deployment-promoting", "Succeeded"),
        ("deployment-rollingback", "Failed"),
        ("deployment-succeeded", "Succeeded"),
        ("deployment-failed", "Failed"),
        ("deployment-superseded", "Superseded Succeeded"),
        ("deployment-cancelled", "Cancelled"),
        ("daemonset-progressing", "Succeeded"),
        ("daemonset-promoting", "Succeeded"),
        ("daemonset-rollingback", "Failed"),
        ("recreate-promoting", "Succeeded"),
    ] {
        let text =
            std::fs::read_to_string(format!("{}/released/d16ae97/{name}.json", env!("CARGO_MANIFEST_DIR"))).unwrap();
        println!("{name}");
        assert_eq!(resume(&serde_json::from_str(&text).unwrap()).join(" "), ends);
    }
}
