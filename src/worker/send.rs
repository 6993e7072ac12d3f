//! Sends one of the engine's writes, under its preconditions.

use serde_json::Value;

use super::{guarded_patch, halt::Halt, offline::replace_offline};
use crate::{
    cluster::{Cluster, Place, lease::Fence, version_of},
    effects::{Change, Write},
    model::{json::Json, kind::Kind, meta::Meta},
};

/// Other writers may change the rest of an object at any rate.
const PATCH_ATTEMPTS: usize = 5;

#[derive(Clone, Copy)]
pub enum Writer<'a> {
    Leader(&'a Fence),
    /// The server is gone, so marks get their effects here, and writes skip the webhook.
    Offline,
}

pub(super) struct Sender {
    cluster: Cluster,
    /// With none, it writes as [`Writer::Offline`].
    fence: Option<Fence>,
    namespace: String,
}

impl Sender {
    pub fn new(cluster: &Cluster, writer: Writer<'_>, namespace: &str) -> Self {
        let fence = if let Writer::Leader(fence) = writer { Some(fence.clone()) } else { None };
        Self { cluster: cluster.clone(), fence, namespace: namespace.to_owned() }
    }

    /// Returns the stored object, unless it was deleted.
    pub async fn send(self, Write { kind, target, change, .. }: Write) -> Result<Option<Value>, Halt> {
        let (cluster, place) = (&self.cluster, Place::of_write(kind, &self.namespace, &target.name));
        self.check_fence()?;
        tracing::debug!(namespace = self.namespace, kind = kind.name(), name = target.name, "writing");
        Ok(match &change {
            Change::Create(object) => Some(cluster.create(kind, &self.namespace, object).await?),
            Change::Patch(patch) => Some(self.patch(place, &target, patch).await?),
            Change::Status(status) => Some(cluster.set_status(place, &target.version, status).await?),
            Change::Delete => cluster.delete(place, &target.uid, Some(&target.version)).await.map(|()| None)?,
        })
    }

    fn check_fence(&self) -> Result<(), Halt> {
        if self.fence.as_ref().is_none_or(Fence::is_open) { Ok(()) } else { Err(Halt::Fenced) }
    }

    async fn patch(&self, place: Place<'_>, target: &Meta, patch: &Value) -> Result<Value, Halt> {
        if self.fence.is_none() && place.kind != Kind::Pod {
            return self.patch_offline(place, target, patch).await;
        }
        let is_busy = place.kind.is_workload() || place.kind == Kind::ReplicaSet;
        if let Some(operations) = is_busy.then(|| guarded_patch::of(target, patch)).flatten() {
            match self.cluster.json_patch(place, &operations).await {
                // A test has failed, or a policy has refused. The merge patch tells which.
                Err(error) if matches!(error.code(), Some(409 | 422)) => {}
                result => return Ok(result?),
            }
        }
        let (mut patch, mut version) = (patch.clone(), target.version.clone());
        for _ in 0..PATCH_ATTEMPTS {
            self.check_fence()?;
            patch.put(&["metadata", "resourceVersion"], version);
            match self.cluster.merge(place, &patch).await {
                Err(error) if error.code() == Some(409) => {
                    version = version_of(&self.reread(place, target).await?).to_owned()
                }
                result => return Ok(result?),
            }
        }
        Err(Halt::Stale)
    }

    /// The object now, if nothing that the patch relies on has changed.
    async fn reread(&self, place: Place<'_>, target: &Meta) -> Result<Value, Halt> {
        self.cluster.get(place).await?.filter(|found| Meta::read(found).has_marks_of(target)).ok_or(Halt::Stale)
    }

    async fn patch_offline(&self, place: Place<'_>, target: &Meta, patch: &Value) -> Result<Value, Halt> {
        let old = self.reread(place, target).await?;
        let mut object = old.clone();
        json_patch::merge(&mut object, patch);
        replace_offline(&self.cluster, place, &old, &object, true).await
    }
}
