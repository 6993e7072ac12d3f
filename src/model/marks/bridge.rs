//! The intent that keeps a Service on the stable pods when its owner has already changed it for the new ones.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    intents::Pin,
    keys::{BRIDGE, PIN},
};
use crate::model::values::{
    handle::Handle,
    json::{Json, is_false},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Bridge {
    pub workload: Handle,
    /// The stable pods'. The new ones may have the same labels, and not listen on the same port.
    pub pod_hash: String,
    /// By the selector's key.
    pub labels: BTreeMap<String, Swap>,
    /// Each `targetPort`, by [`port_key`].
    pub ports: BTreeMap<String, Swap>,
    /// The Service has its owner's spec again. The swaps stay known, since a revert that came just before has left no trace on it.
    #[serde(skip_serializing_if = "is_false")]
    pub lifted: bool,
}

/// The value that the user has applied, and the one that is stored in its place. Null is an absent one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Swap {
    pub own: Value,
    pub stable: Value,
}

pub(crate) fn port_key(port: &Value) -> String {
    format!("{}/{}", port["port"], port["protocol"].as_str().unwrap_or("TCP"))
}

impl Bridge {
    /// A Service that has switched to the canary has its owner's spec again, in the same write.
    pub fn in_force(service: &Value) -> Option<Self> {
        let has_switched = || service.mark::<Pin>(PIN).is_some_and(|pin| pin.switched);
        service.mark::<Self>(BRIDGE).filter(|bridge| !bridge.lifted && !has_switched())
    }

    pub fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.ports.is_empty()
    }

    pub fn apply(&self, service: &mut Value) {
        self.swap(service, |swap| (&swap.own, &swap.stable));
        service.put(&["spec", "selector", self.workload.hash_label()], self.pod_hash.as_str());
    }

    pub fn undo(&self, service: &mut Value) {
        // Without a hash, which may be a pin's, the selector is not ours, and a label that it lacks was left out by its owner.
        let is_ours = service["spec"]["selector"][self.workload.hash_label()].is_string();
        let mut swaps = self.clone();
        swaps.labels.retain(|_, swap| is_ours || !swap.stable.is_null());
        swaps.swap(service, |swap| (&swap.stable, &swap.own));
        if is_ours {
            service.discard(&["spec", "selector", self.workload.hash_label()]);
        }
    }

    /// Takes the values that the owner's `service` has now for the owner's own, so that a further change keeps the bridge.
    pub fn follow(&mut self, service: &Value) {
        self.labels.iter_mut().for_each(|(key, swap)| swap.own = service["spec"]["selector"][key].clone());
        for port in service["spec"]["ports"].items() {
            self.ports.get_mut(&port_key(port)).into_iter().for_each(|swap| swap.own = port["targetPort"].clone());
        }
    }

    /// Gives a Service on which it is not in force the stable values which `settled` has made its owner's own.
    pub fn settle(mut self, settled: &Self, service: &mut Value) {
        let is_settled = |swap: Option<&Swap>| swap.is_some_and(|swap| swap.own == swap.stable);
        self.labels.retain(|key, _| is_settled(settled.labels.get(key)));
        self.ports.retain(|key, _| is_settled(settled.ports.get(key)));
        self.swap(service, |swap| (&swap.own, &swap.stable));
    }

    fn swap(&self, service: &mut Value, direction: fn(&Swap) -> (&Value, &Value)) {
        for (key, (from, to)) in self.labels.iter().map(|(key, swap)| (key, direction(swap))) {
            match to {
                _ if service["spec"]["selector"][key] != *from => {}
                Value::Null => service.discard(&["spec", "selector", key]),
                to => service.put(&["spec", "selector", key], to.clone()),
            }
        }
        for port in service.pointer_mut("/spec/ports").and_then(Value::as_array_mut).into_iter().flatten() {
            let swap = self.ports.get(&port_key(port)).map(direction).filter(|(from, _)| port["targetPort"] == **from);
            swap.into_iter().for_each(|(_, to)| port.put(&["targetPort"], to.clone()));
        }
    }

    /// Why the two versions cannot share the Service.
    pub fn describe(&self) -> String {
        let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let labels =
            self.labels.iter().map(|(key, swap)| format!("the stable pods lack the label {key}={}", plain(&swap.own)));
        let ports = self
            .ports
            .values()
            .map(|swap| format!("the stable pods have port {} in place of {}", swap.stable, plain(&swap.own)));
        labels.chain(ports).collect::<Vec<_>>().join(", and ")
    }
}
