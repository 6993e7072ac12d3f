//! Lets people append one decision to a revision, and signs it.

use serde::Deserialize;
use serde_json::Value;

use super::{Case, Halt, Question};
use crate::model::{
    decision::{Action, Decision, Refusal},
    handle::Handle,
    json::{Json, to_value},
    revision::Revision,
};

const DECISIONS: [&str; 2] = ["spec", "decisions"];
/// Those who delete or orphan a revision because its workload or namespace is going.
const CONTROLLERS: [&str; 2] =
    ["system:serviceaccount:kube-system:generic-garbage-collector", "system:kube-controller-manager"];

pub(super) fn review(case: &mut Case<'_>) -> Result<(), Halt> {
    let request = case.request;
    if request.own {
        // The API server tracks no owners for an object that has none, which makes each write of the status cheaper.
        case.object.discard(&["metadata", "managedFields"]);
        return Ok(());
    }
    let forbid = |cause: &str| Err(Refusal::Forbidden(cause.to_owned()).into());
    if request.old.is_null() {
        return forbid("only Rollgate creates revisions; change the workload's template, and it will make one");
    }
    case.keep_trusted_marks();
    let owners = |object: &'_ Value| object["metadata"]["ownerReferences"].clone();
    if owners(request.old) != owners(request.object) && !CONTROLLERS.contains(&request.user.username.as_str()) {
        return forbid("a revision belongs to its workload; leave metadata.ownerReferences as it is");
    }
    let (stored, sent) = (request.old["spec"]["decisions"].items(), request.object["spec"]["decisions"].items());
    let mut rest = request.object.clone();
    rest.put(&DECISIONS, request.old["spec"]["decisions"].clone());
    match sent.strip_prefix(stored).filter(|_| rest["spec"] == request.old["spec"]) {
        Some([]) => Ok(()),
        Some([wish]) => {
            let signed = sign(case, wish)?.map(|decision| to_value(&decision));
            case.object.put(&DECISIONS, stored.iter().cloned().chain(signed).collect::<Vec<_>>());
            Ok(())
        }
        _ => forbid("a revision is a record; the only change allowed is one new entry at the end of spec.decisions"),
    }
}

fn sign(case: &Case<'_>, wish: &Value) -> Result<Option<Decision>, Halt> {
    let request = case.request;
    let wish = Decision::deserialize(wish).map_err(|error| Refusal::Malformed(format!("the new decision: {error}")))?;
    let revision =
        Revision::read(request.old).map_err(|error| Refusal::Malformed(format!("the stored revision: {error}")))?;
    require_verb(case, wish.action)?;
    let signed = wish.sign(&revision, request.user, request.now)?;
    if signed.is_some() && wish.action.needs_current_template() {
        let Handle { kind, name } = revision.spec.workload.handle();
        revision.check_current(case.answer(Question::Read { kind, name })?)?;
    }
    Ok(signed)
}

fn require_verb(case: &Case<'_>, action: Action) -> Result<(), Halt> {
    for verb in action.verbs() {
        if case.may(verb, Some(case.name()))? {
            return Ok(());
        }
    }
    Err(Refusal::may_not_decide(case.request.user, action, case.request.namespace).into())
}
