//! One stage of a plan. Doc comments here are what `kubectl explain` prints.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    gate::Gate,
    routing::{Match, Mirror},
    template::Values,
};
use crate::model::values::{amount::Amount, json::is_false, span::Span};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    /// The percentage of requests for the canary, from 0 to 100. It cannot fall. Default: the previous step's, or 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight: Option<u32>,
    /// Reach the weight in rises of this many points. Each is a step of its own, with this duration and these checks. The gate comes after the last.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub increment: Option<u32>,
    /// Requests that match one of these go to the canary, and the weight splits the rest. At most 8.
    #[serde(rename = "match", default, skip_serializing_if = "Vec::is_empty")]
    pub matches: Vec<Match>,
    /// Requests to copy to the canary, whose answers are dropped. Write [{}] for all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mirror: Vec<Mirror>,
    /// Run as many new pods of the stable template as the canary has, with the same weight. Checks with compare judge against them.
    #[serde(default, skip_serializing_if = "is_false")]
    pub baseline: bool,
    /// Canary pods, as a count or a share such as 25%. Default: the share of the weight or the mirror, rounded up, or 1 for a match. Never fewer than in an earlier step, nor more than the workload's replicas. For a DaemonSet it counts nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<Amount>,
    /// For a DaemonSet, how the nodes that this step adds are chosen. Other kinds ignore it.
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

impl Step {
    pub fn amount(&self) -> Option<Amount> {
        let copied = self.mirror.iter().map(Mirror::share).max();
        let share = self.weight.max(copied).filter(|share| *share > 0).map(Amount::Percent);
        let for_matches = (!self.matches.is_empty()).then_some(Amount::Count(1));
        self.replicas.or(share).or(for_matches).or(self.weight.map(Amount::Percent))
    }

    pub fn selects_nodes(&self) -> bool {
        self.nodes.as_ref().is_some_and(|rule| !rule.selector.is_empty())
    }

    /// A step that has only conditions for leaving it keeps the state of the one before.
    pub fn sets_state(&self) -> bool {
        self.amount().is_some() || self.baseline
    }

    /// The steps that this one stands for, after one with the weight `before`.
    pub fn spelled_out(&self, before: u32) -> Vec<Self> {
        let plain = Self { increment: None, ..self.clone() };
        let Some((increment, last)) = self.increment.filter(|it| *it > 0).zip(self.weight) else { return vec![plain] };
        let weights = (before..last.min(100)).step_by(increment as usize).skip(1);
        let earlier: Vec<Self> =
            weights.map(|weight| Self { weight: Some(weight), gate: None, ..plain.clone() }).collect();
        earlier.into_iter().chain([plain]).collect()
    }
}
