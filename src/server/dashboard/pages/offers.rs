//! The decisions that a visitor may take.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::{
    cluster::Place,
    model::{
        decision::{Action, Decision, User},
        kind::Kind,
        revision::Revision,
    },
    server::{
        base::problem::Problem,
        dashboard::visitor::{record::Record, survey::Survey, visit::Visit},
    },
};

/// The decision, if this user could store it now with its verb.
fn offer(revision: &Revision, action: Action, user: &User) -> Result<Decision, String> {
    let wish = Decision::wish(action, revision.status.step.filter(|_| action == Action::ConfirmStep), None);
    match wish.sign(revision, user, Timestamp::now()) {
        Ok(Some(_)) => Ok(wish),
        Ok(None) => Err("you have approved it".into()),
        Err(refusal) => Err(refusal.to_string()),
    }
}

pub(super) struct Offers {
    /// An approval comes last, so that the other buttons stay in their places when it comes and goes.
    pub open: Vec<Decision>,
    /// Why the visitor cannot approve.
    pub barred: Option<String>,
}

pub(super) async fn of(
    visit: &Visit,
    namespace: &str,
    revision: &Revision,
    is_rejected: bool,
) -> Result<Offers, Problem> {
    let (place, gate) = (Place::new(Kind::Revision, namespace, &revision.meta.name), revision.status.waiting_for);
    let (end, pause) = (
        if is_rejected { Action::Retry } else { Action::Rollback },
        revision.pause().map_or(Action::Pause, |_| Action::Resume),
    );
    let mut open = Vec::new();
    let choices = if revision.status.is_stopped() { [Action::Rollback, Action::Retry] } else { [end, pause] };
    for action in choices.into_iter().chain(gate) {
        if let Ok(wish) = offer(revision, action, visit.user())
            && visit.may_decide(action, place).await?
        {
            open.push(wish);
        }
    }
    let barred = if revision.is_finished() && !is_rejected {
        None
    } else if visit.may_decide(Action::ConfirmRollout, place).await? {
        gate.and_then(|gate| offer(revision, gate, visit.user()).err())
    } else {
        let can = if visit.may_decide(Action::Rollback, place).await? { "pause and roll back" } else { "watch" };
        let deed = match pause {
            _ if is_rejected => "retrying",
            Action::Resume => "resuming",
            _ => "approving",
        };
        Some(format!("you can only {can}; {deed} needs the ClusterRole rollgate-approver in namespace {namespace}"))
    };
    Ok(Offers { open, barred })
}

/// Tells which of a survey's revisions wait for the visitor.
pub(super) async fn awaited<'a>(
    visit: &'a Visit,
    survey: &Survey,
) -> Result<impl Fn(&Record) -> bool + use<'a>, Problem> {
    let is_eligible = |record: &Record| {
        record
            .rollout()
            .is_some_and(|it| it.status.waiting_for.is_some_and(|gate| offer(it, gate, visit.user()).is_ok()))
    };
    let asking: BTreeSet<&String> =
        survey.records.iter().filter(|it| is_eligible(it)).map(|it| &it.namespace).collect();
    let permitted = visit.permitted("approve", Kind::Revision, asking.into_iter().cloned().collect()).await?;
    Ok(move |record: &Record| permitted.contains(&record.namespace) && is_eligible(record))
}
