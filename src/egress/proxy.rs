//! An HTTP proxy, through which calls are tunnelled with CONNECT.

use std::net::IpAddr;

use http::{
    HeaderValue, Request, StatusCode, Uri,
    header::{HOST, PROXY_AUTHORIZATION, USER_AGENT},
};
use http_body_util::Empty;
use hyper::{body::Bytes, client::conn::http1, upgrade::Upgraded};
use hyper_util::{client::proxy::matcher::Matcher, rt::TokioIo};
use ipnet::IpNet;
use tokio::net::TcpStream;

use super::{AGENT, Failure, failure, guard::host_and_port, while_driving};

/// No proxy outside of the cluster could resolve these.
const CLUSTER_NAMES: &str = ".svc,.cluster.local";

#[derive(Clone)]
pub(crate) struct Proxy {
    address: (String, u16),
    authorization: Option<HeaderValue>,
    exempt: String,
}

impl Proxy {
    /// `exempt` has the entries of a `NO_PROXY`. The error does not quote the URL, which can hold a password.
    pub fn new(url: &str, exempt: &[String]) -> Result<Self, &'static str> {
        let parsed = Matcher::builder().all(url.trim()).build().intercept(&Uri::from_static("https://any"));
        let parsed = parsed
            .filter(|it| it.uri().scheme_str() == Some("http"))
            .ok_or("write it as http://HOST:PORT or http://USER:PASSWORD@HOST:PORT")?;
        Ok(Self {
            address: host_and_port(parsed.uri()),
            authorization: parsed.basic_auth().cloned(),
            exempt: format!("{CLUSTER_NAMES},{}", exempt.join(",")),
        })
    }

    pub(super) fn carries(&self, url: &Uri) -> bool {
        url.scheme_str() == Some("https") && !is_exempt(&self.exempt, url)
    }

    /// `target` is a host or an address, with a port.
    pub(super) async fn tunnel(&self, target: &str) -> Result<TokioIo<Upgraded>, Failure> {
        let broken = |error: hyper::Error| failure(format!("the egress proxy gave no tunnel: {error}"));
        let stream = TcpStream::connect((self.address.0.as_str(), self.address.1)).await;
        let stream = stream.map_err(|error| failure(format!("cannot connect to the egress proxy: {error}")))?;
        stream.set_nodelay(true).map_err(failure)?;
        let request = Request::connect(target).header(HOST, target).header(USER_AGENT, AGENT);
        let mut request = request.body(Empty::<Bytes>::new()).map_err(failure)?;
        request.headers_mut().extend(self.authorization.clone().map(|value| (PROXY_AUTHORIZATION, value)));
        let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(broken)?;
        let open = async {
            let response = sender.send_request(request).await.map_err(broken)?;
            let remedy = match response.status() {
                status if status.is_success() => return hyper::upgrade::on(response).await.map_err(broken),
                StatusCode::PROXY_AUTHENTICATION_REQUIRED => "correct the user and the password in its URL",
                _ => "allow that there, or add the host to the chart's egress.noProxy",
            };
            Err(failure(format!("the egress proxy answered {} for {target}; {remedy}", response.status())))
        };
        while_driving(connection.with_upgrades(), open).await.map(TokioIo::new)
    }
}

/// Whether `url` is called directly under this `NO_PROXY`, by the rules of kubectl and every other Go program.
pub(crate) fn is_exempt(list: &str, url: &Uri) -> bool {
    let (host, port) = host_and_port(url);
    let address = host.parse::<IpAddr>().ok();
    let names = |entry: &str| {
        if let Ok(range) = entry.parse::<IpNet>().or_else(|_| entry.parse::<IpAddr>().map(IpNet::from)) {
            return address.is_some_and(|address| range.contains(&address));
        }
        let name = entry.strip_suffix(&format!(":{port}")).unwrap_or(entry).trim_matches(['[', ']']);
        let domain = name.trim_start_matches(['*', '.']);
        let is_below = host.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'));
        name == "*" || name == host || (is_below && address.is_none() && !domain.is_empty())
    };
    host == "localhost"
        || address.is_some_and(|address| address.is_loopback())
        || list.to_lowercase().split(',').map(str::trim).any(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (list, host, is_direct) in [
            ("", "api.corp.test", false),
            ("", "127.0.0.1:6443", true),
            ("", "[::1]:6443", true),
            ("", "localhost", true),
            ("corp.test", "corp.test", true),
            (",<local>, Corp.test,", "API.corp.test", true),
            ("corp.test", "mycorp.test", false),
            (".corp.test", "api.corp.test", true),
            (".corp.test", "corp.test", false),
            ("*.corp.test:443", "api.corp.test", true),
            ("corp.test:8443", "api.corp.test", false),
            ("other.test,*", "192.0.2.1", true),
            ("192.0.2.0/24", "192.0.2.1:6443", true),
            ("192.0.2.1:6443", "192.0.2.1:6443", true),
            ("2.1", "192.0.2.1", false),
            ("2001:db8::/32", "[2001:db8::1]", true),
        ] {
            assert_eq!(is_exempt(list, &format!("https://{host}").parse().unwrap()), is_direct, "{list} {host}");
        }
    }

    #[test]
    fn only_https_to_the_outside_is_carried() {
        let proxy = Proxy::new("proxy.test:3128", &["near.test".into()]).unwrap();
        let urls = ["https://far.test", "http://far.test", "https://near.test", "https://thanos.monitoring.svc"];
        assert_eq!(urls.map(|url| proxy.carries(&url.parse().unwrap())), [true, false, false, false]);
        assert!(["socks5://proxy.test", "http://a b", ""].iter().all(|url| Proxy::new(url, &[]).is_err()));
    }
}
