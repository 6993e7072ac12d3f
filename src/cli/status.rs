//! `rollgate status`.

use anyhow::Result;
use serde_json::{Value, json};

use super::{
    Session, say,
    target::{Snapshot, Target},
};
use crate::{
    model::{
        hash::bare_template,
        json::{Json, one_line},
        marks,
        revision::Revision,
        status::{Phase, Side},
    },
    workloads::workload::images,
};

const MOST_CHANGES: usize = 20;
const MOST_ENTRIES: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Output {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The workload, as in deploy/web
    pub target: Target,
    /// With json, revisions are printed whole
    #[arg(short, long, default_value = "text")]
    pub output: Output,
}

pub async fn run(session: &Session, Arguments { target, output }: Arguments) -> Result<()> {
    let snapshot = target.read(session).await?;
    if output == Output::Json {
        let revision = snapshot.revisions.last().map(|(_, object)| object);
        say(format!("{:#}", json!({"hold": snapshot.workload.hold, "revision": revision})));
        return Ok(());
    }
    say(row("Workload", format!("{target} in {}: {}", session.namespace, standing(&snapshot))));
    let Some(revision) = snapshot.latest() else { return Ok(()) };
    say(summary(revision));
    let timeline = &revision.status.timeline;
    for (index, entry) in timeline.iter().skip(timeline.len().saturating_sub(MOST_ENTRIES)).enumerate() {
        say(row(
            if index == 0 { "Timeline" } else { "" },
            format!("{} {}", entry.at.strftime("%F %TZ"), entry.message),
        ));
    }
    let target = target.spelled(session);
    let is_rejected = snapshot.workload.hold.as_ref().is_some_and(|hold| hold.rejected.is_some());
    let next = match revision.status.phase {
        Phase::Failed if is_rejected => format!("apply a fix, or: rollgate retry {target}, or: rollgate undo {target}"),
        phase if phase.is_final() => return Ok(()),
        _ if revision.pause().is_some() => format!("rollgate resume {target}"),
        _ if revision.status.holds("Paused") => format!("kubectl rollout resume {target}"),
        _ if revision.status.holds("Stalled") || revision.status.message.starts_with("Cannot ") => {
            format!("remove the obstacle above, or: rollgate rollback {target}")
        }
        _ if revision.status.waiting_for.is_some() => {
            format!("rollgate approve {target}, or: rollgate rollback {target}")
        }
        _ => format!("rollgate wait {target}"),
    };
    say(row("Next", next));
    Ok(())
}

fn standing(snapshot: &Snapshot) -> String {
    let workload = &snapshot.workload;
    match (&workload.hold, workload.meta.label(marks::PLAN)) {
        (Some(hold), _) if snapshot.awaits_revision() => {
            format!("a change by {} is held, and has no revision yet", hold.requested_by)
        }
        (Some(hold), _) if hold.rejected.is_some() => "its template was rejected, and stays held".into(),
        (Some(hold), _) if hold.released => "its template is being promoted".into(),
        (Some(_), _) => "a change is held".into(),
        (None, Some(plan)) => format!("nothing is held; plan {plan} gates it"),
        (None, None) => format!("nothing is held; it has no label {} of its own", marks::PLAN),
    }
}

fn row(label: &str, text: impl AsRef<str>) -> String {
    format!("{label:<10}{}", one_line(text.as_ref(), 1000))
}

/// What a revision changes and where it stands: all that an approver needs.
pub fn summary(revision: &Revision) -> String {
    let (spec, status) = (&revision.spec, &revision.status);
    let release = spec.release.as_ref().map(|release| format!(", release {release}")).unwrap_or_default();
    let mut rows = vec![row(
        "Revision",
        format!("{} ({}), requested by {}{release}", spec.number, revision.meta.name, spec.requested_by),
    )];
    let changes = changes(&spec.stable_template, &spec.template);
    rows.extend(
        changes
            .iter()
            .take(MOST_CHANGES)
            .enumerate()
            .map(|(index, change)| row(if index == 0 { "Changes" } else { "" }, change)),
    );
    if changes.len() > MOST_CHANGES {
        rows.push(row("", format!("and {} more; see spec.template of the revision", changes.len() - MOST_CHANGES)));
    }
    rows.extend(status.plan.as_ref().map(|plan| row("Plan", format!("{}: {}", plan.name, plan.spec.outline()))));
    rows.push(row("Phase", format!("{}: {}", status.phase, status.message)));
    let checks = status.checks.iter().filter(|check| check.step > 0);
    rows.extend(checks.map(|check| {
        row("Check", format!("{}, at step {}: {:?}: {}", check.name, check.step, check.result, check.message))
    }));
    if !revision.is_finished() {
        let pods = |side: &Side| format!("{} of {} available", side.available_replicas, side.replicas);
        rows.push(row("Canary", format!("{}% of traffic, {}", status.weight, pods(&status.canary))));
        rows.push(row("Stable", pods(&status.stable)));
        rows.extend(status.nodes.as_ref().map(|chosen| row("Nodes", chosen.names.join(", "))));
        let others = status
            .traffic
            .as_ref()
            .map(|traffic| traffic.other_services.join(", "))
            .filter(|others| !others.is_empty());
        rows.extend(others.map(|others| row("Note", format!("these Services also reach the canary: {others}"))));
    }
    rows.join("\n")
}

fn changes(stable: &Value, template: &Value) -> Vec<String> {
    if stable.is_null() {
        return vec![images(template)];
    }
    let (stable, template) = (bare_template(stable), bare_template(template));
    let describe = |operation: &json_patch::PatchOperation| {
        let path = operation.path().as_str();
        let shown = |object: &Value| {
            object.pointer(path).map_or("(none)".into(), |value| {
                one_line(&value.as_str().map_or_else(|| value.to_string(), Into::into), 200)
            })
        };
        let field: Vec<String> = path.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~")).collect();
        let (parent, _) = path.rsplit_once('/').unwrap_or_default();
        let name = template
            .pointer(parent)
            .map(|it| it["name"].text())
            .filter(|name| !name.is_empty())
            .map(|name| format!(" ({name})"));
        format!("{}{}: {} -> {}", field.join("."), name.unwrap_or_default(), shown(&stable), shown(&template))
    };
    json_patch::diff(&stable, &template).iter().map(describe).collect()
}
