//! What a change of a workload would meet, found by the code that a revision runs, and with no write.

use jiff::Timestamp;

use super::{
    evidence::checks,
    lifecycle::{preparing, replan},
    pass::{Flow, Known, Next, Observed, Pass, Stop},
    pods::{self, Settling},
    record::{Run, journal},
};
use crate::effects::Query;
use crate::model::revision::RevisionSpec;
use crate::model::status::PlanCopy;
use crate::model::{Hold, Note, Phase, Reason, Revision, RevisionStatus, analysis::Check, marks::PLAN, one_line};
use crate::workloads::Workload;

/// Each is what was found, or the obstacle with its remedy.
#[derive(Debug)]
pub struct Diagnosis {
    pub plan: Result<String, String>,
    /// `None` if there is no plan, if it has no steps, or if a revision has started.
    pub traffic: Option<Result<String, String>>,
    pub(crate) outlook: Outlook,
}

#[derive(Debug, Default)]
pub(crate) struct Outlook {
    pub is_gated: bool,
    /// The plan as the revision would follow it. `None` once one has started.
    pub fitted: Option<PlanCopy>,
    /// What would be skipped or done in another way.
    pub changes: Vec<String>,
    /// Those that would run, with their templates filled in.
    pub checks: Vec<Check>,
    /// What else it would wait for, until someone mends that.
    pub obstacles: Vec<String>,
    pub warnings: Vec<String>,
    /// Protection that the plan asks for, and the workload would not get.
    pub unprotected: Vec<String>,
    /// The Service that it would create for the canary.
    pub canary_service: Option<String>,
    /// The most pods that would run in addition to the workload's own.
    pub extra_pods: u32,
}

/// An error has the queries to answer before it is asked again.
pub fn diagnose(seen: &Observed, now: Timestamp) -> Result<Diagnosis, Vec<Query>> {
    let mut seen = seen.clone();
    let is_idle = seen.active_revision().is_none_or(|revision| revision.status.phase == Phase::Pending);
    seen.pretend_held();
    loop {
        let known = Known::read(&seen, pods::of(&seen.handle), now);
        match known.and_then(|known| examine(&mut Pass::new(&known, now), is_idle)) {
            Ok(diagnosis) => return Ok(diagnosis),
            Err(Stop::Ask(Next::Read(queries))) => return Err(queries),
            // Admission takes a split only from the server, so a dry run from here would show nothing.
            Err(Stop::Ask(Next::Try(write))) => seen.trials.push((*write, None)),
            Err(Stop::Unreadable(refusal)) => return Ok(only_plan(Err(refusal), true)),
            Err(_) => return Ok(only_plan(Err("the workload is gone".into()), true)),
        }
    }
}

fn only_plan(plan: Result<String, String>, is_gated: bool) -> Diagnosis {
    Diagnosis { plan, traffic: None, outlook: Outlook { is_gated, ..Outlook::default() } }
}

fn title(copy: &PlanCopy) -> String {
    format!("{} {}: {}", copy.kind, copy.name, copy.spec.outline())
}

fn examine(pass: &mut Pass<'_>, is_idle: bool) -> Flow<Diagnosis> {
    let seen = pass.seen;
    let (workload, hold) = seen.held().ok_or(Stop::Wait)?;
    if seen.plan_name()?.is_none() {
        let (handle, namespace) = (seen.handle.spelled(), &seen.namespace);
        let remedy = format!("nothing gates it; run: kubectl label {handle} {PLAN}=NAME -n {namespace}");
        return Ok(only_plan(Err(remedy), false));
    }
    match pass.find_plan()? {
        Ok(_) if is_idle => {}
        found => {
            let fitted =
                |copy: PlanCopy| title(&PlanCopy { spec: copy.spec.fitted(false, workload.recreates), ..copy });
            return Ok(only_plan(found.map(fitted), true));
        }
    }
    let spec = RevisionSpec { template: workload.template.clone(), ..RevisionSpec::default() };
    let revision = Revision { meta: Default::default(), spec, status: RevisionStatus::default() };
    journal::without_storing(&mut Pass::new(seen, pass.now), &revision, |run| rehearse(run, workload, hold))
}

fn rehearse(run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold) -> Flow<Diagnosis> {
    replan::refresh(run, workload)?;
    let (has_steps, settling) = (!run.plan.steps.is_empty(), settling(run, workload, hold)?);
    let stop = match preparing::survey(run, workload, hold, settling, |_| Ok(())) {
        Err(stop @ (Stop::Ask(_) | Stop::Unreadable(_))) => return Err(stop),
        Err(Stop::End(_, message)) => Some(message),
        flow => flow.err().map(|_| run.status.message.clone()),
    };
    let said = |wanted: &[Note]| -> Vec<String> {
        let notes = run.notes().iter().filter(|note| wanted.iter().any(|it| it.name() == note.reason));
        notes.map(|note| note.message.clone()).collect()
    };
    let found = said(&[Note::TrafficFound, Note::NoCanary]).pop().filter(|_| has_steps);
    let mut outlook = Outlook {
        is_gated: true,
        fitted: run.status.plan.clone(),
        warnings: said(&[Note::AlsoSplit]),
        changes: said(&[Note::Skipped, Note::NoRoom]),
        unprotected: run.status.warnings.clone(),
        obstacles: obstacles(run, workload, hold)?,
        canary_service: run.status.traffic.as_ref().and_then(|traffic| traffic.canary_service.clone()),
        extra_pods: extra_pods(run, workload),
        ..Outlook::default()
    };
    for check in run.plan.checks().to_vec() {
        match checks::prepare(run, &check)? {
            Ok(filled) => outlook.checks.push(filled),
            Err(fault) if check.decides() => outlook.obstacles.push(fault),
            Err(fault) => outlook.warnings.push(fault),
        }
    }
    let leaks = run.status.traffic.iter().filter(|_| run.is_separated()).flat_map(|traffic| &traffic.other_services);
    let leaks = leaks.filter(|name| run.seen.readable_service(name).is_none_or(|it| !run.seen.is_governing(it)));
    outlook
        .warnings
        .extend(leaks.map(|name| format!("Service {name} would send the canary requests whatever its weight")));
    let freezes = run.plan.freezes.iter().filter(|freeze| freeze.covers(run.pass.now));
    outlook.warnings.extend(freezes.map(|it| format!("a freeze is in force: {}", one_line(&it.reason, 300))));
    let trouble = run.seen.stable().map_or(Ok(None), |set| run.pass.trouble(set))?;
    outlook.warnings.extend(trouble.map(|it| format!("stable is short of pods: {}", it.message)));
    let plan = run.status.plan.as_ref().map(title).ok_or_else(|| "it cannot be read".to_owned());
    Ok(Diagnosis { plan, traffic: stop.map(Err).or(found.map(Ok)), outlook })
}

/// The worker would first make the write that `settle` asks for, so the sets must tell whether a roll is under way.
fn settling(run: &mut Run<'_, '_>, workload: &Workload, hold: &Hold) -> Flow<Settling> {
    match pods::of(&workload.handle).settle(run.pass, workload, hold) {
        Err(Stop::Write(_)) if run.seen.owned().any(|set| set.hash != hold.stable && set.pods > 0) => {
            Ok(Settling::Rolling)
        }
        Err(Stop::Write(_)) => Ok(Settling::Done),
        settled => settled,
    }
}

/// What the steps and the promotion wait for, once the start has been made.
fn obstacles(run: &Run<'_, '_>, workload: &Workload, hold: &Hold) -> Flow<Vec<String>> {
    let pods = pods::of(&workload.handle);
    let is_judged = run.plan.checks().iter().any(Check::decides);
    let needs_pods = is_judged || (!run.seen.layout.has_room() && !run.plan.steps.is_empty());
    let found = [
        hold.owner_paused.then(|| "The rollout would wait, because it is paused; run `kubectl rollout resume`".into()),
        (needs_pods && workload.replicas == 0)
            .then(|| format!("The rollout would wait for a pod to judge, because {}", pods.why_empty())),
        pods.foresee(run, workload)?,
    ];
    Ok(found.into_iter().flatten().collect())
}

fn extra_pods(run: &Run<'_, '_>, workload: &Workload) -> u32 {
    let at = |step| run.plan.size_at(step, workload.replicas) * (1 + u32::from(run.plan.has_baseline_at(step)));
    let surges = run.seen.layout.has_room() && !run.plan.replaces();
    (1..=run.plan.last_step()).filter(|_| surges).map(at).max().unwrap_or(0)
}
