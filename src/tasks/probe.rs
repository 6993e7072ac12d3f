//! Sends requests to the canary's pods at a steady rate, for one interval.

use std::{
    net::SocketAddr,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use http::Request;
use http_body_util::Full;
use serde_json::Value;

use crate::{
    cluster::Cluster,
    egress::{self, Failure, Reply, Transport, failure},
    engine::{Query, Reading},
    model::{
        analysis::{Probe, Protocol},
        json::Json,
        kind::Kind,
        marks::POD_HASH,
        selector::Selector,
        span::Span,
    },
};

const MOST_REQUESTS: u32 = 20_000;
const MOST_IN_FLIGHT: usize = 32;
/// A gRPC frame with an empty message, which asks after the whole server, and one with the status SERVING.
const HEALTH_REQUEST: [u8; 5] = [0; 5];
const SERVING: [u8; 7] = [0, 0, 0, 0, 2, 8, 1];

pub async fn run(
    cluster: &Cluster,
    namespace: &str,
    probe: &Probe,
    pod_hash: &str,
    interval: Span,
) -> Result<Reading, Failure> {
    let pods = cluster
        .query(namespace, &Query::labelled(Kind::Pod, Selector::label(POD_HASH, pod_hash)))
        .await
        .map_err(failure)?;
    let is_ready = |pod: &&Value| {
        pod["metadata"]["deletionTimestamp"].is_null()
            && pod["status"]["conditions"].items().iter().any(|it| it["type"] == "Ready" && it["status"] == "True")
    };
    let targets =
        pods["items"].items().iter().filter(is_ready).map(|pod| address(pod, probe)).collect::<Result<Vec<_>, _>>()?;
    let (began, length) = (tokio::time::Instant::now(), interval.duration());
    let count = u32::try_from(length.as_secs())
        .unwrap_or(u32::MAX)
        .saturating_mul(probe.rate.unwrap_or(10))
        .clamp(1, MOST_REQUESTS);
    let timeout = probe.timeout.unwrap_or(Span::seconds(2)).duration();
    let turns: Vec<(u32, SocketAddr)> = (1..=count).zip(targets.iter().copied().cycle()).collect();
    let due = stream::iter(turns).then(|(number, target)| async move {
        tokio::time::sleep_until(began + length / count * number).await;
        target
    });
    // Slow pods get fewer requests, and never a longer measurement.
    let due = due.take_while(|_| std::future::ready(began.elapsed() < length + timeout));
    let results: Vec<(Duration, Result<(), Failure>)> =
        due.map(|target| timed(target, probe, timeout)).buffer_unordered(MOST_IN_FLIGHT).collect().await;
    let mut latencies: Vec<Duration> = results.iter().map(|(latency, _)| *latency).collect();
    latencies.sort();
    let p99 = latencies
        .get((latencies.len() * 99).div_ceil(100).saturating_sub(1))
        .ok_or_else(|| failure("the canary has no ready pod"))?;
    let failures: Vec<&Failure> = results.iter().filter_map(|(_, result)| result.as_ref().err()).collect();
    Ok(Reading::Requests {
        sent: u32::try_from(results.len()).unwrap_or(MOST_REQUESTS),
        failed: u32::try_from(failures.len()).unwrap_or(MOST_REQUESTS),
        p99: Span::millis(u64::try_from(p99.as_micros().div_ceil(1000)).unwrap_or(u64::MAX)),
        first_failure: failures.first().map(ToString::to_string).unwrap_or_default(),
    })
}

fn address(pod: &Value, probe: &Probe) -> Result<SocketAddr, Failure> {
    let declared = pod["spec"]["containers"].items().iter().flat_map(|container| container["ports"].items()).next();
    let port =
        probe.port.or(declared.map(|port| port["containerPort"].count())).and_then(|port| u16::try_from(port).ok());
    let port = port.ok_or_else(|| failure("the pods declare no port; set probe.port"))?;
    Ok(SocketAddr::new(pod["status"]["podIP"].text().parse().map_err(|_| failure("a ready pod has no address"))?, port))
}

async fn timed(target: SocketAddr, probe: &Probe, timeout: Duration) -> (Duration, Result<(), Failure>) {
    let began = Instant::now();
    let result = tokio::time::timeout(timeout, send(target, probe)).await;
    (began.elapsed(), result.unwrap_or_else(|_| Err(failure(format!("no answer within {timeout:?}")))))
}

async fn send(target: SocketAddr, probe: &Probe) -> Result<(), Failure> {
    let protocol = probe.protocol.unwrap_or(Protocol::Http1);
    let request = probe.headers.iter().fold(Request::builder(), |request, (name, value)| request.header(name, value));
    let request = if protocol == Protocol::Grpc {
        let call = request.method("POST").uri(format!("http://{target}/grpc.health.v1.Health/Check"));
        call.header("content-type", "application/grpc").header("te", "trailers").body(Full::from(&HEALTH_REQUEST[..]))
    } else {
        let uri = format!("http://{target}{}", probe.path.as_deref().unwrap_or("/"));
        request
            .method(probe.method.as_deref().unwrap_or("GET"))
            .uri(uri)
            .body(probe.body.clone().unwrap_or_default().into())
    };
    let transport = if protocol == Protocol::Http1 { Transport::Http1 } else { Transport::Http2 };
    let reply = egress::exchange(target, transport, request.map_err(failure)?).await?;
    if protocol == Protocol::Grpc { check_health(&reply) } else { check_response(&reply, probe) }
}

fn check_health(reply: &Reply) -> Result<(), Failure> {
    match reply.headers.get("grpc-status").and_then(|status| status.to_str().ok()?.parse::<u8>().ok()) {
        Some(0) if reply.body == SERVING[..] => Ok(()),
        Some(0) => Err(failure("a health status other than SERVING")),
        Some(status) => Err(failure(format!("gRPC status {status}"))),
        None => Err(failure("a reply that is not gRPC")),
    }
}

fn check_response(reply: &Reply, probe: &Probe) -> Result<(), Failure> {
    let status = u32::from(reply.status.as_u16());
    let is_expected = if probe.expect_status.is_empty() {
        (200..400).contains(&status)
    } else {
        probe.expect_status.contains(&status)
    };
    match &probe.expect_text {
        _ if !is_expected => Err(failure(format!("status {status}"))),
        Some(text) if !String::from_utf8_lossy(&reply.body).contains(text) => {
            Err(failure("a body without the expected text"))
        }
        _ => Ok(()),
    }
}
