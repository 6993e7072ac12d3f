//! What happens to pods while Rollgate is down, and a DaemonSet on many nodes.

use rollgate_lab::{
    scene::Scene,
    server::{NAMESPACE, VALUES},
    until,
};
use serde_json::json;

use crate::{
    config::{configured, edit_config},
    daemon_sets::{by_nodes, evict},
};

crate::tests!(Cluster: strays_of_an_outage_are_replaced_or_refused, a_pod_that_missed_its_snapshot_is_replaced, writes_grow_with_the_pods_on_500_nodes);

fn strays_of_an_outage_are_replaced_or_refused(scene: Scene<'_>) {
    let lab = scene.lab;
    let mut scene = scene.daemon_set(3, 1.into()).start(&by_nodes(json!([{"replicas": 1}])));
    scene.release("v2");
    scene.await_gate(1, "confirm-rollout");
    lab.server.stop_all();
    assert_eq!(evict(&scene, &scene.node(0))["spec"]["containers"][0]["image"], "app:v2");
    lab.server.restore();
    until("the stray to go", || scene.nodes_of("v1").len() == 3);

    let upgrade = |values: &str| {
        lab.helm(&format!("upgrade rollgate charts/rollgate -n {NAMESPACE} -f tests/lab/routers.yaml --set replicaCount=0,{VALUES}{values}")).ok()
    };
    scene.approve(1, "confirm-rollout");
    let canary = scene.await_gate(1, "confirm-promotion")["nodes"]["names"][0].clone();
    upgrade(&format!(",failClosed.namespaces={{{}}}", scene.namespace));
    lab.server.stop_all();
    let starts = scene.starts("v2");
    let mut pod = scene.list("pods").into_iter().find(|pod| pod["spec"]["nodeName"] != canary).unwrap();
    (pod["metadata"]["name"], pod["metadata"]["resourceVersion"]) = ("copy".into(), serde_json::Value::Null);
    (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
    until("a refusal", || {
        scene.kubectl("admin", "create --dry-run=server -f -").input(&pod).run().text.contains("failed calling webhook")
    });
    scene.kubectl("dev", "run plain --image app:v9 --dry-run=server").ok();
    upgrade("");
    scene.rollgate("oncall", "release ds/web").ok().says("this command does the work");
    until("stable on every node", || scene.nodes_of("v1").len() == 3);
    assert_eq!(scene.starts("v2"), starts);
    scene.assert_no_trace();
}

fn a_pod_that_missed_its_snapshot_is_replaced(scene: Scene<'_>) {
    let scene = configured(scene.replicas(2));
    edit_config(&scene, "v1-edited");
    scene.await_gate(2, "confirm-rollout");
    scene.lab.server.stop_all();
    scene.kubectl("dev", "scale deploy/web --replicas 3").ok();
    scene.await_share("v1-edited", 33);
    scene.lab.server.restore();
    scene.await_share("v1", 100);
}

fn writes_grow_with_the_pods_on_500_nodes(scene: Scene<'_>) {
    let steps = [1, 2, 3, 4, 5, 10, 15, 20, 25, 30]
        .map(|percent| json!({"replicas": format!("{percent}%"), "nodes": {"spreadOver": "zone"}}));
    let mut scene = scene.daemon_set(500, "20%".into());
    scene.set_plan(&json!({"steps": steps}));
    scene.apply();
    until("500 pods", || scene.get("daemonsets/web")["status"]["numberAvailable"] == 500);
    let (server, leader) = (&scene.lab.server, scene.lab.server.leader());
    let writes = |methods: &[&str]| -> u32 {
        let page = server.health(leader, "/metrics").unwrap().body;
        let is_wanted = |line: &&str| {
            line.starts_with("rollgate_kubernetes_requests_total") && methods.iter().any(|it| line.contains(it))
        };
        page.lines().filter(is_wanted).map(|line| line.rsplit(' ').next().unwrap().parse::<u32>().unwrap()).sum()
    };
    let before = (writes(&["DELETE"]), writes(&["POST", "PATCH"]));
    scene.release("v2");
    (1..=10).for_each(|step| drop(scene.await_status(1, "a step", |status| status["step"].as_u64() >= Some(step))));
    until("half of the promotion", || scene.starts("v2") > 300);
    scene.await_phase(1, "Succeeded");
    let (deletions, others) = (writes(&["DELETE"]) - before.0, writes(&["POST", "PATCH"]) - before.1);
    println!("{deletions} deletions and {others} other writes");
    assert!(scene.starts("v2") == 500 && (500..550).contains(&deletions) && others < 250);
    scene.kubectl("admin", "delete daemonset web --cascade=foreground").ok();
    scene.lab.kubectl("admin", &format!("delete --raw /api/v1/nodes?labelSelector=pool={}", scene.namespace)).ok();
}
