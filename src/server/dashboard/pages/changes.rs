//! What a revision changes: each container, the rest of the pod, and the values of its gated configuration.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;

use crate::{
    cluster::Place,
    model::{hash::bare_template, json::Json, kind::Kind, marks, revision::RevisionSpec},
    server::{base::problem::Problem, dashboard::visitor::visit::Visit},
    view::diff,
    workloads::config::{self, Source},
};

const MOST_CONFIG_MAPS: usize = 20;
const MOST_PARTS: usize = 200;
const MOST_BYTES: usize = 300_000;
const REST: &str = "`rollgate diff` shows all of it";

#[derive(Serialize)]
struct Part {
    title: String,
    hunks: String,
    /// What is not shown, and why.
    note: Option<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Changes {
    parts: Vec<Part>,
    /// The approver does not see all that changes.
    is_partial: bool,
    /// Another look could show more, as after a grant of rights.
    may_grow: bool,
    #[serde(skip)]
    bytes: usize,
}

impl Changes {
    fn tell(&mut self, title: &str, note: impl Into<String>) {
        self.parts.push(Part { title: title.to_owned(), hunks: String::new(), note: Some(note.into()) });
    }

    fn withhold(&mut self, title: &str, cause: impl Into<String>) {
        self.is_partial = true;
        self.tell(title, cause);
    }

    fn show(&mut self, prefix: &str, parts: Vec<(String, String)>) {
        for (title, mut hunks) in parts {
            let title = format!("{prefix}{title}");
            if self.parts.len() >= MOST_PARTS {
                return self.withhold(&title, format!("This and further changes are left out; {REST}."));
            }
            let room = hunks.floor_char_boundary(MOST_BYTES.saturating_sub(self.bytes));
            let note = (room < hunks.len()).then(|| format!("The change is too long for this page; {REST}."));
            hunks.truncate(room);
            self.bytes += room;
            self.is_partial |= note.is_some();
            self.parts.push(Part { title, hunks, note });
        }
    }
}

/// A diff can take a second, for which it must not keep other requests waiting.
async fn compare(
    how: fn(&Value, &Value) -> Vec<(String, String)>,
    [from, to]: [Value; 2],
) -> Result<Vec<(String, String)>, Problem> {
    let work = tokio::task::spawn_blocking(move || how(&from, &to));
    work.await.map_err(|error| Problem::new(500, format!("cannot compare: {error}")))
}

/// What a template's pods read as `source`: its snapshot, or else the ConfigMap itself, or nothing.
async fn values(visit: &Visit, namespace: &str, source: &Source, template: &Value) -> Result<Value, Problem> {
    let used = config::sources(template).contains_key(source).then(|| source.name.clone());
    let Some(name) = config::snapshots(template).remove(source).or(used) else { return Ok(Value::Null) };
    visit.require("get", Place::new(Kind::ConfigMap, namespace, &source.name)).await?;
    let found = visit.get(Place::new(Kind::ConfigMap, namespace, &name)).await?;
    found.ok_or_else(|| Problem::new(404, format!("the ConfigMap {name}, which had them, no longer exists")))
}

pub(super) async fn of(visit: &Visit, namespace: &str, spec: &RevisionSpec) -> Result<Changes, Problem> {
    let (stable, new, mut changes) = (&spec.stable_template, &spec.template, Changes::default());
    let (before, after) = (config::snapshots(stable), config::snapshots(new));
    let edited: BTreeSet<&Source> =
        before.keys().chain(after.keys()).filter(|it| before.get(*it) != after.get(*it)).collect();
    if stable.is_null() {
        changes.tell("The whole template", "This revision has no record of a stable template to compare with.");
    }
    let bare = [stable, new].map(|template| {
        let mut bare = bare_template(template);
        // The names of the snapshots say nothing, and each one that differs gets a part of its own.
        if !edited.is_empty() {
            bare.set_annotation(marks::CONFIG, None);
        }
        bare
    });
    changes.show("", compare(diff::by_container, bare).await?);
    for (index, source) in edited.into_iter().enumerate() {
        let title = format!("{} {}", source.kind.name(), source.name);
        if source.kind != Kind::ConfigMap {
            let what = match (before.get(source), after.get(source)) {
                (None, _) => "It is gated from this revision on",
                (_, None) => "It is no longer gated",
                _ => "It was edited",
            };
            changes.withhold(&title, format!("{what}. The dashboard never shows a Secret's values."));
            continue;
        }
        if index >= MOST_CONFIG_MAPS {
            changes.withhold(&title, format!("Too many ConfigMaps change for this page; {REST}."));
            continue;
        }
        match futures::try_join!(values(visit, namespace, source, stable), values(visit, namespace, source, new)) {
            Ok(sides) => match compare(diff::by_key, sides.into()).await? {
                parts if parts.is_empty() => changes.tell(&title, "Its values stay the same."),
                parts => changes.show(&format!("{title}, "), parts),
            },
            Err(problem) => {
                changes.may_grow |= problem.code != 404;
                changes.withhold(&title, format!("Its values are not shown, because {}.", problem.message));
            }
        }
    }
    Ok(changes)
}
