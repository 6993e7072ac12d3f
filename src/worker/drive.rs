//! Runs the engine against the cluster: answers its reads, and sends its writes.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::watch;

pub use super::{halt::Halt, send::Writer};
use super::{recollection::Recollection, records, send::Sender};
pub use crate::cluster::identity;
use crate::{
    cluster::{self, Cluster, Place, version_of},
    driver::{self, Answer, Api, Done, Reader},
    effects::{Change, Pace, Query, Task, Write},
    engine::{Event, Observed, Turn},
    model::{
        handle::Handle,
        json::Json,
        kind::Kind,
        reason::{Note, Reason},
        revision::Revision,
    },
};

/// A kind of route whose conversion webhook hangs must not hold up workloads that do not use it.
const LEFTOVER_PATIENCE: Duration = Duration::from_secs(2);
/// How long a write may take before an alarm stops waiting for it.
const GRACE: Duration = Duration::from_millis(300);

pub struct Rest {
    pub until: Option<Timestamp>,
    /// Each query with the version that it was answered at.
    pub watch: Vec<(Query, String)>,
    pub tasks: Vec<Task>,
    /// Why a read or a write that is still needed failed.
    pub refusal: Option<String>,
}

pub struct Driver<'a> {
    cluster: &'a Cluster,
    writer: Writer<'a>,
    pub seen: Observed,
    /// The [`identity`] of everything that was read or written.
    pub versions: BTreeSet<String>,
    /// What event hooks are to be told.
    pub announcements: Vec<Task>,
    /// A refusal has been reported already.
    pub is_retry: bool,
    /// Asks for a place among the running rollouts. With none, there is no limit.
    pub ask_turn: Option<&'a (dyn Fn() -> Turn + Sync)>,
    pub(super) pace: Pace,
    /// With none, every read is live.
    pub(super) recollection: Option<&'a Recollection<'a>>,
    /// Whether what is read live is kept for later passes.
    pub(super) remembers: bool,
    /// It changes when requests may have to leave the canary at once.
    pub(super) alarms: Option<watch::Receiver<()>>,
    /// Whether the pass was cut short after as many writes as one may make, and not by a conflict.
    pub(super) has_more_to_do: bool,
    /// Whether the pass wants to be woken by unmarked objects, through a feed or a watch of its own.
    pub(super) follows_any: bool,
}

/// The cluster, for the length of one pass.
struct Live<'a> {
    cluster: &'a Cluster,
    writer: Writer<'a>,
    namespace: String,
    workload: String,
    ask_turn: Option<&'a (dyn Fn() -> Turn + Sync)>,
    alarms: Option<watch::Receiver<()>>,
    recollection: Option<&'a Recollection<'a>>,
    remembers: bool,
    versions: &'a mut BTreeSet<String>,
    list_versions: BTreeMap<Query, String>,
}

impl<'a> Driver<'a> {
    pub fn new(cluster: &'a Cluster, writer: Writer<'a>, namespace: &str, workload: Handle) -> Self {
        let mut seen = Observed::new(namespace, workload);
        seen.is_offline = matches!(writer, Writer::Offline);
        Self {
            cluster,
            writer,
            seen,
            announcements: Vec::new(),
            is_retry: false,
            ask_turn: None,
            versions: BTreeSet::new(),
            pace: Pace::default(),
            recollection: None,
            remembers: false,
            alarms: None,
            has_more_to_do: false,
            follows_any: false,
        }
    }

    pub async fn drive(&mut self) -> Result<Rest, Halt> {
        self.seen.turn = self.ask_turn.map_or(Turn::Granted, |_| Turn::Unasked);
        let mut live = Live {
            cluster: self.cluster,
            writer: self.writer,
            namespace: self.seen.namespace.clone(),
            workload: self.seen.handle.name.clone(),
            ask_turn: self.ask_turn,
            alarms: self.alarms.clone(),
            recollection: self.recollection,
            remembers: self.remembers,
            versions: &mut self.versions,
            list_versions: BTreeMap::new(),
        };
        let mut driver = driver::Driver::new(std::mem::take(&mut self.pace), self.is_retry);
        let done = driver.run(&mut self.seen, &mut live).await;
        let mut list_versions = live.list_versions;
        (self.pace, self.has_more_to_do) = (driver.pace, matches!(done, Ok(Done::OutOfWrites)));
        self.announcements.extend(driver.events.iter_mut().flat_map(|event| std::mem::take(&mut event.calls)));
        self.report(driver.events).await;
        let Done::Rest { until, watch, tasks, refusal } = done? else { return Err(Halt::Stale) };
        // One that was recalled has no version. If it is forgotten since, a wake-up is on its way.
        self.follows_any = !watch.is_empty();
        let unfed = watch.into_iter().filter(|query| self.recollection.is_none_or(|it| !it.memory().has(query)));
        let watch = unfed.filter_map(|query| list_versions.remove_entry(&query)).collect();
        Ok(Rest { until, watch, tasks, refusal })
    }

    async fn report(&self, mut events: Vec<Event>) {
        let (namespace, workload) = (&self.seen.namespace, &self.seen.handle.name);
        events.iter().for_each(|event| tracing::info!(namespace, workload, reason = event.reason, "{}", event.message));
        thin_out(&mut events, self.seen.is_crowded);
        let Some(meta) = self.seen.workload().filter(|_| !events.is_empty()) else { return };
        let subject = json!({"apiVersion": "apps/v1", "kind": self.seen.handle.kind.name(), "namespace": namespace, "name": workload, "uid": meta.uid});
        let cluster = self.cluster.clone();
        let recording = async move {
            for event in events {
                cluster.record_event(subject.clone(), event.warning, &event.reason, &event.message).await;
            }
        };
        unless_alarmed(self.alarms.clone(), recording).await;
    }
}

impl Live<'_> {
    async fn list(&self, seen: &Observed, query: &Query) -> cluster::Result<Value> {
        let list = async {
            match self.recollection.filter(|_| self.remembers) {
                Some(recollection) => recollection.read(query).await,
                None => self.cluster.query(&self.namespace, query).await,
            }
        };
        if !query.kind.is_route() || seen.active_revision().is_some() {
            return list.await;
        }
        let message = format!("no answer within {LEFTOVER_PATIENCE:?}");
        tokio::time::timeout(LEFTOVER_PATIENCE, list)
            .await
            .unwrap_or(Err(cluster::Error::Refused { code: 504, message }))
    }
}

impl Reader for Live<'_> {
    type Object = Value;
    type Error = Halt;

    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    async fn read(&mut self, seen: &Observed, queries: &[Query]) -> Result<Vec<Answer<Vec<Value>>>, Halt> {
        let lists = futures::future::join_all(queries.iter().map(|query| self.list(seen, query))).await;
        let answer = |(query, list): (&Query, cluster::Result<Value>)| match list {
            Ok(list) => {
                self.versions.extend(list["items"].items().iter().map(identity));
                self.list_versions.insert(query.clone(), version_of(&list).to_owned());
                Ok(Ok(into_items(list)))
            }
            Err(error) if error.code().is_some() => {
                let (namespace, workload) = (&self.namespace, &self.workload);
                tracing::warn!(namespace, workload, kind = query.kind.name(), %error, "read refused");
                Ok(Err(error.to_string()))
            }
            Err(error) => Err(error.into()),
        };
        queries.iter().zip(lists).map(answer).collect()
    }

    fn recall(&mut self, query: &Query) -> Option<Vec<Value>> {
        self.recollection?.recall(query).inspect(|objects| self.versions.extend(objects.iter().map(identity)))
    }

    fn is_hearsay(&self, kind: Kind, name: &str) -> bool {
        self.recollection.is_some_and(|it| it.memory().is_hearsay(kind, name))
    }

    fn doubt(&mut self, kind: Kind) {
        self.recollection.into_iter().for_each(|it| _ = it.memory().forget(kind));
    }
}

impl Api for Live<'_> {
    fn turn(&mut self) -> Turn {
        self.ask_turn.map_or(Turn::Granted, |ask| ask())
    }

    async fn rehearse(&mut self, Write { kind, target, change, .. }: &Write) -> Result<Answer<Value>, Halt> {
        let place = Place::of_write(*kind, &self.namespace, &target.name);
        let result = match change {
            Change::Create(object) => self.cluster.try_create(*kind, &self.namespace, object).await,
            Change::Patch(patch) => self.cluster.try_merge(place, patch).await,
            Change::Status(_) | Change::Delete => return Ok(Err("only a creation or a patch can be tried".into())),
        };
        match result {
            Ok(stored) => Ok(Ok(stored)),
            Err(error) => refusal(error, false),
        }
    }

    async fn send(&mut self, seen: &Observed, write: &Write) -> Result<Answer<Option<Value>>, Halt> {
        let is_status = write.is_record();
        let sending = Sender::new(self.cluster, self.writer, &self.namespace).send(write.clone());
        // The Events of a status would be lost with it.
        let alarms = self.alarms.clone().filter(|_| !is_status);
        self.recollection.into_iter().for_each(|it| it.note_write(write.kind));
        let sent = unless_alarmed(alarms, sending).await.unwrap_or(Err(Halt::Stale));
        match (&sent, self.recollection) {
            (Ok(Some(stored)), Some(recollection)) => {
                let is_at_home = stored["metadata"]["namespace"] == *self.namespace;
                is_at_home.then(|| recollection.memory().learn(write.kind, stored));
            }
            (Ok(None), Some(recollection)) => recollection.note_deletion(write.kind),
            // After a conflict or a lost reply, only the API server knows what is there. The pass is repeated anyway.
            _ => self.doubt(write.kind),
        }
        let stored = match sent {
            Err(Halt::Cluster(error)) => return refusal(error, write.is_optional),
            result => result?,
        };
        if let Some((before, after)) = seen.active_revision().zip(stored.as_ref()).filter(|_| is_status) {
            let (after, metrics) = (Revision::read(after)?, &self.cluster.metrics);
            metrics.count_transition(&before.status, &after.status, Timestamp::now());
            if after.is_finished() && matches!(self.writer, Writer::Leader(_)) {
                metrics.count_release(&self.namespace, &after);
                records::log(&after, &self.namespace, seen.outreach.cluster.as_deref());
            }
        }
        self.versions.extend(stored.iter().map(identity));
        Ok(Ok(stored))
    }

    fn note_refusal(&mut self, write: &Write, error: &str) -> Result<(), Halt> {
        let (namespace, workload, name) = (&self.namespace, &self.workload, &write.target.name);
        tracing::warn!(namespace, workload, kind = write.kind.name(), name, error, "write refused");
        Ok(())
    }
}

/// Each Event is a write. A step that is over already is not worth one, nor is any step of a mass release.
fn thin_out(events: &mut Vec<Event>, is_crowded: bool) {
    let skips_steps = is_crowded || events.iter().any(|event| event.reason == Note::Promoting.name());
    events.retain(|event| !(Note::is_detail(&event.reason) || skips_steps && event.reason == Note::StepReached.name()));
}

pub(crate) fn into_items(mut list: Value) -> Vec<Value> {
    list.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default()
}

/// A conflict ends the pass, and so does a lost connection, unless the write `is_optional`.
fn refusal<T>(error: cluster::Error, is_optional: bool) -> Result<Answer<T>, Halt> {
    match error {
        _ if error.is_stale() => Err(Halt::Stale),
        _ if error.code().is_some() || is_optional => Ok(Err(error.to_string())),
        _ => Err(error.into()),
    }
}

/// At an alarm, work that hangs is left to finish by itself, so that a new pass can take requests off the canary.
async fn unless_alarmed<T: Send + 'static>(
    alarms: Option<watch::Receiver<()>>,
    work: impl Future<Output = T> + Send + 'static,
) -> Option<T> {
    let Some(mut alarms) = alarms else { return Some(work.await) };
    let mut work = Box::pin(work);
    tokio::select! {
        done = &mut work => Some(done),
        Ok(()) = async { tokio::time::sleep(GRACE).await; alarms.changed().await } => {
            tokio::spawn(work);
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Note::*, *};

    #[test]
    fn only_events_that_a_person_looks_for_are_recorded() {
        for (notes, is_crowded, expected) in [
            (&[StepStarted, StepReached][..], false, &[StepReached][..]),
            (&[StepReached, Promoting], false, &[Promoting]),
            (&[StepReached, Stalled], true, &[Stalled]),
        ] {
            let events = |notes: &[Note]| Vec::from_iter(notes.iter().map(|note| Event::new(*note, String::new())));
            let mut found = events(notes);
            thin_out(&mut found, is_crowded);
            assert_eq!(found, events(expected));
        }
    }
}
