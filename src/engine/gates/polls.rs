//! Asks for what a gate must know from outside, once in each interval. The answers are not stored, so none outlives a leader.

use jiff::Timestamp;

use crate::effects::{Poll, Polled, Reading, Subject, Task, Work};
use crate::engine::record::Run;
use crate::model::{Span, status::DelayReason, text_hash, to_text};

/// For how long an answer still counts while the next is on its way.
const GRACE: Span = Span::seconds(2);

/// Why a gate is shut.
pub(super) enum Shut {
    Delay(DelayReason, Option<Timestamp>, String),
    /// Something is not known yet. That is a matter of moments, and worth no Event.
    Asking(String),
}

/// The latest answer, and whether it is recent enough to open a gate.
pub(super) fn ask<'a>(run: &mut Run<'_, 'a>, subject: Subject) -> Option<(&'a Polled, bool)> {
    let (seen, interval, is_of_cluster_plan) = (run.seen, run.plan.hook_interval(), run.is_of_cluster_plan());
    let scope = format!("{}/{}", run.revision.meta.uid, text_hash(&to_text(&(&subject, is_of_cluster_plan)), 20));
    let last = seen.measurements.iter().rfind(|it| it.scope == scope);
    let answer =
        last.and_then(|it| if let Reading::Polled(at, answer) = &it.reading { Some((at, answer)) } else { None });
    let expiry = answer.map_or(Timestamp::MIN, |(at, _)| interval.after(*at));
    if run.pass.is_due(expiry) {
        let work = Work::Poll(Box::new(Poll { subject, interval, workload: seen.handle.spelled() }));
        run.pass.tasks.push(Task { scope, after: last.map(|it| it.ended), is_of_cluster_plan, work });
    }
    answer.map(|(_, answer)| (answer, run.pass.now <= GRACE.after(expiry)))
}
