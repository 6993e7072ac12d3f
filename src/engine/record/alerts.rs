//! Alerts. Each is stored with its transition and removed once it is delivered, so a change of leader loses none.

use super::run::Run;
use crate::effects::{Reading, Task, Work};
use crate::engine::pass::{Event, Flow, Known, Pass};
use crate::model::alert::{Alert, Message, Occasion, Unsent};
use crate::model::{Action, Json, Kind, Note, Outcome, Phase, Revision, Span, json::to_value, one_line};

/// For how long the end of a revision waits for a chat. It covers the retries after a quick refusal.
const PATIENCE: Span = Span::seconds(35);
/// For how long a message waits for an earlier one, and a newer template for the last.
const BRIEF: Span = Span::seconds(5);
const MOST_UNSENT: usize = 100;

pub(crate) fn of_hold(run: &mut Run<'_, '_>) {
    let message = format!("Holding a change by {}", one_line(&run.revision.spec.requested_by, 200));
    queue(run, Occasion::Held, None, &message, "status", "");
}

pub(crate) fn of_gate(run: &mut Run<'_, '_>, action: Action, message: String) {
    let step = run.status.step.filter(|_| action == Action::ConfirmStep);
    let gate = step.map_or(format!("--gate {action}"), |step| format!("--step {step}"));
    queue(
        run,
        Occasion::Waiting,
        Some(action),
        &message,
        "approve",
        &format!(" --revision {} {gate}", run.revision.spec.number),
    );
}

/// It counts as a wait for a person. An older replica could not read a new occasion.
pub(crate) fn of_outage(run: &mut Run<'_, '_>, message: &str) {
    queue(run, Occasion::Waiting, None, message, "status", "");
}

/// The revision has ended, so these are not stored. They go out with the Event.
pub(crate) fn of_late_outage(pass: &Pass<'_>, revision: &Revision, message: &str) -> Vec<Task> {
    let (event, command) = (Occasion::Waiting, command(pass.seen, "status", ""));
    let alerts = revision.status.plan.iter().flat_map(|plan| &plan.spec.alerts);
    let unsent = |alert: &Alert| Unsent {
        alert: alert.name.clone(),
        event,
        at: pass.now,
        message: one_line(message, 600),
        command: command.clone(),
        gate: None,
    };
    alerts
        .filter(|alert| alert.severity <= Some(event.severity()))
        .map(|it| task(pass.seen, revision, it, &unsent(it)))
        .collect()
}

pub(crate) fn of_outcome(run: &mut Run<'_, '_>, message: &str) {
    const OVERTAKEN: &str = "It is the stable template now, and a newer one has been applied";
    match run.status.outcome.as_ref().map(|outcome| (outcome.phase, outcome.becomes_stable)) {
        Some((Phase::Succeeded, _)) => queue(run, Occasion::Promoted, None, message, "history", ""),
        Some((_, true)) => queue(run, Occasion::Promoted, None, OVERTAKEN, "history", ""),
        Some((Phase::Failed, _)) => {
            queue(run, Occasion::Failed, run.revision.status.waiting_for, message, "status", "")
        }
        _ => {}
    }
}

fn command(seen: &Known<'_>, verb: &str, flags: &str) -> String {
    format!("rollgate {verb} {} -n {}{flags}", seen.handle.spelled(), seen.namespace)
}

fn queue(run: &mut Run<'_, '_>, event: Occasion, gate: Option<Action>, message: &str, verb: &str, flags: &str) {
    let command = command(run.seen, verb, flags);
    let wanting = run.plan.alerts.iter().filter(|alert| alert.severity <= Some(event.severity()));
    let unsent = run.status.edit().unsent_alerts;
    unsent.extend(wanting.map(|alert| Unsent {
        alert: alert.name.clone(),
        event,
        at: run.pass.now,
        message: one_line(message, 600),
        command: command.clone(),
        gate: gate.map(|gate| gate.to_string()),
    }));
    unsent.drain(..unsent.len().saturating_sub(MOST_UNSENT));
}

fn scope(revision: &Revision, unsent: &Unsent) -> String {
    format!("{}/{}/{:?}/{}/{}", revision.meta.uid, unsent.alert, unsent.event, unsent.command, unsent.at)
}

pub(super) fn take_in(run: &mut Run<'_, '_>) {
    for unsent in std::mem::take(run.status.edit().unsent_alerts) {
        let scope = scope(run.revision, &unsent);
        match run.seen.measurements.iter().find(|it| it.scope == scope).map(|it| &it.reading) {
            Some(Reading::Error(cause)) => give_up(run, &unsent, cause),
            None if run.plan.alerts.iter().any(|it| it.name == unsent.alert) => {
                run.status.edit().unsent_alerts.push(unsent)
            }
            _ => {}
        }
    }
}

fn give_up(run: &mut Run<'_, '_>, unsent: &Unsent, cause: &str) {
    let message = format!(
        "Alert {} did not get the message {}: {}",
        unsent.alert,
        to_value(&unsent.event).text(),
        one_line(cause, 300)
    );
    run.news.push(Event::new(Note::AlertFailed, message));
}

/// Each alert's messages go one at a time, so that they arrive in order, unless one is slow.
pub(super) fn send(run: &mut Run<'_, '_>) {
    for (index, unsent) in run.status.unsent_alerts.iter().enumerate() {
        let is_first = run.status.unsent_alerts[..index].iter().all(|earlier| earlier.alert != unsent.alert);
        let alert = run.plan.alerts.iter().find(|alert| alert.name == unsent.alert);
        let Some(alert) = alert.filter(|_| is_first || run.pass.is_due(BRIEF.after(unsent.at))) else { continue };
        run.pass.tasks.push(task(run.seen, run.revision, alert, unsent));
    }
}

fn task(seen: &Known<'_>, revision: &Revision, alert: &Alert, unsent: &Unsent) -> Task {
    let message = Message {
        event: unsent.event,
        severity: unsent.event.severity(),
        at: unsent.at,
        namespace: seen.namespace.clone(),
        name: seen.handle.name.clone(),
        revision: revision.spec.number,
        message: unsent.message.clone(),
        images: revision.spec.images(),
        command: unsent.command.clone(),
        requested_by: revision.spec.requested_by.clone(),
        cluster: seen.outreach.cluster.clone(),
        gate: unsent.gate.clone(),
        url: seen.outreach.links.as_ref().map(|links| links.revision(&seen.namespace, &revision.meta.name)),
        reports: revision.status.hooks.iter().filter_map(|hook| Some((hook.name.clone(), hook.url.clone()?))).collect(),
    };
    let is_of_cluster_plan = revision.status.plan.as_ref().is_some_and(|plan| plan.kind == Kind::ClusterPlan.name());
    Task {
        scope: scope(revision, unsent),
        after: None,
        is_of_cluster_plan,
        work: Work::Alert(alert.clone(), Box::new(message)),
    }
}

/// Nothing is sent for a finished revision, so its final phase waits a little for what is left.
pub(crate) fn flush(run: &mut Run<'_, '_>, outcome: &Outcome) -> Flow {
    let Some(last) = run.status.unsent_alerts.last().cloned() else { return Ok(()) };
    let limit = if run.is_overtaken() { BRIEF.after(BRIEF.after(last.at)) } else { PATIENCE.after(last.at) };
    if !run.seen.is_offline && !run.pass.is_due(limit) {
        return run.rest(format!("{}. Sending alert {}", outcome.message, last.alert));
    }
    for unsent in std::mem::take(run.status.edit().unsent_alerts) {
        give_up(run, &unsent, "the revision ended before it was delivered");
    }
    Ok(())
}
