//! When a promise cannot be kept through no fault of Rollgate's. Each excuse has one cause, and ends soon after it.

use std::collections::BTreeMap;

use crate::Verdict;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    /// No pod of an unapproved template starts, and no gate is passed without its approvals.
    Approval,
    /// Every backend that gets requests has pods that answer.
    Answers,
    /// Weight goes only to a Service with endpoints.
    Endpoints,
    /// A canary stops only after its drain.
    Drain,
    /// Pods that are replaced in place are stopped within maxUnavailable.
    Budget,
    /// A drain leaves a pod behind every backend that gets requests.
    Eviction,
    /// Two versions of a Recreate Deployment never run side by side.
    OneVersion,
    /// An unpromoted template gets no more requests than the plan says.
    Exposure,
    /// A rollback takes requests off the canary within seconds.
    Rollback,
    /// A step is left only on a fresh pass from that step, and nothing ships unchecked.
    Evidence,
    /// The worker's requests are bounded, and it repeats none in vain.
    Requests,
}

impl Promise {
    pub const ALL: [Self; 11] = {
        use Promise::*;
        [Approval, Answers, Endpoints, Drain, Budget, Eviction, OneVersion, Exposure, Rollback, Evidence, Requests]
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// The workload was created, so its first pods are still starting, and those of its predecessor stopping.
    Created,
    ScaledToZero,
    /// Nodes leave with their pods, whatever those carry.
    NodesLeft,
    /// They count as unavailable before the worker can know of them.
    NodesJoined,
    PodKilled,
    CanaryDeleted,
    ServiceDeleted,
    /// The Service was just changed for the new pods, or there is no room to switch it between two complete sets.
    ServiceMoved,
    /// The switch between two sets was cut short or taken back, so one Service has pods of two ports or labels, as in a rolling update.
    MixedRoll,
    /// A StatefulSet's owner keeps pods of another port or label, by a partition or OnDelete.
    LeftBehind,
    /// `onFailure: Stop` has left the pods of an earlier attempt in their places, which the next one has to cover.
    PodsKept,
    /// Stable has no ready pod, so the canary may get every request.
    CanaryAlone,
    /// Nothing can tell Rollgate whether the router has noticed.
    RouteDeleted,
    /// The owner's strategy allows a time with no pod, and pods are being replaced.
    GapAllowed,
    /// The strategy became Recreate while two versions ran.
    WasRolling,
    /// Paused by its owner halfway through a Recreate, the controller starts the old pods again, as it does without Rollgate.
    OwnerPaused,
    /// Size intents and the Pod hook fail open.
    WebhookDown,
    /// A DaemonSet or a StatefulSet has no stable pod left to keep the Service on.
    NoStablePod,
    /// The way back leads to pods that cannot start.
    StableBroken,
    /// Rollgate may not read or write what would take the requests off.
    Denied,
    /// After an outage the router learns of no new endpoint, and it had none yet, or a scale has taken those that it had.
    RouterBehind,
    /// The router goes on with an old route during a rollback or a bypass, which may give up on it.
    RouterDeaf,
}

impl Cause {
    /// What it excuses, and for how many more ticks in which Rollgate and the pods are able to recover.
    fn terms(self) -> (&'static [Promise], u32) {
        use Promise::*;
        match self {
            Self::Created => (&[Answers, Drain, OneVersion, Exposure], 20),
            Self::ScaledToZero => (&[Answers, Endpoints, Drain], 20),
            Self::NodesLeft => (&[Answers, Endpoints, Budget], 20),
            Self::NodesJoined => (&[Budget], 4),
            Self::PodKilled => (&[Answers, Endpoints, Budget], 20),
            Self::CanaryDeleted => (&[Answers, Endpoints], 20),
            Self::ServiceDeleted => (&[Answers, Endpoints, Exposure, Rollback], 15),
            Self::ServiceMoved => (&[Answers, Eviction, Exposure], 10),
            Self::MixedRoll => (&[Answers, Eviction], 10),
            Self::LeftBehind => (&[Answers, Exposure], 10),
            Self::PodsKept => (&[Exposure], 10),
            Self::CanaryAlone => (&[Exposure], 10),
            Self::RouteDeleted => (&[Answers, Drain, Exposure, Rollback], 4),
            Self::GapAllowed => (&[Answers], 20),
            Self::WasRolling => (&[OneVersion], 5),
            Self::OwnerPaused => (&[OneVersion], 15),
            Self::WebhookDown => (&[Answers, OneVersion, Budget, Exposure], 20),
            Self::NoStablePod => (&[Answers, Exposure], 15),
            Self::StableBroken => (&[Budget], 5),
            Self::RouterBehind => (&[Answers], 4),
            Self::Denied => (&[Rollback], 10),
            Self::RouterDeaf => (&[Rollback, Answers, Drain, Exposure], 10),
        }
    }
}

#[derive(Default)]
pub struct Excuses {
    ticks_left: BTreeMap<Cause, u32>,
}

impl Excuses {
    pub fn grant(&mut self, cause: Cause) {
        self.ticks_left.insert(cause, cause.terms().1);
    }

    pub fn grant_if(&mut self, holds: bool, cause: Cause) {
        if holds {
            self.grant(cause);
        }
    }

    pub fn has(&self, cause: Cause) -> bool {
        self.ticks_left.contains_key(&cause)
    }

    pub fn count_down(&mut self) {
        self.ticks_left.retain(|_, left| std::mem::replace(left, left.saturating_sub(1)) > 1);
    }

    pub fn cover(&self, promise: Promise) -> bool {
        self.ticks_left.keys().any(|cause| cause.terms().0.contains(&promise))
    }

    pub fn require(&self, promise: Promise, holds: bool, breach: impl FnOnce() -> String) -> Verdict {
        if holds || self.cover(promise) { Ok(()) } else { Err(format!("{promise:?}: {}", breach())) }
    }
}
