//! Hands wake-ups to the task of each object, and drops those that it has seen already.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::sync::{Notify, watch};

use crate::{memory::Memory, model::kind::Kind};

/// Beyond this many waiting versions, the task simply runs again.
const MOST_VERSIONS: usize = 64;
/// Matches no version that was read.
pub const UNKNOWN: &str = "";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl Key {
    fn is_workload_in(&self, namespace: &str) -> bool {
        self.kind.is_workload() && (namespace.is_empty() || self.namespace == namespace)
    }
}

pub enum Wakeup {
    /// Something that concerns `key` now has this [version](crate::cluster::identity).
    Object { key: Key, version: String },
    /// The same for a route in another `namespace` than the workload's.
    ForeignRoute { key: Key, version: String, namespace: String },
    /// An object of this kind carries a mark of `key`, or has done until the resourceVersion `at`.
    /// A new task would have nothing to do during `pause`. A change that `is_alarming` can mean a rollback.
    Marked { key: Key, kind: Kind, version: String, at: u64, pause: Duration, is_alarming: bool },
    /// The standing watch has shown every marked object of a kind, in one namespace or, if it is empty, in all.
    Listed { kind: Kind, namespace: String },
    /// Every workload that has a task, in one namespace or, if it is empty, in all.
    Workloads { namespace: String },
}

#[derive(Default)]
pub struct Inbox {
    versions: Mutex<BTreeSet<String>>,
    /// The other namespaces whose routes were seen with a split of the workload.
    pub route_namespaces: Mutex<BTreeSet<String>>,
    pub memory: Mutex<Memory>,
    /// Before the first pass.
    pub first_pause: Duration,
    /// A remembered pod has changed.
    pub pod_news: Notify,
    bell: Notify,
    alarms: watch::Sender<()>,
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Inbox {
    pub fn push(&self, version: &str) {
        let mut versions = lock(&self.versions);
        let version = if versions.len() < MOST_VERSIONS { version } else { UNKNOWN };
        versions.insert(version.to_owned());
        self.bell.notify_one();
    }

    /// For a wake-up that may have come before the feed's event.
    fn doubt_rules(&self) -> &Self {
        [Kind::Plan, Kind::ClusterPlan, Kind::Namespace]
            .into_iter()
            .for_each(|kind| _ = lock(&self.memory).forget(kind));
        self
    }

    pub fn alarms(&self) -> watch::Receiver<()> {
        self.alarms.subscribe()
    }

    pub fn sound_alarm(&self) {
        self.alarms.send_replace(());
    }

    pub fn clear(&self) {
        lock(&self.versions).clear();
    }

    pub fn has_news(&self, known: &BTreeSet<String>) -> bool {
        let mut versions = lock(&self.versions);
        versions.retain(|version| !known.contains(version));
        !versions.is_empty()
    }

    pub async fn news(&self, known: &BTreeSet<String>) {
        while !self.has_news(known) {
            self.bell.notified().await;
        }
    }
}

#[derive(Default)]
pub struct Queue {
    inboxes: Mutex<HashMap<Key, Arc<Inbox>>>,
    listed: Mutex<BTreeSet<(Kind, String)>>,
}

fn push(inboxes: &mut HashMap<Key, Arc<Inbox>>, key: Key, version: &str) -> Option<(Key, Arc<Inbox>)> {
    let is_new = !inboxes.contains_key(&key);
    let inbox = inboxes.entry(key.clone()).or_default();
    inbox.push(version);
    is_new.then(|| (key, inbox.clone()))
}

impl Queue {
    /// Returns the object that needs a new task, if any does.
    pub fn deliver(&self, wakeup: Wakeup) -> Option<(Key, Arc<Inbox>)> {
        let mut inboxes = lock(&self.inboxes);
        match wakeup {
            Wakeup::Workloads { namespace } => {
                inboxes
                    .iter()
                    .filter(|(key, _)| key.is_workload_in(&namespace))
                    .for_each(|(_, inbox)| inbox.doubt_rules().push(UNKNOWN));
                None
            }
            Wakeup::Object { key, version } => {
                inboxes.get(&key).into_iter().for_each(|inbox| _ = lock(&inbox.doubt_rules().memory).forget(key.kind));
                push(&mut inboxes, key, &version)
            }
            Wakeup::Marked { key, kind, version, at, pause, is_alarming } => {
                let is_new = !inboxes.contains_key(&key);
                let new = || Arc::new(Inbox { first_pause: pause, ..Inbox::default() });
                let inbox = inboxes.entry(key.clone()).or_insert_with(new);
                // First, so that the pass which this starts looks there.
                lock(&inbox.memory).note_marks(kind, at);
                inbox.push(&version);
                is_alarming.then(|| inbox.sound_alarm());
                is_new.then(|| (key, inbox.clone()))
            }
            Wakeup::Listed { kind, namespace } => {
                lock(&self.listed).insert((kind, namespace));
                None
            }
            Wakeup::ForeignRoute { key, version, namespace } => {
                let new = push(&mut inboxes, key.clone(), &version);
                // A pass that began just now may not have looked there.
                inboxes
                    .get(&key)
                    .filter(|it| lock(&it.route_namespaces).insert(namespace))
                    .into_iter()
                    .for_each(|it| it.push(UNKNOWN));
                new
            }
        }
    }

    pub fn has_listed(&self, kind: Kind, namespace: &str) -> bool {
        let listed = lock(&self.listed);
        ["", namespace].iter().any(|it| listed.contains(&(kind, (*it).to_owned())))
    }

    /// Makes an object's task run again, if it has one.
    pub fn nudge(&self, key: &Key) {
        lock(&self.inboxes).get(key).into_iter().for_each(|inbox| inbox.push(UNKNOWN));
    }

    /// The same for every workload in one namespace or, if it is empty, in all.
    pub fn nudge_workloads(&self, namespace: &str) {
        let inboxes = lock(&self.inboxes);
        inboxes.iter().filter(|(key, _)| key.is_workload_in(namespace)).for_each(|(_, inbox)| inbox.push(UNKNOWN));
    }

    /// Lets a task end, unless a wake-up has just arrived for it.
    pub fn retire(&self, key: &Key, known: &BTreeSet<String>) -> bool {
        let mut inboxes = lock(&self.inboxes);
        let is_idle = inboxes.get(key).is_none_or(|inbox| !inbox.has_news(known));
        if is_idle {
            inboxes.remove(key);
        }
        is_idle
    }
}

/// How long to wait after this many failures in a row.
pub fn backoff(failures: u32) -> Duration {
    Duration::from_millis(100 << failures.min(10)).min(Duration::from_secs(10))
}
