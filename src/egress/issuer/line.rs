//! The way to an issuer. The installer has named it, so it needs no guard, and TLS proves each host that it names.

use std::time::Duration;

use http::{Request, Uri, header::ACCEPT};
use serde_json::Value;
use tokio::net::TcpStream;

use crate::{
    egress::{
        Failure, Reply, failure,
        guard::host_and_port,
        over_tls,
        proxy::Proxy,
        tls::{Tls, check_authorities},
    },
    model::{json::one_line, validate::is_url},
};

const DEADLINE: Duration = Duration::from_secs(10);

/// The form of an issuer's URL and of its CAs.
pub(crate) fn check_issuer(url: &str, authorities: Option<&str>) -> Result<(), &'static str> {
    if !is_url(url) || !url.starts_with("https://") || url.contains(['?', '#']) {
        return Err("give the issuer's URL as its tokens have it in iss, starting with https://");
    }
    authorities.map_or(Ok(()), check_authorities)
}

pub(crate) struct Line {
    pub proxy: Option<Proxy>,
    /// In PEM. With none, the system's CAs are trusted.
    pub authorities: Option<String>,
}

impl Line {
    pub async fn send(&self, request: Request<Vec<u8>>) -> Result<Reply, Failure> {
        let url = request.uri().clone();
        if url.scheme_str() != Some("https") {
            return Err(failure(format!("it names {}, which is not https://", one_line(&url.to_string(), 200))));
        }
        let (host, port) = host_and_port(&url);
        let (tls, request) =
            (Tls { authorities: self.authorities.as_deref(), ..Tls::default() }, request.map(Into::into));
        let exchange = async {
            if let Some(proxy) = self.proxy.as_ref().filter(|proxy| proxy.carries(&url)) {
                let target = format!("{}:{port}", url.host().unwrap_or_default());
                return over_tls(proxy.tunnel(&target).await?, tls, request).await;
            }
            let stream = TcpStream::connect((host.as_str(), port)).await;
            over_tls(stream.map_err(|error| failure(format!("cannot connect to {host}: {error}")))?, tls, request).await
        };
        let reply = tokio::time::timeout(DEADLINE, Box::pin(exchange)).await;
        reply.map_err(|_| failure(format!("{host} gave no answer within {DEADLINE:?}")))?
    }

    pub(super) async fn get(&self, url: &str) -> Result<Value, Failure> {
        let shown = one_line(url, 200);
        let url: Uri = url.parse().map_err(|_| failure(format!("it names {shown:?}, which is no URL")))?;
        let request = Request::get(url).header(ACCEPT, "application/json").body(Vec::new());
        let reply = self.send(request.map_err(failure)?).await?;
        if !reply.status.is_success() {
            return Err(failure(format!("{shown} answered {}", reply.status)));
        }
        serde_json::from_slice(&reply.body).map_err(|_| failure(format!("{shown} did not answer with JSON")))
    }
}
