//! Finds the Service and the routes that will carry the canary's traffic.

use super::{optional, preflight, services, splits, users_service};
use crate::engine::pass::Flow;
use crate::engine::record::Run;
use crate::model::status::{RouteTarget, TrafficTargets};
use crate::model::{Json, Note, Selector, names, one_line, selector::Labels, surface::Surface};
use crate::traffic::service::Service;
use crate::workloads::{ReplicaSet, Workload, workload::pod_labels};

const MOST_LISTED: usize = 10;

/// With no single `stable` ReplicaSet there is nothing to pin to, so traffic splits by pod count.
pub(crate) fn discover(
    run: &mut Run<'_, '_>,
    workload: &Workload,
    stable: Option<&ReplicaSet>,
) -> Flow<TrafficTargets> {
    let seen = run.seen;
    let (name, several) = users_service::name(run)?;
    let steers = run.steers();
    let separates = steers && stable.is_some();
    let services = run.pass.services()?;
    if let Some(obstacle) = unfit(run).or_else(|| clash(run, workload, services.get(&name))) {
        return run.wait_for(0, format!("Cannot start: {obstacle}"));
    }
    let new = Surface::of(&run.revision.spec.template);
    let is_missing = run.plan.service().is_some() && !services.contains_key(&name);
    let found = match users_service::check_usable(run, &name, &new, stable)? {
        Ok(_) if separates => steered(run, &name)?,
        Ok(_) => Ok(TrafficTargets { service: Some(name.clone()), ..TrafficTargets::default() }),
        Err(_) if separates && several.len() > 1 => Err(format!(
            "the Services {} all select these pods; set traffic.service in the plan to the one that gets the requests",
            one_line(&several.join(", "), 300)
        )),
        Err(obstacle) if separates || is_missing => Err(format!("Service {name} {obstacle}")),
        Err(_) => Ok(TrafficTargets::default()),
    };
    let mut targets = found.or_else(|obstacle| run.wait_for(0, format!("Cannot split traffic: {obstacle}")))?;
    let others =
        services.values().filter(|it| it.meta.name != name && it.is_free_for(&seen.handle) && it.reaches(&new));
    let mut leaks = Vec::new();
    for other in others {
        match if separates { users_service::why_open(run, other, stable)? } else { Some(String::new()) } {
            None => targets.kept_services.push(other.meta.name.clone()),
            Some(_) if leaks.len() == MOST_LISTED => {}
            Some(cause) => {
                targets.other_services.push(other.meta.name.clone());
                leaks.push(format!(". {}", leak(other, &cause)));
            }
        }
    }
    let routes: Vec<String> = targets.routes.iter().map(RouteTarget::title).collect();
    let how = match (separates, steers) {
        (true, _) if routes.is_empty() && !(1..=run.plan.last_step()).all(|step| optional::can_switch(run, step)) => {
            format!("Service {name} will keep to stable at weight 0, and then traffic will split by pod count")
        }
        (true, _) if routes.is_empty() && run.plan.weight_at(run.plan.last_step()) == 0 => {
            format!("Service {name} will keep to stable until the promotion")
        }
        (true, _) if routes.is_empty() => format!("Service {name} will switch to the canary at weight 100"),
        (true, _) => format!("{} will split the traffic of Service {name}", routes.join(", ")),
        (false, _) if services.get(&name).is_some_and(|it| it.bridge.is_some()) => {
            "No route gives the canary requests".to_owned()
        }
        (false, false) => match &targets.service {
            Some(name) => format!("Traffic will split by pod count, behind Service {name}"),
            None => "Traffic will split by pod count".to_owned(),
        },
        (false, true) => "Traffic will split by pod count, because no single stable version is running".to_owned(),
    };
    let bridged = seen.bridged_services().filter_map(|it| Some((&it.meta.name, it.bridge.as_ref()?.describe())));
    let switches = bridged
        .take(MOST_LISTED)
        .map(|(name, cause)| format!(". Service {name} serves only stable until the promotion, because {cause}"));
    run.note(
        Note::TrafficFound,
        [how].into_iter().chain(switches).chain(leaks.into_iter().filter(|_| separates)).collect(),
    );
    Ok(targets)
}

fn leak(service: &Service, cause: &str) -> String {
    format!("Service {} will also reach the canary, whatever the weight, because it {cause}", service.meta.name)
}

/// Treats a Service that has come to select the pods since the start like those that did then.
pub(crate) fn keep_newcomers(run: &mut Run<'_, '_>) -> Flow {
    let Some(mut traffic) = run.status.traffic.clone().filter(|_| run.is_separated()) else { return Ok(()) };
    let (seen, new) = (run.seen, Surface::of(&run.revision.spec.template));
    for service in run.pass.unmarked_services()?.filter(|it| it.is_free_for(&seen.handle) && it.reaches(&new)) {
        let mut known = traffic.service.iter().chain(&traffic.kept_services).chain(&traffic.other_services);
        let name = &service.meta.name;
        if known.any(|known| known == name) {
            continue;
        }
        let message = match users_service::why_open(run, service, seen.stable())? {
            Some(_) if traffic.other_services.len() == MOST_LISTED => continue,
            Some(cause) => {
                traffic.other_services.push(name.clone());
                leak(service, &cause)
            }
            None => {
                traffic.kept_services.push(name.clone());
                format!("Service {name} now selects these pods too, and will keep to stable")
            }
        };
        run.note(Note::TrafficFound, message);
        *run.status.edit().traffic = Some(traffic.clone());
    }
    Ok(())
}

/// A load balancer can add the gate when a pod is created, so only the stable pods may show it.
fn has_readiness_gate(run: &mut Run<'_, '_>, service: &Service) -> Flow<bool> {
    let (seen, pods) = (run.seen, run.pass.pods(&Selector::of(service.selector.clone()))?);
    let pods = match seen.stable().filter(|_| service.bridge.is_some()) {
        Some(stable) => run.pass.pods_of(stable)?,
        None => pods,
    };
    Ok(!run.revision.spec.template["spec"]["readinessGates"].items().is_empty()
        || pods.iter().any(|pod| pod.has_readiness_gate))
}

/// What the plan asks for that this kind of workload cannot do.
fn unfit(run: &Run<'_, '_>) -> Option<String> {
    let needs = [
        (
            run.plan.switches() && !run.lacks_routes(),
            "a blue/green switch; add traffic.routes, or give the steps no weight",
        ),
        (run.plan.steps.iter().any(|step| step.baseline), "a baseline; remove it from the steps"),
    ];
    let (_, need) = needs.into_iter().find(|(is_needed, _)| *is_needed && !run.seen.layout.has_room())?;
    Some(format!("a {} replaces its pods in place, and so has no room for {need}", run.seen.handle.kind.name()))
}

fn steered(run: &mut Run<'_, '_>, service: &str) -> Flow<Result<TrafficTargets, String>> {
    let canary = run.plan.traffic.as_ref().and_then(|traffic| traffic.canary_service.clone());
    let canary = canary.unwrap_or_else(|| names::canary_service(service));
    let baseline = run.plan.steps.iter().any(|step| step.baseline).then(|| names::baseline_service(service));
    let services = run.pass.services()?;
    if let Some(taken) = [&canary].into_iter().chain(&baseline).find(|name| services.contains_key(*name)) {
        return Ok(Err(services::name_taken(taken)));
    }
    let can_join = !run.plan.routes().is_empty() && !run.plan.splits_by_subset();
    let joins_early = services.get(service).filter(|_| can_join).map_or(Ok(false), |it| has_readiness_gate(run, it))?;
    let mut targets = TrafficTargets {
        joins_early,
        service: Some(service.to_owned()),
        canary_service: Some(canary),
        by_subset: run.plan.splits_by_subset(),
        ..TrafficTargets::default()
    };
    Ok(preflight::check(run, &targets)?.map(|routes| {
        let split = splits::at(run, &targets, 0, 0).unwrap_or_default();
        targets.host = routes.iter().find_map(|(target, route)| route.host(&splits::on(target, &split)));
        TrafficTargets { routes: routes.into_iter().map(|(target, _)| target).collect(), ..targets }
    }))
}

/// Why `canaryLabels` would take the canary's pods from their ReplicaSet or their Service.
fn clash(run: &Run<'_, '_>, workload: &Workload, service: Option<&Service>) -> Option<String> {
    let own = pod_labels(&run.revision.spec.template);
    let labelled: Labels = own.clone().into_iter().chain(run.plan.canary_labels.clone()).collect();
    let leaves_service = service.is_some_and(|service| service.selects(&own) && !service.selects(&labelled));
    (!run.plan.canary_labels.is_empty() && (leaves_service || !workload.selector.matches(&labelled))).then(|| {
        "canaryLabels changes a label by which the workload or its Service selects pods; use another key".into()
    })
}
