//! A model of Kubernetes' StatefulSet controller. Its view of the StatefulSet lags, and it writes that view's status all the same.

use fastrand::Rng;
use rollgate::model::{hash::template_hash, json::Json, kind::Kind, marks::REVISION_HASH};
use serde_json::{Value, json};

use crate::{
    daemon_set_controller::template_of,
    deployment_controller::catches_up,
    pods::{is_ready, is_terminating, terminate},
    store::{Object, Store, name, owner},
};

const USER: &str = "statefulset-controller";

#[derive(Default)]
pub struct Controller {
    set: Object,
    lag: u8,
}

pub enum Deed {
    Started(Object),
    /// For the sake of a newer template.
    Stopped(Object),
}

/// A pod's ordinal, counted from the first.
pub fn place(set: &Value, pod: &Value) -> u32 {
    let ordinal: u32 = name(pod).trim_start_matches("web-").parse().unwrap_or(0);
    ordinal - set["spec"]["ordinals"]["start"].count()
}

fn reference(set: &Value) -> Value {
    json!({"kind": "StatefulSet", "name": "web", "uid": set["metadata"]["uid"], "controller": true})
}

fn is_of(pod: &Value, version: &Value) -> bool {
    pod.label(REVISION_HASH) == Some(name(version))
}

fn pods_of(store: &Store, set: &Value) -> Vec<Object> {
    let mut pods = store.list(Kind::Pod);
    pods.retain(|pod| *owner(pod) == set["metadata"]["uid"]);
    pods.sort_by_key(|pod| place(set, pod));
    pods
}

impl Controller {
    pub fn tick(&mut self, store: &mut Store, noise: u8, rng: &mut Rng) -> Vec<Deed> {
        if catches_up(&mut self.lag, noise, rng) {
            self.set = store.workload();
        }
        let (set, stored) = (&*self.set, store.workload());
        if set["metadata"]["uid"] != stored["metadata"]["uid"] || set.is_null() {
            return Vec::new();
        }
        let update = update_revision(store, set);
        let current = store.get(Kind::ControllerRevision, set["status"]["currentRevision"].text());
        let current = current.unwrap_or_else(|| update.clone());
        let deeds = sync(store, set, [&current, &update], rng);
        let (pods, replicas) = (pods_of(store, set), set["spec"]["replicas"].count() as usize);
        let updated = pods.iter().filter(|pod| is_of(pod, &update) && !is_terminating(pod)).count();
        let ready = pods.iter().filter(|pod| is_ready(pod)).count();
        let is_complete =
            set["spec"]["updateStrategy"]["type"] == "RollingUpdate" && [pods.len(), updated, ready] == [replicas; 3];
        let status = json!({"observedGeneration": set["metadata"]["generation"], "availableReplicas": ready,
            "currentRevision": name(if is_complete { &update } else { &current }), "updateRevision": name(&update)});
        drop(store.set_status(Kind::StatefulSet, &stored, status, USER));
        prune(store, set, &pods, [&current, &update]);
        deeds
    }
}

fn sync(store: &mut Store, set: &Value, [current, update]: [&Value; 2], rng: &mut Rng) -> Vec<Deed> {
    let (spec, pods, mut deeds) = (&set["spec"], pods_of(store, set), Vec::new());
    let (replicas, is_ordered) = (spec["replicas"].count(), spec["podManagementPolicy"] == "OrderedReady");
    let partition = spec["updateStrategy"]["rollingUpdate"]["partition"].count();
    let at = |wanted: u32| pods.iter().find(|pod| place(set, pod) == wanted);
    for wanted in 0..replicas {
        if at(wanted).is_none() {
            let version = if wanted < partition { current } else { update };
            let (mut pod, ordinal) = (template_of(version), wanted + spec["ordinals"]["start"].count());
            let metadata = json!({"name": format!("web-{ordinal}"), "labels": {REVISION_HASH: name(version)}, "ownerReferences": [reference(set)]});
            json_patch::merge(&mut pod, &json!({"metadata": metadata, "due": store.tick + rng.u32(1..4)}));
            deeds.extend(store.create(Kind::Pod, pod, USER).map(Deed::Started));
        }
        if is_ordered && at(wanted).is_none_or(|pod| !is_ready(pod)) {
            return deeds;
        }
    }
    let first_unready = pods.iter().find(|pod| !is_ready(pod));
    for pod in pods.iter().rev().filter(|pod| place(set, pod) >= replicas) {
        if !is_terminating(pod) && (!is_ordered || is_ready(pod) || first_unready == Some(pod)) {
            terminate(store, pod);
        }
        if is_ordered {
            return deeds;
        }
    }
    for wanted in (partition..replicas).rev().filter(|_| spec["updateStrategy"]["type"] == "RollingUpdate") {
        match at(wanted) {
            Some(pod) if !is_of(pod, update) && !is_terminating(pod) => {
                terminate(store, pod);
                deeds.push(Deed::Stopped(pod.clone()));
            }
            Some(pod) if is_ready(pod) => continue,
            _ => {}
        }
        break;
    }
    deeds
}

fn history(store: &Store, set: &Value) -> Vec<Object> {
    let mut all = store.list(Kind::ControllerRevision);
    all.retain(|version| *owner(version) == set["metadata"]["uid"]);
    all.sort_by_key(|version| version["revision"].count());
    all
}

/// Makes the template's ControllerRevision the newest.
fn update_revision(store: &mut Store, set: &Value) -> Object {
    let (template, all) = (&set["spec"]["template"], history(store, set));
    let number = all.last().map_or(0, |newest| newest["revision"].count()) + 1;
    match all.iter().rfind(|version| template_of(version) == *template) {
        Some(found) if all.last() == Some(found) => Ok(found.clone()),
        Some(found) => store.patch(Kind::ControllerRevision, name(found), &json!({"revision": number}), USER),
        None => {
            let hash = &template_hash(&json!([template, set["metadata"]["uid"]]))[..8];
            let metadata =
                json!({"name": format!("web-{hash}"), "labels": {"app": "web"}, "ownerReferences": [reference(set)]});
            let version = json!({"metadata": metadata, "revision": number, "data": {"spec": {"template": template}}});
            store.create(Kind::ControllerRevision, version, USER)
        }
    }
    .unwrap_or_default()
}

fn prune(store: &mut Store, set: &Value, pods: &[Object], live: [&Value; 2]) {
    let mut unused = history(store, set);
    unused.retain(|version| {
        live.iter().all(|it| name(it) != name(version)) && !pods.iter().any(|pod| is_of(pod, version))
    });
    let excess = unused.len().saturating_sub(set["spec"]["revisionHistoryLimit"].count() as usize);
    unused[..excess].iter().for_each(|version| store.delete(Kind::ControllerRevision, name(version)));
}
