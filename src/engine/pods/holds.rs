//! Every write of a workload's hold. Those that let its stored template run take a [`Clearance`].

use serde_json::json;

use crate::engine::gates::Clearance;
use crate::engine::pass::{Flow, Stop, write};
use crate::engine::record::Run;
use crate::engine::steering::CaughtUp;
use crate::model::{Hold, Outcome, Phase, hold::Rejection, marks, newer, one_line};
use crate::workloads::{ReplicaSet, Workload, placement::Aim, stamps::is_same_but_for_stamps};

fn set<T>(workload: &Workload, hold: Option<&Hold>) -> Flow<T> {
    let text = hold.map(|hold| newer::mark_text(workload.meta.marks.get(marks::HOLD).map(String::as_str), hold));
    let metadata = json!({"labels": {marks::HELD: hold.map(Hold::state)}, "annotations": {marks::HOLD: text}});
    write::patch(workload.handle.kind, &workload.meta, json!({"metadata": metadata}))
}

/// It keeps the stable template, and can only narrow where the stored one may run.
pub(crate) fn amend<T>(workload: &Workload, hold: Hold) -> Flow<T> {
    let Hold { stable, released, is_everywhere, .. } = workload.hold.clone().unwrap_or_default();
    let (released, is_everywhere) = (released && hold.released, is_everywhere && hold.is_everywhere);
    set(workload, Some(&Hold { stable, released, is_everywhere, ..hold }))
}

/// Takes the template of pods that already serve for the stable one.
pub(super) fn fall_back<T>(workload: &Workload, hold: Hold, live: &ReplicaSet) -> Flow<T> {
    set(workload, Some(&Hold { stable: live.hash.clone(), ..hold }))
}

/// Tells the Pod hook where the stored template may run. An [`Aim`] is all nodes only for a stored promotion.
pub(super) fn ensure_aim(workload: &Workload, hold: &Hold, aim: Aim<'_>) -> Flow {
    let nodes = if aim.is_everywhere { Vec::new() } else { aim.nodes.to_vec() };
    let aimed = Hold { nodes, is_everywhere: aim.is_everywhere, ..hold.clone() };
    if aimed == *hold { Ok(()) } else { set(workload, Some(&aimed)) }
}

/// Narrows the places in which a StatefulSet's stored template may run. It is `everywhere` only for a stored promotion.
pub(super) fn ensure_partition(
    workload: &Workload,
    hold: &Hold,
    partition: Option<u32>,
    is_everywhere: bool,
    keeps_pods: bool,
) -> Flow {
    let partition = partition.zip(hold.partition).map(|(wanted, present)| wanted.max(present));
    let narrowed = Hold { partition, is_everywhere, keeps_pods, ..hold.clone() };
    if narrowed == *hold { Ok(()) } else { set(workload, Some(&narrowed)) }
}

/// Lets the controller replace the pods from this place on, which the stored revision has reached.
pub(super) fn lower_partition(_: CaughtUp, workload: &Workload, hold: &Hold, place: u32) -> Flow {
    let tried_since = hold.tried_since.or(Some(hold.requested_at));
    set(workload, Some(&Hold { partition: Some(place), tried_since, ..hold.clone() }))
}

/// Lets the workload's own controller run the stored template.
pub(super) fn hand_over<T>(_: Clearance, _: CaughtUp, workload: &Workload, hold: &Hold) -> Flow<T> {
    set(workload, Some(&Hold { released: true, pending: workload.hash.clone(), ..hold.clone() }))
}

pub(super) fn make_stable(_: Clearance, workload: &Workload, hold: &Hold, hash: &str) -> Flow {
    if hold.stable == hash {
        Ok(())
    } else {
        set(workload, Some(&Hold { stable: hash.into(), is_everywhere: false, tried_since: None, ..hold.clone() }))
    }
}

/// Removes the hold, whatever template is stored.
pub(crate) fn ship(_: Clearance, workload: &Workload) -> Flow {
    set(workload, None)
}

/// Removes a hold that keeps nothing back any more.
pub(crate) fn end_if_over(workload: &Workload) -> Flow {
    let Some(hold) = &workload.hold else { return Ok(()) };
    match workload.hash == hold.stable {
        // The status hook sees only held Deployments, so the hold must last until it has cleared a rejection.
        true if workload.shows_old_rejection => Err(Stop::Wait),
        false if !hold.is_handed_over() => Ok(()),
        _ => set(workload, None),
    }
}

/// Marks the stored template as rejected. With `has_spread`, the workload itself has pods of it.
pub(super) fn reject(run: &Run<'_, '_>, workload: &Workload, hold: &Hold, outcome: &Outcome, has_spread: bool) -> Flow {
    let spec = &run.revision.spec;
    let is_restart = is_same_but_for_stamps(&spec.stable_template, &spec.template);
    let is_stored =
        workload.hash == spec.hash || (!is_restart && is_same_but_for_stamps(&spec.template, &workload.template));
    let rejects = outcome.phase == Phase::Failed && is_stored && workload.hash != hold.stable;
    if !rejects || hold.rejected.as_ref().is_some_and(|rejection| rejection.revision == spec.number) {
        return Ok(());
    }
    let rejected = Some(Rejection { revision: spec.number, message: one_line(&outcome.message, 300) });
    // `fell_back` keeps a rejected template from becoming stable through the pods that it still has.
    let fell_back = hold.fell_back || hold.is_handed_over() || has_spread;
    // A bypass that came with a later stamp is not this revision's.
    let bypass = hold.bypass.clone().filter(|_| workload.hash != spec.hash);
    amend(
        workload,
        Hold { released: false, rejected, bypass, fell_back, is_rejected_restart: is_restart, ..hold.clone() },
    )
}
