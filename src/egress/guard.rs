//! Where a plan may call: Services of its own namespace, and what the installer has allowed.

use std::{
    net::{IpAddr, SocketAddr},
    str::FromStr,
};

use http::Uri;
use ipnet::IpNet;

use super::{Failure, failure};
use crate::{
    cluster::{Cluster, Place},
    effects::Query,
    model::{json::Json, kind::Kind, names, selector::Selector},
    traffic::endpoints::SERVICE_NAME,
};

#[derive(Clone, Debug)]
pub enum Allowed {
    /// A name, or `*.` and a suffix.
    Host(String),
    Range(IpNet),
}

impl FromStr for Allowed {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)) {
            Ok(range) => Ok(Self::Range(range)),
            Err(_) if names::is_object_name(text.strip_prefix("*.").unwrap_or(text)) => Ok(Self::Host(text.to_owned())),
            Err(_) => Err("give a host name, *.SUFFIX, an address or a CIDR, with no scheme or port"),
        }
    }
}

impl Allowed {
    pub(super) fn names(&self, host: &str) -> bool {
        matches!(self, Self::Host(name) if name == host || (name.starts_with('*') && host.ends_with(&name[1..])))
    }
}

/// Addresses that reach Rollgate's own pod or a cloud's metadata service.
pub(super) fn is_sensitive(address: IpAddr) -> bool {
    let is_special = match address {
        IpAddr::V4(address) => {
            address.is_link_local() || address.octets()[0] == 0 || address.octets() == [100, 100, 100, 200]
        }
        IpAddr::V6(address) => address.is_unicast_link_local() || address.segments()[..2] == [0xfd00, 0xec2],
    };
    is_special || address.is_loopback() || address.is_unspecified() || address.is_multicast()
}

/// A sensitive address is allowed only by a range that is itself sensitive, never by a name or by `0.0.0.0/0`.
fn permits(allowed: &[Allowed], host: &str, address: IpAddr) -> bool {
    let address = address.to_canonical();
    allowed.iter().any(|entry| match entry {
        Allowed::Host(_) => entry.names(host) && !is_sensitive(address),
        Allowed::Range(range) if is_sensitive(address) => {
            range.contains(&address) && range.prefix_len() >= 8 && is_sensitive(range.network())
        }
        Allowed::Range(range) => range.contains(&address),
    })
}

/// The Service of `namespace` that a host names.
pub(crate) fn own_service<'a>(host: &'a str, namespace: &str) -> Option<&'a str> {
    let (name, rest) = host.split_once('.').unwrap_or((host, namespace));
    let is_own =
        rest.strip_prefix(namespace).is_some_and(|suffix| ["", ".svc", ".svc.cluster.local"].contains(&suffix));
    (is_own && names::is_service_name(name)).then_some(name)
}

pub(crate) fn host_and_port(url: &Uri) -> (String, u16) {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']).to_lowercase();
    (host, url.port_u16().unwrap_or(if url.scheme_str() == Some("https") { 443 } else { 80 }))
}

/// The one address to connect to. With no `namespace`, only what is `allowed` may be called.
pub async fn resolve(
    cluster: &Cluster,
    allowed: &[Allowed],
    namespace: Option<&str>,
    url: &Uri,
) -> Result<SocketAddr, Failure> {
    let (host, port) = host_and_port(url);
    if let Some(namespace) = namespace.filter(|namespace| own_service(&host, namespace).is_some()) {
        return Ok(own_pods(cluster, namespace, url).await?[0]);
    }
    let refused = || {
        failure(format!(
            "{host} may not be called; use a Service of the workload's namespace, or have it added to the chart's egress.allow"
        ))
    };
    // A name that nothing could allow is not even looked up.
    if !allowed.iter().any(|entry| entry.names(&host) || matches!(entry, Allowed::Range(_))) {
        return Err(refused());
    }
    let mut addresses =
        tokio::net::lookup_host((host.as_str(), port)).await.map_err(|_| failure(format!("cannot resolve {host}")))?;
    addresses.find(|address| permits(allowed, &host, address.ip())).ok_or_else(refused)
}

/// What [`resolve`] would say, as far as that can be told without the server's DNS. `false` means that it cannot.
pub(crate) async fn foresee(
    cluster: &Cluster,
    allowed: &[Allowed],
    namespace: Option<&str>,
    url: &Uri,
) -> Result<bool, Failure> {
    let (host, _) = host_and_port(url);
    let is_name = host.parse::<IpAddr>().is_err() && namespace.is_none_or(|it| own_service(&host, it).is_none());
    match () {
        () if is_name && allowed.iter().any(|entry| entry.names(&host)) => Ok(true),
        () if is_name && allowed.iter().any(|entry| matches!(entry, Allowed::Range(_))) => Ok(false),
        () => resolve(cluster, allowed, namespace, url).await.map(|_| true),
    }
}

/// The ready pods, at least one, of the Service that `url` names. Without a selector, its owner could point it anywhere.
pub async fn own_pods(cluster: &Cluster, namespace: &str, url: &Uri) -> Result<Vec<SocketAddr>, Failure> {
    let (host, port) = host_and_port(url);
    let name = own_service(&host, namespace)
        .ok_or_else(|| failure(format!("{host} is not a Service of namespace {namespace}")))?;
    let service = cluster.get(Place::new(Kind::Service, namespace, name)).await.map_err(failure)?;
    let service = service.ok_or_else(|| failure(format!("there is no Service {name} in namespace {namespace}")))?;
    if service["spec"]["selector"].is_null() || service["spec"]["type"] == "ExternalName" {
        return Err(failure(format!("Service {name} does not select pods, so it may not be called")));
    }
    let wanted = service["spec"]["ports"].items().iter().find(|it| it["port"] == port);
    let wanted = wanted.ok_or_else(|| failure(format!("Service {name} has no port {port}")))?["name"].text();
    let mut selector = Selector::label(SERVICE_NAME, name);
    selector
        .match_labels
        .insert("endpointslice.kubernetes.io/managed-by".into(), "endpointslice-controller.k8s.io".into());
    let slices = cluster.query(namespace, &Query::labelled(Kind::EndpointSlice, selector)).await.map_err(failure)?;
    let mut addresses = Vec::new();
    for slice in slices["items"].items() {
        let port = slice["ports"].items().iter().find(|it| it["name"].text() == wanted);
        let Some(port) = port.and_then(|it| u16::try_from(it["port"].count()).ok()) else { continue };
        let ready = slice["endpoints"].items().iter().filter(|it| it["conditions"]["ready"] != false);
        let hosts = ready.filter_map(|it| it["addresses"][0].text().parse().ok()).filter(|host| !is_sensitive(*host));
        addresses.extend(hosts.map(|host| SocketAddr::new(host, port)));
    }
    if addresses.is_empty() { Err(failure(format!("Service {name} has no ready pod"))) } else { Ok(addresses) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_allowed_may_be_called() {
        for (entry, host, address, is_allowed) in [
            ("metrics.test", "metrics.test", "192.0.2.1", true),
            ("metrics.test", "other.metrics.test", "192.0.2.1", false),
            ("*.metrics.test", "a.metrics.test", "192.0.2.1", true),
            ("*.metrics.test", "evilmetrics.test", "192.0.2.1", false),
            ("metrics.test", "metrics.test", "169.254.169.254", false),
            ("metrics.test", "metrics.test", "::ffff:127.0.0.1", false),
            ("metrics.test", "metrics.test", "fd00:ec2::254", false),
            ("192.0.2.0/24", "any.test", "192.0.2.9", true),
            ("192.0.2.0/24", "any.test", "198.51.100.1", false),
            ("0.0.0.0/0", "any.test", "169.254.169.254", false),
            ("::/0", "any.test", "::1", false),
            ("127.0.0.1", "localhost", "127.0.0.1", true),
        ] {
            assert_eq!(
                permits(&[entry.parse().unwrap()], host, address.parse().unwrap()),
                is_allowed,
                "{entry} {host} {address}"
            );
        }
        assert!("http://metrics.test:80".parse::<Allowed>().is_err());
    }

    #[test]
    fn only_the_own_namespace_is_own() {
        for host in ["web", "web.shop", "web.shop.svc", "web.shop.svc.cluster.local"] {
            assert_eq!(own_service(host, "shop"), Some("web"));
        }
        for host in ["web.other", "web.shopping", "web.shop.test", "a.web.shop", "::1"] {
            assert_eq!(own_service(host, "shop"), None, "{host}");
        }
    }
}
