//! Checks that are valid, and can hardly fail. They are most often slips, such as 0.99 for 99%.

use std::borrow::Cow;

use crate::model::{
    marks::keys::VAR,
    plan::{after::After, analysis::Check, source::Builtin, spec::Plan, template::Values},
    values::{handle::Handle, json::to_text, span::Span},
};

const MOST_OVERRIDES: usize = 50;
/// A check that lets more than half of the requests fail protects nobody.
const LEAST_SUCCESS_RATE: f64 = 50.0;
const LONGEST_DURATION_MILLIS: f64 = 60_000.0;
const MOST_NEGLIGIBLE: f64 = 20.0;

/// Each starts with its field, and ends with the remedy.
pub(crate) fn of_plan(plan: &Plan) -> Vec<String> {
    with_overrides(plan, &Values::new())
}

pub(crate) fn of_kind(plan: &Plan, workload: &Handle) -> Option<String> {
    let kind = workload.kind.name();
    (plan.stops() && !workload.facts().can_stop)
        .then(|| format!("onFailure: Stop applies only to StatefulSets, so a failure rolls this {kind} back"))
}

/// The same, for a workload whose annotations override these variables.
pub(crate) fn with_overrides(plan: &Plan, overrides: &Values) -> Vec<String> {
    let (mut plan, mut found) = (Cow::Borrowed(plan), Vec::new());
    for (name, value) in overrides.iter().take(MOST_OVERRIDES) {
        match plan.to_mut().vars.get_mut(name) {
            Some(declared) => declared.clone_from(value),
            None => found
                .push(format!("spec.vars: the annotation {VAR}{name} does nothing; declare {name} here, or remove it")),
        }
    }
    for (index, check) in plan.checks().iter().enumerate().filter(|(_, check)| check.decides()) {
        let builtin = check.prometheus.as_ref().and_then(|source| source.builtin);
        let doubt = match plan.example_of(check) {
            Ok(filled) => of_check(&filled, builtin)
                .map(|(field, cause)| format!("{field}: check {} can hardly fail, because {cause}", check.name)),
            Err(fault) => Some(fault),
        };
        let Some(doubt) = doubt else { continue };
        let used = overrides.keys().find(|name| to_text(check).contains(&format!("vars.{name}")));
        let origin = used.map(|name| format!(" (the workload's annotation {VAR}{name} overrides the plan)"));
        found.push(format!("spec.analysis.checks[{index}].{doubt}{}", origin.unwrap_or_default()));
    }
    for (index, hook) in plan.hooks.iter().enumerate() {
        let fault = plan.fault_in_templates(hook);
        found.extend(fault.map(|it| {
            format!("spec.hooks[{index}].{it}, so hook {} is not called; correct the workload's annotation", hook.name)
        }));
    }
    found.extend(of_guards(&plan));
    found
}

fn of_guards(plan: &Plan) -> Vec<String> {
    let mut found = Vec::new();
    for (index, blocker) in plan.blockers.iter().enumerate() {
        let query = blocker.prometheus.as_ref().map_or("", |it| it.query.trim());
        // Within brackets it may be summed up, and compared again.
        let last = query.rsplit(['<', '>', '=']).next().unwrap_or_default();
        if last.trim_start().starts_with("bool ") && !last.contains(')') {
            let cause = "a comparison with bool always has a result, so it always blocks; remove bool";
            found.push(format!("spec.blockers[{index}].prometheus.query: {cause}"));
        }
    }
    let of_steps =
        plan.steps.iter().enumerate().map(|(index, step)| (format!("steps[{index}].gate"), step.gate.as_ref()));
    let ends = [("gates.confirmRollout", plan.rollout_gate()), ("gates.confirmPromotion", plan.promotion_gate())];
    let is_plain = |after: &After| after.url.as_ref().is_some_and(|url| url.starts_with("http://"));
    for (field, gate) in ends.map(|(field, gate)| (field.to_owned(), gate)).into_iter().chain(of_steps) {
        if let Some(index) = gate.and_then(|gate| gate.after.iter().position(is_plain)) {
            let cause = "the token goes out unencrypted, and anybody on the way could open the gate; use https://";
            found.push(format!("spec.{field}.after[{index}].url: {cause}"));
        }
    }
    if let Some(check) = plan.baked_checks().find(|it| it.compare.is_some() && plan.steps.is_empty()) {
        let cause = "only compare.negligible limits it, because stable is measured during steps; add a step";
        found.push(format!("spec.bake: check {} has nothing to compare with, and {cause}", check.name));
    }
    found
}

fn of_check(check: &Check, builtin: Option<Builtin>) -> Option<(&'static str, String)> {
    let (min, max) = check.limits();
    if let Some(probe) = &check.probe {
        if let Some(status) = probe.expect_status.iter().find(|status| **status >= 500) {
            return Some(("probe.expectStatus", format!("the server error {status} counts as a success; remove it")));
        }
        let latency = probe.max_p99.as_ref().and_then(|limit| limit.parse::<Span>().ok());
        if let Some(limit) = latency.filter(|limit| *limit > probe.patience() && min == Some(0.0)) {
            return Some(("probe.maxP99", format!("requests time out before {limit}; lower it, or raise timeout")));
        }
        // With a minimum of 0 and a limit on latency, it plainly judges latency alone.
        if let Some(cause) = min.filter(|min| *min > 0.0 || latency.is_none()).and_then(low_rate) {
            return Some(("probe.minSuccessRate", cause));
        }
    }
    if let Some(compare) = &check.compare {
        let percent = Some(compare.negligible_percent()).filter(|percent| *percent > MOST_NEGLIGIBLE)?;
        return Some((
            "compare.negligible",
            format!("{percent}% of the requests may be bad; use a percentage such as 1"),
        ));
    }
    let query = check
        .prometheus
        .as_ref()
        .and_then(|it| it.query.as_ref())
        .or(check.web.as_ref().and_then(|it| it.query.as_ref()));
    match (builtin, min, max) {
        _ if check.probe.is_some() => None,
        (Some(Builtin::RequestSuccessRate), None, _) => {
            Some(("min", "any low rate passes; set min, such as 99".into()))
        }
        (Some(Builtin::RequestSuccessRate), Some(min), _) => Some(("min", low_rate(min)?)),
        (Some(Builtin::RequestDuration), _, max) if max.is_none_or(|max| max >= LONGEST_DURATION_MILLIS) => {
            Some(("max", "requests may take a minute or more; set max in milliseconds, such as 500".into()))
        }
        (None, Some(0.0), None) => {
            Some(("min", "a rate or a count is never below 0; raise min, or set max in its place".into()))
        }
        (None, Some(min), None) if min < 1.0 && query.is_some_and(|query| gives_percent(query)) => {
            Some(("min", low_rate(min)?))
        }
        (None, None, Some(max)) if max >= 100.0 && query.is_some_and(|query| gives_percent(query)) => {
            Some(("max", "a percentage is never above 100; lower max".into()))
        }
        _ => None,
    }
}

fn low_rate(min: f64) -> Option<String> {
    let remedy = match (min * 1e6).round() / 1e4 {
        meant if min > 0.0 && min <= 1.0 => format!("the limit is a percentage, so for {meant}% write {meant}"),
        _ => "use a percentage such as 99".to_owned(),
    };
    (min < LEAST_SUCCESS_RATE).then(|| format!("only {min}% of the requests must succeed; {remedy}"))
}

/// Whether the query is a ratio that is multiplied by 100.
fn gives_percent(query: &str) -> bool {
    let bare: String = query.split_whitespace().collect();
    bare.contains('/') && (bare.starts_with("100*") || bare.ends_with("*100"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::validate::read_plan;

    #[test]
    fn an_override_is_named() {
        let check = json!({"name": "a", "probe": {"minSuccessRate": "{{ vars.rate }}"}});
        let spec = json!({"vars": {"rate": "99"}, "steps": [{"weight": 5}], "analysis": {"checks": [check]}});
        for (name, value, phrase) in
            [("rate", "0", "hardly fail"), ("rate", "abc", "not a number"), ("rat", "5", "nothing")]
        {
            let found = with_overrides(&read_plan(&spec).unwrap(), &[(name.into(), value.into())].into()).concat();
            assert!(found.contains(phrase) && found.contains(&format!("{VAR}{name} ")), "{found}");
        }
    }

    #[test]
    fn a_guard_that_cannot_work_as_meant_is_named() {
        let blocker =
            |query| json!({"blockers": [{"name": "a", "prometheus": {"address": "http://a", "query": query}}]});
        let checks = json!({"checks": [{"name": "a", "probe": {}, "compare": {}}]});
        let after =
            |url| json!({"steps": [{"weight": 5, "gate": {"after": [{"url": url, "secretRef": {"name": "a"}}]}}]});
        for (spec, phrase) in [
            (after("http://staging"), "spec.steps[0].gate.after[0].url: the token goes out unencrypted"),
            (after("https://staging"), ""),
            (blocker("rate >= bool 2"), "always blocks"),
            (blocker("sum(rate > bool 2) > 3"), ""),
            (json!({"analysis": checks, "bake": {"duration": "1m"}}), "nothing to compare with"),
            (json!({"analysis": checks, "bake": {"duration": "1m"}, "steps": [{"weight": 5}]}), ""),
        ] {
            let found = of_plan(&read_plan(&spec).unwrap()).concat();
            assert!(found.contains(phrase) && found.is_empty() == phrase.is_empty(), "{spec}: {found}");
        }
    }

    #[test]
    fn a_check_that_can_hardly_fail_is_named() {
        let prometheus = |source: Value, limits: Value| {
            let mut check = json!({"prometheus": {"address": "http://a"}});
            [json!({"prometheus": source}), limits].iter().for_each(|part| json_patch::merge(&mut check, part));
            check
        };
        let builtin = |name: &str, limits| prometheus(json!({"builtin": name, "from": "Pod"}), limits);
        let query = |text: &str, limits| prometheus(json!({"query": text}), limits);
        for (mut check, phrase) in [
            (json!({"probe": {"minSuccessRate": 0.99}}), "for 99% write 99"),
            (json!({"probe": {"minSuccessRate": "{{ vars.rate }}"}}), "for 99.5% write 99.5"),
            (json!({"probe": {"minSuccessRate": 0}}), "only 0% of"),
            (json!({"probe": {"minSuccessRate": 0, "maxP99": "5s"}}), "time out before 5s"),
            (json!({"probe": {"expectStatus": [200, 503]}}), "server error 503"),
            (json!({"probe": {}, "compare": {"negligible": 50}}), "50% of the requests may be bad"),
            (builtin("request-success-rate", json!({"min": 0.99})), "for 99% write 99"),
            (builtin("request-success-rate", json!({"max": 100})), "any low rate"),
            (builtin("request-duration", json!({"min": 500})), "a minute or more"),
            (query("a", json!({"min": 0})), "never below 0"),
            (query("a / b * 100", json!({"min": 0.95})), "for 95% write 95"),
            (query("100 * a / b", json!({"max": 100})), "never above 100"),
            (json!({"probe": {}}), ""),
            (json!({"probe": {"minSuccessRate": 0, "maxP99": "1s"}}), ""),
            (json!({"probe": {"minSuccessRate": 0.99}, "mode": "Report"}), ""),
            (builtin("request-success-rate", json!({"min": 99})), ""),
            (builtin("request-duration", json!({"max": 500})), ""),
            (query("a / b", json!({"min": 0.99})), ""),
        ] {
            check["name"] = "a".into();
            let spec = json!({"vars": {"rate": "0.995"}, "steps": [{"weight": 5}], "analysis": {"checks": [check]}});
            let found = of_plan(&read_plan(&spec).unwrap()).concat();
            assert!(found.contains(phrase) && found.is_empty() == phrase.is_empty(), "{spec}: {found}");
        }
    }
}
