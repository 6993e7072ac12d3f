//! Other webhooks on Rollgate's own listener: the baselines, and one that hinders writes.

use std::{process::Command, sync::Arc};

use axum::{Json, Router, body::Bytes, routing::post};
use base64::{Engine, engine::general_purpose::STANDARD};
use futures::FutureExt;
use http::Method;
use rollgate::{
    certs::provider,
    server::listen::{self, Stage},
};
use rollgate_lab::{Lab, process::Process, try_until};
use rustls::{ServerConfig, pki_types::PrivateKeyDer};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{net::TcpListener, runtime::Runtime, sync::watch};

pub const CONSTANT: &str = "10.0.0.1:9443";
const CERTIFICATE: &str = "ROLLGATE_BENCH_CERTIFICATE";

/// Returns its address and its certificate.
fn serve(runtime: &Runtime, address: &str, router: Router) -> (String, String) {
    let issued = rcgen::generate_simple_self_signed(["10.0.0.1", "localhost"].map(String::from)).unwrap();
    let key = PrivateKeyDer::Pkcs8(issued.signing_key.serialize_der().into());
    let builder = ServerConfig::builder_with_provider(Arc::new(provider())).with_safe_default_protocol_versions();
    let config = builder.unwrap().with_no_client_auth().with_single_cert(vec![issued.cert.der().clone()], key).unwrap();
    let listener = runtime.block_on(TcpListener::bind(address)).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    runtime.spawn(async move {
        let (_serving, stage) = watch::channel(Stage::Serving);
        listen::serve(listener, Some(Arc::new(config).into()), router, stage).await;
    });
    (address, issued.cert.pem())
}

pub fn serve_constant_if_asked() {
    let Some(file) = std::env::var_os(CERTIFICATE) else { return };
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
    let answer =
        async |_: Bytes| r#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"allowed":true}}"#;
    std::fs::write(file, serve(&runtime, CONSTANT, Router::new().route("/admit/workload", post(answer))).1).unwrap();
    runtime.block_on(std::future::pending())
}

/// In a process of its own, so that its CPU time can be read. Also returns its certificate.
pub fn spawn_constant(lab: &Lab) -> (Process, String) {
    let file = lab.sandbox.directory.join("constant.crt");
    let mut command = Command::new(std::env::current_exe().unwrap());
    let process = Process::spawn(&lab.sandbox, "constant", command.env(CERTIFICATE, &file)).unwrap();
    let read = || std::fs::read_to_string(&file).ok().filter(|it| it.contains("END CERTIFICATE"));
    (process, try_until("the constant server", read).unwrap())
}

#[derive(Deserialize)]
struct Review {
    request: Identity,
}

#[derive(Deserialize)]
struct Identity {
    uid: String,
}

/// Registers a mutating webhook with the rules and selectors of `entry`. It changes nothing.
pub fn register<Verdict: Future<Output = bool> + Send>(
    lab: &Lab,
    name: &str,
    entry: Value,
    allows: impl Fn() -> Verdict + Clone + Send + Sync + 'static,
) {
    register_answering(lab, name, entry, move || allows().map(|is_allowed| json!({"allowed": is_allowed})));
}

/// The least that holds a Deployment. Scaling needs the condition while the webhook is down, and the hold needs the policy.
pub fn register_pausing(lab: &Lab, mut entry: Value) {
    let has_changed = "object.spec.template != oldObject.spec.template";
    let constraints = json!({"resourceRules": entry["rules"], "objectSelector": entry["objectSelector"]});
    let is_unheld = format!("!object.spec.?paused.orValue(false) && {has_changed}");
    let policy = json!({"matchConstraints": constraints, "matchConditions": [{"name": "unheld", "expression": is_unheld}],
                        "validations": [{"expression": "false"}]});
    let binding = json!({"policyName": "pause", "validationActions": ["Deny"]});
    for (resource, spec) in [("validatingadmissionpolicies", policy), ("validatingadmissionpolicybindings", binding)] {
        let place = format!("/apis/admissionregistration.k8s.io/v1/{resource}");
        crate::cluster::send(&lab.api, (Method::POST, place, json!({"metadata": {"name": "pause"}, "spec": spec})));
    }
    entry["matchConditions"] = json!([{"name": "changed", "expression": has_changed}]);
    let patch = STANDARD.encode(json!([{"op": "add", "path": "/spec/paused", "value": true}]).to_string());
    let response = json!({"allowed": true, "patchType": "JSONPatch", "patch": patch});
    register_answering(lab, "pause", entry, move || std::future::ready(response.clone()));
}

fn register_answering<Response: Future<Output = Value> + Send>(
    lab: &Lab,
    name: &str,
    mut entry: Value,
    respond: impl Fn() -> Response + Clone + Send + Sync + 'static,
) {
    let answer = move |Json(Review { request }): Json<Review>| async move {
        let mut response = respond().await;
        response["uid"] = request.uid.into();
        Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
    };
    let (address, certificate) = serve(&lab.api.runtime, "10.0.0.1:0", Router::new().route("/", post(answer)));
    let client = json!({"url": format!("https://{address}/"), "caBundle": STANDARD.encode(certificate)});
    let common = json!({"name": format!("{name}.lab.test"), "admissionReviewVersions": ["v1"], "sideEffects": "None", "clientConfig": client});
    json_patch::merge(&mut entry, &common);
    let configuration = json!({"metadata": {"name": name}, "webhooks": [entry]});
    crate::cluster::send(&lab.api, crate::cluster::create("", "mutatingwebhookconfigurations", configuration));
}
