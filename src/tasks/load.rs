//! Sends requests at a steady rate, and tells whether each was answered as expected.

use std::{
    net::SocketAddr,
    time::{Duration, Instant},
};

use futures::{Stream, StreamExt, stream};
use http::Request;
use http_body_util::Full;

use crate::{
    egress::{self, Failure, Reply, Transport, failure},
    model::source::{Probe, Protocol},
};

const MOST_IN_FLIGHT: usize = 32;
/// A gRPC frame with an empty message, which asks after the whole server, and one with the status SERVING.
const HEALTH_REQUEST: [u8; 5] = [0; 5];
const SERVING: [u8; 7] = [0, 0, 0, 0, 2, 8, 1];

#[derive(Clone)]
pub struct Target {
    pub address: SocketAddr,
    /// The name in the request's URL, unless a header sets it.
    pub authority: String,
    pub is_tls: bool,
}

pub struct Sample {
    pub latency: Duration,
    pub result: Result<(), Failure>,
}

/// Spreads `count` requests over `length`, and over the targets in turn.
pub fn generate(probe: &Probe, targets: Vec<Target>, count: u32, length: Duration) -> impl Stream<Item = Sample> {
    let (began, timeout) = (tokio::time::Instant::now(), probe.patience().duration());
    let due = stream::iter((1..=count).zip(targets.into_iter().cycle())).then(move |(number, target)| async move {
        tokio::time::sleep_until(began + length / count * number).await;
        target
    });
    // Slow pods get fewer requests, and never a longer measurement.
    let due = due.take_while(move |_| std::future::ready(began.elapsed() < length + timeout));
    due.map(move |target| timed(target, probe, timeout)).buffer_unordered(MOST_IN_FLIGHT)
}

async fn timed(target: Target, probe: &Probe, timeout: Duration) -> Sample {
    let began = Instant::now();
    let result = tokio::time::timeout(timeout, send(&target, probe)).await;
    Sample {
        latency: began.elapsed(),
        result: result.unwrap_or_else(|_| Err(failure(format!("no answer within {timeout:?}")))),
    }
}

async fn send(target: &Target, probe: &Probe) -> Result<(), Failure> {
    let protocol = probe.protocol.unwrap_or(Protocol::Http1);
    let (hosts, headers): (Vec<_>, Vec<_>) =
        probe.headers.iter().partition(|(name, _)| name.eq_ignore_ascii_case("host"));
    let authority = hosts.first().map_or(&target.authority, |(_, host)| host);
    let request = headers.into_iter().fold(Request::builder(), |request, (name, value)| request.header(name, value));
    let request = if protocol == Protocol::Grpc {
        let call = request.method("POST").uri(format!("http://{authority}/grpc.health.v1.Health/Check"));
        call.header("content-type", "application/grpc").header("te", "trailers").body(Full::from(&HEALTH_REQUEST[..]))
    } else {
        let uri = format!("http://{authority}{}", probe.path.as_deref().unwrap_or("/"));
        request
            .method(probe.method.as_deref().unwrap_or("GET"))
            .uri(uri)
            .body(probe.body.clone().unwrap_or_default().into())
    };
    let transport = match protocol {
        _ if target.is_tls => Transport::Tls(None),
        Protocol::Http1 => Transport::Http1,
        Protocol::Http2 | Protocol::Grpc => Transport::Http2,
    };
    let reply = egress::exchange(target.address, transport, request.map_err(failure)?).await?;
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
