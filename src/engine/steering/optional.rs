//! Optional routes. A workload that has none of them is split by pod count.
//!
//! A step of weight 0 must still get no request, nor a canary before its pre-rollout hooks agree. Until then the rollout
//! runs as a blue/green one does, with the Service pinned. Weights never fall, so the pin is then lifted for good.

use std::collections::BTreeSet;

use super::{budgets, intents, outage::CaughtUp, preflight, services, users_service};
use crate::engine::pass::Flow;
use crate::engine::record::Run;
use crate::model::status::{Skipped, TrafficTargets};
use crate::model::{Note, Plan, one_line, routing::RouteRef};

/// Takes the optional routes that the workload does not have out of the revision's plan.
pub(crate) fn skip_absent(run: &mut Run<'_, '_>) -> Flow {
    if !run.plan.routes().iter().any(|route| route.optional) {
        return Ok(());
    }
    let (name, several) = users_service::name(run)?;
    let candidates = if run.plan.service().is_some() { vec![name.clone()] } else { users_service::fronting(run)? };
    // The Service that a route points at may not exist yet.
    let asked = if candidates.is_empty() { std::slice::from_ref(&name) } else { &candidates };
    let mut routed = BTreeSet::new();
    for route in run.plan.routes().to_vec() {
        let mut is_found = false;
        for service in asked {
            if preflight::may_exist(run, &route, service)? {
                routed.insert(service);
                is_found = true;
            }
        }
        let cause = match &candidates[..] {
            [] => "no Service reaches the pods".to_owned(),
            names => format!("none points at Service {}", one_line(&names.join(" or "), 300)),
        };
        if route.optional && !is_found {
            run.skip(Skipped::ROUTE, route.title(), cause);
        }
    }
    match (Vec::from_iter(routed).as_slice(), several.len() > 1) {
        // A headless Service often has the workload's name, and the route goes to another.
        ([only], false) if **only != name => users_service::choose(run, (*only).clone()),
        ([], false) if candidates.contains(&name) => users_service::choose(run, name.clone()),
        _ => {}
    }
    let has_service = !candidates.is_empty();
    let skipped = run.status.skipped.clone();
    run.amend_plan(|plan| leave_out(plan, &skipped, has_service));
    Ok(())
}

/// Takes the routes that are skipped out of a plan, as long as it calls them optional.
pub(crate) fn leave_out(plan: &mut Plan, skipped: &[Skipped], has_service: bool) {
    let Some(traffic) = plan.traffic.as_mut().filter(|traffic| !traffic.routes.is_empty()) else { return };
    let is_skipped = |route: &RouteRef| skipped.iter().any(|it| it.kind == Skipped::ROUTE && it.name == route.title());
    traffic.routes.retain(|route| !(route.optional && is_skipped(route)));
    if traffic.routes.is_empty() {
        plan.drop_routes(has_service);
    }
}

/// Whether the Service can give a step its weight by selecting one side alone.
pub(super) fn can_switch(run: &Run<'_, '_>, step: u32) -> bool {
    let weight = run.plan.weight_at(step);
    weight == 0 || (weight == 100 && run.seen.layout.has_room() && !run.plan.replaces())
}

/// Lets the Service select both sides, from the first step whose weight calls for that.
pub(crate) fn join(run: &mut Run<'_, '_>, is_tested: bool) -> Flow {
    let was_separated = run.seen.own_services().chain(run.seen.pinned_services()).next().is_some();
    if !run.lacks_routes() || !was_separated {
        return Ok(());
    }
    if run.is_separated() {
        if !is_tested || run.is_paused() || can_switch(run, run.step()) || run.seen.switched_service().is_some() {
            return Ok(());
        }
        CaughtUp::wait(run)?;
        let before = run.status.traffic.clone().unwrap_or_default();
        let other_services = [before.other_services, before.kept_services].concat();
        *run.status.edit().traffic =
            Some(TrafficTargets { service: before.service, other_services, ..TrafficTargets::default() });
        run.note(Note::Joining, format!("From step {} on, traffic splits by pod count", run.step()));
    }
    intents::ensure_unpinned(run.seen)?;
    if run.status.clock.step_reached_at.is_some() {
        return Ok(());
    }
    if run.seen.bridged_services().next().is_none() {
        budgets::restore(run.seen)?;
    }
    match run.status.traffic.as_ref().and_then(|traffic| traffic.service.clone()) {
        Some(name) if !services::endpoints_follow_pin(run, &name)? => {
            run.wait_for(0, services::awaiting_endpoints(&name))
        }
        _ => Ok(()),
    }
}
