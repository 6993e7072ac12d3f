//! What a hold means for a StatefulSet: its partition is Rollgate's, and so is the revision of the pods below that.

use serde_json::{Value, json};

use super::handler::Handler;
use crate::{
    admission::{Case, LAST_APPLIED, ownership},
    model::{decision::Refusal, hold::Hold, json::Json, marks::HELD},
    workloads::{ordinals::partition, stamps::is_same_but_for_stamps, workload::is_on_delete},
};

const TYPE: [&str; 3] = ["spec", "updateStrategy", "type"];
const ROLLING: [&str; 3] = ["spec", "updateStrategy", "rollingUpdate"];
const PARTITION: [&str; 4] = ["spec", "updateStrategy", "rollingUpdate", "partition"];

pub(super) struct StatefulSet;

impl Handler for StatefulSet {
    fn apply_effect(&self, object: &mut Value, hold: &mut Hold) {
        (hold.owner_on_delete, hold.owner_partition) = (is_on_delete(object), partition(object));
        let base = hold.base_revision.take().or_else(|| current_revision(object).map(str::to_owned));
        hold.base_revision = base.filter(|_| hold.owner_partition > Some(0));
        if let Some(partition) = effect(hold) {
            // OnDelete allows no partition.
            object.put(&TYPE, "RollingUpdate");
            object.put(&PARTITION, partition);
        }
    }

    fn undo_effect(&self, case: &mut Case<'_>, hold: &Hold) {
        let (new, is_own) = (case.request.object, case.request.own);
        let is_ours = effect(hold).is_some_and(|ours| partition(new) == Some(ours));
        let is_same = |manifest: &Value| partition(manifest) == partition(new);
        if !is_own && (!is_ours || is_asked_for(case, "updateStrategy.rollingUpdate.partition", is_same)) {
            return;
        }
        let was_on_delete =
            hold.owner_on_delete && (is_own || !is_asked_for(case, "updateStrategy.type", |it| !is_on_delete(it)));
        if was_on_delete || (is_on_delete(new) && !is_own) {
            case.object.put(&TYPE, "OnDelete");
            case.object.discard(&ROLLING);
        } else if let Some(own) = hold.owner_partition {
            case.object.put(&PARTITION, own);
        } else {
            case.object.discard(&PARTITION);
            if case.object["spec"]["updateStrategy"]["rollingUpdate"] == json!({}) {
                case.object.discard(&ROLLING);
            }
        }
    }

    /// A restart would run nothing, and leave Kubernetes unable to make the kept pods again.
    fn check_moment(&self, case: &Case<'_>, stored: &Hold, has_new_template: bool) -> Result<(), Refusal> {
        let is_stopped = stored.rejected.is_some() && stored.keeps_pods && stored.partition.is_some();
        let [old, new] = [case.request.old, &case.object].map(|it| &it["spec"]["template"]);
        if is_stopped && has_new_template && !stored.is_rejected_restart && is_same_but_for_stamps(old, new) {
            return Err(Refusal::WrongMoment(
                "after a restart, the pods that onFailure: Stop keeps would come back with the stable template; \
                 delete a pod to restart it, or run `rollgate retry` or `rollgate rollback`"
                    .into(),
            ));
        }
        Ok(())
    }

    /// With no current revision, the controller takes the stored template for that.
    fn check_template(&self, case: &Case<'_>, hold: &Hold) -> Result<(), Refusal> {
        if current_revision(case.request.old).is_some() || hold.bypass.is_some() || hold.pending == hold.stable {
            return Ok(());
        }
        Err(Refusal::WrongMoment(
            "Kubernetes has not yet recorded this StatefulSet's first template, so a change could not be held; apply it again in a moment".into(),
        ))
    }

    fn caveats(&self, hold: &Hold) -> Vec<&'static str> {
        let mut caveats = vec![
            "`kubectl rollout status` reports success at once while a StatefulSet is held, so use `rollgate wait`",
        ];
        if hold.keeps_pods && hold.tried_since.is_some() {
            caveats.push(
                "onFailure: Stop keeps the pods of the previous template, but one that is deleted before this change reaches it comes back stable",
            );
        }
        caveats
    }

    /// Once no stable pod is left, as after a scale to zero, the controller would take the stored template for the current one.
    fn review_status(&self, case: &mut Case<'_>) {
        let request = case.request;
        let is_held = !request.own && Hold::read(request.old).is_some_and(|hold| !hold.is_handed_over());
        let kept = current_revision(request.old).filter(|old| is_held && current_revision(request.object) != Some(old));
        if let Some(kept) = kept {
            case.object.put(&["status", "currentRevision"], kept);
            case.object.discard(&["status", "currentReplicas"]);
        }
    }
}

fn current_revision(set: &Value) -> Option<&str> {
    set["status"]["currentRevision"].as_str().filter(|name| !name.is_empty())
}

/// A promotion gives an owner who deletes the pods their strategy back, so that those come back new.
fn effect(hold: &Hold) -> Option<u32> {
    let is_free = hold.is_handed_over() || (hold.is_everywhere && hold.owner_on_delete);
    (!is_free).then(|| hold.partition_in_force())
}

/// The field has the value already, so only a manifest that is no copy of the held object shows that wish.
fn is_asked_for(case: &Case<'_>, field: &str, has_value: impl Fn(&Value) -> bool) -> bool {
    let applied = |it: &Value| it.mark::<Value>(LAST_APPLIED).map(|it| has_value(&it) && it.label(HELD).is_none());
    let owned = |it: &Value| ownership::has_owner_without_label(it, field, HELD);
    let (old, new) = (case.request.old, case.request.object);
    (applied(old), applied(new)) == (Some(false), Some(true)) || (owned(new) && !owned(old))
}
