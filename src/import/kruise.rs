//! A Kruise Rollout, in v1alpha1 or v1beta1. Its workload, Service and routes were always the user's own.

use serde_json::json;

use super::{
    draft::{Draft, compact},
    field::{Field, number},
};
use crate::model::json::Json;

pub fn convert(draft: &mut Draft<'_>) -> Result<(), String> {
    draft.require_rest(draft.source.object["status"]["phase"] != "Progressing")?;
    let (spec, annotations) = (draft.spec.clone(), draft.fields(draft.source).get("metadata.annotations"));
    let is_alpha = draft.source.object["apiVersion"].text().ends_with("v1alpha1");
    let workload = spec.get(if is_alpha { "objectRef.workloadRef" } else { "workloadRef" });
    draft.gate_named(&workload)?;
    if spec.key("disabled").is_on() {
        draft.note(&spec.key("disabled"), "it was disabled; leave the label off the workload to keep it so");
    }
    if spec.get("strategy.paused").is_on() {
        draft.push("freezes", json!({"reason": "the Rollout was paused"}));
    }
    draft.leave_out(
        &spec.key("rolloutID"),
        "every change of the template is gated; rollgate.dev/release names a release",
    );
    draft.lose(
        &annotations.key("rollouts.kruise.io/trafficrouting"),
        "in place of a TrafficRouting, use a match in each plan, and rollgate.dev/release-with",
    );
    let is_blue_green = spec.get("strategy.blueGreen").is_set();
    let strategy = spec.get(if is_blue_green { "strategy.blueGreen" } else { "strategy.canary" });
    let (style, extra) =
        (annotations.key("rollouts.kruise.io/rolling-style"), strategy.key("enableExtraWorkloadForCanary"));
    if !is_blue_green && workload.value["kind"] == "Deployment" {
        let is_style = |name: &str| style.value.text().eq_ignore_ascii_case(name) && style.text().is_some();
        let is_partition = if is_alpha { !is_style("canary") && is_style("partition") } else { !extra.is_on() };
        draft.set("capacity", is_partition.then_some("Replace"));
    }
    [style, extra].iter().for_each(|it| draft.leave_out_rest(it, "it does not apply to this workload and strategy"));
    draft.set("canaryLabels", strategy.get("patchPodTemplateMetadata.labels").take());
    draft.leave_out(&strategy.key("failureThreshold"), "all of the canary's pods must be ready");
    strategy.key("disableGenerateCanaryService").is(false);
    let routings = strategy.key("trafficRoutings");
    if routings.value.items().iter().any(|it| it["service"] != routings.value[0]["service"]) {
        return Err("it routes several Services, and a plan steers one".into());
    }
    routings.items().iter().for_each(|routing| routes(draft, routing));
    let steps = strategy.key("steps").items();
    if steps.is_empty() {
        return Err(format!("{} has no steps", strategy.path));
    }
    for (index, source) in steps.iter().enumerate() {
        step(draft, source, index + 1 == steps.len() && !is_blue_green)?;
    }
    draft.then_run("stop Kruise", &format!("delete rollouts.rollouts.kruise.io/{}", draft.source.name()));
    draft.then_apply();
    Ok(())
}

fn routes(draft: &mut Draft<'_>, routing: &Field<'_>) {
    draft.set("traffic.service", routing.key("service").text());
    draft.leave_out(&routing.key("gracePeriodSeconds"), "Rollgate waits for the router, and then for traffic.drain");
    if let Some(name) = routing.get("gateway.httpRouteName").text() {
        draft.push("traffic.routes", json!({"kind": "HTTPRoute", "name": name}));
    }
    let ingress = routing.key("ingress");
    match ingress.key("classType").text().unwrap_or("nginx") {
        _ if !ingress.is_set() => {}
        "nginx" => {
            draft.push("traffic.routes", compact(json!({"kind": "Ingress", "name": ingress.key("name").text()})))
        }
        class => draft.lose_router(&ingress, class),
    }
    for reference in routing.key("customNetworkRefs").items() {
        match reference.key("kind").text().unwrap_or_default() {
            "VirtualService" => {
                reference.key("apiVersion").accept_group(&["networking.istio.io"]);
                draft.push(
                    "traffic.routes",
                    compact(json!({"kind": "VirtualService", "name": reference.key("name").text()})),
                )
            }
            "DestinationRule" => draft
                .leave_out(&reference, "a DestinationRule is found by its host, and copied for the canary's Service"),
            kind => draft.lose_router(&reference, kind),
        }
    }
}

fn step(draft: &mut Draft<'_>, source: &Field<'_>, is_last: bool) -> Result<(), String> {
    let share = Some(source.key("weight")).filter(Field::is_set).unwrap_or_else(|| source.key("traffic"));
    let weight = number(share.value);
    if weight.is_none() && share.is_set() {
        return Err(format!("{} has a share that is no percentage", source.path));
    }
    let (mut replicas, matches, pause) =
        (source.key("replicas").take(), source.key("matches"), source.get("pause.duration"));
    let mut step = json!({});
    if !draft.is_routed() {
        draft.lose(&matches, "with no router, any request can reach the canary");
        if replicas.is_null() {
            replicas = share.number().map(|weight| format!("{weight}%")).into();
        }
        draft.leave_out_rest(&share, "with no router, the number of pods decides the share");
    } else if matches.is_set() {
        step.put(&["match"], matches.take());
        draft.leave_out(&share, "in Kruise a step's matches win over its share");
    } else {
        step.put(&["weight"], share.number());
    }
    let is_everything = replicas == "100%" || (replicas.is_null() && weight == Some(100));
    step.put(&["replicas"], replicas);
    match pause.span() {
        Some(duration) => step.put(&["duration"], duration.to_string()),
        None if is_last && is_everything && !pause.is_set() => {}
        None => step.put(&["gate"], json!({})),
    }
    draft.push("steps", compact(step));
    Ok(())
}
