//! Simulated nodes that only one test's workload runs on, and a record of the extremes that its pods reach.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use futures::StreamExt;
use http::Method;
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::watcher::{self, Event};
use serde_json::{Value, json};

use crate::{
    api::{items, path, text},
    kubelet,
    process::lock,
    scene::Scene,
    until,
};

#[derive(Clone, Copy, Debug)]
pub struct Extremes {
    pub most_on_a_node: usize,
    pub fewest_ready: usize,
    /// Terminating pods do not count, as for maxSurge.
    pub most_alive: usize,
}

pub struct Census(Arc<Mutex<Extremes>>);

impl Census {
    pub fn extremes(&self) -> Extremes {
        *lock(&self.0)
    }
}

fn is_ready(pod: &Value) -> bool {
    let is_true = |it: &Value| it["type"] == "Ready" && it["status"] == "True";
    pod["metadata"]["deletionTimestamp"].is_null() && items(&pod["status"]["conditions"]).iter().any(is_true)
}

impl Scene<'_> {
    /// Turns the application into a DaemonSet on `nodes` new nodes.
    pub fn daemon_set(mut self, nodes: u32, max_unavailable: Value) -> Self {
        let (mut template, selector) =
            (self.workload["spec"]["template"].take(), self.workload["spec"]["selector"].take());
        if nodes > 0 {
            self.keep_to_own_nodes(&mut template);
        }
        template["spec"]["containers"][0]["ports"][0]["hostPort"] = 18080.into();
        // Kubernetes 1.32 refuses a sleep of 0 seconds.
        template["spec"]["containers"][0].as_object_mut().unwrap().remove("lifecycle");
        let strategy = json!({"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": max_unavailable}});
        self.workload["kind"] = "DaemonSet".into();
        self.workload["spec"] = json!({"selector": selector, "template": template, "updateStrategy": strategy});
        (0..nodes).for_each(|number| self.add_node(number));
        self
    }

    fn keep_to_own_nodes(&self, template: &mut Value) {
        template["spec"]["nodeSelector"] = json!({"pool": self.namespace});
        template["spec"]["tolerations"] = json!([{"key": "pool"}]);
    }

    /// Gives the Deployment `nodes` new nodes, and keeps its pods to those.
    pub fn use_own_nodes(&mut self, nodes: u32) {
        let mut template = self.workload["spec"]["template"].take();
        self.keep_to_own_nodes(&mut template);
        self.workload["spec"]["template"] = template;
        (0..nodes).for_each(|number| self.add_node(number));
    }

    /// Adds a node, and drains the one before it.
    #[track_caller]
    pub fn drain_onto(&self, number: u32) {
        self.add_node(number);
        self.kubectl("admin", &format!("drain {} --timeout 90s", self.node(number - 1))).ok();
    }

    pub fn node(&self, number: u32) -> String {
        format!("{}-{number}", self.namespace)
    }

    /// Its label `zone` is its number modulo 4.
    pub fn add_node(&self, number: u32) {
        let labels = json!({"pool": self.namespace, "zone": (number % 4).to_string()});
        let taints = json!([{"key": "pool", "effect": "NoSchedule"}]);
        kubelet::add_node(&self.lab.api, &self.node(number), labels, taints).expect("the node is added");
    }

    /// As when a node is scaled away, with its pods.
    pub fn remove_node(&self, name: &str) {
        self.lab
            .api
            .send(Method::DELETE, &path("", &format!("nodes/{name}")), &Value::Null)
            .expect("the node is removed");
        self.kubectl("admin", &format!("delete pods --field-selector spec.nodeName={name}")).ok();
    }

    /// The nodes with a ready pod of a version, sorted.
    pub fn nodes_of(&self, version: &str) -> Vec<String> {
        let is_wanted =
            |pod: &&Value| is_ready(pod) && pod["spec"]["containers"][0]["image"] == format!("app:{version}");
        let mut nodes: Vec<String> =
            self.list("pods").iter().filter(is_wanted).map(|pod| text(&pod["spec"]["nodeName"]).into()).collect();
        nodes.sort();
        nodes
    }

    /// Follows every change of the namespace's pods from now on.
    pub fn census(&self) -> Census {
        let census =
            Census(Arc::new(Mutex::new(Extremes { most_on_a_node: 0, fewest_ready: usize::MAX, most_alive: 0 })));
        let (api, extremes) =
            (kube::Api::<Pod>::namespaced(self.lab.api.client.clone(), &self.namespace), Arc::downgrade(&census.0));
        self.lab.api.runtime.spawn(async move {
            let (mut events, mut pods) = (watcher::watcher(api, watcher::Config::default()).boxed(), BTreeMap::new());
            while let (Some(Ok(event)), Some(extremes)) = (events.next().await, extremes.upgrade()) {
                let is_partial = matches!(event, Event::Init | Event::InitApply(_));
                match event {
                    // The controller does not wait for the object of a pod whose containers have ended.
                    Event::Apply(pod) if ["Succeeded", "Failed"].contains(&text(&json!(pod)["status"]["phase"])) => {
                        pods.remove(&pod.metadata.uid);
                    }
                    Event::Apply(pod) | Event::InitApply(pod) => {
                        let object = json!(pod);
                        let node = &object["spec"]["affinity"]["nodeAffinity"];
                        pods.insert(
                            pod.metadata.uid,
                            (node.to_string(), is_ready(&object), pod.metadata.deletion_timestamp.is_none()),
                        );
                    }
                    Event::Delete(pod) => drop(pods.remove(&pod.metadata.uid)),
                    Event::Init | Event::InitDone => {}
                }
                let mut on_each = BTreeMap::<&String, usize>::new();
                pods.values().for_each(|(node, ..)| *on_each.entry(node).or_default() += 1);
                let mut extremes = lock(&extremes);
                if !is_partial {
                    extremes.most_on_a_node = on_each.into_values().fold(extremes.most_on_a_node, usize::max);
                    extremes.fewest_ready =
                        extremes.fewest_ready.min(pods.values().filter(|(_, is_ready, _)| *is_ready).count());
                    extremes.most_alive =
                        extremes.most_alive.max(pods.values().filter(|(.., is_alive)| *is_alive).count());
                }
            }
        });
        until("the census", || census.extremes().fewest_ready < usize::MAX);
        census
    }
}
