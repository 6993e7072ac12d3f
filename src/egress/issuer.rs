//! An OpenID Connect issuer that the installer has named: what it publishes, and whether it has signed a token.
//!
//! Nothing is fetched until a token or a sign-in needs it, so an issuer that is down affects nothing else.

mod line;
mod signature;
mod token;

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use serde_json::Value;
use tokio::time::Instant;

use self::token::{Fault, Key};
pub(crate) use self::{
    line::{Line, check_issuer},
    token::claimed_issuer,
};
use super::{Failure, failure};
use crate::model::json::{Json, one_line};

/// After this, a key that the issuer has withdrawn is no longer trusted.
const FRESH: Duration = Duration::from_secs(600);
/// How long the last keys are trusted while the issuer cannot be reached.
const STALE: Duration = Duration::from_secs(24 * 3600);
const RETRY: Duration = Duration::from_secs(30);
/// Anyone can send a token with an unknown key, and must not be able to flood the issuer that way.
const LEAST_PAUSE: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Rejection {
    #[error("{0}")]
    Token(String),
    #[error(transparent)]
    Unreachable(#[from] Failure),
}

pub(crate) struct Published {
    /// The discovery document.
    pub document: Value,
    keys: Vec<Key>,
    /// When the fetch began.
    asked: Instant,
}

pub(crate) struct Issuer {
    pub url: String,
    pub line: Line,
    /// With the time until which it is used without asking again.
    known: Mutex<Option<(Arc<Published>, Instant)>>,
    /// Whoever holds it fetches.
    turn: tokio::sync::Mutex<Attempts>,
}

#[derive(Default)]
struct Attempts {
    not_before: Option<Instant>,
    /// When the last finished one began, and what it gave.
    last: Option<(Instant, Result<Arc<Published>, String>)>,
}

impl Issuer {
    pub fn new(url: String, line: Line) -> Self {
        Self { url, line, known: Mutex::default(), turn: Default::default() }
    }

    /// The claims of a token that this issuer has signed for one of `audiences`, and that is valid now.
    pub async fn verify(&self, token: &str, audiences: &[&str]) -> Result<Value, Rejection> {
        let arrived = Instant::now();
        let check = |published: &Published| token::check(token, &published.keys, &self.url, audiences);
        let published = self.published().await?;
        let checked = match check(&published) {
            Err(Fault::Unsigned) if published.asked < arrived => check(&*self.fetched_since(arrived).await?),
            checked => checked,
        };
        checked.map_err(|fault| Rejection::Token(fault.to_string()))
    }

    pub async fn published(&self) -> Result<Arc<Published>, Failure> {
        let (now, known) = (Instant::now(), self.known().clone());
        match known.filter(|(published, _)| now < published.asked + STALE) {
            Some((published, until)) if now < until => Ok(published),
            Some((published, _)) => self.fetched_since(now).await.or(Ok(published)),
            None => self.fetched_since(now).await,
        }
    }

    fn known(&self) -> MutexGuard<'_, Option<(Arc<Published>, Instant)>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// All who wait share the next fetch. They wait out the pause, so that a token with a new key is never refused.
    async fn fetched_since(&self, moment: Instant) -> Result<Arc<Published>, Failure> {
        let mut attempts = self.turn.lock().await;
        if let Some((_, outcome)) = attempts.last.as_ref().filter(|(began, _)| *began >= moment) {
            return outcome.clone().map_err(Failure);
        }
        tokio::time::sleep_until(attempts.not_before.unwrap_or(moment)).await;
        let began = Instant::now();
        // Set first, because a caller that hangs up cancels the fetch.
        attempts.not_before = Some(began + LEAST_PAUSE);
        let outcome = self.fetch(began).await.map(Arc::new);
        let outcome = outcome.map_err(|cause| format!("Rollgate cannot read the keys of {}: {cause}", self.url));
        match &outcome {
            Ok(published) => *self.known() = Some((published.clone(), began + FRESH)),
            Err(error) => {
                tracing::warn!(error, "an issuer is not available");
                self.known().iter_mut().for_each(|(_, until)| *until = (Instant::now() + RETRY).max(*until));
            }
        }
        attempts.last = Some((began, outcome.clone()));
        outcome.map_err(Failure)
    }

    async fn fetch(&self, asked: Instant) -> Result<Published, Failure> {
        let discovery = format!("{}/.well-known/openid-configuration", self.url.trim_end_matches('/'));
        let document = self.line.get(&discovery).await?;
        if document["issuer"] != self.url {
            let named = one_line(document["issuer"].text(), 200);
            return Err(failure(format!("it calls itself {named:?}; give the chart exactly that URL")));
        }
        let set = self.line.get(document["jwks_uri"].text()).await?;
        let keys = set["keys"].items().iter().filter_map(Key::read).collect();
        Ok(Published { document, keys, asked })
    }
}
