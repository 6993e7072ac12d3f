//! The one-time token with which an async hook gives its verdict.

use http::Uri;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{decision::Refusal, status::RevisionStatus};
pub use crate::model::plan::hook::{Callback, Stage};
use crate::model::{
    plan::hook::HookStatus,
    values::{hash::text_hash, json::one_line, syntax::is_object_name},
};

pub const PATH: &str = "/api/v1/callbacks/";
const DIGITS: usize = 64;
pub(crate) const LONGEST_URL: usize = 1000;

/// The body of a callback.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Report")]
pub(crate) struct Posted {
    pub result: Finding,
    message: Option<String>,
    /// Where people can read the report: an http or https URL of at most 1000 characters, with no credentials.
    url: Option<String>,
}

/// A hook's verdict.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Report {
    pub result: Finding,
    pub message: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Finding {
    Pass,
    Fail,
}

/// It names its revision, so that any replica can find it. `seed` must hold a random secret.
pub fn token(namespace: &str, revision: &str, seed: &str) -> String {
    format!("{namespace}.{revision}.{}", text_hash(seed, DIGITS))
}

pub fn token_hash(token: &str) -> String {
    text_hash(token, DIGITS)
}

/// The namespace and the revision that a token names.
pub fn subject(token: &str) -> Option<(&str, &str)> {
    let (names, digits) = token.rsplit_once('.')?;
    let (namespace, revision) = names.split_once('.')?;
    (digits.len() == DIGITS && is_object_name(namespace) && is_object_name(revision)).then_some((namespace, revision))
}

fn hook_of<'a>(hooks: &'a mut [HookStatus], token: &str) -> Option<&'a mut HookStatus> {
    let hash = token_hash(token);
    hooks.iter_mut().find(|hook| hook.callback.as_ref().is_some_and(|it| it.token_hash == hash))
}

/// It is shown as a link in pages and chats, so it may hold nothing that ends a link there.
fn is_link(url: &str) -> bool {
    let is_plain = url.chars().all(|it| it.is_ascii_graphic() && !"<>\"`|\\".contains(it));
    let is_web = |url: Uri| {
        matches!(url.scheme_str(), Some("http" | "https"))
            && url.authority().is_some_and(|it| !it.host().is_empty() && !it.as_str().contains('@'))
    };
    url.len() <= LONGEST_URL && is_plain && url.parse().is_ok_and(is_web)
}

impl Posted {
    /// Like [`Report::record`], with the link.
    pub fn record(&self, status: &mut RevisionStatus, token: &str, now: Timestamp) -> Option<Result<(), Refusal>> {
        let url = self.url.clone().filter(|url| !url.is_empty());
        if url.as_deref().is_some_and(|url| !is_link(url)) {
            return Some(Err(Refusal::Malformed(format!(
                "url must start with http:// or https://, have at most {LONGEST_URL} characters and no credentials, and percent-encode spaces and other special characters; correct it or leave it out, and send the verdict again"
            ))));
        }
        let recorded = Report { result: self.result, message: self.message.clone() }.record(status, token, now)?;
        if recorded.is_ok() {
            hook_of(&mut status.hooks, token)?.url = url;
        }
        Some(recorded)
    }
}

impl Report {
    /// Records the verdict for the worker to take in. `None` if the token is not one of this revision's.
    pub fn record(&self, status: &mut RevisionStatus, token: &str, now: Timestamp) -> Option<Result<(), Refusal>> {
        let hook = hook_of(&mut status.hooks, token)?;
        let callback = hook.callback.as_mut()?;
        let cause = match callback.stage {
            _ if status.outcome.is_some() || status.bypass.is_some() => "the revision no longer waits for a verdict",
            _ if now >= callback.expires_at => "the token has expired; raise the hook's timeout",
            Stage::Passed | Stage::Failed | Stage::Closed => "this attempt already has its result",
            Stage::Issued | Stage::Delivered => {
                let passes = self.result == Finding::Pass;
                let detail = self.message.as_ref().map(|text| format!(": {}", one_line(text, 300)));
                callback.stage = if passes { Stage::Passed } else { Stage::Failed };
                hook.message =
                    format!("it reported {}{}", if passes { "pass" } else { "fail" }, detail.unwrap_or_default());
                return Some(Ok(()));
            }
        };
        Some(Err(Refusal::WrongMoment(cause.into())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_web_address_is_a_link() {
        assert!(is_link("https://grafana.test:3000/d/k6?from=1&var-run=a%20b#panel-2") && is_link("http://k6"));
        let long = format!("https://a.test/{}", "x".repeat(LONGEST_URL));
        let odd = ["javascript:alert(1)", "//a.test", "/report", "https://me:pw@a.test/", "http://:80/", &long];
        let endings = ["a b", "#\n", "#\u{1b}", "#>", "#|x", "#\"", "#é"].map(|it| format!("https://a.test/{it}"));
        for url in odd.into_iter().chain(endings.iter().map(String::as_str)) {
            assert!(!is_link(url), "{url}");
        }
    }
}
