//! RolloutPlan and ClusterRolloutPlan. Doc comments here are what `kubectl explain` prints.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    alert::Alert,
    amount::Amount,
    analysis::{Analysis, Check},
    hook::Hook,
    selector::Selector,
    span::Span,
    status::Condition,
    template::Values,
};

/// How changes to a workload are approved and rolled out. Every field is optional.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "rollgate.dev",
    version = "v1",
    kind = "RolloutPlan",
    namespaced,
    status = "PlanStatus",
    category = "rollgate",
    doc = "A plan for the workloads in its namespace that name it in the label rollgate.dev/plan.",
    printcolumn = r#"{"name":"Valid","type":"string","jsonPath":".status.conditions[?(@.type==\"Valid\")].status"}"#,
    printcolumn = r#"{"name":"Summary","type":"string","jsonPath":".status.conditions[?(@.type==\"Valid\")].message"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// Values for {{ vars.NAME }} in checks. A workload's annotation rollgate.dev/var.NAME overrides one.
    #[serde(default, skip_serializing_if = "Values::is_empty")]
    pub vars: Values,
    /// Approvals that a revision needs. An absent gate is open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gates: Option<Gates>,
    /// How requests reach the canary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traffic: Option<Traffic>,
    /// The stages of the canary, numbered from 1. With none, only the gates apply. At most 50.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
    /// Checks that judge the canary during its steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub analysis: Option<Analysis>,
    /// Calls to your own services, with Flagger's hook types and payload. At most 20.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<Hook>,
    /// Where to send a message when a change is held, waits for an approval, is promoted or fails. At most 5.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub alerts: Vec<Alert>,
    /// Also hold edits of the ConfigMaps that the workload uses, and of Secrets with the label rollgate.dev/gated=true. Turning it on or off is itself a revision. It needs the chart's configMaps.namespaces.
    #[serde(default, skip_serializing_if = "super::hold::is_false")]
    pub gate_config: bool,
    /// For a DaemonSet, the percentage of nodes that must have an available pod. The others are excused after a minute. Default 100.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_threshold: Option<u32>,
    /// How long a revision may go without progress. Time at a gate or in a pause does not count. Default 10m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress_deadline: Option<Span>,
    /// What a missed progressDeadline does: Rollback (the default), or Report, which only sets the condition Stalled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_deadline: Option<OnDeadline>,
    /// Which changes skip the steps. A restart always does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fast_track: Option<FastTrack>,
    /// How many finished revisions to keep for each workload, up to 100. The newest is always kept. Default 10.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history_limit: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Gates {
    /// Must be passed before any new pod starts. Write {} for one approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirm_rollout: Option<Gate>,
    /// Must be passed after the last step, before the stable pods are replaced. Write {} for one approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirm_promotion: Option<Gate>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Gate {
    /// How many different people must approve, from 1 to 10. Default 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approvals: Option<u32>,
    /// Approvers must belong to one of these groups, besides having the verb approve. Default: any group.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    /// Whether those who changed the template since it was last stable may approve it. Default true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_self_approval: Option<bool>,
    /// Roll back if the gate has not been passed after this long, such as 24h. Default: wait without limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Traffic {
    /// The Service in front of the workload. Default: the Service with the workload's name, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<String>,
    /// The name of the Service that Rollgate creates for the canary pods when routes are used. Default: SERVICE-canary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub canary_service: Option<String>,
    /// The routes whose weights Rollgate moves. With none, traffic splits by pod count.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub routes: Vec<RouteRef>,
    /// How long canary pods and their Service outlive their last share of traffic. Default 30s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain: Option<Span>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RouteRef {
    /// The kind of route.
    pub kind: RouteKind,
    /// One route in the workload's namespace. Default: all that point at the Service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RouteKind {
    #[serde(rename = "HTTPRoute")]
    HttpRoute,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    /// The percentage of requests for the canary, from 0 to 100. It cannot fall. Default: the previous step's, or 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight: Option<u32>,
    /// Canary pods, as a count or a share such as 25%. Default: the weight's share, rounded up. Never fewer than in an earlier step, nor more than the workload's replicas. For a DaemonSet it counts nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<Amount>,
    /// For a DaemonSet, how the nodes that this step adds are chosen. A Deployment ignores it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<NodeRule>,
    /// How long to stay once the pods are ready and the weight is set, such as 2m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration: Option<Span>,
    /// The names of the checks that must pass in this step. Default: all of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checks: Option<Vec<String>>,
    /// Wait for confirm-step after the duration and the checks. Write {} for one approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate: Option<Gate>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeRule {
    /// Labels that the nodes must have. The step's replicas then counts among these nodes.
    #[serde(default, skip_serializing_if = "Values::is_empty")]
    pub selector: Values,
    /// A node label, such as topology.kubernetes.io/zone, over whose values the nodes are spread evenly.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spread_over: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnDeadline {
    Rollback,
    Report,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FastTrack {
    /// A return to one of this many earlier stable templates skips the steps. 0 turns that off. Default 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous: Option<u32>,
    /// Whether a restart or such a return also skips confirmRollout and confirmPromotion. Default false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_gates: Option<bool>,
}

/// Whether Rollgate can run this plan.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlanStatus {
    /// The generation of the plan that the conditions describe.
    pub observed_generation: u32,
    /// One condition, Valid. Its message sums the plan up, or says what to correct.
    pub conditions: Vec<Condition>,
}

impl Plan {
    pub fn rollout_gate(&self) -> Option<&Gate> {
        self.gates.as_ref()?.confirm_rollout.as_ref()
    }

    pub fn promotion_gate(&self) -> Option<&Gate> {
        self.gates.as_ref()?.confirm_promotion.as_ref()
    }

    pub fn step(&self, number: u32) -> Option<&Step> {
        self.steps.get(usize::try_from(number).ok()?.checked_sub(1)?)
    }

    pub fn last_step(&self) -> u32 {
        u32::try_from(self.steps.len()).unwrap_or(u32::MAX)
    }

    fn steps_through(&self, number: u32) -> impl Iterator<Item = &Step> {
        self.steps.iter().take(number as usize)
    }

    pub fn weight_at(&self, step: u32) -> u32 {
        self.steps_through(step).filter_map(|step| step.weight).last().unwrap_or(0)
    }

    /// The canary's size at a step, for a workload of `replicas` pods.
    pub fn size_at(&self, step: u32, replicas: u32) -> u32 {
        let amounts = self.steps_through(step).filter_map(Step::amount);
        amounts.map(|amount| amount.of(replicas)).max().unwrap_or(0)
    }

    pub fn checks(&self) -> &[Check] {
        self.analysis.as_ref().map_or(&[], |analysis| &analysis.checks)
    }

    /// A step that comes before the first canary pod has none.
    pub fn checks_at(&self, step: u32) -> impl Iterator<Item = &Check> {
        let named = self.step(step).and_then(|step| step.checks.as_ref());
        let has_canary = self.size_at(step, 100) > 0;
        self.checks().iter().filter(move |check| has_canary && named.is_none_or(|names| names.contains(&check.name)))
    }

    /// How many comparisons can fail a revision. Each starts afresh in each step.
    pub fn comparisons(&self) -> u32 {
        let checks = (1..=self.last_step()).flat_map(|step| self.checks_at(step));
        checks.map(|check| u32::from(check.compare.is_some() && check.decides())).sum::<u32>().max(1)
    }

    pub fn interval(&self, check: &Check) -> Span {
        check.interval.unwrap_or(self.hook_interval())
    }

    pub fn hook_interval(&self) -> Span {
        self.analysis.as_ref().and_then(|analysis| analysis.interval).unwrap_or(Span::seconds(30))
    }

    pub fn failure_threshold(&self) -> u32 {
        self.analysis.as_ref().and_then(|analysis| analysis.failure_threshold).unwrap_or(2)
    }

    /// The template values that the plan itself gives a check.
    pub fn values(&self, check: &Check) -> Values {
        let vars = self.vars.iter().map(|(name, value)| (format!("vars.{name}"), value.clone()));
        vars.chain([("interval".to_owned(), self.interval(check).to_string())]).collect()
    }

    pub fn routes(&self) -> &[RouteRef] {
        self.traffic.as_ref().map_or(&[], |traffic| &traffic.routes)
    }

    pub fn service(&self) -> Option<&str> {
        self.traffic.as_ref()?.service.as_deref()
    }

    pub fn drain(&self) -> Span {
        self.traffic.as_ref().and_then(|traffic| traffic.drain).unwrap_or(Span::seconds(30))
    }

    pub fn deadline(&self) -> Span {
        self.progress_deadline.unwrap_or(Span::seconds(600))
    }

    pub fn threshold(&self) -> u32 {
        self.ready_threshold.unwrap_or(100)
    }

    pub fn kept_revisions(&self) -> usize {
        self.history_limit.unwrap_or(10).max(1) as usize
    }

    pub fn fast_returns(&self) -> usize {
        self.fast_track.as_ref().and_then(|fast| fast.previous).unwrap_or(1) as usize
    }

    pub fn fast_track_skips_gates(&self) -> bool {
        self.fast_track.as_ref().and_then(|fast| fast.skip_gates).unwrap_or(false)
    }

    /// The plan's stages on one line.
    pub fn outline(&self) -> String {
        let mut stages: Vec<String> = self.rollout_gate().map(|_| "confirm-rollout".to_owned()).into_iter().collect();
        for (number, step) in (1..).zip(&self.steps) {
            let rule = step.nodes.as_ref().filter(|_| step.selects_nodes());
            let among = rule.map(|rule| format!(" of {}", Selector::of(rule.selector.clone()))).unwrap_or_default();
            let pods = step.replicas.map(|amount| format!(" (replicas {amount}{among})")).unwrap_or_default();
            let time = step.duration.map(|span| format!(" for {span}")).unwrap_or_default();
            stages.push(format!("{}%{pods}{time}", self.weight_at(number)));
            let checks: Vec<&str> = self.checks_at(number).map(|check| check.name.as_str()).collect();
            stages.extend((!checks.is_empty()).then(|| format!("check {}", checks.join(", "))));
            stages.extend(step.gate.as_ref().map(|_| "confirm-step".to_owned()));
        }
        stages.extend(self.promotion_gate().map(|_| "confirm-promotion".to_owned()));
        stages.push("promote".to_owned());
        stages.join(" > ")
    }
}

impl Step {
    pub fn amount(&self) -> Option<Amount> {
        self.replicas.or(self.weight.map(Amount::Percent))
    }

    pub fn selects_nodes(&self) -> bool {
        self.nodes.as_ref().is_some_and(|rule| !rule.selector.is_empty())
    }
}

impl Gate {
    pub fn needed(&self) -> u32 {
        self.approvals.unwrap_or(1)
    }

    pub fn allows_self_approval(&self) -> bool {
        self.allow_self_approval.unwrap_or(true)
    }

    pub fn admits_groups(&self, groups: &[String]) -> bool {
        self.groups.is_empty() || self.groups.iter().any(|group| groups.contains(group))
    }
}
