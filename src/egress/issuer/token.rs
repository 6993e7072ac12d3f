//! Checks a token against an issuer's keys.

use jsonwebtoken::{DecodingKey, Validation, dangerous, errors::ErrorKind, jwk::Jwk};
use serde::Deserialize;
use serde_json::Value;

use super::signature;

pub(super) struct Key {
    id: Option<String>,
    key: DecodingKey,
}

impl Key {
    /// A set may also have keys for encryption, and kinds that are not known here.
    pub fn read(published: &Value) -> Option<Self> {
        let jwk = Jwk::deserialize(published).ok().filter(|_| published["use"] != "enc")?;
        Some(Self { key: DecodingKey::from_jwk(&jwk).ok()?, id: jwk.common.key_id })
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    /// Newer keys could change that.
    #[error("none of the issuer's keys has signed it")]
    Unsigned,
    #[error("{0}")]
    Invalid(String),
}

/// What a token says of its issuer, which proves nothing.
pub(crate) fn claimed_issuer(token: &str) -> Option<String> {
    dangerous::insecure_decode_claims::<Value>(token).ok()?["iss"].as_str().map(str::to_owned)
}

pub(super) fn check(token: &str, keys: &[Key], issuer: &str, audiences: &[&str]) -> Result<Value, Fault> {
    signature::install();
    let header = jsonwebtoken::decode_header(token).ok().filter(|header| signature::is_supported(header.alg));
    let header = header.ok_or_else(|| Fault::Invalid("it is not signed with a public key, such as by RS256".into()))?;
    let mut rules = Validation::new(header.alg);
    rules.set_required_spec_claims(&["exp", "iss", "aud"]);
    rules.set_issuer(&[issuer]);
    rules.set_audience(audiences);
    rules.validate_nbf = true;
    for Key { key, .. } in keys.iter().filter(|key| header.kid.is_none() || key.id == header.kid) {
        let cause = match jsonwebtoken::decode::<Value>(token, key, &rules).map_err(|error| error.into_kind()) {
            Ok(verified) => return Ok(verified.claims),
            Err(ErrorKind::InvalidSignature) => continue,
            Err(ErrorKind::ExpiredSignature) => "it has expired".to_owned(),
            Err(ErrorKind::ImmatureSignature) => "it is not valid yet, so one of the clocks is wrong".to_owned(),
            Err(ErrorKind::InvalidIssuer) => format!("its issuer is not {issuer}"),
            Err(ErrorKind::InvalidAudience) => format!("its audience is not {}", audiences.join(" or ")),
            Err(ErrorKind::MissingRequiredClaim(claim)) => format!("it lacks the claim {claim}"),
            Err(_) => "it is malformed".to_owned(),
        };
        return Err(Fault::Invalid(cause));
    }
    Err(Fault::Unsigned)
}
