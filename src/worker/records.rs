//! Logs the record of each finished revision, and delivers it to the installation's webhook.
//!
//! The status says that a record is due, so neither a change of leader nor an outage of the receiver loses one. No rollout waits for it.

use std::{collections::BTreeMap, io::Write, time::Duration};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Shared, halt::Halt};
use crate::{
    cluster::{Place, version_of, watch::Seen},
    model::{
        json::Json,
        kind::Kind,
        outreach::Archive,
        reason::{Notice, Reason},
        revision::Revision,
        span::Span,
        status::{Phase, RevisionStatus},
    },
    tasks, view,
};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const SLOWEST_RETRY: Duration = Duration::from_secs(300);
const PATIENCE: Span = Span::seconds(7 * 86_400);

/// It is one line of JSON whatever the log's format and level. `tracing` could not nest it.
pub(super) fn log(revision: &Revision, namespace: &str, cluster: Option<&str>) {
    let record = view::record::of(revision, namespace, cluster);
    let line =
        json!({"timestamp": Timestamp::now(), "level": "INFO", "message": "finished a revision", "record": record});
    drop(std::io::stderr().write_all(format!("{line}\n").as_bytes()));
}

struct Delivery {
    next_attempt: Instant,
    pause: Duration,
    /// The receiver has it, and only the status does not say so yet.
    is_received: bool,
}

/// Runs until it is dropped. Without a webhook it does nothing.
pub(super) async fn deliver_all(shared: &Shared) {
    let Some(archive) = &shared.tasks.outreach.archive else { return std::future::pending().await };
    let finished = Phase::UNFINISHED.map(|phase| format!("status.phase!={phase}")).join(",");
    let fields = format!("status.record={},{finished}", RevisionStatus::RECORD_DUE);
    let (namespaces, everywhere) = (&shared.scope.namespaces[..], [String::new()]);
    let namespaces = if namespaces.is_empty() { &everywhere } else { namespaces };
    let watch = |namespace: &String| shared.cluster.watch_metadata(Kind::Revision, namespace, "", &fields).boxed();
    let mut changes = stream::select_all(namespaces.iter().map(watch));
    let mut due: BTreeMap<[String; 2], Delivery> = BTreeMap::new();
    loop {
        shared.cluster.metrics.set_unsent_records(due.len());
        let next = due.iter().map(|(key, it)| (it.next_attempt, key)).min().map(|(at, key)| (at, key.clone()));
        let turn = async {
            let Some((at, key)) = next else { return std::future::pending().await };
            tokio::time::sleep_until(at).await;
            key
        };
        tokio::select! {
            biased;
            Some(seen) = changes.next() => if let Seen::Changed(object) = seen {
                let key = ["namespace", "name"].map(|field| object["metadata"][field].text().to_owned());
                due.entry(key).or_insert(Delivery { next_attempt: Instant::now(), pause: FIRST_RETRY, is_received: false });
            },
            key = turn => {
                let Some(mut delivery) = due.remove(&key) else { continue };
                if let Err(cause) = deliver(shared, archive, &key, &mut delivery).await {
                    tracing::warn!(namespace = key[0], revision = key[1], cause, "cannot deliver a record; will try again");
                    (delivery.next_attempt, delivery.pause) = (Instant::now() + delivery.pause, SLOWEST_RETRY.min(delivery.pause * 2));
                    due.insert(key, delivery);
                }
            }
        }
    }
}

async fn deliver(
    shared: &Shared,
    archive: &Archive,
    [namespace, name]: &[String; 2],
    delivery: &mut Delivery,
) -> Result<(), String> {
    let (cluster, place) = (&shared.cluster, Place::new(Kind::Revision, namespace, name));
    let Some(mut stored) = cluster.get(place).await.map_err(|error| error.to_string())? else {
        if !delivery.is_received {
            tracing::warn!(namespace, revision = name, "a revision was deleted before its record was delivered");
        }
        return Ok(());
    };
    let revision = Revision::read(&stored).map_err(|error| error.to_string())?;
    if !revision.status.is_record_due() || !revision.is_finished() {
        return Ok(());
    }
    if !shared.fence.is_open() {
        return Err(Halt::Fenced.to_string());
    }
    if !delivery.is_received {
        let record = view::record::of(&revision, namespace, shared.tasks.outreach.cluster.as_deref());
        match tasks::record::post(&shared.tasks, archive, &record).await {
            Ok(()) => delivery.is_received = true,
            Err(failure) => {
                let gives_up =
                    revision.status.clock.updated_at.is_none_or(|end| PATIENCE.after(end) < Timestamp::now());
                if gives_up || delivery.pause == FIRST_RETRY {
                    warn(shared, &revision, namespace, &failure.0, gives_up).await;
                }
                if !gives_up {
                    return Err(failure.0);
                }
            }
        }
    }
    stored.put(&["status", "record"], if delivery.is_received { "Sent" } else { "Dropped" });
    cluster.set_status(place, version_of(&stored), &stored["status"]).await.map(drop).map_err(|error| error.to_string())
}

async fn warn(shared: &Shared, revision: &Revision, namespace: &str, cause: &str, gives_up: bool) {
    let (workload, number) = (&revision.spec.workload, revision.spec.number);
    let subject: Value = json!({"apiVersion": "apps/v1", "kind": workload.kind, "namespace": namespace, "name": workload.name, "uid": workload.uid});
    let next = if gives_up { "Rollgate has given up" } else { "Rollgate tries again for a week" };
    let message =
        format!("Revision {number}: The webhook in the chart's value record did not get its record: {cause}. {next}");
    shared.cluster.record_event(subject, true, Notice::RecordNotDelivered.name(), &message).await;
}
