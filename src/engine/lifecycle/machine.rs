//! Every stage of a revision, and every transition.
//!
//! ```text
//!      confirm-rollout           confirm-step         confirm-promotion
//! Held ──────────────▶ Preparing ─▶ Step 1 ─▶ … Step N ────────────────▶ Promoting ─▶ Baking ─▶ Ending ─▶ Ended
//!  │                       │           │          │        or a bypass,      │      if any │       ▲
//!  │                       │           │          │       from any stage     │             │       │
//!  └───────────────────────┴───────────┴──────────┴──────────────────────────┴─────────────┴───────┘
//!                                        any `Cause`
//! ```
//!
//! A stage's function returns `Ok` only when the stage is over. Until then it stops the pass with a read, a write
//! or a wait. One pass can go through several stages, and the journal stores them all before anything is done.

use super::{
    baking, ending, interrupts, preparing, promoting, replan,
    stage::{End, Stage, Transitions},
    steps, warnings,
};
use crate::engine::evidence::hooks;
use crate::engine::gates::{Clearance, confirm, together};
use crate::engine::pass::{Flow, Pass, Stop};
use crate::engine::record::{Run, journal};
use crate::model::{Action, Cause, Note, Revision};
use crate::workloads::Workload;

pub(super) fn advance<'a>(pass: &mut Pass<'a>, revision: &'a Revision) -> Flow {
    let advance = |run: &mut Run<'_, 'a>, pen| {
        let (transitions, mut flow) = (&Transitions::new(pen), Ok(()));
        if run.status.outcome.is_none() {
            flow = go_forward(run, transitions).or_else(|stop| end_on(run, transitions, stop));
            // A refusal that has lasted until the deadline is a cause too.
            flow = run.explain_refusal(flow).or_else(|stop| end_on(run, transitions, stop));
        }
        match Stage::of(run) {
            Stage::Ending(end) if !matches!(flow, Err(Stop::Ask(_))) => {
                let flow = ending::clean_up(run, end.proof());
                let flow = flow.map(|message| transitions.enter(run, Stage::Ended, end.last().1, message));
                run.explain_refusal(flow)
            }
            _ => flow,
        }
    };
    journal::keep(pass, revision, advance, hooks::for_event)
}

fn go_forward(run: &mut Run<'_, '_>, transitions: &Transitions) -> Flow {
    // What can happen in every stage.
    let (workload, hold) = interrupts::check(run)?;
    if let Some(step) = replan::refresh(run, workload)? {
        transitions.renumber(run, step);
    }
    replan::require_followable(run, workload, hold)?;
    if let Some((proof, bypass)) = Clearance::by_bypass(run, hold)?.filter(|_| run.status.bypass.is_none()) {
        transitions.bypass(run, proof, bypass);
    }
    warnings::of_outage(run)?;
    together::follow(run, workload)?;
    hooks::listen_for_rollback(run)?;
    loop {
        let (next, note, message) = match Stage::of(run) {
            Stage::Held => {
                preparing::await_plan(run, workload, hold)?;
                confirm::await_gate(run, Action::ConfirmRollout)?;
                (Stage::Preparing, Note::Started, "The rollout has started".into())
            }
            Stage::Preparing => {
                preparing::advance(run, workload, hold)?;
                after_step(run, workload, 0)?
            }
            Stage::Step(step) => {
                steps::advance(run, workload, hold, step)?;
                after_step(run, workload, step)?
            }
            Stage::Promoting(proof) => {
                let message = promoting::advance(run, workload, hold, proof)?;
                match run.plan.bake.as_ref().filter(|_| run.bakes()) {
                    Some(bake) => {
                        (Stage::Baking(proof), Note::Baking, format!("{message}. Baking for {}", bake.duration))
                    }
                    None => (Stage::Ending(End::Succeeded(proof)), Note::Promoted, message),
                }
            }
            Stage::Baking(proof) => {
                let message = baking::advance(run, workload, hold, proof)?;
                (Stage::Ending(End::Succeeded(proof)), Note::Promoted, message)
            }
            Stage::Ending(_) | Stage::Ended => return Err(Stop::Wait),
        };
        transitions.enter(run, next, note, message);
    }
}

fn after_step(run: &mut Run<'_, '_>, workload: &Workload, step: u32) -> Flow<(Stage, Note, String)> {
    Ok(if step < run.plan.last_step() {
        (Stage::Step(step + 1), Note::StepStarted, steps::describe(run, workload, step + 1))
    } else {
        (Stage::Promoting(Clearance::by_gate(run)?), Note::Promoting, "Replacing the stable pods".into())
    })
}

/// Every way to end before the promotion is complete.
fn end_on(run: &mut Run<'_, '_>, transitions: &Transitions, stop: Stop) -> Flow {
    let Stop::End(cause, message) = stop else { return Err(stop) };
    let end = match cause {
        Cause::RolledBack
        | Cause::CheckFailed
        | Cause::HookFailed
        | Cause::PodFailed
        | Cause::PortMissing
        | Cause::RouteBroken
        | Cause::ProgressDeadlineExceeded
        | Cause::GateTimedOut
        | Cause::MemberFailed => End::Failed,
        Cause::NewTemplate => End::Superseded(promoting::proof_if_healthy(run)?),
        Cause::NewStrategy => End::Superseded(None),
        Cause::Reverted | Cause::WorkloadDeleted | Cause::HoldRemoved => End::Cancelled,
    };
    transitions.enter(run, Stage::Ending(end), cause, message);
    Err(Stop::Wait)
}
