//! A StatefulSet: its controller replaces the pods from the highest ordinal down, as far as the hold's partition lets it.

mod blocked;
mod moves;
mod partition;
mod stop;

use jiff::Timestamp;

use super::{
    batches::{self, Direction, Places, Standing},
    contract::{Pods, Settling},
    holds, labels,
};
use crate::engine::gates::Clearance;
use crate::engine::pass::{Flow, Layout, Pass, Sets, Stop, Ungrouped};
use crate::engine::record::Run;
use crate::engine::steering::CaughtUp;
use crate::model::{Hold, Outcome, Revision};
use crate::workloads::{ReplicaSet, Workload, roster, roster::Roster};

pub(crate) struct ByOrdinal;

impl Layout for ByOrdinal {
    fn has_room(&self) -> bool {
        false
    }

    fn group(
        &self,
        workload: &Workload,
        running: Option<&Revision>,
        parts: Ungrouped<'_>,
        now: Timestamp,
    ) -> Option<Sets> {
        let (hold, versions) = (workload.hold.clone().unwrap_or_default(), parts.versions.values());
        let own = versions.filter(|version| workload.meta.controls(&version.meta));
        Some(Roster::new((workload, &hold), running, parts.pods.values(), own.clone(), now).sets(own))
    }
}

impl Pods for ByOrdinal {
    fn guard(&self, pass: &mut Pass<'_>, workload: &Workload, hold: &Hold) -> Flow {
        let roster = partition::roster(pass, workload, hold)?;
        partition::guard(pass, &roster, hold)
    }

    fn settle(&self, pass: &mut Pass<'_>, workload: &Workload, hold: &Hold) -> Flow<Settling> {
        let standing = self.converge(pass, workload, hold, Direction::Back)?;
        let (roster, stable) = (partition::roster(pass, workload, hold)?, pass.seen.stable());
        // A pin needs a stable pod that stays.
        let can_split = !roster.is_mixed() && workload.replicas > 1 && roster.living().any(|it| it.hash == hold.stable);
        Ok(match standing.wrong {
            _ if blocked::may_yet_start(&roster, hold) => Settling::Rolling,
            0 if can_split => Settling::Done,
            1.. if stable.is_some() && standing.lost == 0 && standing.obstacle.is_empty() => Settling::Rolling,
            _ => Settling::Stuck,
        })
    }

    fn why_empty(&self) -> &'static str {
        "the StatefulSet is scaled to zero"
    }

    fn fit_plan(&self, run: &mut Run<'_, '_>, workload: &Workload) {
        blocked::fit(run, workload);
    }

    fn foresee(&self, run: &Run<'_, '_>, workload: &Workload) -> Flow<Option<String>> {
        Ok(leaves_no_place(run, workload, run.plan.last_step())
            .map(|cause| format!("The rollout would wait, because {cause}")))
    }

    fn warning(&self, run: &mut Run<'_, '_>, workload: &Workload) -> Flow<Option<String>> {
        stop::warning(run, workload)
    }

    fn planned_size(&self, run: &Run<'_, '_>, workload: &Workload, step: u32) -> Option<u32> {
        Some(roster::canary_size(workload, &run.plan, step, run.is_separated()))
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
        run.candidate().map_or(Ok(()), |set| holds::make_stable(proof, workload, hold, &set.hash))?;
        // The hold lasts through the drain, and a pod that stops meanwhile must come back new.
        self.guard(run.pass, workload, hold)
    }

    fn retreat(&self, run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold, outcome: &Outcome) -> Flow {
        batches::retreat(self, run, workload, hold, outcome)?;
        stop::await_person(run, workload, hold, outcome)
    }

    fn halt(&self, run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold, outcome: &Outcome) -> Flow {
        let flow =
            holds::reject(run, workload, hold, outcome, false).and_then(|()| self.guard(run.pass, workload, hold));
        run.pass.attempt(flow).map(drop)
    }

    fn clear(&self, run: &mut Run<'_, '_>, outcome: &Outcome, _: CaughtUp) -> Flow {
        if let Some((workload, hold)) = run.held().filter(|(_, hold)| !outcome.becomes_stable && !hold.keeps_pods) {
            batches::restore(self, run, workload, hold, outcome)?;
        }
        labels::take_off(run)
    }
}

impl Places for ByOrdinal {
    fn choose(&self, run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold) -> Flow<bool> {
        let stored = &run.revision.status;
        // The places follow from the stored revision.
        if (run.status.step, &run.status.plan, &run.status.traffic) != (stored.step, &stored.plan, &stored.traffic) {
            return Err(Stop::Wait);
        }
        if let Some(cause) = leaves_no_place(run, workload, run.step()) {
            return run.rest(format!("Step {} waits, because {cause}", run.step()));
        }
        Ok(partition::roster(run.pass, workload, hold)?.target.is_some_and(|target| target < workload.replicas))
    }

    fn leaves_a_pod(&self, run: &mut Run<'_, '_>, workload: &Workload) -> Flow<Option<bool>> {
        let Some(hold) = &workload.hold else { return Ok(None) };
        let roster = partition::roster(run.pass, workload, hold)?;
        // Until the step is stored, it has no places.
        Ok(roster.target.map(|target| target > 0))
    }

    fn converge(&self, pass: &mut Pass<'_>, workload: &Workload, hold: &Hold, direction: Direction) -> Flow<Standing> {
        moves::converge(pass, workload, hold, direction)
    }

    fn why_some_stay(&self) -> &'static str {
        "and the rest will once you lower the StatefulSet's partition"
    }

    fn restored(&self) -> &'static str {
        "pods are stable again"
    }
}

fn leaves_no_place(run: &Run<'_, '_>, workload: &Workload, step: u32) -> Option<String> {
    let (floor, replicas) = (workload.ordinals.floor, workload.replicas);
    (floor >= replicas && run.plan.size_at(step, replicas) > 0)
        .then(|| format!("the StatefulSet's own partition of {floor} leaves no pod for a canary; lower it"))
}
