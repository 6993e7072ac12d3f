//! The watches behind the worker's real memory. Each kind's lags, and breaks with a loss of events, on its own.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;
use rollgate::{engine::Query, memory::Memory, model::kind::Kind};

use crate::store::{Object, Store, is_marked};

const LONGEST_STALL: u32 = 6;

#[derive(Default)]
struct Feed {
    events: VecDeque<(Object, bool)>,
    stalled_until: u32,
}

#[derive(Default)]
pub struct Feeds {
    pub memory: Memory,
    feeds: BTreeMap<Kind, Feed>,
    has_listed: bool,
}

impl Feeds {
    pub fn is_lagging(&self) -> bool {
        self.feeds.values().any(|feed| !feed.events.is_empty())
    }

    /// Returns whether the worker must look again.
    pub fn break_some(&mut self, noise: u8, rng: &mut Rng) -> bool {
        let mut has_lost = false;
        for (kind, feed) in &mut self.feeds {
            if rng.u16(..4000) < noise.into() {
                *feed = Feed::default();
                has_lost |= self.memory.forget(*kind);
            }
        }
        has_lost
    }

    /// The same.
    pub fn deliver(&mut self, store: &mut Store, noise: u8, rng: &mut Rng) -> bool {
        if !std::mem::replace(&mut self.has_listed, true) {
            store.changes.clear();
            let kinds = [Kind::ReplicaSet, Kind::Service, Kind::HttpRoute, Kind::PodDisruptionBudget];
            let marked = kinds.into_iter().filter(|kind| store.all(*kind).any(|it| is_marked(*kind, it)));
            marked.for_each(|kind| self.memory.note_marks(kind, 0));
        }
        // With no version, since the standing watches may lag as much as the feeds.
        for (kind, object, exists) in std::mem::take(&mut store.changes) {
            if is_marked(kind, &object) {
                self.memory.note_marks(kind, 0);
            }
            let feed = self.feeds.entry(kind).or_default();
            if feed.events.is_empty() && rng.u16(..400) < noise.into() {
                feed.stalled_until = store.tick + rng.u32(1..=LONGEST_STALL);
            }
            feed.events.push_back((object, exists));
        }
        let mut has_news = false;
        for (kind, feed) in self.feeds.iter_mut().filter(|(_, feed)| feed.stalled_until <= store.tick) {
            for (object, exists) in feed.events.drain(..) {
                has_news |= self.memory.hear(*kind, &object, exists).is_some();
            }
        }
        has_news
    }

    pub fn recall(&mut self, query: &Query) -> Option<Vec<Object>> {
        let remembered = query.is_memorable().then(|| self.memory.recall(query)).flatten();
        let found = remembered.or_else(|| (query.is_by_mark() && self.memory.is_unmarked(query)).then(Vec::new))?;
        Some(found.into_iter().map(Object::new).collect())
    }

    pub fn remember(&mut self, query: &Query, objects: &[Object], version: u64) {
        if query.is_memorable() {
            self.memory.expect(query);
            self.memory.remember(query, objects.iter().map(|it| &**it), version);
        }
    }
}
