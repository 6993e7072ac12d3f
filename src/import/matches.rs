//! Istio-style conditions, which Flagger and Argo Rollouts both use, in Gateway API's shapes.

use serde_json::{Value, json};

use crate::model::json::Json;

fn text_of(value: &Value) -> Option<String> {
    if value.is_null() { None } else { Some(value.as_str().map_or_else(|| value.to_string(), str::to_owned)) }
}

fn is_single(rule: &Value) -> bool {
    rule.as_object().is_some_and(|forms| forms.values().filter(|form| !form.is_null()).count() == 1)
}

/// A header or a query parameter, from `{exact | prefix | suffix | regex: TEXT}`.
pub fn value(name: &str, rule: &Value) -> Result<Value, String> {
    let escaped = |key: &str| text_of(&rule[key]).map(|text| regex_syntax::escape(&text));
    // Istio matches an expression against the whole value, and other routers do not.
    let pattern = text_of(&rule["regex"]).map(|regex| format!("^(?:{regex})$"));
    let pattern =
        pattern.or(escaped("prefix").map(|it| format!("^{it}.*$"))).or(escaped("suffix").map(|it| format!("^.*{it}$")));
    match (text_of(&rule["exact"]), pattern) {
        (Some(exact), _) if is_single(rule) => Ok(json!({"name": name, "value": exact})),
        (_, Some(pattern)) if is_single(rule) => {
            Ok(json!({"name": name, "type": "RegularExpression", "value": pattern}))
        }
        _ => Err(format!("the condition on {name} needs exactly one of exact, prefix, suffix and regex")),
    }
}

/// A condition that is dropped would match more requests, so any that cannot be kept fails the whole entry.
pub fn entry(source: &Value) -> Result<Value, String> {
    let mut entry = json!({});
    for (key, rule) in source.as_object().into_iter().flatten() {
        match key.as_str() {
            "name" => {}
            "headers" | "queryParams" => {
                let values = rule.as_object().into_iter().flatten().map(|(name, rule)| value(name, rule));
                entry.put(&[key], values.collect::<Result<Value, _>>()?);
            }
            "method" if is_single(rule) && rule["exact"].is_string() => entry.put(&["method"], rule["exact"].clone()),
            "uri" | "path" if is_single(rule) && rule["exact"].is_string() => {
                entry.put(&["path"], json!({"type": "Exact", "value": rule["exact"]}))
            }
            "uri" | "path" if is_single(rule) && rule["prefix"].is_string() => {
                entry.put(&["path"], json!({"type": "PathPrefix", "value": rule["prefix"]}))
            }
            _ => return Err(format!("Rollgate cannot match on {key} in this way")),
        }
    }
    Ok(entry)
}
