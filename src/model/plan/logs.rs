//! The check of pods' logs, and what it remembers of stable's. Doc comments here are what `kubectl explain` prints.

use regex::{RegexSet, RegexSetBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::values::span::Span;

/// The bytes that compiled expressions may take.
const LARGEST_MATCHER: usize = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Logs {
    /// Read only this container. Default: the first 4, sidecars included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
    /// Regular expressions. An error does not count if one matches a part of its line, or of its pattern. At most 20.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignore: Vec<String>,
    /// An error that stable lacks fails once it has this many lines. Default: once it has come too often to be chance, given how much of stable's log was read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_lines: Option<u32>,
}

impl Logs {
    pub fn ignored(&self) -> Result<RegexSet, regex::Error> {
        RegexSetBuilder::new(&self.ignore).size_limit(LARGEST_MATCHER).build()
    }
}

pub(crate) fn logs_are_off_in(namespace: &str) -> String {
    format!("Rollgate may not judge logs in namespace {namespace}; add it to the chart's logs.namespaces")
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KnownErrors {
    /// How many seconds the logs cover, all containers added up.
    pub seconds: u32,
    /// The length of time in which peaks are counted.
    pub window: Span,
    /// Whether any of the logs reaches back to its container's start.
    pub has_start: bool,
    /// At most 200.
    pub patterns: Vec<KnownError>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct KnownError {
    /// A short hash of each word of the pattern, and 0000 for a masked one.
    pub words: String,
    /// The most lines that one container has logged in one window.
    pub peak: u32,
}
