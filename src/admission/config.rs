//! Keeps the template's annotation that names snapshots, which no manifest of the user's has.

use super::{Case, Halt, Hook, Question, exemption};
use crate::{
    model::{
        hash::template_hash,
        json::Json,
        kind::Kind,
        marks::{CONFIG, CONFIG_UNDONE, PLAN},
    },
    workloads::config::left_behind,
};

pub(super) fn keep_snapshots(case: &mut Case<'_>) -> Result<(), Halt> {
    let (request, stored) = (case.request, &case.request.old["spec"]["template"]);
    let is_bypass = exemption::new_bypass_reason(case)?.is_some();
    let Some(template) = case.object.pointer_mut("/spec/template").filter(|_| !request.own) else { return Ok(()) };
    // A copy's snapshots are another workload's. An empty value asks for none, where an absent one asks for nothing.
    let sent = request.object["spec"]["template"].annotation(CONFIG).filter(|_| !request.old.is_null());
    let wanted = sent.or(stored.annotation(CONFIG)).filter(|value| !value.is_empty());
    template.set_annotation(CONFIG, wanted);
    // Otherwise a hotfix would ship the configuration that was undone.
    let undone = match request.old.annotation(CONFIG_UNDONE) {
        undone if wanted != stored.annotation(CONFIG) => undone.or(stored.annotation(CONFIG)),
        undone => undone.filter(|_| is_bypass || template_hash(template) == template_hash(stored)),
    };
    case.object.set_annotation(CONFIG_UNDONE, undone);
    if wanted.is_some() && wanted != stored.annotation(CONFIG) {
        case.warnings.push(format!("This template names earlier snapshots, so its pods get that configuration; for the current one, leave out the annotation {CONFIG}"));
    }
    if wanted.is_some()
        && request.hook == Hook::Workload
        && request.object.label(PLAN).is_none()
        && request.old.label(PLAN).is_some()
    {
        case.warnings.push("Without a plan the configuration is not gated, so every pod is replaced and reads its ConfigMaps and Secrets as they are now".into());
    }
    Ok(())
}

/// If the change drops a ConfigMap or a Secret, a resourceVersion at which that can still be read after it has been pruned.
pub(super) fn version_before_pruning(case: &Case<'_>) -> Result<Option<String>, Halt> {
    let (old, new) = (&case.request.old["spec"]["template"], &case.object["spec"]["template"]);
    let Some(source) = left_behind(old, new).pop() else { return Ok(None) };
    // The two kinds share their versions, and this way no Secret is read.
    Ok(case.answer(Question::Version { kind: Kind::ConfigMap, name: source.name })?.as_str().map(str::to_owned))
}
