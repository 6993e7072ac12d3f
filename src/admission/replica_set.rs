//! Keeps a ReplicaSet at the size that the worker intends, whatever the Deployment controller asks for.

use super::{Case, Halt};
use crate::model::{
    decision::Refusal,
    handle::Handle,
    hash::template_hash,
    hold::Hold,
    json::Json,
    marks::{HOLD, MANAGED, SIZE, Size, WORKLOAD},
    newer,
};

pub(super) fn review(case: &mut Case<'_>) -> Result<(), Halt> {
    let request = case.request;
    case.keep_trusted_marks();
    // The controller copies a Deployment's annotations here, and `kubectl rollout undo` would copy them back.
    case.object.set_annotation(HOLD, None);
    let (old, new) = (&request.old["spec"]["template"], &request.object["spec"]["template"]);
    if request.old.annotation(SIZE).is_some() && old != new && template_hash(old) != template_hash(new) {
        let remedy = "Rollgate manages this ReplicaSet during a rollout; change the Deployment's template instead";
        return Err(Refusal::Forbidden(remedy.into()).into());
    }
    if let Some(size) = case.object.mark(SIZE).or_else(|| keep_empty(case)) {
        let asked = match size.or_more {
            // Paused, the controller would grow it beyond the surge.
            true if is_still_held(case) => request.old["spec"]["replicas"].count(),
            true => case.object["spec"]["replicas"].count(),
            false => 0,
        };
        case.object.put(&["spec", "replicas"], size.replicas.max(asked));
        case.object.set_label(MANAGED, Some("true"));
        case.object.set_label(WORKLOAD, Some(&Handle::from(size.workload.as_str()).id()));
        let text = newer::mark_text(case.object.annotation(SIZE), &size);
        case.object.set_annotation(SIZE, Some(&text));
        // Without the copy, the controller would send it again twice in every sync. It goes with the intent.
        case.object.set_annotation(HOLD, request.object.annotation(HOLD));
    }
    Ok(())
}

/// Whether this is the ReplicaSet of a template that its controller knows as held.
fn is_still_held(case: &Case<'_>) -> bool {
    let object = case.request.object;
    let hold = object.mark::<Hold>(HOLD).filter(|hold| !hold.is_handed_over() && hold.pending != hold.stable);
    hold.is_some_and(|hold| hold.pending == template_hash(&object["spec"]["template"]))
}

/// A paused Deployment that scales up from zero would start a retained ReplicaSet of the unapproved template.
fn keep_empty(case: &Case<'_>) -> Option<Size> {
    let request = case.request;
    let owner =
        request.old["metadata"]["ownerReferences"].items().iter().find(|owner| owner["kind"] == "Deployment")?;
    (!request.own && request.old["spec"]["replicas"] == 0 && is_still_held(case)).then(|| Size {
        workload: owner["name"].text().to_owned(),
        replicas: 0,
        or_more: false,
    })
}
