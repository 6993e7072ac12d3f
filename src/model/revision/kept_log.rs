//! The end of a crashed canary's log. Doc comments here are what `kubectl explain` prints.
//!
//! A log can hold secrets, so it is no part of the revision, which approvers read. It has an API group of its own, so that
//! no role with a wildcard for `rollgate.dev` covers it.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The log, and where it is from.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "logs.rollgate.dev",
    version = "v1",
    kind = "RolloutLog",
    namespaced,
    doc = "The last lines that a crashed pod of a failed revision has logged. It has the revision's name, and goes with it.",
    printcolumn = r#"{"name":"Pod","type":"string","jsonPath":".spec.pod"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
pub(crate) struct KeptLog {
    /// The pod's name.
    pub pod: String,
    /// The container that crashed.
    pub container: String,
    /// At most the last 100 lines, and at most 16 KiB.
    pub text: String,
}

pub(crate) const MOST_LINES: i64 = 100;
const MOST_BYTES: usize = 16 << 10;

/// The end of a log, since that is where a crash explains itself.
pub(crate) fn tail(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(MOST_BYTES))..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_log_loses_its_beginning() {
        let text = format!("{}end", "é".repeat(MOST_BYTES));
        assert!(tail(&text).ends_with("éend") && tail(&text).len() == MOST_BYTES - 1);
    }
}
