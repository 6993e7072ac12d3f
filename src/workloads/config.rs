//! The ConfigMaps and Secrets that pods use, and the snapshots that stand in for them.

use std::{collections::BTreeMap, fmt};

use serde_json::{Map, Value, json};

use crate::model::{json::Json, kind::Kind, marks, meta::Meta, names::is_object_name};

/// The API server keeps it current, and gives it to every pod.
const CLUSTER_CA: &str = "kube-root-ca.crt";
/// With these, Helm takes a restored ConfigMap for its own again.
const HELM_MARKS: [(&str, &str); 3] = [
    ("labels", "app.kubernetes.io/managed-by"),
    ("annotations", "meta.helm.sh/release-name"),
    ("annotations", "meta.helm.sh/release-namespace"),
];

/// A ConfigMap or a Secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    pub kind: Kind,
    pub name: String,
}

impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.kind.name().to_lowercase(), self.name)
    }
}

/// The name of each source's snapshot.
pub type Snapshots = BTreeMap<Source, String>;

/// Takes a pod or a template.
pub fn snapshots(pod: &Value) -> Snapshots {
    parse(pod.annotation(marks::CONFIG).unwrap_or_default())
}

pub fn parse(annotation: &str) -> Snapshots {
    let entry = |text: &str| {
        let (source, snapshot) = text.split_once('=')?;
        let (kind, name) = source.split_once('/')?;
        let kind = [Kind::ConfigMap, Kind::Secret].into_iter().find(|it| it.name().eq_ignore_ascii_case(kind))?;
        is_object_name(snapshot).then(|| (Source { kind, name: name.to_owned() }, snapshot.to_owned()))
    };
    annotation.split(',').filter_map(entry).collect()
}

/// It is part of the template's hash, so it is sorted as text and can never change its form.
pub fn annotation(snapshots: &Snapshots) -> String {
    let mut entries: Vec<String> = snapshots.iter().map(|(source, snapshot)| format!("{source}={snapshot}")).collect();
    entries.sort();
    entries.join(",")
}

/// Where an item of some list names a ConfigMap, and where a Secret.
type Paths = [&'static [&'static str]; 2];
const IN_VOLUME: Paths = [&["configMap", "name"], &["secret", "secretName"]];
const IN_PROJECTION: Paths = [&["configMap", "name"], &["secret", "name"]];
const IN_ENV_FROM: Paths = [&["configMapRef", "name"], &["secretRef", "name"]];
const IN_ENV: Paths = [&["valueFrom", "configMapKeyRef", "name"], &["valueFrom", "secretKeyRef", "name"]];

/// Each reference: its source, the JSON pointer of its name, and whether it is optional.
fn references(pod: &Value) -> Vec<(Source, String, bool)> {
    let mut found = Vec::new();
    let mut look = |at: fmt::Arguments<'_>, item: &Value, paths: Paths| {
        for (kind, path) in [Kind::ConfigMap, Kind::Secret].into_iter().zip(paths) {
            let Some((key, parents)) = path.split_last() else { continue };
            let reference = parents.iter().fold(item, |place, key| &place[key]);
            if let Some(name) = reference[key].as_str().filter(|name| is_object_name(name) && *name != CLUSTER_CA) {
                let pointer = format!("/spec/{at}/{}", path.join("/"));
                found.push((Source { kind, name: name.to_owned() }, pointer, reference["optional"] == true));
            }
        }
    };
    for (number, volume) in pod["spec"]["volumes"].items().iter().enumerate() {
        look(format_args!("volumes/{number}"), volume, IN_VOLUME);
        for (index, source) in volume["projected"]["sources"].items().iter().enumerate() {
            look(format_args!("volumes/{number}/projected/sources/{index}"), source, IN_PROJECTION);
        }
    }
    for list in ["initContainers", "containers"] {
        for (number, container) in pod["spec"][list].items().iter().enumerate() {
            for (part, paths) in [("envFrom", IN_ENV_FROM), ("env", IN_ENV)] {
                for (index, item) in container[part].items().iter().enumerate() {
                    look(format_args!("{list}/{number}/{part}/{index}"), item, paths);
                }
            }
        }
    }
    found
}

/// What a pod or a template uses, and whether it can do without.
pub fn sources(pod: &Value) -> BTreeMap<Source, bool> {
    let mut sources = BTreeMap::new();
    for (source, _, is_optional) in references(pod) {
        *sources.entry(source).or_insert(true) &= is_optional;
    }
    sources
}

/// The ConfigMaps that `old` reads directly, and that `new` does not use.
pub fn dropped(old: &Value, new: &Value) -> Vec<Source> {
    left_behind(old, new).into_iter().filter(|source| source.kind == Kind::ConfigMap).collect()
}

/// The same, with the Secrets.
pub(crate) fn left_behind(old: &Value, new: &Value) -> Vec<Source> {
    let used = sources(old);
    let (kept, snapshots) = (if used.is_empty() { BTreeMap::new() } else { sources(new) }, snapshots(old));
    used.into_keys().filter(|it| !kept.contains_key(it) && !snapshots.contains_key(it)).collect()
}

/// The sources whose snapshots are new in `new`.
pub fn edited(old: &Value, new: &Value) -> Vec<String> {
    let before = snapshots(old);
    snapshots(new)
        .iter()
        .filter(|(source, name)| before.get(source) != Some(name))
        .map(|(source, _)| source.to_string())
        .collect()
}

/// Points a pod at the snapshots that its annotation names.
pub fn swap(pod: &mut Value) {
    let snapshots = snapshots(pod);
    for (source, pointer, _) in references(pod) {
        if let Some((snapshot, name)) = snapshots.get(&source).zip(pod.pointer_mut(&pointer)) {
            *name = snapshot.as_str().into();
        }
    }
}

/// A stored ConfigMap or Secret.
#[derive(Clone, Default)]
pub struct Config {
    pub meta: Meta,
    /// Its `data` and `binaryData`.
    pub content: Map<String, Value>,
    /// For a snapshot, the source that it copies.
    pub copy_of: Option<String>,
    /// The metadata that a restored ConfigMap gets.
    pub helm_marks: Value,
    /// Someone other than Rollgate has written to it.
    pub is_touched: bool,
    pub secret_type: String,
}

impl fmt::Debug for Config {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Config").field("name", &self.meta.name).finish_non_exhaustive()
    }
}

impl Config {
    pub fn read(object: &Value) -> Self {
        let mut helm_marks = json!({});
        for (map, key) in HELM_MARKS {
            object["metadata"][map][key].as_str().into_iter().for_each(|value| helm_marks.put(&[map, key], value));
        }
        Self {
            meta: Meta::read(object),
            content: ["data", "binaryData"]
                .iter()
                .filter_map(|key| Some((key.to_string(), object.get(key)?.clone())))
                .collect(),
            secret_type: object["type"].text().to_owned(),
            copy_of: object.annotation(marks::COPY_OF).map(str::to_owned),
            helm_marks: object.mark(marks::COPIED_METADATA).unwrap_or(helm_marks),
            is_touched: object["metadata"]["managedFields"].items().iter().any(|it| it["manager"] != marks::MANAGER),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_reference_is_swapped() {
        let pod = |a: &str, b: &str| {
            let container = json!({"envFrom": [{"configMapRef": {"name": a}}, {"secretRef": {"name": b}}, {"secretRef": {"name": "a"}}],
                "env": [{"valueFrom": {"configMapKeyRef": {"name": a}}}, {"valueFrom": {"secretKeyRef": {"name": b}}}]});
            let projected = json!({"sources": [{"configMap": {"name": a}}, {"secret": {"name": b}}]});
            let volumes = json!([{"configMap": {"name": a}}, {"secret": {"secretName": b}}, {"projected": projected}]);
            json!({"metadata": {"annotations": {marks::CONFIG: "configmap/a=a-1,secret/b=b-1,nonsense"}},
                   "spec": {"volumes": volumes, "containers": [container], "initContainers": [container]}})
        };
        let mut swapped = pod("a", "b");
        swap(&mut swapped);
        assert_eq!(swapped, pod("a-1", "b-1"));
        assert_eq!(annotation(&snapshots(&swapped)), "configmap/a=a-1,secret/b=b-1");
    }
}
