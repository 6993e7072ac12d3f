//! Keeps a pinned Service on the stable pods.

use serde_json::Value;

use super::{Case, Halt, ownership};
use crate::model::{
    decision::Refusal,
    json::Json,
    marks::{CANARY_OF, PIN, POD_HASH, Pin},
};

const PINNED: [&str; 3] = ["spec", "selector", POD_HASH];

pub(super) fn review(case: &mut Case<'_>) -> Result<(), Halt> {
    let request = case.request;
    let mut stored = request.old.clone();
    unpin(&mut stored, request.old);
    unpin(&mut case.object, request.object);
    unpin(&mut case.object, request.old);
    case.keep_trusted_marks();
    let changed = stored["spec"]["selector"] != case.object["spec"]["selector"];
    let pin = case.object.mark::<Pin>(PIN);
    let workload = pin.as_ref().map(|pin| pin.workload.as_str()).or(request.old.annotation(CANARY_OF));
    if let Some(workload) = workload.filter(|_| changed && !request.own) {
        return Err(Refusal::WrongMoment(format!(
            "Rollgate steers this Service's selector during a rollout, and a new one could select no pods; change it when the rollout has ended. See: {}",
            case.status_command(workload)
        ))
        .into());
    }
    let pod_hash = pin.map(|pin| pin.pod_hash);
    ownership::update(case, "selector", pod_hash.is_some(), changed);
    if let Some(pod_hash) = pod_hash {
        case.object.put(&PINNED, pod_hash);
    }
    Ok(())
}

fn unpin(service: &mut Value, marked: &Value) {
    let pinned = marked.mark::<Pin>(PIN).map(|pin| pin.pod_hash);
    if pinned.is_some_and(|hash| service["spec"]["selector"][POD_HASH] == *hash) {
        service.discard(&PINNED);
    }
}
