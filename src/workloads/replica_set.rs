//! A ReplicaSet: stable, canary, or one of the Deployment's history. The pods of one template of another kind take the same shape.

use serde_json::{Value, json};

use super::{
    version::Version,
    workload::{Workload, pod_labels},
};
use crate::model::{
    hash::template_hash,
    json::{Json, one_line},
    kind::Kind,
    marks::{self, POD_HASH, Size, claims::without_claims},
    meta::Meta,
    names,
    selector::{Labels, Selector},
};

#[derive(Clone, Debug)]
pub struct ReplicaSet {
    pub meta: Meta,
    pub template: Value,
    pub hash: String,
    pub pod_hash: String,
    /// `spec.replicas`.
    pub size: u32,
    /// The exact size that Rollgate intends.
    pub intent: Option<u32>,
    /// The least size that Rollgate intends.
    pub floor: Option<u32>,
    /// Pods that exist and are not terminating.
    pub pods: u32,
    pub available: u32,
    /// Its status describes its current spec.
    pub observed: bool,
    /// The Deployment controller has numbered it, so it knows that it owns it.
    pub numbered: bool,
    /// Why pods cannot be created, such as a quota or an admission policy.
    pub refusal: Option<String>,
}

impl ReplicaSet {
    pub fn read(object: &Value) -> Self {
        let (meta, spec, status) = (Meta::read(object), &object["spec"], &object["status"]);
        let failure =
            status["conditions"].items().iter().find(|it| it["type"] == "ReplicaFailure" && it["status"] == "True");
        let size = spec["replicas"].count();
        let intended =
            |or_more| object.mark::<Size>(marks::SIZE).filter(|it| it.or_more == or_more).map(|it| it.replicas);
        Self {
            template: spec["template"].clone(),
            hash: template_hash(&spec["template"]),
            pod_hash: spec["template"].label(POD_HASH).unwrap_or_default().to_owned(),
            size,
            intent: intended(false),
            floor: intended(true),
            pods: status["replicas"].count(),
            // Pods beyond the size are about to go.
            available: status["availableReplicas"].count().min(size),
            observed: status["observedGeneration"].count() >= meta.generation,
            numbered: object.annotation("deployment.kubernetes.io/revision").is_some(),
            refusal: failure.map(|condition| one_line(condition["message"].text(), 300)),
            meta,
        }
    }

    /// There is no such object, so it has no marks and is never written.
    pub fn of_version(version: &Version, size: u32, pods: u32, available: u32) -> Self {
        Self {
            meta: Meta { marks: Default::default(), ..version.meta.clone() },
            template: version.template.clone(),
            hash: version.hash.clone(),
            pod_hash: version.pod_hash.clone(),
            size,
            intent: None,
            floor: None,
            pods,
            available,
            observed: true,
            numbered: true,
            refusal: None,
        }
    }

    pub fn is_active(&self) -> bool {
        self.size > 0 || self.pods > 0 || !self.observed
    }

    /// Just after a resize, the status may still count pods that an earlier resize stopped.
    pub fn surely_available(&self) -> u32 {
        if self.observed { self.available } else { 0 }
    }

    pub fn is_marked(&self) -> bool {
        !self.meta.marks.is_empty() || self.meta.labels.contains_key(marks::MANAGED)
    }

    /// Until the adopting write, a canary's own labels lack the hash.
    pub fn is_unadopted_canary(&self) -> bool {
        self.intent.is_some() && self.meta.label(POD_HASH).is_none()
    }

    /// The order in which a paused Deployment with no pods picks a ReplicaSet to scale up.
    pub fn is_newer_than(&self, other: &Self) -> bool {
        (self.meta.created, &self.meta.name) > (other.meta.created, &other.meta.name)
    }
}

/// A ReplicaSet as the Deployment controller would make it, but with no labels or owner of its own.
///
/// Its own labels must not match the Deployment's selector yet: an orphan that matched would be adopted and shipped.
pub fn manifest(workload: &Workload, template: &Value, pod_hash: &str, replicas: u32) -> Value {
    let (mut template, mut selector) = (template.clone(), workload.raw_selector.clone());
    template.set_label(POD_HASH, Some(pod_hash));
    selector.put(&["matchLabels", POD_HASH], pod_hash);
    json!({
        "apiVersion": Kind::ReplicaSet.api_version(),
        "kind": Kind::ReplicaSet.name(),
        "metadata": {"name": names::hashed(&workload.meta.name, pod_hash)},
        "spec": {"replicas": replicas, "minReadySeconds": workload.min_ready_seconds, "selector": selector, "template": template},
    })
}

/// As many of a template's labels as a ReplicaSet can have without its Deployment's `selector` matching it.
pub(crate) fn labels_apart(selector: &Selector, template: &Value) -> Labels {
    let mut labels = without_claims(&pod_labels(template));
    labels.remove(POD_HASH);
    let without = |key: &String| labels.clone().into_iter().filter(|(other, _)| other != key).collect::<Labels>();
    // Policies ask for the application's name most often.
    let mut keys: Vec<&String> = labels.keys().collect();
    keys.sort_by_key(|key| ["app", "app.kubernetes.io/name"].contains(&key.as_str()));
    let mut choices = std::iter::once(labels.clone()).chain(keys.into_iter().map(without));
    choices.find(|choice| !selector.matches(choice)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_canary_lacks_just_enough_labels_to_stay_out_of_its_deployment() {
        let labels = json!({"app": "web", "kapp.k14s.io/app": "1", POD_HASH: "abc", "team": "a", "tier": "b"});
        let template = json!({"metadata": {"labels": labels}});
        let expression =
            |operator| json!({"matchExpressions": [{"key": "team", "operator": operator, "values": ["z"]}]});
        for (selector, expected) in [
            (json!({"matchLabels": {"app": "web"}}), "team tier"),
            (json!({"matchLabels": {"app": "web", "tier": "b"}}), "app team"),
            (json!({"matchLabels": {"app": "web", "kapp.k14s.io/app": "1"}}), "app team tier"),
            (expression("Exists"), "app tier"),
            (expression("NotIn"), ""),
        ] {
            let kept = labels_apart(&serde_json::from_value(selector).unwrap(), &template);
            assert_eq!(kept.into_keys().collect::<Vec<_>>().join(" "), expected);
        }
    }
}
