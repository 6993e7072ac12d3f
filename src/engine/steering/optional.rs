//! Optional routes. A workload that has none of them is split by pod count.
//!
//! A step of weight 0 must still get no request. Up to the first weight the rollout runs as a blue/green one does, with the
//! Service pinned. Weights never fall, so the pin is then lifted for good.

use super::{budgets, intents, outage::CaughtUp, preflight, services, users_service};
use crate::engine::pass::Flow;
use crate::engine::record::Run;
use crate::model::status::{Skipped, TrafficTargets};
use crate::model::{Note, Plan, one_line, routing::RouteRef};
use crate::workloads::workload::pod_labels;

/// Takes the optional routes that the workload does not have out of the revision's plan.
pub(crate) fn skip_absent(run: &mut Run<'_, '_>) -> Flow {
    let optional: Vec<RouteRef> = run.plan.routes().iter().filter(|route| route.optional).cloned().collect();
    if optional.is_empty() {
        return Ok(());
    }
    let (name, several) = users_service::name(run)?;
    let (labels, present) = (pod_labels(&run.revision.spec.template), run.pass.services()?);
    let has_service = !several.is_empty()
        || run.plan.service().is_some()
        || present.get(&name).is_some_and(|service| service.selects(&labels));
    let candidates = if several.is_empty() { vec![name] } else { several };
    'routes: for route in optional {
        for service in &candidates {
            if preflight::may_exist(run, &route, service)? {
                continue 'routes;
            }
        }
        let cause = match has_service {
            true => format!("none points at Service {}", one_line(&candidates.join(" or "), 300)),
            false => "no Service selects the pods".to_owned(),
        };
        run.skip(Skipped::ROUTE, route.title(), cause);
    }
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
pub(crate) fn join(run: &mut Run<'_, '_>) -> Flow {
    if !run.lacks_routes() || !run.plan.switches() {
        return Ok(());
    }
    if run.is_separated() {
        if run.is_paused() || can_switch(run, run.step()) || run.seen.switched_service().is_some() {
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
