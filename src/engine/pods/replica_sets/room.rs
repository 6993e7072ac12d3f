//! Pods that cannot run beside one another, because each takes a port of its node or a volume.

use crate::engine::pass::Flow;
use crate::engine::record::Run;
use crate::model::{Note, plan::Capacity};
use crate::workloads::{Workload, needs};

/// Whether its owner allows no extra pod, for a reason that holds for a canary too.
pub(super) fn is_confined(workload: &Workload) -> bool {
    let is_exclusive = needs::takes_node(&workload.template) || needs::takes_volume(&workload.template);
    is_exclusive && workload.max_surge == 0 && workload.replicas > 0 && !workload.recreates
}

/// Fits the plan to such a workload, before its first step.
pub(super) fn fit(run: &mut Run<'_, '_>, workload: &Workload) {
    const CAUSE: &str = "maxSurge is 0 and each pod takes a node or a volume for itself";
    match () {
        () if !is_confined(workload) || run.plan.steps.is_empty() => {}
        () if workload.replicas == 1 => run.drop_steps(CAUSE),
        () => replace_stable(run, CAUSE),
    }
}

/// With a surge, only the scheduler knows how many nodes are free.
pub(super) fn make(run: &mut Run<'_, '_>, workload: &Workload) -> Flow {
    let may_lack_nodes = !run.plan.replaces() && workload.replicas > 1 && needs::takes_node(&workload.template);
    let Some(canary) = run.canary().filter(|set| may_lack_nodes && set.available < set.size) else { return Ok(()) };
    if run.pass.pods_of(canary)?.iter().any(|pod| pod.is_unschedulable) {
        replace_stable(run, "each pod takes a node for itself and there are too few");
    }
    Ok(())
}

fn replace_stable(run: &mut Run<'_, '_>, cause: &str) {
    let plan = &run.plan;
    let switches = plan.switches() && !run.lacks_routes();
    if plan.replaces() || switches || plan.sticky().is_some() || plan.steps.iter().any(|step| step.baseline) {
        return;
    }
    run.amend_plan(|plan| plan.capacity = Some(Capacity::Replace));
    run.note(
        Note::NoRoom,
        format!("The canary takes the place of stable pods, as with capacity Replace, because {cause}"),
    );
}
