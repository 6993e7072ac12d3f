//! The pods of a workload that replaces them in place: how each is doing, and which of a DaemonSet's nodes have one.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{pod::Pod, workload::Workload};
use crate::model::{amount::Amount, plan::Plan, span::Span};

/// A pod that is unavailable for longer no longer counts as on its way.
const PATIENCE: Span = Span::seconds(60);

pub struct Fleet<'a> {
    pub pods: Vec<&'a Pod>,
    /// Nodes that should have a pod and have none. Their names are unknown.
    pub missing: u32,
    min_ready: Span,
    now: Timestamp,
}

pub fn count<T>(items: impl IntoIterator<Item = T>) -> u32 {
    u32::try_from(items.into_iter().count()).unwrap_or(u32::MAX)
}

/// How many of `nodes` a ready threshold lets stay unavailable.
pub fn slack(threshold: u32, nodes: u32) -> u32 {
    nodes - Amount::Percent(threshold).of(nodes)
}

/// Each canary pod takes the place of a stable one, and behind a pinned Service stable must still carry its share.
pub(crate) fn most_beside_stable(workload: &Workload, plan: &Plan, step: u32) -> u32 {
    let share = Amount::Percent(plan.weight_at(step)).of(workload.replicas);
    share.saturating_add(workload.max_unavailable).min(workload.replicas.saturating_sub(1)).max(1)
}

impl<'a> Fleet<'a> {
    pub fn new(workload: &Workload, pods: impl Iterator<Item = &'a Pod>, now: Timestamp) -> Self {
        // The controller replaces a pod as soon as its containers have ended.
        let pods: Vec<&Pod> = pods.filter(|pod| workload.meta.controls(&pod.meta) && !pod.ended).collect();
        let served = count(pods.iter().map(|pod| &pod.node).collect::<BTreeSet<_>>());
        let missing = workload.replicas.saturating_add(workload.misscheduled).saturating_sub(served);
        Self { pods, missing, min_ready: Span::seconds(workload.min_ready_seconds.into()), now }
    }

    pub fn is_available(&self, pod: &Pod) -> bool {
        pod.is_ready && !pod.meta.deleting && self.min_ready.after(pod.readiness_since) <= self.now
    }

    /// Unavailable for so long that the ready threshold may excuse it.
    pub fn is_lost(&self, pod: &Pod) -> bool {
        lost_at(pod).is_some_and(|at| at <= self.now)
    }

    /// Lost together with its node, whatever its template.
    pub fn is_on_dead_node(&self, pod: &Pod) -> bool {
        self.is_lost(pod) && (pod.is_cut_off || pod.deleted_by.is_some_and(|at| at <= self.now))
    }

    /// The moments at which these answers can change with no event.
    pub fn deadlines(&self) -> impl Iterator<Item = Timestamp> {
        let available =
            self.pods.iter().filter(|pod| pod.is_ready).map(|pod| self.min_ready.after(pod.readiness_since));
        available.chain(self.pods.iter().flat_map(|pod| [lost_at(pod), pod.deleted_by]).flatten())
    }

    /// The pods on `nodes`, without those of dead ones, and how many more of these nodes may be between two pods.
    pub fn on(&self, nodes: &[String]) -> (Vec<&'a Pod>, u32) {
        let nodes: BTreeSet<&String> = nodes.iter().collect();
        let mut pods: Vec<&Pod> = self.pods.iter().copied().filter(|pod| nodes.contains(&pod.node)).collect();
        let absent = count(&nodes).saturating_sub(count(&pods));
        pods.retain(|pod| !self.is_on_dead_node(pod));
        (pods, absent.min(self.missing))
    }

    /// How many of `nodes` must have an available pod.
    pub fn needed_on(&self, nodes: &[String], threshold: u32) -> u32 {
        let (pods, between) = self.on(nodes);
        let (all, lost) = (count(&pods) + between, count(pods.iter().filter(|pod| self.is_lost(pod))));
        all - lost.min(slack(threshold, all))
    }
}

fn lost_at(pod: &Pod) -> Option<Timestamp> {
    let since = if pod.is_ready { pod.deleted_by } else { Some(pod.readiness_since) };
    // A pod that fails its probe while it shuts down is still on time.
    let is_leaving = pod.deleted_by.filter(|_| !pod.is_cut_off);
    Some(PATIENCE.after(since?).max(is_leaving.unwrap_or(Timestamp::MIN)))
}
