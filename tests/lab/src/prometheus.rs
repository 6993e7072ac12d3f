//! A Prometheus for one test, which scrapes its namespace's pods and Traefik.

use anyhow::Result;
use serde_json::{Value, json};

use crate::{gateway::METRICS, process::Process, scene::Scene};

/// `address` must be one that the lab's installation allows. `targets` are further scrape configurations.
pub fn start(scene: &Scene<'_>, address: &str, targets: &[Value]) -> Result<Process> {
    let (sandbox, namespace) = (&scene.lab.sandbox, &scene.namespace);
    let labels =
        [("pod_label_pod_template_hash", "pod_template_hash"), ("namespace", "namespace"), ("pod_name", "pod")].map(
            |(source, label)| json!({"source_labels": [format!("__meta_kubernetes_{source}")], "target_label": label}),
        );
    let discovery =
        json!({"role": "pod", "kubeconfig_file": sandbox.kubeconfig("admin"), "namespaces": {"names": [namespace]}});
    let pods = json!({"job_name": "pods", "kubernetes_sd_configs": [discovery], "relabel_configs": labels});
    let own = json!({"source_labels": ["service"], "regex": format!("(.+-svc-)?{namespace}-.*"), "action": "keep"});
    let traefik =
        json!({"job_name": "traefik", "static_configs": [{"targets": [METRICS]}], "metric_relabel_configs": [own]});
    let config =
        json!({"global": {"scrape_interval": "500ms"}, "scrape_configs": ([&[pods, traefik], targets].concat())});
    sandbox.write(&format!("{namespace}.yaml"), config.to_string())?;
    let arguments = format!(
        "--config.file={namespace}.yaml --storage.tsdb.path=scratch/{namespace} --web.listen-address={address}"
    );
    Process::daemon(sandbox, "prometheus", &arguments)
}
