//! Makes the revision of a held change, or says on the workload why there is none.

use serde_json::{Value, json};

use crate::engine::gates::Clearance;
use crate::engine::pass::{Flow, Pass, write};
use crate::engine::pods::holds;
use crate::model::hash::{bare_template, template_hash};
use crate::model::revision::{ROOM_FOR_TEMPLATES, RevisionSpec, Shortcut, WorkloadRef};
use crate::model::{Action, Hold, Kind, Note, Revision, lineage::Lineage, marks, names, reason::Notice, to_text};
use crate::workloads::{Workload, workload::is_restart};

pub(super) fn create(pass: &mut Pass<'_>, workload: &Workload, hold: &Hold, failed: Option<&Revision>) -> Flow {
    let seen = pass.seen;
    let spec = spec(pass, workload, hold, failed)?;
    let metadata = json!({
        "name": name(pass, spec.number)?,
        "labels": {marks::WORKLOAD: seen.handle.id()},
        "annotations": {marks::REVISION_OF: seen.handle, marks::NATIVE_HASH: "true"},
        "ownerReferences": [workload.meta.as_controller(seen.handle.kind)],
    });
    let flow = write::create(Kind::Revision, json!({"metadata": metadata, "spec": spec}));
    let Some(refusal) = pass.refusal_in(&flow) else { return flow };
    match Clearance::by_unrecorded_bypass(pass, hold, &spec)? {
        Some((proof, who)) => {
            let message = format!("Bypassed {who}. It ships with no revision. {refusal}");
            pass.announce(holds::ship(proof, workload), Note::Bypassed, message)
        }
        None => {
            let remedy = "Make room for the revision: raise the quota or delete finished revisions";
            explain_absence(
                pass,
                format!("{refusal}. {remedy}, or ship the change with the annotation {}", marks::BYPASS),
            )
        }
    }
}

/// With no revision there is no status, so the cause goes into the hold, and into an Event.
pub(super) fn explain_absence(pass: &mut Pass<'_>, cause: String) -> Flow {
    let is_news = |(workload, hold): &(&Workload, &Hold)| {
        workload.hash != hold.stable && !hold.is_handed_over() && hold.unrecorded.as_ref() != Some(&cause)
    };
    let Some((workload, hold)) = pass.seen.held().filter(is_news) else { return Ok(()) };
    let flow = holds::amend(workload, Hold { unrecorded: Some(cause.clone()), ..hold.clone() });
    pass.announce(flow, Notice::NotRecorded, cause)
}

fn name(pass: &Pass<'_>, number: u32) -> Flow<String> {
    let plain = names::revision(&pass.seen.handle, number);
    let Some(apart) = names::revision_apart(&pass.seen.handle, number) else { return Ok(plain) };
    Ok(if pass.seen.is_revision_of_another(&plain)? { apart } else { plain })
}

fn spec(pass: &mut Pass<'_>, workload: &Workload, hold: &Hold, failed: Option<&Revision>) -> Flow<RevisionSpec> {
    let (seen, meta) = (pass.seen, &workload.meta);
    let numbers = seen.revisions()?.map(|it| it.spec.number).chain(hold.rejected.as_ref().map(|it| it.revision));
    let mut earlier: Vec<&Revision> = seen.revisions()?.filter(|it| it.spec.workload.uid == meta.uid).collect();
    earlier.sort_by_key(|revision| revision.spec.number);
    let Lineage(lineage) = Lineage::of(earlier.iter().copied(), &hold.stable);
    let stable = seen.stable_template().map(bare_template).unwrap_or_default();
    let fast_track = if is_restart(&stable, &workload.template) {
        Some(Shortcut::Restart)
    } else {
        (lineage.contains(&workload.hash) && is_recent(pass, &earlier, &workload.hash)?).then_some(Shortcut::Return)
    };
    let has_room = to_text(&[&stable, &workload.template]).len() <= ROOM_FOR_TEMPLATES;
    Ok(RevisionSpec {
        workload: WorkloadRef { kind: seen.handle.kind.name().into(), name: meta.name.clone(), uid: meta.uid.clone() },
        number: numbers.max().unwrap_or(0).saturating_add(1),
        hash: workload.hash.clone(),
        template: workload.template.clone(),
        stable_template: if has_room { stable } else { Value::Null },
        requested_by: hold.requested_by.clone(),
        requested_at: Some(hold.requested_at),
        also_changed_by: hold.also_changed_by.clone(),
        release: workload.release.clone(),
        replaced_releases: hold.replaced_releases.clone(),
        retry: failed.and_then(Revision::revival).filter(|it| it.action == Action::Retry).cloned(),
        fast_track,
        lineage,
        decisions: failed
            .and_then(Revision::revival)
            .filter(|it| it.action == Action::Bypass)
            // It does not cover a restart that was stamped into the template afterwards.
            .filter(|it| {
                failed.is_some_and(|failed| failed.spec.hash == workload.hash) || it.at > Some(hold.requested_at)
            })
            .into_iter()
            .cloned()
            .collect(),
    })
}

/// Whether the template was stable before one of as many promotions as the plan's `fastTrack` allows.
fn is_recent(pass: &mut Pass<'_>, earlier: &[&Revision], hash: &str) -> Flow<bool> {
    let depth = pass.find_plan()?.map_or(0, |plan| plan.spec.fast_returns());
    let mut promoted = earlier.iter().rev().filter(|revision| revision.status.has_shipped()).take(depth);
    Ok(promoted
        .any(|it| it.spec.lineage.last().cloned().unwrap_or_else(|| template_hash(&it.spec.stable_template)) == hash))
}
