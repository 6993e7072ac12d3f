//! The manual's reference pages, from the CRDs and the reasons, and a check for fields that a plan's CRD lacks.

use serde_json::Value;

use crate::model::{
    crds,
    json::Json,
    reason::{Cause, Note, Notice, Reason},
    unknown_fields::{SPEC_SCHEMA, in_spec},
};

pub fn markdown() -> String {
    let head = "# Plan reference\n\nThis page lists every field of a RolloutPlan and a ClusterRolloutPlan. [Plans](plans.md) \
                explains them with examples.\nA duration is written as in `90s` or `1h30m`. `rollgate crds --markdown` \
                prints this page.\n";
    head.to_owned() + &fields("spec", &SPEC_SCHEMA)
}

pub(crate) fn status_markdown() -> String {
    let [.., crd] = crds::all();
    let status = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"];
    format!(
        include_str!("status-reference.md"),
        notes = reasons::<Note>(),
        causes = reasons::<Cause>(),
        notices = reasons::<Notice>()
    ) + &fields("status", status)
}

fn reasons<R: Reason>() -> String {
    let row = |it: &R| {
        let event = match it.is_warning() {
            true => "Warning",
            false if Note::is_detail(it.name()) => "No Event",
            false => "Normal",
        };
        format!("\n| `{}` | {event} | {} |", it.name(), it.meaning())
    };
    "| Reason | Event type | Meaning |\n|---|---|---|".to_owned() + &R::ALL.iter().map(row).collect::<String>()
}

/// One section for each object in `schema`.
fn fields(root: &str, schema: &Value) -> String {
    let (mut page, mut sections) = (String::new(), vec![(root.to_owned(), schema)]);
    let mut index = 0;
    while let Some((path, section)) = sections.get(index).cloned() {
        page += &format!("\n## {path}\n\n| Field | Type | Meaning |\n|---|---|---|\n");
        for (name, field) in section["properties"].as_object().into_iter().flatten() {
            let (item, list) = field.get("items").map_or((field, ""), |item| (item, "list of "));
            let kind = if path == "status.plan" && name == "spec" {
                "[plan](plan-reference.md)".to_owned()
            } else if item["properties"].is_object() {
                let known = sections
                    .iter()
                    .find(|(_, other)| other["properties"] == item["properties"])
                    .map(|(path, _)| path.clone());
                let place = known.unwrap_or_else(|| {
                    sections.push((format!("{path}.{name}"), item));
                    format!("{path}.{name}")
                });
                format!("[object](#{})", place.replace('.', "").to_lowercase())
            } else {
                plain_type(item).to_owned()
            };
            let required = if section["required"].items().iter().any(|it| it == name) { ", required" } else { "" };
            page += &format!(
                "| `{name}` | {list}{kind}{required} | {} |\n",
                field["description"].text().replace('*', "\\*")
            );
        }
        index += 1;
    }
    page
}

fn plain_type(field: &Value) -> &str {
    match field["type"].text() {
        "" => "number or string",
        "object" => "map of strings",
        _ if field["pattern"].is_string() => "duration",
        _ if field["format"] == "date-time" => "time",
        kind => kind,
    }
}

/// The fields of a spec that Rollgate refuses, each with those that it could have been.
pub fn unknown_fields(spec: &Value) -> Vec<(String, String)> {
    in_spec(spec).into_iter().map(|field| (field.path, field.known.join(", "))).collect()
}
