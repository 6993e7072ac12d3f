//! Calls that plans ask for, and those to the issuers of tokens. This is the only HTTP client besides the Kubernetes one.
//!
//! For a plan it connects to an address that [`guard`] has approved. It follows no redirect, and caps size and time.

pub mod credentials;
pub mod guard;
pub(crate) mod issuer;
pub(crate) mod outlet;
pub(crate) mod proxy;
pub(crate) mod sign_in;
mod sigv4;
mod tls;

use std::{error::Error, net::SocketAddr};

use http::{
    HeaderMap, HeaderValue, Request, StatusCode,
    header::{HOST, USER_AGENT},
};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{
    body::Bytes,
    client::conn::{http1, http2},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::ServerName;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};

use self::tls::Tls;

const LARGEST_REPLY: usize = 1 << 20;
/// Firewalls such as Amazon's refuse a request that names no agent.
const AGENT: HeaderValue = HeaderValue::from_static(concat!("rollgate/", env!("CARGO_PKG_VERSION")));

/// Why a call failed, in words that are safe to show in a revision's status.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Failure(pub String);

impl Failure {
    fn too_large() -> Self {
        failure(format!("the reply is cut short, or larger than {} KiB", LARGEST_REPLY / 1024))
    }

    pub(crate) fn is_too_large(&self) -> bool {
        self.0 == Self::too_large().0
    }
}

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
    mut request: Request<Full<Bytes>>,
) -> Result<Reply, Failure> {
    let stream = connect(address).await?;
    match transport {
        Transport::Http1 => over_http1(stream, request).await,
        Transport::Http2 => {
            request.headers_mut().entry(USER_AGENT).or_insert(AGENT);
            let (mut sender, connection) =
                http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await.map_err(failure)?;
            while_driving(connection, receive(sender.send_request(request))).await
        }
        Transport::Tls(authorities) => over_tls(stream, Tls { authorities, ..Tls::default() }, request).await,
    }
}

async fn connect(address: SocketAddr) -> Result<TcpStream, Failure> {
    let stream = TcpStream::connect(address).await;
    let stream = stream.map_err(|error| failure(format!("cannot connect: {error}, on port {}", address.port())))?;
    stream.set_nodelay(true).map_err(failure)?;
    Ok(stream)
}

async fn over_tls(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    tls: Tls<'_>,
    request: Request<Full<Bytes>>,
) -> Result<Reply, Failure> {
    let host = request.uri().host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
    let stream = tls.connector()?.connect(ServerName::try_from(host).map_err(failure)?, stream).await;
    over_http1(stream.map_err(|error| failure(format!("TLS failed: {}", explained(&error))))?, request).await
}

async fn over_http1(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    mut request: Request<Full<Bytes>>,
) -> Result<Reply, Failure> {
    let uri = request.uri().clone();
    let host = uri.authority().map_or("", |authority| authority.as_str()).parse().map_err(failure)?;
    request.headers_mut().entry(HOST).or_insert(host);
    request.headers_mut().entry(USER_AGENT).or_insert(AGENT);
    *request.uri_mut() = uri.path_and_query().map_or("/", |path| path.as_str()).parse().map_err(failure)?;
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(failure)?;
    while_driving(connection, receive(sender.send_request(request))).await
}

async fn receive(
    response: impl Future<Output = hyper::Result<http::Response<hyper::body::Incoming>>>,
) -> Result<Reply, Failure> {
    let (mut head, body) = response.await.map_err(|error| failure(explained(&error)))?.into_parts();
    let body = Limited::new(body, LARGEST_REPLY).collect().await;
    let body = body.map_err(|_| Failure::too_large())?;
    head.headers.extend(body.trailers().cloned().unwrap_or_default());
    Ok(Reply { status: head.status, headers: head.headers, body: body.to_bytes() })
}

async fn while_driving<T>(connection: impl Future, work: impl Future<Output = T>) -> T {
    let drive = async {
        connection.await;
        std::future::pending().await
    };
    tokio::select! {
        result = work => result,
        never = drive => never,
    }
}

/// Under TLS 1.3 a server refuses a client only after the handshake, and hyper calls that a "connection error".
fn explained(error: &(dyn Error + 'static)) -> String {
    let cause = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string();
    if ["alert: CertificateRequired", "alert: BadCertificate", "alert: UnknownCA"].iter().any(|it| cause.contains(it)) {
        return format!("{cause}; give the Secret a tls.crt and tls.key that the server accepts");
    }
    cause
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
