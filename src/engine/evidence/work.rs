//! Turns a check into the work of one measurement.

use jiff::Timestamp;

use crate::effects::{Baseline, JobRun, LogReview, Probing, Work};
use crate::engine::record::Run;
use crate::model::{Kind, analysis::Check, logs::Logs, names, source::Probe, template, template::Values, text_hash};

/// `check` is filled in. A provider's trial has no `due`.
pub(super) fn of(
    run: &Run<'_, '_>,
    check: &Check,
    due: Option<Timestamp>,
    scope: &str,
    after: Option<Timestamp>,
) -> Work {
    let interval = run.plan.interval(check);
    match (&check.probe, &check.job, &check.prometheus) {
        _ if let Some(rule) = &check.logs => Work::Logs(Box::new(log_review(run, check, rule, due.is_none()))),
        (Some(probe), ..) => Work::Probe(Box::new(probing(run, check, probe.clone()))),
        (_, Some(job), _) => Work::Job(JobRun {
            cron_job: job.cron_job.clone(),
            name: due.map(|_| names::job(&job.cron_job, &format!("{scope}/{after:?}"))),
            series: text_hash(&format!("{}/{}", run.revision.meta.uid, check.name), 20),
            owner: run.revision.meta.as_controller(Kind::Revision),
            environment: facts(run).into_iter().map(|(name, value)| (variable(&name), value)).collect(),
        }),
        (.., Some(source)) if check.compare.is_some() => {
            let since = due.map_or(run.revision.meta.created, |due| after.unwrap_or(interval.before(due)));
            Work::Count(Box::new(source.clone()), since)
        }
        _ => Work::Query(Box::new(check.clone()), interval),
    }
}

pub(super) fn service<'r>(run: &'r Run<'_, '_>) -> &'r str {
    let found = run.status.traffic.as_ref().and_then(|traffic| traffic.service.as_deref());
    found.or(run.plan.service()).unwrap_or(&run.seen.handle.name)
}

pub(super) fn facts(run: &Run<'_, '_>) -> Values {
    let (seen, service) = (run.seen, service(run));
    let canary_service = run.plan.traffic.as_ref().and_then(|traffic| traffic.canary_service.clone());
    let canary_service = canary_service.unwrap_or_else(|| names::canary_service(service));
    let has_baseline = run.wants_baseline();
    let facts = [
        (
            "baseline.service",
            if has_baseline && run.is_separated() { names::baseline_service(service) } else { service.to_owned() },
        ),
        ("baseline.hash", compared(run).0),
        ("namespace", seen.namespace.clone()),
        ("workload", seen.handle.name.clone()),
        ("service", service.to_owned()),
        ("canary.service", if run.judges_in_place() { service.to_owned() } else { canary_service }),
        ("canary.hash", judged_hash(run)),
        ("stable.hash", seen.stable().map(|set| set.pod_hash.clone()).unwrap_or_default()),
    ];
    facts.map(|(name, value)| (name.to_owned(), value)).into()
}

fn judged_hash(run: &Run<'_, '_>) -> String {
    run.judged().map_or_else(|| run.canary_hash(), |set| set.pod_hash.clone())
}

/// The hash of the pods that the canary is compared with, and a value that changes when they are resized.
fn compared(run: &Run<'_, '_>) -> (String, u32) {
    if run.wants_baseline() {
        return (run.baseline_hash(), run.baseline().map_or(0, |set| set.meta.generation + set.available));
    }
    run.seen.stable().map(|set| (set.pod_hash.clone(), set.meta.generation)).unwrap_or_default()
}

pub(super) fn fill(run: &Run<'_, '_>, check: &Check) -> Result<Check, String> {
    let mut values = run.plan.values(check);
    values.extend(facts(run));
    // The workload's owner chooses its name and variables, and must not steer the cluster's credentials with them.
    if run.is_of_cluster_plan() && check.secret().is_some() && check.url().is_some_and(|url| url.contains("{{")) {
        return Err("in a ClusterRolloutPlan, a check with a secretRef needs a URL without templates".into());
    }
    template::fill(check, &values)
}

fn variable(fact: &str) -> String {
    format!("ROLLGATE_{}", fact.replace('.', "_").to_uppercase())
}

fn probing(run: &Run<'_, '_>, check: &Check, mut probe: Probe) -> Probing {
    let has_host = probe.headers.keys().any(|name| name.eq_ignore_ascii_case("host"));
    let host = run.status.traffic.as_ref().and_then(|traffic| traffic.host.clone());
    probe.headers.extend(host.filter(|_| probe.gateway.is_some() && !has_host).map(|host| ("host".to_owned(), host)));
    let (pod_hash, generation) = compared(run);
    Probing {
        probe,
        interval: run.plan.interval(check),
        hash_label: run.seen.handle.hash_label(),
        service: service(run).to_owned(),
        pod_hash: judged_hash(run),
        pods: run.judged().map_or((0, 0), |set| (set.meta.generation, set.available)),
        baseline: check.compare.as_ref().map(|compare| Baseline {
            pod_hash,
            generation,
            slower_than: compare.slower_than,
        }),
    }
}

fn log_review(run: &Run<'_, '_>, check: &Check, rule: &Logs, is_trial: bool) -> LogReview {
    let pods = |hash: &str| run.held().map(|(workload, _)| workload.selector.and(workload.handle.hash_label(), hash));
    let remembered = run.status.checks.iter().find(|it| it.name == check.name).and_then(|it| it.known_errors.clone());
    let stable = run.seen.stable().filter(|_| is_trial || !run.judges_in_place());
    LogReview {
        rule: rule.clone(),
        interval: run.plan.interval(check),
        canary: pods(&judged_hash(run)).filter(|_| !is_trial),
        stable: stable.and_then(|set| pods(&set.pod_hash)),
        remembered,
    }
}
