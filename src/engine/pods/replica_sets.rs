//! A Deployment: each template has a ReplicaSet, and the canary's belongs to the revision until it is promoted.

mod baseline;
mod naming;
mod promote;
mod replace;
mod retreat;
mod room;
mod settle;
pub(crate) mod sizes;
mod step;

use super::{
    contract::{Pods, Settling},
    holds,
};
use crate::engine::gates::Clearance;
use crate::engine::pass::{Flow, Known, Layout, Pass, Sets};
use crate::engine::record::Run;
use crate::engine::steering::CaughtUp;
use crate::model::{Hold, Kind, Outcome, Revision, Selector, marks, names, share};
use crate::workloads::{Pod, ReplicaSet, Workload};

pub(crate) struct ByReplicaSet;

impl Layout for ByReplicaSet {
    fn history(&self) -> &'static [Kind] {
        &[Kind::ReplicaSet]
    }

    fn has_room(&self) -> bool {
        true
    }

    fn selector(&self, workload: Option<&Workload>, set: &ReplicaSet) -> Selector {
        workload.map(|it| it.selector.clone()).unwrap_or_default().and(marks::POD_HASH, &set.pod_hash)
    }

    fn has_pod(&self, _: Option<&Workload>, set: &ReplicaSet, pod: &Pod) -> bool {
        set.meta.controls(&pod.meta)
    }

    fn canary<'a>(
        &self,
        revision: &Revision,
        sets: &'a Sets,
        _: Option<&'a ReplicaSet>,
    ) -> (Option<&'a ReplicaSet>, String) {
        let hash = naming::canary_hash(revision, sets);
        let name = names::hashed(&revision.spec.workload.name, &hash);
        let mut sets = sets.values().filter(|set| !set.meta.deleting && set.hash == revision.spec.hash);
        (sets.find(|set| set.meta.name == name || revision.meta.controls(&set.meta)), hash)
    }
}

impl Pods for ByReplicaSet {
    fn guard(&self, pass: &mut Pass<'_>, workload: &Workload, hold: &Hold) -> Flow {
        settle::guard(pass, workload, hold)
    }

    fn settle(&self, pass: &mut Pass<'_>, workload: &Workload, hold: &Hold) -> Flow<Settling> {
        settle::settle(pass, workload, hold)
    }

    fn why_empty(&self) -> &'static str {
        "the Deployment is scaled to zero"
    }

    fn fit_plan(&self, run: &mut Run<'_, '_>, workload: &Workload) {
        room::fit(run, workload);
    }

    fn planned_size(&self, run: &Run<'_, '_>, workload: &Workload, step: u32) -> Option<u32> {
        Some(replace::canary_size(run, workload, step))
    }

    fn bearable(&self, run: &Run<'_, '_>, workload: &Workload, set: &ReplicaSet) -> u32 {
        let (replicas, stable) = (workload.replicas, run.seen.stable().map_or(0, |stable| stable.available));
        if run.plan.replaces() {
            return replace::bearable(run, workload, set.available, stable);
        }
        share::bearable(&run.plan, run.step(), replicas, set.available, stable, replicas)
    }

    fn keep_step(&self, run: &mut Run<'_, '_>, workload: &Workload, _: &Hold, settling: Settling) -> Flow {
        baseline::retire(run)?;
        step::keep(run, workload, run.step(), settling)
    }

    fn hands_over(&self) -> bool {
        true
    }

    fn promote(&self, run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold, proof: Clearance) -> Flow<String> {
        promote::advance(run, workload, hold, proof).map(|()| "Every pod runs the new template".into())
    }

    fn finish_alone(&self, seen: &Known<'_>, workload: &Workload) -> Flow {
        promote::lift_sizes(seen, workload, None)?;
        if promote::is_rolled_out(seen, workload) { holds::end_if_over(workload) } else { Ok(()) }
    }

    fn accept(&self, run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold, proof: Clearance) -> Flow {
        run.candidate().filter(|set| set.floor.is_some()).map_or(Ok(()), sizes::ensure_unsized)?;
        if hold.is_handed_over() && !run.is_overtaken() {
            return holds::ship(proof, workload);
        }
        let is_running = run.candidate().is_some_and(|set| set.size > 0 || workload.replicas == 0);
        if is_running { holds::make_stable(proof, workload, hold, &run.revision.spec.hash) } else { Ok(()) }
    }

    fn weight_in_retreat(&self, run: &mut Run<'_, '_>) -> Flow<u32> {
        replace::weight_in_retreat(run)
    }

    fn retreat(&self, run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold, outcome: &Outcome) -> Flow {
        retreat::advance(run, workload, hold, outcome)
    }

    fn halt(&self, run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold, outcome: &Outcome) -> Flow {
        let flow = retreat::stop_roll(run, workload, hold, outcome);
        if run.pass.attempt(flow)? { Ok(()) } else { retreat::empty_promoted(run, workload, hold) }
    }

    fn clear(&self, run: &mut Run<'_, '_>, outcome: &Outcome, caught_up: CaughtUp) -> Flow {
        if outcome.becomes_stable {
            let flow = promote::dismiss_stand_ins(run.seen);
            run.pass.attempt(flow)?;
        }
        let has_baseline = baseline::remove(run, caught_up);
        if run.pass.refusal_in(&has_baseline).is_some() {
            retreat::remove_canary(run, outcome)?;
        }
        if has_baseline? {
            return run.wait_for(0, format!("{}. Stopping the baseline", outcome.message));
        }
        retreat::remove_canary(run, outcome)
    }
}
