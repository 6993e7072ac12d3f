//! A model of the ReplicaSet controller and the kubelet.

use fastrand::Rng;
use rollgate::model::{json::Json, kind::Kind, span::Span};
use serde_json::{Value, json};

use crate::store::{Object, Store, name, owner};

/// A terminating pod answers for this many ticks, which covers the lag of endpoints and router.
const PRE_STOP: u32 = 6;
pub const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";
const USER: &str = "kubelet";

pub fn image(template: &Value) -> &str {
    template["spec"]["containers"][0]["image"].text()
}

/// Tells a template, or a pod of it, from all others.
pub fn version(template: &Value) -> String {
    [image(template), template.annotation(RESTARTED_AT).unwrap_or_default()].join("/")
}

pub fn cannot_start(version: &str) -> bool {
    version.starts_with("Crashes") || version.starts_with("NeverReady")
}

pub fn is_terminating(pod: &Value) -> bool {
    !pod["metadata"]["deletionTimestamp"].is_null()
}

pub fn is_ready(pod: &Value) -> bool {
    pod["status"]["conditions"][0]["status"] == "True" && !is_terminating(pod)
}

pub fn terminate(store: &mut Store, pod: &Value) {
    let patch =
        json!({"metadata": {"deletionTimestamp": Span::seconds(30).after(store.now())}, "due": store.tick + PRE_STOP});
    drop(store.patch(Kind::Pod, name(pod), &patch, USER));
}

/// Returns the pods that it started, and the ReplicaSets that lost some.
pub fn tick(store: &mut Store, noise: u8, rng: &mut Rng) -> (Vec<Object>, Vec<Object>) {
    let (sets, workload) = (store.list(Kind::ReplicaSet), store.workload());
    for pod in store.list(Kind::Pod) {
        let is_due = pod["due"].count() <= store.tick;
        if is_terminating(&pod) {
            is_due.then(|| store.delete(Kind::Pod, name(&pod)));
        } else if sets
            .iter()
            .chain([&workload])
            .all(|set| set["metadata"]["uid"] != *owner(&pod) || is_terminating(set))
        {
            terminate(store, &pod);
        } else if is_due && pod["status"].is_null() {
            drop(store.set_status(Kind::Pod, &pod, started(&pod), USER));
        }
    }
    let (mut new, mut shrunk) = (Vec::new(), Vec::new());
    for set in sets {
        // It lags by three ticks at most.
        if rng.u8(..100) < noise && !store.tick.is_multiple_of(4) {
            continue;
        }
        let uid = &set["metadata"]["uid"];
        let mut pods: Vec<Object> = store.all(Kind::Pod).filter(|pod| owner(pod) == uid).cloned().collect();
        if is_terminating(&set) {
            // A deletion in the foreground ends when the pods are gone.
            pods.is_empty().then(|| store.delete(Kind::ReplicaSet, name(&set)));
            continue;
        }
        pods.retain(|pod| !is_terminating(pod));
        pods.sort_by_key(|pod| !is_ready(pod));
        let size = set["spec"]["replicas"].count() as usize;
        // The status describes the pods from before this sync, as the real one does.
        let status = json!({"observedGeneration": set["metadata"]["generation"], "replicas": pods.len(), "availableReplicas": pods.iter().filter(|pod| is_ready(pod)).count()});
        pods.iter().skip(size).for_each(|pod| terminate(store, pod));
        shrunk.extend((pods.len() > size).then(|| set.clone()));
        for _ in pods.len()..size {
            let mut pod = set["spec"]["template"].clone();
            pod.put(&["metadata", "name"], format!("{}-{}", name(&set), store.version));
            pod.put(&["metadata", "ownerReferences"], json!([{"uid": set["metadata"]["uid"], "controller": true}]));
            pod.put(&["due"], store.tick + rng.u32(1..4));
            new.extend(store.create(Kind::Pod, pod, USER));
        }
        drop(store.set_status(Kind::ReplicaSet, &set, status, "replicaset-controller"));
    }
    (new, shrunk)
}

fn started(pod: &Value) -> Value {
    let crash = json!({"restartCount": 2, "state": {"waiting": {"reason": "CrashLoopBackOff"}},
                       "lastState": {"terminated": {"exitCode": 1}}});
    match image(pod) {
        image if image.starts_with("Crashes") => json!({"containerStatuses": [crash]}),
        image if image.starts_with("NeverReady") => json!({"phase": "Running"}),
        _ => json!({"conditions": [{"type": "Ready", "status": "True"}]}),
    }
}
