//! Signs of an incident, during which no rollout goes on. Doc comments here are what `kubectl explain` prints.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::secret_ref::SecretRef;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Blocker {
    /// Names the blocker in the status.
    pub name: String,
    /// It blocks while a matching alert fires and is not silenced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alertmanager: Option<Alerts>,
    /// It blocks while a query returns any series.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prometheus: Option<Series>,
    /// What it means if the source cannot be reached, or answers with an error: Block (the default) or Pass.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_error: Option<OnError>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnError {
    Block,
    Pass,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Alerts {
    /// Alertmanager's URL, such as http://alertmanager.monitoring:9093.
    pub address: String,
    /// An alert must match all of these, as in severity="page". They may be templates with {{ namespace }}, {{ workload }} and {{ vars.NAME }}.
    pub matchers: Vec<String>,
    /// Credentials for the server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Series {
    /// Prometheus' URL, such as http://prometheus.monitoring:9090.
    pub address: String,
    /// A query that is empty while all is well, such as slo:burn_rate > 2. It may be a template with {{ namespace }}, {{ workload }} and {{ vars.NAME }}.
    pub query: String,
    /// Credentials for the server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretRef>,
}

impl Blocker {
    /// The source's address, and its credentials.
    pub(crate) fn server(&self) -> Option<(&str, Option<&SecretRef>)> {
        let of_alerts = self.alertmanager.as_ref().map(|it| (it.address.as_str(), it.secret_ref.as_ref()));
        of_alerts.or(self.prometheus.as_ref().map(|it| (it.address.as_str(), it.secret_ref.as_ref())))
    }
}
