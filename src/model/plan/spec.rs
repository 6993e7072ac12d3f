//! RolloutPlan and ClusterRolloutPlan. Doc comments here are what `kubectl explain` prints.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    alert::Alert,
    analysis::{Analysis, Check},
    bake::Bake,
    blocker::Blocker,
    gate::{Gate, Gates},
    hook::Hook,
    routing::{Mirror, RouteRef, SplitBy, Sticky, Traffic},
    schedule::Freeze,
    step::Step,
    template::{self, FACTS, Values},
};
use crate::model::values::{condition::Condition, json::is_false, selector::Selector, span::Span};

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
    /// Values for {{ vars.NAME }} in checks and in templated hooks. A workload's annotation rollgate.dev/var.NAME overrides one.
    #[serde(default, skip_serializing_if = "Values::is_empty")]
    pub vars: Values,
    /// Approvals that a revision needs. An absent gate is open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gates: Option<Gates>,
    /// How requests reach the canary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traffic: Option<Traffic>,
    /// Surge (the default) keeps stable at full size. Replace shrinks it as the canary grows, within the Deployment's maxSurge and maxUnavailable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capacity: Option<Capacity>,
    /// Labels for the canary's pods. They are taken off at the promotion, without a restart.
    #[serde(default, skip_serializing_if = "Values::is_empty")]
    pub canary_labels: Values,
    /// Times in which no revision starts, leaves a step or begins its promotion. Rollbacks go on. At most 20.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub freezes: Vec<Freeze>,
    /// Alerts and queries that have the effect of a freeze while they fire. At most 10.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blockers: Vec<Blocker>,
    /// The stages of the canary, numbered from 1. With none, only the gates apply. At most 50.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
    /// Checks that judge the canary during its steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub analysis: Option<Analysis>,
    /// Keeps the checks running after the promotion. A failure or a rollback meanwhile brings the earlier version back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bake: Option<Bake>,
    /// Calls to your own services, with Flagger's hook types and payload. At most 20.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<Hook>,
    /// Where to send a message when a change is held, waits for an approval, is promoted or fails. At most 5.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub alerts: Vec<Alert>,
    /// Also hold edits of the ConfigMaps that the workload uses, and of Secrets with the label rollgate.dev/gated=true. Turning it on or off is itself a revision. It needs the chart's configMaps.namespaces.
    #[serde(default, skip_serializing_if = "is_false")]
    pub gate_config: bool,
    /// For a DaemonSet, the percentage of nodes that must have an available pod. The others are excused after a minute. Default 100.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_threshold: Option<u32>,
    /// How long a revision may go without progress. Time at a gate or in a pause does not count. Default 10m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress_deadline: Option<Span>,
    /// How long a new pod may wait for its image, a Secret or a ConfigMap before the revision fails. Default 3m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub startup_grace: Option<Span>,
    /// What a missed progressDeadline does: Rollback (the default), or Report, which only sets the condition Stalled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_deadline: Option<OnDeadline>,
    /// What a failure does to a StatefulSet's new pods: Rollback (the default), or Stop, which leaves them until a person decides. Use Stop if a release migrates data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_failure: Option<OnFailure>,
    /// Which changes skip the steps. A restart always does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fast_track: Option<FastTrack>,
    /// How many finished revisions to keep for each workload, up to 100. The newest is always kept. Default 10.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history_limit: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Capacity {
    Surge,
    Replace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnDeadline {
    Rollback,
    Report,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    Rollback,
    Stop,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FastTrack {
    /// A return to one of this many earlier stable templates skips the steps, unless that template was undone or rolled back. 0 turns that off. Default 1.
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
    /// One condition, Valid. Its message sums the plan up, after any warnings, or says what to correct.
    pub conditions: Vec<Condition>,
}

impl Plan {
    pub(crate) fn startup_grace(&self) -> Span {
        self.startup_grace.unwrap_or(Span::seconds(180))
    }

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

    /// The step whose match, mirror and baseline are in force.
    pub fn state_at(&self, step: u32) -> Option<&Step> {
        self.steps_through(step).filter(|step| step.sets_state()).last()
    }

    pub fn has_baseline_at(&self, step: u32) -> bool {
        self.state_at(step).is_some_and(|step| step.baseline)
    }

    /// Blue/green with no router: the Service itself moves from stable to the canary.
    pub fn switches(&self) -> bool {
        let is_preview = |(number, step): (u32, &Step)| step.weight == Some(0) && self.size_at(number, 100) > 0;
        self.routes().is_empty() && (1..).zip(&self.steps).any(is_preview)
    }

    /// No weight is named for the step, and nothing but the number of pods decides the canary's share.
    pub fn counts_pods_at(&self, step: u32) -> bool {
        self.weight_at(step) == 0 && self.routes().is_empty() && !self.switches()
    }

    pub fn replaces(&self) -> bool {
        self.capacity == Some(Capacity::Replace)
    }

    pub(crate) fn stops(&self) -> bool {
        self.on_failure == Some(OnFailure::Stop)
    }

    pub fn splits_by_subset(&self) -> bool {
        self.routes().iter().any(|route| route.split_by == Some(SplitBy::Subset))
    }

    pub fn sticky(&self) -> Option<&Sticky> {
        self.traffic.as_ref()?.sticky.as_ref()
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

    /// The number under which the bake's results are recorded. With no steps, the checks before it have the number 1.
    pub(crate) fn bake_step(&self) -> u32 {
        self.last_step().max(1) + 1
    }

    pub(crate) fn baked_checks(&self) -> impl Iterator<Item = &Check> {
        let is_named = |check: &Check, bake: &Bake| bake.checks.as_ref().is_none_or(|it| it.contains(&check.name));
        self.checks().iter().filter(move |check| self.bake.as_ref().is_some_and(|bake| is_named(check, bake)))
    }

    pub(crate) fn all_gates(&self) -> impl Iterator<Item = &Gate> {
        let of_steps = self.steps.iter().filter_map(|step| step.gate.as_ref());
        self.rollout_gate().into_iter().chain(of_steps).chain(self.promotion_gate())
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
        self.values_at(self.interval(check))
    }

    pub(crate) fn values_at(&self, interval: Span) -> Values {
        let vars = self.vars.iter().map(|(name, value)| (format!("vars.{name}"), value.clone()));
        vars.chain([("interval".to_owned(), interval.to_string())]).collect()
    }

    /// Why the hook's templates cannot be filled in with the plan's values, whatever the workload.
    pub(crate) fn fault_in_templates(&self, hook: &Hook) -> Option<String> {
        let facts = FACTS.into_iter().chain([template::CANARY_URL]);
        let mut values: Values = facts.map(|fact| (fact.to_owned(), "x".to_owned())).collect();
        values.extend(self.values_at(self.hook_interval()));
        hook.filled_metadata(&values).err()
    }

    /// The check with the plan's own values, and with a stand-in for each that comes from a workload.
    pub(crate) fn example_of(&self, check: &Check) -> Result<Check, String> {
        let mut values: Values = FACTS.map(|fact| (fact.to_owned(), "x".to_owned())).into();
        values.extend(self.values(check));
        template::fill(check, &values)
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
        let mut stages: Vec<String> =
            self.rollout_gate().map(|gate| gate.label("confirm-rollout")).into_iter().collect();
        for (number, step) in (1..).zip(&self.steps) {
            let rule = step.nodes.as_ref().filter(|_| step.selects_nodes());
            let among = rule.map(|rule| format!(" of {}", Selector::of(rule.selector.clone()))).unwrap_or_default();
            let pods = step.replicas.map(|amount| format!(" (replicas {amount}{among})")).unwrap_or_default();
            let time = step.duration.map(|span| format!(" for {span}")).unwrap_or_default();
            let copied = step.mirror.iter().map(Mirror::share).max().map(|share| format!(" + mirror {share}%"));
            let matched = if step.matches.is_empty() { "" } else { " + match" };
            let baseline = if step.baseline { " + baseline" } else { "" };
            let weight = self.weight_at(number);
            let weight = if self.counts_pods_at(number) { "by pod count".to_owned() } else { format!("{weight}%") };
            stages.push(format!("{weight}{matched}{}{baseline}{pods}{time}", copied.unwrap_or_default()));
            let checks: Vec<&str> = self.checks_at(number).map(|check| check.name.as_str()).collect();
            stages.extend((!checks.is_empty()).then(|| format!("check {}", checks.join(", "))));
            stages.extend(step.gate.as_ref().map(|gate| gate.label("confirm-step")));
        }
        stages.extend(self.promotion_gate().map(|gate| gate.label("confirm-promotion")));
        stages.push("promote".to_owned());
        let late: Vec<&str> =
            self.checks().iter().filter(|_| self.steps.is_empty()).map(|it| it.name.as_str()).collect();
        stages.extend((!late.is_empty()).then(|| format!("check {}", late.join(", "))));
        stages.extend(self.bake.as_ref().map(|bake| format!("bake for {}", bake.duration)));
        let blockers: Vec<&str> = self.blockers.iter().map(|it| it.name.as_str()).collect();
        let unless = (!blockers.is_empty()).then(|| format!(", unless blocked by {}", blockers.join(" or ")));
        stages.join(" > ") + &unless.unwrap_or_default()
    }
}
