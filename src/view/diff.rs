//! What differs between two pod templates, or two ConfigMaps.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde_json::Value;

use crate::{
    model::{
        hash::{bare_template, text_hash},
        json::{Json, one_line},
    },
    workloads::workload::images,
};

/// After this the diff is still right, but no longer the shortest.
const PATIENCE: Duration = Duration::from_secs(1);

/// The hunks of a unified diff of their YAML. It is empty if they are equal.
pub fn unified(from: &Value, to: &Value) -> String {
    hunks(&yaml(from), &yaml(to), PATIENCE)
}

fn yaml(value: &Value) -> String {
    if value.is_null() { String::new() } else { serde_saphyr::to_string(value).unwrap_or_default() }
}

fn hunks(from: &str, to: &str, patience: Duration) -> String {
    similar::TextDiff::configure().timeout(patience).diff_lines(from, to).unified_diff().to_string()
}

/// The title and the hunks of each named text that differs, also if it is empty on one side and absent on the other.
fn by_title([from, to]: [BTreeMap<String, String>; 2]) -> Vec<(String, String)> {
    let titles: BTreeSet<&String> = from.keys().chain(to.keys()).filter(|it| from.get(*it) != to.get(*it)).collect();
    let patience = PATIENCE / u32::try_from(titles.len().max(1)).unwrap_or(u32::MAX);
    let part = |title: &String| match (from.get(title), to.get(title)) {
        (Some(old), Some(new)) => (title.clone(), hunks(old, new, patience)),
        (Some(old), None) => (format!("{title} (removed)"), hunks(old, "", patience)),
        (None, new) => (format!("{title} (added)"), hunks("", new.map_or("", String::as_str), patience)),
    };
    titles.into_iter().map(part).collect()
}

/// A title and hunks for each container that differs, and for the rest of the pod.
pub(crate) fn by_container(from: &Value, to: &Value) -> Vec<(String, String)> {
    by_title([from, to].map(|template| {
        let (mut rest, mut texts) = (template.clone(), BTreeMap::new());
        for (list, word) in [("/spec/containers", "Container"), ("/spec/initContainers", "Init container")] {
            for container in rest.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
                // Its name stays, since the order counts.
                let name = container["name"].clone();
                texts.insert(format!("{word} {}", name.text()), yaml(container));
                *container = name;
            }
        }
        texts.extend((!rest.is_null()).then(|| ("Pod".to_owned(), yaml(&rest))));
        texts
    }))
}

/// A title and hunks for each key that differs between two ConfigMaps.
pub(crate) fn by_key(from: &Value, to: &Value) -> Vec<(String, String)> {
    by_title([from, to].map(|config_map| {
        let entries = |field: &str| config_map[field].as_object().into_iter().flatten();
        // With one more line break on both sides, a diff has no remark on a missing one, and still shows that it came or went.
        let texts = entries("data").map(|(key, value)| (key, format!("{}\n", value.text())));
        let files = entries("binaryData")
            .map(|(key, value)| (key, format!("binary data with the hash {}\n", text_hash(value.text(), 12))));
        texts.chain(files).map(|(key, text)| (format!("key {key}"), text)).collect()
    }))
}

/// One line for each field.
pub fn changes(stable: &Value, template: &Value) -> Vec<String> {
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn titles(parts: Vec<(String, String)>) -> Vec<String> {
        parts.into_iter().map(|(title, _)| title).collect()
    }

    #[test]
    fn no_difference_falls_between_the_parts() {
        let pod = |first: (&str, &str), second: (&str, &str)| json!({"spec": {"initContainers": ([first, second].map(|(name, image)| json!({"name": name, "image": image})))}});
        let stable = pod(("a", "1"), ("b", "1"));
        assert_eq!(titles(by_container(&stable, &pod(("a", "1"), ("b", "2")))), ["Init container b"]);
        assert_eq!(titles(by_container(&stable, &pod(("b", "1"), ("a", "1")))), ["Pod"]);
        let from = json!({"data": {"same": "1", "gone": "", "line": "x"}, "binaryData": {"logo": "AA=="}});
        let to = json!({"data": {"same": "1", "new": "", "line": "x\n"}, "binaryData": {"logo": "AQ=="}});
        let parts = by_key(&from, &to);
        assert!(parts.iter().all(|(_, hunks)| !hunks.is_empty()));
        assert_eq!(titles(parts), ["key gone (removed)", "key line", "key logo", "key new (added)"]);
    }
}
