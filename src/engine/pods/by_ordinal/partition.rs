//! What a StatefulSet's controller makes a new pod from: the stored template from the partition on, and below it the current revision.

use crate::effects::{Change, Write};
use crate::engine::pass::{Flow, Pass, write};
use crate::engine::pods::holds;
use crate::model::{Hold, Json, Kind, Phase, marks::REVISION_HASH};
use crate::workloads::{Workload, roster::Roster, version};

pub(super) fn roster<'a, 'p: 'a>(pass: &mut Pass<'p>, workload: &'a Workload, hold: &'a Hold) -> Flow<Roster<'a>> {
    let (seen, pods) = (pass.seen, pass.pods(&workload.selector)?);
    let versions = seen.versions()?.filter(|version| workload.meta.controls(&version.meta));
    let roster = Roster::new((workload, hold), seen.active_revision(), pods.into_iter(), versions, pass.now);
    let fatal = roster.members.iter().filter_map(|it| it.pod.trouble.as_ref()?.fatal_at);
    roster.fleet.deadlines().chain(fatal).for_each(|at| _ = pass.is_due(at));
    Ok(roster)
}

/// It never lets the stored template into a further place.
pub(super) fn guard(pass: &Pass<'_>, roster: &Roster<'_>, hold: &Hold) -> Flow {
    let (workload, running) = (roster.workload, pass.seen.active_revision());
    let is_paused = running.is_some_and(|it| it.status.clock.paused_at.is_some());
    let target = roster.target.filter(|_| roster.aim == workload.hash);
    let past_old_pods = roster.living().filter(|it| it.hash != workload.hash).map(|it| it.place + 1).max().unwrap_or(0);
    let least = match target {
        Some(target) if is_paused => target.max(past_old_pods),
        Some(target) => target,
        None if roster.keeps_pods => past_old_pods,
        None => u32::MAX,
    };
    let partition = hold.partition.map(|it| it.max(least)).filter(|it| *it < workload.replicas || roster.keeps_pods);
    let is_everywhere = target.is_some() && !is_paused && running.is_some_and(|it| it.status.phase == Phase::Promoting);
    holds::ensure_partition(workload, hold, partition, is_everywhere, roster.keeps_pods)?;
    ensure_current(pass, roster, hold)
}

/// The controller moves the current revision only when every pod is new, and under OnDelete never.
fn ensure_current(pass: &Pass<'_>, roster: &Roster<'_>, hold: &Hold) -> Flow {
    let (seen, workload) = (pass.seen, roster.workload);
    let (current, Some(status)) = (workload.ordinals.current_revision(), &workload.ordinals.status) else {
        return Ok(());
    };
    let with_revision = |name: &str| seen.owned().find(|set| set.pod_hash == name);
    let Some(stable) = seen.stable() else {
        if let Some(template) = seen.stable_template() {
            let mut manifest = version::of_stable(workload, hold, template, seen.versions()?);
            manifest.set_label(REVISION_HASH, None);
            return write::create(Kind::ControllerRevision, manifest);
        }
        // The hold began before the controller had seen the previous template.
        let live = current.and_then(with_revision).filter(|set| workload.observed && set.hash != workload.hash);
        return live.map_or(Ok(()), |live| holds::fall_back(workload, hold.clone(), live));
    };
    let base = hold.base_revision.as_deref().and_then(with_revision).filter(|_| !lacks_stable_pod(roster, hold));
    let wanted = base.unwrap_or(stable);
    if hold.is_handed_over() || current.and_then(with_revision).is_some_and(|set| set.hash == wanted.hash) {
        return Ok(());
    }
    let mut status = status.clone();
    status.put(&["currentRevision"], wanted.pod_hash.as_str());
    write::send(Write::of(workload.handle.kind, &workload.meta, Change::Status(status)))
}

/// Whether the next pod to be made from the current revision is above the user's own partition.
fn lacks_stable_pod(roster: &Roster<'_>, hold: &Hold) -> bool {
    let is_due = |place: &u32| roster.at(*place).is_none_or(|it| it.pod.meta.deleting || roster.is_wrong(it));
    let first = (0..hold.partition_in_force().min(roster.workload.replicas)).find(is_due);
    first.is_some_and(|place| place >= roster.workload.ordinals.floor)
}
