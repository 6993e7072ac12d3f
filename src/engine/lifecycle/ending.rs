//! Clean-up once the outcome is decided. The final phase is written last.

use super::{last_words, warnings};
use crate::engine::evidence::hooks;
use crate::engine::gates::Clearance;
use crate::engine::pass::{Flow, Stop};
use crate::engine::record::{Run, alerts};
use crate::engine::steering::{CaughtUp, budgets, intents, services, splits, weights};
use crate::engine::{pods, pods::holds};
use crate::model::{Note, Outcome, Span, marks::BYPASS};

/// With a `proof`, the revision's template becomes the stable one. Returns the last message.
pub(super) fn clean_up(run: &mut Run<'_, '_>, proof: Option<Clearance>) -> Flow<String> {
    let outcome = run.status.outcome.clone().ok_or(Stop::Wait)?;
    let flow = in_order(run, &outcome, proof);
    let is_held_up = matches!(flow, Err(Stop::Wait)) || run.pass.refusal_in(&flow).is_some();
    if let Some((workload, hold)) = run.held().filter(|_| is_held_up && proof.is_none()) {
        pods::of(&workload.handle).halt(run, workload, hold, &outcome)?;
    }
    flow.map(|()| run.status.outcome.as_ref().map_or(outcome.message, |latest| latest.message.clone()))
}

fn in_order(run: &mut Run<'_, '_>, outcome: &Outcome, proof: Option<Clearance>) -> Flow {
    let (seen, pods) = (run.seen, pods::of(&run.seen.handle));
    let weight = pods.weight_in_retreat(run)?;
    weights::withdraw(run, weight)?;
    if proof.is_none() {
        weights::switch_back(run, run.held().map_or(0, |(workload, _)| workload.availability_floor()).max(1))?;
    }
    // With capacity Replace the retreat removes pods. Otherwise it takes requests off them, which must come first.
    if run.plan.replaces() {
        last_words::keep(run, outcome)?;
    }
    match (run.held(), proof) {
        (Some((workload, hold)), Some(proof)) => pods.accept(run, workload, hold, proof)?,
        (Some((workload, hold)), None) => pods.retreat(run, workload, hold, outcome)?,
        // Nothing holds the stable pods in place any more.
        (None, _) => intents::ensure_unpinned(seen)?,
    }
    if !run.plan.replaces() {
        last_words::keep(run, outcome)?;
    }
    if proof.is_none() && run.canary().is_some_and(|set| set.is_unadopted_canary() && set.size > 0) {
        warnings::of_budgets(run)?;
    }
    if proof.is_none() && run.held().is_some_and(|(_, hold)| hold.rejected.is_some() && !hold.fell_back) {
        warnings::of_outage(run)?;
    }
    let caught_up = drain(run, outcome)?;
    pods.clear(run, outcome, caught_up)?;
    budgets::restore(seen)?;
    intents::ensure_traffic_restored(seen)?;
    if let Some((workload, _)) = run.held().filter(|(workload, hold)| workload.hash == hold.stable) {
        holds::end_if_over(workload)?;
    }
    if seen.held().is_none() {
        seen.owned().try_for_each(pods::ensure_unsized)?;
    }
    hooks::announce_end(run, outcome)?;
    alerts::flush(run, outcome)
}

/// Waits until the routers have taken traffic off the canary, and then for `drain`.
fn drain(run: &mut Run<'_, '_>, outcome: &Outcome) -> Flow<CaughtUp> {
    let seen = run.seen;
    if run.status.clock.drained_at.is_none() {
        let pinned = seen.pinned_services().next().map(|service| service.meta.name.clone());
        let mut lag = splits::lag(run)?;
        if let Some(service) = pinned.as_ref().filter(|_| lag.is_none()) {
            lag = (!services::endpoints_follow_pin(run, service)?).then(|| services::awaiting_endpoints(service));
        }
        match (lag, splits::patience(run)) {
            (Some(lag), None) => {
                let remedy = if run.is_overtaken() {
                    format!(". The annotation {BYPASS} ships the newer template without this wait")
                } else {
                    String::new()
                };
                return run.wait_for(0, format!("{}. {lag}{remedy}", outcome.message));
            }
            (Some(lag), Some(patience)) if !run.has_waited(0, patience) => {
                *run.status.edit().message = format!("{}. {lag}", outcome.message);
                return Err(Stop::Wait);
            }
            (Some(lag), Some(patience)) => run.note(Note::RouterSilent, format!("Going on after {patience}. {lag}")),
            (None, _) => {}
        }
        let had_pods = run.candidate().is_some_and(|set| set.size > 0);
        let had_traffic = seen.splits()?.next().is_some() || (pinned.is_some() && had_pods);
        let drain = if had_traffic { run.plan.drain() } else { Span::ZERO };
        let left_at = run.status.bake.filter(|_| outcome.becomes_stable).and_then(|bake| bake.traffic_left_at);
        let clock = run.status.edit().clock;
        (clock.drained_at, clock.progress) = (Some(drain.after(left_at.unwrap_or(run.pass.now))), None);
        if had_traffic && left_at.is_none() {
            run.note(Note::Draining, format!("The canary's traffic has moved; draining for {drain}"));
        }
    }
    if run.status.clock.drained_at.is_some_and(|at| !run.pass.is_due(at)) {
        return run.rest(format!("{}. Draining for {}", outcome.message, run.plan.drain()));
    }
    CaughtUp::wait(run)
}
