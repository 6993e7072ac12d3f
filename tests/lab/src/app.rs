//! What runs in a pod: an HTTP server that answers with its version, and has a few other paths for checks.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::{Duration, Instant},
};

use http_body_util::{BodyExt, Full, combinators::BoxBody};
use hyper::{
    Request, Response,
    body::{Bytes, Incoming},
    service::service_fn,
};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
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
/// The server reads `VERSION`, `ERROR_RATE` (a percentage), `DELAY` and `TOKEN` (which `/report` then demands).
/// On a real node it logs the lines of `LOG` and `ERROR_LOG` over and over, with a count in place of `#`.
/// `ERROR_RATE` and `ERROR_LOG` apply only after `HEALTHY_FOR`.
/// The simulated kubelet reads `STARTUP`, `EXIT` (a code, for a Job),
/// `CRASH` (`once`, `always` or `oom`) and `READY` (`never`, `flicker` or `until-stopped`).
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

/// Requests that succeeded, and that failed.
#[derive(Default)]
struct Counts([AtomicU32; 2]);

impl Counts {
    /// As in a client library, a status has no series before its first request.
    fn histogram(&self, latency: Duration) -> String {
        let counts = [200, 500].into_iter().zip(self.0.iter().map(|count| count.load(Ordering::Relaxed)));
        let lines = counts.filter(|(_, count)| *count > 0).flat_map(|(status, count)| {
            let buckets = ["0.1", "1.0", "+Inf"].map(|edge| {
                let within = if edge.parse().is_ok_and(|edge: f64| latency.as_secs_f64() <= edge) { count } else { 0 };
                format!("http_request_duration_seconds_bucket{{status=\"{status}\",le=\"{edge}\"}} {within}\n")
            });
            buckets.into_iter().chain([format!("http_request_duration_seconds_count{{status=\"{status}\"}} {count}\n")])
        });
        lines.collect()
    }
}

/// Serves until `stop`, and then finishes the requests that it has.
pub async fn serve(listener: TcpListener, environment: Environment, stop: impl Future<Output = ()>) {
    let (closing, closed) = watch::channel(());
    let (counts, fails_from) = (Arc::<Counts>::default(), Instant::now() + environment.time("HEALTHY_FOR"));
    let (mut stop, mut connections) = (pin!(stop), JoinSet::new());
    loop {
        let stream = tokio::select! {
            Ok((stream, _)) = listener.accept() => stream,
            Some(_) = connections.join_next() => continue,
            () = &mut stop => break,
        };
        let (environment, mut closed, counts) = (environment.clone(), closed.clone(), counts.clone());
        connections.spawn(async move {
            let builder = auto::Builder::new(TokioExecutor::new());
            let mut connection = pin!(builder.serve_connection(
                TokioIo::new(stream),
                service_fn(|request| answer(request, environment.clone(), counts.clone(), fails_from))
            ));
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

async fn answer(
    request: Request<Incoming>,
    environment: Environment,
    counts: Arc<Counts>,
    fails_from: Instant,
) -> Result<Response<BoxBody<Bytes, Infallible>>, Infallible> {
    if !environment.time("DELAY").is_zero() && request.uri().path() != "/metrics" {
        tokio::time::sleep(environment.time("DELAY")).await;
    }
    let error_rate: u8 =
        environment.text("ERROR_RATE").parse().ok().filter(|_| fails_from <= Instant::now()).unwrap_or(0);
    let errs = fastrand::u8(..100) < error_rate;
    let token = environment.text("TOKEN");
    let is_allowed = token.is_empty()
        || request.headers().get("authorization").is_some_and(|value| *value == format!("Bearer {token}"));
    let (status, body) = match request.uri().path() {
        "/grpc.health.v1.Health/Check" => {
            let trailers = http::HeaderMap::from_iter([(http::HeaderName::from_static("grpc-status"), 0.into())]);
            let frame = Full::from(vec![0, 0, 0, 0, 2, 8, if errs { 2 } else { 1 }]);
            return Ok(Response::new(frame.with_trailers(std::future::ready(Some(Ok(trailers)))).boxed()));
        }
        "/metrics" => (200, format!("app_error_percent {error_rate}\n{}", counts.histogram(environment.time("DELAY")))),
        "/report" if is_allowed => (200, format!(r#"{{"errors": {{"percent": {error_rate}}}}}"#)),
        "/report" => (401, String::new()),
        "/echo" => {
            let (head, body) = request.into_parts();
            let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
            (
                201,
                format!(
                    "{:?} {} {:?} {}",
                    head.version,
                    head.method,
                    head.headers.get("x-probe"),
                    String::from_utf8_lossy(&body)
                ),
            )
        }
        _ => {
            counts.0[usize::from(errs)].fetch_add(1, Ordering::Relaxed);
            (if errs { 500 } else { 200 }, format!("{}\n", environment.text("VERSION")))
        }
    };
    let mut response = Response::new(Full::from(body).boxed());
    *response.status_mut() = hyper::StatusCode::from_u16(status).unwrap_or_default();
    Ok(response)
}

async fn log(environment: Environment) {
    let fails_from = Instant::now() + environment.time("HEALTHY_FOR");
    for count in (0..10_000).take_while(|_| environment.0.contains_key("LOG")) {
        let errors = environment.text("ERROR_LOG").lines().filter(|_| fails_from <= Instant::now());
        environment
            .text("LOG")
            .lines()
            .chain(errors)
            .for_each(|line| println!("{}", line.replace('#', &count.to_string())));
        tokio::time::sleep(Duration::from_millis(300)).await;
    }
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
            _ => {
                let environment = Environment(std::env::vars().collect());
                tokio::spawn(log(environment.clone()));
                serve(TcpListener::bind("0.0.0.0:8080").await?, environment, stop).await
            }
        }
        std::io::Result::Ok(())
    };
    let result =
        tokio::runtime::Builder::new_current_thread().enable_all().build().and_then(|runtime| runtime.block_on(run));
    std::process::exit(result.is_err().into());
}
