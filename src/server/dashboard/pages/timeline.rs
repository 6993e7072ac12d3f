//! A revision's decisions and transitions as one story, in which nothing is told twice.

use jiff::Timestamp;
use serde::Serialize;

use crate::model::{
    Cause, Note, Reason,
    decision::{Action, Decision},
    revision::Revision,
    status::{Entry, Phase},
};

#[derive(Serialize)]
pub(super) struct Line {
    at: Timestamp,
    message: String,
    /// How often it happened in a row.
    times: u32,
}

fn is(entry: &Entry, reason: impl Reason) -> bool {
    entry.reason == reason.name()
}

/// Whether the entry only says that a decision was followed. `earlier` are those before it.
fn echoes_decision(revision: &Revision, entry: &Entry, earlier: &[Entry]) -> bool {
    let tells = |entry: &Entry, action| {
        revision.spec.decisions.iter().any(|it| it.action == action && entry.message.contains(&it.attribution()))
    };
    let last_pause = || earlier.iter().rfind(|it| is(it, Note::Paused));
    (is(entry, Note::Approved) && !entry.message.ends_with("its hooks"))
        || (is(entry, Cause::RolledBack) && tells(entry, Action::Rollback))
        || (is(entry, Note::Bypassed) && tells(entry, Action::Bypass))
        || (is(entry, Note::Paused) && tells(entry, Action::Pause))
        || (is(entry, Note::Resumed) && last_pause().is_some_and(|it| tells(it, Action::Pause)))
}

fn retold(revision: &Revision, entry: &Entry, earlier: &[Entry], has_traffic: bool) -> Option<String> {
    let is_end = Phase::FINAL.iter().any(|phase| phase.to_string() == entry.reason);
    let before = |mark: &str| entry.message.split(mark).next().unwrap_or_default().to_owned();
    Some(match () {
        () if echoes_decision(revision, entry, earlier) => return None,
        () if is_end && earlier.iter().any(|it| it.message == entry.message) => format!("Ended as {}", entry.reason),
        () if has_traffic => entry.message.clone(),
        () if is(entry, Note::TrafficFound) => return None,
        () if is(entry, Note::StepStarted) => before(", with traffic"),
        () if is(entry, Note::StepReached) => format!("{}: its pods are ready", before(":")),
        () => entry.message.clone(),
    })
}

fn decided(decision: &Decision) -> String {
    let step = decision.step.map(|step| format!(" at step {step}")).unwrap_or_default();
    let reason = decision.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    format!("{} decided {}{step}{reason}", decision.by, decision.action)
}

/// Newest first. Without `has_traffic` it leaves out shares of requests, which nobody sends.
pub(super) fn of(revision: &Revision, has_traffic: bool) -> Vec<Line> {
    let (entries, line) = (&revision.status.timeline, |at, message| Line { at, message, times: 1 });
    let decisions = revision.spec.decisions.iter().map(|it| line(it.at.unwrap_or(revision.meta.created), decided(it)));
    let transitions = entries
        .iter()
        .enumerate()
        .filter_map(|(index, entry)| Some(line(entry.at, retold(revision, entry, &entries[..index], has_traffic)?)));
    let mut lines: Vec<Line> = decisions.chain(transitions).collect();
    lines.sort_by_key(|line| line.at);
    lines.reverse();
    lines.dedup_by(|older, newer| {
        newer.times += u32::from(older.message == newer.message);
        older.message == newer.message
    });
    lines
}
