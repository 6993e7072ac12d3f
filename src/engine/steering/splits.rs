//! The split that a step wants on a route.

use crate::engine::pass::Flow;
use crate::engine::record::Run;
use crate::model::status::{RouteTarget, TrafficTargets};
use crate::model::{Phase, Span, Split, names};
use crate::traffic::route::{Lag, Route};

/// `None` if the canary has no Service of its own.
pub(super) fn at(run: &Run<'_, '_>, traffic: &TrafficTargets, step: u32, weight: u32) -> Option<Split> {
    let (service, state) = (traffic.service.clone()?, run.plan.state_at(step));
    Some(Split {
        workload: run.seen.handle.clone(),
        canary_service: traffic.canary_service.clone()?,
        weight,
        pod_hash: run.canary_hash(),
        matches: state.map(|step| step.matches.clone()).unwrap_or_default(),
        mirror: state.map(|step| step.mirror.clone()).unwrap_or_default(),
        sticky: run.plan.sticky().cloned(),
        baseline_service: run.plan.has_baseline_at(step).then(|| names::baseline_service(&service)),
        by_subset: traffic.by_subset,
        stable_hash: None,
        layout: None,
        standby: standby(run, traffic),
        // A route of the workload's own namespace gets none.
        namespace: Some(run.seen.namespace.clone()),
        max_weight: None,
        service,
    })
}

pub(super) fn on(target: &RouteTarget, split: &Split) -> Split {
    let namespace = split.namespace.clone().filter(|_| names::unqualified(&target.name).0.is_some());
    Split { layout: target.router.as_ref().map(|router| router.layout.clone()), namespace, ..split.clone() }
}

/// A load balancer opens a pod's readiness gate only once the pod's Service is a backend.
fn standby(run: &Run<'_, '_>, traffic: &TrafficTargets) -> Vec<String> {
    let service = traffic.service.as_deref().filter(|_| run.plan.steps.iter().any(|step| step.baseline));
    let services = traffic.canary_service.clone().into_iter().chain(service.map(names::baseline_service));
    services.filter(|_| traffic.joins_early).collect()
}

/// A policy's split is the same in every step, so that it is in force before any route relies on it.
pub(super) fn of_policy(run: &Run<'_, '_>, split: &Split) -> Split {
    let has_baseline = run.plan.steps.iter().any(|step| step.baseline);
    Split {
        baseline_service: has_baseline.then(|| names::baseline_service(&split.service)),
        stable_hash: narrowed_to(run),
        standby: Vec::new(),
        namespace: None,
        ..split.idle()
    }
}

/// The pods that the user's subsets must be kept to. It follows the Service's pin.
pub(super) fn narrowed_to(run: &Run<'_, '_>) -> Option<String> {
    let mut pins = run.seen.pinned_services().filter_map(|service| service.pin.as_ref());
    pins.find(|pin| pin.by_subset).map(|pin| pin.pod_hash.clone())
}

/// Which router has yet to apply its split.
pub(crate) fn lag(run: &mut Run<'_, '_>) -> Flow<Option<String>> {
    Ok(run.seen.splits()?.find_map(|(route, split)| {
        let settled = settling(run, route).map(|span| span.after(route.changed_at()));
        let moment = match route.lag(split) {
            Some(Lag::Because(cause)) => return Some(format!("Waiting for {}: {cause}", route.title())),
            Some(Lag::Until(moment)) => settled.unwrap_or(moment),
            None => settled?,
        };
        (!run.pass.is_due(moment)).then(|| format!("Giving {} time to take effect", route.title()))
    }))
}

fn settling(run: &Run<'_, '_>, route: &Route) -> Option<Span> {
    run.plan
        .routes()
        .iter()
        .filter(|it| it.covers(route.kind.name(), &route.meta.name))
        .filter_map(|it| it.settle)
        .max()
}

/// A gateway that never answers must not keep a rollback from ending.
pub(crate) const ROUTER_PATIENCE: Span = Span::seconds(30);

/// Giving up on a router can lose the requests that it still sends to the canary. Only a rollback or a bypass is worth that.
pub(crate) fn patience(run: &Run<'_, '_>) -> Option<Span> {
    let outcome = run.status.outcome.as_ref()?;
    let (is_reverted, is_bypassed) = run.held().map_or((false, false), |(workload, hold)| {
        (workload.hash == hold.stable, run.is_overtaken() && hold.bypass.is_some())
    });
    let is_rollback = !outcome.becomes_stable && (outcome.phase != Phase::Superseded || is_reverted);
    let settling = run.seen.readable_splits().filter_map(|(route, _)| settling(run, route));
    (is_rollback || is_bypassed).then(|| settling.fold(ROUTER_PATIENCE, Span::max))
}
