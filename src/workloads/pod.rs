//! A pod, and what its status says about why it is not ready.

use jiff::Timestamp;
use serde_json::Value;

use super::config::{self, Snapshots};
use crate::model::{
    json::{Json, one_line},
    marks::REVISION_HASH,
    meta::Meta,
    span::Span,
    surface::Surface,
};

/// What the kubelet retries gets this long to clear. For the new pods, the plan's `startupGrace` takes its place.
const GRACE: Span = Span::seconds(20);
/// The third crash. One or two may be a dependency that was slow to start.
const CRASH_LOOP_RESTARTS: u32 = 2;
const CANNOT_START: [&str; 5] =
    ["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "CreateContainerConfigError", "CreateContainerError"];

#[derive(Clone, Debug)]
pub struct Pod {
    pub meta: Meta,
    pub node: String,
    pub is_ready: bool,
    /// When `is_ready` last changed.
    pub readiness_since: Timestamp,
    /// Unready though its containers were last seen ready, which is how the pods of a silent node are marked.
    pub is_cut_off: bool,
    /// The end of its grace period.
    pub deleted_by: Option<Timestamp>,
    /// The snapshots that it should read in place of their sources, and does not.
    pub missed_snapshots: Snapshots,
    /// It has run to its end, or been evicted.
    pub ended: bool,
    pub is_unschedulable: bool,
    pub trouble: Option<Trouble>,
    /// Scheduled, with no container started. A missing volume looks like this, and only an Event tells.
    pub mounting_since: Option<Timestamp>,
    pub(crate) surface: Surface,
    pub(crate) has_readiness_gate: bool,
    pub(crate) crash: Option<Crash>,
}

/// A container that has ended with an error.
#[derive(Clone, Debug)]
pub(crate) struct Crash {
    pub container: String,
    pub restarts: u32,
    /// The kubelet has moved on from the run that failed.
    pub is_previous: bool,
}

impl Crash {
    fn read(container: &Value) -> Option<Self> {
        let has_failed =
            |state: &str| container[state]["terminated"]["exitCode"].as_i64().is_some_and(|code| code != 0);
        let is_over = container["state"]["terminated"].is_object();
        has_failed(if is_over { "state" } else { "lastState" }).then(|| Self {
            container: container["name"].text().to_owned(),
            restarts: container["restartCount"].count(),
            is_previous: !is_over,
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Trouble {
    pub message: String,
    /// When it starts to count as a failure. `None` for what only the progress deadline judges.
    pub fatal_at: Option<Timestamp>,
}

impl Pod {
    pub fn read(object: &Value) -> Self {
        let (meta, status) = (Meta::read(object), &object["status"]);
        let condition = |name: &str| status["conditions"].items().iter().find(|it| it["type"] == name);
        let started = status["startTime"].text().parse().unwrap_or(meta.created);
        let containers = || status["initContainerStatuses"].items().iter().chain(status["containerStatuses"].items());
        let unscheduled = condition("PodScheduled").filter(|it| it["status"] == "False").map(|it| Trouble {
            message: format!("{}: {}", it["reason"].text(), it["message"].text()),
            fatal_at: None,
        });
        let is_unschedulable = unscheduled.is_some() && !meta.deleting;
        let trouble = containers().find_map(|container| container_trouble(container, started)).or(unscheduled);
        let creating =
            |it: &Value| matches!(it["state"]["waiting"]["reason"].text(), "ContainerCreating" | "PodInitializing");
        let holds = |name: &str| condition(name).is_some_and(|it| it["status"] == "True");
        let gates = object["spec"]["readinessGates"].items();
        let shut =
            gates.iter().map(|gate| gate["conditionType"].text()).find(|gate| holds("ContainersReady") && !holds(gate));
        let trouble = trouble.or(shut.map(|gate| Trouble {
            message: format!("nothing has set its readiness gate {gate}; check the controller that should"),
            fatal_at: None,
        }));
        let mut missed_snapshots = config::snapshots(object);
        missed_snapshots.retain(|source, _| config::sources(object).contains_key(source));
        Self {
            surface: Surface::of(object),
            has_readiness_gate: !gates.is_empty(),
            crash: containers().filter(|_| !meta.deleting).find_map(Crash::read),
            node: node_of(object).to_owned(),
            is_ready: holds("Ready"),
            readiness_since: condition("Ready")
                .and_then(|it| it["lastTransitionTime"].text().parse().ok())
                .unwrap_or(meta.created),
            is_cut_off: holds("ContainersReady") && !holds("Ready") && object["spec"]["readinessGates"].is_null(),
            deleted_by: object["metadata"]["deletionTimestamp"].text().parse().ok(),
            missed_snapshots,
            is_unschedulable,
            ended: matches!(status["phase"].text(), "Succeeded" | "Failed"),
            trouble: trouble.filter(|_| !meta.deleting).map(|trouble| trouble.of(&meta.name)),
            mounting_since: (containers().next().is_some() && containers().all(creating)).then_some(started),
            meta,
        }
    }

    pub fn revision_hash(&self) -> &str {
        self.meta.label(REVISION_HASH).unwrap_or_default()
    }

    /// Takes in an Event, if it is a `FailedMount` of this pod.
    pub fn note_mount_failure(&mut self, event: &Value) {
        let Some(since) = self
            .mounting_since
            .filter(|_| event["reason"] == "FailedMount" && event["involvedObject"]["uid"] == *self.meta.uid)
        else {
            return;
        };
        let message = event["message"].text();
        let missing_config = ["configmap", "secret"].iter().any(|kind| message.contains(kind))
            && (message.contains("not found") || message.contains("non-existent"));
        if missing_config || self.trouble.is_none() {
            let trouble = Trouble {
                message: format!("FailedMount: {message}"),
                fatal_at: missing_config.then(|| GRACE.after(since)),
            };
            self.trouble = Some(trouble.of(&self.meta.name));
        }
    }

    /// When to start looking for a mount failure among the pod's Events.
    pub fn mount_check_at(&self) -> Option<Timestamp> {
        Some(GRACE.after(self.mounting_since?))
    }
}

/// Until a DaemonSet's pod is bound, only its affinity names its node.
pub fn node_of(pod: &Value) -> &str {
    let terms =
        &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"];
    pod["spec"]["nodeName"].as_str().unwrap_or(terms[0]["matchFields"][0]["values"][0].text())
}

impl Trouble {
    /// [`Trouble::fatal_at`], if what the kubelet retries gets `grace`.
    pub(crate) fn fatal_after(&self, grace: Span) -> Option<Timestamp> {
        self.fatal_at.map(|at| if at == Timestamp::UNIX_EPOCH { at } else { grace.after(GRACE.before(at)) })
    }

    fn of(self, pod: &str) -> Self {
        Self { message: one_line(&format!("pod {pod}: {}", self.message), 400), ..self }
    }
}

fn container_trouble(container: &Value, started: Timestamp) -> Option<Trouble> {
    let (name, state) = (container["name"].text(), &container["state"]);
    let exit = state.get("terminated").unwrap_or(&container["lastState"]["terminated"]);
    let waiting = state["waiting"]["reason"].text();
    let crashed =
        waiting == "CrashLoopBackOff" || state["terminated"]["exitCode"].as_i64().is_some_and(|code| code != 0);
    let (cause, fatal_at) = if exit["reason"] == "OOMKilled" {
        ("OOMKilled".to_owned(), Timestamp::UNIX_EPOCH)
    } else if crashed && container["restartCount"].count() >= CRASH_LOOP_RESTARTS {
        let cause = format!(
            "CrashLoopBackOff: exit code {} ({}) {}",
            exit["exitCode"],
            exit["reason"].text(),
            exit["message"].text()
        );
        (cause, Timestamp::UNIX_EPOCH)
    } else if waiting == "InvalidImageName" {
        (format!("{waiting}: {}", state["waiting"]["message"].text()), Timestamp::UNIX_EPOCH)
    } else if CANNOT_START.contains(&waiting) {
        (format!("{waiting}: {}", state["waiting"]["message"].text()), GRACE.after(started))
    } else {
        return None;
    };
    Some(Trouble { message: format!("container {name}: {cause}"), fatal_at: Some(fatal_at) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn fatal_after(container: Value) -> Option<i64> {
        let pod = json!({"metadata": {"name": "p"}, "status": {"startTime": "1970-01-01T00:00:00Z", "initContainerStatuses": [container]}});
        Pod::read(&pod).trouble?.fatal_at.map(|at| at.as_second())
    }

    #[test]
    fn only_lasting_faults_are_fatal() {
        let backoff = json!({"waiting": {"reason": "CrashLoopBackOff"}});
        assert_eq!(fatal_after(json!({"restartCount": 1, "state": backoff})), None);
        assert_eq!(fatal_after(json!({"restartCount": 2, "state": backoff})), Some(0));
        assert_eq!(fatal_after(json!({"restartCount": 2, "state": {"running": {}}})), None);
        assert_eq!(fatal_after(json!({"restartCount": 2, "state": {"terminated": {"exitCode": 0}}})), None);
        assert_eq!(fatal_after(json!({"lastState": {"terminated": {"reason": "OOMKilled"}}})), Some(0));
        assert_eq!(fatal_after(json!({"state": {"waiting": {"reason": "ImagePullBackOff"}}})), Some(20));
        assert_eq!(fatal_after(json!({"state": {"waiting": {"reason": "ContainerCreating"}}})), None);
    }
}
