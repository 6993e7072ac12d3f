//! What must have been read live in a pass before a write may go out. All else may come from memory, which can lag.
//!
//! A write that is not named here gets the strictest rule of its kind, so a new one is safe until it is shown to need less.

use serde::Deserialize;
use serde_json::Value;

use super::pass::Observed;
use crate::effects::{Change, Query, Write};
use crate::model::{Kind, Phase, RevisionStatus, marks};

/// Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Premises {
    /// It takes requests off, or only reports.
    None,
    /// The workload, the decisions, and the pods with their endpoints.
    State,
    /// Also the plan, the Namespace, and the other workloads of the release.
    Rules,
    /// Also the Services, routes, budgets and past revisions around it.
    Everything,
}

impl Premises {
    pub fn of(seen: &Observed, write: &Write) -> Self {
        let Some(running) = seen.active_revision() else {
            // A new revision does nothing until a status starts it.
            return if write.kind == Kind::Revision && write.change != Change::Delete {
                Self::State
            } else {
                Self::Everything
            };
        };
        match &write.change {
            Change::Status(status) => {
                RevisionStatus::deserialize(status).map_or(Self::Everything, |next| of_status(&running.status, &next))
            }
            Change::Patch(patch) if write.kind.is_route() && seen.adds_no_requests(write, patch) => Self::None,
            Change::Patch(patch) if write.kind.is_workload() && is_phase_label(patch) => Self::None,
            // Configuration is copied and deleted by what all revisions and sources say.
            _ if write.is_optional => Self::Everything,
            _ => Self::State,
        }
    }

    /// Whether the whole answer to `query` is among them. The workload and its running revision are [`Self::objects`].
    pub fn cover(self, seen: &Observed, query: &Query) -> bool {
        let least = match query.kind {
            kind if kind.is_workload() && (kind, query.only_name()) == (seen.handle.kind, Some(&seen.handle.name)) => {
                return false;
            }
            Kind::Revision if query.only_name().is_some() || *query == Query::marked(Kind::Revision, &seen.handle) => {
                return self == Self::Everything && seen.active_revision().is_none();
            }
            Kind::ReplicaSet | Kind::ControllerRevision | Kind::Pod | Kind::EndpointSlice => Self::State,
            Kind::Plan | Kind::ClusterPlan | Kind::Namespace | Kind::Revision => Self::Rules,
            kind if kind.is_workload() => Self::Rules,
            _ => Self::Everything,
        };
        self >= least
    }

    pub fn objects(self, seen: &Observed) -> impl Iterator<Item = (Kind, String)> {
        let running = seen.active_revision().map(|revision| (Kind::Revision, revision.meta.name.clone()));
        [(seen.handle.kind, seen.handle.name.clone())].into_iter().chain(running).filter(move |_| self > Self::None)
    }
}

fn of_status(stored: &RevisionStatus, next: &RevisionStatus) -> Premises {
    let starts = stored.phase == Phase::Pending && matches!(next.phase, Phase::Progressing | Phase::Promoting);
    let advances = stored.step != next.step || (next.phase == Phase::Promoting && stored.phase != next.phase);
    // A later edit cannot take away all that a copy of the plan once had.
    let replans = stored.plan != next.plan;
    let fails_with_others = next.together.is_some() && stored.outcome != next.outcome;
    let moves = stored.phase != next.phase
        || (&stored.outcome, &stored.nodes, &stored.fell_back_to) != (&next.outcome, &next.nodes, &next.fell_back_to)
        || stored.clock.drained_at != next.clock.drained_at
        || stored.clock.step_reached_at.is_none() != next.clock.step_reached_at.is_none();
    match () {
        () if starts || (&stored.traffic, &stored.skipped) != (&next.traffic, &next.skipped) => Premises::Everything,
        () if advances
            || replans
            || stored.bypass != next.bypass
            || stored.together != next.together
            || fails_with_others =>
        {
            Premises::Rules
        }
        () if moves => Premises::State,
        () => Premises::None,
    }
}

fn is_phase_label(patch: &Value) -> bool {
    patch["metadata"]["labels"].get(marks::PHASE).is_some() && patch["metadata"]["annotations"].is_null()
}
