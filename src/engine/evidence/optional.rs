//! Checks that cannot apply to a workload. That is judged from its templates, Services and routes, and never from a measurement.

use super::results::TRIAL;
use crate::engine::pass::Flow;
use crate::engine::record::Run;
use crate::model::{Selector, analysis::Check, status::Skipped, surface::Surface, template};

/// Takes the optional checks that apply neither to stable nor to the canary out of the revision's plan.
pub(crate) fn skip_inapplicable(run: &mut Run<'_, '_>) -> Flow {
    let checks = run.plan.checks().to_vec();
    let is_back = |it: &Skipped| it.kind == Skipped::CHECK && checks.iter().any(|check| check.name == it.name);
    run.status.edit().skipped.retain(|it| !is_back(it));
    for check in checks.iter().filter(|check| check.optional) {
        // Otherwise deleting a Service could get rid of a check that is failing.
        let has_run = run.status.checks.iter().any(|it| it.name == check.name && it.step != TRIAL);
        if let Some(cause) = misfit(run, check)?.filter(|_| !has_run) {
            run.amend_plan(|plan| plan.analysis.iter_mut().for_each(|it| it.checks.retain(|it| it.name != check.name)));
            run.skip(Skipped::CHECK, check.name.clone(), cause.to_owned());
        }
    }
    Ok(())
}

fn misfit(run: &mut Run<'_, '_>, check: &Check) -> Flow<Option<&'static str>> {
    let mut sides = vec![Surface::of(&run.revision.spec.template)];
    sides.extend(run.seen.stable_template().map(Surface::of));
    let mut services = run.pass.services()?.values().filter(|service| service.canary_of.is_none());
    let has_service =
        run.seen.bridged_services().next().is_some() || services.any(|it| sides.iter().any(|side| it.reaches(side)));
    let has_port = has_service || sides.iter().any(Surface::has_ports);
    let is_through_gateway = check.probe.as_ref().is_some_and(|probe| probe.gateway.is_some());
    let judges_requests = check.probe.is_some() || check.prometheus.as_ref().is_some_and(|it| it.builtin.is_some());
    let names = |facts: &[&str]| facts.iter().any(|fact| template::names(check, fact));
    let has_canary_service = run.steers() || run.plan.steps.is_empty();
    Ok(match () {
        () if judges_requests && !has_port => Some("the pods have no port"),
        () if lacks_route(run, check) || (is_through_gateway && run.lacks_routes()) => Some("it needs a route"),
        () if !has_service && names(&["service", "canary.service", "baseline.service", "side.service"]) => {
            Some("it names a Service, and none reaches the pods")
        }
        () if !has_canary_service && names(&["canary.service", "side.service"]) => {
            Some("it names the canary's Service, and with traffic split by pod count there is none")
        }
        () => None,
    })
}

fn lacks_route(run: &Run<'_, '_>, check: &Check) -> bool {
    let exporter = check.prometheus.as_ref().and_then(|source| source.from).filter(|it| it.needs_route());
    let has_skipped = run.status.skipped.iter().any(|it| it.kind == Skipped::ROUTE);
    has_skipped && exporter.is_some_and(|it| !run.plan.routes().iter().any(|route| it.sees(&route.kind)))
}

/// Why a check that is not skipped could never pass. Starting a canary would then only expose it until the deadline.
pub(super) fn obstacle(run: &mut Run<'_, '_>, check: &Check) -> Flow<Option<String>> {
    if lacks_route(run, check) {
        return Ok(Some("it needs a route; add one, or set optional on the check".into()));
    }
    let new = Surface::of(&run.revision.spec.template);
    if new.has_ports() || check.probe.as_ref().is_none_or(|probe| probe.port.is_some() || probe.gateway.is_some()) {
        return Ok(None);
    }
    let (seen, name) = (run.seen, run.plan.service().unwrap_or(&run.seen.handle.name));
    if run.pass.service(name)?.is_some_and(|service| service.first_target(&new, "").is_some()) {
        return Ok(None);
    }
    // Another webhook may add a port, which only the pods show.
    let pods = run.pass.pods(&seen.workload().map_or_else(Selector::default, |it| it.selector.clone()))?;
    let is_added = seen.stable_template().is_some_and(|it| !Surface::of(it).has_ports())
        && pods.iter().any(|pod| pod.surface.has_ports());
    Ok((!is_added).then(|| "the pods declare no port; set probe.port, or set optional on the check".into()))
}
