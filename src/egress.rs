//! Calls that plans ask for. This is the only HTTP client besides the Kubernetes one.
//!
//! It connects to an address that [`guard`] has approved, follows no redirect, and caps size and time.

pub mod credentials;
pub mod guard;

use std::{
    net::SocketAddr,
    sync::{Arc, LazyLock},
};

use http::{HeaderMap, Request, StatusCode, header::HOST};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{
    body::Bytes,
    client::conn::{http1, http2},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, ServerName, pem::PemObject},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_rustls::TlsConnector;

const LARGEST_REPLY: usize = 1 << 20;

/// Why a call failed, in words that are safe to show in a revision's status.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Failure(pub String);

pub fn failure(cause: impl ToString) -> Failure {
    Failure(cause.to_string())
}

pub struct Reply {
    pub status: StatusCode,
    /// With the trailers.
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub enum Transport<'a> {
    Http1,
    Http2,
    /// HTTP/1.1, trusting these CAs, or the system's if there are none.
    Tls(Option<&'a str>),
}

/// Sends one request, whose URI is absolute, on a connection of its own. The caller sets the deadline.
pub async fn exchange(
    address: SocketAddr,
    transport: Transport<'_>,
    request: Request<Full<Bytes>>,
) -> Result<Reply, Failure> {
    let stream = TcpStream::connect(address).await.map_err(|error| failure(format!("cannot connect: {error}")))?;
    stream.set_nodelay(true).map_err(failure)?;
    match transport {
        Transport::Http1 => over_http1(stream, request).await,
        Transport::Http2 => {
            let (mut sender, connection) =
                http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await.map_err(failure)?;
            receive(sender.send_request(request), connection).await
        }
        Transport::Tls(authorities) => {
            let host = request.uri().host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
            let stream = connector(authorities)?.connect(ServerName::try_from(host).map_err(failure)?, stream).await;
            over_http1(stream.map_err(|error| failure(format!("TLS failed: {error}")))?, request).await
        }
    }
}

async fn over_http1(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    mut request: Request<Full<Bytes>>,
) -> Result<Reply, Failure> {
    let uri = request.uri().clone();
    let host = uri.authority().map_or("", |authority| authority.as_str()).parse().map_err(failure)?;
    request.headers_mut().entry(HOST).or_insert(host);
    *request.uri_mut() = uri.path_and_query().map_or("/", |path| path.as_str()).parse().map_err(failure)?;
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(failure)?;
    receive(sender.send_request(request), connection).await
}

async fn receive(
    response: impl Future<Output = hyper::Result<http::Response<hyper::body::Incoming>>>,
    connection: impl Future,
) -> Result<Reply, Failure> {
    let read = async {
        let (mut head, body) = response.await.map_err(failure)?.into_parts();
        let body = Limited::new(body, LARGEST_REPLY).collect().await;
        let body =
            body.map_err(|_| failure(format!("the reply is cut short, or larger than {} KiB", LARGEST_REPLY / 1024)))?;
        head.headers.extend(body.trailers().cloned().unwrap_or_default());
        Ok(Reply { status: head.status, headers: head.headers, body: body.to_bytes() })
    };
    let drive = async {
        connection.await;
        std::future::pending().await
    };
    tokio::select! {
        reply = read => reply,
        never = drive => never,
    }
}

fn trust<'a>(certificates: impl IntoIterator<Item = CertificateDer<'a>>) -> Arc<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    Arc::new(roots)
}

fn connector(authorities: Option<&str>) -> Result<TlsConnector, Failure> {
    static PUBLIC: LazyLock<Arc<RootCertStore>> =
        LazyLock::new(|| trust(rustls_native_certs::load_native_certs().certs));
    let roots = authorities
        .map_or_else(|| PUBLIC.clone(), |pem| trust(CertificateDer::pem_slice_iter(pem.as_bytes()).flatten()));
    let provider = rustls::crypto::CryptoProvider::get_default().ok_or_else(|| failure("TLS is not set up"))?;
    let builder =
        ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions().map_err(failure)?;
    Ok(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()).into())
}
