//! After an outage of the API server, routers and kube-proxy resume each of their watches at a different moment.
//!
//! A gateway may then report a new route while it still has old endpoints, and nothing in the API shows that.

use super::{Flow, run::Run};

/// Comes before a backend gets new requests, and before stable pods are replaced.
pub(super) fn before_advancing(run: &mut Run<'_, '_>) -> Flow {
    if run.is_urgent() { Ok(()) } else { wait(run) }
}

pub(super) fn wait(run: &mut Run<'_, '_>) -> Flow {
    let has_requests = run.status.traffic.as_ref().is_some_and(|traffic| traffic.service.is_some());
    let Some(until) = run.seen.catch_up_until.filter(|until| has_requests && !run.pass.is_due(*until)) else {
        return Ok(());
    };
    let cause = run.status.outcome.as_ref().map(|outcome| format!("{}. ", outcome.message)).unwrap_or_default();
    let until = until.strftime("%T UTC");
    run.rest(format!("{cause}The Kubernetes API was unreachable, so routers have until {until} to catch up"))
}
