//! The worker around the real driver. It runs only when a watch or a deadline would wake it, and may crash after any write.

use fastrand::Rng;
use futures::FutureExt;
use jiff::Timestamp;
use rollgate::{
    driver::{Done, Driver},
    engine::{Measurement, Observed, Pace, Query, Reading, Task},
    model::{handle::Handle, kind::Kind, span::Span},
};

use crate::{
    Verdict,
    feeds::Feeds,
    link::{Halt, Link, Seen},
    outside::Outside,
    promises::Promises,
    staleness::Staleness,
    store::{NAMESPACE, Store, Verb},
    story::INTERVAL,
};

/// More requests than this in one tick are a hot loop.
const MOST_REQUESTS: u32 = 400;
/// A write can meet a conflict only if something has changed since its pass read the cluster.
const MOST_FUTILE_WRITES: u32 = 2;
const RETRY: Span = Span::seconds(2);

#[derive(Default)]
pub struct Worker {
    pub down_until: u32,
    /// A kind of route that no plan uses, and that can never be listed.
    pub broken_kind: Option<Kind>,
    pub trusted_kind: Option<Kind>,
    pub feeds: Feeds,
    /// It is kept on the Lease, so it outlives a crash.
    pub catch_up_until: Option<Timestamp>,
    /// What it has read, while it is in the middle of a pass.
    pass: Option<(Observed, Driver)>,
    seen: Seen,
    pace: Pace,
    /// The requests of this tick.
    requests: u32,
    /// The store's version when the pass began, and the conflicts in a row that no change explains.
    began_at: u64,
    futile_writes: u32,
    until: Option<Timestamp>,
    /// Each with the moment at which it ends.
    running: Vec<(Task, Timestamp)>,
    measurements: Vec<Measurement>,
    last_running: Option<String>,
    pub must_run: bool,
    was_interrupted: bool,
    /// How often it has crashed.
    life: u32,
    outside: Outside,
}

impl Worker {
    pub fn is_resting(&self, store: &Store) -> bool {
        self.pass.is_none() && !self.has_reason_to_run(store)
    }

    fn has_reason_to_run(&self, store: &Store) -> bool {
        self.must_run
            || self.until.is_some_and(|until| until <= store.now())
            || store.wakeups.iter().any(|version| !self.seen.versions.contains(version))
            || self
                .seen
                .answers
                .iter()
                .any(|(query, answer, at)| store.changed_at(&[query.kind]) > *at && store.query(query) != *answer)
    }

    pub fn crash(&mut self, down_until: u32) {
        let (life, outside) = (self.life + 1, std::mem::take(&mut self.outside));
        let Self { catch_up_until, broken_kind, trusted_kind, .. } = *self;
        *self = Self {
            down_until,
            catch_up_until,
            broken_kind,
            trusted_kind,
            must_run: true,
            life,
            outside,
            ..Self::default()
        };
    }

    pub fn tick(&mut self, store: &mut Store, promises: &mut Promises, noise: u8, rng: &mut Rng) -> Verdict {
        self.end_tasks(store, promises)?;
        self.requests = 0;
        // The cluster may move on under a pass, but not in two ticks running.
        let may_stop = !std::mem::take(&mut self.was_interrupted);
        // Numbers of their own, so that a seed's story does not depend on what the worker reads.
        let mut luck = Rng::with_seed(rng.get_seed() ^ store.version);
        self.must_run |= self.feeds.break_some(noise, &mut luck);
        while self.requests <= MOST_REQUESTS && self.futile_writes <= MOST_FUTILE_WRITES {
            self.must_run |= self.feeds.deliver(store, noise, &mut luck);
            if store.tick < self.down_until || self.is_resting(store) {
                return Ok(());
            }
            if may_stop && self.pass.is_some() && rng.u8(..100) < noise / 2 {
                self.was_interrupted = true;
                return Ok(());
            }
            self.step(store, promises, noise, rng)?;
        }
        Err("Requests: the worker is in a hot loop".into())
    }

    fn end_tasks(&mut self, store: &mut Store, promises: &mut Promises) -> Verdict {
        for (task, ended) in self.running.extract_if(.., |(_, end)| *end <= store.now()) {
            let reading = self.outside.answer(store, &task, self.life, &mut promises.measured)?;
            self.measurements.retain(|it| it.scope != task.scope || !matches!(it.reading, Reading::Polled(..)));
            self.measurements.drain(..self.measurements.len().saturating_sub(15));
            self.measurements.push(Measurement { scope: task.scope, ended, reading });
            self.must_run = true;
        }
        self.outside.tick(store)
    }

    fn step(&mut self, store: &mut Store, promises: &mut Promises, noise: u8, rng: &mut Rng) -> Verdict {
        let (mut seen, mut driver) = self.pass.take().unwrap_or_else(|| self.begin(store));
        let Self { outside, feeds, broken_kind, trusted_kind, .. } = self;
        let (broken_kind, trusted_kind) = (*broken_kind, *trusted_kind);
        let mut link = Link {
            store,
            promises,
            outside,
            seen: &mut self.seen,
            feeds,
            broken_kind,
            trusted_kind,
            requests: 0,
            has_written: false,
        };
        let done = driver.step(&mut seen, &mut link).now_or_never().ok_or("the driver has waited for nothing")?;
        let Link { requests, has_written, .. } = link;
        self.requests += requests;
        match done {
            Err(Halt::Breach(breach)) => return Err(breach),
            Ok(None) if has_written && rng.u8(..100) < noise / 2 => {
                store.say(|| "the worker crashes".into());
                self.crash(store.tick + rng.u32(..3));
                return Ok(());
            }
            Ok(None) => {
                self.pass = Some((seen, driver));
                return Ok(());
            }
            Err(Halt::Stale) => {
                self.must_run = true;
                self.futile_writes += u32::from(self.began_at == store.version && !self.feeds.is_lagging());
            }
            Ok(Some(Done::OutOfWrites)) => self.must_run = true,
            Ok(Some(Done::Rest { until, watch, tasks, refusal })) => {
                let is_refused = refusal.is_some() || store.denied().is_some_and(|(verb, _)| verb == Verb::Read);
                let retry = is_refused.then(|| RETRY.after(store.now()));
                self.until = until.filter(|_| seen.is_engaged()).into_iter().chain(retry).min();
                self.rest(&seen, &watch, tasks, store.now());
            }
        }
        self.pace = driver.pace;
        Ok(())
    }

    fn begin(&mut self, store: &mut Store) -> (Observed, Driver) {
        store.wakeups.clear();
        let mut seen = Observed::new(NAMESPACE, Handle::new(store.kind(), "web"));
        (seen.measurements, seen.secret) = (self.measurements.clone(), Some(self.life.to_string()));
        (seen.last_running, seen.catch_up_until) = (self.last_running.take(), self.catch_up_until);
        seen.freezes = store.freezes();
        (self.seen, self.until, self.must_run) = Default::default();
        self.began_at = store.version;
        self.seen.staleness = Staleness::new(store);
        self.feeds.memory.begin_pass();
        (seen, Driver::new(std::mem::take(&mut self.pace), false))
    }

    fn rest(&mut self, seen: &Observed, watch: &[Query], mut tasks: Vec<Task>, now: Timestamp) {
        self.last_running = seen.active_revision().map(|revision| revision.meta.name.clone());
        self.running.retain(|(task, _)| tasks.iter().any(|it| it.is_same_as(task)));
        tasks.retain(|task| self.running.iter().all(|(other, _)| !other.is_same_as(task)));
        self.running.extend(tasks.into_iter().map(|task| (task, Span::seconds(INTERVAL.into()).after(now))));
        let is_unfed = |query: &Query| watch.contains(query) && !self.feeds.memory.has(query);
        self.seen.answers.retain(|(query, ..)| is_unfed(query) && seen.is_engaged());
        self.futile_writes = 0;
    }
}
