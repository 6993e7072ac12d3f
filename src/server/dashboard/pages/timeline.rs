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

/// Whether a later entry in the same run of failures counts this one, as in "Check smoke failed, 3 of 5 times".
fn is_outcounted(entry: &Entry, later: &[Entry]) -> bool {
    let is_failure = |entry: &Entry| is(entry, Note::CheckHalted) || is(entry, Note::HookRefused);
    let subject = |entry: &Entry| Some(entry.message.split_once(" failed")?.0.to_owned());
    is_failure(entry)
        && later.iter().take_while(|it| is_failure(it)).any(|it| subject(it).is_some() && subject(it) == subject(entry))
}

fn decided(decision: &Decision) -> String {
    let step = decision.step.map(|step| format!(" at step {step}")).unwrap_or_default();
    let reason = decision.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    format!("{} decided {}{step}{reason}", decision.by, decision.action)
}

/// Newest first. Without `has_traffic` it leaves out shares of requests, which nobody sends.
pub(super) fn of(revision: &Revision, has_traffic: bool) -> Vec<Line> {
    let (entries, line) = (&revision.status.timeline, |at, message| Line { at, message, times: 1 });
    let decisions = revision
        .spec
        .retry
        .iter()
        .chain(&revision.spec.decisions)
        .map(|it| line(it.at.unwrap_or(revision.meta.created), decided(it)));
    let transitions =
        entries.iter().enumerate().filter(|(index, entry)| !is_outcounted(entry, &entries[index + 1..])).filter_map(
            |(index, entry)| Some(line(entry.at, retold(revision, entry, &entries[..index], has_traffic)?)),
        );
    let mut lines: Vec<Line> = decisions.chain(transitions).collect();
    lines.sort_by_key(|line| line.at);
    lines.reverse();
    lines.dedup_by(|older, newer| {
        newer.times += u32::from(older.message == newer.message);
        older.message == newer.message
    });
    lines
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_run_of_failures_is_one_line_for_each_check() {
        let mut revision = Revision { meta: Default::default(), spec: Default::default(), status: Default::default() };
        for (second, name) in (1..).zip(["a", "b", "a", "b", "a"]) {
            let entry = json!({"at": format!("2026-01-01T00:00:0{second}Z"), "reason": "CheckHalted", "message": format!("Check {name} failed, {second} of 9 times")});
            revision.status.timeline.push(serde_json::from_value(entry).unwrap());
        }
        let told: Vec<String> = of(&revision, true).into_iter().map(|line| line.message).collect();
        assert_eq!(told, ["Check a failed, 5 of 9 times", "Check b failed, 4 of 9 times"]);
    }
}
