//! The ways past the gate. Each needs the verb `bypass`, and leaves a record.

use serde::Deserialize;
use serde_json::Value;

use super::{Case, Halt, Hook, Question};
use crate::model::{
    decision::Refusal,
    handle::Handle,
    hash::template_hash,
    hold::Exemption,
    json::{Json, one_line},
    kind::Kind,
    marks::{self, BYPASS, PLAN},
    meta::Meta,
    selector::Selector,
};

pub(super) struct Used {
    pub record: Exemption,
    /// Whether it also ships the stored template.
    pub ships: bool,
}

/// The bypass annotation, if this request sets or changes it, and does not just bring back an earlier one.
pub(super) fn new_bypass_reason<'a>(case: &Case<'a>) -> Result<Option<&'a str>, Halt> {
    let request = case.request;
    match request.object.annotation(BYPASS).filter(|reason| request.old.annotation(BYPASS) != Some(reason)) {
        Some(reason) if !is_from_history(case, reason)? => Ok(Some(reason)),
        _ => Ok(None),
    }
}

/// The controller copies a Deployment's annotations to its ReplicaSet, and `kubectl rollout undo` copies them back.
fn is_from_history(case: &Case<'_>, reason: &str) -> Result<bool, Halt> {
    let (old, new) = (case.request.old, case.request.object);
    let hash = |object: &Value| template_hash(&object["spec"]["template"]);
    let facts = Handle::of(new).facts();
    if old.is_null() || !facts.copies_annotations || hash(old) == hash(new) {
        return Ok(false);
    }
    let labels = Selector::deserialize(&old["spec"]["selector"]).unwrap_or_default();
    let sets = case.answer(Question::List { kind: facts.history, labels })?["items"].items();
    let owner = Meta::read(old);
    Ok(sets.iter().any(|set| {
        set.annotation(BYPASS) == Some(reason) && owner.controls(&Meta::read(set)) && hash(set) == hash(new)
    }))
}

pub(super) fn find(case: &Case<'_>, gated: bool) -> Result<Option<Used>, Halt> {
    let request = case.request;
    let bypass = new_bypass_reason(case)?.filter(|_| gated && !request.old.is_null());
    let (deed, reason, ships) = match (bypass, plan_change(case)?) {
        (Some(reason), _) if reason.trim().is_empty() => {
            return Err(
                Refusal::Malformed(format!("{BYPASS} is empty; give the reason for the bypass as its value")).into()
            );
        }
        (Some(reason), _) => (format!("setting {BYPASS}"), reason.to_owned(), true),
        (None, Some(deed)) => {
            let ungates = request.hook == Hook::Workload && request.object.label(PLAN).is_none();
            (deed.clone(), deed, ungates)
        }
        (None, None) => return Ok(None),
    };
    case.require("bypass", None, &deed)?;
    Ok(Some(Used { record: record(case, &reason), ships }))
}

pub(super) fn record(case: &Case<'_>, reason: &str) -> Exemption {
    Exemption { by: case.request.user.username.clone(), at: case.request.now, reason: one_line(reason, 300) }
}

/// How the request changes the plan that applies. Opting in is free.
fn plan_change(case: &Case<'_>) -> Result<Option<String>, Halt> {
    let request = case.request;
    let (old, new) = (request.old.label(PLAN), request.object.label(PLAN));
    let is_namespace_gated = request.hook != Hook::Workload;
    if old == new || !(is_namespace_gated || old.and(new).is_some()) {
        return Ok(label_change(old, new));
    }
    let namespace = case.answer(Question::Read { kind: Kind::Namespace, name: request.namespace.to_owned() })?;
    let (inherited, allowed) = (
        marks::inherited_plan(namespace, Handle::of(request.object).kind),
        Vec::from_iter(marks::allowed_plans(namespace)),
    );
    // Whoever has put a workload on a plan beyond the list has used the verb, and an editor must not undo that.
    let is_free = |plan: Option<&str>| plan.is_some_and(|it| allowed.contains(&it) || inherited == Some(it));
    let deed = match (old, inherited, new) {
        _ if is_free(old.or(inherited)) && is_free(new.or(inherited)) => {
            new.filter(|new| inherited != Some(new)).map_or(Ok(()), |new| require_cluster_plan(case, new))?;
            None
        }
        (None, Some(inherited), Some(new)) => Some(format!("overriding the Namespace's plan {inherited} with {new}")),
        _ => label_change(old.or(inherited), new.or(inherited)),
    };
    let choice = format!(" (beyond the Namespace's allowed plans: {})", one_line(&allowed.join(", "), 200));
    Ok(deed.map(|deed| if allowed.is_empty() { deed } else { deed + &choice }))
}

/// Once it has left the list, a name with no cluster plan would mean a plan of the namespace.
fn require_cluster_plan(case: &Case<'_>, name: &str) -> Result<(), Halt> {
    if case.answer(Question::Read { kind: Kind::ClusterPlan, name: name.to_owned() })?.is_null() {
        let fault =
            format!("the Namespace allows the plan {name}, but no ClusterRolloutPlan has that name; choose another");
        return Err(Refusal::Malformed(fault).into());
    }
    Ok(())
}

pub(super) fn label_change(old: Option<&str>, new: Option<&str>) -> Option<String> {
    match (old?, new) {
        (old, None) => Some(format!("removing the label {PLAN}={old}")),
        (old, Some(new)) => (old != new).then(|| format!("changing the label {PLAN} from {old} to {new}")),
    }
}
