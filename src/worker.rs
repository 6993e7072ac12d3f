//! The leader's work: one task for each workload that has a hold, woken by watches and deadlines.

pub mod drive;
mod plans;
mod queue;
mod wakeups;
mod workload;

use std::{pin::pin, sync::Arc};

use futures::StreamExt;
use tokio::{sync::Semaphore, task::JoinSet};

use self::queue::{Inbox, Key, Queue};
use crate::{
    cluster::{Cluster, lease::Fence},
    model::kind::Kind,
    tasks::Context,
};

/// How many workloads are read and written at once.
const CONCURRENCY: usize = 8;

#[derive(Debug, thiserror::Error)]
#[error("a worker task died: {0}")]
pub struct Died(String);

struct Shared {
    cluster: Cluster,
    fence: Fence,
    tasks: Arc<Context>,
    permits: Semaphore,
    queue: Queue,
}

/// Acts until it is dropped. `namespaces` is empty for all of them.
pub async fn run(cluster: Cluster, fence: Fence, context: Arc<Context>, namespaces: &[String]) -> Died {
    let mut wakeups = pin!(wakeups::all(&cluster, namespaces));
    let shared = Arc::new(Shared {
        cluster,
        fence,
        tasks: context,
        permits: Semaphore::new(CONCURRENCY),
        queue: Queue::default(),
    });
    let mut tasks = JoinSet::new();
    loop {
        tokio::select! {
            wakeup = wakeups.next() => {
                let Some(wakeup) = wakeup else { return Died("the watches ended".into()) };
                if let Some((key, inbox)) = shared.queue.deliver(wakeup) {
                    tasks.spawn(attend(shared.clone(), key, inbox));
                }
            }
            Some(Err(error)) = tasks.join_next() => return Died(error.to_string()),
        }
    }
}

async fn attend(shared: Arc<Shared>, key: Key, inbox: Arc<Inbox>) {
    match key.kind {
        Kind::Deployment => workload::attend(&shared, &key, &inbox).await,
        _ => plans::attend(&shared, &key, &inbox).await,
    }
}
