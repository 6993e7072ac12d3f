//! Follows the freezes that people declare, and confirms each once no pass can begin without it.
//!
//! A watch spares every gate two live reads. Whoever declares a freeze waits for the confirmation, so a watch that lags
//! cannot go unnoticed, and while one has failed no gate opens.

use std::{collections::BTreeMap, pin::pin, sync::Mutex, time::Duration};

use futures::StreamExt;
use serde_json::{Value, json};

use super::{Shared, queue::lock};
use crate::{
    cluster::{self, Place, version_of, watch::Seen},
    model::{declared_freeze::DeclaredFreeze, json::Json, kind::Kind},
};

const RETRY: Duration = Duration::from_secs(1);
const RETRY_WITHOUT_CRD: Duration = Duration::from_secs(10);

/// A kind, and a namespace or else an empty one for all.
type Topic = (Kind, String);
/// Or why they are not known.
type Known = Result<Vec<DeclaredFreeze>, String>;

#[derive(Default)]
pub(super) struct Freezes(Mutex<BTreeMap<Topic, Known>>);

impl Freezes {
    /// Those that apply in a namespace, and why there may be more.
    pub fn of(&self, namespace: &str) -> (Vec<DeclaredFreeze>, Option<String>) {
        let all = lock(&self.0);
        let known = [Kind::ClusterFreeze, Kind::Freeze]
            .map(|kind| ["", namespace].into_iter().find_map(|scope| all.get(&(kind, scope.to_owned()))));
        let doubt = known
            .iter()
            .find_map(|it| it.map_or(Some("they are being listed".into()), |it| it.as_ref().err().cloned()));
        let listed = known.into_iter().flatten().flatten().flatten();
        (listed.filter(|it| ["", namespace].contains(&it.namespace.as_str())).cloned().collect(), doubt)
    }
}

/// Runs until it is dropped.
pub(super) async fn follow_all(shared: &Shared) {
    let everywhere = [String::new()];
    let namespaces = if shared.scope.namespaces.is_empty() { &everywhere[..] } else { &shared.scope.namespaces };
    let topics = namespaces.iter().map(|it| (Kind::Freeze, it.clone())).chain([(Kind::ClusterFreeze, String::new())]);
    futures::future::join_all(topics.map(|topic| follow(shared, topic))).await;
}

async fn follow(shared: &Shared, topic: Topic) {
    loop {
        let error = until_failure(shared, &topic).await;
        // Another installation owns the CRDs, and has not been upgraded yet.
        let is_absent = error.code() == Some(404);
        let remedy = if error.code() == Some(403) { "; run helm upgrade to put Rollgate's roles back" } else { "" };
        publish(shared, &topic, if is_absent { Ok(Vec::new()) } else { Err(format!("{error}{remedy}")) });
        tokio::time::sleep(if is_absent { RETRY_WITHOUT_CRD } else { RETRY }).await;
    }
}

async fn until_failure(shared: &Shared, topic: &Topic) -> cluster::Error {
    let (mut objects, mut is_listed) = (BTreeMap::<String, Value>::new(), false);
    let mut events = pin!(shared.cluster.try_watch(topic.0, &topic.1, ""));
    let uid = |object: &Value| object["metadata"]["uid"].text().to_owned();
    loop {
        match events.next().await {
            Some(Ok(Seen::Changed(object))) => drop(objects.insert(uid(&object), object)),
            Some(Ok(Seen::Deleted(object))) => drop(objects.remove(&uid(&object))),
            Some(Ok(Seen::Listed)) => is_listed = true,
            Some(Err(error)) => return error,
            None => return cluster::Error::Unreachable("the watch has ended".into()),
        }
        if is_listed {
            publish(shared, topic, Ok(objects.values().map(DeclaredFreeze::read).collect()));
            for object in objects.values_mut().filter(|it| !DeclaredFreeze::is_confirmed(it)) {
                confirm(shared, topic.0, object).await;
            }
        }
    }
}

fn publish(shared: &Shared, topic: &Topic, known: Known) {
    let before = lock(&shared.freezes.0).insert(topic.clone(), known.clone());
    if before.as_ref() != Some(&known) {
        match &known {
            Ok(all) if all.is_empty() && before.is_none() => {}
            Ok(all) => tracing::info!(kind = topic.0.name(), count = all.len(), "the freezes have changed"),
            Err(error) => tracing::warn!(kind = topic.0.name(), error, "cannot read the freezes, so no gate opens"),
        }
        shared.queue.nudge_workloads(&topic.1);
    }
}

async fn confirm(shared: &Shared, kind: Kind, object: &mut Value) {
    let metadata = &object["metadata"];
    let (place, status) = (
        Place::new(kind, metadata["namespace"].text(), metadata["name"].text()),
        json!({"observedGeneration": metadata["generation"]}),
    );
    match shared.cluster.set_status(place, version_of(object), &status).await {
        Ok(stored) => *object = stored,
        Err(error) if error.is_stale() => {}
        Err(error) => tracing::warn!(name = place.name, %error, "cannot confirm a freeze, which applies all the same"),
    }
}
