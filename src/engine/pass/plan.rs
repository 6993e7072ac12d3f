//! Finds the plan that gates the workload.

use super::{context::Pass, flow::Flow, observed::Observed};
use crate::effects::Query;
use crate::model::validate::{InvalidPlan, read_plan};
use crate::model::{Kind, Phase, Revision, hash::value_hash, status::PlanCopy};

impl Pass<'_> {
    /// The plan that the label names, or why there is none to follow.
    pub fn find_plan(&mut self) -> Flow<Result<PlanCopy, String>> {
        let seen = self.seen;
        let (name, is_namespace_gated) = (seen.plan_name()?.unwrap_or_default(), seen.gating()?.plan.is_some());
        let is_allowed = seen.gating()?.allowed.iter().any(|allowed| allowed == name);
        let has_followed_the_clusters = |revision: &Revision| {
            revision.status.plan.as_ref().is_some_and(|plan| plan.kind == Kind::ClusterPlan.name() && plan.name == name)
        };
        for &kind in Kind::of_plan(is_namespace_gated, is_allowed).iter().filter(|_| !name.is_empty()) {
            if kind == Kind::Plan && is_namespace_gated && seen.revisions()?.any(has_followed_the_clusters) {
                return Ok(Err(format!(
                    "ClusterRolloutPlan {name} is gone, and a RolloutPlan cannot replace it in a gated Namespace; create it again"
                )));
            }
            if !self.attempt(seen.need([Query::named(kind, name)]))? {
                return Ok(Err(format!("{} {name} cannot be read", kind.name())));
            }
            let Some((spec, strays)) = seen.plans.get(&kind) else { continue };
            let hash = value_hash(spec);
            // Validating a plan costs more than the rest of a pass.
            let known = followed(seen).filter(|it| (&*it.kind, &*it.name, &it.hash) == (kind.name(), name, &hash));
            let copy = |spec| PlanCopy { kind: kind.name().into(), name: name.into(), hash, spec };
            let found = match known {
                _ if !strays.is_empty() => Err(InvalidPlan(strays.clone())),
                Some(known) => Ok(known.clone()),
                None => read_plan(spec).map(copy),
            };
            return Ok(found.map_err(|faults| format!("{} {name} is invalid: {faults}", kind.name())));
        }
        Ok(Err(match is_allowed {
            true => format!("there is no ClusterRolloutPlan named {name:?}; create it, or choose another allowed plan"),
            false => {
                format!("there is no RolloutPlan or ClusterRolloutPlan named {name:?}; create it, or correct the label")
            }
        }))
    }
}

/// The copy of a revision that has begun, unless the workload's variables call for a new one.
fn followed(seen: &Observed) -> Option<&PlanCopy> {
    let status = &seen.active_revision()?.status;
    status
        .plan
        .as_ref()
        .filter(|_| status.phase != Phase::Pending && seen.workload.as_ref().is_some_and(|it| it.vars.is_empty()))
}
