//! Route weights: never more than the canary's ready pods can carry.

use super::{Flow, Observed, Query, run::Run, write};
use crate::{
    model::{
        kind::Kind,
        marks::{self, Split},
        plan::Plan,
        selector::Selector,
    },
    traffic::endpoints::SERVICE_NAME,
    workloads::replica_set::ReplicaSet,
};

pub(super) fn set_weight(seen: &Observed) -> u32 {
    seen.split_routes().map(|(_, split)| split.weight).max().unwrap_or(0)
}

pub(super) fn lower_to(seen: &Observed, limit: u32) -> Flow {
    match seen.split_routes().find(|(_, split)| split.weight > limit) {
        Some((route, split)) => write::split(&seen.handle, route, Some(&Split { weight: limit, ..split.clone() })),
        None => Ok(()),
    }
}

/// Takes weight off a canary that has lost pods, or its Service.
pub(super) fn shed(run: &Run<'_, '_>, replicas: u32) -> Flow {
    lower_to(run.seen, bearable_now(run, replicas))
}

pub(super) fn bearable_now(run: &Run<'_, '_>, replicas: u32) -> u32 {
    let (seen, step) = (run.seen, run.status.step.unwrap_or(0));
    let has_service = seen
        .split_routes()
        .all(|(_, split)| seen.services.get(&split.canary_service).is_some_and(|it| it.canary_of.is_some()));
    let Some(canary) = run.canary().filter(|_| has_service) else { return 0 };
    if seen.handle.is_daemon_set() {
        // Its canary can be smaller than the plan says, and stable is short by design.
        return bearable(&run.plan, step, replicas, canary.available, replicas, canary.size);
    }
    bearable(&run.plan, step, replicas, canary.available, seen.stable().map_or(0, |set| set.available), replicas)
}

/// The highest weight, of this step or an earlier one, scaled by how complete the canary is beside stable.
fn bearable(plan: &Plan, step: u32, replicas: u32, canary: u32, stable: u32, largest: u32) -> u32 {
    let at = |step: u32| {
        let (weight, size) = (plan.weight_at(step), plan.size_at(step, replicas).min(largest));
        if canary == 0 || size == 0 {
            return 0;
        }
        let scaled = (u128::from(weight) * u128::from(canary) * u128::from(replicas))
            .checked_div(u128::from(size) * u128::from(stable.min(replicas)));
        scaled.and_then(|scaled| u32::try_from(scaled).ok()).map_or(weight, |scaled| scaled.min(weight))
    };
    (1..=step).map(at).max().unwrap_or(0)
}

/// Sets the weight on every route of the revision, and waits until their gateways have seen it.
pub(super) fn raise_to(run: &mut Run<'_, '_>, canary: &ReplicaSet, weight: u32) -> Flow {
    let (seen, traffic) = (run.seen, run.status.traffic.clone().unwrap_or_default());
    let (Some(service), Some(canary_service)) = (traffic.service, traffic.canary_service) else { return Ok(()) };
    let split = Split { workload: seen.handle.clone(), service, canary_service, weight };
    let is_set = |name: &&String| seen.routes.get(*name).is_some_and(|route| route.split(&seen.handle) == Some(&split));
    let unset: Vec<&String> = traffic.http_routes.iter().filter(|name| !is_set(name)).collect();
    if weight > 0 && !unset.is_empty() {
        let unmarked = unset.iter().filter(|name| !seen.routes.contains_key(**name));
        run.pass
            .need(unmarked.map(|name| Query::named(Kind::HttpRoute, name)).chain([slices(&split.canary_service)]))?;
        if ready_endpoints(seen, &split.canary_service) < canary.size.min(canary.available) {
            run.pass.follow(slices(&split.canary_service))?;
            return run
                .wait_for(canary.available, format!("Waiting for the endpoints of Service {}", split.canary_service));
        }
        for name in unset {
            match seen.routes.get(name) {
                Some(route) => write::split(&seen.handle, route, Some(&split))?,
                None => run.pass.follow(Query::named(Kind::HttpRoute, name))?,
            }
        }
    }
    if weight > 0 && !seen.split_routes().any(|(route, _)| route.points_at(&split.service)) {
        let message = format!(
            "Cannot split traffic: no HTTPRoute points at Service {} any more; restore {}",
            split.service,
            traffic.http_routes.join(", ")
        );
        return run.wait_for(canary.available, message);
    }
    match lag(seen) {
        Some(lag) => run.wait_for(canary.available, lag),
        None => Ok(()),
    }
}

pub(super) fn lag(seen: &Observed) -> Option<String> {
    seen.split_routes()
        .find_map(|(route, _)| Some(format!("Waiting for HTTPRoute {}: {}", route.meta.name, route.lag.as_ref()?)))
}

pub(super) fn slices(service: &str) -> Query {
    Query::labelled(Kind::EndpointSlice, Selector::label(SERVICE_NAME, service))
}

/// How many pods a Service sends requests to. A dual-stack Service lists each twice.
fn ready_endpoints(seen: &Observed, service: &str) -> u32 {
    let pods = seen.slices_of(service).flat_map(|slice| &slice.ready_pods);
    u32::try_from(pods.collect::<std::collections::BTreeSet<_>>().len()).unwrap_or(u32::MAX)
}

/// The Service must have the new pods before its stable ones go.
pub(super) fn await_unpinned_endpoints(run: &mut Run<'_, '_>) -> Flow {
    match run.status.traffic.clone().filter(|_| run.is_routed()).and_then(|traffic| traffic.service) {
        Some(service) if !endpoints_follow_pin(run, &service)? => {
            run.wait_for(0, format!("Waiting for the endpoints of Service {service}"))
        }
        _ => Ok(()),
    }
}

/// A Service's slices copy its labels, so they show when their controller has seen the pin come or go.
pub(super) fn endpoints_follow_pin(run: &mut Run<'_, '_>, service: &str) -> Flow<bool> {
    let seen = run.seen;
    run.pass.need([slices(service)])?;
    let pinned = seen.pinned_services().any(|it| it.meta.name == service);
    let follow = seen.slices_of(service).all(|slice| slice.meta.label(marks::MANAGED).is_some() == pinned);
    if !follow {
        run.pass.follow(slices(service))?;
    }
    Ok(follow)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::validate::read_plan;

    #[test]
    fn weight_follows_the_pods_that_carry_it() {
        let plan = read_plan(&serde_json::json!({"steps": [{"weight": 10}, {"weight": 50}]})).unwrap();
        // Canary pods, stable pods, and the weight that 10 replicas bear at step 2.
        for (canary, stable, weight) in
            [(5, 10, 50), (4, 10, 40), (1, 10, 10), (0, 10, 0), (1, 2, 50), (1, 0, 50), (0, 0, 0)]
        {
            assert_eq!(bearable(&plan, 2, 10, canary, stable, 10), weight, "{canary} beside {stable}");
        }
    }
}
