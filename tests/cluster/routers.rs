//! The kinds of route that Traefik serves, with real requests.

use rollgate_lab::{ENTRY_POINT, load, manifests, scene::Scene, until};
use serde_json::{Value, json};

use crate::{
    example,
    strategies::{answered, cookies, share_with},
    ungated,
};

crate::tests!(Namespace:
    an_ingress_gets_a_canary_ingress,
    a_traefik_service_mirrors_and_weighs,
    a_grpc_route_splits_beside_an_http_route,
    what_a_router_lacks_holds_the_revision,
    a_match_takes_no_request_from_a_neighbour,
    two_workloads_on_one_rule_share_a_match,
);

pub fn on(routes: Value, steps: Value) -> Value {
    let mut plan = ungated(steps);
    plan["traffic"]["routes"] = routes;
    plan
}

pub fn ingress(host: &str) -> Value {
    let path =
        json!({"path": "/", "pathType": "Prefix", "backend": {"service": {"name": "web", "port": {"number": 80}}}});
    json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": "web"},
           "spec": {"ingressClassName": "nginx", "rules": [{"host": host, "http": {"paths": [path]}}]}})
}

fn an_ingress_gets_a_canary_ingress(mut scene: Scene<'_>) {
    scene.routes = vec![ingress(&scene.host())];
    // This provider of Traefik uses a terminating pod for as long as it is ready, in any rolling update.
    scene.edit("v1", &[("READY", "until-stopped")]);
    let testers =
        json!([{"headers": [{"name": "x-canary", "value": "yes"}]}, {"cookie": {"name": "beta", "value": "always"}}]);
    let steps = json!([{"match": testers, "gate": {}}, {"weight": 50, "gate": {}}]);
    let mut scene = scene.start(&on(json!([{"kind": "Ingress"}]), steps));
    let load = scene.load();
    scene.release("v2");
    scene.await_step_gate(1, 1);
    until("the matches", || {
        ["X-Canary: yes", "Cookie: beta=always"].iter().all(|it| share_with(&scene, "/", it) == 100)
    });
    assert_eq!((share_with(&scene, "/", "X-Canary: no"), load.so_far().versions.get("v2")), (0, None));
    scene.approve(1, "confirm-step");
    scene.await_step_gate(1, 2);
    scene.await_share("v2", 50);
    let second = format!("second.{}", scene.host());
    let rule = ingress(&second)["spec"]["rules"][0].take();
    scene.routes[0]["spec"]["rules"].as_array_mut().unwrap().push(rule);
    scene.kubectl("dev", "apply -f -").input(&scene.routes[0]).ok();
    until("the new host to be split", || (30..=70).contains(&load::sample(&second, 40).share("v2")));
    scene.approve(1, "confirm-step");
    scene.await_phase(1, "Succeeded");
    assert_eq!(scene.list("ingresses").iter().map(|it| &it["spec"]).collect::<Vec<_>>(), [&scene.routes[0]["spec"]]);
    scene.assert_no_trace();
    scene.release("v3");
    scene.await_step_gate(2, 1);
    scene.post("alice", 2, "rollback", "").is(200, "");
    scene.await_phase(2, "Failed");
    assert_eq!(load.assert_flawless().versions.get("v3"), None);
}

fn a_traefik_service_mirrors_and_weighs(mut scene: Scene<'_>) {
    let object = |kind: &str, spec: Value| json!({"apiVersion": "traefik.io/v1alpha1", "kind": kind, "metadata": {"name": "web"}, "spec": spec});
    let rule = json!({"kind": "Rule", "match": format!("Host(`{}`)", scene.host()), "services": [{"name": "web", "kind": "TraefikService"}]});
    scene.routes = vec![
        object("TraefikService", json!({"weighted": {"services": [{"name": "web", "port": 80}]}})),
        object("IngressRoute", json!({"entryPoints": ["web"], "routes": [rule]})),
    ];
    let mut plan = example("mirror");
    plan["traffic"]["sticky"] = json!({});
    let mut scene = scene.start(&plan);
    scene.release("v2");
    scene.await_step_gate(1, 1);
    let copies = || scene.pods("v2").iter().map(|pod| answered(&scene.get(&format!("pods/{pod}")))).sum::<u32>();
    until("half of the requests to be copied", || {
        let before = copies();
        assert_eq!(load::sample(&scene.host(), 200).share("v1"), 100);
        (85..=115).contains(&(copies() - before))
    });
    let load = scene.load();
    let edit = r#"patch traefikservices/web --type merge -p {"spec":{"mirroring":{"maxBodySize":5}}}"#;
    scene.kubectl("dev", edit).refused("Rollgate manages mirroring");
    scene.kubectl("dev", "apply -f -").input(&scene.application()).ok();
    scene.kubectl("dev", "apply --server-side --field-manager gitops -f -").input(&scene.routes[0]).ok();
    scene.approve(1, "confirm-step");
    scene.await_step_gate(1, 2);
    scene.await_share("v2", 50);
    assert_eq!(cookies(&scene).map(|cookie| share_with(&scene, "/", &format!("Cookie: {cookie}"))), [0, 100]);
    scene.approve(1, "confirm-step");
    scene.await_phase(1, "Succeeded");
    assert_eq!(scene.get("traefikservices/web")["spec"], scene.routes[0]["spec"]);
    load.assert_flawless();
    scene.assert_no_trace();
}

/// The percentage of health checks over HTTP/2 that say NOT_SERVING.
fn grpc_errors(scene: &Scene<'_>, host: &str, tester: &str) -> usize {
    use http_body_util::{BodyExt, Full};
    use hyper_util::rt::{TokioExecutor, TokioIo};
    scene.lab.api.runtime.block_on(async {
        let stream = TokioIo::new(tokio::net::TcpStream::connect(ENTRY_POINT).await.unwrap());
        let (mut sender, connection) =
            hyper::client::conn::http2::handshake(TokioExecutor::new(), stream).await.unwrap();
        tokio::spawn(connection);
        let mut errors = 0;
        for _ in 0..20 {
            let request = http::Request::post(format!("http://{host}/grpc.health.v1.Health/Check"))
                .header("content-type", "application/grpc")
                .header("x-canary", tester);
            let reply =
                sender.send_request(request.body(Full::<hyper::body::Bytes>::from(vec![0; 5])).unwrap()).await.unwrap();
            errors += 5 * usize::from(reply.into_body().collect().await.unwrap().to_bytes().ends_with(&[8, 2]));
        }
        errors
    })
}

fn a_grpc_route_splits_beside_an_http_route(mut scene: Scene<'_>) {
    let host = format!("grpc.{}", scene.host());
    let mut route = manifests::route("web", &host);
    route["kind"] = "GRPCRoute".into();
    scene.routes.push(route);
    let steps = json!([{"weight": 25, "match": [{"headers": [{"name": "x-canary", "value": "yes"}]}], "gate": {}}]);
    let mut scene = scene.start(&on(json!([{"kind": "HTTPRoute"}, {"kind": "GRPCRoute", "name": "web"}]), steps));
    let own = scene.get("grpcroutes/web")["spec"].clone();
    scene.edit("v2", &[("ERROR_RATE", "100")]);
    scene.apply();
    scene.await_step_gate(1, 1);
    scene.await_share("v2", 25);
    until("the split", || [grpc_errors(&scene, &host, "no"), grpc_errors(&scene, &host, "yes")] == [25, 100]);
    scene.rollgate("dev", "release deploy/web").ok();
    assert_eq!((grpc_errors(&scene, &host, "yes"), &scene.get("grpcroutes/web")["spec"]), (0, &own));
    scene.assert_no_trace();
}

fn what_a_router_lacks_holds_the_revision(mut scene: Scene<'_>) {
    let mut other = ingress("other.test");
    other["spec"]["ingressClassName"] = "haproxy".into();
    scene.routes.extend([other, manifests::route("elsewhere", "elsewhere.test")]);
    let (late_mirror, half) = (json!([{"weight": 10}, {"weight": 20, "mirror": [{}]}]), json!([{"weight": 50}]));
    let mut scene = scene.start(&ungated(late_mirror.clone()));
    let (load, stored) = (scene.load(), scene.get("httproutes/web")["spec"].clone());
    scene.release("v2");
    scene.await_message(1, "GatewayClass traefik does not list HTTPRouteRequestMirror");
    for (route, steps, cause) in [
        (json!({"kind": "Ingress"}), &half, "class haproxy is not ingress-nginx's"),
        (
            json!({"kind": "Ingress", "assumeFeatures": ["CanaryAnnotations"]}),
            &late_mirror,
            "an Ingress cannot do mirror",
        ),
        (json!({"kind": "HTTPRoute", "name": "missing"}), &half, "there is no HTTPRoute missing"),
        (json!({"kind": "HTTPRoute", "name": "elsewhere"}), &half, "HTTPRoute elsewhere does not point at Service web"),
        (json!({"kind": "TraefikService"}), &half, "no TraefikService points at Service web"),
    ] {
        scene.set_plan(&on(json!([route]), steps.clone()));
        scene.await_message(1, cause);
    }
    let unknown = manifests::plan("other", &on(json!([{"kind": "HttpRoute"}]), half));
    scene
        .kubectl("admin", "apply -f -")
        .input(&unknown)
        .refused("HttpRoute is not a kind of route that this installation knows");
    assert_eq!((scene.starts("v2"), &scene.get("httproutes/web")["spec"]), (0, &stored));
    load.assert_flawless();
}

fn a_match_takes_no_request_from_a_neighbour(mut scene: Scene<'_>) {
    let mut beta = manifests::route("other", &scene.host());
    beta["spec"]["rules"][0]["matches"] = json!([{"headers": [{"name": "x-beta", "value": "yes"}]}]);
    let mut site = ingress("site.test");
    let mut api = site["spec"]["rules"][0]["http"]["paths"][0].clone();
    (api["path"], api["backend"]["service"]["name"]) = ("/api".into(), "other".into());
    site["spec"]["rules"][0]["http"]["paths"].as_array_mut().unwrap().push(api);
    scene.routes.extend([beta, site]);
    let steps = json!([{"match": [{"headers": [{"name": "x-canary", "value": "yes"}]}], "gate": {}}]);
    let mut scene = scene.start(&ungated(steps.clone()));
    scene.release("v2");
    scene.await_message(1, "could take requests from rules[0] of HTTPRoute other");
    scene.set_plan(&on(json!([{"kind": "Ingress"}]), steps.clone()));
    scene.await_message(1, "could take requests from the path /api of Ingress web");
    assert_eq!(scene.starts("v2"), 0);
    scene.set_plan(&on(json!([{"kind": "HTTPRoute", "assumeFeatures": ["MatchIsolation"]}]), steps));
    scene.await_step_gate(1, 1);
}

fn two_workloads_on_one_rule_share_a_match(scene: Scene<'_>) {
    let steps = json!([{"match": [{"headers": [{"name": "x-canary", "value": "yes"}]}], "gate": {}}]);
    let mut scene = scene.replicas(1).start(&ungated(steps));
    let backends = scene.routes[0]["spec"]["rules"][0]["backendRefs"].as_array_mut().unwrap();
    backends.push(json!({"name": "api", "port": 80}));
    let more = [manifests::deployment("api", "v1", 1), manifests::service("api"), scene.routes[0].clone()];
    scene.kubectl("dev", "apply -f -").input(&manifests::list(more)).ok();
    scene.kubectl("dev", "rollout status deploy/api").ok();
    scene.kubectl("dev", "set image deploy/api app=app:v2").ok();
    scene.release("v2");
    scene.await_step_gate(1, 1);
    crate::together::await_other(&scene, "api-1", "/waitingFor", "confirm-step");
    until("both canaries to get the testers", || share_with(&scene, "/", "X-Canary: yes") == 100);
    assert_eq!(share_with(&scene, "/", "X-Canary: no"), 0);
}
