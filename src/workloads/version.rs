//! A ControllerRevision: one template of a DaemonSet or a StatefulSet.

use serde_json::{Value, json};

use super::workload::Workload;
use crate::model::{
    hash::{template_hash, text_hash},
    hold::Hold,
    json::Json,
    marks::REVISION_HASH,
    meta::Meta,
    names,
};

const GENERATION: &str = "deprecated.daemonset.template.generation";
const GENERATION_LABEL: &str = "pod-template-generation";

#[derive(Clone, Debug)]
pub struct Version {
    pub meta: Meta,
    pub template: Value,
    pub hash: String,
    pub pod_hash: String,
    pub number: u32,
    generation: Option<String>,
}

impl Version {
    pub fn read(object: &Value) -> Self {
        let mut template = object["data"]["spec"]["template"].clone();
        template.discard(&["$patch"]);
        Self {
            meta: Meta::read(object),
            hash: template_hash(&template),
            template,
            // A StatefulSet's pods carry its name.
            pod_hash: object.label(REVISION_HASH).unwrap_or(object["metadata"]["name"].text()).to_owned(),
            number: object["revision"].count(),
            generation: object.annotation(GENERATION).map(str::to_owned),
        }
    }

    /// Sets the two labels by which the controller tells whether a pod is up to date.
    pub fn claim(&self, pod: &mut Value) {
        pod.set_label(REVISION_HASH, Some(&self.pod_hash));
        pod.set_label(GENERATION_LABEL, self.generation.as_deref());
    }
}

/// One as the controller would make it.
pub fn manifest(workload: &Workload, template: &Value, pod_hash: &str, number: u32) -> Value {
    let (mut template, mut labels) = (template.clone(), template["metadata"]["labels"].clone());
    template.put(&["$patch"], "replace");
    labels.put(&[REVISION_HASH], pod_hash);
    let (name, owner) =
        (names::hashed(&workload.meta.name, pod_hash), workload.meta.as_controller(workload.handle.kind));
    json!({"metadata": {"name": name, "labels": labels, "ownerReferences": [owner]}, "revision": number, "data": {"spec": {"template": template}}})
}

/// One for a stable template whose own has been pruned.
pub(crate) fn of_stable<'a>(
    workload: &Workload,
    hold: &Hold,
    template: &Value,
    others: impl Iterator<Item = &'a Version>,
) -> Value {
    let number = others.map(|it| it.number).max().unwrap_or(0).saturating_add(1);
    manifest(workload, template, &text_hash(&format!("{}/{}", workload.meta.uid, hold.stable), 10), number)
}
