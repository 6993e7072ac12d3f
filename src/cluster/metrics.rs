//! Prometheus metrics. A label's values are fixed or limited, or name a workload only while its revision runs.

mod releases;

use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use jiff::Timestamp;
use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};

use self::releases::Releases;
use crate::model::{
    decision::Action,
    revision::Revision,
    span::Span,
    status::{Phase, RevisionStatus},
};

type Labels = Vec<(&'static str, String)>;
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;

pub struct Metrics {
    pub leader: Gauge,
    pub certificate_expiry: Gauge,
    finished: Family<Labels, Counter>,
    releases: Releases,
    unsent_records: Gauge,
    gate_waits: Histograms,
    admissions: Histograms,
    api_responses: Family<Labels, Counter>,
    kubernetes_calls: Family<Labels, Counter>,
    pub(super) watch_failures: Counter,
    running: Mutex<BTreeMap<(String, String), Running>>,
}

struct Running {
    phase: Phase,
    weight: u32,
    stalled: bool,
    gate: Option<(Action, Timestamp)>,
}

impl Default for Metrics {
    fn default() -> Self {
        let metrics = Self {
            leader: Gauge::default(),
            certificate_expiry: Gauge::default(),
            finished: Family::default(),
            releases: Releases::default(),
            unsent_records: Gauge::default(),
            gate_waits: Family::new_with_constructor(|| {
                Histogram::new([10.0, 60.0, 300.0, 1800.0, 7200.0, 28800.0, 86400.0])
            }),
            admissions: Family::new_with_constructor(|| Histogram::new([0.001, 0.005, 0.025, 0.1, 0.5, 2.5])),
            api_responses: Family::default(),
            kubernetes_calls: Family::default(),
            watch_failures: Counter::default(),
            running: Mutex::default(),
        };
        // A counter that first appears at 1 shows no increase, so the first failure would raise no alert.
        for phase in Phase::FINAL {
            metrics.finished.get_or_create(&vec![("result", phase.to_string())]).inc_by(0);
        }
        metrics
    }
}

impl Metrics {
    pub fn count_kubernetes_call(&self, method: &http::Method, result: Result<(), Option<u16>>) {
        let result = match result {
            Ok(()) => "ok",
            Err(Some(404 | 409)) => "stale",
            Err(Some(_)) => "refused",
            Err(None) => "unreachable",
        };
        self.kubernetes_calls.get_or_create(&vec![("method", method.to_string()), ("result", result.into())]).inc();
    }

    pub fn count_api_response(&self, code: u16) {
        self.api_responses.get_or_create(&vec![("code", code.to_string())]).inc();
    }

    pub fn time_admission(&self, hook: &'static str, result: &'static str, took: Duration) {
        self.admissions
            .get_or_create(&vec![("hook", hook.into()), ("result", result.into())])
            .observe(took.as_secs_f64());
    }

    pub fn count_transition(&self, before: &RevisionStatus, after: &RevisionStatus, now: Timestamp) {
        if after.phase.is_final() {
            self.finished.get_or_create(&vec![("result", after.phase.to_string())]).inc();
        }
        let identity = |status: &RevisionStatus| status.gate.as_ref().map(|gate| (gate.action, gate.first_decision));
        if let Some(gate) = before.gate.as_ref().filter(|_| identity(before) != identity(after)) {
            let waited = Span::between(gate.since, now).duration().as_secs_f64();
            self.gate_waits.get_or_create(&vec![("gate", gate.action.to_string())]).observe(waited);
        }
    }

    pub(crate) fn count_release(&self, namespace: &str, finished: &Revision) {
        self.releases.count(namespace, finished);
    }

    pub(crate) fn set_unsent_records(&self, count: usize) {
        self.unsent_records.set(count.try_into().unwrap_or(i64::MAX));
    }

    /// Publishes a workload's running revision, or that it has none.
    pub fn track(&self, namespace: &str, workload: &str, status: Option<&RevisionStatus>) {
        let mut running = self.running.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (namespace.to_owned(), workload.to_owned());
        let Some(status) = status else {
            running.remove(&key);
            return;
        };
        self.releases.expect(namespace);
        let gate = status.gate.as_ref().filter(|_| status.waiting_for.is_some()).map(|gate| (gate.action, gate.since));
        running.insert(
            key,
            Running { phase: status.phase, weight: status.weight, stalled: status.holds("Stalled"), gate },
        );
    }

    /// The OpenMetrics text.
    pub fn render(&self, now: Timestamp) -> String {
        let mut registry = Registry::with_prefix("rollgate");
        registry.register("leader", "1 on the replica that holds the Lease", self.leader.clone());
        registry.register(
            "certificate_expiry_timestamp_seconds",
            "When the serving certificate expires",
            self.certificate_expiry.clone(),
        );
        registry.register("revisions_finished", "Revisions that ended, by final phase", self.finished.clone());
        registry.register("gate_wait_seconds", "How long revisions stayed at a gate", self.gate_waits.clone());
        registry.register("admission_duration_seconds", "Time to answer an admission review", self.admissions.clone());
        registry.register("api_responses", "Responses of the HTTP API", self.api_responses.clone());
        registry.register(
            "kubernetes_requests",
            "Calls to the Kubernetes API, other than watches",
            self.kubernetes_calls.clone(),
        );
        registry.register("watch_failures", "Watches that had to be started again", self.watch_failures.clone());
        self.releases.register(&mut registry);
        // A former leader's count is out of date.
        if self.leader.get() == 0 {
            self.unsent_records.set(0);
        }
        registry.register(
            "records_unsent",
            "Finished revisions that the webhook for records does not have yet",
            self.unsent_records.clone(),
        );
        self.register_running(&mut registry, now);
        let mut text = String::new();
        encode(&mut text, &registry).map_or_else(|_| String::new(), |()| text)
    }

    fn register_running(&self, registry: &mut Registry, now: Timestamp) {
        let [phases, weights, stalled, waiting] = [(); 4].map(|()| Family::<Labels, Gauge>::default());
        for phase in Phase::UNFINISHED {
            phases.get_or_create(&vec![("phase", phase.to_string())]).set(0);
        }
        for ((namespace, workload), revision) in self.running.lock().unwrap_or_else(PoisonError::into_inner).iter() {
            let mut labels = vec![("workload_namespace", namespace.clone()), ("workload", workload.clone())];
            phases.get_or_create(&vec![("phase", revision.phase.to_string())]).inc();
            weights.get_or_create(&labels).set(revision.weight.into());
            stalled.get_or_create(&labels).set(revision.stalled.into());
            if let Some((gate, since)) = revision.gate {
                labels.push(("gate", gate.to_string()));
                waiting.get_or_create(&labels).set(now.as_second() - since.as_second());
            }
        }
        registry.register("revisions", "Running revisions, by phase", phases);
        registry.register("canary_weight", "The percentage of traffic on a running revision", weights);
        registry.register("revision_stalled", "1 while a running revision cannot go on", stalled);
        registry.register("gate_waiting_seconds", "How long a revision has been at its gate", waiting);
    }
}
