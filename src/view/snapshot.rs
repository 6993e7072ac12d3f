//! One workload with its revisions, as they were read at one moment.

use serde_json::Value;

use crate::{
    effects::Query,
    model::{hash::template_hash, hold::release_hash, json::Json, marks::CONFIG, revision::Revision},
    workloads::workload::Workload,
};

/// The queries for the workload and for its revisions, each with the version that answered it.
pub(crate) type ReadAt = [(Query, String); 2];

/// The workload is read first, so its revisions may be a little newer.
pub(crate) struct Snapshot {
    pub object: Value,
    pub workload: Workload,
    /// Oldest first, each with the object that it was read from.
    pub revisions: Vec<(Revision, Value)>,
    pub read_at: ReadAt,
}

/// The hash of the template without its snapshots, which Rollgate may add after the apply.
pub(crate) fn own_part(template: &Value) -> String {
    let mut template = template.clone();
    template.set_annotation(CONFIG, None);
    template_hash(&template)
}

impl Snapshot {
    pub fn history(&self) -> impl DoubleEndedIterator<Item = &Revision> {
        self.revisions.iter().map(|(revision, _)| revision)
    }

    pub fn latest(&self) -> Option<&Revision> {
        self.history().next_back()
    }

    /// Whether there is no revision that a rollback could still end.
    pub fn is_settled(&self) -> bool {
        self.latest().is_none_or(|latest| latest.is_finished() || latest.status.outcome.is_some())
    }

    /// The last attempt at the first template that had this release. A later change may just have left the annotation on.
    pub fn of_release(&self, release: &str) -> Option<&Revision> {
        let attempts = || self.history().filter(|it| it.spec.release.as_deref() == Some(release));
        let template = own_part(&attempts().next()?.spec.template);
        attempts().rfind(|it| own_part(&it.spec.template) == template)
    }

    /// Whether a newer template took the place of this release, which may have had no revision yet.
    pub fn has_replaced(&self, release: &str) -> bool {
        let recorded = self.history().flat_map(|it| &it.spec.replaced_releases);
        let hash = release_hash(release);
        self.workload.hold.iter().flat_map(|hold| &hold.replaced_releases).chain(recorded).any(|it| *it == hash)
    }

    pub fn holds_change(&self) -> bool {
        self.workload.hold.as_ref().is_some_and(|hold| hold.stable != self.workload.hash)
    }

    /// A change is held, and no revision with a status describes it yet.
    pub fn awaits_revision(&self) -> bool {
        let Some(hold) = self.workload.hold.as_ref().filter(|_| self.holds_change()) else { return false };
        self.latest().is_none_or(|latest| match &hold.rejected {
            Some(_) => latest.revival().is_some() || !latest.status.is_written(),
            None => {
                !latest.status.is_written()
                    || latest.is_finished()
                    || (latest.spec.hash != self.workload.hash && !latest.status.holds("Paused"))
            }
        })
    }

    /// Why the change that is held cannot get a revision.
    pub fn unrecorded(&self) -> Option<&str> {
        self.workload.hold.as_ref()?.unrecorded.as_deref().filter(|_| self.latest().is_none_or(Revision::is_finished))
    }
}
