//! Hooks, with Flagger's types and payload. Doc comments here are what `kubectl explain` prints.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::secret_ref::SecretRef;
use crate::model::values::{json::is_false, span::Span};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hook {
    /// Names the hook in the status and in its payload.
    pub name: String,
    /// When it is called: confirm-rollout, pre-rollout, rollout (the default), confirm-traffic-increase, confirm-promotion, post-rollout, rollback or event.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<HookType>,
    /// Gets a POST with JSON. Status 200, 201 or 202 means yes.
    pub url: String,
    /// For a pre-rollout or rollout hook: its yes only means that it has begun, and it POSTs its verdict to the payload's callbackUrl.
    #[serde(rename = "async", default, skip_serializing_if = "is_false")]
    pub is_async: bool,
    /// For each attempt, up to 10m, by default 10s. With async it is for the verdict, up to 24h, by default 10m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    /// Further attempts, up to 5, after no answer, a 429, or a 5xx other than 501. Default 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retries: Option<u32>,
    /// Sent in the payload, unchanged unless templated is set.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metadata: BTreeMap<String, String>,
    /// Fill in the templates in the values of metadata, such as {{ canary.url }} and {{ vars.NAME }}.
    #[serde(default, skip_serializing_if = "is_false")]
    pub templated: bool,
    /// Credentials for the receiver. With the key signing-key, the payload is also signed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretRef>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum HookType {
    ConfirmRollout,
    PreRollout,
    Rollout,
    ConfirmTrafficIncrease,
    ConfirmPromotion,
    PostRollout,
    Rollback,
    Event,
}

impl Hook {
    pub fn is(&self, kind: HookType) -> bool {
        self.kind.unwrap_or(HookType::Rollout) == kind
    }

    /// Whether it is called to judge the new pods.
    pub(crate) fn judges(&self) -> bool {
        self.is(HookType::PreRollout) || self.is(HookType::Rollout)
    }

    /// How long one call may take.
    pub fn call_timeout(&self) -> Span {
        self.timeout.filter(|_| !self.is_async).unwrap_or(Span::seconds(10))
    }

    pub fn verdict_timeout(&self) -> Span {
        self.timeout.unwrap_or(Span::seconds(600))
    }

    /// Whether it counts as a gate.
    pub fn confirms(&self) -> bool {
        self.is(HookType::ConfirmRollout)
            || self.is(HookType::ConfirmTrafficIncrease)
            || self.is(HookType::ConfirmPromotion)
    }
}

/// A hook's last answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HookStatus {
    /// The hook's name.
    pub name: String,
    /// The hash of the hook's definition and of the step that the answer is for.
    pub hash: String,
    /// Whether it answered yes.
    pub agreed: bool,
    /// The answer, in a few words.
    pub message: String,
    /// When it answered.
    pub answered_at: Timestamp,
    /// How often a pre-rollout or rollout hook has failed in this revision.
    pub failures: u32,
    /// Where to read the report of an async hook's verdict, if it gave a link.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The last attempt of an async hook.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub callback: Option<Callback>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Callback {
    /// The SHA-256 of the token.
    pub token_hash: String,
    /// The hash of the hook's definition. An edit starts another attempt.
    pub definition: String,
    /// When the attempt fails for want of a verdict.
    pub expires_at: Timestamp,
    /// Issued, Delivered to the hook, Passed or Failed by its verdict, and then Closed.
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Stage {
    Issued,
    Delivered,
    Passed,
    Failed,
    Closed,
}
