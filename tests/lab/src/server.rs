//! Rollgate beside simulated nodes: the real chart, with plain processes in place of its pods.
//!
//! They get the chart's arguments and its service account, and a relay stands in for kube-proxy.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;
use tokio::{
    net::{TcpListener, TcpStream},
    task::AbortHandle,
};

use crate::{
    Lab,
    api::{Api, items, text},
    control_plane::write_kubeconfig,
    process::{Process, lock},
    sandbox::Sandbox,
    token, try_until, until,
    wire::{self, Reply},
};

pub const NAMESPACE: &str = "rollgate-system";

/// Every optional feature is on, and plans may call the lab's own servers and its gateway.
pub const VALUES: &str = "egress.allow={10.2.0.0/24,10.0.0.1/32},secrets.namespaces={*},jobs.namespaces={*},flagger.namespaces={*},\
                          secretSnapshots.namespaces={*},apiUrl=https://localhost:8444";

pub struct Server {
    pub program: PathBuf,
    sandbox: Sandbox,
    api: Api,
    replicas: Mutex<BTreeMap<u8, Process>>,
    /// The replicas that the Services send connections to.
    endpoints: Arc<Mutex<Vec<u8>>>,
    connections: Connections,
}

/// The relays that are open, each with its replica.
type Connections = Arc<Mutex<Vec<(u8, AbortHandle)>>>;

pub fn address(replica: u8, port: u16) -> String {
    format!("10.1.0.{replica}:{port}")
}

pub fn decode(encoded: &Value) -> String {
    String::from_utf8(STANDARD.decode(text(encoded)).unwrap_or_default()).unwrap_or_default()
}

impl Server {
    pub(crate) fn new(sandbox: &Sandbox, api: &Api, program: &Path) -> Self {
        Self {
            program: program.to_owned(),
            sandbox: sandbox.clone(),
            api: api.clone(),
            replicas: Mutex::default(),
            endpoints: Arc::default(),
            connections: Arc::default(),
        }
    }

    pub(crate) fn install(&self, lab: &Lab) -> Result<()> {
        lab.helm(&format!(
            "install rollgate charts/rollgate -n {NAMESPACE} --create-namespace -f tests/lab/routers.yaml --set replicaCount=0,{VALUES}"
        ))
        .try_ok()?;
        let token = lab.kubectl("admin", &format!("create token rollgate -n {NAMESPACE} --duration 168h")).try_ok()?;
        write_kubeconfig(&self.sandbox, "rollgate", token.stdout.trim())?;
        let forwarded = ("127.0.0.1:8444".to_owned(), 8444);
        for (address, port) in [(self.service_address("webhook"), 8443), (self.service_address("api"), 8444), forwarded]
        {
            let listener = self.api.runtime.block_on(TcpListener::bind(address))?;
            self.api.runtime.spawn(balance(listener, port, self.endpoints.clone(), self.connections.clone()));
        }
        self.restore();
        try_until("the role edit to be aggregated", || {
            lab.kubectl("dev", "get httproutes,rolloutrevisions").try_ok().ok()
        })
        .map(drop)
    }

    pub fn service_address(&self, service: &str) -> String {
        format!("{}:443", text(&self.api.get(NAMESPACE, &format!("services/rollgate-{service}"))["spec"]["clusterIP"]))
    }

    /// Starts a replica with the chart's arguments, less those that `overrides` sets again. It is not in service yet.
    pub fn spawn(&self, replica: u8, overrides: &[&str]) -> Process {
        let deployment = self.api.get(NAMESPACE, "deployments/rollgate");
        let arguments = items(&deployment["spec"]["template"]["spec"]["containers"][0]["args"]).iter().map(text);
        let flag = |argument: &str| argument.split('=').next().map(str::to_owned);
        let mut command = Command::new(&self.program);
        command
            .args(arguments.filter(|argument| overrides.iter().all(|other| flag(other) != flag(argument))))
            .args(overrides);
        command.env("KUBECONFIG", self.sandbox.kubeconfig("rollgate")).env("HOSTNAME", format!("replica-{replica}"));
        for (name, port) in [("WEBHOOK", 8443), ("API", 8444), ("HEALTH", 8080), ("DASHBOARD", 8081)] {
            command.env(format!("ROLLGATE_{name}_ADDRESS"), address(replica, port));
        }
        command.env("ROLLGATE_SHUTDOWN_DELAY", "1s");
        Process::spawn(&self.sandbox, &format!("rollgate-{replica}"), &mut command).expect("rollgate starts")
    }

    pub fn start(&self, replica: u8, overrides: &[&str]) {
        let process = self.spawn(replica, overrides);
        until("Rollgate to be ready", || self.health(replica, "/readyz").is_ok_and(|reply| reply.code == 200));
        lock(&self.replicas).insert(replica, process);
        lock(&self.endpoints).push(replica);
    }

    /// Takes a replica out of service. Dropping the result kills it.
    pub fn remove(&self, replica: u8) -> Process {
        lock(&self.endpoints).retain(|other| *other != replica);
        lock(&self.replicas).remove(&replica).expect("the replica runs")
    }

    /// Closes the connections that reach a replica through a Service.
    pub fn drop_connections(&self, replica: u8) {
        let relays: Vec<_> = lock(&self.connections).extract_if(.., |(target, _)| *target == replica).collect();
        relays.iter().for_each(|(_, relay)| relay.abort());
        until("the connections to close", || relays.iter().all(|(_, relay)| relay.is_finished()));
    }

    pub fn process_id(&self, replica: u8) -> u32 {
        lock(&self.replicas)[&replica].id()
    }

    /// What the running replicas have logged.
    pub fn log(&self) -> String {
        lock(&self.replicas).values().map(Process::log).collect()
    }

    pub fn running(&self) -> Vec<u8> {
        lock(&self.replicas).keys().copied().collect()
    }

    /// Shuts every replica down gracefully.
    pub fn stop_all(&self) {
        let mut processes: Vec<Process> = self.running().into_iter().map(|replica| self.remove(replica)).collect();
        processes.iter().for_each(|process| process.signal("TERM"));
        until("Rollgate to end", || processes.iter_mut().all(|process| process.exit_code().is_some()));
    }

    /// Makes sure that two replicas run, and that the API server can call them.
    pub fn restore(&self) {
        (1..=2).filter(|replica| !self.running().contains(replica)).for_each(|replica| self.start(replica, &[]));
        self.leader();
        self.await_admission();
    }

    pub fn await_admission(&self) {
        let plan = crate::manifests::plan("probe", &serde_json::json!({"steps": [{}]}));
        let place = crate::api::path("default", "rolloutplans?dryRun=All");
        until("admission to work", || {
            self.api
                .send(http::Method::POST, &place, &plan)
                .is_err_and(|error| error.to_string().contains("it is empty"))
        });
    }

    pub fn await_api(&self) {
        until("the API's Service", || wire::connect(&self.service_address("api")).is_ok());
    }

    pub fn health(&self, replica: u8, path: &str) -> std::io::Result<Reply> {
        wire::exchange(wire::connect(&address(replica, 8080))?, &wire::request(&format!("GET {path}"), "", ""))
    }

    pub fn is_leading(&self, replica: u8) -> bool {
        self.health(replica, "/metrics").is_ok_and(|reply| reply.body.contains("\nrollgate_leader 1\n"))
    }

    pub fn leader(&self) -> u8 {
        try_until("a leader", || self.running().into_iter().find(|replica| self.is_leading(*replica)))
            .expect("one replica leads")
    }

    /// The CA bundle that the API server has been given.
    pub fn authorities(&self) -> String {
        decode(&self.api.get("", "mutatingwebhookconfigurations/rollgate")["webhooks"][0]["clientConfig"]["caBundle"])
    }

    /// Calls the HTTP API through its Service. `line` is the method and the path.
    #[track_caller]
    pub fn call(&self, user: &str, line: &str, body: &str) -> Reply {
        self.call_at(&self.service_address("api"), user, line, body)
    }

    #[track_caller]
    pub fn call_at(&self, address: &str, user: &str, line: &str, body: &str) -> Reply {
        let header = if user.is_empty() {
            String::new()
        } else {
            format!("Authorization: Bearer {}", token(&self.sandbox, user))
        };
        let stream = wire::connect_tls(address, &self.authorities()).expect("the API accepts connections");
        wire::exchange(stream, &wire::request(line, &header, body)).expect("the API answers")
    }
}

async fn balance(listener: TcpListener, port: u16, endpoints: Arc<Mutex<Vec<u8>>>, connections: Connections) {
    while let Ok((client, _)) = listener.accept().await {
        let Some(replica) = fastrand::choice(lock(&endpoints).clone()) else { continue };
        let relay = tokio::spawn(async move {
            let server = TcpStream::connect(address(replica, port)).await?;
            client.set_nodelay(true).and(server.set_nodelay(true))?;
            wire::relay(client, server).await;
            std::io::Result::Ok(())
        });
        let mut connections = lock(&connections);
        connections.retain(|(_, relay)| !relay.is_finished());
        connections.push((replica, relay.abort_handle()));
    }
}
