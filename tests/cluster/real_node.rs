//! The chart's own pods, with their RBAC and security context, on a kubelet, containerd and kube-proxy.

pub mod argo_cd;
pub mod etcd;
pub mod logs;

use rollgate_lab::{
    Lab,
    api::{items, text},
    manifests,
    scene::Scene,
    server::NAMESPACE,
    until,
};
use serde_json::json;

use crate::{config::edit_config, daemon_sets::evict, gated, halfway};

crate::tests!(RealNode:
    install_release_upgrade_and_uninstall,
    a_rollout_outlives_its_leader_and_both_replicas,
    a_helm_release_is_upgraded_mid_rollout,
    helm_rolls_back_when_its_hook_fails,
    a_real_kubelets_reasons_fail_the_revision,
    a_daemon_set_rolls_with_its_host_port_and_config,
    the_server_runs_on_the_hosts_network_and_other_ports,
    the_emergency_page_works,
);

fn install(lab: &Lab, tag: &str) {
    install_with(lab, "restricted", &format!("image.tag={tag}"));
}

fn install_with(lab: &Lab, pod_security: &str, values: &str) {
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace",
        "metadata": {"name": NAMESPACE, "labels": {"pod-security.kubernetes.io/enforce": pod_security}}});
    lab.kubectl("admin", "apply -f -").input(&namespace).ok();
    let values = format!("--set image.repository=rollgate --set {values} --wait --timeout 90s");
    lab.helm(&format!("upgrade --install rollgate charts/rollgate -n {NAMESPACE} --create-namespace {values}")).ok();
    lab.server.await_admission();
    lab.server.await_api();
    until("the roles", || lab.kubectl("dev", "get httproutes,rolloutrevisions").run().code == 0);
}

/// The API server takes up to a second to drop a deleted admission policy.
fn await_ungated(scene: &Scene<'_>) {
    until("the gate to go", || {
        scene.kubectl("dev", "set image deploy/web app=app:v9 --dry-run=server").run().code == 0
    });
}

fn finish(scene: &Scene<'_>, number: u32) {
    scene.approve(number, "confirm-promotion");
    scene.await_phase(number, "Succeeded");
    scene.assert_no_trace();
}

fn install_release_upgrade_and_uninstall(scene: Scene<'_>) {
    let lab = scene.lab;
    install(lab, "lab");
    let mut scene = halfway(scene.replicas(2));
    let load = scene.load();
    scene.await_share("v2", 50);
    finish(&scene, 1);
    scene.release("v3");
    scene.approve(2, "confirm-rollout");
    scene.await_gate(2, "confirm-promotion");
    install(lab, "next");
    scene.await_share("v3", 50);
    finish(&scene, 2);

    scene.release("v4");
    scene.await_gate(3, "confirm-rollout");
    lab.helm(&format!("uninstall rollgate -n {NAMESPACE}")).refused("run `rollgate release --all`");
    lab.rollgate("oncall", "release --all").ok();
    lab.helm(&format!("uninstall rollgate -n {NAMESPACE} --wait")).ok();
    scene.assert_no_trace();
    assert_eq!(scene.list("rolloutrevisions").len(), 3);
    await_ungated(&scene);
    scene.release("v5");
    scene.await_serving("v5");
    load.assert_flawless();
    scene.kubectl("admin", "delete deploy/web").ok();
}

fn a_rollout_outlives_its_leader_and_both_replicas(scene: Scene<'_>) {
    let lab = scene.lab;
    install(lab, "lab");
    let mut scene = scene.replicas(2).start(&gated(json!([{"weight": 25, "duration": "5s"}, {"weight": 50}])));
    let mut other = manifests::deployment("other", "v1", 1);
    other["metadata"]["labels"] = json!({});
    scene.kubectl("dev", "apply -f -").input(&other).ok();
    let load = scene.load();
    scene.release("v2");
    scene.approve(1, "confirm-rollout");
    scene.await_message(1, "staying for");
    let holder = lab.api.get(NAMESPACE, "leases/rollgate")["spec"]["holderIdentity"].clone();
    let pod = lab.api.get(NAMESPACE, &format!("pods/{}", text(&holder).split('_').next().unwrap()));
    let container = text(&pod["status"]["containerStatuses"][0]["containerID"]).trim_start_matches("containerd://");
    lab.command("ctr".as_ref(), "admin", &format!("-n k8s.io tasks kill -s KILL {container}")).ok();
    scene.await_gate(1, "confirm-promotion");

    lab.kubectl("admin", &format!("-n {NAMESPACE} scale deploy/rollgate --replicas 0")).ok();
    until("both replicas to stop", || {
        items(&lab.api.get(NAMESPACE, "pods")["items"]).iter().all(|pod| pod["status"]["phase"] != "Running")
    });
    scene.kubectl("dev", "set image deploy/web app=app:v3").refused("failed calling webhook");
    scene.kubectl("dev", "set image deploy/other app=app:v5").ok();
    scene.kubectl("dev", "rollout status deploy/other --timeout 90s").ok();
    let victim = scene.pods("v1").into_iter().find(|pod| pod.starts_with("web")).unwrap();
    scene.kubectl("dev", &format!("delete pod {victim}")).ok();
    scene.kubectl("dev", "scale deploy/web --replicas 3").ok();
    until("stable to heal and scale", || scene.get("deployments/web")["status"]["availableReplicas"] == 3);
    scene.await_share("v2", 50);

    lab.kubectl("admin", &format!("-n {NAMESPACE} scale deploy/rollgate --replicas 2")).ok();
    lab.server.await_admission();
    lab.server.await_api();
    finish(&scene, 1);
    load.assert_flawless();
    scene.kubectl("admin", "delete deployments --all").ok();
}

fn a_helm_release_is_upgraded_mid_rollout(scene: Scene<'_>) {
    install(scene.lab, "lab");
    let mut scene = scene.replicas(2);
    let mut upgrade = |version: &str| {
        scene.edit(version, &[]);
        let command = format!("upgrade --install shop tests/cluster/shop -n {} -f -", scene.namespace);
        scene.lab.helm(&command).input(&scene.application()).ok();
        scene.clone()
    };
    let scene = upgrade("v1");
    scene.set_plan(&gated(json!([{"weight": 50}])));
    scene.await_serving("v1");
    let load = scene.load();
    for (number, version) in [(1, "v2"), (2, "v3")] {
        upgrade(version);
        scene.approve(number, "confirm-rollout");
        scene.await_gate(number, "confirm-promotion");
        upgrade(version);
        scene.await_share(version, 50);
    }
    finish(&scene, 2);
    upgrade("v3");
    load.assert_flawless();
    assert_eq!((scene.status(1)["phase"].as_str(), scene.list("rolloutrevisions").len()), (Some("Superseded"), 2));
    scene.kubectl("admin", "delete deploy/web").ok();
}

fn helm_rolls_back_when_its_hook_fails(scene: Scene<'_>) {
    install(scene.lab, "lab");
    let (mut scene, root) = (scene.replicas(1), rollgate_lab::project());
    for (from, to) in [
        ("tests/cluster/shop/Chart.yaml", "Chart.yaml"),
        ("tests/cluster/shop/templates/objects.yaml", "templates/objects.yaml"),
        ("examples/helm/rollgate-wait.yaml", "templates/wait.yaml"),
    ] {
        scene.lab.sandbox.write(&format!("hooked/{to}"), std::fs::read(root.join(from)).unwrap()).unwrap();
    }
    scene.set_plan(&json!({"gates": {"confirmPromotion": {}}, "steps": [{"replicas": 1}]}));
    let mut upgrade = |version: &str, decision: Option<(u32, &str)>| {
        scene.edit(version, &[]);
        let (scene, chart) = (&scene, scene.lab.sandbox.directory.join("hooked"));
        let values = "--set rollgate.image=rollgate:lab,rollgate.workload=deploy/web -f -";
        let command =
            format!("upgrade --install shop -n {} --rollback-on-failure --timeout 90s {values}", scene.namespace);
        std::thread::scope(|threads| {
            let helm = threads.spawn(|| scene.lab.helm(&command).arg(chart).input(&scene.application()).run());
            if let Some((number, action)) = decision {
                scene.await_gate(number, "confirm-promotion");
                assert!(!helm.is_finished());
                scene.post("alice", number, action, "").is(200, "");
            }
            helm.join().unwrap()
        })
    };
    assert_eq!([upgrade("v1", None).code, upgrade("v2", Some((1, "confirm-promotion"))).code], [0, 0]);
    assert_eq!(upgrade("v3", Some((2, "rollback"))).says("has been rolled back").code, 1);
    scene.rollgate("dev", "wait deploy/web --timeout 90s").ok();
    assert_eq!(scene.get("deployments/web")["spec"]["template"]["spec"]["containers"][0]["image"], "app:v2");
    scene.kubectl("admin", "delete deploy/web").ok();
}

fn a_real_kubelets_reasons_fail_the_revision(scene: Scene<'_>) {
    install(scene.lab, "lab");
    scene.set_plan(&json!({"steps": [{"replicas": 1}], "startupGrace": "10s"}));
    let faults = [
        (
            "crash",
            json!({"containers": [{"name": "app", "image": "rollgate:lab", "args": ["nonsense"]}]}),
            "CrashLoopBackOff",
        ),
        (
            "image",
            json!({"containers": [{"name": "app", "imagePullPolicy": "Never", "image": "app:missing"}]}),
            "ErrImageNeverPull",
        ),
        (
            "config",
            json!({"containers": [{"name": "app", "envFrom": [{"configMapRef": {"name": "gone"}}]}]}),
            "CreateContainerConfigError",
        ),
        (
            "volume",
            json!({"containers": [{"name": "app", "volumeMounts": [{"name": "a", "mountPath": "/a"}]}], "volumes": [{"name": "a", "configMap": {"name": "gone"}}]}),
            "FailedMount",
        ),
    ];
    for (name, fault, _) in &faults {
        scene.kubectl("dev", "apply -f -").input(&manifests::deployment(name, "v1", 1)).ok();
        scene.kubectl("dev", &format!("rollout status deploy/{name} --timeout 90s")).ok();
        scene
            .kubectl("dev", &format!("patch deploy/{name} -p {}", json!({"spec": {"template": {"spec": fault}}})))
            .ok();
    }
    for (name, _, reason) in faults {
        scene.rollgate("dev", &format!("wait deploy/{name} --timeout 90s")).refused(reason);
        let timeline = scene.get(&format!("rolloutrevisions/{name}-1"))["status"]["timeline"].clone();
        let at = |reason: &str| {
            text(&items(&timeline).iter().find(|it| it["reason"] == reason).unwrap()["at"])
                .parse::<jiff::Timestamp>()
                .unwrap()
        };
        println!("{reason}: failed after {:#}", at("PodFailed").duration_since(at("Started")));
    }
    scene.kubectl("admin", "delete deployments --all").ok();
}

/// The one node has room for one replica, so an upgrade must stop that before it starts the next.
fn the_server_runs_on_the_hosts_network_and_other_ports(scene: Scene<'_>) {
    let lab = scene.lab;
    let values = "replicaCount=1,hostNetwork=true,ports.webhook=9443,ports.api=9444,ports.metrics=9480";
    for tag in ["next", "lab"] {
        install_with(lab, "privileged", &format!("image.tag={tag},{values}"));
    }
    for port in [9443, 9444, 9480] {
        rollgate_lab::wire::connect(&format!("10.244.0.1:{port}")).expect("the node's own address answers");
    }
    let scene = halfway(scene.replicas(1));
    finish(&scene, 1);
}

/// Runs the commands of the page as they are written.
fn the_emergency_page_works(scene: Scene<'_>) {
    let lab = scene.lab;
    install(lab, "lab");
    let mut scene = halfway(scene.replicas(2));
    let load = scene.load();
    lab.kubectl("admin", &format!("-n {NAMESPACE} delete deploy/rollgate --cascade=foreground")).ok();
    let page = std::fs::read_to_string(rollgate_lab::project().join("docs/emergency.md")).unwrap();
    let (_, section) = page.split_once("## Rollgate is gone for good").unwrap();
    let commands = section.split("```").nth(1).unwrap().trim_start_matches("sh");
    let path =
        format!("{}:{}:/usr/bin:/bin", lab.server.program.parent().unwrap().display(), lab.sandbox.programs.display());
    lab.command("/bin/sh".as_ref(), "admin", "-ec").arg(commands).env("PATH", &path).ok();
    scene.assert_no_trace();
    scene.await_share("v1", 100);
    await_ungated(&scene);
    scene.release("v3");
    scene.await_serving("v3");
    load.assert_flawless();
}

fn a_daemon_set_rolls_with_its_host_port_and_config(scene: Scene<'_>) {
    install(scene.lab, "lab");
    let mut scene = scene.daemon_set(0, 1.into());
    edit_config(&scene, "v1");
    scene.container()["envFrom"] = json!([{"configMapRef": {"name": "settings"}}]);
    let mut scene =
        scene.start(&json!({"gateConfig": true, "gates": {"confirmRollout": {}}, "steps": [{"replicas": 1}]}));
    let (census, node) = (scene.census(), scene.nodes_of("v1").remove(0));
    scene.approve(1, "confirm-rollout");
    scene.await_phase(1, "Succeeded");
    edit_config(&scene, "v2");
    scene.release("v2");
    scene.await_gate(2, "confirm-rollout");
    evict(&scene, &node);
    scene.await_serving("v1");
    scene.approve(2, "confirm-rollout");
    scene.await_phase(2, "Succeeded");
    scene.await_serving("v2");
    assert_eq!(census.extremes().most_on_a_node, 1);
    scene.kubectl("admin", "delete daemonset web").ok();
}
