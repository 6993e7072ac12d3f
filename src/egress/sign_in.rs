//! Exchanges what a Secret holds for a short-lived pass.

mod aws;
mod desk;
mod oauth;
mod sessions;

use std::path::PathBuf;

use http::{HeaderValue, Request, header::AUTHORIZATION};
use jiff::Timestamp;

pub(crate) use self::sessions::Identity;
use self::{
    desk::{Desk, Pass},
    sessions::Sessions,
};
use super::{Failure, credentials::Credentials, failure, outlet::Outlet};

/// Whose Secret it is.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Owner {
    /// A cluster plan's, and so in Rollgate's own namespace.
    Installer,
    Tenant,
}

/// The only services of Amazon's that a request is ever signed for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum AwsService {
    Prometheus,
    CloudWatch,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Method {
    ClientCredentials,
    Google,
    Aws,
}

impl Method {
    fn of(credentials: &Credentials, service: Option<AwsService>) -> Option<Self> {
        let (has, has_any) = (|key| credentials.key(key).is_some(), |start| credentials.keys_after(start).count() > 0);
        match service {
            Some(AwsService::CloudWatch) => Some(Self::Aws),
            _ if has("token") || has("username") => None,
            _ if has(oauth::GOOGLE_KEY) => Some(Self::Google),
            _ if has_any("oauth2_") => Some(Self::ClientCredentials),
            Some(AwsService::Prometheus) if has_any("aws_") => Some(Self::Aws),
            _ => None,
        }
    }
}

#[derive(Default)]
pub(crate) struct SignIns {
    /// Rollgate's own web identity.
    aws_token_file: Option<PathBuf>,
    sessions: Sessions,
}

impl SignIns {
    pub fn new(aws_token_file: Option<PathBuf>) -> Self {
        Self { aws_token_file, sessions: Sessions::default() }
    }

    /// Signs in if the Secret asks for that, and puts the pass on a request that is otherwise complete.
    pub async fn authorize(
        &self,
        outlet: Outlet<'_>,
        (owner, credentials): (Owner, &mut Credentials),
        service: Option<AwsService>,
        request: &mut Request<String>,
    ) -> Result<Option<Identity>, Failure> {
        let Some(method) = Method::of(credentials, service) else { return Ok(None) };
        // A copy of a Secret in another namespace finds none of the original's passes.
        let identity = Identity::of(&format!("{owner:?} {:?} {method:?} {:?}", outlet.services_of, credentials.keys()));
        let mut desk = Desk { outlet, credentials };
        let sign_in = async {
            match (method, owner) {
                (Method::ClientCredentials, _) => oauth::as_client(&mut desk).await,
                (Method::Google, _) => oauth::as_google_account(&mut desk).await,
                (Method::Aws, _) if !aws::names_role(desk.credentials) => aws::with_keys(desk.credentials),
                (Method::Aws, Owner::Installer) => aws::assume_role(&mut desk, self.aws_token_file.as_deref()).await,
                (Method::Aws, Owner::Tenant) => Err(failure(
                    "aws_role_arn uses Rollgate's own identity, which only a ClusterRolloutPlan may do; \
                     use one, or give the Secret aws_access_key_id and aws_secret_access_key instead",
                )),
            }
        };
        let pass = self.sessions.pass(identity, Box::pin(sign_in)).await;
        match pass.map_err(|cause| failure(format!("cannot sign in: {cause}")))? {
            Pass::Bearer(token) => {
                let value = HeaderValue::try_from(format!("Bearer {token}")).map_err(failure)?;
                request.headers_mut().insert(AUTHORIZATION, value);
                credentials.hide(token);
            }
            Pass::Aws(signer) => {
                let name = if service == Some(AwsService::CloudWatch) { "monitoring" } else { "aps" };
                signer.sign(request, name, Timestamp::now())?;
                signer.session_token.into_iter().chain([signer.key_id]).for_each(|text| credentials.hide(text));
            }
        }
        Ok(Some(identity))
    }

    /// For a pass that was refused, and may have been revoked.
    pub fn forget(&self, identity: Identity) {
        self.sessions.forget(identity);
    }
}
