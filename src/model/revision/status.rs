//! The status of a RolloutRevision: all that the worker remembers. `kubectl explain` prints these comments.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::decision::Action;
pub use crate::model::values::condition::Condition;
use crate::model::{
    marks::hold::Exemption,
    plan::{
        alert::Unsent, analysis::CheckStatus, custom_router::CustomRouter, gate::Gate, hook::HookStatus, spec::Plan,
    },
    values::{json::is_false, kind::Kind},
};

/// Where the attempt stands, and why.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RevisionStatus {
    /// Pending, Progressing, Promoting or RollingBack; then, once clean-up is complete, Succeeded, Failed, Superseded or Cancelled.
    pub phase: Phase,
    /// The approval that the revision needs now: confirm-rollout, confirm-step or confirm-promotion.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_for: Option<Action>,
    /// The current step, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<u32>,
    /// The percentage of traffic that the canary really has. It ends at 100 after a promotion, and otherwise at 0.
    pub weight: u32,
    /// What is happening, in a sentence.
    pub message: String,
    /// The revision's page in the hosted dashboard.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Protection that the plan asks for and this revision does not get, and checks that can hardly fail.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Ready, Progressing, Paused and Stalled.
    pub conditions: Vec<Condition>,
    /// The generation that this status answers. Each decision raises the generation.
    pub observed_generation: u32,
    /// The pods of the stable template.
    pub stable: Side,
    /// The pods of this revision's template.
    pub canary: Side,
    /// The new pods of the stable template that a step compares with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Side>,
    /// What the revision waits for besides approvals, hooks and checks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay: Option<Delay>,
    /// The bake, once it has begun.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bake: Option<Baking>,
    /// Where it stands among the workloads that it is released with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub together: Option<Together>,
    /// The plan that the revision runs under. It outlives the plan object, and keeps every gate that it once required.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<PlanCopy>,
    /// The Service and routes that were found when the canary began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traffic: Option<TrafficTargets>,
    /// The plan's optional routes and checks that do not apply to this workload.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<Skipped>,
    /// A DaemonSet's canary nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<ChosenNodes>,
    /// The last measurement of each check.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<CheckStatus>,
    /// The last answer of each hook.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<HookStatus>,
    /// Alerts that are still to be sent, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unsent_alerts: Vec<Unsent>,
    /// With the chart's value record: Due until that webhook has the finished revision, and then Sent, or Dropped after a week of attempts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record: Option<String>,
    /// The gate that the revision has reached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate: Option<ReachedGate>,
    /// The hash of the template that Rollgate fell back to during this attempt, because the stable one had stalled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fell_back_to: Option<String>,
    /// The bypass that let this revision skip its remaining gates and steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bypass: Option<Exemption>,
    /// The timers. A resume moves them forward by the length of the pause.
    pub clock: Clock,
    /// How the attempt will end, once that is decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// How many decisions there were when the attempt ended. A later retry or bypass starts a new one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decisions_at_end: Option<u32>,
    /// The last 50 transitions, oldest first.
    pub timeline: Vec<Entry>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Pending,
    Progressing,
    Promoting,
    RollingBack,
    Succeeded,
    Failed,
    Superseded,
    Cancelled,
}

impl Phase {
    pub const UNFINISHED: [Self; 4] = [Self::Pending, Self::Progressing, Self::Promoting, Self::RollingBack];
    pub const FINAL: [Self; 4] = [Self::Succeeded, Self::Failed, Self::Superseded, Self::Cancelled];

    pub fn is_final(self) -> bool {
        Self::FINAL.contains(&self)
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&format!("{self:?}"))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Side {
    /// The pods' label pod-template-hash, or for a DaemonSet or a StatefulSet controller-revision-hash.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_hash: Option<String>,
    /// How many pods are wanted.
    pub replicas: u32,
    /// How many have been ready for minReadySeconds.
    pub available_replicas: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChosenNodes {
    /// Their names, sorted.
    pub names: Vec<String>,
    /// The hash of the step that they were last chosen for.
    pub basis: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PlanCopy {
    /// RolloutPlan or ClusterRolloutPlan.
    pub kind: String,
    /// The plan's name.
    pub name: String,
    /// The hash of the plan's spec when it was last read.
    pub hash: String,
    /// The plan as this revision follows it.
    pub spec: Plan,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TrafficTargets {
    /// The user's Service. Absent when there is none, or when it also serves another workload.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<String>,
    /// The Service that Rollgate created for the canary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub canary_service: Option<String>,
    /// The routes that carry the weight, and their DestinationRules. With none, the Service switches if there is a canary Service, and otherwise traffic splits by pod count.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub routes: Vec<RouteTarget>,
    /// The canary is a subset of the Service.
    #[serde(default, skip_serializing_if = "is_false")]
    pub by_subset: bool,
    /// The pods have a readiness gate, so the canary's Service joins the routes at weight 0 before its pods start.
    #[serde(default, skip_serializing_if = "is_false")]
    pub joins_early: bool,
    /// Their first host name, which a probe through the gateway asks for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// Other Services that select only this workload, and so keep to the stable pods too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kept_services: Vec<String>,
    /// Other Services that select the canary pods, and send them traffic whatever the weight. At most 10 are listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_services: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Skipped {
    /// Route or Check.
    pub kind: String,
    /// A check's name. For a route its kind, and its name if the plan gives one.
    pub name: String,
    /// Why it does not apply.
    pub cause: String,
}

impl Skipped {
    pub(crate) const ROUTE: &str = "Route";
    pub(crate) const CHECK: &str = "Check";

    pub(crate) fn describe(&self) -> String {
        format!("The optional {} {} is skipped, because {}", self.kind.to_lowercase(), self.name, self.cause)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RouteTarget {
    /// Its kind.
    pub kind: String,
    /// Its name, or `NAMESPACE/NAME` if it is in another namespace.
    pub name: String,
    /// The installer's declaration of a kind that is not built in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub router: Option<CustomRouter>,
}

impl RouteTarget {
    pub fn title(&self) -> String {
        format!("{} {}", self.kind, self.name)
    }

    pub fn as_kind(&self) -> Option<Kind> {
        self.router
            .as_ref()
            .map(CustomRouter::as_kind)
            .or_else(|| Kind::splittable().find(|kind| kind.name() == self.kind))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Delay {
    /// Freeze, Window, Blocker, After, Queue for the limit on running rollouts, or Release for the other workloads of its release.
    pub reason: DelayReason,
    /// When it will go on, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DelayReason {
    Freeze,
    Window,
    Queue,
    Release,
    Blocker,
    After,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Baking {
    /// When it will be over, if its checks pass then. A pause moves this.
    pub until: Timestamp,
    /// When the routers had stopped sending requests to the canary's Service. The drain counts from here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traffic_left_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Together {
    /// The other workloads.
    pub members: Vec<String>,
    /// One of them that fails from this moment on rolls this revision back.
    pub since: Timestamp,
    /// It could be promoted now, and waits only for them.
    #[serde(default, skip_serializing_if = "is_false")]
    pub passed: bool,
    /// Their revisions that are promoted with this one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub revisions: Vec<String>,
    /// Its own pods are replaced and baked, and it waits only for those revisions.
    #[serde(default, skip_serializing_if = "is_false")]
    pub replaced: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReachedGate {
    /// The decision that passes it.
    pub action: Action,
    /// When it was reached.
    pub since: Timestamp,
    /// The index in spec.decisions from which approvals count, so that none reaches a later gate.
    pub first_decision: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Clock {
    /// When this status was written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updated_at: Option<Timestamp>,
    /// How often a step has begun, or begun again. A measurement counts only in the round in which it began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub round: Option<u32>,
    /// When the current step first had its pods and its weight. With no canary, when the new pods had replaced the old. In a bake, when that began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step_reached_at: Option<Timestamp>,
    /// Since when the canary of a reached step has been short of pods. The step's time stands still meanwhile.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub short_since: Option<Timestamp>,
    /// When it last had all of them again, until it has stayed so for a while.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recovered_at: Option<Timestamp>,
    /// The last progress, while the revision waits for the cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    /// When the current pause began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused_at: Option<Timestamp>,
    /// When the canary's last requests will have drained.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drained_at: Option<Timestamp>,
    /// The same for a baseline that is no longer wanted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline_drained_at: Option<Timestamp>,
    /// When the weight began to return to the Service in steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hand_back_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    /// When the best count was first seen.
    pub at: Timestamp,
    /// The best count of pods so far. Only a higher one is progress.
    pub best: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    /// The final phase.
    pub phase: Phase,
    /// The cause, in one word.
    pub reason: String,
    /// The cause, in a sentence.
    pub message: String,
    /// When it was decided.
    #[serde(default)]
    pub at: Timestamp,
    /// Whether this revision's template is the stable one from now on.
    #[serde(default, skip_serializing_if = "is_false")]
    pub becomes_stable: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    /// When it happened.
    pub at: Timestamp,
    /// What happened, in one word. If there is a Kubernetes Event, this is its reason too.
    pub reason: String,
    /// What happened, in a sentence.
    pub message: String,
    /// The canary's share of the traffic just after it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight: Option<u32>,
}

impl Clock {
    pub fn restart_step(&mut self) {
        (self.step_reached_at, self.short_since, self.recovered_at, self.progress) = (None, None, None, None);
        self.round = Some(self.round.unwrap_or(0).wrapping_add(1));
    }
}

impl RevisionStatus {
    pub(crate) const RECORD_DUE: &str = "Due";

    pub(crate) fn is_record_due(&self) -> bool {
        self.record.as_deref() == Some(Self::RECORD_DUE)
    }

    /// Whether this revision's template became the stable one.
    pub fn has_shipped(&self) -> bool {
        self.outcome.as_ref().is_some_and(|outcome| outcome.becomes_stable)
    }

    /// Whether the bake has begun, and nobody has bypassed it. That stays so after the outcome.
    pub(crate) fn is_baking(&self) -> bool {
        self.bake.is_some() && self.bypass.is_none()
    }

    pub fn route_kinds(&self) -> impl Iterator<Item = Kind> {
        self.traffic.iter().flat_map(|traffic| &traffic.routes).filter_map(RouteTarget::as_kind)
    }

    /// Whether it waits for a person or for its time, and not for the cluster.
    pub fn is_waiting(&self) -> bool {
        self.waiting_for.is_some() || self.delay.is_some() || self.holds("Paused")
    }

    pub fn is_written(&self) -> bool {
        self.clock.updated_at.is_some()
    }

    pub fn holds(&self, condition: &str) -> bool {
        self.conditions.iter().any(|found| found.name == condition && found.status == "True")
    }

    /// The rules of the gate that `action` passes, at the current step.
    pub fn gate_rules(&self, action: Action) -> Option<&Gate> {
        let plan = &self.plan.as_ref()?.spec;
        match action {
            Action::ConfirmRollout => plan.rollout_gate(),
            Action::ConfirmStep => plan.step(self.step?)?.gate.as_ref(),
            Action::ConfirmPromotion => plan.promotion_gate(),
            _ => None,
        }
    }
}
