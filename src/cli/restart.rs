//! `rollgate restart`: replaces the stable pods with new ones of the same template. No template changes, so nothing is held.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

use super::{
    Session, TimedOut, free, say,
    target::{Snapshot, Target, is_passing},
};
use crate::{
    cluster::{self, Place},
    effects::Query,
    model::{json::Json, kind::Kind, marks, selector::Selector, span::Span, status::Phase},
    workloads::{Pod, ReplicaSet, Workload, fleet::count},
};

const SLOW_START: Span = Span::seconds(30);
const LOOK_EVERY: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Arguments {
    /// The workload, as in deploy/web
    target: Target,
    /// Give up after this long, with exit code 3
    #[arg(long, default_value = "30m")]
    timeout: Span,
}

/// The stable pods at one moment.
struct Stable {
    workload: Workload,
    /// Their ReplicaSet, for a kind that has one.
    set: Option<ReplicaSet>,
    pods: Vec<Pod>,
    stand_ins: Vec<Pod>,
    wanted: u32,
    /// Pods of the canary that use up `maxUnavailable`.
    others_down: u32,
}

struct Restart<'a> {
    session: &'a Session,
    arguments: &'a Arguments,
    /// The uids of the pods to replace.
    old: BTreeSet<String>,
}

pub async fn run(session: &Session, arguments: Arguments) -> Result<()> {
    restart(session, arguments).await.map_err(|error| {
        match error.downcast_ref::<cluster::Error>().and_then(cluster::Error::code) {
            Some(403) if error.chain().count() == 1 => {
                anyhow!("{error}; a restart needs the rights of the ClusterRole edit")
            }
            _ => error,
        }
    })
}

async fn restart(session: &Session, arguments: Arguments) -> Result<()> {
    let target = &arguments.target;
    let stable = Stable::read(session, target).await?;
    let old: BTreeSet<String> = stable.pods.iter().map(|pod| pod.meta.uid.clone()).collect();
    ensure!(
        !old.is_empty(),
        "{target} has no stable pod to restart; see `rollgate status {}`",
        target.spelled(session)
    );
    let (restart, mut last) = (Restart { session, arguments: &arguments, old }, String::new());
    let mut terminate = signal(SignalKind::terminate())?;
    let interrupted = || Err(anyhow!("interrupted, so some pods of {target} may not be restarted"));
    let result = tokio::select! {
        result = restart.follow(&mut last) => result,
        () = tokio::time::sleep(arguments.timeout.duration()) => {
            Err(TimedOut(format!("{target} is not restarted after {}", arguments.timeout)).into())
        }
        _ = tokio::signal::ctrl_c() => interrupted(),
        _ = terminate.recv() => interrupted(),
    };
    restart.dismiss_stand_ins().await?;
    result.map(|()| say(format!("{target} is restarted")))
}

impl Stable {
    async fn read(session: &Session, target: &Target) -> Result<Self> {
        let snapshot = target.read(session).await?;
        check_moment(session, target, &snapshot).await?;
        let Snapshot { workload, .. } = snapshot;
        let list = async |kind| {
            session.cluster.query(&session.namespace, &Query::labelled(kind, workload.selector.clone())).await
        };
        let mut pods: Vec<Pod> = list(Kind::Pod).await?["items"].items().iter().map(Pod::read).collect();
        pods.retain(|pod| !pod.ended && !pod.meta.deleting);
        let stand_ins = pods.extract_if(.., |pod| pod.meta.label(marks::STAND_IN).is_some()).collect();
        if workload.handle.facts().history != Kind::ReplicaSet {
            let (hold, replicas) = (workload.hold.clone().unwrap_or_default(), workload.replicas);
            let partition = hold.partition.map(|_| hold.partition_in_force());
            let is_canary = |pod: &mut Pod| {
                let place = workload.ordinals.place_of(&pod.meta.name);
                hold.nodes.contains(&pod.node) || partition.is_some_and(|partition| place >= Some(partition))
            };
            pods.retain(|pod| workload.meta.controls(&pod.meta));
            let canary: Vec<Pod> = pods.extract_if(.., is_canary).collect();
            let wanted = partition.unwrap_or(replicas).min(replicas).saturating_sub(count(&hold.nodes));
            // Members of one quorum count together, whatever they run.
            let others_down = partition
                .map_or(0, |_| (replicas - wanted).saturating_sub(count(canary.iter().filter(|pod| pod.is_ready))));
            return Ok(Self { workload, set: None, pods, stand_ins, wanted, others_down });
        }
        let hash = workload.hold.as_ref().map_or(&workload.hash, |hold| &hold.stable);
        let sets = list(Kind::ReplicaSet).await?;
        let sets = sets["items"].items().iter().map(ReplicaSet::read);
        let set = sets.filter(|set| workload.meta.controls(&set.meta) && set.hash == *hash).max_by_key(|set| set.size);
        pods.retain(|pod| set.as_ref().is_some_and(|set| set.meta.controls(&pod.meta)));
        Ok(Self { wanted: set.as_ref().map_or(0, |set| set.size), workload, set, pods, stand_ins, others_down: 0 })
    }

    fn available<'a>(&self, pods: impl IntoIterator<Item = &'a Pod>) -> u32 {
        let since = Span::seconds(self.workload.min_ready_seconds.into()).before(Timestamp::now());
        count(pods.into_iter().filter(|pod| pod.is_ready && pod.readiness_since <= since))
    }

    /// How many pods must stay available.
    fn floor(&self) -> u32 {
        let Workload { recreates, max_unavailable, .. } = self.workload;
        self.wanted.saturating_sub(if recreates { 1 } else { max_unavailable.saturating_sub(self.others_down) })
    }
}

async fn check_moment(session: &Session, target: &Target, snapshot: &Snapshot) -> Result<()> {
    let (workload, spelled) = (&snapshot.workload, target.spelled(session));
    if snapshot.latest().is_some_and(|revision| revision.status.phase == Phase::Promoting) {
        bail!(
            "{target} is being promoted, which replaces its pods; if need be, restart it after `rollgate wait {spelled}`"
        );
    }
    let is_steered = workload.handle.facts().needs_pod_hook || workload.template.annotation(marks::CONFIG).is_some();
    if is_steered && workload.hold.is_some() && !free::server_answers(session, target).await? {
        bail!(
            "Rollgate does not answer, so the new pods of {target} would run the change that is held; see `rollgate doctor`"
        );
    }
    Ok(())
}

impl Restart<'_> {
    async fn follow(&self, last: &mut String) -> Result<()> {
        loop {
            let state = match self.advance().await {
                Ok(None) => return Ok(()),
                Ok(Some(state)) => state,
                Err(error) if is_passing(&error) => format!("{error:#}"),
                Err(error) => return Err(error),
            };
            if state != *last {
                say(&state);
                *last = state;
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// Stops at most one pod. Returns what it waits for, or `None` once every pod is new and available.
    async fn advance(&self) -> Result<Option<String>> {
        let (session, stable) = (self.session, Stable::read(self.session, &self.arguments.target).await?);
        let (old, new): (Vec<&Pod>, Vec<&Pod>) = stable.pods.iter().partition(|pod| self.old.contains(&pod.meta.uid));
        let done = stable.available(new.iter().copied());
        // Waiting for a node or for a readiness gate is normal for a while.
        let is_late = |pod: &Pod| SLOW_START.after(pod.meta.created) < Timestamp::now();
        let mut starting = new.iter().copied().chain(&stable.stand_ins);
        let trouble = starting.find_map(|pod| pod.trouble.as_ref().filter(|it| it.fatal_at.is_some() || is_late(pod)));
        if let Some(trouble) = trouble.filter(|it| it.fatal_at == Some(Timestamp::UNIX_EPOCH)) {
            bail!("the restart has stopped, because a new pod cannot run: {}", trouble.message);
        }
        let trouble = trouble.map(|trouble| format!(": {}", trouble.message)).unwrap_or_default();
        let progress = format!("{} of {} pods are restarted{trouble}", done.min(stable.wanted), stable.wanted);
        let Some(pod) = old.into_iter().min_by_key(|pod| pod.is_ready) else {
            return Ok((done < stable.wanted).then_some(progress));
        };
        if pod.is_ready && stable.available(stable.pods.iter().chain(&stable.stand_ins)) <= stable.floor() {
            if stable.floor() == stable.wanted {
                self.ensure_stand_in(&stable).await?;
            }
            return Ok(Some(progress));
        }
        match session.cluster.evict(Place::new(Kind::Pod, &session.namespace, &pod.meta.name), &pod.meta.uid).await {
            Err(error) if error.code() == Some(429) => {
                if stable.available(&stable.pods) >= stable.wanted {
                    self.ensure_stand_in(&stable).await?;
                }
                Ok(Some(format!("{progress}; a PodDisruptionBudget does not let pod {} go yet", pod.meta.name)))
            }
            Err(error) if !matches!(error.code(), Some(404 | 409)) => Err(error.into()),
            _ => Ok(Some(progress)),
        }
    }

    /// A paused Deployment makes no surge, so one more pod runs here. The workload controls it, or its ReplicaSet would stop it.
    async fn ensure_stand_in(&self, stable: &Stable) -> Result<()> {
        let Workload { meta, handle, max_surge, recreates, .. } = &stable.workload;
        let Some(set) = stable.set.as_ref().filter(|_| stable.stand_ins.is_empty() && *max_surge > 0 && !recreates)
        else {
            return Ok(());
        };
        let mut pod: Value = set.template.clone();
        pod.set_label(marks::STAND_IN, Some(&handle.id()));
        // It stops by itself if this command is killed.
        let lifetime = self.arguments.timeout.duration().as_secs().clamp(1, i32::MAX.unsigned_abs().into());
        let own = json!({"metadata": {"generateName": format!("{}-", set.meta.name), "ownerReferences": [meta.as_controller(handle.kind)]},
                         "spec": {"activeDeadlineSeconds": lifetime}});
        json_patch::merge(&mut pod, &own);
        let created = self.session.cluster.create(Kind::Pod, &self.session.namespace, &pod).await;
        created.map(drop).context("cannot start the extra pod that keeps the others available")
    }

    async fn dismiss_stand_ins(&self) -> Result<()> {
        let Session { cluster, namespace } = self.session;
        let own = Selector::label(marks::STAND_IN, &self.arguments.target.0.id());
        for pod in
            cluster.query(namespace, &Query::labelled(Kind::Pod, own)).await?["items"].items().iter().map(Pod::read)
        {
            match cluster.delete(Place::new(Kind::Pod, namespace, &pod.meta.name), &pod.meta.uid, None).await {
                Err(error) if error.code() != Some(404) => {
                    bail!("cannot delete the extra pod {}: {error}", pod.meta.name)
                }
                _ => {}
            }
        }
        Ok(())
    }
}
