//! The loop around [`decide`]: its budget, its refusals and its dry runs. All I/O is the caller's.
//!
//! The worker, the command line and the simulator each bring their own [`Api`].

mod sources;

use std::borrow::Borrow;

use jiff::Timestamp;
use serde_json::Value;

use self::sources::Sources;
use crate::{
    effects::{Change, Pace, Query, Task, Write},
    engine::{
        Event, Next, Observed, Turn, decide,
        diagnosis::{Diagnosis, diagnose},
    },
    model::{kind::Kind, reason::Notice},
    traffic::route::Route,
};

/// After this many writes, what was read is too old to go on with.
const MOST_WRITES: usize = 30;

/// What was found or stored, or why the API server has refused.
pub type Answer<T> = Result<T, String>;

/// The objects that one query has found.
pub type Found<Object> = Answer<Vec<Object>>;

pub trait Reader {
    type Object: Borrow<Value>;
    /// It ends the pass, as a conflict or a lost connection does.
    type Error: From<serde_json::Error>;

    fn now(&self) -> Timestamp;

    /// One answer for each query.
    fn read(
        &mut self,
        seen: &Observed,
        queries: &[Query],
    ) -> impl Future<Output = Result<Vec<Found<Self::Object>>, Self::Error>>;

    /// An answer that costs no request. It may lag, but not behind an earlier read or write.
    fn recall(&mut self, _: &Query) -> Option<Vec<Self::Object>> {
        None
    }

    /// Whether it knows the object's latest version only from a watch.
    fn is_hearsay(&self, _: Kind, _name: &str) -> bool {
        false
    }

    /// What it recalls of this kind has turned out to be wrong.
    fn doubt(&mut self, _: Kind) {}
}

pub trait Api: Reader {
    /// Asks for a place among the running rollouts.
    fn turn(&mut self) -> Turn;

    /// The object as a dry run would store it.
    fn rehearse(&mut self, write: &Write) -> impl Future<Output = Result<Answer<Self::Object>, Self::Error>>;

    /// The object as it is now stored, or none if it was deleted.
    fn send(
        &mut self,
        seen: &Observed,
        write: &Write,
    ) -> impl Future<Output = Result<Answer<Option<Self::Object>>, Self::Error>>;

    /// Hears of each write that counts as refused, whether or not it was sent.
    fn note_refusal(&mut self, write: &Write, cause: &str) -> Result<(), Self::Error>;
}

pub enum Done {
    /// As [`Next::Rest`]. With a `refusal`, something that is still needed has failed, so the pass is worth repeating.
    Rest { until: Option<Timestamp>, watch: Vec<Query>, tasks: Vec<Task>, refusal: Option<String> },
    /// There is more to do, after reading afresh.
    OutOfWrites,
}

/// Drives one pass.
#[derive(Default)]
pub struct Driver {
    /// The caller keeps it from one pass to the next.
    pub pace: Pace,
    /// A refusal has been reported already.
    pub is_retry: bool,
    /// What has happened. The caller reports it afterwards, so that no Event stands between a decision and its effect.
    pub events: Vec<Event>,
    writes: usize,
    sources: Sources,
}

impl Driver {
    pub fn new(pace: Pace, is_retry: bool) -> Self {
        Self { pace, is_retry, ..Self::default() }
    }

    pub async fn run<A: Api>(&mut self, seen: &mut Observed, api: &mut A) -> Result<Done, A::Error> {
        loop {
            if let Some(done) = self.step(seen, api).await? {
                return Ok(done);
            }
        }
    }

    /// Decides once, and does what that calls for.
    pub async fn step<A: Api>(&mut self, seen: &mut Observed, api: &mut A) -> Result<Option<Done>, A::Error> {
        match decide(seen, api.now()) {
            Next::Read(queries) => self.sources.read(seen, api, queries).await?,
            Next::Turn => seen.turn = api.turn(),
            Next::Try(write) => {
                let objection = api
                    .rehearse(&write)
                    .await?
                    .map_or_else(Some, |it| Route::read(write.kind, it.borrow()).objection());
                seen.trials.push((*write, objection));
            }
            Next::Write(..) if self.writes == MOST_WRITES => return Ok(Some(Done::OutOfWrites)),
            Next::Write(write, events) => {
                let doubtful = self.sources.unconfirmed(seen, api, &write);
                if !doubtful.is_empty() {
                    let is_sound = self.sources.confirm(seen, api, doubtful).await?;
                    return Ok((!is_sound).then_some(Done::OutOfWrites));
                }
                match self.write(seen, api, &write).await? {
                    Ok(()) => self.events.extend(events),
                    Err(cause) => self.refuse(seen, api, &write, cause)?,
                }
            }
            Next::Rest { until, watch, tasks } => {
                let unfollowable = seen.unfollowable();
                unfollowable
                    .iter()
                    .for_each(|cause| self.warn(Notice::NewerRevision, format!("Waiting, because {cause}")));
                return Ok(Some(Done::Rest { until, watch, tasks, refusal: seen.pending_refusal().or(unfollowable) }));
            }
        }
        Ok(None)
    }

    async fn write<A: Api>(&mut self, seen: &mut Observed, api: &mut A, write: &Write) -> Result<Answer<()>, A::Error> {
        self.writes += 1;
        // With no webhook, the Deployment controller undoes writes until the hold has ended. The budget bounds that.
        if !seen.is_offline
            && let Err(cause) = self.pace.admit(write, api.now())
        {
            return Ok(Err(cause));
        }
        match api.send(seen, write).await? {
            Err(cause) => {
                self.pace.forget(write);
                return Ok(Err(cause));
            }
            Ok(None) => {
                self.sources.note_deletion(write);
                seen.forget(write.kind, &write.target.name);
            }
            Ok(Some(stored)) => {
                self.sources.note_live(write.kind, &write.target.name);
                seen.absorb(write.kind, stored.borrow())?;
                let is_unchanged = stored.borrow()["metadata"]["resourceVersion"] == write.target.version;
                if is_unchanged && !matches!(write.change, Change::Status(_)) {
                    return Ok(Err("the write had no effect; check Rollgate's webhook configuration".into()));
                }
            }
        }
        Ok(Ok(()))
    }

    fn refuse<A: Api>(
        &mut self,
        seen: &mut Observed,
        api: &mut A,
        write: &Write,
        cause: String,
    ) -> Result<(), A::Error> {
        let name = &write.target.name;
        api.note_refusal(write, &cause)?;
        if write.is_optional {
            self.warn(Notice::ConfigRefused, format!("Cannot write {} {name}: {cause}", write.kind.name()));
            seen.optional_refusal = Some(cause);
            return Ok(());
        }
        if write.is_record() {
            let message = format!("The status of revision {name} is out of date, and cannot be written: {cause}");
            self.warn(Notice::StatusRefused, message);
        }
        seen.refuse_write(write, &cause);
        Ok(())
    }

    fn warn(&mut self, notice: Notice, message: String) {
        self.events.extend((!self.is_retry).then(|| Event::new(notice, message)));
    }
}

/// Runs [`diagnose`] to its end.
pub(crate) async fn examine<R: Reader>(mut seen: Observed, reader: &mut R) -> Result<Diagnosis, R::Error> {
    loop {
        match diagnose(&seen, reader.now()) {
            Ok(diagnosis) => return Ok(diagnosis),
            Err(queries) => Sources::default().read(&mut seen, reader, queries).await?,
        }
    }
}
