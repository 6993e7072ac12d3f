//! One plan for a namespace with a routed application, an API whose Service has another name, and a worker with no port.

use http::Method;
use rollgate_lab::{
    api::{items, path, text},
    manifests,
    receiver::Receiver,
    scene::Scene,
    try_until, until,
};
use serde_json::{Value, json};

crate::tests!(Namespace:
    one_plan_serves_three_shapes,
    a_daemon_set_without_its_route_gets_no_request_at_weight_0,
    the_service_with_the_route_is_the_one_that_is_split,
    without_its_route_a_canary_waits_for_its_test_behind_every_service,
    missing_data_and_a_lost_port_skip_nothing,
    an_edit_of_the_plan_keeps_what_was_skipped,
    doctor_foresees_what_the_rollout_waits_for,
    doctor_finds_the_calls_that_could_not_be_made,
    an_editor_chooses_among_the_allowed_plans,
    a_helm_create_chart_is_waited_for_by_its_label,
    wait_for_all_ends_at_the_first_failure,
);

fn unlabelled(name: &str) -> Value {
    let mut workload = manifests::deployment(name, "v1", 2);
    workload["metadata"]["labels"] = json!({"team": name});
    workload
}

fn without_port(mut workload: Value) -> Value {
    workload["spec"]["template"]["spec"]["containers"] = json!([{"name": "app", "image": "app:v1"}]);
    workload
}

fn service(name: &str, workload: &str) -> Value {
    let mut service = manifests::service(workload);
    service["metadata"]["name"] = name.into();
    service
}

fn flexible(steps: Value) -> Value {
    json!({"traffic": {"routes": [{"kind": "HTTPRoute", "optional": true}], "drain": "1s"}, "steps": steps,
           "analysis": {"interval": "1s", "checks": [{"name": "smoke", "optional": true, "probe": {}}]}})
}

#[track_caller]
fn install(scene: &Scene<'_>, objects: impl IntoIterator<Item = Value>) {
    scene.kubectl("admin", "apply -f -").input(&manifests::list(objects)).ok();
    scene.rollgate("dev", "wait --all --timeout 90s").ok();
}

fn cluster_plan(name: &str, spec: &Value) -> Value {
    json!({"apiVersion": "rollgate.dev/v1", "kind": "ClusterRolloutPlan", "metadata": {"name": name}, "spec": spec})
}

#[track_caller]
fn await_revision(scene: &Scene<'_>, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
    let status = || scene.get(&format!("rolloutrevisions/{name}"))["status"].take();
    try_until(name, || Some(status()).filter(&holds)).unwrap_or_else(|error| panic!("{error}: {:#}", status()))
}

#[track_caller]
fn await_step_gate(scene: &Scene<'_>, name: &str, step: u32) -> Value {
    await_revision(scene, name, |it| it["waitingFor"] == "confirm-step" && it["step"] == step)
}

/// How many pods of v2 a Service lists, ready or not.
fn new_endpoints(scene: &Scene<'_>, service: &str) -> usize {
    let (slices, new) = (scene.list("endpointslices"), scene.pods("v2"));
    let own = slices.iter().filter(|it| it["metadata"]["labels"]["kubernetes.io/service-name"] == service);
    own.flat_map(|it| items(&it["endpoints"]))
        .filter(|it| new.iter().any(|pod| it["targetRef"]["name"] == **pod))
        .count()
}

fn skipped(status: &Value) -> Vec<&str> {
    items(&status["skipped"]).iter().map(|it| text(&it["name"])).collect()
}

/// One workload's findings, a line each.
fn findings(report: &Value, workload: &str) -> String {
    let own = items(&report["items"]).iter().filter(|it| it["workload"] == workload);
    own.map(|it| format!("{} {}: {}\n", text(&it["result"]), text(&it["check"]), text(&it["message"]))).collect()
}

fn one_plan_serves_three_shapes(scene: Scene<'_>) {
    let (plan, receiver) = (&scene.namespace, Receiver::start().unwrap());
    let preview = json!({"match": [{"headers": [{"name": "x-canary", "value": "yes"}]}], "gate": {}});
    let mut spec = flexible(json!([preview, {"weight": 50, "gate": {}}]));
    receiver.serve("api-http", |_| "1".into());
    receiver.serve("web", |_| "1".into());
    let by_service = json!({"url": receiver.url("{{ service }}"), "jsonPath": "$"});
    let checks = spec["analysis"]["checks"].as_array_mut().unwrap();
    checks.push(json!({"name": "errors", "optional": true, "web": by_service, "max": 2}));
    let nightly = json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"}, "spec": {"suspend": true,
        "schedule": "0 0 * * *", "jobTemplate": {"spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "a", "image": "app:v1"}]}}}}}});
    let workloads = [unlabelled("web"), unlabelled("api"), without_port(unlabelled("worker"))];
    let others = [manifests::service("web"), scene.routes[0].clone(), service("api-http", "api"), nightly];
    install(&scene, workloads.into_iter().chain(others).chain([cluster_plan(plan, &spec)]));
    until("the route", || !items(&scene.get("httproutes/web")["status"]["parents"]).is_empty());

    scene.rollgate("admin", "doctor --all").ok().says("nothing gates it; add --plan NAME");
    let report = scene.rollgate("admin", &format!("doctor --all --plan {plan} -o json")).ok().json();
    for (workload, phrase) in [
        ("deploy/web", "ok traffic: HTTPRoute web will split the traffic of Service web"),
        ("deploy/api", "ok traffic: Service api-http will keep to stable at weight 0, and then"),
        ("deploy/api", "route HTTPRoute is skipped, because none points at Service api-http"),
        ("deploy/worker", "check smoke is skipped, because the pods have no port"),
        ("cronjob/nightly", "warning not gated"),
    ] {
        assert!(findings(&report, workload).contains(phrase), "{phrase}: {}", findings(&report, workload));
    }

    scene.lab.kubectl("admin", &format!("label namespace {plan} rollgate.dev/plan={plan}")).ok();
    until("the label to count", || {
        scene.kubectl("dev", "set image deploy/web app=app:v2 --dry-run=server").run().text.contains("Rollgate holds")
    });
    scene.kubectl("dev", "set image deploy app=app:v2 --all").ok();
    let expected = [("web", &[][..]), ("api", &["HTTPRoute"]), ("worker", &["HTTPRoute", "smoke", "errors"])];
    for (name, parts) in expected {
        let status = await_step_gate(&scene, &format!("{name}-1"), 1);
        assert_eq!(skipped(&status), parts);
        assert_eq!(status["canary"]["availableReplicas"], 1);
        // What doctor has said is what the rollout has found.
        let is_finding = |entry: &&Value| ["Skipped", "TrafficFound"].contains(&text(&entry["reason"]));
        for entry in items(&status["timeline"]).iter().filter(is_finding) {
            assert!(findings(&report, &format!("deploy/{name}")).contains(text(&entry["message"])), "{entry}");
        }
    }
    assert_eq!([new_endpoints(&scene, "api-http"), new_endpoints(&scene, "api-http-canary")], [0, 1]);
    assert!(!receiver.calls("api-http").is_empty() && receiver.calls("api").is_empty());
    scene.rollgate("dev", "status deploy/worker").ok().says("Skipped   The optional route HTTPRoute is skipped");

    scene.rollgate("alice", "promote deploy/api --yes").ok();
    assert_eq!(await_step_gate(&scene, "api-1", 2)["weight"], 33);
    assert_eq!(new_endpoints(&scene, "api-http"), 1);
    scene.rollgate("alice", "abort deploy/web").ok();
    await_revision(&scene, "web-1", |it| it["phase"] == "Failed");
    for (filter, names) in [
        ("--phase failed", &["deploy/web"][..]),
        ("--phase Progressing,Idle -l team!=api", &["deploy/worker"]),
        ("--gate confirm-step", &["deploy/api", "deploy/worker"]),
        ("--gate confirm-promotion", &[]),
    ] {
        let listed = scene.rollgate("dev", &format!("list {filter} -o json")).ok().json();
        assert_eq!(items(&listed["items"]).iter().map(|it| text(&it["workload"])).collect::<Vec<_>>(), names);
    }
    scene.rollgate("dev", "undo deploy/web").ok();
    for (name, step) in [("worker", 1), ("api", 2), ("worker", 2)] {
        await_step_gate(&scene, &format!("{name}-1"), step);
        scene.rollgate("alice", &format!("approve deploy/{name} --step {step} --yes")).ok();
    }
    scene.rollgate("dev", "wait --all --timeout 90s").ok().says("deploy/worker is rolled out").says("cronjob/nightly");
    scene.assert_no_trace();
}

fn a_daemon_set_without_its_route_gets_no_request_at_weight_0(scene: Scene<'_>) {
    let mut agent = manifests::deployment("web", "v1", 0);
    agent["kind"] = "DaemonSet".into();
    agent["spec"].as_object_mut().unwrap().remove("replicas");
    agent["spec"]["template"]["spec"]["affinity"] = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution":
        {"nodeSelectorTerms": [{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["node-1", "node-2", "node-3"]}]}]}}});
    scene.set_plan(&flexible(json!([{"replicas": "100%", "weight": 0, "gate": {}}, {"weight": 100, "gate": {}}])));
    install(&scene, [agent, manifests::service("web")]);
    scene.kubectl("dev", "set image ds/web app=app:v2").ok();
    await_step_gate(&scene, "web.ds-1", 1);
    // The Service has only stable, so that must keep enough nodes.
    assert_eq!([scene.pods("v2").len(), new_endpoints(&scene, "web")], [1, 0]);
    scene.rollgate("alice", "approve ds/web --yes").ok();
    await_step_gate(&scene, "web.ds-1", 2);
    until("the Service to have the new pods", || new_endpoints(&scene, "web") == 3);
    scene.rollgate("alice", "rollback ds/web").ok();
    await_revision(&scene, "web.ds-1", |it| it["phase"] == "Failed");
    scene.kubectl("dev", "set env ds/web CRASH=always").ok();
    let failed = await_revision(&scene, "web.ds-2", |it| it["phase"] == "Failed");
    assert!(items(&failed["timeline"]).iter().any(|it| it["reason"] == "LogLost"), "{failed:#}");
    scene.rollgate("dev", "undo ds/web").ok();
    scene.rollgate("dev", "wait ds/web --timeout 90s").ok();
    scene.assert_no_trace();
}

fn the_service_with_the_route_is_the_one_that_is_split(scene: Scene<'_>) {
    scene.set_plan(&flexible(json!([{"replicas": 1, "weight": 0, "gate": {}}])));
    let mut headless = manifests::service("api");
    headless["spec"]["clusterIP"] = "None".into();
    let routed = |name: &str| {
        let front = format!("{name}-http");
        [
            manifests::deployment(name, "v1", 1),
            service(&front, name),
            manifests::route(&front, &format!("{name}.{}", scene.host())),
        ]
    };
    install(&scene, [routed("web"), routed("api")].concat().into_iter().chain([service("web", "another"), headless]));
    scene.kubectl("dev", "set image deploy app=app:v2 --all").ok();
    for name in ["web", "api"] {
        let (status, front) = (await_step_gate(&scene, &format!("{name}-1"), 1), format!("{name}-http"));
        assert_eq!([&status["traffic"]["service"], &status["traffic"]["routes"][0]["name"]], [&front; 2]);
        assert_eq!([new_endpoints(&scene, &front), new_endpoints(&scene, name)], [0, 0]);
    }
}

fn without_its_route_a_canary_waits_for_its_test_behind_every_service(mut scene: Scene<'_>) {
    let (mut plan, receiver) = (flexible(json!([{"weight": 50, "gate": {}}])), Receiver::start().unwrap());
    receiver.answer("test", Some(500));
    plan["hooks"] = json!([{"name": "test", "type": "pre-rollout", "url": receiver.url("test")}]);
    plan["analysis"]["failureThreshold"] = 100.into();
    scene.set_plan(&plan);
    scene.workload["spec"]["replicas"] = 1.into();
    install(&scene, [scene.workload.clone(), manifests::service("web")]);
    scene.release("v2");
    scene.await_message(1, "Waiting for hook test");
    assert_eq!([scene.pods("v2").len(), new_endpoints(&scene, "web")], [1, 0]);
    scene.kubectl("dev", "apply -f -").input(&service("later", "web")).ok();
    until("the new Service to keep to stable", || {
        scene.get("services/later")["spec"]["selector"]["pod-template-hash"].is_string()
    });
    receiver.answer("test", Some(200));
    assert_eq!(scene.await_step_gate(1, 1)["weight"], 50);
    until("both Services to have the canary", || ["web", "later"].map(|it| new_endpoints(&scene, it)) == [1, 1]);
    scene.approve(1, "confirm-step");
    scene.await_phase(1, "Succeeded");
    scene.assert_no_trace();
}

fn missing_data_and_a_lost_port_skip_nothing(scene: Scene<'_>) {
    let (mut plan, receiver) = (flexible(json!([{"replicas": 1}])), Receiver::start().unwrap());
    receiver.serve("empty", |_| "{}".into());
    let empty =
        json!({"name": "errors", "optional": true, "web": {"url": receiver.url("empty"), "jsonPath": "$.a"}, "max": 1});
    plan["analysis"]["checks"].as_array_mut().unwrap().push(empty);
    scene.set_plan(&plan);
    let [web, api] = ["web", "api"].map(|name| manifests::deployment(name, "v1", 1));
    install(&scene, [web, api.clone()]);
    scene.kubectl("dev", "set image deploy/web app=app:v2").ok();
    assert_eq!(skipped(&scene.await_message(1, "check errors has no evidence")), ["HTTPRoute"]);
    scene.kubectl("dev", "apply -f -").input(&without_port(api)).ok();
    let status = await_revision(&scene, "api-1", |it| text(&it["message"]).contains("smoke: the pods declare no port"));
    assert_eq!((skipped(&status), &status["canary"]["replicas"]), (vec!["HTTPRoute"], &json!(0)));
}

fn an_edit_of_the_plan_keeps_what_was_skipped(scene: Scene<'_>) {
    scene.set_plan(&flexible(json!([{"weight": 50, "gate": {}}])));
    // Its pods have the labels of another application's Service, and not the port.
    let mut route = scene.routes[0].clone();
    route["spec"]["rules"][0]["backendRefs"][0]["name"] = "shop".into();
    install(&scene, [without_port(manifests::deployment("web", "v1", 2)), service("shop", "web"), route]);
    scene.kubectl("dev", "set image deploy/web app=app:v2").ok();
    scene.await_step_gate(1, 1);
    let mut edited = flexible(json!([{"weight": 50, "gate": {}}, {"weight": 100, "gate": {}}]));
    edited["analysis"]["checks"].as_array_mut().unwrap().push(json!({"name": "slow", "optional": true, "probe": {}}));
    scene.set_plan(&edited);
    scene.await_status(1, "the edit", |status| items(&status["plan"]["spec"]["steps"]).len() == 2);
    scene.approve(1, "confirm-step");
    assert_eq!(skipped(&scene.await_step_gate(1, 2)), ["HTTPRoute", "smoke", "slow"]);
}

fn doctor_foresees_what_the_rollout_waits_for(scene: Scene<'_>) {
    let mut plan = flexible(json!([{"replicas": 1, "weight": 0}, {"weight": 100}]));
    plan["analysis"]["checks"][0]["optional"] = false.into();
    scene.set_plan(&plan);
    let [mut paused, mut empty, mut large] = ["paused", "empty", "large"].map(unlabelled);
    empty["spec"]["replicas"] = 0.into();
    large["spec"]["replicas"] = 5.into();
    let workloads =
        [without_port(unlabelled("portless")), unlabelled("twice"), paused.clone(), empty, large, unlabelled("fine")];
    install(&scene, workloads.into_iter().chain([service("one", "twice"), service("two", "twice")]));
    paused["spec"]["paused"] = true.into();
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "small"}, "spec": {"hard": {"pods": "17"}}});
    scene.kubectl("admin", "apply -f -").input(&manifests::list([paused, quota])).ok();
    until("the quota", || scene.get("resourcequotas/small")["status"]["used"]["pods"] == "13");

    let report = scene.rollgate("admin", "doctor --all --plan careful -o json").refused("5 of").json();
    assert!(!findings(&report, "deploy/fine").contains("failed"), "{report:#}");
    // One at a time, since they share the quota.
    for (name, foreseen, met) in [
        ("portless", "the pods declare no port", "the pods declare no port"),
        ("twice", "the Services one, two all select these pods", "the Services one, two all select these pods"),
        ("paused", "kubectl rollout resume", "kubectl rollout resume"),
        ("empty", "scaled to zero", "scaled to zero"),
        ("large", "ResourceQuota small has too little pods left", "exceeded quota"),
    ] {
        let found = findings(&report, &format!("deploy/{name}"));
        assert!(found.lines().any(|it| it.starts_with("failed") && it.contains(foreseen)), "{name}: {found}");
        scene.rollgate("admin", &format!("doctor deploy/{name} --plan careful")).refused(foreseen);
        scene.kubectl("dev", &format!("label deploy/{name} rollgate.dev/plan=careful")).ok();
        scene.kubectl("dev", &format!("set image deploy/{name} app=app:v2")).ok();
        await_revision(&scene, &format!("{name}-1"), |status| text(&status["message"]).contains(met));
    }
    scene.rollgate("admin", "doctor --all --plan carful").refused("there is no plan named");
    let everywhere = scene.lab.rollgate("admin", "doctor --all -A").run();
    everywhere.says(&format!("Namespace {}", scene.namespace)).says("nothing is gated here: it is Rollgate's own");
}

fn doctor_finds_the_calls_that_could_not_be_made(scene: Scene<'_>) {
    let web = |url: &str| json!({"url": url, "jsonPath": "$"});
    let mut signed = web("http://10.2.0.1/");
    signed["secretRef"] = json!({"name": "key"});
    let cases = [
        (json!({"web": web("http://10.3.0.1/"), "max": 1}), "10.3.0.1 may not be called"),
        (json!({"web": web("http://metrics/"), "max": 1}), "there is no Service metrics"),
        (json!({"web": signed, "max": 1}), "has no Secret key"),
        (json!({"job": {"cronJob": "suite"}}), "there is no CronJob suite"),
    ];
    install(&scene, [manifests::deployment("web", "v1", 1)]);
    for (index, (mut check, phrase)) in cases.into_iter().enumerate() {
        check["name"] = "errors".into();
        let hooks = [json!({"name": "log", "type": "event", "url": "http://10.3.0.1/"})];
        scene.set_plan(&json!({"steps": [{"replicas": 1}], "analysis": {"checks": [check]}, "hooks": hooks}));
        scene.rollgate("admin", "doctor --all").refused(phrase).says("1 of").says("hook log: 10.3.0.1 may not");
        scene.kubectl("dev", "set image deploy/web app=app:v2").ok();
        let number = u32::try_from(index).unwrap() + 1;
        scene.await_message(number, phrase);
        scene.rollgate("dev", "undo deploy/web").ok();
        scene.await_phase(number, "Cancelled");
    }
}

fn an_editor_chooses_among_the_allowed_plans(scene: Scene<'_>) {
    let (lab, namespace) = (scene.lab, &scene.namespace);
    let [usual, quick, lax, gone] = ["usual", "quick", "lax", "gone"].map(|name| format!("{namespace}-{name}"));
    let plans = [&usual, &quick, &lax].map(|name| cluster_plan(name, &json!({"gates": {"confirmRollout": {}}})));
    let version = "rbac.authorization.k8s.io/v1";
    let owner = [
        json!({"apiVersion": version, "kind": "ClusterRole", "metadata": {"name": namespace},
               "rules": [{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get", "patch", "create"]}]}),
        json!({"apiVersion": version, "kind": "ClusterRoleBinding", "metadata": {"name": namespace},
               "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": namespace}, "subjects": [{"kind": "User", "name": "owner"}]}),
    ];
    install(&scene, plans.into_iter().chain(owner).chain([unlabelled("web"), manifests::plan(&gone, &json!({}))]));
    let annotate = |user: &str| {
        let command = format!("--as {user} --as-group system:authenticated annotate namespace {namespace}");
        lab.kubectl("admin", &command).arg(format!("rollgate.dev/allowed-plans={quick} , {gone}"))
    };
    until("the role", || annotate("owner").run().text.contains("allowed-plans needs the verb bypass"));
    let fresh = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": quick, "annotations": {"rollgate.dev/allowed-plans": "a"}}});
    lab.kubectl("admin", "--as owner create -f -").input(&fresh).refused("allowed-plans needs the verb bypass");

    let marks = json!({"metadata": {"labels": {"rollgate.dev/plan": usual}, "annotations": {"rollgate.dev/allowed-plans": format!("{quick} , {gone}")}}});
    lab.api.send(Method::PATCH, &path("", &format!("namespaces/{namespace}")), &marks).unwrap();
    let choose =
        |user: &str, plan: &str| scene.kubectl(user, &format!("label deploy/web --overwrite rollgate.dev/plan={plan}"));
    until("the label to count", || choose("dev", &lax).arg("--dry-run=server").run().text.contains("allowed plans"));
    choose("dev", &quick).ok();
    scene.kubectl("dev", "label deploy/web rollgate.dev/plan-").ok();
    choose("oncall", &lax).ok();
    choose("dev", &quick).refused("bypass");
    choose("oncall", &quick).ok();
    // A plan of the namespace cannot stand in for an allowed one that does not exist.
    choose("dev", &gone).refused("no ClusterRolloutPlan has that name");
    install(&scene, [cluster_plan(&gone, &json!({}))]);
    choose("dev", &gone).ok();
    lab.kubectl("admin", &format!("delete clusterrolloutplan {gone}")).ok();
    scene.kubectl("dev", "set image deploy/web app=app:v2").ok();
    scene.await_message(1, "there is no ClusterRolloutPlan named");
    choose("dev", &quick).ok();
    assert_eq!(scene.await_gate(1, "confirm-rollout")["plan"]["name"], quick);
}

fn a_helm_create_chart_is_waited_for_by_its_label(scene: Scene<'_>) {
    let (lab, namespace) = (scene.lab, &scene.namespace);
    let chart = lab.sandbox.directory.join(format!("{namespace}/shop")).display().to_string();
    std::fs::create_dir_all(&chart).unwrap();
    lab.helm(&format!("create {chart}")).ok();
    scene.set_plan(&json!({"gates": {"confirmPromotion": {}}, "steps": [{"weight": 50}]}));
    lab.kubectl("admin", &format!("label namespace {namespace} rollgate.dev/plan=careful")).ok();
    let upgrade = |tag: &str| {
        let values = format!("--set image.repository=app,image.tag={tag},service.port=8080");
        lab.helm(&format!("upgrade --install shop {chart} -n {namespace} --wait {values}")).ok().text
    };
    let wait =
        |timeout: &str| scene.rollgate("dev", &format!("wait -l app.kubernetes.io/instance=shop --timeout {timeout}"));
    assert!(!upgrade("v1").contains("Rollgate"));
    // Its labels have the chart's version, which its selector does not.
    let bumped = std::fs::read_to_string(format!("{chart}/Chart.yaml")).unwrap().replace("0.1.0", "0.2.0");
    std::fs::write(format!("{chart}/Chart.yaml"), bumped).unwrap();
    let warnings: Vec<String> = upgrade("v2").lines().filter(|it| it.contains("Warning")).map(Into::into).collect();
    assert!(warnings.len() == 1 && warnings[0].contains("Rollgate holds this change"), "{warnings:?}");
    let status = await_revision(&scene, "shop-1", |it| it["waitingFor"] == "confirm-promotion");
    assert_eq!(status["warnings"], Value::Null);
    assert_eq!(wait("0").refused("deploy/shop is not rolled out: revision 1 is Progressing").code, 3);
    scene.rollgate("alice", "approve deploy/shop --yes").ok();
    wait("90s").ok().says("deploy/shop is rolled out");
    scene.rollgate("dev", "wait -l app.kubernetes.io/instance=shpo").refused("has no Deployment or DaemonSet with");
}

fn wait_for_all_ends_at_the_first_failure(mut scene: Scene<'_>) {
    scene.set_plan(&json!({"steps": [{"replicas": 1, "gate": {}}]}));
    install(&scene, ["api", "web"].map(|name| manifests::deployment(name, "v1", 1)));
    scene.kubectl("dev", "set image deploy/api app=app:v2").ok();
    await_step_gate(&scene, "api-1", 1);
    assert_eq!(
        scene.rollgate("dev", "wait --all --timeout 1s").refused("deploy/api is not rolled out after 1s").code,
        3
    );
    scene.edit("v2", &[("CRASH", "always")]);
    scene.apply();
    assert_eq!(scene.rollgate("dev", "wait --all --timeout 90s").refused("deploy/web: revision 1 failed").code, 1);
    // No kubelet answers for a simulated node, and that must not hold up the rollback.
    scene.rollgate("dev", "logs deploy/web").refused("its log is not kept. Cannot read pods/log");
}
