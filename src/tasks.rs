//! Slow work that the engine asks for. Each task gives one reading.

mod alert;
mod blocker;
mod caller;
mod cloud_watch;
mod hook;
pub(crate) mod job;
pub mod load;
mod logs;
mod polls;
pub(crate) mod precedents;
mod probe;
mod prometheus;
pub(crate) mod record;
pub mod runner;
mod web;

use std::{path::PathBuf, sync::Arc};

use futures::future::OptionFuture;
use tokio::sync::Semaphore;

use self::{
    caller::{Caller, Errand},
    polls::Polls,
};
use crate::{
    cluster::Cluster,
    effects::{Reading, Task, Work},
    egress::{Failure, failure, guard::Allowed, proxy::Proxy, sign_in::SignIns},
    model::outreach::Outreach,
};

/// Each kind of work is counted apart, so that a slow one cannot starve the others.
const MOST_PROBES: usize = 64;
const MOST_QUERIES: usize = 16;
const MOST_JOBS: usize = 64;
const MOST_CALLS: usize = 64;
const MOST_ALERTS: usize = 64;
const MOST_LOG_REVIEWS: usize = 4;
const MOST_ANNOUNCEMENTS: usize = 256;

pub struct Settings {
    pub allowed: Vec<Allowed>,
    pub own_namespace: String,
    /// Where hooks reach the HTTP API.
    pub api_url: Option<String>,
    pub webhook_configuration: String,
}

pub struct Context {
    cluster: Cluster,
    settings: Settings,
    pub(crate) outreach: Outreach,
    proxy: Option<Proxy>,
    sign_ins: SignIns,
    /// Where checks may judge logs. `*` is everywhere.
    log_namespaces: Vec<String>,
    polls: Polls,
    log_reviews: Semaphore,
    probes: Semaphore,
    queries: Semaphore,
    jobs: Semaphore,
    calls: Semaphore,
    alerts: Semaphore,
    announcements: Arc<Semaphore>,
}

impl Context {
    pub fn new(cluster: Cluster, settings: Settings) -> Self {
        Self {
            cluster,
            settings,
            outreach: Outreach::default(),
            proxy: None,
            sign_ins: SignIns::default(),
            log_namespaces: Vec::new(),
            polls: Polls::default(),
            log_reviews: Semaphore::new(MOST_LOG_REVIEWS),
            probes: Semaphore::new(MOST_PROBES),
            queries: Semaphore::new(MOST_QUERIES),
            jobs: Semaphore::new(MOST_JOBS),
            calls: Semaphore::new(MOST_CALLS),
            alerts: Semaphore::new(MOST_ALERTS),
            announcements: Arc::new(Semaphore::new(MOST_ANNOUNCEMENTS)),
        }
    }

    pub(crate) fn with_log_namespaces(self, log_namespaces: Vec<String>) -> Self {
        Self { log_namespaces, ..self }
    }

    pub(crate) fn with_proxy(self, proxy: Option<Proxy>) -> Self {
        Self { proxy, ..self }
    }

    pub(crate) fn with_outreach(self, outreach: Outreach) -> Self {
        Self { outreach, ..self }
    }

    pub(crate) fn with_web_identity(self, aws_token_file: Option<PathBuf>) -> Self {
        Self { sign_ins: SignIns::new(aws_token_file), ..self }
    }

    async fn perform(&self, namespace: &str, task: &Task) -> Reading {
        let turns = match task.work {
            Work::Probe(_) => Some(&self.probes),
            Work::Query(..) | Work::Count(..) => Some(&self.queries),
            Work::Job(_) => Some(&self.jobs),
            Work::Call { .. } => Some(&self.calls),
            Work::Alert(..) => Some(&self.alerts),
            Work::Logs(_) => Some(&self.log_reviews),
            // Most only wait for another's call, and the calls are counted there.
            Work::Poll(_) => None,
        };
        let _turn = OptionFuture::from(turns.map(Semaphore::acquire)).await;
        self.work(namespace, task).await.unwrap_or_else(|failure| Reading::Error(failure.0))
    }

    async fn work(&self, namespace: &str, task: &Task) -> Result<Reading, Failure> {
        let caller = Caller { context: self, namespace, errand: Errand::Task(task) };
        match &task.work {
            Work::Probe(probing) => probe::run(self, namespace, probing).await,
            Work::Query(check, interval) => match (&check.prometheus, &check.web) {
                (Some(source), _) => {
                    prometheus::query(caller, source, source.query.as_deref().unwrap_or_default(), None).await
                }
                (_, Some(source)) => web::run(caller, source, *interval).await,
                _ => Err(failure("the check has no source")),
            },
            Work::Count(source, since) => prometheus::count(caller, source, *since).await,
            Work::Job(run) => job::run(&self.cluster, namespace, run).await,
            Work::Call { hook, payload, token } => hook::run(caller, hook, payload, token.as_deref()).await,
            Work::Alert(target, message) => alert::run(caller, target, message).await,
            Work::Logs(review) => Box::pin(logs::run(self, namespace, review)).await,
            Work::Poll(poll) => Ok(Box::pin(self.polls.ask(caller, poll)).await),
        }
    }

    /// Ends what a cancelled task has started in the cluster.
    fn abandon(&self, namespace: &str, task: Task) {
        if let Work::Job(run) = task.work {
            tokio::spawn(job::cancel(self.cluster.clone(), namespace.to_owned(), run));
        }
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
                if let (Work::Call { hook, .. }, Err(error)) = (&task.work, context.work(&namespace, task).await) {
                    tracing::warn!(namespace, hook = hook.name, %error, "an event hook failed");
                }
            }
            drop(turn);
        });
    }
}
