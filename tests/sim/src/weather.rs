//! What goes on around the workload: incidents, freezes that people declare, and the same release in staging.

use std::collections::BTreeMap;

use rollgate::{
    effects::{Poll, Polled, Subject},
    engine::Reading,
    model::{
        declared_freeze::{DeclaredFreeze, FreezeSpec},
        precedent::{Fate, Precedent, images_hash},
        span::Span,
    },
};
use serde_json::Value;

use crate::{pods::image, store::Store};

/// In ticks.
pub const SOAK: u32 = 6;
const IN_STAGING: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trouble {
    Alert,
    /// Alertmanager does not answer.
    Silence,
    Freeze,
}

#[derive(Default)]
pub struct Weather {
    /// The ticks of the latest trouble of each kind.
    pub troubles: BTreeMap<Trouble, std::ops::Range<u32>>,
    /// When each image was first applied, which is when staging got it too.
    pub applied: BTreeMap<String, u32>,
}

impl Weather {
    /// The tick at which the template succeeds in staging. Every fourth image fails there.
    pub fn staged_at(&self, template: &Value) -> Option<u32> {
        let fails =
            image(template).rsplit('-').next().and_then(|it| it.parse::<u32>().ok()).is_some_and(|it| it % 4 == 3);
        (!fails).then(|| self.applied.get(image(template)).unwrap_or(&0) + IN_STAGING)
    }
}

impl Store {
    /// Whether the trouble goes on, and has for at least so many ticks.
    pub fn has_had(&self, trouble: Trouble, ticks: u32) -> bool {
        self.weather.troubles.get(&trouble).is_some_and(|it| it.contains(&self.tick) && it.start + ticks <= self.tick)
    }

    pub fn freezes(&self) -> Vec<DeclaredFreeze> {
        let declared = |ticks: &std::ops::Range<u32>| {
            let until = Span::seconds((ticks.end - self.tick).into()).after(self.now());
            DeclaredFreeze {
                namespace: String::new(),
                spec: FreezeSpec { reason: "fire".into(), by: None, until: Some(until) },
            }
        };
        self.weather
            .troubles
            .get(&Trouble::Freeze)
            .filter(|it| it.contains(&self.tick))
            .map(declared)
            .into_iter()
            .collect()
    }

    pub fn answer_poll(&self, poll: &Poll) -> Reading {
        let found = match poll.subject {
            Subject::Revisions { .. } => {
                Polled::Precedents(vec![self.precedent(poll, &self.workload()["spec"]["template"])])
            }
            _ if self.has_had(Trouble::Silence, 0) => Polled::Failed("refused".into()),
            _ if self.has_had(Trouble::Alert, 0) => Polled::Firing("an alert".into()),
            _ => Polled::Quiet,
        };
        Reading::Polled(self.now(), found)
    }

    fn precedent(&self, poll: &Poll, template: &Value) -> Precedent {
        let (fate, since) = match self.weather.staged_at(template) {
            None => (Fate::Failed, None),
            Some(at) if at > self.tick => (Fate::Running, None),
            Some(at) => (Fate::Succeeded, Some(Span::seconds((self.tick - at).into()).before(self.now()))),
        };
        let (workload, images) = (poll.workload.clone(), images_hash(template));
        Precedent { workload, revision: 1, images, release: None, fate, since, cause: String::new() }
    }
}
