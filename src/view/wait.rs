//! Where the change that someone waits for stands. `rollgate wait` and the HTTP API both judge by this.

use schemars::JsonSchema;
use serde::Serialize;

use super::snapshot::{Snapshot, own_part};
use crate::model::{amount::Amount, decision::Action, json::Json, revision::Revision, status::Phase};

const REPLACED: &str = "another template was applied meanwhile, so this one will not be rolled out";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub(crate) enum State {
    InProgress,
    WaitingForApproval,
    RolledOut,
    Failed,
    Replaced,
}

#[derive(Debug)]
pub(crate) struct Standing {
    pub state: State,
    pub message: String,
    /// The number of the revision that says so, if the workload has moved on from it.
    pub past: Option<u32>,
}

impl Standing {
    pub fn new(state: State, message: impl Into<String>) -> Self {
        Self { state, message: message.into(), past: None }
    }
}

#[derive(Default)]
pub(crate) struct Wait {
    /// The value that the annotation `rollgate.dev/release` must have first.
    pub release: Option<String>,
    /// The [`own_part`] of the awaited template. By default it is the one stored at the first look, or when the release has come.
    pub template: Option<String>,
    /// Revisions answer for a change that is no longer stored. Otherwise only the stored template can succeed.
    pub looks_back: bool,
    /// A gate that has this user's approval is no news to them.
    pub approver: Option<String>,
    /// The change counts as rolled out once its bake has begun.
    pub skips_bake: bool,
    /// Revisions with a lower number had ended before the awaited template came.
    pub first_revision: u32,
}

impl Wait {
    /// Whether the workload may well not exist, since the release may be the one that creates it.
    pub fn awaits_release(&self) -> bool {
        self.release.is_some() && self.template.is_none()
    }

    pub fn judge(&mut self, snapshot: &Snapshot) -> Standing {
        if let Some(standing) = self.of_absent_release(snapshot) {
            return standing;
        }
        let stored = own_part(&snapshot.workload.template);
        if self.template.is_none() {
            self.first_revision =
                snapshot.latest().map_or(0, |it| it.spec.number.saturating_add(it.is_finished().into()));
        }
        let awaited = self.template.get_or_insert_with(|| stored.clone());
        if *awaited == stored {
            return self.of_stored_template(snapshot);
        }
        let mut since = snapshot.history().filter(|it| self.looks_back && it.spec.number >= self.first_revision);
        let attempt = since.rfind(|it| own_part(&it.spec.template) == *awaited);
        attempt.map_or_else(|| Standing::new(State::Replaced, REPLACED), |it| self.of_past(it))
    }

    /// `None` if the release is to be judged by its template.
    fn of_absent_release(&self, snapshot: &Snapshot) -> Option<Standing> {
        let (release, workload) = (self.release.as_deref()?, &snapshot.workload);
        let is_named = workload.release.as_deref() == Some(release);
        let attempt =
            snapshot.of_release(release).filter(|it| self.looks_back && it.spec.number >= self.first_revision);
        if let Some(attempt) = attempt {
            let (has_shipped, is_stored) = (attempt.status.has_shipped(), attempt.spec.hash == workload.hash);
            // An undo takes the template back, and leaves the annotation.
            let is_last = snapshot.latest().is_some_and(|latest| latest.spec.number == attempt.spec.number);
            let is_undone = is_last && !has_shipped && !is_stored && !snapshot.holds_change();
            let is_past = if is_named { is_undone } else { has_shipped || !is_stored };
            return is_past.then(|| self.of_past(attempt));
        }
        if is_named || self.template.is_some() {
            return None;
        }
        Some(if self.looks_back && snapshot.has_replaced(release) {
            Standing::new(State::Replaced, REPLACED)
        } else {
            Standing::new(State::InProgress, format!("waiting for release {release} to be applied"))
        })
    }

    fn of_stored_template(&self, snapshot: &Snapshot) -> Standing {
        if let Some(running) = snapshot.latest().filter(|latest| !latest.is_finished() && latest.status.is_written()) {
            let is_decided = running.early_revival().is_some()
                || snapshot.workload.hold.as_ref().is_none_or(|it| it.rejected.is_none() || it.bypass.is_some());
            let state = match () {
                () if running.status.is_stopped() && !is_decided => State::Failed,
                () if self.is_spared_bake(running) && running.spec.hash == snapshot.workload.hash => State::RolledOut,
                () if self.is_at_gate(snapshot, running) => State::WaitingForApproval,
                () => State::InProgress,
            };
            return Standing::new(state, describe(running));
        }
        let Some(hold) = &snapshot.workload.hold else { return of_pods(snapshot) };
        match hold.rejected.as_ref().filter(|_| !snapshot.awaits_revision() && hold.bypass.is_none()) {
            Some(rejection) => {
                let outage = hold.outage.as_ref().map(|it| format!(". Warning: {it}")).unwrap_or_default();
                Standing::new(
                    State::Failed,
                    format!("revision {} failed: {}{outage}", rejection.revision, rejection.message),
                )
            }
            None => {
                let cause = snapshot.unrecorded().map(|it| format!(". {it}")).unwrap_or_default();
                Standing::new(State::InProgress, format!("the change is held{cause}"))
            }
        }
    }

    fn is_spared_bake(&self, revision: &Revision) -> bool {
        let status = &revision.status;
        let is_called_off =
            revision.decision(Action::Rollback).is_some() || (status.outcome.is_some() && !status.has_shipped());
        self.skips_bake && status.bake.is_some() && !is_called_off
    }

    fn of_past(&self, revision: &Revision) -> Standing {
        let standing = of_past(revision);
        if self.is_spared_bake(revision) {
            Standing { state: State::RolledOut, message: describe(revision), ..standing }
        } else {
            standing
        }
    }

    /// It counts the decisions itself, since the status takes a moment to follow them.
    fn is_at_gate(&self, snapshot: &Snapshot, running: &Revision) -> bool {
        let is_held = snapshot.workload.hold.as_ref().is_some_and(|hold| hold.bypass.is_none());
        let is_decided = [Action::Rollback, Action::Bypass].iter().any(|it| running.decision(*it).is_some());
        let lacks_approval = running.approvals(&running.status).is_some_and(|approvals| {
            approvals.is_short() && self.approver.as_deref().is_none_or(|user| !approvals.approvers.contains(&user))
        });
        is_held
            && running.spec.hash == snapshot.workload.hash
            && !snapshot.is_settled()
            && !is_decided
            && lacks_approval
    }
}

fn describe(revision: &Revision) -> String {
    let status = &revision.status;
    let warnings: String = status.warnings.iter().map(|warning| format!(". Warning: {warning}")).collect();
    format!("revision {} is {}: {}{warnings}", revision.spec.number, status.phase, status.message)
}

fn of_past(revision: &Revision) -> Standing {
    let number = revision.spec.number;
    let (state, message) = match revision.status.outcome.as_ref().map(|it| (it.phase, &it.message)) {
        Some((Phase::Succeeded, _)) if !revision.is_finished() => (State::InProgress, describe(revision)),
        Some((Phase::Succeeded, _)) => (State::RolledOut, format!("revision {number} was rolled out")),
        Some((Phase::Failed, cause)) => (State::Failed, format!("revision {number} failed: {cause}")),
        Some((_, cause)) if revision.status.bake.is_some() => {
            (State::Replaced, format!("revision {number} did not finish its bake: {cause}"))
        }
        Some((_, cause)) => (State::Replaced, format!("revision {number} will not be rolled out: {cause}")),
        None => (State::Replaced, REPLACED.to_owned()),
    };
    Standing { state, message, past: Some(number) }
}

/// For a workload that nothing holds.
fn of_pods(snapshot: &Snapshot) -> Standing {
    let (workload, status) = (&snapshot.workload, &snapshot.object["status"]);
    let overdue = status["conditions"].items().iter().find(|it| it["reason"] == "ProgressDeadlineExceeded");
    if let Some(condition) = overdue.filter(|_| workload.observed) {
        let message = format!("the Deployment's rolling update failed: {}", condition["message"].text());
        return Standing::new(State::Failed, message);
    }
    let facts = workload.handle.facts();
    let counts = facts.pod_counts.map(|field| status[field].count());
    let promoted = snapshot
        .latest()
        .filter(|it| it.status.has_shipped() && it.spec.hash == workload.hash && facts.has_ready_threshold);
    let threshold = promoted.and_then(|it| it.status.plan.as_ref()).map_or(100, |plan| plan.spec.threshold());
    let needed = Amount::Percent(threshold).of(workload.replicas);
    let is_done = workload.observed && counts.iter().all(|count| (needed..=workload.replicas).contains(count));
    let floor = workload.ordinals.floor;
    let rest = if floor > 0 && !is_done {
        format!("; its partition of {floor} keeps the others as they are, until you lower it")
    } else {
        String::new()
    };
    Standing::new(
        if is_done { State::RolledOut } else { State::InProgress },
        format!("{} of {} pods are updated and available{rest}", counts[1].min(counts[2]), workload.replicas),
    )
}
