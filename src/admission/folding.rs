//! Leaves the bulk of a workload's `managedFields` unparsed. It is nearly half of the object, and no handler looks into it.
//!
//! A folded part is a string with its JSON. Nothing else under `fieldsV1` is a string, so the two cannot be confused.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value, value::RawValue};

/// What to do with the parts of a value. Those that it does not name are parsed.
#[derive(Clone, Copy)]
enum Shape {
    Folded,
    Fields(&'static [(&'static str, Shape)]),
    Items(&'static Shape),
}

const OWNED: Shape =
    Shape::Fields(&[("f:spec", Shape::Fields(&[("f:template", Shape::Folded)])), ("f:status", Shape::Folded)]);
const METADATA: Shape = Shape::Fields(&[("managedFields", Shape::Items(&Shape::Fields(&[("fieldsV1", OWNED)])))]);

#[derive(Default)]
pub(super) struct Folded(Value);

impl From<Folded> for Value {
    fn from(Folded(object): Folded) -> Self {
        object
    }
}

impl<'de> Deserialize<'de> for Folded {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        Shape::Fields(&[("metadata", METADATA)]).deserialize(source).map(Self)
    }
}

impl<'de> DeserializeSeed<'de> for Shape {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<Value, D::Error> {
        match self {
            Self::Folded => <&RawValue>::deserialize(source).map(|text| text.get().into()),
            _ => source.deserialize_any(self),
        }
    }
}

impl<'de> Visitor<'de> for Shape {
    type Value = Value;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(if let Self::Items(_) = self { "a list" } else { "an object" })
    }

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        let Self::Fields(shapes) = self else { return Err(Error::custom("expected a list")) };
        let mut fields = Map::new();
        while let Some(key) = source.next_key::<String>()? {
            let value = match shapes.iter().find(|(name, _)| *name == key) {
                Some((_, shape)) => source.next_value_seed(*shape)?,
                None => source.next_value()?,
            };
            fields.insert(key, value);
        }
        Ok(fields.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        let Self::Items(shape) = self else { return Err(Error::custom("expected an object")) };
        std::iter::from_fn(|| source.next_element_seed(*shape).transpose()).collect()
    }
}

pub(super) fn unfold(managed_fields: &mut Value) {
    for entry in managed_fields.as_array_mut().into_iter().flatten() {
        for place in ["/fieldsV1/f:spec/f:template", "/fieldsV1/f:status"] {
            if let Some(part) = entry.pointer_mut(place) {
                *part = part.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_else(|| part.take());
            }
        }
    }
}
