//! Keeps an HTTPRoute's backends split as the worker intends.

use super::{Case, Halt, ownership};
use crate::{
    model::{
        decision::Refusal,
        json::{Json, to_text},
        marks::{self, MANAGED, ORIGINAL},
    },
    traffic::http_route::{EditedBackends, Original, render, restore},
};

pub(super) fn review(case: &mut Case<'_>) -> Result<(), Halt> {
    let request = case.request;
    let (stored_rules, namespace) = (request.old["spec"]["rules"].items(), request.namespace);
    let rules = restore(request.object["spec"]["rules"].items(), &[request.old, request.object], namespace).map_err(
        |EditedBackends(index)| {
            Refusal::WrongMoment(format!(
                "Rollgate manages the backends of rules[{index}] during a rollout; apply the rule as you wrote it, without the canary, and Rollgate will split it"
            ))
        },
    )?;
    case.keep_trusted_marks();
    let splits = marks::splits(&case.object);
    let stored: Option<Original> = request.old.mark(ORIGINAL);
    let changed = stored.as_ref().map_or(stored_rules, |original| &original.rules) != rules;
    let rendered = render(&rules, &splits, namespace);
    ownership::update(case, "rules", marks::OWNERS, rendered != rules, changed);
    let generation = match stored {
        Some(original) if splits == marks::splits(request.old) => original.generation,
        _ => request.old["metadata"]["generation"].count().saturating_add((rendered != stored_rules).into()),
    };
    let original = (!splits.is_empty()).then(|| to_text(&Original { rules, generation }));
    case.object.set_label(MANAGED, original.as_ref().map(|_| "true"));
    case.object.set_annotation(ORIGINAL, original.as_deref());
    if !rendered.is_empty() {
        case.object.put(&["spec", "rules"], rendered);
    }
    Ok(())
}
