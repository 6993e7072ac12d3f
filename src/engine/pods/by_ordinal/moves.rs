//! Replaces a StatefulSet's pods one at a time. A ready pod stops only while all the others are available.
//!
//! Forward, the controller does it, each time that the partition falls by one. It never goes back, so then Rollgate deletes the pods.

use super::partition;
use crate::engine::pass::{Flow, Pass, write};
use crate::engine::pods::batches::{self, Direction, LEAST_AGE, Standing};
use crate::engine::pods::holds;
use crate::model::{Hold, Kind};
use crate::workloads::roster::{Member, Roster};
use crate::workloads::{Workload, fleet::count};

pub(super) fn converge(pass: &mut Pass<'_>, workload: &Workload, hold: &Hold, direction: Direction) -> Flow<Standing> {
    let roster = &partition::roster(pass, workload, hold)?;
    partition::guard(pass, roster, hold)?;
    // A controller that is behind would bring a pod back as it was, or stop one more.
    if workload.observed {
        take_back(pass, roster, hold)?;
        if let Direction::Forward(caught_up) = direction
            && roster.aim == workload.hash
            && !(hold.is_everywhere && hold.owner_on_delete)
        {
            unblock(roster, hold)?;
            next_place(roster, hold)
                .map_or(Ok(()), |place| holds::lower_partition(caught_up, workload, hold, place))?;
        }
    }
    standing(pass, roster, hold, direction)
}

/// The pods that the controller is free to replace.
fn released<'r, 'a>(roster: &'r Roster<'a>, hold: &Hold) -> impl Iterator<Item = &'r Member<'a>> {
    let partition = hold.partition_in_force();
    roster.living().filter(move |it| it.place >= partition && it.hash != roster.workload.hash)
}

fn take_back(pass: &mut Pass<'_>, roster: &Roster<'_>, hold: &Hold) -> Flow {
    let (workload, is_rolling) = (roster.workload, released(roster, hold).next().is_some());
    let is_current = |hash: &str| {
        pass.seen.owned().any(|set| set.hash == hash && workload.ordinals.current_revision() == Some(&set.pod_hash))
    };
    let comes_back_right = |it: &Member<'_>| it.place < workload.ordinals.floor || is_current(&hold.stable);
    let may_go = |it: &Member<'_>| roster.can_spare(it.place) && !(is_rolling && it.pod.is_ready);
    let mut wrong: Vec<_> =
        roster.living().filter(|it| roster.is_wrong(it) && comes_back_right(it) && may_go(it)).collect();
    wrong.retain(|it| pass.is_due(LEAST_AGE.after(it.pod.meta.created)));
    // Broken pods go from the lowest, since under OrderedReady no pod above one of them comes back.
    let rank = |it: &&Member<'_>| (it.pod.is_ready, if it.pod.is_ready { u32::MAX - it.place } else { it.place });
    wrong.into_iter().min_by_key(rank).map_or(Ok(()), |it| write::delete(Kind::Pod, &it.pod.meta))
}

/// The controller would wait for an old pod to become ready before it replaces that very pod.
fn unblock(roster: &Roster<'_>, hold: &Hold) -> Flow {
    // Passing a pod that was ready is a risk only for one that has failed for good.
    let is_in_the_way = |it: &&Member<'_>| {
        !it.pod.is_ready
            && (roster.is_broken(it)
                || roster.living().all(|other| other.place <= it.place || other.hash == roster.aim))
    };
    let lowest = released(roster, hold).filter(is_in_the_way).min_by_key(|it| it.place);
    lowest.map_or(Ok(()), |it| write::delete(Kind::Pod, &it.pod.meta))
}

/// The partition that lets the next pod be replaced.
fn next_place(roster: &Roster<'_>, hold: &Hold) -> Option<u32> {
    let (target, reached) = (roster.target?, hold.partition_in_force().min(roster.workload.replicas));
    let next = reached.checked_sub(1).filter(|next| *next >= target)?;
    let ahead = || roster.living().filter(|it| (target..reached).contains(&it.place));
    let broken = ahead().filter(|it| it.hash != roster.aim && roster.is_broken(it)).map(|it| it.place).min();
    // Places with no old pod cost nothing.
    let old =
        roster.members.iter().filter(|it| it.place < reached && it.hash != roster.aim).map(|it| it.place + 1).max();
    let free = Some(old.unwrap_or(0).max(target)).filter(|place| *place < reached);
    let is_settled = roster.gaps_from(reached) == 0 && released(roster, hold).next().is_none();
    // A pod that is starting can be ready by the time that the controller stops it.
    let is_starting = roster.living().any(|it| it.place == next && !it.pod.is_ready);
    let may_cost_a_pod = is_starting && (2..roster.workload.replicas).contains(&roster.gaps_from(0));
    broken.or(free).or((is_settled && roster.can_spare(next) && !may_cost_a_pod).then_some(next))
}

fn standing(pass: &mut Pass<'_>, roster: &Roster<'_>, hold: &Hold, direction: Direction) -> Flow<Standing> {
    let (workload, is_forward) = (roster.workload, direction != Direction::Back);
    let is_outdated = |it: &Member<'_>| is_forward && roster.covers(it.place) && it.hash != roster.aim;
    let within = roster.members.iter().filter(|it| it.place < workload.replicas);
    let lost = within.clone().filter(|it| roster.fleet.is_lost(it.pod));
    let first = roster.target.filter(|_| is_forward).unwrap_or(0);
    let lost_pods = count(lost.clone().filter(|it| it.place >= first));
    let missing = workload.replicas.saturating_sub(count(within));
    // Those above a lost pod are not on their way.
    let stuck = if workload.ordinals.is_ordered && lost_pods > 0 { missing } else { 0 };
    let refusal = if missing > 0 { batches::creation_refusal(pass, workload, hold)? } else { None };
    let blocker = lost.filter(|it| !(roster.covers(it.place) && it.hash == roster.aim)).min_by_key(|it| it.place);
    let obstacle = refusal.map(|refusal| format!("; {refusal}")).or(blocker
        .map(|it| format!("; pod {} stays unavailable, and no other is stopped until you mend it", it.pod.meta.name)));
    Ok(Standing {
        wrong: count(roster.living().filter(|it| roster.is_wrong(it) || is_outdated(it))),
        changing: roster.gaps_from(first).saturating_sub(lost_pods + stuck),
        lost: lost_pods,
        obstacle: obstacle.unwrap_or_default(),
    })
}
