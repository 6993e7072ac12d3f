//! Hashes of raw JSON. They are stored in marks and revisions, so they can never change.

use std::collections::BTreeMap;

use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::{
    json::{Json, to_text},
    workload_kind::POD_HASH,
};

const DIGITS: usize = 32;

/// The identity of a pod template: the same for a Deployment and for its ReplicaSet.
pub fn template_hash(template: &Value) -> String {
    let Value::Object(fields) = template else { return value_hash(template) };
    // Only the metadata is copied, since admission hashes two templates for each update.
    let bare = bare_template(&json!({"metadata": template["metadata"]}));
    let fields: BTreeMap<_, _> = fields.iter().map(|(key, value)| (key, bare.get(key).unwrap_or(value))).collect();
    text_hash(&to_text(&fields), DIGITS)
}

/// A template without what the Deployment controller, or an older API server, adds to it.
pub fn bare_template(template: &Value) -> Value {
    let mut bare = template.clone();
    bare.set_label(POD_HASH, None);
    bare.discard(&["metadata", "creationTimestamp"]);
    bare
}

/// The first 128 bits of the SHA-256 of compact JSON with sorted keys. `serde_json` keeps them so, and a test pins that.
///
/// An approval is tied to this hash, so it is long enough to rule out a crafted twin.
pub fn value_hash(value: &Value) -> String {
    text_hash(&to_text(value), DIGITS)
}

/// In the alphabet of the hashes that Kubernetes' own controllers make.
pub(crate) fn native_hash(text: &str, letters: usize) -> String {
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let letter = |byte: &u8| char::from(ALPHABET[usize::from(*byte) % ALPHABET.len()]);
    digest(&SHA256, text.as_bytes()).as_ref().iter().take(letters).map(letter).collect()
}

pub fn text_hash(text: &str, digits: usize) -> String {
    let digest = digest(&SHA256, text.as_bytes());
    let nibbles = digest.as_ref().iter().flat_map(|byte| [byte >> 4, byte & 15]);
    nibbles.take(digits).filter_map(|nibble| char::from_digit(nibble.into(), 16)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn template() -> Value {
        json!({"spec": {"containers": [{"name": "app", "image": "web:1"}]}, "metadata": {"labels": {"app": "web"}}})
    }

    #[test]
    fn the_template_hash_is_pinned() {
        assert_eq!(template_hash(&template()), "0f8214e142dd57c0de78c06d9d56c94d");
        assert_eq!(value_hash(&template()), template_hash(&template()));
    }

    #[test]
    fn the_native_hash_is_pinned() {
        assert_eq!(native_hash("revision", 10), "vj6k7pc28r");
    }

    #[test]
    fn a_replica_set_hashes_like_its_deployment() {
        let mut copy = template();
        copy.set_label(POD_HASH, Some("abc"));
        copy.put(&["metadata", "creationTimestamp"], Value::Null);
        assert_eq!(template_hash(&copy), template_hash(&template()));
    }

    #[test]
    fn an_unknown_field_counts() {
        let mut copy = template();
        copy.put(&["spec", "fieldOfTheFuture"], true);
        assert_ne!(template_hash(&copy), template_hash(&template()));
    }
}
