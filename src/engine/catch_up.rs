//! After an outage of the API server, routers and kube-proxy resume each of their watches at a different moment.
//!
//! A gateway may then report a new route while it still has old endpoints, and nothing in the API shows that.

use jiff::Timestamp;

use super::{Flow, run::Run};
use crate::model::marks::BYPASS;

/// When the wait ends, if this revision has requests and the wait is not over.
fn end(run: &mut Run<'_, '_>) -> Option<Timestamp> {
    let has_requests = run.status.traffic.as_ref().is_some_and(|traffic| traffic.service.is_some());
    run.seen.catch_up_until.filter(|until| has_requests && !run.pass.is_due(*until))
}

/// For work that is put off while the rest of the pass goes on.
pub(super) fn holds_back(run: &mut Run<'_, '_>) -> bool {
    !run.is_urgent() && end(run).is_some()
}

/// Comes before a backend gets new requests, and before stable pods are replaced.
pub(super) fn before_advancing(run: &mut Run<'_, '_>) -> Flow {
    if holds_back(run) { wait(run) } else { Ok(()) }
}

/// Comes before the pods that have drained are stopped. A bypassed template cannot ship until this revision has ended.
pub(super) fn before_ending(run: &mut Run<'_, '_>) -> Flow {
    let is_bypassed = run.held().is_some_and(|(_, hold)| hold.bypass.is_some());
    if is_bypassed || (run.is_urgent() && run.status.has_shipped()) { Ok(()) } else { wait(run) }
}

pub(super) fn wait(run: &mut Run<'_, '_>) -> Flow {
    let Some(until) = end(run).map(|until| until.strftime("%T UTC")) else { return Ok(()) };
    let cause = run.status.outcome.as_ref().map(|outcome| format!("{}. ", outcome.message)).unwrap_or_default();
    let has_successor = run.is_overtaken() && run.held().is_some_and(|(workload, hold)| workload.hash != hold.stable);
    let remedy = if has_successor {
        format!(". The annotation {BYPASS} ships the newer template sooner")
    } else {
        String::new()
    };
    run.rest(format!("{cause}The Kubernetes API was unreachable, so routers have until {until} to catch up{remedy}"))
}
