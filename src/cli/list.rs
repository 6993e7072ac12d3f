//! `rollgate list`.

use std::collections::BTreeMap;

use anyhow::Result;
use kube::api::ListParams;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Session, freeze, inventory,
    output::{self, Format, Tone, complain},
};
use crate::{
    cluster::Place,
    model::{
        decision::Action,
        handle::Handle,
        json::{Json, one_line},
        kind::Kind,
        marks::{PLAN, inherited_plans},
        revision::Revision,
        status::Phase,
    },
    workloads::workload::{Workload, images},
};

/// A workload is idle again once its revision has ended, unless that has failed.
const PHASES: [&str; 6] = ["Idle", "Pending", "Progressing", "Promoting", "RollingBack", "Failed"];

#[derive(clap::Args)]
pub struct Arguments {
    /// In every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Only those in one of these phases, separated by commas
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = PHASES)]
    phase: Vec<String>,
    /// Only those that wait at one of these gates, separated by commas
    #[arg(long, value_delimiter = ',', value_parser = ["confirm-rollout", "confirm-step", "confirm-promotion"])]
    gate: Vec<String>,
    /// Only those with these labels, as in team=shop
    #[arg(short = 'l', long)]
    selector: Option<String>,
    /// How to print them
    #[arg(short, long, default_value = "text")]
    output: Format,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    namespace: String,
    workload: String,
    plan: String,
    /// Absent while it is idle.
    phase: Option<Phase>,
    revision: Option<u32>,
    step: Option<u32>,
    steps: Option<u32>,
    weight: Option<u32>,
    waiting_for: Option<Action>,
    images: String,
    message: String,
}

impl Entry {
    fn phase(&self) -> String {
        self.phase.map_or("Idle".into(), |phase| phase.to_string())
    }
}

fn is_among(wanted: &[String], value: Option<String>) -> bool {
    wanted.is_empty() || value.is_some_and(|value| wanted.iter().any(|it| it.eq_ignore_ascii_case(&value)))
}

/// The plan of each gated Namespace that the caller may read.
async fn namespace_plans(session: &Session, scope: &str) -> Result<BTreeMap<String, BTreeMap<Kind, String>>> {
    let plan = |it: &Value| Some((it["metadata"]["name"].text().to_owned(), inherited_plans(it)));
    let found = if scope.is_empty() {
        session.cluster.gather(Kind::Namespace, "", ListParams::default().labels(PLAN), plan).await
    } else {
        session
            .cluster
            .get(Place::new(Kind::Namespace, "", scope))
            .await
            .map(|found| found.iter().filter_map(plan).collect())
    };
    if found.as_ref().is_err_and(|error| error.code() == Some(403)) {
        complain(
            "warning: you may not read Namespaces, so a workload that is gated by its Namespace's label may be missing from this list",
        );
        return Ok(BTreeMap::new());
    }
    Ok(found?.into_iter().collect())
}

pub async fn run(session: &Session, arguments: Arguments) -> Result<()> {
    let Arguments { all_namespaces, phase, gate, selector, output } = arguments;
    let (cluster, scope) = (&session.cluster, if all_namespaces { "" } else { &session.namespace });
    let mut latest = BTreeMap::<String, Revision>::new();
    let keep_latest = |object: &Value| {
        let revision = Revision::read(object).ok()?;
        let is_newer =
            latest.get(&revision.spec.workload.uid).is_none_or(|known| known.spec.number < revision.spec.number);
        is_newer.then(|| drop(latest.insert(revision.spec.workload.uid.clone(), revision)))
    };
    cluster.gather(Kind::Revision, scope, ListParams::default(), keep_latest).await?;
    let (inherited, mut entries) = (namespace_plans(session, scope).await?, Vec::new());
    for kind in Handle::ALL_KINDS {
        let describe = |object: &Value| {
            let (workload, namespace) = (Workload::read(kind, object), object["metadata"]["namespace"].text());
            let plan = workload
                .meta
                .label(PLAN)
                .or(inherited.get(namespace).and_then(|plans| plans.get(&kind)).map(String::as_str));
            let revision = latest.get(&workload.meta.uid);
            let followed = revision.and_then(|it| it.status.plan.as_ref()).map_or("", |plan| &plan.name);
            Some(entry(namespace, &workload, plan.or(workload.hold.as_ref().map(|_| followed))?, revision))
        };
        let params = ListParams::default().labels(selector.as_deref().unwrap_or_default());
        entries.extend(inventory::unless_denied(kind, cluster.gather(kind, scope, params, describe).await)?);
    }
    entries.retain(|it| is_among(&phase, Some(it.phase())) && is_among(&gate, it.waiting_for.map(|it| it.to_string())));
    entries.sort_by(|one, other| (&one.namespace, &one.workload).cmp(&(&other.namespace, &other.workload)));
    if output.print(|| json!({"items": entries}))? {
        return Ok(());
    }
    freeze::in_force(session, scope).await.iter().for_each(complain);
    if entries.is_empty() {
        let place = if all_namespaces { "any namespace".into() } else { format!("namespace {scope}") };
        complain(if phase.is_empty() && gate.is_empty() && selector.is_none() {
            format!("No workload is gated in {place}. Gate one with: kubectl label deploy/NAME {PLAN}=PLAN")
        } else {
            format!("No gated workload in {place} matches the filters")
        });
        return Ok(());
    }
    let heading =
        "NAMESPACE WORKLOAD PLAN PHASE REVISION STEP WEIGHT IMAGES MESSAGE".split(' ').map(str::to_owned).collect();
    let mut rows: Vec<(Tone, Vec<String>)> =
        [(Tone::Plain, heading)].into_iter().chain(entries.into_iter().map(cells)).collect();
    rows.iter_mut().filter(|_| !all_namespaces).for_each(|(_, cells)| drop(cells.remove(0)));
    output::table(&rows);
    Ok(())
}

fn entry(namespace: &str, workload: &Workload, plan: &str, latest: Option<&Revision>) -> Entry {
    let is_rejected = workload.hold.as_ref().is_some_and(|hold| hold.rejected.is_some());
    let status = latest.filter(|it| !it.is_finished() || is_rejected).map(|it| &it.status);
    Entry {
        namespace: namespace.to_owned(),
        workload: workload.handle.spelled(),
        plan: plan.to_owned(),
        phase: status.map(|it| it.phase).or(workload.hold.as_ref().map(|_| Phase::Pending)),
        revision: latest.map(|it| it.spec.number),
        step: status.and_then(|it| it.step),
        steps: status.and_then(|it| Some(it.plan.as_ref()?.spec.last_step())),
        weight: status.map(|it| it.weight),
        waiting_for: status.and_then(|it| it.waiting_for),
        images: images(&workload.template),
        message: status.map(|it| it.message.clone()).unwrap_or_default(),
    }
}

fn cells(entry: Entry) -> (Tone, Vec<String>) {
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    let phase = entry.phase();
    let cells = vec![
        entry.namespace,
        entry.workload,
        entry.plan,
        phase,
        or_dash(entry.revision.map(|number| number.to_string())),
        or_dash(entry.step.zip(entry.steps).map(|(step, steps)| format!("{step}/{steps}"))),
        or_dash(entry.weight.map(|weight| format!("{weight}%"))),
        one_line(&entry.images, 60),
        one_line(&entry.message, 100),
    ];
    (entry.phase.map_or(Tone::Plain, |phase| Tone::of(phase, entry.waiting_for.is_some())), cells)
}
