//! RolloutRevision. Doc comments here are what `kubectl explain` prints.

use jiff::Timestamp;
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    decision::{Action, Decision, Refusal},
    status::{Phase, RevisionStatus},
};
use crate::model::{
    marks::{hold::Hold, meta::Meta},
    plan::{gate::Gate, unknown_fields},
    values::{
        handle::Handle,
        hash::template_hash,
        json::{Json, to_value},
        newer,
    },
};

/// The field selector for revisions that have not ended. It includes those with no status yet.
pub const UNFINISHED: &str =
    "status.phase!=Succeeded,status.phase!=Failed,status.phase!=Superseded,status.phase!=Cancelled";

/// The bytes that a revision has for templates. etcd takes 1.5 MiB, and the status needs the rest.
pub(crate) const ROOM_FOR_TEMPLATES: usize = 1_100_000;

/// What is being rolled out, and what people decided about it. Only decisions can be added.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "rollgate.dev",
    version = "v1",
    kind = "RolloutRevision",
    namespaced,
    status = "RevisionStatus",
    category = "rollgate",
    shortname = "rrev",
    doc = "One attempt to roll out a pod template. Rollgate creates it when it holds a change.",
    selectable = ".status.phase",
    selectable = ".status.waitingFor",
    selectable = ".status.record",
    selectable = ".spec.workload.name",
    printcolumn = r#"{"name":"Workload","type":"string","jsonPath":".spec.workload.name"}"#,
    printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"Step","type":"integer","jsonPath":".status.step"}"#,
    printcolumn = r#"{"name":"Weight","type":"integer","jsonPath":".status.weight"}"#,
    printcolumn = r#"{"name":"Waiting-For","type":"string","jsonPath":".status.waitingFor"}"#,
    printcolumn = r#"{"name":"Requested-By","type":"string","jsonPath":".spec.requestedBy"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Message","type":"string","jsonPath":".status.message"}"#,
    printcolumn = r#"{"name":"Images","type":"string","priority":1,"jsonPath":".spec.template.spec.containers[*].image"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct RevisionSpec {
    /// The workload, in the same namespace.
    pub workload: WorkloadRef,
    /// Counts the workload's attempts. Numbers only rise.
    pub number: u32,
    /// The hash of the pod template.
    pub hash: String,
    /// The pod template, exactly as it was stored.
    #[schemars(schema_with = "raw_object")]
    pub template: Value,
    /// The template that was stable when this attempt began. It is left out if the two are too large for one object.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    #[schemars(schema_with = "raw_object")]
    pub stable_template: Value,
    /// The user who applied the change.
    pub requested_by: String,
    /// When it was applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requested_at: Option<Timestamp>,
    /// Others who changed the template since it was last stable. They too count as its authors at a gate.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also_changed_by: Vec<String>,
    /// The workload's annotation rollgate.dev/release when this attempt began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    /// The hashes of the last releases that a newer template replaced before this attempt began.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replaced_releases: Vec<String>,
    /// The decision on the failed revision before it that asked for this attempt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<Decision>,
    /// Why this attempt skips the steps: it is a Restart, or a Return to a recent stable template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fast_track: Option<Shortcut>,
    /// The hashes of the templates that were stable up to this attempt, oldest first, without those that were undone or rolled back. Only one of these can be a Return.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lineage: Vec<String>,
    /// Approvals and other decisions, oldest first. Append one to decide; Rollgate checks and signs it.
    #[serde(default)]
    pub decisions: Vec<Decision>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkloadRef {
    /// Deployment, DaemonSet or StatefulSet.
    pub kind: String,
    /// The workload's name.
    pub name: String,
    /// Tells the workload from a later one of the same name.
    pub uid: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Shortcut {
    Restart,
    Return,
}

impl WorkloadRef {
    pub fn handle(&self) -> Handle {
        Handle::of_kind(&self.kind, &self.name)
    }

    /// A newer Rollgate may gate more kinds.
    pub(crate) fn is_known(&self) -> bool {
        Handle::knows(&self.kind)
    }
}

impl RevisionSpec {
    pub fn images(&self) -> Vec<String> {
        self.template["spec"]["containers"].items().iter().map(|it| it["image"].text().to_owned()).collect()
    }
}

fn raw_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// A stored revision.
#[derive(Clone, Debug)]
pub struct Revision {
    pub meta: Meta,
    pub spec: RevisionSpec,
    /// The default until the worker has written one.
    pub status: RevisionStatus,
}

/// What a newer Rollgate has stored in a revision, and this one cannot follow.
#[derive(Clone, Debug, Default)]
pub(crate) struct Novelties(Vec<String>);

impl Novelties {
    /// Whether this version cannot even tell what the revision is about, or where it stands.
    pub fn hide_state(&self) -> bool {
        self.0
            .iter()
            .any(|path| ["spec.workload.kind", "status.phase", "status.outcome.phase"].contains(&path.as_str()))
    }

    pub fn describe(&self) -> Option<String> {
        // The rest are results, which this version replaces with its own.
        let is_binding = |path: &&String| ["spec.", "status.plan", "status.gate"].iter().any(|it| path.starts_with(it));
        let path = self.0.iter().find(is_binding).or(self.0.first().filter(|_| self.hide_state()))?;
        Some(format!("a newer Rollgate wrote {path}, which this version cannot follow; finish the upgrade"))
    }
}

impl Revision {
    pub fn read(object: &Value) -> Result<Self, serde_json::Error> {
        Ok(Self::read_with_novelties(object)?.0)
    }

    /// A value that this version lacks gets a stand-in that passes nothing.
    pub(crate) fn read_with_novelties(object: &Value) -> Result<(Self, Novelties), serde_json::Error> {
        let has_ended = !object["status"]["decisionsAtEnd"].is_null();
        let stand_in = |field: &str| match field {
            "phase" => Some(if has_ended { "Cancelled" } else { "Progressing" }),
            "result" => Some("Error"),
            _ => None,
        };
        let (spec, in_spec) = newer::read::<RevisionSpec>(&object["spec"], stand_in)?;
        let (status, in_status) = newer::read::<Option<RevisionStatus>>(&object["status"], stand_in)?;
        let mut paths: Vec<String> =
            (!spec.workload.is_known()).then(|| "spec.workload.kind".into()).into_iter().collect();
        paths.extend(in_spec.iter().map(|path| format!("spec.{path}")));
        paths.extend(in_status.iter().map(|path| format!("status.{path}")));
        let in_plan = unknown_fields::in_spec(&object["status"]["plan"]["spec"]);
        paths.extend(in_plan.iter().map(|field| format!("status.plan.{}", field.path)));
        let (mut status, novelties) = (status.unwrap_or_default(), Novelties(paths));
        if novelties.hide_state() {
            status.message = format!("{} ({})", status.message, novelties.describe().unwrap_or_default());
        }
        Ok((Self { meta: Meta::read(object), spec, status }, novelties))
    }

    /// `status` as it is to be stored in place of `stored`, with all that a newer Rollgate has put there.
    pub(crate) fn status_over(&self, stored: &Value, status: &RevisionStatus) -> Value {
        let mut merged = newer::keep_unknown(stored, &to_value(&self.status), to_value(status));
        if let Some(plan) = status.plan.as_ref().filter(|plan| stored["plan"]["hash"] != plan.hash) {
            merged.put(&["plan"], to_value(plan));
        }
        merged
    }

    pub fn is_author(&self, user: &str) -> bool {
        self.spec.requested_by == user || self.spec.also_changed_by.iter().any(|other| other == user)
    }

    /// An earlier version did not store the time of the apply, which is about a second before the revision's own.
    pub(crate) fn applied_at(&self) -> Timestamp {
        self.spec.requested_at.unwrap_or(self.meta.created)
    }

    pub fn is_finished(&self) -> bool {
        self.status.phase.is_final()
    }

    /// Whether a `retry` or `bypass` asks for another attempt at this failed revision's template.
    pub fn revival(&self) -> Option<&Decision> {
        let since = self.spec.decisions.iter().skip(self.status.decisions_at_end? as usize);
        let wishes = since.filter(|decision| matches!(decision.action, Action::Retry | Action::Bypass));
        wishes.max_by_key(|decision| decision.action == Action::Bypass).filter(|_| self.status.phase == Phase::Failed)
    }

    /// The index of the decision that has asked for another attempt while this one was stopped.
    pub(crate) fn early_revival(&self) -> Option<usize> {
        let failed_at = self.status.outcome.as_ref().filter(|_| self.decision(Action::Rollback).is_none())?.at;
        // Replicas' clocks can differ, and only a bypass can also have come before the failure.
        let is_wish = |it: &Decision| match it.action {
            Action::Bypass => self.status.bypass.is_none() || it.at > Some(failed_at),
            action => action == Action::Retry,
        };
        // The condition goes as soon as the clean-up goes on.
        let could_stop = self.status.plan.as_ref().is_some_and(|plan| plan.spec.stops());
        self.spec.decisions.iter().position(is_wish).filter(|_| could_stop)
    }

    /// A retry or a bypass only makes sense while this revision's template is the one that is held.
    pub fn check_current(&self, workload: &Value) -> Result<(), Refusal> {
        let name = &self.meta.name;
        if !self.is_finished() {
            let remedy = format!(
                "a newer template waits for revision {name} to end; resume that revision if it is paused, then bypass the next one"
            );
            let is_stored = template_hash(&workload["spec"]["template"]) == self.spec.hash;
            return if is_stored { Ok(()) } else { Err(Refusal::WrongMoment(remedy)) };
        }
        let rejection = Hold::read(workload).and_then(|hold| hold.rejected);
        if rejection.is_some_and(|it| it.revision == self.spec.number)
            && workload["metadata"]["uid"] == *self.spec.workload.uid
        {
            return Ok(());
        }
        Err(Refusal::WrongMoment(format!(
            "the workload has moved on from revision {name}; apply its template again to run it"
        )))
    }

    pub fn decision(&self, action: Action) -> Option<&Decision> {
        self.spec.decisions.iter().find(|decision| decision.action == action)
    }

    /// The `pause` that no `resume` has followed.
    pub fn pause(&self) -> Option<&Decision> {
        self.last_pause_or_resume().filter(|decision| decision.action == Action::Pause)
    }

    pub(super) fn last_pause_or_resume(&self) -> Option<&Decision> {
        self.spec.decisions.iter().rfind(|decision| matches!(decision.action, Action::Pause | Action::Resume))
    }

    /// The people whose approvals, from decision `first` on, count for a gate.
    pub fn approvers(&self, gate: &Gate, action: Action, first: u32) -> Vec<&str> {
        let mut people: Vec<&str> = Vec::new();
        for decision in self.spec.decisions.iter().skip(first as usize) {
            let eligible =
                gate.admits_groups(&decision.groups) && (gate.allows_self_approval() || !self.is_author(&decision.by));
            if decision.action == action && eligible && !people.contains(&decision.by.as_str()) {
                people.push(&decision.by);
            }
        }
        people
    }
}
