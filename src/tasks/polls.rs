//! Answers the questions that gates have. All workloads with the same question and the same rights share one call.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use jiff::Timestamp;
use tokio::sync::Semaphore;

use super::{Caller, blocker, precedents};
use crate::{
    effects::{Poll, Polled, Reading, Subject},
    egress::failure,
    model::json::to_text,
};

const MOST_CALLS: usize = 16;

struct Answer {
    at: Timestamp,
    expires_at: Timestamp,
    found: Polled,
    /// For a namespace of this cluster, those that it lets ask.
    audience: Option<Vec<String>>,
}

/// Whoever calls holds the lock, so the others wait for that answer.
type Slot = Arc<tokio::sync::Mutex<Option<Answer>>>;

pub(super) struct Polls {
    slots: Mutex<HashMap<String, Slot>>,
    calls: Semaphore,
}

impl Default for Polls {
    fn default() -> Self {
        Self { slots: Mutex::default(), calls: Semaphore::new(MOST_CALLS) }
    }
}

impl Polls {
    pub async fn ask(&self, caller: Caller<'_>, poll: &Poll) -> Reading {
        let slot = self.slot(to_text(&(&poll.subject, owner(caller, &poll.subject))));
        let mut slot = slot.lock().await;
        let answer = match slot.take().filter(|it| Timestamp::now() < poll.interval.after(it.at)) {
            Some(recent) => slot.insert(recent),
            None => {
                let _turn = self.calls.acquire().await;
                let ((found, audience), at) = (call(caller, &poll.subject).await, Timestamp::now());
                slot.insert(Answer { at, expires_at: poll.interval.after(at), found, audience })
            }
        };
        let is_refused = answer.audience.as_ref().is_some_and(|all| all.iter().all(|it| it != caller.namespace));
        let found = match (&answer.found, &poll.subject) {
            (_, Subject::Revisions { namespace, .. }) if is_refused => {
                Polled::Failed(precedents::lack_of_consent(namespace, caller.namespace))
            }
            (Polled::Precedents(all), _) => {
                Polled::Precedents(all.iter().filter(|it| it.workload == poll.workload).cloned().collect())
            }
            (found, _) => found.clone(),
        };
        Reading::Polled(answer.at, found)
    }

    fn slot(&self, key: String) -> Slot {
        let (mut slots, now) = (self.slots.lock().unwrap_or_else(PoisonError::into_inner), Timestamp::now());
        let is_recent = |slot: &Slot| slot.try_lock().is_ok_and(|it| it.as_ref().is_some_and(|it| now < it.expires_at));
        slots.retain(|_, slot| Arc::strong_count(slot) > 1 || is_recent(slot));
        slots.entry(key).or_default().clone()
    }
}

fn owner(caller: Caller<'_>, subject: &Subject) -> Option<String> {
    match subject {
        Subject::Alerts(source) => caller.owner(&source.address, source.secret_ref.as_ref()),
        Subject::Series(source) => caller.owner(&source.address, source.secret_ref.as_ref()),
        Subject::Revisions { api, .. } => api.as_ref().and_then(|(url, secret)| caller.owner(url, Some(secret))),
    }
}

async fn call(caller: Caller<'_>, subject: &Subject) -> (Polled, Option<Vec<String>>) {
    let mut audience = None;
    let found = match subject {
        Subject::Alerts(source) => blocker::alerts(caller, source).await,
        Subject::Series(source) => blocker::series(caller, source).await,
        Subject::Revisions { namespace, api: Some(api) } => precedents::abroad(caller, namespace, api).await,
        Subject::Revisions { namespace, api: None } => {
            precedents::at_home(&caller.context.cluster, namespace).await.map_err(failure).map(|(all, allowed)| {
                audience = Some(allowed);
                Polled::Precedents(all)
            })
        }
    };
    (found.unwrap_or_else(|failure| Polled::Failed(failure.0)), audience)
}
