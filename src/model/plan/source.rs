//! Where a check's measurements come from. Doc comments here are what `kubectl explain` prints.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use super::exporter::Exporter;
use super::{limit::Limit, secret_ref::SecretRef};
use crate::model::values::span::Span;

/// Requests a second, of one probe or one load.
pub const HIGHEST_RATE: u32 = 200;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Probe {
    /// HTTP1 (the default), HTTP2 without TLS, or GRPC, which calls the standard health service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol: Option<Protocol>,
    /// The URL of the route's gateway, such as http://traefik.traefik. Requests then go through the route, to both sides. That is load for other checks, so it needs mode Report. The header host defaults to the route's first host name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gateway: Option<String>,
    /// The pods' port. Default: the first that the Service targets, or with no Service the first that the pods declare.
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

impl Probe {
    pub fn patience(&self) -> Span {
        self.timeout.unwrap_or(Span::seconds(2))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Prometheus {
    /// The server's URL, such as http://prometheus.monitoring:9090.
    pub address: String,
    /// The query, as a template. Select the canary by {{ canary.hash }} or {{ canary.service }}.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
    /// In place of a query: request-success-rate, in percent, or request-duration, the 99th percentile in milliseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub builtin: Option<Builtin>,
    /// Whose metrics the builtin reads: Istio, Traefik, IngressNginx or Pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<Exporter>,
    /// In place of a query, for compare: the counters of requests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counters: Option<Counters>,
    /// Credentials for the server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretRef>,
    /// If true, a result counts though it comes with warnings. By default that is an error, because the data may be partial.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ignore_warnings: bool,
    /// The canary's counters and stable's, once the templates of a comparison are filled in.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub sides: Option<[Selectors; 2]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Builtin {
    RequestSuccessRate,
    RequestDuration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Counters {
    /// A series selector for all requests of one side, which it names by {{ side.hash }} or {{ side.service }}.
    pub total: String,
    /// A selector for the bad ones among them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bad: Option<String>,
    /// In place of bad, a selector for the good ones, such as a histogram's bucket.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub good: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Web {
    /// The URL, as a template. With a preset it is the service's address, such as https://api.datadoghq.com.
    pub url: String,
    /// An RFC 9535 JSONPath that selects one number, or a string that holds one, such as $.errors.rate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub json_path: Option<String>,
    /// In place of jsonPath and body, a service whose API is known: Datadog, NewRelic, Dynatrace, Graphite or CloudWatch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preset: Option<Preset>,
    /// The preset's query, as a template, with no time range. It is asked about the last interval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
    /// For NewRelic, the account's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<u32>,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Preset {
    Datadog,
    NewRelic,
    Dynatrace,
    Graphite,
    CloudWatch,
}

/// The query of the preset CloudWatch is one expression, or else the API's own list in JSON. None if that is malformed.
pub(crate) fn metric_data_queries(query: &str) -> Option<Vec<Value>> {
    if !query.trim_start().starts_with(['[', '{']) {
        return Some(vec![json!({"Id": "result", "Expression": query.trim(), "Period": 60})]);
    }
    let queries: Vec<Value> = serde_json::from_str(query).ok()?;
    (!queries.is_empty() && queries.iter().all(|it| it["Id"].is_string())).then_some(queries)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    /// A suspended CronJob with the label rollgate.dev/runnable=true, in the workload's namespace. Each measurement runs its Job once. It may be a template.
    pub cron_job: String,
}

/// The counters of one side. Each list has a selector for each way in which scrapers label the same series.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Selectors {
    pub total: Vec<String>,
    /// The bad requests among them, or the good ones.
    pub part: Vec<String>,
    pub is_bad: bool,
}
