//! Lives with what a newer Rollgate has stored, since both run during an upgrade.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use serde_path_to_error::Segment;

use super::json::{Json, one_line, to_text, to_value};

const MOST_UNKNOWN_VALUES: usize = 200;

/// `new`, with everything of `stored` that this version cannot represent. `known` is what this version reads in `stored`.
pub(crate) fn keep_unknown(stored: &Value, known: &Value, new: Value) -> Value {
    match (stored, new) {
        (_, new) if new == *known => stored.clone(),
        (Value::Object(fields), Value::Object(mut new)) => {
            for (key, field) in fields {
                match (known.get(key), new.remove(key)) {
                    (Some(known), Some(value)) => new.insert(key.clone(), keep_unknown(field, known, value)),
                    (None, value) => new.insert(key.clone(), value.unwrap_or_else(|| field.clone())),
                    (Some(_), None) => None,
                };
            }
            new.into()
        }
        (Value::Array(items), Value::Array(new)) => {
            let pairs = || items.iter().zip(known.items());
            let is_namesake = |one: &Value, other: &Value| {
                ["name", "type"].iter().find(|key| one[**key].is_string()).is_some_and(|key| one[*key] == other[*key])
            };
            let restore = |item: Value| {
                let same = pairs().find(|(_, known)| **known == item);
                match same.or_else(|| pairs().find(|(_, known)| is_namesake(known, &item))) {
                    Some((stored, known)) => keep_unknown(stored, known, item),
                    None => item,
                }
            };
            new.into_iter().map(restore).collect()
        }
        (_, new) => new,
    }
}

/// The text of a mark, with the fields of its `stored` text that this version does not know.
pub(crate) fn mark_text<T: Serialize + DeserializeOwned>(stored: Option<&str>, mark: &T) -> String {
    let stored: Value = stored.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    match T::deserialize(&stored).map(|known| to_value(&known)) {
        Ok(known) if known != stored => keep_unknown(&stored, &known, to_value(mark)).to_string(),
        _ => to_text(mark),
    }
}

/// Reads `stored` with a stand-in for each value that an enum lacks. Returns the paths of those values too.
///
/// A field that may be absent is left out. Any other gets what `stand_in` has for its name, or else the enum's first value.
pub(crate) fn read<T: DeserializeOwned>(
    stored: &Value,
    stand_in: impl Fn(&str) -> Option<&'static str>,
) -> Result<(T, Vec<String>), serde_json::Error> {
    if let Ok(value) = T::deserialize(stored) {
        return Ok((value, Vec::new()));
    }
    let (mut copy, mut unknown, mut fallback) = (stored.clone(), Vec::<String>::new(), None);
    loop {
        let error = match serde_path_to_error::deserialize(&copy) {
            Ok(value) => return Ok((value, unknown)),
            Err(error) => error,
        };
        let (path, cause) = (error.path().to_string(), error.inner().to_string());
        let place = error.path().iter().try_fold(&mut copy, |place, segment| match segment {
            Segment::Seq { index } => place.get_mut(index),
            Segment::Map { key } => place.get_mut(key),
            _ => None,
        });
        match (place.filter(|_| unknown.len() < MOST_UNKNOWN_VALUES), fallback.take()) {
            (Some(place), Some(value)) if unknown.last() == Some(&path) => *place = Value::String(value),
            (Some(place), _) if cause.starts_with("unknown variant") => {
                let first = cause.rsplit_once("expected").and_then(|(_, choices)| choices.split('`').nth(1));
                fallback = stand_in(path.rsplit('.').next().unwrap_or_default()).or(first).map(str::to_owned);
                unknown.push(one_line(&path, 200));
                *place = Value::Null;
            }
            _ => return Err(error.into_inner()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::marks::hold::Hold;

    #[test]
    fn a_change_keeps_what_it_does_not_know() {
        let stored =
            json!({"a": 1, "gone": 1, "new": 1, "list": [{"name": "x", "v": 1, "new": 2}, {"v": 2, "new": 3}]});
        let known = json!({"a": 1, "gone": 1, "list": [{"name": "x", "v": 1}, {"v": 2}]});
        assert_eq!(
            keep_unknown(&stored, &known, json!({"a": 2, "list": [{"v": 2}, {"v": 3}, {"name": "x", "v": 4}]})),
            json!({"a": 2, "new": 1, "list": [{"v": 2, "new": 3}, {"v": 3}, {"name": "x", "v": 4, "new": 2}]})
        );
    }

    #[test]
    fn a_mark_keeps_what_it_does_not_know() {
        let mut stored = to_value(&Hold { released: true, ..Hold::default() });
        stored["baking"] = 3.into();
        let text = mark_text(Some(&stored.to_string()), &Hold::default());
        assert!(text.contains(r#""baking":3"#) && !text.contains("released"), "{text}");
    }
}
