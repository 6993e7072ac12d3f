//! Encrypts and authenticates what a browser keeps for us.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use miniz_oxide::{deflate::compress_to_vec, inflate::decompress_to_vec_with_limit};
use ring::{
    aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey},
    rand::{SecureRandom, SystemRandom},
};
use serde::{Serialize, de::DeserializeOwned};

use crate::{model::json::to_text, server::base::problem::Problem};

const LARGEST_CONTENT: usize = 1 << 20;

fn random<const N: usize>() -> Result<[u8; N], Problem> {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).map_err(|_| Problem::new(500, "the system gives no random numbers"))?;
    Ok(bytes)
}

pub(super) fn new_key() -> Result<[u8; 32], Problem> {
    random()
}

pub(super) struct Seal(LessSafeKey);

impl Seal {
    pub fn new(key: &[u8]) -> Option<Self> {
        UnboundKey::new(&CHACHA20_POLY1305, key).ok().map(LessSafeKey::new).map(Self)
    }

    /// The result opens only for the same `purpose`. It is compressed, for the sake of long lists of groups.
    pub fn close(&self, purpose: &str, content: &impl Serialize) -> Result<String, Problem> {
        let (nonce, mut bytes) = (random::<NONCE_LEN>()?, compress_to_vec(to_text(content).as_bytes(), 9));
        let sealed =
            self.0.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(purpose), &mut bytes);
        sealed.map_err(|_| Problem::new(500, "cannot seal a cookie"))?;
        Ok(URL_SAFE_NO_PAD.encode([&nonce[..], &bytes].concat()))
    }

    pub fn open<T: DeserializeOwned>(&self, purpose: &str, text: &str) -> Option<T> {
        let mut bytes = URL_SAFE_NO_PAD.decode(text).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let packed = self.0.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(purpose), sealed).ok()?;
        serde_json::from_slice(&decompress_to_vec_with_limit(packed, LARGEST_CONTENT).ok()?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seal_opens_only_whole_with_its_key_and_for_its_purpose() {
        let [seal, other] = [[1; 32], [2; 32]].map(|key| Seal::new(&key).unwrap());
        let text = seal.close("session", &7).unwrap();
        assert_eq!(seal.open("session", &text), Some(7));
        assert_eq!([seal.open::<u8>("sign-in", &text), other.open("session", &text)], [None; 2]);
        for end in 0..text.len() {
            let (before, after) = text.split_at(end);
            let changed = format!("{before}{}{}", if after.starts_with('A') { 'B' } else { 'A' }, &after[1..]);
            assert_eq!([seal.open::<u8>("session", before), seal.open("session", &changed)], [None; 2]);
        }
    }
}
