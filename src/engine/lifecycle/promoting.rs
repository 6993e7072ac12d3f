//! Promotion: has the stable pods replaced, waits for the rest of the release, and hands the requests back.

use super::warnings;
use crate::engine::evidence::late_checks;
use crate::engine::gates::{Clearance, together};
use crate::engine::pass::Flow;
use crate::engine::record::Run;
use crate::engine::steering::{splits, weights};
use crate::engine::{pods, pods::labels};
use crate::model::{Hold, Split};
use crate::workloads::{Workload, workload::is_restart};

/// Returns what came of it, in a sentence.
pub(super) fn advance(run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold, proof: Clearance) -> Flow<String> {
    let (seen, pods) = (run.seen, pods::of(&workload.handle));
    late_checks::measure(run)?;
    pods.shed(run, workload)?;
    warnings::of_budgets(run)?;
    // Its pods are about to answer the Service's requests, and would get those twice.
    weights::reduce(seen, |split| Split { mirror: Vec::new(), ..split.clone() })?;
    let had_mirror = run.plan.state_at(run.step()).is_some_and(|step| !step.mirror.is_empty());
    if had_mirror && seen.pinned_services().next().is_some() && !hold.is_handed_over() {
        splits::lag(run)?.map_or(Ok(()), |lag| run.wait_for(0, format!("Removing the mirror. {lag}")))?;
    }
    if !hold.is_handed_over() {
        labels::take_off(run)?;
    }
    let message = pods.promote(run, workload, hold, proof)?;
    late_checks::require(run)?;
    if !run.bakes() {
        together::await_replaced(run)?;
    }
    weights::hand_back(run)?;
    Ok(message)
}

/// A healthy promotion has passed every gate, so its template is the one that the next revision starts from.
pub(super) fn proof_if_healthy(run: &mut Run<'_, '_>) -> Flow<Option<Clearance>> {
    // A restart of the stable template is a shortcut, so it would ship this version with no bake.
    let is_restarted = run.seen.held().is_some_and(|(it, _)| is_restart(&run.revision.spec.template, &it.template));
    let proof = Clearance::recall(run).filter(|_| !(late_checks::are_wanted(run) || (run.bakes() && is_restarted)));
    let Some(set) = run.candidate().filter(|set| proof.is_some() && run.seen.is_owned(set)) else { return Ok(None) };
    let has_served = set.available > 0 || (run.status.is_baking() && set.size == 0);
    let is_healthy = has_served && run.pass.trouble(set)?.is_none() && !run.revision.status.holds("Stalled");
    Ok(proof.filter(|_| is_healthy))
}
