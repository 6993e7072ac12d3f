//! Credentials from a Secret that has opted in. No error quotes its content.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderMap, HeaderName, HeaderValue, Request};
use ring::hmac;
use serde_json::Value;

use super::{Failure, failure, hex, tls::Tls};
use crate::{
    cluster::{Cluster, Place},
    model::{json::Json, kind::Kind, marks::READABLE, source::Preset, template::url_encoded, validate::is_url},
};

/// The vendor that gets a key, the key, its header, and what goes before its value.
const VENDOR_KEYS: [(Preset, &str, &str, &str); 4] = [
    (Preset::Datadog, "datadog_api_key", "dd-api-key", ""),
    (Preset::Datadog, "datadog_application_key", "dd-application-key", ""),
    (Preset::NewRelic, "newrelic_api_key", "api-key", ""),
    (Preset::Dynatrace, "dynatrace_token", "authorization", "Api-Token "),
];

#[derive(Default)]
pub struct Credentials {
    keys: BTreeMap<String, String>,
    /// What must not be shown, besides the headers.
    hidden: Vec<String>,
    headers: HeaderMap,
    signing_key: Option<hmac::Key>,
    pub authorities: Option<String>,
    /// An alert's URL.
    pub address: Option<String>,
}

impl Credentials {
    pub fn add_to(&self, request: &mut Request<String>) {
        let signature = self.signing_key.as_ref().map(|key| hmac::sign(key, request.body().as_bytes()));
        let digits = signature.map(|tag| hex(tag.as_ref()));
        request.headers_mut().extend(self.headers.clone());
        if let Some(value) = digits.and_then(|digits| HeaderValue::try_from(format!("sha256={digits}")).ok()) {
            request.headers_mut().insert("x-rollgate-signature", value);
        }
    }

    /// Takes the credentials out of a reply that echoes them, since parts of a reply are shown. Short ones could be any text.
    pub fn redact(&self, body: &[u8]) -> String {
        let values = self.headers.values().filter_map(|value| value.to_str().ok()?.rsplit(' ').next());
        let values = values.chain(self.hidden.iter().map(String::as_str)).filter(|value| value.len() >= 5);
        let in_json = |value: &str| Value::from(value).to_string().trim_matches('"').to_owned();
        let forms: Vec<_> = values.flat_map(|value| [value.to_owned(), url_encoded(value), in_json(value)]).collect();
        let clean = |text: &str| {
            forms
                .iter()
                .filter(|form| !form.is_empty())
                .fold(text.to_owned(), |text, form| text.replace(form, "REDACTED"))
        };
        let text = clean(&String::from_utf8_lossy(body));
        // JSON can escape any character, and some servers do that to / and =.
        let plain = serde_json::from_str::<Value>(&text).map(|document| document.to_string()).unwrap_or_default();
        Some(clean(&plain)).filter(|cleaned| *cleaned != plain).unwrap_or(text)
    }

    pub(super) fn hide(&mut self, text: String) {
        self.hidden.push(text);
    }

    pub(super) fn keys(&self) -> &BTreeMap<String, String> {
        &self.keys
    }

    pub(super) fn key(&self, name: &str) -> Option<&str> {
        self.keys.get(name).map(String::as_str)
    }

    pub(super) fn required(&self, name: &str) -> Result<&str, Failure> {
        self.key(name).ok_or_else(|| failure(format!("the Secret needs the key {name}")))
    }

    /// The keys that start with `prefix`, each without it, and their values.
    pub(super) fn keys_after(&self, prefix: &str) -> impl Iterator<Item = (&str, &str)> {
        self.keys.iter().filter_map(move |(key, value)| Some((key.strip_prefix(prefix)?, value.as_str())))
    }

    pub(crate) fn tls(&self) -> Tls<'_> {
        let identity = self.key("tls.key").map(|key| (self.key("tls.crt").unwrap_or_default(), key));
        Tls { authorities: self.authorities.as_deref(), is_also_public: false, identity }
    }

    pub async fn read(cluster: &Cluster, namespace: &str, name: &str, preset: Option<Preset>) -> Result<Self, Failure> {
        let secret = match cluster.get(Place::new(Kind::Secret, namespace, name)).await {
            Err(error) if error.code() == Some(403) => {
                return Err(failure(format!(
                    "Rollgate may not read Secrets in namespace {namespace}; add it to the chart's secrets.namespaces"
                )));
            }
            secret => secret.map_err(failure)?.filter(|secret| secret.label(READABLE) == Some("true")),
        };
        let secret = secret.ok_or_else(|| {
            failure(format!("namespace {namespace} has no Secret {name} with the label {READABLE}=true"))
        })?;
        let decoded = |value: &Value| String::from_utf8(STANDARD.decode(value.as_str()?).ok()?).ok();
        let data = secret["data"].as_object().into_iter().flatten();
        let keys: BTreeMap<_, _> =
            data.filter_map(|(key, value)| Some((key.clone(), decoded(value)?.trim().to_owned()))).collect();
        let text = |key: &str| keys.get(key).cloned();
        let basic = text("username").map(|user| {
            format!("Basic {}", STANDARD.encode(format!("{user}:{}", text("password").unwrap_or_default())))
        });
        let authorization =
            text("token").map(|token| format!("Bearer {token}")).or(basic).map(|value| ("authorization", value));
        let others = keys.keys().filter_map(|key| Some((key.strip_prefix("header.")?, text(key)?)));
        let vendors = VENDOR_KEYS
            .iter()
            .filter(|it| Some(it.0) == preset)
            .filter_map(|(_, key, name, prefix)| Some((*name, format!("{prefix}{}", text(key)?))));
        let header =
            |(key, value): (&str, String)| key.parse::<HeaderName>().ok().zip(HeaderValue::try_from(value).ok());
        let headers = authorization.into_iter().chain(vendors).chain(others).map(header).collect::<Option<HeaderMap>>();
        let headers = headers.ok_or_else(|| {
            failure(format!("Secret {name} has a value that cannot be a header; keep each on one line"))
        })?;
        let signing_key = text("signing-key").map(|key| hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()));
        Ok(Self {
            headers,
            signing_key,
            authorities: text("ca.crt"),
            address: text("address").filter(|url| is_url(url)),
            hidden: text("password").into_iter().collect(),
            keys,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_echo_is_hidden_in_each_of_its_spellings() {
        let credentials = Credentials { hidden: vec!["open/sesame=".into()], ..Credentials::default() };
        for (echo, shown) in [
            ("no open/sesame=", "no REDACTED"),
            ("key=open%2Fsesame%3D&", "key=REDACTED&"),
            (r#"{"a": "open\/sesame\u003d"}"#, r#"{"a":"REDACTED"}"#),
            (r#"{"b": 1, "a": 2}"#, r#"{"b": 1, "a": 2}"#),
        ] {
            assert_eq!(credentials.redact(echo.as_bytes()), shown);
        }
    }
}
