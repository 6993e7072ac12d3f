//! Checks, which judge a canary by measurement. Doc comments here are what `kubectl explain` prints.

use std::{borrow::Cow, collections::BTreeMap};

use jiff::Timestamp;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::span::Span;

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
    /// What an empty or NaN result means: Wait (the default; fails at progressDeadline), Fail or Pass. An error never passes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_no_data: Option<OnNoData>,
    /// Decide (the default), or Report, which shows the results and neither halts nor rolls back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Probe {
    /// HTTP1 (the default), HTTP2 without TLS, or GRPC, which calls the standard health service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol: Option<Protocol>,
    /// The pods' port. Default: the first port of their first container that has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u32>,
    /// The path and query. It may be a template. Default /.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// Default GET.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    /// Request headers. Their values may be templates.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    /// The request's body. Values in it are escaped for a JSON string.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    /// The statuses that count as success. Default: 200 to 399.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub expect_status: Vec<u32>,
    /// Text that a successful response must contain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expect_text: Option<String>,
    /// Requests a second, over all canary pods, up to 200. Default 10.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<u32>,
    /// A request that takes longer has failed. At most 10s. Default 2s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    /// The percentage of requests that must succeed: a number, or a template that gives one. Default 99.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_success_rate: Option<Limit>,
    /// The most that the 99th percentile of latency may be, such as 500ms. It may be a template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_p99: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Protocol {
    Http1,
    Http2,
    Grpc,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Prometheus {
    /// The server's URL, such as http://prometheus.monitoring:9090.
    pub address: String,
    /// The query, as a template. Select the canary by {{ canary.hash }} or {{ canary.service }}.
    pub query: String,
    /// Credentials for the server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Web {
    /// The URL, as a template.
    pub url: String,
    /// An RFC 9535 JSONPath that selects one number, or a string that holds one, such as $.errors.rate.
    pub json_path: String,
    /// Request headers. Their values may be templates.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    /// A JSON body, as a template. With one the request is a POST, and otherwise a GET.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    /// Credentials for the endpoint.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretRef {
    /// A Secret with the label rollgate.dev/readable=true, beside the plan; for a cluster plan, in Rollgate's namespace. Its keys are token, or username and password; header.NAME; signing-key; and ca.crt.
    pub name: String,
}

/// A number, or a template that gives one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limit(pub Value);

impl JsonSchema for Limit {
    fn schema_name() -> Cow<'static, str> {
        "Limit".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-preserve-unknown-fields": true})
    }
}

impl Limit {
    pub fn number(&self) -> Option<f64> {
        self.0.as_f64().or_else(|| self.0.as_str()?.trim().parse().ok()).filter(|number| number.is_finite())
    }
}

impl Check {
    pub fn decides(&self) -> bool {
        self.mode != Some(Mode::Report)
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
    }
}

/// Where one check stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CheckStatus {
    /// The check's name.
    pub name: String,
    /// The step of the last measurement. 0 is the trial before the canary starts.
    pub step: u32,
    /// The hash of the check's definition. Passes of another definition do not count.
    pub hash: String,
    /// Passed, Failed, NoData or Error.
    pub result: Verdict,
    /// What was measured, in a sentence.
    pub message: String,
    /// When the last measurement ended.
    pub measured_at: Timestamp,
    /// Passed measurements in a row, in that step, up to the number needed.
    pub passes: u32,
    /// Failed measurements in the whole revision.
    pub failures: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Verdict {
    Passed,
    Failed,
    NoData,
    Error,
}
