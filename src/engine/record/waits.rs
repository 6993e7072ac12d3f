//! The two ways to wait: for a person or a timer, which has no deadline, and for the cluster, which has one.

use super::run::Run;
use crate::engine::pass::{Flow, Stop};
use crate::model::{Cause, Note, Phase, Reason, Span, plan::OnDeadline, status::Progress};
use crate::workloads::ReplicaSet;

const NO_PODS: Span = Span::seconds(30);
/// A wait shorter than this is not worth a message.
pub(super) const BRIEF: Span = Span::seconds(2);

/// The same in a mass release, where every wait is longer. A wait's time counts from the status that tells of it, so one
/// with a short `limit` is told soon.
pub(super) fn brief_in_a_crowd(limit: Span, phase: Phase) -> Span {
    // Replacing the pods takes the controllers several turns, each behind all other workloads.
    limit.divided_by(10).clamp(BRIEF, Span::seconds(if phase == Phase::Promoting { 60 } else { 30 }))
}

impl Run<'_, '_> {
    /// Waits for a person or a timer. That does not count towards the deadline.
    pub fn rest<T>(&mut self, message: String) -> Flow<T> {
        let stable = self.seen.stable().filter(|_| self.status.outcome.is_none());
        let trouble = stable.map_or(Ok(None), |set| self.pass.trouble(set))?;
        let trouble = trouble.map(|trouble| format!("Stable is short of pods: {}", trouble.message));
        let is_empty = self.status.phase == Phase::Pending && self.seen.owned().next().is_none();
        let empty = is_empty
            .then(|| "There are no stable pods, so the workload is down until this change is rolled out".to_owned());
        let warning = trouble.or(empty);
        self.status.0.clock.progress = None;
        self.status.0.message = warning.map_or(message.clone(), |warning| format!("{message}. {warning}"));
        Err(Stop::Wait)
    }

    /// Waits for the cluster. Only a `count` above the best so far is progress.
    pub fn wait_for<T>(&mut self, count: u32, message: String) -> Flow<T> {
        if self.is_paused() {
            return Err(Stop::Wait);
        }
        let deadline = self.plan.deadline();
        if !self.has_waited(count, deadline) {
            self.status.0.message = message;
            return Err(Stop::Wait);
        }
        self.fail(
            Cause::ProgressDeadlineExceeded,
            format!("No progress for {deadline}. {message}"),
            self.plan.on_deadline == Some(OnDeadline::Report),
        )
    }

    /// Whether there has been no progress for `limit`.
    pub fn has_waited(&mut self, count: u32, limit: Span) -> bool {
        let progress = self.status.clock.progress.filter(|progress| progress.best >= count);
        let progress = progress.unwrap_or(Progress { at: self.pass.now, best: count });
        self.status.0.clock.progress = Some(progress);
        self.patience = Some(self.patience.map_or(limit, |other| other.min(limit)));
        self.pass.is_due(limit.after(progress.at))
    }

    /// Rolls back, unless that is under way, or someone has said that this revision ships whatever happens.
    fn fail<T>(&mut self, cause: Cause, message: String, only_report: bool) -> Flow<T> {
        if !only_report && self.status.bypass.is_none() && self.status.outcome.is_none() {
            return self.end(cause, message);
        }
        self.stall(cause, Note::Stalled, &message);
        self.status.0.message = message;
        Err(Stop::Wait)
    }

    /// Sets the condition Stalled, and notes the first time.
    pub fn stall(&mut self, reason: impl Reason, note: Note, message: &str) {
        if !self.revision.status.holds("Stalled") {
            self.note(note, message.to_owned());
        }
        self.stalled = Some(reason.name());
    }

    /// Waits for a ReplicaSet of this revision, and fails if its pods cannot run.
    pub fn wait_for_pods<T>(&mut self, set: &ReplicaSet, count: u32, message: &str) -> Flow<T> {
        // In a mass release every start is slow. Following the pods through it would mean watching all of the cluster's.
        let is_starting = self.status.phase == Phase::Progressing && self.status.clock.step_reached_at.is_none();
        let stored = &self.revision.status.clock;
        let is_untold = is_starting && self.seen.is_crowded && stored.progress.is_none();
        let told_at =
            brief_in_a_crowd(self.plan.deadline(), self.status.phase).after(stored.updated_at.unwrap_or(self.pass.now));
        let trouble = if is_untold && !self.pass.is_due(told_at) { None } else { self.pass.trouble(set)? };
        match trouble {
            Some(trouble) if trouble.fatal_after(self.plan.startup_grace()).is_some_and(|at| self.pass.is_due(at)) => {
                self.fail(Cause::PodFailed, format!("The new pods cannot run: {}", trouble.message), false)
            }
            Some(trouble) => self.wait_for(count, format!("{message}: {}", trouble.message)),
            None => self.wait_for(count, message.to_owned()),
        }
    }

    /// Returns once it is plain that stable cannot make pods.
    pub fn await_stable_pod(&mut self) -> Flow {
        let has_waited = self.has_waited(0, NO_PODS.min(self.plan.deadline().divided_by(2)));
        if has_waited { Ok(()) } else { self.wait_for(0, "Waiting for a stable pod to replace".into()) }
    }

    /// Puts a refused read or write into the message. It is a wait for the cluster.
    pub fn explain_refusal(&mut self, flow: Flow) -> Flow {
        match (self.pass.refusal_in(&flow), &self.pass.obstacle, &flow) {
            (Some(refusal), ..) => self.wait_for(0, refusal),
            (None, Some(obstacle), Err(Stop::Wait)) if !self.status.message.contains(obstacle) => {
                self.status.0.message = format!("{}. {obstacle}", self.status.message);
                flow
            }
            _ => flow,
        }
    }
}
