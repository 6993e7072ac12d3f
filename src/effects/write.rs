//! The writes that the engine asks for. Each states an absolute intent, so repeating one is harmless.

use serde_json::Value;

use crate::model::{json::Json, kind::Kind, meta::Meta};

#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub kind: Kind,
    /// The object as it was read. For a create, only the name is set.
    pub target: Meta,
    pub change: Change,
    /// It is about configuration, so the rollout goes on if it is refused.
    pub is_optional: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Create(Value),
    /// A merge patch. It holds while the target's uid and marks are those that were read.
    Patch(Value),
    /// A revision's whole status. It holds only for the resourceVersion that was read.
    Status(Value),
    /// Holds only for the resourceVersion that was read.
    Delete,
}

impl Write {
    /// Whether it stores the status of a revision.
    pub(crate) fn is_record(&self) -> bool {
        self.kind == Kind::Revision && matches!(self.change, Change::Status(_))
    }

    pub(crate) fn of(kind: Kind, target: &Meta, change: Change) -> Self {
        Self { kind, target: target.clone(), change, is_optional: false }
    }

    pub(crate) fn creating(kind: Kind, mut object: Value) -> Self {
        object.put(&["apiVersion"], kind.api_version());
        object.put(&["kind"], kind.name());
        let target = Meta { name: object["metadata"]["name"].text().to_owned(), ..Meta::default() };
        Self::of(kind, &target, Change::Create(object))
    }
}
