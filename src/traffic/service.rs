//! A Service: the user's, which gets pinned, or the canary's.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::{
    bridge::Bridge,
    handle::Handle,
    json::Json,
    marks::{self, POD_HASH, Pin, REVISION_HASH},
    meta::Meta,
    selector::{Labels, Selector},
    surface::Surface,
};

const BEHAVIOUR: [&str; 6] = [
    "sessionAffinity",
    "sessionAffinityConfig",
    "internalTrafficPolicy",
    "trafficDistribution",
    "ipFamilies",
    "ipFamilyPolicy",
];
/// Other annotations are not copied: they could claim a DNS name, or make a GitOps tool prune the copy.
const ROUTER_HINTS: [&str; 2] = ["traefik.ingress.kubernetes.io/", "service.kubernetes.io/topology-mode"];

#[derive(Clone, Debug)]
pub struct Service {
    pub meta: Meta,
    /// As its owner has applied it, and so are the ports.
    pub selector: Labels,
    pub pin: Option<Pin>,
    /// The template's hash that the stored selector really has.
    pub selected_hash: Option<String>,
    pub canary_of: Option<Handle>,
    /// Without node ports, which only one Service can have.
    pub ports: Vec<Value>,
    /// The spec's other fields that shape how requests reach a pod.
    behaviour: Value,
    /// The annotations that tell a router how to talk to the pods.
    pub router_hints: Labels,
    pub(crate) bridge: Option<Bridge>,
    /// The same, even if it is lifted.
    pub(crate) bridge_mark: Option<Bridge>,
    /// The stored spec is what its bridge calls for.
    pub(crate) is_bridge_applied: bool,
    /// Its owner wants it to reach both versions.
    pub(crate) is_left_open: bool,
    pub(crate) has_node_ports: bool,
}

impl Service {
    pub fn read(object: &Value) -> Self {
        let (stored, mut own, in_force) = (&object["spec"], object.clone(), Bridge::in_force(object));
        in_force.iter().for_each(|bridge| bridge.undo(&mut own));
        let is_bridge_applied = in_force.is_none_or(|bridge| {
            let mut wanted = own.clone();
            let pin = object.mark::<Pin>(marks::PIN).filter(|pin| !pin.by_subset);
            Bridge { pod_hash: pin.map_or(bridge.pod_hash.clone(), |pin| pin.pod_hash), ..bridge }.apply(&mut wanted);
            wanted["spec"] == *stored
        });
        let spec = &own["spec"];
        let hash = |label: &str| stored["selector"][label].as_str().map(str::to_owned);
        let mut selector = Labels::deserialize(&spec["selector"]).unwrap_or_default();
        selector.retain(|key, _| key != POD_HASH && key != REVISION_HASH);
        let mut ports = spec["ports"].items().to_vec();
        ports.iter_mut().for_each(|port| port.discard(&["nodePort"]));
        let is_behaviour = |(key, value): &(&String, &Value)| {
            BEHAVIOUR.contains(&key.as_str()) || (*key == "clusterIP" && **value == "None")
        };
        let annotations = Labels::deserialize(&object["metadata"]["annotations"]).unwrap_or_default().into_iter();
        let bridge_mark = object.mark::<Bridge>(marks::BRIDGE);
        Self {
            meta: Meta::read(object),
            selected_hash: hash(POD_HASH).or(hash(REVISION_HASH)),
            bridge: bridge_mark.clone().filter(|bridge| !bridge.lifted),
            bridge_mark,
            is_bridge_applied,
            is_left_open: object.annotation(marks::KEEP_TO_STABLE) == Some("false"),
            has_node_ports: ["NodePort", "LoadBalancer"].contains(&stored["type"].text()),
            selector,
            pin: object.mark(marks::PIN),
            canary_of: object.annotation(marks::CANARY_OF).map(Handle::from),
            ports,
            behaviour: spec
                .as_object()
                .into_iter()
                .flatten()
                .filter(is_behaviour)
                .map(|(key, value)| (key, value.clone()))
                .collect(),
            router_hints: annotations.filter(|(key, _)| ROUTER_HINTS.iter().any(|it| key.starts_with(it))).collect(),
        }
    }

    pub fn selects(&self, labels: &Labels) -> bool {
        !self.selector.is_empty() && Selector::of(self.selector.clone()).matches(labels)
    }

    pub(crate) fn is_headless(&self) -> bool {
        self.behaviour["clusterIP"] == "None"
    }

    pub fn pinned_hash(&self) -> Option<&str> {
        self.pin.as_ref().map(|pin| pin.pod_hash.as_str())
    }

    /// Whether Rollgate may narrow it for `workload`: nobody else has.
    pub fn is_free_for(&self, workload: &Handle) -> bool {
        let marked_for =
            self.pin.as_ref().map(|pin| &pin.workload).or(self.bridge_mark.as_ref().map(|it| &it.workload));
        self.canary_of.is_none() && marked_for.map_or(self.selected_hash.is_none(), |it| it == workload)
    }

    /// The URL of its first TCP port, under the name `host`. A headless Service leads straight to the port of `pod`.
    pub(crate) fn url(&self, host: &str, pod: &Surface) -> Option<String> {
        let port = self.ports.iter().find(|port| port["protocol"].as_str().is_none_or(|it| it == "TCP"))?;
        let is_tls = port["appProtocol"] == "https" || port["name"] == "https" || port["port"] == 443;
        let number = if self.is_headless() {
            pod.resolve(port.get("targetPort").unwrap_or(&port["port"]))?
        } else {
            port["port"].count()
        };
        Some(format!("{}://{host}:{number}", if is_tls { "https" } else { "http" }))
    }

    /// The spec of a Service with the same ports that selects only the pods of `pod_hash`.
    pub fn canary_spec(&self, workload: &Handle, pod_hash: &str) -> Value {
        let mut spec = self.behaviour.clone();
        spec.put(&["ports"], self.ports.clone());
        spec.put(&["selector"], json!({workload.hash_label(): pod_hash}));
        spec
    }
}
