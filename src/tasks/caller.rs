//! A task's calls out: through the guard, with a Secret's credentials, and within a deadline.

use std::time::Duration;

use http::{
    HeaderMap, Request,
    header::{CONTENT_TYPE, RETRY_AFTER},
};
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use serde_json::Value;

use super::Context;
use crate::{
    effects::{Subject, Task, Work},
    egress::{
        Failure, Reply,
        credentials::Credentials,
        failure, guard,
        outlet::Outlet,
        sign_in::{AwsService, Owner},
    },
    model::{analysis::SecretRef, hash::text_hash, source::Preset, span::Span},
};

const QUERY_TIMEOUT: Span = Span::seconds(10);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub context: &'a Context,
    pub namespace: &'a str,
    pub errand: Errand<'a>,
}

#[derive(Clone, Copy)]
pub enum Errand<'a> {
    /// What a plan asks for.
    Task(&'a Task),
    /// Delivers the record of the revision with this uid.
    Record(&'a str),
}

pub struct Post<'a> {
    /// With none, the Secret has it.
    pub url: Option<&'a str>,
    pub secret: Option<&'a SecretRef>,
    pub body: &'a Value,
    pub timeout: Span,
    pub retries: u32,
}

async fn within<T>(timeout: Span, call: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let reply = tokio::time::timeout(timeout.duration(), call).await;
    reply.unwrap_or_else(|_| Err(failure(format!("no answer within {timeout}"))))
}

/// How long the server asks to be left alone, in seconds or until a date.
fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let seconds = text
        .parse::<f64>()
        .ok()
        .or_else(|| Some(DateTimeParser::new().parse_timestamp(text).ok()?.duration_since(now).as_secs_f64()));
    Duration::try_from_secs_f64(seconds?.clamp(0.0, LONGEST_RETRY_AFTER.as_secs_f64())).ok()
}

impl Caller<'_> {
    /// `complaints` point at the parts of a body that may be shown. An error shows the first that is a text.
    pub async fn fetch(
        self,
        secret: Option<&SecretRef>,
        request: Request<String>,
        complaints: &[&str],
    ) -> Result<Value, Failure> {
        let call = async { self.send(self.credentials(secret).await?, request).await };
        let (reply, credentials) = within(QUERY_TIMEOUT, Box::pin(call)).await?;
        let mut document = serde_json::from_slice::<Value>(&reply.body).ok();
        // Only these parts are redacted, since a credential's digits can also occur in a measurement.
        for complaint in complaints {
            if let Some(part) = document.as_mut().and_then(|it| it.pointer_mut(complaint)) {
                redact_texts(part, &credentials);
            }
        }
        if !reply.status.is_success() {
            let detail = complaints.iter().find_map(|complaint| document.as_ref()?.pointer(complaint)?.as_str());
            let detail = detail.map(|text| format!(": {text}"));
            return Err(failure(format!("the server answered {}{}", reply.status, detail.unwrap_or_default())));
        }
        document.ok_or_else(|| failure("the reply is not JSON"))
    }

    /// Tries again after no answer, a 429, or a 5xx other than 501.
    pub async fn post(self, post: Post<'_>) -> Result<Reply, Failure> {
        // A new leader makes the same key for the same call.
        let key = match self.errand {
            Errand::Task(task) => text_hash(&format!("{}/{:?}", task.scope, task.after), 32),
            Errand::Record(uid) => uid.to_owned(),
        };
        let mut attempt = 0;
        loop {
            let call = async {
                let credentials = self.credentials(post.secret).await?;
                let url = post.url.or(credentials.as_ref().and_then(|it| it.address.as_deref()));
                let url =
                    url.ok_or_else(|| failure("the Secret has no key address with an http:// or https:// URL"))?;
                let request =
                    Request::post(url).header(CONTENT_TYPE, "application/json").header("idempotency-key", &key);
                let request = request.body(post.body.to_string()).map_err(failure)?;
                let (reply, credentials) = self.send(credentials, request).await?;
                Ok(Reply { body: credentials.redact(&reply.body).into(), ..reply })
            };
            let reply = within(post.timeout, Box::pin(call)).await;
            let is_final = reply.as_ref().is_ok_and(|reply| !matches!(reply.status.as_u16(), 429 | 500 | 502..));
            if is_final || attempt >= post.retries {
                return reply;
            }
            let asked = reply.ok().and_then(|reply| retry_after(&reply.headers, Timestamp::now()));
            tokio::time::sleep(asked.unwrap_or_default().max(Duration::from_secs(1 << attempt))).await;
            attempt += 1;
        }
    }

    /// Whose credentials or Services a call would use. With nobody's, every caller gets the same answer.
    pub fn owner(self, url: &str, secret: Option<&SecretRef>) -> Option<String> {
        let (host, _) = guard::host_and_port(&url.parse().unwrap_or_default());
        match secret {
            Some(_) if self.is_installers() => Some("the installer".into()),
            None if guard::own_service(&host, self.namespace).is_none() => None,
            _ => Some(self.namespace.to_owned()),
        }
    }

    fn is_installers(self) -> bool {
        !matches!(self.errand, Errand::Task(task) if !task.is_of_cluster_plan)
    }

    fn preset(self) -> Option<Preset> {
        let Errand::Task(Task { work: Work::Query(check, _), .. }) = self.errand else { return None };
        check.web.as_ref()?.preset
    }

    fn aws_service(self) -> Option<AwsService> {
        let Errand::Task(task) = self.errand else { return None };
        match &task.work {
            Work::Count(..) => Some(AwsService::Prometheus),
            // Amazon's Alertmanager is part of that service.
            Work::Poll(poll) if !matches!(poll.subject, Subject::Revisions { .. }) => Some(AwsService::Prometheus),
            Work::Query(check, _) if check.prometheus.is_some() => Some(AwsService::Prometheus),
            _ => (self.preset() == Some(Preset::CloudWatch)).then_some(AwsService::CloudWatch),
        }
    }

    async fn credentials(self, secret: Option<&SecretRef>) -> Result<Option<Credentials>, Failure> {
        let Some(secret) = secret else { return Ok(None) };
        let home = if self.is_installers() { &self.context.settings.own_namespace } else { self.namespace };
        Credentials::read(&self.context.cluster, home, &secret.name, self.preset()).await.map(Some)
    }

    /// Also returns the credentials, with which to redact whatever is shown of the reply.
    async fn send(
        self,
        credentials: Option<Credentials>,
        mut request: Request<String>,
    ) -> Result<(Reply, Credentials), Failure> {
        let Context { cluster, settings, proxy, sign_ins, .. } = self.context;
        // A cluster plan's credentials must never reach a Service that a tenant controls.
        let services_of = Some(self.namespace).filter(|_| !self.is_installers() || credentials.is_none());
        let services_of = services_of.filter(|_| matches!(self.errand, Errand::Task(_)));
        // The installer has named the records' host, which opens it to no plan.
        let named = request.uri().host().filter(|_| matches!(self.errand, Errand::Record(_)));
        let named = named.and_then(|host| host.trim_matches(['[', ']']).to_lowercase().parse().ok());
        let allowed: Vec<_> = settings.allowed.iter().cloned().chain(named).collect();
        let outlet = Outlet { cluster, allowed: &allowed, proxy: proxy.as_ref(), services_of };
        let way = outlet.way_to(request.uri()).await?;
        let mut credentials = credentials.unwrap_or_default();
        credentials.add_to(&mut request);
        let owner = if self.is_installers() { Owner::Installer } else { Owner::Tenant };
        let identity = sign_ins.authorize(outlet, (owner, &mut credentials), self.aws_service(), &mut request).await?;
        let reply = way.send(credentials.tls(), request).await?;
        if let Some(identity) = identity.filter(|_| matches!(reply.status.as_u16(), 401 | 403)) {
            sign_ins.forget(identity);
        }
        Ok((reply, credentials))
    }
}

fn redact_texts(value: &mut Value, credentials: &Credentials) {
    match value {
        Value::String(text) => *text = credentials.redact(text.as_bytes()),
        Value::Array(items) => items.iter_mut().for_each(|item| redact_texts(item, credentials)),
        Value::Object(fields) => fields.values_mut().for_each(|field| redact_texts(field, credentials)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_read_in_both_forms_and_capped() {
        let now = "2026-01-05T08:00:00Z".parse().unwrap();
        for (text, millis) in [
            ("7", Some(7000)),
            ("1.5", Some(1500)),
            ("99999999999999999999999", Some(60_000)),
            ("Mon, 05 Jan 2026 08:00:20 GMT", Some(20_000)),
            ("Mon, 05 Jan 2026 07:00:00 GMT", Some(0)),
            ("NaN", None),
            ("soon", None),
        ] {
            let headers = HeaderMap::from_iter([(RETRY_AFTER, text.parse().unwrap())]);
            assert_eq!(retry_after(&headers, now).map(|it| it.as_millis()), millis, "{text}");
        }
    }
}
