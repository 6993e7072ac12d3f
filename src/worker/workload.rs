//! The task of one workload: drive it as far as it goes, then sleep until something changes.

use std::{collections::BTreeSet, pin::pin, sync::Arc, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use jiff::Timestamp;
use tokio::sync::{SemaphorePermit, watch};

use super::{
    Shared,
    drive::{Driver, Halt, Rest, Writer},
    lanes::LONGEST_TURN,
    queue::{Inbox, Key, backoff, lock},
    recollection::Recollection,
};
use crate::{
    cluster::metrics::Metrics,
    effects::{Pace, Query},
    engine::{Turn, Urgency},
    model::{handle::Handle, kind::Kind, span::Span},
    tasks::runner::Runner,
};

/// Pods change many times while they start, and only their failures matter here.
const POD_PAUSE: Duration = Duration::from_secs(1);
/// Controllers' writes come in bursts, and so do measurements. One pass is enough for each burst.
const BURST: Duration = Duration::from_millis(5);
/// In a mass release the controllers are slow, and their bursts are long.
const BURST_IN_A_CROWD: Duration = Duration::from_millis(500);
const WATCH_RETRY: Duration = Duration::from_secs(5);
const LONGEST_BACKOFF: Duration = Duration::from_secs(3);
/// Conflicts in a row that are tried again at once, and that are no longer normal.
const QUICK_CONFLICTS: u32 = 3;
const MANY_CONFLICTS: u32 = 8;
/// How often routes that could not be read are asked for leftovers again.
const LEFTOVER_ATTEMPTS: u32 = 4;

/// Takes the workload out of the metrics when its task ends or leadership is lost.
struct Tracked<'a>(&'a Metrics, &'a str, String);

impl Drop for Tracked<'_> {
    fn drop(&mut self) {
        self.0.track(self.1, &self.2, None);
    }
}

/// What a workload's task keeps from one pass to the next.
struct Attendant<'a> {
    shared: &'a Shared,
    key: &'a Key,
    inbox: &'a Inbox,
    recollection: &'a Recollection<'a>,
    alarms: watch::Receiver<()>,
    runner: Runner,
    pace: Pace,
    secret: Option<String>,
    last_running: Option<String>,
    urgency: Urgency,
    /// Passes in a row that met a refusal, a conflict or an error.
    failures: u32,
    was_refused: bool,
}

pub async fn attend(shared: &Shared, key: &Key, inbox: &Arc<Inbox>) {
    let handle = Handle::new(key.kind, &key.name);
    let _tracked = Tracked(&shared.cluster.metrics, &key.namespace, handle.to_string());
    let ask_turn = shared.slots.as_ref().map(|slots| || slots.ask(key));
    let recollection = &Recollection::new(shared, key, inbox);
    let mut attendant = Attendant {
        shared,
        key,
        inbox,
        recollection,
        alarms: inbox.alarms(),
        runner: Runner::default(),
        pace: Pace::default(),
        secret: random_text(),
        last_running: None,
        urgency: Urgency::default(),
        failures: 0,
        was_refused: false,
    };
    let mut pause = Some(inbox.first_pause);
    while let Some(length) = pause {
        let permit = attendant.await_turn(length).await;
        let mut driver = attendant.driver(&handle, ask_turn.as_ref().map(|ask| ask as _));
        let (result, has_measured) = attendant.drive(&mut driver, permit).await;
        pause = match result {
            // The tasks that it asks for may have ended meanwhile.
            Ok(_) if has_measured => Some(Duration::ZERO),
            Ok(rest) => attendant.rest(driver, rest).await,
            Err(halt) => Some(attendant.back_off(&driver, &halt)),
        };
    }
}

impl<'a> Attendant<'a> {
    /// Waits for `pause` and then for a lane. An alarm cuts that short.
    async fn await_turn(&mut self, pause: Duration) -> Option<SemaphorePermit<'a>> {
        let (lanes, Urgency { is_exposed, is_pressing, gives_up_at }) = (&self.shared.lanes, self.urgency);
        let mut queueing = pin!(async {
            tokio::time::sleep(pause).await;
            if is_pressing { None } else { lanes.enter(is_exposed).await }
        });
        loop {
            tokio::select! {
                biased;
                _ = self.alarms.changed() => return if is_exposed { None } else { lanes.enter(true).await },
                permit = &mut queueing => return permit,
                is_alarming = self.runner.next_is_alarming() => if is_alarming { self.inbox.sound_alarm() },
                () = tokio::time::sleep(time_until(gives_up_at)) => return None,
            }
        }
    }

    fn driver(&mut self, handle: &Handle, ask_turn: Option<&'a (dyn Fn() -> Turn + Sync)>) -> Driver<'a> {
        let (shared, namespace) = (self.shared, &self.key.namespace);
        self.inbox.clear();
        self.alarms.mark_unchanged();
        let mut driver = Driver::new(&shared.cluster, Writer::Leader(&shared.fence), namespace, handle.clone());
        driver.seen.copyable = shared.scope.copyable(namespace);
        driver.seen.measurements.clone_from(&self.runner.measurements);
        driver.seen.secret.clone_from(&self.secret);
        driver.seen.custom_routers.clone_from(&shared.scope.custom_routers);
        driver.seen.outreach.clone_from(&shared.tasks.outreach);
        driver.seen.last_running = self.last_running.take();
        driver.seen.catch_up_until = shared.cluster.outages.catch_up_until();
        (driver.seen.freezes, driver.seen.unread_freezes) = shared.freezes.of(namespace);
        driver.seen.route_namespaces.clone_from(&lock(&self.inbox.route_namespaces));
        (driver.recollection, driver.remembers) = (Some(self.recollection), self.recollection.begin_pass());
        driver.seen.is_crowded = lock(&shared.crowd).is_there(Timestamp::now());
        driver.is_retry = self.was_refused;
        driver.ask_turn = ask_turn;
        driver.pace = std::mem::take(&mut self.pace);
        driver.alarms = self.urgency.is_exposed.then(|| self.alarms.clone());
        driver
    }

    /// Makes one pass. Also returns whether a measurement came in during it.
    async fn drive(
        &mut self,
        driver: &mut Driver<'_>,
        mut permit: Option<SemaphorePermit<'_>>,
    ) -> (Result<Rest, Halt>, bool) {
        let (shared, key, mut has_measured) = (self.shared, self.key, false);
        let ran = driver.seen.last_running.clone();
        let result = {
            // Boxed, so that a task which rests does not keep the room for it.
            let (mut driving, mut turn) = (Box::pin(driver.drive()), pin!(tokio::time::sleep(LONGEST_TURN)));
            loop {
                tokio::select! {
                    result = &mut driving => break result,
                    () = &mut turn, if permit.is_some() => permit = None,
                    is_alarming = self.runner.next_is_alarming() => {
                        has_measured = true;
                        if is_alarming {
                            self.inbox.sound_alarm();
                        }
                    }
                }
            }
        };
        self.pace = std::mem::take(&mut driver.pace);
        self.last_running = driver.seen.active_revision().map(|revision| revision.meta.name.clone());
        if let Some(revision) = driver.seen.active_revision().filter(|_| self.last_running != ran) {
            lock(&shared.crowd).note_revision(revision.meta.created, Timestamp::now());
        }
        let is_complete = result.is_ok() && (self.last_running.is_some() || driver.seen.pending_refusal().is_none());
        if is_complete || self.last_running.is_some() {
            self.urgency = driver.seen.urgency(Timestamp::now());
        }
        self.urgency.gives_up_at.take_if(|at| *at <= Timestamp::now());
        // A conflict may have kept a rollback from being stored.
        self.urgency.is_pressing |=
            self.urgency.is_exposed && matches!(result, Err(Halt::Stale)) && !driver.has_more_to_do;
        if let Some(slots) =
            shared.slots.as_ref().filter(|_| result.is_ok() && (is_complete || !driver.seen.has_unread()))
        {
            slots.settle(key, driver.seen.active_revision()).iter().for_each(|next| shared.queue.nudge(next));
        }
        shared.tasks.announce(&key.namespace, std::mem::take(&mut driver.announcements));
        (result, has_measured)
    }

    /// Sleeps until there is more to do, and returns the pause before that. With none, the task ends.
    async fn rest(&mut self, mut driver: Driver<'_>, mut rest: Rest) -> Option<Duration> {
        let (shared, key) = (self.shared, self.key);
        self.was_refused = rest.refusal.is_some();
        let must_retry = self.was_refused || (driver.seen.has_unread() && self.failures < LEFTOVER_ATTEMPTS);
        self.failures = if must_retry { self.failures.saturating_add(1) } else { 0 };
        self.runner.want(&shared.tasks, &key.namespace, std::mem::take(&mut rest.tasks));
        let versions: BTreeSet<String> = std::mem::take(&mut driver.versions);
        if !must_retry && !driver.seen.is_engaged() && !driver.follows_any {
            return (!shared.queue.retire(key, &versions)).then_some(Duration::ZERO);
        }
        // A task that stays for the sake of configuration needs one live pass, to watch that by itself.
        if driver.remembers && !driver.seen.is_engaged() && !must_retry {
            self.recollection.note_idle();
            return Some(Duration::ZERO);
        }
        let status = driver.seen.active_revision().map(|revision| &revision.status);
        shared.cluster.metrics.track(&key.namespace, &driver.seen.handle.to_string(), status);
        let burst = if driver.seen.is_crowded { BURST_IN_A_CROWD } else { BURST };
        drop(driver);
        let retry = if must_retry { backoff(self.failures) } else { Duration::MAX };
        let (pause, is_alarming) = tokio::select! {
            is_alarming = self.runner.next_is_alarming() => (burst, is_alarming),
            () = self.inbox.news(&versions) => (burst, false),
            () = async { tokio::time::sleep(POD_PAUSE).await; self.inbox.pod_news.notified().await } => (Duration::ZERO, false),
            () = tokio::time::sleep(time_until(rest.until).min(retry)) => (Duration::ZERO, false),
            // Another member of its release may have failed.
            kind = first_change(shared, key, rest.watch) => (Duration::ZERO, kind == Kind::Revision),
        };
        if is_alarming {
            self.inbox.sound_alarm();
        }
        Some(pause)
    }

    fn back_off(&mut self, driver: &Driver<'_>, halt: &Halt) -> Duration {
        self.failures = if driver.has_more_to_do { 0 } else { self.failures.saturating_add(1) };
        match halt {
            Halt::Stale if self.failures <= QUICK_CONFLICTS => Duration::ZERO,
            Halt::Stale if self.failures <= MANY_CONFLICTS => backoff(1),
            _ => {
                tracing::warn!(namespace = self.key.namespace, workload = self.key.name, error = %halt, "will try again");
                backoff(self.failures).min(LONGEST_BACKOFF)
            }
        }
    }
}

fn random_text() -> Option<String> {
    let bytes: [u8; 32] = ring::rand::generate(&ring::rand::SystemRandom::new()).ok()?.expose();
    Some(format!("{bytes:?}"))
}

/// A millisecond more, so that the moment has come when the engine looks.
fn time_until(moment: Option<Timestamp>) -> Duration {
    moment.map_or(Duration::MAX, |at| Span::between(Timestamp::now(), at).duration() + Duration::from_millis(1))
}

/// Returns the kind of the first query whose answer changes.
async fn first_change(shared: &Shared, key: &Key, queries: Vec<(Query, String)>) -> Kind {
    let watch = |(query, version): (Query, String)| async move {
        if query.kind == Kind::Pod {
            tokio::time::sleep(POD_PAUSE).await;
        }
        if shared.cluster.changed_since(&key.namespace, &query, version).await.is_err() {
            tokio::time::sleep(WATCH_RETRY).await;
        }
        query.kind
    };
    let mut watches: FuturesUnordered<_> = queries.into_iter().map(watch).collect();
    match watches.next().await {
        Some(kind) => kind,
        None => std::future::pending().await,
    }
}
