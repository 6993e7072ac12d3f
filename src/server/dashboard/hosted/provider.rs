//! The code flow of OpenID Connect, with PKCE and a nonce.

use std::{path::PathBuf, time::Duration};

use futures::future::BoxFuture;
use oauth2::{
    AsyncHttpClient, AuthType, AuthUrl, AuthorizationCode, Client, ClientId, ClientSecret, CsrfToken, EndpointNotSet,
    EndpointSet, ExtraTokenFields, HttpRequest, HttpResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl,
    RequestTokenError, Scope, StandardRevocableToken, StandardTokenResponse, TokenUrl,
    basic::{BasicErrorResponse, BasicRevocationErrorResponse, BasicTokenIntrospectionResponse, BasicTokenType},
};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use crate::{
    egress::{
        Failure,
        issuer::{Issuer, Rejection},
    },
    model::{
        decision::User,
        json::{Json, one_line, to_text},
    },
    server::base::{claims::Mapping, problem::Problem},
};

const LONGEST_QUEUE: Duration = Duration::from_secs(10);
/// Anyone can send a code, and a flood of them must not pass on to the provider.
static TURNS: Semaphore = Semaphore::const_new(8);

pub(crate) struct Provider {
    pub issuer: Issuer,
    pub client_id: String,
    /// It is read at each sign-in, so a new secret needs no restart. A public client has none.
    pub client_secret_file: Option<PathBuf>,
    pub scopes: Vec<String>,
    pub mapping: Mapping,
}

/// What ties the provider's answer to the sign-in that asked for it.
#[derive(Serialize, Deserialize)]
pub(super) struct Proofs {
    verifier: PkceCodeVerifier,
    nonce: String,
}

#[derive(Debug, Serialize, Deserialize)]
struct IdToken {
    id_token: String,
}

impl ExtraTokenFields for IdToken {}

type Flow<Auth = EndpointSet, Token = EndpointSet> = Client<
    BasicErrorResponse,
    StandardTokenResponse<IdToken, BasicTokenType>,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
    Auth,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    Token,
>;

fn unavailable(cause: impl std::fmt::Display) -> Problem {
    Problem::new(503, format!("{cause}. Try again in a moment, or use the command line"))
}

fn refused(cause: &str) -> Problem {
    Problem::new(
        403,
        format!("the provider's token is refused: {cause}. If it happens again, tell whoever runs Rollgate"),
    )
}

impl Provider {
    /// All that decides who a person is.
    pub(super) fn terms(&self) -> String {
        to_text(&(&self.issuer.url, &self.client_id, &self.mapping))
    }

    /// The provider's page to send the browser to, and the state that it will come back with.
    pub(super) async fn begin(&self, callback: String) -> Result<(String, String, Proofs), Problem> {
        let flow = self.flow(callback).await?;
        let ((challenge, verifier), nonce) =
            (PkceCodeChallenge::new_random_sha256(), CsrfToken::new_random().into_secret());
        let scopes =
            std::iter::once("openid").chain(self.scopes.iter().map(String::as_str).filter(|it| *it != "openid"));
        let request = flow.authorize_url(CsrfToken::new_random).add_scopes(scopes.map(|it| Scope::new(it.into())));
        let (url, state) = request.set_pkce_challenge(challenge).add_extra_param("nonce", &nonce).url();
        Ok((url.into(), state.into_secret(), Proofs { verifier, nonce }))
    }

    pub(super) async fn finish(&self, callback: String, code: String, proofs: Proofs) -> Result<User, Problem> {
        let token = self.redeem(callback, code, proofs.verifier).await?;
        let claims = self.issuer.verify(&token, &[&self.client_id]).await.map_err(|rejection| match rejection {
            Rejection::Token(cause) => refused(&cause),
            Rejection::Unreachable(cause) => unavailable(cause),
        })?;
        if claims["nonce"] != proofs.nonce {
            return Err(refused("it belongs to another sign-in"));
        }
        if claims.get("azp").is_some_and(|party| *party != self.client_id) {
            return Err(refused("it was issued to another client"));
        }
        self.mapping.user(&claims).map_err(|cause| refused(&cause))
    }

    async fn redeem(&self, callback: String, code: String, verifier: PkceCodeVerifier) -> Result<String, Problem> {
        let turn = tokio::time::timeout(LONGEST_QUEUE, TURNS.acquire()).await;
        let _turn = turn.map_err(|_| unavailable("too many sign-ins are under way"))?;
        let mut flow = self.flow(callback).await?;
        if let Some(path) = &self.client_secret_file {
            let secret = std::fs::read_to_string(path).map_err(|error| {
                let remedy = "the Secret that the chart's oidc.existingSecret names needs the key clientSecret";
                Problem::new(500, format!("Rollgate cannot read its client secret: {error}; {remedy}"))
            })?;
            flow = flow.set_client_secret(ClientSecret::new(secret.trim().to_owned()));
        }
        let answer =
            flow.exchange_code(AuthorizationCode::new(code)).set_pkce_verifier(verifier).request_async(self).await;
        answer.map(|answer| answer.extra_fields().id_token.clone()).map_err(|error| match error {
            RequestTokenError::Request(cause) => unavailable(format!("Rollgate cannot reach the provider: {cause}")),
            RequestTokenError::ServerResponse(answer) => {
                let remedy = match answer.error().as_ref() {
                    "invalid_grant" => "A sign-in works only once, and only for a short time",
                    _ => "Whoever runs Rollgate should check its client ID and secret",
                };
                Problem::new(403, format!("the provider answered {}. {remedy}", one_line(&answer.to_string(), 300)))
            }
            // These errors can quote a token.
            _ => unavailable("the provider's answer has no ID token"),
        })
    }

    async fn flow(&self, callback: String) -> Result<Flow, Problem> {
        let published = self.issuer.published().await.map_err(unavailable)?;
        let endpoint = |name: &str| published.document[name].text().to_owned();
        let unfit =
            |_| Problem::new(502, format!("{} offers no sign-in; check the chart's oidc.issuerUrl", self.issuer.url));
        let methods = published.document["token_endpoint_auth_methods_supported"].items();
        let takes = |method: &str| methods.iter().any(|offered| offered == method);
        let is_in_body = takes("client_secret_post") && !takes("client_secret_basic");
        Ok(Flow::<EndpointNotSet, EndpointNotSet>::new(ClientId::new(self.client_id.clone()))
            .set_auth_uri(AuthUrl::new(endpoint("authorization_endpoint")).map_err(unfit)?)
            .set_token_uri(TokenUrl::new(endpoint("token_endpoint")).map_err(unfit)?)
            .set_redirect_uri(RedirectUrl::new(callback).map_err(unfit)?)
            .set_auth_type(if is_in_body { AuthType::RequestBody } else { AuthType::BasicAuth }))
    }
}

impl<'c> AsyncHttpClient<'c> for Provider {
    type Error = Failure;
    type Future = BoxFuture<'c, Result<HttpResponse, Failure>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async move {
            let reply = self.issuer.line.send(request).await?;
            let mut response = HttpResponse::new(reply.body.into());
            *response.status_mut() = reply.status;
            Ok(response)
        })
    }
}
