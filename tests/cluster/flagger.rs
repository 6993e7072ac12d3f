//! The endpoints of Flagger's load tester.

use rollgate_lab::{
    api::text,
    scene::Scene,
    server::{NAMESPACE, address},
    until,
    wire::{self, Reply},
};
use serde_json::{Value, json};

use crate::gated;

crate::tests!(Namespace: switches_are_shared_and_need_a_token, open_decides_for_a_gated_workload, hey_loads_a_service_of_the_namespace, they_serve_only_listed_namespaces);

#[track_caller]
fn call(scene: &Scene<'_>, replica: u8, user: &str, path: &str, mut body: Value) -> Reply {
    body["namespace"] = scene.namespace.as_str().into();
    scene.lab.server.call_at(&address(replica, 8444), user, &format!("POST {path}"), &body.to_string())
}

fn switches_are_shared_and_need_a_token(scene: Scene<'_>) {
    let post = |replica, user, path: &str| {
        call(&scene, replica, user, path, json!({"name": "shop", "phase": "Waiting", "checksum": "a"}))
    };
    scene.lab.server.call("", "GET /gate/approve", "").is(200, "OK");
    scene.lab.server.call("", "POST /gate/halt", "").is(403, "Forbidden");
    scene.lab.server.call("", "POST /gate/check", "{").is(400, "send JSON");
    for (switch, other) in [("gate", "rollback"), ("rollback", "gate")] {
        let [check, open, close] = ["check", "open", "close"].map(|verb| format!("/{switch}/{verb}"));
        post(1, "", &open).is(401, "token");
        post(1, "dev", &open).is(403, "verb approve");
        post(2, "", &check).is(403, "Forbidden");
        assert_eq!(post(1, "alice", &open).is(202, "").body, "");
        post(2, "", &check).is(200, "Approved");
        post(2, "", &format!("/{other}/check")).is(403, "Forbidden");
        call(&scene, 2, "", &check, json!({"name": "another"})).is(403, "Forbidden");
        let store = scene.lab.api.get(NAMESPACE, "configmaps/rollgate-flagger");
        assert!(text(&store["data"][format!("{}.shop.{switch}", scene.namespace)]).contains(r#""by":"alice""#));
        post(2, "", &close).is(401, "token");
        post(2, "bob", &close).is(202, "");
        post(1, "", &check).is(403, "Forbidden");
    }
    scene.kubectl("dev", "get events").ok().says("/gate/open by alice").says("/rollback/close by bob");
}

fn open_decides_for_a_gated_workload(scene: Scene<'_>) {
    let mut scene = scene.start(&gated(json!([{"weight": 25, "gate": {}}])));
    let post = |scene: &Scene<'_>, path, checksum: &str| {
        call(scene, 1, "alice", path, json!({"name": "web", "checksum": checksum}))
    };
    post(&scene, "/gate/open", "").is(409, "no revision of it runs");
    scene.release("v2");
    for gate in ["confirm-rollout", "confirm-step"] {
        scene.await_gate(1, gate);
        post(&scene, "/gate/open", "older").is(409, "another checksum");
        post(&scene, "/gate/open", "").is(202, "");
    }
    scene.await_gate(1, "confirm-promotion");
    post(&scene, "/rollback/open", "").is(202, "");
    assert_eq!(scene.await_phase(1, "Failed")["message"], "Rolled back by alice: through /rollback/open");
    post(&scene, "/rollback/check", "").is(403, "Forbidden");
}

fn hey_loads_a_service_of_the_namespace(scene: Scene<'_>) {
    let scene = scene.replicas(2).start(&json!({}));
    let post = |metadata| call(&scene, 1, "", "/", json!({"name": "web", "metadata": metadata}));
    let counts = || {
        let count = |pod: &Value| {
            let stream = wire::connect(&format!("{}:8080", text(&pod["status"]["podIP"]))).unwrap();
            let page = wire::exchange(stream, &wire::request("GET /metrics", "", "")).unwrap().body;
            page.lines()
                .find_map(|line| {
                    line.strip_prefix(r#"http_request_duration_seconds_count{status="200"} "#)?.parse().ok()
                })
                .unwrap_or(0)
        };
        scene.list("pods").iter().map(count).collect::<Vec<u32>>()
    };
    for (metadata, cause) in [
        (Value::Null, "metadata not found in payload"),
        (json!({"type": "cmd"}), "cmd not found in metadata"),
        (json!({"type": "bash", "cmd": "true"}), "unknown task type bash"),
        (json!({"cmd": "curl http://web/"}), "only hey commands"),
        (json!({"cmd": "hey http://web.default/"}), "is not a Service of namespace"),
        (json!({"cmd": "hey http://10.2.0.2/"}), "is not a Service of namespace"),
        (json!({"cmd": "hey http://absent/"}), "there is no Service absent"),
    ] {
        post(metadata).is(400, cause);
    }
    let (before, command) =
        (counts(), json!({"cmd": format!("hey -z 8s -q 5 -c 2 -H 'A: b' http://web.{}:80/", scene.namespace)}));
    post(command.clone()).is(202, "");
    post(command).is(202, "");
    let log = || std::fs::read_to_string(scene.lab.sandbox.directory.join("rollgate-1.log")).unwrap();
    until("the load to end", || {
        log().lines().any(|line| line.contains("a load has ended") && line.contains(&scene.namespace))
    });
    assert_eq!(counts(), [before[0] + 40, before[1] + 40]);
}

fn they_serve_only_listed_namespaces(scene: Scene<'_>) {
    assert!(!scene.lab.helm("template rollgate charts/rollgate").ok().stdout.contains("flagger"));
    let server = &scene.lab.server;
    let _replica = server.spawn(9, &["--flagger-namespaces=other"]);
    until("a replica", || server.health(9, "/readyz").is_ok_and(|reply| reply.code == 200));
    call(&scene, 9, "alice", "/gate/open", json!({"name": "web"})).is(403, "flagger.namespaces");
}
