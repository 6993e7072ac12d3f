//! `rollgate freeze` and `rollgate unfreeze`.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use jiff::Timestamp;
use kube::api::ListParams;
use serde_json::{Value, json};

use super::{Session, TimedOut, output::complain, say};
use crate::{
    cluster::{self, Place},
    model::{
        declared_freeze::{DeclaredFreeze, FreezeSpec},
        json::{Json, one_line},
        kind::Kind,
        span::Span,
    },
};

/// Long enough for another replica to take over.
const CONFIRMATION: Duration = Duration::from_secs(20);
const LOOK_EVERY: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Scope {
    /// In every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    scope: Scope,
    /// Why. Whoever waits is shown this
    #[arg(long)]
    reason: String,
    /// Lift it by itself after this long, as in 2h [default: it lasts until `rollgate unfreeze`]
    #[arg(long = "for", value_name = "DURATION")]
    length: Option<Span>,
}

impl Scope {
    fn of<'a>(&self, session: &'a Session) -> (Kind, &'a str) {
        if self.all_namespaces { (Kind::ClusterFreeze, "") } else { (Kind::Freeze, &session.namespace) }
    }
}

fn explained(error: cluster::Error) -> anyhow::Error {
    match error.code() {
        Some(403) => {
            anyhow!("{error}; that needs the ClusterRole rollgate-operator, and for -A in a ClusterRoleBinding")
        }
        _ => anyhow!(error.explained()),
    }
}

pub async fn run(session: &Session, Arguments { scope, reason, length }: Arguments) -> Result<()> {
    let (cluster, (kind, namespace), reason) = (&session.cluster, scope.of(session), reason.trim().to_owned());
    ensure!((1..=300).contains(&reason.chars().count()), "say why in --reason, in up to 300 characters");
    ensure!(length != Some(Span::ZERO), "--for 0 would freeze nothing; give a length such as 2h, or leave it out");
    let spec = FreezeSpec {
        reason,
        by: Some(cluster.own_username().await?),
        until: length.map(|it| it.after(Timestamp::now())),
    };
    let object = json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": {"generateName": "freeze-"}, "spec": spec});
    let stored = cluster.create(kind, namespace, &object).await.map_err(explained)?;
    let place = Place::new(kind, namespace, stored["metadata"]["name"].text());
    let confirmed = async {
        while !cluster.get(place).await.is_ok_and(|found| found.as_ref().is_some_and(DeclaredFreeze::is_confirmed)) {
            tokio::time::sleep(LOOK_EVERY).await;
        }
    };
    if tokio::time::timeout(CONFIRMATION, confirmed).await.is_err() {
        let doubt =
            "Rollgate has not confirmed it, so it may be down or may not gate this namespace; see `rollgate doctor`";
        return Err(TimedOut(format!("{} {} is stored, but {doubt}", kind.name(), place.name)).into());
    }
    say(DeclaredFreeze::read(&stored).describe());
    say("Rollbacks, bypasses and promotions that have begun go on.");
    Ok(())
}

pub async fn lift(session: &Session, scope: Scope) -> Result<()> {
    let (cluster, (kind, namespace)) = (&session.cluster, scope.of(session));
    let found =
        cluster.gather(kind, namespace, ListParams::default(), |it| Some(it.clone())).await.map_err(explained)?;
    for object in &found {
        let place = Place::new(kind, namespace, object["metadata"]["name"].text());
        match cluster.delete(place, object["metadata"]["uid"].text(), None).await {
            Err(error) if !error.is_stale() => return Err(explained(error)),
            _ => say(format!("Lifted {}: {}", place.name, one_line(object["spec"]["reason"].text(), 300))),
        }
    }
    if found.is_empty() {
        say(if scope.all_namespaces {
            "There is no freeze of all namespaces".into()
        } else {
            format!("Namespace {namespace} has no freeze of its own")
        });
    }
    in_force(session, namespace).await.iter().for_each(|freeze| complain(format!("Still in force: {freeze}")));
    Ok(())
}

/// Describes the freezes that apply in a namespace, or in any if that is empty, as far as the caller may read them.
pub async fn in_force(session: &Session, namespace: &str) -> Vec<String> {
    let describe =
        |it: &Value| Some(DeclaredFreeze::read(it)).filter(|it| it.covers(Timestamp::now())).map(|it| it.describe());
    let list = |kind| session.cluster.gather(kind, namespace, ListParams::default(), describe);
    let (of_cluster, own) = futures::join!(list(Kind::ClusterFreeze), list(Kind::Freeze));
    [of_cluster, own].into_iter().flatten().flatten().collect()
}
