//! The first page: every gated workload, with those that need someone on top. It is searched and paged here.

use std::collections::{BTreeMap, BTreeSet};

use axum::{
    Json,
    extract::{Query, rejection::QueryRejection},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::offers;
use crate::{
    model::{handle::Handle, hold::Hold, revision::Revision, status::Phase},
    server::{
        base::problem::Problem,
        dashboard::visitor::{
            record::{Facts, Record},
            survey::Survey,
            visit::Visit,
        },
    },
};

const ROWS: usize = 50;
const MOST_WORDS: usize = 10;

/// In the order of the page.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Group {
    Mine,
    /// It goes nowhere until someone acts.
    Stuck,
    Running,
    Idle,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Filter {
    search: String,
    namespace: String,
    group: Option<Group>,
    /// From 1.
    page: usize,
}

struct Row<'a> {
    record: &'a Record,
    plan: Option<&'a str>,
    hold: Option<&'a Hold>,
    revision: Option<&'a Revision>,
    is_mine: bool,
}

impl Row<'_> {
    fn trouble(&self) -> Option<&str> {
        let hold = self.hold?;
        hold.outage.as_deref().or(hold.unrecorded.as_deref()).or(hold.rejected.as_ref().map(|it| it.message.as_str()))
    }

    fn group(&self) -> Group {
        match self.revision.map(|it| &it.status) {
            _ if self.is_mine => Group::Mine,
            Some(it)
                if it.waiting_for.is_some()
                    || it.holds("Paused")
                    || it.holds("Stalled")
                    || it.message.starts_with("Cannot ") =>
            {
                Group::Stuck
            }
            None if self.trouble().is_some() => Group::Stuck,
            None if self.hold.is_none() => Group::Idle,
            _ => Group::Running,
        }
    }

    fn phase(&self) -> Option<Phase> {
        let of_hold = |hold: &Hold| if hold.rejected.is_some() { Phase::Failed } else { Phase::Pending };
        self.revision.map(|it| it.status.phase).or(self.hold.map(of_hold))
    }

    /// Who asked for the change, and when.
    fn request(&self) -> Option<(&str, Timestamp)> {
        let of_revision = self.revision.map(|it| (it.spec.requested_by.as_str(), it.meta.created));
        of_revision.or(self.hold.map(|it| (it.requested_by.as_str(), it.requested_at)))
    }

    fn waits_since(&self) -> Option<Timestamp> {
        let gate = self.revision.and_then(|it| it.status.gate.as_ref());
        gate.map(|gate| gate.since).or(self.request().map(|(_, at)| at))
    }

    fn has(&self, words: &[&str]) -> bool {
        let Record { namespace, workload, images, .. } = self.record;
        let text = || {
            let (phase, who) =
                (self.phase().map_or("Idle".into(), |it| it.to_string()), self.request().unwrap_or_default().0);
            let release = self.revision.and_then(|it| it.spec.release.as_deref()).unwrap_or_default();
            format!(
                "{namespace} {} {images} {} {phase} {who} {release}",
                workload.spelled(),
                self.plan.unwrap_or_default()
            )
        };
        words.is_empty() || Some(text().to_lowercase()).is_some_and(|text| words.iter().all(|word| text.contains(word)))
    }

    fn shown(&self) -> Value {
        let Record { namespace, workload, images, .. } = self.record;
        let revision = self.revision.map(|it| json!({"name": it.meta.name, "number": it.spec.number}));
        json!({
            "namespace": namespace, "workload": workload.spelled(), "plural": workload.kind.plural(), "name": workload.name,
            "images": images, "plan": self.plan, "group": self.group(), "phase": self.phase(), "revision": revision,
            "message": self.revision.map(|it| it.status.message.as_str()).or(self.trouble()),
            "requestedBy": self.request().map(|it| it.0), "requestedAt": self.request().map(|it| it.1),
        })
    }
}

/// One row for each workload, whether it is gated or not.
fn join<'a>(survey: &'a Survey, is_mine: impl Fn(&Record) -> bool) -> Vec<Row<'a>> {
    let mut rows = BTreeMap::<(&str, &Handle), Row<'a>>::new();
    for record in &survey.records {
        let empty = Row { record, plan: None, hold: None, revision: None, is_mine: false };
        let row = rows.entry((&record.namespace, &record.workload)).or_insert(empty);
        match &record.facts {
            Facts::Workload { plan, hold } => {
                let inherited = || survey.plans.get(&record.namespace)?.get(&record.workload.kind).map(String::as_str);
                (row.plan, row.hold) = (plan.as_deref().or_else(inherited), hold.as_deref());
            }
            Facts::Rollout(revision) if row.revision.is_none_or(|other| other.meta.created < revision.meta.created) => {
                (row.record, row.revision, row.is_mine) = (record, record.rollout(), is_mine(record));
            }
            Facts::Rollout(_) => {}
        }
    }
    rows.into_values().collect()
}

pub(super) async fn show(visit: Visit, filter: Result<Query<Filter>, QueryRejection>) -> Result<Json<Value>, Problem> {
    let Query(filter) = filter.map_err(|error| Problem::new(400, error.body_text()))?;
    let survey = visit.survey(filter.namespace.trim()).await?;
    let (mut rows, others): (Vec<_>, Vec<_>) = join(&survey, offers::awaited(&visit, &survey).await?)
        .into_iter()
        .partition(|row| row.plan.is_some() || row.phase().is_some());
    let mut notes = survey.notes.clone();
    if others.iter().any(|row| !survey.plans.contains_key(&row.record.namespace)) {
        notes.push("You may not read every Namespace, so a workload that is gated by its Namespace's label may show only while a change of it is held.".into());
    }
    let namespaces: BTreeSet<&str> = rows.iter().map(|row| row.record.namespace.as_str()).collect();
    let (gated, mine) = (rows.len(), rows.iter().filter(|row| row.is_mine).count());
    let search = filter.search.to_lowercase();
    let words: Vec<&str> = search.split_whitespace().take(MOST_WORDS).collect();
    rows.retain(|row| row.has(&words));
    let mut counts = BTreeMap::<Group, usize>::new();
    rows.iter().for_each(|row| *counts.entry(row.group()).or_default() += 1);
    rows.retain(|row| filter.group.is_none_or(|group| group == row.group()));
    // The longest wait comes first, so a new one moves no row above it. Ties keep the order of their names.
    rows.sort_by_cached_key(|row| (row.group(), row.waits_since()));
    let pages = rows.len().div_ceil(ROWS).max(1);
    let page = filter.page.clamp(1, pages);
    let shown: Vec<Value> = rows.iter().skip((page - 1) * ROWS).take(ROWS).map(Row::shown).collect();
    Ok(Json(json!({
        "rows": shown, "first": (page - 1) * ROWS + 1, "matches": rows.len(), "page": page, "pages": pages,
        "gated": gated, "mine": mine, "counts": counts, "namespaces": namespaces, "notes": notes,
    })))
}
