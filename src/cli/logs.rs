//! `rollgate logs`. It reads with the caller's own rights.

use anyhow::{Result, bail, ensure};
use futures::{AsyncBufReadExt, AsyncReadExt};
use kube::api::LogParams;
use serde::Deserialize;
use serde_json::Value;

use super::{
    Session,
    output::{self, complain},
    target::{Snapshot, Target},
};
use crate::{
    cluster::Place,
    effects::Query,
    model::{Note, Reason, json::Json, kept_log::KeptLog, kind::Kind, revision::Revision},
    workloads::pod::Pod,
};

/// With `--follow`, each pod keeps a connection open.
const MOST_FOLLOWED: usize = 20;
const LONGEST_LINE: u64 = 1 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// The workload, as in deploy/web
    target: Target,
    /// The revision [default: the newest]
    #[arg(long)]
    revision: Option<u32>,
    /// The container [default: one that has crashed, or else the one that kubectl would take]
    #[arg(short, long)]
    container: Option<String>,
    /// Go on printing until the pods that run now have stopped
    #[arg(short, long)]
    follow: bool,
    /// Print what the container logged before its last restart
    #[arg(short, long)]
    previous: bool,
    /// Print only this many of each pod's last lines
    #[arg(long)]
    tail: Option<u32>,
}

pub async fn run(session: &Session, arguments: Arguments) -> Result<()> {
    let (target, snapshot) = (&arguments.target, arguments.target.read(session).await?);
    let revision = match (arguments.revision, snapshot.latest()) {
        (Some(number), _) => snapshot.numbered(number)?,
        (None, Some(latest)) => latest,
        (None, None) => bail!("{target} has no revision, and so no canary; use `kubectl logs {target}`"),
    };
    let mut pods = pods_of(session, &snapshot, revision).await?;
    if pods.is_empty() {
        return print_kept(session, revision, arguments.tail).await;
    }
    if arguments.follow && pods.len() > MOST_FOLLOWED {
        complain(format!("Following {MOST_FOLLOWED} of the {} pods", pods.len()));
        pods.truncate(MOST_FOLLOWED);
    }
    let print = async |pod: &Value| {
        let name = pod["metadata"]["name"].text();
        let prefix = if pods.len() > 1 { format!("[{name}] ") } else { String::new() };
        let result = print_live(session, pod, &prefix, &arguments).await;
        result.inspect_err(|error| complain(format!("Cannot read the log of pod {name}: {error}"))).is_ok()
    };
    let mut results = Vec::new();
    for batch in pods.chunks(if arguments.follow { MOST_FOLLOWED } else { 1 }) {
        results.extend(futures::future::join_all(batch.iter().map(print)).await);
    }
    ensure!(results.contains(&true), "no log of revision {} could be read", revision.spec.number);
    Ok(())
}

/// A failed revision has none, though a retry may run pods with the same hash.
async fn pods_of(session: &Session, snapshot: &Snapshot, revision: &Revision) -> Result<Vec<Value>> {
    let (workload, status) = (&snapshot.workload, &revision.status);
    let Some(hash) = status.canary.pod_hash.clone().filter(|_| !revision.is_finished() || status.has_shipped()) else {
        return Ok(Vec::new());
    };
    let mut selector = workload.selector.clone();
    selector.match_labels.insert(workload.handle.hash_label().into(), hash);
    let found = session.cluster.query(&session.namespace, &Query::labelled(Kind::Pod, selector)).await?;
    Ok(found["items"].items().to_vec())
}

async fn print_live(session: &Session, pod: &Value, prefix: &str, arguments: &Arguments) -> Result<()> {
    let Pod { meta, crash, .. } = Pod::read(pod);
    let usual =
        pod.annotation("kubectl.kubernetes.io/default-container").or(pod["spec"]["containers"][0]["name"].as_str());
    let params = LogParams {
        container: arguments.container.clone().or(crash.map(|it| it.container)).or(usual.map(str::to_owned)),
        follow: arguments.follow,
        previous: arguments.previous,
        tail_lines: arguments.tail.map(Into::into),
        ..LogParams::default()
    };
    let (mut stream, mut line) =
        (Box::pin(session.cluster.log(&session.namespace, &meta.name, &params).await?), Vec::new());
    while (&mut stream).take(LONGEST_LINE).read_until(b'\n', &mut line).await? > 0 {
        if !output::log_line(&format!("{prefix}{}", String::from_utf8_lossy(&line))) {
            break;
        }
        line.clear();
    }
    Ok(())
}

async fn print_kept(session: &Session, revision: &Revision, tail: Option<u32>) -> Result<()> {
    let (number, status) = (revision.spec.number, &revision.status);
    let found = match session.cluster.get(Place::new(Kind::KeptLog, &session.namespace, &revision.meta.name)).await {
        Err(error) if error.code() == Some(403) => {
            bail!("you may not read kept logs here; ask for the ClusterRole view or rollgate-log-reader")
        }
        found => found?,
    };
    let Some(found) = found else {
        let lost = status.timeline.iter().find(|entry| entry.reason == Note::LogLost.name());
        let state = format!("It is {}: {}", status.phase, status.message);
        bail!("revision {number} has no pods, and no log of a crash. {}", lost.map_or(&state, |it| &it.message));
    };
    let KeptLog { pod, container, text } = KeptLog::deserialize(&found["spec"])?;
    complain(format!(
        "The pods of revision {number} are gone. Container {container} of pod {pod} crashed after these lines:"
    ));
    let skipped = tail.map_or(0, |tail| text.lines().count().saturating_sub(tail as usize));
    text.lines().skip(skipped).all(output::log_line);
    Ok(())
}
