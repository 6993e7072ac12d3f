//! `rollgate lint`.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{
    input::Sources,
    output::{self, Format, Tone, complain, say},
};
use crate::{
    files::Document,
    model::{
        custom_router::unknown_route,
        doubts,
        handle::Handle,
        json::{Json, one_line},
        kind::Kind,
        marks::PLAN,
        names,
        plan::Plan,
        span::Span,
        unknown_fields::beside_spec,
        validate::read_plan_of_kind,
        workload_kind::WorkloadKind,
    },
    view::stages,
    workloads::workload::{Workload, recreates},
};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    sources: Sources,
    /// The workload's size for the timeline [default: that of a Deployment in the files that names the plan, or 10]
    #[arg(long)]
    replicas: Option<u32>,
    /// How to print the timelines
    #[arg(short, long, default_value = "text")]
    output: Format,
}

pub fn run(Arguments { sources, replicas, output }: Arguments) -> Result<()> {
    let (documents, mut failures) = sources.read()?;
    let is_plan = |it: &&Document| {
        it.group() == "rollgate.dev" && it.kind() != Kind::Revision.name()
            || [Kind::Plan.name(), Kind::ClusterPlan.name()].contains(&it.kind())
    };
    let mut reports = Vec::new();
    for document in documents.iter().filter(is_plan) {
        let report = |level: &str, field: &str, text: &str| {
            let line = format!("{}: {level}: {}: {}", document.place(field), document.title(), one_line(text, 600));
            complain(&line);
            line
        };
        let users: Vec<&Document> =
            documents.iter().filter(|it| it.object.label(PLAN) == Some(document.name())).collect();
        let (timeline, errors) = match check(document) {
            Ok(plan) => {
                warnings(&plan, &users).iter().for_each(|(field, text)| drop(report("warning", field, text)));
                let overrides =
                    users.iter().map(|user| Workload::read(Handle::of(&user.object).kind, &user.object).vars);
                let of_users = overrides.flat_map(|vars| doubts::with_overrides(&plan, &vars));
                for doubt in of_users.chain(doubts::of_plan(&plan)).collect::<BTreeSet<_>>() {
                    report("warning", doubt.split(": ").next().unwrap_or_default(), &doubt);
                }
                let own =
                    users.iter().find_map(|it| it.object["spec"].get("replicas")).map(Json::count).filter(|it| *it > 0);
                (timeline(&as_run_by(plan, &users), replicas.or(own).unwrap_or(10)), Vec::new())
            }
            Err(faults) => (
                Vec::new(),
                faults
                    .iter()
                    .map(|fault| report("error", fault.split(": ").next().unwrap_or_default(), fault))
                    .collect(),
            ),
        };
        failures += usize::from(!errors.is_empty());
        if output == Format::Text && errors.is_empty() {
            say(format!("{}: {} is valid", document.place(""), document.title()));
            let rows = timeline.iter().map(|row| ["earliest", "stage", "detail"].map(|key| row[key].text().to_owned()));
            let rows = [["EARLIEST", "STAGE", "WHAT"].map(str::to_owned)].into_iter().chain(rows);
            output::table(
                &rows.map(|[at, stage, what]| (Tone::Plain, vec![format!("  {at}"), stage, what])).collect::<Vec<_>>(),
            );
        }
        reports.push(json!({"place": document.place(""), "kind": document.kind(), "name": document.name(), "errors": errors, "timeline": timeline}));
    }
    output.print(|| json!({"items": reports}))?;
    ensure!(failures == 0, "found {failures} invalid plan(s) or unreadable file(s); correct the errors above");
    ensure!(!reports.is_empty(), "the input has no RolloutPlan or ClusterRolloutPlan");
    Ok(())
}

/// Each fault starts with its field.
fn check(document: &Document) -> Result<Plan, Vec<String>> {
    let object = &document.object;
    let basics = [
        (object["apiVersion"] == Kind::Plan.api_version(), "apiVersion: write rollgate.dev/v1"),
        (
            [Kind::Plan.name(), Kind::ClusterPlan.name()].contains(&document.kind()),
            "kind: write RolloutPlan or ClusterRolloutPlan",
        ),
        (
            names::is_object_name(document.name()) && names::is_label(PLAN, document.name()),
            "metadata.name: workloads name the plan in a label's value, so use up to 63 lower-case letters, digits and dashes",
        ),
    ];
    let mut faults: Vec<String> =
        basics.into_iter().filter(|(holds, _)| !holds).map(|(_, fault)| fault.to_owned()).collect();
    faults.extend(beside_spec(object));
    match read_plan_of_kind(object) {
        Ok(plan) if faults.is_empty() => Ok(plan),
        Ok(_) => Err(faults),
        Err(invalid) => Err([faults, invalid.0].concat()),
    }
}

fn warnings(plan: &Plan, users: &[&Document]) -> Vec<(&'static str, String)> {
    let unknown = plan.routes().iter().filter(|route| Kind::of_route(&route.kind).is_none());
    let mut found: Vec<_> = unknown
        .map(|route| {
            (
                "spec.traffic.routes",
                format!("unless the installer has declared it, {}", unknown_route(&route.kind, &[])),
            )
        })
        .collect();
    let singletons = users.iter().filter(|user| recreates(&user.object) && !plan.steps.is_empty());
    found.extend(singletons.map(|user| {
        ("spec.steps", format!("{} has the strategy Recreate, so it gets the gates and no steps, and any checks come after its promotion", user.title()))
    }));
    found
}

/// The plan without its steps' `nodes`, if the files have workloads that name it and all of them ignore that field.
fn as_run_by(mut plan: Plan, users: &[&Document]) -> Plan {
    let kinds = || WorkloadKind::ALL.iter().filter(|row| users.iter().any(|user| user.kind() == row.kind.name()));
    if kinds().next().is_some() && !kinds().any(|row| row.chooses_nodes) {
        plan.steps.iter_mut().for_each(|step| step.nodes = None);
    }
    plan
}

/// Each stage with the earliest time at which it can begin.
fn timeline(plan: &Plan, replicas: u32) -> Vec<Value> {
    let mut elapsed = jiff::Timestamp::UNIX_EPOCH;
    let describe = |stage: stages::Stage| {
        let earliest = Span::between(jiff::Timestamp::UNIX_EPOCH, elapsed);
        elapsed = stage.takes.after(elapsed);
        json!({"earliest": earliest, "stage": stage.name, "detail": stage.detail})
    };
    stages::of_plan(plan, Some(replicas)).into_iter().map(describe).collect()
}
