//! Nothing goes on in an incident or before staging, and nothing succeeds before its bake has passed.

use rollgate::model::json::Json;
use serde_json::Value;

use super::{Judge, Promises, require};
use crate::{
    Verdict,
    pods::image,
    store::Store,
    story::{BAKE, INTERVAL},
    weather::{SOAK, Trouble},
};

/// A pass that began before a freeze can end two ticks later, and an answer counts for two ticks beyond its interval.
const SLACK: u32 = 3;

impl Promises {
    pub(super) fn check_guards(&mut self, store: &Store, before: &Value, after: &Value) -> Verdict {
        let (old, new, spec) = (&before["status"], &after["status"], &after["spec"]);
        let Some(attempt) = self.ledger.attempt(after) else { return Ok(()) };
        let is_running = |status: &Value| ["Progressing", "Promoting"].contains(&status["phase"].text());
        let starts = is_running(new) && (old.is_null() || old["phase"] == "Pending");
        let promotes = new["phase"] == "Promoting" && old["phase"] == "Progressing";
        let leaves_step =
            old["step"].count() > 0 && new["step"].count() > old["step"].count() && old["plan"] == new["plan"];
        if (starts || promotes || leaves_step) && attempt.must(|_| true) {
            let is_blocked =
                [Trouble::Alert, Trouble::Silence].into_iter().any(|it| store.has_had(it, INTERVAL + SLACK));
            require(!is_blocked || !attempt.must(|plan| !plan["blockers"].is_null()), || {
                "Guards: it went on in an incident".into()
            })?;
            require(!store.has_had(Trouble::Freeze, SLACK), || "Guards: it went on in a freeze".into())?;
        }
        let is_new = image(&spec["template"]) != image(&spec["stableTemplate"]);
        if starts && is_new && attempt.must(|plan| !plan["gates"]["confirmRollout"]["after"].is_null()) {
            let has_soaked = store.weather.staged_at(&spec["template"]).is_some_and(|at| at + SOAK <= store.tick);
            require(has_soaked, || "Guards: it started before it had soaked in staging".into())?;
        }
        if old["bake"].is_null() && !new["bake"].is_null() {
            attempt.baking_since = Some(store.tick);
        }
        let succeeds = new["outcome"]["phase"] == "Succeeded" && old["outcome"].is_null();
        if !succeeds || !attempt.must(|plan| !plan["bake"].is_null()) {
            return Ok(());
        }
        let since =
            attempt.baking_since.filter(|since| since + BAKE <= store.tick).ok_or("Guards: its bake was cut short")?;
        let last =
            self.measured.iter().rfind(|it| it.attempt == attempt.uid && it.judge == Judge::Probe && it.has_passed);
        let is_judged = last.is_some_and(|it| it.began >= since && store.tick - it.ended <= 2 * INTERVAL);
        require(is_judged || !attempt.must(|plan| Judge::Probe.is_in(plan)), || {
            "Guards: its bake ended with no recent pass".into()
        })
    }
}
