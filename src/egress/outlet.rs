//! The way out for the calls of one plan: past the guard, and then directly or through the proxy.

use std::net::SocketAddr;

use http::{Request, Uri};

use super::{
    Failure, Reply, connect,
    guard::{self, Allowed},
    over_http1, over_tls,
    proxy::Proxy,
    tls::Tls,
};
use crate::cluster::Cluster;

#[derive(Clone, Copy)]
pub(crate) struct Outlet<'a> {
    pub cluster: &'a Cluster,
    pub allowed: &'a [Allowed],
    pub proxy: Option<&'a Proxy>,
    /// The namespace whose Services may be called too.
    pub services_of: Option<&'a str>,
}

/// Where a call goes that the guard has approved.
pub(crate) struct Way<'a>(Hop<'a>);

enum Hop<'a> {
    Direct(SocketAddr),
    Tunnel(&'a Proxy, String),
}

impl<'a> Outlet<'a> {
    pub async fn way_to(self, url: &Uri) -> Result<Way<'a>, Failure> {
        let (host, port) = guard::host_and_port(url);
        let is_own = self.services_of.is_some_and(|namespace| guard::own_service(&host, namespace).is_some());
        let proxy = self.proxy.filter(|proxy| proxy.carries(url) && !is_own);
        // Proxies filter by name, and behind one there may be no public DNS. Wherever the name leads the proxy, nothing
        // is sent until the other end has shown a certificate for it.
        if let Some(proxy) = proxy.filter(|_| self.allowed.iter().any(|entry| entry.names(&host))) {
            return Ok(Way(Hop::Tunnel(proxy, format!("{host}:{port}"))));
        }
        let address = Box::pin(guard::resolve(self.cluster, self.allowed, self.services_of, url)).await?;
        // To the proxy, such an address would mean its own machine.
        Ok(Way(match proxy.filter(|_| !guard::is_sensitive(address.ip().to_canonical())) {
            Some(proxy) => Hop::Tunnel(proxy, address.to_string()),
            None => Hop::Direct(address),
        }))
    }
}

impl Way<'_> {
    /// The caller sets the deadline.
    pub async fn send(self, tls: Tls<'_>, request: Request<String>) -> Result<Reply, Failure> {
        let (is_tls, request) = (request.uri().scheme_str() == Some("https"), request.map(Into::into));
        // A future that holds a connection is large, and each caller above would multiply it, until the stack overflows.
        match self.0 {
            Hop::Tunnel(proxy, target) => Box::pin(over_tls(proxy.tunnel(&target).await?, tls, request)).await,
            Hop::Direct(address) if is_tls => Box::pin(over_tls(connect(address).await?, tls, request)).await,
            Hop::Direct(address) => Box::pin(over_http1(connect(address).await?, request)).await,
        }
    }
}
