//! The steps, the promotion and the way back of a workload that replaces its pods in place.

use jiff::Timestamp;

use super::{contract::Pods, holds};
use crate::engine::evidence::hooks;
use crate::engine::pass::{Flow, Pass, Stop};
use crate::engine::record::Run;
use crate::engine::steering::{CaughtUp, intents, services, weights};
use crate::model::{Hold, HookType, Outcome, Span, share};
use crate::workloads::{ReplicaSet, Workload};

/// A pod that comes back wrong each time must not cause a tight loop of deletions.
pub(super) const LEAST_AGE: Span = Span::seconds(2);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    /// Only pods that should not run are replaced, by stable ones.
    Back,
    Forward(CaughtUp),
}

pub(super) struct Standing {
    /// Pods that are still to be replaced.
    pub wrong: u32,
    /// Places whose pod is on its way.
    pub changing: u32,
    /// Places that stay unavailable, beyond those that are excused.
    pub lost: u32,
    /// Why that is, or why pods are missing, as the end of a sentence.
    pub obstacle: String,
}

/// A place is a node or an ordinal. It has one pod at a time.
pub(super) trait Places: Pods {
    /// Settles which places the step's canary has, and returns whether it has any.
    fn choose(&self, run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold) -> Flow<bool>;

    /// Whether a pod is left outside the canary's places. `None` until those are chosen.
    fn leaves_a_pod(&self, run: &mut Run<'_, '_>, workload: &Workload) -> Flow<Option<bool>>;

    /// Replaces the next pod that runs another template than its place should.
    fn converge(&self, pass: &mut Pass<'_>, workload: &Workload, hold: &Hold, direction: Direction) -> Flow<Standing>;

    /// Why a promotion can end with some pods left out, as the end of a sentence.
    fn why_some_stay(&self) -> &'static str;

    /// Follows "2 of 3" in a message.
    fn restored(&self) -> &'static str;
}

/// Makes the step's pods and weight real, and keeps them so.
pub(super) fn keep_step(places: &impl Places, run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold) -> Flow {
    let step = run.step();
    let is_reached = run.status.clock.step_reached_at.is_some();
    if run.seen.pinned_services().next().is_some() || run.canary().is_some() {
        // Whatever the step waits for, the pin must follow stable, whose hash changes if its ControllerRevision is pruned.
        separate(places, run, workload)?;
    }
    if run.is_paused() && !is_reached {
        return Ok(());
    }
    let Some(canary) = run.candidate().filter(|_| workload.observed) else {
        return run.wait_for(0, awaiting_controller(workload));
    };
    if workload.replicas == 0 {
        return run.rest(format!("Step {step} waits, because {}", places.why_empty()));
    }
    separate(places, run, workload)?;
    if run.plan.weight_at(step) > run.plan.weight_at(step - 1) && !is_reached {
        hooks::await_agreement(run, HookType::ConfirmTrafficIncrease)?;
    }
    if !places.choose(run, workload, hold)? {
        return Ok(());
    }
    let is_short = canary.available < canary.size;
    run.status.edit().clock.track_shortage(is_short, run.pass.now);
    let (weight, bearable) = (run.seen.weight()?, run.canary().map_or(0, |set| bearable(run, workload, set)));
    let is_tested = weight > 0 || !run.plan.hooks.iter().any(|hook| hook.is(HookType::PreRollout));
    if is_short && is_tested && bearable > weight {
        // Stable shrinks with each batch, so its requests must move with its pods.
        weights::raise_to(run, canary, bearable)?;
    }
    let caught_up = match () {
        () if run.is_paused() => None,
        () if is_short => Some(CaughtUp::wait(run)?),
        () => CaughtUp::check(run)?,
    };
    let direction = caught_up.map_or(Direction::Back, Direction::Forward);
    let standing = places.converge(run.pass, workload, hold, direction)?;
    if is_short {
        let progress = format!(
            "Step {step}: {} of {} canary pods are available{}",
            canary.available, canary.size, standing.obstacle
        );
        return run.wait_for_pods(canary, canary.available, &progress);
    }
    if !is_reached {
        hooks::await_agreement(run, HookType::PreRollout)?;
    }
    weights::raise_to(run, canary, run.plan.weight_at(step))
}

/// Where pods belong follows from the stored phase and pause, so a change must be stored before they are counted.
fn await_commit(run: &Run<'_, '_>) -> Flow {
    if (run.status.phase, run.status.clock.paused_at)
        == (run.revision.status.phase, run.revision.status.clock.paused_at)
    {
        Ok(())
    } else {
        Err(Stop::Wait)
    }
}

pub(super) fn promote(places: &impl Places, run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold) -> Flow<String> {
    await_commit(run)?;
    if run.is_paused() {
        places.converge(run.pass, workload, hold, Direction::Back)?;
        return run.candidate().map_or(Err(Stop::Wait), |candidate| run.wait_for_pods(candidate, 0, ""));
    }
    let caught_up = CaughtUp::wait(run)?;
    intents::ensure_unpinned(run.seen)?;
    services::await_pin(run, 0)?;
    let Some(candidate) = run.candidate().filter(|_| workload.observed) else {
        return run.wait_for(0, awaiting_controller(workload));
    };
    // The worker goes on by itself, because the controller would wait for ever for one dead node.
    let standing = places.converge(run.pass, workload, hold, Direction::Forward(caught_up))?;
    if !hold.owner_on_delete && standing.wrong + standing.changing + standing.lost > 0 {
        let progress = format!(
            "{} of {} pods are updated and available{}",
            candidate.available, workload.replicas, standing.obstacle
        );
        return run.wait_for_pods(candidate, candidate.available, &progress);
    }
    Ok(match candidate.available {
        updated if updated >= workload.replicas => "Every pod runs the new template".to_owned(),
        updated if hold.owner_on_delete => format!(
            "{updated} of {} pods run the new template, and the rest will once they are deleted",
            workload.replicas
        ),
        updated => format!("{updated} of {} pods run the new template, {}", workload.replicas, places.why_some_stay()),
    })
}

/// Marks a rejection, and keeps the Service on the stable pods if any serves.
pub(super) fn retreat(
    places: &impl Places,
    run: &mut Run<'_, '_>,
    workload: &Workload,
    hold: &Hold,
    outcome: &Outcome,
) -> Flow {
    holds::reject(run, workload, hold, outcome, false)?;
    if !workload.observed {
        return run.wait_for(0, outcome.message.clone());
    }
    places.guard(run.pass, workload, hold)?;
    // The last stable pod may have gone with its node.
    let is_gone = services::unpin_unless_stable(run)?.is_some_and(|(_, stable)| stable.available == 0);
    if is_gone { intents::ensure_unpinned(run.seen) } else { Ok(()) }
}

/// Gives every changed place a stable pod again.
pub(super) fn restore(
    places: &impl Places,
    run: &mut Run<'_, '_>,
    workload: &Workload,
    hold: &Hold,
    outcome: &Outcome,
) -> Flow {
    await_commit(run)?;
    let standing = places.converge(run.pass, workload, hold, Direction::Back)?;
    let is_overtaken = ![&run.revision.spec.hash, &hold.stable].contains(&&workload.hash);
    let stable = run.seen.stable();
    // A broken stable version must not block the change that would fix it.
    let is_hopeless = is_overtaken && (standing.lost > 0 || !standing.obstacle.is_empty() || stable.is_none());
    let left = standing.wrong + if is_overtaken || stable.is_none() { 0 } else { standing.changing };
    let restored = stable.map_or(0, |set| set.available);
    if left == 0 || is_hopeless || run.has_waited(restored, run.plan.deadline()) {
        const UNFINISHED: &str = ". Not every new pod could be replaced";
        if let Some(message) = run.status.outcome_message().filter(|it| standing.wrong > 0 && !it.contains(UNFINISHED))
        {
            *message += &format!("{UNFINISHED}: {} are left{}", standing.wrong, standing.obstacle);
        }
        return Ok(());
    }
    *run.status.edit().message =
        format!("{}. {restored} of {} {}{}", outcome.message, workload.replicas, places.restored(), standing.obstacle);
    Err(Stop::Wait)
}

pub(super) fn bearable(run: &Run<'_, '_>, workload: &Workload, canary: &ReplicaSet) -> u32 {
    // Its canary can be smaller than the plan says, and stable is short by design.
    share::bearable(&run.plan, run.step(), workload.replicas, canary.available, workload.replicas, canary.size)
}

/// Places can go until the canary has all the rest. The Service must then select its pods, until a stable one is ready again.
fn separate(places: &impl Places, run: &mut Run<'_, '_>, workload: &Workload) -> Flow {
    let leaves_a_pod = places.leaves_a_pod(run, workload)?;
    services::separate(run, |stable, service| {
        leaves_a_pod.is_none_or(|it| it && (service.pin.is_some() || stable.available > 0))
    })
}

fn awaiting_controller(workload: &Workload) -> String {
    format!("Waiting for the {} controller", workload.handle.kind.name())
}

/// Why the controller has failed to create a pod since the hold began.
pub(super) fn creation_refusal<'a>(pass: &mut Pass<'a>, workload: &Workload, hold: &Hold) -> Flow<Option<&'a String>> {
    // An Event's time has whole seconds only.
    let is_recent = |(at, _): &&(Timestamp, String)| Span::seconds(1).after(*at) > hold.requested_at;
    Ok(pass.creation_refusal(workload)?.filter(is_recent).map(|(_, refusal)| refusal))
}
