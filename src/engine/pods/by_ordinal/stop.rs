//! `onFailure: Stop`: the new pods of a failed revision may have migrated their data, so only a person sends them back.

use super::partition;
use crate::engine::pass::Flow;
use crate::engine::record::Run;
use crate::engine::steering::services;
use crate::model::{Hold, Note, Outcome, Phase};
use crate::workloads::{Workload, fleet::count, roster::Member};

pub(super) fn await_person(run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold, outcome: &Outcome) -> Flow {
    let roster = partition::roster(run.pass, workload, hold)?;
    let tried = count(roster.members.iter().filter(|it| it.is_trial));
    let has_new_pods = tried > 0
        || hold.partition.is_some_and(|partition| partition < workload.replicas || run.revision.status.is_stopped());
    let is_rejected = outcome.phase == Phase::Failed && hold.rejected.is_some();
    let is_shipped = hold.bypass.is_some() || run.seen.plan_name()?.is_none();
    if !roster.keeps_pods || !has_new_pods || !is_rejected || is_shipped || run.revision.early_revival().is_some() {
        return Ok(());
    }
    let flow = services::pin_again(run);
    run.pass.attempt(flow)?;
    let target = format!("{} -n {}", workload.handle.spelled(), run.seen.namespace);
    let message = format!(
        "{}. The new pods stay, because of onFailure: Stop. Apply a fix, or run `rollgate retry {target}`, or go back with `rollgate rollback {target}`",
        outcome.message
    );
    run.stall(Note::Stopped, Note::Stopped, &message);
    run.rest(message)
}

/// Says which pods are neither stable nor part of this step.
pub(super) fn warning(run: &mut Run<'_, '_>, workload: &Workload) -> Flow<Option<String>> {
    let Some(hold) = workload.hold.as_ref().filter(|it| it.keeps_pods) else { return Ok(None) };
    let roster = partition::roster(run.pass, workload, hold)?;
    let is_extra =
        |it: &&Member<'_>| it.is_trial && (it.hash != roster.aim || it.place < roster.planned.unwrap_or(u32::MAX));
    Ok(roster.living().filter(is_extra).min_by_key(|it| it.place).map(|it| {
        format!(
            "onFailure: Stop keeps pods that are not stable, from {} up, and they can get more requests than the plan says",
            it.pod.meta.name
        )
    }))
}
