//! The CustomResourceDefinitions, generated from the types.

use serde_json::Value;

use super::{
    plan::{declared_freeze::RolloutFreeze, definition},
    revision::{kept_log::RolloutLog, stored::RolloutRevision},
    values::{
        crd::{self, SCHEMA},
        json::Json,
        kind::Kind,
    },
};

pub fn all() -> [Value; 3] {
    let about = "A plan for any workload or Namespace that names it in the label rollgate.dev/plan.";
    [definition::crd(), cluster_scoped(definition::crd(), Kind::ClusterPlan, about), crd::generate::<RolloutRevision>()]
}

/// Those of [`all`], the freezes, and the one of the group `logs.rollgate.dev`.
pub(crate) fn of_every_group() -> impl Iterator<Item = Value> {
    let freeze = crd::generate::<RolloutFreeze>();
    let about = "While it exists, no rollout in any namespace starts, leaves a step or begins its promotion. rollgate freeze -A creates it.";
    let freezes = [freeze.clone(), cluster_scoped(freeze, Kind::ClusterFreeze, about)];
    all().into_iter().chain(freezes).chain([crd::generate::<RolloutLog>()])
}

fn cluster_scoped(mut crd: Value, kind: Kind, description: &str) -> Value {
    crd.put(&["metadata", "name"], format!("{}.rollgate.dev", kind.plural()));
    crd.put(&["spec", "scope"], "Cluster");
    crd.put(&["spec", "names", "kind"], kind.name());
    crd.put(&["spec", "names", "plural"], kind.plural());
    crd.put(&["spec", "names", "singular"], kind.name().to_lowercase());
    if let Some(schema) = crd.pointer_mut(SCHEMA) {
        schema.put(&["title"], kind.name());
        schema.put(&["description"], description);
    }
    crd
}

#[cfg(test)]
mod tests {
    use super::*;

    fn undescribed(schema: &Value, path: &str) -> Vec<String> {
        let fields = schema["properties"].as_object().or(schema["items"]["properties"].as_object());
        let mut missing = Vec::new();
        for (name, field) in fields.into_iter().flatten() {
            let path = format!("{path}.{name}");
            missing.extend(undescribed(field, &path));
            missing.extend(field["description"].text().is_empty().then_some(path));
        }
        missing
    }

    #[test]
    fn every_field_has_a_description() {
        for crd in of_every_group() {
            let schema = crd.pointer(SCHEMA).unwrap();
            assert!(schema["properties"]["spec"]["properties"].is_object());
            assert_eq!(undescribed(schema, ""), Vec::<String>::new());
        }
    }
}
