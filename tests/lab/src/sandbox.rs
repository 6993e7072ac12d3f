//! Runs the current program again in its own network, mount and PID namespaces.
//!
//! It is process 1 there, so every other process ends with it. It ends when the program outside does.

use std::{
    env, fs,
    io::Read,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result, bail, ensure};
use socket2::{Domain, Socket, Type};

use crate::{app, programs};

const DIRECTORY: &str = "ROLLGATE_LAB_DIRECTORY";
const REAL_NODE: &str = "ROLLGATE_LAB_REAL_NODE";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nodes {
    Simulated,
    /// One node with a kubelet, containerd and kube-proxy. It needs root.
    Real,
}

#[derive(Clone, Debug)]
pub struct Sandbox {
    pub nodes: Nodes,
    /// Logs, keys and kubeconfigs. It is visible from outside.
    pub directory: PathBuf,
    pub programs: PathBuf,
}

impl Sandbox {
    /// The sandbox that this process is in, if any. In a pod on the real node, this runs the pod and never returns.
    pub fn current() -> Result<Option<Self>> {
        app::run_if_in_a_pod();
        let Some(directory) = env::var_os(DIRECTORY).map(PathBuf::from) else { return Ok(None) };
        let nodes = if env::var_os(REAL_NODE).is_some() { Nodes::Real } else { Nodes::Simulated };
        let lifeline = directory.clone();
        std::thread::spawn(move || {
            drop(std::io::stdin().read(&mut [0]));
            drop(Command::new("umount").arg("--lazy").arg(lifeline.join("scratch")).status());
            drop(fs::remove_dir_all(lifeline));
            std::process::exit(130);
        });
        configure_loopback(if nodes == Nodes::Real { 16 } else { 8 }).context("cannot set up the lab's network")?;
        fs::create_dir_all(directory.join("scratch"))?;
        mount(&["-t", "tmpfs", "scratch"], &directory.join("scratch"))?;
        Ok(Some(Self { nodes, directory, programs: programs::install()? }))
    }

    pub fn program(&self, name: &str) -> PathBuf {
        self.programs.join(name)
    }

    pub fn kubeconfig(&self, user: &str) -> PathBuf {
        self.directory.join(format!("{user}.kubeconfig"))
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.directory.join(name);
        fs::create_dir_all(path.parent().unwrap_or(&self.directory))?;
        fs::write(&path, text)?;
        Ok(path)
    }
}

pub(crate) fn mount(arguments: &[&str], target: &Path) -> Result<()> {
    ensure!(Command::new("mount").args(arguments).arg(target).status()?.success(), "cannot mount {}", target.display());
    Ok(())
}

/// Why a real node cannot run here, if it cannot.
pub fn real_node_obstacle() -> Option<String> {
    if fs::metadata("/proc/self").map_or(true, |own| own.uid() != 0) {
        return Some("it needs root".into());
    }
    let missing =
        ["containerd", "runc", "iptables", "conntrack", "ip"].into_iter().find(|name| programs::find(name).is_none());
    let missing = missing.or((!Path::new("/usr/lib/cni/bridge").exists()).then_some("containernetworking-plugins"));
    missing.map(|name| format!("it needs {name}"))
}

/// Runs this program, with the same arguments, inside a new sandbox. Returns whether it succeeded.
///
/// `prepare` gets the sandbox's directory, which is kept after a failure.
pub fn enter(nodes: Nodes, prepare: impl FnOnce(&Path) -> Result<()>) -> Result<bool> {
    let (mut child, directory) = spawn(nodes, prepare)?;
    let _lifeline = child.stdin.take();
    let succeeded = child.wait()?.success();
    if succeeded {
        fs::remove_dir_all(&directory)?;
    } else {
        eprintln!("The lab's logs are in {}", directory.display());
    }
    Ok(succeeded)
}

/// Also returns the sandbox's directory. It ends when the child's input is closed.
pub(crate) fn spawn(nodes: Nodes, prepare: impl FnOnce(&Path) -> Result<()>) -> Result<(Child, PathBuf)> {
    ensure!(
        cfg!(target_os = "linux"),
        "the lab needs Linux namespaces; run it in a Linux virtual machine, or in WSL 2"
    );
    let flags = ["--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"];
    let user = if nodes == Nodes::Simulated { &["--user", "--map-root-user"][..] } else { &[] };
    let trial = Command::new("unshare")
        .args(user)
        .args(flags)
        .arg("true")
        .output()
        .context("the lab needs unshare; install util-linux")?;
    if !trial.status.success() {
        bail!(
            "the lab cannot make its namespaces: {}\nAllow user namespaces. On Ubuntu: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0. \
             Elsewhere: sudo sysctl user.max_user_namespaces=10000. In Docker: --privileged.",
            String::from_utf8_lossy(&trial.stderr).trim()
        );
    }
    let programs = programs::install()?;
    let directory = env::temp_dir().join(format!("rollgate-lab-{:08x}", fastrand::u32(..)));
    fs::DirBuilder::new().mode(0o700).create(&directory)?;
    prepare(&directory)?;
    let mut command = Command::new("unshare");
    command.args(user).args(flags).arg(env::current_exe()?).args(env::args_os().skip(1)).stdin(Stdio::piped());
    command.env(DIRECTORY, &directory).env(programs::FOLDER, programs);
    if nodes == Nodes::Real {
        command.env(REAL_NODE, "1").env(programs::ARGO_CD_FOLDER, programs::install_argo_cd()?);
    }
    for proxy in ["http_proxy", "https_proxy", "all_proxy"] {
        command.env_remove(proxy).env_remove(proxy.to_uppercase());
    }
    Ok((command.spawn()?, directory))
}

/// Brings `lo` up with 10.0.0.1/`prefix`, which makes that whole range local. Netlink spares us the `ip` program.
fn configure_loopback(prefix: u8) -> Result<()> {
    const NETLINK: i32 = 16;
    const NEW_LINK: u16 = 16;
    const NEW_ADDRESS: u16 = 20;
    const REQUEST_WITH_ANSWER: u16 = 1 | 4;
    const CREATE: u16 = 0x400;
    let (loopback, up) = (1u32.to_ne_bytes(), 1u32.to_ne_bytes());
    let link = [[0; 4], loopback, up, up].concat();
    let local_address = [&8u16.to_ne_bytes()[..], &2u16.to_ne_bytes(), &[10, 0, 0, 1]].concat();
    let address = [&[2, prefix, 0, 0][..], &loopback, &local_address].concat();
    let mut socket = Socket::new(Domain::from(NETLINK), Type::DGRAM, None)?;
    for (kind, flags, body) in
        [(NEW_LINK, REQUEST_WITH_ANSWER, link), (NEW_ADDRESS, REQUEST_WITH_ANSWER | CREATE, address)]
    {
        let length = u32::try_from(16 + body.len())?;
        socket
            .send(&[&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], &body].concat())?;
        let mut answer = [0; 256];
        ensure!(
            socket.read(&mut answer)? >= 20 && answer[16..20] == [0; 4],
            "the kernel refused netlink message {kind}"
        );
    }
    Ok(())
}
