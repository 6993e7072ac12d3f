//! The addresses of the hosted dashboard's pages.

use super::handle::Handle;

/// The dashboard's URL, with no slash at the end.
#[derive(Clone, Debug)]
pub(crate) struct Links(pub String);

impl Links {
    pub fn revision(&self, namespace: &str, name: &str) -> String {
        format!("{}/revisions/{namespace}/{name}", self.0)
    }

    pub fn workload(&self, namespace: &str, workload: &Handle) -> String {
        format!("{}/workloads/{namespace}/{}/{}", self.0, workload.kind.plural(), workload.name)
    }

    /// Leads to the newest revision of a template, which need not exist yet. The hash leaves out gated configuration.
    pub fn change(&self, namespace: &str, workload: &Handle, hash: &str) -> String {
        format!("{}/changes/{hash}", self.workload(namespace, workload))
    }
}
