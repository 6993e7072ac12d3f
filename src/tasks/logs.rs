//! Reads the logs of some of the canary's pods and of stable's, and has them judged.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use jiff::Timestamp;
use kube::api::LogParams;
use regex::RegexSet;
use serde_json::Value;

use super::Context;
use crate::{
    cluster::Cluster,
    effects::{LogReview, Query, Reading},
    egress::{Failure, failure},
    logs::{self, Excerpt, Finding, Sample},
    model::{
        analysis::Verdict,
        json::Json,
        kind::Kind,
        logs::{KnownErrors, logs_are_off_in},
        selector::Selector,
    },
};

const MOST_PODS: usize = 5;
const MOST_CONTAINERS: usize = 4;
const MOST_LINES: usize = 4000;
const MOST_BYTES: u32 = 2 << 20;
const MOST_FIRST_BYTES: u32 = 256 << 10;
const PATIENCE: Duration = Duration::from_secs(10);
const AT_ONCE: usize = 2;

struct Container {
    pod: String,
    name: String,
    started: Timestamp,
}

struct Reader<'a> {
    cluster: &'a Cluster,
    namespace: &'a str,
    only: Option<&'a str>,
    ignored: RegexSet,
}

pub async fn run(context: &Context, namespace: &str, review: &LogReview) -> Result<Reading, Failure> {
    if !context.log_namespaces.iter().any(|it| it == "*" || it == namespace) {
        return Err(failure(logs_are_off_in(namespace)));
    }
    let (only, ignored) = (review.rule.container.as_deref(), review.rule.ignored().map_err(failure)?);
    let reader = Reader { cluster: &context.cluster, namespace, only, ignored };
    let canary = reader.read(review.canary.as_ref(), false).await?;
    if canary.is_empty() && review.canary.is_some() {
        return Err(failure(format!(
            "no new pod runs {}",
            only.map_or("a container".into(), |it| format!("a container named {it}"))
        )));
    }
    let stable = match reader.read(review.stable.as_ref(), true).await {
        Err(_) if review.remembered.is_some() => Vec::new(),
        read => read?,
    };
    let review = review.clone();
    in_background(move || Reading::Logs(Arc::new(compare(review, &canary, &stable)))).await
}

fn compare(review: LogReview, canary: &[Sample], stable: &[Sample]) -> (Finding, KnownErrors) {
    let known =
        review.remembered.filter(|_| stable.is_empty()).unwrap_or_else(|| logs::learn(stable, canary, review.interval));
    let finding = match review.canary {
        Some(_) => logs::judge(&review.rule, canary, &known, (review.interval, Timestamp::now())),
        None => Finding { result: Verdict::Passed, message: "stable's logs have been read".into(), new_lines: 0 },
    };
    (finding, known)
}

/// Admission shares the runtime's threads, and must not wait for megabytes of text.
async fn in_background<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Failure> {
    tokio::task::spawn_blocking(work).await.map_err(failure)
}

impl Reader<'_> {
    /// A node that does not answer is left out, unless none does.
    async fn read(&self, pods: Option<&Selector>, wants_starts: bool) -> Result<Vec<Sample>, Failure> {
        let Some(pods) = pods else { return Ok(Vec::new()) };
        let list =
            self.cluster.query(self.namespace, &Query::labelled(Kind::Pod, pods.clone())).await.map_err(failure)?;
        let mut pods: Vec<Vec<Container>> = list["items"].items().iter().map(|pod| self.containers(pod)).collect();
        pods.retain(|containers| !containers.is_empty());
        // The oldest have most to tell.
        pods.sort_by_key(|containers| containers.iter().map(|it| it.started).max());
        let containers: Vec<Container> = pods.into_iter().take(MOST_PODS).flatten().collect();
        let reads = futures::stream::iter(containers).map(|container| self.samples(container, wants_starts));
        let mut results: Vec<_> = reads.buffered(AT_ONCE).collect().await;
        if results.iter().any(Result::is_ok) {
            results.retain(Result::is_ok);
        }
        Ok(results.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
    }

    fn containers(&self, pod: &Value) -> Vec<Container> {
        let states =
            ["containerStatuses", "initContainerStatuses"].into_iter().flat_map(|it| pod["status"][it].items());
        let running = states.filter(|it| self.only.is_none_or(|name| it["name"] == name)).filter_map(|state| {
            Some(Container {
                pod: pod["metadata"]["name"].text().to_owned(),
                name: state["name"].text().to_owned(),
                started: state["state"]["running"]["startedAt"].text().parse().ok()?,
            })
        });
        // A pod that is stopping logs errors of its own kind.
        running.filter(|_| pod["metadata"]["deletionTimestamp"].is_null()).take(MOST_CONTAINERS).collect()
    }

    async fn samples(&self, container: Container, wants_start: bool) -> Result<Vec<Sample>, Failure> {
        let count = |bytes: &[u8]| bytes.iter().filter(|byte| **byte == b'\n').count();
        let mut end = self.bytes(&container, Some(MOST_LINES), MOST_BYTES).await?;
        let is_full = end.len() >= MOST_BYTES as usize;
        let is_whole = !is_full && count(&end) < MOST_LINES;
        if is_full {
            // The limit on bytes cuts off the newest lines, which matter most.
            end = self.bytes(&container, Some(count(&end) / 2 + 1), MOST_BYTES).await?;
        }
        let mut parts = vec![(end, if is_whole { Excerpt::Whole } else { Excerpt::End })];
        if wants_start && !is_whole {
            parts.push((self.bytes(&container, None, MOST_FIRST_BYTES).await?, Excerpt::Beginning));
        }
        let (times, ignored) = ((container.started, Timestamp::now()), self.ignored.clone());
        let sample = move |(bytes, excerpt): (Vec<u8>, _)| {
            Sample::read(&String::from_utf8_lossy(&bytes), excerpt, times, &ignored)
        };
        in_background(move || parts.into_iter().map(sample).collect()).await
    }

    async fn bytes(&self, container: &Container, last_lines: Option<usize>, most: u32) -> Result<Vec<u8>, Failure> {
        let params = LogParams {
            container: Some(container.name.clone()),
            timestamps: true,
            tail_lines: last_lines.and_then(|count| count.try_into().ok()),
            limit_bytes: Some(most.into()),
            ..LogParams::default()
        };
        let bytes = self.cluster.read_log(self.namespace, &container.pod, &params, (most.into(), PATIENCE)).await;
        bytes.map_err(|cause| failure(format!("the log of pod {} cannot be read: {cause}", container.pod)))
    }
}
