//! Traefik as the data plane of Gateway API, of Ingresses and of its own kinds.

use std::process::Command;

use anyhow::Result;
use serde_json::json;

use crate::{
    api::Api,
    crds::{Family, GATEWAY_API as GROUP},
    manifests,
    process::{Process, Run},
    sandbox::Sandbox,
    try_until,
};

pub const ENTRY_POINT: &str = "10.0.0.1:8000";
pub const METRICS: &str = "10.0.0.1:8001";

pub fn start(sandbox: &Sandbox, api: &Api) -> Result<Process> {
    let apply = |input: &str| {
        let mut command = Command::new(sandbox.program("kubectl"));
        command.env("HOME", &sandbox.directory).arg("--kubeconfig").arg(sandbox.kubeconfig("admin"));
        command.args(["apply", "--server-side", "-f", "-"]);
        Run::new(command).input(&input).try_ok()
    };
    for family in [Family::GatewayApi, Family::Traefik, Family::Istio] {
        apply(&family.definitions()?)?;
    }
    for resource in ["httproutes", "traefikservices", "virtualservices"] {
        try_until(resource, || (!api.get("", resource).is_null()).then_some(()))?;
    }
    let listener =
        json!({"name": "web", "port": 8000, "protocol": "HTTP", "allowedRoutes": {"namespaces": {"from": "All"}}});
    let objects = manifests::list([
        json!({"apiVersion": format!("{GROUP}/v1"), "kind": "GatewayClass", "metadata": {"name": "traefik"},
               "spec": {"controllerName": "traefik.io/gateway-controller"}}),
        json!({"apiVersion": format!("{GROUP}/v1"), "kind": "Gateway", "metadata": {"name": "lab", "namespace": "default"},
               "spec": {"gatewayClassName": "traefik", "listeners": [listener]}}),
        json!({"apiVersion": "networking.k8s.io/v1", "kind": "IngressClass", "metadata": {"name": "nginx"},
               "spec": {"controller": "k8s.io/ingress-nginx"}}),
    ]);
    try_until("the Gateway to be accepted", || apply(&objects.to_string()).ok())?;
    // With no default certificate, Traefik makes an RSA key at every change, which is most of its work.
    let certificate = json!({"certFile": "apiserver.crt", "keyFile": "apiserver.key"});
    let stores = json!({"tls": {"stores": {"default": {"defaultCertificate": certificate}}}});
    sandbox.write("traefik-stores.yaml", stores.to_string())?;
    run(sandbox)
}

pub fn run(sandbox: &Sandbox) -> Result<Process> {
    let arguments = format!(
        "--global.checknewversion=false --global.sendanonymoususage=false --entrypoints.web.address={ENTRY_POINT} \
         --entrypoints.metrics.address={METRICS} --metrics.prometheus.entrypoint=metrics \
         --providers.kubernetesgateway --providers.kubernetescrd --providers.kubernetesingressnginx \
         --providers.file.filename=traefik-stores.yaml --providers.file.watch=false \
         --providers.providersthrottleduration=50ms"
    );
    Process::daemon(sandbox, "traefik", &arguments)
}
