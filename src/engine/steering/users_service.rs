//! Which of the user's Services fronts the workload, and whether it fits both templates.

use super::services;
use crate::engine::pass::Flow;
use crate::engine::record::Run;
use crate::model::{Cause, Hold, Span, marks, surface::Surface};
use crate::traffic::service::Service;
use crate::workloads::{ReplicaSet, workload::pod_labels};

/// A Service can come after its workload in one apply.
const REST_OF_APPLY: Span = Span::seconds(5);
const GOVERNS: &str = "is the one by which the StatefulSet's pods find each other";

/// The plan's Service, or the workload's namesake, or the only one that selects its pods. In the last case, also returns all that do.
pub(super) fn name(run: &mut Run<'_, '_>) -> Flow<(String, Vec<String>)> {
    let named = run.plan.service().unwrap_or(&run.seen.handle.name).to_owned();
    let namesake = run.pass.services()?.get(&named);
    let sides = [Some(&run.revision.spec.template), run.seen.stable_template()];
    // One that selects neither side only happens to have the name.
    let is_own = |service: &Service| {
        run.seen.bridged_services().any(|it| it.meta.name == named)
            || sides.iter().flatten().any(|side| service.selects(&pod_labels(side)))
    };
    if run.plan.service().is_some() || namesake.is_some_and(|it| is_own(it) && !run.seen.is_governing(it)) {
        return Ok((named, Vec::new()));
    }
    let found = fronting(run)?;
    Ok((if let [only] = &found[..] { only.clone() } else { named }, found))
}

/// The names of the Services that could be the workload's own.
pub(super) fn fronting(run: &mut Run<'_, '_>) -> Flow<Vec<String>> {
    let services = run.pass.services()?.values().filter(|it| it.canary_of.is_none() && !it.is_left_open);
    Ok(services
        .filter(|it| fronts(run, it) && !run.seen.is_governing(it))
        .map(|service| service.meta.name.clone())
        .collect())
}

/// A worker that only shares the labels of an application is not behind its Service. One that has lost the port is.
pub(super) fn fronts(run: &Run<'_, '_>, service: &Service) -> bool {
    let (new, stable) = (Surface::of(&run.revision.spec.template), run.seen.stable_template().map(Surface::of));
    service.selects(&new.labels) && stable.iter().chain([&new]).any(|side| service.reaches(side))
}

/// Writes a Service that was found by its selector into the revision's plan, so that checks and hooks name it too.
pub(crate) fn adopt(run: &mut Run<'_, '_>) -> Flow {
    let (name, selecting) = name(run)?;
    if selecting.len() == 1 {
        choose(run, name);
    }
    Ok(())
}

pub(super) fn choose(run: &mut Run<'_, '_>, service: String) {
    run.amend_plan(|plan| plan.traffic.get_or_insert_default().service = Some(service));
}

/// Why a Service besides the plan's cannot keep to the stable pods.
pub(super) fn why_open(run: &mut Run<'_, '_>, service: &Service, stable: Option<&ReplicaSet>) -> Flow<Option<String>> {
    Ok(match () {
        () if run.seen.is_governing(service) => Some(GOVERNS.into()),
        () if service.is_left_open => Some(format!("has the annotation {}: false", marks::KEEP_TO_STABLE)),
        () if service.bridge.is_none() && stable.is_some_and(|set| !service.reaches(&Surface::of(&set.template))) => {
            Some("reaches no stable pod".into())
        }
        () => services::foreign_pod(run.pass, service)?
            .map(|pod| format!("also selects pod {}, of another workload", pod.meta.name)),
    })
}

/// An error completes a sentence that starts with the Service.
pub(super) fn check_usable(
    run: &mut Run<'_, '_>,
    name: &str,
    new: &Surface,
    stable: Option<&ReplicaSet>,
) -> Flow<Result<(), String>> {
    let Some(service) = run.pass.services()?.get(name) else {
        return Ok(Err("does not exist; create it, or set traffic.service in the plan".into()));
    };
    let selects_stable =
        service.bridge.is_some() || stable.is_none_or(|set| service.selects(&pod_labels(&set.template)));
    Ok(Err(match () {
        () if !service.selects(&new.labels) || !selects_stable => {
            "must select both the stable and the new pods; select only labels that they share".into()
        }
        () if run.seen.is_governing(service) && run.steers() => {
            format!(
                "{GOVERNS}, and so must keep all of them; give requests a second Service, and point any route at that"
            )
        }
        () if !service.is_free_for(&run.seen.handle) => {
            "already selects only the pods of one template; give this workload a Service of its own".into()
        }
        () if service.bridge.is_some() && run.plan.splits_by_subset() => {
            "cannot serve both versions, so the canary cannot be a subset of it; set splitBy: Host in the plan".into()
        }
        () => match services::foreign_pod(run.pass, service)? {
            None => return Ok(Ok(())),
            Some(pod) if run.lacks_routes() => {
                format!(
                    "also selects pod {}, of another workload, and so cannot keep to stable; narrow its selector",
                    pod.meta.name
                )
            }
            Some(pod) => format!(
                "also selects pod {}, of another workload; narrow its selector, or remove traffic.routes from the plan to split by pod count",
                pod.meta.name
            ),
        },
    }))
}

/// Stops a template whose pods would be ready, and get no request from the Service that stable gets them from.
pub(crate) fn require_reachable(run: &mut Run<'_, '_>, hold: &Hold) -> Flow {
    let new = Surface::of(&run.revision.spec.template);
    let Some(old) = run.seen.stable().map(|set| Surface::of(&set.template)).filter(|old| *old != new) else {
        return Ok(());
    };
    let (name, _) = self::name(run)?;
    let Some(service) = run.pass.service(&name)? else { return Ok(()) };
    if let Some(port) = service.lost_port(&old, &new).filter(|_| service.selects(&new.labels)) {
        let fault = format!("Service {name} targets the port named {port}, which the new template lacks");
        if !run.pass.is_due(REST_OF_APPLY.after(hold.requested_at)) {
            return run.rest(format!("{fault}; waiting a moment for the rest of the apply"));
        }
        let remedy = "give the port that name again, or change the Service's targetPort and retry";
        return run.end(Cause::PortMissing, format!("{fault}; {remedy}"));
    }
    let is_stables = (service.bridge.is_some() || service.selects(&old.labels)) && !run.seen.is_governing(service);
    match service.mismatch(&old, &new).filter(|_| is_stables) {
        None => Ok(()),
        Some(cause) => run.wait_for(0, format!(
            "Cannot start: Service {name} would not reach the new pods, because {cause}; change the Service to match, and Rollgate keeps it on the stable pods until the promotion"
        )),
    }
}
