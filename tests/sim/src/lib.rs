//! Drives the real engine and the real admission functions on virtual time, against a model of a cluster.
//!
//! A seed gives a [`Story`]. After every tick and every write the promises are checked, and at the end
//! a last good release must finish and leave nothing behind.

mod chart;
mod coverage;
mod daemon_set_controller;
mod deployment_controller;
mod drain;
mod excuses;
mod feeds;
mod ledger;
mod link;
mod network;
pub mod outage;
mod outside;
mod people;
mod pods;
mod promises;
#[cfg(test)]
mod released;
mod staleness;
mod stateful_set_controller;
mod store;
pub mod story;
mod weather;
mod worker;
mod world;

use std::{
    collections::BTreeSet,
    ops::Range,
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
};

pub use coverage::Coverage;
use story::Story;
pub use world::{Record, play};

/// A broken promise.
pub type Verdict<T = ()> = Result<T, String>;

#[derive(Default)]
pub struct Survey {
    /// Each kind of event, with each phase that it met.
    pub met: BTreeSet<(String, String)>,
    pub coverage: Coverage,
    /// Each story that broke a promise, with the breach.
    pub failures: Vec<(Story, String)>,
}

impl Survey {
    /// Plays every seed, on all cores, or stops once `most_failures` have failed.
    pub fn of(seeds: Range<u64>, most_failures: usize) -> Self {
        Self::of_stories(Story::generate, seeds, most_failures)
    }

    pub fn of_stories(generate: fn(u64) -> Story, seeds: Range<u64>, most_failures: usize) -> Self {
        let (next, survey) = (AtomicU64::new(seeds.start), Mutex::new(Self::default()));
        let work = || {
            for seed in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|it| *it < seeds.end)
            {
                let story = generate(seed);
                let result = play(&story, false);
                let mut survey = survey.lock().unwrap_or_else(PoisonError::into_inner);
                match result {
                    Ok(record) => {
                        survey.met.extend(record.met);
                        survey.coverage.add(&record.coverage);
                    }
                    Err(breach) => survey.failures.push((story, breach)),
                }
                if survey.failures.len() >= most_failures {
                    return;
                }
            }
        };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        std::thread::scope(|threads| (0..cores).for_each(|_| drop(threads.spawn(work))));
        survey.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    /// Lists the failures, each with its shrunken story.
    pub fn verdict(self) -> Verdict<Self> {
        let describe = |(story, _): &(Story, String)| {
            let (seed, story) = (story.seed, shrink(story.clone()));
            format!("seed {seed}: {}\n{story}", play(&story, false).err().unwrap_or_default())
        };
        if self.failures.is_empty() {
            Ok(self)
        } else {
            Err(self.failures.iter().map(describe).collect::<Vec<_>>().join("\n"))
        }
    }
}

/// Plays every seed, and returns each kind of event with each phase that it met. A failure comes with a shrunken story.
pub fn survey(seeds: Range<u64>) -> Verdict<BTreeSet<(String, String)>> {
    Ok(Survey::of(seeds, 1).verdict()?.met)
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
    fn faults_of_stateful_sets_stay_fixed() {
        let faults = [
            (48, "a revert under OnDelete left the pods that a plan had kept"),
            (185, "a broken stable template beside older pods blocked its fix"),
            (657, "a retry of a stopped revision made the worker loop"),
            (1445, "a revert of a port sent requests to the pods that had not gone back yet"),
            (7085, "pods that a broken stable template could not replace blocked its fix"),
            (13175, "a step with no canary pod replaced the kept ones"),
            (13674, "the canary Service followed the port of a newer template"),
            (16471, "the partition passed a pod that was about to be ready, while others were not"),
            (18866, "a Service that was made again reached the pods of a stopped revision"),
        ];
        for (seed, fault) in faults {
            super::play(&super::Story::of_stateful_set(seed), false)
                .unwrap_or_else(|breach| panic!("{fault}: {breach}"));
        }
    }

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
    fn stories_that_once_broke_a_promise_keep_it() {
        for (seed, fault) in [
            (1196, "a write that was refused often was blamed on another program"),
            (2256, "a paused Recreate did not follow a scale from zero"),
            (2369, "a step that an edit had kept for its gate stopped the canary"),
            (3556, "a revision took its first copy of the plan from memory"),
            (6273, "under Replace, stable stayed at zero beside a broken canary"),
            (19967, "a revert was lost on a Service whose bridge was lifted at that moment"),
            (22103, "a paused DaemonSet's Service stayed pinned to a pruned hash"),
            (25449, "a pause kept two versions of a Recreate Deployment running"),
            (33711, "an edit moved a DaemonSet's canary to a step with no checks"),
            (34637, "a baseline was added and removed for ever while stable had no pod"),
            (38847, "a failed canary became the stable version"),
            (47917, "a stalled rollback named no way out"),
            (48759, "the steps were dropped on an old count of nodes"),
            (96010, "Recreate was released just as stable started again"),
        ] {
            super::play(&super::Story::generate(seed), false).unwrap_or_else(|breach| panic!("{fault}: {breach}"));
        }
    }

    #[test]
    fn the_promises_need_the_live_reads() {
        use rollgate::model::kind::Kind;
        for (kind, first_seed) in [(Kind::Pod, 0), (Kind::Deployment, 0), (Kind::ReplicaSet, 20)] {
            let breach = (first_seed..first_seed + 1000).find_map(|seed| {
                let story = super::Story::generate(seed);
                let mut world = super::world::World::new(&story);
                world.worker.trusted_kind = Some(kind);
                world.play(false).err()
            });
            assert!(
                breach.as_ref().is_some_and(|it| it.contains(&format!("old view of {}", kind.name()))),
                "{breach:?}"
            );
        }
    }

    #[test]
    fn the_guards_hold() {
        let survey = super::Survey::of_stories(super::Story::guarded, 0..100, 1);
        let met = survey.verdict().unwrap_or_else(|failure| panic!("{failure}")).met;
        for phase in ["Pending", "Progressing", "Promoting"] {
            assert!(met.contains(&("Trouble".into(), phase.into())), "no story has trouble during {phase}");
        }
    }

    #[test]
    fn only_a_bake_catches_a_version_that_fails_late() {
        use super::story::{Cue, Event, Health};
        let check = serde_json::json!({"name": "smoke", "probe": {}});
        let mut plan =
            serde_json::json!({"steps": [{"weight": 50}], "analysis": {"interval": "3s", "checks": [check]}});
        let ending = |plan: &serde_json::Value| {
            let release = (Cue { phase: None, delay: 0 }, Event::Release(Health::Decays));
            super::play(&super::Story::calm(2, plan.clone(), vec![release]), false).unwrap().timelines[0].join(" ")
        };
        assert!(ending(&plan).ends_with("Succeeded"));
        plan["bake"] = serde_json::json!({"duration": "30s"});
        let timeline = ending(&plan);
        assert!(timeline.contains("Baking CheckHalted CheckFailed") && timeline.ends_with(" Failed"), "{timeline}");
    }

    #[test]
    fn the_promises_hold() {
        let survey = super::Survey::of(0..300, 1).verdict().unwrap_or_else(|failure| panic!("{failure}"));
        for (promise, applied, checked) in survey.coverage.shares() {
            assert!(applied > 0.0 && checked > 50.0, "{promise} is hardly checked. {}", survey.coverage);
        }
        for event in ["Release", "Revert", "Scale", "Decide", "EditPlan"] {
            for phase in ["Pending", "Progressing", "Promoting", "RollingBack"] {
                assert!(survey.met.contains(&(event.into(), phase.into())), "no story has {event} during {phase}");
            }
        }
    }
}
