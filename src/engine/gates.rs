//! Gates: waiting for approvals, counting them, and timing out.

use super::{Flow, Stop, alerts, hooks, run::Run};
use crate::model::{
    decision::Action,
    hook::HookType,
    json::one_line,
    plan::Gate,
    revision::Revision,
    status::{Phase, ReachedGate, RevisionStatus},
};

/// The gate that the revision has reached, its rules, and who has approved so far.
fn tally<'a>(revision: &'a Revision, status: &RevisionStatus) -> Option<(ReachedGate, Gate, Vec<&'a str>)> {
    let gate = status.gate.clone()?;
    let rules = status.gate_rules(gate.action)?.clone();
    let approvers = revision.approvers(&rules, gate.action, gate.first_decision);
    Some((gate, rules, approvers))
}

fn is_short(rules: &Gate, approvers: &[&str]) -> bool {
    approvers.len() < rules.needed() as usize
}

/// The approval that is still missing.
pub(super) fn awaited(revision: &Revision, status: &RevisionStatus) -> Option<Action> {
    tally(revision, status).filter(|(_, rules, approvers)| is_short(rules, approvers)).map(|(gate, ..)| gate.action)
}

pub(super) fn pass(run: &mut Run<'_, '_>, action: Action) -> Flow {
    if run.is_paused() {
        return Err(Stop::Wait);
    }
    let name = match (action, run.status.step) {
        (Action::ConfirmStep, _) if run.status.gate_rules(action).is_none() => "confirm-traffic-increase".to_owned(),
        (Action::ConfirmStep, Some(step)) => format!("{action} at step {step}"),
        _ => action.to_string(),
    };
    let step = run.status.step.unwrap_or(0);
    let kind = match action {
        Action::ConfirmRollout => Some(HookType::ConfirmRollout),
        Action::ConfirmPromotion => Some(HookType::ConfirmPromotion),
        _ => (run.plan.weight_at(step + 1) > run.plan.weight_at(step)).then_some(HookType::ConfirmTrafficIncrease),
    };
    let mut objection = kind.and_then(|kind| hooks::objection(run, kind));
    if action == Action::ConfirmPromotion {
        objection = objection.or_else(|| hooks::unheard_rollback(run));
    }
    let is_reached = run.status.gate.as_ref().is_some_and(|gate| gate.action == action);
    if !is_reached && (run.status.gate_rules(action).is_some() || objection.is_some()) {
        let first_decision = u32::try_from(run.revision.spec.decisions.len()).unwrap_or(u32::MAX);
        run.status.gate = Some(ReachedGate { action, since: run.pass.now, first_decision });
        run.note("Waiting", format!("Waiting for {name}"));
        if let Some(rules) = run.status.gate_rules(action) {
            alerts::of_gate(run, action, waiting(&name, rules, &[]));
        }
        check_timeout(run)?;
    }
    let tally = tally(run.revision, &run.status).filter(|(gate, ..)| gate.action == action);
    let shortfall = tally.as_ref().filter(|(_, rules, approvers)| is_short(rules, approvers));
    if let Some(message) = shortfall.map(|(_, rules, approvers)| waiting(&name, rules, approvers)).or(objection) {
        return run.rest(message);
    }
    if run.status.gate.take_if(|gate| gate.action == action).is_some() {
        let who = tally.map_or("its hooks".to_owned(), |(.., approvers)| one_line(&approvers.join(", "), 400));
        run.note("Approved", format!("{name} approved by {who}"));
    }
    Ok(())
}

fn waiting(name: &str, rules: &Gate, approvers: &[&str]) -> String {
    let who = if approvers.is_empty() { String::new() } else { format!(" ({})", one_line(&approvers.join(", "), 300)) };
    let count = (rules.needed() > 1).then(|| format!(": {} of {} approvals{who}", approvers.len(), rules.needed()));
    let groups = (!rules.groups.is_empty())
        .then(|| format!("; approvers must be in {}", one_line(&rules.groups.join(" or "), 200)));
    format!("Waiting for {name}{}{}", count.unwrap_or_default(), groups.unwrap_or_default())
}

pub(super) fn check_timeout(run: &mut Run<'_, '_>) -> Flow {
    let open = tally(run.revision, &run.status).filter(|(_, rules, approvers)| is_short(rules, approvers));
    let Some((gate, Gate { timeout: Some(timeout), .. }, _)) = open else { return Ok(()) };
    if run.pass.is_due(timeout.after(gate.since)) {
        return run.end(Phase::Failed, "GateTimedOut", format!("{} was not approved within {timeout}", gate.action));
    }
    Ok(())
}
