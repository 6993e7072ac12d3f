//! The canary's share of requests: never more than its ready pods can carry.

use super::{companions, intents, outage::CaughtUp, preflight, services, splits};
use crate::effects::Query;
use crate::engine::pass::{Flow, Known};
use crate::engine::record::Run;
use crate::model::{Cause, Note, Phase, Span, Split, status::RouteTarget};
use crate::traffic::policies;
use crate::workloads::ReplicaSet;

/// A Service that has switched goes back once the canary can bear less than this.
const LEAST_FOR_A_SWITCH: u32 = 50;

/// Rewrites every split that gives the canary requests.
pub(crate) fn reduce(seen: &Known<'_>, change: impl Fn(&Split) -> Split) -> Flow {
    let changed =
        seen.readable_splits().filter(|(_, split)| split.is_active()).map(|(route, it)| (route, it, change(it)));
    // A route that refuses the write must not hold up the others.
    let next =
        changed.filter(|(_, old, new)| *old != new).min_by_key(|(it, ..)| seen.is_unwritable(it.kind, &it.meta.name));
    next.map_or(Ok(()), |(route, _, new)| intents::adjust(route, &new))
}

/// Leaves the canary at most `weight`, and no other way to get a request.
pub(crate) fn withdraw(run: &mut Run<'_, '_>, weight: u32) -> Flow {
    reduce(run.seen, |split| Split { weight: split.weight.min(weight), ..split.only_weights() })?;
    companions::sync(run)?;
    run.seen.splits().map(drop)
}

/// Takes requests off a canary or a baseline that has lost pods, or its Service. The limits are what each can bear.
pub(crate) fn shed(run: &mut Run<'_, '_>, limit: u32, baseline_limit: u32) -> Flow {
    let seen = run.seen;
    require_served(run)?;
    let has_pods = run.canary().is_some_and(|set| set.available > 0);
    let limit = if limit > 0 && is_canary_alone(run, seen.readable_splits().any(|(_, it)| it.weight > limit))? {
        100
    } else {
        limit
    };
    let mut unwilling =
        seen.readable_splits().filter(|(route, it)| it.is_active() && route.lack_of_consent().is_some());
    run.pass.attempt(unwilling.try_for_each(|(route, split)| intents::adjust(route, &split.idle())))?;
    let has_own_service = |name: &str| seen.own_services().any(|service| service.meta.name == name);
    reduce(seen, |split| {
        if !has_pods || !has_own_service(&split.canary_service) {
            return split.idle();
        }
        let weight = split.weight.min(limit);
        Split {
            weight,
            // The router was not checked for cookies unless they are in use.
            sticky: split.sticky.clone().filter(|_| weight == split.weight || split.stickiness().is_some()),
            baseline_service: split
                .baseline_service
                .clone()
                .filter(|it| has_own_service(it) && baseline_limit >= weight),
            ..split.clone()
        }
    })?;
    // A Service that has switched for the promotion alone has no step's weight to go by.
    let is_by_step = run.status.phase != Phase::Promoting || (run.switches() && run.plan.weight_at(run.step()) == 100);
    let has_none = run.candidate().is_none_or(|set| set.available == 0);
    if has_none || (is_by_step && limit < LEAST_FOR_A_SWITCH) {
        switch_back(run, 1)?;
    }
    companions::sync(run)?;
    run.seen.splits().map(drop)
}

/// A gateway can accept the rules and filters of a step, and then fail their requests.
fn require_served(run: &Run<'_, '_>) -> Flow {
    let is_stepping = run.status.phase == Phase::Progressing && run.status.outcome.is_none();
    let mut risky = run.seen.readable_splits().filter(|(_, split)| is_stepping && !split.has_only_weights());
    let Some((route, fault)) = risky.find_map(|(route, _)| Some((route.title(), route.unserved_rule()?))) else {
        return Ok(());
    };
    let remedy = "remove the match, the mirror or traffic.sticky that it lacks from the plan, and retry";
    run.end(
        Cause::RouteBroken,
        format!("The gateway cannot serve {route} as step {} needs it: {fault}; {remedy}", run.step()),
    )
}

/// Whether the user's Service has no ready endpoint, so that every request for stable would fail. It is only looked up if `is_asked`.
fn is_canary_alone(run: &mut Run<'_, '_>, is_asked: bool) -> Flow<bool> {
    let is_suspect = is_asked && run.is_routed() && run.seen.stable().is_some_and(|set| set.available == 0);
    let traffic = run.status.traffic.clone().filter(|_| is_suspect).unwrap_or_default();
    let Some(service) = traffic.service else { return Ok(false) };
    if services::must_open_to_canary(run) && run.seen.pinned_services().all(|it| it.meta.name != service) {
        return Ok(true);
    }
    // With subsets, the Service lists the canary's pods too.
    if traffic.by_subset {
        return Ok(run.seen.pinned_services().next().is_some());
    }
    let flow = run.pass.follow(Query::slices_of(&service));
    Ok(run.pass.attempt(flow)? && services::ready_pods(run, &service)?.is_empty())
}

/// Returns a switched Service to stable if that has `needed` pods and will keep them, and otherwise to both sides.
pub(crate) fn switch_back(run: &Run<'_, '_>, needed: u32) -> Flow {
    let seen = run.seen;
    let Some(service) = seen.switched_service() else { return Ok(()) };
    let is_promoting = run.status.phase == Phase::Promoting || run.canary().is_some_and(|set| seen.is_owned(set));
    match seen.stable().filter(|stable| !is_promoting && stable.surely_available() >= needed) {
        Some(stable) => intents::ensure_pinned(run, service, stable),
        None => intents::unpin(seen, service),
    }
}

/// Gives the canary the step's requests, with this weight, and waits until every router has seen that.
pub(crate) fn raise_to(run: &mut Run<'_, '_>, canary: &ReplicaSet, weight: u32) -> Flow {
    let (seen, traffic) = (run.seen, run.status.traffic.clone().unwrap_or_default());
    let is_alone = is_canary_alone(run, (1..100).contains(&weight))?;
    let weight = if is_alone { 100 } else { weight };
    let Some(mut split) = splits::at(run, &traffic, run.step(), weight) else { return Ok(()) };
    if run.switches() {
        return if weight == 100 { switch(run, canary, &split) } else { Ok(()) };
    }
    let baseline = run.baseline().filter(|set| set.available > 0 && !is_alone);
    split.baseline_service.take_if(|_| baseline.is_none());
    let mut is_served = false;
    for target in traffic.routes.iter().filter(|target| !target.as_kind().is_some_and(policies::is_policy)) {
        let split = splits::on(target, &split);
        let present = seen.splits()?.find(|(it, _)| Some(it.kind) == target.as_kind() && it.meta.name == target.name);
        let present = present.map(|(_, split)| split);
        if !split.is_active() && present.is_none_or(|it| !it.is_active()) {
            continue;
        }
        let Some(route) = run.pass.route(target)? else { continue };
        let split = route.fitted(split);
        is_served |= route.points_at(&split);
        // The route or the plan may have been edited since the start.
        let is_new = present != Some(&split);
        let obstacle = if is_new { preflight::obstacle(run, route, &split)? } else { preflight::misfit(route, &split) };
        if let Some(obstacle) = obstacle {
            return run.wait_for(canary.available, format!("Cannot split traffic: {obstacle}"));
        }
        if is_new {
            let caught_up = CaughtUp::wait(run)?;
            services::await_endpoints(run, &split.canary_service, canary)?;
            if let Some((service, set)) = split.baseline_service.as_ref().zip(baseline) {
                services::await_endpoints(run, service, set)?;
            }
            return intents::raise(caught_up, route, &split);
        }
    }
    if split.is_active() && !is_served {
        let routes: Vec<String> = traffic.routes.iter().map(RouteTarget::title).collect();
        let message = format!(
            "Cannot split traffic: no route points at Service {} any more; restore {}",
            split.service,
            routes.join(", ")
        );
        return run.wait_for(canary.available, message);
    }
    splits::lag(run)?.map_or(Ok(()), |lag| run.wait_for(canary.available, lag))
}

fn switch(run: &mut Run<'_, '_>, canary: &ReplicaSet, split: &Split) -> Flow {
    let is_new = run.seen.pinned_services().next().is_some() && run.seen.switched_service().is_none();
    let caught_up = is_new.then(|| CaughtUp::wait(run)).transpose()?;
    if is_new {
        services::await_endpoints(run, &split.canary_service, canary)?;
    }
    run.seen.pinned_services().try_for_each(|service| intents::ensure_switched(run, service, canary, caught_up))?;
    services::await_pin(run, canary.available)
}

/// Returns the canary's requests to the user's Service, once that has the new pods.
pub(crate) fn hand_back(run: &mut Run<'_, '_>) -> Flow {
    if run.seen.is_exposed()? {
        CaughtUp::wait(run)?;
    }
    let is_gradual = run.is_routed() && run.seen.weight()? > 0 && !run.is_urgent();
    let rule = run.plan.traffic.as_ref().and_then(|traffic| traffic.hand_back);
    let Some(rule) = rule.filter(|_| is_gradual) else { return withdraw(run, 0) };
    let message =
        format!("Handing traffic back to the Service, {} percentage points every {}", rule.decrement, rule.interval);
    if run.status.clock.hand_back_at.is_none() {
        run.note(Note::HandingBack, message.clone());
    }
    let mut next = *run.status.edit().clock.hand_back_at.get_or_insert(run.pass.now);
    let (mut weight, interval) = (run.plan.weight_at(run.step()), rule.interval.max(Span::seconds(1)));
    while weight > 0 && run.pass.is_due(next) {
        (weight, next) = (weight.saturating_sub(rule.decrement.max(1)), interval.after(next));
    }
    withdraw(run, weight)?;
    if weight > 0 { run.rest(message) } else { Ok(()) }
}
