//! What follows from a status alone.

use jiff::Timestamp;

use super::{
    reason::{Note, Reason},
    status::{Clock, Condition, Phase, ReachedGate, RevisionStatus, Side},
};
use crate::model::values::span::Span;

impl RevisionStatus {
    /// `stalled` is why it makes no progress. Those of `earlier` that still hold keep their times.
    pub(crate) fn derive_conditions(
        &self,
        stalled: Option<&str>,
        earlier: &[Condition],
        now: Timestamp,
    ) -> Vec<Condition> {
        let (phase, is_paused) = (self.phase, self.clock.paused_at.is_some());
        let failure = self.outcome.as_ref().filter(|_| phase == Phase::Failed).map(|outcome| outcome.reason.as_str());
        let stalled = failure.or(stalled.filter(|_| !phase.is_final()));
        let state = phase.to_string();
        let cause = stalled
            .or(is_paused.then_some("Paused"))
            .or(self.waiting_for.map(|_| "WaitingForApproval"))
            .or(self.delay.map(|_| "Delayed"))
            .unwrap_or(&state);
        let condition = |name: &str, holds: bool| {
            let is_telling = holds || name == "Ready";
            let (reason, message) =
                if is_telling || name == "Progressing" { (cause, self.message.as_str()) } else { (state.as_str(), "") };
            Condition::new(name, holds, reason, if is_telling { message } else { "" }, earlier, now)
        };
        vec![
            condition("Ready", phase == Phase::Succeeded),
            condition("Progressing", !phase.is_final() && stalled.is_none() && !is_paused),
            condition("Paused", is_paused),
            condition("Stalled", stalled.is_some()),
        ]
    }

    /// Whether it has failed, and waits for a person to say what becomes of its pods.
    pub(crate) fn is_stopped(&self) -> bool {
        self.conditions
            .iter()
            .any(|it| it.name == "Stalled" && it.status == "True" && it.reason == Note::Stopped.name())
    }

    /// When a deadline or a gate's timeout will roll it back.
    pub(crate) fn time_limits(&self) -> impl Iterator<Item = Timestamp> {
        let deadline = self.plan.as_ref().zip(self.clock.progress).map(|(plan, it)| plan.spec.deadline().after(it.at));
        let timeout =
            self.gate.as_ref().and_then(|gate| Some(self.gate_rules(gate.action)?.timeout?.after(gate.since)));
        deadline.into_iter().chain(timeout)
    }

    /// The value of the workload's label `waiting-for`.
    pub(crate) fn awaited(&self) -> Option<String> {
        let delay = self.delay.map(|delay| format!("{:?}", delay.reason).to_lowercase());
        self.holds("Paused").then(|| "resume".to_owned()).or(self.waiting_for.map(|gate| gate.to_string())).or(delay)
    }

    /// The phase in the words that Flagger's hooks expect.
    pub(crate) fn phase_for_hooks(&self) -> &'static str {
        match (self.outcome.as_ref().map(|outcome| outcome.phase), self.phase) {
            (Some(Phase::Succeeded), _) => "Succeeded",
            (Some(_), _) => "Failed",
            (None, Phase::Pending) => "Waiting",
            (None, Phase::Promoting) => "Promoting",
            (None, _) => "Progressing",
        }
    }

    /// Without what changes from pod to pod.
    pub(crate) fn essence(&self) -> Self {
        let mut essence = Self { message: String::new(), weight: 0, ..self.clone() };
        essence.conditions.iter_mut().for_each(|condition| condition.message.clear());
        essence.clock.progress = None;
        for hook in &mut essence.hooks {
            (hook.message, hook.answered_at) = (String::new(), Timestamp::UNIX_EPOCH);
        }
        for check in &mut essence.checks {
            (check.message, check.measured_at, check.evidence) = (String::new(), Timestamp::UNIX_EPOCH, None);
            (check.samples, check.before_promotion, check.known_errors) = (Vec::new(), None, None);
        }
        (essence.stable, essence.canary) = (Side::default(), Side::default());
        essence.baseline = essence.baseline.map(|_| Side::default());
        essence
    }
}

impl Clock {
    /// A reached step's time stands still while its canary is short of pods.
    pub(crate) fn track_shortage(&mut self, is_short: bool, now: Timestamp) {
        let Some(reached) = self.step_reached_at else { return };
        if is_short {
            self.short_since.get_or_insert(now);
        } else if let Some(since) = self.short_since.take() {
            (self.step_reached_at, self.recovered_at) =
                (Some(Span::between(since, now).after(reached).min(now)), Some(now));
        }
    }

    /// Ends a pause, and moves the timers forward by its length.
    pub(crate) fn resume(&mut self, gate: Option<&mut ReachedGate>, now: Timestamp) {
        let Some(length) = self.paused_at.take().map(|since| Span::between(since, now)) else { return };
        let progress = self.progress.as_mut().map(|progress| &mut progress.at);
        let timers = [self.step_reached_at.as_mut(), progress, gate.map(|gate| &mut gate.since)];
        timers.into_iter().flatten().for_each(|timer| *timer = length.after(*timer).min(now));
    }
}
