//! Cookies that no script can read, and that no other host can set.

use axum::http::{HeaderMap, HeaderValue, header};

use crate::model::span::Span;

const PREFIX: &str = "__Host-rollgate-";

/// Ours, without their prefix. Browsers send the oldest first.
pub(super) fn all(request: &HeaderMap) -> impl Iterator<Item = (&str, &str)> {
    // Another application's cookie on this host need not be UTF-8.
    let pairs =
        request.get_all(header::COOKIE).into_iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    pairs.filter_map(|pair| str::from_utf8(pair).ok()?.trim().strip_prefix(PREFIX)?.split_once('='))
}

pub(super) fn get<'a>(request: &'a HeaderMap, name: &str) -> Option<&'a str> {
    all(request).find(|(other, _)| *other == name).map(|(_, value)| value)
}

/// `Lax` lets a link in a chat, and the way back from the provider, carry it.
pub(super) fn set(reply: &mut HeaderMap, name: &str, value: &str, lifetime: Span) {
    let seconds = lifetime.duration().as_secs();
    let line = format!("{PREFIX}{name}={value}; Max-Age={seconds}; Path=/; Secure; HttpOnly; SameSite=Lax");
    if let Ok(line) = HeaderValue::try_from(line) {
        reply.append(header::SET_COOKIE, line);
    }
}

pub(super) fn remove(reply: &mut HeaderMap, name: &str) {
    set(reply, name, "", Span::ZERO);
}
