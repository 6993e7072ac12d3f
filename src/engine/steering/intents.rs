//! The marks from which admission derives a route's backends and a Service's selector.

use serde_json::json;

use super::outage::CaughtUp;
use crate::effects::{Change, Write};
use crate::engine::pass::{Flow, Known, write};
use crate::engine::record::Run;
use crate::model::{Handle, Json, Kind, Split, bridge::Bridge, marks, marks::Pin, to_text};
use crate::traffic::{policies, route::Route, service::Service};
use crate::workloads::ReplicaSet;

/// The value of the label `managed` on a Service that has a bridge and no pin.
fn label_for(bridge: &Bridge) -> &'static str {
    if bridge.lifted { "lifted" } else { "bridged" }
}

/// Admission removes the label `managed` with the route's last split.
pub(super) fn splitting(workload: &Handle, route: &Route, split: Option<&Split>) -> Write {
    let key = route.split_key(workload);
    let labels = json!({marks::MANAGED: "true", &key: split.map(|_| "true")});
    let patch = json!({"metadata": {"labels": labels, "annotations": {key: split.map(to_text)}}});
    Write::of(route.kind, &route.meta, Change::Patch(patch))
}

/// The only way to raise the canary's weight.
pub(super) fn raise(_: CaughtUp, route: &Route, split: &Split) -> Flow {
    write::send(splitting(&split.workload, route, Some(split)))
}

/// Sets a split, with no more requests for the canary than the route gives it now.
pub(super) fn adjust(route: &Route, split: &Split) -> Flow {
    write::send(splitting(&split.workload, route, Some(&split.within(route.split(&split.workload)))))
}

/// Keeps the user's Service on the stable pods.
pub(crate) fn ensure_pinned(run: &Run<'_, '_>, service: &Service, stable: &ReplicaSet) -> Flow {
    ensure_pin(run, service, stable, false)
}

/// Keeps a Service that has switched on the canary. The switch itself takes the proof.
pub(super) fn ensure_switched(
    run: &Run<'_, '_>,
    service: &Service,
    canary: &ReplicaSet,
    caught_up: Option<CaughtUp>,
) -> Flow {
    let is_allowed = caught_up.is_some() || run.seen.switched_service().is_some();
    if is_allowed { ensure_pin(run, service, canary, true) } else { Ok(()) }
}

fn ensure_pin(run: &Run<'_, '_>, service: &Service, set: &ReplicaSet, switched: bool) -> Flow {
    let by_subset =
        run.status.traffic.as_ref().is_some_and(|it| it.by_subset && it.service.as_ref() == Some(&service.meta.name));
    let pin = &Pin { workload: run.seen.handle.clone(), pod_hash: set.pod_hash.clone(), switched, by_subset };
    if service.pin.as_ref() == Some(pin) && (pin.by_subset || service.selected_hash.as_ref() == Some(&pin.pod_hash)) {
        return Ok(());
    }
    let mut metadata = write::intent(&pin.workload, marks::PIN, Some(to_text(pin)));
    if pin.switched {
        // Slices copy the Service's labels, and so show which of two pins they follow.
        metadata.put(&["labels", marks::MANAGED], "switched");
    }
    write::patch(Kind::Service, &service.meta, json!({"metadata": metadata}))
}

pub(crate) fn ensure_unpinned(seen: &Known<'_>) -> Flow {
    seen.pinned_services().try_for_each(|service| unpin(seen, service))
}

pub(crate) fn unpin(seen: &Known<'_>, service: &Service) -> Flow {
    let mut metadata = write::intent(&seen.handle, marks::PIN, None);
    if let Some(bridge) = &service.bridge_mark {
        metadata.put(&["labels"], json!({marks::MANAGED: label_for(bridge)}));
    }
    write::patch(Kind::Service, &service.meta, json!({"metadata": metadata}))
}

pub(super) fn ensure_bridge(seen: &Known<'_>, service: &Service, bridge: Option<&Bridge>) -> Flow {
    if service.bridge_mark.as_ref() == bridge && service.is_bridge_applied {
        return Ok(());
    }
    let mut metadata = write::intent(&seen.handle, marks::BRIDGE, bridge.map(to_text));
    match (&service.pin, bridge) {
        (Some(_), _) => metadata.discard(&["labels"]),
        (None, Some(bridge)) => metadata.put(&["labels", marks::MANAGED], label_for(bridge)),
        (None, None) => {}
    }
    write::patch(Kind::Service, &service.meta, json!({"metadata": metadata}))
}

/// Policies come last, since routes use their subsets.
pub(crate) fn ensure_unsplit(seen: &Known<'_>) -> Flow {
    let first = seen.readable_splits().min_by_key(|(route, _)| policies::is_policy(route.kind));
    first.map_or(Ok(()), |(route, _)| write::send(splitting(&seen.handle, route, None)))?;
    seen.readable_companions().filter(|it| !it.meta.deleting).try_for_each(|it| write::delete(it.kind, &it.meta))
}

/// Removes what steered traffic, in the order that leaves no route pointing at nothing.
pub(crate) fn ensure_traffic_restored(seen: &Known<'_>) -> Flow {
    ensure_unsplit(seen)?;
    if let Some(service) = seen.own_services().find(|it| !it.meta.deleting) {
        return write::delete(Kind::Service, &service.meta);
    }
    ensure_unpinned(seen)
}
