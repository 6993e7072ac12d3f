//! Keeps the user's Service on the stable pods, and gives the new pods Services of their own.

use std::collections::BTreeSet;

use serde_json::json;

use super::{foreign, intents, splits};
use crate::effects::Query;
use crate::engine::pass::{Flow, Pass, write};
use crate::engine::record::Run;
use crate::model::{
    Json, Kind, Selector, Split, marks, marks::claims::without_claims, names, status::TrafficTargets, surface::Surface,
};
use crate::traffic::{policies, route::Route, service::Service};
use crate::workloads::{Pod, ReplicaSet, fleet::count};

/// This comes before any new pod exists. A Service that `can_pin` refuses selects the pods of both templates.
pub(crate) fn separate(run: &mut Run<'_, '_>, can_pin: impl Fn(&ReplicaSet, &Service) -> bool) -> Flow {
    let (seen, traffic) = (run.seen, run.status.traffic.clone().unwrap_or_default());
    let (Some(split), Some(stable)) = (splits::at(run, &traffic, run.step(), 0), seen.stable()) else { return Ok(()) };
    let name = &split.service;
    let Some(service) = run.pass.service(name)?.filter(|service| service.is_free_for(&seen.handle)) else {
        return run.wait_for(
            0,
            format!(
                "Cannot split traffic: Service {name} is gone, or someone else has pinned its selector; restore it"
            ),
        );
    };
    if !can_pin(stable, service) {
        intents::ensure_unpinned(seen)?;
    } else if seen.switched_service().is_none() {
        if must_open_to_canary(run) {
            service.pin.iter().try_for_each(|_| intents::unpin(seen, service))?;
        } else {
            intents::ensure_pinned(run, service, stable)?;
        }
        pin_each(run, &traffic.kept_services, stable)?;
    }
    // Its owner may have changed the Service for a newer template already.
    let copy = run.pass.service(&split.canary_service)?.filter(|_| service.bridge.is_some() || run.is_overtaken());
    let for_canary = copy.map(|copy| service.with_targets_of(copy, &Surface::of(&run.revision.spec.template)));
    keep_copy(run, for_canary.as_ref().unwrap_or(service), &split.canary_service, &split.pod_hash)?;
    let baseline = names::baseline_service(name);
    if run.wants_baseline() || split.standby.contains(&baseline) {
        keep_copy(run, &service.for_stable(), &baseline, &run.baseline_hash())?;
    }
    join_routes(run, &traffic, &split)?;
    let policy = splits::of_policy(run, &split);
    for target in traffic.routes.iter().filter(|target| target.as_kind().is_some_and(policies::is_policy)) {
        match run.pass.route(target)? {
            Some(rule) if rule.split(&seen.handle) != Some(&policy) => intents::adjust(rule, &policy)?,
            None if traffic.by_subset => {
                let message = format!("Cannot split traffic: {} is gone; restore it", target.title());
                return run.wait_for(0, message);
            }
            _ => {}
        }
    }
    if run.canary().is_some() {
        return Ok(());
    }
    await_pin(run, 0)?;
    splits::lag(run)?.map_or(Ok(()), |lag| run.wait_for(0, lag))
}

fn pin_each(run: &mut Run<'_, '_>, names: &[String], stable: &ReplicaSet) -> Flow {
    names.iter().try_for_each(|name| {
        let service = run.pass.service(name)?.filter(|it| it.is_free_for(&run.seen.handle) && !it.selector.is_empty());
        service.map_or(Ok(()), |service| intents::ensure_pinned(run, service, stable))
    })
}

/// For as long as failed pods stay, a Service that was made again, or left open while stable had no pod, must lose them too.
pub(crate) fn pin_again(run: &mut Run<'_, '_>) -> Flow {
    let traffic = run.status.traffic.clone().filter(|_| run.is_separated()).unwrap_or_default();
    let names: Vec<String> = traffic.service.into_iter().chain(traffic.kept_services).collect();
    run.seen.stable().filter(|set| set.available > 0).map_or(Ok(()), |stable| pin_each(run, &names, stable))
}

/// Some routers fail every request while the user's Service has no endpoint, whatever the canary's weight.
pub(super) fn must_open_to_canary(run: &Run<'_, '_>) -> bool {
    run.seen.stable().is_some_and(|set| set.available == 0)
        && run.canary().is_some_and(|set| set.available > 0)
        && run.seen.readable_splits().any(|(route, split)| split.weight > 0 && route.needs_stable_endpoints())
}

/// Makes the Services on standby backends of each route, at weight 0.
fn join_routes(run: &mut Run<'_, '_>, traffic: &TrafficTargets, split: &Split) -> Flow {
    for target in
        traffic.routes.iter().filter(|it| traffic.joins_early && !it.as_kind().is_some_and(policies::is_policy))
    {
        let Some(route) = run.pass.route(target)?.filter(|route| route.lack_of_consent().is_none()) else { continue };
        match route.split(&run.seen.handle) {
            None => intents::adjust(route, &route.fitted(splits::on(target, &split.idle())))?,
            Some(present) if present.standby == split.standby => {}
            Some(present) => intents::adjust(route, &Split { standby: split.standby.clone(), ..present.clone() })?,
        }
    }
    Ok(())
}

fn keep_copy(run: &mut Run<'_, '_>, service: &Service, name: &str, pod_hash: &str) -> Flow {
    let handle = &run.seen.handle;
    match run.pass.service(name)? {
        None => {
            let mut metadata =
                json!({"labels": without_claims(&service.meta.labels), "annotations": service.router_hints});
            json_patch::merge(&mut metadata, &write::intent(handle, marks::CANARY_OF, Some(handle.to_string())));
            metadata.put(&["name"], name);
            metadata.put(&["ownerReferences"], vec![run.revision.meta.as_controller(Kind::Revision)]);
            let mut spec = service.canary_spec(handle, pod_hash);
            if service.has_node_ports && is_reached_through_nodes(run)? {
                spec.put(&["type"], "NodePort");
            }
            write::create(Kind::Service, json!({"metadata": metadata, "spec": spec}))
        }
        Some(found) if found.canary_of.as_ref() != Some(handle) => {
            run.wait_for(0, format!("Cannot split traffic: {}", name_taken(name)))
        }
        Some(found) if found.ports != service.ports => {
            write::patch(Kind::Service, &found.meta, json!({"spec": {"ports": service.ports}}))
        }
        // Another version of Rollgate has made it, and expected another hash.
        Some(found) if !pod_hash.is_empty() && found.selected_hash.as_ref().is_some_and(|it| it != pod_hash) => {
            write::patch(Kind::Service, &found.meta, json!({"spec": {"selector": {handle.hash_label(): pod_hash}}}))
        }
        Some(found) => foreign::extend_grants(run, &service.meta.name, found),
    }
}

/// Node ports open a canary to the nodes' network and count against quotas, so it gets them only where a router needs them.
fn is_reached_through_nodes(run: &mut Run<'_, '_>) -> Flow<bool> {
    for target in run.status.traffic.clone().unwrap_or_default().routes {
        if run.pass.route(&target)?.is_some_and(Route::may_use_node_ports) {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(super) fn name_taken(service: &str) -> String {
    format!("Service {service} exists and is not Rollgate's; remove it, or set traffic.canaryService")
}

pub(crate) fn awaiting_endpoints(service: &str) -> String {
    format!("Waiting for the endpoints of Service {service}")
}

/// The pods that a Service sends requests to. A dual-stack Service lists each twice.
pub(super) fn ready_pods<'a>(run: &mut Run<'_, 'a>, service: &str) -> Flow<BTreeSet<&'a String>> {
    let slices = run.seen.slices(service)?;
    let needs_ports =
        slices.iter().any(|it| !it.has_ports) && run.pass.service(service)?.is_some_and(|it| !it.ports.is_empty());
    Ok(slices.into_iter().filter(|it| it.has_ports || !needs_ports).flat_map(|slice| &slice.ready_pods).collect())
}

/// A pod of another workload that the Service sends requests to.
pub(super) fn foreign_pod<'a>(pass: &mut Pass<'a>, service: &Service) -> Flow<Option<&'a Pod>> {
    let (seen, pods) = (pass.seen, pass.pods(&Selector::of(service.selector.clone()))?);
    let controllers =
        || seen.owned().chain(seen.marked_sets()).map(|set| &set.meta).chain(seen.workload().map(|it| &it.meta));
    let mut serving = pods.into_iter().filter(|pod| !pod.ended && !pod.meta.deleting && service.reaches(&pod.surface));
    Ok(serving.find(|pod| !controllers().any(|controller| controller.controls(&pod.meta))))
}

/// Waits until a Service of Rollgate's has all available pods of its ReplicaSet.
pub(super) fn await_endpoints(run: &mut Run<'_, '_>, service: &str, set: &ReplicaSet) -> Flow {
    if count(ready_pods(run, service)?) >= set.size.min(set.available) {
        return Ok(());
    }
    run.pass.follow(Query::slices_of(service))?;
    run.wait_for(set.available, awaiting_endpoints(service))
}

/// Waits until the user's Services have the pods that their pins, or the lack of those, call for.
pub(crate) fn await_pin(run: &mut Run<'_, '_>, progress: u32) -> Flow {
    let traffic = run.status.traffic.clone().filter(|_| run.is_separated()).unwrap_or_default();
    let bridged = run.seen.bridged_services().map(|service| service.meta.name.clone());
    for service in traffic.service.into_iter().chain(traffic.kept_services).chain(bridged) {
        if !endpoints_follow_pin(run, &service)? {
            return run.wait_for(progress, awaiting_endpoints(&service));
        }
    }
    Ok(())
}

/// A Service's slices copy its labels, so they show when their controller has seen the pin come, move or go.
pub(crate) fn endpoints_follow_pin(run: &mut Run<'_, '_>, service: &str) -> Flow<bool> {
    let seen = run.seen;
    let label = seen
        .pinned_services()
        .chain(seen.bridges().map(|(service, _)| service))
        .find(|it| it.meta.name == service)
        .and_then(|it| it.meta.label(marks::MANAGED));
    let follow = seen.slices(service)?.iter().all(|slice| slice.meta.label(marks::MANAGED) == label);
    if !follow {
        run.pass.follow(Query::slices_of(service))?;
    }
    Ok(follow)
}

/// On the way back, a pin may stay only if it is to the stable pods. Returns the Service's name with those.
pub(crate) fn unpin_unless_stable<'a>(run: &Run<'_, 'a>) -> Flow<Option<(String, &'a ReplicaSet)>> {
    let found = run.status.traffic.as_ref().and_then(|traffic| traffic.service.clone()).zip(run.seen.stable());
    let stable_hash = found.as_ref().map(|(_, stable)| stable.pod_hash.as_str());
    if found.is_none() || run.seen.pinned_services().any(|service| service.pinned_hash() != stable_hash) {
        intents::ensure_unpinned(run.seen)?;
    }
    Ok(found)
}
