//! Namespaces that Rollgate stays out of. RBAC cannot leave a namespace out of a cluster-wide role, so every call is checked here.

use std::sync::Arc;

use super::{Error, Result};
use crate::model::kind::Kind;

#[derive(Clone, Default)]
pub(super) struct Excluded(pub Arc<[String]>);

impl Excluded {
    /// Refuses a call of a URL path in one of them, or of the Namespace itself.
    pub fn admit(&self, path: &str) -> Result<()> {
        let mut segments = path.split('/').skip(if path.starts_with("/apis/") { 4 } else { 3 });
        let namespace = segments.next().filter(|it| *it == "namespaces").and(segments.next());
        match self.0.iter().find(|excluded| namespace == Some(excluded)) {
            Some(name) => Err(Error::Refused {
                code: 403,
                message: format!("Rollgate stays out of namespace {name}, which is in the chart's excludedNamespaces"),
            }),
            None => Ok(()),
        }
    }

    /// The field selector by which the API server leaves them out of a list or a watch. An empty namespace means all.
    pub fn narrow(&self, kind: Kind, namespace: &str, fields: &str) -> String {
        let field = match kind {
            Kind::Namespace => "metadata.name",
            _ if kind.is_namespaced() => "metadata.namespace",
            _ => return fields.to_owned(),
        };
        let left_out = self.0.iter().filter(|it| namespace.is_empty() || *it == namespace);
        let own = Some(fields.to_owned()).filter(|it| !it.is_empty());
        own.into_iter().chain(left_out.map(|name| format!("{field}!={name}"))).collect::<Vec<_>>().join(",")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_namespace_in_a_path_counts() {
        let excluded = Excluded(["vault".to_owned()].into());
        for (path, is_admitted) in [
            ("/api/v1/namespaces/vault", false),
            ("/api/v1/namespaces/vault/pods/a/log", false),
            ("/apis/apps/v1/namespaces/vault/deployments", false),
            ("/api/v1/namespaces/vaults/pods", true),
            ("/api/v1/namespaces/namespaces/services/vault", true),
            ("/apis/rollgate.dev/v1/clusterrolloutplans/vault", true),
        ] {
            assert_eq!(excluded.admit(path).is_ok(), is_admitted, "{path}");
        }
    }
}
