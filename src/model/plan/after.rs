//! Where a change must have succeeded first. Doc comments here are what `kubectl explain` prints.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::secret_ref::SecretRef;
use crate::model::values::span::Span;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct After {
    /// The namespace of the workload that goes first, which has the same kind and name. It may be a template with {{ namespace }}. Without url, that Namespace must list this one in its annotation rollgate.dev/precedes. With url, the default is the workload's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// For another cluster, the URL of its Rollgate's HTTP API.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// For that URL: a token that may list revisions there, and the API's ca.crt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretRef>,
    /// What makes it the same change: Images (the default), or Release for the annotation rollgate.dev/release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<Sameness>,
    /// For how long after its success it must not have been rolled back. Default 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub soak: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Sameness {
    Images,
    Release,
}

impl After {
    /// As in `staging`, or `shop at rollgate.eu.example.com`.
    pub(crate) fn place(&self) -> String {
        let host = self.url.as_deref().and_then(|url| url.split('/').nth(2));
        self.namespace.as_deref().into_iter().chain(host).collect::<Vec<_>>().join(" at ")
    }

    pub(crate) fn is_by_release(&self) -> bool {
        self.by == Some(Sameness::Release)
    }
}
