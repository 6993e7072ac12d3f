//! Gateway API's HTTPRoute: how splits rewrite its rules, and how to recognise the result.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::{
    handle::Handle,
    json::{Json, one_line},
    marks::{self, Split},
    meta::Meta,
};

const MOST_BACKENDS: usize = 16;
const HIGHEST_WEIGHT: u64 = 1_000_000;

/// The annotation [`marks::ORIGINAL`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Original {
    pub rules: Vec<Value>,
    /// The generation that brought the current weights. The router must have seen at least this one.
    pub generation: u32,
}

#[derive(Clone, Debug)]
pub struct HttpRoute {
    pub meta: Meta,
    pub splits: Vec<Split>,
    /// Its first host name that is no wildcard.
    pub host: Option<String>,
    namespace: String,
    /// As the user applied them.
    rules: Vec<Value>,
    /// Why the weights cannot be taken to be in force.
    pub lag: Option<String>,
}

impl HttpRoute {
    pub fn read(object: &Value) -> Self {
        let (meta, splits) = (Meta::read(object), marks::splits(object));
        let namespace = object["metadata"]["namespace"].text().to_owned();
        let stored = object["spec"]["rules"].items();
        let original =
            object.mark(marks::ORIGINAL).unwrap_or(Original { rules: stored.to_vec(), generation: meta.generation });
        let lag = if render(&original.rules, &splits, &namespace) == stored {
            router_lag(&object["status"], original.generation)
        } else {
            Some("its weights were not applied; check Rollgate's webhook configuration".to_owned())
        };
        let host = object["spec"]["hostnames"].items().iter().map(Json::text).find(|name| !name.starts_with('*'));
        Self { meta, splits, host: host.map(str::to_owned), namespace, rules: original.rules, lag }
    }

    pub fn split(&self, workload: &Handle) -> Option<&Split> {
        self.splits.iter().find(|split| split.workload == *workload)
    }

    pub fn points_at(&self, service: &str) -> bool {
        self.rules.iter().flat_map(backends).any(|backend| is_service(backend, service, &self.namespace))
    }

    /// Why the API server would refuse the rules with this split.
    pub fn obstacle(&self, split: &Split) -> Option<String> {
        let mut splits: Vec<Split> = self.splits.iter().filter(|it| it.workload != split.workload).cloned().collect();
        splits.push(Split { weight: 50, ..split.clone() });
        let rules = render(&self.rules, &splits, &self.namespace);
        let full = rules.iter().position(|rule| backends(rule).len() > MOST_BACKENDS)?;
        Some(format!("rules[{full}] has no room for the canary, as a rule takes {MOST_BACKENDS} backends; remove one"))
    }
}

fn router_lag(status: &Value, generation: u32) -> Option<String> {
    let accepted = |parent: &Value| parent["conditions"].items().iter().find(|it| it["type"] == "Accepted").cloned();
    let verdicts: Vec<Value> = status["parents"].items().iter().filter_map(accepted).collect();
    let seen = |verdict: &Value| verdict["observedGeneration"].count() >= generation;
    if verdicts.is_empty() {
        return Some("no gateway has reported on it; check its parentRefs".to_owned());
    }
    // A parent that refuses the route carries none of its traffic, so it is not waited for.
    let serving: Vec<&Value> = verdicts.iter().filter(|verdict| verdict["status"] == "True").collect();
    match (serving.is_empty(), verdicts.first()) {
        (true, Some(verdict)) => Some(one_line(
            &format!("its gateway does not accept it: {} {}", verdict["reason"].text(), verdict["message"].text()),
            300,
        )),
        _ => (!serving.into_iter().all(seen)).then(|| "its gateway has not seen the new weights".to_owned()),
    }
}

fn backends(rule: &Value) -> &[Value] {
    rule["backendRefs"].items()
}

fn is_service(backend: &Value, name: &str, namespace: &str) -> bool {
    backend["name"] == name
        && backend["group"].text().is_empty()
        && backend["kind"].as_str().is_none_or(|kind| kind == "Service")
        && backend["namespace"].as_str().is_none_or(|found| found == namespace)
}

/// The user's rules with every split applied. Other backends keep their share.
pub fn render(rules: &[Value], splits: &[Split], namespace: &str) -> Vec<Value> {
    rules.iter().map(|rule| render_rule(rule, splits, namespace)).collect()
}

fn render_rule(rule: &Value, splits: &[Split], namespace: &str) -> Value {
    let split_of =
        |backend: &Value| splits.iter().find(|it| it.weight > 0 && is_service(backend, &it.service, namespace));
    let mut rendered = rule.clone();
    if !backends(rule).iter().any(|backend| split_of(backend).is_some()) {
        return rendered;
    }
    let mut weighted: Vec<(Value, u64)> = Vec::new();
    for backend in backends(rule) {
        let weight = backend["weight"].as_u64().unwrap_or(1).min(HIGHEST_WEIGHT);
        let share = split_of(backend).map_or(0, |split| u64::from(split.weight.min(100)));
        weighted.push((backend.clone(), weight * (100 - share)));
        if let Some(split) = split_of(backend) {
            let mut canary = backend.clone();
            canary.put(&["name"], split.canary_service.as_str());
            weighted.push((canary, weight * share));
        }
    }
    // A lone backend reads as plain percentages, whatever weight it had.
    let divisor = match backends(rule) {
        [only] => only["weight"].as_u64().unwrap_or(1).clamp(1, HIGHEST_WEIGHT),
        _ => weighted.iter().map(|(_, weight)| weight.div_ceil(HIGHEST_WEIGHT)).max().unwrap_or(1).max(1),
    };
    let with_weight = |(mut backend, weight): (Value, u64)| {
        backend.put(&["weight"], weight.div_ceil(divisor));
        backend
    };
    rendered.put(&["backendRefs"], weighted.into_iter().map(with_weight).collect::<Vec<_>>());
    rendered
}

/// A rule whose backends are Rollgate's output, changed by hand.
#[derive(Debug, PartialEq, Eq)]
pub struct EditedBackends(pub usize);

/// The user's rules within `rules`, which may come from a read of any of the `marked` routes.
pub fn restore(rules: &[Value], marked: &[&Value], namespace: &str) -> Result<Vec<Value>, EditedBackends> {
    let versions: Vec<(Vec<Value>, Vec<Split>)> = marked
        .iter()
        .map(|route| (route.mark::<Original>(marks::ORIGINAL).unwrap_or_default().rules, marks::splits(route)))
        .collect();
    let is_canary = |backend: &Value| {
        let mut splits = versions.iter().flat_map(|(_, splits)| splits);
        splits.any(|split| is_service(backend, &split.canary_service, namespace))
    };
    let restore_rule = |(index, rule): (usize, &Value)| {
        let source = versions.iter().find_map(|(originals, splits)| {
            let mut candidates = originals.get(index).into_iter().chain(originals);
            candidates.find(|original| backends(&render_rule(original, splits, namespace)) == backends(rule))
        });
        let mut rule = rule.clone();
        if backends(&rule).iter().any(is_canary) {
            match source {
                Some(original) => rule.put(&["backendRefs"], backends(original)),
                // Beside a canary that we did not add, the rule is the user's own, such as a preview path.
                None if !has_pair(&rule, &versions, namespace) => {}
                None => return Err(EditedBackends(index)),
            }
        }
        Ok(rule)
    };
    rules.iter().enumerate().map(restore_rule).collect()
}

fn has_pair(rule: &Value, versions: &[(Vec<Value>, Vec<Split>)], namespace: &str) -> bool {
    let has = |name: &str| backends(rule).iter().any(|backend| is_service(backend, name, namespace));
    versions.iter().flat_map(|(_, splits)| splits).any(|split| has(&split.service) && has(&split.canary_service))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn split(service: &str, weight: u32) -> Split {
        Split { workload: service.into(), service: service.into(), canary_service: format!("{service}-canary"), weight }
    }

    fn weights(backends_in: Value, splits: &[Split]) -> Vec<(String, u32)> {
        let rules = render(&[json!({"backendRefs": backends_in})], splits, "shop");
        backends(&rules[0]).iter().map(|it| (it["name"].text().to_owned(), it["weight"].count())).collect()
    }

    #[test]
    fn other_backends_keep_their_share() {
        let pairs = |list: &[(&str, u32)]| list.iter().map(|(n, w)| (n.to_string(), *w)).collect::<Vec<_>>();
        assert_eq!(
            weights(json!([{"name": "web", "weight": 7}]), &[split("web", 10)]),
            pairs(&[("web", 90), ("web-canary", 10)])
        );
        assert_eq!(
            weights(json!([{"name": "web", "weight": 3}, {"name": "old", "weight": 1}]), &[split("web", 10)]),
            pairs(&[("web", 270), ("web-canary", 30), ("old", 100)])
        );
        assert_eq!(
            weights(
                json!([{"name": "web", "weight": 1000000}, {"name": "api", "weight": 1000000}]),
                &[split("web", 50), split("api", 0)]
            ),
            pairs(&[("web", 500000), ("web-canary", 500000), ("api", 1000000)])
        );
    }

    #[test]
    fn a_namesake_elsewhere_is_left_alone() {
        for backend in [json!({"name": "web", "namespace": "other"}), json!({"name": "web", "kind": "Bucket"})] {
            let rules = [json!({"backendRefs": [backend]})];
            assert_eq!(render(&rules, &[split("web", 10)], "shop"), rules);
        }
    }

    #[test]
    fn a_full_rule_is_an_obstacle() {
        let route = |count: usize| {
            let backends: Vec<_> =
                (1..count).map(|n| json!({"name": format!("b{n}")})).chain([json!({"name": "web"})]).collect();
            HttpRoute::read(&json!({"spec": {"rules": [{"backendRefs": backends}]}}))
        };
        assert_eq!(route(15).obstacle(&split("web", 0)), None);
        assert!(route(16).obstacle(&split("web", 0)).unwrap().contains("rules[0]"));
    }
}
