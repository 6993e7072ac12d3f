//! Keeps one pass for each identity until shortly before it expires.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use ring::digest;

use super::desk::{Grant, Pass};
use crate::egress::Failure;

const MOST_SESSIONS: usize = 256;
const USUAL_LIFETIME: Duration = Duration::from_secs(300);
const LONGEST_LIFETIME: Duration = Duration::from_secs(3600);

/// The hash of everything that decides which pass is issued.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Identity([u8; digest::SHA256_OUTPUT_LEN]);

impl Identity {
    pub(super) fn of(description: &str) -> Self {
        let hash = digest::digest(&digest::SHA256, description.as_bytes());
        Self(std::array::from_fn(|index| hash.as_ref()[index]))
    }
}

/// It is locked while its identity signs in, so that calls at the same moment share one pass, and hold up no other identity.
type Slot = Arc<tokio::sync::Mutex<Option<(Pass, Instant)>>>;

/// The one that was used last comes last.
#[derive(Default)]
pub(super) struct Sessions(Mutex<VecDeque<(Identity, Slot)>>);

impl Sessions {
    pub async fn pass(
        &self,
        identity: Identity,
        sign_in: impl Future<Output = Result<Grant, Failure>>,
    ) -> Result<Pass, Failure> {
        let slot = self.slot(identity);
        let mut kept = slot.lock().await;
        let now = Instant::now();
        if let Some((pass, _)) = kept.as_ref().filter(|(_, until)| now < *until) {
            return Ok(pass.clone());
        }
        let Grant { pass, lifetime } = sign_in.await?;
        *kept = Some((pass.clone(), now + lifetime.unwrap_or(USUAL_LIFETIME).min(LONGEST_LIFETIME) * 4 / 5));
        Ok(pass)
    }

    pub fn forget(&self, identity: Identity) {
        self.slots().retain(|(other, _)| *other != identity);
    }

    fn slot(&self, identity: Identity) -> Slot {
        let mut slots = self.slots();
        let found = slots.iter().position(|(other, _)| *other == identity).and_then(|index| slots.remove(index));
        let slot = found.map(|(_, slot)| slot).unwrap_or_default();
        if slots.len() >= MOST_SESSIONS {
            slots.pop_front();
        }
        slots.push_back((identity, slot.clone()));
        slot
    }

    fn slots(&self) -> MutexGuard<'_, VecDeque<(Identity, Slot)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether it had to sign in.
    async fn asks(sessions: &Sessions, name: &str, lifetime: Duration) -> bool {
        let mut has_asked = false;
        let sign_in = async {
            has_asked = true;
            tokio::task::yield_now().await;
            Ok(Grant { pass: Pass::Bearer(name.into()), lifetime: Some(lifetime) })
        };
        assert!(matches!(sessions.pass(Identity::of(name), sign_in).await, Ok(Pass::Bearer(token)) if token == name));
        has_asked
    }

    #[tokio::test]
    async fn a_pass_serves_its_identity_until_it_ends() {
        let (sessions, long) = (Sessions::default(), Duration::MAX);
        let together = tokio::join!(asks(&sessions, "a", long), asks(&sessions, "a", long), asks(&sessions, "b", long));
        assert_eq!(together, (true, false, true));
        sessions.forget(Identity::of("a"));
        assert!(asks(&sessions, "a", Duration::ZERO).await && asks(&sessions, "a", long).await);
        for number in 0..2 * MOST_SESSIONS {
            assert!(asks(&sessions, &number.to_string(), long).await && !asks(&sessions, "a", long).await);
        }
        assert!(sessions.slots().len() == MOST_SESSIONS && asks(&sessions, "b", long).await);
    }
}
