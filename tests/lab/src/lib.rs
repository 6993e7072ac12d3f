//! A real Kubernetes control plane, with Traefik and Rollgate, in a network namespace of its own.
//!
//! A program first calls [`sandbox::enter`], which runs it again inside the namespace, and there calls [`Lab::start`].

pub mod alertmanager;
pub mod api;
mod app;
pub mod argo_cd;
pub mod browser;
mod control_plane;
pub mod crds;
pub mod fleet;
mod gateway;
pub mod image;
pub mod kubelet;
pub mod load;
pub mod manifests;
pub mod moto;
pub mod mutator;
pub mod neighbour;
mod node;
pub mod policy;
pub mod process;
mod programs;
pub mod prometheus;
pub mod provider;
pub mod proxy;
pub mod receiver;
pub mod sandbox;
pub mod scene;
pub mod server;
pub mod wire;

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
pub use control_plane::{API_SERVER, API_SERVER_FLAGS, AUDIT_POLICY, audit_rollgate, token};
pub use gateway::ENTRY_POINT;

use crate::{
    api::Api,
    control_plane::ControlPlane,
    kubelet::Kubelet,
    process::{Process, Run},
    sandbox::{Nodes, Sandbox},
    server::Server,
};

/// Long enough for a busy machine. A test that passes never waits this long.
pub const PATIENCE: Duration = Duration::from_secs(90);

pub struct Lab {
    pub sandbox: Sandbox,
    pub api: Api,
    pub kubelet: Arc<Kubelet>,
    pub server: Server,
    control_plane: Mutex<ControlPlane>,
    router: Mutex<Option<Process>>,
    is_router_behind: AtomicBool,
    _daemons: Vec<Process>,
}

impl Lab {
    /// With simulated nodes, this also installs the chart and runs `rollgate` as its two replicas.
    ///
    /// `ROLLGATE_LAB_EXECUTABLE` names another build to take its place.
    pub fn start(sandbox: Sandbox, rollgate: &Path) -> Result<Self> {
        #[expect(deprecated, reason = "the same provider as the product, so that it is built once")]
        drop(rustls::crypto::ring::default_provider().install_default());
        let rollgate = &match std::env::var_os("ROLLGATE_LAB_EXECUTABLE") {
            Some(other) => project().join(other).canonicalize().context("ROLLGATE_LAB_EXECUTABLE names no file")?,
            None => rollgate.to_owned(),
        };
        let (control_plane, api) = ControlPlane::start(&sandbox)?;
        let kubelet = Arc::new(Kubelet::default());
        let (router, mut daemons) = (Mutex::new(Some(gateway::start(&sandbox, &api)?)), Vec::new());
        match sandbox.nodes {
            Nodes::Simulated => kubelet.start(&api, 3)?,
            Nodes::Real => daemons.extend(node::start(&sandbox, &api, rollgate)?),
        }
        let server = Server::new(&sandbox, &api, rollgate);
        let lab = Self {
            sandbox,
            api,
            kubelet,
            server,
            control_plane: Mutex::new(control_plane),
            router,
            is_router_behind: AtomicBool::new(false),
            _daemons: daemons,
        };
        lab.kubectl("admin", "apply -f -").input(&manifests::list(manifests::people())).try_ok()?;
        if lab.sandbox.nodes == Nodes::Simulated {
            lab.server.install(&lab)?;
        }
        Ok(lab)
    }

    /// A command run as one of the lab's users. `arguments` is split at spaces.
    pub fn command(&self, program: &Path, user: &str, arguments: &str) -> Run {
        let mut command = Command::new(program);
        command.env("KUBECONFIG", self.sandbox.kubeconfig(user)).env("HOME", &self.sandbox.directory);
        command.args(arguments.split_whitespace()).current_dir(project());
        Run::new(command)
    }

    pub fn kubectl(&self, user: &str, arguments: &str) -> Run {
        self.command(&self.sandbox.program("kubectl"), user, arguments)
    }

    pub fn helm(&self, arguments: &str) -> Run {
        self.command(&self.sandbox.program("helm"), "admin", arguments)
    }

    pub fn rollgate(&self, user: &str, arguments: &str) -> Run {
        self.command(&self.server.program, user, arguments)
    }

    /// Kills the API server and starts it again, with its history compacted so that every watch has expired.
    pub fn restart_api_server(&self) -> Result<()> {
        self.is_router_behind.store(true, Relaxed);
        process::lock(&self.control_plane).restart_api_server(&self.sandbox, &self.api)
    }

    /// Traefik's watches can take two minutes to resume after such a restart, and the next test must not inherit that.
    pub fn renew_router(&self) -> Result<()> {
        if self.is_router_behind.swap(false, Relaxed) {
            let mut router = process::lock(&self.router);
            *router = None;
            *router = Some(gateway::run(&self.sandbox)?);
            try_until("Traefik to listen", || wire::connect(ENTRY_POINT).ok())?;
        }
        Ok(())
    }
}

pub fn project() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).map(Path::to_owned).unwrap_or_default()
}

/// Polls until `probe` gives a value.
pub fn try_until<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> Result<T> {
    let began = Instant::now();
    while began.elapsed() < PATIENCE {
        if let Some(value) = probe() {
            return Ok(value);
        }
        std::thread::sleep((began.elapsed() / 10).clamp(Duration::from_millis(20), Duration::from_millis(200)));
    }
    bail!("waited {PATIENCE:?} in vain for {what}")
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    if let Err(error) = try_until(what, || holds().then_some(())) {
        panic!("{error}");
    }
}
