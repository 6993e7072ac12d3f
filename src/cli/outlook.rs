//! What a change of one workload would meet, as findings of `rollgate doctor`.

use std::{cell::RefCell, collections::BTreeMap};

use jiff::Timestamp;
use serde_json::Value;

use super::{
    Session, calls,
    findings::{Findings, Health},
    installation::Choices,
    quota,
    target::{Snapshot, Target},
};
use crate::{
    cluster,
    driver::{self, Answer, Reader},
    effects::Query,
    engine::{Observed, diagnosis::Diagnosis},
    model::{handle::Handle, json::Json, kind::Kind, marks::PLAN},
    worker::drive::{Halt, into_items},
};

/// Where the label would go, and the plan that it would name.
#[derive(Clone, Copy)]
pub(super) enum Pretence<'a> {
    OnWorkload(Option<&'a str>),
    OnNamespace(Option<&'a str>),
}

/// Examines the workloads of one namespace.
pub(super) struct Examiner<'a> {
    session: &'a Session,
    choices: &'a Choices,
    pretence: Pretence<'a>,
    /// What is the same for all of them.
    known: RefCell<BTreeMap<Query, Vec<Value>>>,
}

impl<'a> Examiner<'a> {
    pub fn new(session: &'a Session, choices: &'a Choices, pretence: Pretence<'a>) -> Self {
        Self { session, choices, pretence, known: RefCell::default() }
    }

    pub async fn examine(&self, handle: &Handle) -> Findings {
        let (session, mut findings) = (self.session, Findings::default());
        let mut seen = Observed::new(&session.namespace, handle.clone());
        seen.custom_routers.clone_from(&self.choices.routers);
        let may_copy = self.choices.scopes.as_ref().is_none_or(|it| it.config_maps.covers(&session.namespace));
        seen.copyable.extend(may_copy.then_some(Kind::ConfigMap));
        let snapshot = Target(handle.clone()).find(session).await.ok().flatten();
        match driver::examine(seen, &mut &*self).await {
            Ok(diagnosis) => self.report(diagnosis, snapshot.as_ref(), &mut findings).await,
            Err(Halt::Cluster(error)) => findings.add("plan and traffic", Err(error)),
            Err(halt) => findings.push("plan and traffic", Health::Failed, &halt.to_string()),
        }
        snapshot.iter().for_each(|snapshot| report_revision(snapshot, &mut findings));
        findings
    }

    async fn report(&self, diagnosis: Diagnosis, snapshot: Option<&Snapshot>, findings: &mut Findings) {
        let Diagnosis { plan, traffic, outlook } = diagnosis;
        match (plan, self.pretence) {
            (Err(_), Pretence::OnNamespace(_)) if !outlook.is_gated => {
                findings.push("plan", Health::Warning, "nothing gates it; add --plan NAME to see what a plan would do")
            }
            (plan, _) => findings.add("plan", Ok(plan)),
        }
        traffic.into_iter().for_each(|traffic| findings.add("traffic", Ok(traffic)));
        outlook.changes.iter().for_each(|change| findings.push("fit", Health::Ok, change));
        calls::check(self.session, self.choices, &outlook, findings).await;
        outlook.obstacles.iter().for_each(|obstacle| findings.push("obstacle", Health::Failed, obstacle));
        outlook.warnings.iter().for_each(|warning| findings.push("outlook", Health::Warning, warning));
        // For one workload that is gated already, the plan's own findings have these.
        if !matches!(self.pretence, Pretence::OnWorkload(None)) {
            outlook.unprotected.iter().for_each(|gap| findings.push("protection", Health::Warning, gap));
        }
        if let Some(snapshot) = snapshot {
            let shortfall = quota::shortfall(self.session, &snapshot.workload, &outlook).await;
            shortfall.transpose().into_iter().for_each(|found| findings.add("quota", found.map(Err)));
        }
    }

    async fn list(&self, query: &Query) -> cluster::Result<Vec<Value>> {
        if let Some(known) = self.known.borrow().get(query) {
            return Ok(known.clone());
        }
        let mut found = into_items(self.session.cluster.query(&self.session.namespace, query).await?);
        let pretended = match self.pretence {
            Pretence::OnWorkload(plan) => plan.filter(|_| query.kind.is_workload()),
            Pretence::OnNamespace(plan) => plan.filter(|_| query.kind == Kind::Namespace),
        };
        found.iter_mut().filter(|_| pretended.is_some()).for_each(|object| object.set_label(PLAN, pretended));
        if query.labels == Default::default() && !query.kind.is_workload() {
            self.known.borrow_mut().insert(query.clone(), found.clone());
        }
        Ok(found)
    }
}

/// Reads with the caller's rights, which say nothing about the server's. So a refusal ends the diagnosis.
impl Reader for &Examiner<'_> {
    type Object = Value;
    type Error = Halt;

    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    async fn read(&mut self, _: &Observed, queries: &[Query]) -> Result<Vec<Answer<Vec<Value>>>, Halt> {
        let mut answers = Vec::new();
        for query in queries {
            // Leftover splits do not bear on a diagnosis.
            let is_optional = query.kind.is_route() && !query.labels.match_labels.is_empty();
            answers.push(match self.list(query).await {
                Err(error) if error.code().is_some() && is_optional => Err(error.to_string()),
                found => Ok(found?),
            });
        }
        Ok(answers)
    }
}

fn report_revision(snapshot: &Snapshot, findings: &mut Findings) {
    if let Some(cause) = snapshot.unrecorded() {
        findings.add("revision", Ok(Err(cause.to_owned())));
    } else if let Some(stopped) = snapshot.latest().filter(|it| it.status.is_stopped()) {
        findings.add("revision", Ok(Err(stopped.status.message.clone())));
    } else if let Some(rejection) = snapshot.workload.hold.as_ref().and_then(|hold| hold.rejected.as_ref()) {
        let message =
            format!("revision {} failed, and its template is held; apply a fix, retry or undo", rejection.revision);
        findings.add("revision", Ok(Err(message)));
    } else if let Some(status) = snapshot.latest().filter(|it| !it.is_finished()).map(|it| &it.status) {
        let (is_stuck, message) = (
            status.holds("Stalled") || status.message.starts_with("Cannot "),
            format!("{}: {}", status.phase, status.message),
        );
        let is_idle = [" waits, because ", " has no evidence: "].iter().any(|words| message.contains(words));
        findings.add("revision", Ok(if is_stuck || is_idle { Err(message) } else { Ok(message) }));
    }
}
