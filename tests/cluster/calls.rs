//! What the servers that Rollgate calls expect of it, and the ways in which their answers can mislead.

use std::{sync::mpsc, time::Instant};

use rollgate_lab::{
    api::{items, text},
    prometheus,
    receiver::Receiver,
    scene::Scene,
};
use serde_json::json;

use crate::{
    checks::{plan, readable_secret},
    sign_in::{QUERY, check, waiting, zero},
};

crate::tests!(Namespace:
    a_server_that_demands_a_certificate_gets_the_secrets,
    a_busy_chat_is_left_alone_and_told_who_calls,
    partial_data_is_no_evidence,
    builtins_read_newer_traefik_and_grpc_failures,
    the_chart_passes_on_the_proxy_and_the_web_identity,
);

fn a_server_that_demands_a_certificate_gets_the_secrets(scene: Scene<'_>) {
    let [own, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["rollgate".to_owned()]).unwrap());
    let (server, authority) = Receiver::start_tls_as("10.2.0.2", Some(&own.cert.pem())).unwrap();
    server.serve(QUERY, |_| zero().to_string());
    readable_secret(&scene, "mutual", json!({"ca.crt": authority}));
    let mut scene = scene.start(&plan(json!([check("mutual", &format!("https://{}", server.address))])));
    scene.release("v2");
    scene.await_message(1, "give the Secret a tls.crt and tls.key");
    let secret =
        |key: &rcgen::KeyPair| json!({"ca.crt": authority, "tls.crt": own.cert.pem(), "tls.key": key.serialize_pem()});
    readable_secret(&scene, "mutual", secret(&other.signing_key));
    scene.await_message(1, "must be a certificate and its key");
    assert!(server.calls(QUERY).is_empty());
    readable_secret(&scene, "mutual", secret(&own.signing_key));
    scene.await_phase(1, "Succeeded");
}

fn a_busy_chat_is_left_alone_and_told_who_calls(scene: Scene<'_>) {
    let (chat, (sender, moments)) = (Receiver::start().unwrap(), mpsc::channel());
    let mut answers = [(429, "Retry-After: 4\r\n")].into_iter();
    chat.handle("chat", move |_| {
        let (status, header) = answers.next().unwrap_or((200, ""));
        sender.send(Instant::now()).ok();
        (status, header, String::new())
    });
    chat.serve("report", |_| "0".into());
    let web = json!({"url": chat.url("report"), "jsonPath": "$", "headers": {"User-Agent": "mine"}});
    let mut plan = waiting(json!([{"name": "report", "max": 1, "web": web}]));
    plan["alerts"] = json!([{"name": "chat", "type": "Slack", "url": chat.url("chat"), "severity": "Warning"}]);
    let mut scene = scene.start(&plan);
    scene.release("v2");
    assert_eq!(chat.await_call("chat", 1).header("user-agent"), concat!("rollgate/", env!("CARGO_PKG_VERSION")));
    let [refused, again] = [(); 2].map(|()| moments.recv().unwrap());
    assert!((again - refused).as_secs() >= 4, "{:?}", again - refused);
    assert_eq!(chat.await_call("report", 0).header("user-agent"), "mine");
}

fn partial_data_is_no_evidence(scene: Scene<'_>) {
    let server = Receiver::start().unwrap();
    let warn = |warning: &str| {
        let mut reply = zero();
        (reply["warnings"], reply["infos"]) = (json!([warning]), json!(["a hint"]));
        server.serve(QUERY, move |_| reply.to_string());
    };
    warn("PromQL info: metric might not be a counter");
    readable_secret(&scene, "thanos", json!({"token": "open-sesame"}));
    let mut check = check("thanos", &server.url(""));
    let mut scene = scene.start(&waiting(json!([check])));
    scene.release("v2");
    scene.await_gate(1, "confirm-step");
    warn("store b refused open-sesame");
    scene.await_message(1, "warns: store b refused REDACTED; to accept that, set prometheus.ignoreWarnings");
    check["prometheus"]["ignoreWarnings"] = true.into();
    scene.set_plan(&waiting(json!([check])));
    scene.approve(1, "confirm-step");
    scene.await_phase(1, "Succeeded");
}

fn builtins_read_newer_traefik_and_grpc_failures(scene: Scene<'_>) {
    let (exporter, address) = (Receiver::start().unwrap(), "10.2.0.1:9097");
    let target = json!({"job_name": "exporter", "static_configs": [{"targets": [exporter.address]}]});
    let _prometheus = prometheus::start(&scene, address, &[target]).unwrap();
    let checks = ["Istio", "Traefik"].map(|from| {
        let source = json!({"address": format!("http://{address}"), "builtin": "request-success-rate", "from": from});
        json!({"name": from.to_lowercase(), "prometheus": source, "min": 74.9, "max": 75.1, "interval": "3s", "mode": "Report"})
    });
    let mut scene = scene.start(&waiting(checks.into()));
    scene.release("v2");
    let (hash, namespace) = (scene.await_gate(1, "confirm-step")["canary"]["podHash"].clone(), &scene.namespace);
    let grpc = |status: &str| {
        let pod = format!(r#"reporter="destination",namespace="{namespace}",pod="web-{}-abcde""#, text(&hash));
        format!(r#"istio_requests_total{{{pod},response_code="200",grpc_response_status="{status}"}}"#)
    };
    let rule = format!("httproute-{namespace}-web-gw-edge-main-ep-web-0-af329269dd38031b03e3");
    let routed = |start: &str, backend: &str, code: u16| {
        format!(
            r#"traefik_service_requests_total{{service="{start}-svc-{namespace}-{backend}@kubernetesgateway",code="{code}"}}"#
        )
    };
    let series = [
        // Plain HTTP, OK, NOT_FOUND and UNAVAILABLE.
        (grpc(""), 1),
        (grpc("0"), 1),
        (grpc("5"), 1),
        (grpc("14"), 1),
        (routed(&rule, "web-canary-1", 200), 3),
        (routed(&rule, "web-canary-1", 500), 1),
        (routed(&rule, "web-0", 200), 9),
        (routed("other", "web-canary-80", 200), 9),
    ];
    exporter.serve("metrics", move |scrapes| {
        series.iter().map(|(name, step)| format!("{name} {}\n", step * scrapes)).collect()
    });
    scene.await_status(1, "three in four to succeed", |status| {
        items(&status["checks"]).iter().filter(|check| check["result"] == "Passed").count() == 2
    });
}

fn the_chart_passes_on_the_proxy_and_the_web_identity(scene: Scene<'_>) {
    let pod = |values: &str| {
        let command = format!(
            "template second charts/rollgate -s templates/deployment.yaml -n {} --set {values}",
            scene.namespace
        );
        let manifests = scene.lab.helm(&command).ok().stdout;
        let stored =
            scene.kubectl("admin", "create --dry-run=server -o jsonpath={.spec.template.spec} -f -").input(&manifests);
        stored.ok().json()
    };
    let all = pod("aws.webIdentity=true,egress.proxy=http://proxy.test:3128,egress.noProxy={a.test,b.test}");
    let container = &all["containers"][0];
    for flag in
        ["--egress-proxy=http://proxy.test:3128", "--egress-no-proxy=a.test,b.test", "--aws-token-file=/aws/token"]
    {
        assert!(items(&container["args"]).contains(&flag.into()), "{flag}");
    }
    let token = &all["volumes"][0]["projected"]["sources"][0]["serviceAccountToken"];
    assert_eq!(
        [&container["volumeMounts"][0]["mountPath"], &token["path"], &token["audience"]].map(text),
        ["/aws", "token", "sts.amazonaws.com"]
    );
    let few = pod("aws=null,egress.proxy=null,egress.noProxy=null,egress.proxySecret=way-out");
    assert!(
        few["volumes"].is_null() && few["containers"][0]["env"][0]["valueFrom"]["secretKeyRef"]["name"] == "way-out"
    );
}
