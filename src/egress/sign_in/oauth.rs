//! OAuth 2.0: client credentials (RFC 6749), and the signed assertion that Google takes instead (RFC 7523).

use std::time::Duration;

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use http::StatusCode;
use jiff::Timestamp;
use ring::{
    rand::SystemRandom,
    signature::{RSA_PKCS1_SHA256, RsaKeyPair},
};
use rustls::pki_types::{PrivatePkcs8KeyDer, pem::PemObject};
use serde_json::{Value, json};

use super::desk::{Desk, Grant, Pass, is_token};
use crate::{
    egress::{Failure, Reply, credentials::Credentials, failure},
    model::{json::Json, template::url_encoded},
};

pub(super) const GOOGLE_KEY: &str = "google_service_account";
const GOOGLE_SCOPE: &str = "https://www.googleapis.com/auth/monitoring.read";
const ASSERTION_SECONDS: i64 = 600;

pub(super) async fn as_client(desk: &mut Desk<'_>) -> Result<Grant, Failure> {
    let keys = ["oauth2_token_url", "oauth2_client_id", "oauth2_client_secret"];
    let [url, id, secret] = keys.map(|key| desk.credentials.required(key).map(str::to_owned));
    let (url, id, secret) = (url?, id?, secret?);
    let basic = STANDARD.encode(format!("{}:{}", url_encoded(&id), url_encoded(&secret)));
    [secret.clone(), basic.clone()].into_iter().for_each(|text| desk.credentials.hide(text));
    let mut form = vec![("grant_type", "client_credentials")];
    form.extend(desk.credentials.key("oauth2_scope").map(|scope| ("scope", scope)));
    form.extend(desk.credentials.keys_after("oauth2_param."));
    let with_client = [&form[..], &[("client_id", &id), ("client_secret", &secret)]].concat();
    let mut reply = desk.post(&url, &with_client, None).await?;
    // Each issuer wants the client in the form or in the header, and refuses a request that has it in both.
    if reply.status == StatusCode::UNAUTHORIZED || document(&reply.body)["error"] == "invalid_client" {
        reply = desk.post(&url, &form, Some(&format!("Basic {basic}"))).await?;
    }
    grant(desk.credentials, &reply)
}

pub(super) async fn as_google_account(desk: &mut Desk<'_>) -> Result<Grant, Failure> {
    let account = document(desk.credentials.required(GOOGLE_KEY)?.as_bytes());
    let scope = desk.credentials.key("oauth2_scope").unwrap_or(GOOGLE_SCOPE);
    let assertion = assertion(&account, scope, Timestamp::now())
        .ok_or_else(|| failure(format!("{GOOGLE_KEY} must be the JSON key file of a service account")))?;
    desk.credentials.hide(assertion.clone());
    let form = [("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"), ("assertion", &assertion)];
    grant(desk.credentials, &desk.post(account["token_uri"].text(), &form, None).await?)
}

fn assertion(account: &Value, scope: &str, now: Timestamp) -> Option<String> {
    let key = PrivatePkcs8KeyDer::from_pem_slice(account["private_key"].as_str()?.as_bytes()).ok()?;
    let key = RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).ok()?;
    let header = json!({"alg": "RS256", "typ": "JWT", "kid": account["private_key_id"].as_str()?});
    let claims = json!({
        "iss": account["client_email"].as_str()?,
        "aud": account["token_uri"].as_str()?,
        "scope": scope,
        "iat": now.as_second(),
        "exp": now.as_second() + ASSERTION_SECONDS,
    });
    let text = [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let mut signature = vec![0; key.public().modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), text.as_bytes(), &mut signature).ok()?;
    Some(format!("{text}.{}", URL_SAFE_NO_PAD.encode(signature)))
}

fn document(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap_or_default()
}

fn grant(credentials: &Credentials, reply: &Reply) -> Result<Grant, Failure> {
    let answer = document(&reply.body);
    if !reply.status.is_success() {
        let details = ["error", "error_description"].iter().filter_map(|field| answer[*field].as_str());
        let details: String = details.map(|text| format!(": {}", credentials.redact(text.as_bytes()))).collect();
        return Err(failure(format!("the token endpoint answered {}{details}", reply.status)));
    }
    let token = answer["access_token"].as_str().filter(is_token);
    let token = token.ok_or_else(|| failure("the token endpoint gave no usable access_token; check its URL"))?;
    // Azure's older endpoint writes the number as a string.
    let seconds = answer["expires_in"].as_u64().or_else(|| answer["expires_in"].as_str()?.parse().ok());
    Ok(Grant { pass: Pass::Bearer(token.to_owned()), lifetime: seconds.map(Duration::from_secs) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_usable_token_is_taken() {
        let lifetime = |body: Value| {
            let reply = Reply { status: StatusCode::OK, headers: Default::default(), body: body.to_string().into() };
            grant(&Credentials::default(), &reply).ok().map(|grant| grant.lifetime.map(|it| it.as_secs()))
        };
        assert_eq!(lifetime(json!({"access_token": "a", "expires_in": 60})), Some(Some(60)));
        assert_eq!(lifetime(json!({"access_token": "a", "expires_in": "3599"})), Some(Some(3599)));
        assert_eq!(lifetime(json!({"access_token": "a", "expires_in": -1})), Some(None));
        for token in [json!(""), json!(5), json!("a\r\nb: c"), json!("a".repeat(20_000))] {
            assert_eq!(lifetime(json!({"access_token": token})), None);
        }
    }
}
