//! Connects one workload's memory to its passes: what may be recalled, and what a live read or a write adds to it.

use std::sync::{Arc, MutexGuard};

use kube::api::ListParams;
use serde_json::Value;

use super::{
    Shared,
    feeds::Topic,
    queue::{Inbox, Key, UNKNOWN, lock},
};
use crate::{
    cluster::{self, version_of},
    effects::Query,
    memory::Memory,
    model::{json::Json, kind::Kind, marks},
};

pub(super) struct Recollection<'a> {
    shared: &'a Shared,
    key: &'a Key,
    inbox: &'a Arc<Inbox>,
}

impl Drop for Recollection<'_> {
    fn drop(&mut self) {
        self.shared.feeds.leave(self.key, self.inbox);
    }
}

impl<'a> Recollection<'a> {
    pub fn new(shared: &'a Shared, key: &'a Key, inbox: &'a Arc<Inbox>) -> Self {
        Self { shared, key, inbox }
    }

    pub fn memory(&self) -> MutexGuard<'a, Memory> {
        lock(&self.inbox.memory)
    }

    /// Returns whether this pass may add to it. An idle workload remembers only which kinds may carry its marks.
    pub fn begin_pass(&self) -> bool {
        let is_held = self.memory().may_have_marks(self.key.kind);
        if is_held {
            self.memory().begin_pass();
            self.shared.feeds.join(self.key, self.inbox);
        } else {
            self.memory().forget_all();
            self.shared.feeds.leave(self.key, self.inbox);
        }
        is_held
    }

    /// The standing watch reports the next hold.
    pub fn note_idle(&self) {
        self.memory().note_no_marks(self.key.kind);
    }

    /// Comes before each write.
    pub fn note_write(&self, kind: Kind) {
        self.memory().note_write(kind);
        self.shared.copies.note_write(kind, &self.key.namespace);
    }

    /// The reply does not say whether the object lingers. Another pass reads the kind again, and so follows it again.
    pub fn note_deletion(&self, kind: Kind) {
        if self.memory().forget(kind) {
            self.inbox.push(UNKNOWN);
        }
    }

    pub fn recall(&self, query: &Query) -> Option<Vec<Value>> {
        let (Shared { cluster, queue, copies, .. }, namespace) = (self.shared, &self.key.namespace);
        if query.labels.match_labels.contains_key(marks::COPY_FOR) && copies.are_none(query.kind, namespace) {
            return Some(Vec::new());
        }
        let is_shown = query.is_by_mark() && (cluster.lacks(query.kind) || queue.has_listed(query.kind, namespace));
        let mut memory = self.memory();
        let remembered = query.is_memorable().then(|| memory.recall(query)).flatten();
        remembered.or_else(|| (is_shown && memory.is_unmarked(query)).then(Vec::new))
    }

    /// The list, live.
    pub async fn read(&self, query: &Query) -> cluster::Result<Value> {
        let (cluster, namespace) = (&self.shared.cluster, &self.key.namespace);
        if !query.is_worth_a_watch() {
            return cluster.query(namespace, query).await;
        }
        self.memory().expect(query);
        let list = match query.only_name().filter(|_| query.kind.is_read_by_name()) {
            // Only a list has the version at which a feed can start.
            Some(name) => {
                cluster.list(query.kind, "", &ListParams::default().fields(&format!("metadata.name={name}"))).await
            }
            None => cluster.query(namespace, query).await,
        };
        let version = list.as_ref().ok().and_then(|list| version_of(list).parse().ok());
        match (&list, version.filter(|version| self.shared.feeds.cover(self.topic(query.kind), *version))) {
            (Ok(list), Some(version)) => {
                if self.memory().remember(query, list["items"].items().iter(), version) {
                    self.inbox.push(UNKNOWN);
                }
            }
            _ => {
                let mut memory = self.memory();
                memory.forget_answer(query);
                list.iter().flat_map(|list| list["items"].items()).for_each(|object| memory.learn(query.kind, object));
            }
        }
        list
    }

    /// As wide as Rollgate's rights on the kind, so that the number of feeds does not grow with the number of workloads.
    fn topic(&self, kind: Kind) -> Topic {
        let scope = &self.shared.scope;
        let is_everywhere = match kind {
            Kind::ConfigMap | Kind::Secret => scope.copying(kind) == [""],
            _ => scope.namespaces.is_empty() || !kind.is_namespaced(),
        };
        (kind, if is_everywhere { String::new() } else { self.key.namespace.clone() })
    }
}
