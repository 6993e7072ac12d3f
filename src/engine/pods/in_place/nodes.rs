//! Replaces a DaemonSet's pods, within its maxUnavailable, until each node runs the template that it should.
//!
//! What that is follows from the stored revision, so a choice of nodes is always committed before it is acted on.

use jiff::Timestamp;

use crate::engine::pass::{Flow, Pass, write};
use crate::engine::pods::batches::{self, Direction, LEAST_AGE, Standing};
use crate::engine::pods::holds;
use crate::model::{Hold, Kind, Span};
use crate::workloads::fleet::{count, slack};
use crate::workloads::{Fleet, Pod, Workload, placement::Aim, version};

/// Tells the Pod hook where the stored template may run, and makes sure that it finds the stable one.
pub(super) fn guard(pass: &Pass<'_>, workload: &Workload, hold: &Hold) -> Flow {
    let seen = pass.seen;
    let mut aim = Some(Aim::of(seen.active_revision())).filter(|aim| aim.hash == workload.hash).unwrap_or_default();
    aim.is_everywhere &= seen.active_revision().is_some_and(|revision| revision.status.clock.paused_at.is_none());
    holds::ensure_aim(workload, hold, aim)?;
    if seen.stable().is_some() {
        return Ok(());
    }
    if let Some(template) = seen.stable_template() {
        return write::create(Kind::ControllerRevision, version::of_stable(workload, hold, template, seen.versions()?));
    }
    // The hold began before the controller had seen the previous template.
    let revisions = seen.revisions()?;
    let was_canary = |hash: &str| {
        revisions.clone().any(|it| it.spec.hash == hash && it.status.nodes.is_some() && !it.status.has_shipped())
    };
    match seen
        .owned()
        .filter(|set| set.pods > 0 && set.hash != workload.hash && !was_canary(&set.hash))
        .max_by_key(|set| set.available)
    {
        Some(live) => holds::fall_back(workload, hold.clone(), live),
        None => Ok(()),
    }
}

pub(super) fn converge(pass: &mut Pass<'_>, workload: &Workload, hold: &Hold, direction: Direction) -> Flow<Standing> {
    guard(pass, workload, hold)?;
    let (seen, aim, versions) = (pass.seen, Aim::of(pass.seen.active_revision()), pass.seen.versions()?);
    let fleet = Fleet::new(workload, pass.pods(&workload.selector)?.into_iter(), pass.now);
    fleet.deadlines().for_each(|at| _ = pass.is_due(at));
    let is_wrong = |pod: &Pod| {
        let version = versions.clone().find(|it| it.pod_hash == pod.revision_hash());
        let hash = version.map_or("unknown", |version| &version.hash);
        if aim.covers(pod) {
            // A promotion only approves the template of a DaemonSet whose owner replaces its pods.
            direction != Direction::Back && hash != aim.hash && !(hold.owner_on_delete && aim.is_everywhere)
        } else {
            hash != hold.stable && (!hold.owner_on_delete || hash == aim.hash || hash == workload.hash)
        }
    };
    let mut wrong: Vec<&Pod> = fleet.pods.iter().copied().filter(|pod| !pod.meta.deleting && is_wrong(pod)).collect();
    let lost: Vec<&&Pod> = fleet.pods.iter().filter(|pod| fleet.is_lost(pod)).collect();
    let mut excused = slack(aim.threshold, workload.replicas).saturating_add(workload.misscheduled);
    if direction == Direction::Back {
        // Nothing that the way back has not broken itself may block it.
        let began =
            seen.revisions()?.filter_map(|it| it.status.clock.drained_at).fold(hold.requested_at, Timestamp::max);
        let is_unrelated =
            |pod: &&&&Pod| fleet.is_on_dead_node(pod) || Span::seconds(1).after(pod.meta.created) <= began;
        excused = excused.max(count(lost.iter().filter(is_unrelated)));
    }
    let unavailable = count(fleet.pods.iter().filter(|pod| !fleet.is_available(pod)));
    let standing = Standing {
        wrong: count(&wrong),
        changing: (fleet.missing + unavailable).saturating_sub(count(&lost)),
        lost: count(&lost).saturating_sub(excused),
        obstacle: obstacle(pass, workload, hold, &fleet, lost.get(excused as usize).map(|pod| &pod.node))?,
    };
    let has_room = standing.changing + standing.lost < workload.max_unavailable;
    wrong.retain(|pod| {
        (has_room || !fleet.is_available(pod)) && (aim.covers(pod) || pass.is_due(LEAST_AGE.after(pod.meta.created)))
    });
    match wrong.iter().min_by_key(|pod| (fleet.is_available(pod), aim.covers(pod), &pod.node)) {
        Some(pod) => write::delete(Kind::Pod, &pod.meta),
        None => Ok(standing),
    }
}

fn obstacle(
    pass: &mut Pass<'_>,
    workload: &Workload,
    hold: &Hold,
    fleet: &Fleet<'_>,
    lost: Option<&String>,
) -> Flow<String> {
    if fleet.missing > 0
        && let Some(refusal) = batches::creation_refusal(pass, workload, hold)?
    {
        return Ok(format!("; {refusal}"));
    }
    Ok(lost
        .map(|node| format!("; the pod on node {node} stays unavailable, and readyThreshold does not allow for that"))
        .unwrap_or_default())
}
