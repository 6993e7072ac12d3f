//! `rollgate wait`.

use std::{cell::RefCell, collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt};
use serde_json::Value;

use super::{
    Session, TimedOut, inventory,
    output::complain,
    say,
    target::{Snapshot, Target, is_passing},
};
use crate::{
    cluster::Place,
    model::{
        amount::Amount,
        handle::Handle,
        hash::template_hash,
        json::{Json, one_line},
        marks::{CONFIG, RELEASE},
        span::Span,
    },
    workloads::config::{self, Config, Source},
};

const RETRY: Duration = Duration::from_secs(1);
/// Each has two watches open.
const AT_ONCE: usize = 100;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true))]
pub struct Arguments {
    /// The workload, as in deploy/web
    #[arg(group = "which")]
    target: Option<Target>,
    /// Every Deployment and DaemonSet of the namespace
    #[arg(long, group = "which")]
    all: bool,
    /// Those with these labels, as in app.kubernetes.io/instance=shop
    #[arg(short = 'l', long, group = "which", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    selector: Option<String>,
    /// Give up after this long, with exit code 3; 0 looks once
    #[arg(long, default_value = "1h")]
    timeout: Span,
    /// First wait until each workload's annotation rollgate.dev/release has this value
    #[arg(long)]
    release: Option<String>,
}

struct Waiting<'a> {
    session: &'a Session,
    arguments: &'a Arguments,
    /// What each workload that is not rolled out yet was last waiting for.
    states: RefCell<BTreeMap<String, String>>,
}

pub async fn run(session: &Session, arguments: Arguments) -> Result<()> {
    let waiting = Waiting { session, arguments: &arguments, states: RefCell::default() };
    let limit = if arguments.timeout == Span::ZERO { Duration::MAX } else { arguments.timeout.duration() };
    let all = async {
        match &arguments.target {
            Some(target) => waiting.follow(target, None).await,
            None => waiting.follow_selected().await,
        }
    };
    let has_ended = tokio::time::timeout(limit, all).await.ok().transpose()?.is_some();
    let after = if has_ended { String::new() } else { format!(" after {}", arguments.timeout) };
    let open = waiting
        .states
        .into_inner()
        .into_iter()
        .map(|(name, state)| format!("{name} is not rolled out{after}: {state}"));
    match open.collect::<Vec<_>>() {
        open if !open.is_empty() => Err(TimedOut(open.join(". ")).into()),
        _ if has_ended => Ok(()),
        _ => Err(TimedOut(format!("no workload was found within {}", arguments.timeout)).into()),
    }
}

impl Waiting<'_> {
    /// Ends at the first failure, so that a pipeline need not sit out the gates of the others.
    async fn follow_selected(&self) -> Result<()> {
        let (session, labels) = (self.session, self.arguments.selector.as_deref().unwrap_or_default());
        let release = self.arguments.release.as_deref();
        let awaited = |kind, object: &Value| {
            let is_applied = release.is_none() || object.annotation(RELEASE) == release;
            let template = is_applied.then(|| own_part(&object["spec"]["template"]));
            (Target(Handle::new(kind, object["metadata"]["name"].text())), template)
        };
        let mut found = inventory::workloads(session, labels, awaited).await?;
        // The release may be the one that creates them.
        while found.is_empty() && release.is_some() && self.arguments.timeout != Span::ZERO {
            tokio::time::sleep(RETRY).await;
            found = inventory::workloads(session, labels, awaited).await?;
        }
        let others = inventory::ungated(session, labels).await;
        if !others.is_empty() {
            complain(format!("Not waiting for what Rollgate does not gate: {}", one_line(&others.join(", "), 500)));
        }
        let with =
            self.arguments.selector.as_ref().map(|labels| format!(" with the labels {labels}")).unwrap_or_default();
        let namespace = &session.namespace;
        ensure!(!found.is_empty(), "namespace {namespace} has no Deployment or DaemonSet{with}; check -l and -n");
        found.iter().for_each(|(target, _)| self.record(target, "waiting to read it".into()));
        let follow = async |(target, template): (Target, Option<String>)| {
            self.follow(&target, template).await.with_context(|| target.to_string())
        };
        futures::stream::iter(found).map(follow).buffer_unordered(AT_ONCE).try_collect().await
    }

    fn record(&self, target: &Target, state: String) {
        self.states.borrow_mut().insert(target.to_string(), state);
    }

    /// With no `awaited` template, it is the one that is stored at the first look, or when the release has come.
    async fn follow(&self, target: &Target, mut awaited: Option<String>) -> Result<()> {
        let (session, Arguments { release, timeout, .. }) = (self.session, self.arguments);
        let (mut last, mut has_connected) = (String::new(), self.arguments.target.is_none());
        self.record(target, "the Kubernetes API has not answered yet".into());
        loop {
            let snapshot = match target.find(session).await {
                // A restart of the API server must not fail a pipeline.
                Err(error) if has_connected && is_passing(&error) => None,
                Ok(None) if release.is_some() && awaited.is_none() => None,
                Ok(None) => Some(target.read(session).await?),
                found => found?,
            };
            has_connected = true;
            let state = match &snapshot {
                None => format!("waiting to read {target}"),
                Some(snapshot) if awaited.is_none() && release.is_some() && snapshot.workload.release != *release => {
                    format!("waiting for release {} to be applied", release.as_deref().unwrap_or_default())
                }
                Some(snapshot) => {
                    match progress(snapshot, awaited.get_or_insert_with(|| own_part(&snapshot.workload.template)))? {
                        Some(state) => state,
                        None => match unseen_edit(session, snapshot).await {
                            Some(source) => format!("waiting for the edit of {source} to be held"),
                            None => break,
                        },
                    }
                }
            };
            self.record(target, state.clone());
            if *timeout == Span::ZERO {
                return Ok(());
            }
            if state != last {
                say(if self.arguments.target.is_some() { state.clone() } else { format!("{target}: {state}") });
                last = state;
            }
            match snapshot {
                Some(snapshot) if snapshot.changed(session).await.is_ok() => {}
                _ => tokio::time::sleep(RETRY).await,
            }
        }
        self.states.borrow_mut().remove(&target.to_string());
        say(format!("{target} is rolled out"));
        Ok(())
    }
}

/// The hash of the template without its snapshots, which Rollgate may add after the apply.
fn own_part(template: &Value) -> String {
    let mut template = template.clone();
    template.set_annotation(CONFIG, None);
    template_hash(&template)
}

/// A gated source that differs from its snapshot. One that the caller may not read is left out.
async fn unseen_edit(session: &Session, snapshot: &Snapshot) -> Option<Source> {
    let undone = config::parse(snapshot.workload.undone_config.as_deref().unwrap_or_default());
    let content = async |kind, name: &str| {
        let found = session.cluster.get(Place::new(kind, &session.namespace, name)).await;
        Some(Config::read(&found.ok()??).content)
    };
    for (source, name) in config::snapshots(&snapshot.workload.template) {
        let Some(live) = content(source.kind, &source.name).await else { continue };
        let is_undone = match undone.get(&source) {
            Some(name) => content(source.kind, name).await.as_ref() == Some(&live),
            None => false,
        };
        if !is_undone && content(source.kind, &name).await.is_some_and(|copy| copy != live) {
            return Some(source);
        }
    }
    None
}

/// What the template with `hash` is waiting for, or `None` once it is rolled out.
fn progress(snapshot: &Snapshot, hash: &str) -> Result<Option<String>> {
    let (workload, status) = (&snapshot.workload, &snapshot.object["status"]);
    if own_part(&workload.template) != hash {
        bail!("another template was applied meanwhile, so this one will not be rolled out");
    }
    let running = snapshot.latest().filter(|latest| !latest.is_finished() && latest.status.is_written());
    if let Some(revision) = running {
        let warnings: String = revision.status.warnings.iter().map(|warning| format!(". Warning: {warning}")).collect();
        return Ok(Some(format!(
            "revision {} is {}: {}{warnings}",
            revision.spec.number, revision.status.phase, revision.status.message
        )));
    }
    if let Some(hold) = &workload.hold {
        return match hold.rejected.as_ref().filter(|_| !snapshot.awaits_revision() && hold.bypass.is_none()) {
            Some(rejection) => {
                let outage = hold.outage.as_ref().map(|it| format!(". Warning: {it}")).unwrap_or_default();
                bail!("revision {} failed: {}{outage}", rejection.revision, rejection.message)
            }
            None => Ok(Some(format!(
                "the change is held{}",
                snapshot.unrecorded().map(|it| format!(". {it}")).unwrap_or_default()
            ))),
        };
    }
    let overdue = status["conditions"].items().iter().find(|it| it["reason"] == "ProgressDeadlineExceeded");
    if let Some(condition) = overdue.filter(|_| workload.observed) {
        bail!("the Deployment's rolling update failed: {}", condition["message"].text());
    }
    let facts = workload.handle.facts();
    let counts = facts.pod_counts.map(|field| status[field].count());
    let promoted = snapshot
        .latest()
        .filter(|it| it.status.has_shipped() && it.spec.hash == workload.hash && facts.has_ready_threshold);
    let threshold = promoted.and_then(|it| it.status.plan.as_ref()).map_or(100, |plan| plan.spec.threshold());
    let needed = Amount::Percent(threshold).of(workload.replicas);
    let is_done = workload.observed && counts.iter().all(|count| (needed..=workload.replicas).contains(count));
    Ok((!is_done)
        .then(|| format!("{} of {} pods are updated and available", counts[1].min(counts[2]), workload.replicas)))
}
