//! A part of the input that remembers whether it was read. Whatever no converter has read is reported.

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use serde_json::Value;

use crate::{
    files::Document,
    model::{json::Json, span::Span},
};

#[derive(Clone, Copy, PartialEq)]
enum Reading {
    /// With all its parts.
    Done,
    /// What it should have been.
    Failed(&'static str),
}

/// What one conversion has read. The input never changes, so a value is known by its address.
#[derive(Clone, Default)]
pub struct Ledger(Rc<RefCell<HashMap<*const Value, Reading>>>);

#[derive(Clone)]
pub struct Field<'a> {
    pub document: &'a Document,
    /// As in `spec.steps[1].pause`.
    pub path: String,
    /// Null if it is absent. A look at this does not count as reading.
    pub value: &'a Value,
    ledger: Ledger,
}

/// A whole number, which the other tools also take as a string, with or without a percent sign.
pub fn number(value: &Value) -> Option<u32> {
    value.as_u64().and_then(|it| it.try_into().ok()).or_else(|| value.as_str()?.trim_end_matches('%').parse().ok())
}

/// A number of seconds, or a Go duration.
pub fn span(value: &Value) -> Option<Span> {
    number(value).map(|seconds| Span::seconds(seconds.into())).or_else(|| value.as_str()?.parse().ok())
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_blank),
        Value::Array(items) => items.iter().all(is_blank),
        _ => value.is_null() || value == "",
    }
}

impl<'a> Field<'a> {
    pub fn root(document: &'a Document, ledger: &Ledger) -> Self {
        Self { document, path: String::new(), value: &document.object, ledger: ledger.clone() }
    }

    fn part(&self, path: String, value: &'a Value) -> Self {
        Self { document: self.document, path, value, ledger: self.ledger.clone() }
    }

    /// One field, whose name may have dots.
    pub fn key(&self, key: &str) -> Self {
        self.part(if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) }, &self.value[key])
    }

    /// A field that is given with dots between its parts.
    pub fn get(&self, path: &str) -> Self {
        path.split('.').fold(self.clone(), |field, key| field.key(key))
    }

    pub fn items(&self) -> Vec<Self> {
        let items = self.value.items().iter().enumerate();
        items.map(|(index, item)| self.part(format!("{}[{index}]", self.path), item)).collect()
    }

    pub fn entries(&self) -> Vec<(&'a str, Self)> {
        self.value.as_object().into_iter().flatten().map(|(key, _)| (key.as_str(), self.key(key))).collect()
    }

    pub fn is_set(&self) -> bool {
        !self.value.is_null()
    }

    /// It has no value in any of its parts.
    pub fn is_blank(&self) -> bool {
        is_blank(self.value)
    }

    fn reading(&self) -> Option<Reading> {
        self.ledger.0.borrow().get(&std::ptr::from_ref(self.value)).copied()
    }

    fn record(&self, reading: Reading) {
        if self.is_set() && self.reading() != Some(Reading::Done) {
            self.ledger.0.borrow_mut().insert(self.value, reading);
        }
    }

    /// Says that all of it is in the output, or in a remark.
    pub fn settle(&self) {
        self.record(Reading::Done);
    }

    /// For what goes into the output as it is.
    pub fn take(&self) -> Value {
        self.settle();
        self.value.clone()
    }

    /// It counts as read only if it is what was `expected`.
    pub fn read<T>(&self, expected: &'static str, parse: impl FnOnce(&'a Value) -> Option<T>) -> Option<T> {
        let found = parse(self.value);
        self.record(if found.is_some() { Reading::Done } else { Reading::Failed(expected) });
        found
    }

    pub fn text(&self) -> Option<&'a str> {
        self.read("text", Value::as_str)
    }

    pub fn number(&self) -> Option<u32> {
        self.read("a whole number", number)
    }

    /// For a number that the plan cannot do without, if it is there.
    pub fn strict_number(&self) -> Result<Option<u32>, String> {
        match self.number() {
            None if self.is_set() => Err(format!("{} is not a whole number", self.path)),
            found => Ok(found),
        }
    }

    pub fn span(&self) -> Option<Span> {
        self.read("a duration, such as 90s", span)
    }

    pub fn switch(&self) -> Option<bool> {
        self.read("true or false", |value| value.as_bool().or_else(|| value.as_str()?.parse().ok()))
    }

    pub fn is_on(&self) -> bool {
        self.switch() == Some(true)
    }

    /// It counts as read only if it has this value.
    pub fn is(&self, value: impl Into<Value>) -> bool {
        let is_equal = *self.value == value.into();
        if is_equal {
            self.settle();
        }
        is_equal
    }

    /// Reads an `apiVersion` of one of these groups.
    pub fn accept_group(&self, groups: &[&str]) {
        if self.value.text().split_once('/').is_some_and(|(group, _)| groups.contains(&group)) {
            self.settle();
        }
    }

    /// What a converter took it for in vain.
    pub fn expected(&self) -> Option<&'static str> {
        if let Some(Reading::Failed(expected)) = self.reading() { Some(expected) } else { None }
    }

    fn parts(&self) -> Vec<Self> {
        self.items().into_iter().chain(self.entries().into_iter().map(|(_, part)| part)).collect()
    }

    fn is_touched(&self) -> bool {
        self.reading().is_some() || self.parts().iter().any(Self::is_touched)
    }

    /// The largest parts that have a value, and of which nothing was read.
    pub fn unread(&self) -> Vec<Self> {
        match self.reading() {
            _ if self.is_blank() => Vec::new(),
            Some(Reading::Done) => Vec::new(),
            None if self.is_touched() => self.parts().iter().flat_map(Self::unread).collect(),
            _ => vec![self.clone()],
        }
    }
}
