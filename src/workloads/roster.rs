//! A StatefulSet's pods at one moment, and the places in which the running revision's template belongs.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{
    fleet::{Fleet, count, most_beside_stable},
    pod::Pod,
    replica_set::ReplicaSet,
    version::Version,
    workload::Workload,
};
use crate::model::{decision::Action, hold::Hold, plan::Plan, revision::Revision, span::Span, status::Phase};

pub(crate) struct Member<'a> {
    pub pod: &'a Pod,
    /// Beyond the replicas for one that is scaled away.
    pub place: u32,
    /// Of its template.
    pub hash: &'a str,
    /// A rollout has given it a template that is not the stable one.
    pub is_trial: bool,
}

pub(crate) struct Roster<'a> {
    pub workload: &'a Workload,
    pub fleet: Fleet<'a>,
    pub members: Vec<Member<'a>>,
    /// The template of the running revision.
    pub aim: &'a str,
    /// The lowest place in which that belongs now.
    pub target: Option<u32>,
    /// The same, if no pods were kept.
    pub planned: Option<u32>,
    pub keeps_pods: bool,
    is_promoting: bool,
    hold: &'a Hold,
    /// The index in `members`, for each place within the replicas that has a pod.
    places: BTreeMap<u32, usize>,
    now: Timestamp,
}

impl<'a> Roster<'a> {
    pub fn new(
        (workload, hold): (&'a Workload, &'a Hold),
        running: Option<&'a Revision>,
        pods: impl Iterator<Item = &'a Pod>,
        versions: impl Iterator<Item = &'a Version> + Clone,
        now: Timestamp,
    ) -> Self {
        let (fleet, ordinals) = (Fleet::new(workload, pods, now), &workload.ordinals);
        let running = running.filter(|it| it.spec.workload.uid == workload.meta.uid);
        let aim = running.map_or("", |it| &it.spec.hash);
        let stable_number = versions.clone().filter(|it| it.hash == hold.stable).map(|it| it.number).max();
        // A pod's time has whole seconds only.
        let began =
            Span::seconds(1).before(running.map_or(hold.requested_at, Revision::applied_at).min(hold.requested_at));
        let member = |pod: &&'a Pod| {
            let place = ordinals.place_of(&pod.meta.name).unwrap_or(u32::MAX);
            let version = versions.clone().find(|it| it.pod_hash == pod.revision_hash());
            let hash = version.map_or("unknown", |it| &it.hash);
            let is_trial = match () {
                () if hash == hold.stable => false,
                () if place < ordinals.floor && hold.base_revision.as_deref() == Some(pod.revision_hash()) => false,
                () if hold.tried_since.is_some_and(|since| pod.meta.created > since) => true,
                // After a return to an earlier template, the owner's pods may never have left it.
                () if hash == aim || hash == workload.hash => !hold.owner_on_delete || pod.meta.created >= began,
                () => stable_number.is_some_and(|stable| version.is_some_and(|it| it.number > stable)),
            };
            Member { pod, place, hash, is_trial }
        };
        let members: Vec<Member<'a>> = fleet.pods.iter().map(member).collect();
        let within = members.iter().enumerate().filter(|(_, it)| it.place < workload.replicas);
        let places = within.map(|(index, it)| (it.place, index)).collect();
        let is_cancelled = |it: &Revision| it.status.outcome.as_ref().is_some_and(|it| it.phase == Phase::Cancelled);
        let is_called_off = workload.hash == hold.stable
            || running.is_some_and(|it| it.decision(Action::Rollback).is_some() || is_cancelled(it));
        let plan = running.and_then(|it| it.status.plan.as_ref());
        let keeps_pods = !is_called_off && plan.map_or(hold.keeps_pods, |plan| plan.spec.stops());
        let tried = members.iter().filter(|it| it.is_trial).map(|it| it.place).chain(hold.partition);
        let kept = tried.filter(|_| keeps_pods).min().unwrap_or(u32::MAX);
        let planned = running.and_then(|it| planned(workload, it));
        // A step that comes before the first canary pod leaves the kept ones alone too.
        let awaits_pods = |place: &u32| kept < u32::MAX && *place > 0 && *place == workload.replicas;
        let target = planned.filter(|place| !awaits_pods(place)).map(|place| place.min(kept).max(ordinals.floor));
        let is_promoting = target.is_some() && running.is_some_and(|it| it.status.phase == Phase::Promoting);
        Self { workload, fleet, members, aim, target, planned, keeps_pods, is_promoting, hold, places, now }
    }

    pub fn at(&self, place: u32) -> Option<&Member<'a>> {
        self.members.get(*self.places.get(&place)?)
    }

    /// Those that are not on their way out.
    pub fn living(&self) -> impl Iterator<Item = &Member<'a>> + Clone {
        self.members.iter().filter(|it| !it.pod.meta.deleting && it.place < self.workload.replicas)
    }

    /// Whether some pod is neither stable nor kept on purpose.
    pub fn is_mixed(&self) -> bool {
        self.living().any(|it| it.hash != self.hold.stable && !(it.is_trial && self.keeps_pods))
    }

    pub fn covers(&self, place: u32) -> bool {
        self.target.is_some_and(|target| place >= target)
    }

    pub fn is_available(&self, place: u32) -> bool {
        self.at(place).is_some_and(|it| self.fleet.is_available(it.pod))
    }

    /// How many places from `first` on have no available pod.
    pub fn gaps_from(&self, first: u32) -> u32 {
        let available = self.places.range(first..).filter(|(place, _)| self.is_available(**place));
        self.workload.replicas.saturating_sub(first).saturating_sub(count(available))
    }

    /// Whether its pod can stop without leaving two places unavailable, or one more than now.
    pub fn can_spare(&self, place: u32) -> bool {
        self.at(place).is_none_or(|it| !it.pod.is_ready || it.pod.meta.deleting)
            || self.gaps_from(0) == u32::from(!self.is_available(place))
    }

    /// Whether waiting will not mend it.
    pub fn is_broken(&self, member: &Member<'_>) -> bool {
        let fatal_at = member.pod.trouble.as_ref().and_then(|trouble| trouble.fatal_at);
        self.fleet.is_lost(member.pod) || (!member.pod.is_ready && fatal_at.is_some_and(|at| at <= self.now))
    }

    /// Whether it has to go back to the stable template. Under OnDelete and below their partition, owners choose for themselves.
    pub fn is_wrong(&self, member: &Member<'_>) -> bool {
        let is_owners = self.hold.owner_on_delete || member.place < self.workload.ordinals.floor;
        let may_stay = match member.is_trial {
            true => self.keeps_pods || (self.is_promoting && member.hash == self.aim),
            false => is_owners || member.hash == self.hold.stable,
        };
        !may_stay && !self.covers(member.place)
    }

    /// Each template's pods, in the shape of a ReplicaSet. The running revision's size is the number that it needs.
    pub fn sets(&self, versions: impl Iterator<Item = &'a Version> + Clone) -> BTreeMap<String, ReplicaSet> {
        let newest = versions.clone().filter(|it| it.hash == self.aim).map(|it| it.number).max();
        let needed = self.target.filter(|_| !(self.is_promoting && self.hold.owner_on_delete));
        let needed = needed.map(|target| self.workload.replicas.saturating_sub(target)).filter(|size| *size > 0);
        let describe = |version: &Version| {
            let pods = self.living().filter(|it| it.pod.revision_hash() == version.pod_hash);
            let size = needed.filter(|_| version.hash == self.aim && Some(version.number) == newest);
            let counts = |it: &&Member<'_>| self.is_available(it.place) && (size.is_none() || self.covers(it.place));
            let (all, available) = (count(pods.clone()), count(pods.filter(counts)));
            (version.meta.name.clone(), ReplicaSet::of_version(version, size.unwrap_or(all), all, available))
        };
        versions.map(describe).collect()
    }
}

fn planned(workload: &Workload, Revision { status, .. }: &Revision) -> Option<u32> {
    match status.phase {
        _ if status.outcome.is_some() => None,
        Phase::Promoting => Some(0),
        _ => {
            let is_separated = status.traffic.as_ref().is_some_and(|traffic| traffic.canary_service.is_some());
            let size = canary_size(workload, &status.plan.as_ref()?.spec, status.step?, is_separated);
            Some(workload.replicas - size)
        }
    }
}

pub(crate) fn canary_size(workload: &Workload, plan: &Plan, step: u32, is_separated: bool) -> u32 {
    let limit = if is_separated { most_beside_stable(workload, plan, step) } else { u32::MAX };
    plan.size_at(step, workload.replicas).min(limit).min(workload.replicas.saturating_sub(workload.ordinals.floor))
}
