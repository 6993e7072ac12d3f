//! How often each namespace releases, how long that takes, and how often it fails.

use std::{
    collections::BTreeSet,
    sync::{Mutex, PoisonError},
};

use prometheus_client::{
    metrics::{counter::Counter, family::Family, histogram::Histogram},
    registry::Registry,
};

use super::{Histograms, Labels};
use crate::model::{
    revision::{Revision, Shortcut},
    span::Span,
    status::Phase,
};

/// Namespaces for previews come and go without end. Those beyond this number share the empty name.
const MOST_NAMESPACES: usize = 500;
const PROMOTED: &str = "promoted";
const FAILED: &str = "failed";

pub(super) struct Releases {
    counts: Family<Labels, Counter>,
    lead_times: Histograms,
    namespaces: Mutex<BTreeSet<String>>,
}

impl Default for Releases {
    fn default() -> Self {
        let buckets = || Histogram::new([30.0, 120.0, 300.0, 900.0, 1800.0, 3600.0, 14400.0, 86400.0, 604800.0]);
        Self {
            counts: Family::default(),
            lead_times: Family::new_with_constructor(buckets),
            namespaces: Mutex::default(),
        }
    }
}

fn with_result(labels: &Labels, result: &str) -> Labels {
    labels.iter().cloned().chain([("result", result.to_owned())]).collect()
}

impl Releases {
    /// Starts a namespace's series at 0, since one that first appears at 1 shows no increase. Returns its labels.
    pub fn expect(&self, namespace: &str) -> Labels {
        let mut known = self.namespaces.lock().unwrap_or_else(PoisonError::into_inner);
        let name = if known.len() < MOST_NAMESPACES || known.contains(namespace) { namespace } else { "" };
        let labels = vec![("workload_namespace", name.to_owned())];
        if known.insert(name.to_owned()) {
            for result in [PROMOTED, FAILED] {
                self.counts.get_or_create(&with_result(&labels, result)).inc_by(0);
            }
            drop(self.lead_times.get_or_create(&labels));
        }
        labels
    }

    /// A restart releases nothing, and neither does a change that was replaced or taken back.
    pub fn count(&self, namespace: &str, finished: &Revision) {
        let outcome = finished.status.outcome.as_ref().filter(|_| finished.spec.fast_track != Some(Shortcut::Restart));
        let Some(outcome) = outcome.filter(|it| it.becomes_stable || it.phase == Phase::Failed) else { return };
        let labels = self.expect(namespace);
        self.counts.get_or_create(&with_result(&labels, if outcome.becomes_stable { PROMOTED } else { FAILED })).inc();
        if outcome.becomes_stable {
            let took = Span::between(finished.applied_at(), outcome.at).duration();
            self.lead_times.get_or_create(&labels).observe(took.as_secs_f64());
        }
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register("releases", "Changes that were promoted or have failed", self.counts.clone());
        registry.register(
            "release_duration_seconds",
            "Time from the apply to the end of the promotion",
            self.lead_times.clone(),
        );
    }
}
