//! A plan's gates and steps in their order, and how far a revision has come through them.

use serde::Serialize;

use crate::model::{
    after::After,
    decision::Action,
    plan::{Gate, Plan},
    revision::Revision,
    selector::Selector,
    span::Span,
    status::{DelayReason, Phase, RevisionStatus},
    step::Step,
};

/// They apply at every gate, and are shown before the first.
const BLOCKERS: (u32, u8) = (0, 0);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Done,
    Current,
    /// The revision ended here without being promoted.
    Stopped,
    Ahead,
    Skipped,
}

#[derive(Clone, Debug, Serialize)]
pub struct Stage {
    pub name: String,
    pub detail: String,
    /// The least time that it takes, apart from starting pods and waiting for people.
    pub takes: Span,
    pub state: State,
    /// The step, and 0 for that step itself, 1 for its gate, 2 for the last gate, 3 for the promotion and 4 for the bake.
    #[serde(skip)]
    place: (u32, u8),
}

pub fn of_plan(plan: &Plan, replicas: Option<u32>) -> Vec<Stage> {
    let stage = |name: String, detail, takes, place| Stage { name, detail, takes, state: State::Ahead, place };
    let gate = |action: Action, gate: Option<&Gate>, place| {
        gate.map(|it| stage(action.to_string(), rules(it), Span::ZERO, place))
    };
    let mut stages =
        Vec::from_iter(blockers(plan).map(|detail| stage("blockers".into(), detail, Span::ZERO, BLOCKERS)));
    stages.extend(gate(Action::ConfirmRollout, plan.rollout_gate(), (0, 1)));
    for (number, step) in (1..).zip(&plan.steps) {
        let measuring = plan.checks_at(number).filter(|check| check.decides() && check.job.is_none()).map(|check| {
            let all = plan.interval(check).duration().saturating_mul(check.count.unwrap_or(1));
            Span::millis(
                u64::try_from((all + check.initial_delay.unwrap_or_default().duration()).as_millis())
                    .unwrap_or(u64::MAX),
            )
        });
        let takes = measuring.chain(step.duration).max().unwrap_or_default();
        stages.push(stage(format!("step {number}"), aim(plan, number, replicas), takes, (number, 0)));
        stages.extend(gate(Action::ConfirmStep, step.gate.as_ref(), (number, 1)));
    }
    stages.extend(gate(Action::ConfirmPromotion, plan.promotion_gate(), (plan.last_step(), 2)));
    let late: Vec<&str> = plan.checks().iter().filter(|_| plan.steps.is_empty()).map(|it| it.name.as_str()).collect();
    let then = if late.is_empty() { String::new() } else { format!(", then checks {}", late.join(" and ")) };
    stages.push(stage(
        "promotion".into(),
        format!("the new template replaces the stable pods{then}"),
        Span::ZERO,
        (plan.last_step(), 3),
    ));
    if let Some(bake) = &plan.bake {
        let checks: Vec<&str> = plan.baked_checks().map(|check| check.name.as_str()).collect();
        let judges = if checks.is_empty() { String::new() } else { format!(", checks {}", checks.join(" and ")) };
        stages.push(stage(
            "bake".into(),
            format!("for {}{judges}", bake.duration),
            bake.duration,
            (plan.last_step(), 4),
        ));
    }
    stages
}

fn blockers(plan: &Plan) -> Option<String> {
    let names: Vec<&str> = plan.blockers.iter().map(|blocker| blocker.name.as_str()).collect();
    (!names.is_empty())
        .then(|| format!("{} can hold up the start, each next step and the promotion", names.join(" or ")))
}

fn precondition(after: &After) -> String {
    let change = if after.is_by_release() { "release has" } else { "images have" };
    let soak = after.soak.map(|soak| format!(" and stayed for {soak}")).unwrap_or_default();
    format!("once the same {change} succeeded in {}{soak}", after.place())
}

fn aim(plan: &Plan, number: u32, replicas: Option<u32>) -> String {
    let (step, state, weight) = (plan.step(number), plan.state_at(number), plan.weight_at(number));
    let pods = match replicas {
        Some(replicas) => Some(size(plan, number, replicas)),
        None => step.and_then(|step| step.replicas).map(|amount| format!("replicas {amount}")),
    };
    let checks: Vec<&str> = plan.checks_at(number).map(|check| check.name.as_str()).collect();
    let parts = [
        (!plan.counts_pods_at(number)).then(|| format!("weight {weight}")),
        state.filter(|it| !it.matches.is_empty()).map(|_| "matching requests".to_owned()),
        state.filter(|it| !it.mirror.is_empty()).map(|_| "mirrored requests".to_owned()),
        pods,
        state.filter(|it| it.baseline).map(|_| "a baseline".to_owned()),
        step.and_then(|step| step.duration).map(|duration| format!("for {duration}")),
        (!checks.is_empty()).then(|| format!("checks {}", checks.join(" and "))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// Only the cluster knows how many nodes a selector matches, so a step that has one cannot be counted in pods.
fn size(plan: &Plan, number: u32, replicas: u32) -> String {
    if !plan.steps.iter().take(number as usize).any(Step::selects_nodes) {
        return format!("{} of {replicas} pods", plan.size_at(number, replicas));
    }
    let step = plan.step(number);
    match (step.and_then(Step::amount), step.filter(|it| it.selects_nodes()).and_then(|it| it.nodes.as_ref())) {
        (None, _) => "the same nodes".into(),
        (Some(amount), Some(rule)) => format!("{amount} of the nodes with {}", Selector::of(rule.selector.clone())),
        // The nodes of earlier steps stay in the canary.
        (Some(amount), None) => format!("at least {} of {replicas} pods", amount.of(replicas)),
    }
}

fn rules(gate: &Gate) -> String {
    let parts = [
        (gate.needed() > 0).then(|| format!("{} approval{}", gate.needed(), if gate.needed() == 1 { "" } else { "s" })),
        (!gate.groups.is_empty()).then(|| format!("from {}", gate.groups.join(" or "))),
        (!gate.allows_self_approval()).then(|| "not from the author".to_owned()),
        gate.timeout.map(|timeout| format!("within {timeout}")),
        (!gate.windows.is_empty()).then(|| "in a window".to_owned()),
    ];
    parts.into_iter().flatten().chain(gate.after.iter().map(precondition)).collect::<Vec<_>>().join(", ")
}

pub fn of_revision(status: &RevisionStatus) -> Vec<Stage> {
    let Some(copy) = &status.plan else { return Vec::new() };
    let has = |reason: &str| status.timeline.iter().any(|entry| entry.reason == reason);
    // Its end clears the gate, and then only the timeline tells that it was at one.
    let last = status.timeline.iter().rfind(|entry| ["Waiting", "Approved", "StepStarted"].contains(&&*entry.reason));
    let waited = last
        .filter(|it| it.reason == "Waiting")
        .and_then(|it| Action::APPROVALS.into_iter().find(|gate| it.message.contains(&gate.to_string())));
    let step = status.step.unwrap_or(0);
    let left_at = match status.gate.as_ref().map(|gate| gate.action).or(waited) {
        Some(Action::ConfirmPromotion) => (step, 2),
        Some(_) => (step, 1),
        None => (step, u8::from(step == 0)),
    };
    let is_promoting = status.phase == Phase::Promoting || status.bypass.is_some() || has("Promoting");
    let here = if is_promoting { (copy.spec.last_step(), 3 + u8::from(status.bake.is_some())) } else { left_at };
    let mut stages = of_plan(&copy.spec, None);
    for stage in &mut stages {
        stage.state = match stage.place.cmp(&here) {
            _ if stage.place == BLOCKERS && status.delay.is_some_and(|it| it.reason == DelayReason::Blocker) => {
                State::Current
            }
            _ if stage.place.1 == 4 && status.bypass.is_some() => State::Skipped,
            std::cmp::Ordering::Less if status.bypass.is_some() && status.bake.is_none() && stage.place >= left_at => {
                State::Skipped
            }
            std::cmp::Ordering::Less => State::Done,
            std::cmp::Ordering::Greater => State::Ahead,
            // A newer template has cut the bake short.
            _ if stage.place.1 == 4 && status.outcome.as_ref().is_some_and(|it| it.phase != Phase::Succeeded) => {
                State::Stopped
            }
            _ if status.has_shipped() => State::Done,
            _ if status.outcome.is_some() => State::Stopped,
            _ => State::Current,
        };
    }
    stages
}

/// A revision's stages, and for a workload that rolls out node by node, how each step chooses its nodes.
pub(crate) fn with_nodes(revision: &Revision) -> Vec<Stage> {
    let mut stages = of_revision(&revision.status);
    let plan = revision.status.plan.as_ref().filter(|_| revision.spec.workload.handle().facts().chooses_nodes);
    for stage in stages.iter_mut().filter(|stage| stage.place.1 == 0) {
        let Some(rule) = plan.and_then(|plan| plan.spec.step(stage.place.0)?.nodes.as_ref()) else { continue };
        let parts = [
            Some(std::mem::take(&mut stage.detail)).filter(|detail| !detail.is_empty()),
            (!rule.selector.is_empty()).then(|| format!("on nodes with {}", Selector::of(rule.selector.clone()))),
            rule.spread_over.as_ref().map(|label| format!("spread over {label}")),
        ];
        stage.detail = parts.into_iter().flatten().collect::<Vec<_>>().join(", ");
    }
    stages
}
