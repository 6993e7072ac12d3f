//! Where a pass has its answers from: from memory, or live from the API server.

use std::{
    borrow::Borrow,
    collections::{BTreeMap, BTreeSet},
};

use serde_json::Value;

use super::Reader;
use crate::{
    effects::{Change, Query, Write},
    engine::{Observed, Premises},
    model::{json::Json, kind::Kind},
};

#[derive(Default)]
pub(super) struct Sources {
    /// The answers from memory, each with the names that it had.
    recalled: BTreeMap<Query, BTreeSet<String>>,
    /// The objects that this pass has read live or written.
    live: BTreeSet<(Kind, String)>,
}

fn names<Object: Borrow<Value>>(objects: &[Object]) -> BTreeSet<String> {
    objects.iter().map(|object| object.borrow()["metadata"]["name"].text().to_owned()).collect()
}

impl Sources {
    pub async fn read<R: Reader>(
        &mut self,
        seen: &mut Observed,
        reader: &mut R,
        queries: Vec<Query>,
    ) -> Result<(), R::Error> {
        let mut unknown = Vec::new();
        for query in queries {
            match reader.recall(&query) {
                Some(objects) => {
                    self.recalled.insert(query.clone(), names(&objects));
                    seen.answer(query, objects.iter().map(Borrow::borrow))?;
                }
                None => unknown.push(query),
            }
        }
        if unknown.is_empty() {
            return Ok(());
        }
        let answers = reader.read(seen, &unknown).await?;
        for (query, answer) in unknown.into_iter().zip(answers) {
            match answer {
                Ok(objects) => self.take_in(seen, query, &objects)?,
                Err(cause) => seen.refuse_read(query, &cause),
            }
        }
        Ok(())
    }

    fn take_in<Object: Borrow<Value>>(
        &mut self,
        seen: &mut Observed,
        query: Query,
        objects: &[Object],
    ) -> Result<(), serde_json::Error> {
        if query.namespace.is_none() && query.at.is_none() {
            self.live.extend(names(objects).into_iter().map(|name| (query.kind, name)));
        }
        seen.answer(query, objects.iter().map(Borrow::borrow))
    }

    pub fn note_live(&mut self, kind: Kind, name: &str) {
        self.live.insert((kind, name.to_owned()));
    }

    pub fn note_deletion(&mut self, write: &Write) {
        let of_kind = self.recalled.iter_mut().filter(|(query, _)| query.kind == write.kind);
        of_kind.for_each(|(_, names)| _ = names.remove(&write.target.name));
    }

    /// What has to be read live before `write`.
    pub fn unconfirmed(&self, seen: &Observed, premises: Premises, write: &Write) -> BTreeSet<Query> {
        // A workload's intent holds only for the marks that were read.
        let is_guarded =
            |kind: Kind, name: &str| kind.is_workload() && (kind, name) == (write.kind, &write.target.name);
        // A status replaces the stored one whole, and just after a change of the CRD a watch leaves out the new fields.
        let overwritten = matches!(write.change, Change::Status(_)).then(|| (write.kind, write.target.name.clone()));
        let is_live = |kind: Kind, name: &String| self.live.contains(&(kind, name.clone())) || is_guarded(kind, name);
        let is_settled = |query: &Query, names: &BTreeSet<String>| {
            let is_complete = query.is_by_mark() || (query.only_name().is_some() && !names.is_empty());
            is_complete && names.iter().all(|name| is_live(query.kind, name))
        };
        let is_recalled = |kind: Kind, name: &String| {
            self.recalled
                .iter()
                .any(|(query, names)| query.kind == kind && (names.contains(name) || query.only_name() == Some(name)))
        };
        let lists =
            self.recalled.iter().filter(|(query, names)| premises.cover(seen, query) && !is_settled(query, names));
        let objects = premises
            .objects(seen)
            .chain(overwritten)
            .filter(|(kind, name)| is_recalled(*kind, name) && !is_live(*kind, name));
        let all: BTreeSet<Query> = lists
            .map(|(query, _)| query.clone())
            .chain(objects.map(|(kind, name)| Query::named(kind, &name)))
            .collect();
        // A wider list of the kind often has the marked objects too.
        let can_wait = |query: &Query| {
            query.is_by_mark() && all.iter().any(|other| other.kind == query.kind && !other.is_by_mark())
        };
        all.iter().filter(|query| !can_wait(query)).cloned().collect()
    }

    /// Reads them live. Returns false if the pass must begin again, because it has relied on an object that is gone.
    pub async fn confirm<R: Reader>(
        &mut self,
        seen: &mut Observed,
        reader: &mut R,
        queries: BTreeSet<Query>,
    ) -> Result<bool, R::Error> {
        let (queries, mut is_sound) = (Vec::from_iter(queries), true);
        let answers = reader.read(seen, &queries).await?;
        for (query, answer) in queries.into_iter().zip(answers) {
            let expected = self
                .recalled
                .remove(&query)
                .unwrap_or_else(|| query.only_name().map(str::to_owned).into_iter().collect());
            match answer {
                Ok(objects) if names(&objects).is_superset(&expected) => self.take_in(seen, query, &objects)?,
                _ => {
                    reader.doubt(query.kind);
                    is_sound = false;
                }
            }
        }
        Ok(is_sound)
    }
}
