//! A DaemonSet: its pods are replaced where they are, node by node.

mod choice;
mod nodes;

use jiff::Timestamp;

use super::{
    batches::{self, Direction, Places, Standing},
    contract::{Pods, Settling},
    holds, labels,
};
use crate::engine::gates::Clearance;
use crate::engine::pass::{Flow, Layout, Pass, Sets, Ungrouped};
use crate::engine::record::Run;
use crate::engine::steering::CaughtUp;
use crate::model::{Hold, Outcome, Revision};
use crate::workloads::{Fleet, ReplicaSet, Workload, fleet::count, placement, placement::Aim};

pub(crate) struct InPlace;

impl Layout for InPlace {
    fn has_room(&self) -> bool {
        false
    }

    fn needs_past_revisions(&self) -> bool {
        true
    }

    fn group(
        &self,
        workload: &Workload,
        running: Option<&Revision>,
        parts: Ungrouped<'_>,
        now: Timestamp,
    ) -> Option<Sets> {
        let fleet = Fleet::new(workload, parts.pods.values(), now);
        Some(placement::pod_sets(workload, &fleet, Aim::of(running), parts.versions.values()))
    }
}

impl Pods for InPlace {
    fn guard(&self, pass: &mut Pass<'_>, workload: &Workload, hold: &Hold) -> Flow {
        nodes::guard(pass, workload, hold)
    }

    fn settle(&self, pass: &mut Pass<'_>, workload: &Workload, hold: &Hold) -> Flow<Settling> {
        let standing = nodes::converge(pass, workload, hold, Direction::Back)?;
        let is_mixed = pass.seen.owned().any(|set| set.hash != hold.stable && set.pods > 0);
        // A pin needs a stable pod that stays.
        let can_split = !is_mixed && workload.replicas > 1 && pass.seen.stable().is_some_and(|set| set.pods > 0);
        Ok(match standing.wrong {
            0 if can_split => Settling::Done,
            1.. if pass.seen.stable().is_some() && standing.lost == 0 && standing.obstacle.is_empty() => {
                Settling::Rolling
            }
            _ => Settling::Stuck,
        })
    }

    fn why_empty(&self) -> &'static str {
        "no node runs the DaemonSet"
    }

    fn foresee(&self, run: &Run<'_, '_>, workload: &Workload) -> Flow<Option<String>> {
        choice::foresee(run, workload)
    }

    fn kept_size(&self, run: &Run<'_, '_>) -> Option<u32> {
        Some(run.status.nodes.as_ref().map_or(0, |chosen| count(&chosen.names)))
    }

    fn bearable(&self, run: &Run<'_, '_>, workload: &Workload, set: &ReplicaSet) -> u32 {
        batches::bearable(run, workload, set)
    }

    fn keep_step(&self, run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold, _: Settling) -> Flow {
        batches::keep_step(self, run, workload, hold)
    }

    fn hands_over(&self) -> bool {
        false
    }

    fn promote(&self, run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold, _: Clearance) -> Flow<String> {
        batches::promote(self, run, workload, hold)
    }

    fn accept(&self, run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold, proof: Clearance) -> Flow {
        run.candidate().map_or(Ok(()), |set| holds::make_stable(proof, workload, hold, &set.hash))
    }

    fn retreat(&self, run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold, outcome: &Outcome) -> Flow {
        batches::retreat(self, run, workload, hold, outcome)
    }

    fn halt(&self, run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold, outcome: &Outcome) -> Flow {
        run.pass.attempt(holds::reject(run, workload, hold, outcome, false)).map(drop)
    }

    fn clear(&self, run: &mut Run<'_, '_>, outcome: &Outcome, _: CaughtUp) -> Flow {
        let held = run.held().filter(|_| !outcome.becomes_stable);
        held.map_or(Ok(()), |(workload, hold)| batches::restore(self, run, workload, hold, outcome))?;
        labels::take_off(run)
    }
}

impl Places for InPlace {
    fn choose(&self, run: &mut Run<'_, '_>, workload: &Workload, _: &Hold) -> Flow<bool> {
        if !run.is_paused() {
            choice::choose(run, workload, run.step())?;
        }
        Ok(run.status.nodes.as_ref().is_some_and(|chosen| !chosen.names.is_empty()))
    }

    fn leaves_a_pod(&self, run: &mut Run<'_, '_>, workload: &Workload) -> Flow<Option<bool>> {
        let pods = run.seen.pods(&workload.selector)?;
        let mut own = pods.iter().filter(|pod| workload.meta.controls(&pod.meta) && !pod.meta.deleting);
        Ok(run.status.nodes.as_ref().map(|it| own.any(|pod| it.names.binary_search(&pod.node).is_err())))
    }

    fn converge(&self, pass: &mut Pass<'_>, workload: &Workload, hold: &Hold, direction: Direction) -> Flow<Standing> {
        nodes::converge(pass, workload, hold, direction)
    }

    fn why_some_stay(&self) -> &'static str {
        "which meets readyThreshold"
    }

    fn restored(&self) -> &'static str {
        "nodes have a stable pod again"
    }
}
