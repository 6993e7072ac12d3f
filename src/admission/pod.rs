//! Gives a new pod the template and the configuration that it may run.

mod telemetry;

use super::{Case, Halt, kinds};
use crate::{
    model::{handle::Handle, json::Json, kind::Kind},
    workloads::config,
};

pub(super) fn review(case: &mut Case<'_>) -> Result<(), Halt> {
    let owners = case.request.object["metadata"]["ownerReferences"].items();
    if let Some(owner) = owners.iter().find(|it| it["controller"] == true && Handle::knows(it["kind"].text())) {
        kinds::handler(&Handle::of_kind(owner["kind"].text(), owner["name"].text())).review_pod(case, owner)?;
    }
    if let Some(set) = owners.iter().find(|it| it["controller"] == true && it["kind"] == Kind::ReplicaSet.name()) {
        telemetry::name_workload(case, set["name"].text())?;
    }
    config::swap(&mut case.object);
    Ok(())
}
