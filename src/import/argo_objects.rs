//! The Deployment that an Argo Rollout stood for, and the steps from one to the other.

use serde_json::{Value, json};

use super::{
    argo_routing::{HASH_LABEL, Services},
    draft::{Draft, compact, copy_metadata, least_replicas, word},
    field::Field,
};
use crate::model::json::Json;

/// Returns the Deployment's name.
pub fn workload<'a>(draft: &mut Draft<'a>, strategy: &Field<'a>) -> Result<&'a str, String> {
    let (source, reference) = (draft.spec.clone(), draft.spec.key("workloadRef"));
    let name = if reference.is_set() { draft.gate_named(&reference)? } else { draft.source.name() };
    let least = move_autoscalers(draft, name);
    let running = draft.source.object["status"]["replicas"].count();
    let replicas = match source.key("replicas") {
        replicas if replicas.is_set() => replicas.take(),
        _ => {
            if least.is_none() {
                draft.note(&source, "it sets no replicas; if an autoscaler sizes it, point that at the Deployment");
            }
            least.max(Some(running).filter(|count| *count > 0)).into()
        }
    };
    let settings = [
        (&["minReadySeconds"][..], &source),
        (&["revisionHistoryLimit"], &source),
        (&["strategy", "rollingUpdate", "maxSurge"], strategy),
        (&["strategy", "rollingUpdate", "maxUnavailable"], strategy),
    ];
    let settings = settings.map(|(path, parent)| (path, parent.key(path[path.len() - 1])));
    let settings: Vec<_> = settings.into_iter().filter(|(_, field)| field.is_set()).collect();
    if reference.is_set() {
        adapt(draft, name, replicas, &settings);
        return Ok(name);
    }
    let mut spec = json!({"replicas": replicas, "selector": source.key("selector").take(), "template": source.key("template").take()});
    if spec["template"]["spec"]["containers"].items().is_empty() || !spec["selector"].is_object() {
        return Err("it needs a selector and a template with containers, or a workloadRef".into());
    }
    settings.iter().for_each(|(path, field)| spec.put(path, field.take()));
    let mut deployment = draft.object("apps/v1", "Deployment", name, spec);
    copy_metadata(&draft.fields(draft.source).key("metadata"), &mut deployment);
    draft.gate(deployment);
    Ok(name)
}

/// A Deployment that only lent its template usually has no pods.
fn adapt(draft: &mut Draft<'_>, name: &str, replicas: Value, settings: &[(&[&str], Field<'_>)]) {
    let source = draft.spec.clone();
    draft.leave_out_each(
        &source,
        &["selector", "template", "workloadRef.scaleDown"],
        "the Deployment runs its own pods now",
    );
    let Some(document) = draft.find("Deployment", name, None) else {
        settings.iter().for_each(|(_, field)| draft.leave_out(field, &format!("set it in Deployment {name}")));
        let Some(count) = source.value["replicas"].as_u64() else { return };
        let purpose = "give the Deployment the Rollout's pods, in its manifest too";
        return draft.then_run(purpose, &format!("scale deployment/{name} --replicas={count}"));
    };
    let own = draft.fields(document).key("spec");
    let replicas = if replicas.is_null() { own.value["replicas"].count().max(1).into() } else { replicas };
    let mut spec = own.value.clone();
    for (path, value) in
        settings.iter().map(|(path, field)| (*path, field.take())).chain([(&["replicas"][..], replicas)])
    {
        let former = own.get(&path.join("."));
        if *former.value != value {
            draft.leave_out(&former, "the Rollout's takes its place");
        }
        spec.put(path, value);
    }
    draft.objects.first_mut().into_iter().for_each(|deployment| deployment.put(&["spec"], compact(spec.clone())));
}

/// Points them at the Deployment, and returns the fewest pods that they had given the Rollout.
fn move_autoscalers(draft: &mut Draft<'_>, name: &str) -> Option<u32> {
    let autoscalers = draft.autoscalers("argoproj.io", "Rollout", draft.source.name());
    for autoscaler in &autoscalers {
        if let Some((mut copy, _)) = draft.copy(autoscaler.kind(), autoscaler.name()) {
            let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
            json_patch::merge(&mut copy, &json!({"spec": {"scaleTargetRef": target}}));
            draft.objects.push(copy);
        }
    }
    autoscalers.into_iter().map(least_replicas).max()
}

/// Kruise's kind has the same name.
fn rollout(draft: &Draft<'_>) -> String {
    format!("rollouts.argoproj.io/{}", draft.source.name())
}

/// While the Rollout names a Service, Argo keeps that on its own pods, and those go with the Rollout.
pub fn changeover(draft: &mut Draft<'_>, workload: &str, services: &Services) {
    draft.then_apply();
    // Only the cluster knows how many pods an autoscaler has given the Rollout.
    if !draft.spec.value["replicas"].is_u64() {
        let live = draft.kubectl(&format!("get {} -o jsonpath='{{.spec.replicas}}'", rollout(draft)));
        draft.then_run(
            "give the Deployment the Rollout's pods",
            &format!("scale deployment/{workload} --replicas=$({live})"),
        );
    }
    draft.then_run("wait for the Deployment's pods", &format!("rollout status deployment/{workload}"));
    if services.is_steered {
        let patch = json!([{"op": "replace", "path": "/spec/strategy", "value": {"canary": {}}}]);
        draft
            .then_run("make Argo let go of the traffic", &format!("patch {} --type=json -p '{patch}'", rollout(draft)));
    }
    for name in services.stable.iter().chain(&services.kept) {
        let patch = json!({"spec": {"selector": {HASH_LABEL: null}}});
        draft.then_run("let the Service reach the new pods", &format!("patch service {} -p '{patch}'", word(name)));
    }
    draft.then("check that the new pods get requests");
    draft.then_run("stop the old pods", &format!("delete {}", rollout(draft)));
    if let Some(name) = services.former.as_ref().filter(|_| services.kept.is_none()) {
        let effect =
            if services.canary.is_some() { "Rollgate makes it for each rollout" } else { "nothing steers it any more" };
        let purpose = format!("{effect}, so unless a route outside of the input uses the canary's Service, delete it");
        draft.then_run(&purpose, &format!("delete service {}", word(name)));
    }
}
