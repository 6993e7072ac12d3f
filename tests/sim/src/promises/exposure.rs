//! A template that is not promoted gets no more requests than its plan says, and none soon after a rollback.

use rollgate::model::kind::Kind;

use super::Promises;
use crate::{
    Verdict,
    excuses::Promise,
    ledger::{Attempt, Ledger},
    network::Network,
    pods::version,
    store::Store,
};

/// Enough for a worker that is interrupted, and for the lag of the endpoints and the router.
const ROLLBACK_TICKS: u32 = 12;

pub(super) fn limit(ledger: &Ledger, attempt: &Attempt) -> Option<u32> {
    if ledger.promoted.contains(&attempt.version) { None } else { attempt.allowed_weight() }
}

/// Pods that have taken stable's place or room can only go batch by batch.
pub(super) fn must_be_off(store: &Store, ledger: &Ledger, attempt: &Attempt) -> bool {
    attempt.since_rollback.is_some()
        && !store.is_in_place()
        && !ledger.promoted.contains(&attempt.version)
        && attempt.plans.iter().all(|plan| plan["spec"]["capacity"].is_null())
}

impl Promises {
    pub(super) fn check_exposure(&self, store: &Store, network: &Network) -> Verdict {
        let Some(attempt) = self.ledger.attempts.last().filter(|it| !it.has_ended) else { return Ok(()) };
        let Some(allowed) = limit(&self.ledger, attempt).or(attempt.since_rollback.map(|_| 100)) else { return Ok(()) };
        let share = network.share(|pod| store.get(Kind::Pod, pod).is_some_and(|pod| version(&pod) == attempt.version));
        // The router may still be behind on an earlier attempt at the same template.
        let earlier = self.ledger.attempts.iter().filter(|it| it.version == attempt.version);
        let allowed = earlier.map(|it| it.allowed_weight().unwrap_or(100)).fold(allowed, u32::max);
        self.excuses.require(Promise::Exposure, share <= f64::from(allowed) + 0.01, || {
            format!("{} gets {share:.0}% of the requests, and may have {allowed}%", attempt.version)
        })?;
        let is_due = must_be_off(store, &self.ledger, attempt) && attempt.since_rollback > Some(ROLLBACK_TICKS);
        self.excuses.require(Promise::Rollback, !is_due || share == 0.0, || {
            format!("{} still gets {share:.0}% of the requests", attempt.version)
        })
    }
}
