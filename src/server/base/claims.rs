//! From a verified token's claims to a Kubernetes user, by the rules of the API server's `--oidc-*` flags.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::{decision::User, json::one_line};

/// Kubernetes keeps these names for itself, and one of them is allowed everything.
const RESERVED: &str = "system:";
const EVERYONE: &str = "system:authenticated";

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Mapping {
    pub username_claim: String,
    pub username_prefix: String,
    pub groups_claim: Option<String>,
    pub groups_prefix: String,
    /// Each of these claims must have one of its values.
    pub required: BTreeMap<String, Vec<String>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
pub(crate) enum Strings {
    One(String),
    Many(Vec<String>),
}

impl Strings {
    pub fn into_list(self) -> Vec<String> {
        match self {
            Self::One(one) => vec![one],
            Self::Many(many) => many,
        }
    }
}

/// The user with these names, unless the user's is reserved. Reserved groups are left out.
pub(crate) fn user(username: String, mut groups: Vec<String>) -> Result<User, String> {
    if username.starts_with(RESERVED) {
        return Err(format!("it names the user {}, and {RESERVED} names are reserved", one_line(&username, 200)));
    }
    groups.retain(|group| !group.starts_with(RESERVED));
    groups.push(EVERYONE.into());
    Ok(User { username, groups, ..User::default() })
}

impl Mapping {
    /// What `--oidc-username-prefix` means.
    pub fn username_prefix_of(flag: &str, claim: &str, issuer: &str) -> String {
        match flag {
            "" if claim != "email" => format!("{issuer}#"),
            "-" => String::new(),
            given => given.to_owned(),
        }
    }

    pub fn check(&self) -> Result<(), &'static str> {
        let is_reserved = [&self.username_prefix, &self.groups_prefix].iter().any(|it| it.starts_with(RESERVED));
        if is_reserved { Err("names that start with system: are reserved; choose another prefix") } else { Ok(()) }
    }

    /// An error never has a required value, since strangers read it.
    pub fn user(&self, claims: &Value) -> Result<User, String> {
        for (name, allowed) in &self.required {
            match claims.get(name) {
                Some(Value::String(value)) if allowed.contains(value) => {}
                Some(value) => {
                    return Err(format!(
                        "its claim {name} is {}, which is not allowed",
                        one_line(&value.to_string(), 200)
                    ));
                }
                None => return Err(format!("it lacks the claim {name}")),
            }
        }
        let claim = &self.username_claim;
        let name = claims[claim].as_str().filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| format!("it lacks the claim {claim}, which names the user"))?;
        if claim == "email" && claims.get("email_verified").is_some_and(|verified| verified != true) {
            return Err("its email address is not verified".into());
        }
        user(format!("{}{name}", self.username_prefix), self.groups(claims)?)
    }

    fn groups(&self, claims: &Value) -> Result<Vec<String>, String> {
        let Some(claim) = &self.groups_claim else { return Ok(Vec::new()) };
        if claims[claim].is_null() && !claims["_claim_names"][claim].is_null() {
            return Err(format!("it has only a link in place of the claim {claim}; have the issuer send fewer groups"));
        }
        let groups = Option::<Strings>::deserialize(&claims[claim]);
        let groups = groups.map_err(|_| format!("its claim {claim} is neither a string nor a list of strings"))?;
        Ok(groups.into_iter().flat_map(Strings::into_list).map(|it| format!("{}{it}", self.groups_prefix)).collect())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn names(claim: &str, prefix: &str, claims: Value) -> String {
        let mapping = Mapping {
            username_claim: claim.into(),
            username_prefix: Mapping::username_prefix_of(prefix, claim, "https://id.test"),
            groups_claim: Some("groups".into()),
            ..Mapping::default()
        };
        mapping.user(&claims).map_or_else(|cause| cause, |user| format!("{} {}", user.username, user.groups.join(" ")))
    }

    #[test]
    fn claims_map_as_in_the_api_server() {
        for (claim, prefix, claims, expected) in [
            ("sub", "", json!({"sub": "a"}), "https://id.test#a system:authenticated"),
            ("sub", "-", json!({"sub": "a", "groups": "x", "email_verified": false}), "a x system:authenticated"),
            ("email", "", json!({"email": "a@b", "groups": ["x", "y"]}), "a@b x y system:authenticated"),
            (
                "email",
                "o:",
                json!({"email": "a@b", "email_verified": true, "groups": null}),
                "o:a@b system:authenticated",
            ),
            ("email", "", json!({"email": "a@b", "email_verified": "true"}), "its email address is not verified"),
            ("email", "", json!({"email": "a@b", "email_verified": null}), "its email address is not verified"),
            ("sub", "-", json!({"sub": 5}), "it lacks the claim sub, which names the user"),
            (
                "sub",
                "-",
                json!({"sub": "a", "groups": [1]}),
                "its claim groups is neither a string nor a list of strings",
            ),
        ] {
            assert_eq!(names(claim, prefix, claims), expected);
        }
        assert!(names("sub", "", json!({"sub": "a", "_claim_names": {"groups": "far"}})).contains("only a link"));
    }

    #[test]
    fn no_claim_gives_a_reserved_name() {
        assert!(names("sub", "-", json!({"sub": "system:admin"})).contains("reserved"));
        assert!(names("sub", "sys", json!({"sub": "tem:admin"})).contains("reserved"));
        assert_eq!(names("sub", "-", json!({"sub": "a", "groups": ["system:masters"]})), "a system:authenticated");
    }
}
