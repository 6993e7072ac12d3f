//! A second cluster with a Rollgate of its own, in a sandbox within the lab's. Unix sockets carry the calls between them.

use std::{fs, path::PathBuf, process::Child};

use anyhow::Result;
use tokio::{
    net::{TcpListener, TcpStream, UnixListener, UnixStream},
    task::AbortHandle,
};

use crate::{
    API_SERVER, Lab,
    process::Run,
    sandbox::{self, Nodes, Sandbox},
    server::NAMESPACE,
    try_until,
    wire::relay,
};

/// The lab's installation allows it.
const HOST: &str = "10.2.0.9";
/// Each with its port on that host.
const DOORS: [(&str, u16); 2] = [("kubernetes.sock", 16443), ("rollgate.sock", 18444)];
const MARKER: &str = "neighbour";

pub struct Neighbour<'a> {
    lab: &'a Lab,
    child: Child,
    directory: PathBuf,
    relays: Vec<AbortHandle>,
}

impl<'a> Neighbour<'a> {
    /// Runs this program again, which must then call [`serve`].
    pub fn start(lab: &'a Lab) -> Result<Self> {
        let (child, directory) =
            sandbox::spawn(Nodes::Simulated, |directory| Ok(fs::write(directory.join(MARKER), "")?))?;
        let mut neighbour = Self { lab, child, directory, relays: Vec::new() };
        // The first appears when its sandbox has an API server, so that each wait has its own patience.
        try_until("the neighbour's cluster", || {
            neighbour.directory.join("rollgate.kubeconfig").exists().then_some(())
        })?;
        for (door, port) in DOORS {
            let socket = neighbour.directory.join(door);
            try_until("the neighbour's Rollgate", || socket.exists().then_some(()))?;
            let listener = lab.api.runtime.block_on(TcpListener::bind((HOST, port)))?;
            let accept = async move {
                while let Ok((client, _)) = listener.accept().await {
                    if let Ok(server) = UnixStream::connect(&socket).await {
                        tokio::spawn(relay(client, server));
                    }
                }
            };
            neighbour.relays.push(lab.api.runtime.spawn(accept).abort_handle());
        }
        Ok(neighbour)
    }

    /// Of its Rollgate's HTTP API.
    pub fn url(&self) -> String {
        format!("https://{HOST}:{}", DOORS[1].1)
    }

    pub fn kubectl(&self, arguments: &str) -> Run {
        let (config, port) = (self.directory.join("admin.kubeconfig"), DOORS[0].1);
        let connection =
            format!("--kubeconfig {} --server https://{HOST}:{port} --tls-server-name 10.0.0.1", config.display());
        self.lab.kubectl("admin", &format!("{connection} {arguments}"))
    }
}

impl Drop for Neighbour<'_> {
    fn drop(&mut self) {
        self.relays.iter().for_each(AbortHandle::abort);
        // Waiting closes its input first.
        drop(self.child.wait());
    }
}

pub fn is_one(sandbox: &Sandbox) -> bool {
    sandbox.directory.join(MARKER).exists()
}

/// Runs until the sandbox ends.
pub fn serve(lab: &Lab) -> Result<()> {
    let values = format!("--reuse-values --set certificate.extraNames={{{HOST}}}");
    lab.helm(&format!("upgrade rollgate charts/rollgate -n {NAMESPACE} {values}")).try_ok()?;
    lab.server.stop_all();
    lab.server.restore();
    let targets = [API_SERVER.to_owned(), lab.server.service_address("api")];
    let doors = DOORS.into_iter().zip(targets).map(async |((door, _), target)| {
        let listener = UnixListener::bind(lab.sandbox.directory.join(door))?;
        loop {
            let (client, _) = listener.accept().await?;
            tokio::spawn(relay(client, TcpStream::connect(&target).await?));
        }
    });
    lab.api.runtime.block_on(futures::future::try_join_all(doors)).map(|_: Vec<()>| ())
}
