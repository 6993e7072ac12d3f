//! A DaemonSet: its pods are replaced where they are, node by node.

mod choice;
mod moves;
mod nodes;

use jiff::Timestamp;

use super::{
    contract::{Pods, Settling},
    holds,
    in_place::nodes::Direction,
    labels,
};
use crate::engine::gates::Clearance;
use crate::engine::pass::{Flow, Layout, Pass, Sets, Ungrouped};
use crate::engine::record::Run;
use crate::engine::steering::{CaughtUp, intents, services};
use crate::model::{Hold, Kind, Outcome, Revision, Selector};
use crate::workloads::{Fleet, Pod, ReplicaSet, Workload, fleet::count, placement, placement::Aim};

pub(crate) struct InPlace;

impl Layout for InPlace {
    fn history(&self) -> &'static [Kind] {
        &[Kind::ControllerRevision, Kind::Pod]
    }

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

    fn selector(&self, workload: Option<&Workload>, _: &ReplicaSet) -> Selector {
        workload.map(|workload| workload.selector.clone()).unwrap_or_default()
    }

    fn has_pod(&self, workload: Option<&Workload>, set: &ReplicaSet, pod: &Pod) -> bool {
        workload.is_some_and(|workload| workload.meta.controls(&pod.meta)) && pod.revision_hash() == set.pod_hash
    }

    fn canary<'a>(&self, _: &Revision, _: &'a Sets, own: Option<&'a ReplicaSet>) -> (Option<&'a ReplicaSet>, String) {
        (own.filter(|set| set.pods > 0), own.map(|set| set.pod_hash.clone()).unwrap_or_default())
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
        moves::bearable(run, workload, set)
    }

    fn keep_step(&self, run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold, _: Settling) -> Flow {
        moves::keep_step(run, workload, hold, run.step())
    }

    fn hands_over(&self) -> bool {
        false
    }

    fn promote(&self, run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold, _: Clearance) -> Flow<String> {
        moves::promote(run, workload, hold)
    }

    fn accept(&self, run: &Run<'_, '_>, workload: &Workload, hold: &Hold, proof: Clearance) -> Flow {
        run.candidate().map_or(Ok(()), |set| holds::make_stable(proof, workload, hold, &set.hash))
    }

    fn retreat(&self, run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold, outcome: &Outcome) -> Flow {
        holds::reject(run, workload, hold, outcome, false)?;
        if !workload.observed {
            return run.wait_for(0, outcome.message.clone());
        }
        nodes::guard(run.pass, workload, hold)?;
        // The last stable pod may have gone with its node.
        let is_gone = services::unpin_unless_stable(run)?.is_some_and(|(_, stable)| stable.available == 0);
        if is_gone { intents::ensure_unpinned(run.seen) } else { Ok(()) }
    }

    fn halt(&self, run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold, outcome: &Outcome) -> Flow {
        run.pass.attempt(holds::reject(run, workload, hold, outcome, false)).map(drop)
    }

    fn clear(&self, run: &mut Run<'_, '_>, outcome: &Outcome, _: CaughtUp) -> Flow {
        let held = run.held().filter(|_| !outcome.becomes_stable);
        held.map_or(Ok(()), |(workload, hold)| moves::restore(run, workload, hold, outcome))?;
        labels::take_off(run)
    }
}
