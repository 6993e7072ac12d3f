//! Reads a plan, and says in the user's terms what is wrong with it.

mod alerts;
mod checks;
pub(crate) mod doubts;
mod faults;
mod guards;
mod hooks;
#[doc(hidden)]
pub mod plan_status;
mod routing;
mod schedule;
mod sources;
mod spec;

use serde_json::Value;

pub use self::checks::is_url;
use self::{faults::Faults, spec::MOST_STEPS};
use super::{
    plan::{
        spec::Plan,
        unknown_fields::{self, UnknownField},
    },
    values::{
        json::{Json, one_line},
        kind::Kind,
    },
};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.join("; "))]
pub struct InvalidPlan(pub Vec<String>);

/// Reads a whole RolloutPlan or ClusterRolloutPlan.
pub(crate) fn read_plan_object(object: &Value) -> Result<Plan, InvalidPlan> {
    refuse_any(unknown_fields::beside_spec(object))?;
    read_plan_of_kind(object)
}

/// Reads the object's `spec`, with the rules that only a ClusterRolloutPlan has.
pub(crate) fn read_plan_of_kind(object: &Value) -> Result<Plan, InvalidPlan> {
    let plan = read_plan(&object["spec"])?;
    let hooks = plan.hooks.iter().enumerate().filter(|_| object["kind"] == Kind::ClusterPlan.name());
    let faults =
        hooks.filter_map(|(index, hook)| Some(format!("spec.hooks[{index}].{}", hook.fault_in_cluster_plan()?)));
    refuse_any(faults.collect()).map(|()| plan)
}

fn refuse_any(faults: Vec<String>) -> Result<(), InvalidPlan> {
    if faults.is_empty() { Ok(()) } else { Err(InvalidPlan(faults)) }
}

/// Reads the `spec` of a RolloutPlan or a ClusterRolloutPlan.
pub fn read_plan(spec: &Value) -> Result<Plan, InvalidPlan> {
    if spec.is_null() {
        return Ok(Plan::default());
    }
    refuse_any(unknown_fields::in_spec(spec).iter().take(10).map(UnknownField::fault).collect())?;
    check_bare_gates(spec)?;
    let mut plan: Plan = serde_path_to_error::deserialize(spec).map_err(|error| {
        let cause = with_remedies(error.inner().to_string());
        InvalidPlan(vec![format!("spec.{}: {}", error.path(), one_line(&cause, 200))])
    })?;
    let mut faults = Faults::default();
    faults.plan(&plan);
    if faults.0.is_empty() {
        let steps = (0..).zip(&plan.steps).flat_map(|(index, step)| step.spelled_out(plan.weight_at(index)));
        plan.steps = steps.collect();
        let remedy = format!("the increments give more than {MOST_STEPS} steps; use larger ones");
        faults.require(plan.steps.len() <= MOST_STEPS, "steps", &remedy);
    }
    faults.0.truncate(10);
    refuse_any(faults.0).map(|()| plan)
}

/// Puts what to write in place of serde's words.
fn with_remedies(cause: String) -> String {
    let add_kind = format!("add kind: {}", Kind::EXAMPLE_ROUTE.name());
    let remedies = [
        ("expected u32", "write a whole number, 0 or more"),
        ("expected struct Gates", "write a map, such as {confirmRollout: {}}"),
        ("expected struct Gate", "write {} for one approval"),
        ("expected struct Bake", "write a map, such as {duration: 30m}"),
        ("expected struct After", "write a map, such as {namespace: staging}"),
        ("missing field `kind`", &add_kind),
    ];
    remedies.iter().fold(cause, |cause, (jargon, remedy)| cause.replace(jargon, remedy))
}

/// A gate with no value looks closed in YAML, and would be open.
pub fn check_bare_gates(spec: &Value) -> Result<(), InvalidPlan> {
    let is_bare = |parent: &Value, key: &str| parent.get(key).is_some_and(Value::is_null);
    let named = ["confirmRollout", "confirmPromotion"].into_iter().filter(|gate| is_bare(&spec["gates"], gate));
    let steps = spec["steps"].items().iter().enumerate().filter(|(_, step)| is_bare(step, "gate"));
    let mut fields =
        named.map(|gate| format!("gates.{gate}")).chain(steps.map(|(index, _)| format!("steps[{index}].gate")));
    match fields.next() {
        Some(field) => Err(InvalidPlan(vec![format!(
            "spec.{field}: it has no value; write {{}} for one approval, or remove it to leave the gate open"
        )])),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn faults_name_the_field_and_the_remedy() {
        let checked = |check| json!({"steps": [{"weight": 5}], "analysis": {"checks": [check]}});
        let routed = |step| json!({"steps": [step], "traffic": {"routes": [{"kind": "HTTPRoute"}]}});
        let cloud_watch = |interval: &str, query: &str, secret: Value| {
            let web = json!({"url": "http://a", "preset": "CloudWatch", "query": query, "secretRef": secret});
            checked(json!({"name": "a", "max": 1, "interval": interval, "web": web}))
        };
        let cases = [
            (json!({"steps": [{"weight": 101}]}), "spec.steps[0].weight: 101 is not a percentage; use 0 to 100"),
            (json!({"steps": [{"weight": -1}]}), "spec.steps[0].weight: invalid value: integer `-1`, write a whole"),
            (json!({"steps": [{"weight": 50}, {"weight": 5}]}), "spec.steps[1].weight: 5 is below"),
            (json!({"steps": [{"weight": 5, "replicas": 0}]}), "spec.steps[0].replicas: no pod would"),
            (json!({"steps": [{"replicas": "two"}]}), "spec.steps[0].replicas: \"two\" is not an amount"),
            (json!({"steps": [{"duration": 30}]}), "spec.steps[0].duration: \"30\" is not a duration"),
            (json!({"gates": {"confirmRollout": null}}), "spec.gates.confirmRollout: it has no value; write {}"),
            (
                json!({"gates": {"confirmRollout": true}}),
                "spec.gates.confirmRollout: invalid type: boolean `true`, write {}",
            ),
            (json!({"steps": [{"weight": 0, "replicas": 1}, {"weight": 5}]}), "spec.steps[1].weight: with no route"),
            (json!({"steps": [{"mirror": [{}]}]}), "spec.steps[0].mirror: only a router"),
            (routed(json!({"match": [{}]})), "spec.steps[0].match[0]: it would match every request"),
            (routed(json!({"match": [{"method": "get"}]})), "spec.steps[0].match[0].method"),
            (
                routed(json!({"match": [{"headers": [{"name": "a", "value": "`)"}]}]})),
                "spec.steps[0].match[0].headers[0].value: use 1",
            ),
            (
                routed(json!({"match": [{"headers": [{"name": "a", "value": "(?!b)", "type": "RegularExpression"}]}]})),
                "spec.steps[0].match[0].headers[0].value: this is not",
            ),
            (routed(json!({"mirror": [{"percent": 0}]})), "spec.steps[0].mirror[0].percent"),
            (routed(json!({"weight": 60, "baseline": true})), "spec.steps[0].baseline: the baseline gets"),
            (routed(json!({"weight": 100, "increment": 1})), "spec.steps: the increments"),
            (routed(json!({"replicas": 1, "increment": 5})), "spec.steps[0].increment"),
            (routed(json!({"gate": {"windows": [{"from": "9am"}]}})), "spec.steps[0].gate.windows[0].from"),
            (
                routed(json!({"gate": {"windows": [{"days": ["Mon"], "timeZone": "Mars"}]}})),
                "spec.steps[0].gate.windows[0].timeZone",
            ),
            (json!({"freezes": [{"reason": " "}]}), "spec.freezes[0].reason"),
            (json!({"canaryLabels": {"pod-template-hash": "a"}}), "spec.canaryLabels"),
            (json!({"steps": [{"replicas": 3}, {"replicas": 1}]}), "spec.steps[1].replicas: it is below"),
            (
                json!({"analysis": {"checks": [{"name": "a", "probe": {}}]}}),
                "spec.analysis.checks[0]: no step with a canary",
            ),
            (checked(json!({"name": "a"})), "spec.analysis.checks[0]: set exactly one of"),
            (
                checked(json!({"name": "a", "probe": {"maxP99": "{{ vars.x }}"}})),
                "spec.analysis.checks[0].probe.maxP99: {{ vars.x }} is unknown",
            ),
            (
                checked(json!({"name": "a", "web": {"url": "http://a", "jsonPath": "$.a"}})),
                "spec.analysis.checks[0]: any value would pass",
            ),
            (
                checked(json!({"name": "a", "max": 1, "web": {"url": "http://a", "jsonPath": "{.a}"}})),
                "spec.analysis.checks[0].web.jsonPath",
            ),
            (
                checked(
                    json!({"name": "a", "min": 1, "prometheus": {"address": "http://a", "builtin": "request-duration"}}),
                ),
                "spec.analysis.checks[0].prometheus.from: ",
            ),
            (
                checked(
                    json!({"name": "a", "min": 1, "prometheus": {"address": "http://a", "builtin": "request-duration", "from": "Traefik"}}),
                ),
                "spec.analysis.checks[0].prometheus.from: it tells stable and the canary apart by their Services",
            ),
            (
                checked(
                    json!({"name": "a", "compare": {}, "prometheus": {"address": "http://a", "counters": {"total": "a", "bad": "b"}}}),
                ),
                "spec.analysis.checks[0].prometheus.counters: stable and the canary would",
            ),
            (
                checked(json!({"name": "a", "compare": {}, "job": {"cronJob": "a"}})),
                "spec.analysis.checks[0].compare: ",
            ),
            (
                checked(json!({"name": "a", "max": 1, "web": {"url": "http://a", "preset": "NewRelic", "query": "a"}})),
                "spec.analysis.checks[0].web.account",
            ),
            (cloud_watch("1m", "SELECT", json!({"name": "a"})), "spec.analysis.checks[0].interval: CloudWatch"),
            (cloud_watch("2m", "[{}]", json!({"name": "a"})), "spec.analysis.checks[0].web.query: write one"),
            (cloud_watch("2m", "SELECT", Value::Null), "spec.analysis.checks[0].web.secretRef: "),
            (
                json!({"hooks": [{"name": "a", "type": "event", "url": "http://a", "async": true}]}),
                "spec.hooks[0].async",
            ),
            (json!({"alerts": [{"name": "a", "type": "Slack"}]}), "spec.alerts[0]: set url"),
            (json!({"steps": [{"nodes": {"spreadOver": "zone"}}]}), "spec.steps[0].nodes: say how many"),
            (json!({"steps": [{"replicas": 1, "nodes": {"spreadOver": "a b"}}]}), "spec.steps[0].nodes: use the keys"),
            (
                json!({"gates": {"confirmPromotoin": {}}}),
                "spec.gates.confirmPromotoin: there is no such field; the nearest is confirmPromotion,",
            ),
            (
                checked(json!({"name": "a", "probe": {"minSucessRate": 5}})),
                "spec.analysis.checks[0].probe.minSucessRate: there is no such field; the nearest is minSuccessRate,",
            ),
            (json!({"checks": []}), "spec.checks: there is no such field; move it under analysis"),
            (json!({"readyThreshold": 0}), "spec.readyThreshold: use"),
            (json!({"steps": [{}]}), "spec.steps[0]: it is empty"),
            (json!({"gates": {"confirmRollout": {"approvals": 0}}}), "spec.gates.confirmRollout.approvals: use 1"),
            (json!({"traffic": {"routes": [{"kind": "a/b"}]}}), "spec.traffic.routes[0].kind: give a kind"),
            (
                json!({"traffic": {"routes": [{"kind": "HTTPRoute", "settle": "6m"}]}}),
                "spec.traffic.routes[0].settle: this wait counts",
            ),
            (json!({"traffic": {"service": "../x"}}), "spec.traffic.service: give a Service's name"),
        ];
        for (spec, start) in cases {
            let message = read_plan(&spec).unwrap_err().to_string();
            assert!(message.starts_with(start), "{message}");
        }
    }

    #[test]
    fn an_increment_spells_out_evenly_spaced_weights() {
        let steps = json!([{"weight": 5}, {"weight": 50, "increment": 20, "duration": "1m", "gate": {}}]);
        let outline = read_plan(&json!({"steps": steps})).unwrap().outline();
        assert_eq!(outline, "5% > 25% for 1m > 45% for 1m > 50% for 1m > confirm-step > promote");
    }

    #[test]
    fn steps_inherit_and_never_shrink() {
        let plan = read_plan(&json!({"steps": [{"replicas": 3}, {"weight": 10}, {"duration": "1m"}, {"weight": 55}]}))
            .unwrap();
        let at = |step| (plan.weight_at(step), plan.size_at(step, 10));
        assert_eq!([at(1), at(2), at(3), at(4)], [(0, 3), (10, 3), (10, 3), (55, 6)]);
        assert_eq!(plan.size_at(1, 2), 2);
        assert_eq!(plan.outline(), "by pod count (replicas 3) > 10% > 10% for 1m > 55% > promote");
    }
}
