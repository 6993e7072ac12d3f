//! Three members of a real etcd, with volumes, under writes.

use std::sync::{
    Mutex,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use rollgate_lab::{
    api::{items, text},
    image, manifests,
    process::lock,
    scene::Scene,
    try_until, until, wire,
};
use serde_json::{Value, json};

use super::install;

crate::tests!(RealNode: a_quorum_outlives_a_release_and_two_rollbacks);

const CLIENTS: &str = "10.96.200.1";
const MOST_WRITES: usize = 100_000;

fn call(path: &str, body: &Value) -> Option<Value> {
    let stream = wire::connect(&format!("{CLIENTS}:2379")).ok()?;
    let reply = wire::exchange(stream, &wire::request(&format!("POST /v3/kv/{path}"), "", &body.to_string())).ok()?;
    serde_json::from_str(&reply.body).ok().filter(|_| reply.code == 200)
}

/// The lab has no DNS, so the members reach each other through node ports.
fn surroundings(scene: &Scene<'_>) -> Vec<Value> {
    let service = |name: &str, spec: Value| json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec});
    let mut all =
        vec![service("web", json!({"clusterIP": CLIENTS, "selector": {"app": "web"}, "ports": [{"port": 2379}]}))];
    for member in 0..3 {
        let (name, folder) =
            (format!("web-{member}"), scene.lab.sandbox.directory.join(format!("scratch/member-{member}")));
        all.push(service(&name, json!({"type": "NodePort", "publishNotReadyAddresses": true,
            "selector": {"statefulset.kubernetes.io/pod-name": name}, "ports": [{"port": 2380, "nodePort": 30050 + member}]})));
        all.push(json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": {
            "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": folder, "type": "DirectoryOrCreate"}}}));
    }
    all
}

fn member() -> Value {
    let peers = Vec::from_iter((0..3).map(|it| format!("web-{it}=http://10.244.0.1:3005{it}"))).join(",");
    let arguments = format!(
        "--name=web-$(INDEX) --data-dir=/data/etcd --initial-cluster={peers} --initial-advertise-peer-urls=http://10.244.0.1:3005$(INDEX) \
         --listen-peer-urls=http://0.0.0.0:2380 --listen-client-urls=http://0.0.0.0:2379 --advertise-client-urls=http://{CLIENTS}:2379 \
         --election-timeout=3000 --pre-vote"
    );
    json!({"name": "app", "image": "etcd:1", "args": Vec::from_iter(arguments.split(' ')),
        "env": [{"name": "INDEX", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['apps.kubernetes.io/pod-index']"}}}],
        "readinessProbe": {"httpGet": {"port": 2379, "path": "/health"}, "periodSeconds": 1, "timeoutSeconds": 5, "failureThreshold": 8},
        "volumeMounts": [{"name": "data", "mountPath": "/data"}]})
}

fn a_quorum_outlives_a_release_and_two_rollbacks(scene: Scene<'_>) {
    let lab = scene.lab;
    install(lab, "lab");
    let images = Vec::from_iter((1..=3).map(|version| (format!("etcd:{version}"), Vec::new())));
    image::load(&lab.sandbox, &lab.sandbox.program("etcd"), &images).unwrap();
    let mut scene = scene.replicas(3).stateful_set("Parallel");
    *scene.container() = member();
    scene.workload["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}]);
    scene.set_plan(&json!({"gates": {"confirmPromotion": {}}, "steps": [{"replicas": 1}, {"replicas": 2}]}));
    scene.kubectl("admin", "apply -f -").input(&manifests::list(surroundings(&scene))).ok();
    scene.apply();
    scene.rollgate("dev", "wait sts/web --timeout 180s").ok();
    let claims = |scene: &Scene<'_>| {
        Vec::from_iter(scene.list("persistentvolumeclaims").iter().map(|it| it["metadata"]["uid"].clone()))
    };
    let (census, volumes) = (scene.census(), claims(&scene));

    let (acknowledged, is_over) = (Mutex::new(Vec::new()), AtomicBool::new(false));
    let write = || {
        for key in (0..MOST_WRITES).take_while(|_| !is_over.load(Relaxed)).map(|it| STANDARD.encode(format!("k{it}"))) {
            let is_stored = call("put", &json!({"key": key, "value": key})).is_some();
            lock(&acknowledged).extend(is_stored.then_some(key));
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    };
    let await_writes = || {
        let so_far = lock(&acknowledged).len();
        until("more writes", || lock(&acknowledged).len() > so_far + 10);
    };
    let releases = || {
        for (number, action, phase) in [(1, "confirm-promotion", "Succeeded"), (2, "rollback", "Failed")] {
            scene.container()["image"] = format!("etcd:{}", number + 1).into();
            scene.apply();
            scene.await_gate(number, "confirm-promotion");
            await_writes();
            scene.post("alice", number, action, "").is(200, "");
            scene.await_phase(number, phase);
        }
        scene.container()["args"] = json!(["--no-such-flag"]);
        scene.apply();
        scene.await_message(3, "0 of 1 canary pods");
        await_writes();
        assert!(text(&scene.await_phase(3, "Failed")["message"]).contains("CrashLoopBackOff"));
        await_writes();
    };
    std::thread::scope(|threads| {
        threads.spawn(write);
        let result = threads.spawn(releases).join();
        is_over.store(true, Relaxed);
        result.unwrap();
    });

    let all = json!({"key": STANDARD.encode("k"), "range_end": STANDARD.encode("l"), "keys_only": true});
    let stored = try_until("the keys", || call("range", &all)).unwrap();
    let stored: std::collections::BTreeSet<&str> = items(&stored["kvs"]).iter().map(|it| text(&it["key"])).collect();
    let acknowledged = lock(&acknowledged);
    assert_eq!(acknowledged.iter().find(|key| !stored.contains(key.as_str())), None);
    assert_eq!((census.extremes().fewest_ready, claims(&scene)), (2, volumes));
    assert!(scene.list("pods").iter().all(|pod| pod["spec"]["containers"][0]["image"] == "etcd:2"));
    println!("{} acknowledged writes are all there", acknowledged.len());
    scene.rollgate("oncall", "release sts/web").ok();
}
