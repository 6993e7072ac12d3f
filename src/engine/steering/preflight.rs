//! Finds a plan's routes, and checks every step against them before the first pod starts.

use std::collections::BTreeSet;

use super::{companions, foreign, intents, splits};
use crate::engine::pass::Flow;
use crate::engine::record::Run;
use crate::model::custom_router::{CustomRouter, unknown_route};
use crate::model::status::{RouteTarget, TrafficTargets};
use crate::model::{Kind, Note, Span, Split, names, one_line, routing::RouteRef};
use crate::traffic::route::{Lag, Route};
use crate::traffic::{neighbours::MATCH_ISOLATION, policies};

/// Classes and other webhooks are not watched, so their objections are asked for again this often.
const RECHECK: Span = Span::seconds(10);

type Found<'a> = Vec<(RouteTarget, &'a Route)>;

/// The routes, or what stands in the way.
pub(super) fn check<'a>(run: &mut Run<'_, 'a>, traffic: &TrafficTargets) -> Flow<Result<Found<'a>, String>> {
    let shapes = shapes(run, traffic);
    let Some(plain) = shapes.first().map(Split::idle) else { return Ok(Ok(Vec::new())) };
    let mut found = Found::new();
    for wanted in run.plan.routes().to_vec() {
        match find(run, &wanted, &plain)? {
            Ok(routes) => found.extend(routes),
            Err(obstacle) => return Ok(Err(obstacle)),
        }
    }
    for kind in found.iter().filter_map(|(_, route)| policies::of(route.kind)).collect::<BTreeSet<_>>() {
        let rules = pointing(run.pass.routes(kind, None)?, None, &plain);
        let defining: Vec<&Route> = rules.iter().map(|(_, rule)| *rule).collect();
        if let Some(obstacle) =
            found.iter().find_map(|(_, it)| policies::undefined_subset(it, &defining, &plain.service))
        {
            return Ok(Err(obstacle));
        }
        found.extend(rules);
    }
    found.sort_by_key(|(_, route)| (route.kind, &route.meta.name));
    found.dedup_by(|one, other| one.0 == other.0);
    let policy = [splits::of_policy(run, &plain)];
    for (target, route) in &found {
        for split in if policies::is_policy(route.kind) { &policy[..] } else { &shapes } {
            let split = route.fitted(splits::on(target, split));
            let first = obstacle(run, route, &split)?.or_else(|| unserved(route, &split));
            if let Some(obstacle) = first.map_or_else(|| refusal(run, route, &split), |it| Ok(Some(it)))? {
                return Ok(Err(obstacle));
            }
        }
    }
    warn_of_others(run, &found, &plain.service)?;
    Ok(Ok(found))
}

/// Names the routes that the plan leaves out, and that their router splits all the same.
fn warn_of_others(run: &mut Run<'_, '_>, found: &Found<'_>, service: &str) -> Flow {
    let mut others = BTreeSet::new();
    for (_, route) in found.iter().filter(|(_, route)| route.can_have_rivals()) {
        let is_left_out = |other: &&Route| found.iter().all(|(_, it)| it.title() != other.title());
        let all = run.pass.routes(route.kind, None)?.into_iter().filter(is_left_out);
        others.extend(all.filter(|other| route.also_splits(other, service)).map(Route::title));
    }
    if !others.is_empty() {
        let others = one_line(&Vec::from_iter(others).join(", "), 300);
        run.note(Note::AlsoSplit, format!(
            "The canary will also get requests from {others}, because the router splits a Service's port wherever it is used; to keep a route out, point it at a Service of its own"
        ));
    }
    Ok(())
}

/// The steps' splits, without those that differ from an earlier one only in how large the weight is.
fn shapes(run: &Run<'_, '_>, traffic: &TrafficTargets) -> Vec<Split> {
    let shape = |split: &Split| (Split { weight: split.weight.min(1), ..split.clone() }, split.stickiness().is_some());
    let mut shapes: Vec<Split> = Vec::new();
    for split in (1..=run.plan.last_step()).filter_map(|step| splits::at(run, traffic, step, run.plan.weight_at(step)))
    {
        if shapes.iter().all(|known| shape(known) != shape(&split)) {
            shapes.push(split);
        }
    }
    shapes
}

fn find<'a>(run: &mut Run<'_, 'a>, wanted: &RouteRef, split: &Split) -> Flow<Result<Found<'a>, String>> {
    let (seen, title, service) = (run.seen, &wanted.kind, &split.service);
    let router = seen.custom_routers.iter().find(|router| router.kind == wanted.kind);
    let Some(kind) = router.map(CustomRouter::as_kind).or(Kind::of_route(title)) else {
        let declared: Vec<&str> = seen.custom_routers.iter().map(|router| router.kind.as_str()).collect();
        return Ok(Err(unknown_route(title, &declared)));
    };
    let (abroad, unread) = foreign::routes(run.pass, kind, service)?;
    let mut found = pointing([run.pass.routes(kind, None)?, abroad].concat(), router, split);
    found.retain(|(target, _)| wanted.covers(&target.kind, &target.name));
    let unwilling = found.iter().find_map(|(_, route)| route.lack_of_consent());
    found.retain(|(_, route)| route.lack_of_consent().is_none());
    Ok(match &wanted.name {
        _ if !found.is_empty() => Ok(found),
        _ if let Some(obstacle) = unwilling => Err(obstacle),
        _ if let Some(namespace) = unread => Err(format!(
            "no {title} that Rollgate may read points at Service {service}; if it is in namespace {namespace}, add that to the chart's watchNamespaces"
        )),
        None => Err(format!("no {title} points at Service {service}; add one, or remove it from traffic.routes")),
        Some(name) if seen.route(kind, name)?.is_none() => {
            Err(format!("there is no {title} {name}; create it, or correct traffic.routes"))
        }
        Some(name) => {
            Err(format!("{title} {name} does not point at Service {service}; correct it, or traffic.service"))
        }
    })
}

/// Whether such a route points at the Service, or that cannot be ruled out.
pub(super) fn may_exist(run: &mut Run<'_, '_>, wanted: &RouteRef, service: &str) -> Flow<bool> {
    let router = run.seen.custom_routers.iter().find(|router| router.kind == wanted.kind);
    let Some(kind) = router.map(CustomRouter::as_kind).or(Kind::of_route(&wanted.kind)) else { return Ok(true) };
    let traffic = TrafficTargets {
        service: Some(service.to_owned()),
        canary_service: Some(names::canary_service(service)),
        by_subset: run.plan.splits_by_subset(),
        ..TrafficTargets::default()
    };
    let split = splits::at(run, &traffic, 0, 0).unwrap_or_default();
    let (abroad, unread) = foreign::routes(run.pass, kind, service)?;
    let found = pointing([run.pass.routes(kind, None)?, abroad].concat(), router, &split);
    Ok(unread.is_some() || found.iter().any(|(target, _)| wanted.covers(&target.kind, &target.name)))
}

fn pointing<'a>(routes: Vec<&'a Route>, router: Option<&CustomRouter>, split: &Split) -> Found<'a> {
    let target = |route: &Route| RouteTarget {
        kind: route.kind.name().into(),
        name: route.meta.name.clone(),
        router: router.cloned(),
    };
    let routes = routes.into_iter().map(|route| (target(route), route));
    routes.filter(|(target, route)| route.points_at(&splits::on(target, split))).collect()
}

fn unserved(route: &Route, split: &Split) -> Option<String> {
    if let Some(fault) = route.unserved_rule().filter(|_| !split.has_only_weights()) {
        let remedy = "correct that, or use weights alone";
        return Some(format!(
            "the gateway cannot serve a rule of {}, which would hide whether it serves a step's: {fault}; {remedy}",
            route.title()
        ));
    }
    let Lag::Because(cause) = route.lag(split)? else { return None };
    Some(format!("{}: {cause}, or name the routes to use in traffic.routes", route.title()))
}

/// Why the route's own shape, or its owner, does not take the split.
pub(super) fn misfit(route: &Route, split: &Split) -> Option<String> {
    route.lack_of_consent().or_else(|| Some(format!("in {}, {}", route.title(), route.obstacle(split)?)))
}

/// Why the route, or the router behind it, does not take the split.
pub(super) fn obstacle(run: &mut Run<'_, '_>, route: &Route, split: &Split) -> Flow<Option<String>> {
    let seen = run.seen;
    if let Some(misfit) = misfit(route, split) {
        return Ok(Some(misfit));
    }
    if route.can_have_rivals()
        && let Some(rival) = route.rival(run.pass.routes(route.kind, route.foreign_namespace())?.into_iter(), split)
    {
        return Ok(Some(rival));
    }
    let named = run.plan.routes().iter();
    let named = named.filter(|it| it.covers(route.kind.name(), &route.meta.name));
    let assumed: Vec<String> = named.flat_map(|it| it.assume_features.clone()).collect();
    let is_assumed = |feature: &str| assumed.iter().any(|it| it == feature);
    if !split.has_only_weights() && !is_assumed(MATCH_ISOLATION) {
        let others = run.pass.routes(route.kind, route.foreign_namespace())?;
        if let Some(rule) = others.into_iter().find_map(|other| route.endangers(other, split)) {
            return Ok(Some(format!(
                "a match on {} could take requests from {rule}; use weights alone, or if that cannot happen \
                 with your router and clients, add {MATCH_ISOLATION} to assumeFeatures in traffic.routes",
                route.title()
            )));
        }
    }
    let mut features = route.features(split);
    features.retain(|feature| !is_assumed(feature));
    if features.is_empty() {
        return Ok(None);
    }
    let classes = seen.classes(route)?;
    let doubt = features.into_iter().find_map(|feature| classes.doubt(route, feature));
    Ok(doubt.map(|doubt| for_now(run, format!("for {}, {doubt}", route.title()))))
}

/// What the API server, or a webhook of the router, says to a dry run.
fn refusal(run: &mut Run<'_, '_>, route: &Route, split: &Split) -> Flow<Option<String>> {
    let mut writes = vec![intents::splitting(&run.seen.handle, route, Some(split))];
    for companion in route.companions(split) {
        if let Some(taken) = run.seen.route(route.kind, companions::name(&companion))? {
            return Ok(Some(companions::name_taken(taken)));
        }
        writes.push(companions::creation(run, route.kind, companion));
    }
    for write in writes {
        if let Some(cause) = run.seen.trial(&write)? {
            let message =
                format!("a dry run on {} {} failed: {}", route.kind.name(), write.target.name, one_line(cause, 400));
            return Ok(Some(for_now(run, message)));
        }
    }
    Ok(None)
}

fn for_now(run: &mut Run<'_, '_>, obstacle: String) -> String {
    run.pass.is_due(RECHECK.after(run.pass.now));
    obstacle
}
