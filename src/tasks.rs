//! Slow work that the engine asks for. Each task gives one reading.

mod hook;
mod probe;
mod query;
pub mod runner;

use std::sync::Arc;

use http::Request;
use tokio::sync::Semaphore;

use crate::{
    cluster::Cluster,
    egress::{self, Failure, Reply, Transport, credentials::Credentials, guard},
    engine::{Reading, Task, Work},
    model::analysis::SecretRef,
};

/// Each kind of work is counted apart, so that a slow one cannot starve the others.
const MOST_PROBES: usize = 64;
const MOST_QUERIES: usize = 16;
const MOST_CALLS: usize = 64;
const MOST_ANNOUNCEMENTS: usize = 256;

pub struct Context {
    cluster: Cluster,
    allowed: Vec<guard::Allowed>,
    own_namespace: String,
    probes: Semaphore,
    queries: Semaphore,
    calls: Semaphore,
    announcements: Arc<Semaphore>,
}

impl Context {
    pub fn new(cluster: Cluster, allowed: Vec<guard::Allowed>, own_namespace: String) -> Self {
        let [probes, queries, calls, announcements] =
            [MOST_PROBES, MOST_QUERIES, MOST_CALLS, MOST_ANNOUNCEMENTS].map(Semaphore::new);
        Self { cluster, allowed, own_namespace, probes, queries, calls, announcements: Arc::new(announcements) }
    }

    async fn perform(&self, namespace: &str, task: &Task) -> Reading {
        let reading = match &task.work {
            Work::Probe { probe, pod_hash, interval, .. } => {
                let _turn = self.probes.acquire().await;
                probe::run(&self.cluster, namespace, probe, pod_hash, *interval).await
            }
            Work::Query(check) => {
                let _turn = self.queries.acquire().await;
                query::run(self, namespace, task, check).await
            }
            Work::Call { hook, payload } => {
                let _turn = self.calls.acquire().await;
                hook::run(self, namespace, task, hook, payload).await
            }
        };
        reading.unwrap_or_else(|failure| Reading::Error(failure.0))
    }

    /// Makes calls whose answers decide nothing, in order and in the background.
    pub fn announce(self: &Arc<Self>, namespace: &str, calls: Vec<Task>) {
        if calls.is_empty() {
            return;
        }
        let Ok(turn) = self.announcements.clone().try_acquire_owned() else {
            return tracing::warn!(namespace, "too many event hooks are waiting, so these are dropped");
        };
        let (context, namespace) = (self.clone(), namespace.to_owned());
        tokio::spawn(async move {
            for task in &calls {
                if let Work::Call { hook, payload } = &task.work
                    && let Err(error) = hook::run(&context, &namespace, task, hook, payload).await
                {
                    tracing::warn!(namespace, hook = hook.name, %error, "an event hook failed");
                }
            }
            drop(turn);
        });
    }

    /// Sends a request to an address that the guard approves, with the Secret's credentials.
    async fn call(
        &self,
        namespace: &str,
        task: &Task,
        secret: Option<&SecretRef>,
        mut request: Request<String>,
    ) -> Result<Reply, Failure> {
        // A cluster plan's credentials must never reach a Service that a tenant controls.
        let services_of = Some(namespace).filter(|_| !task.is_of_cluster_plan || secret.is_none());
        let address = guard::resolve(&self.cluster, &self.allowed, services_of, request.uri()).await?;
        let home = if task.is_of_cluster_plan { &self.own_namespace } else { namespace };
        let credentials = match secret {
            Some(secret) => Credentials::read(&self.cluster, home, &secret.name).await?,
            None => Credentials::default(),
        };
        credentials.add_to(&mut request);
        let is_tls = request.uri().scheme_str() == Some("https");
        let transport = if is_tls { Transport::Tls(credentials.authorities.as_deref()) } else { Transport::Http1 };
        egress::exchange(address, transport, request.map(Into::into)).await
    }
}
