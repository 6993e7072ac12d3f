//! A stable template that does not work, with a pod below the canary's places. No pod is stopped while that one is down.
//!
//! The steps could never begin, and must not block the change that mends it.

use super::partition;
use crate::engine::record::Run;
use crate::model::Hold;
use crate::workloads::Workload;
use crate::workloads::roster::{Member, Roster, canary_size};

/// The unavailable pods, if nothing shows that the stable template works.
fn suspects<'r, 'a>(roster: &'r Roster<'a>, hold: &'r Hold) -> impl Iterator<Item = &'r Member<'a>> {
    let available = || roster.living().filter(|it| roster.is_available(it.place));
    let (works, is_down) = (available().any(|it| it.hash == hold.stable), available().next().is_none());
    let is_suspect = move |it: &&Member<'_>| !works && !it.is_trial && (is_down || it.hash == hold.stable);
    roster.living().filter(|it| !it.pod.is_ready).filter(is_suspect)
}

/// Whether it is too early to tell.
pub(super) fn may_yet_start(roster: &Roster<'_>, hold: &Hold) -> bool {
    roster.workload.replicas > 1
        && suspects(roster, hold).next().is_some()
        && !suspects(roster, hold).any(|it| roster.is_broken(it))
}

pub(super) fn fit(run: &mut Run<'_, '_>, workload: &Workload) {
    if let Some(cause) = cause(run, workload).filter(|_| run.status.traffic.is_none()) {
        run.drop_steps(&cause);
    }
}

fn cause(run: &mut Run<'_, '_>, workload: &Workload) -> Option<String> {
    let (hold, ordinals) = (workload.hold.as_ref()?, &workload.ordinals);
    let size = (1..=run.plan.last_step())
        .map(|step| canary_size(workload, &run.plan, step, run.steers()))
        .find(|it| *it > 0)?;
    let below = ordinals.floor..workload.replicas - size;
    // Settling has read all this.
    let roster = partition::roster(run.pass, workload, hold).ok()?;
    let is_any_available = roster.gaps_from(0) < workload.replicas;
    // Side by side, pods that are all down can be replaced in any order.
    let broken = suspects(&roster, hold).find(|it| below.contains(&it.place) && roster.is_broken(it));
    if let Some(broken) = broken.filter(|_| ordinals.is_ordered || is_any_available) {
        return Some(format!("no stable pod works, and pod {} has to be replaced first", broken.pod.meta.name));
    }
    // Other pods still serve, and the Service can be kept neither on them nor on the stable ones.
    let has_others = run.steers() && roster.is_mixed();
    if let Some(broken) = suspects(&roster, hold).find(|it| has_others && roster.is_broken(it)) {
        return Some(format!("the stable template does not work in pod {}", broken.pod.meta.name));
    }
    let has_none = ordinals.is_ordered && roster.members.is_empty() && below.contains(&0);
    let (_, refusal) = has_none.then(|| run.pass.creation_refusal(workload).ok()?)??;
    Some(format!("the first stable pod cannot be created ({refusal})"))
}
