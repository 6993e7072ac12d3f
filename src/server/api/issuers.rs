//! The issuers whose tokens the API takes besides the cluster's, such as a CI service's.

use std::{
    collections::{BTreeMap, BTreeSet},
    str::FromStr,
    sync::Arc,
};

use axum::{Extension, Router};
use serde::Deserialize;

use crate::{
    egress::{
        issuer::{Issuer, Line, Rejection, check_issuer, claimed_issuer},
        proxy::Proxy,
    },
    model::decision::User,
    server::base::{
        claims::{Mapping, Strings},
        problem::Problem,
    },
};

/// An item of the chart's `tokenIssuers`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Written {
    url: String,
    audience: String,
    #[serde(default)]
    required_claims: BTreeMap<String, Strings>,
    #[serde(default)]
    prefix: String,
    username_claim: Option<String>,
    groups_claim: Option<String>,
    ca: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    url: String,
    audience: String,
    authorities: Option<String>,
    mapping: Mapping,
}

impl FromStr for Entry {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let written: Written = serde_json::from_str(text).map_err(|error| error.to_string())?;
        check_issuer(&written.url, written.ca.as_deref())?;
        let mapping = Mapping {
            username_claim: written.username_claim.unwrap_or_else(|| "sub".into()),
            username_prefix: written.prefix.clone(),
            groups_claim: written.groups_claim,
            groups_prefix: written.prefix,
            required: written.required_claims.into_iter().map(|(name, values)| (name, values.into_list())).collect(),
        };
        mapping.check()?;
        let fault = match () {
            () if written.audience.is_empty() => "give the audience that its tokens must have",
            // Whoever asks for a token chooses its audience.
            () if mapping.required.keys().all(|name| name == "iss" || name == "aud") => {
                "anyone can get a token from a public issuer; give requiredClaims that only yours have, such as repository_owner_id"
            }
            () if mapping.required.values().any(|values| values.is_empty() || values.contains(&String::new())) => {
                "give each of requiredClaims a value"
            }
            () if mapping.username_prefix.len() < 2 || !mapping.username_prefix.ends_with(':') => {
                "give a prefix that ends in a colon, such as github:, so that no token can name another user"
            }
            () => return Ok(Self { url: written.url, audience: written.audience, authorities: written.ca, mapping }),
        };
        Err(fault.into())
    }
}

/// By URL. An issuer's entries share its keys.
pub(crate) struct Issuers(BTreeMap<String, (Issuer, Vec<Entry>)>);

impl Issuers {
    pub fn new(entries: &[Entry], proxy: Option<&Proxy>) -> Result<Self, String> {
        let mut issuers = BTreeMap::new();
        for entry in entries {
            let (url, prefix) = (&entry.url, &entry.mapping.username_prefix);
            if let Some(other) =
                entries.iter().find(|it| it.url != *url && it.mapping.username_prefix.starts_with(prefix))
            {
                return Err(format!("{url} could name the users of {}; give them different prefixes", other.url));
            }
            if entries.iter().any(|other| other.url == *url && other.authorities != entry.authorities) {
                return Err(format!("the entries of {url} differ in ca; give them the same"));
            }
            let line = Line { proxy: proxy.cloned(), authorities: entry.authorities.clone() };
            let (_, own) = issuers.entry(url.clone()).or_insert((Issuer::new(url.clone(), line), Vec::new()));
            own.push(entry.clone());
        }
        Ok(Self(issuers))
    }

    /// Has the API's `router` take their tokens.
    pub fn trusted_by(self, router: Router) -> Router {
        router.layer(Extension(Arc::new(self)))
    }

    /// `None` if the token does not claim to be from one of them. Otherwise the answer is final, so that a token which
    /// the installer's rules refuse cannot get in by the cluster's, under another name.
    pub(super) async fn identify(&self, token: &str) -> Result<Option<User>, Problem> {
        let Some((issuer, entries)) = claimed_issuer(token).and_then(|url| self.0.get(&url)) else { return Ok(None) };
        let refused = |cause| Problem::new(401, format!("this token of {} is refused: {cause}", issuer.url));
        let audiences: Vec<&str> = entries.iter().map(|entry| entry.audience.as_str()).collect();
        let claims = issuer.verify(token, &audiences).await.map_err(|rejection| match rejection {
            Rejection::Token(cause) => refused(cause),
            Rejection::Unreachable(cause) => Problem::new(503, format!("{cause}; try again")),
        })?;
        let named = Strings::deserialize(&claims["aud"]).map(Strings::into_list).unwrap_or_default();
        let mut causes = BTreeSet::new();
        for entry in entries.iter().filter(|entry| named.contains(&entry.audience)) {
            match entry.mapping.user(&claims) {
                Ok(user) => return Ok(Some(user)),
                Err(cause) => causes.insert(cause),
            };
        }
        Err(refused(format!("{}; see the chart's tokenIssuers", Vec::from_iter(causes).join(", and "))))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn entry(change: Value) -> Result<Entry, String> {
        let mut entry =
            json!({"url": "https://ci.test", "audience": "a", "prefix": "ci:", "requiredClaims": {"owner": "1"}});
        json_patch::merge(&mut entry, &change);
        entry.to_string().parse()
    }

    #[test]
    fn an_entry_that_would_trust_strangers_is_refused() {
        for (change, remedy) in [
            (json!({"requiredClaims": null}), "give requiredClaims"),
            (json!({"requiredClaims": {"owner": null, "aud": "a"}}), "give requiredClaims"),
            (json!({"requiredClaims": {"owner": ""}}), "a value"),
            (json!({"requiredClaims": {"owner": 1}}), "a string"),
            (json!({"prefix": null}), "give a prefix"),
            (json!({"prefix": "-"}), "give a prefix"),
            (json!({"prefix": "system:serviceaccount:"}), "reserved"),
            (json!({"audience": ""}), "give the audience"),
            (json!({"url": "http://ci.test"}), "https://"),
            (json!({"ca": "none"}), "PEM"),
            (json!({"claims": {}}), "unknown field"),
        ] {
            let refusal = entry(change).unwrap_err();
            assert!(refusal.contains(remedy), "{refusal}");
        }
    }

    #[test]
    fn two_issuers_never_share_a_name() {
        let beside = |change| Issuers::new(&[entry(json!({})).unwrap(), entry(change).unwrap()], None).is_ok();
        assert!(beside(json!({"audience": "b"})) && beside(json!({"url": "https://other.test", "prefix": "other:"})));
        assert!(!beside(json!({"url": "https://other.test", "prefix": "ci:other:"})));
    }
}
