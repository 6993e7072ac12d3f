//! Signing in to hosted monitoring, with stand-ins that accept what Azure, Google and Grafana Cloud document.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey};
use rollgate_lab::{manifests, receiver::Receiver, scene::Scene, server::NAMESPACE};
use rustls::pki_types::{PrivatePkcs8KeyDer, pem::PemObject};
use serde_json::{Value, json};

use crate::checks::{plan, readable_secret};

crate::tests!(Namespace:
    a_client_keeps_its_token_until_that_is_refused,
    a_failed_sign_in_says_why_and_shows_no_secret,
    google_and_grafana_get_what_they_accept,
    a_hook_that_outlives_its_plan_gets_no_secret_of_the_next,
    a_check_that_outlives_its_plan_gets_no_secret_of_the_next,
);

pub const QUERY: &str = "api/v1/query";

pub fn zero() -> Value {
    json!({"status": "success", "data": {"resultType": "vector", "result": [{"value": [1, "0"]}]}})
}

/// It has the name of its Secret.
pub fn check(name: &str, address: &str) -> Value {
    json!({"name": name, "max": 1, "prometheus": {"address": address, "query": "sum(up{a='b c'})", "secretRef": {"name": name}}})
}

/// The checks go on until the step is approved.
pub fn waiting(checks: Value) -> Value {
    let mut plan = plan(checks);
    plan["steps"][0]["gate"] = json!({});
    plan
}

/// A ClusterRolloutPlan with the name of the scene's namespace.
pub fn set_cluster_plan(scene: &Scene<'_>, spec: &Value) {
    let mut shared = manifests::plan(&scene.namespace, spec);
    shared["kind"] = "ClusterRolloutPlan".into();
    scene.kubectl("admin", "apply -f -").input(&shared).ok();
}

pub fn installers_secret(scene: &Scene<'_>, name: &str, data: Value) {
    let metadata = json!({"name": name, "labels": {"rollgate.dev/readable": "true"}});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data});
    scene.lab.kubectl("admin", &format!("apply -n {NAMESPACE} -f -")).input(&secret).ok();
}

#[track_caller]
pub fn assert_hidden(scene: &Scene<'_>, secret: &str) {
    let shown = [scene.status(1).to_string(), scene.get("events").to_string(), scene.lab.server.log()].concat();
    assert!(!shown.contains(secret), "{secret} is shown");
}

/// A Prometheus that takes only this authorization, and echoes any other.
fn admit(server: &Receiver, authorization: &str) {
    let wanted = authorization.to_owned();
    server.handle(QUERY, move |call| match call.header("authorization") {
        given if given == wanted => (200, "", zero().to_string()),
        given => (401, "", json!({"error": {"message": format!("no {given}")}}).to_string()),
    });
}

fn token(text: &str) -> String {
    json!({"token_type": "Bearer", "expires_in": 3599, "access_token": text}).to_string()
}

fn client(token_url: &str) -> Value {
    json!({"oauth2_token_url": token_url, "oauth2_client_id": "app", "oauth2_client_secret": "open sesame&"})
}

fn a_client_keeps_its_token_until_that_is_refused(scene: Scene<'_>) {
    let (server, (issuer, authority)) = (Receiver::start().unwrap(), Receiver::start_tls().unwrap());
    issuer.serve("token", |earlier| token(&format!("ticket-{earlier}")));
    admit(&server, "Bearer ticket-0");
    let mut secret = client(&format!("https://{}/token", issuer.address));
    (secret["ca.crt"], secret["oauth2_scope"]) =
        (authority.into(), "https://prometheus.monitor.azure.com/.default".into());
    readable_secret(&scene, "azure", secret);
    let mut scene = scene.start(&waiting(json!([check("azure", &server.url(""))])));
    scene.release("v2");
    scene.await_gate(1, "confirm-step");
    server.await_call(QUERY, 3);
    let [call] = &issuer.calls("token")[..] else { panic!("{:?}", issuer.calls("token")) };
    assert_eq!((call.header("content-type"), call.header("authorization")), ("application/x-www-form-urlencoded", ""));
    assert_eq!(
        call.body,
        "grant_type=client_credentials&scope=https%3A%2F%2Fprometheus.monitor.azure.com%2F.default\
         &client_id=app&client_secret=open%20sesame%26"
    );

    admit(&server, "Bearer none");
    scene.await_message(1, "401 Unauthorized: no Bearer REDACTED");
    assert_hidden(&scene, "ticket-");
    issuer.serve("token", |_| token("fresh"));
    admit(&server, "Bearer fresh");
    scene.approve(1, "confirm-step");
    scene.await_phase(1, "Succeeded");
}

fn a_failed_sign_in_says_why_and_shows_no_secret(scene: Scene<'_>) {
    let (server, issuer) = (Receiver::start().unwrap(), Receiver::start().unwrap());
    let bystander = std::net::TcpListener::bind("10.3.0.1:0").unwrap();
    bystander.set_nonblocking(true).unwrap();
    readable_secret(&scene, "key", json!({"oauth2_client_id": "app"}));
    let mut scene = scene.start(&plan(json!([check("key", &server.url(""))])));
    scene.release("v2");
    scene.await_message(1, "cannot sign in: the Secret needs the key oauth2_token_url");
    readable_secret(&scene, "key", client(&format!("http://{}/token", bystander.local_addr().unwrap())));
    scene.await_message(1, "cannot sign in: 10.3.0.1 may not be called");

    issuer.handle("token", |call| {
        (400, "", json!({"error": "invalid_scope", "error_description": call.body}).to_string())
    });
    let mut secret = client(&issuer.url("token"));
    secret["oauth2_param.audience"] = "metrics".into();
    readable_secret(&scene, "key", secret);
    scene.await_message(
        1,
        "invalid_scope: grant_type=client_credentials&audience=metrics&client_id=app&client_secret=REDACTED",
    );
    assert_hidden(&scene, "sesame");
    assert!(bystander.accept().is_err() && server.calls(QUERY).is_empty());

    // This issuer takes the client only in the header.
    let basic = format!("Basic {}", STANDARD.encode("app:open%20sesame%26"));
    issuer.handle("token", move |call| match call.header("authorization") == basic && !call.body.contains("secret") {
        true => (200, "", token("ticket")),
        false => (401, "", json!({"error": "invalid_client"}).to_string()),
    });
    admit(&server, "Bearer ticket");
    scene.await_phase(1, "Succeeded");
}

fn google_and_grafana_get_what_they_accept(scene: Scene<'_>) {
    let [google, grafana] = [(); 2].map(|()| Receiver::start().unwrap());
    google.serve("token", |_| token("ya29.ticket"));
    admit(&google, "Bearer ya29.ticket");
    admit(&grafana, &format!("Basic {}", STANDARD.encode("123456:glc_ticket")));
    let key =
        scene.lab.command(&scene.lab.sandbox.program("openssl"), "dev", "genpkey -quiet -algorithm RSA").ok().stdout;
    let account = json!({"type": "service_account", "client_email": "reader@lab.test", "private_key_id": "7",
                         "private_key": key, "token_uri": google.url("token")});
    readable_secret(&scene, "google", json!({"google_service_account": account.to_string()}));
    readable_secret(&scene, "grafana", json!({"username": "123456", "password": "glc_ticket"}));
    let mut scene = scene.start(&plan(json!([check("google", &google.url("")), check("grafana", &grafana.url(""))])));
    scene.release("v2");
    scene.await_phase(1, "Succeeded");

    let form = google.await_call("token", 0).body;
    let assertion =
        form.strip_prefix("grant_type=urn%3Aietf%3Aparams%3Aoauth%3Agrant-type%3Ajwt-bearer&assertion=").unwrap();
    let parts: Vec<_> = assertion.split('.').map(|part| URL_SAFE_NO_PAD.decode(part).unwrap()).collect();
    let pair =
        RsaKeyPair::from_pkcs8(PrivatePkcs8KeyDer::from_pem_slice(key.as_bytes()).unwrap().secret_pkcs8_der()).unwrap();
    let signed = assertion.rsplit_once('.').unwrap().0;
    UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, pair.public()).verify(signed.as_bytes(), &parts[2]).unwrap();
    let [header, claims] = [0, 1].map(|index| serde_json::from_slice::<Value>(&parts[index]).unwrap());
    assert_eq!(header, json!({"alg": "RS256", "typ": "JWT", "kid": "7"}));
    let issued = claims["iat"].as_i64().unwrap();
    assert!((0..300).contains(&(jiff::Timestamp::now().as_second() - issued)));
    assert_eq!(
        claims,
        json!({"iss": "reader@lab.test", "aud": google.url("token"), "iat": issued, "exp": issued + 600,
               "scope": "https://www.googleapis.com/auth/monitoring.read"})
    );
}

fn a_hook_that_outlives_its_plan_gets_no_secret_of_the_next(scene: Scene<'_>) {
    let server = Receiver::start().unwrap();
    server.answer("hook", Some(403));
    readable_secret(&scene, "shared-name", json!({"token": "the-tenants"}));
    installers_secret(&scene, "shared-name", json!({"token": "the-installers"}));
    let mut own = plan(json!([]));
    set_cluster_plan(&scene, &own);
    own["hooks"] = json!([{"name": "ask", "type": "confirm-rollout", "url": server.url("hook"), "secretRef": {"name": "shared-name"}}]);
    let mut scene = scene.start(&own);
    scene.release("v2");
    assert_eq!(server.await_call("hook", 0).header("authorization"), "Bearer the-tenants");
    scene.kubectl("oncall", &format!("label deploy/web --overwrite rollgate.dev/plan={}", scene.namespace)).ok();
    scene.await_status(1, "the cluster's plan", |status| status["plan"]["kind"] == "ClusterRolloutPlan");
    assert_eq!(server.await_call("hook", server.calls("hook").len() + 1).header("authorization"), "");
}

fn a_check_that_outlives_its_plan_gets_no_secret_of_the_next(scene: Scene<'_>) {
    let server = Receiver::start().unwrap();
    server.serve("errors", |_| "0".into());
    readable_secret(&scene, "check-key", json!({"token": "the-tenants"}));
    installers_secret(&scene, "check-key", json!({"token": "the-installers"}));
    // Its steps need a route, so the running revision keeps the steps and the checks that it has.
    set_cluster_plan(&scene, &crate::ungated(json!([{"weight": 50}])));
    let source = json!({"url": server.url("errors"), "jsonPath": "$", "secretRef": {"name": "check-key"}});
    let analysis = json!({"interval": "1s", "checks": [{"name": "errors", "web": source, "max": 1}]});
    let mut scene = scene.start(&json!({"steps": [{"replicas": 1, "gate": {}}], "analysis": analysis}));
    scene.release("v2");
    scene.await_step_gate(1, 1);
    scene.kubectl("oncall", &format!("label deploy/web --overwrite rollgate.dev/plan={}", scene.namespace)).ok();
    scene.await_status(1, "the cluster's plan", |status| status["plan"]["kind"] == "ClusterRolloutPlan");
    assert_eq!(server.await_call("errors", server.calls("errors").len() + 1).header("authorization"), "");
}
