//! `rollback`, `pause`, `resume`, `retry` and `bypass`: append a decision, which admission checks and signs.

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::json;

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
        _ => arguments.target.read_recorded(session).await?,
    };
    let is_ending = snapshot.latest().is_none_or(|latest| latest.is_finished() || latest.status.outcome.is_some());
    let snapshot =
        if action == Action::Rollback && is_ending { arguments.target.read_recorded(session).await? } else { snapshot };
    append(session, arguments.choose(&snapshot)?, &Decision::wish(action, None, arguments.reason)).await
}

pub async fn append(session: &Session, revision: &Revision, wish: &Decision) -> Result<()> {
    let operations = json!([
        {"op": "test", "path": "/metadata/uid", "value": revision.meta.uid},
        {"op": "add", "path": "/spec/decisions/-", "value": wish},
    ]);
    let place = Place::new(Kind::Revision, &session.namespace, &revision.meta.name);
    let stored = session.cluster.json_patch(place, &operations).await.map_err(|error| anyhow!(explained(&error)))?;
    let (action, name) = (wish.action, &revision.meta.name);
    let is_new = stored["spec"]["decisions"].items().len() > revision.spec.decisions.len();
    say(if is_new {
        format!("{action} stored on revision {name}")
    } else {
        format!("you have already decided {action} on revision {name}")
    });
    Ok(())
}

/// The API server's message, without its wrapping and with a remedy.
pub fn explained(error: &crate::cluster::Error) -> String {
    let message = error.to_string();
    match message.split_once("denied the request: ") {
        Some((_, cause)) => cause.to_owned(),
        None if message.contains("failed calling webhook") => {
            format!("Rollgate's server does not answer; start it, or see `rollgate release --help`: {message}")
        }
        None if message.contains("cannot patch resource \"rolloutrevisions\"") => {
            format!("{message}; deciding needs the ClusterRole rollgate-approver, and a bypass rollgate-releaser")
        }
        None => message,
    }
}
