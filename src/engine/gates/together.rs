//! Workloads that name each other as one release: none is promoted until all have passed, and all roll back if one fails.
//!
//! There is no object for the release. Each revision reads the others, and says in its own status where it stands.

use crate::engine::pass::Flow;
use crate::engine::record::Run;
use crate::model::status::{Delay, DelayReason, Together};
use crate::model::{Cause, Handle, Note, Phase, Reason, Revision, marks, one_line};
use crate::workloads::Workload;

const MOST_MEMBERS: usize = 20;

/// Finds the other members, and rolls back if one has failed.
pub(crate) fn follow<'a>(run: &mut Run<'_, 'a>, workload: &'a Workload) -> Flow {
    // While the others cannot be read, this revision measures nothing, so they must not count it as passed.
    run.status.edit().together.iter_mut().for_each(|it| it.passed = false);
    let known = run.status.together.clone();
    if workload.released_with.is_empty() || run.is_urgent() {
        *run.status.edit().together = None;
        return Ok(());
    }
    let (members, left_out) = discover(run, workload)?;
    let names: Vec<String> = members.iter().map(Handle::spelled).collect();
    if known.as_ref().is_none_or(|known| known.members != names) {
        if !names.is_empty() {
            run.note(Note::Together, format!("Released together with {}", names.join(", ")));
        }
        left_out.into_iter().for_each(|cause| run.note(Note::MemberLeftOut, cause));
    }
    let (since, revisions) = known.map_or((run.pass.now, Vec::new()), |known| (known.since, known.revisions));
    *run.status.edit().together = Some(Together { members: names, since, revisions, passed: false, replaced: false });
    for revision in run.pass.revisions_of(&members)? {
        let Some(outcome) = revision.status.outcome.as_ref().filter(|it| it.at >= since) else { continue };
        let verb = match outcome.phase {
            Phase::Failed if outcome.reason != Cause::MemberFailed.name() => "failed",
            Phase::Cancelled if outcome.reason == Cause::Reverted.name() => "was reverted",
            _ => continue,
        };
        let (member, cause) = (revision.spec.workload.handle().spelled(), one_line(&outcome.message, 300));
        return run.end(Cause::MemberFailed, format!("Rolled back with {member}, which {verb}: {cause}"));
    }
    Ok(())
}

/// Those that it names and that name it back, theirs in turn, and why any other is left out.
fn discover<'a>(run: &mut Run<'_, 'a>, own: &'a Workload) -> Flow<(Vec<Handle>, Vec<String>)> {
    let (mut found, mut left_out) = (vec![own], Vec::new());
    let mut index = 0;
    while let Some(naming) = found.get(index).copied() {
        for entry in naming.released_with.iter().take(2 * MOST_MEMBERS) {
            let handle = Handle::parse(entry);
            if found.iter().any(|member| Some(&member.handle) == handle.as_ref()) {
                continue;
            }
            let other = handle.as_ref().map(|handle| run.pass.member(handle)).transpose()?;
            let names_back =
                |it: &Workload| it.released_with.iter().any(|it| Handle::parse(it).as_ref() == Some(&naming.handle));
            let cause = match other {
                None => "is not a workload's name; write it as deploy/NAME, ds/NAME or sts/NAME".to_owned(),
                Some(None) => "does not exist in this namespace".to_owned(),
                Some(Some(other)) if !names_back(other) => {
                    format!("does not name {} in {}", naming.handle.spelled(), marks::RELEASE_WITH)
                }
                Some(Some(_)) if found.len() == MOST_MEMBERS => {
                    format!("is beyond the limit of {MOST_MEMBERS} workloads")
                }
                Some(Some(other)) => {
                    found.push(other);
                    continue;
                }
            };
            let message = format!("{} is not part of the release, because it {cause}", one_line(entry, 100));
            left_out.extend((index == 0).then_some((handle, message)));
        }
        index += 1;
    }
    let mut members: Vec<Handle> = found.iter().skip(1).map(|member| member.handle.clone()).collect();
    members.sort();
    left_out.retain(|(handle, _)| handle.as_ref().is_none_or(|handle| !members.contains(handle)));
    Ok((members, left_out.into_iter().map(|(_, message)| message).collect()))
}

fn members(run: &Run<'_, '_>) -> Vec<Handle> {
    run.status.together.iter().flat_map(|it| &it.members).filter_map(|name| Handle::parse(name)).collect()
}

/// The other members' revisions that have no outcome yet.
fn running<'a>(run: &mut Run<'_, 'a>) -> Flow<Vec<&'a Revision>> {
    let revisions = run.pass.revisions_of(&members(run))?.into_iter();
    Ok(revisions.filter(|revision| !revision.is_finished() && revision.status.outcome.is_none()).collect())
}

pub(super) fn has_begun(run: &mut Run<'_, '_>) -> Flow<bool> {
    Ok(running(run)?.iter().any(|revision| revision.status.phase != Phase::Pending))
}

/// Says that this revision has passed, and returns why the release has not.
pub(super) fn awaited(run: &mut Run<'_, '_>) -> Flow<Option<String>> {
    let (running, mut behind) = (running(run)?, Vec::new());
    for member in members(run) {
        behind.extend(run.pass.member(&member)?.and_then(|member| lag(&running, member)));
    }
    let Some(together) = run.status.edit().together else { return Ok(None) };
    together.passed = true;
    if behind.is_empty() {
        together.revisions = running.iter().map(|revision| revision.meta.name.clone()).collect();
        return Ok(None);
    }
    Ok(Some(format!("Waiting for the rest of its release: {}", one_line(&behind.join("; "), 600))))
}

fn lag(running: &[&Revision], member: &Workload) -> Option<String> {
    let (name, hold) = (member.handle.spelled(), member.hold.as_ref().filter(|hold| hold.stable != member.hash)?);
    let revision = running.iter().find(|it| it.spec.workload.uid == member.meta.uid && it.spec.hash == member.hash);
    match revision.map(|revision| &revision.status) {
        _ if hold.is_handed_over() => None,
        Some(status) if status.phase == Phase::Promoting || status.together.as_ref().is_some_and(|it| it.passed) => {
            None
        }
        None if hold.rejected.is_some() => Some(format!("{name} was rolled back, so retry, fix or undo it")),
        _ => Some(format!("{name} is not ready for promotion yet")),
    }
}

/// A promotion can still fail, so none ends before all have replaced their pods, and baked them.
pub(crate) fn await_replaced(run: &mut Run<'_, '_>) -> Flow {
    let (running, Some(together)) = (running(run)?, run.status.edit().together) else { return Ok(()) };
    together.replaced = true;
    let is_behind = |it: &&Revision| {
        together.revisions.contains(&it.meta.name) && it.status.together.as_ref().is_some_and(|it| !it.replaced)
    };
    let behind: Vec<String> =
        running.into_iter().filter(is_behind).map(|it| it.spec.workload.handle().spelled()).collect();
    if behind.is_empty() {
        return Ok(());
    }
    *run.status.edit().delay = Some(Delay { reason: DelayReason::Release, until: None });
    run.rest(format!("Its pods are replaced; waiting for those of {}, and for any bake", behind.join(", ")))
}
