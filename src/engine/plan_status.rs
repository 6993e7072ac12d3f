//! The status of a plan.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::model::{json::Json, plan::PlanStatus, status::Condition, validate::read_plan};

/// The status to write, unless the plan has it already.
pub fn wanted(plan: &Value, may_copy_config: bool, now: Timestamp) -> Option<PlanStatus> {
    let stored = PlanStatus::deserialize(&plan["status"]).unwrap_or_default();
    let (valid, reason, message) = match read_plan(&plan["spec"]) {
        Ok(plan) if plan.gate_config && !may_copy_config => (
            true,
            "ConfigNotGated",
            format!("gateConfig is off until the chart's configMaps.namespaces has this namespace; {}", plan.outline()),
        ),
        Ok(plan) => (true, "Accepted", plan.outline()),
        Err(faults) => (false, "Invalid", faults.to_string()),
    };
    let conditions = vec![Condition::new("Valid", valid, reason, &message, &stored.conditions, now)];
    let status = PlanStatus { observed_generation: plan["metadata"]["generation"].count(), conditions };
    (status != stored).then_some(status)
}
