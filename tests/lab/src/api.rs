//! The Kubernetes API as the administrator, on raw JSON.

use std::{path::Path, sync::Arc};

use anyhow::Result;
use http::Method;
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::Value;
use tokio::runtime::Runtime;

#[derive(Clone)]
pub struct Api {
    pub runtime: Arc<Runtime>,
    pub client: Client,
}

/// The URL path of a resource, given as `plural` or `plural/name`.
pub fn path(namespace: &str, resource: &str) -> String {
    let root = match resource.split(['/', '?']).next().unwrap_or_default() {
        "deployments" | "daemonsets" | "statefulsets" | "replicasets" => "apis/apps/v1",
        "httproutes" | "grpcroutes" => "apis/gateway.networking.k8s.io/v1",
        "referencegrants" => "apis/gateway.networking.k8s.io/v1beta1",
        "poddisruptionbudgets" => "apis/policy/v1",
        "ingresses" => "apis/networking.k8s.io/v1",
        "traefikservices" => "apis/traefik.io/v1alpha1",
        "virtualservices" | "destinationrules" => "apis/networking.istio.io/v1",
        "virtualrouters" => "apis/appmesh.k8s.aws/v1beta2",
        "trafficsplits" => "apis/split.smi-spec.io/v1alpha4",
        "rolloutrevisions" | "rolloutplans" | "clusterrolloutplans" => "apis/rollgate.dev/v1",
        "endpointslices" => "apis/discovery.k8s.io/v1",
        "applications" => "apis/argoproj.io/v1alpha1",
        "jobs" => "apis/batch/v1",
        "leases" => "apis/coordination.k8s.io/v1",
        "mutatingwebhookconfigurations" => "apis/admissionregistration.k8s.io/v1",
        _ => "api/v1",
    };
    if namespace.is_empty() {
        format!("/{root}/{resource}")
    } else {
        format!("/{root}/namespaces/{namespace}/{resource}")
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Api {
    pub fn connect(kubeconfig: &Path) -> Result<Self> {
        let runtime = Arc::new(Runtime::new()?);
        let client = runtime.block_on(async {
            let config =
                Config::from_custom_kubeconfig(Kubeconfig::read_from(kubeconfig)?, &KubeConfigOptions::default())
                    .await?;
            anyhow::Ok(Client::try_from(config)?)
        })?;
        Ok(Self { runtime, client })
    }

    pub async fn call(&self, method: Method, path: &str, body: &Value) -> Result<Value, kube::Error> {
        let content_type = match method {
            Method::PATCH if body.is_array() => "application/json-patch+json",
            Method::PATCH => "application/merge-patch+json",
            _ => "application/json",
        };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = http::Request::builder().method(method).uri(path).header("content-type", content_type).body(body);
        self.client.request(request.map_err(kube::Error::HttpError)?).await
    }

    pub fn send(&self, method: Method, path: &str, body: &Value) -> Result<Value, kube::Error> {
        self.runtime.block_on(self.call(method, path, body))
    }

    /// Null if there is no such object. Any other failure panics, so that it cannot pass for absence.
    #[track_caller]
    pub fn get(&self, namespace: &str, resource: &str) -> Value {
        match self.send(Method::GET, &path(namespace, resource), &Value::Null) {
            Err(kube::Error::Api(status)) if status.code == 404 => Value::Null,
            other => other.expect("the API server answers"),
        }
    }

    /// A server-side apply.
    pub fn apply(&self, namespace: &str, resource: &str, manager: &str, object: &Value) -> Result<Value, kube::Error> {
        let request = http::Request::patch(format!("{}?fieldManager={manager}", path(namespace, resource)))
            .header("content-type", "application/apply-patch+yaml")
            .body(object.to_string().into_bytes());
        self.runtime.block_on(self.client.request(request.map_err(kube::Error::HttpError)?))
    }

    pub fn patch(&self, namespace: &str, resource: &str, patch: &Value) -> Result<Value, kube::Error> {
        self.send(Method::PATCH, &path(namespace, resource), patch)
    }
}
