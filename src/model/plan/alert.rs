//! Alerts to chats and webhooks. Doc comments here are what `kubectl explain` prints.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::secret_ref::SecretRef;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Alert {
    /// Names the alert in the status.
    pub name: String,
    /// The format: Slack, Teams, Discord, GoogleChat or Webhook.
    #[serde(rename = "type")]
    pub format: Format,
    /// Where to POST. Anyone who can read plans sees it, so keep a chat's URL in the Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Credentials. Without url, its key address holds the URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretRef>,
    /// The least severity that is sent: Info (the default: also held and promoted), Warning (also waiting) or Error (only failed).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub severity: Option<Severity>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Format {
    Slack,
    Teams,
    Discord,
    GoogleChat,
    Webhook,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Severity {
    Info,
    Warning,
    Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Occasion {
    Held,
    Waiting,
    Promoted,
    Failed,
}

impl Occasion {
    pub fn severity(self) -> Severity {
        match self {
            Self::Held | Self::Promoted => Severity::Info,
            Self::Waiting => Severity::Warning,
            Self::Failed => Severity::Error,
        }
    }
}

/// A message that was stored with its transition, and has not been delivered yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Unsent {
    /// The alert's name.
    pub alert: String,
    /// held, waiting, promoted or failed.
    pub event: Occasion,
    /// When it happened.
    pub at: Timestamp,
    /// The cause.
    pub message: String,
    /// What to run next.
    pub command: String,
    /// The gate that the revision was at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate: Option<String>,
}

/// What an alert says. It is also the body of the format Webhook.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    pub event: Occasion,
    pub severity: Severity,
    pub at: Timestamp,
    pub namespace: String,
    pub name: String,
    pub revision: u32,
    pub message: String,
    pub images: Vec<String>,
    pub command: String,
    pub requested_by: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate: Option<String>,
    /// The revision's page.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The URL of each hook's report, by the hook's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub reports: BTreeMap<String, String>,
}
