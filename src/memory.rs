//! What one workload's task remembers between passes: the answers to its queries, kept current by watches.
//!
//! An answer can lag behind the cluster, but never behind what Rollgate has read or written itself. That is enough to wait on.
//! `engine/premises.rs` says what is read again before a write.

mod answer;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use self::answer::{Answer, Shown, version};
use crate::{effects::Query, model::kind::Kind};

/// An answer that no pass has wanted for so many is forgotten, and a large one at once.
const MOST_IDLE_PASSES: u32 = 50;
const LARGE: usize = 32 << 10;

#[derive(Default)]
pub struct Memory {
    answers: BTreeMap<Query, Answer>,
    /// The kinds in which some object may carry a mark of the workload, each with the latest version at which a standing watch showed one.
    marked: BTreeMap<Kind, u64>,
    /// The queries by mark that were taken to find nothing.
    unmarked: BTreeSet<Query>,
}

/// What a watch's event has changed in the answers of the latest pass.
#[derive(Debug, PartialEq)]
pub enum News {
    /// With the object as it was, or null if it is new to them.
    Changed(Value),
    /// It has left one of them, or that one is forgotten.
    Left(Value),
}

impl Memory {
    pub fn begin_pass(&mut self) {
        self.answers.retain(|_, answer| {
            answer.idle_passes += 1;
            answer.is_loaded() && answer.idle_passes <= if answer.bytes() > LARGE { 1 } else { MOST_IDLE_PASSES }
        });
    }

    pub fn recall(&mut self, query: &Query) -> Option<Vec<Value>> {
        if !self.answers.contains_key(query) {
            let has_it = |(other, answer): &(&Query, &Answer)| {
                let has_name = other.kind == query.kind && query.only_name().is_some_and(|name| answer.has(name));
                answer.is_loaded() && (has_name || other.includes(query))
            };
            let part = self.answers.iter().find(has_it)?.1.part(query);
            self.answers.insert(query.clone(), part);
        }
        // The wake-up for that version is spent, and the pass may be the task's last.
        let shown = self.marked.get(&query.kind).copied().unwrap_or(0);
        let answer = self.answers.get_mut(query).filter(|answer| answer.has_reached(shown))?;
        answer.idle_passes = 0;
        answer.objects()
    }

    /// Whether a watch keeps this answer current.
    pub fn has(&self, query: &Query) -> bool {
        self.answers.get(query).is_some_and(Answer::is_loaded)
    }

    pub(crate) fn has_any(&self, kind: Kind) -> bool {
        self.answers.keys().any(|query| query.kind == kind)
    }

    /// Comes before the read, so that no event between that and [`Self::remember`] is lost.
    pub fn expect(&mut self, query: &Query) {
        self.answers.entry(query.clone()).or_default().idle_passes = 0;
    }

    /// Takes in a list that was read at `as_of`. Returns whether the watch has already shown it to be out of date.
    pub fn remember<'a>(
        &mut self,
        query: &Query,
        objects: impl Iterator<Item = &'a Value> + Clone,
        as_of: u64,
    ) -> bool {
        objects.clone().for_each(|object| self.learn(query.kind, object));
        let is_outdated = self.answers.get_mut(query).is_some_and(|answer| answer.load(objects, as_of));
        self.answers.retain(|_, answer| answer.has_room());
        is_outdated
    }

    /// Takes in an object that a read or a write has returned.
    pub fn learn(&mut self, kind: Kind, object: &Value) {
        let shown = self.show(kind, object);
        for (query, answer) in self.answers.iter_mut().filter(|(query, _)| query.kind == kind) {
            answer.learn(&shown, query.matches(object));
        }
    }

    fn show<'a>(&self, kind: Kind, object: &'a Value) -> Shown<'a> {
        Shown::new(object, self.answers.iter().filter(|(query, _)| query.kind == kind).map(|(_, answer)| answer))
    }

    /// Takes in an event of the watch on a kind. Those come in order.
    pub fn hear(&mut self, kind: Kind, object: &Value, exists: bool) -> Option<News> {
        let (shown, mut news) = (self.show(kind, object), None);
        self.answers.retain(|query, answer| {
            if query.kind != kind {
                return true;
            }
            let belongs = exists && query.matches(object);
            let before = answer.hear(&shown, belongs).filter(|_| answer.is_loaded() && answer.idle_passes <= 1);
            answer.pass_by(version(object));
            match before {
                Some(before) if !belongs || !answer.has_room() => news = Some(News::Left(before)),
                Some(before) if news.is_none() => news = Some(News::Changed(before)),
                _ => {}
            }
            answer.has_room()
        });
        news
    }

    /// Returns whether it had any answer of that kind.
    pub fn forget(&mut self, kind: Kind) -> bool {
        self.answers.extract_if(.., |query, _| query.kind == kind).count() > 0
    }

    pub(crate) fn forget_answer(&mut self, query: &Query) {
        self.answers.remove(query);
    }

    pub fn forget_all(&mut self) {
        self.answers.clear();
    }

    /// Whether a query by mark finds nothing, if the standing watch has shown every marked object. Only Rollgate makes more.
    pub fn is_unmarked(&mut self, query: &Query) -> bool {
        let is_unmarked = !self.may_have_marks(query.kind);
        self.unmarked.extend(is_unmarked.then(|| query.clone()));
        is_unmarked
    }

    /// Comes before each write. Any answer of the kind then gives the empty ones by mark a version to go on from.
    pub fn note_write(&mut self, kind: Kind) {
        let was_unmarked = !self.may_have_marks(kind);
        for query in self.unmarked.extract_if(.., |query| query.kind == kind).filter(|_| was_unmarked) {
            let any = self.answers.iter().find(|(other, answer)| other.kind == kind && answer.is_loaded());
            if let Some(empty) = any.map(|(_, answer)| answer.part(&query)) {
                self.answers.entry(query).or_insert(empty);
            }
        }
        self.note_marks(kind, 0);
    }

    pub fn is_hearsay(&self, kind: Kind, name: &str) -> bool {
        self.answers.iter().any(|(query, answer)| query.kind == kind && answer.is_hearsay(name))
    }

    /// For each marked object that a standing watch shows.
    pub fn note_marks(&mut self, kind: Kind, version: u64) {
        let latest = self.marked.entry(kind).or_default();
        *latest = version.max(*latest);
    }

    pub(crate) fn note_no_marks(&mut self, kind: Kind) {
        self.marked.remove(&kind);
    }

    pub fn may_have_marks(&self, kind: Kind) -> bool {
        self.marked.contains_key(&kind)
    }
}
