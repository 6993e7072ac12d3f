//! What stands between a revision and its next stage, besides approvals: a deadline, and hooks.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::model::{
    decision::Action,
    hook::{Hook, HookType},
    json::Json,
    revision::Revision,
    status::RevisionStatus,
};

/// When the gate's timeout rolls it back. A pause stops that clock.
pub(super) fn deadline(revision: &Revision) -> Option<Timestamp> {
    let status = &revision.status;
    let open =
        revision.approvals(status).filter(|it| it.is_short() && status.outcome.is_none() && !status.holds("Paused"))?;
    Some(open.rules.timeout?.after(open.gate.since))
}

/// The type of the hooks that must agree at the gate which it has reached.
fn asked(status: &RevisionStatus) -> Option<HookType> {
    let (plan, step) = (&status.plan.as_ref()?.spec, status.step.unwrap_or(0));
    match status.gate.as_ref().filter(|_| status.outcome.is_none())?.action {
        Action::ConfirmRollout => Some(HookType::ConfirmRollout),
        Action::ConfirmPromotion => Some(HookType::ConfirmPromotion),
        _ => {
            (plan.weight_at(step.saturating_add(1)) > plan.weight_at(step)).then_some(HookType::ConfirmTrafficIncrease)
        }
    }
}

/// `stored` is the status as the cluster has it.
pub(super) fn hooks(status: &RevisionStatus, stored: &Value) -> Vec<Value> {
    let shown = |hook: &Hook| {
        let answer = stored["hooks"].items().iter().find(|it| it["name"] == *hook.name).unwrap_or(&Value::Null);
        json!({
            "name": hook.name, "type": hook.kind.unwrap_or(HookType::Rollout), "agreed": answer["agreed"], "message": answer["message"],
            "url": answer["url"], "isRunning": (["Issued", "Delivered"].contains(&answer["callback"]["stage"].text()) && status.outcome.is_none()),
            "holds": asked(status).is_some_and(|kind| hook.is(kind)) && answer["agreed"] != true,
        })
    };
    status.plan.iter().flat_map(|plan| &plan.spec.hooks).filter(|hook| !hook.is(HookType::Event)).map(shown).collect()
}
