//! A model of Kubernetes' DaemonSet controller. Its view of the DaemonSet lags. `spec.replicas` stands for the number of nodes.

use fastrand::Rng;
use rollgate::model::{hash::template_hash, json::Json, kind::Kind, marks::REVISION_HASH};
use serde_json::{Value, json};

use crate::{
    deployment_controller::catches_up,
    pods::{is_ready, is_terminating, terminate},
    store::{Object, Store, name, owner},
};

const USER: &str = "daemon-set-controller";

#[derive(Default)]
pub struct Controller {
    set: Object,
    lag: u8,
}

pub fn nodes(set: &Value) -> impl Iterator<Item = String> {
    (0..set["spec"]["replicas"].count()).map(|number| format!("node-{number}"))
}

pub fn template_of(version: &Value) -> Value {
    let mut template = version["data"]["spec"]["template"].clone();
    template.discard(&["$patch"]);
    template
}

impl Controller {
    /// Returns the pods that it started.
    pub fn tick(&mut self, store: &mut Store, noise: u8, rng: &mut Rng) -> Vec<Object> {
        if catches_up(&mut self.lag, noise, rng) {
            self.set = store.workload();
        }
        let set = &*self.set;
        if set["metadata"]["uid"] != store.workload()["metadata"]["uid"] || set.is_null() {
            return Vec::new();
        }
        let mut pods = store.list(Kind::Pod);
        pods.retain(|pod| *owner(pod) == set["metadata"]["uid"]);
        let (current, wanted) = (current_hash(store, set, &pods), nodes(set).collect::<Vec<_>>());
        let (kept, extra): (Vec<&Object>, Vec<&Object>) =
            pods.iter().partition(|pod| wanted.iter().any(|node| pod["spec"]["nodeName"] == **node));
        extra.iter().filter(|pod| !is_terminating(pod)).for_each(|pod| terminate(store, pod));
        let mut room = 1usize.saturating_sub(wanted.len() - kept.iter().filter(|pod| is_ready(pod)).count());
        for pod in kept.iter().filter(|pod| pod.label(REVISION_HASH) != Some(&current) && !is_terminating(pod)) {
            if set["spec"]["updateStrategy"]["type"] == "RollingUpdate"
                && (!is_ready(pod) || std::mem::take(&mut room) > 0)
            {
                terminate(store, pod);
            }
        }
        let mut started = Vec::new();
        wanted.iter().for_each(|node| drop(store.create(Kind::Node, json!({"metadata": {"name": node}}), USER)));
        for node in wanted.iter().filter(|node| pods.iter().all(|pod| pod["spec"]["nodeName"] != ***node)) {
            let mut pod = set["spec"]["template"].clone();
            let metadata = json!({"labels": {REVISION_HASH: current}, "ownerReferences": [reference(set)]});
            json_patch::merge(
                &mut pod,
                &json!({"metadata": metadata, "spec": {"nodeName": node}, "due": store.tick + rng.u32(1..4)}),
            );
            started.extend(store.create(Kind::Pod, pod, USER));
        }
        let status = json!({"observedGeneration": set["metadata"]["generation"], "desiredNumberScheduled": wanted.len(), "numberMisscheduled": extra.len()});
        drop(store.set_status(Kind::DaemonSet, set, status, USER));
        started
    }
}

fn reference(set: &Value) -> Value {
    json!({"kind": "DaemonSet", "name": "web", "uid": set["metadata"]["uid"], "controller": true})
}

/// Makes the template's ControllerRevision the newest, and prunes the old ones that have no pods.
fn current_hash(store: &mut Store, set: &Value, pods: &[Object]) -> String {
    let (template, mut old) = (&set["spec"]["template"], store.list(Kind::ControllerRevision));
    old.retain(|version| *owner(version) == set["metadata"]["uid"]);
    old.sort_by_key(|version| version["revision"].count());
    let found = old.extract_if(.., |version| template_of(version) == *template).last();
    let number = old.last().map_or(0, |newest| newest["revision"].count()) + 1;
    let excess = old.len().saturating_sub(set["spec"]["revisionHistoryLimit"].count() as usize);
    let unused =
        old.iter().filter(|version| pods.iter().all(|pod| pod.label(REVISION_HASH) != version.label(REVISION_HASH)));
    unused.take(excess).for_each(|version| store.delete(Kind::ControllerRevision, name(version)));
    if let Some(found) = found {
        let number = number.max(found["revision"].count());
        drop(store.patch(Kind::ControllerRevision, name(&found), &json!({"revision": number}), USER));
        return found.label(REVISION_HASH).unwrap_or_default().to_owned();
    }
    let hash = template_hash(&json!([template, set["metadata"]["uid"]]))[..8].to_owned();
    let metadata = json!({"name": format!("web-{hash}"), "labels": {"app": "web", REVISION_HASH: hash}, "ownerReferences": [reference(set)]});
    let version = json!({"metadata": metadata, "revision": number, "data": {"spec": {"template": template}}});
    drop(store.create(Kind::ControllerRevision, version, USER));
    hash
}
