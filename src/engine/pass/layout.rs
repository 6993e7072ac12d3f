//! How to find the pods of each template. Each kind of workload has its own way.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::model::{Kind, Revision, Selector};
use crate::workloads::{Pod, ReplicaSet, Workload, version::Version};

/// The pods of each template, by name. Where there is no such object, they still take the shape of a ReplicaSet.
pub(crate) type Sets = BTreeMap<String, ReplicaSet>;

pub(crate) struct Ungrouped<'a> {
    pub versions: &'a BTreeMap<String, Version>,
    pub pods: &'a BTreeMap<String, Pod>,
}

/// The defaults are those of a workload that controls its pods itself.
pub(crate) trait Layout {
    /// The kinds of object, among those with the workload's selector, that show its templates and their pods.
    fn history(&self) -> &'static [Kind] {
        &[Kind::ControllerRevision, Kind::Pod]
    }

    /// Whether new pods can run beside a complete set of old ones.
    fn has_room(&self) -> bool;

    /// Finished revisions are most of what there is to read, so they are otherwise read only when they are asked for.
    fn needs_past_revisions(&self) -> bool {
        false
    }

    /// `None` if the ReplicaSets are the sets.
    fn group(&self, _: &Workload, _running: Option<&Revision>, _: Ungrouped<'_>, _now: Timestamp) -> Option<Sets> {
        None
    }

    /// Selects at least the pods of a set.
    fn selector(&self, workload: Option<&Workload>, _: &ReplicaSet) -> Selector {
        workload.map(|workload| workload.selector.clone()).unwrap_or_default()
    }

    fn has_pod(&self, workload: Option<&Workload>, set: &ReplicaSet, pod: &Pod) -> bool {
        workload.is_some_and(|workload| workload.meta.controls(&pod.meta)) && pod.revision_hash() == set.pod_hash
    }

    /// The revision's canary, and the hash in its pods' label. `own` is the workload's own set of that template.
    fn canary<'a>(&self, _: &Revision, _: &'a Sets, own: Option<&'a ReplicaSet>) -> (Option<&'a ReplicaSet>, String) {
        (own.filter(|set| set.pods > 0), own.map(|set| set.pod_hash.clone()).unwrap_or_default())
    }
}
