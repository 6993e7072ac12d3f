//! The watches that keep the held workloads' memories current: one for each kind that any of them remembers.
//!
//! A feed lists nothing and keeps nothing. It starts at the version of the first list, and ends when nobody needs it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{StreamExt, stream::FuturesUnordered};
use serde_json::Value;
use tokio::{sync::Notify, time::Instant};

use super::{
    queue::{Inbox, Key, UNKNOWN, lock},
    vitals,
};
use crate::{
    cluster::{Cluster, changes::Event, identity},
    memory::News,
    model::{handle::Handle, json::Json, kind::Kind, marks},
};

/// After a watch has failed, its kind is read live for this long.
const COOL_DOWN: Duration = Duration::from_secs(10);
const BETWEEN_ROUNDS: Duration = Duration::from_millis(200);

/// A kind, and a namespace or else an empty one for all.
pub(super) type Topic = (Kind, String);

#[derive(Clone, Copy)]
enum Feed {
    /// It has yet to be started, after this version.
    Wanted(u64),
    Running(u64),
    Failed(Instant),
}

type Listeners = HashMap<Key, Arc<Inbox>>;

#[derive(Default)]
pub(super) struct Feeds {
    feeds: Mutex<HashMap<Topic, Feed>>,
    /// By namespace.
    listeners: Mutex<HashMap<String, Listeners>>,
    bell: Notify,
}

impl Feeds {
    pub fn join(&self, key: &Key, inbox: &Arc<Inbox>) {
        lock(&self.listeners).entry(key.namespace.clone()).or_default().insert(key.clone(), inbox.clone());
    }

    /// A successor may have joined under the same key already.
    pub fn leave(&self, key: &Key, inbox: &Arc<Inbox>) {
        let mut all = lock(&self.listeners);
        let Some(listeners) = all.get_mut(&key.namespace) else { return };
        if listeners.get(key).is_some_and(|it| Arc::ptr_eq(it, inbox)) {
            listeners.remove(key);
        }
        if listeners.is_empty() {
            all.remove(&key.namespace);
        }
    }

    /// Whether every change after `version` will be told. It starts the feed if it can.
    pub fn cover(&self, topic: Topic, version: u64) -> bool {
        let mut feeds = lock(&self.feeds);
        match feeds.get(&topic) {
            Some(Feed::Running(since)) => *since <= version,
            Some(Feed::Failed(at)) if at.elapsed() < COOL_DOWN => false,
            Some(Feed::Wanted(since)) if *since <= version => true,
            _ => {
                feeds.insert(topic, Feed::Wanted(version));
                self.bell.notify_one();
                true
            }
        }
    }

    /// Runs until it is dropped.
    pub async fn run(&self, cluster: &Cluster) {
        let mut running = FuturesUnordered::new();
        loop {
            for (topic, feed) in lock(&self.feeds).iter_mut() {
                if let Feed::Wanted(since) = *feed {
                    *feed = Feed::Running(since);
                    running.push(self.follow(cluster, topic.clone(), since));
                }
            }
            tokio::select! {
                () = self.bell.notified() => {}
                Some(()) = running.next() => {}
            }
        }
    }

    async fn follow(&self, cluster: &Cluster, topic: Topic, since: u64) {
        let ((kind, namespace), mut version) = ((topic.0, topic.1.as_str()), since.to_string());
        let labels = if matches!(kind, Kind::ConfigMap | Kind::Secret) { marks::COPY_FOR } else { "" };
        loop {
            let round =
                cluster.changes_after((kind, namespace, labels), version, |event| self.tell(kind, &event)).await;
            if !self.goes_on(&topic, round.is_ok()) {
                return round
                    .err()
                    .into_iter()
                    .for_each(|error| tracing::debug!(kind = kind.name(), %error, "a feed has ended"));
            }
            version = round.unwrap_or_default();
            tokio::time::sleep(BETWEEN_ROUNDS).await;
        }
    }

    /// The lock is held throughout, so that no answer is promised a feed that is ending.
    fn goes_on(&self, topic: &Topic, is_sound: bool) -> bool {
        let (mut feeds, listeners) = (lock(&self.feeds), self.listeners_in(&topic.1));
        if !is_sound {
            feeds.insert(topic.clone(), Feed::Failed(Instant::now()));
            listeners
                .iter()
                .filter(|(_, inbox)| lock(&inbox.memory).forget(topic.0))
                .for_each(|(_, inbox)| inbox.push(UNKNOWN));
            return false;
        }
        let is_needed = listeners.iter().any(|(_, inbox)| lock(&inbox.memory).has_any(topic.0));
        if !is_needed {
            feeds.remove(topic);
        }
        is_needed
    }

    fn listeners_in(&self, namespace: &str) -> Vec<(Key, Arc<Inbox>)> {
        let all = lock(&self.listeners);
        let chosen: Vec<&Listeners> =
            if namespace.is_empty() { all.values().collect() } else { all.get(namespace).into_iter().collect() };
        chosen.into_iter().flatten().map(|(key, inbox)| (key.clone(), inbox.clone())).collect()
    }

    fn tell(&self, kind: Kind, event: &Event<'_>) {
        let namespace = if kind == Kind::Namespace { &event.heading.name } else { &event.heading.namespace };
        let mut object = None;
        for (key, inbox) in self.listeners_in(namespace) {
            let mut memory = lock(&inbox.memory);
            if memory.has_any(kind) {
                let object = object.get_or_insert_with(|| event.object());
                memory
                    .hear(kind, object, event.exists)
                    .into_iter()
                    .for_each(|news| wake(&key, &inbox, kind, object, &news));
            }
        }
    }
}

fn wake(key: &Key, inbox: &Inbox, kind: Kind, object: &Value, news: &News) {
    if kind == Kind::Pod {
        return inbox.pod_news.notify_one();
    }
    // Another member of its release may have failed.
    let is_of_member =
        kind == Kind::Revision && object.label(marks::WORKLOAD) != Some(&Handle::new(key.kind, &key.name).id());
    let (version, is_alarming) = match news {
        News::Changed(Value::Null) => (identity(object), false),
        News::Changed(before) => (identity(object), vitals::is_alarming(kind, Some(vitals::of(kind, before)), object)),
        News::Left(before) => (UNKNOWN.to_owned(), vitals::had_pods(before)),
    };
    inbox.push(&version);
    if is_alarming || is_of_member {
        inbox.sound_alarm();
    }
}
