//! What `rollgate doctor` has found.

use serde::Serialize;

use super::output::{self, Tone};
use crate::{cluster, model::json::one_line};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Ok,
    Warning,
    Failed,
    Unknown,
}

#[derive(Serialize)]
pub struct Finding {
    /// With `--all`, what it is about.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub workload: String,
    pub check: &'static str,
    pub result: Health,
    pub message: String,
}

/// What was found, or what is wrong and how to mend it.
pub type Judgement = Result<String, String>;

#[derive(Default)]
pub struct Findings(pub Vec<Finding>);

impl Findings {
    pub fn add(&mut self, check: &'static str, judgement: cluster::Result<Judgement>) {
        let (result, message) = match judgement {
            Ok(Ok(found)) => (Health::Ok, found),
            Ok(Err(fault)) => (Health::Failed, fault),
            Err(error) if error.code() == Some(403) => (Health::Unknown, format!("not checked: {error}")),
            Err(error) => (Health::Failed, error.explained()),
        };
        self.push(check, result, &message);
    }

    pub fn push(&mut self, check: &'static str, result: Health, message: &str) {
        let (namespace, workload) = Default::default();
        self.0.push(Finding { namespace, workload, check, result, message: one_line(message, 800) });
    }

    pub fn about(mut self, namespace: &str, workload: &str) -> Vec<Finding> {
        self.0.iter_mut().for_each(|it| (it.namespace, it.workload) = (namespace.to_owned(), workload.to_owned()));
        self.0
    }

    /// The installation's as one table, and then a table for each namespace.
    pub fn print(&self) {
        for group in self.0.chunk_by(|one, other| one.namespace == other.namespace) {
            let (namespace, mut above) = (&group[0].namespace, "");
            let row = |it: &'_ Finding, workload: &str| {
                let (tone, word) = match it.result {
                    Health::Ok => (Tone::Good, "ok"),
                    Health::Warning => (Tone::Waiting, "warning"),
                    Health::Failed => (Tone::Bad, "FAILED"),
                    Health::Unknown => (Tone::Waiting, "unknown"),
                };
                let cells = [workload, word, it.check, &it.message].into_iter().skip(namespace.is_empty().into());
                (tone, cells.map(str::to_owned).collect())
            };
            let mut rows = Vec::new();
            for finding in group {
                let is_new = std::mem::replace(&mut above, &finding.workload) != finding.workload;
                rows.push(row(finding, if is_new { &finding.workload } else { "" }));
            }
            if !namespace.is_empty() {
                output::say(format!("\nNamespace {namespace}"));
            }
            output::table(&rows);
        }
    }
}
