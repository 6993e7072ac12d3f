//! The ways past the gate. Each needs the verb `bypass`, and leaves a record.

use super::{Case, Halt, Hook, Question};
use crate::model::{
    decision::Refusal,
    hold::Exemption,
    json::{Json, one_line},
    kind::Kind,
    marks::{BYPASS, PLAN},
};

pub(super) struct Used {
    pub record: Exemption,
    /// Whether it also ships the stored template.
    pub ships: bool,
}

/// The bypass annotation, if this request sets or changes it.
pub(super) fn new_bypass_reason<'a>(case: &Case<'a>) -> Option<&'a str> {
    let request = case.request;
    request.object.annotation(BYPASS).filter(|reason| request.old.annotation(BYPASS) != Some(reason))
}

pub(super) fn find(case: &Case<'_>, gated: bool) -> Result<Option<Used>, Halt> {
    let request = case.request;
    let bypass = new_bypass_reason(case).filter(|_| gated && !request.old.is_null());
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
    if old == new || request.hook == Hook::Workload {
        return Ok(label_change(old, new));
    }
    let namespace = case.answer(Question::Read { kind: Kind::Namespace, name: request.namespace.to_owned() })?;
    let inherited = namespace.label(PLAN);
    Ok(match (old, inherited, new) {
        (None, Some(inherited), Some(new)) if inherited != new => {
            Some(format!("overriding the Namespace's plan {inherited} with {new}"))
        }
        _ => label_change(old.or(inherited), new.or(inherited)),
    })
}

pub(super) fn label_change(old: Option<&str>, new: Option<&str>) -> Option<String> {
    match (old?, new) {
        (old, None) => Some(format!("removing the label {PLAN}={old}")),
        (old, Some(new)) => (old != new).then(|| format!("changing the label {PLAN} from {old} to {new}")),
    }
}
