//! Where there can be no canary, the checks judge the new pods once they have replaced the old. A failure rolls back.
//!
//! The revision's copy of the plan then has checks and no steps, which a valid plan has only beside a bake. That follows them.

use super::{checks, freshness, hooks};
use crate::engine::pass::{Flow, Stop};
use crate::engine::record::Run;
use crate::model::{HookType, Note};

/// The step that their results are recorded under.
const STEP: u32 = 1;

pub(crate) fn are_wanted(run: &Run<'_, '_>) -> bool {
    let judges = |kind| run.plan.hooks.iter().any(|hook| hook.is(kind));
    run.plan.steps.is_empty()
        && run.revision.spec.fast_track.is_none()
        && run.status.bypass.is_none()
        && run.status.bake.is_none()
        && (!run.plan.checks().is_empty() || judges(HookType::PreRollout) || judges(HookType::Rollout))
}

/// Keeps them running. The workload's owner can pause it, and that must not hide the new pods from them.
pub(crate) fn measure(run: &mut Run<'_, '_>) -> Flow {
    if !are_wanted(run) {
        return Ok(());
    }
    if run.is_paused() && run.judged().is_some_and(|set| set.available > 0) {
        begin(run);
    }
    checks::measure(run, STEP)
}

/// Holds the end of the promotion until they have passed.
pub(crate) fn require(run: &mut Run<'_, '_>) -> Flow {
    if !are_wanted(run) {
        return Ok(());
    }
    await_new_pod(run)?;
    hooks::await_agreement(run, HookType::PreRollout)?;
    if begin(run) {
        return Err(Stop::Wait);
    }
    checks::require(run, STEP)?;
    freshness::lapse(run, STEP).map_or(Ok(()), |lapse| run.rest(lapse))
}

pub(crate) fn await_new_pod(run: &mut Run<'_, '_>) -> Flow {
    let cause = match run.held() {
        _ if run.judged().is_some_and(|set| set.available > 0) => return Ok(()),
        Some((workload, _)) if workload.replicas == 0 => "the workload is scaled to zero; scale it up",
        Some((workload, _)) if workload.ordinals.floor >= workload.replicas => {
            "its partition lets none be replaced; lower it"
        }
        _ => "its strategy is OnDelete; delete a pod",
    };
    run.rest(format!("The checks have no new pod to measure, because {cause}"))
}

/// Returns whether they have begun just now.
fn begin(run: &mut Run<'_, '_>) -> bool {
    let is_new = run.status.clock.step_reached_at.is_none();
    if is_new {
        run.status.edit().clock.step_reached_at = Some(run.pass.now);
        run.note(Note::Checking, "The checks now judge the new pods, and a failure brings the stable ones back".into());
    }
    is_new
}
