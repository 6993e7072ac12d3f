//! Tells a mass release, such as that of a shared base image, from everyday work.

use std::collections::VecDeque;

use jiff::Timestamp;

use crate::model::span::Span;

const REVISIONS: usize = 100;
const WITHIN: Span = Span::seconds(60);
const LASTS: Span = Span::seconds(120);

#[derive(Default)]
pub(super) struct Crowd {
    /// When the latest revisions were made.
    starts: VecDeque<Timestamp>,
    until: Option<Timestamp>,
}

impl Crowd {
    /// A new leader also meets revisions that have been waiting for days.
    pub fn note_revision(&mut self, made_at: Timestamp, now: Timestamp) {
        self.starts.push_back(made_at);
        self.starts.retain(|at| now < WITHIN.after(*at));
        if self.starts.len() == REVISIONS {
            self.starts.pop_front();
            self.until = Some(LASTS.after(now));
        }
    }

    pub fn is_there(&self, now: Timestamp) -> bool {
        self.until.is_some_and(|until| now < until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crowd_takes_many_recent_revisions() {
        let (mut crowd, now) = (Crowd::default(), Timestamp::UNIX_EPOCH);
        (1..REVISIONS).for_each(|_| crowd.note_revision(now, now));
        crowd.note_revision(WITHIN.before(now), now);
        assert!(!crowd.is_there(now));
        crowd.note_revision(now, now);
        assert!(crowd.is_there(now) && !crowd.is_there(LASTS.after(now)));
    }
}
