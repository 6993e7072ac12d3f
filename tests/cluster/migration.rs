//! `rollgate import` and `rollgate lint`.

use std::path::{Path, PathBuf};

use rollgate_lab::{load, manifests, project, scene::Scene, until};
use serde_json::{Value, json};

crate::tests!(Namespace: what_is_imported_is_accepted, the_steps_from_flagger_lose_no_request, a_kustomize_folder_must_be_rendered, lint_reads_files_as_people_save_them);

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let found = entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] });
    found.filter(|path| path.extension().is_some_and(|it| it == "yaml" || it == "yml")).collect()
}

/// Whether the file gave a plan. If not, it was refused with a cause.
fn imports(scene: &Scene<'_>, file: &Path, kinds: &[&str]) -> bool {
    let ran = scene.rollgate("nobody", "import").arg(file).run();
    let mut objects: Vec<Value> = serde_saphyr::from_multiple(&ran.stdout).unwrap();
    let has_plan = objects.iter().any(|it| it["kind"] == "RolloutPlan");
    assert!(ran.code == 1 && ran.text.contains("error: ") || ran.code == 0 && has_plan, "{file:?}: {ran:?}");
    objects.retain(|it| kinds.is_empty() || kinds.iter().any(|kind| it["kind"] == *kind));
    objects.iter_mut().for_each(|it| it["metadata"]["namespace"] = scene.namespace.as_str().into());
    if has_plan {
        scene.kubectl("admin", "apply --dry-run=server -f -").input(&manifests::list(objects)).ok();
        scene.rollgate("nobody", "lint -").input(&ran.stdout).ok();
    }
    has_plan
}

fn what_is_imported_is_accepted(scene: Scene<'_>) {
    assert!(files(&project().join("tests/import")).iter().all(|file| imports(&scene, file, &[])));
    let Some(folder) = std::env::var_os("ROLLGATE_IMPORT_MANIFESTS") else { return };
    let all = files(folder.as_ref());
    let plans = all.iter().filter(|file| imports(&scene, file, &["RolloutPlan"])).count();
    assert!(plans > 0 && plans * 4 >= all.len() * 3, "{plans} of {} files gave a plan", all.len());
}

/// The cluster is as Flagger leaves it between rollouts, with a target whose manifest has no replicas.
fn the_steps_from_flagger_lose_no_request(scene: Scene<'_>) {
    let mut target = manifests::deployment("web", "v1", 0);
    target["metadata"] = json!({"name": "web"});
    target["spec"].as_object_mut().unwrap().remove("replicas");
    let autoscaler = json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"},
        "spec": {"minReplicas": 2, "maxReplicas": 4, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}}});
    let (mut primary, mut apex) = (manifests::deployment("web-primary", "v0", 2), manifests::service("web"));
    primary["metadata"] = json!({"name": "web-primary"});
    apex["spec"]["selector"]["app"] = "web-primary".into();
    let mut route = manifests::route("web", &scene.host());
    route["spec"]["rules"][0]["backendRefs"] =
        json!([{"name": "web-primary", "port": 80, "weight": 100}, {"name": "web-canary", "port": 80, "weight": 0}]);
    let mut preview = manifests::service("web");
    preview["metadata"]["name"] = "web-canary".into();
    let generated = [primary, apex, manifests::service("web-primary"), preview, route];
    scene.kubectl("dev", "apply -f -").input(&target).ok();
    scene.kubectl("dev", "scale deployment/web --replicas=0").ok();
    scene.kubectl("dev", "create -f -").input(&manifests::list(generated.into_iter().chain([autoscaler.clone()]))).ok();
    scene.kubectl("dev", "rollout status deployment/web-primary").ok();
    until("the primary to serve", || load::sample(&scene.host(), 20).share("v0") == 100);

    let canary = json!({"apiVersion": "flagger.app/v1beta1", "kind": "Canary", "metadata": {"name": "web", "namespace": scene.namespace},
        "spec": {"targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
                 "autoscalerRef": {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "name": "web"},
                 "service": {"port": "80", "targetPort": "http", "hosts": [scene.host()], "gatewayRefs": [{"name": "lab", "namespace": "default"}]},
                 "analysis": {"interval": "10s", "threshold": 1, "stepWeight": 50}}});
    let imported = scene.rollgate("nobody", "import -").input(&manifests::list([target, autoscaler, canary])).ok();
    let load = scene.load();
    for step in imported.text.lines().filter(|line| line.contains(": step ")) {
        match step.split_once(": kubectl ") {
            // The lab runs no Flagger.
            Some((_, command)) if command.starts_with("delete canary") => {}
            Some((_, command)) => drop(scene.lab.kubectl("admin", command).ok()),
            None if step.ends_with("apply what import has printed") => {
                scene.kubectl("admin", "apply -f -").input(&imported.stdout).ok();
            }
            None if step.ends_with("check that the new pods get the requests") => scene.await_serving("v1"),
            None => panic!("{step}"),
        }
    }
    until("the primary's pods to go", || scene.list("pods").len() == 2);
    scene.await_serving("v1");
    assert_eq!(scene.pods("v1").len(), 2);
    load.assert_flawless();
    scene.rollgate("admin", "doctor deploy/web").ok();
}

fn a_kustomize_folder_must_be_rendered(scene: Scene<'_>) {
    let folder = scene.lab.sandbox.write("overlay", "").unwrap().with_extension("d");
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(folder.join("Kustomization"), "resources: [kruise.yaml]\nnamePrefix: eu-\n").unwrap();
    let import = || scene.rollgate("nobody", "import").arg(&folder).refused("render it first: kubectl kustomize");
    import().says("the input has no Flagger Canary");
    std::fs::copy(project().join("tests/import/kruise.yaml"), folder.join("kruise.yaml")).unwrap();
    import().says("# UNSAFE: the files were read without this kustomization's namePrefix");
}

fn lint_reads_files_as_people_save_them(scene: Scene<'_>) {
    let lint =
        |bytes: &[u8]| scene.rollgate("nobody", "lint").arg(scene.lab.sandbox.write("plan.yaml", bytes).unwrap());
    let plan = "apiVersion: rollgate.dev/v1\nkind: RolloutPlan\nmetadata: {name: slow}\nspec:\n  steps:\n  - {weight: 10, duration: 2m}\n";
    let powershell = format!("\u{feff}# saved\n---\n---\n{plan}").replace('\n', "\r\n");
    let utf16: Vec<u8> = powershell.encode_utf16().flat_map(u16::to_le_bytes).collect();
    lint(&utf16).ok().says("weight 10, 1 of 10 pods, for 2m").says("2m         promotion");
    lint(format!("{plan}  - {{wieght: 5}}\n").as_bytes()).refused("plan.yaml:7").says("wieght");
    lint(b"a: b\nc: [\n").refused("plan.yaml:");
    lint("[".repeat(100_000).as_bytes()).refused("levels");
    let bomb: String = (1..30).map(|it| format!("a{it}: &a{it} [*a{0}, *a{0}, *a{0}]\n", it - 1)).collect();
    assert_eq!(lint(format!("a0: &a0 [x]\n{bomb}").as_bytes()).refused("plan.yaml").code, 1);
    scene.rollgate("nobody", "lint examples/strategies examples/plans.yaml").ok();
}
