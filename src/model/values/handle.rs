//! Names one workload within its namespace.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{json::Json, kind::Kind, syntax, workload_kind::WorkloadKind};

/// In a mark, a Deployment is its bare name, and another kind stands before it, as in `daemonset/NAME`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Handle {
    pub kind: Kind,
    pub name: String,
}

impl Handle {
    /// The kinds that a Namespace's plan gates without a further label.
    pub const KINDS: [Kind; 2] = [Self::ALL_KINDS[0], Self::ALL_KINDS[1]];

    pub(crate) const ALL_KINDS: [Kind; WorkloadKind::ALL.len()] = {
        let (mut kinds, mut row) = ([WorkloadKind::DEFAULT.kind; WorkloadKind::ALL.len()], 0);
        while row < kinds.len() {
            kinds[row] = WorkloadKind::ALL[row].kind;
            row += 1;
        }
        kinds
    };

    pub fn new(kind: Kind, name: &str) -> Self {
        Self { kind, name: name.to_owned() }
    }

    pub fn of_kind(kind: &str, name: &str) -> Self {
        Self::new(WorkloadKind::find(|row| row.kind.name() == kind).unwrap_or(WorkloadKind::DEFAULT).kind, name)
    }

    pub(crate) fn knows(kind: &str) -> bool {
        Self::ALL_KINDS.iter().any(|known| known.name() == kind)
    }

    pub fn of(workload: &Value) -> Self {
        Self::of_kind(workload["kind"].text(), workload["metadata"]["name"].text())
    }

    /// Reads `deploy/web` and kubectl's other spellings. A bare name is a Deployment's.
    pub fn parse(text: &str) -> Option<Self> {
        let (spelling, name) = text.split_once('/').unwrap_or((WorkloadKind::DEFAULT.spellings[0], text));
        let spelling = spelling.to_lowercase();
        let spelling = spelling.trim_end_matches(".apps").trim_end_matches(".v1");
        let kind = WorkloadKind::find(|row| row.spellings.contains(&spelling))?.kind;
        syntax::is_object_name(name).then(|| Self::new(kind, name))
    }

    pub(crate) fn facts(&self) -> &'static WorkloadKind {
        WorkloadKind::of(self.kind)
    }

    pub fn is_daemon_set(&self) -> bool {
        self.kind == Kind::DaemonSet
    }

    /// Identifies it in a label's value or key.
    pub fn id(&self) -> String {
        syntax::label(&format!("{}.{}", self.kind.name().to_lowercase(), self.name))
    }

    /// As a command takes it.
    pub fn spelled(&self) -> String {
        format!("{}/{}", self.facts().spellings[0], self.name)
    }

    /// The pod label that tells its templates apart.
    pub fn hash_label(&self) -> &'static str {
        self.facts().hash_label
    }
}

impl Default for Handle {
    fn default() -> Self {
        Self::from("")
    }
}

impl From<&str> for Handle {
    fn from(text: &str) -> Self {
        let prefixed = WorkloadKind::find(|row| !row.mark_prefix.is_empty() && text.starts_with(row.mark_prefix));
        let row = prefixed.unwrap_or(WorkloadKind::DEFAULT);
        Self::new(row.kind, &text[row.mark_prefix.len()..])
    }
}

impl From<String> for Handle {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<Handle> for String {
    fn from(handle: Handle) -> Self {
        handle.to_string()
    }
}

impl fmt::Display for Handle {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", self.facts().mark_prefix, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A replica that does not know the kind skips a name with a slash, and would take any other for a Deployment's.
    #[test]
    fn a_mark_names_a_stateful_set_so_that_older_replicas_skip_it() {
        let handle = Handle::new(Kind::StatefulSet, "db");
        assert_eq!(serde_json::to_value(&handle).unwrap(), "statefulset/db");
        assert_eq!(Handle::from("statefulset/db"), handle);
    }
}
