//! Where Rollgate certainly has no copy of a ConfigMap or a Secret, so that no rollout there has to look for one.

use std::{collections::BTreeSet, sync::Mutex};

use super::queue::lock;
use crate::model::kind::Kind;

/// A kind, and a namespace or else an empty one for all.
type Places = Mutex<BTreeSet<(Kind, String)>>;

#[derive(Default)]
pub(super) struct Copies {
    empty_at_start: Places,
    written_since: Places,
}

impl Copies {
    pub fn note_empty(&self, kind: Kind, namespace: &str) {
        lock(&self.empty_at_start).insert((kind, namespace.to_owned()));
    }

    pub fn note_write(&self, kind: Kind, namespace: &str) {
        if matches!(kind, Kind::ConfigMap | Kind::Secret) {
            lock(&self.written_since).insert((kind, namespace.to_owned()));
        }
    }

    pub fn are_none(&self, kind: Kind, namespace: &str) -> bool {
        let has = |places: &Places, namespace: &str| lock(places).contains(&(kind, namespace.to_owned()));
        (has(&self.empty_at_start, "") || has(&self.empty_at_start, namespace)) && !has(&self.written_since, namespace)
    }
}
