//! Follows one change to its end, for `rollgate wait` and the HTTP API.

use std::time::{Duration, Instant};

use super::{Cluster, Place, Result};
use crate::{
    model::handle::Handle,
    view::{
        snapshot::{ReadAt, Snapshot},
        wait::{Standing, State, Wait},
    },
    workloads::config::{self, Config, Source},
};

pub(crate) const RETRY: Duration = Duration::from_secs(1);
/// Configuration is not watched, and a watch can go silent.
const LOOK_EVERY: Duration = Duration::from_secs(30);
/// An apply writes its objects one by one, and the configuration may come after the workload.
const REST_OF_APPLY: Duration = Duration::from_secs(5);

pub(crate) struct Follower<'a> {
    cluster: &'a Cluster,
    namespace: &'a str,
    handle: &'a Handle,
    pub wait: Wait,
    /// That of the last look, unless it failed or must soon be repeated.
    read_at: Option<ReadAt>,
    /// Whether a look has found the release missing, and when a later one has found it.
    was_early: bool,
    came_at: Option<Instant>,
}

impl<'a> Follower<'a> {
    pub fn new(cluster: &'a Cluster, namespace: &'a str, handle: &'a Handle, wait: Wait) -> Self {
        Self { cluster, namespace, handle, wait, read_at: None, was_early: false, came_at: None }
    }

    /// `None` if there is no such workload.
    pub async fn look(&mut self) -> Result<Option<(Standing, Snapshot)>> {
        self.read_at = None;
        let (snapshot, read_at) = self.cluster.snapshot(self.namespace, self.handle).await?;
        let mut found = snapshot.map(|snapshot| (self.wait.judge(&snapshot), snapshot));
        if self.wait.awaits_release() {
            self.was_early = true;
        } else if self.was_early {
            self.came_at.get_or_insert_with(Instant::now);
        }
        // What the stored template has come to says nothing of an edit that is still on its way into it.
        if let Some((standing, snapshot)) = &mut found
            && standing.past.is_none()
            && matches!(standing.state, State::RolledOut | State::WaitingForApproval | State::Failed)
        {
            let has_config = !config::snapshots(&snapshot.workload.template).is_empty();
            if has_config && self.came_at.is_some_and(|at| at.elapsed() < REST_OF_APPLY) {
                *standing = Standing::new(State::InProgress, "waiting for the release's configuration");
                return Ok(found);
            }
            if let Some(source) = self.unseen_edit(snapshot).await? {
                *standing = Standing::new(State::InProgress, format!("waiting for the edit of {source} to be held"));
            }
        }
        self.read_at = Some(read_at);
        Ok(found)
    }

    /// Returns when another look is worth it.
    pub async fn rest(&self) {
        let Some(read_at) = &self.read_at else { return tokio::time::sleep(RETRY).await };
        if let Ok(Err(_)) = tokio::time::timeout(LOOK_EVERY, self.cluster.changed(self.namespace, read_at)).await {
            tokio::time::sleep(RETRY).await;
        }
    }

    /// A gated source that differs from its snapshot.
    async fn unseen_edit(&self, snapshot: &Snapshot) -> Result<Option<Source>> {
        let undone = config::parse(snapshot.workload.undone_config.as_deref().unwrap_or_default());
        for (source, name) in config::snapshots(&snapshot.workload.template) {
            let Some(live) = self.config(&source, &source.name).await? else { continue };
            let is_undone = match undone.get(&source) {
                Some(name) => self.config(&source, name).await?.is_some_and(|copy| copy.content == live.content),
                None => false,
            };
            if !is_undone && self.config(&source, &name).await?.is_some_and(|copy| copy.content != live.content) {
                return Ok(Some(source));
            }
        }
        Ok(None)
    }

    /// One that this client may not read is left out.
    async fn config(&self, source: &Source, name: &str) -> Result<Option<Config>> {
        match self.cluster.get(Place::new(source.kind, self.namespace, name)).await {
            Err(error) if !error.is_passing() => Ok(None),
            found => Ok(found?.as_ref().map(Config::read)),
        }
    }
}
