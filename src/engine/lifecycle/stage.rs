//! The stage that a status is in, and the only code that changes it.

use crate::engine::gates::Clearance;
use crate::engine::record::{Pen, Run, alerts};
use crate::model::{Note, Outcome, Phase, Reason, hold::Exemption, one_line, status::Baking};

#[derive(Clone, Copy)]
pub(super) enum Stage {
    /// No pod of the template runs yet.
    Held,
    /// It may start. The Service and the routes are being found and tried.
    Preparing,
    Step(u32),
    /// Its pods are replacing the stable ones.
    Promoting(Clearance),
    /// They have, and are still watched.
    Baking(Clearance),
    /// The outcome is decided, and the clean-up is under way.
    Ending(End),
    Ended,
}

#[derive(Clone, Copy)]
pub(super) enum End {
    Succeeded(Clearance),
    /// With a proof, it was a healthy promotion, and the next revision starts from its template.
    Superseded(Option<Clearance>),
    Failed,
    Cancelled,
}

impl Stage {
    pub fn of(run: &Run<'_, '_>) -> Self {
        match (run.status.phase, run.status.outcome.as_ref().map(|it| it.phase), Clearance::recall(run)) {
            (phase, ..) if phase.is_final() => Self::Ended,
            (Phase::Pending, None, _) => Self::Held,
            (Phase::Progressing, None, _) => run.status.step.map_or(Self::Preparing, Self::Step),
            (_, None, Some(proof)) if run.status.is_baking() => Self::Baking(proof),
            (_, None, Some(proof)) => Self::Promoting(proof),
            (_, Some(Phase::Succeeded), Some(proof)) => Self::Ending(End::Succeeded(proof)),
            (_, Some(Phase::Superseded), proof) => Self::Ending(End::Superseded(proof)),
            (_, Some(Phase::Cancelled), _) => Self::Ending(End::Cancelled),
            _ => Self::Ending(End::Failed),
        }
    }
}

impl End {
    pub fn proof(self) -> Option<Clearance> {
        match self {
            Self::Succeeded(proof) | Self::Superseded(Some(proof)) => Some(proof),
            _ => None,
        }
    }

    /// The final phase, and the entry that closes the timeline.
    pub fn last(self) -> (Phase, Note) {
        match self {
            Self::Succeeded(_) => (Phase::Succeeded, Note::Succeeded),
            Self::Superseded(_) => (Phase::Superseded, Note::Superseded),
            Self::Failed => (Phase::Failed, Note::Failed),
            Self::Cancelled => (Phase::Cancelled, Note::Cancelled),
        }
    }
}

/// Keeps the pen, so that a stage is only ever written from a [`Stage`].
pub(super) struct Transitions(Pen);

impl Transitions {
    pub fn new(pen: Pen) -> Self {
        Self(pen)
    }

    pub fn enter(&self, run: &mut Run<'_, '_>, stage: Stage, reason: impl Reason, message: String) {
        let status = run.status.rewrite(&self.0);
        (status.gate, status.clock.progress) = (None, None);
        match stage {
            Stage::Held => status.phase = Phase::Pending,
            Stage::Preparing => status.phase = Phase::Progressing,
            Stage::Step(step) => {
                (status.phase, status.step) = (Phase::Progressing, Some(step));
                status.clock.restart_step();
            }
            Stage::Promoting(_) => status.phase = Phase::Promoting,
            Stage::Baking(_) => {
                status.clock.restart_step();
                status.clock.step_reached_at = Some(run.pass.now);
                status.bake = Some(Baking { until: run.pass.now, traffic_left_at: None });
            }
            Stage::Ending(end) => {
                let ((phase, _), at, becomes_stable) = (end.last(), run.pass.now, end.proof().is_some());
                status.phase = if phase == Phase::Succeeded { Phase::Promoting } else { Phase::RollingBack };
                status.outcome =
                    Some(Outcome { phase, reason: reason.name().into(), message: message.clone(), at, becomes_stable });
                status.clock.paused_at = None;
                alerts::of_outcome(run, &message);
            }
            Stage::Ended => {
                status.phase = status.outcome.as_ref().map_or(Phase::Failed, |outcome| outcome.phase);
                status.decisions_at_end =
                    u32::try_from(run.revision.early_revival().unwrap_or(run.revision.spec.decisions.len())).ok();
            }
        }
        run.note(reason, message);
    }

    pub fn bypass(&self, run: &mut Run<'_, '_>, proof: Clearance, bypass: Exemption) {
        let message = format!("Bypassed by {}: {}", one_line(&bypass.by, 200), one_line(&bypass.reason, 300));
        self.enter(run, Stage::Promoting(proof), Note::Bypassed, message);
        run.status.rewrite(&self.0).bypass = Some(bypass);
    }

    /// After an edit of the plan, which has its own entry in the timeline.
    pub fn renumber(&self, run: &mut Run<'_, '_>, step: u32) {
        run.status.rewrite(&self.0).step = Some(step);
    }
}
