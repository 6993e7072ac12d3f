//! `rollgate wait`.

use std::{cell::RefCell, collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt};
use serde_json::Value;

use super::{Session, TimedOut, inventory, output::complain, say, target::Target};
use crate::{
    cluster::follow::{Follower, RETRY},
    model::{
        handle::Handle,
        json::{Json, one_line},
        marks::RELEASE,
        span::Span,
    },
    view::{
        snapshot::own_part,
        wait::{State, Wait},
    },
};

/// Each has two watches open.
const AT_ONCE: usize = 100;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true))]
pub struct Arguments {
    /// The workload, as in deploy/web
    #[arg(group = "which")]
    target: Option<Target>,
    /// Every Deployment, DaemonSet and gated StatefulSet of the namespace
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
    /// Do not wait for the plan's bake, during which the change can still be rolled back
    #[arg(long)]
    no_bake: bool,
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
        let others: Vec<String> = inventory::ungated(session, labels).await.into_iter().map(|(name, _)| name).collect();
        if !others.is_empty() {
            complain(format!("Not waiting for what Rollgate does not gate: {}", one_line(&others.join(", "), 500)));
        }
        let with =
            self.arguments.selector.as_ref().map(|labels| format!(" with the labels {labels}")).unwrap_or_default();
        let namespace = &session.namespace;
        ensure!(
            !found.is_empty(),
            "namespace {namespace} has no Deployment or DaemonSet{with}, and no such StatefulSet that is gated; check -l and -n"
        );
        found.iter().for_each(|(target, _)| self.record(target, "waiting to read it".into()));
        let follow = async |(target, template): (Target, Option<String>)| {
            self.follow(&target, template).await.with_context(|| target.to_string())
        };
        futures::stream::iter(found).map(follow).buffer_unordered(AT_ONCE).try_collect().await
    }

    fn record(&self, target: &Target, state: String) {
        self.states.borrow_mut().insert(target.to_string(), state);
    }

    async fn follow(&self, target: &Target, template: Option<String>) -> Result<()> {
        let (session, Arguments { release, timeout, .. }) = (self.session, self.arguments);
        let wait = Wait { release: release.clone(), template, skips_bake: self.arguments.no_bake, ..Wait::default() };
        let mut follower = Follower::new(&session.cluster, &session.namespace, &target.0, wait);
        let (mut last, mut has_connected) = (String::new(), self.arguments.target.is_none());
        self.record(target, "the Kubernetes API has not answered yet".into());
        loop {
            let standing = match follower.look().await {
                // A restart of the API server must not fail a pipeline.
                Err(error) if has_connected && error.is_passing() => None,
                Ok(None) if follower.wait.awaits_release() => None,
                found => Some(found?.with_context(|| target.absence(session))?.0),
            };
            has_connected = true;
            let state = match standing.map(|it| (it.state, it.message)) {
                None => format!("waiting to read {target}"),
                Some((State::RolledOut, _)) => break,
                Some((State::Failed | State::Replaced, cause)) => bail!(cause),
                Some((State::InProgress | State::WaitingForApproval, state)) => state,
            };
            self.record(target, state.clone());
            if *timeout == Span::ZERO {
                return Ok(());
            }
            if state != last {
                say(if self.arguments.target.is_some() { state.clone() } else { format!("{target}: {state}") });
                last = state;
            }
            follower.rest().await;
        }
        self.states.borrow_mut().remove(&target.to_string());
        say(format!("{target} is rolled out"));
        Ok(())
    }
}
