//! What every way of signing in needs, and what it gives.

use std::time::Duration;

use http::{
    Request,
    header::{AUTHORIZATION, CONTENT_TYPE},
};

use crate::{
    egress::{Failure, Reply, credentials::Credentials, failure, outlet::Outlet, sigv4::Signer, tls::Tls},
    model::{template::url_encoded, validate::is_url},
};

const LONGEST_TOKEN: usize = 16 << 10;

#[derive(Clone)]
pub(super) enum Pass {
    Bearer(String),
    Aws(Signer),
}

pub(super) struct Grant {
    pub pass: Pass,
    /// If the issuer has told it.
    pub lifetime: Option<Duration>,
}

pub(super) struct Desk<'a> {
    pub outlet: Outlet<'a>,
    pub credentials: &'a mut Credentials,
}

impl Desk<'_> {
    /// The guard judges a token endpoint as it does every other address.
    pub async fn post(&self, url: &str, form: &[(&str, &str)], authorization: Option<&str>) -> Result<Reply, Failure> {
        if !is_url(url) {
            return Err(failure("the Secret's token endpoint must be a URL that starts with https://"));
        }
        let fields = form.iter().map(|(name, value)| format!("{}={}", url_encoded(name), url_encoded(value)));
        let request = Request::post(url).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let request = match authorization {
            Some(value) => request.header(AUTHORIZATION, value),
            None => request,
        };
        let request = request.body(fields.collect::<Vec<_>>().join("&")).map_err(failure)?;
        // A private server often takes the tokens of a public issuer.
        let tls = Tls { is_also_public: true, ..self.credentials.tls() };
        self.outlet.way_to(request.uri()).await?.send(tls, request).await
    }
}

/// Tokens are kept, and become headers.
pub(super) fn is_token(text: &&str) -> bool {
    (1..=LONGEST_TOKEN).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic())
}
