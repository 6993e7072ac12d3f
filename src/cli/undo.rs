//! `rollgate undo`. It only stores a template, so the gate treats it like any other change.

use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};

use super::{
    Session,
    decide::explained,
    say,
    target::{Snapshot, Target},
};
use crate::{
    cluster::Place,
    engine::Query,
    model::{
        hash::{bare_template, template_hash},
        json::Json,
        kind::Kind,
    },
    workloads::deployment::images,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The workload, as in deploy/web
    target: Target,
    /// Use this revision's template [default: the stable one while a change is held, otherwise the one before]
    #[arg(long, value_name = "N")]
    to_revision: Option<u32>,
}

pub async fn run(session: &Session, Arguments { target, to_revision }: Arguments) -> Result<()> {
    let snapshot = target.read(session).await?;
    let template = match (to_revision, &snapshot.deployment.hold) {
        (Some(number), _) => snapshot.numbered(number)?.spec.template.clone(),
        (None, Some(_)) => stable_template(session, &snapshot).await?,
        (None, None) => previous_template(&snapshot)
            .with_context(|| format!("{target} has no promoted revision to undo; see `rollgate history`"))?,
    };
    if template_hash(&template) == snapshot.deployment.hash {
        say(format!("{target} already has that template"));
        return Ok(());
    }
    store_template(session, &snapshot, &template).await?;
    say(format!(
        "{target} now has the template with {}. Follow it with: rollgate status {}",
        images(&template),
        target.spelled(session)
    ));
    Ok(())
}

fn previous_template(snapshot: &Snapshot) -> Option<Value> {
    let (last, _) = snapshot.revisions.iter().rfind(|(revision, _)| revision.status.has_shipped())?;
    Some(last.spec.stable_template.clone()).filter(|template| !template.is_null())
}

pub async fn stable_template(session: &Session, snapshot: &Snapshot) -> Result<Value> {
    let deployment = &snapshot.deployment;
    let stable = deployment.hold.as_ref().map_or(&deployment.hash, |hold| &hold.stable);
    let sets = session
        .cluster
        .query(&session.namespace, &Query::labelled(Kind::ReplicaSet, deployment.selector.clone()))
        .await?;
    let recorded = snapshot.revisions.iter().map(|(revision, _)| &revision.spec.stable_template);
    let mut templates = sets["items"].items().iter().map(|set| &set["spec"]["template"]).chain(recorded);
    let found = templates.find(|template| template_hash(template) == *stable).map(bare_template);
    found.context("no ReplicaSet or revision has the stable template; apply it from your own manifests, with --field-manager rollgate-release if the server is down")
}

/// Fails if someone else has changed the template since it was read.
pub async fn store_template(session: &Session, snapshot: &Snapshot, template: &Value) -> Result<()> {
    let operations = json!([
        {"op": "test", "path": "/spec/template", "value": snapshot.deployment.template},
        {"op": "replace", "path": "/spec/template", "value": template},
    ]);
    let place = Place::new(Kind::Deployment, &session.namespace, &snapshot.deployment.meta.name);
    session.cluster.json_patch(place, &operations).await.map(drop).map_err(|error| anyhow!(explained(&error)))
}
