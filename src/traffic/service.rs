//! A Service: the user's, which gets pinned, or the canary's.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::{
    json::Json,
    marks::{self, POD_HASH, Pin},
    meta::Meta,
    selector::{Labels, Selector},
};

#[derive(Clone, Debug)]
pub struct Service {
    pub meta: Meta,
    /// Without the pin.
    pub selector: Labels,
    pub pin: Option<Pin>,
    /// The `pod-template-hash` that the stored selector really has.
    pub selected_hash: Option<String>,
    pub canary_of: Option<String>,
    /// Without node ports, which only one Service can have.
    pub ports: Vec<Value>,
    headless: bool,
}

impl Service {
    pub fn read(object: &Value) -> Self {
        let spec = &object["spec"];
        let mut selector = Labels::deserialize(&spec["selector"]).unwrap_or_default();
        let mut ports = spec["ports"].items().to_vec();
        ports.iter_mut().for_each(|port| port.discard(&["nodePort"]));
        Self {
            meta: Meta::read(object),
            selected_hash: selector.remove(POD_HASH),
            selector,
            pin: object.mark(marks::PIN),
            canary_of: object.annotation(marks::CANARY_OF).map(str::to_owned),
            ports,
            headless: spec["clusterIP"] == "None",
        }
    }

    pub fn selects(&self, labels: &Labels) -> bool {
        !self.selector.is_empty() && Selector::of(self.selector.clone()).matches(labels)
    }

    pub fn pinned_hash(&self) -> Option<&str> {
        self.pin.as_ref().map(|pin| pin.pod_hash.as_str())
    }

    /// Whether Rollgate may narrow it for `workload`: nobody else has.
    pub fn is_free_for(&self, workload: &str) -> bool {
        self.canary_of.is_none()
            && self.pin.as_ref().map_or(self.selected_hash.is_none(), |pin| pin.workload == workload)
    }

    /// The spec of a Service with the same ports that selects only the pods of `pod_hash`.
    pub fn canary_spec(&self, pod_hash: &str) -> Value {
        let mut spec = json!({"ports": self.ports, "selector": {POD_HASH: pod_hash}});
        if self.headless {
            spec.put(&["clusterIP"], "None");
        }
        spec
    }
}
