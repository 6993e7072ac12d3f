//! Watches. Most carry metadata only, since they just say when to read.

use std::{fmt::Debug, time::Duration};

use futures::{Stream, StreamExt, TryStreamExt};
use kube::{
    Api, Resource,
    api::{ApiResource, DynamicObject, PartialObjectMeta, WatchEvent, WatchParams},
    core::GroupVersionKind,
    runtime::watcher,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Cluster, Error, Result, selectors};
use crate::{
    effects::Query,
    model::{json::to_value, kind::Kind},
};

const FIRST_RETRY: Duration = Duration::from_millis(200);
const SLOWEST_RETRY: Duration = Duration::from_secs(5);
pub(super) const WATCH_SECONDS: u32 = 290;
const SMALL_PAGE: u32 = 100;

#[derive(Debug)]
pub enum Seen {
    Changed(Value),
    Deleted(Value),
    /// A full list has been delivered. Deletions before it may have been missed.
    Listed,
}

impl Cluster {
    /// Lists and watches for ever, through expired versions and restarts of the API server.
    pub fn watch_metadata(
        &self,
        kind: Kind,
        namespace: &str,
        labels: &str,
        fields: &str,
    ) -> impl Stream<Item = Seen> + use<> {
        self.watch_as::<PartialObjectMeta<DynamicObject>>(
            kind,
            namespace,
            self.selecting(kind, namespace, labels, fields),
        )
    }

    /// The same, but it lists from the API server's cache, which may be behind until the watch has caught up.
    pub(crate) fn watch_cached(
        &self,
        kind: Kind,
        namespace: &str,
        labels: &str,
        fields: &str,
    ) -> impl Stream<Item = Seen> + use<> {
        let config = self.selecting(kind, namespace, labels, fields).any_semantic();
        self.watch_as::<PartialObjectMeta<DynamicObject>>(kind, namespace, config)
    }

    pub fn watch_objects(
        &self,
        kind: Kind,
        namespace: &str,
        labels: &str,
        fields: &str,
    ) -> impl Stream<Item = Seen> + use<> {
        self.watch_as::<DynamicObject>(kind, namespace, self.selecting(kind, namespace, labels, fields))
    }

    fn selecting(&self, kind: Kind, namespace: &str, labels: &str, fields: &str) -> watcher::Config {
        watcher::Config::default().labels(labels).fields(&self.excluded.narrow(kind, namespace, fields))
    }

    /// Lists in small pages and then watches, for a caller who must know of each failure.
    pub(crate) fn try_watch(
        &self,
        kind: Kind,
        namespace: &str,
        fields: &str,
    ) -> impl Stream<Item = Result<Seen>> + use<> {
        let config = self.selecting(kind, namespace, "", fields).page_size(SMALL_PAGE);
        watcher(self.api::<DynamicObject>(kind, namespace), config).filter_map(|event| {
            std::future::ready(match event {
                Ok(watcher::Event::Init) => None,
                Ok(watcher::Event::InitDone) => Some(Ok(Seen::Listed)),
                Ok(watcher::Event::Apply(it) | watcher::Event::InitApply(it)) => Some(Ok(Seen::Changed(to_value(&it)))),
                Ok(watcher::Event::Delete(it)) => Some(Ok(Seen::Deleted(to_value(&it)))),
                Err(watcher::Error::InitialListFailed(error)) => Some(Err(error.into())),
                Err(error) => Some(Err(Error::Unreachable(error.to_string()))),
            })
        })
    }

    fn watch_as<K>(&self, kind: Kind, namespace: &str, config: watcher::Config) -> impl Stream<Item = Seen> + use<K>
    where
        K: Resource<DynamicType = ApiResource, Scope = kube::core::DynamicResourceScope>,
        K: Clone + Debug + DeserializeOwned + Serialize + Send + 'static,
    {
        let events = watcher(self.api::<K>(kind, namespace), config).boxed();
        futures::stream::unfold((events, self.clone()), move |(mut events, cluster)| async move {
            let mut delay = FIRST_RETRY;
            let seen = loop {
                match events.next().await? {
                    Ok(watcher::Event::Init) => {}
                    Ok(watcher::Event::InitDone) => break Seen::Listed,
                    Ok(watcher::Event::Apply(object) | watcher::Event::InitApply(object)) => {
                        break Seen::Changed(to_value(&object));
                    }
                    Ok(watcher::Event::Delete(object)) => break Seen::Deleted(to_value(&object)),
                    Err(
                        watcher::Error::InitialListFailed(kube::Error::Api(status))
                        | watcher::Error::WatchStartFailed(kube::Error::Api(status)),
                    ) if status.code == 404 && kind.is_route() => {
                        cluster.absent.send_modify(|absent| _ = absent.insert(kind));
                        drop(cluster.absent.subscribe().wait_for(|absent| !absent.contains(&kind)).await);
                    }
                    Err(error) => {
                        tracing::warn!(kind = kind.name(), %error, "watch failed");
                        cluster.metrics.watch_failures.inc();
                        cluster.outages.note_watch(&error);
                        tokio::time::sleep(delay).await;
                        delay = (delay * 2).min(SLOWEST_RETRY);
                    }
                }
            };
            Some((seen, (events, cluster)))
        })
    }

    /// Returns when the answer to `query` has changed since `version`.
    pub async fn changed_since(&self, namespace: &str, query: &Query, mut version: String) -> Result<()> {
        let (labels, fields) = selectors(query);
        let params = WatchParams::default().labels(&labels).fields(&fields).timeout(WATCH_SECONDS);
        let api =
            self.api::<PartialObjectMeta<DynamicObject>>(query.kind, query.namespace.as_deref().unwrap_or(namespace));
        loop {
            let round = async {
                let mut events = api.watch(&params, &version).await?.boxed();
                while let Some(event) = events.try_next().await? {
                    let WatchEvent::Bookmark(bookmark) = event else { return Ok(true) };
                    version = bookmark.metadata.resource_version;
                }
                Ok::<_, Error>(false)
            };
            let limit = Duration::from_secs((WATCH_SECONDS + 10).into());
            if tokio::time::timeout(limit, round)
                .await
                .map_err(|_| Error::Unreachable("the watch went silent".into()))??
            {
                return Ok(());
            }
            tokio::time::sleep(FIRST_RETRY).await;
        }
    }

    fn api<K>(&self, kind: Kind, namespace: &str) -> Api<K>
    where
        K: Resource<DynamicType = ApiResource, Scope = kube::core::DynamicResourceScope>,
    {
        let (group, version) = kind.api_version().split_once('/').unwrap_or(("", kind.api_version()));
        let resource =
            ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind.name()), kind.plural());
        if kind.is_namespaced() && !namespace.is_empty() {
            Api::namespaced_with(self.client.clone(), namespace, &resource)
        } else {
            Api::all_with(self.client.clone(), &resource)
        }
    }
}
