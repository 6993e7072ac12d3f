//! The hash in a canary's name and labels.
//!
//! Datadog and others find a ReplicaSet's Deployment only if its name ends in Kubernetes' own alphabet. Earlier versions
//! of Rollgate use hexadecimal hashes, and one of them may have begun a revision, or take it over during an upgrade.

use crate::engine::pass::Sets;
use crate::model::{Revision, marks, names};

/// A canary that exists keeps its hash, whichever version has made it.
pub(super) fn canary_hash(revision: &Revision, sets: &Sets) -> String {
    let mut hashes = [names::canary_pod_hash(&revision.meta.uid), names::native_pod_hash(&revision.meta.uid)];
    // An earlier version would point a subset at the hash that it expects, and so at no pod.
    let is_subset = revision.status.traffic.as_ref().is_some_and(|traffic| traffic.by_subset);
    if revision.meta.marks.contains_key(marks::NATIVE_HASH) && !is_subset {
        hashes.reverse();
    }
    let exists = |hash: &str| sets.contains_key(&names::hashed(&revision.spec.workload.name, hash));
    let [wanted, other] = hashes;
    if exists(&other) && !exists(&wanted) { other } else { wanted }
}
