//! Admission: a request and the answers to its questions go in, and a changed object or a denial comes out.
//!
//! Every handler first takes Rollgate's effects off the incoming object, then applies those of the marks
//! that it trusts. So a handler gives the same result however often it is invoked.
//!
//! Handlers work on raw JSON, so that they lose no unknown field. Most of a review's time goes into parsing the two objects.

mod budget;
mod config;
mod exemption;
mod folding;
mod kinds;
mod limits;
mod namespace;
mod ownership;
mod plan;
mod pod;
mod release;
mod replica_set;
mod revision;
mod route;
mod service;
pub mod wire;
mod workload;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

use crate::model::{
    decision::{Refusal, User},
    handle::Handle,
    json::{Json, one_line},
    kind::Kind,
    marks,
    selector::Selector,
    workload_kind::WorkloadKind,
};

pub(crate) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// A handler, and the last part of its URL path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    Workload,
    WorkloadInGatedNamespace,
    WorkloadStatus,
    /// A kind that Rollgate does not gate.
    Ungated,
    Pod,
    ReplicaSet,
    /// A Service or a PodDisruptionBudget, which both select pods.
    Service,
    Route,
    Revision,
    Plan,
    Namespace,
}

impl Hook {
    pub const ALL: [(Self, &'static str); 11] = [
        (Self::Workload, "workload"),
        (Self::Ungated, "ungated"),
        (Self::Pod, "pod"),
        (Self::WorkloadInGatedNamespace, "workload-in-gated-namespace"),
        (Self::WorkloadStatus, "workload-status"),
        (Self::ReplicaSet, "replicaset"),
        (Self::Service, "service"),
        (Self::Route, "route"),
        (Self::Revision, "revision"),
        (Self::Plan, "plan"),
        (Self::Namespace, "namespace"),
    ];

    /// Whether a request that needs a look-up may reach this hook through an entry that the API server skips in an outage.
    pub(crate) fn may_fail_open(self) -> bool {
        !matches!(self, Self::Workload | Self::WorkloadInGatedNamespace | Self::Revision | Self::Namespace)
    }
}

/// A create or an update.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub hook: Hook,
    pub namespace: &'a str,
    pub object: &'a Value,
    /// Null for a create.
    pub old: &'a Value,
    pub user: &'a User,
    /// The caller is Rollgate, so the marks on `object` can be trusted.
    pub own: bool,
    pub now: Timestamp,
}

/// Something that only the API server knows.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Question {
    /// Whether the caller has this verb on the namespace's revisions, or on the named one. The answer is a boolean.
    May { verb: &'static str, revision: Option<String> },
    /// An object of the request's namespace. The answer is null if there is none.
    Read { kind: Kind, name: String },
    /// The list of the namespace's objects with these labels.
    List { kind: Kind, labels: Selector },
    /// The resourceVersion of a list of that one object, or null if it cannot be read.
    Version { kind: Kind, name: String },
    /// The names of the kinds of route that the installer has declared.
    CustomRouters,
}

pub type Answers = BTreeMap<Question, Value>;

#[derive(Clone, Debug, PartialEq)]
pub struct Admitted {
    pub object: Value,
    pub warnings: Vec<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Halt {
    Deny(Refusal),
    /// Review again with the answer.
    Ask(Question),
}

impl From<Refusal> for Halt {
    fn from(refusal: Refusal) -> Self {
        Self::Deny(refusal)
    }
}

pub fn review(request: Request<'_>, answers: &Answers) -> Result<Admitted, Halt> {
    let mut case = Case { request, answers, object: request.object.clone(), warnings: Vec::new() };
    match request.hook {
        Hook::Workload | Hook::WorkloadInGatedNamespace => {
            workload::review(&mut case).map(|()| release::note_replaced(&mut case))
        }
        Hook::WorkloadStatus => workload::review_status(&mut case),
        Hook::Ungated => warn_of_no_gate(&mut case),
        Hook::Pod => pod::review(&mut case),
        Hook::ReplicaSet => replica_set::review(&mut case),
        Hook::Service if request.object["kind"] == Kind::PodDisruptionBudget.name() => budget::review(&mut case),
        Hook::Service => service::review(&mut case),
        Hook::Route => route::review(&mut case),
        Hook::Revision => revision::review(&mut case),
        Hook::Namespace => namespace::review(&mut case),
        Hook::Plan => plan::review(&mut case),
    }?;
    Ok(Admitted { object: case.object, warnings: case.warnings })
}

fn warn_of_no_gate(case: &mut Case<'_>) -> Result<(), Halt> {
    let kind = one_line(case.object["kind"].text(), 40);
    let gated = WorkloadKind::listed("and", |row| format!("{}s", row.kind.name()));
    let warning = format!("Rollgate gates only {gated}, so the label {} does nothing on a {kind}", marks::PLAN);
    case.warnings.extend(case.object.label(marks::PLAN).map(|_| warning));
    Ok(())
}

/// A review in progress.
struct Case<'a> {
    request: Request<'a>,
    answers: &'a Answers,
    object: Value,
    warnings: Vec<String>,
}

impl<'a> Case<'a> {
    fn answer(&self, question: Question) -> Result<&'a Value, Halt> {
        self.answers.get(&question).ok_or(Halt::Ask(question))
    }

    fn may(&self, verb: &'static str, revision: Option<&str>) -> Result<bool, Halt> {
        Ok(*self.answer(Question::May { verb, revision: revision.map(str::to_owned) })? == true)
    }

    fn require(&self, verb: &'static str, revision: Option<&str>, deed: &str) -> Result<(), Halt> {
        if self.may(verb, revision)? {
            return Ok(());
        }
        Err(Refusal::lacks(self.request.user, verb, self.request.namespace, deed).into())
    }

    fn name(&self) -> &'a str {
        self.request.object["metadata"]["name"].text()
    }

    /// Only Rollgate can add, change or drop a mark.
    fn keep_trusted_marks(&mut self) {
        if !self.request.own {
            marks::copy(self.request.old, &mut self.object);
        }
        ownership::disown_marks(&mut self.object);
    }

    /// The command that shows a workload's rollout.
    fn status_command(&self, workload: &Handle) -> String {
        format!("rollgate status {} -n {}", workload.spelled(), self.request.namespace)
    }
}

#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;
