//! Reads and writes that the API server has refused in this pass. Each holds up only what relies on it.

use super::{
    flow::{Flow, Next, Stop},
    observed::Observed,
};
use crate::effects::{Query, Write};
use crate::model::{Kind, one_line};

impl Observed {
    /// Takes the place of [`Observed::answer`].
    pub fn refuse_read(&mut self, query: Query, cause: &str) {
        self.refused_reads.insert(query, one_line(cause, 400));
    }

    /// The engine asks for no other write of that object in this pass.
    pub fn refuse_write(&mut self, write: &Write, cause: &str) {
        self.refused_writes.insert((write.kind, write.target.name.clone()), one_line(cause, 400));
    }

    /// The cause of a refusal that makes the pass worth repeating.
    pub fn pending_refusal(&self) -> Option<String> {
        let matters = |(query, _): &(&Query, &String)| match query.kind {
            // With no revision, routes are read only to find leftovers, and an unused kind may never be readable.
            kind if kind.is_route() => self.active_revision().is_some(),
            // A role that was written to free workloads may not cover them.
            Kind::PodDisruptionBudget => !self.is_offline && self.active_revision().is_some(),
            // The timeline has it, and the pod will be gone.
            Kind::PodLog | Kind::KeptLog => false,
            _ => true,
        };
        let read = self.refused_reads.iter().find(matters).map(|(_, cause)| cause);
        self.refused_writes.values().chain(read).chain(&self.refusal).chain(&self.optional_refusal).next().cloned()
    }

    pub(crate) fn has_unread(&self) -> bool {
        !self.refused_reads.is_empty()
    }

    pub(super) fn refusal_to_read(&self, query: &Query) -> Option<String> {
        Some(format!("Cannot read {}: {}", query.kind.plural(), self.refused_reads.get(query)?))
    }

    pub(crate) fn is_unwritable(&self, kind: Kind, name: &str) -> bool {
        self.refused_writes.contains_key(&(kind, name.to_owned()))
    }

    pub(crate) fn refusal_of(&self, write @ Write { kind, target, .. }: &Write) -> Option<String> {
        let of_all = self.refusal.as_ref().filter(|_| !write.is_record());
        let cause = self.refused_writes.get(&(*kind, target.name.clone())).or(of_all)?;
        Some(format!("Cannot write {} {}: {}", kind.name(), target.name, one_line(cause, 400)))
    }

    /// Has each query sent once, whatever comes of it.
    pub(super) fn ask(&self, queries: impl IntoIterator<Item = Query>) -> Flow {
        let is_open = |query: &Query| !self.answered.contains(query) && self.refusal_to_read(query).is_none();
        let open: Vec<Query> = queries.into_iter().filter(is_open).collect();
        if open.is_empty() { Ok(()) } else { Err(Stop::Ask(Next::Read(open))) }
    }

    pub(super) fn need(&self, queries: impl IntoIterator<Item = Query>) -> Flow {
        let open: Vec<Query> = queries.into_iter().filter(|query| !self.answered.contains(query)).collect();
        let refusal = open.iter().find_map(|query| self.refusal_to_read(query));
        self.ask(open)?;
        refusal.map_or(Ok(()), |refusal| Err(Stop::Unreadable(refusal)))
    }
}
