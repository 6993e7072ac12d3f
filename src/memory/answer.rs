//! The objects that one query finds, each at the newest version that was seen.

use std::{cell::OnceCell, collections::BTreeMap, sync::Arc};

use serde_json::Value;

use crate::{
    effects::Query,
    model::json::{Json, to_text},
};

/// A larger answer is not kept, and so is read live each time.
const MOST_BYTES: usize = 1 << 20;

#[derive(Clone)]
struct Slot {
    version: u64,
    /// JSON takes a fifth of the memory as text. With none, the object has left, and no older version may bring it back.
    text: Option<Arc<str>>,
    /// Only a watch has shown this version.
    is_hearsay: bool,
}

#[derive(Default)]
pub(super) struct Answer {
    slots: BTreeMap<String, Slot>,
    /// Every change up to this resourceVersion is in the slots. None until the list has come.
    as_of: Option<u64>,
    pub idle_passes: u32,
}

/// Within one kind, the API server's versions are rising numbers.
pub(super) fn version(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].text().parse().unwrap_or(0)
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].text()
}

/// An object on its way into the answers, which all get the same text.
pub(super) struct Shown<'a> {
    pub object: &'a Value,
    text: OnceCell<Arc<str>>,
}

impl<'a> Shown<'a> {
    pub fn new<'b>(object: &'a Value, mut answers: impl Iterator<Item = &'b Answer>) -> Self {
        // A watch may have left out the fields of a newer CRD.
        let is_same = |slot: &&Slot| slot.version == version(object) && !slot.is_hearsay;
        let known = answers.find_map(|answer| answer.slots.get(name(object)).filter(is_same)?.text.clone());
        Self { object, text: known.map(OnceCell::from).unwrap_or_default() }
    }

    fn slot(&self, belongs: bool) -> Slot {
        let write = || {
            if self.object["metadata"]["managedFields"].is_null() {
                return to_text(self.object).into();
            }
            let mut object = self.object.clone();
            object.discard(&["metadata", "managedFields"]);
            to_text(&object).into()
        };
        let text = belongs.then(|| self.text.get_or_init(write).clone());
        Slot { version: version(self.object), text, is_hearsay: false }
    }
}

impl Slot {
    fn object(&self) -> Option<Value> {
        serde_json::from_str(self.text.as_ref()?).ok()
    }
}

impl Answer {
    pub fn is_loaded(&self) -> bool {
        self.as_of.is_some()
    }

    pub fn has_reached(&self, version: u64) -> bool {
        self.as_of.is_some_and(|as_of| as_of >= version || self.slots.values().any(|slot| slot.version == version))
    }

    pub fn bytes(&self) -> usize {
        self.slots.iter().map(|(name, slot)| name.len() + slot.text.as_deref().map_or(0, str::len)).sum()
    }

    pub fn has_room(&self) -> bool {
        self.bytes() <= MOST_BYTES
    }

    pub fn objects(&self) -> Option<Vec<Value>> {
        self.slots.values().filter(|slot| slot.text.is_some()).map(Slot::object).collect()
    }

    pub fn has(&self, name: &str) -> bool {
        self.slots.get(name).is_some_and(|slot| slot.text.is_some())
    }

    pub fn is_hearsay(&self, name: &str) -> bool {
        self.slots.get(name).is_some_and(|slot| slot.is_hearsay)
    }

    /// The answer to a narrower query.
    pub fn part(&self, query: &Query) -> Self {
        let narrowed = |slot: &Slot| {
            let belongs = slot.object().is_some_and(|object| query.matches(&object));
            Slot { text: slot.text.clone().filter(|_| belongs), ..*slot }
        };
        let slots = self.slots.iter().map(|(name, slot)| (name.clone(), narrowed(slot)));
        let slots = slots.filter(|(_, slot)| slot.text.is_some() || Some(slot.version) > self.as_of).collect();
        Self { slots, as_of: self.as_of, idle_passes: 0 }
    }

    fn is_news(&self, object: &Value) -> bool {
        self.slots.get(name(object)).map(|slot| slot.version).max(self.as_of) < Some(version(object))
    }

    /// Takes in the reply to a read or a write.
    pub fn learn(&mut self, shown: &Shown<'_>, belongs: bool) {
        let object = shown.object;
        let was_heard = |slot: &Slot| slot.is_hearsay && slot.text.is_some() && slot.version == version(object);
        if self.is_news(object) || self.slots.get(name(object)).is_some_and(was_heard) {
            self.slots.insert(name(object).to_owned(), shown.slot(belongs));
        }
    }

    /// If the event changes the answer, returns the object as it was, which is null for a new one.
    pub fn hear(&mut self, shown: &Shown<'_>, belongs: bool) -> Option<Value> {
        let object = shown.object;
        // Most events are about a neighbour. Events come in order, so a loaded answer needs no note that it is not here.
        let is_stranger = !belongs && self.is_loaded() && !self.slots.contains_key(name(object));
        if is_stranger || !self.is_news(object) {
            return None;
        }
        let slot = Slot { is_hearsay: true, ..shown.slot(belongs) };
        let before = self.slots.insert(name(object).to_owned(), slot).and_then(|it| it.object());
        before.or(belongs.then_some(Value::Null))
    }

    /// The watch has delivered everything up to this version.
    pub fn pass_by(&mut self, version: u64) {
        if let Some(as_of) = self.as_of.as_mut().filter(|as_of| **as_of < version) {
            *as_of = version;
            self.slots.retain(|_, slot| slot.text.is_some() || slot.version > version);
        }
    }

    /// Returns whether it knows better than the list.
    pub fn load<'a>(&mut self, objects: impl Iterator<Item = &'a Value>, as_of: u64) -> bool {
        let listed: BTreeMap<&str, &Value> = objects.map(|object| (name(object), object)).collect();
        if self.as_of < Some(as_of) {
            self.slots.retain(|name, slot| {
                slot.version > as_of
                    || (slot.text.is_some() && listed.get(&**name).map(|it| version(it)) == Some(slot.version))
            });
            for (name, object) in &listed {
                self.slots
                    .entry((*name).to_owned())
                    .or_insert_with(|| Shown::new(object, std::iter::empty()).slot(true));
            }
            self.as_of = Some(as_of);
        }
        let present = self.slots.iter().filter(|(_, slot)| slot.text.is_some());
        !present.map(|(name, slot)| (&**name, slot.version)).eq(listed.iter().map(|(name, it)| (*name, version(it))))
    }
}
