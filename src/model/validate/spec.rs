//! What can be wrong with a plan as a whole, and with its gates and steps.

use super::faults::Faults;
use crate::model::{
    plan::{gate::Gate, spec::Plan},
    values::{
        amount::Amount,
        span::Span,
        syntax,
        workload_kind::{POD_HASH, REVISION_HASH},
    },
};

pub(super) const MOST_STEPS: usize = 50;
const MOST_LABELS: usize = 20;
const MOST_APPROVALS: u32 = 10;
const MOST_GROUPS: usize = 20;
const MOST_HISTORY: u32 = 100;

impl Faults {
    pub(super) fn plan(&mut self, plan: &Plan) {
        self.gate("gates.confirmRollout", plan.rollout_gate());
        self.gate("gates.confirmPromotion", plan.promotion_gate());
        if let Some(traffic) = &plan.traffic {
            self.traffic(plan, traffic);
        }
        self.freezes(&plan.freezes);
        self.blockers(plan);
        self.bake(plan);
        self.canary_labels(plan);
        self.require(
            !plan.replaces() || !plan.switches(),
            "capacity",
            "a blue/green switch of the Service needs both versions at full size; use Surge, or remove the weight 0",
        );
        self.steps(plan);
        if self.0.is_empty() {
            self.analysis(plan);
            self.hooks(plan);
            self.alerts(plan);
        }
        self.require(plan.deadline() >= Span::seconds(1), "progressDeadline", "use 1s or more");
        self.require((1..=100).contains(&plan.threshold()), "readyThreshold", "use a percentage from 1 to 100");
        let at_most = format!("use {MOST_HISTORY} or less");
        self.require(plan.history_limit.unwrap_or(0) <= MOST_HISTORY, "historyLimit", &at_most);
        self.require(
            plan.fast_returns() <= plan.kept_revisions(),
            "fastTrack.previous",
            "Rollgate recognises a return only from the revisions that it keeps; lower it, or raise historyLimit",
        );
    }

    fn gate(&mut self, field: &str, gate: Option<&Gate>) {
        let Some(gate) = gate else { return };
        self.windows(&format!("{field}.windows"), &gate.windows);
        self.after(&format!("{field}.after"), &gate.after);
        self.require(
            gate.needed() > 0
                || (gate.groups.is_empty() && gate.allow_self_approval.is_none() && gate.timeout.is_none()),
            field,
            "with approvals 0 nobody is asked; remove groups, allowSelfApproval and timeout",
        );
        self.require(
            (u32::from(gate.windows.is_empty() && gate.after.is_empty())..=MOST_APPROVALS).contains(&gate.needed()),
            &format!("{field}.approvals"),
            &format!("use 1 to {MOST_APPROVALS}, or remove the gate to leave it open"),
        );
        self.require(
            gate.groups.len() <= MOST_GROUPS && gate.groups.iter().all(|group| (1..=253).contains(&group.len())),
            &format!("{field}.groups"),
            &format!("list at most {MOST_GROUPS} group names, of 1 to 253 characters"),
        );
        self.require(
            gate.timeout != Some(Span::ZERO),
            &format!("{field}.timeout"),
            "0 would roll back at once; remove it to wait without limit",
        );
    }

    fn canary_labels(&mut self, plan: &Plan) {
        let is_reserved = |key: &str| {
            [POD_HASH, REVISION_HASH, "pod-template-generation"].contains(&key) || key.contains("rollgate.dev/")
        };
        self.require(plan.canary_labels.len() <= MOST_LABELS, "canaryLabels", &format!("use at most {MOST_LABELS}"));
        self.require(
            plan.canary_labels.iter().all(|(key, value)| syntax::is_label(key, value) && !is_reserved(key)),
            "canaryLabels",
            "use valid labels, and none that Kubernetes or Rollgate sets",
        );
    }

    fn steps(&mut self, plan: &Plan) {
        self.require(plan.steps.len() <= MOST_STEPS, "steps", &format!("use at most {MOST_STEPS} steps"));
        for (index, step) in (0..).zip(plan.steps.iter().take(MOST_STEPS)) {
            let field = format!("steps[{index}]");
            let (before, weight) = (plan.weight_at(index), plan.weight_at(index + 1));
            if step.weight.is_some() {
                let name = format!("{field}.weight");
                self.require(weight <= 100, &name, &format!("{weight} is not a percentage; use 0 to 100"));
                self.require(
                    weight >= before || before > 100,
                    &name,
                    &format!("{weight} is below the previous step's {before}; put the steps in rising order"),
                );
            }
            self.require(
                step.increment.is_none_or(|increment| (1..=100).contains(&increment) && weight > before),
                &format!("{field}.increment"),
                "use 1 to 100, in a step whose weight is above the previous one's",
            );
            self.require(
                step.increment.is_none() || !plan.switches(),
                &format!("{field}.increment"),
                "without a route, the Service switches all traffic at once; add traffic.routes",
            );
            self.exposure(plan, index, step);
            let name = format!("{field}.replicas");
            let shrinks =
                plan.steps.iter().take(index as usize).any(|earlier| match (earlier.replicas, step.replicas) {
                    _ if earlier.selects_nodes() || step.selects_nodes() => false,
                    (Some(Amount::Count(before)), Some(Amount::Count(now)))
                    | (Some(Amount::Percent(before)), Some(Amount::Percent(now))) => now < before,
                    _ => false,
                });
            self.require(
                !shrinks,
                &name,
                "it is below an earlier step's, and a canary never shrinks; put the steps in rising order",
            );
            match step.replicas {
                Some(Amount::Percent(101..)) => self.require(false, &name, "use at most 100%"),
                Some(Amount::Count(0) | Amount::Percent(0)) => {
                    let is_unused = weight == 0 && step.matches.is_empty() && step.mirror.is_empty();
                    self.require(is_unused, &name, "no pod would take the requests; use 1 or more, or leave it out");
                }
                _ => {}
            }
            self.require(
                *step != Default::default(),
                &field,
                "it is empty; set weight, replicas, match, mirror, duration, checks or gate",
            );
            self.require(
                step.nodes.is_none() || step.amount().is_some(),
                &format!("{field}.nodes"),
                "say how many nodes; set replicas, such as 100% for all",
            );
            let words = step
                .nodes
                .iter()
                .flat_map(|rule| rule.selector.iter().flat_map(|(key, value)| [key, value]).chain(&rule.spread_over));
            self.require(
                words.clone().count() <= 40
                    && words.clone().all(|it| {
                        it.len() <= 317 && it.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
                    }),
                &format!("{field}.nodes"),
                "use the keys and values of up to 20 labels, which have only letters, digits and -_./",
            );
            self.gate(&format!("{field}.gate"), step.gate.as_ref());
        }
    }
}
