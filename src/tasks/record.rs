//! Posts a finished revision's record to the installation's webhook.

use serde_json::Value;

use super::{Caller, Context, Errand, caller::Post};
use crate::{
    egress::{Failure, failure},
    model::{analysis::SecretRef, json::Json, outreach::Archive, span::Span},
};

pub(crate) async fn post(context: &Context, archive: &Archive, record: &Value) -> Result<(), Failure> {
    let caller = Caller { context, namespace: record["namespace"].text(), errand: Errand::Record(record["id"].text()) };
    let secret = archive.secret.clone().map(|name| SecretRef { name });
    let post = Post {
        url: archive.url.as_deref(),
        secret: secret.as_ref(),
        body: record,
        timeout: Span::seconds(10),
        retries: 0,
    };
    let status = caller.post(post).await?.status;
    // The body may quote the URL, which can be a secret.
    if status.is_success() { Ok(()) } else { Err(failure(format!("status {status}"))) }
}
