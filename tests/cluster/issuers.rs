//! Pipelines that call the HTTP API with a token of their own CI service.

use std::path::Path;

use rollgate_lab::{
    api::{items, text},
    provider::Provider,
    proxy::Proxy,
    scene::Scene,
    server::address,
    until, wire,
};
use serde_json::{Value, json};

use crate::PROVIDER;

crate::tests!(Namespace: a_pipeline_approves_with_its_own_token);

/// It is in no Service, and has no right to its Lease, so the other tests never meet it.
const REPLICA: u8 = 21;

/// The arguments that the chart makes of these entries.
fn flags(scene: &Scene<'_>, entries: &Value) -> Vec<String> {
    let template = scene.lab.helm("template rollgate charts/rollgate -s templates/deployment.yaml --set-json");
    let objects: Vec<Value> =
        serde_saphyr::from_multiple(&template.arg(format!("tokenIssuers={entries}")).ok().stdout).unwrap();
    let server = objects.iter().find(|it| it["kind"] == "Deployment").unwrap();
    let arguments = items(&server["spec"]["template"]["spec"]["containers"][0]["args"]).iter().map(text);
    arguments.filter(|it| it.starts_with("--token-issuer=")).map(str::to_owned).collect()
}

fn a_pipeline_approves_with_its_own_token(scene: Scene<'_>) {
    let mut scene = scene.start(&json!({"gates": {"confirmRollout": {}}}));
    let (lab, namespace) = (scene.lab, scene.namespace.clone());
    let provider = Provider::start(&lab.sandbox, Path::new(PROVIDER), 2, Some("ci.test")).unwrap();
    let proxy = Proxy::start("user:word", vec![("ci.test:9443".into(), "10.4.2.1:9443".into())]).unwrap();
    let entries = json!([
        {"url": provider.url, "ca": provider.certificate, "audience": "rollgate", "prefix": "ci:", "groupsClaim": "repository",
         "requiredClaims": {"owner": "42", "ref": ["main", "release"]}},
        {"url": provider.url, "ca": provider.certificate, "audience": "other", "prefix": "second:", "requiredClaims": {"owner": "7"}},
    ]);
    let mut arguments = flags(&scene, &entries);
    arguments.extend(["--lease=none".into(), format!("--egress-proxy=http://user:word@{}", proxy.address)]);
    provider.set(json!({"down": "/"}));
    let replica = lab.server.spawn(REPLICA, &arguments.iter().map(String::as_str).collect::<Vec<_>>());
    until("Rollgate to be ready", || lab.server.health(REPLICA, "/readyz").is_ok_and(|reply| reply.code == 200));
    assert!(wire::connect(&address(REPLICA, 8081)).is_err(), "the dashboard is off, but listens");
    scene.kubectl("admin", "create rolebinding ci --clusterrole rollgate-approver --group ci:acme/shop").ok();
    scene.release("v2");
    scene.await_gate(1, "confirm-rollout");

    let (revision, authorities) = (format!("/api/v1/namespaces/{namespace}/revisions/web-1"), lab.server.authorities());
    let call = |line: &str, token: &str| {
        let stream = wire::connect_tls(&address(REPLICA, 8444), &authorities).unwrap();
        wire::exchange(stream, &wire::request(line, &format!("Authorization: Bearer {token}"), "")).unwrap()
    };
    let token = |change: Value| {
        let claims = json!({"aud": "rollgate", "sub": "job", "owner": "42", "ref": "main", "repository": "acme/shop"});
        let mut recipe = json!({"claims": claims});
        json_patch::merge(&mut recipe, &change);
        provider.mint(recipe)
    };
    let read = |change: Value| call(&format!("GET {revision}"), &token(change));
    read(json!({})).is(503, "cannot read the keys of https://ci.test:9443");
    call(&format!("GET {revision}"), &rollgate_lab::token(&lab.sandbox, "alice")).is(200, "");
    provider.set(json!({"down": null}));
    read(json!({"signer": "curve", "claims": {"ref": "release", "aud": ["x", "rollgate"]}})).is(200, "");
    for (change, code, phrase) in [
        (json!({"claims": {"owner": "7"}}), 401, "its claim owner is"),
        (json!({"claims": {"ref": null}}), 401, "lacks the claim ref"),
        (json!({"claims": {"aud": "sts"}}), 401, "its audience is not"),
        (json!({"claims": {"aud": null}}), 401, "lacks the claim aud"),
        (json!({"claims": {"exp": 1000}}), 401, "it has expired"),
        (json!({"claims": {"nbf": 9_000_000_000_u64}}), 401, "not valid yet"),
        (json!({"header": {"alg": "none"}}), 401, "not signed with a public key"),
        (json!({"header": {"alg": "HS256"}}), 401, "not signed with a public key"),
        (json!({"claims": {"iss": "https://unlisted.test"}}), 401, "the cluster does not accept"),
        (json!({"claims": {"repository": "system:masters", "sub": "alice"}}), 403, "ci:alice does not have it"),
        (json!({"claims": {"owner": "7", "aud": "other"}}), 403, "second:job does not have it"),
    ] {
        assert!(!read(change).is(code, phrase).body.contains("42"));
    }
    assert_eq!(provider.get("keyFetches"), 1);

    let (old, forged) = (token(json!({})), token(json!({"signer": "stranger"})));
    let streams = [(); 12].map(|()| wire::connect_tls(&address(REPLICA, 8444), &authorities).unwrap());
    let request = wire::request(&format!("GET {revision}"), &format!("Authorization: Bearer {forged}"), "");
    std::thread::scope(|threads| {
        for stream in streams {
            threads.spawn(|| wire::exchange(stream, &request).unwrap().is(401, "none of the issuer's keys").code);
        }
    });
    assert!(provider.get("keyFetches").as_u64().unwrap() < 7, "each forged token caused a fetch");
    provider.rotate();
    read(json!({})).is(200, "");
    call(&format!("GET {revision}"), &old).is(401, "none of the issuer's keys");
    provider.set(json!({"down": "/"}));
    let stored = call(&format!("POST {revision}/confirm-rollout"), &token(json!({}))).is(200, "").json();
    assert_eq!(stored["spec"]["decisions"][0]["by"], "ci:job");
    assert!(!replica.log().contains(&old));

    let open = json!({"url": provider.url, "audience": "rollgate", "prefix": "ci:"});
    lab.rollgate("nobody", "serve --cert-names=a")
        .arg(format!("--token-issuer={open}"))
        .refused("anyone can get a token");
}
