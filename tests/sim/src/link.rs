//! The model's API server, as the driver meets it. The promises are checked after each write.

use std::collections::BTreeSet;

use jiff::Timestamp;
use rollgate::{
    driver::{Answer, Api, Reader},
    engine::{Change, Observed, Query, Turn, Write},
    model::{json::Json, kind::Kind, meta::Meta},
};

use crate::{
    feeds::Feeds,
    outside::Outside,
    pods,
    promises::Promises,
    staleness::Staleness,
    store::{Object, ROLLGATE, Refused, Store, Verb},
};

const POLICY: &str = "a policy denies it";

pub enum Halt {
    Stale,
    Breach(String),
}

impl From<String> for Halt {
    fn from(breach: String) -> Self {
        Self::Breach(breach)
    }
}

impl From<serde_json::Error> for Halt {
    fn from(error: serde_json::Error) -> Self {
        Self::Breach(error.to_string())
    }
}

impl From<Refused> for Halt {
    fn from(refused: Refused) -> Self {
        match refused {
            Refused::Stale => Self::Stale,
            Refused::Denied(message) => Self::Breach(format!("admission refused the worker: {message}")),
        }
    }
}

/// What the last pass has read or written, which tells the worker whether a change is news.
#[derive(Default)]
pub struct Seen {
    pub versions: BTreeSet<String>,
    pub staleness: Staleness,
    /// Each with the store's version at the time.
    pub answers: Vec<(Query, Vec<Object>, u64)>,
}

pub struct Link<'a> {
    pub store: &'a mut Store,
    pub promises: &'a mut Promises,
    pub outside: &'a mut Outside,
    pub seen: &'a mut Seen,
    pub feeds: &'a mut Feeds,
    pub broken_kind: Option<Kind>,
    /// A kind that is never really read again, to show that the promises need those reads.
    pub trusted_kind: Option<Kind>,
    pub requests: u32,
    pub has_written: bool,
}

impl Link<'_> {
    fn is_denied(&self, write: &Write) -> bool {
        self.store.denied() == Some((Verb::Write, write.kind))
    }
}

fn version(object: &Object) -> String {
    object["metadata"]["resourceVersion"].text().to_owned()
}

impl Reader for Link<'_> {
    type Object = Object;
    type Error = Halt;

    fn now(&self) -> Timestamp {
        self.store.now()
    }

    async fn read(&mut self, _: &Observed, queries: &[Query]) -> Result<Vec<Answer<Vec<Object>>>, Halt> {
        let answer = |query: &Query| {
            self.requests += 1;
            if self.store.denied() == Some((Verb::Read, query.kind)) || self.broken_kind == Some(query.kind) {
                self.feeds.memory.forget(query.kind);
                return Err("it is forbidden".to_owned());
            }
            if let Some(stale) = (self.trusted_kind == Some(query.kind)).then(|| self.feeds.recall(query)).flatten() {
                self.seen.staleness.told(self.store, query, &stale);
                return Ok(stale);
            }
            let objects = self.store.query(query);
            self.seen.staleness.told(self.store, query, &objects);
            self.feeds.remember(query, &objects, self.store.version);
            self.seen.versions.extend(objects.iter().map(version));
            self.seen.answers.push((query.clone(), objects.clone(), self.store.version));
            Ok(objects)
        };
        Ok(queries.iter().map(answer).collect())
    }

    fn recall(&mut self, query: &Query) -> Option<Vec<Object>> {
        let objects = (self.broken_kind != Some(query.kind)).then(|| self.feeds.recall(query))??;
        self.seen.versions.extend(objects.iter().map(version));
        self.seen.staleness.told(self.store, query, &objects);
        Some(objects)
    }

    fn is_hearsay(&self, kind: Kind, name: &str) -> bool {
        self.feeds.memory.is_hearsay(kind, name)
    }

    fn doubt(&mut self, kind: Kind) {
        self.feeds.memory.forget(kind);
    }
}

impl Api for Link<'_> {
    fn turn(&mut self) -> Turn {
        Turn::Granted
    }

    async fn rehearse(&mut self, write: &Write) -> Result<Answer<Object>, Halt> {
        self.requests += 1;
        let Change::Patch(patch) = &write.change else { return Err(format!("no route needs {write:?}").into()) };
        Ok(Ok(self.store.try_patch(write.kind, &write.target.name, patch, ROLLGATE)?))
    }

    async fn send(&mut self, _: &Observed, write: &Write) -> Result<Answer<Option<Object>>, Halt> {
        self.requests += 1;
        if self.is_denied(write) {
            return Ok(Err(POLICY.into()));
        }
        let before = self.store.get(write.kind, &write.target.name).unwrap_or_default();
        self.feeds.memory.note_write(write.kind);
        let stored = apply(self.store, write);
        match &stored {
            Ok(Some(stored)) => self.feeds.memory.learn(write.kind, stored),
            _ => self.doubt(write.kind),
        }
        let stored = stored?;
        let after = stored.clone().unwrap_or_default();
        self.seen.staleness.check(write.kind, &before, &after)?;
        self.has_written = true;
        match &stored {
            Some(stored) if *stored == before => return Err(format!("a write had no effect: {write:?}").into()),
            Some(stored) => {
                self.promises.after_write(self.store, write.kind, &before, stored)?;
                self.outside.check_end(stored)?;
                self.seen.versions.insert(version(stored));
            }
            None => self.promises.after_deletion(self.store, write.kind, &before)?,
        }
        Ok(Ok(stored))
    }

    /// Nothing in the model undoes the worker's writes, so the driver has no other reason to give one up.
    fn note_refusal(&mut self, write: &Write, cause: &str) -> Result<(), Halt> {
        if cause == POLICY { Ok(()) } else { Err(format!("Requests: {cause}: {write:?}").into()) }
    }
}

fn apply(store: &mut Store, Write { kind, target, change, .. }: &Write) -> Result<Option<Object>, Refused> {
    let found = store.get(*kind, &target.name).map(|object| (Meta::read(&object), object));
    match (change, found) {
        (Change::Create(object), _) => store.create(*kind, object.clone(), ROLLGATE).map(Some),
        (Change::Patch(patch), Some((meta, _))) if meta.has_marks_of(target) => {
            store.patch(*kind, &target.name, patch, ROLLGATE).map(Some)
        }
        (Change::Status(status), Some((meta, object))) if meta.version == target.version => {
            store.set_status(*kind, &object, status.clone(), ROLLGATE).map(Some)
        }
        (Change::Delete, Some((meta, pod))) if meta.version == target.version && *kind == Kind::Pod => {
            pods::terminate(store, &pod);
            Ok(None)
        }
        (Change::Delete, Some((meta, _))) if meta.version == target.version => {
            store.delete(*kind, &target.name);
            Ok(None)
        }
        _ => Err(Refused::Stale),
    }
}
