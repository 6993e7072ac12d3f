//! The steps from Flagger's copy of a workload to the workload itself, which Flagger keeps without pods.

use serde_json::{Value, json};

use super::{
    backends::routes_to,
    draft::{Draft, FLUX_OPT_OUTS, least_replicas, word},
    field::Field,
    query::Subject,
};
use crate::model::json::Json;

const PARKING_LABEL: &str = "flagger.app/scale-to-zero";

pub fn add(draft: &mut Draft<'_>, subject: &Subject, provider: &str) {
    let (name, kind) = (&subject.workload, if subject.is_daemon_set { "daemonset" } else { "deployment" });
    let canary = format!("delete canary {} --cascade=orphan", draft.source.name());
    draft.then_run(&format!("stop Flagger, while {name}-primary goes on serving"), &canary);
    let scaler = draft.spec.key("autoscalerRef");
    let (scaler_kind, scaler_name) = (scaler.value["kind"].text(), scaler.value["name"].text());
    if scaler_kind == "ScaledObject" {
        let resume = format!("annotate scaledobject/{} autoscaling.keda.sh/paused-replicas-", word(scaler_name));
        draft.then_run("Flagger has paused KEDA at 0 replicas, so resume it", &resume);
    }
    if subject.is_daemon_set {
        unpark(draft, name);
    } else {
        scale_up(draft, name, &scaler);
    }
    draft.leave_out_rest(&scaler, "your autoscaler goes on scaling the workload itself");
    draft.then_run("wait for its pods", &format!("rollout status {kind}/{name}"));
    resume_flux(draft, &subject.service);
    draft.then_apply();
    draft.then("check that the new pods get the requests");
    let mut leftovers = generated_routes(draft, &subject.service, provider);
    if !scaler_name.is_empty() {
        leftovers.push(format!("{}/{scaler_name}-primary", scaler_kind.to_lowercase()));
    }
    let primary = format!("{}-primary", subject.service);
    let mut users = routes_to(draft, &primary);
    if !draft.is_routed() && provider != "kubernetes" {
        users.push(format!("the route that Flagger made for {provider}"));
    }
    if !users.is_empty() {
        let (users, service, spec) = (users.join(" and "), &subject.service, draft.spec.clone());
        draft.flag(&spec, format!("Service {primary} loses its pods, and is used by {users}"));
        draft.then(format!("point {users} at Service {service} alone, and check that it serves"));
    }
    leftovers.extend(subject.former_service.is_none().then(|| format!("service/{}-canary", subject.service)));
    leftovers.extend([format!("service/{primary}"), format!("{kind}/{name}-primary")]);
    let leftovers: Vec<String> = leftovers.iter().map(|it| word(it)).collect();
    let purpose = "once no route outside of the input uses them, delete Flagger's objects";
    draft.then_run(purpose, &format!("delete --ignore-not-found {}", leftovers.join(" ")));
}

/// Neither applying a manifest without replicas nor an autoscaler takes a Deployment away from 0.
fn scale_up(draft: &mut Draft<'_>, name: &str, scaler: &Field<'_>) {
    let replicas = |name: &str| draft.find("Deployment", name, None).map(|it| draft.fields(it).get("spec.replicas"));
    let (own, primary) = (replicas(name), replicas(&format!("{name}-primary")).map(|it| it.value.count()));
    let autoscalers = draft.autoscalers("apps", "Deployment", name);
    let least = autoscalers.iter().map(|it| least_replicas(it)).max();
    let bounds = scaler.key("primaryScalerReplicas");
    let known = [primary, least, bounds.key("minReplicas").number(), own.as_ref().map(|it| it.value.count())];
    let count = known.into_iter().flatten().max().filter(|count| *count > 0);
    draft.lose(&bounds, "put these bounds into your autoscaler, which now scales the pods that serve");
    draft.lose(
        &scaler.key("primaryScalerQueries"),
        "your autoscaler's own queries must now measure the pods that serve",
    );
    if let Some(own) = own.filter(|it| it.is_set() || primary.is_some()) {
        if own.is_set() && own.value.count() != 0 && Some(own.value.count()) != count {
            draft.leave_out(&own, &format!("{name}-primary has more pods"));
        }
        // A manifest that is not valid stays so, and is refused.
        if let Some(workload) = draft.objects.first_mut().filter(|_| !own.is_set() || own.value.is_u64()) {
            workload.discard(&["spec", "replicas"]);
            count.into_iter().for_each(|count| workload.put(&["spec", "replicas"], count));
        }
        if count.is_none() {
            draft.flag(&own, format!("{name} has no replicas; set those of {name}-primary before you apply it"));
        }
    }
    let live = draft.kubectl(&format!("get deployment/{name}-primary -o jsonpath='{{.spec.replicas}}'"));
    // A manifest's own number says nothing about what an autoscaler has made of it.
    let count = count.filter(|_| primary.is_some() || least.is_some() || !scaler.is_set());
    let more = if count.is_some() && primary.is_none() {
        format!(", and more if {name}-primary has more")
    } else {
        String::new()
    };
    draft.then_run(
        &format!("Flagger keeps {name} at 0 replicas, so give it pods{more}"),
        &format!(
            "scale deployment/{name} --replicas={}",
            count.map_or(format!("$({live})"), |count| count.to_string())
        ),
    );
}

fn unpark(draft: &mut Draft<'_>, name: &str) {
    if let Some(document) = draft.find("DaemonSet", name, None) {
        let selector = draft.fields(document).get("spec.template.spec.nodeSelector").key(PARKING_LABEL);
        draft.leave_out(&selector, "it keeps the pods off every node");
        let path = ["spec", "template", "spec", "nodeSelector", PARKING_LABEL];
        draft.objects.first_mut().into_iter().for_each(|workload| workload.discard(&path));
    }
    let patch = json!({"spec": {"template": {"spec": {"nodeSelector": {PARKING_LABEL: null}}}}});
    draft.then_run(
        &format!("Flagger keeps {name} off every node, so let it run"),
        &format!("patch daemonset/{name} -p '{patch}'"),
    );
}

/// Flux would not apply the new selector, and the Service would go on selecting the pods that are about to go.
fn resume_flux(draft: &mut Draft<'_>, service: &str) {
    let generated = draft.objects.iter().filter(|it| it["metadata"]["name"] == service);
    let kinds = generated
        .map(|it| it["kind"].text())
        .filter(|kind| !["Deployment", "DaemonSet", "DestinationRule"].contains(kind));
    let objects: Vec<String> = kinds.map(|kind| word(&format!("{}/{service}", kind.to_lowercase()))).collect();
    if !objects.is_empty() {
        let keys = FLUX_OPT_OUTS.map(|key| format!("{key}-")).join(" ");
        draft.then_run("let Flux change what Flagger has made", &format!("annotate {} {keys}", objects.join(" ")));
    }
}

/// Those that name Flagger's Services, and that no printed object replaces.
fn generated_routes(draft: &Draft<'_>, service: &str, provider: &str) -> Vec<String> {
    let ingress: &Value = &draft.spec.value["ingressRef"]["name"];
    match provider {
        "istio" => ["primary", "canary"].map(|role| format!("destinationrule/{service}-{role}")).into(),
        "linkerd" => vec![format!("trafficsplit/{service}")],
        "nginx" => vec![format!("ingress/{}-canary", ingress.as_str().unwrap_or(service))],
        _ => Vec::new(),
    }
}
