//! What admission does differently for each kind of workload.

use serde_json::Value;

use crate::{
    admission::{Case, Halt},
    model::{decision::Refusal, hold::Hold},
};

pub(in crate::admission) trait Handler {
    /// Keeps the controller from rolling out the stored template, until the workload is handed over to it.
    fn apply_effect(&self, object: &mut Value, hold: &mut Hold);

    /// Gives the field that `apply_effect` changes back the value that its owner wants.
    fn undo_effect(&self, case: &mut Case<'_>, hold: &Hold);

    /// Refuses an update that the rollout under the `stored` hold could not follow.
    fn check_moment(&self, _case: &Case<'_>, _stored: &Hold, _has_new_template: bool) -> Result<(), Refusal> {
        Ok(())
    }

    /// Refuses a new template that would take effect in spite of its hold.
    fn check_template(&self, _case: &Case<'_>, _hold: &Hold) -> Result<(), Refusal> {
        Ok(())
    }

    /// What else the author of a change that is held should know.
    fn caveats(&self, _hold: &Hold) -> Vec<&'static str> {
        Vec::new()
    }

    /// Reviews a write of the workload's status.
    fn review_status(&self, _case: &mut Case<'_>) {}

    /// Reviews a new pod whose controller is the workload itself, which the reference `owner` names.
    fn review_pod(&self, _case: &mut Case<'_>, _owner: &Value) -> Result<(), Halt> {
        Ok(())
    }
}
