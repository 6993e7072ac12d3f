//! A good result expires two intervals after its measurement has ended, so nothing is promoted on old evidence.

use super::{
    calls,
    results::{current, of_step, scope, was_watched},
    work::fill,
};
use crate::engine::record::Run;
use crate::model::{HookType, Span, analysis::Check};

struct Evidence {
    title: String,
    is_fresh: bool,
    /// It is a Job or a hook, which can take many intervals, and this worker has been repeating it since it passed.
    is_being_repeated: bool,
}

/// Says which of the step's results has expired, and so must be measured again before the revision goes on.
pub(crate) fn lapse(run: &Run<'_, '_>, step: u32) -> Option<String> {
    let is_fresh = |ended, interval: Span| interval.after(interval.after(ended)) >= run.pass.now;
    let of_check = |check: Check| {
        let ended = current(run, &check, step)?.measured_at;
        Some(Evidence {
            title: format!("check {}", check.name),
            is_fresh: is_fresh(ended, run.plan.interval(&check)),
            is_being_repeated: check.job.is_some() && was_watched(run, &scope(run, &check, step), ended),
        })
    };
    let deciding = of_step(&run.plan, step).into_iter().filter(|check| check.decides());
    // A load test that calls back runs once in each step.
    let repeated = run.plan.hooks.iter().filter(|hook| hook.is(HookType::Rollout) && !hook.is_async);
    let of_hooks = repeated.filter_map(|hook| {
        let ended = calls::current(run, hook)?.answered_at;
        Some(Evidence {
            title: format!("hook {}", hook.name),
            is_fresh: is_fresh(ended, run.plan.hook_interval()),
            is_being_repeated: was_watched(run, &calls::scope(run, hook), ended),
        })
    });
    let all: Vec<Evidence> = deciding.filter_map(|check| of_check(fill(run, check).ok()?)).chain(of_hooks).collect();
    // Two slow ones might never be fresh at the same moment.
    let has_fresh_peer = all.iter().any(|it| it.is_fresh && it.is_being_repeated);
    let old = all.iter().find(|it| !(it.is_fresh || (it.is_being_repeated && has_fresh_peer)))?;
    Some(format!("Waiting for {} to pass again, because its last result is more than two intervals old", old.title))
}
