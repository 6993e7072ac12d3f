//! Decides the next write for one workload. It has no memory, client or clock of its own.
//!
//! Each pass walks the wanted state from the top and stops at the first thing that is not so yet.
//! A transition is always committed to the revision's status before anything is done about it,
//! so a worker that dies after any write is followed correctly by the next.

mod alerts;
mod baseline;
mod between;
mod callbacks;
mod catch_up;
mod check_work;
mod checks;
mod companions;
mod config;
mod delays;
pub mod diagnosis;
mod ending;
mod finish;
mod gates;
mod hooks;
mod in_place;
mod interrupts;
mod node_choice;
mod nodes;
mod observed;
mod phase_label;
pub mod plan_status;
mod pod_labels;
mod preflight;
mod promote;
mod query;
mod replace;
mod replan;
mod report;
mod rescue;
mod run;
mod services;
mod settle;
mod splits;
mod steps;
mod targets;
mod task;
mod together;
mod verdict;
mod weights;
mod write;

use jiff::Timestamp;
pub use observed::{Observed, Turn};
pub use query::Query;
pub use task::{Baseline, JobRun, Measurement, Probing, Reading, Task, Work};
pub use write::{Change, Write};

use crate::{
    model::{hold::Hold, kind::Kind, marks, selector::Selector},
    workloads::workload::Workload,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    /// Answer these, and decide again.
    Read(Vec<Query>),
    /// Send this as a dry run, add the result to [`Observed::trials`], and decide again.
    Try(Box<Write>),
    /// Set [`Observed::turn`], and decide again.
    Turn,
    /// Write this, report the events if it succeeds, and decide again.
    Write(Box<Write>, Vec<Event>),
    /// Nothing to do until the time comes, a task ends, or a marked object or the answer to a query changes.
    Rest { until: Option<Timestamp>, watch: Vec<Query>, tasks: Vec<Task> },
}

/// A Kubernetes Event on the workload.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub warning: bool,
    pub reason: String,
    pub message: String,
    /// To the plan's event hooks.
    pub calls: Vec<Task>,
}

pub fn decide(seen: &Observed, now: Timestamp) -> Next {
    let seen = &*seen.with_pod_sets(now);
    let mut pass = Pass::new(seen, now);
    match pass.walk() {
        Err(Stop::Ask(question)) => question,
        Err(Stop::Write(write)) => Next::Write(write, pass.events),
        Ok(()) | Err(Stop::Wait) => Next::Rest { until: pass.until, watch: pass.watch, tasks: pass.tasks },
    }
}

/// Why a pass goes no further.
enum Stop {
    /// The pass begins again once this is answered.
    Ask(Next),
    Write(Box<Write>),
    Wait,
}

type Flow<T = ()> = Result<T, Stop>;

struct Pass<'a> {
    seen: &'a Observed,
    now: Timestamp,
    until: Option<Timestamp>,
    watch: Vec<Query>,
    tasks: Vec<Task>,
    events: Vec<Event>,
}

impl<'a> Pass<'a> {
    fn new(seen: &'a Observed, now: Timestamp) -> Self {
        Self { seen, now, until: None, watch: Vec::new(), tasks: Vec::new(), events: Vec::new() }
    }

    fn walk(&mut self) -> Flow {
        self.read_basics()?;
        self.report_notice()?;
        let flow = match self.seen.active_revision() {
            Some(revision) => run::advance(self, revision),
            None => between::advance(self),
        };
        let goes_on = |flow: &Flow| matches!(flow, Ok(()) | Err(Stop::Wait));
        let flow = if goes_on(&flow) { config::sync(self) } else { flow };
        if goes_on(&flow) { phase_label::publish(self.seen) } else { flow }
    }

    fn read_basics(&self) -> Flow {
        let seen = self.seen;
        let id = seen.handle.id();
        let revisions =
            seen.last_running.as_ref().map_or(self.own(Kind::Revision), |it| Query::named(Kind::Revision, it));
        self.need([
            Query::named(seen.handle.kind, &seen.handle.name),
            revisions,
            self.own(Kind::ReplicaSet),
            self.own(Kind::Service),
        ])?;
        if seen.handle.is_daemon_set() || seen.active_revision().is_none_or(|it| !it.status.is_written()) {
            self.read_past_revisions()?;
        }
        let is_split = Selector::label(&format!("{}{id}", marks::SPLIT), "true");
        self.need(seen.route_kinds().into_iter().map(|kind| Query::labelled(kind, is_split.clone())))?;
        let involved = seen.workload.as_ref().filter(|it| it.hold.is_some() || seen.active_revision().is_some());
        involved.map_or(Ok(()), |workload| self.read_history(workload))?;
        if seen.stable().is_none() { self.read_past_revisions() } else { Ok(()) }
    }

    fn own(&self, kind: Kind) -> Query {
        Query::labelled(kind, Selector::label(marks::WORKLOAD, &self.seen.handle.id()))
    }

    /// They are most of what there is to read, and a running Deployment seldom needs them.
    fn read_past_revisions(&self) -> Flow {
        self.need([self.own(Kind::Revision)])
    }

    /// Reads the objects that keep the workload's templates, and its Namespace.
    fn read_history(&self, workload: &Workload) -> Flow {
        let kinds = if workload.handle.is_daemon_set() {
            &[Kind::ControllerRevision, Kind::Pod][..]
        } else {
            &[Kind::ReplicaSet]
        };
        let own = kinds.iter().map(|kind| Query::labelled(*kind, workload.selector.clone()));
        self.need(own.chain([Query::named(Kind::Namespace, &self.seen.namespace)]))
    }

    fn report_notice(&mut self) -> Flow {
        let Some((workload, hold)) = self.seen.held() else { return Ok(()) };
        let Some(notice) = &hold.notice else { return Ok(()) };
        let message = format!("{} used the verb bypass: {}", notice.by, notice.reason);
        self.events.push(Event { warning: true, reason: "BypassUsed".into(), message, calls: Vec::new() });
        write::hold(workload, Some(&Hold { notice: None, ..hold.clone() }))
    }

    fn need(&self, queries: impl IntoIterator<Item = Query>) -> Flow {
        let open: Vec<Query> = queries.into_iter().filter(|query| !self.seen.has_answered(query)).collect();
        if open.is_empty() { Ok(()) } else { Err(Stop::Ask(Next::Read(open))) }
    }

    /// Reads objects that carry no mark, and wakes when they change.
    fn follow(&mut self, query: Query) -> Flow {
        self.need([query.clone()])?;
        if !self.watch.contains(&query) {
            self.watch.push(query);
        }
        Ok(())
    }

    /// Whether `moment` has come. If not, the workload is woken then.
    fn is_due(&mut self, moment: Timestamp) -> bool {
        if moment > self.now {
            self.until = Some(self.until.map_or(moment, |until| until.min(moment)));
        }
        moment <= self.now
    }
}
