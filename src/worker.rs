//! The leader's work: one task for each workload that has a hold, woken by watches and deadlines.

mod copies;
mod crowd;
pub mod drive;
mod feeds;
mod freezes;
mod guarded_patch;
mod halt;
mod idle;
mod lanes;
pub mod offline;
mod plans;
mod queue;
mod recollection;
mod records;
mod send;
mod slots;
mod vitals;
mod wakeups;
mod workload;

use std::{
    pin::pin,
    sync::{Arc, Mutex},
};

use futures::StreamExt;
use tokio::task::JoinSet;

use self::{
    copies::Copies,
    feeds::Feeds,
    lanes::Lanes,
    queue::{Inbox, Key, Queue, Wakeup},
    slots::Slots,
};
use crate::{
    cluster::{Cluster, lease::Fence},
    model::{custom_router::CustomRouter, kind::Kind},
    tasks::Context,
};

#[derive(Debug, thiserror::Error)]
#[error("a worker task died: {0}")]
pub struct Died(String);

/// Where the worker acts.
#[derive(Clone)]
pub struct Scope {
    /// Empty for all.
    pub namespaces: Vec<String>,
    /// Where it may copy ConfigMaps. `*` is everywhere.
    pub config_maps: Vec<String>,
    /// Where it may also copy Secrets.
    pub secrets: Vec<String>,
    pub own_namespace: String,
    pub custom_routers: Vec<CustomRouter>,
    /// How many rollouts may run at once.
    pub max_rollouts: Option<usize>,
}

impl Scope {
    fn copyable(&self, namespace: &str) -> Vec<Kind> {
        let has =
            |list: &[String]| namespace != self.own_namespace && list.iter().any(|it| it == "*" || it == namespace);
        let kinds = [(Kind::ConfigMap, &self.config_maps), (Kind::Secret, &self.secrets)];
        kinds.into_iter().take_while(|(_, list)| has(list)).map(|(kind, _)| kind).collect()
    }

    /// The namespaces in which it may copy ConfigMaps, or Secrets. An empty one stands for all.
    fn copying(&self, kind: Kind) -> Vec<String> {
        let is_everywhere = |list: &[String]| list.iter().any(|it| it == "*");
        let lists = [&self.config_maps, if kind == Kind::Secret { &self.secrets } else { &self.config_maps }];
        let candidates = match lists.into_iter().find(|list| !is_everywhere(list)) {
            _ if !self.namespaces.is_empty() => &self.namespaces,
            Some(listed) => listed,
            None => return vec![String::new()],
        };
        candidates.iter().filter(|it| self.copyable(it).contains(&kind)).cloned().collect()
    }
}

struct Shared {
    scope: Scope,
    cluster: Cluster,
    fence: Fence,
    tasks: Arc<Context>,
    copies: Arc<Copies>,
    crowd: Mutex<crowd::Crowd>,
    feeds: Feeds,
    freezes: freezes::Freezes,
    lanes: Lanes,
    queue: Queue,
    slots: Option<Slots>,
}

/// Acts until it is dropped.
pub async fn run(cluster: Cluster, fence: Fence, context: Arc<Context>, scope: Scope) -> Died {
    let slots = match scope.max_rollouts {
        Some(limit) => Some(Slots::recover(&cluster, &scope.namespaces, limit).await),
        None => None,
    };
    // One that has gone since it was counted would otherwise keep its place.
    let counted = slots.iter().flat_map(Slots::known).map(|key| Wakeup::Object { key, version: String::new() });
    let counted = futures::stream::iter(counted.collect::<Vec<_>>());
    let copies = Arc::default();
    let (held, idle) = (
        wakeups::all(&cluster, &scope),
        idle::wakeups(&cluster, &scope.copying(Kind::ConfigMap), &scope.copying(Kind::Secret), &copies),
    );
    let mut wakeups = pin!(counted.chain(futures::stream::select(held, idle)));
    let shared = Arc::new(Shared {
        scope,
        cluster,
        fence,
        tasks: context,
        copies,
        crowd: Mutex::default(),
        feeds: Feeds::default(),
        freezes: Default::default(),
        lanes: Lanes::default(),
        queue: Queue::default(),
        slots,
    });
    let mut tasks = JoinSet::new();
    let (for_feeds, for_freezes, for_records) = (shared.clone(), shared.clone(), shared.clone());
    tasks.spawn(async move { freezes::follow_all(&for_freezes).await });
    tasks.spawn(async move { for_feeds.feeds.run(&for_feeds.cluster).await });
    tasks.spawn(async move { records::deliver_all(&for_records).await });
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
    if key.kind.is_workload() {
        workload::attend(&shared, &key, &inbox).await
    } else {
        plans::attend(&shared, &key, &inbox).await
    }
}
