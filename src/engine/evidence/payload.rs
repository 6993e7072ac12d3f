//! What a hook is told about the new pods, and its metadata with the templates filled in.

use serde_json::{Value, json};

use super::work;
use crate::engine::pass::Flow;
use crate::engine::record::Run;
use crate::model::{Hook, Json, surface::Surface, template::CANARY_URL, template::Values, to_text};

/// With no steps the new pods are behind the user's Service, which has no mark and so is not read otherwise.
pub(super) fn read_service(run: &mut Run<'_, '_>, hook: &Hook) -> Flow {
    if hook.judges() && run.plan.steps.is_empty() {
        let name = work::service(run).to_owned();
        run.pass.service(&name)?;
    }
    Ok(())
}

/// The name and the URL of a Service that reaches the new pods and no others.
fn address(run: &Run<'_, '_>, hook: &Hook) -> Option<(String, Option<String>)> {
    let users = run.seen.readable_service(work::service(run)).filter(|_| hook.judges());
    let new = Surface::of(&run.revision.spec.template);
    let (name, service) = if run.plan.steps.is_empty() {
        users.filter(|it| it.reaches(&new)).map(|service| (&service.meta.name, service))?
    } else {
        // The copy has the same ports, and a hook must not fail in the moment before a deleted one is back.
        let name = run.status.traffic.as_ref()?.canary_service.as_ref()?;
        (name, run.seen.readable_service(name).or(users)?)
    };
    Some((name.clone(), service.url(&format!("{name}.{}.svc", run.seen.namespace), &new)))
}

/// It leaves out what does not exist at this moment.
pub(super) fn canary(run: &Run<'_, '_>, hook: &Hook) -> Value {
    let mut canary = json!({});
    let (service, url) = address(run, hook).unzip();
    let hash = run.judged().map(|set| set.pod_hash.clone());
    for (key, value) in [("hash", hash), ("service", service), ("url", url.flatten())] {
        value.into_iter().for_each(|value| canary.put(&[key], value));
    }
    canary
}

pub(super) fn metadata(run: &Run<'_, '_>, hook: &Hook) -> Result<Values, String> {
    if !hook.templated {
        return Ok(hook.metadata.clone());
    }
    if let Some(fault) = hook.fault_in_cluster_plan().filter(|_| run.is_of_cluster_plan()) {
        return Err(fault.into());
    }
    let mut values = run.plan.values_at(run.plan.hook_interval());
    values.extend(work::facts(run));
    match address(run, hook).and_then(|(_, url)| url) {
        Some(url) => drop(values.insert(CANARY_URL.into(), url)),
        None if hook.template_names().any(|name| name == CANARY_URL) => {
            return Err("its metadata has canary.url, and no Service with a TCP port reaches only the new pods; add a route or a step of weight 0 to the plan".into());
        }
        None => {}
    }
    hook.filled_metadata(&values)
}

/// The variables that its templates use. A change of one is an edit of the hook.
pub(super) fn variables(run: &Run<'_, '_>, hook: &Hook) -> String {
    let used = hook.template_names().filter_map(|name| run.plan.vars.get(name.strip_prefix("vars.")?));
    used.map(to_text).collect()
}
