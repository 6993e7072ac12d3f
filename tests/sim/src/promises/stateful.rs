//! A StatefulSet loses one ready pod at a time, keeps to its owner's partition, and goes back only if its plan says so.

use rollgate::model::{hold::Hold, json::Json, kind::Kind};
use serde_json::Value;

use super::Promises;
use crate::{
    Verdict,
    excuses::Promise,
    ledger::Attempt,
    pods::{cannot_start, is_ready, version},
    stateful_set_controller::place,
    store::{Object, Store, name},
};

impl Attempt {
    pub(super) fn may_have_kept_pods(&self) -> bool {
        self.has_started && self.plans.iter().any(|plan| plan["spec"]["onFailure"] == "Stop")
    }
}

impl Promises {
    /// `is_cleared` if a running attempt at its template has begun.
    pub(super) fn may_start(&self, store: &Store, pod: &Value, is_cleared: bool) -> bool {
        let is_kept = |it: &Attempt| it.version == version(pod) && it.may_have_kept_pods();
        let is_canary = is_cleared || self.ledger.attempts.iter().any(is_kept);
        self.ledger.promoted.contains(&version(pod))
            || (is_canary && place(&store.workload(), pod) >= self.ledger.least_partition)
    }

    /// By Rollgate, or by the controller for the sake of a partition that Rollgate has set.
    pub fn member_stopped(&self, store: &Store, pod: &Value, by_rollgate: bool) -> Verdict {
        let workload = store.workload();
        let Some(hold) = Hold::read(&workload).filter(|hold| !hold.released) else { return Ok(()) };
        let attempt = self.ledger.attempts.last().filter(|it| !it.has_ended && it.version == version(pod));
        let must_stay =
            attempt.is_some_and(|it| it.since_rollback.is_none() && it.must(|plan| plan["onFailure"] == "Stop"));
        let is_reverted =
            |it: &Object| it["status"]["phase"] == "RollingBack" && it["status"]["outcome"]["phase"] == "Cancelled";
        let goes_back = by_rollgate && hold.pending != hold.stable && !store.all(Kind::Revision).any(is_reverted);
        self.excuses.require(
            Promise::Approval,
            !(must_stay && goes_back && hold.pending == self.hash_of(pod)),
            || format!("{} went back, and nobody had asked for that", name(pod)),
        )?;
        let replicas = workload["spec"]["replicas"].count();
        let others = || store.all(Kind::Pod).filter(|it| place(&workload, it) < replicas && name(it) != name(pod));
        // To reach a broken pod, the partition has to pass those above it.
        let has_broken = !by_rollgate && others().any(|it| cannot_start(&version(it)));
        let ready = others().filter(|it| is_ready(it)).count() as u32;
        let is_rollgates = by_rollgate || hold.partition.is_some();
        self.excuses.require(
            Promise::Budget,
            !is_ready(pod) || !is_rollgates || has_broken || ready + 1 >= replicas,
            || format!("{} was stopped with only {ready} others ready", name(pod)),
        )
    }

    fn hash_of(&self, pod: &Value) -> &str {
        self.versions.iter().find(|(_, known)| **known == version(pod)).map_or("", |(hash, _)| hash)
    }

    /// Once all has come to rest.
    pub fn check_way_back(&self, store: &Store) -> Verdict {
        let hold = Hold::read(&store.workload());
        // A promotion need not reach every pod that was kept: the owner's strategy decides.
        let promoted = self.ledger.attempts.iter().rposition(|it| self.ledger.promoted.contains(&it.version));
        let earlier = &self.ledger.attempts[..promoted.unwrap_or(0)];
        let is_left = |pod: &Value| earlier.iter().any(|it| it.version == version(pod) && it.may_have_kept_pods());
        let is_stray = |pod: &&Object| !self.ledger.promoted.contains(&version(pod)) && !is_left(pod);
        let is_stuck =
            cannot_start(self.ledger.stable()) || store.all(Kind::Pod).any(|it| !is_ready(it) && !is_stray(&it));
        let stray = store.all(Kind::Pod).find(is_stray).filter(|_| !is_stuck && hold.is_none_or(|it| !it.keeps_pods));
        stray.map_or(Ok(()), |pod| Err(format!("Rollback: {} still runs {}", name(pod), version(pod))))
    }
}
