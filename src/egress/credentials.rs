//! Credentials from a Secret that has opted in. No error quotes its content.

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderMap, HeaderName, HeaderValue, Request};
use ring::hmac;

use super::{Failure, failure};
use crate::{
    cluster::{Cluster, Place},
    model::{json::Json, kind::Kind, marks::READABLE, source::Preset, validate::is_url},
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
    headers: HeaderMap,
    signing_key: Option<hmac::Key>,
    pub authorities: Option<String>,
    /// An alert's URL.
    pub address: Option<String>,
}

impl Credentials {
    pub fn add_to(&self, request: &mut Request<String>) {
        let signature = self.signing_key.as_ref().map(|key| hmac::sign(key, request.body().as_bytes()));
        let digits = signature.map(|tag| tag.as_ref().iter().map(|byte| format!("{byte:02x}")).collect::<String>());
        request.headers_mut().extend(self.headers.clone());
        if let Some(value) = digits.and_then(|digits| HeaderValue::try_from(format!("sha256={digits}")).ok()) {
            request.headers_mut().insert("x-rollgate-signature", value);
        }
    }

    /// Takes the credentials out of a reply that echoes them, since parts of a reply are shown. Short ones could be any text.
    pub fn redact(&self, body: &[u8]) -> String {
        let values = self.headers.values().filter_map(|value| value.to_str().ok()?.rsplit(' ').next());
        values
            .filter(|value| value.len() >= 5)
            .fold(String::from_utf8_lossy(body).into_owned(), |text, value| text.replace(value, "REDACTED"))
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
        let text = |key: &str| {
            String::from_utf8(STANDARD.decode(secret["data"][key].as_str()?).ok()?)
                .ok()
                .map(|text| text.trim().to_owned())
        };
        let basic = text("username").map(|user| {
            format!("Basic {}", STANDARD.encode(format!("{user}:{}", text("password").unwrap_or_default())))
        });
        let authorization =
            text("token").map(|token| format!("Bearer {token}")).or(basic).map(|value| ("authorization", value));
        let keys = secret["data"].as_object().into_iter().flatten().map(|(key, _)| key);
        let others = keys.filter_map(|key| Some((key.strip_prefix("header.")?, text(key)?)));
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
        })
    }
}
