//! Traefik as the Gateway API's data plane.

use std::{path::Path, process::Command};

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    api::Api,
    manifests,
    process::{Process, Run},
    sandbox::Sandbox,
    try_until,
};

pub const ENTRY_POINT: &str = "10.0.0.1:8000";
pub const METRICS: &str = "10.0.0.1:8001";
const GROUP: &str = "gateway.networking.k8s.io";

pub fn start(sandbox: &Sandbox, api: &Api) -> Result<Process> {
    let apply = |source: &Path, input: &Value| {
        let mut command = Command::new(sandbox.program("kubectl"));
        command.env("HOME", &sandbox.directory).arg("--kubeconfig").arg(sandbox.kubeconfig("admin"));
        command.args(["apply", "--server-side", "-f"]).arg(source);
        Run::new(command).input(input).try_ok()
    };
    match std::env::var_os("ROLLGATE_LAB_CRDS") {
        Some(folder) => apply(&Path::new(&folder).join("gateway-api-v1.5.1.yaml"), &Value::Null)?,
        None => apply(Path::new("-"), &minimal_crds())?,
    };
    try_until("the Gateway API", || (!api.get("", "httproutes").is_null()).then_some(()))?;
    let listener =
        json!({"name": "web", "port": 8000, "protocol": "HTTP", "allowedRoutes": {"namespaces": {"from": "All"}}});
    let objects = manifests::list([
        json!({"apiVersion": format!("{GROUP}/v1"), "kind": "GatewayClass", "metadata": {"name": "traefik"},
               "spec": {"controllerName": "traefik.io/gateway-controller"}}),
        json!({"apiVersion": format!("{GROUP}/v1"), "kind": "Gateway", "metadata": {"name": "lab", "namespace": "default"},
               "spec": {"gatewayClassName": "traefik", "listeners": [listener]}}),
    ]);
    try_until("the Gateway to be accepted", || apply(Path::new("-"), &objects).ok())?;
    let arguments = format!(
        "--global.checknewversion=false --global.sendanonymoususage=false --entrypoints.web.address={ENTRY_POINT} \
         --entrypoints.metrics.address={METRICS} --metrics.prometheus.entrypoint=metrics \
         --providers.kubernetesgateway --providers.providersthrottleduration=50ms"
    );
    Process::daemon(sandbox, "traefik", &arguments)
}

/// Just enough for Traefik: open schemas, a status, and the defaults that it and Rollgate meet in a real cluster.
fn minimal_crds() -> Value {
    let open = |properties: Value| json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties});
    let list = |item: Value| json!({"type": "array", "items": item});
    let text = |default: &str| json!({"type": "string", "default": default});
    let mut backends =
        list(open(json!({"group": text(""), "kind": text("Service"), "weight": {"type": "integer", "default": 1}})));
    backends["maxItems"] = 16.into();
    let mut matches = list(open(json!({})));
    matches["default"] = json!([{"path": {"type": "PathPrefix", "value": "/"}}]);
    let route = open(json!({
        "parentRefs": list(open(json!({"group": text(GROUP), "kind": text("Gateway")}))),
        "rules": list(open(json!({"backendRefs": backends, "matches": matches}))),
    }));
    let kinds = [
        ("GatewayClass", "gatewayclasses"),
        ("Gateway", "gateways"),
        ("HTTPRoute", "httproutes"),
        ("GRPCRoute", "grpcroutes"),
        ("TLSRoute", "tlsroutes"),
        ("ReferenceGrant", "referencegrants"),
        ("BackendTLSPolicy", "backendtlspolicies"),
    ];
    manifests::list(kinds.map(|(kind, plural)| {
        let schema = open(if kind == "HTTPRoute" { json!({"spec": route}) } else { json!({}) });
        let versions = ["v1", "v1beta1"].map(|name| {
            json!({"name": name, "served": true, "storage": name == "v1", "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema}})
        });
        json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{GROUP}"), "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"}},
            "spec": {"group": GROUP, "names": {"kind": kind, "plural": plural}, "versions": versions,
                     "scope": if kind == "GatewayClass" { "Cluster" } else { "Namespaced" }},
        })
    }))
}
