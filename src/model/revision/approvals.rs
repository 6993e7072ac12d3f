//! Counts the approvals of the gate that a revision has reached.

use super::{
    decision::Action,
    status::{ReachedGate, RevisionStatus},
    stored::Revision,
};
use crate::model::{plan::gate::Gate, values::json::one_line};

pub(crate) struct Approvals<'a> {
    pub gate: ReachedGate,
    pub rules: Gate,
    pub approvers: Vec<&'a str>,
}

impl Approvals<'_> {
    pub fn is_short(&self) -> bool {
        self.approvers.len() < self.rules.needed() as usize
    }
}

impl RevisionStatus {
    /// A gate that has only windows or `after` asks nobody.
    pub(crate) fn approval_rules(&self, action: Action) -> Option<&Gate> {
        self.gate_rules(action).filter(|rules| rules.needed() > 0)
    }
}

impl Revision {
    /// `status` may be newer than the revision's own.
    pub(crate) fn approvals(&self, status: &RevisionStatus) -> Option<Approvals<'_>> {
        let gate = status.gate.clone()?;
        let rules = status.approval_rules(gate.action)?.clone();
        let approvers = self.approvers(&rules, gate.action, gate.first_decision);
        Some(Approvals { gate, rules, approvers })
    }
}

pub(crate) fn describe_wait(name: &str, rules: &Gate, approvers: &[&str]) -> String {
    let who = if approvers.is_empty() { String::new() } else { format!(" ({})", one_line(&approvers.join(", "), 300)) };
    let count = (rules.needed() > 1).then(|| format!(": {} of {} approvals{who}", approvers.len(), rules.needed()));
    let groups = (!rules.groups.is_empty())
        .then(|| format!("; approvers must be in {}", one_line(&rules.groups.join(" or "), 200)));
    format!("Waiting for {name}{}{}", count.unwrap_or_default(), groups.unwrap_or_default())
}
