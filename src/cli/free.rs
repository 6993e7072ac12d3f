//! `rollgate release`: frees a workload. It stores the stable template, and sees the clean-up through.
//!
//! If the server answers, its worker cleans up. If not, the same engine runs here.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::{Result, anyhow, bail, ensure};
use futures::StreamExt;
use kube::api::ListParams;
use serde_json::json;

use super::{Session, TimedOut, inventory, say, target::Target, undo};
use crate::{
    cluster::Place,
    effects::Query,
    model::{handle::Handle, json::Json, kind::Kind, marks, revision::UNFINISHED, span::Span},
    worker::{
        drive::{Driver, Halt, Writer},
        offline::replace_offline,
    },
};

const LOOK_EVERY: Duration = Duration::from_millis(250);
const AT_ONCE: usize = 16;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true))]
pub struct Arguments {
    /// The workload, as in deploy/web
    #[arg(group = "which")]
    target: Option<Target>,
    /// Every workload that Rollgate holds or has marked, in all namespaces unless -n or --within names some
    #[arg(long, group = "which")]
    all: bool,
    /// With --all: only these namespaces, separated by commas
    #[arg(long, value_delimiter = ',', conflicts_with = "target", value_parser = crate::app::namespace_name)]
    within: Vec<String>,
    /// With --all: not these namespaces, separated by commas
    #[arg(long, value_delimiter = ',', conflicts_with = "target", value_parser = crate::app::namespace_name)]
    exclude_namespace: Vec<String>,
    /// Change nothing; list what would be freed, and exit 1 if there is anything
    #[arg(long)]
    check: bool,
    /// Give up after this long, with exit code 3
    #[arg(long, default_value = "10m")]
    timeout: Span,
}

pub async fn run(mut session: Session, mut arguments: Arguments, names_namespace: bool) -> Result<()> {
    session.cluster.exclude(std::mem::take(&mut arguments.exclude_namespace));
    let session = &session;
    if arguments.all && names_namespace {
        ensure!(arguments.within.is_empty(), "give either -n or --within");
        arguments.within.push(session.namespace.clone());
    }
    for namespace in arguments.within.iter().filter(|_| !arguments.check) {
        let found = session.cluster.get(Place::new(Kind::Namespace, "", namespace)).await;
        ensure!(!matches!(found, Ok(None)), "there is no namespace {namespace}; check the name");
    }
    let mut workloads = Marked::new();
    let scopes = match &arguments.target {
        Some(_) => vec![session.namespace.clone()],
        None if arguments.within.is_empty() => vec![String::new()],
        None => arguments.within.clone(),
    };
    for scope in &scopes {
        find_marked(session, scope, &mut workloads).await?;
    }
    workloads.retain(|(namespace, name), _| {
        scopes.iter().any(|scope| scope.is_empty() || scope == namespace)
            && arguments.target.as_ref().is_none_or(|target| target.0 == *name)
    });
    if workloads.is_empty() {
        if let Some(target) = &arguments.target {
            target.read(session).await?;
        }
        say("nothing is held");
        return Ok(());
    }
    if arguments.check {
        let names: Vec<String> =
            workloads.keys().take(10).map(|(namespace, name)| format!("{namespace}/{name}")).collect();
        let within = if arguments.within.is_empty() {
            String::new()
        } else {
            format!(" --within {}", arguments.within.join(","))
        };
        bail!(
            "Rollgate still holds {} ({} in all); finish their rollouts, or run `rollgate release --all{within}`",
            names.join(", "),
            workloads.len()
        );
    }
    let free_in_time = async |((namespace, name), route_namespaces): ((String, Handle), BTreeSet<String>)| {
        let (session, target) = (session.within(&namespace), Target(name));
        let result =
            tokio::time::timeout(arguments.timeout.duration(), free(&session, &target, &route_namespaces)).await;
        let result = result.unwrap_or_else(|_| {
            Err(TimedOut(format!("not done after {}; see `rollgate status`", arguments.timeout)).into())
        });
        match &result {
            Ok(()) => say(format!("{}: freed", target.spelled(&session))),
            Err(error) => say(format!("{}: {error:#}", target.spelled(&session))),
        }
        result
    };
    let results: Vec<Result<()>> =
        futures::stream::iter(workloads).map(free_in_time).buffer_unordered(AT_ONCE).collect().await;
    let failures: Vec<anyhow::Error> = results.into_iter().filter_map(Result::err).collect();
    let summary = format!("{} of the workloads could not be freed; the lines above say why", failures.len());
    match failures.first() {
        None => Ok(()),
        Some(_) if failures.iter().all(anyhow::Error::is::<TimedOut>) => Err(TimedOut(summary).into()),
        Some(_) => Err(anyhow!(summary)),
    }
}

/// Workloads by namespace and name, each with the other namespaces in which it has split a route.
type Marked = BTreeMap<(String, Handle), BTreeSet<String>>;

/// Adds every workload that has a hold, an intent or a running revision.
async fn find_marked(session: &Session, namespace: &str, found: &mut Marked) -> Result<()> {
    let kinds = Handle::ALL_KINDS.into_iter().chain([
        Kind::Revision,
        Kind::ReplicaSet,
        Kind::Service,
        Kind::PodDisruptionBudget,
    ]);
    for kind in kinds.chain(Kind::splittable()) {
        let params = match kind {
            kind if kind.is_workload() => ListParams::default().labels(marks::HELD),
            Kind::Revision => ListParams::default().fields(UNFINISHED),
            _ => ListParams::default().labels(marks::MANAGED),
        };
        let list = match session.cluster.list(kind, namespace, &params).await {
            Err(error) if error.code() == Some(404) => continue,
            // A split in use comes with a revision or a pin, and a kind that nobody uses must not block the way out.
            Err(error) if error.code().is_some() && (kind.is_route() || kind == Kind::PodDisruptionBudget) => continue,
            Err(error) if inventory::is_excusable_denial(kind, &error) => continue,
            list => list?,
        };
        for object in list["items"].items() {
            let names = if kind.is_workload() {
                vec![Handle::new(kind, object["metadata"]["name"].text())]
            } else {
                marks::workloads(object)
            };
            let namespace = object["metadata"]["namespace"].text();
            names.into_iter().for_each(|name| _ = found.entry((namespace.to_owned(), name)).or_default());
            marks::guests(object)
                .into_iter()
                .for_each(|guest| _ = found.entry(guest).or_default().insert(namespace.to_owned()));
        }
    }
    Ok(())
}

async fn is_marked(session: &Session, target: &Target, route_namespaces: &BTreeSet<String>) -> Result<bool> {
    let mut found = Marked::new();
    for namespace in route_namespaces.iter().chain([&session.namespace]) {
        find_marked(session, namespace, &mut found).await?;
    }
    Ok(found.contains_key(&(session.namespace.clone(), target.0.clone())))
}

async fn free(session: &Session, target: &Target, route_namespaces: &BTreeSet<String>) -> Result<()> {
    let offline = session.cluster.with_manager(marks::RELEASE_MANAGER);
    let mut was_offline = false;
    while is_marked(session, target, route_namespaces).await? {
        let is_served = server_answers(session, target).await?;
        if !is_served && !std::mem::replace(&mut was_offline, true) {
            say(format!("{}: the server does not answer, so this command does the work", target.spelled(session)));
        }
        if revert(session, target, is_served).await? && !is_served {
            let mut driver = Driver::new(&offline, Writer::Offline, &session.namespace, target.0.clone());
            driver.seen.route_namespaces.clone_from(route_namespaces);
            match driver.drive().await {
                Ok(rest) => rest.refusal.map_or(Ok(()), |refusal| Err(needs_bypass(refusal)))?,
                Err(Halt::Stale) => {}
                Err(halt) => return Err(needs_bypass(halt)),
            }
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
    if was_offline && target.0.facts().copies_annotations { remove_copied_holds(session, target).await } else { Ok(()) }
}

/// With no webhook to stop it, the Deployment controller copies the hold to a ReplicaSet until it has seen the hold end.
async fn remove_copied_holds(session: &Session, target: &Target) -> Result<()> {
    let workload = loop {
        match target.find(session).await? {
            None => return Ok(()),
            Some(snapshot) if snapshot.workload.observed => break snapshot.workload,
            Some(_) => tokio::time::sleep(LOOK_EVERY).await,
        }
    };
    let history = target.0.facts().history;
    let sets = session.cluster.query(&session.namespace, &Query::labelled(history, workload.selector)).await?;
    for set in sets["items"].items().iter().filter(|set| set.annotation(marks::HOLD).is_some()) {
        let place = Place::new(history, &session.namespace, set["metadata"]["name"].text());
        session.cluster.merge(place, &json!({"metadata": {"annotations": {marks::HOLD: null}}})).await?;
    }
    Ok(())
}

fn needs_bypass(cause: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("{cause}; without the server, freeing a workload needs the ClusterRole rollgate-releaser")
}

/// Only a live webhook takes a forged mark off a dry run.
pub async fn server_answers(session: &Session, target: &Target) -> crate::cluster::Result<bool> {
    let probe = json!({"metadata": {"annotations": {marks::OWNERS: "probe"}, "labels": {marks::MANAGED: "true", marks::HELD: "waiting"}}});
    let services = Query::labelled(Kind::Service, crate::model::selector::Selector::label(marks::MANAGED, "true"));
    let result =
        match session.cluster.try_merge(Place::new(target.0.kind, &session.namespace, &target.0.name), &probe).await {
            Err(error) if error.code() == Some(404) => {
                let listed = session.cluster.query(&session.namespace, &services).await?;
                let Some(service) = listed["items"].items().first() else { return Ok(false) };
                let place = Place::new(Kind::Service, &session.namespace, service["metadata"]["name"].text());
                session.cluster.try_merge(place, &probe).await
            }
            result => result,
        };
    match result {
        Ok(stored) => Ok(stored.annotation(marks::OWNERS) != Some("probe")),
        Err(error) if error.code().is_some_and(|code| code >= 500 || code == 422) => Ok(false),
        Err(error) => Err(error),
    }
}

/// Stores the stable template. Returns whether it was there already.
async fn revert(session: &Session, target: &Target, is_served: bool) -> Result<bool> {
    let Some(snapshot) = target.find(session).await? else { return Ok(true) };
    if snapshot.workload.hold.as_ref().is_none_or(|hold| hold.stable == snapshot.workload.hash) {
        return Ok(true);
    }
    let template = undo::stable_template(session, &snapshot).await?;
    if is_served {
        return undo::store_template(session, &snapshot, &template, None).await.map(|_| false);
    }
    let mut object = snapshot.object.clone();
    object.put(&["kind"], target.0.kind.name());
    object.put(&["spec", "template"], undo::exactly(template));
    let place = Place::new(target.0.kind, &session.namespace, &target.0.name);
    match replace_offline(
        &session.cluster.with_manager(marks::RELEASE_MANAGER),
        place,
        &snapshot.object,
        &object,
        false,
    )
    .await
    {
        Err(Halt::Cluster(error)) if !error.is_stale() => Err(needs_bypass(error)),
        _ => Ok(false),
    }
}
