//! etcd, the API server, the controller manager and the scheduler.

use std::process::Command;

use anyhow::Result;
use base64::{Engine, engine::general_purpose::STANDARD};
use http::Method;
use rcgen::{KeyPair, generate_simple_self_signed};
use serde_json::{Value, json};

use crate::{
    api::{Api, path},
    process::{Process, Run},
    sandbox::{Nodes, Sandbox},
    try_until,
};

pub const API_SERVER: &str = "10.0.0.1:6443";
/// With this file in the sandbox, the API server keeps `scratch/audit.log`.
pub const AUDIT_POLICY: &str = "audit.json";
/// The API server also gets the flags in this file of the sandbox, when it starts.
pub const API_SERVER_FLAGS: &str = "apiserver.flags";
/// Each user, with their group.
const USERS: [(&str, &str); 9] = [
    ("admin", "system:masters"),
    ("system:kube-controller-manager", "system:masters"),
    ("dev", "developers"),
    ("lead", "developers"),
    ("oncall", "developers"),
    ("alice", "sre"),
    ("bob", "sre"),
    ("carol", "product"),
    ("nobody", "guests"),
];

/// Tokens are random, since `cargo demo --keep` opens the lab to every user of this machine.
pub fn token(sandbox: &Sandbox, user: &str) -> String {
    let tokens = std::fs::read_to_string(sandbox.directory.join("tokens.csv")).unwrap_or_default();
    let line = tokens.lines().find(|line| line.split(',').nth(1) == Some(user));
    line.and_then(|line| line.split(',').next()).unwrap_or_default().to_owned()
}

/// Has the API server of the lab that starts in `directory` log every call that Rollgate makes, and what people write.
pub fn audit_rollgate(directory: &std::path::Path) -> std::io::Result<()> {
    let user = "system:serviceaccount:rollgate-system:rollgate";
    let rules = [
        json!({"level": "Metadata", "users": [user]}),
        json!({"level": "Metadata", "userGroups": ["developers", "sre", "system:masters"], "verbs": ["create", "update", "patch"]}),
    ];
    let policy =
        json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules});
    std::fs::write(directory.join(AUDIT_POLICY), policy.to_string())
}

pub fn write_kubeconfig(sandbox: &Sandbox, user: &str, token: &str) -> Result<()> {
    let authority = STANDARD.encode(std::fs::read(sandbox.directory.join("apiserver.crt"))?);
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "lab",
        "clusters": [{"name": "lab", "cluster": {"server": format!("https://{API_SERVER}"), "certificate-authority-data": authority}}],
        "users": [{"name": "lab", "user": {"token": token}}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
    });
    Ok(std::fs::write(sandbox.kubeconfig(user), config.to_string())?)
}

pub struct ControlPlane {
    api_server: Option<Process>,
    _others: [Process; 3],
}

impl ControlPlane {
    pub fn start(sandbox: &Sandbox) -> Result<(Self, Api)> {
        write_credentials(sandbox)?;
        let etcd = Process::daemon(sandbox, "etcd", "--data-dir=scratch/etcd --logger=zap")?;
        let api = Api::connect(&sandbox.kubeconfig("admin"))?;
        let api_server = Some(start_api_server(sandbox, &api)?);
        let common = "--leader-elect=false --secure-port=0 --kube-api-qps=500 --kube-api-burst=1000";
        let controllers = format!(
            "{common} --kubeconfig=system:kube-controller-manager.kubeconfig --controllers=*,-node-lifecycle-controller \
             --service-account-private-key-file=accounts.key --root-ca-file=apiserver.crt"
        );
        let controllers = Process::daemon(sandbox, "kube-controller-manager", &controllers)?;
        let scheduler = Process::daemon(sandbox, "kube-scheduler", &format!("{common} --kubeconfig=admin.kubeconfig"))?;
        Ok((Self { api_server, _others: [etcd, controllers, scheduler] }, api))
    }

    pub fn restart_api_server(&mut self, sandbox: &Sandbox, api: &Api) -> Result<()> {
        self.api_server = None;
        let etcdctl = |arguments: &[&str]| {
            let mut command = Command::new(sandbox.program("etcdctl"));
            command.args(arguments);
            Run::new(command).try_ok()
        };
        let written: Value = serde_json::from_str(&etcdctl(&["put", "/lab", "restart", "-w", "json"])?.stdout)?;
        etcdctl(&["compact", &written["header"]["revision"].to_string()])?;
        self.api_server = Some(start_api_server(sandbox, api)?);
        Ok(())
    }
}

fn write_credentials(sandbox: &Sandbox) -> Result<()> {
    let serving = generate_simple_self_signed(["10.0.0.1", "10.96.0.1", "127.0.0.1"].map(String::from))?;
    sandbox.write("apiserver.crt", serving.cert.pem())?;
    sandbox.write("apiserver.key", serving.signing_key.serialize_pem())?;
    let accounts = KeyPair::generate()?;
    sandbox.write("accounts.key", accounts.serialize_pem())?;
    sandbox.write("accounts.pub", accounts.public_key_pem())?;
    let mut tokens = String::new();
    for (user, group) in USERS {
        let random = ring::rand::generate::<[u8; 16]>(&ring::rand::SystemRandom::new())
            .map_err(|_| anyhow::anyhow!("no randomness"))?;
        let token = format!("{:032x}", u128::from_ne_bytes(random.expose()));
        tokens += &format!("{token},{user},{user},{group}\n");
        write_kubeconfig(sandbox, user, &token)?;
    }
    sandbox.write("tokens.csv", tokens).map(drop)
}

fn start_api_server(sandbox: &Sandbox, api: &Api) -> Result<Process> {
    let mut arguments = "--etcd-servers=http://127.0.0.1:2379 --bind-address=10.0.0.1 --advertise-address=10.0.0.1 \
        --tls-cert-file=apiserver.crt --tls-private-key-file=apiserver.key --token-auth-file=tokens.csv \
        --authorization-mode=RBAC --service-cluster-ip-range=10.96.0.0/16 --service-account-issuer=https://lab.invalid \
        --service-account-key-file=accounts.pub --service-account-signing-key-file=accounts.key \
        --disable-admission-plugins=TaintNodesByCondition --enable-admission-plugins=OwnerReferencesPermissionEnforcement \
        --enable-priority-and-fairness=false"
        .to_owned();
    // This gate of Kubernetes 1.34 adds a pod field that is newer than the types Rollgate is built with.
    if Run::new(Command::new(sandbox.program("kube-apiserver")))
        .arg("--help")
        .try_ok()?
        .text
        .contains("HostnameOverride")
    {
        arguments += " --feature-gates=HostnameOverride=true";
    }
    if sandbox.nodes == Nodes::Real {
        arguments += " --kubelet-preferred-address-types=InternalIP";
    }
    if sandbox.directory.join(AUDIT_POLICY).exists() {
        arguments += &format!(" --audit-policy-file={AUDIT_POLICY} --audit-log-path=scratch/audit.log");
    }
    if let Ok(flags) = std::fs::read_to_string(sandbox.directory.join(API_SERVER_FLAGS)) {
        arguments += &format!(" {flags}");
    }
    let mut process = Process::daemon(sandbox, "kube-apiserver", &arguments)?;
    let probe = || api.send(Method::GET, &path("default", "services/kubernetes"), &Value::Null).is_ok();
    try_until("the API server", || (process.exit_code().is_some() || probe()).then_some(()))?;
    anyhow::ensure!(process.exit_code().is_none(), "the API server ended: {}", process.log());
    Ok(process)
}
