//! Slow work that the engine asks for. Each task gives one reading.

mod probe;
mod query;
pub mod runner;

use tokio::sync::Semaphore;

use crate::{
    cluster::Cluster,
    egress::guard::Allowed,
    engine::{Reading, Task},
};

/// Probes and queries are counted apart, so that long probes cannot starve queries.
const MOST_PROBES: usize = 64;
const MOST_QUERIES: usize = 16;

pub struct Context {
    cluster: Cluster,
    allowed: Vec<Allowed>,
    own_namespace: String,
    probes: Semaphore,
    queries: Semaphore,
}

impl Context {
    pub fn new(cluster: Cluster, allowed: Vec<Allowed>, own_namespace: String) -> Self {
        Self {
            cluster,
            allowed,
            own_namespace,
            probes: Semaphore::new(MOST_PROBES),
            queries: Semaphore::new(MOST_QUERIES),
        }
    }

    async fn perform(&self, namespace: &str, task: &Task) -> Reading {
        let _turn = if task.check.probe.is_some() { &self.probes } else { &self.queries }.acquire().await;
        let reading = match &task.check.probe {
            Some(probe) => probe::run(&self.cluster, namespace, task, probe).await,
            None => query::run(self, namespace, task).await,
        };
        reading.unwrap_or_else(|failure| Reading::Error(failure.0))
    }
}
