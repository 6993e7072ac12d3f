//! The mark on a held workload. It is stored atomically with the update that it holds.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::keys::{HELD, HOLD};
use crate::model::values::{
    hash::text_hash,
    json::{Json, is_false},
    span::Span,
};

const MOST_REPLACED: usize = 10;
/// A partition above every place, also after a scale-up.
const NO_POD: u32 = i32::MAX.unsigned_abs();
/// One apply can bring a template, and only then the plan's new gate or the route. Nothing may start before those.
const QUIET: Span = Span::seconds(1);
/// Helm and its like write ConfigMaps first, and workloads some time later.
const QUIET_AFTER_CONFIG: Span = Span::seconds(3);

/// Starts the message of the Deployment condition that reports a rejection.
pub const REJECTION_PREFIX: &str = "Rollgate rejected ";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Hold {
    /// Hash of the template that is allowed to run.
    pub stable: String,
    /// Hash of the template as admission last saw it.
    pub pending: String,
    pub requested_by: String,
    pub requested_at: Timestamp,
    /// Earlier requesters whose changes may be part of the pending template.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub also_changed_by: Vec<String>,
    /// The user's own `spec.paused`.
    #[serde(skip_serializing_if = "is_false")]
    pub owner_paused: bool,
    /// The user's own strategy for a DaemonSet or a StatefulSet is OnDelete.
    #[serde(skip_serializing_if = "is_false")]
    pub owner_on_delete: bool,
    /// The Deployment's strategy is Recreate. A change of it changes the mark, so no write that relied on the old one lands.
    #[serde(skip_serializing_if = "is_false")]
    pub owner_recreates: bool,
    /// The nodes on which a DaemonSet's stored template may run. Only the worker sets them, and a new template clears them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<String>,
    /// The user's own `partition` of a StatefulSet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner_partition: Option<u32>,
    /// The ControllerRevision of the pods below that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_revision: Option<String>,
    /// From which place on a StatefulSet's stored template may run. Only the worker sets it, and a new template clears it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition: Option<u32>,
    /// A StatefulSet's pods from this time on that do not run the stable template are a rollout's, not their owner's choice.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tried_since: Option<Timestamp>,
    /// Pods that have run a new template go back to the stable one only when a person asks for that.
    #[serde(skip_serializing_if = "is_false")]
    pub keeps_pods: bool,
    /// In place of `nodes`, all of them: the template is being promoted.
    #[serde(rename = "everywhere", skip_serializing_if = "is_false")]
    pub is_everywhere: bool,
    /// The last change came from an edit of the configuration.
    #[serde(rename = "configEdit", skip_serializing_if = "is_false")]
    pub is_config_edit: bool,
    /// Stable serves, and the change takes no label, port or configuration from it. So nothing is urgent.
    #[serde(rename = "plain", skip_serializing_if = "is_false")]
    pub is_plain: bool,
    /// A resourceVersion from before the ConfigMaps that the change drops can have been pruned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_version: Option<String>,
    /// The user's own `revisionHistoryLimit`, if the hold has raised it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history_limit: Option<u64>,
    /// The workload is handed over to its controller, so the stored template may run. Only the worker sets this, and a new template clears it.
    #[serde(skip_serializing_if = "is_false")]
    pub released: bool,
    /// `stable` was moved back once, because an interrupted roll had stalled.
    #[serde(skip_serializing_if = "is_false")]
    pub fell_back: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejected: Option<Rejection>,
    /// The wish to ship the stored template without the gate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bypass: Option<Exemption>,
    /// A use of the verb `bypass` that the worker has yet to report as an Event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notice: Option<Exemption>,
    /// Why the change has no revision, and the way out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unrecorded: Option<String>,
    /// The rejected template only restarts the stable one, so another restart is a new attempt.
    #[serde(rename = "rejectedRestart", skip_serializing_if = "is_false")]
    pub is_rejected_restart: bool,
    /// Which Service has no ready stable pod since the rollback, and the way out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outage: Option<String>,
    /// The hashes of the last releases whose templates were replaced during this hold. Some never get a revision.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replaced_releases: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rejection {
    pub revision: u32,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Exemption {
    /// Who used the verb bypass.
    pub by: String,
    /// When.
    pub at: Timestamp,
    /// Why, or how.
    pub reason: String,
}

/// A release's name can be of any length.
pub(crate) fn release_hash(release: &str) -> String {
    text_hash(release, 10)
}

impl Hold {
    /// Only the label makes a hold, since admission never sees an ungated workload without it.
    /// An annotation that cannot be read still holds: damage must never ship a template.
    pub fn read(workload: &Value) -> Option<Self> {
        workload.label(HELD).map(|_| workload.mark(HOLD).unwrap_or_default())
    }

    /// Whether the workload's own controller may roll out the stored template.
    pub(crate) fn is_handed_over(&self) -> bool {
        self.released
    }

    /// The `partition` that the hold gives a StatefulSet.
    pub(crate) fn partition_in_force(&self) -> u32 {
        self.partition.unwrap_or(NO_POD).max(self.owner_partition.unwrap_or(0))
    }

    /// Changes that land before this moment give one revision.
    pub(crate) fn quiet_until(&self) -> Timestamp {
        if self.is_config_edit { QUIET_AFTER_CONFIG } else { QUIET }.after(self.requested_at)
    }

    /// How long the worker need not even look.
    pub(crate) fn slack(&self, now: Timestamp) -> Span {
        let can_wait = self.is_plain && self.bypass.is_none() && now < self.quiet_until();
        if can_wait { Span::between(now, self.quiet_until()).min(QUIET) } else { Span::ZERO }
    }

    pub(crate) fn note_replaced(&mut self, release: &str) {
        self.replaced_releases.insert(0, release_hash(release));
        self.replaced_releases.truncate(MOST_REPLACED);
    }

    /// The value of the label [`HELD`].
    pub fn state(&self) -> &'static str {
        match self {
            Self { released: true, .. } => "released",
            Self { rejected: Some(_), .. } => "rejected",
            _ => "waiting",
        }
    }
}
