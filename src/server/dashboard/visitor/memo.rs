//! Answers that may be used again for a while.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use crate::model::hash::text_hash;

const MOST_ANSWERS: usize = 50_000;
/// No caller takes an older answer.
pub(super) const OLDEST: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(super) struct Memo<T>(Mutex<HashMap<String, (Instant, T)>>);

impl<T: Clone> Memo<T> {
    /// An answer that is younger than `age`, or else what `ask` gives. A failure is not kept.
    pub async fn recall<E>(
        &self,
        question: &str,
        age: Duration,
        ask: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let (key, asked) = (text_hash(question, 32), Instant::now());
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = lock().get(&key).filter(|(at, _)| at.elapsed() < age.min(OLDEST)).cloned();
        if let Some((_, answer)) = known {
            return Ok(answer);
        }
        let answer = ask.await?;
        let mut answers = lock();
        if answers.len() >= MOST_ANSWERS {
            let mut room = 0..MOST_ANSWERS * 3 / 4;
            answers.retain(|_, (at, _)| at.elapsed() < OLDEST && room.next().is_some());
        }
        answers.insert(key, (asked, answer.clone()));
        Ok(answer)
    }
}
