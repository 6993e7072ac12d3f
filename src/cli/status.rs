//! `rollgate status`.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::{
    Session, freeze,
    output::{self, Format, Tone, say_in},
    protection,
    target::{Snapshot, Target},
};
use crate::{
    cluster::Place,
    effects::Query,
    model::{
        analysis::Verdict,
        callback::LONGEST_URL,
        decision::Action,
        json::{Json, one_line},
        kind::Kind,
        marks,
        revision::Revision,
        status::{RevisionStatus, Side},
    },
    view::{
        self, Needs,
        diff::changes,
        stages::{self, State},
    },
    workloads::pod::Pod,
};

const MOST_CHANGES: usize = 20;
const MOST_ENTRIES: usize = 8;
const MOST_PODS: usize = 8;
const BAR: usize = 40;
/// A workload's status follows its pods, but not the canary's, so a watch also looks this often.
const LOOK_EVERY: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Arguments {
    /// The workload, as in deploy/web
    target: Target,
    /// Follow it until no rollout is under way. When piped, print only the lines that change
    #[arg(short, long)]
    watch: bool,
    /// With json or yaml, the newest revision is printed whole
    #[arg(short, long, default_value = "text")]
    output: Format,
}

#[derive(Clone, PartialEq)]
pub struct Row {
    label: &'static str,
    tone: Tone,
    text: String,
}

fn row(label: &'static str, text: impl AsRef<str>) -> Row {
    Row { label, tone: Tone::Plain, text: one_line(text.as_ref(), 1000) }
}

impl Row {
    fn toned(self, tone: Tone) -> Self {
        Self { tone, ..self }
    }
}

pub fn print<'a>(rows: impl IntoIterator<Item = &'a Row>) {
    let mut above = "";
    for Row { label, tone, text } in rows {
        say_in(*tone, format!("{:<10}{text}", if std::mem::replace(&mut above, label) == *label { "" } else { label }));
    }
}

pub async fn run(session: &Session, Arguments { target, watch, output }: Arguments) -> Result<()> {
    let (mut shown, mut has_read) = (Vec::new(), false);
    loop {
        let snapshot = match target.read(session).await {
            Err(error) if has_read && super::target::is_passing(&error) => {
                tokio::time::sleep(LOOK_EVERY).await;
                continue;
            }
            read => read?,
        };
        has_read = true;
        let rows = describe(session, &target, &snapshot).await;
        let revision = snapshot.revisions.last().map(|(_, object)| object);
        if rows != shown && !output.print(|| json!({"hold": snapshot.workload.hold, "revision": revision}))? {
            let redraws = watch && output::is_terminal();
            if redraws {
                output::document("\x1b[H\x1b[2J")?;
            }
            print(rows.iter().filter(|row| redraws || !shown.contains(*row)));
        }
        shown = rows;
        if !watch || !(snapshot.awaits_revision() || snapshot.latest().is_some_and(|latest| !latest.is_finished())) {
            return Ok(());
        }
        if let Ok(Err(_)) =
            tokio::time::timeout(LOOK_EVERY, session.cluster.changed(&session.namespace, &snapshot.read_at)).await
        {
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }
}

async fn describe(session: &Session, target: &Target, snapshot: &Snapshot) -> Vec<Row> {
    let standing = standing(session, snapshot).await;
    let mut rows = vec![row("Workload", format!("{target} in {}: {standing}", session.namespace))];
    rows.extend(snapshot.unrecorded().map(|cause| row("Blocked", cause).toned(Tone::Bad)));
    let freezes = freeze::in_force(session, &session.namespace).await.into_iter();
    let is_told = |freeze: &String| snapshot.latest().is_some_and(|it| it.status.message.contains(freeze));
    rows.extend(freezes.filter(|it| !is_told(it)).map(|it| row("Freeze", it).toned(Tone::Waiting)));
    let outage = snapshot.workload.hold.as_ref().and_then(|hold| hold.outage.as_ref());
    rows.extend(outage.map(|cause| row("Outage", cause).toned(Tone::Bad)));
    if snapshot.latest().is_none_or(|it| it.is_finished()) {
        let known = snapshot.latest().filter(|_| !snapshot.awaits_revision()).map_or(&[][..], |it| &it.status.warnings);
        let found = protection::of_workload(session, &snapshot.workload).await;
        rows.extend(found.into_iter().filter(|it| !known.contains(it)).map(warning));
    }
    if snapshot.workload.hold.is_none()
        && snapshot.latest().is_some_and(|it| it.status.has_shipped() && it.spec.hash != snapshot.workload.hash)
    {
        rows.push(warning(
            "its current template shipped after the revision below, and has no revision of its own; see the workload's Events",
        ));
    }
    let Some(revision) = snapshot.latest().filter(|it| !it.is_finished() || !snapshot.awaits_revision()) else {
        return rows;
    };
    rows.extend(summary(revision));
    if !revision.is_finished() {
        // An approver may not be allowed to list pods, and then has their counts.
        let pods = session
            .cluster
            .query(&session.namespace, &Query::labelled(Kind::Pod, snapshot.workload.selector.clone()))
            .await;
        let pods = pods.unwrap_or_default()["items"].items().iter().map(Pod::read).collect::<Vec<_>>();
        let is_new = |pod: &&Pod| pod.meta.label(target.0.hash_label()) == revision.status.canary.pod_hash.as_deref();
        let mut new: Vec<&Pod> = pods.iter().filter(is_new).collect();
        new.sort_by_key(|pod| pod.is_ready);
        rows.extend(new.iter().take(MOST_PODS).map(|pod| pod_row(pod)));
        rows.extend((new.len() > MOST_PODS).then(|| row("New pods", format!("and {} more", new.len() - MOST_PODS))));
    }
    let timeline = &revision.status.timeline;
    let latest = timeline.iter().skip(timeline.len().saturating_sub(MOST_ENTRIES));
    rows.extend(
        latest.map(|entry| row("Timeline", format!("{} {}", output::time(entry.at), entry.message)).toned(Tone::Faint)),
    );
    let is_rejected = snapshot.workload.hold.as_ref().is_some_and(|hold| hold.rejected.is_some());
    rows.extend(revision.status.url.as_ref().map(|url| row("Page", url)));
    let (next, lacking) = next_step(session, target, revision, is_rejected).await;
    rows.extend(lacking.map(|it| row("Note", it)).into_iter().chain(next.map(|next| row("Next", next))));
    rows
}

/// Someone who may stop a rollout and not approve it is not sent to approve. Anyone else may pass the command on.
async fn next_step(
    session: &Session,
    target: &Target,
    revision: &Revision,
    is_rejected: bool,
) -> (Option<String>, Option<&'static str>) {
    let may = async |verb| session.cluster.may_i(verb, &session.namespace).await.ok();
    let needs_approver = is_rejected || revision.status.is_waiting();
    let only_stops = needs_approver && may("approve").await == Some(false) && may("stop").await == Some(true);
    let is_open =
        |needs| !only_stops || !matches!(needs, Needs::Deciding(action) if action.verbs().all(|verb| verb != "stop"));
    let next = view::next_command_for(revision, &target.spelled(session), is_rejected, is_open);
    (next, only_stops.then_some("you can pause and roll back; anything else needs the ClusterRole rollgate-approver"))
}

fn warning(text: impl AsRef<str>) -> Row {
    row("Warning", text).toned(Tone::Bad)
}

fn pod_row(pod: &Pod) -> Row {
    let (tone, state) = match &pod.trouble {
        Some(trouble) => return row("New pods", &trouble.message).toned(Tone::Bad),
        None if pod.meta.deleting => (Tone::Faint, "stopping"),
        None if pod.is_ready => (Tone::Plain, "ready"),
        None => (Tone::Waiting, "not ready"),
    };
    row("New pods", format!("{} {state}", pod.meta.name)).toned(tone)
}

async fn standing(session: &Session, snapshot: &Snapshot) -> String {
    let workload = &snapshot.workload;
    match (&workload.hold, workload.meta.label(marks::PLAN)) {
        (Some(hold), _) if snapshot.awaits_revision() => {
            format!("a change by {} is held, and has no revision yet", hold.requested_by)
        }
        (Some(hold), _) if hold.rejected.is_some() => "its template was rejected, and stays held".into(),
        (Some(hold), _) if hold.is_handed_over() => "its template is being promoted".into(),
        (Some(_), _) => "a change is held".into(),
        (None, Some(plan)) => format!("nothing is held; plan {plan} gates it"),
        (None, None) => format!("nothing is held; {}", gating_by_namespace(session, workload.handle.kind).await),
    }
}

/// For a workload with no plan label of its own.
async fn gating_by_namespace(session: &Session, kind: Kind) -> String {
    let label = marks::PLAN;
    let Ok(Some(namespace)) = session.cluster.get(Place::new(Kind::Namespace, "", &session.namespace)).await else {
        return format!("it has no label {label} of its own, and its Namespace, which may have one, cannot be read");
    };
    match marks::inherited_plan(&namespace, kind) {
        Some(plan) => format!("plan {plan} gates it, by its Namespace's label"),
        None => format!("it is not gated, because {}", marks::why_ungated(kind)),
    }
}

/// What a revision changes and where it stands: all that an approver needs.
pub fn summary(revision: &Revision) -> Vec<Row> {
    let (spec, status) = (&revision.spec, &revision.status);
    let release = spec.release.as_ref().map(|release| format!(", release {release}")).unwrap_or_default();
    let mut rows = vec![row(
        "Revision",
        format!("{} ({}), requested by {}{release}", spec.number, revision.meta.name, spec.requested_by),
    )];
    let changes = changes(&spec.stable_template, &spec.template);
    rows.extend(changes.iter().take(MOST_CHANGES).map(|change| row("Changes", change)));
    rows.extend(
        (changes.len() > MOST_CHANGES)
            .then(|| row("Changes", format!("and {} more; see `rollgate diff`", changes.len() - MOST_CHANGES))),
    );
    rows.push(
        row("Phase", format!("{}: {}", status.phase, status.message))
            .toned(Tone::of(status.phase, status.is_waiting())),
    );
    rows.extend(status.plan.as_ref().map(|plan| row("Plan", &plan.name)));
    let unrecorded = revision.decision(Action::Rollback).filter(|_| status.outcome.is_none() || status.is_stopped());
    rows.extend(unrecorded.map(|it| {
        warning(format!(
            "it was rolled back {}, which its status does not show yet; if that lasts, see the workload's Events",
            it.attribution()
        ))
    }));
    rows.extend(status.warnings.iter().map(warning));
    rows.extend(status.skipped.iter().map(|it| row("Skipped", it.describe())));
    rows.extend(stages::with_nodes(revision).into_iter().map(|stage| {
        let (mark, tone) = match stage.state {
            State::Done => ("[x]", Tone::Good),
            State::Current => ("[>]", Tone::of(status.phase, status.is_waiting())),
            State::Stopped => ("[!]", Tone::Bad),
            State::Skipped => ("[-]", Tone::Faint),
            State::Ahead => ("[ ]", Tone::Plain),
        };
        row("Steps", format!("{mark} {:<18} {}", stage.name, stage.detail)).toned(tone)
    }));
    rows.extend(status.checks.iter().filter(|check| check.step > 0).map(|check| {
        let mut planned = status.plan.iter().flat_map(|plan| plan.spec.checks());
        let only_reports = planned.any(|it| it.name == check.name && !it.decides());
        let limits = [
            check.min.map(|limit| format!(", min {limit}")),
            check.max.map(|limit| format!(", max {limit}")),
            check.max_p99.map(|limit| format!(", p99 at most {limit} ms")),
            only_reports.then(|| ", which only reports".to_owned()),
        ]
        .map(Option::unwrap_or_default);
        let tone = match check.result {
            _ if only_reports => Tone::Plain,
            Verdict::Passed => Tone::Good,
            Verdict::Failed => Tone::Bad,
            _ => Tone::Waiting,
        };
        let is_of_bake = status.plan.as_ref().is_some_and(|plan| plan.spec.bake_step() == check.step);
        let when = if is_of_bake { "in the bake".to_owned() } else { format!("at step {}", check.step) };
        row("Check", format!("{}{}, {when}: {:?}: {}", check.name, limits.concat(), check.result, check.message))
            .toned(tone)
    }));
    rows.extend(status.hooks.iter().filter_map(|hook| {
        let about = row("Report", format!("hook {}: {}", hook.name, hook.message));
        // A link that is cut short leads nowhere.
        Some(Row { text: format!("{}; see {}", about.text, one_line(hook.url.as_ref()?, LONGEST_URL)), ..about })
    }));
    if !revision.is_finished() {
        rows.extend(traffic(status));
    }
    rows
}

fn traffic(status: &RevisionStatus) -> Vec<Row> {
    let filled = (status.weight.min(100) as usize * BAR).div_ceil(100);
    let pods = |side: &Side| format!("{} of {} available", side.available_replicas, side.replicas);
    let others = status.traffic.as_ref().map(|it| it.other_services.join(", ")).filter(|others| !others.is_empty());
    let members = status.together.as_ref().map(|it| it.members.join(", ")).filter(|members| !members.is_empty());
    let has_no_service = status.traffic.as_ref().is_some_and(|it| it.service.is_none() && others.is_none());
    let rows = [
        (!has_no_service).then(|| {
            row(
                "Traffic",
                format!("[{}{}] {}% to the canary", "#".repeat(filled), ".".repeat(BAR - filled), status.weight),
            )
        }),
        Some(row("Canary", pods(&status.canary))),
        Some(row("Stable", pods(&status.stable))),
        status.baseline.as_ref().map(|baseline| row("Baseline", pods(baseline))),
        status.nodes.as_ref().map(|chosen| row("Nodes", chosen.names.join(", "))),
        members.map(|members| row("Together", members)),
        others.map(|others| row("Note", format!("these Services also reach the canary: {others}"))),
    ];
    rows.into_iter().flatten().collect()
}
