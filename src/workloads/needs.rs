//! What a template's pods need: room on a node, and objects that the same apply may have taken from the stable ones.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use super::{
    config::{self, Source},
    workload::pod_labels,
};
use crate::model::{
    json::{Json, one_line},
    kind::Kind,
    selector::Selector,
    surface::Surface,
};

/// Whether two of its pods may be unable to share a node, because of a host port or a required anti-affinity to themselves.
pub(crate) fn takes_node(template: &Value) -> bool {
    let spec = &template["spec"];
    let mut ports = spec["containers"].items().iter().flat_map(|container| container["ports"].items());
    let terms = spec["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"].items();
    let repels_itself = |term: &Value| {
        Selector::deserialize(&term["labelSelector"]).is_ok_and(|it| it.matches(&pod_labels(template)))
            && term["matchLabelKeys"].is_null()
    };
    ports.any(|port| port["hostPort"].count() > 0 || spec["hostNetwork"] == true) || terms.iter().any(repels_itself)
}

/// Whether it writes to a claim. Rollgate cannot read the claim, and so takes it for ReadWriteOnce.
pub(crate) fn takes_volume(template: &Value) -> bool {
    let mut claims =
        template["spec"]["volumes"].items().iter().filter_map(|volume| volume.get("persistentVolumeClaim"));
    claims.any(|claim| claim["readOnly"] != true)
}

/// Warns of the objects that `stable` names and `new` does not, apart from those that Rollgate `puts_back`.
pub(crate) fn dropped(stable: &Value, new: &Value, puts_back: &[Source]) -> Option<String> {
    let snapshots = config::snapshots(stable);
    let needed = named(stable, |source| !puts_back.contains(source) && !snapshots.contains_key(source));
    let kept = named(new, |_| true);
    let names: Vec<&str> = needed.difference(&kept).map(String::as_str).collect();
    (!names.is_empty()).then(|| {
        format!(
            "the stable pods cannot restart without {}, which the new template no longer names; \
             if the apply deletes that, create it again and keep it until the promotion",
            one_line(&names.join(", "), 400)
        )
    })
}

fn named(template: &Value, counts: impl Fn(&Source) -> bool) -> BTreeSet<String> {
    let spec = &template["spec"];
    let required =
        config::sources(template).into_iter().filter(|(_, is_optional)| !is_optional).map(|(source, _)| source);
    let direct = required.filter(counts);
    let account = spec["serviceAccountName"].as_str().filter(|name| !["", "default"].contains(name));
    let pull_secrets = spec["imagePullSecrets"].items().iter().map(|it| format!("Secret {}", it["name"].text()));
    let sources = direct.map(|source| format!("{} {}", source.kind.name(), source.name));
    sources.chain(pull_secrets).chain(account.map(|name| format!("ServiceAccount {name}"))).collect()
}

/// A Service that targets such a port by its number does not show which of the two versions it was made for.
pub(crate) fn reassigned_port(stable: &Value, new: &Value) -> Option<String> {
    let [stable, new] = [stable, new].map(Surface::of);
    stable.reassigned(&new).map(|(number, old, new)| {
        format!("port {number} is {old} in the stable pods and {new} in the new ones, so a Service that targets it by number reaches the wrong one on one side; let the Service target ports by name")
    })
}

/// Charts put a checksum of their configuration into the template. A new one means that the apply has edited it in place.
pub(crate) fn edited_in_place(stable: &Value, new: &Value) -> Option<String> {
    let annotations = new["metadata"]["annotations"].as_object()?;
    let is_new = |(key, value): &(&String, &Value)| {
        key.contains("checksum") && stable.annotation(key).is_some_and(|old| **value != old)
    };
    let kind_of = |(key, _): (&String, &Value)| if key.contains("secret") { Kind::Secret } else { Kind::ConfigMap };
    let kinds: BTreeSet<Kind> = annotations.iter().filter(is_new).map(kind_of).collect();
    kinds.first()?;
    let (kept, snapshots) = (config::sources(new), config::snapshots(stable));
    let shared = config::sources(stable).into_keys().filter(|it| kinds.contains(&it.kind) && kept.contains_key(it));
    let names: Vec<String> =
        shared.filter(|it| !snapshots.contains_key(it)).map(|it| format!("{} {}", it.kind.name(), it.name)).collect();
    let label =
        if kinds.contains(&Kind::Secret) { ", and give each Secret the label rollgate.dev/gated=true" } else { "" };
    (!names.is_empty()).then(|| {
        format!(
            "a checksum annotation shows an edit of {}, which is not held, so a stable pod that restarts reads the new values, \
             also after a rollback; to hold such edits, set gateConfig: true in the plan{label}",
            one_line(&names.join(" or "), 300)
        )
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn template(suffix: &str, annotations: Value) -> Value {
        let sources = json!([{"configMapRef": {"name": format!("settings{suffix}")}}, {"secretRef": {"name": format!("keys{suffix}")}},
                             {"secretRef": {"name": format!("extra{suffix}"), "optional": true}}]);
        json!({"metadata": {"annotations": annotations},
               "spec": {"serviceAccountName": format!("web{suffix}"), "containers": [{"envFrom": sources}]}})
    }

    #[test]
    fn what_only_stable_needs_is_named() {
        let (stable, renamed) = (template("", json!({})), template("-2", json!({})));
        assert_eq!(dropped(&stable, &stable, &[]), None);
        assert!(
            dropped(&stable, &renamed, &[])
                .unwrap()
                .contains("without ConfigMap settings, Secret keys, ServiceAccount web,")
        );
        assert!(
            dropped(&stable, &renamed, &[Source { kind: Kind::ConfigMap, name: "settings".into() }])
                .unwrap()
                .contains("without Secret keys, ServiceAccount web,")
        );
    }

    #[test]
    fn what_a_pod_takes_for_itself_is_found() {
        let repelling = |app: &str| {
            let terms = json!([{"labelSelector": {"matchLabels": {"app": app}}}]);
            json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}})
        };
        let claim = |is_read_only: bool| json!({"volumes": [{"persistentVolumeClaim": {"readOnly": is_read_only}}]});
        for (spec, expected) in [
            (json!({"containers": [{"ports": [{"containerPort": 80}]}]}), (false, false)),
            (json!({"containers": [{"ports": [{"hostPort": 80}]}]}), (true, false)),
            (json!({"hostNetwork": true, "containers": [{"ports": [{"containerPort": 80}]}]}), (true, false)),
            (repelling("web"), (true, false)),
            (repelling("other"), (false, false)),
            (claim(false), (false, true)),
            (claim(true), (false, false)),
        ] {
            let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": spec});
            assert_eq!((takes_node(&template), takes_volume(&template)), expected, "{template}");
        }
    }

    #[test]
    fn ports_that_trade_numbers_are_named() {
        let pod = |first: &str, second: &str| json!({"spec": {"containers": [{"ports": [{"name": first, "containerPort": 8080}, {"name": second, "containerPort": 9090}]}]}});
        assert!(
            reassigned_port(&pod("http", "admin"), &pod("admin", "http")).unwrap().starts_with("port 8080 is http")
        );
        assert_eq!(reassigned_port(&pod("http", "admin"), &pod("web", "admin")), None);
    }

    #[test]
    fn a_new_checksum_warns_of_what_has_no_snapshot() {
        let summed =
            |key: &str, sum: &str, snapshots: &str| template("", json!({key: sum, "rollgate.dev/config": snapshots}));
        for (key, sum, snapshots, expected) in [
            ("checksum/config", "b", "", Some("ConfigMap settings,")),
            ("checksum/config", "a", "", None),
            ("checksum/config", "b", "configmap/settings=settings-1", None),
            ("checksum/secret", "b", "configmap/settings=settings-1", Some("Secret extra or Secret keys,")),
            ("team", "b", "", None),
        ] {
            let warning = edited_in_place(&summed(key, "a", snapshots), &summed(key, sum, snapshots));
            assert_eq!(warning.is_some(), expected.is_some(), "{key}: {warning:?}");
            assert!(warning.unwrap_or_default().contains(expected.unwrap_or_default()));
        }
    }
}
