//! Who has signed in. The browser keeps it, sealed, in as many cookies as their groups need.

use std::sync::Arc;

use axum::http::HeaderMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{cookies, keyring::Keys, site::Site};
use crate::{
    model::{decision::User, span::Span},
    server::base::{claims, problem::Problem},
};

const NAME: &str = "session-";
/// Browsers keep 4096 bytes of a cookie, with its name.
const PART: usize = 3800;
/// They must fit into the head of a request.
const MOST_PARTS: usize = 5;

#[derive(Serialize, Deserialize)]
pub(super) struct Session {
    pub user: User,
    pub began: Timestamp,
    ends: Timestamp,
    /// Only for the session that was read: what it was sealed as.
    #[serde(skip)]
    sealed: String,
}

/// A change of the provider, or of how its claims map, ends every session.
fn purpose(site: &Site) -> String {
    format!("session {} {}", site.url, site.provider.terms())
}

impl Session {
    pub fn begin(
        site: &Site,
        keys: &Keys,
        user: User,
        request: &HeaderMap,
        reply: &mut HeaderMap,
    ) -> Result<(), Problem> {
        // The replica that signed them out may have a clock that is ahead.
        let earliest = keys.signed_out(&user.username).map_or(Timestamp::MIN, |at| Span::millis(1).after(at));
        let (began, groups) = (Timestamp::now().max(earliest), user.groups.len() - 1);
        let session = Self { user, began, ends: site.session_lifetime.after(began), sealed: String::new() };
        let sealed = keys.seal.close(&purpose(site), &session)?;
        let count = sealed.len().div_ceil(PART);
        if count > MOST_PARTS {
            let cause = format!(
                "your {groups} groups do not fit into a session; have the provider send only those that the cluster uses"
            );
            return Err(Problem::new(403, cause));
        }
        (count..MOST_PARTS)
            .map(|index| format!("{NAME}{index}"))
            .filter(|name| cookies::get(request, name).is_some())
            .for_each(|name| cookies::remove(reply, &name));
        // The count makes a part harmless that another tab's longer session has left.
        for (index, part) in sealed.as_bytes().chunks(PART).map(String::from_utf8_lossy).enumerate() {
            let value = if index == 0 { format!("{count}.{part}") } else { part.into_owned() };
            cookies::set(reply, &format!("{NAME}{index}"), &value, site.session_lifetime);
        }
        Ok(())
    }

    pub fn read(site: &Site, keys: &Keys, request: &HeaderMap) -> Option<Self> {
        let part = |index: usize| cookies::get(request, &format!("{NAME}{index}"));
        let (count, first) = part(0)?.split_once('.')?;
        let rest = (1..count.parse::<usize>().ok()?.min(MOST_PARTS)).filter_map(part);
        Self::open(site, keys, std::iter::once(first).chain(rest).collect())
    }

    fn open(site: &Site, keys: &Keys, sealed: String) -> Option<Self> {
        let Self { user, began, ends, .. } = keys.seal.open(&purpose(site), &sealed)?;
        // Not even someone who has the key gets a reserved name.
        let user = claims::user(user.username, user.groups).ok()?;
        let ends = ends.min(site.session_lifetime.after(began));
        let is_live = Timestamp::now() < ends && keys.signed_out(&user.username) < Some(began);
        is_live.then_some(Self { user, began, ends, sealed })
    }

    pub fn forget(request: &HeaderMap, reply: &mut HeaderMap) {
        cookies::all(request)
            .filter(|(name, _)| name.starts_with(NAME))
            .for_each(|(name, _)| cookies::remove(reply, name));
    }

    /// Completes when it expires, its user signs out, or the key is replaced.
    pub async fn end(self, site: Arc<Site>) {
        let is_over = site.keyring.wait_until(|keys| Self::open(&site, keys, self.sealed.clone()).is_none());
        _ = tokio::time::timeout(Span::between(Timestamp::now(), self.ends).duration(), is_over).await;
    }
}
