//! Finds the cluster, and the proxy before it, as kubectl does.
//!
//! kube's own choice differs. It sends even loopback to the proxy, takes `example.com` in `NO_PROXY` for that one host,
//! lets `NO_PROXY` overrule a kubeconfig's `proxy-url`, and knows no proxy without a scheme.

use std::{env, net::IpAddr, os::unix::process::CommandExt, path::PathBuf, process::Command};

use anyhow::{Context, Result, anyhow};
use http::Uri;
use ipnet::IpNet;
use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};

use crate::egress::proxy::is_exempt;

const PROXY_FORM: &str = "the proxy in HTTPS_PROXY, HTTP_PROXY or the kubeconfig's proxy-url is not usable; \
                          write it as http://HOST:PORT, https://HOST:PORT or socks5://HOST:PORT";

pub async fn load(path: Option<PathBuf>, context: Option<String>) -> Result<Config> {
    let is_inferred = path.is_none() && context.is_none();
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    let file =
        match path {
            Some(path) => Ok(Kubeconfig::read_from(&path)
                .with_context(|| format!("cannot read the kubeconfig {}", path.display()))?),
            None => Kubeconfig::read(),
        };
    let own_proxy = file.as_ref().ok().and_then(|file| proxy_url(file, options.context.as_ref()));
    let mut config = match async { Config::from_custom_kubeconfig(file?, &options).await }.await {
        Ok(mut config) => {
            config.proxy_url = choose(own_proxy, &config.cluster_url, variable)?;
            config
        }
        Err(KubeconfigError::ParseProxyUrl(_)) => return Err(anyhow!(PROXY_FORM)),
        Err(KubeconfigError::ParseNoProxy(_)) => return Err(restart_with_tidy_no_proxy()),
        // A pod reaches its own API server directly, whatever proxy has been injected into it.
        Err(_) if is_inferred => {
            Config::incluster().map_err(|_| anyhow!("no usable kubeconfig; set KUBECONFIG, or pass --kubeconfig"))?
        }
        Err(error) => return Err(error.into()),
    };
    if is_inferred {
        config.apply_debug_overrides();
    }
    Ok(config)
}

fn variable(name: &str) -> Option<String> {
    [name.to_owned(), name.to_lowercase()].iter().filter_map(|name| env::var(name).ok()).find(|it| !it.is_empty())
}

fn proxy_url(file: &Kubeconfig, context: Option<&String>) -> Option<String> {
    let name = context.or(file.current_context.as_ref())?;
    let context = file.contexts.iter().find(|it| it.name == *name)?.context.as_ref()?;
    let cluster = file.clusters.iter().find(|it| it.name == context.cluster)?.cluster.as_ref()?;
    cluster.proxy_url.clone().filter(|url| !url.is_empty())
}

fn choose(own: Option<String>, server: &Uri, variable: impl Fn(&str) -> Option<String>) -> Result<Option<Uri>> {
    let ambient = variable(if server.scheme_str() == Some("http") { "HTTP_PROXY" } else { "HTTPS_PROXY" });
    let ambient = ambient.filter(|_| !is_exempt(&variable("NO_PROXY").unwrap_or_default(), server));
    let Some(url) = own.or(ambient) else { return Ok(None) };
    let url = if url.contains("://") { url } else { format!("http://{url}") };
    let is_known = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https" | "socks5" | "socks5h"));
    // kube's error would quote the password.
    url.parse().ok().filter(is_known).map(Some).context(PROXY_FORM)
}

/// kube loads no kubeconfig while `NO_PROXY` has an entry that it cannot parse, as after a stray comma, and reads that
/// variable itself. A process cannot safely change its own environment, so it starts again. Returns only on failure.
fn restart_with_tidy_no_proxy() -> anyhow::Error {
    let list = variable("NO_PROXY").unwrap_or_default();
    let tidy = tidy(&list);
    let remedy = "cannot read NO_PROXY; list only hosts, addresses and CIDRs, with one comma between them";
    match env::current_exe() {
        Ok(program) if tidy != list => {
            let mut command = Command::new(program);
            anyhow!(command.args(env::args_os().skip(1)).env("NO_PROXY", &tidy).env("no_proxy", &tidy).exec())
                .context(remedy)
        }
        _ => anyhow!(remedy),
    }
}

/// Leaves out only what could match no server.
fn tidy(list: &str) -> String {
    let entries: Vec<&str> = list.split(',').map(str::trim).collect();
    let is_sound = |it: &&str| {
        it.parse::<IpNet>().is_ok()
            || it.parse::<IpAddr>().is_ok()
            || it.parse::<Uri>().is_ok_and(|it| it.host().is_some())
    };
    if entries.contains(&"*") { "*".into() } else { entries.into_iter().filter(is_sound).collect::<Vec<_>>().join(",") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_proxy_is_the_one_that_kubectl_would_take() {
        let variable = |name: &str| match name {
            "HTTPS_PROXY" => Some("ambient.test:3128".to_owned()),
            "NO_PROXY" => Some("corp.test".to_owned()),
            _ => None,
        };
        for (own, server, proxy) in [
            (None, "https://api.test", Some("http://ambient.test:3128/")),
            (None, "https://api.corp.test", None),
            (None, "https://127.0.0.1:6443", None),
            (None, "http://api.test", None),
            (Some("socks5://own.test:1080"), "https://api.corp.test", Some("socks5://own.test:1080/")),
        ] {
            let chosen = choose(own.map(Into::into), &server.parse().unwrap(), variable).unwrap();
            assert_eq!(chosen.map(|url| url.to_string()).as_deref(), proxy, "{server}");
        }
    }

    #[test]
    fn tidying_keeps_every_entry_that_can_match() {
        assert_eq!(tidy(",a.test, <local>,,*.b.test:443,10.0.0.0/8,::1,"), "a.test,*.b.test:443,10.0.0.0/8,::1");
        assert_eq!(tidy("a.test,*"), "*");
    }
}
