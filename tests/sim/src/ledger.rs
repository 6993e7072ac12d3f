//! What the story's people have done and allowed. The promises judge from this, and not from what the engine says of it.

use std::collections::BTreeSet;

use rollgate::model::{decision::Action, json::Json};
use serde_json::Value;

use crate::store::Object;

/// One revision's life. A version is what [`crate::pods::version`] calls a template.
#[derive(Default)]
pub struct Attempt {
    pub uid: String,
    pub version: String,
    /// Every plan that was stored during it. It may have missed one that was soon replaced.
    pub plans: Vec<Object>,
    pub approvals: BTreeSet<(String, u32, String)>,
    /// The gates that approvers have seen it wait at.
    pub awaited: BTreeSet<String>,
    pub is_bypassed: bool,
    /// It restarts the stable version, or returns to one that nobody has gone back on.
    pub is_fast: bool,
    /// At some moment its workload could have no canary.
    pub had_no_room: bool,
    pub had_canary: bool,
    /// It has left a step that had a canary.
    pub had_steps: bool,
    pub has_started: bool,
    pub has_ended: bool,
    /// The ticks in which Rollgate could act since a person rolled it back.
    pub since_rollback: Option<u32>,
    pub top_weight: u32,
    /// When it entered its step, or last got more weight than ever.
    pub exposed_since: u32,
    pub baking_since: Option<u32>,
}

#[derive(Default)]
pub struct Ledger {
    plan: Option<Object>,
    pub attempts: Vec<Attempt>,
    /// The version that someone has let through, for as long as it stays applied.
    pub bypassed: Option<String>,
    /// Versions that were there at a creation, or have passed their last gate.
    pub promoted: BTreeSet<String>,
    /// The lowest that the owner of a StatefulSet has ever set.
    pub least_partition: u32,
    /// The versions that were stable in turn, without those that people have gone back on.
    stables: Vec<String>,
}

impl Ledger {
    pub fn running(&mut self) -> impl Iterator<Item = &mut Attempt> {
        self.attempts.iter_mut().filter(|attempt| !attempt.has_ended)
    }

    pub fn attempt(&mut self, revision: &Value) -> Option<&mut Attempt> {
        self.attempts.iter_mut().rfind(|attempt| revision["metadata"]["uid"] == *attempt.uid)
    }

    pub fn create_workload(&mut self, version: String) {
        self.running().for_each(|attempt| attempt.has_ended = true);
        self.promoted.insert(version.clone());
        (self.stables, self.bypassed) = (vec![version], None);
    }

    pub fn set_plan(&mut self, plan: Option<Object>) {
        self.running().for_each(|attempt| attempt.plans.extend(plan.clone()));
        self.plan = plan;
    }

    pub fn bypass(&mut self, version: String) {
        self.running().filter(|attempt| attempt.version == version).for_each(|attempt| attempt.is_bypassed = true);
        self.promoted.insert(version.clone());
        self.bypassed = Some(version);
    }

    pub fn decide(&mut self, revision: &Value, user: &str, action: Action, step: Option<u32>) {
        let Some(attempt) = self.attempt(revision) else { return };
        match action {
            Action::Bypass => {
                let version = attempt.version.clone();
                self.bypass(version);
            }
            Action::Rollback => _ = attempt.since_rollback.get_or_insert(0),
            _ => _ = attempt.approvals.insert((action.to_string(), step.unwrap_or(0), user.to_owned())),
        }
    }

    pub fn see_stable(&mut self, version: &str) {
        match self.stables.iter().position(|known| known == version) {
            Some(place) => self.stables.truncate(place + 1),
            None => self.stables.push(version.to_owned()),
        }
    }

    pub fn stable(&self) -> &str {
        self.stables.last().map_or("", String::as_str)
    }

    pub fn see_failure(&mut self, version: &str) {
        self.stables.retain(|known| known != version);
    }

    pub fn begin(&mut self, uid: &str, version: String) {
        let image = |version: &str| version.split('/').next().map(str::to_owned);
        self.attempts.push(Attempt {
            uid: uid.to_owned(),
            plans: self.plan.iter().cloned().collect(),
            is_bypassed: self.bypassed.as_ref() == Some(&version),
            is_fast: image(self.stable()) == image(&version) || self.stables.contains(&version),
            version,
            ..Attempt::default()
        });
    }
}

pub fn needed(gate: &Value) -> usize {
    if gate.is_null() { 0 } else { gate["approvals"].as_u64().unwrap_or(1) as usize }
}

impl Attempt {
    /// Whether it is bound by something that each of its plans asks for.
    pub fn must(&self, is_asked: impl Fn(&Value) -> bool) -> bool {
        !self.is_bypassed && !self.is_fast && self.plans.iter().all(|plan| is_asked(&plan["spec"]))
    }

    pub fn approvers(&self, action: Action, step: u32) -> usize {
        let action = action.to_string();
        self.approvals.iter().filter(|(given, at, _)| *given == action && *at == step).count()
    }

    pub fn has_passed(&self, gate: &str, action: Action) -> bool {
        let asked = |plan: &Object| {
            let is_skipped = self.is_fast && plan["spec"]["fastTrack"]["skipGates"] == true;
            if is_skipped { 0 } else { needed(&plan["spec"]["gates"][gate]) }
        };
        let seen = usize::from(self.awaited.contains(&action.to_string()));
        self.is_bypassed || self.approvers(action, 0) >= self.plans.iter().map(asked).min().unwrap_or(1).max(seen)
    }

    /// The highest weight that its plans and approvals allow. With a plan that splits by pod count there is no limit.
    pub fn allowed_weight(&self) -> Option<u32> {
        let steers = |plan: &Value| !plan["traffic"]["routes"].items().is_empty() || plan["steps"][0]["weight"] == 0;
        let mut allowed = 0;
        for plan in self.plans.iter().map(|plan| &plan["spec"]) {
            if !steers(plan) {
                return None;
            }
            for (number, step) in (1..).zip(plan["steps"].items()) {
                allowed = allowed.max(step["weight"].count());
                if allowed > 0 && plan["traffic"]["routes"][0]["optional"] == true {
                    return None;
                }
                // An edit can move a revision past a gate that came with it.
                if self.plans.len() == 1 && self.approvers(Action::ConfirmStep, number) < needed(&step["gate"]) {
                    break;
                }
            }
        }
        Some(allowed)
    }
}
