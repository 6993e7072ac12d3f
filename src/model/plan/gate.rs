//! The approvals and windows that a revision waits for. Doc comments here are what `kubectl explain` prints.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{after::After, schedule::Window};
use crate::model::values::span::Span;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Gates {
    /// Must be passed before any new pod starts. Write {} for one approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirm_rollout: Option<Gate>,
    /// Must be passed after the last step, before the stable pods are replaced. Write {} for one approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirm_promotion: Option<Gate>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Gate {
    /// How many different people must approve, from 1 to 10, or 0 for a gate that has only windows or after. Default 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approvals: Option<u32>,
    /// Approvers must belong to one of these groups, besides having the verb approve. Default: any group.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    /// Whether those who changed the template since it was last stable may approve it. Default true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_self_approval: Option<bool>,
    /// Roll back if the gate has not been passed after this long, such as 24h. Default: wait without limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    /// The gate is passed only within one of these. Approvals are taken at any time. Default: always.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub windows: Vec<Window>,
    /// The gate is passed only once the same change has succeeded in each of these places. At most 10.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<After>,
}

impl Gate {
    pub(super) fn label(&self, action: &str) -> String {
        let own = match (self.needed(), self.windows.is_empty()) {
            (0, true) => None,
            (0, false) => Some("window".to_owned()),
            (_, true) => Some(action.to_owned()),
            (_, false) => Some(format!("{action} in a window")),
        };
        let places: Vec<String> = self.after.iter().map(After::place).collect();
        let after = (!places.is_empty()).then(|| format!("after {}", places.join(" and ")));
        own.into_iter().chain(after).collect::<Vec<_>>().join(" ")
    }

    pub fn needed(&self) -> u32 {
        self.approvals.unwrap_or(1)
    }

    pub fn allows_self_approval(&self) -> bool {
        self.allow_self_approval.unwrap_or(true)
    }

    pub fn admits_groups(&self, groups: &[String]) -> bool {
        self.groups.is_empty() || self.groups.iter().any(|group| groups.contains(group))
    }
}
