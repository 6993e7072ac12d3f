//! Reads a workload with its revisions, and watches both.

use std::time::Duration;

use super::{Cluster, Error, Result, version_of};
use crate::{
    effects::Query,
    model::{handle::Handle, json::Json, kind::Kind, marks, revision::Revision, selector::Selector},
    view::snapshot::{ReadAt, Snapshot},
    workloads::workload::Workload,
};

/// How long a decision waits for the revision of a change that was applied just now.
pub(crate) const NEW_REVISION: Duration = Duration::from_secs(10);

impl Cluster {
    /// With no snapshot, there is no such workload.
    pub(crate) async fn snapshot(&self, namespace: &str, handle: &Handle) -> Result<(Option<Snapshot>, ReadAt)> {
        let named = Query::named(handle.kind, &handle.name);
        let history = Query::labelled(Kind::Revision, Selector::label(marks::WORKLOAD, &handle.id()));
        let found = self.query(namespace, &named).await?;
        let listed = match self.query(namespace, &history).await {
            Err(error) if error.code() == Some(404) => {
                let message = "this cluster has no RolloutRevision resource; install Rollgate's chart".into();
                return Err(Error::Refused { code: 404, message });
            }
            listed => listed?,
        };
        let read_at = [(named, version_of(&found).to_owned()), (history, version_of(&listed).to_owned())];
        let Some(object) = found["items"].items().first().cloned() else { return Ok((None, read_at)) };
        let workload = Workload::read(handle.kind, &object);
        let unreadable = |error| Error::Refused { code: 422, message: format!("cannot read a revision: {error}") };
        let revisions =
            listed["items"].items().iter().map(|it| Ok((Revision::read(it).map_err(unreadable)?, it.clone())));
        let mut revisions = revisions.collect::<Result<Vec<_>>>()?;
        revisions.retain(|(revision, _)| revision.spec.workload.uid == workload.meta.uid);
        revisions.sort_by_key(|(revision, _)| revision.spec.number);
        Ok((Some(Snapshot { object, workload, revisions, read_at: read_at.clone() }), read_at))
    }

    /// Reads it once the worker has recorded the change that is held, or after waiting so long for that.
    pub(crate) async fn recorded_snapshot(
        &self,
        namespace: &str,
        handle: &Handle,
        patience: Duration,
    ) -> Result<Option<Snapshot>> {
        let deadline = tokio::time::Instant::now() + patience;
        loop {
            let (snapshot, read_at) = self.snapshot(namespace, handle).await?;
            if snapshot.as_ref().is_none_or(|it| !it.awaits_revision() || it.unrecorded().is_some())
                || !matches!(tokio::time::timeout_at(deadline, self.changed(namespace, &read_at)).await, Ok(Ok(())))
            {
                return Ok(snapshot);
            }
        }
    }

    pub(crate) async fn changed(&self, namespace: &str, read_at: &ReadAt) -> Result<()> {
        let [workload, history] =
            read_at.each_ref().map(|(query, version)| self.changed_since(namespace, query, version.clone()));
        tokio::select! {
            result = workload => result,
            result = history => result,
        }
    }
}
