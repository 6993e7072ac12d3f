//! What can interrupt a revision, in order: a rollback or a revert, a pause, a new template.

use crate::engine::gates::{Clearance, confirm};
use crate::engine::pass::Flow;
use crate::engine::pods::holds;
use crate::engine::record::Run;
use crate::model::{Action, Cause, Hold, Note, one_line};
use crate::workloads::{Workload, config, workload::images};

pub(super) fn check<'a>(run: &mut Run<'_, 'a>) -> Flow<(&'a Workload, &'a Hold)> {
    let (revision, spec) = (run.revision, &run.revision.spec);
    if !revision.status.is_written() {
        note_request(run)?;
    }
    if run.seen.workload().is_none_or(|workload| workload.meta.uid != spec.workload.uid) {
        return run.end(Cause::WorkloadDeleted, format!("The {} was deleted", spec.workload.kind));
    }
    let Some((workload, hold)) = run.held() else {
        return run.end(Cause::HoldRemoved, "The hold was removed by hand".into());
    };
    if let Some(decision) = revision.decision(Action::Rollback) {
        return run.end(Cause::RolledBack, format!("Rolled back {}", decision.attribution()));
    }
    if workload.hash == hold.stable {
        let message = config_edit(run, workload, hold, "has its stable content again")
            .unwrap_or_else(|| format!("{} applied the stable template again", one_line(&hold.requested_by, 200)));
        return run.end(Cause::Reverted, message);
    }
    if spec.lineage.last().is_some_and(|stable| *stable != hold.stable) {
        *run.status.edit().fell_back_to = Some(hold.stable.clone());
    }
    run.pause = pause_cause(run, hold)?;
    track_pause(run);
    if !run.is_paused() {
        if workload.hash != spec.hash {
            let message = config_edit(run, workload, hold, "has newer content")
                .unwrap_or_else(|| format!("{} applied a newer template", one_line(&hold.requested_by, 200)));
            return run.end(Cause::NewTemplate, message);
        }
        confirm::check_timeout(run)?;
    }
    if hold.rejected.is_some() || hold.unrecorded.is_some() {
        return holds::amend(workload, Hold { rejected: None, unrecorded: None, outage: None, ..hold.clone() });
    }
    Ok((workload, hold))
}

/// Rollgate itself changes the template for new configuration, and does not know who has edited that.
fn config_edit(run: &Run<'_, '_>, workload: &Workload, hold: &Hold, change: &str) -> Option<String> {
    let edited = config::edited(&run.revision.spec.template, &workload.template);
    (hold.is_config_edit && !edited.is_empty())
        .then(|| format!("The configuration in {} {change}", one_line(&edited.join(", "), 300)))
}

fn note_request(run: &mut Run<'_, '_>) -> Flow {
    let spec = &run.revision.spec;
    let previous = run.seen.revisions()?.find(|it| it.spec.number.saturating_add(1) == spec.number);
    let retry = previous.and_then(|it| it.revival()).filter(|wish| wish.action == Action::Retry);
    let retry = retry.map(|wish| format!("; retried {}", wish.attribution())).unwrap_or_default();
    let (who, what) = (one_line(&spec.requested_by, 200), one_line(&images(&spec.template), 300));
    let edited = config::edited(&spec.stable_template, &spec.template);
    let what = if edited.is_empty() { what } else { format!("{what}; {}", one_line(&edited.join(", "), 300)) };
    run.note(Note::Held, format!("Holding a change by {who} ({what}){retry}"));
    Ok(())
}

fn track_pause(run: &mut Run<'_, '_>) {
    let now = run.pass.now;
    match (run.pause.clone(), run.status.clock.paused_at) {
        (Some(cause), None) => {
            run.status.edit().clock.paused_at = Some(now);
            run.note(Note::Paused, cause);
        }
        (None, Some(_)) => {
            let status = run.status.edit();
            status.clock.resume(status.gate.as_mut(), now);
            run.note(Note::Resumed, "Resumed".into());
        }
        _ => {}
    }
}

fn pause_cause(run: &Run<'_, '_>, hold: &Hold) -> Flow<Option<String>> {
    let bypassed = Clearance::by_bypass(run, hold)?.is_some() || hold.bypass.is_some();
    let cause = match run.revision.pause().filter(|_| !bypassed) {
        Some(decision) => format!("Paused {}", decision.attribution()),
        None if hold.owner_paused => {
            "Paused, because someone set the Deployment's spec.paused; to go on, run `kubectl rollout resume`".into()
        }
        None => return Ok(None),
    };
    Ok(Some(if run.is_overtaken() { format!("{cause}. A newer template waits until it is resumed") } else { cause }))
}
