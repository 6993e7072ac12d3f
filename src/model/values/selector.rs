//! Label selectors.

use std::{collections::BTreeMap, fmt};

use serde::Deserialize;

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Selector {
    pub match_labels: Labels,
    pub match_expressions: Vec<Expression>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Expression {
    key: String,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    pub fn of(match_labels: Labels) -> Self {
        Self { match_labels, match_expressions: Vec::new() }
    }

    pub fn label(key: &str, value: &str) -> Self {
        Self::of(Labels::from([(key.to_owned(), value.to_owned())]))
    }

    pub(crate) fn without(key: &str) -> Self {
        let absent = Expression { key: key.to_owned(), operator: Operator::DoesNotExist, values: Vec::new() };
        Self { match_labels: Labels::new(), match_expressions: vec![absent] }
    }

    /// Whether `labels` has some of the labels that it asks for, and none of those with another value.
    pub(crate) fn agrees_with(&self, labels: &Labels) -> bool {
        let mut shared = self.match_labels.iter().filter_map(|(key, value)| Some(labels.get(key)? == value));
        shared.next() == Some(true) && shared.all(|is_equal| is_equal)
    }

    /// Whether the other has all of its terms.
    pub(crate) fn includes(&self, other: &Self) -> bool {
        self.match_labels.iter().all(|(key, value)| other.match_labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|expression| other.match_expressions.contains(expression))
    }

    pub(crate) fn and(&self, key: &str, value: &str) -> Self {
        let mut narrower = self.clone();
        narrower.match_labels.insert(key.to_owned(), value.to_owned());
        narrower
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.matches_by(|key| labels.get(key).map(String::as_str))
    }

    pub(crate) fn matches_by<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.match_labels.iter().all(|(key, value)| label(key) == Some(value))
            && self.match_expressions.iter().all(|expression| {
                let value = label(&expression.key);
                let listed = value.is_some_and(|value| expression.values.iter().any(|it| it == value));
                match expression.operator {
                    Operator::In => listed,
                    Operator::NotIn => !listed,
                    Operator::Exists => value.is_some(),
                    Operator::DoesNotExist => value.is_none(),
                }
            })
    }
}

/// The form that the API server takes as `labelSelector`.
impl fmt::Display for Selector {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let expressions = self.match_expressions.iter().map(|Expression { key, operator, values }| match operator {
            Operator::In => format!("{key} in ({})", values.join(",")),
            Operator::NotIn => format!("{key} notin ({})", values.join(",")),
            Operator::Exists => key.clone(),
            Operator::DoesNotExist => format!("!{key}"),
        });
        out.write_str(&labels.chain(expressions).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn expressions_match_and_print() {
        let selector = Selector::deserialize(json!({"matchLabels": {"app": "web"}, "matchExpressions": [
            {"key": "tier", "operator": "NotIn", "values": ["a", "b"]}, {"key": "old", "operator": "DoesNotExist"}]}))
        .unwrap();
        assert_eq!(selector.to_string(), "app=web,tier notin (a,b),!old");
        let labels = |value| Labels::deserialize(value).unwrap();
        assert!(selector.matches(&labels(json!({"app": "web"}))));
        assert!(!selector.matches(&labels(json!({"app": "web", "tier": "b"}))));
        assert!(!selector.matches(&labels(json!({"app": "web", "old": ""}))));
    }
}
