//! The labels that an object of Rollgate's takes over from the user's, so that monitors and policies know it.

use crate::model::values::selector::Labels;

/// By these a deploy tool finds the objects that it prunes, or calls its own.
///
/// `app.kubernetes.io/instance` is not among them. Argo CD can track by it, but manages no object that has an owner.
const CLAIMS: [&str; 9] = [
    "app.kubernetes.io/managed-by",
    "applyset.kubernetes.io/",
    "argocd.argoproj.io/",
    "fluxcd.io/",
    "kapp.k14s.io/",
    "objectset.rio.cattle.io/",
    "skaffold.dev/",
    "tanka.dev/",
    "rollgate.dev/",
];

pub(crate) fn without_claims(labels: &Labels) -> Labels {
    let is_claim = |key: &str| CLAIMS.iter().any(|it| key.starts_with(it) || key.contains(&format!(".{it}")));
    labels.clone().into_iter().filter(|(key, _)| !is_claim(key)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_claims_are_left_out() {
        let kept = ["app.kubernetes.io/instance", "helm.sh/chart", "istio.io/use-waypoint", "nofluxcd.io/a", "team"];
        let claims = [
            "app.kubernetes.io/managed-by",
            "applyset.kubernetes.io/part-of",
            "argocd.argoproj.io/instance",
            "helm.toolkit.fluxcd.io/name",
            "kapp.k14s.io/app",
            "kustomize.toolkit.fluxcd.io/namespace",
            "split.rollgate.dev/deployment.web",
        ];
        let labels = kept.iter().chain(&claims).map(|key| (key.to_string(), "x".into())).collect();
        assert_eq!(without_claims(&labels).keys().collect::<Vec<_>>(), kept);
    }
}
