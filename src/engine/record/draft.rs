//! The status that a pass is writing. Anyone can read it, but its stage changes only with the [`Pen`].

use std::ops::Deref;

use crate::model::status::{
    Baking, ChosenNodes, Clock, Delay, PlanCopy, ReachedGate, Skipped, Together, TrafficTargets,
};
use crate::model::{RevisionStatus, alert::Unsent, analysis::CheckStatus, hook::HookStatus};

pub(crate) struct Draft(pub(super) RevisionStatus);

/// The right to change the phase, the step, the bypass and the outcome. Only the journal hands one out.
pub(crate) struct Pen(pub(super) ());

/// The parts of a status that are not its stage.
pub(crate) struct Parts<'s> {
    pub message: &'s mut String,
    pub warnings: &'s mut Vec<String>,
    pub delay: &'s mut Option<Delay>,
    pub bake: &'s mut Option<Baking>,
    pub together: &'s mut Option<Together>,
    pub plan: &'s mut Option<PlanCopy>,
    pub traffic: &'s mut Option<TrafficTargets>,
    pub skipped: &'s mut Vec<Skipped>,
    pub nodes: &'s mut Option<ChosenNodes>,
    pub checks: &'s mut Vec<CheckStatus>,
    pub hooks: &'s mut Vec<HookStatus>,
    pub unsent_alerts: &'s mut Vec<Unsent>,
    pub gate: &'s mut Option<ReachedGate>,
    pub fell_back_to: &'s mut Option<String>,
    pub clock: &'s mut Clock,
}

impl Deref for Draft {
    type Target = RevisionStatus;

    fn deref(&self) -> &RevisionStatus {
        &self.0
    }
}

impl Draft {
    #[rustfmt::skip]
    pub fn edit(&mut self) -> Parts<'_> {
        let RevisionStatus {
            message, warnings, delay, bake, together, plan, traffic, skipped, nodes, checks, hooks, unsent_alerts, gate, fell_back_to, clock, ..
        } = &mut self.0;
        Parts { message, warnings, delay, bake, together, plan, traffic, skipped, nodes, checks, hooks, unsent_alerts, gate, fell_back_to, clock }
    }

    pub fn rewrite(&mut self, _: &Pen) -> &mut RevisionStatus {
        &mut self.0
    }

    pub fn outcome_message(&mut self) -> Option<&mut String> {
        self.0.outcome.as_mut().map(|outcome| &mut outcome.message)
    }
}
