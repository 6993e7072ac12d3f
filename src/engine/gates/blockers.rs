//! Keeps every gate shut while an alert fires, or a query finds something.

use super::polls::{self, Shut};
use crate::effects::{Polled, Subject};
use crate::engine::record::Run;
use crate::model::blocker::{Blocker, OnError};
use crate::model::{Note, one_line, status::DelayReason};

pub(super) fn find(run: &mut Run<'_, '_>) -> Vec<Shut> {
    run.plan.blockers.clone().iter().filter_map(|blocker| judge(run, blocker)).collect()
}

fn judge(run: &mut Run<'_, '_>, blocker: &Blocker) -> Option<Shut> {
    let (seen, name) = (run.seen, &blocker.name);
    let blocked = |cause: String| Some(Shut::Delay(DelayReason::Blocker, None, format!("Blocked by {name}: {cause}")));
    let subject = match blocker.filled(&seen.namespace, &seen.handle.name, run.plan.values_at(run.plan.hook_interval()))
    {
        Ok(filled) => filled.alertmanager.map(Subject::Alerts).or(filled.prometheus.map(Subject::Series))?,
        // Even with `onError: Pass`, or a workload's owner could switch the blocker off with a variable.
        Err(fault) => return blocked(format!("{fault}; correct the workload's annotation")),
    };
    match polls::ask(run, subject) {
        Some((Polled::Quiet, true)) => None,
        Some((Polled::Firing(what), _)) => blocked(one_line(what, 300)),
        Some((Polled::Failed(cause), _)) if blocker.on_error != Some(OnError::Pass) => blocked(format!(
            "its source gives no answer ({}); repair that, or set onError: Pass on the blocker",
            one_line(cause, 300)
        )),
        Some((Polled::Failed(cause), true)) => {
            let subject = format!("Blocker {name} is ignored");
            let message = format!("{subject}, because its source gives no answer: {}", one_line(cause, 300));
            run.note_once(Note::BlockerIgnored, &subject, message);
            None
        }
        _ => Some(Shut::Asking(format!("Asking blocker {name}"))),
    }
}
