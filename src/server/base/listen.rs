//! Accepts connections, within limits, and lets them finish on shutdown.

use std::{pin::pin, sync::Arc, time::Duration};

use axum::{
    Router,
    http::{HeaderValue, header},
};
use hyper::service::{Service, service_fn};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
    time::timeout,
};
use tokio_rustls::TlsAcceptor;

use crate::certs::{Serving, provider};

const MOST_CONNECTIONS: usize = 512;
const HANDSHAKE: Duration = Duration::from_secs(5);
/// Longer than the API server keeps an idle connection, so that it never sends into one that we are closing.
const IDLE: Duration = Duration::from_secs(120);
const LARGEST_HEAD: usize = 32 * 1024;
const LAST_REQUESTS: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Serving,
    /// Still answering, while the Service takes this replica out.
    Draining,
    Closing,
}

pub fn tls(serving: Arc<Serving>) -> Result<TlsAcceptor, rustls::Error> {
    let builder =
        rustls::ServerConfig::builder_with_provider(Arc::new(provider())).with_safe_default_protocol_versions()?;
    Ok(Arc::new(builder.with_no_client_auth().with_cert_resolver(serving)).into())
}

/// Returns after the stage `Closing`.
pub async fn serve(listener: TcpListener, tls: Option<TlsAcceptor>, router: Router, mut stage: watch::Receiver<Stage>) {
    let mut connections = JoinSet::new();
    let for_connections = stage.clone();
    loop {
        tokio::select! {
            accepted = listener.accept(), if connections.len() < MOST_CONNECTIONS => match accepted {
                Ok((stream, _)) => drop(connections.spawn(connect(stream, tls.clone(), router.clone(), for_connections.clone()))),
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            },
            Some(_) = connections.join_next() => {}
            () = reached(&mut stage, Stage::Closing) => break,
        }
    }
    drop(listener);
    if timeout(LAST_REQUESTS, async { while connections.join_next().await.is_some() {} }).await.is_err() {
        tracing::debug!("closed connections that were still busy");
    }
}

pub async fn reached(stage: &mut watch::Receiver<Stage>, wanted: Stage) {
    drop(stage.wait_for(|stage| *stage >= wanted).await);
}

async fn connect(stream: TcpStream, tls: Option<TlsAcceptor>, router: Router, stage: watch::Receiver<Stage>) {
    if stream.set_nodelay(true).is_err() {
        return;
    }
    match tls {
        None => converse(stream, router, stage).await,
        Some(tls) => match timeout(HANDSHAKE, tls.accept(stream)).await {
            Ok(Ok(stream)) => converse(stream, router, stage).await,
            Ok(Err(error)) => tracing::debug!(%error, "TLS handshake failed"),
            Err(_) => tracing::debug!("TLS handshake timed out"),
        },
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    mut stage: watch::Receiver<Stage>,
) {
    let (router, current) = (TowerToHyperService::new(router), stage.clone());
    let service = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
        // So that a request that waits can answer before the process ends.
        request.extensions_mut().insert(current.clone());
        let (answer, is_leaving) = (router.call(request), *current.borrow() != Stage::Serving);
        async move {
            let mut response = answer.await?;
            if is_leaving {
                response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, std::convert::Infallible>(response)
        }
    });
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(IDLE).max_header_size(LARGEST_HEAD);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    let ended = tokio::select! {
        ended = connection.as_mut() => ended,
        () = reached(&mut stage, Stage::Closing) => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    if let Err(error) = ended {
        tracing::debug!(%error, "connection ended");
    }
}
