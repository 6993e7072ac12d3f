//! Every field of the input is converted or remarked on. These tests know nothing of `Field`: they edit the input,
//! and look at the output.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{Gravity, convert_all, tests::defaults};
use crate::{
    files::{self, Document},
    model::json::Json,
};

/// What says which object it is, and what the cluster has added.
const NO_SETTINGS: [&str; 10] = [
    "apiVersion",
    "kind",
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "metadata.generation",
    "metadata.resourceVersion",
    "metadata.creationTimestamp",
    "metadata.annotations.kubectl.kubernetes.io/last-applied-configuration",
    "status",
];
/// A `name` in one of these only ties parts of the input together.
const NAMED_FOR_REFERENCE: [&str; 5] = ["setHeaderRoute", "setMirrorRoute", "templates", "analyses", "match"];

#[derive(PartialEq)]
struct Output {
    objects: Vec<Value>,
    remarks: Vec<String>,
}

/// `None` if there is no plan.
fn import(documents: &[Document]) -> Option<Output> {
    let (results, others) = convert_all(documents, &defaults());
    let remarks = || results.iter().flat_map(|it| &it.remarks).chain(&others);
    let is_whole = !results.is_empty() && remarks().all(|it| it.gravity != Gravity::Refused);
    is_whole.then(|| Output {
        objects: results.iter().flat_map(|it| it.objects.clone()).collect(),
        remarks: remarks().map(|it| it.text.clone()).collect(),
    })
}

/// A value of the input, at any depth.
#[derive(Clone, Default)]
struct Place {
    pointer: String,
    /// Its path, after those of its parents.
    paths: Vec<String>,
    /// The names of the metrics that it is part of.
    metrics: Vec<String>,
}

fn places(value: &Value, place: Place, found: &mut Vec<Place>) {
    let path = place.paths.last().cloned().unwrap_or_default();
    if NO_SETTINGS.contains(&path.as_str()) {
        return;
    }
    let fields = value.as_object().into_iter().flatten();
    let fields = fields.map(|(key, part)| (key.clone(), format!("{path}.{key}"), part));
    let items =
        value.items().iter().enumerate().map(|(index, part)| (index.to_string(), format!("{path}[{index}]"), part));
    for (key, part_path, part) in fields.chain(items) {
        let mut inner = place.clone();
        inner.pointer += &format!("/{}", key.replace('~', "~0").replace('/', "~1"));
        inner.paths.push(part_path.trim_start_matches('.').to_owned());
        inner.metrics.extend(path.ends_with(".metrics").then(|| part["name"].text().to_owned()));
        places(part, inner, found);
    }
    found.push(place);
}

impl Place {
    fn is_remarked_on(&self, document: &Document, output: &Output) -> bool {
        let is_source = ["Canary", "Rollout"].contains(&document.kind());
        let owner = if is_source { String::new() } else { format!("{}: ", document.title()) };
        let subjects = self.paths.iter().map(|path| format!("{owner}{path}"));
        let subjects = subjects.chain(self.metrics.iter().map(|name| format!("metric {name}")));
        let mut openings = subjects.flat_map(|it| [format!("{it} is left out"), format!("{it} has no counterpart")]);
        openings.any(|opening| output.remarks.iter().any(|remark| remark.starts_with(&opening)))
    }

    fn is_reference(&self) -> bool {
        let mut keys = self.pointer.rsplit('/').filter(|key| key.parse::<usize>().is_err());
        keys.next() == Some("name") && keys.next().is_some_and(|key| NAMED_FOR_REFERENCE.contains(&key))
    }
}

fn is_listed_as_unused(document: &Document, output: &Output) -> bool {
    output.remarks.iter().any(|remark| match remark.strip_prefix("these objects are neither changed nor printed: ") {
        Some(titles) => titles.split(", ").any(|title| title == document.title()),
        None => remark.starts_with(&format!("{} is not converted", document.title())),
    })
}

/// Other values of the same type. Nonsense in place of a number would only show that it is parsed.
fn others(leaf: &Value) -> Vec<Value> {
    let numbers = |number: u64| [number.saturating_add(1), number.saturating_add(40), number.saturating_sub(1)];
    match leaf {
        Value::Bool(is_on) => vec![json!(!is_on)],
        Value::Number(number) => match number.as_u64() {
            Some(whole) => numbers(whole).map(Value::from).into(),
            None => vec![json!(number.as_f64().unwrap() - 1.0)],
        },
        Value::String(text) => {
            let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
            match text[..text.len() - unit.len()].parse() {
                Ok(whole) => numbers(whole).map(|it| json!(format!("{it}{unit}"))).into(),
                Err(_) => vec![json!(format!("x{text}"))],
            }
        }
        _ => Vec::new(),
    }
}

fn yaml_files(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let found = entries.flat_map(|path| if path.is_dir() { yaml_files(&path) } else { vec![path] });
    found.filter(|path| path.extension().is_some_and(|it| it == "yaml" || it == "yml")).collect()
}

/// Asserts that wherever `edits` gives other values, one changes the output, or a remark names the place.
fn assert_noticed(edits: impl Fn(&Place, &Value) -> Vec<Value>) {
    let own = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/import");
    let folders = [own.clone()].into_iter().chain(std::env::var_os("ROLLGATE_IMPORT_MANIFESTS").map(PathBuf::from));
    let (mut silent, mut tried, mut inputs) = (Vec::new(), 0, 0);
    for file in folders.flat_map(|folder| yaml_files(&folder)) {
        let documents = files::read(&file.display().to_string(), &std::fs::read(&file).unwrap()).unwrap_or_default();
        let Some(output) = import(&documents) else {
            assert!(!file.starts_with(&own), "{file:?} gives no plan");
            continue;
        };
        inputs += 1;
        for (index, document) in documents.iter().enumerate().filter(|(_, it)| !is_listed_as_unused(it, &output)) {
            let mut found = Vec::new();
            places(&document.object, Place::default(), &mut found);
            for place in found {
                let values = edits(&place, document.object.pointer(&place.pointer).unwrap());
                let changes_output = |value: &Value| {
                    let mut edited = documents.clone();
                    *edited[index].object.pointer_mut(&place.pointer).unwrap() = value.clone();
                    import(&edited).is_none_or(|other| other != output)
                };
                tried += usize::from(!values.is_empty());
                if !values.is_empty() && !place.is_remarked_on(document, &output) && !values.iter().any(changes_output)
                {
                    let path = place.paths.last().map_or("", String::as_str);
                    silent.push(format!("{}: {}: {path}", document.place(path), document.title()));
                }
            }
        }
    }
    println!("{tried} places in {inputs} files");
    assert!(tried > 100, "only {tried} places were tried");
    assert!(silent.is_empty(), "{} are dropped in silence:\n{}", silent.len(), silent.join("\n"));
}

#[test]
fn every_value_changes_the_output_or_is_remarked_on() {
    assert_noticed(|place, value| if place.is_reference() { Vec::new() } else { others(value) });
}

#[test]
fn an_unknown_field_is_noticed_anywhere() {
    assert_noticed(|_, value| {
        let mut edited = value.clone();
        edited.put(&["novelty"], "1");
        if value.is_object() { vec![edited] } else { Vec::new() }
    });
}
