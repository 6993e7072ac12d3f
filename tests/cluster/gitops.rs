//! What Argo CD and Flux make of a workload, by their dry runs and by the health checks in examples/gitops.

use rollgate_lab::{
    api::{items, text},
    manifests, project,
    scene::Scene,
    try_until, until,
};
use serde_json::{Value, json};

use crate::{config::configured, gated};

crate::tests!(Namespace:
    a_deployments_health_follows_its_revision,
    a_daemon_sets_health_follows_its_revision,
    a_dry_run_changes_nothing_after_a_client_side_apply,
    a_dry_run_changes_nothing_after_a_server_side_apply,
    a_dry_run_changes_nothing_after_a_replace,
    a_dry_run_changes_no_daemon_set,
    a_dry_run_changes_no_gated_config,
    the_flux_component_adds_the_feature_gate,
);

fn lua(value: &Value) -> String {
    match value {
        Value::Null => "nil".into(),
        Value::String(text) => format!("[====[{text}]====]"),
        Value::Array(items) => format!("{{{}}}", items.iter().map(lua).collect::<Vec<_>>().join(",")),
        Value::Object(map) => {
            format!("{{{}}}", map.iter().map(|(key, it)| format!("[{key:?}]={},", lua(it))).collect::<String>())
        }
        other => other.to_string(),
    }
}

/// Argo CD gives a script none of Lua's libraries.
fn argo(scene: &Scene<'_>, object: &Value) -> String {
    let script = format!(
        "local sandbox = {{obj = {}, ipairs = ipairs}} \
         io.write(assert(loadfile('examples/gitops/health.lua', 't', sandbox))().status)",
        lua(object)
    );
    scene.lab.command(&scene.lab.sandbox.program("lua"), "nobody", "-").input(&script).ok().stdout
}

/// Has the API server evaluate Flux's expressions on every update, and say the result in a warning.
fn install_flux_checks(scene: &Scene<'_>) {
    let file = std::fs::read_to_string(project().join("examples/gitops/flux.yaml")).unwrap();
    let all = serde_saphyr::from_str::<Value>(&file).unwrap()["spec"]["healthCheckExprs"].take();
    let check = items(&all).iter().find(|it| it["kind"] == scene.workload["kind"]).unwrap();
    let holds = |key: &str| {
        let expression = check[key].as_str().unwrap();
        format!("[object.metadata].all(metadata, [object.spec].all(spec, [object.status].all(status, {expression})))")
    };
    let verdict =
        format!("{} ? 'flux: failed' : {} ? 'flux: current' : 'flux: waiting'", holds("failed"), holds("current"));
    let object = |kind: &str, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": scene.namespace}, "spec": spec});
    let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["deployments", "daemonsets"]});
    let scope = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": scene.namespace}}});
    let policy = [
        object(
            "ValidatingAdmissionPolicy",
            json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false", "messageExpression": verdict}]}),
        ),
        object(
            "ValidatingAdmissionPolicyBinding",
            json!({"policyName": scene.namespace, "validationActions": ["Warn"], "matchResources": scope}),
        ),
    ];
    scene.kubectl("admin", "apply -f -").input(&manifests::list(policy)).ok();
}

#[track_caller]
fn await_health(scene: &Scene<'_>, phase: Option<&str>, for_argo: &str, for_flux: &str) {
    let resource = format!("{}s/web", scene.workload["kind"].as_str().unwrap().to_lowercase());
    until(&format!("{phase:?}, {for_argo} and {for_flux}"), || {
        let (object, warned) =
            (scene.get(&resource), scene.kubectl("dev", &format!("annotate {resource} a=b --dry-run=server")));
        object["metadata"]["labels"]["rollgate.dev/phase"].as_str() == phase
            && argo(scene, &object) == for_argo
            && warned.ok().text.contains(&format!("flux: {for_flux}"))
    });
}

fn a_deployments_health_follows_its_revision(scene: Scene<'_>) {
    let mut scene = scene.start(&gated(json!([{"weight": 50, "duration": "1h"}])));
    install_flux_checks(&scene);
    await_health(&scene, None, "Healthy", "current");
    scene.release("v2");
    await_health(&scene, Some("Pending"), "Suspended", "waiting");
    scene.approve(1, "confirm-rollout");
    scene.await_message(1, "staying for");
    await_health(&scene, Some("Progressing"), "Progressing", "waiting");
    for verb in ["apply", "diff"] {
        scene
            .kubectl("dev", &format!("{verb} --server-side --field-manager gitops -f -"))
            .input(&scene.application())
            .ok();
    }
    scene.post("alice", 1, "rollback", "").is(200, "");
    await_health(&scene, Some("Failed"), "Degraded", "failed");
    scene.release("v3");
    assert_ne!(
        argo(&scene, &scene.get(&format!("{}s/web", scene.workload["kind"].as_str().unwrap().to_lowercase()))),
        "Degraded"
    );
    scene.release("v1");
    await_health(&scene, None, "Healthy", "current");
    scene.assert_no_trace();
}

fn a_daemon_sets_health_follows_its_revision(scene: Scene<'_>) {
    a_deployments_health_follows_its_revision(scene.daemon_set(2, json!(1)));
}

/// What a tool compares, less the records that kubectl and the Deployment controller keep there.
fn compared(object: &Value) -> Value {
    let mut annotations = object["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    annotations.retain(|key, _| !key.contains(".kubernetes.io/"));
    json!([object["metadata"]["labels"], annotations, object["spec"], object["data"]])
}

/// Sends each manifest as a dry run in every way. `marks` must be on those objects, so that admission has work to do.
#[track_caller]
fn assert_dry_runs_change_nothing(scene: &Scene<'_>, objects: &[Value], marks: &[&str]) {
    let ways =
        ["apply", "replace", "apply --server-side", "apply --server-side --force-conflicts --field-manager drift"];
    let mut seen = String::new();
    for (manifest, way) in objects.iter().flat_map(|manifest| ways.map(|way| (manifest, way))) {
        let resource = format!("{}s/{}", text(&manifest["kind"]).to_lowercase(), text(&manifest["metadata"]["name"]));
        let version = |object: &Value| object["metadata"]["resourceVersion"].clone();
        let (stored, tried) = try_until("a dry run with no write beside it", || {
            let stored = scene.get(&resource);
            let tried = scene.kubectl("dev", &format!("{way} --dry-run=server -o json -f -")).input(manifest).run();
            (version(&scene.get(&resource)) == version(&stored)).then_some((stored, tried))
        })
        .unwrap();
        assert_eq!(tried.code, 0, "{way} of {resource}: {}", tried.text);
        assert_eq!(compared(&tried.json()), compared(&stored), "{way} of {resource}");
        let keys = stored["metadata"]["annotations"].as_object().into_iter().flat_map(|all| all.keys());
        seen.extend(keys.map(|key| format!("{resource} {key}\n")));
    }
    for mark in marks {
        assert!(seen.lines().any(|line| line == *mark), "{mark} is not among {seen}");
    }
}

/// A release that renames its port, so that every field which admission rewrites is rewritten.
fn dry_runs_change_nothing(scene: Scene<'_>, create: &str, update: &str) {
    let (mut scene, mut service) = (scene.replicas(2), manifests::service("web"));
    scene.workload["spec"]["revisionHistoryLimit"] = 0.into();
    scene.set_plan(&gated(json!([{"weight": 50}])));
    let store = |scene: &Scene<'_>, service: &Value, way: &str| {
        let budget = manifests::budget("web", json!({"minAvailable": 1}));
        let objects = [scene.workload.clone(), service.clone(), scene.routes[0].clone(), budget];
        scene.kubectl("dev", &format!("{way} -f -")).input(&manifests::list(objects.clone())).ok();
        objects
    };
    store(&scene, &service, create);
    scene.await_serving("v1");
    scene.edit("v2", &[("A", "1")]);
    scene.container()["ports"][0]["name"] = "web".into();
    scene.container()["readinessProbe"]["httpGet"]["port"] = "web".into();
    service["spec"]["ports"][0]["targetPort"] = "web".into();
    let objects = store(&scene, &service, update);
    scene.approve(1, "confirm-rollout");
    scene.await_gate(1, "confirm-promotion");
    let marks = [
        "deployments/web rollgate.dev/history-owners",
        "services/web rollgate.dev/owners",
        "services/web rollgate.dev/owners.ports",
        "httproutes/web rollgate.dev/owners.rules",
        "poddisruptionbudgets/web rollgate.dev/owners",
    ];
    assert_dry_runs_change_nothing(&scene, &objects, &marks);
}

fn a_dry_run_changes_nothing_after_a_client_side_apply(scene: Scene<'_>) {
    dry_runs_change_nothing(scene, "apply", "apply");
}

fn a_dry_run_changes_nothing_after_a_server_side_apply(scene: Scene<'_>) {
    let way = "apply --server-side --field-manager gitops";
    dry_runs_change_nothing(scene, way, way);
}

fn a_dry_run_changes_nothing_after_a_replace(scene: Scene<'_>) {
    dry_runs_change_nothing(scene, "create", "replace");
}

fn a_dry_run_changes_no_daemon_set(scene: Scene<'_>) {
    let mut scene = scene.daemon_set(2, json!(1)).start(&gated(json!([{"replicas": 1, "weight": 50}])));
    scene.edit("v2", &[("A", "1")]);
    scene.apply();
    scene.approve(1, "confirm-rollout");
    scene.await_gate(1, "confirm-promotion");
    let marks = ["daemonsets/web rollgate.dev/owners", "services/web rollgate.dev/owners"];
    assert_dry_runs_change_nothing(&scene, items(&scene.application()["items"]), &marks);
}

fn a_dry_run_changes_no_gated_config(scene: Scene<'_>) {
    let scene = configured(scene.replicas(1));
    assert_dry_runs_change_nothing(&scene, std::slice::from_ref(&scene.workload), &[]);
    let settings =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"VERSION": "v2"}});
    scene.kubectl("dev", "apply -f -").input(&settings).ok();
    scene.await_gate(2, "confirm-rollout");
    assert_dry_runs_change_nothing(&scene, &[scene.workload.clone(), settings], &["deployments/web rollgate.dev/hold"]);
}

fn the_flux_component_adds_the_feature_gate(scene: Scene<'_>) {
    let write = |name: &str, text: String| scene.lab.sandbox.write(&format!("flux/{name}"), text).unwrap();
    let component = std::fs::read_to_string(project().join("examples/gitops/flux-system/kustomization.yaml")).unwrap();
    write("rollgate/kustomization.yaml", component);
    let mut controller = manifests::deployment("kustomize-controller", "v1", 1);
    controller["spec"]["template"]["spec"]["containers"][0]["args"] = json!(["--log-level=info"]);
    write("controller.json", controller.to_string());
    let root =
        write("kustomization.yaml", json!({"resources": ["controller.json"], "components": ["rollgate"]}).to_string());
    let built = scene.lab.kubectl("nobody", "kustomize").arg(root.parent().unwrap()).ok().stdout;
    assert_eq!(
        serde_saphyr::from_str::<Value>(&built).unwrap()["spec"]["template"]["spec"]["containers"][0]["args"],
        json!(["--log-level=info", "--feature-gates=CancelHealthCheckOnNewRevision=true"])
    );
}
