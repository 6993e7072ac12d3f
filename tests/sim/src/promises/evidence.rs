//! Missing evidence is never a pass. Nor is evidence that is old, or from another step.

use rollgate::model::{hold::Hold, json::Json, kind::Kind};
use serde_json::Value;

use super::Promises;
use crate::{
    Verdict,
    excuses::Promise,
    store::{Store, owner},
    story::INTERVAL,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Judge {
    Probe,
    Hook,
    /// It runs once in each step, so its verdict does not expire.
    LoadTest,
}

impl Judge {
    pub const ALL: [Self; 3] = [Self::Probe, Self::Hook, Self::LoadTest];

    pub fn is_in(self, plan: &Value) -> bool {
        match self {
            Self::Probe => !plan["analysis"]["checks"].items().is_empty(),
            _ => plan["hooks"].items().iter().any(|hook| (hook["async"] == true) == (self == Self::LoadTest)),
        }
    }
}

/// What the pods, or a receiver, really answered.
pub struct Measured {
    /// The revision's uid.
    pub attempt: String,
    pub judge: Judge,
    pub began: u32,
    pub ended: u32,
    pub has_passed: bool,
}

impl Promises {
    pub(super) fn check_evidence(&mut self, store: &Store, before: &Value, after: &Value) -> Verdict {
        let (old, new, excuses) = (&before["status"], &after["status"], &self.excuses);
        let Some(attempt) = self.ledger.attempt(after) else { return Ok(()) };
        let has_places = Hold::read(&store.workload()).is_some_and(|hold| hold.partition.is_some());
        let mut steps_so_far = old["plan"]["spec"]["steps"].items().iter().take(old["step"].count() as usize);
        // Pods that `onFailure: Stop` has kept are judged from the first step that asks for any.
        let asks_for_pods = steps_so_far.any(|step| step["weight"].count() > 0 || !step["replicas"].is_null());
        let has_canary = !old["nodes"]["names"].items().is_empty()
            || (has_places && asks_for_pods && old["canary"]["availableReplicas"].count() > 0)
            || store.all(Kind::ReplicaSet).any(|set| *owner(set) == *attempt.uid && set["spec"]["replicas"] != 0);
        let promotes = old["phase"] == "Progressing" && new["phase"] == "Promoting";
        let leaves_step =
            has_canary && (promotes || (new["step"].count() > old["step"].count() && old["plan"] == new["plan"]));
        // A bake begins where it would otherwise ship, and has promises of its own.
        let ships = old["bake"].is_null()
            && (!new["bake"].is_null() || (new["outcome"]["becomesStable"] == true && old["outcome"].is_null()));
        for judge in Judge::ALL {
            let mut own = self.measured.iter().filter(|it| it.attempt == attempt.uid && it.judge == judge);
            let failed = own.clone().filter(|it| !it.has_passed).count();
            let counted = new[if judge == Judge::Probe { "checks" } else { "hooks" }][0]["failures"].count() as usize;
            excuses.require(Promise::Evidence, judge != Judge::Probe || counted <= failed, || {
                format!("{failed} failures were counted as {counted}")
            })?;
            let must_be_fresh = leaves_step || (ships && !attempt.had_steps);
            if !(must_be_fresh || ships) || !attempt.must(|plan| judge.is_in(plan)) {
                continue;
            }
            let Some(pass) = own.rfind(|it| it.has_passed) else {
                return excuses
                    .require(Promise::Evidence, false, || format!("it went on with no pass of its {judge:?}"));
            };
            let age = store.tick - pass.ended;
            excuses.require(
                Promise::Evidence,
                !must_be_fresh || judge == Judge::LoadTest || age <= 2 * INTERVAL,
                || format!("it went on with a pass of its {judge:?} that was {age}s old"),
            )?;
            excuses.require(Promise::Evidence, !leaves_step || pass.began >= attempt.exposed_since, || {
                format!("it went on with a pass of its {judge:?} from an earlier step or weight")
            })?;
        }
        attempt.had_steps |= leaves_step;
        if old["step"] != new["step"] {
            attempt.exposed_since = store.tick;
        }
        Ok(())
    }
}
