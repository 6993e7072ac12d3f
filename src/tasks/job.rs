//! Runs the Job of an opted-in CronJob, and waits for its result.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    cluster::{self, Cluster, Place, version_of},
    effects::{JobRun, Query, Reading},
    egress::{Failure, failure},
    model::{
        json::Json,
        kind::Kind,
        marks::{CHECK, RUNNABLE},
        selector::Selector,
    },
};

const DEFAULT_DEADLINE: u32 = 600;
/// For the Job's controller to stop its pods and report.
const GRACE: Duration = Duration::from_secs(120);

pub async fn run(cluster: &Cluster, namespace: &str, run: &JobRun) -> Result<Reading, Failure> {
    let template = template(cluster, namespace, &run.cron_job).await?;
    let Some(name) = &run.name else {
        return Ok(Reading::Ran { has_succeeded: true, message: format!("CronJob {} can be run", run.cron_job) });
    };
    let job = manifest(template, run, name);
    remove(cluster, namespace, run, |other| other["metadata"]["name"] != **name).await.map_err(failure)?;
    match cluster.create(Kind::Job, namespace, &job).await {
        // An earlier leader has started it.
        Err(error) if error.code() == Some(409) => {}
        created => drop(created.map_err(failure)?),
    }
    let limit = Duration::from_secs(job["spec"]["activeDeadlineSeconds"].count().into()) + GRACE;
    let result = tokio::time::timeout(limit, result(cluster, namespace, run, name)).await;
    result.unwrap_or_else(|_| Err(failure(format!("Job {name} has not ended at its deadline"))))
}

/// Stops a run whose result is no longer wanted. A finished Job stays, with its logs.
pub async fn cancel(cluster: Cluster, namespace: String, run: JobRun) {
    let is_running = |job: &Value| job["metadata"]["name"].as_str() == run.name.as_deref() && end(job).is_none();
    if let Err(error) = remove(&cluster, &namespace, &run, is_running).await {
        tracing::warn!(namespace, job = run.name, %error, "cannot stop a Job");
    }
}

pub(crate) async fn template(cluster: &Cluster, namespace: &str, name: &str) -> Result<Value, Failure> {
    let found = cluster.get(Place::new(Kind::CronJob, namespace, name)).await.map_err(|error| match error.code() {
        Some(403) => failure(format!(
            "Rollgate may not run Jobs in namespace {namespace}; add it to the chart's jobs.namespaces"
        )),
        _ => failure(error),
    })?;
    match found.filter(|it| it.label(RUNNABLE) == Some("true")) {
        None => Err(failure(format!("there is no CronJob {name} with the label {RUNNABLE}=true"))),
        Some(found) if found["spec"]["suspend"] != true => {
            Err(failure(format!("CronJob {name} runs on its own schedule; set spec.suspend")))
        }
        Some(mut found) => Ok(found["spec"]["jobTemplate"].take()),
    }
}

fn manifest(mut job: Value, run: &JobRun, name: &str) -> Value {
    let deadline = job["spec"]["activeDeadlineSeconds"].as_u64().unwrap_or(DEFAULT_DEADLINE.into());
    let ours = json!({
        "apiVersion": Kind::Job.api_version(), "kind": Kind::Job.name(),
        "metadata": {"name": name, "namespace": null, "labels": {CHECK: run.series}, "ownerReferences": [run.owner]},
        // A short time to live could take the Job away before its result is read.
        "spec": {"activeDeadlineSeconds": deadline, "ttlSecondsAfterFinished": null, "suspend": null},
    });
    json_patch::merge(&mut job, &ours);
    for list in ["initContainers", "containers"] {
        let containers = job.pointer_mut(&format!("/spec/template/spec/{list}")).and_then(Value::as_array_mut);
        for container in containers.into_iter().flatten() {
            // First, so that the user's own variables can refer to them.
            let facts = run.environment.iter().map(|(name, value)| json!({"name": name, "value": value}));
            let variables: Value = facts.chain(container["env"].items().iter().cloned()).collect();
            container.put(&["env"], variables);
        }
    }
    job
}

fn is_ours(job: &Value, run: &JobRun) -> bool {
    job["metadata"]["ownerReferences"][0]["uid"] == run.owner["uid"]
}

/// The condition that ends a Job.
fn end(job: &Value) -> Option<&Value> {
    let is_end = |it: &&Value| it["status"] == "True" && (it["type"] == "Complete" || it["type"] == "Failed");
    job["status"]["conditions"].items().iter().find(is_end)
}

async fn result(cluster: &Cluster, namespace: &str, run: &JobRun, name: &str) -> Result<Reading, Failure> {
    let query = Query::named(Kind::Job, name);
    loop {
        let list = cluster.query(namespace, &query).await.map_err(failure)?;
        let job = Some(&list["items"][0]).filter(|job| is_ours(job, run));
        let job = job.ok_or_else(|| failure(format!("Job {name} was deleted, or is someone else's")))?;
        if let Some(end) = end(job) {
            let has_succeeded = end["type"] == "Complete";
            let message = if has_succeeded {
                format!("Job {name} succeeded")
            } else {
                format!("Job {name} failed: {}; see `kubectl logs job/{name} -n {namespace}`", end["message"].text())
            };
            return Ok(Reading::Ran { has_succeeded, message });
        }
        cluster.changed_since(namespace, &query, version_of(&list).to_owned()).await.map_err(failure)?;
    }
}

/// Deletes those of the check's Jobs that are `chosen`.
async fn remove(
    cluster: &Cluster,
    namespace: &str,
    run: &JobRun,
    chosen: impl Fn(&Value) -> bool,
) -> cluster::Result<()> {
    let jobs = cluster.query(namespace, &Query::labelled(Kind::Job, Selector::label(CHECK, &run.series))).await?;
    for job in jobs["items"].items().iter().filter(|job| is_ours(job, run) && chosen(job)) {
        let place = Place::new(Kind::Job, namespace, job["metadata"]["name"].text());
        match cluster.delete(place, job["metadata"]["uid"].text(), None).await {
            Err(error) if error.is_stale() => {}
            deleted => deleted?,
        }
    }
    Ok(())
}
