//! Shows a revision's phase on its workload. It comes last in a pass, so it delays nothing, and brief states cost no write.

use serde_json::json;

use crate::engine::pass::{Flow, Pass, write};
use crate::engine::pods;
use crate::model::marks::{PHASE, WAITING_FOR};
use crate::model::{Phase, RevisionStatus, Span};

/// In a mass release, a change that runs keeps its first label for this long.
const BRIEF_IN_A_CROWD: Span = Span::seconds(120);

pub(super) fn publish(pass: &mut Pass<'_>) -> Flow {
    let seen = pass.seen;
    let Some((workload, hold)) = seen.held().filter(|_| !seen.is_offline && seen.refusal.is_none()) else {
        return Ok(());
    };
    let status = seen.active_revision().map(|revision| &revision.status);
    let phase = match status.map(|status| status.phase) {
        // Admission labels a workload that is handed over Promoting, which saves a write.
        _ if hold.is_handed_over() => Phase::Promoting,
        Some(Phase::Promoting) if pods::of(&seen.handle).hands_over() => Phase::Progressing,
        Some(phase) => phase,
        None if hold.rejected.is_some() => Phase::Failed,
        None => Phase::Pending,
    };
    let shown = (workload.meta.label(PHASE), workload.meta.label(WAITING_FOR));
    let waiting_for = status.and_then(RevisionStatus::awaited);
    let only_runs = phase == Phase::Progressing && waiting_for.is_none() && shown == (Some("Pending"), None);
    let can_wait = seen.is_crowded && only_runs && !pass.is_due(BRIEF_IN_A_CROWD.after(hold.requested_at));
    let phase = phase.to_string();
    if can_wait || shown == (Some(&phase), waiting_for.as_deref()) {
        return Ok(());
    }
    let labels = json!({PHASE: phase, WAITING_FOR: waiting_for});
    write::patch(workload.handle.kind, &workload.meta, json!({"metadata": {"labels": labels}}))
}
