//! Drives the real engine and the real admission functions on virtual time, against a model of a cluster.
//!
//! A seed gives a [`Story`]. After every tick and every write the promises are checked, and at the end
//! a last good release must finish and leave nothing behind.

mod daemon_set_controller;
mod deployment_controller;
mod network;
pub mod outage;
mod outside;
mod people;
mod pods;
mod promises;
mod store;
pub mod story;
mod worker;
mod world;

use std::{
    collections::BTreeSet,
    ops::Range,
    sync::atomic::{AtomicU64, Ordering},
};

use story::Story;
pub use world::{Record, play};

/// A broken promise.
pub type Verdict<T = ()> = Result<T, String>;

/// Plays every seed, and returns each kind of event with each phase that it met. A failure comes with a shrunken story.
pub fn survey(seeds: Range<u64>) -> Verdict<BTreeSet<(String, String)>> {
    let next = AtomicU64::new(seeds.start);
    let work = || {
        let mut met = BTreeSet::new();
        for seed in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|seed| *seed < seeds.end)
        {
            match play(&Story::generate(seed), false) {
                Ok(record) => met.extend(record.met),
                Err(_) => {
                    next.store(seeds.end, Ordering::Relaxed);
                    let story = shrink(Story::generate(seed));
                    return Err(format!("seed {seed}: {}\n{story}", play(&story, false).err().unwrap_or_default()));
                }
            }
        }
        Ok(met)
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|threads| {
        let workers: Vec<_> = (0..cores).map(|_| threads.spawn(work)).collect();
        workers.into_iter().try_fold(BTreeSet::new(), |mut all, worker| {
            all.extend(worker.join().map_err(|_| "a story panicked")??);
            Ok(all)
        })
    })
}

/// Drops events, and then the noise, for as long as the story still fails.
pub fn shrink(mut story: Story) -> Story {
    loop {
        let without = (0..story.events.len()).map(|index| {
            let mut shorter = story.clone();
            shorter.events.remove(index);
            shorter
        });
        let calm = (story.noise > 0).then(|| Story { noise: 0, ..story.clone() });
        match without.chain(calm).find(|simpler| play(simpler, false).is_err()) {
            Some(simpler) => story = simpler,
            None => return story,
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn requests_are_served_when_only_canary_nodes_are_left() {
        let story = super::Story::generate(6775);
        assert!(story.is_daemon_set && story.to_string().contains("Scale(1)"), "this seed tells another story now");
        super::play(&story, false).unwrap();
    }

    #[test]
    fn a_rollback_does_not_trust_the_count_of_a_stable_that_has_just_shrunk() {
        let story = super::Story::generate(765);
        assert!(story.to_string().contains(r#""capacity":"Replace""#), "this seed tells another story now");
        super::play(&story, false).unwrap();
    }

    #[test]
    fn the_promises_hold() {
        let met = super::survey(0..150).unwrap_or_else(|failure| panic!("{failure}"));
        for event in ["Release", "Revert", "Scale", "Decide", "EditPlan"] {
            for phase in ["Pending", "Progressing", "Promoting", "RollingBack"] {
                assert!(met.contains(&(event.into(), phase.into())), "no story has {event} during {phase}");
            }
        }
    }
}
