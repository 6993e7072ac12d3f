//! Tells OpenTelemetry's operator which Deployment a canary pod is of.
//!
//! The operator follows a pod's owners, finds no Deployment, and names the service after the ReplicaSet for the pod's
//! whole life. Its webhook can run before or after this one.

use serde_json::Value;

use crate::{
    admission::{Case, Halt, Question},
    model::{
        json::Json,
        kind::Kind,
        marks::{SIZE, Size},
    },
};

const INJECT: &str = "instrumentation.opentelemetry.io/inject-";
/// Unlike one for `service.name`, this outranks nothing by which the user may have named the service.
const ANNOTATION: &str = "resource.opentelemetry.io/k8s.deployment.name";
const ATTRIBUTES: &str = "OTEL_RESOURCE_ATTRIBUTES";
const SERVICE_NAME: &str = "OTEL_SERVICE_NAME";
const CONTAINERS: [&str; 2] = ["/spec/containers", "/spec/initContainers"];

pub(super) fn name_workload(case: &mut Case<'_>, set: &str) -> Result<(), Halt> {
    let pod = case.request.object;
    let containers = CONTAINERS.iter().filter_map(|place| pod.pointer(place)).flat_map(Json::items);
    let is_misnamed = containers.flat_map(|it| it["env"].items()).any(|variable| lacks_workload(variable, set));
    let mut annotations = pod["metadata"]["annotations"].as_object().into_iter().flatten();
    let asks = annotations.any(|(key, _)| key.starts_with(INJECT)) && pod.annotation(ANNOTATION).is_none();
    if !is_misnamed && !asks {
        return Ok(());
    }
    let owner = case.answer(Question::Read { kind: Kind::ReplicaSet, name: set.to_owned() })?;
    let Some(Size { workload, .. }) = owner.mark(SIZE) else { return Ok(()) };
    if !is_misnamed {
        case.object.set_annotation(ANNOTATION, Some(&workload));
        return Ok(());
    }
    for place in CONTAINERS {
        let containers = case.object.pointer_mut(place).and_then(Value::as_array_mut).into_iter().flatten();
        for variable in containers.filter_map(|it| it.get_mut("env")?.as_array_mut()).flatten() {
            if lacks_workload(variable, set) {
                variable.put(&["value"], format!("k8s.deployment.name={workload},{}", variable["value"].text()));
            } else if variable["name"] == SERVICE_NAME && variable["value"] == set {
                variable.put(&["value"], workload.as_str());
            }
        }
    }
    Ok(())
}

/// Whether these are the operator's attributes, and it has found nothing above the ReplicaSet.
fn lacks_workload(variable: &Value, set: &str) -> bool {
    let attributes = || variable["value"].text().split(',').filter_map(|pair| pair.split_once('='));
    variable["name"] == ATTRIBUTES
        && attributes().any(|pair| pair == ("k8s.replicaset.name", set))
        && attributes().all(|(key, _)| key != "k8s.deployment.name")
}
