//! The watch that goes on after the promotion. Doc comments here are what `kubectl explain` prints.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::values::span::Span;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Bake {
    /// How long, from the moment at which the new pods have replaced the old ones and have their requests.
    pub duration: Span,
    /// The names of the checks that go on meanwhile. Default: all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checks: Option<Vec<String>>,
}
