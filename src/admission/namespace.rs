//! Guards the labels by which a Namespace gates its workloads.

use super::{Case, Halt, exemption};
use crate::model::{
    json::{Json, one_line, to_text},
    marks::{PLAN, PLAN_CHANGE},
    workload_kind::STATEFUL_SETS,
};

pub(super) fn review(case: &mut Case<'_>) -> Result<(), Halt> {
    let (old, new) = (case.request.old, case.request.object);
    if let Some(value) = new.label(STATEFUL_SETS).filter(|value| !["true", "false"].contains(value)) {
        let value = one_line(value, 63);
        case.warnings.push(format!("{STATEFUL_SETS}={value} gates no StatefulSet; the value must be true"));
    }
    let opts_out = old.label(STATEFUL_SETS) == Some("true") && new.label(STATEFUL_SETS) != Some("true");
    let opting_out =
        (opts_out && old.label(PLAN).is_some()).then(|| format!("removing the label {STATEFUL_SETS}=true"));
    let Some(deed) = exemption::label_change(old.label(PLAN), new.label(PLAN)).or(opting_out) else {
        case.object.set_annotation(PLAN_CHANGE, old.annotation(PLAN_CHANGE));
        return Ok(());
    };
    case.require("bypass", None, &deed)?;
    let record = to_text(&exemption::record(case, &format!("{deed} on the Namespace")));
    case.object.set_annotation(PLAN_CHANGE, Some(&record));
    if new.label(PLAN).is_none() || opts_out {
        case.warnings.push("Rollgate now ships every change that this Namespace's label was holding".into());
    }
    Ok(())
}
