//! Guards the plan label on a Namespace.

use super::{Case, Halt, exemption};
use crate::model::{
    json::{Json, to_text},
    marks::{PLAN, PLAN_CHANGE},
};

pub(super) fn review(case: &mut Case<'_>) -> Result<(), Halt> {
    let request = case.request;
    let Some(deed) = exemption::label_change(request.old.label(PLAN), request.object.label(PLAN)) else {
        case.object.set_annotation(PLAN_CHANGE, request.old.annotation(PLAN_CHANGE));
        return Ok(());
    };
    case.require("bypass", None, &deed)?;
    let record = to_text(&exemption::record(case, &format!("{deed} on the Namespace")));
    case.object.set_annotation(PLAN_CHANGE, Some(&record));
    if request.object.label(PLAN).is_none() {
        case.warnings.push("Rollgate now ships every change that this Namespace's label was holding".into());
    }
    Ok(())
}
