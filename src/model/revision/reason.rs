//! The one-word reasons of timeline entries and Events. Each comment is also that reason's line in the manual.

/// What every reason knows about itself.
pub(crate) trait Reason: Copy + 'static {
    const ALL: &'static [Self];

    fn name(self) -> &'static str;
    /// Whether its Event has the type Warning.
    fn is_warning(self) -> bool;
    fn meaning(self) -> &'static str;
}

macro_rules! reasons {
    ($(#[$about:meta])* $group:ident { $(#[doc = $meaning:literal] $name:ident: $severity:ident,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum $group {
            $(#[doc = $meaning] $name,)*
        }

        impl Reason for $group {
            const ALL: &'static [Self] = &[$(Self::$name),*];

            fn name(self) -> &'static str {
                match self { $(Self::$name => stringify!($name),)* }
            }

            fn is_warning(self) -> bool {
                match self { $(Self::$name => $severity,)* }
            }

            fn meaning(self) -> &'static str {
                match self { $(Self::$name => $meaning.trim_start(),)* }
            }
        }
    };
}

const NORMAL: bool = false;
const WARNING: bool = true;

reasons! {
    /// Something that happens in the course of a revision.
    Note {
        /// Rollgate is holding a new pod template, and has recorded it as this revision.
        Held: NORMAL,
        /// The revision has found its plan, and has taken a copy of it.
        Planned: NORMAL,
        /// The plan or one of its variables was edited, and the revision follows the edit.
        PlanChanged: NORMAL,
        /// The plan that the label names is missing or invalid. The revision waits until you create or correct it.
        NoPlan: WARNING,
        /// The plan asks for protection that this revision does not get, or has a check that can hardly fail.
        Unprotected: WARNING,
        /// A Service has no ready stable pod while the change is held. The message says why, and what to do.
        StableUnreachable: WARNING,
        /// The workload is part of a release with the other workloads that the message lists.
        Together: NORMAL,
        /// A workload in `rollgate.dev/release-with` is not part of the release. The message says why.
        MemberLeftOut: WARNING,
        /// The revision has reached a gate, and waits for an approval or for a hook.
        Waiting: NORMAL,
        /// A freeze, a window, a blocker, `after`, the limit on running rollouts or another workload of the release keeps a gate shut.
        Delayed: NORMAL,
        /// A blocker's source does not answer, and `onError: Pass` lets the revision go on without it.
        BlockerIgnored: WARNING,
        /// The same change has failed, or was rolled back, in a place that the gate's `after` names.
        FailedElsewhere: WARNING,
        /// A gate has opened. The message says who approved it.
        Approved: NORMAL,
        /// The revision has passed `confirmRollout`, so its pods may start.
        Started: NORMAL,
        /// Rollgate has found the Service and the routes, and says how it will split the requests.
        TrafficFound: NORMAL,
        /// An optional route or check of the plan does not apply to this workload.
        Skipped: NORMAL,
        /// With no route, the Service was kept from the canary at weight 0, and now selects its pods too.
        Joining: NORMAL,
        /// A route that the plan leaves out will send requests to the canary too. The message names it.
        AlsoSplit: WARNING,
        /// No canary can run beside the stable pods, so the checks will run after the new pods have replaced them.
        NoCanary: NORMAL,
        /// The canary has no room beside all stable pods, so the revision goes on as with `capacity: Replace`.
        NoRoom: NORMAL,
        /// Rollgate has chosen the nodes that run a DaemonSet's canary.
        NodesChosen: NORMAL,
        /// A step has begun, or has begun again because its canary was deleted.
        StepStarted: NORMAL,
        /// The step has its pods and its weight. Its duration and its checks count from here.
        StepReached: NORMAL,
        /// A check has failed, but fewer times than `failureThreshold`. The step waits until it passes again.
        CheckHalted: WARNING,
        /// A hook has failed, but not so that it rolls the revision back.
        HookRefused: WARNING,
        /// Someone has paused the revision or its Deployment.
        Paused: NORMAL,
        /// The pause is over.
        Resumed: NORMAL,
        /// The revision makes no progress and is not rolled back: it was bypassed, is already ending, or has `onDeadline: Report`.
        Stalled: WARNING,
        /// The revision has failed, and under `onFailure: Stop` its new pods stay until someone rolls back, retries or applies a fix.
        Stopped: WARNING,
        /// Someone has shipped the change without its remaining gates and steps.
        Bypassed: WARNING,
        /// The revision has passed every gate, and its pods are replacing the stable ones.
        Promoting: NORMAL,
        /// There was no canary, so the checks now judge the pods that have replaced the stable ones.
        Checking: NORMAL,
        /// Requests are moving from the canary's Service back to yours in the steps that `traffic.handBack` sets.
        HandingBack: NORMAL,
        /// The new pods have replaced the stable ones, and are watched for the plan's `bake`.
        Baking: NORMAL,
        /// The new template is the stable one now. Only the clean-up is left.
        Promoted: NORMAL,
        /// A router has not confirmed a change, and a rollback or a bypass goes on without that. Check the router.
        RouterSilent: WARNING,
        /// A new pod has crashed, and `rollgate logs` shows the last lines of its log.
        LogKept: NORMAL,
        /// A new pod has crashed, and the last lines of its log could not be kept.
        LogLost: NORMAL,
        /// The canary gets no new requests, and Rollgate waits for `traffic.drain` so that the last ones can finish.
        Draining: NORMAL,
        /// An alert could not be delivered. The rollout is not affected.
        AlertFailed: WARNING,
        /// The clean-up after a promotion is complete.
        Succeeded: NORMAL,
        /// The clean-up after a rollback is complete. The rejected template stays stored, and does not run.
        Failed: WARNING,
        /// The clean-up is complete, and a newer revision can start.
        Superseded: NORMAL,
        /// The clean-up is complete, and there is no change left to roll out.
        Cancelled: NORMAL,
    }
}

reasons! {
    /// Why a revision ends before its promotion is complete.
    Cause {
        /// A person or a `rollback` hook has rolled it back.
        RolledBack: WARNING,
        /// A check has failed `failureThreshold` times, or a comparison has shown that the canary is worse.
        CheckFailed: WARNING,
        /// A `pre-rollout` or `rollout` hook has failed `failureThreshold` times.
        HookFailed: WARNING,
        /// The new pods cannot run, for example because they crash or their image cannot be pulled.
        PodFailed: WARNING,
        /// The new template lacks a port that the Service targets by its name.
        PortMissing: WARNING,
        /// A gateway has reported that it cannot serve the match, the mirror or the sticky cookie of a step.
        RouteBroken: WARNING,
        /// It has waited for the cluster for `progressDeadline` and made no progress.
        ProgressDeadlineExceeded: WARNING,
        /// A gate was not approved within its `timeout`.
        GateTimedOut: WARNING,
        /// Another workload of its release has failed or was reverted.
        MemberFailed: WARNING,
        /// Someone has applied a newer template.
        NewTemplate: NORMAL,
        /// The Deployment's strategy became `Recreate` just as the rollout began, so a new revision takes over.
        NewStrategy: NORMAL,
        /// Someone has applied the stable template again.
        Reverted: NORMAL,
        /// The workload was deleted.
        WorkloadDeleted: NORMAL,
        /// Someone has removed Rollgate's hold from the workload by hand.
        HoldRemoved: NORMAL,
    }
}

reasons! {
    /// A warning that no revision can record, and so is only an Event on the workload.
    Notice {
        /// Someone has used the verb `bypass` for a change that needs it, such as removing the plan's label.
        BypassUsed: WARNING,
        /// The change is held, but its revision cannot be created. The message has the cause and the way out.
        NotRecorded: WARNING,
        /// The revision's status cannot be written, so it is out of date. Check Rollgate's rights and your policies.
        StatusRefused: WARNING,
        /// A copy of a ConfigMap or a Secret cannot be written, so an edit of it is not held.
        ConfigRefused: WARNING,
        /// A newer version of Rollgate wrote this revision, and this one leaves it alone. Finish the upgrade.
        NewerRevision: WARNING,
        /// The webhook in the chart's value `record` did not take a finished revision's record. The message has the cause.
        RecordNotDelivered: WARNING,
    }
}

impl Note {
    /// Whether it is for the timeline alone. Each Event is a write, and the one before or after these tells as much.
    pub(crate) fn is_detail(reason: &str) -> bool {
        [Self::Planned, Self::Started, Self::TrafficFound, Self::StepStarted, Self::Promoted, Self::Draining]
            .iter()
            .any(|note| note.name() == reason)
    }
}
