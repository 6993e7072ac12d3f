//! A pipeline that has only curl, and the verb `stop`.

use std::{path::Path, process::Command};

use rollgate_lab::{
    api::{items, text},
    process::{Process, Run},
    scene::Scene,
    token, until,
    wire::Reply,
};
use serde_json::{Value, json};

use crate::{config, gated, manual::Page};

crate::tests!(Namespace:
    the_manuals_pipeline_releases_and_rolls_back,
    a_release_is_never_taken_for_another,
    a_daemon_set_waits_for_two_approvers,
    an_edit_of_configuration_is_waited_for,
    an_operator_can_only_stop,
);

const URL: &str = "https://localhost:8444";

fn path(scene: &Scene<'_>, rest: &str) -> String {
    let kind = text(&scene.workload["kind"]).to_lowercase();
    format!("/api/v1/namespaces/{}/{kind}s/web{rest}", scene.namespace)
}

/// It prints the body, and then the code on a line of its own.
pub fn curl(scene: &Scene<'_>, user: &str, rest: &str) -> Run {
    let (lab, name) = (scene.lab, format!("{}/{user}-{}.crt", scene.namespace, fastrand::u64(..)));
    let authorities = lab.sandbox.write(&name, lab.server.authorities()).unwrap();
    let run = lab.command(Path::new("curl"), user, "-q -sS --noproxy * --max-time 150 -w \\n%{http_code} --cacert");
    let header = format!("Authorization: Bearer {}", token(&lab.sandbox, user));
    run.arg(authorities).arg("-H").arg(header).arg(format!("{URL}{}", path(scene, rest)))
}

fn reply(output: &str) -> Reply {
    let (body, code) = output.rsplit_once('\n').unwrap();
    Reply { code: code.parse().unwrap(), head: String::new(), body: body.to_owned() }
}

#[track_caller]
fn get(scene: &Scene<'_>, user: &str, query: &str) -> Reply {
    reply(&curl(scene, user, &format!("?{query}")).ok().stdout)
}

#[track_caller]
fn post(scene: &Scene<'_>, user: &str, action: &str, body: Value) -> Reply {
    scene.lab.server.call(user, &format!("POST {}/{action}", path(scene, "")), &body.to_string())
}

fn waits_begun(scene: &Scene<'_>) -> usize {
    scene.lab.server.log().lines().filter(|it| it.contains("began a wait") && it.contains(&scene.namespace)).count()
}

/// Returns once the server waits.
pub fn begin(scene: &Scene<'_>, run: Run) -> Process {
    let before = waits_begun(scene);
    let process = run.spawn(&scene.lab.sandbox, &format!("curl-{}", fastrand::u64(..)));
    until("the wait to begin", || waits_begun(scene) > before);
    process
}

#[track_caller]
pub fn finish(mut process: Process) -> Reply {
    until("curl to end", || process.exit_code().is_some());
    reply(&process.log())
}

fn name(scene: &mut Scene<'_>, release: &str) {
    scene.workload["metadata"]["annotations"]["rollgate.dev/release"] = release.into();
}

fn ship(scene: &mut Scene<'_>, release: &str, version: &str) {
    name(scene, release);
    scene.release(version);
}

/// The number of the revision, and its gate.
#[track_caller]
fn gate(scene: &Scene<'_>, user: &str, query: &str) -> Value {
    let state = get(scene, user, &format!("until=gate&{query}")).is(200, r#""state":"WaitingForApproval""#).json();
    json!([state["revision"]["spec"]["number"], state["revision"]["status"]["waitingFor"]])
}

fn the_manuals_pipeline_releases_and_rolls_back(scene: Scene<'_>) {
    let mut scene = scene.replicas(2).start(&gated(json!([{"weight": 50}])));
    let (sandbox, namespace) = (&scene.lab.sandbox, scene.namespace.clone());
    let blocks = Page::read("docs/pipelines.md").blocks("sh");
    let [job, rollback, download] = [0, 1, 2].map(|it| blocks[it].1.replace("/shop/", &format!("/{namespace}/")));
    let folder = sandbox.write(&format!("{namespace}/ca.crt"), "").unwrap().parent().unwrap().to_owned();
    let run = |script: &str, release: &str| {
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).current_dir(&folder).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        Run::new(shell).env("ROLLGATE", URL).env("TOKEN", &token(sandbox, "alice")).env("RELEASE", release)
    };
    run(&download, "").ok();
    assert_eq!(std::fs::read_to_string(folder.join("ca.crt")).unwrap(), scene.lab.server.authorities());

    let mut pipeline = begin(&scene, run(&job, "one"));
    ship(&mut scene, "one", "v2");
    until("the pipeline to end", || pipeline.exit_code().is_some());
    assert_eq!(pipeline.exit_code(), Some(0), "{}", pipeline.log());
    let revision = scene.get("rolloutrevisions/web-1");
    assert_eq!((text(&revision["status"]["phase"]), items(&revision["spec"]["decisions"]).len()), ("Succeeded", 2));
    let diff = format!("GET /api/v1/namespaces/{namespace}/revisions/web-1/diff");
    scene.lab.server.call("nobody", &diff, "").is(403, "needs the verb get");
    let diff = scene.lab.server.call("alice", &diff, "").is(200, "app:v1 -> app:v2").json();
    assert!(text(&diff["diff"]).lines().any(|line| line.starts_with('+') && line.contains("app:v2")), "{diff}");

    ship(&mut scene, "two", "v3");
    let failing = job.replace("# The canary has passed", &format!("{rollback}# The canary has passed"));
    assert_eq!(run(&failing, "two").refused("confirm-promotion does not apply").code, 22);
    get(&scene, "dev", "release=two").is(409, "revision 2 failed: Rolled back by alice: the tests failed");
    let earlier = get(&scene, "dev", "release=one&until=gate").is(200, r#""state":"RolledOut""#).json();
    assert_eq!((&earlier["revision"]["spec"]["number"], text(&earlier["release"])), (&json!(1), "two"));
    scene.rollgate("dev", "undo deploy/web").ok();
    scene.rollgate("dev", "wait deploy/web --timeout 90s").ok();
    get(&scene, "dev", "release=two").is(409, "revision 2 failed");
    ship(&mut scene, "only-a-name", "v2");
    get(&scene, "dev", "release=only-a-name&until=gate").is(200, r#""state":"RolledOut""#);
}

fn a_release_is_never_taken_for_another(scene: Scene<'_>) {
    let mut scene = scene.replicas(1);
    scene.set_plan(&json!({"gates": {"confirmRollout": {}, "confirmPromotion": {}}}));
    get(&scene, "alice", "").is(404, "there is no deploy/web");
    get(&scene, "alice", "until=end").is(404, "there is no deploy/web");
    get(&scene, "alice", "release=first&timeout=1s").is(408, "timed out after 1s: there is no deploy/web");
    for query in ["until=never", "timeout=7h", "timeout=5", "release=", "colour=red"] {
        get(&scene, "alice", query).is(400, "");
    }
    let creation = begin(&scene, curl(&scene, "alice", "?release=first"));
    ship(&mut scene, "first", "v1");
    finish(creation).is(200, r#""revision":null"#);
    post(&scene, "alice", "rollback", json!({})).is(409, "has no revision");

    // Both come before either can get a revision.
    let quick = |release: &str| {
        let mut spec = json!({"template": scene.workload["spec"]["template"]});
        spec["template"]["spec"]["containers"][0]["image"] = format!("app:{release}").into();
        let patch = json!({"metadata": {"annotations": {"rollgate.dev/release": release}}, "spec": spec});
        scene.lab.api.patch(&scene.namespace, "deployments/web", &patch).unwrap();
    };
    ["a", "b"].into_iter().for_each(quick);
    get(&scene, "alice", "release=a").is(409, r#""state":"Replaced""#);
    let number = gate(&scene, "alice", "release=b")[0].as_u64().unwrap();
    get(&scene, "alice", "release=b&timeout=0").is(408, "Waiting for confirm-rollout");
    for action in ["confirm-rollout", "bypass"] {
        post(&scene, "oncall", action, json!({})).is(400, "must name");
        post(&scene, "oncall", action, json!({"release": "a"})).is(409, "not of release a");
        post(&scene, "oncall", action, json!({"revision": 9})).is(409, "does not exist");
    }
    post(&scene, "alice", "pause", json!({"release": "a"})).is(409, "not of release a");
    for _ in 0..2 {
        post(&scene, "alice", "confirm-rollout", json!({"release": "b"})).is(200, "alice");
    }
    assert_eq!(gate(&scene, "bob", "release=b"), json!([number, "confirm-promotion"]));

    let replaced = begin(&scene, curl(&scene, "alice", "?until=end"));
    ship(&mut scene, "c", "v3");
    finish(replaced).is(409, r#""state":"Replaced""#);
    assert_eq!(gate(&scene, "alice", "release=c"), json!([number + 1, "confirm-rollout"]));
    get(&scene, "alice", "release=b").is(409, "will not be rolled out");
    post(&scene, "alice", "confirm-rollout", json!({"revision": number})).is(409, "has moved on");

    // The template changes first, and the annotation after it.
    scene.release("v4");
    post(&scene, "alice", "confirm-rollout", json!({"release": "c"})).is(409, "");
    assert_eq!(gate(&scene, "alice", ""), json!([number + 2, "confirm-rollout"]));
    post(&scene, "alice", "confirm-rollout", json!({"release": "c"})).is(409, "under the same name");
    ship(&mut scene, "d", "v4");
    get(&scene, "alice", "release=c").is(409, r#""state":"Replaced""#);
    post(&scene, "alice", "rollback", json!({"release": "d"})).is(200, "");
    get(&scene, "alice", "release=d&until=gate").is(409, r#""state":"Failed""#);
    get(&scene, "alice", "").is(200, r#""state":"Failed""#);
    post(&scene, "alice", "retry", json!({"release": "d"})).is(200, "");
    assert_eq!(gate(&scene, "alice", "release=d"), json!([number + 3, "confirm-rollout"]));
    assert_eq!(post(&scene, "alice", "retry", json!({})).is(200, "").json()["spec"]["number"], number + 2);
    post(&scene, "oncall", "bypass", json!({"release": "d", "reason": "an outage"})).is(200, "");
    get(&scene, "alice", "release=d&until=gate").is(200, r#""state":"RolledOut""#);

    get(&scene, "alice", "release=a&timeout=0").is(409, r#""state":"Replaced""#);

    ship(&mut scene, "e", "v5");
    let deleted = begin(&scene, curl(&scene, "alice", "?release=e"));
    scene.kubectl("dev", "delete deploy/web").ok();
    finish(deleted).is(409, "deleted");
}

fn a_daemon_set_waits_for_two_approvers(scene: Scene<'_>) {
    let plan = json!({"gates": {"confirmRollout": {"approvals": 2}}, "steps": [{"replicas": 1, "gate": {}}]});
    let mut scene = scene.daemon_set(2, 1.into()).start(&plan);
    ship(&mut scene, "one", "v2");
    assert_eq!(gate(&scene, "alice", "release=one"), json!([1, "confirm-rollout"]));
    post(&scene, "alice", "confirm-rollout", json!({"revision": 1})).is(200, "");
    get(&scene, "alice", "until=gate&timeout=0").is(408, r#""state":"InProgress""#);
    get(&scene, "alice", "").is(200, r#""state":"WaitingForApproval""#);
    assert_eq!(gate(&scene, "bob", ""), json!([1, "confirm-rollout"]));
    post(&scene, "bob", "confirm-rollout", json!({"revision": 1, "release": "one"})).is(200, "");
    assert_eq!(gate(&scene, "alice", ""), json!([1, "confirm-step"]));
    post(&scene, "alice", "confirm-step", json!({"revision": 1, "step": 1})).is(200, "");
    let state = get(&scene, "alice", "until=gate").is(200, r#""state":"RolledOut""#).json();
    assert_eq!((text(&state["kind"]), text(&state["revision"]["kind"])), ("DaemonSet", "RolloutRevision"));
    assert_eq!(scene.pods("v2").len(), 2);
}

fn an_edit_of_configuration_is_waited_for(scene: Scene<'_>) {
    let mut scene = config::configured(scene.replicas(1));
    for (number, release) in [(2, "one"), (3, "two")] {
        let early = begin(&scene, curl(&scene, "alice", &format!("?release={release}&until=gate")));
        name(&mut scene, release);
        scene.apply();
        config::edit_config(&scene, release);
        assert_eq!(finish(early).is(200, "WaitingForApproval").json()["revision"]["spec"]["number"], number);
        assert_eq!(gate(&scene, "alice", &format!("release={release}")), json!([number, "confirm-rollout"]));
    }
    post(&scene, "alice", "confirm-rollout", json!({"release": "one"})).is(409, "not of release one");
    post(&scene, "alice", "rollback", json!({})).is(200, "");
    get(&scene, "alice", "release=two").is(409, "revision 3 failed");
    config::edit_config(&scene, "fixed");
    assert_eq!(gate(&scene, "alice", ""), json!([4, "confirm-rollout"]));
    post(&scene, "alice", "confirm-rollout", json!({"release": "two"})).is(409, "another template or configuration");
}

fn an_operator_can_only_stop(scene: Scene<'_>) {
    let mut scene = scene.replicas(1).start(&gated(json!([])));
    scene.release("v2");
    scene.await_gate(1, "confirm-rollout");
    get(&scene, "nobody", "").is(403, "needs the verb get on rolloutrevisions");
    post(&scene, "nobody", "pause", json!({"revision": 9})).is(403, "approve or stop").is(403, "rollgate-operator");
    scene.rollgate("dev", "rollback deploy/web").refused("rollgate-operator");
    let bind = |role: &str, verb: &str| {
        scene.kubectl("admin", &format!("create rolebinding {verb} {role} --user nobody")).ok();
        until("the binding", || {
            scene.kubectl("nobody", &format!("auth can-i {verb} rolloutrevisions")).run().code == 0
        });
    };
    scene.kubectl("admin", "create role revisions --verb get --resource rolloutrevisions").ok();
    bind("--role revisions", "get");
    get(&scene, "nobody", "").is(403, "needs the verb get on deployments");
    bind("--clusterrole rollgate-operator", "patch");

    let flagger = |path: &str| {
        let body = json!({"name": "web", "namespace": scene.namespace});
        scene.lab.server.call("nobody", &format!("POST {path}"), &body.to_string())
    };
    assert!(
        !scene.rollgate("nobody", "status deploy/web").ok().says("rollgate-approver").text.contains("rollgate approve")
    );
    scene.rollgate("nobody", "pause deploy/web").ok();
    scene.post("alice", 1, "resume", "").is(200, "");
    post(&scene, "nobody", "pause", json!({})).is(200, "");
    for action in ["confirm-rollout", "resume", "retry", "bypass"] {
        let role = if action == "bypass" { "rollgate-releaser" } else { "rollgate-approver" };
        post(&scene, "nobody", action, json!({"revision": 1})).is(403, role);
        scene.post("nobody", 1, action, "").is(403, role);
        let command = if action == "confirm-rollout" { "approve --gate confirm-rollout" } else { action };
        scene.rollgate("nobody", &format!("{command} deploy/web --revision 1 --reason why")).refused(role);
    }
    for path in ["/gate/open", "/gate/close", "/rollback/close"] {
        flagger(path).is(403, "verb approve");
    }
    let rollbacks: [&dyn Fn(); 3] = [
        &|| _ = scene.rollgate("nobody", "rollback deploy/web").ok(),
        &|| _ = scene.post("nobody", 2, "rollback", "").is(200, ""),
        &|| _ = flagger("/rollback/open").is(202, ""),
    ];
    for (number, roll_back) in (1..).zip(rollbacks) {
        if number > 1 {
            scene.post("alice", number - 1, "retry", "").is(200, "");
            scene.await_gate(number, "confirm-rollout");
            assert_eq!(scene.get(&format!("rolloutrevisions/web-{number}"))["spec"]["retry"]["by"], "alice");
        }
        roll_back();
        assert!(text(&scene.await_phase(number, "Failed")["message"]).starts_with("Rolled back by nobody"));
    }
}
