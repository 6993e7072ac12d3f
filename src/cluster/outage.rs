//! Tells from its watches and the calls for the Lease, which every replica has, when the API server has been away.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use jiff::Timestamp;
use kube::runtime::watcher;
use serde_json::Value;

use super::Error;
use crate::model::{json::Json, marks, span::Span};

/// A slow API server keeps its watches, so a timeout counts only once they have gone on for this long.
const SILENCE: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub struct Outages {
    catch_up: Span,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    failing_since: Option<Instant>,
    until: Option<Timestamp>,
}

impl Outages {
    pub fn new(catch_up: Span) -> Self {
        Self { catch_up, state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// When other clients will have caught up, if that is still to come.
    pub fn catch_up_until(&self) -> Option<Timestamp> {
        self.state().until.filter(|until| *until > Timestamp::now())
    }

    /// `None` is a call that timed out. One failure alone is only a broken connection.
    pub(super) fn note<T>(&self, result: Option<&Result<T, Error>>) {
        let mut state = self.state();
        let needed = match result {
            None => SILENCE,
            Some(Err(error)) if error.code().is_none_or(|code| code >= 500) => Duration::ZERO,
            Some(_) => return state.failing_since = None,
        };
        if state.failing_since.is_some_and(|since| since.elapsed() >= needed) {
            state.until = state.until.max(Some(self.catch_up.after(Timestamp::now())));
        }
        state.failing_since.get_or_insert_with(Instant::now);
    }

    /// A restart can fall between two calls for the Lease, but it breaks every watch.
    pub(super) fn note_watch(&self, error: &watcher::Error) {
        // One kind's watch can get a 5xx for ever, from a broken conversion webhook.
        if let watcher::Error::WatchStartFailed(kube::Error::Service(cause)) = error {
            self.note::<()>(Some(&Err(Error::Unreachable(cause.to_string()))));
        }
    }

    /// Keeps the moment on the Lease, for a leader that starts after the outage.
    pub(super) fn share(&self, lease: &mut Value) {
        let stored = lease.annotation(marks::CATCH_UP_UNTIL).and_then(|text| text.parse::<Timestamp>().ok());
        let (now, mut state) = (Timestamp::now(), self.state());
        let stored = stored.map(|stored| stored.min(self.catch_up.after(now)));
        state.until = state.until.max(stored).filter(|until| *until > now);
        lease.set_annotation(marks::CATCH_UP_UNTIL, state.until.map(|until| until.to_string()).as_deref());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn after(calls: &str) -> Outages {
        let outages = Outages::new(Span::seconds(60));
        for call in calls.split(' ') {
            let result = match call {
                "timeout" => None,
                "ok" => Some(Ok(())),
                "cut" => Some(Err(Error::Unreachable(String::new()))),
                code => Some(Err(Error::Refused { code: code.parse().unwrap(), message: String::new() })),
            };
            outages.note(result.as_ref());
        }
        outages
    }

    #[test]
    fn only_repeated_failures_of_the_server_are_an_outage() {
        for calls in ["ok", "cut ok cut", "409 409", "403 403", "timeout timeout"] {
            assert_eq!(after(calls).catch_up_until(), None, "{calls}");
        }
        for calls in ["cut cut ok", "cut 503", "timeout cut"] {
            assert!(after(calls).catch_up_until().is_some(), "{calls}");
        }
        let silent = after("timeout");
        silent.state().failing_since = Instant::now().checked_sub(SILENCE);
        silent.note::<()>(None);
        assert!(silent.catch_up_until().is_some());
    }

    #[test]
    fn a_stored_moment_cannot_prolong_the_wait_and_goes_when_it_has_passed() {
        let lease = |until: &str| json!({"metadata": {"annotations": {marks::CATCH_UP_UNTIL: until}}});
        let outages = after("ok");
        outages.share(&mut lease("2999-01-01T00:00:00Z"));
        assert!(outages.catch_up_until().unwrap() <= Span::seconds(60).after(Timestamp::now()));
        for mut lease in ["2020-01-01T00:00:00Z", "soon"].map(lease) {
            after("ok").share(&mut lease);
            assert!(!lease.to_string().contains(marks::CATCH_UP_UNTIL));
        }
    }
}
