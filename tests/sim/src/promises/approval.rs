//! An unapproved update does not run, and no gate is passed without its own approvals.

use rollgate::{
    model::{decision::Action, hold::Hold, json::Json, kind::Kind, marks::REVISION_HASH},
    workloads::workload::recreates,
};
use serde_json::Value;

use super::Promises;
use crate::{
    Verdict,
    daemon_set_controller::template_of,
    excuses::{Cause, Promise},
    ledger::{Attempt, needed},
    pods::version,
    store::{Store, owner},
};

impl Promises {
    fn stable_version(&self, workload: &Value, hold: Option<&Hold>) -> String {
        let stable = hold.and_then(|hold| self.versions.get(&hold.stable));
        stable.cloned().unwrap_or_else(|| version(&workload["spec"]["template"]))
    }

    pub(super) fn revision_made(&mut self, store: &Store, revision: &Value) {
        let workload = store.workload();
        self.ledger.see_stable(&self.stable_version(&workload, Hold::read(&workload).as_ref()));
        self.ledger.begin(revision["metadata"]["uid"].text(), version(&revision["spec"]["template"]));
        self.note_room(store);
        // Its owner has left pods of this template in place, so none may have to start.
        let is_there = store.all(Kind::Pod).any(|pod| version(pod) == version(&revision["spec"]["template"]));
        self.ledger.running().for_each(|attempt| attempt.had_no_room |= store.is_stateful && is_there);
    }

    pub fn note_room(&mut self, store: &Store) {
        let workload = store.workload();
        let replicas = [&workload["spec"]["replicas"], &workload["status"]["desiredNumberScheduled"]];
        let has_no_room = recreates(&workload)
            || replicas.iter().any(|it| **it == 0 || (store.is_in_place() && **it == 1))
            || (store.is_stateful && self.excuses.has(Cause::StableBroken))
            || self.excuses.has(Cause::Created)
            || self.excuses.has(Cause::ScaledToZero)
            || store.all(Kind::Pod).next().is_none();
        self.ledger.running().for_each(|attempt| attempt.had_no_room |= has_no_room);
    }

    pub(super) fn check_hold(&mut self, store: &Store) -> Verdict {
        let workload = store.workload();
        let hold = Hold::read(&workload);
        let stable = self.stable_version(&workload, hold.as_ref());
        self.ledger.see_stable(&stable);
        self.note_room(store);
        let runs = if hold.is_some_and(|hold| hold.released) { version(&workload["spec"]["template"]) } else { stable };
        self.excuses.require(Promise::Approval, self.ledger.promoted.contains(&runs), || {
            format!("{runs} was never promoted, and is free to run")
        })
    }

    pub fn pod_started(&mut self, store: &Store, pod: &Value) -> Verdict {
        let (started, workload) = (version(pod), store.workload());
        // The canary of a deleted workload runs until the garbage collector comes.
        let is_left_over = self.excuses.has(Cause::Created);
        let is_cleared = |it: &&Attempt| it.version == started && it.has_started && (!it.has_ended || is_left_over);
        let (attempt, is_promoted) =
            (self.ledger.attempts.iter().rfind(is_cleared), self.ledger.promoted.contains(&started));
        let is_allowed = if store.is_stateful {
            self.may_start(store, pod, attempt.is_some())
        } else if store.is_daemon_set {
            let recorded =
                store.all(Kind::ControllerRevision).find(|it| it.label(REVISION_HASH) == pod.label(REVISION_HASH));
            let revision =
                attempt.and_then(|attempt| store.all(Kind::Revision).find(|it| it["metadata"]["uid"] == *attempt.uid));
            let is_its_node =
                revision.is_some_and(|it| it["status"]["nodes"]["names"].items().contains(&pod["spec"]["nodeName"]));
            // While the webhook is down, the promise that pods heal wins.
            self.excuses.grant_if(store.webhook_is_down, Cause::WebhookDown);
            recorded.is_some_and(|it| version(&template_of(it)) == started)
                && (is_its_node || is_promoted || store.webhook_is_down)
        } else {
            let is_waiting = Hold::read(&workload).is_some_and(|hold| {
                !hold.released && hold.stable != hold.pending && self.versions.get(&hold.pending) == Some(&started)
            });
            // A roll that is being stopped may still have pods, and a scale may add to them.
            let is_running = store.all(Kind::Pod).any(|it| {
                owner(it) == owner(pod) && it["metadata"]["creationTimestamp"] != pod["metadata"]["creationTimestamp"]
            });
            let is_bypassed = self.ledger.bypassed.as_ref() == Some(&started);
            let set = store.all(Kind::ReplicaSet).find(|set| set["metadata"]["uid"] == *owner(pod));
            let is_orphan =
                set.is_some_and(|set| *owner(set) != workload["metadata"]["uid"] && set.label("app").is_some());
            attempt.is_some() || is_bypassed || is_orphan || (is_promoted && (!is_waiting || is_running))
        };
        self.ledger.running().filter(|it| it.version == started).for_each(|attempt| attempt.had_canary = true);
        self.excuses.require(Promise::Approval, is_allowed, || format!("an unapproved pod of {started} started"))
    }

    pub(super) fn check_gates(&mut self, before: &Value, after: &Value) -> Verdict {
        let (old, new, excuses) = (&before["status"], &after["status"], &self.excuses);
        let require =
            |holds: bool, what: &str| excuses.require(Promise::Approval, holds, || format!("{what} was skipped"));
        let Some(attempt) = self.ledger.attempt(after) else { return Ok(()) };
        let promotes = new["phase"] == "Promoting" && old["phase"] != "Promoting";
        if !attempt.has_started && (promotes || new["phase"] == "Progressing") {
            require(attempt.has_passed("confirmRollout", Action::ConfirmRollout), "confirm-rollout")?;
            attempt.has_started = true;
        }
        let is_same_plan = old["plan"] == new["plan"] && !attempt.is_bypassed;
        for step in (old["step"].count().max(1)..new["step"].count() + u32::from(promotes)).filter(|_| is_same_plan) {
            let is_past = old["gate"]["action"] == "confirm-promotion" && step == old["step"].count();
            let gate = &new["plan"]["spec"]["steps"][step as usize - 1]["gate"];
            require(is_past || attempt.approvers(Action::ConfirmStep, step) >= needed(gate), "a step's gate")?;
        }
        if promotes {
            require(attempt.has_passed("confirmPromotion", Action::ConfirmPromotion), "confirm-promotion")?;
            require(has_passed_step_gates(attempt), "a step's gate")?;
            let has_canary =
                |plan: &Value| plan["steps"].items().iter().any(|step| step["weight"] != 0 && step["replicas"] != 0);
            require(attempt.had_canary || attempt.had_no_room || !attempt.must(has_canary), "the canary")?;
        }
        attempt.has_ended = !new["decisionsAtEnd"].is_null();
        let version = attempt.version.clone();
        if new["phase"] == "Failed" {
            self.ledger.see_failure(&version);
        }
        self.ledger.promoted.extend(promotes.then_some(version));
        Ok(())
    }
}

/// With no canary, the approvals of the steps are given at the promotion.
fn has_passed_step_gates(attempt: &Attempt) -> bool {
    let at_promotion = if attempt.had_no_room { attempt.approvers(Action::ConfirmPromotion, 0) } else { 0 };
    let is_short = |plan: &Value| {
        let mut steps = (1..).zip(plan["steps"].items());
        steps.any(|(number, step)| {
            attempt.approvers(Action::ConfirmStep, number).max(at_promotion) < needed(&step["gate"])
        })
    };
    let step = Action::ConfirmStep.to_string();
    let has_any = at_promotion > 0 || attempt.approvals.iter().any(|(action, ..)| *action == step);
    (attempt.plans.len() > 1 || !attempt.must(is_short))
        && (has_any || attempt.is_bypassed || !attempt.awaited.contains(&step))
}
