//! Simulated nodes. Each pod that the real scheduler binds becomes an HTTP server on its pod address.

mod life;

use std::{
    collections::HashMap,
    net::Ipv4Addr,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Result;
use futures::StreamExt;
use http::Method;
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::watcher::{self, Event};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::{
    api::{Api, path, text},
    process::lock,
};

#[derive(Default)]
pub struct Kubelet {
    /// The namespace and version of every pod that was ever bound.
    starts: Mutex<Vec<(String, String)>>,
    /// Namespaces and versions whose pods fail their readiness probe.
    sick: watch::Sender<Vec<(String, String)>>,
    is_lingering: watch::Sender<bool>,
}

impl Kubelet {
    pub(crate) fn start(self: &Arc<Self>, api: &Api, nodes: u32) -> Result<()> {
        (1..=nodes).try_for_each(|number| add_node(api, &format!("node-{number}"), json!({}), json!([])))?;
        api.runtime.spawn(self.clone().follow(api.clone()));
        Ok(())
    }

    /// How many pods of a version have been started in a namespace.
    pub fn starts(&self, namespace: &str, version: &str) -> usize {
        lock(&self.starts).iter().filter(|start| start.0 == namespace && start.1 == version).count()
    }

    /// Makes the pods of a version fail their readiness probes, or pass them again. They go on answering.
    pub fn set_sick(&self, namespace: &str, version: &str, is_sick: bool) {
        self.sick.send_modify(|sick| {
            sick.retain(|entry| entry.0 != namespace || entry.1 != version);
            sick.extend(is_sick.then(|| (namespace.to_owned(), version.to_owned())));
        });
    }

    /// Meanwhile, pods that are told to stop go on answering.
    pub fn set_lingering(&self, is_lingering: bool) {
        self.is_lingering.send_replace(is_lingering);
    }

    async fn follow(self: Arc<Self>, api: Api) {
        let config = watcher::Config::default().fields("spec.nodeName!=");
        let mut events = watcher::watcher(kube::Api::<Pod>::all(api.client.clone()), config).boxed();
        let mut running: HashMap<String, watch::Sender<bool>> = HashMap::new();
        let mut address = Ipv4Addr::new(10, 244, 0, 1).to_bits();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Apply(pod) | Event::InitApply(pod)) => {
                    let pod: Value = json!(pod);
                    let terminating = running.entry(text(&pod["metadata"]["uid"]).to_owned()).or_insert_with(|| {
                        let (terminating, receiver) = watch::channel(false);
                        address += 1;
                        let life = life::Life::new(api.clone(), pod.clone(), Ipv4Addr::from_bits(address));
                        lock(&self.starts).push(life.identity());
                        tokio::spawn(life.live(receiver, self.sick.subscribe(), self.is_lingering.subscribe()));
                        terminating
                    });
                    terminating.send_replace(!pod["metadata"]["deletionTimestamp"].is_null());
                }
                Ok(Event::Delete(pod)) => drop(running.remove(&pod.metadata.uid.unwrap_or_default())),
                Ok(Event::Init | Event::InitDone) => {}
                Err(_) => tokio::time::sleep(Duration::from_millis(200)).await,
            }
        }
    }
}

pub fn add_node(api: &Api, name: &str, mut labels: Value, taints: Value) -> Result<()> {
    labels["kubernetes.io/hostname"] = name.into();
    let room = json!({"cpu": "64", "memory": "256Gi", "pods": "1000"});
    let status = json!({"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]});
    let node = json!({"metadata": {"name": name, "labels": labels}, "spec": {"taints": taints}, "status": status});
    Ok(api.send(Method::POST, &path("", "nodes"), &node).map(drop)?)
}
