//! Wires the server together. If any part of it ends early, the process does.

mod apart;
mod hosting;
mod reports;
mod settings;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::Router;
use tokio::{net::TcpListener, sync::watch, task::JoinSet};
use tokio_rustls::TlsAcceptor;

use self::apart::on_own_thread;
pub use self::settings::{Settings, namespace_name};
use crate::{
    certs::{Serving, issue::Policy, mounted::Mounted, secret::SelfIssued},
    cluster::{Cluster, lease::Lease, outage::Outages},
    egress::proxy::Proxy,
    model::{config_scope::ConfigScope, links::Links},
    server::{
        api::{self, issuers::Issuers},
        flagger::{Flagger, Loads},
        health,
        listen::{self, Stage},
        webhook,
    },
    tasks, worker,
};

const CONNECT_ATTEMPTS: u32 = 30;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, std::io::Error),
    #[error("cannot learn Rollgate's own user name: {0}")]
    Identity(crate::cluster::Error),
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] rustls::Error),
    #[error("{0}")]
    Died(String),
}

/// Serves until `stop` completes. `namespace` is Rollgate's own.
pub async fn serve(
    mut cluster: Cluster,
    namespace: String,
    settings: Settings,
    stop: impl Future<Output = ()>,
) -> Result<(), Error> {
    // It is not parsed with the other flags, whose errors quote the value.
    let proxy = settings.egress_proxy.as_deref().map(|url| Proxy::new(url, &settings.egress_no_proxy)).transpose();
    let proxy = proxy.map_err(|remedy| Error::Died(format!("cannot use the egress proxy; {remedy}")))?;
    let issuers = Issuers::new(&settings.token_issuers, proxy.as_ref());
    let issuers = issuers.map_err(|remedy| Error::Died(format!("cannot use the token issuers: {remedy}")))?;
    let dashboard = settings.hosting.clone().dashboard(settings.dashboard_url.clone(), proxy.clone());
    let dashboard = dashboard.map_err(|remedy| Error::Died(format!("cannot host the dashboard: {remedy}")))?;
    cluster.outages = Arc::new(Outages::new(settings.catch_up));
    // Its own namespace is never gated, but the Lease and the certificate are there.
    cluster.exclude(settings.excluded_namespaces.iter().filter(|it| **it != namespace).cloned());
    let mut stop = std::pin::pin!(stop);
    let own_username = tokio::select! {
        username = own_username(&cluster) => username?,
        () = &mut stop => return Ok(()),
    };
    let (stage, staged) = watch::channel(Stage::Serving);
    let serving = Arc::new(Serving::default());
    let tls = listen::tls(serving.clone())?;
    let config_scope = ConfigScope(settings.config_map_namespaces.clone());
    let ports: [(SocketAddr, _, Router); 2] = [
        (
            settings.webhook_address,
            Some(tls.clone()),
            webhook::scoped_router(
                cluster.clone(),
                own_username,
                &settings.routers,
                Some(config_scope),
                settings.dashboard_url.clone().map(Links),
            ),
        ),
        (settings.health_address, None, health::router(serving.clone(), cluster.metrics.clone(), staged.clone())),
    ];
    let api = Api::bind(&cluster, &namespace, &settings).await?;
    let mut tasks = JoinSet::new();
    for (address, tls, router) in ports {
        let listening = listen::serve(bind(address).await?, tls, router, staged.clone());
        tasks.spawn(async move { (listening.await, format!("the listener on {address} ended")).1 });
    }
    tasks.spawn(on_own_thread("the HTTP API", api.serve(issuers, tls, serving.clone(), staged.clone())));
    if let Some(dashboard) = dashboard {
        let (listener, watched) =
            (bind_apart(settings.hosting.dashboard_address).await?, settings.watch_namespaces.clone());
        let serving = dashboard.serve(listener, cluster.clone(), namespace.clone(), watched, staged.clone());
        tasks.spawn(on_own_thread("the dashboard", serving));
    }
    tasks.spawn(keep_certificate(cluster.clone(), namespace.clone(), settings.clone(), serving, staged.clone()));
    tasks.spawn(lead(cluster, namespace, settings.clone(), proxy, staged));
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "started");
    tokio::select! {
        Some(ended) = tasks.join_next() => return Err(Error::Died(ended.unwrap_or_else(|error| error.to_string()))),
        () = stop => tracing::info!("shutting down"),
    }
    stage.send_replace(Stage::Draining);
    tokio::time::sleep(settings.shutdown_delay.duration()).await;
    stage.send_replace(Stage::Closing);
    while tasks.join_next().await.is_some() {}
    Ok(())
}

/// The HTTP API.
struct Api {
    listener: std::net::TcpListener,
    cluster: Cluster,
    namespaces: Vec<String>,
    flagger: Flagger,
}

impl Api {
    async fn bind(cluster: &Cluster, namespace: &str, settings: &Settings) -> Result<Self, Error> {
        let (address, store) = (settings.api_address, (namespace.to_owned(), settings.flagger_store.clone()));
        Ok(Self {
            listener: bind_apart(address).await?,
            cluster: cluster.clone(),
            namespaces: settings.watch_namespaces.clone(),
            flagger: Flagger { namespaces: settings.flagger_namespaces.clone(), store, loads: Loads::default() },
        })
    }

    async fn serve(
        self,
        issuers: Issuers,
        tls: TlsAcceptor,
        serving: Arc<Serving>,
        stage: watch::Receiver<Stage>,
    ) -> anyhow::Result<()> {
        let router = api::router(self.cluster.apart()?, self.namespaces, self.flagger).layer(axum::Extension(serving));
        listen::serve(TcpListener::from_std(self.listener)?, Some(tls), issuers.trusted_by(router), stage).await;
        Ok(())
    }
}

async fn own_username(cluster: &Cluster) -> Result<String, Error> {
    for _ in 1..CONNECT_ATTEMPTS {
        match cluster.own_username().await {
            Ok(username) => return Ok(username),
            Err(error) => tracing::warn!(%error, "waiting for the Kubernetes API"),
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    cluster.own_username().await.map_err(Error::Identity)
}

/// `[::]` takes IPv4 as well. On a node without IPv6 it stands for `0.0.0.0`.
async fn bind(address: SocketAddr) -> Result<TcpListener, Error> {
    let bound = match TcpListener::bind(address).await {
        Err(_) if address.is_ipv6() && address.ip().is_unspecified() => {
            TcpListener::bind(("0.0.0.0", address.port())).await
        }
        bound => bound,
    };
    bound.map_err(|error| Error::Listen(address, error))
}

/// For another runtime.
async fn bind_apart(address: SocketAddr) -> Result<std::net::TcpListener, Error> {
    bind(address).await?.into_std().map_err(|error| Error::Listen(address, error))
}

async fn keep_certificate(
    cluster: Cluster,
    namespace: String,
    settings: Settings,
    serving: Arc<Serving>,
    mut stage: watch::Receiver<Stage>,
) -> String {
    let configuration = settings.webhook_configuration;
    let maintain = async {
        match settings.cert_dir {
            Some(directory) => Mounted { cluster, directory, configuration }.maintain(&serving).await,
            None => {
                let policy = Policy {
                    names: settings.cert_names,
                    lifetime: settings.cert_lifetime,
                    ca_lifetime: settings.ca_lifetime,
                };
                SelfIssued { cluster, namespace, secret: settings.cert_secret, configuration, policy }
                    .maintain(&serving)
                    .await;
            }
        }
    };
    tokio::select! {
        () = maintain => {}
        () = listen::reached(&mut stage, Stage::Draining) => {}
    }
    "the certificate task ended".into()
}

async fn lead(
    cluster: Cluster,
    namespace: String,
    settings: Settings,
    proxy: Option<Proxy>,
    mut stage: watch::Receiver<Stage>,
) -> String {
    // A restarted container has the same host name, and must not mistake its predecessor's Lease for its own.
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "rollgate".into());
    let identity = format!("{host}_{:x}", jiff::Timestamp::now().as_nanosecond());
    let Settings { egress_allow: allowed, api_url, webhook_configuration, .. } = settings;
    let calls = tasks::Settings { allowed, own_namespace: namespace.clone(), api_url, webhook_configuration };
    let context =
        tasks::Context::new(cluster.clone(), calls).with_proxy(proxy).with_log_namespaces(settings.log_namespaces);
    let context = context.with_outreach(settings.reports.outreach(settings.dashboard_url));
    let context = Arc::new(context.with_web_identity(settings.aws_token_file));
    let scope = worker::Scope {
        namespaces: settings.watch_namespaces,
        config_maps: settings.config_map_namespaces,
        secrets: settings.secret_snapshot_namespaces,
        own_namespace: namespace.clone(),
        custom_routers: settings.routers,
        max_rollouts: settings.max_rollouts.map(Into::into),
    };
    let lease = Lease { cluster: cluster.clone(), namespace, name: settings.lease, identity };
    let terms = async {
        loop {
            let fence = lease.acquire().await;
            tracing::info!("leading");
            cluster.metrics.leader.set(1);
            tokio::select! {
                died = worker::run(cluster.clone(), fence.clone(), context.clone(), scope.clone()) => return died.to_string(),
                () = lease.keep(&fence) => tracing::warn!("lost the Lease, and stopped acting"),
            }
            cluster.metrics.leader.set(0);
        }
    };
    let ended = tokio::select! {
        ended = terms => ended,
        () = listen::reached(&mut stage, Stage::Draining) => String::new(),
    };
    cluster.metrics.leader.set(0);
    lease.release().await;
    ended
}
