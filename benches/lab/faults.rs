//! What the soak does to Rollgate and its surroundings.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use rollgate_lab::{
    API_SERVER, Lab,
    process::{Process, lock},
    prometheus,
    receiver::Receiver,
    scene::Scene,
    server::NAMESPACE,
    wire,
};
use serde_json::json;
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

use crate::webhook;

pub const PROMETHEUS: &str = "10.2.0.8:9090";
/// The seconds that a restart of the API server counts as lasting.
pub const ROUTER_RECOVERY: u64 = 90;
const RELAY: &str = "10.0.0.1:6444";
/// With these, the certificate and its CA are replaced many times in a soak.
const SHORT_LIVED: [&str; 2] = ["--cert-lifetime=90s", "--ca-lifetime=5m"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    KillLeader,
    KillFollower,
    RestartApiServer,
    CutWatches,
    SlowWrites,
    RefusedWrites,
    HangingPrometheus,
    HangingHooks,
}

pub const ALL: [Fault; 8] = {
    use Fault::*;
    [KillLeader, KillFollower, RestartApiServer, CutWatches, SlowWrites, RefusedWrites, HangingPrometheus, HangingHooks]
};

pub struct Faults<'a> {
    lab: &'a Lab,
    pub hooks: Receiver,
    prometheus: Process,
    /// Rollgate's connections to the API server.
    connections: Arc<Mutex<JoinSet<()>>>,
    active: Arc<Mutex<Option<Fault>>>,
    /// The fault that was active at each of Rollgate's writes.
    writes: Writes,
    certificates: Mutex<BTreeSet<String>>,
    hung_calls: Mutex<usize>,
}

type Writes = Arc<Mutex<BTreeMap<Option<Fault>, u32>>>;

impl<'a> Faults<'a> {
    pub fn prepare(lab: &'a Lab) -> Self {
        let (connections, active) = (Arc::<Mutex<JoinSet<()>>>::default(), Arc::<Mutex<Option<Fault>>>::default());
        let (listener, relays) = (lab.api.runtime.block_on(TcpListener::bind(RELAY)).unwrap(), connections.clone());
        lab.api.runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                if let Ok(server) = TcpStream::connect(API_SERVER).await {
                    drop(client.set_nodelay(true).and(server.set_nodelay(true)));
                    lock(&relays).spawn(wire::relay(client, server));
                }
            }
        });
        let kubeconfig = lab.sandbox.kubeconfig("rollgate");
        std::fs::write(&kubeconfig, std::fs::read_to_string(&kubeconfig).unwrap().replace(API_SERVER, RELAY)).unwrap();
        lab.server.stop_all();
        lab.kubectl("admin", &format!("-n {NAMESPACE} delete secret rollgate-tls")).ok();
        (1..=2).for_each(|replica| lab.server.start(replica, &SHORT_LIVED));
        lab.server.restore();
        let writes = hinder_writes(lab, active.clone());
        let prometheus = prometheus::start(&Scene::new(lab, "monitoring"), PROMETHEUS, &[]).unwrap();
        Self {
            lab,
            hooks: Receiver::start().unwrap(),
            prometheus,
            connections,
            active,
            writes,
            certificates: Mutex::default(),
            hung_calls: Mutex::default(),
        }
    }

    pub fn inflict(&self, fault: Fault, length: Duration) {
        let (server, last) = (&self.lab.server, || std::thread::sleep(length));
        *lock(&self.active) = Some(fault);
        match fault {
            Fault::KillLeader | Fault::KillFollower => {
                let victim = if fault == Fault::KillLeader { server.leader() } else { 3 - server.leader() };
                drop(server.remove(victim));
                last();
                server.start(victim, &SHORT_LIVED);
            }
            Fault::RestartApiServer => {
                // A pod must outlast the router's view of it, which stands still until its watches resume.
                self.lab.kubelet.set_lingering(true);
                self.lab.restart_api_server().unwrap();
                last();
                self.lab.kubelet.set_lingering(false);
            }
            Fault::CutWatches => drop(std::mem::take(&mut *lock(&self.connections))),
            Fault::SlowWrites | Fault::RefusedWrites => last(),
            Fault::HangingPrometheus => {
                self.prometheus.signal("STOP");
                last();
                self.prometheus.signal("CONT");
            }
            Fault::HangingHooks => {
                self.hooks.answer("hook", None);
                let before = self.hooks.calls("hook").len();
                last();
                *lock(&self.hung_calls) += self.hooks.calls("hook").len() - before;
                self.hooks.answer("hook", Some(200));
            }
        }
        *lock(&self.active) = None;
        let secret = self.lab.api.get(NAMESPACE, "secrets/rollgate-tls");
        lock(&self.certificates).insert(secret["data"]["tls.crt"].to_string());
    }

    pub fn effects(&self) -> String {
        let [slow, refused] =
            [Fault::SlowWrites, Fault::RefusedWrites].map(|it| lock(&self.writes).get(&Some(it)).copied().unwrap_or(0));
        let (hung, certificates) = (lock(&self.hung_calls), lock(&self.certificates).len());
        format!("{slow} slow and {refused} refused writes, {hung} hanging hook calls, {certificates} certificates")
    }
}

fn hinder_writes(lab: &Lab, active: Arc<Mutex<Option<Fault>>>) -> Writes {
    let groups = ["", "apps", "rollgate.dev", "gateway.networking.k8s.io"];
    let rule = json!({"apiGroups": groups, "apiVersions": ["*"], "resources": ["*/*"], "operations": ["*"]});
    let is_own = format!("request.userInfo.username == 'system:serviceaccount:{NAMESPACE}:rollgate'");
    let writes = Writes::default();
    let counted = writes.clone();
    let verdict = move || {
        let fault = *lock(&active);
        *lock(&counted).entry(fault).or_default() += 1;
        async move {
            if fault == Some(Fault::SlowWrites) {
                tokio::time::sleep(Duration::from_secs(3)).await;
            }
            fault != Some(Fault::RefusedWrites)
        }
    };
    let entry = json!({"rules": [rule], "matchConditions": [{"name": "own", "expression": is_own}]});
    webhook::register(lab, "hinder", entry, verdict);
    writes
}

/// Waits through faults: several can follow each other, and rollouts stand still for two minutes after a restart.
pub fn persist<T>(scene: &Scene<'_>, what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    while began.elapsed() < Duration::from_secs(300) {
        if let Some(value) = attempt() {
            return value;
        }
        std::thread::sleep(Duration::from_millis(250));
    }
    eprintln!("{} waits in vain for {what}: {}", scene.namespace, scene.rollgate("admin", "status web").run().text);
    std::process::exit(1)
}
