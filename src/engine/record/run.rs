//! One pass over a running revision, on a draft of its status.

use super::draft::Draft;
use crate::engine::pass::{Event, Flow, Known, Pass, Stop};
use crate::model::status::Skipped;
use crate::model::{
    Cause, Hold, HookType, Kind, Note, Phase, Plan, Reason, Revision, RevisionStatus, Span, names, revision::Shortcut,
};
use crate::workloads::{ReplicaSet, Workload};

pub(crate) struct Run<'p, 'a> {
    pub pass: &'p mut Pass<'a>,
    pub seen: &'a Known<'a>,
    /// As it is stored.
    pub revision: &'a Revision,
    pub status: Draft,
    /// The plan in `status`, or the defaults.
    pub plan: Plan,
    /// Why it is paused, once this pass has looked.
    pub pause: Option<String>,
    /// The reason of the condition Stalled.
    pub(super) stalled: Option<&'static str>,
    /// The shortest limit that this pass has put on a wait for the cluster.
    pub(super) patience: Option<Span>,
    /// What is new in the timeline.
    pub(super) news: Vec<Event>,
    canary: (Option<&'a ReplicaSet>, String),
}

impl<'p, 'a> Run<'p, 'a> {
    pub(super) fn new(pass: &'p mut Pass<'a>, revision: &'a Revision) -> Self {
        let (seen, status) = (pass.seen, Draft(RevisionStatus { delay: None, ..revision.status.clone() }));
        let plan = status.plan.as_ref().map(|copy| copy.spec.clone()).unwrap_or_default();
        let canary = seen.canary_of(revision);
        Self {
            pass,
            seen,
            revision,
            status,
            plan,
            pause: None,
            stalled: None,
            patience: None,
            news: Vec::new(),
            canary,
        }
    }

    /// Adds to the timeline. That is stored before anything else is written.
    pub fn note(&mut self, reason: impl Reason, message: String) {
        self.status.0.message.clone_from(&message);
        self.news.push(Event::new(reason, message));
    }

    /// The same, unless the timeline has an entry of this reason that starts with `subject`.
    pub fn note_once(&mut self, reason: Note, subject: &str, message: String) {
        let stored = self.status.timeline.iter().map(|it| (&it.reason, &it.message));
        let mut all = stored.chain(self.news.iter().map(|it| (&it.reason, &it.message)));
        if !all.any(|(known, text)| known == reason.name() && text.starts_with(subject)) {
            self.note(reason, message);
        }
    }

    /// Changes the revision's own copy of the plan.
    pub fn amend_plan(&mut self, change: impl FnOnce(&mut Plan)) {
        change(&mut self.plan);
        self.status.0.plan.iter_mut().for_each(|copy| copy.spec.clone_from(&self.plan));
    }

    pub fn drop_steps(&mut self, cause: &str) {
        self.amend_plan(Plan::drop_steps);
        self.note(
            Note::NoCanary,
            format!("There can be no canary, because {cause}, so any checks come after the promotion"),
        );
    }

    /// Records a part of the plan that does not apply. Taking it out of the plan is the caller's job.
    pub fn skip(&mut self, kind: &str, name: String, cause: String) {
        let skipped = Skipped { kind: kind.into(), name, cause };
        if !self.revision.status.skipped.contains(&skipped) {
            self.note(Note::Skipped, skipped.describe());
        }
        self.status.0.skipped.push(skipped);
    }

    /// Whether the plan has asked for routes, and the workload has none of them.
    pub fn lacks_routes(&self) -> bool {
        self.plan.routes().is_empty() && self.status.skipped.iter().any(|it| it.kind == Skipped::ROUTE)
    }

    /// Whether the plan needs the Service to be kept from the canary.
    pub fn steers(&self) -> bool {
        let is_tested_first = self.plan.hooks.iter().any(|hook| hook.is(HookType::PreRollout));
        let awaits_test = self.lacks_routes() && self.plan.service().is_some() && is_tested_first;
        !self.plan.routes().is_empty() || self.plan.switches() || awaits_test
    }

    /// What this pass has added to the timeline.
    pub fn notes(&self) -> &[Event] {
        &self.news
    }

    /// Stops the pass, and has the state machine end the revision.
    pub fn end<T>(&self, cause: Cause, message: String) -> Flow<T> {
        Err(Stop::End(cause, message))
    }

    pub fn is_of_cluster_plan(&self) -> bool {
        self.status.plan.as_ref().is_some_and(|plan| plan.kind == Kind::ClusterPlan.name())
    }

    /// Whether the canary has a Service of its own, and the user's is kept from it.
    pub fn is_separated(&self) -> bool {
        self.status.traffic.as_ref().is_some_and(|traffic| traffic.canary_service.is_some())
    }

    pub fn is_routed(&self) -> bool {
        self.status.traffic.as_ref().is_some_and(|traffic| !traffic.routes.is_empty())
    }

    /// Blue/green with no router.
    pub fn switches(&self) -> bool {
        self.is_separated() && !self.is_routed()
    }

    /// A bypass and a way back wait for no window, freeze, blocker, queue or other workload.
    pub fn is_urgent(&self) -> bool {
        self.status.bypass.is_some() || self.revision.spec.fast_track == Some(Shortcut::Return)
    }

    pub fn step(&self) -> u32 {
        self.status.step.unwrap_or(0)
    }

    pub fn is_paused(&self) -> bool {
        self.status.clock.paused_at.is_some()
    }

    /// The held workload, if it is still the one that this revision was made for.
    pub fn held(&self) -> Option<(&'a Workload, &'a Hold)> {
        self.seen.held().filter(|(workload, _)| workload.meta.uid == self.revision.spec.workload.uid)
    }

    /// Whether the workload already stores another template than this revision's.
    pub fn is_overtaken(&self) -> bool {
        self.held().is_some_and(|(workload, _)| workload.hash != self.revision.spec.hash)
    }

    pub fn canary_hash(&self) -> String {
        self.canary.1.clone()
    }

    /// The pods that Rollgate started for this revision, or took back from the workload.
    pub fn canary(&self) -> Option<&'a ReplicaSet> {
        self.canary.0
    }

    /// Whether the checks judge pods that have taken stable's place.
    pub fn judges_in_place(&self) -> bool {
        self.plan.steps.is_empty() || self.status.is_baking()
    }

    /// Whether a bake follows the replacement of the pods.
    pub fn bakes(&self) -> bool {
        self.plan.bake.is_some() && self.status.bypass.is_none()
    }

    /// The pods that checks judge: the canary, or with no steps and in the bake those that have replaced stable.
    pub fn judged(&self) -> Option<&'a ReplicaSet> {
        if self.judges_in_place() { self.candidate() } else { self.canary() }
    }

    /// The ReplicaSet that runs this revision's template, whoever made it.
    pub fn candidate(&self) -> Option<&'a ReplicaSet> {
        self.canary().or_else(|| self.seen.owned_with(&self.revision.spec.hash))
    }

    pub fn baseline_hash(&self) -> String {
        names::canary_pod_hash(&format!("{}/baseline", self.revision.meta.uid))
    }

    pub fn baseline(&self) -> Option<&'a ReplicaSet> {
        self.seen
            .own_set(&names::hashed(&self.seen.handle.name, &self.baseline_hash()))
            .filter(|set| !set.meta.deleting)
    }

    pub fn wants_baseline(&self) -> bool {
        self.status.phase == Phase::Progressing
            && self.plan.has_baseline_at(self.step())
            && self.seen.stable().is_some()
            && self.seen.layout.has_room()
    }
}
