//! A workload's life under Rollgate: between revisions, and one file for each stage of a revision.

mod baking;
mod between;
mod edits;
mod ending;
mod interrupts;
mod last_words;
mod machine;
mod new_revision;
mod phase_label;
pub(super) mod preparing;
mod promoting;
pub(super) mod replan;
mod stage;
mod steps;
mod warnings;

use jiff::Timestamp;

use super::{
    config,
    pass::{Flow, Known, Next, Observed, Pass, Stop},
    pods::{self, holds},
    steering::bridges,
};
use crate::model::{Hold, reason::Notice};

pub fn decide(seen: &Observed, now: Timestamp) -> Next {
    match Known::read(seen, pods::of(&seen.handle), now) {
        Ok(known) if seen.unfollowable().is_none() => {
            let mut pass = Pass::new(&known, now);
            let flow = walk(&mut pass);
            pass.conclude(flow)
        }
        Err(Stop::Ask(question)) => question,
        _ => Next::Rest { until: None, watch: Vec::new(), tasks: Vec::new() },
    }
}

fn walk(pass: &mut Pass<'_>) -> Flow {
    report_bypass(pass)?;
    // It comes first, because a rollback sends every request to that Service.
    let flow = bridges::sync(pass);
    pass.attempt(flow)?;
    let flow = match pass.seen.active_revision() {
        Some(revision) => machine::advance(pass, revision),
        None => between::advance(pass),
    };
    side_by_side(pass, flow)?;
    let flow = config::sync(pass);
    side_by_side(pass, flow)?;
    phase_label::publish(pass)
}

/// Goes on unless there is something to read or write.
fn side_by_side(pass: &mut Pass<'_>, flow: Flow) -> Flow {
    match pass.attempt(flow) {
        Ok(_) | Err(Stop::Wait) => Ok(()),
        Err(stop) => Err(stop),
    }
}

fn report_bypass(pass: &mut Pass<'_>) -> Flow {
    let Some((workload, hold)) = pass.seen.held() else { return Ok(()) };
    let Some(notice) = &hold.notice else { return Ok(()) };
    let message = format!("{} used the verb bypass: {}", notice.by, notice.reason);
    let flow = holds::amend(workload, Hold { notice: None, ..hold.clone() });
    pass.announce(flow, Notice::BypassUsed, message)
}
