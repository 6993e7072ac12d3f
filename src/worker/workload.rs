//! The task of one workload: drive it as far as it goes, then sleep until something changes.

use std::time::Duration;

use futures::{StreamExt, stream::FuturesUnordered};
use jiff::Timestamp;

use super::{
    Shared,
    drive::{Driver, Halt, Rest, Writer},
    queue::{Inbox, Key, backoff},
};
use crate::{
    cluster::metrics::Metrics,
    model::{handle::Handle, kind::Kind, span::Span},
    tasks::runner::Runner,
};

/// Pods change many times while they start, and only their failures matter here.
const POD_PAUSE: Duration = Duration::from_secs(1);
/// Controllers' writes come in bursts, and so do measurements. One pass is enough for each burst.
const BURST: Duration = Duration::from_millis(40);
const WATCH_RETRY: Duration = Duration::from_secs(5);

/// Takes the workload out of the metrics when its task ends or leadership is lost.
struct Tracked<'a>(&'a Metrics, &'a str, String);

impl Drop for Tracked<'_> {
    fn drop(&mut self) {
        self.0.track(self.1, &self.2, None);
    }
}

pub async fn attend(shared: &Shared, key: &Key, inbox: &Inbox) {
    let handle = Handle::new(key.kind, &key.name);
    let _tracked = Tracked(&shared.cluster.metrics, &key.namespace, handle.to_string());
    let (mut failures, mut runner) = (0, Runner::default());
    let mut was_refused = false;
    let secret = random_text();
    let ask_turn = shared.slots.as_ref().map(|slots| || slots.ask(key));
    let (mut decisions, mut last_running, mut pause) = (inbox.decisions(), None, Duration::ZERO);
    loop {
        let permit = tokio::select! {
            permit = async { tokio::time::sleep(pause).await; shared.permits.acquire().await } => permit,
            permit = async { drop(decisions.changed().await); shared.decision_permits.acquire().await } => permit,
        };
        inbox.clear();
        decisions.mark_unchanged();
        pause = Duration::ZERO;
        let mut driver = Driver::new(&shared.cluster, Writer::Leader(&shared.fence), &key.namespace, handle.clone());
        driver.seen.copyable = shared.scope.copyable(&key.namespace);
        driver.seen.measurements.clone_from(&runner.measurements);
        driver.seen.secret.clone_from(&secret);
        driver.seen.custom_routers.clone_from(&shared.scope.custom_routers);
        driver.seen.last_running = last_running;
        driver.seen.catch_up_until = shared.cluster.outages.catch_up_until();
        driver.is_retry = was_refused;
        driver.ask_turn = ask_turn.as_ref().map(|ask| ask as _);
        let result = driver.drive().await;
        drop(permit);
        last_running = driver.seen.active_revision().map(|revision| revision.meta.name.clone());
        if let Some(slots) = shared.slots.as_ref().filter(|_| result.is_ok()) {
            slots.settle(key, driver.seen.active_revision()).iter().for_each(|next| shared.queue.nudge(next));
        }
        shared.tasks.announce(&key.namespace, std::mem::take(&mut driver.announcements));
        match result {
            Ok(Rest { refusal: None, watch, .. }) if !driver.seen.is_engaged() && watch.is_empty() => {
                runner.want(&shared.tasks, &key.namespace, Vec::new());
                if shared.queue.retire(key, &driver.versions) {
                    return;
                }
            }
            Ok(mut rest) => {
                let status = driver.seen.active_revision().map(|revision| &revision.status);
                shared.cluster.metrics.track(&key.namespace, &handle.to_string(), status);
                was_refused = rest.refusal.is_some();
                failures = if rest.refusal.is_some() { failures + 1 } else { 0 };
                let retry = rest.refusal.take().map(|_| backoff(failures));
                runner.want(&shared.tasks, &key.namespace, std::mem::take(&mut rest.tasks));
                let versions = std::mem::take(&mut driver.versions);
                drop(driver);
                tokio::select! {
                    () = runner.measured() => pause = BURST,
                    () = inbox.news(&versions) => pause = BURST,
                    () = sleep(shared, key, rest, retry) => {}
                }
            }
            Err(Halt::Stale) if failures < 3 => failures += 1,
            Err(halt) => {
                if !matches!(halt, Halt::Stale) {
                    tracing::warn!(namespace = key.namespace, workload = key.name, error = %halt, "will try again");
                }
                failures += 1;
                let longest =
                    if matches!(halt, Halt::Stale) { Duration::from_millis(200) } else { Duration::from_secs(3) };
                tokio::time::sleep(backoff(failures).min(longest)).await;
            }
        }
    }
}

fn random_text() -> Option<String> {
    let bytes: [u8; 32] = ring::rand::generate(&ring::rand::SystemRandom::new()).ok()?.expose();
    Some(format!("{bytes:?}"))
}

async fn sleep(shared: &Shared, key: &Key, rest: Rest, retry: Option<Duration>) {
    // A millisecond more, so that the moment has come when the engine looks.
    let due = rest.until.map(|until| Span::between(Timestamp::now(), until).duration() + Duration::from_millis(1));
    let watch = |(query, version): (crate::engine::Query, String)| async move {
        if query.kind == Kind::Pod {
            tokio::time::sleep(POD_PAUSE).await;
        }
        if shared.cluster.changed_since(&key.namespace, &query, version).await.is_err() {
            tokio::time::sleep(WATCH_RETRY).await;
        }
    };
    let mut watches: FuturesUnordered<_> = rest.watch.into_iter().map(watch).collect();
    tokio::select! {
        () = tokio::time::sleep(due.into_iter().chain(retry).min().unwrap_or(Duration::MAX)) => {}
        Some(()) = watches.next() => {}
    }
}
