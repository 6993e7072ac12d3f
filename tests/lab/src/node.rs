//! A real node: containerd, the kubelet and kube-proxy, kept from touching the machine's own state.

use std::{fs, path::Path, process::Command};

use anyhow::Result;
use serde_json::json;

use crate::{
    api::{Api, items},
    app::IN_A_POD,
    image,
    process::{Process, Run},
    sandbox::{Sandbox, mount},
    try_until,
};

const MACHINE_WIDE_SETTINGS: [&str; 6] = [
    "vm/overcommit_memory",
    "vm/panic_on_oom",
    "kernel/panic",
    "kernel/panic_on_oops",
    "kernel/keys/root_maxkeys",
    "kernel/keys/root_maxbytes",
];

pub fn start(sandbox: &Sandbox, api: &Api, rollgate: &Path) -> Result<[Process; 3]> {
    isolate(sandbox)?;
    let containerd = start_containerd(sandbox)?;
    let role = |role: &str| format!("{IN_A_POD}={role}");
    let mut images = vec![("pause:lab".to_owned(), vec![role("pause")])];
    images.extend((1..=5).map(|version| (format!("app:v{version}"), vec![role("app"), format!("VERSION=v{version}")])));
    image::load(sandbox, &std::env::current_exe()?, &images)?;
    image::load(sandbox, rollgate, &["rollgate:lab", "rollgate:next"].map(|name| (name.to_owned(), Vec::new())))?;
    let config = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
        "cgroupsPerQOS": false, "enforceNodeAllocatable": [], "cgroupDriver": "cgroupfs", "failSwapOn": false,
        "maxPods": 250, "resolvConf": "", "oomScoreAdj": 0, "imageGCHighThresholdPercent": 100, "evictionHard": {"memory.available": "1Mi"},
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}}, "authorization": {"mode": "AlwaysAllow"},
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    });
    sandbox.write("kubelet.json", config.to_string())?;
    let common = "--kubeconfig=admin.kubeconfig --hostname-override=node";
    let kubelet = Process::daemon(sandbox, "kubelet", &format!("{common} --config=kubelet.json --node-ip=10.244.0.1"))?;
    let proxy = format!(
        "{common} --cluster-cidr=10.244.0.0/16 --conntrack-max-per-core=0 --conntrack-tcp-timeout-established=0 \
         --conntrack-tcp-timeout-close-wait=0 --oom-score-adj=0 --iptables-min-sync-period=100ms"
    );
    let proxy = Process::daemon(sandbox, "kube-proxy", &proxy)?;
    let is_ready = || {
        items(&api.get("", "nodes/node")["status"]["conditions"])
            .iter()
            .any(|it| it["type"] == "Ready" && it["status"] == "True")
    };
    try_until("the node", || is_ready().then_some(()))?;
    Ok([proxy, kubelet, containerd])
}

fn isolate(sandbox: &Sandbox) -> Result<()> {
    mount(&["--make-rshared"], Path::new("/"))?;
    for folder in ["/run", "/var/log", "/var/lib/cni", "/var/lib/kubelet", "/var/lib/containerd"].map(Path::new) {
        fs::create_dir_all(folder)?;
        mount(&["-t", "tmpfs", "lab"], folder)?;
    }
    for setting in MACHINE_WIDE_SETTINGS {
        let real = Path::new("/proc/sys").join(setting);
        let copy = sandbox.write(&format!("scratch/{setting}"), fs::read(&real)?)?;
        mount(&["--bind", &copy.to_string_lossy()], &real)?;
    }
    let commands = "link add cni0 type bridge\naddr add 10.244.0.1/16 dev cni0\nlink set cni0 up\nroute add 10.96.0.0/16 dev cni0\n";
    let mut ip = Command::new("ip");
    ip.args(["-batch", "-"]);
    Run::new(ip).input(&commands).try_ok().map(drop)
}

fn start_containerd(sandbox: &Sandbox) -> Result<Process> {
    let network = json!({"cniVersion": "0.4.0", "name": "lab", "plugins": [{
        "type": "bridge", "bridge": "cni0", "isGateway": true, "hairpinMode": true,
        "ipam": {"type": "host-local", "subnet": "10.244.0.0/16", "routes": [{"dst": "0.0.0.0/0"}]},
    }]});
    sandbox.write("cni/lab.conflist", network.to_string())?;
    let config = format!(
        r#"version = 2
[plugins."io.containerd.internal.v1.opt"]
path = "/run/opt"
[plugins."io.containerd.grpc.v1.cri"]
restrict_oom_score_adj = true
disable_apparmor = true
sandbox_image = "pause:lab"
cni = {{ bin_dir = "/usr/lib/cni", conf_dir = {:?} }}
"#,
        sandbox.directory.join("cni")
    );
    let config = sandbox.write("containerd.toml", config)?;
    let containerd = Process::spawn(sandbox, "containerd", Command::new("containerd").arg("--config").arg(config))?;
    try_until("containerd", || Path::new("/run/containerd/containerd.sock").exists().then_some(()))?;
    Ok(containerd)
}
