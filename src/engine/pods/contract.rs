//! What the state machine needs from a kind of workload.

use crate::engine::gates::Clearance;
use crate::engine::pass::{Flow, Known, Layout, Pass};
use crate::engine::record::Run;
use crate::engine::steering::{CaughtUp, weights};
use crate::model::{Hold, Outcome};
use crate::workloads::{ReplicaSet, Workload};

/// Whether the stable version is the only one that runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Settling {
    Done,
    Rolling,
    /// The stable template does not come up, so other pods have to go on serving.
    Stuck,
}

pub(crate) trait Pods: Layout {
    /// Makes sure that stable can start pods, and that no unapproved template can.
    fn guard(&self, pass: &mut Pass<'_>, workload: &Workload, hold: &Hold) -> Flow;

    /// Also finishes a rolling update that the hold has interrupted.
    fn settle(&self, pass: &mut Pass<'_>, workload: &Workload, hold: &Hold) -> Flow<Settling>;

    /// Why the workload wants no pods, as the end of a sentence.
    fn why_empty(&self) -> &'static str;

    /// Changes the revision's plan where the workload has no room for the canary that it asks for.
    fn fit_plan(&self, _: &mut Run<'_, '_>, _: &Workload) {}

    /// What a later step would wait for, where that can be told before the first.
    fn foresee(&self, _: &Run<'_, '_>, _: &Workload) -> Flow<Option<String>> {
        Ok(None)
    }

    /// What an approver should know about the pods that run.
    fn warning(&self, _: &mut Run<'_, '_>, _: &Workload) -> Flow<Option<String>> {
        Ok(None)
    }

    /// How large a step's canary is, where that follows from the plan alone.
    fn planned_size(&self, _: &Run<'_, '_>, _: &Workload, _step: u32) -> Option<u32> {
        None
    }

    /// How large the canary stays, where no step can make it smaller.
    fn kept_size(&self, _: &Run<'_, '_>) -> Option<u32> {
        None
    }

    /// The highest weight that the available pods of `set` can carry.
    fn bearable(&self, run: &Run<'_, '_>, workload: &Workload, set: &ReplicaSet) -> u32;

    /// Makes the current step's pods and weight real, and keeps them so.
    fn keep_step(&self, run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold, settling: Settling) -> Flow;

    /// Whether the workload's own controller replaces the stable pods, once the workload is handed over to it.
    fn hands_over(&self) -> bool;

    /// Replaces the stable pods. Returns what came of it, in a sentence.
    fn promote(&self, run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold, proof: Clearance) -> Flow<String>;

    /// Lets a workload that was handed over finish with no revision.
    fn finish_alone(&self, _: &Known<'_>, _: &Workload) -> Flow {
        Ok(())
    }

    /// Makes the revision's template the stable one.
    fn accept(&self, run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold, proof: Clearance) -> Flow;

    /// The weight that must stay with an ending canary, because stable cannot carry it yet.
    fn weight_in_retreat(&self, _run: &mut Run<'_, '_>) -> Flow<u32> {
        Ok(0)
    }

    /// Starts no more new pods, marks a rejection, and keeps the Service's requests off those that run.
    fn retreat(&self, run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold, outcome: &Outcome) -> Flow;

    /// The part of that which must not wait while the clean-up waits or is refused.
    fn halt(&self, run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold, outcome: &Outcome) -> Flow;

    /// After the drain, removes the pods that do not stay, and brings the stable ones back.
    fn clear(&self, run: &mut Run<'_, '_>, outcome: &Outcome, caught_up: CaughtUp) -> Flow;

    /// Takes requests off a canary or a baseline that has lost pods.
    fn shed(&self, run: &mut Run<'_, '_>, workload: &Workload) -> Flow {
        let [canary, baseline] =
            [run.canary(), run.baseline()].map(|set| set.map_or(0, |set| self.bearable(run, workload, set)));
        weights::shed(run, canary, baseline)
    }
}
