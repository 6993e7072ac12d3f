//! What a Service sees of a pod or a template: its labels and its ports.

use serde::Deserialize;
use serde_json::Value;

use super::{
    json::Json,
    selector::Labels,
    workload_kind::{POD_HASH, REVISION_HASH},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Surface {
    /// Without the hash that a controller adds.
    pub labels: Labels,
    ports: Vec<Port>,
}

#[derive(Clone, Debug, PartialEq)]
struct Port {
    container: String,
    name: String,
    number: u32,
}

impl Surface {
    pub fn of(pod: &Value) -> Self {
        let mut labels = Labels::deserialize(&pod["metadata"]["labels"]).unwrap_or_default();
        labels.retain(|key, _| key != POD_HASH && key != REVISION_HASH);
        let sidecars = pod["spec"]["initContainers"].items().iter().filter(|it| it["restartPolicy"] == "Always");
        let ports = pod["spec"]["containers"].items().iter().chain(sidecars).flat_map(|container| {
            container["ports"].items().iter().map(|port| Port {
                container: container["name"].text().to_owned(),
                name: port["name"].text().to_owned(),
                number: port["containerPort"].count(),
            })
        });
        Self { labels, ports: ports.collect() }
    }

    fn find(&self, target: &Value) -> Option<&Port> {
        self.ports.iter().find(|port| *target == port.number || (!port.name.is_empty() && *target == port.name))
    }

    pub fn has_ports(&self) -> bool {
        !self.ports.is_empty()
    }

    pub fn declares(&self, target: &Value) -> bool {
        self.find(target).is_some()
    }

    /// The port to which a Service's `targetPort` leads. A number does so even if the pod does not declare it.
    pub fn resolve(&self, target: &Value) -> Option<u32> {
        if target.is_number() { Some(target.count()) } else { self.find(target).map(|port| port.number) }
    }

    /// The number of the port that `newer` has turned into `target`, by moving or renaming it.
    pub fn predecessor(&self, newer: &Self, target: &Value) -> Option<u32> {
        let new = newer.find(target).filter(|_| !self.declares(target))?;
        let is_same = |old: &&Port| old.number == new.number || (!new.name.is_empty() && old.name == new.name);
        // Otherwise it must be the only one of its container that came, for the only one that went.
        let replaced =
            || match (&newer.lacking_in(self, &new.container)[..], &self.lacking_in(newer, &new.container)[..]) {
                ([_], [old]) => Some(*old),
                _ => None,
            };
        self.ports.iter().find(is_same).or_else(replaced).map(|old| old.number)
    }

    /// A number that `newer` has given to another of its named ports, with the two names.
    pub fn reassigned<'a>(&'a self, newer: &'a Self) -> Option<(u32, &'a str, &'a str)> {
        self.ports.iter().find_map(|old| {
            let new = newer.find(&old.number.into()).filter(|new| new.name != old.name)?;
            let are_kept = newer.declares(&old.name.as_str().into()) && self.declares(&new.name.as_str().into());
            are_kept.then_some((old.number, old.name.as_str(), new.name.as_str()))
        })
    }

    fn lacking_in(&self, other: &Self, container: &str) -> Vec<&Port> {
        let is_kept = |port: &Port| other.declares(&port.number.into()) || other.declares(&port.name.as_str().into());
        self.ports.iter().filter(|port| port.container == container && !is_kept(port)).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_port_that_moved_is_told_from_one_that_is_new() {
        let surface = |ports: &[(&str, u32)]| {
            let ports: Vec<Value> =
                ports.iter().map(|(name, number)| json!({"name": name, "containerPort": number})).collect();
            Surface::of(&json!({"spec": {"containers": [{"name": "app", "ports": ports}]}}))
        };
        let old = [("http", 8080), ("", 7000)];
        for (new, target, expected) in [
            (&[("http", 9000), ("", 7000)][..], json!(9000), Some(8080)),
            (&[("http", 9000), ("", 7000)], json!("http"), None),
            (&[("web", 8080), ("", 7000)], json!("web"), Some(8080)),
            (&[("web", 9000), ("", 7000)], json!("web"), Some(8080)),
            (&[("http", 8080), ("", 7001)], json!(7001), Some(7000)),
            (&[("http", 8080), ("", 7000), ("metrics", 9090)], json!("metrics"), None),
            (&[("a", 1), ("b", 2)], json!("a"), None),
            (&[("http", 9000)], json!(5000), None),
        ] {
            assert_eq!(surface(&old).predecessor(&surface(new), &target), expected, "{new:?} {target}");
        }
    }
}
