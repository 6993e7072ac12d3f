//! The status's warnings. Each is also an entry in the timeline when it is new.

use crate::engine::config;
use crate::engine::pass::{Flow, Pass, Stop};
use crate::engine::pods::{self, holds};
use crate::engine::record::{Run, alerts};
use crate::engine::steering::{bridges, budgets};
use crate::model::{Hold, Note, Phase, Revision, config_scope, doubts};
use crate::workloads::{Workload, needs};

/// The words that tell apart the warnings which are not about the plan.
const OTHERS: [&str; 2] = [bridges::NO_STABLE_POD, budgets::UNPROTECTED];

/// Warns of protection that the revision does not get.
/// `loss` is why the plan that the label names cannot be followed now.
pub(super) fn of_plan(run: &mut Run<'_, '_>, workload: &Workload, loss: Option<String>) -> Flow {
    if run.status.plan.is_none() {
        return Ok(());
    }
    let mut warnings = doubts::with_overrides(&run.plan, &workload.vars);
    let is_config_open = run.plan.gate_config && run.seen.copyable.is_empty() && !run.seen.is_offline;
    warnings.extend(is_config_open.then(|| config_scope::is_off_in(&run.seen.namespace)));
    warnings.extend(doubts::of_kind(&run.plan, &workload.handle));
    if run.status.outcome.is_none() && !run.seen.is_offline {
        warnings.extend(pods::of(&workload.handle).warning(run, workload)?);
    }
    if let Some(stable) = run.seen.stable_template().filter(|_| !run.seen.is_offline) {
        warnings.extend(needs::dropped(stable, &workload.template, &config::rescued(run.seen, workload)?));
        warnings.extend(config::lost(run.seen, workload, stable)?);
        warnings.extend(needs::edited_in_place(stable, &workload.template));
        warnings.extend(needs::reassigned_port(stable, &workload.template));
    }
    for warning in warnings.iter().filter(|it| !run.revision.status.warnings.contains(it)) {
        run.note(Note::Unprotected, warning.clone());
    }
    warnings.extend(loss.map(|cause| format!("this revision keeps to its own copy of the plan, because {cause}")));
    warnings.extend(run.status.warnings.iter().filter(|it| OTHERS.iter().any(|words| it.contains(words))).cloned());
    *run.status.edit().warnings = warnings;
    Ok(())
}

/// Replaces the warning that has `words` in it. Returns the new one, if it is news.
fn replace(run: &mut Run<'_, '_>, words: &str, note: Note, warning: Option<String>) -> Option<String> {
    let warnings = run.status.edit().warnings;
    warnings.retain(|it| !it.contains(words) || Some(it) == warning.as_ref());
    let news = warning.filter(|warning| !warnings.contains(warning))?;
    warnings.push(news.clone());
    run.note(note, news.clone());
    Some(news)
}

pub(super) fn of_budgets(run: &mut Run<'_, '_>) -> Flow {
    let warning = budgets::sync(run)?;
    replace(run, budgets::UNPROTECTED, Note::Unprotected, warning);
    Ok(())
}

/// Says in the status, an Event and an alert that a Service has no ready stable pod.
pub(super) fn of_outage(run: &mut Run<'_, '_>) -> Flow {
    let outage = match if run.status.phase == Phase::Promoting { Ok(None) } else { bridges::outage(run.pass) } {
        // Not being able to look must not stop the rollout that would end the outage.
        Err(Stop::Unreadable(_)) => return Ok(()),
        found => found?,
    };
    let news = replace(run, bridges::NO_STABLE_POD, Note::StableUnreachable, outage);
    news.iter().for_each(|outage| alerts::of_outage(run, outage));
    Ok(())
}

/// The same while a rejected template stays held. Its revision has ended, so the warning goes into the hold.
pub(super) fn of_outage_after_rollback(
    pass: &mut Pass<'_>,
    workload: &Workload,
    hold: &Hold,
    failed: Option<&Revision>,
) -> Flow {
    let outage = match bridges::outage(pass) {
        Err(Stop::Unreadable(_)) => return Ok(()),
        found => found?,
    };
    if outage == hold.outage {
        return Ok(());
    }
    let flow = holds::amend(workload, Hold { outage: outage.clone(), ..hold.clone() });
    let Some(outage) = outage else { return pass.attempt(flow).map(drop) };
    let calls = failed.map(|revision| alerts::of_late_outage(pass, revision, &outage)).unwrap_or_default();
    let flow = pass.announce(flow, Note::StableUnreachable, outage);
    pass.events.last_mut().into_iter().for_each(|event| event.calls.clone_from(&calls));
    flow
}
