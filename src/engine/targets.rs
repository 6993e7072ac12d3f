//! Finds the Service and the routes that will carry the canary's traffic.

use super::{Flow, Query, run::Run, steps};
use crate::{
    model::{
        hash::bare_template,
        kind::Kind,
        marks::Split,
        names,
        selector::{Labels, Selector},
        status::{Phase, TrafficTargets},
    },
    traffic::service::Service,
    workloads::{replica_set::ReplicaSet, workload::pod_labels},
};

const MOST_LISTED: usize = 10;

/// With no single `stable` ReplicaSet there is nothing to pin to, so traffic splits by pod count.
pub(super) fn discover(run: &mut Run<'_, '_>, stable: Option<&ReplicaSet>) -> Flow<TrafficTargets> {
    let seen = run.seen;
    let name = run.plan.service().unwrap_or(&seen.handle.name).to_owned();
    let routed = !run.plan.routes().is_empty() && stable.is_some();
    run.pass.follow(Query::all(Kind::Service))?;
    let labels = pod_labels(&run.revision.spec.template);
    let mut targets = TrafficTargets::default();
    match usable_service(run, &name, &labels, stable)? {
        Ok(service) if routed => {
            let canary = run.plan.traffic.as_ref().and_then(|traffic| traffic.canary_service.clone());
            let canary_service = canary.unwrap_or_else(|| names::canary_service(&name));
            let split = Split { workload: seen.handle.clone(), service: name.clone(), canary_service, weight: 0 };
            targets.http_routes = find_routes(run, service, &split)?;
            targets.host = targets.http_routes.iter().find_map(|name| seen.routes.get(name)?.host.clone());
            (targets.service, targets.canary_service) = (Some(name.clone()), Some(split.canary_service));
        }
        Ok(_) => targets.service = Some(name.clone()),
        Err(obstacle) if routed => return run.wait_for(0, format!("Cannot split traffic: Service {name} {obstacle}")),
        Err(_) => {}
    }
    let others =
        seen.services.values().filter(|it| it.meta.name != name && it.selected_hash.is_none() && it.selects(&labels));
    targets.other_services = others.map(|it| it.meta.name.clone()).take(MOST_LISTED).collect();
    let how = match (routed, run.plan.routes().is_empty()) {
        (true, _) => format!("HTTPRoute {} will split the traffic of Service {name}", targets.http_routes.join(", ")),
        (false, true) => "Traffic will split by pod count".to_owned(),
        (false, false) => "Traffic will split by pod count, because no single stable version is running".to_owned(),
    };
    let leak = (routed && !targets.other_services.is_empty()).then(|| {
        format!(". Service {} will also reach the canary, whatever the weight", targets.other_services.join(", "))
    });
    run.note("TrafficFound", how + &leak.unwrap_or_default());
    Ok(targets)
}

fn usable_service<'a>(
    run: &mut Run<'_, 'a>,
    name: &str,
    labels: &Labels,
    stable: Option<&ReplicaSet>,
) -> Flow<Result<&'a Service, String>> {
    let seen = run.seen;
    let Some(service) = seen.services.get(name) else {
        return Ok(Err("does not exist; create it, or set traffic.service in the plan".into()));
    };
    if !service.selects(labels) || stable.is_some_and(|set| !service.selects(&pod_labels(&set.template))) {
        return Ok(Err("must select both the stable and the new pods; select only labels that they share".into()));
    }
    if !service.is_free_for(&seen.handle) {
        return Ok(Err(
            "is already narrowed to the pods of one template; give this workload a Service of its own".into()
        ));
    }
    run.pass.follow(Query::labelled(Kind::Pod, Selector::of(service.selector.clone())))?;
    let mut selected =
        seen.pods.values().filter(|pod| !pod.ended && !pod.meta.deleting && service.selects(&pod.meta.labels));
    let controllers = || seen.owned().map(|set| &set.meta).chain(seen.workload());
    Ok(match selected.find(|pod| !controllers().any(|controller| controller.controls(&pod.meta))) {
        Some(pod) => Err(format!("also selects pod {}, of another workload; narrow its selector", pod.meta.name)),
        None => Ok(service),
    })
}

/// Every obstacle is found here, before the first pod starts.
fn find_routes(run: &mut Run<'_, '_>, service: &Service, split: &Split) -> Flow<Vec<String>> {
    let (seen, name) = (run.seen, &service.meta.name);
    run.pass.follow(Query::all(Kind::HttpRoute))?;
    let wanted: Vec<Option<&String>> = run.plan.routes().iter().map(|route| route.name.as_ref()).collect();
    let pointing = seen.routes.values().filter(|route| route.points_at(name));
    let found: Vec<_> =
        pointing.filter(|route| wanted.contains(&None) || wanted.contains(&Some(&route.meta.name))).collect();
    let missing = wanted.iter().flatten().find(|wanted| !found.iter().any(|route| route.meta.name == ***wanted));
    let full =
        found.iter().find_map(|route| Some(format!("in HTTPRoute {}, {}", route.meta.name, route.obstacle(split)?)));
    let unserved = found.iter().find_map(|route| {
        Some(format!(
            "HTTPRoute {}: {}, or name the routes to use in traffic.routes",
            route.meta.name,
            route.lag.as_ref()?
        ))
    });
    let obstacle = match missing {
        Some(route) => {
            Some(format!("there is no HTTPRoute {route} that points at Service {name}; correct traffic.routes"))
        }
        None if found.is_empty() => {
            Some(format!("no HTTPRoute points at Service {name}; add one, or remove traffic.routes"))
        }
        None if seen.services.contains_key(&split.canary_service) => Some(name_taken(&split.canary_service)),
        None => full.or(unserved),
    };
    match obstacle {
        Some(obstacle) => run.wait_for(0, format!("Cannot split traffic: {obstacle}")),
        None => Ok(found.iter().map(|route| route.meta.name.clone()).collect()),
    }
}

/// A Service is not held with the template, so a selector that was changed with it leaves the stable pods at once.
pub(super) fn deserted_service(run: &mut Run<'_, '_>) -> Flow<Option<String>> {
    let (seen, new) = (run.seen, pod_labels(&run.revision.spec.template));
    let stable = seen.stable().map(|set| pod_labels(&bare_template(&set.template)));
    let Some(stable) = stable.filter(|stable| *stable != new && run.status.phase == Phase::Pending) else {
        return Ok(None);
    };
    let name = run.plan.service().unwrap_or(&seen.handle.name).to_owned();
    let service = steps::read_service(run, &name)?.filter(|service| service.selects(&new) && !service.selects(&stable));
    Ok(service.map(|_| {
        format!("Service {name} selects no running pod; select only labels that the stable and the new pods share")
    }))
}

pub(super) fn name_taken(service: &str) -> String {
    format!("Service {service} exists and is not Rollgate's; remove it, or set traffic.canaryService")
}
