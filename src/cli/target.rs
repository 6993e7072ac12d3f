//! The workload that a command names, with its revisions.

use std::{fmt, str::FromStr, time::Duration};

use anyhow::{Context, Result};

use super::Session;
pub(super) use crate::view::snapshot::Snapshot;
use crate::{
    cluster::{self, snapshot::NEW_REVISION},
    model::{handle::Handle, revision::Revision, workload_kind::WorkloadKind},
};

#[derive(Clone, Debug)]
pub struct Target(pub Handle);

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Handle::parse(text).map(Self).ok_or_else(|| {
            let kinds = WorkloadKind::listed("or", |row| format!("a {}", row.kind.name()));
            let examples = WorkloadKind::listed("or", |row| Handle::new(row.kind, row.example).spelled());
            format!("name {kinds}, as in {examples}")
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.spelled())
    }
}

pub fn is_passing(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(cluster::Error::is_passing)
}

impl Target {
    /// The arguments that name it in a suggested command.
    pub fn spelled(&self, session: &Session) -> String {
        format!("{self} -n {}", session.namespace)
    }

    pub fn absence(&self, session: &Session) -> String {
        format!("there is no {self} in namespace {}; check the name and -n", session.namespace)
    }

    pub async fn find(&self, session: &Session) -> Result<Option<Snapshot>> {
        Ok(session.cluster.snapshot(&session.namespace, &self.0).await?.0)
    }

    pub async fn read(&self, session: &Session) -> Result<Snapshot> {
        self.find(session).await?.with_context(|| self.absence(session))
    }

    /// Reads it once the worker has recorded the change that is held, or after a short wait for that.
    pub async fn read_recorded(&self, session: &Session) -> Result<Snapshot> {
        self.read_recorded_within(session, NEW_REVISION).await
    }

    pub async fn read_recorded_within(&self, session: &Session, patience: Duration) -> Result<Snapshot> {
        let found = session.cluster.recorded_snapshot(&session.namespace, &self.0, patience).await?;
        found.with_context(|| self.absence(session))
    }
}

impl Snapshot {
    pub(super) fn numbered(&self, number: u32) -> Result<&Revision> {
        let found = self.history().find(|revision| revision.spec.number == number);
        found.with_context(|| format!("revision {number} does not exist or is no longer kept; see `rollgate history`"))
    }
}
