//! Names of the objects that Rollgate creates. All are deterministic, so a repeated write collides.

pub use super::syntax::{is_kind, is_label, is_object_name, is_path_segment, is_service_name, label};
use super::{
    handle::Handle,
    hash::{native_hash, text_hash},
    syntax::{LABEL_LIMIT, NAME_LIMIT, fit},
    workload_kind::WorkloadKind,
};

/// A Deployment and a DaemonSet can share a name, and their revisions must not.
pub fn revision(workload: &Handle, number: u32) -> String {
    fit(&workload.name, &format!("{}-{number}", workload.facts().revision_suffix), NAME_LIMIT)
}

/// The revisions of DaemonSet `web` and of Deployment `web.ds` would share names. The second to need one gets this.
pub(crate) fn revision_apart(workload: &Handle, number: u32) -> Option<String> {
    let suffix = format!(".{}-{number}", text_hash(&workload.to_string(), 10));
    let stem = format!("{}{}", workload.name, workload.facts().revision_suffix);
    let ends_like = |row: &WorkloadKind| !row.revision_suffix.is_empty() && stem.ends_with(row.revision_suffix);
    WorkloadKind::ALL.iter().any(ends_like).then(|| fit(&workload.name, &suffix, NAME_LIMIT))
}

/// Taken from the revision's uid, so that no attempt ever meets an earlier attempt's pods.
pub fn canary_pod_hash(revision_uid: &str) -> String {
    text_hash(revision_uid, 10)
}

/// The same as the Deployment controller would spell it.
pub(crate) fn native_pod_hash(seed: &str) -> String {
    native_hash(seed, 10)
}

/// For a ReplicaSet, a ControllerRevision or a snapshot.
pub fn hashed(stem: &str, hash: &str) -> String {
    fit(stem, &format!("-{hash}"), NAME_LIMIT)
}

pub fn job(cron_job: &str, attempt: &str) -> String {
    fit(cron_job, &format!("-{}", text_hash(attempt, 10)), LABEL_LIMIT)
}

/// The key of a Flagger gate in its ConfigMap.
pub fn flagger_gate(namespace: &str, name: &str, switch: &str) -> String {
    fit(&format!("{namespace}.{name}"), &format!(".{switch}"), NAME_LIMIT)
}

pub fn event(workload: &str, at: jiff::Timestamp) -> String {
    fit(workload, &format!(".{:x}", at.as_nanosecond()), NAME_LIMIT)
}

/// The engine calls a route of another namespace `NAMESPACE/NAME`. This takes such a name apart.
pub(crate) fn unqualified(name: &str) -> (Option<&str>, &str) {
    name.split_once('/').map_or((None, name), |(namespace, name)| (Some(namespace), name))
}

pub fn canary_service(service: &str) -> String {
    fit(service, "-canary", LABEL_LIMIT)
}

pub fn baseline_service(service: &str) -> String {
    fit(service, "-baseline", LABEL_LIMIT)
}

/// For the copy of a route that belongs to one of Rollgate's Services.
pub fn companion(route: &str, service: &str) -> String {
    fit(route, &format!(".{service}"), NAME_LIMIT)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn workload_id(name: &str) -> String {
        Handle::from(name).id()
    }

    #[test]
    fn short_names_stay_readable() {
        assert_eq!(workload_id("web"), "deployment.web");
        assert_eq!(revision(&"web".into(), 12), "web-12");
        assert_eq!(
            (revision(&"daemonset/web".into(), 1), workload_id("daemonset/web")),
            ("web.ds-1".into(), "daemonset.web".into())
        );
        assert_eq!(canary_service("web"), "web-canary");
    }

    #[test]
    fn long_names_fit_and_stay_distinct() {
        let (one, two) = ("a.".repeat(126) + "x", "a.".repeat(126) + "y");
        assert_ne!(workload_id(&one), workload_id(&two));
        assert_ne!(revision(&one.as_str().into(), 1), revision(&two.as_str().into(), 1));
        assert!(workload_id(&one).len() <= 63 && is_object_name(&workload_id(&one)));
        assert!(is_object_name(&revision(&one.as_str().into(), u32::MAX)));
        assert!(is_object_name(&hashed(&one, "0123456789")));
        assert!(is_service_name(&canary_service(&"s".repeat(63))));
    }
}
