//! Checks, which judge a canary by measurement. Doc comments here are what `kubectl explain` prints.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    compare::{Compare, Evidence, Tally},
    logs::{KnownErrors, Logs},
    source::{Job, Probe, Prometheus, Web},
};
pub use super::{limit::Limit, secret_ref::SecretRef};
use crate::model::values::span::Span;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Analysis {
    /// How much time one measurement covers, and how long a hook is left before it is asked again. Default 30s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<Span>,
    /// This many failed measurements of one check, or calls of one pre-rollout or rollout hook, roll back. One already halts the step. Default 2.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_threshold: Option<u32>,
    /// At most 20. They run from the moment a step is reached until it is left, also at gates and in pauses.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Check>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    /// Names the check in steps and in the status.
    pub name: String,
    /// Rollgate sends requests to the canary's pods, and judges their success and latency.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probe: Option<Probe>,
    /// A PromQL query that gives one number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prometheus: Option<Prometheus>,
    /// A JSON endpoint that gives one number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub web: Option<Web>,
    /// A Kubernetes Job that must succeed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<Job>,
    /// Fails on an error in the canary's logs that stable does not log, or logs far more rarely. Write {} for the defaults. It needs the chart's logs.namespaces.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logs: Option<Logs>,
    /// Judges a probe or Prometheus counters against stable's over the same time, in place of fixed limits. Write {} for the defaults.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compare: Option<Compare>,
    /// The least value of a prometheus or web check that passes: a number, or a template that gives one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<Limit>,
    /// The greatest value that passes: a number, or a template that gives one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<Limit>,
    /// Overrides analysis.interval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<Span>,
    /// How many measurements in a row must pass in each step. Default 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u32>,
    /// How much of the start of each step is not measured. Default 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub initial_delay: Option<Span>,
    /// What an empty or NaN result means: Wait (the default; fails at progressDeadline), Fail or Pass. An error never passes. Pass also lets an inconclusive comparison through.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_no_data: Option<OnNoData>,
    /// Decide (the default), or Report, which shows the results and neither halts nor rolls back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// If true, the check is skipped for a workload that it cannot apply to, such as a probe of pods with no port. Missing data never skips it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnNoData {
    Wait,
    Fail,
    Pass,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Mode {
    Decide,
    Report,
}

impl Check {
    pub fn decides(&self) -> bool {
        self.mode != Some(Mode::Report)
    }

    /// The least and the greatest value that pass, once the templates are filled in.
    pub fn limits(&self) -> (Option<f64>, Option<f64>) {
        let number = |limit: &Option<Limit>| limit.as_ref().and_then(Limit::number);
        let of_probe = self
            .probe
            .as_ref()
            .filter(|_| self.compare.is_none())
            .map(|it| number(&it.min_success_rate).unwrap_or(99.0));
        (of_probe.or(number(&self.min)), number(&self.max))
    }

    /// A probe's `maxP99`, once the templates are filled in.
    pub(crate) fn latency_limit(&self) -> Option<Span> {
        self.probe.as_ref()?.max_p99.as_ref()?.parse().ok()
    }

    pub fn secret(&self) -> Option<&SecretRef> {
        let of_prometheus = self.prometheus.as_ref().and_then(|source| source.secret_ref.as_ref());
        of_prometheus.or(self.web.as_ref().and_then(|source| source.secret_ref.as_ref()))
    }

    pub fn url(&self) -> Option<&str> {
        self.prometheus
            .as_ref()
            .map(|source| source.address.as_str())
            .or(self.web.as_ref().map(|source| source.url.as_str()))
            .or(self.probe.as_ref().and_then(|source| source.gateway.as_deref()))
    }
}

/// Where one check stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CheckStatus {
    /// The check's name.
    pub name: String,
    /// The step of the last measurement. 0 is the trial before the canary starts, and the bake has a number above the last step's.
    pub step: u32,
    /// The hash of the check's definition. Passes of another definition do not count.
    pub hash: String,
    /// Passed, Failed, NoData, Error, or for a comparison or logs Inconclusive.
    pub result: Verdict,
    /// What was measured, in a sentence.
    pub message: String,
    /// When the last measurement ended.
    pub measured_at: Timestamp,
    /// Passed measurements in a row, in that step, up to the number needed.
    pub passes: u32,
    /// Failed measurements in the whole revision.
    pub failures: u32,
    /// What a comparison has seen in that step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Evidence>,
    /// For a comparison in a plan with a bake, all of stable's requests before the promotion.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before_promotion: Option<Tally>,
    /// For logs, the errors of the stable pods. They stand in for those pods once these are gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub known_errors: Option<KnownErrors>,
    /// The last 30 values, oldest first. A probe's is its percentage of successes, a comparison's the canary's percentage of bad requests, and that of logs the lines of new errors.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub samples: Vec<Sample>,
    /// The least value that passes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<f64>,
    /// The greatest value that passes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<f64>,
    /// A probe's maxP99, in milliseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_p99: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sample {
    /// When it was measured.
    pub at: Timestamp,
    /// What was measured.
    pub value: f64,
    /// For a probe with a maxP99, the 99th percentile of latency in milliseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub p99: Option<f64>,
    /// Whether the measurement failed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Verdict {
    Passed,
    Failed,
    NoData,
    Error,
    Inconclusive,
}
