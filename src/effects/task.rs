//! Slow work that the engine asks for, and what comes back.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use crate::{
    logs::Finding,
    model::{
        alert::{Alert, Message},
        analysis::{Check, SecretRef},
        blocker::{Alerts, Series},
        compare::Tally,
        hook::Hook,
        logs::{KnownErrors, Logs},
        precedent::Precedent,
        selector::Selector,
        source::{Probe, Prometheus},
        span::Span,
    },
};

/// One measurement or call. The worker runs it for as long as the engine keeps asking for an equal one.
#[derive(Clone, Debug, PartialEq)]
pub struct Task {
    /// Tells the revision, step and definition that it is for from all others.
    pub scope: String,
    /// The end of the last measurement, which makes this one another task.
    pub after: Option<Timestamp>,
    pub is_of_cluster_plan: bool,
    pub work: Work,
}

impl Task {
    /// A call that is under way is not made again just because the phase in its payload has moved on.
    pub fn is_same_as(&self, other: &Self) -> bool {
        (&self.scope, self.after) == (&other.scope, other.after)
            && (matches!(self.work, Work::Call { .. }) || self.work == other.work)
    }
}

/// Templates are filled in.
#[derive(Clone, Debug, PartialEq)]
pub enum Work {
    Probe(Box<Probing>),
    /// A check that gives one number, and its interval.
    Query(Box<Check>, Span),
    /// Both sides' requests since a moment.
    Count(Box<Prometheus>, Timestamp),
    Job(JobRun),
    /// With a token, the hook is to call back.
    Call {
        hook: Hook,
        payload: Value,
        token: Option<String>,
    },
    Alert(Alert, Box<Message>),
    Logs(Box<LogReview>),
    Poll(Box<Poll>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct LogReview {
    pub rule: Logs,
    pub interval: Span,
    /// The pods to judge. The trial before the canary has none.
    pub canary: Option<Selector>,
    /// With none, they are being replaced or are gone.
    pub stable: Option<Selector>,
    /// From an earlier measurement, for when stable has no pod to read.
    pub remembered: Option<KnownErrors>,
}

/// A question that many workloads have. Any answer that is younger than `interval` will do.
#[derive(Clone, Debug, PartialEq)]
pub struct Poll {
    pub subject: Subject,
    pub interval: Span,
    /// Whose precedents are wanted, as in `deploy/web`.
    pub workload: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Subject {
    Alerts(Alerts),
    Series(Series),
    /// The revisions of a namespace, in this cluster or behind another's HTTP API.
    Revisions {
        namespace: String,
        api: Option<(String, SecretRef)>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Polled {
    Quiet,
    /// What fires, in words.
    Firing(String),
    Precedents(Vec<Precedent>),
    /// Why there is no answer.
    Failed(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Probing {
    pub probe: Probe,
    pub interval: Span,
    /// The pod label that has the hashes.
    pub hash_label: &'static str,
    pub pod_hash: String,
    /// Changes when the canary is resized or loses a pod, since the probe must then find its pods again.
    pub pods: (u32, u32),
    pub baseline: Option<Baseline>,
    /// The Service whose first target is the default port.
    pub service: String,
}

/// The pods that a probe compares the canary with.
#[derive(Clone, Debug, PartialEq)]
pub struct Baseline {
    pub pod_hash: String,
    pub generation: u32,
    pub slower_than: Option<Span>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct JobRun {
    pub cron_job: String,
    /// With none, the CronJob is only inspected.
    pub name: Option<String>,
    /// The label that all Jobs of this check and revision have.
    pub series: String,
    pub owner: Value,
    pub environment: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Measurement {
    pub scope: String,
    pub ended: Timestamp,
    pub reading: Reading,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    /// A hook said yes, or an alert was taken.
    Agreed,
    Ran {
        has_succeeded: bool,
        message: String,
    },
    Counts {
        canary: Tally,
        stable: Tally,
    },
    Number(f64),
    Empty,
    Several(usize),
    Error(String),
    Requests {
        sent: u32,
        failed: u32,
        p99: Span,
        first_failure: String,
    },
    Logs(Arc<(Finding, KnownErrors)>),
    /// With the time of the answer, which others may have had first.
    Polled(Timestamp, Polled),
}
