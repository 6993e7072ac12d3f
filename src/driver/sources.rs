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
    live_queries: Vec<Query>,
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
        self.live_queries.push(query.clone());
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
    pub fn unconfirmed(&self, seen: &Observed, reader: &impl Reader, write: &Write) -> BTreeSet<Query> {
        let premises = Premises::of(seen, write);
        let is_status = matches!(write.change, Change::Status(_));
        // A status replaces the stored one whole, and just after a change of the CRD a watch leaves out the new fields.
        let is_cut = is_status && reader.is_hearsay(write.kind, &write.target.name);
        // A workload's intent holds only for the marks that were read, and a status only for the version.
        let is_guarded = |kind: Kind, name: &str| {
            (kind.is_workload() || (is_status && !is_cut)) && (kind, name) == (write.kind, &write.target.name)
        };
        let is_doubtful =
            |kind: Kind, name: &String| !self.live.contains(&(kind, name.clone())) && !is_guarded(kind, name);
        let mut all = BTreeSet::new();
        for (query, names) in self.recalled.iter().filter(|(query, _)| premises.cover(seen, query)) {
            let is_complete = query.is_by_mark()
                || (query.only_name().is_some() && !names.is_empty())
                || self.live_queries.iter().any(|live| live.includes(query));
            // The API server reads a whole namespace for a list, and only the object for a name.
            match Vec::from_iter(names.iter().filter(|name| is_doubtful(query.kind, name)))[..] {
                [] if is_complete => {}
                [name] if is_complete => _ = all.insert(Query::named(query.kind, name)),
                _ => _ = all.insert(query.clone()),
            }
        }
        let objects = premises.objects(seen).chain(is_cut.then(|| (write.kind, write.target.name.clone())));
        let objects = objects.filter(|(kind, name)| self.is_recalled(*kind, name) && is_doubtful(*kind, name));
        all.extend(objects.map(|(kind, name)| Query::named(kind, &name)));
        // A wider list has its objects too.
        let is_part_of = |query: &Query, other: &Query| {
            let has = |name: &str| self.recalled.get(other).is_some_and(|names| names.contains(name));
            other != query && other.kind == query.kind && (other.includes(query) || query.only_name().is_some_and(has))
        };
        let can_wait = |query: &Query| {
            let is_beside_list =
                |other: &Query| other.kind == query.kind && !other.is_by_mark() && other.field.is_none();
            all.iter().any(|other| is_part_of(query, other) || (query.is_by_mark() && is_beside_list(other)))
        };
        all.iter().filter(|query| !can_wait(query)).cloned().collect()
    }

    fn is_recalled(&self, kind: Kind, name: &String) -> bool {
        let mut of_kind = self.recalled.iter().filter(|(query, _)| query.kind == kind);
        of_kind.any(|(query, names)| names.contains(name) || query.only_name() == Some(name))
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
