//! What runs in a pod: an HTTP server that answers with its version.

use std::{collections::BTreeMap, convert::Infallible, pin::pin, time::Duration};

use http_body_util::Full;
use hyper::{Response, body::Bytes, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::watch,
    task::JoinSet,
};

/// Set in the images of the real node, where this program is the pod's process.
pub const IN_A_POD: &str = "ROLLGATE_LAB_POD";

/// A pod's environment. Times are in milliseconds.
///
/// The server reads `VERSION`, `ERROR_RATE` (a percentage) and `DELAY`. The simulated kubelet reads `STARTUP`,
/// `CRASH` (`once`, `always` or `oom`) and `READY` (`never` or `flicker`).
#[derive(Clone, Debug, Default)]
pub struct Environment(pub BTreeMap<String, String>);

impl Environment {
    pub fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn time(&self, name: &str) -> Duration {
        Duration::from_millis(self.text(name).parse().unwrap_or(0))
    }
}

/// Serves until `stop`, and then finishes the requests that it has.
pub async fn serve(listener: TcpListener, environment: Environment, stop: impl Future<Output = ()>) {
    let (closing, closed) = watch::channel(());
    let (mut stop, mut connections) = (pin!(stop), JoinSet::new());
    loop {
        let stream = tokio::select! {
            Ok((stream, _)) = listener.accept() => stream,
            Some(_) = connections.join_next() => continue,
            () = &mut stop => break,
        };
        let (environment, mut closed) = (environment.clone(), closed.clone());
        connections.spawn(async move {
            let mut connection = pin!(
                http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(|_| answer(&environment)))
            );
            tokio::select! {
                _ = connection.as_mut() => return,
                _ = closed.changed() => connection.as_mut().graceful_shutdown(),
            }
            drop(connection.await);
        });
    }
    drop((listener, closing));
    while connections.join_next().await.is_some() {}
}

async fn answer(environment: &Environment) -> Result<Response<Full<Bytes>>, Infallible> {
    if !environment.time("DELAY").is_zero() {
        tokio::time::sleep(environment.time("DELAY")).await;
    }
    let mut response = Response::new(Full::from(format!("{}\n", environment.text("VERSION"))));
    if fastrand::u8(..100) < environment.text("ERROR_RATE").parse().unwrap_or(0) {
        *response.status_mut() = hyper::StatusCode::INTERNAL_SERVER_ERROR;
    }
    Ok(response)
}

pub fn run_if_in_a_pod() {
    let Ok(role) = std::env::var(IN_A_POD) else { return };
    let run = async {
        let mut terminate = signal(SignalKind::terminate())?;
        let stop = async {
            terminate.recv().await;
        };
        match role.as_str() {
            "pause" => stop.await,
            _ => serve(TcpListener::bind("0.0.0.0:8080").await?, Environment(std::env::vars().collect()), stop).await,
        }
        std::io::Result::Ok(())
    };
    let result =
        tokio::runtime::Builder::new_current_thread().enable_all().build().and_then(|runtime| runtime.block_on(run));
    std::process::exit(result.is_err().into());
}
