//! The one rule for accepting a decision, which the HTTP API and admission share.

use jiff::Timestamp;

use super::{
    decision::{Action, Decision, LONGEST_REASON, Refusal, User},
    status::Phase,
    stored::Revision,
};
use crate::model::values::json::one_line;

/// Beyond this, only decisions that end a wait are taken, and each of those counts once.
const MOST_PAUSES: usize = 100;

impl Decision {
    /// Signs the wish of a user who has the action's verb. `None` means that they have already decided this.
    pub fn sign(&self, revision: &Revision, user: &User, now: Timestamp) -> Result<Option<Self>, Refusal> {
        self.check_form()?;
        if !revision.spec.workload.is_known() {
            let kind = one_line(&revision.spec.workload.kind, 60);
            return Err(Refusal::WrongMoment(format!("only a newer Rollgate gates a {kind}; finish the upgrade")));
        }
        let mut signed = Self { by: user.username.clone(), at: Some(now), groups: Vec::new(), ..self.clone() };
        if signed.is_repeat(revision) {
            return Ok(None);
        }
        if let Some(cause) = signed.wrong_moment(revision) {
            return Err(Refusal::WrongMoment(format!(
                "{} does not apply: revision {} {cause}",
                self.action, revision.meta.name
            )));
        }
        if let Some(gate) = revision.status.gate_rules(self.action) {
            if !gate.allows_self_approval() && revision.is_author(&user.username) {
                return Err(Refusal::Forbidden(
                    "this gate does not allow self-approval, and you changed this template; ask another approver"
                        .into(),
                ));
            }
            if !gate.admits_groups(&user.groups) {
                let groups = gate.groups.join(", ");
                return Err(Refusal::Forbidden(format!("this gate needs a member of one of these groups: {groups}")));
            }
            signed.groups = gate.groups.iter().filter(|group| user.groups.contains(group)).cloned().collect();
        }
        Ok(Some(signed))
    }

    fn check_form(&self) -> Result<(), Refusal> {
        let fault = match (self.action, self.step) {
            _ if self.reason.as_ref().is_some_and(|reason| reason.chars().count() > LONGEST_REASON) => {
                format!("the reason is too long; use at most {LONGEST_REASON} characters")
            }
            (Action::ConfirmStep, None) => {
                r#"confirm-step needs the step that it approves, as in {"step": 2}"#.to_owned()
            }
            (action, Some(_)) if action != Action::ConfirmStep => format!("{action} takes no step; leave it out"),
            _ => return Ok(()),
        };
        Err(Refusal::Malformed(fault))
    }

    fn is_at_its_gate(&self, revision: &Revision) -> bool {
        revision.status.waiting_for == Some(self.action) && (self.step.is_none() || self.step == revision.status.step)
    }

    fn is_repeat(&self, revision: &Revision) -> bool {
        let same = |other: &Self| (other.action, &other.by, other.step) == (self.action, &self.by, self.step);
        let status = &revision.status;
        match (self.action, status.gate_rules(self.action), &status.gate) {
            (Action::Pause | Action::Resume, ..) => revision.last_pause_or_resume().is_some_and(same),
            (Action::Bypass, ..) if revision.is_finished() && status.phase == Phase::Failed => {
                revision.revival().is_some_and(same)
            }
            // An edited plan can lead to the same step number again, and that gate needs its own approvals.
            (_, Some(rules), Some(gate)) if self.is_at_its_gate(revision) => {
                revision.approvers(rules, self.action, gate.first_decision).contains(&self.by.as_str())
            }
            _ => revision.spec.decisions.iter().any(same),
        }
    }

    fn wrong_moment(&self, revision: &Revision) -> Option<String> {
        let status = &revision.status;
        let phase = status.phase;
        let pauses = revision.spec.decisions.iter().filter(|decision| decision.action == Action::Pause).count();
        let cause = match (self.action, status.outcome.as_ref().map(|outcome| outcome.phase)) {
            (Action::Retry | Action::Bypass, _) if phase == Phase::Failed => {
                return revision.revival().map(|wish| format!("already has a {} {}", wish.action, wish.attribution()));
            }
            (Action::Rollback, _) if phase == Phase::Succeeded => {
                format!("has ended as {phase}; to go back to an earlier template, use `rollgate undo`")
            }
            _ if phase.is_final() => format!("has ended as {phase}"),
            (Action::Retry | Action::Bypass, _) if status.is_stopped() => {
                return revision.decision(Action::Rollback).map(|_| "is being rolled back".to_owned());
            }
            (Action::Retry, _) => format!("is {phase}, and only a Failed one can be retried"),
            (Action::Rollback, Some(Phase::Failed)) => return None,
            (_, Some(Phase::Succeeded)) => "has replaced every pod; use `rollgate undo` to go back".to_owned(),
            (_, Some(end)) => format!("is ending as {end}"),
            (Action::Rollback, None) => return None,
            _ if revision.decision(Action::Rollback).is_some() => "is being rolled back".to_owned(),
            (Action::Bypass, None) => return None,
            (Action::Pause, None) if revision.decision(Action::Bypass).is_some() => "is bypassed".to_owned(),
            (Action::Pause, None) if pauses >= MOST_PAUSES => format!("has been paused {MOST_PAUSES} times, the limit"),
            (Action::Pause, None) => return None,
            (Action::Resume, None) if revision.pause().is_some() => return None,
            (Action::Resume, None) if status.holds("Paused") => {
                "waits because its Deployment is paused; use `kubectl rollout resume`".to_owned()
            }
            (Action::Resume, None) => "is not paused".to_owned(),
            _ if self.is_at_its_gate(revision) => return None,
            _ => match (status.waiting_for, status.step) {
                (Some(Action::ConfirmStep), Some(step)) => format!("is waiting for confirm-step at step {step}"),
                (Some(gate), _) => format!("is waiting for {gate}"),
                (None, _) => format!("is {phase} and not waiting at a gate"),
            },
        };
        Some(cause)
    }
}
