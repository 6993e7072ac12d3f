//! What must have been read live in a pass before a write may go out. All else may come from memory, which can lag.
//!
//! A write that is not named here gets the strictest rule of its kind, so a new one is safe until it is shown to need less.

use std::ops::BitOr;

use serde::Deserialize;
use serde_json::Value;

use super::pass::Observed;
use crate::effects::{Change, Query, Write};
use crate::model::{Hold, Json, Kind, Phase, RevisionStatus, marks};

/// A set of the constants below.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Premises(u8);

const NOTHING: Premises = Premises(0);
const WORKLOAD: Premises = Premises(1);
/// The running revision.
const DECISIONS: Premises = Premises(1 << 1);
/// The sets that carry a mark, and the pods and endpoints that the pass has looked at.
const CANARY: Premises = Premises(1 << 2);
/// Every set of the workload.
const SETS: Premises = Premises(1 << 3);
/// The plan, the Namespace, and the other workloads of the release.
const RULES: Premises = Premises(1 << 4);
/// Services, routes and budgets.
const SURROUNDINGS: Premises = Premises(1 << 5);
const CONFIG: Premises = Premises(1 << 6);
const STATE: Premises = Premises(WORKLOAD.0 | DECISIONS.0 | CANARY.0 | SETS.0);
const EVERYTHING: Premises = Premises(u8::MAX);

impl BitOr for Premises {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Premises {
    pub fn of(seen: &Observed, write: &Write) -> Self {
        let Some(running) = seen.active_revision() else {
            // A new revision does nothing until a status starts it.
            return if write.kind == Kind::Revision && write.change != Change::Delete { STATE } else { EVERYTHING };
        };
        match &write.change {
            // Configuration is copied and deleted by what all revisions and sources say.
            _ if write.is_optional => EVERYTHING,
            Change::Status(status) if write.kind == Kind::Revision => {
                RevisionStatus::deserialize(status).map_or(EVERYTHING, |next| of_status(&running.status, &next))
            }
            Change::Patch(patch) if write.kind.is_route() => of_split(seen, write, patch),
            Change::Patch(patch) if write.kind.is_workload() => of_hold(seen, &running.status, patch),
            Change::Patch(patch) if write.kind == Kind::ReplicaSet => of_size(seen, &running.status, write, patch),
            _ => STATE,
        }
    }

    /// Whether the whole answer to `query` is among them. The workload and its running revision are [`Self::objects`].
    pub fn cover(self, seen: &Observed, query: &Query) -> bool {
        self.has(match query.kind {
            kind if kind.is_workload() && (kind, query.only_name()) == (seen.handle.kind, Some(&seen.handle.name)) => {
                return false;
            }
            Kind::Revision if query.only_name().is_some() || *query == Query::marked(Kind::Revision, &seen.handle) => {
                return self == EVERYTHING && seen.active_revision().is_none();
            }
            Kind::ReplicaSet if !query.is_by_mark() => SETS,
            Kind::ReplicaSet | Kind::ControllerRevision | Kind::Pod | Kind::EndpointSlice => CANARY,
            Kind::Plan | Kind::ClusterPlan | Kind::Namespace | Kind::Revision => RULES,
            kind if kind.is_workload() => RULES,
            Kind::ConfigMap | Kind::Secret => CONFIG,
            _ => SURROUNDINGS,
        })
    }

    pub fn objects(self, seen: &Observed) -> impl Iterator<Item = (Kind, String)> {
        let workload = self.has(WORKLOAD).then(|| (seen.handle.kind, seen.handle.name.clone()));
        let running = seen.active_revision().filter(|_| self.has(DECISIONS));
        workload.into_iter().chain(running.map(|revision| (Kind::Revision, revision.meta.name.clone())))
    }

    fn has(self, part: Self) -> bool {
        self.0 & part.0 == part.0
    }

    fn only_if(self, applies: bool) -> Self {
        if applies { self } else { NOTHING }
    }
}

fn has_succeeded(status: &RevisionStatus) -> bool {
    status.outcome.as_ref().is_some_and(|outcome| outcome.phase == Phase::Succeeded)
}

fn is_promoting(status: &RevisionStatus) -> bool {
    status.phase == Phase::Promoting && status.outcome.is_none() && status.clock.paused_at.is_none()
}

/// A status holds only for the revision that was read, so none needs the decisions.
fn of_status(stored: &RevisionStatus, next: &RevisionStatus) -> Premises {
    let starts = stored.phase == Phase::Pending && matches!(next.phase, Phase::Progressing | Phase::Promoting);
    let surveys = (&stored.traffic, &stored.skipped) != (&next.traffic, &next.skipped);
    // A later edit cannot take away all that a copy of the plan once had.
    let changes_terms = (&stored.plan, &stored.bypass, &stored.together) != (&next.plan, &next.bypass, &next.together)
        || (next.together.is_some() && stored.outcome != next.outcome);
    let is_promoted = next.phase == Phase::Promoting && stored.phase != next.phase;
    let ends = stored.outcome != next.outcome || stored.phase != next.phase;
    let is_drained = stored.clock.drained_at != next.clock.drained_at;
    let moves_pods = (&stored.nodes, &stored.fell_back_to) != (&next.nodes, &next.fell_back_to);
    let of_stage = match () {
        () if is_promoted => WORKLOAD | CANARY | RULES,
        () if has_succeeded(stored) => NOTHING,
        () if ends && has_succeeded(next) => SETS | CANARY,
        () => STATE.only_if(ends || is_drained),
    };
    of_stage
        | (STATE | RULES | SURROUNDINGS).only_if(starts || surveys)
        | (STATE | RULES).only_if(changes_terms)
        | STATE.only_if(moves_pods)
        // The requests of the next step follow in a write of their own.
        | RULES.only_if(stored.step != next.step)
}

fn of_split(seen: &Observed, write: &Write, patch: &Value) -> Premises {
    if seen.adds_no_requests(write, patch) {
        return NOTHING;
    }
    // A stable that seems to have no pods leaves every request to the canary.
    (WORKLOAD | DECISIONS | CANARY) | SETS.only_if(seen.has_empty_stable())
}

/// The write holds only for the hold that was read.
fn of_hold(seen: &Observed, status: &RevisionStatus, patch: &Value) -> Premises {
    let is_phase_label = patch.label(marks::PHASE).is_some() && patch["metadata"]["annotations"].is_null();
    let hands_over = patch.mark::<Hold>(marks::HOLD).is_some_and(|hold| hold.is_handed_over());
    match () {
        () if is_phase_label || (has_succeeded(status) && seen.is_handed_over()) => NOTHING,
        // The stored promotion has looked at the canary. Since then, somebody may have called it off.
        () if hands_over && is_promoting(status) => DECISIONS,
        () => STATE,
    }
}

fn of_size(seen: &Observed, status: &RevisionStatus, write: &Write, patch: &Value) -> Premises {
    let (size, wanted) = (seen.size_of(&write.target.name), patch["spec"]["replicas"].as_u64());
    let shrinks = wanted.is_some_and(|wanted| wanted < size.into());
    let is_routed = status.traffic.as_ref().is_some_and(|traffic| !traffic.routes.is_empty());
    let is_canary = seen.active_revision().is_some_and(|revision| revision.meta.controls(&write.target));
    match () {
        () if shrinks => STATE,
        () if has_succeeded(status) && wanted.is_none() => NOTHING,
        // The Deployment's own controller is in charge, unless a newer change has paused it again.
        () if is_promoting(status) && seen.is_handed_over() => WORKLOAD,
        () if is_promoting(status) => WORKLOAD | DECISIONS | CANARY,
        // Behind a route, more pods get no more requests.
        () if is_routed && is_canary && status.phase == Phase::Progressing => NOTHING,
        () => STATE,
    }
}
