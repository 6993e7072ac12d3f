//! Watches that all visitors share, so that their number adds no load. Each runs only while someone looks.

use std::{
    collections::{BTreeMap, HashMap},
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use futures::StreamExt;
use serde_json::Value;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::record::Record;
use crate::{
    cluster::{Cluster, Error, watch::Seen},
    model::{json::Json, kind::Kind, revision::UNFINISHED},
};

pub(super) const MOST_RECORDS: usize = 20_000;
const IDLE: Duration = Duration::from_secs(300);
/// For a client that may list and not watch, this is how often it lists.
const RETRY: Duration = Duration::from_secs(3);
const SLOWEST_PAGE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Mirror {
    /// By namespace and name.
    records: BTreeMap<(String, String), Arc<Record>>,
    /// How the last list went. None before the first.
    pub listed: Option<Result<(), Error>>,
    /// Some objects found no room.
    pub is_full: bool,
}

impl Mirror {
    /// An empty namespace means all of them.
    pub fn within<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Arc<Record>> {
        let onwards = self.records.range((namespace.to_owned(), String::new())..).map(|(_, record)| record);
        onwards.take_while(move |record| namespace.is_empty() || record.namespace == namespace)
    }

    fn put(&mut self, object: &Value, record: Option<Record>) {
        let key = ["namespace", "name"].map(|field| object["metadata"][field].text().to_owned()).into();
        self.records.remove(&key);
        self.is_full |= self.records.len() >= MOST_RECORDS;
        self.records.extend(record.filter(|_| self.records.len() < MOST_RECORDS).map(|it| (key, Arc::new(it))));
    }
}

/// By kind and namespace, with the time of the last use.
type Running = HashMap<(Kind, String), (watch::Receiver<Mirror>, Instant)>;

#[derive(Clone, Default)]
pub(super) struct Mirrors(Arc<Mutex<Running>>);

impl Mirrors {
    fn lock(&self) -> MutexGuard<'_, Running> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn namespaces(&self) -> Vec<String> {
        self.lock().keys().map(|(_, namespace)| namespace.clone()).filter(|it| !it.is_empty()).collect()
    }

    pub fn of(&self, cluster: &Cluster, kind: Kind, namespace: &str) -> watch::Receiver<Mirror> {
        let mut running = self.lock();
        let (mirror, used) = running.entry((kind, namespace.to_owned())).or_insert_with_key(|key| {
            let (sender, receiver) = watch::channel(Mirror::default());
            let (mirrors, cluster, key) = (self.clone(), cluster.clone(), key.clone());
            tokio::spawn(async move {
                tokio::select! {
                    () = follow(&cluster, kind, &key.1, &sender) => {}
                    () = mirrors.retire(&key) => {}
                }
            });
            (receiver, Instant::now())
        });
        *used = Instant::now();
        mirror.clone()
    }

    async fn retire(&self, key: &(Kind, String)) {
        loop {
            sleep(IDLE / 5).await;
            let mut running = self.lock();
            if running.get(key).is_none_or(|(_, used)| used.elapsed() > IDLE) {
                running.remove(key);
                return;
            }
        }
    }
}

/// After any failure it lists again. Only a list that fails is reported, since watches end in the normal course.
async fn follow(cluster: &Cluster, kind: Kind, namespace: &str, mirror: &watch::Sender<Mirror>) {
    loop {
        let mut events = pin!(cluster.try_watch(kind, namespace, if kind == Kind::Revision { UNFINISHED } else { "" }));
        let mut next = Some(Mirror { listed: Some(Ok(())), ..Mirror::default() });
        loop {
            let patience = if next.is_some() { SLOWEST_PAGE } else { Duration::MAX };
            let event = timeout(patience, events.next()).await.ok().flatten();
            let event = event.unwrap_or_else(|| Err(Error::Unreachable(format!("no list within {SLOWEST_PAGE:?}"))));
            let (object, record) = match &event {
                Ok(Seen::Changed(object)) => (object, Record::read(kind, object)),
                Ok(Seen::Deleted(object)) => (object, None),
                Ok(Seen::Listed) => {
                    next.take().into_iter().for_each(|whole| drop(mirror.send_replace(whole)));
                    continue;
                }
                Err(error) if next.is_some() => {
                    mirror.send_modify(|mirror| mirror.listed = Some(Err(error.clone())));
                    break;
                }
                Err(_) => break,
            };
            match &mut next {
                Some(next) => next.put(object, record),
                None => mirror.send_modify(|mirror| mirror.put(object, record)),
            }
        }
        sleep(RETRY).await;
    }
}
