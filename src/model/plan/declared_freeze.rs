//! A freeze that a person declares, whatever the plans say. Doc comments here are what `kubectl explain` prints.

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::values::json::{Json, one_line};

/// Why, and for how long.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "rollgate.dev",
    version = "v1",
    kind = "RolloutFreeze",
    namespaced,
    status = "FreezeStatus",
    category = "rollgate",
    doc = "While it exists, no rollout in its namespace starts, leaves a step or begins its promotion. rollgate freeze creates it.",
    printcolumn = r#"{"name":"By","type":"string","jsonPath":".spec.by"}"#,
    printcolumn = r#"{"name":"Until","type":"string","jsonPath":".spec.until"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".spec.reason"}"#
)]
pub struct FreezeSpec {
    /// Why. Whoever waits is shown this.
    #[schemars(length(min = 1, max = 300))]
    pub reason: String,
    /// Who has declared it. Only your own user name is accepted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// When it ends. Default: when it is deleted, as by rollgate unfreeze.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
}

/// Whether Rollgate has taken note of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FreezeStatus {
    /// The generation that Rollgate's leader obeys.
    pub observed_generation: u32,
}

/// A RolloutFreeze or a ClusterRolloutFreeze.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeclaredFreeze {
    /// Empty for the whole cluster.
    pub namespace: String,
    pub spec: FreezeSpec,
}

impl DeclaredFreeze {
    /// One that cannot be read still freezes.
    pub(crate) fn read(object: &Value) -> Self {
        let spec = FreezeSpec::deserialize(&object["spec"]).unwrap_or_default();
        Self { namespace: object["metadata"]["namespace"].text().to_owned(), spec }
    }

    pub(crate) fn is_confirmed(object: &Value) -> bool {
        object["status"]["observedGeneration"] == object["metadata"]["generation"]
    }

    pub(crate) fn covers(&self, moment: Timestamp) -> bool {
        self.spec.until.is_none_or(|until| moment < until)
    }

    pub(crate) fn describe(&self) -> String {
        let (place, flag) = match self.namespace.as_str() {
            "" => ("all namespaces".to_owned(), "-A".to_owned()),
            name => (format!("namespace {name}"), format!("-n {name}")),
        };
        let by = self.spec.by.as_ref().map(|by| format!(" by {}", one_line(by, 200))).unwrap_or_default();
        let until = self.spec.until.map(|at| format!("{}, or until ", at.strftime("%a %F %T UTC"))).unwrap_or_default();
        let reason = one_line(&self.spec.reason, 300);
        format!("Frozen in {place}{by} until {until}someone runs `rollgate unfreeze {flag}`: {reason}")
    }
}
