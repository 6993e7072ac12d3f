//! The promises, checked from the outside: on what people did, and on stored objects, pods and the router.
//!
//! A revision's status only says when to look, such as at the moment at which it claims to leave a step.

mod approval;
mod availability;
mod evidence;
mod exposure;
mod guards;
mod stateful;

use std::collections::BTreeMap;

use rollgate::{
    model::{
        json::Json,
        kind::Kind,
        marks::{BYPASS, PLAN},
    },
    workloads::workload::recreates,
};
use serde_json::Value;

pub use self::evidence::{Judge, Measured};
use crate::{
    Verdict,
    coverage::Coverage,
    excuses::{Excuses, Promise},
    ledger::Ledger,
    network::Network,
    store::{Store, owner},
};

#[derive(Default)]
pub struct Promises {
    pub ledger: Ledger,
    pub excuses: Excuses,
    pub coverage: Coverage,
    /// Every version that was applied, by the hash of its template.
    pub versions: BTreeMap<String, String>,
    pub measured: Vec<Measured>,
    /// The last tick at which the router would have sent a request to each ReplicaSet through the canary Service.
    last_weighted: BTreeMap<String, u32>,
    /// For each uid that the workload has had.
    highest_numbers: BTreeMap<String, u32>,
    /// A version that cannot start has been let through, so nothing can recover.
    is_hopeless: bool,
}

fn require(holds: bool, breach: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(breach()) }
}

impl Promises {
    pub fn after_write(&mut self, store: &Store, kind: Kind, before: &Value, after: &Value) -> Verdict {
        match kind {
            Kind::Revision if before.is_null() => {
                let number = after["spec"]["number"].count();
                self.revision_made(store, after);
                require(self.highest_numbers.insert(owner(after).to_string(), number) < Some(number), || {
                    format!("number {number} was used before")
                })
            }
            Kind::Revision => {
                require(before["status"]["decisionsAtEnd"].is_null(), || "a finished revision was changed".into())?;
                self.check_evidence(store, before, after)?;
                self.check_guards(store, before, after)?;
                self.check_gates(before, after)
            }
            Kind::HttpRoute => self.route_written(store, before, after),
            _ => Ok(()),
        }
    }

    pub fn after_change(&mut self, store: &Store, network: &Network, applied: &Value) -> Verdict {
        let workload = store.workload();
        require(workload["spec"]["template"] == *applied, || "the stored template is not the applied one".into())?;
        let is_running =
            |it: &Value| it["status"]["decisionsAtEnd"].is_null() && *owner(it) == workload["metadata"]["uid"];
        require(store.all(Kind::Revision).filter(|it| is_running(it)).count() <= 1, || {
            "two revisions run at once".into()
        })?;
        self.check_hold(store)?;
        self.note_causes(store);
        self.check_requests(store, network)?;
        self.check_exposure(store, network)
    }

    /// Bounds count only the ticks in which Rollgate `is_up`, and in which it `is_free` of denials and of a router's lag.
    pub fn end_tick(&mut self, store: &Store, is_up: bool, is_free: bool) {
        let (is_in_place, recreates) = (store.is_in_place(), recreates(&store.workload()));
        let attempt = self.ledger.attempts.last().filter(|attempt| !attempt.has_ended);
        let applies = |promise| match promise {
            Promise::Approval | Promise::Answers | Promise::Requests => true,
            Promise::Endpoints | Promise::Drain => store.get(Kind::Service, "web-canary").is_some(),
            Promise::Budget => is_in_place,
            Promise::Eviction => store.get(Kind::PodDisruptionBudget, "web").is_some(),
            Promise::OneVersion => recreates,
            Promise::Exposure => attempt.is_some_and(|it| exposure::limit(&self.ledger, it).is_some()),
            Promise::Rollback => attempt.is_some_and(|it| exposure::must_be_off(store, &self.ledger, it)),
            Promise::Evidence => {
                attempt.is_some_and(|it| Judge::ALL.iter().any(|judge| it.must(|plan| judge.is_in(plan))))
            }
        };
        self.coverage.count(applies, |promise| self.excuses.cover(promise));
        if is_up {
            self.ledger.running().filter_map(|it| it.since_rollback.as_mut()).for_each(|ticks| *ticks += 1);
        }
        if is_up && is_free && !self.is_hopeless {
            self.excuses.count_down();
        }
    }
}

/// After a promotion or a revert, nothing is left.
pub fn trace(store: &Store) -> Option<String> {
    let objects = [store.kind(), Kind::ReplicaSet, Kind::Service, Kind::HttpRoute, Kind::PodDisruptionBudget]
        .into_iter()
        .flat_map(|kind| store.list(kind));
    objects.map(|object| object.to_string()).find(|text| {
        let text = text.replace(PLAN, "").replace(BYPASS, "").to_lowercase();
        [
            "rollgate",
            "canary",
            "baseline",
            "ondelete",
            "notin",
            "controller-revision-hash",
            "\"paused\":true",
            "\"selector\":{\"app\":\"web\",\"pod-template-hash\"",
        ]
        .iter()
        .any(|mark| text.contains(mark))
    })
}
