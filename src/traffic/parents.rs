//! What the gateways have reported in a route's `status.parents`.
//!
//! Only its own controller may change an entry, and none has to clean up. So entries outlive their parents and controllers.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::model::json::{Json, one_line};

const AWS_CONTROLLERS: &str = "gateway.k8s.aws/";
/// These blame a backend as such, and not the filters or the matches of its rule.
const FAULTS_OF_A_BACKEND: [&str; 4] = ["BackendNotFound", "RefNotPermitted", "InvalidKind", "UnsupportedProtocol"];

/// The kind, the namespace and the name. Controllers differ in how they echo the rest of a reference.
type Parent<'a> = (&'a str, &'a str, &'a str);

/// The newest entries of each parent that the route still has.
pub(super) struct Reports<'a> {
    entries: Vec<&'a Value>,
    /// The route's generation that they should have seen.
    generation: u32,
}

fn condition<'a>(entry: &'a Value, name: &str) -> &'a Value {
    entry["conditions"].items().iter().find(|it| it["type"] == name).unwrap_or(&Value::Null)
}

/// Linkerd does not say which generation it has seen.
fn observed(condition: &Value) -> Option<u32> {
    condition.get("observedGeneration").map(Json::count)
}

fn explanation(condition: &Value) -> String {
    one_line(&format!("{} {}", condition["reason"].text(), condition["message"].text()), 270)
}

impl<'a> Reports<'a> {
    pub fn read(route: &'a Value, generation: u32) -> Self {
        let parent = |reference: &'a Value| -> Parent<'a> {
            let namespace = reference["namespace"].as_str().unwrap_or(route["metadata"]["namespace"].text());
            (reference["kind"].as_str().unwrap_or("Gateway"), namespace, reference["name"].text())
        };
        let named: Vec<Parent<'a>> = route["spec"]["parentRefs"].items().iter().map(parent).collect();
        let has_unnamed = route["spec"]["useDefaultGateways"].as_str().is_some_and(|scope| scope != "None");
        let mut by_parent = BTreeMap::<Parent<'a>, Vec<&Value>>::new();
        for entry in route["status"]["parents"].items().iter().filter(|it| !condition(it, "Accepted").is_null()) {
            let reference = &entry["parentRef"];
            if has_unnamed || reference.is_null() || named.contains(&parent(reference)) {
                by_parent.entry(parent(reference)).or_default().push(entry);
            }
        }
        let age = |entry: &Value| observed(condition(entry, "Accepted")).unwrap_or(generation).min(generation);
        let newest = |mut entries: Vec<&'a Value>| {
            let latest = entries.iter().map(|entry| age(entry)).max();
            entries.retain(|entry| Some(age(entry)) == latest);
            entries
        };
        Self { entries: by_parent.into_values().flat_map(newest).collect(), generation }
    }

    /// A parent that refuses the route carries none of its traffic, so it is not waited for.
    fn serving(&self) -> impl Iterator<Item = &'a Value> {
        self.entries.iter().copied().filter(|entry| condition(entry, "Accepted")["status"] == "True")
    }

    /// Whether every gateway has seen the generation, and if not why. `None` if one of them never says.
    pub fn progress(&self) -> Option<Result<(), String>> {
        let Some(first) = self.entries.first() else {
            return Some(Err("no gateway has reported on it; check its parentRefs".into()));
        };
        if self.serving().next().is_none() {
            return Some(Err(format!("its gateway does not accept it: {}", explanation(condition(first, "Accepted")))));
        }
        let seen = |entry: &Value| observed(condition(entry, "Accepted"));
        if let Some(behind) = self.serving().find(|entry| seen(entry).is_some_and(|it| it < self.generation)) {
            let name = one_line(behind["parentRef"]["name"].text(), 100);
            return Some(Err(format!(
                "its gateway has not seen the new weights; if the parent {name} is gone, remove it from parentRefs"
            )));
        }
        self.serving().all(|entry| seen(entry).is_some()).then_some(Ok(()))
    }

    /// Why a gateway that has accepted the route cannot serve one of its rules.
    pub fn unserved_rule(&self) -> Option<String> {
        let is_fault = |it: &&Value| {
            it["status"] == "False"
                && observed(it).is_none_or(|seen| seen >= self.generation)
                && !FAULTS_OF_A_BACKEND.contains(&it["reason"].text())
        };
        self.serving().map(|entry| condition(entry, "ResolvedRefs")).find(is_fault).map(explanation)
    }

    /// Whether the AWS Load Balancer Controller serves the route.
    pub fn are_from_aws(&self) -> bool {
        self.entries.iter().any(|entry| entry["controllerName"].text().starts_with(AWS_CONTROLLERS))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn entry(gateway: &str, is_accepted: bool, generation: Option<u32>) -> Value {
        let mut accepted = json!({"type": "Accepted", "status": if is_accepted { "True" } else { "False" }});
        generation.into_iter().for_each(|it| accepted.put(&["observedGeneration"], it));
        json!({"parentRef": {"kind": "Gateway", "namespace": "shop", "name": gateway}, "conditions": [accepted]})
    }

    fn route(entries: &[Value]) -> Value {
        let spec = json!({"parentRefs": [{"name": "a", "sectionName": "https"}, {"name": "b"}]});
        json!({"metadata": {"namespace": "shop"}, "spec": spec, "status": {"parents": entries}})
    }

    fn progress(route: &Value) -> String {
        Reports::read(route, 5).progress().map_or("silent".into(), |it| it.err().unwrap_or("applied".into()))
    }

    #[test]
    fn only_the_newest_entries_of_present_parents_count() {
        let (new, old) = (|name| entry(name, true, Some(5)), |name| entry(name, true, Some(1)));
        for (entries, expected) in [
            (vec![new("a"), old("removed")], "applied"),
            (vec![old("a"), new("a")], "applied"),
            (vec![new("a"), entry("a", false, Some(5)), entry("b", false, Some(2))], "applied"),
            (vec![new("a"), old("b")], "if the parent b is gone"),
            (vec![old("a"), entry("a", false, Some(5))], "does not accept it"),
            (vec![new("removed")], "no gateway has reported"),
            (vec![entry("a", true, None), old("a"), new("b")], "silent"),
            (vec![entry("a", true, None), old("b")], "has not seen the new weights"),
        ] {
            let found = progress(&route(&entries));
            assert!(found.contains(expected), "{found} for {entries:?}");
        }
    }

    #[test]
    fn a_default_gateway_counts_though_the_route_does_not_name_it() {
        let mut route = route(&[entry("default", true, Some(5))]);
        route.put(&["spec", "useDefaultGateways"], "All");
        assert_eq!(progress(&route), "applied");
    }

    #[test]
    fn a_missing_backend_or_an_old_report_is_no_fault_of_a_rule() {
        for (reason, generation, is_fault) in
            [("UnsupportedValue", 5, true), ("UnsupportedValue", 4, false), ("BackendNotFound", 5, false)]
        {
            let mut entry = entry("a", true, Some(generation));
            let refs =
                json!({"type": "ResolvedRefs", "status": "False", "reason": reason, "observedGeneration": generation});
            entry["conditions"].as_array_mut().unwrap().push(refs);
            assert_eq!(Reports::read(&route(&[entry]), 5).unserved_rule().is_some(), is_fault, "{reason} {generation}");
        }
    }
}
