//! Posts a hook's payload, with retries.

use std::time::Duration;

use http::{Request, header::CONTENT_TYPE};

use super::Context;
use crate::{
    egress::{Failure, failure},
    engine::{Reading, Task},
    model::{hash::text_hash, hook::Hook, json::one_line, span::Span},
};

pub async fn run(
    context: &Context,
    namespace: &str,
    task: &Task,
    hook: &Hook,
    payload: &str,
) -> Result<Reading, Failure> {
    let timeout = hook.timeout.unwrap_or(Span::seconds(10));
    // A new leader makes the same key for the same call.
    let key = text_hash(&format!("{}/{:?}", task.scope, task.after), 32);
    let mut attempt = 0;
    loop {
        let request = Request::post(&hook.url).header(CONTENT_TYPE, "application/json").header("idempotency-key", &key);
        let call =
            context.call(namespace, task, hook.secret_ref.as_ref(), request.body(payload.to_owned()).map_err(failure)?);
        let reply = tokio::time::timeout(timeout.duration(), call)
            .await
            .unwrap_or_else(|_| Err(failure(format!("no answer within {timeout}"))));
        let (may_pass, cause) = match reply {
            // As in Flagger, where a rollback hook's 204 means "carry on".
            Ok(reply) if (200..=202).contains(&reply.status.as_u16()) => return Ok(Reading::Agreed),
            Ok(reply) => {
                let (status, body) = (reply.status.as_u16(), one_line(&String::from_utf8_lossy(&reply.body), 200));
                (
                    status == 429 || (status >= 500 && status != 501),
                    failure(format!("status {status} {body}").trim_end()),
                )
            }
            Err(cause) => (true, cause),
        };
        if !may_pass || attempt >= hook.retries.unwrap_or(0) {
            return Err(cause);
        }
        tokio::time::sleep(Duration::from_secs(1 << attempt)).await;
        attempt += 1;
    }
}
