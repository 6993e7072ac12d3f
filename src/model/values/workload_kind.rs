//! The table of what differs between the kinds of workload. ARCHITECTURE.md says what else a new kind needs.

use serde::Deserialize;
use serde_json::Value;

use super::{amount::Amount, kind::Kind};

pub const POD_HASH: &str = "pod-template-hash";
pub const REVISION_HASH: &str = "controller-revision-hash";
/// The label that, with `true`, extends a Namespace's plan to its StatefulSets.
pub(crate) const STATEFUL_SETS: &str = "rollgate.dev/statefulsets";

/// How a kind replaces its pods. The engine and admission each match on this once.
#[derive(Clone, Copy)]
pub(crate) enum Replacement {
    ByReplicaSet,
    NodeByNode,
    ByOrdinal,
}

pub(crate) struct WorkloadKind {
    pub kind: Kind,
    pub replacement: Replacement,
    /// As kubectl takes it. Messages use the first.
    pub spellings: [&'static str; 3],
    /// A typical name, for messages.
    pub example: &'static str,
    /// Stands before a workload's name in a mark.
    pub mark_prefix: &'static str,
    /// Follows a workload's name in its revisions' names, since two kinds can share a name.
    pub revision_suffix: &'static str,
    /// The pod label that tells its templates apart.
    pub hash_label: &'static str,
    /// The kind in which its controller keeps each template.
    pub history: Kind,
    /// Whether its controller copies the workload's annotations to those objects.
    pub copies_annotations: bool,
    /// Whether a plan's `readyThreshold` lets a rollout end without some pods.
    pub has_ready_threshold: bool,
    /// Whether a step's `nodes` applies to it.
    pub chooses_nodes: bool,
    /// Whether a plan's `onFailure: Stop` applies to it.
    pub can_stop: bool,
    /// Whether only the Pod hook keeps a held template from its new pods.
    pub needs_pod_hook: bool,
    /// The further label without which a Namespace's plan leaves it out.
    pub opt_in: Option<&'static str>,
    /// What a step's `replicas` counts, for messages.
    pub unit: &'static str,
    /// The JSON pointer to how many pods it should have.
    pub wanted_pods: &'static str,
    /// The fields of its status that count all pods, the updated ones and the available ones.
    pub pod_counts: [&'static str; 3],
    /// The field of its spec that has `rollingUpdate`.
    pub strategy: &'static str,
    /// How many of so many pods its controller lets be unavailable under that `rollingUpdate`.
    pub max_unavailable: fn(&Value, u32) -> u32,
}

impl WorkloadKind {
    pub const ALL: &[Self] = &[
        Self {
            kind: Kind::Deployment,
            replacement: Replacement::ByReplicaSet,
            spellings: ["deploy", "deployment", "deployments"],
            example: "web",
            mark_prefix: "",
            revision_suffix: "",
            hash_label: POD_HASH,
            history: Kind::ReplicaSet,
            copies_annotations: true,
            has_ready_threshold: false,
            chooses_nodes: false,
            can_stop: false,
            needs_pod_hook: false,
            opt_in: None,
            unit: "pod",
            wanted_pods: "/spec/replicas",
            pod_counts: ["replicas", "updatedReplicas", "availableReplicas"],
            strategy: "strategy",
            max_unavailable: rounded_down,
        },
        Self {
            kind: Kind::DaemonSet,
            replacement: Replacement::NodeByNode,
            spellings: ["ds", "daemonset", "daemonsets"],
            example: "agent",
            mark_prefix: "daemonset/",
            revision_suffix: ".ds",
            hash_label: REVISION_HASH,
            history: Kind::ControllerRevision,
            copies_annotations: false,
            has_ready_threshold: true,
            chooses_nodes: true,
            can_stop: false,
            needs_pod_hook: true,
            opt_in: None,
            unit: "node",
            wanted_pods: "/status/desiredNumberScheduled",
            pod_counts: ["currentNumberScheduled", "updatedNumberScheduled", "numberAvailable"],
            strategy: "updateStrategy",
            max_unavailable: at_least_one,
        },
        Self {
            kind: Kind::StatefulSet,
            replacement: Replacement::ByOrdinal,
            spellings: ["sts", "statefulset", "statefulsets"],
            example: "db",
            mark_prefix: "statefulset/",
            revision_suffix: ".sts",
            hash_label: REVISION_HASH,
            history: Kind::ControllerRevision,
            copies_annotations: false,
            has_ready_threshold: false,
            chooses_nodes: false,
            can_stop: true,
            needs_pod_hook: false,
            opt_in: Some(STATEFUL_SETS),
            unit: "pod",
            wanted_pods: "/spec/replicas",
            pod_counts: ["replicas", "updatedReplicas", "availableReplicas"],
            strategy: "updateStrategy",
            // The field is behind a feature gate.
            max_unavailable: |_, _| 1,
        },
    ];

    /// What a name without a kind means.
    pub const DEFAULT: &Self = &Self::ALL[0];

    pub fn find(is_it: impl Fn(&Self) -> bool) -> Option<&'static Self> {
        Self::ALL.iter().find(|row| is_it(row))
    }

    /// A kind that is no workload gets the default.
    pub fn of(kind: Kind) -> &'static Self {
        Self::find(|row| row.kind == kind).unwrap_or(Self::DEFAULT)
    }

    /// All kinds in a sentence, as in "a, b or c".
    pub fn listed(conjunction: &str, each: impl Fn(&Self) -> String) -> String {
        let mut words: Vec<String> = Self::ALL.iter().map(each).collect();
        let last = words.pop().unwrap_or_default();
        format!("{} {conjunction} {last}", words.join(", "))
    }
}

impl Kind {
    pub(crate) fn is_workload(self) -> bool {
        WorkloadKind::find(|row| row.kind == self).is_some()
    }
}

/// How many pods a `rollingUpdate` allows on top of `replicas`.
pub(crate) fn max_surge(rolling: &Value, replicas: u32) -> u32 {
    amount_or_quarter(&rolling["maxSurge"]).of(replicas)
}

fn amount_or_quarter(field: &Value) -> Amount {
    Amount::deserialize(field).unwrap_or(Amount::Percent(25))
}

fn rounded_down(rolling: &Value, replicas: u32) -> u32 {
    // The native controller's rule: with no surge, one pod may always be unavailable.
    let least = u32::from(max_surge(rolling, replicas) == 0);
    amount_or_quarter(&rolling["maxUnavailable"]).of_rounded_down(replicas).max(least)
}

fn at_least_one(rolling: &Value, replicas: u32) -> u32 {
    Amount::deserialize(&rolling["maxUnavailable"]).map_or(1, |amount| amount.of(replicas).max(1))
}
