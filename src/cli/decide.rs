//! `rollback`, `pause`, `resume`, `retry` and `bypass`: append a decision, which admission checks and signs.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::{
    Session, say,
    target::{Snapshot, Target},
};
use crate::{
    cluster::Place,
    model::{
        decision::{Action, Decision},
        json::Json,
        kind::Kind,
        revision::Revision,
    },
};

const LONGEST_ENDING: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub struct Arguments {
    /// The workload, as in deploy/web
    pub target: Target,
    /// Decide on this revision and no other [default: the newest]
    #[arg(long, value_name = "N")]
    pub revision: Option<u32>,
    /// Why, for the record
    #[arg(long)]
    pub reason: Option<String>,
}

impl Arguments {
    pub fn choose<'a>(&self, snapshot: &'a Snapshot) -> Result<&'a Revision> {
        match self.revision {
            Some(number) => snapshot.numbered(number),
            None if let Some(cause) = snapshot.unrecorded() => {
                bail!("the change that is held has no revision. {cause}")
            }
            None => snapshot
                .latest()
                .with_context(|| format!("{} has no revision; one appears when its template changes", self.target)),
        }
    }
}

pub async fn run(session: &Session, action: Action, arguments: Arguments) -> Result<()> {
    ensure!(
        action != Action::Bypass || arguments.reason.is_some(),
        "a bypass needs its reason on record; add --reason"
    );
    let snapshot = match action {
        Action::Rollback | Action::Retry => arguments.target.read(session).await?,
        Action::Bypass if arguments.revision.is_none() => read_for_bypass(session, &arguments.target).await?,
        _ => arguments.target.read_recorded(session).await?,
    };
    let snapshot = if action == Action::Rollback && snapshot.is_settled() {
        arguments.target.read_recorded(session).await?
    } else {
        snapshot
    };
    append(session, arguments.choose(&snapshot)?, &Decision::wish(action, None, arguments.reason)).await
}

/// A fix gets its revision only when the one before it has drained, and the bypass is meant for the fix.
async fn read_for_bypass(session: &Session, target: &Target) -> Result<Snapshot> {
    let mut snapshot = target.read_recorded(session).await?;
    let is_ending = |it: &&Revision| it.status.outcome.is_some() && !it.is_finished();
    if let Some(ending) = snapshot.latest().filter(is_ending).filter(|_| snapshot.awaits_revision()) {
        say(format!("Waiting for revision {} to end: {}", ending.meta.name, ending.status.message));
        let later = target.read_recorded_within(session, LONGEST_ENDING).await?;
        ensure!(
            later.workload.hash == snapshot.workload.hash,
            "the template of {target} changed again meanwhile, so nothing was bypassed; check it, and bypass again"
        );
        snapshot = later;
    }
    // Admission would take a second bypass of the earlier revision for a repeat, and allow it.
    snapshot.latest().filter(|it| !it.is_finished()).map_or(Ok(()), |it| it.check_current(&snapshot.object))?;
    Ok(snapshot)
}

pub async fn append(session: &Session, revision: &Revision, wish: &Decision) -> Result<()> {
    let place = Place::new(Kind::Revision, &session.namespace, &revision.meta.name);
    let stored =
        session.cluster.decide(place, &revision.meta.uid, wish).await.map_err(|error| anyhow!(error.explained()))?;
    let (action, name) = (wish.action, &revision.meta.name);
    let is_new = stored["spec"]["decisions"].items().len() > revision.spec.decisions.len();
    say(if is_new {
        format!("{action} stored on revision {name}")
    } else {
        format!("you have already decided {action} on revision {name}")
    });
    Ok(())
}
