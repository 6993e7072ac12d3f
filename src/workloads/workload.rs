//! A Deployment, a DaemonSet or a StatefulSet.

use serde::Deserialize;
use serde_json::Value;

use super::{ordinals::Ordinals, stamps::RESTARTED_AT};
use crate::model::{
    handle::Handle,
    hash::{bare_template, template_hash},
    hold::{Hold, REJECTION_PREFIX},
    json::Json,
    kind::Kind,
    marks,
    meta::Meta,
    selector::{Labels, Selector},
    workload_kind::{WorkloadKind, max_surge},
};

#[derive(Clone, Debug)]
pub struct Workload {
    pub meta: Meta,
    pub handle: Handle,
    /// For a DaemonSet, the nodes that should run it.
    pub replicas: u32,
    /// Nodes that have a DaemonSet's pod and would get no new one, as a dead node would not.
    pub misscheduled: u32,
    /// The configuration that a person has undone.
    pub undone_config: Option<String>,
    pub selector: Selector,
    pub raw_selector: Value,
    pub template: Value,
    pub hash: String,
    pub min_ready_seconds: u32,
    pub recreates: bool,
    pub(crate) is_paused: bool,
    pub max_unavailable: u32,
    pub max_surge: u32,
    /// The entries of its annotation that lists the workloads of its release.
    pub released_with: Vec<String>,
    pub release: Option<String>,
    /// Its overrides of the plan's variables.
    pub vars: Labels,
    pub hold: Option<Hold>,
    pub(crate) ordinals: Ordinals,
    /// The controller has acted on its current spec.
    pub observed: bool,
    /// Its status still reports a rejection, and the controller has yet to write a newer one.
    pub shows_old_rejection: bool,
}

impl Workload {
    pub fn read(kind: Kind, object: &Value) -> Self {
        let (meta, spec, status) = (Meta::read(object), &object["spec"], &object["status"]);
        let facts = WorkloadKind::of(kind);
        let replicas = object.pointer(facts.wanted_pods).map_or(0, Json::count);
        let rolling = &spec[facts.strategy]["rollingUpdate"];
        let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
        let observed = status["observedGeneration"].count() >= meta.generation;
        let hold = Hold::read(object);
        Self {
            replicas,
            selector: Selector::deserialize(&spec["selector"]).unwrap_or_default(),
            raw_selector: spec["selector"].clone(),
            template: spec["template"].clone(),
            hash: template_hash(&spec["template"]),
            min_ready_seconds: spec["minReadySeconds"].count(),
            recreates: recreates(object),
            is_paused: spec["paused"] == true,
            max_unavailable: (facts.max_unavailable)(rolling, replicas),
            max_surge: max_surge(rolling, replicas),
            released_with: object
                .annotation(marks::RELEASE_WITH)
                .unwrap_or_default()
                .split([',', ' ', '\n'])
                .filter(|it| !it.is_empty())
                .map(str::to_owned)
                .collect(),
            handle: Handle::new(kind, &meta.name),
            misscheduled: status["numberMisscheduled"].count(),
            undone_config: object.annotation(marks::CONFIG_UNDONE).map(str::to_owned),
            release: object.annotation(marks::RELEASE).map(str::to_owned),
            vars: annotations
                .filter_map(|(key, value)| Some((key.strip_prefix(marks::VAR)?.to_owned(), value.text().to_owned())))
                .collect(),
            ordinals: Ordinals::read(object, hold.as_ref()),
            hold,
            observed,
            shows_old_rejection: !observed
                && status["conditions"].items().iter().any(|it| it["message"].text().starts_with(REJECTION_PREFIX)),
            meta,
        }
    }

    /// How many available pods the user's own strategy insists on.
    pub fn availability_floor(&self) -> u32 {
        self.replicas.saturating_sub(self.max_unavailable)
    }
}

pub fn recreates(workload: &Value) -> bool {
    workload["spec"]["strategy"]["type"] == "Recreate"
}

pub(crate) fn is_on_delete(workload: &Value) -> bool {
    workload["spec"]["updateStrategy"]["type"] == "OnDelete"
}

pub fn pod_labels(template: &Value) -> Labels {
    Labels::deserialize(&template["metadata"]["labels"]).unwrap_or_default()
}

/// Whether two templates differ in nothing but the annotation of `kubectl rollout restart`.
pub fn is_restart(from: &Value, to: &Value) -> bool {
    let without_restart = |template: &Value| {
        let mut template = bare_template(template);
        template.set_annotation(RESTARTED_AT, None);
        template
    };
    without_restart(from) == without_restart(to)
}

pub fn images(template: &Value) -> String {
    let containers = template["spec"]["containers"].items();
    containers.iter().map(|container| container["image"].text()).collect::<Vec<_>>().join(", ")
}
