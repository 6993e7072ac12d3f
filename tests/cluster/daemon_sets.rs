//! DaemonSets, node by node.

use rollgate_lab::{
    api::{items, text},
    manifests,
    scene::Scene,
    until,
};
use serde_json::{Value, json};

use crate::{gated, ungated};

crate::tests!(Namespace:
    a_restart_replaces_only_the_stable_pods,
    twenty_nodes_roll_while_some_join_and_leave,
    a_rollback_restores_every_node_broken_pods_first,
    a_route_carries_the_weight,
    the_owners_strategy_is_kept,
    a_dead_node_is_excused_by_the_threshold,
    placement_needs_a_bypass,
    a_broken_stable_does_not_block_its_fix,
    a_smaller_step_adds_no_node_and_keeps_its_time,
    a_node_that_broke_meanwhile_blocks_no_rollback,
    a_paused_promotion_spreads_no_further,
    a_stable_that_cannot_make_pods_does_not_block_its_fix,
    other_kinds_get_a_warning,
);

pub fn by_nodes(steps: Value) -> Value {
    json!({"gates": {"confirmRollout": {}, "confirmPromotion": {}}, "steps": steps})
}

fn chosen(status: &Value) -> Vec<String> {
    items(&status["nodes"]["names"]).iter().map(|name| text(name).to_owned()).collect()
}

/// Deletes the pod of a node, and returns its replacement.
pub fn evict(scene: &Scene<'_>, node: &str) -> Value {
    let on_node = || scene.list("pods").into_iter().find(|pod| pod["spec"]["nodeName"] == node);
    let old = on_node().unwrap();
    scene.kubectl("admin", &format!("delete pod {}", text(&old["metadata"]["name"]))).ok();
    rollgate_lab::try_until("a new pod", on_node).unwrap()
}

fn twenty_nodes_roll_while_some_join_and_leave(scene: Scene<'_>) {
    let mut plan = by_nodes(json!([
        {"replicas": 2, "nodes": {"selector": {"zone": "3"}}, "gate": {}},
        {"replicas": "40%", "nodes": {"spreadOver": "zone"}},
    ]));
    plan["analysis"] =
        json!({"interval": "1s", "failureThreshold": 10, "checks": [{"name": "smoke", "probe": {"expectText": "v2"}}]});
    let mut scene = scene.daemon_set(20, 3.into()).start(&plan);
    let (census, zone) =
        (scene.census(), |node: &String| node.rsplit('-').next().unwrap().parse::<usize>().unwrap() % 4);
    scene.release("v2").says("rollgate status ds/web");
    scene.await_gate(1, "confirm-rollout");
    let healed = evict(&scene, &scene.node(0));
    assert!(
        healed["spec"]["containers"][0]["image"] == "app:v1"
            && healed["spec"]["volumes"].to_string().contains("serviceAccountToken")
    );
    until("the healed pod", || scene.nodes_of("v1").len() == 20);
    assert_eq!(scene.starts("v2"), 0);

    scene.rollgate("alice", "approve ds/web --yes").ok();
    let first = chosen(&scene.await_gate(1, "confirm-step"));
    assert!(first.len() == 2 && first.iter().all(|node| zone(node) == 3) && scene.nodes_of("v2") == first);
    scene.kubectl("dev", "apply --server-side -f -").input(&scene.workload).ok();
    scene.kubectl("dev", "replace -f -").input(&scene.workload).ok();
    scene.add_node(20);
    until("a stable pod on the new node", || scene.nodes_of("v1").contains(&scene.node(20)));
    assert_eq!(evict(&scene, &first[0])["spec"]["containers"][0]["image"], "app:v2");
    scene.remove_node(&first[1]);
    let second = chosen(&scene.await_status(1, "another node", |status| !chosen(status).contains(&first[1])));
    assert!(second.len() == 2 && second.contains(&first[0]));

    scene.approve(1, "confirm-step");
    let third = chosen(&scene.await_gate(1, "confirm-promotion"));
    assert_eq!([0, 1, 2, 3].map(|wanted| third.iter().filter(|node| zone(node) == wanted).count()), [2; 4]);
    assert!(second.iter().all(|node| third.contains(node)) && scene.nodes_of("v2") == third);
    scene.rollgate("dev", "status ds/web").ok().says("8 of 8 available").says(&third[0]);
    scene.approve(1, "confirm-promotion");
    scene.rollgate("dev", "wait daemonset/web --timeout 90s").ok();
    assert_eq!((scene.nodes_of("v2").len(), scene.starts("v2")), (20, 22));
    let extremes = census.extremes();
    assert_eq!((extremes.most_on_a_node, extremes.fewest_ready), (1, 17));
    scene.assert_no_trace();
}

fn a_rollback_restores_every_node_broken_pods_first(scene: Scene<'_>) {
    let mut scene = scene.daemon_set(6, 1.into());
    scene.workload["spec"]["minReadySeconds"] = 1.into();
    scene.workload["spec"]["revisionHistoryLimit"] = 0.into();
    let mut scene = scene.start(&by_nodes(json!([{"replicas": "100%"}])));
    scene.release("v2");
    scene.approve(1, "confirm-rollout");
    scene.await_message(1, " of 6 canary pods are available");
    let broken = chosen(&scene.await_gate(1, "confirm-promotion")).remove(4);
    let pod = scene.list("pods").into_iter().find(|pod| pod["spec"]["nodeName"] == broken).unwrap();
    let unready = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    scene
        .lab
        .api
        .patch(&scene.namespace, &format!("pods/{}/status", text(&pod["metadata"]["name"])), &unready)
        .unwrap();
    let census = scene.census();
    scene.post("alice", 1, "rollback", "").is(200, "");
    until("the first stable pod", || !scene.nodes_of("v1").is_empty());
    assert!(scene.nodes_of("v1").contains(&broken));
    scene.await_phase(1, "Failed");
    assert_eq!((scene.nodes_of("v1").len(), census.extremes().fewest_ready), (6, 5));
    assert_eq!(evict(&scene, &broken)["spec"]["containers"][0]["image"], "app:v1");
    scene.rollgate("dev", "wait ds/web").refused("revision 1 failed");

    scene.edit("v3", &[("CRASH", "always")]);
    scene.apply();
    scene.approve(2, "confirm-rollout");
    assert!(text(&scene.await_phase(2, "Failed")["message"]).contains("CrashLoopBackOff"));
    scene.rollgate("dev", "undo ds/web").ok();
    scene.rollgate("dev", "wait ds/web --timeout 90s").ok();
    assert_eq!((scene.starts("v3"), scene.starts("v1")), (1, 14));
    scene.assert_no_trace();
}

fn a_route_carries_the_weight(scene: Scene<'_>) {
    let mut scene = scene.daemon_set(4, 2.into());
    scene.container()["lifecycle"]["preStop"]["sleep"]["seconds"] = 5.into();
    let mut scene = scene.start(&gated(json!([{"replicas": 1, "weight": 10, "gate": {}}, {"weight": 100}])));
    let load = scene.load();
    scene.release("v2");
    scene.approve(1, "confirm-rollout");
    scene.await_gate(1, "confirm-step");
    scene.await_share("v2", 10);
    scene.release("v3");
    scene.await_phase(1, "Superseded");
    assert_eq!(scene.nodes_of("v2").len(), 0);
    scene.approve(2, "confirm-rollout");
    scene.approve(2, "confirm-step");
    assert_eq!(chosen(&scene.await_gate(2, "confirm-promotion")).len(), 3);
    scene.await_share("v3", 100);
    scene.approve(2, "confirm-promotion");
    scene.await_phase(2, "Succeeded");
    load.assert_flawless();
    scene.assert_no_trace();
}

fn the_owners_strategy_is_kept(scene: Scene<'_>) {
    let mut scene = scene.daemon_set(3, 0.into());
    scene.workload["spec"]["updateStrategy"]["rollingUpdate"]["maxSurge"] = 1.into();
    let mut scene = scene.start(&json!({"steps": [{"replicas": 1}]}));
    let (census, surging) = (scene.census(), scene.get("daemonsets/web")["spec"]["updateStrategy"].clone());
    scene.release("v2");
    scene.await_phase(1, "Succeeded");
    assert_eq!(
        (scene.get("daemonsets/web")["spec"]["updateStrategy"].clone(), census.extremes().most_on_a_node),
        (surging, 1)
    );

    scene.workload["spec"]["updateStrategy"] = json!({"type": "OnDelete"});
    scene.release("v3");
    assert!(text(&scene.await_phase(2, "Succeeded")["message"]).starts_with("1 of 3 pods run the new template"));
    assert_eq!(scene.get("daemonsets/web")["spec"]["updateStrategy"]["type"], "OnDelete");
    assert_eq!(evict(&scene, &scene.nodes_of("v2")[0])["spec"]["containers"][0]["image"], "app:v3");
    scene.edit("v4", &[("CRASH", "always")]);
    scene.apply();
    scene.await_phase(3, "Failed");
    assert_eq!(scene.nodes_of("v2").len() + scene.nodes_of("v3").len(), 3);
}

fn a_dead_node_is_excused_by_the_threshold(scene: Scene<'_>) {
    let mut plan = json!({"steps": [{"replicas": 2}], "progressDeadline": "5s"});
    let mut scene = scene.daemon_set(5, 1.into()).start(&plan);
    // As the node controller marks the pods of a silent node, where no kubelet completes a deletion.
    let pod = scene.list("pods").remove(0);
    let place = format!("pods/{}", text(&pod["metadata"]["name"]));
    let conditions = json!([{"type": "ContainersReady", "status": "True"}, {"type": "Ready", "status": "False", "lastTransitionTime": "2020-01-01T00:00:00Z"}]);
    let patch = json!({"metadata": {"finalizers": ["lab.test/dead"]}, "status": {"conditions": conditions}});
    [place.clone(), format!("{place}/status")]
        .iter()
        .for_each(|it| drop(scene.lab.api.patch(&scene.namespace, it, &patch).unwrap()));
    scene.release("v2");
    let message = scene.await_phase(1, "Failed")["message"].to_string();
    assert!(message.contains("0 of 2 canary pods") && message.contains(text(&pod["spec"]["nodeName"])), "{message}");
    (plan["readyThreshold"], plan["progressDeadline"]) = (80.into(), "10m".into());
    scene.set_plan(&plan);
    scene.post("alice", 1, "retry", "").is(200, "");
    assert_eq!(
        scene.await_phase(2, "Succeeded")["message"],
        "4 of 5 pods run the new template, which meets readyThreshold"
    );
    scene.rollgate("dev", "wait ds/web --timeout 60s").ok();
}

fn placement_needs_a_bypass(scene: Scene<'_>) {
    let mut scene = scene.daemon_set(4, 1.into()).start(&by_nodes(json!([])));
    let twin = manifests::deployment("web", "v7", 0);
    scene.kubectl("dev", "apply -f -").input(&twin).ok();
    scene.kubectl("dev", "set image deploy/web app=app:v8").ok();
    scene.workload["spec"]["template"]["spec"]["nodeSelector"]["zone"] = "1".into();
    scene
        .kubectl("dev", "apply -f -")
        .input(&scene.workload)
        .refused("a change of nodeSelector adds or removes pods at once");
    scene.workload["metadata"]["annotations"] = json!({"rollgate.dev/bypass": "one zone"});
    scene.kubectl("dev", "apply -f -").input(&scene.workload).refused("needs the verb bypass");
    scene.kubectl("oncall", "apply -f -").input(&scene.workload).ok();
    scene.await_phase(1, "Succeeded");
    assert_eq!(scene.nodes_of("v1"), [scene.node(1)]);
    scene.rollgate("dev", "status deploy/web").ok().says("(web-1)").says("Waiting for confirm-rollout");

    scene.release("v2");
    scene.await_gate(2, "confirm-rollout");
    scene.kubectl("dev", r#"patch ds/web -p {"spec":{"updateStrategy":{"type":"RollingUpdate"}}}"#).ok();
    scene.kubectl("dev", r#"annotate ds/web --overwrite rollgate.dev/hold={"everywhere":true}"#).ok();
    assert_eq!(evict(&scene, &scene.node(1))["spec"]["containers"][0]["image"], "app:v1");
    scene.workload["spec"]["template"]["spec"]["nodeSelector"]["zone"] = "2".into();
    scene.workload["metadata"]["annotations"] = json!({"rollgate.dev/bypass": "another zone"});
    scene.kubectl("oncall", "apply -f -").input(&scene.workload).refused("would also ship the change that is held");
    scene.rollgate("oncall", "release --all").ok();
    scene.rollgate("oncall", "undo ds/web --bypass all-zones").ok();
    scene.await_phase(3, "Succeeded");
    assert_eq!(scene.nodes_of("v1").len(), 4);
    assert_eq!(scene.starts("v2"), 0);
    scene.assert_no_trace();
}

fn a_broken_stable_does_not_block_its_fix(scene: Scene<'_>) {
    let mut scene = scene.daemon_set(3, 1.into()).start(&ungated(json!([{"replicas": 1}])));
    scene.lab.kubelet.set_sick(&scene.namespace, "v1", true);
    until("stable to break", || scene.nodes_of("v1").is_empty());
    scene.release("v2");
    scene.await_phase(1, "Succeeded");
    assert_eq!(scene.nodes_of("v2").len(), 3);
}

fn other_kinds_get_a_warning(scene: Scene<'_>) {
    let mut set = manifests::deployment("web", "v1", 0);
    let mut template = set["spec"]["template"].take();
    template["spec"]["restartPolicy"] = "Never".into();
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": set["metadata"], "spec": {"suspend": true, "template": template}});
    scene.kubectl("dev", "apply -f -").input(&job).ok().says("does nothing on a Job");
}

fn a_smaller_step_adds_no_node_and_keeps_its_time(scene: Scene<'_>) {
    let plan = |replicas: Value| json!({"steps": [{"replicas": replicas, "nodes": {"selector": {"zone": "0"}}, "duration": "1h"}]});
    let mut scene = scene.daemon_set(5, 2.into()).start(&plan("100%".into()));
    scene.release("v2");
    let before = chosen(&scene.await_message(1, "staying for"));
    scene.set_plan(&plan(1.into()));
    let status = scene.await_status(1, "the edit", |it| {
        it["timeline"].to_string().contains("PlanChanged") && text(&it["message"]).contains("staying for")
    });
    assert_eq!((chosen(&status), &status["step"], before.len()), (before, &json!(1), 2));
}

fn a_node_that_broke_meanwhile_blocks_no_rollback(scene: Scene<'_>) {
    let mut scene = scene.daemon_set(3, 1.into()).start(&by_nodes(json!([{"replicas": 2}])));
    scene.release("v2");
    scene.approve(1, "confirm-rollout");
    scene.await_gate(1, "confirm-promotion");
    let (name, other) = (text(&evict(&scene, &scene.nodes_of("v1")[0])["metadata"]["name"]).to_owned(), || {
        scene.nodes_of("v1").len() == 1
    });
    until("the stable pod", other);
    let broken = json!({"status": {"conditions": [{"type": "Ready", "status": "False", "lastTransitionTime": "2020-01-01T00:00:00Z"}]}});
    let created: jiff::Timestamp = text(&scene.lab.api.patch(&scene.namespace, &format!("pods/{name}/status"), &broken).unwrap()["metadata"]["creationTimestamp"]).parse().unwrap();
    until("the next second", || jiff::Timestamp::now().as_second() > created.as_second());
    scene.post("alice", 1, "rollback", "").is(200, "");
    scene.await_phase(1, "Failed");
    assert_eq!((scene.nodes_of("v2").len(), scene.nodes_of("v1").len()), (0, 2));
}

fn a_paused_promotion_spreads_no_further(scene: Scene<'_>) {
    let mut scene = scene.daemon_set(3, 1.into()).start(&json!({}));
    scene.edit("v2", &[("READY", "never")]);
    scene.apply();
    until("the first new pod", || scene.starts("v2") == 1);
    scene.post("alice", 1, "pause", "").is(200, "");
    until("the pause", || !scene.get("daemonsets/web")["metadata"]["annotations"].to_string().contains("everywhere"));
    assert_eq!(evict(&scene, &scene.nodes_of("v1")[0])["spec"]["containers"][0]["image"], "app:v1");
    scene.post("alice", 1, "rollback", "").is(200, "");
    scene.await_phase(1, "Failed");
    assert_eq!((scene.nodes_of("v1").len(), scene.starts("v2")), (3, 1));
}

fn a_stable_that_cannot_make_pods_does_not_block_its_fix(scene: Scene<'_>) {
    let mut scene = scene.daemon_set(2, 1.into());
    scene.set_plan(&json!({"steps": [{"replicas": 1}]}));
    scene.workload["spec"]["template"]["spec"]["serviceAccountName"] = "absent".into();
    scene.apply();
    until("the controller", || !scene.list("events").is_empty());
    scene.workload["spec"]["template"]["spec"]["serviceAccountName"] = "default".into();
    scene.release("v2");
    scene.await_phase(1, "Succeeded");
    assert_eq!(scene.nodes_of("v2").len(), 2);
}

fn a_restart_replaces_only_the_stable_pods(scene: Scene<'_>) {
    let mut scene = scene.daemon_set(4, 1.into()).start(&json!({"steps": [{"replicas": 1, "gate": {}}]}));
    scene.release("v2");
    scene.await_step_gate(1, 1);
    let (stable, canary, census) = (scene.pods("v1"), scene.pods("v2"), scene.census());
    scene.rollgate("dev", "restart ds/web --timeout 90s").ok();
    assert_eq!((scene.nodes_of("v1").len(), scene.pods("v2"), census.extremes().fewest_ready), (3, canary, 3));
    assert!(scene.pods("v1").iter().all(|pod| !stable.contains(pod)));
}
