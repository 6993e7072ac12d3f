//! The plan that a revision follows: fits it to the workload, and follows its edits.

use serde_json::json;

use super::{edits, warnings};
use crate::engine::pass::Flow;
use crate::engine::record::{Run, alerts};
use crate::engine::{evidence, pods, steering};
use crate::model::revision::{Novelties, Shortcut};
use crate::model::{Cause, Hold, Note, Phase, RevisionStatus, hash::value_hash, status::PlanCopy};
use crate::workloads::Workload;

/// Returns the step that an edit has moved the revision to.
pub(crate) fn refresh(run: &mut Run<'_, '_>, workload: &Workload) -> Flow<Option<u32>> {
    if run.status.plan.is_some() && (run.is_paused() || run.status.phase == Phase::Promoting) {
        return Ok(None);
    }
    let found = run.pass.find_plan()?;
    let is_gated = run.seen.plan_name()?.is_some();
    let loss = found.as_ref().err().cloned().filter(|_| is_gated);
    // An edit is fitted to the weight that the routes have, so it waits while those cannot be read.
    let place = found.ok().zip(run.seen.weight().ok()).and_then(|(copy, weight)| follow(run, workload, copy, weight));
    let hash = |status: &RevisionStatus| status.plan.as_ref().map(|plan| plan.hash.clone());
    if run.status.traffic.is_some() && hash(&run.status) != hash(&run.revision.status) {
        let flow = evidence::optional::skip_inapplicable(run);
        run.pass.attempt(flow)?;
    }
    warnings::of_plan(run, workload, loss)?;
    Ok(place)
}

pub(super) fn require_followable(run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold) -> Flow {
    if let Some(cause) = run.seen.novelties().and_then(Novelties::describe) {
        pods::of(&workload.handle).shed(run, workload)?;
        return run.rest(format!("Waiting, because {cause}"));
    }
    // Admission refuses a switch to Recreate once the rollout has begun. One that came just before starts it again.
    if workload.recreates && !run.plan.steps.is_empty() && !hold.is_handed_over() && !run.is_paused() {
        let message = "The strategy became Recreate, which allows no canary, so a new revision takes over";
        return run.end(Cause::NewStrategy, message.into());
    }
    Ok(())
}

fn follow(run: &mut Run<'_, '_>, workload: &Workload, mut copy: PlanCopy, weight: u32) -> Option<u32> {
    // Only declared variables can be overridden, and a change of one counts as an edit of the plan.
    let overrides: Vec<_> = workload.vars.iter().filter(|(name, _)| copy.spec.vars.contains_key(*name)).collect();
    if !overrides.is_empty() {
        copy.hash = value_hash(&json!([copy.hash, overrides]));
        copy.spec.vars.extend(overrides.into_iter().map(|(name, value)| (name.clone(), value.clone())));
    }
    let stored = run.status.plan.as_ref();
    let shortcut = run.revision.spec.fast_track;
    copy.spec = copy.spec.fitted(shortcut.is_some(), workload.recreates);
    let (had_steps, has_steps) = (!run.plan.steps.is_empty(), !copy.spec.steps.is_empty());
    let is_misfit = if workload.recreates { had_steps } else { has_steps && !had_steps };
    let has_new_strategy = is_misfit && run.status.phase == Phase::Pending;
    if !has_new_strategy
        && stored.is_some_and(|it| (&it.kind, &it.name, &it.hash) == (&copy.kind, &copy.name, &copy.hash))
    {
        return None;
    }
    let is_edit = stored.is_some();
    let own = stored.filter(|it| it.kind != copy.kind).map(|_| copy.spec.clone());
    let reason = if is_edit { Note::PlanChanged } else { Note::Planned };
    match run.status.traffic.as_ref().map(|traffic| traffic.service.is_some()) {
        Some(has_service) => steering::optional::leave_out(&mut copy.spec, &run.status.skipped, has_service),
        None => run.status.edit().skipped.clear(),
    }
    let was_at_gate = run.status.gate.is_some();
    let keeps_steps = run.status.traffic.is_some() && edits::keep_routing(run, &mut copy.spec);
    let place = is_edit.then(|| edits::carry_over(run, &mut copy.spec, workload.replicas, weight)).flatten();
    own.iter().for_each(|own| copy.spec.drop_secrets_beyond(own));
    if workload.recreates && run.status.traffic.is_none() {
        copy.spec.drop_steps();
    }
    let why = match shortcut {
        Some(Shortcut::Restart) => " (a restart skips the steps)",
        Some(Shortcut::Return) => " (a return to a recent stable template skips the steps)",
        None if keeps_steps => " (the new steps need other routing, and apply from the next revision)",
        None if workload.recreates => " (a Recreate Deployment has no canary, so any checks come after the promotion)",
        None if was_at_gate && run.status.gate.is_none() => " (the gate has moved, so its approvals start again)",
        None => "",
    };
    run.note(reason, format!("Following {} {}: {}{why}", copy.kind, copy.name, copy.spec.outline()));
    run.plan = copy.spec.clone();
    if run.status.edit().plan.replace(copy).is_none() {
        alerts::of_hold(run);
    }
    place
}
