//! What people decide about a revision, and how they can be refused.

use std::{fmt, str::FromStr};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::values::json::{Json, one_line, to_value};

pub const LONGEST_REASON: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    ConfirmRollout,
    ConfirmStep,
    ConfirmPromotion,
    Rollback,
    Pause,
    Resume,
    Retry,
    Bypass,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Decision {
    /// What was decided.
    pub action: Action,
    /// Who decided. Rollgate sets it, never the caller.
    #[serde(default)]
    pub by: String,
    /// When. Rollgate sets it, never the caller.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Timestamp>,
    /// Why, in at most 1000 characters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The step that a confirm-step approves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<u32>,
    /// Those of the gate's groups that the approver belonged to. Rollgate sets it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
}

/// An identity that the API server has vouched for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct User {
    pub username: String,
    pub uid: String,
    pub groups: Vec<String>,
    pub extra: std::collections::BTreeMap<String, Vec<String>>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Malformed(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    WrongMoment(String),
}

impl Refusal {
    /// The refusal of someone who lacks a verb on revisions.
    pub fn lacks(user: &User, verb: &str, namespace: &str, deed: &str) -> Self {
        let who = one_line(&user.username, 200);
        let scope = if namespace.is_empty() { "all namespaces".to_owned() } else { format!("namespace {namespace}") };
        Self::Forbidden(format!(
            "{deed} needs the verb {verb} on rolloutrevisions.rollgate.dev in {scope}, and {who} does not have it; ask someone who does"
        ))
    }

    /// The refusal of someone who has none of an action's verbs. It names the least role that would do.
    pub(crate) fn may_not_decide(user: &User, action: Action, namespace: &str) -> Self {
        let role = match action {
            Action::Bypass => "releaser",
            Action::Rollback | Action::Pause => "operator",
            _ => "approver",
        };
        let lack = Self::lacks(user, &action.verbs().collect::<Vec<_>>().join(" or "), namespace, &action.to_string());
        Self::Forbidden(format!("{lack}, or ask for the ClusterRole rollgate-{role}"))
    }

    pub fn code(&self) -> u16 {
        match self {
            Self::Malformed(_) => 400,
            Self::Forbidden(_) => 403,
            Self::WrongMoment(_) => 409,
        }
    }
}

impl Action {
    pub const APPROVALS: [Self; 3] = [Self::ConfirmRollout, Self::ConfirmStep, Self::ConfirmPromotion];

    /// Whether it is about the workload's stored template, which must then be the revision's.
    pub fn needs_current_template(self) -> bool {
        matches!(self, Self::Retry | Self::Bypass)
    }

    /// The verb on `rolloutrevisions` that this action needs.
    pub fn verb(self) -> &'static str {
        if self == Self::Bypass { "bypass" } else { "approve" }
    }

    /// Each verb that allows it. `stop` allows only what takes risk away.
    pub(crate) fn verbs(self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.verb()).chain(matches!(self, Self::Rollback | Self::Pause).then_some("stop"))
    }
}

impl fmt::Display for Action {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(to_value(self).text())
    }
}

impl FromStr for Action {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        serde_json::from_value(text.into())
    }
}

impl Decision {
    /// A decision as a caller asks for it, before it is signed.
    pub fn wish(action: Action, step: Option<u32>, reason: Option<String>) -> Self {
        Self { action, by: String::new(), at: None, reason, step, groups: Vec::new() }
    }

    /// "by alice: the reason", for messages.
    pub fn attribution(&self) -> String {
        let reason = self.reason.as_deref().map(|reason| format!(": {}", one_line(reason, 200)));
        format!("by {}{}", one_line(&self.by, 200), reason.unwrap_or_default())
    }
}
