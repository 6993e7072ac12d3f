//! Which pods a Service reaches, and what it would take to reach the stable ones.

use serde_json::Value;

use super::service::Service;
use crate::model::{
    bridge::{Bridge, Swap, port_key},
    handle::Handle,
    selector::Selector,
    surface::Surface,
};

impl Service {
    fn targets(&self) -> impl Iterator<Item = &Value> {
        self.ports.iter().map(|port| port.get("targetPort").unwrap_or(&port["port"]))
    }

    /// Whether such a pod is an endpoint of any of its ports. A worker that only shares the labels is not.
    pub(crate) fn reaches(&self, pod: &Surface) -> bool {
        self.selects(&pod.labels) && (self.ports.is_empty() || self.targets().any(|it| pod.resolve(it).is_some()))
    }

    /// A port that it targets by name, which `old` has and `new` lacks.
    pub(crate) fn lost_port(&self, old: &Surface, new: &Surface) -> Option<&str> {
        self.targets().filter(|it| old.declares(it) && !new.declares(it)).find_map(Value::as_str)
    }

    /// Why it does not reach the pods of `new`, if that is due to a label or to a port that has moved since `old`.
    pub(crate) fn mismatch(&self, old: &Surface, new: &Surface) -> Option<String> {
        let label = self.selector.iter().find(|(key, value)| new.labels.get(*key) != Some(value));
        let label = label.map(|(key, value)| format!("they lack the label {key}={value}"));
        let mut numbers = self.targets().filter(|target| target.is_number());
        let port = numbers.find_map(|target| Some((target, new.predecessor(old, target)?)));
        label.or(port.map(|(target, moved)| format!("they have port {moved} in place of {target}")))
    }

    /// The first port to which it sends requests on a pod. A stable pod may have it under its old number.
    pub(crate) fn first_target(&self, pod: &Surface, pod_hash: &str) -> Option<u32> {
        let bridge = self.bridge.as_ref().filter(|bridge| bridge.pod_hash == pod_hash);
        let is_tcp = |(port, _): &(&Value, &Value)| port["protocol"].as_str().is_none_or(|it| it == "TCP");
        let mut ports = self
            .ports
            .iter()
            .zip(self.targets())
            .filter(is_tcp)
            .filter(|_| bridge.is_some() || self.selects(&pod.labels));
        ports.find_map(|(port, own)| {
            pod.resolve(bridge.and_then(|it| it.ports.get(&port_key(port))).map_or(own, |it| &it.stable))
        })
    }

    /// Whether its selector names the workload's pods, of whatever version.
    pub(crate) fn is_meant_for(&self, workload: &Selector) -> bool {
        workload.agrees_with(&self.selector)
    }

    /// With the labels and the ports that lead to the stable pods.
    pub(crate) fn for_stable(&self) -> Self {
        let mut service = self.clone();
        for (key, swap) in self.bridge.iter().flat_map(|bridge| &bridge.labels) {
            service.selector.remove(key);
            service.selector.extend(swap.stable.as_str().map(|value| (key.clone(), value.to_owned())));
        }
        for port in &mut service.ports {
            let swap = self.bridge.as_ref().and_then(|bridge| bridge.ports.get(&port_key(port)));
            swap.into_iter().for_each(|swap| port["targetPort"] = swap.stable.clone());
        }
        service
    }

    /// With each target of `earlier` that `pod` declares, in place of one that it does not.
    pub(crate) fn with_targets_of(&self, earlier: &Self, pod: &Surface) -> Self {
        let mut service = self.clone();
        for port in service.ports.iter_mut().filter(|port| !pod.declares(&port["targetPort"])) {
            let before = earlier.ports.iter().find(|it| port_key(it) == port_key(port)).map(|it| &it["targetPort"]);
            before.filter(|it| pod.declares(it)).into_iter().for_each(|it| port["targetPort"] = it.clone());
        }
        service
    }

    /// The swaps by which a Service that is made for `new` reaches `stable`. It is empty if none is needed.
    pub(crate) fn bridge_to(&self, stable: &Surface, new: &Surface, workload: &Handle, pod_hash: &str) -> Bridge {
        let mut bridge = Bridge { workload: workload.clone(), pod_hash: pod_hash.to_owned(), ..Bridge::default() };
        // Its owner may be between two changes, with only one of the Service and the template applied.
        if self.bridge.is_none() && self.pin.is_none() && !self.selects(&new.labels) {
            return bridge;
        }
        let needs_swap =
            |(key, own): &(&String, &String)| ![Some(*own), new.labels.get(*key)].contains(&stable.labels.get(*key));
        for (key, own) in self.selector.iter().filter(needs_swap) {
            let swap = Swap { own: own.as_str().into(), stable: stable.labels.get(key).cloned().into() };
            bridge.labels.insert(key.clone(), swap);
        }
        for (port, own) in self.ports.iter().zip(self.targets()) {
            let known =
                self.bridge.as_ref().and_then(|it| it.ports.get(&port_key(port))).map(|swap| swap.stable.clone());
            let known = known.filter(|old| stable.declares(old) && !stable.declares(own));
            let old = stable.predecessor(new, own).map(Value::from).or(known);
            bridge.ports.extend(old.map(|old| (port_key(port), Swap { own: own.clone(), stable: old })));
        }
        bridge
    }
}

impl Bridge {
    /// Makes the stable value the owner's own wherever `stored`, the workload's template, has gone back to it.
    ///
    /// A tool that goes back to that value finds it stored already, and sends nothing. So only the template shows it.
    pub(crate) fn settled(&self, stored: &Surface) -> Self {
        let mut settled = self.clone();
        let labels = settled
            .labels
            .iter_mut()
            .filter(|(key, swap)| Value::from(stored.labels.get(*key).cloned()) == swap.stable);
        let ports =
            settled.ports.values_mut().filter(|swap| !stored.declares(&swap.own) && stored.declares(&swap.stable));
        labels.map(|(_, swap)| swap).chain(ports).for_each(|swap| swap.own = swap.stable.clone());
        settled
    }
}
