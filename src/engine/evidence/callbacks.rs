//! Async hooks: issues a token, hands it over, and waits for the verdict that the HTTP API stores in the status.

use super::{calls, payload};
use crate::effects::{Reading, Task, Work};
use crate::engine::record::Run;
use crate::model::callback::{Callback, Stage};
use crate::model::{Hook, callback, hook::HookStatus, one_line, text_hash, to_text};

/// Moves the current attempt on, by its delivery, its verdict or its timeout.
pub(super) fn take_in(run: &mut Run<'_, '_>, hook: &Hook) {
    let Some(HookStatus { callback: Some(attempt), message, .. }) = calls::current(run, hook).cloned() else { return };
    let delivery = run.seen.measurements.iter().find(|it| it.scope == attempt.token_hash).map(|it| &it.reading);
    let (agreed, message) = match (attempt.stage, delivery) {
        (Stage::Closed, _) => return,
        (Stage::Passed | Stage::Failed, _) => (attempt.stage == Stage::Passed, message),
        (Stage::Issued, Some(Reading::Error(cause))) => (false, one_line(cause, 300)),
        _ if run.pass.is_due(attempt.expires_at) => (false, format!("no verdict within {}", hook.verdict_timeout())),
        (Stage::Issued, Some(_)) => {
            return calls::entry(run, hook).callback = Some(Callback { stage: Stage::Delivered, ..attempt });
        }
        _ => return,
    };
    let now = run.pass.now;
    calls::record(run, hook, agreed, message, now).callback = Some(Callback { stage: Stage::Closed, ..attempt });
}

/// Starts an attempt when one is due. Its token's hash is stored before the hook is called, since tasks start only at rest.
pub(super) fn drive(run: &mut Run<'_, '_>, hook: &Hook, last: Option<HookStatus>) {
    let (seen, revision, identity) = (run.seen, &run.revision.meta, calls::identity(run, hook));
    let Some(secret) = &seen.secret else { return };
    let definition = text_hash(&(to_text(hook) + &payload::variables(run, hook)), 10);
    let derive = |expires_at| {
        callback::token(&seen.namespace, &revision.name, &format!("{secret}/{}/{identity}/{expires_at}", revision.uid))
    };
    let token = match last.as_ref().map(|last| (last, &last.callback)) {
        Some((last, _)) if last.agreed => return,
        Some((_, Some(attempt))) if attempt.stage != Stage::Closed && attempt.definition != definition => None,
        Some((_, Some(attempt))) if attempt.stage == Stage::Delivered => return,
        // Another leader's token cannot be derived again, so it is replaced.
        Some((_, Some(attempt))) if attempt.stage == Stage::Issued => {
            Some(derive(attempt.expires_at)).filter(|token| callback::token_hash(token) == attempt.token_hash)
        }
        Some((last, _)) if last.failures >= run.plan.failure_threshold() => return,
        Some((last, _)) if !run.pass.is_due(run.plan.hook_interval().after(last.answered_at)) => return,
        _ => None,
    };
    let metadata = match payload::metadata(run, hook) {
        Ok(metadata) => metadata,
        Err(fault) => return calls::record_unsent(run, hook, &fault),
    };
    let token = token.unwrap_or_else(|| {
        let (now, expires_at) = (run.pass.now, hook.verdict_timeout().after(run.pass.now));
        let (token, answer) = (derive(expires_at), calls::entry(run, hook));
        (answer.agreed, answer.answered_at, answer.url) = (false, now, None);
        answer.message = format!("its verdict is due by {expires_at:.0}");
        answer.callback =
            Some(Callback { token_hash: callback::token_hash(&token), definition, expires_at, stage: Stage::Issued });
        token
    });
    let mut task = Task { scope: callback::token_hash(&token), ..calls::task(run, hook, metadata, None) };
    if let Work::Call { token: place, .. } = &mut task.work {
        *place = Some(token);
    }
    run.pass.tasks.push(task);
}
