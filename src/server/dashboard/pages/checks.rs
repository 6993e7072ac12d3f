//! Each check's result, with a chart for each thing that it judges.

use serde_json::{Value, json};

use crate::model::{
    analysis::{Check, CheckStatus, Sample},
    source::Builtin,
    status::RevisionStatus,
};

const SUCCESS: (&str, &str) = ("Successful requests", "%");
const LATENCY: (&str, &str) = ("99th percentile of latency", "ms");

/// What a check's value is, and its unit. Only the author of a query knows its unit.
fn quantity(check: Option<&Check>) -> (&'static str, &'static str) {
    match (check, check.and_then(|it| it.prometheus.as_ref()?.builtin)) {
        (Some(Check { compare: Some(_), .. }), _) => ("The canary's bad requests", "%"),
        (Some(Check { logs: Some(_), .. }), _) => ("Lines of errors that stable lacks", ""),
        (Some(Check { probe: Some(_), .. }), _) | (_, Some(Builtin::RequestSuccessRate)) => SUCCESS,
        (_, Some(Builtin::RequestDuration)) => LATENCY,
        _ => ("The query's result", ""),
    }
}

fn chart(
    found: &CheckStatus,
    (title, unit): (&str, &str),
    (min, max): (Option<f64>, Option<f64>),
    value: fn(&Sample) -> Option<f64>,
) -> Option<Value> {
    let point = |sample: &Sample| {
        let value = value(sample)?;
        let is_outside = min.is_some_and(|min| value < min) || max.is_some_and(|max| value > max);
        let state = match (is_outside, sample.failed) {
            (true, _) => "failed",
            (_, true) if min.or(max).is_none() => "failed",
            // It failed for what another chart shows.
            (_, true) => "void",
            _ => "passed",
        };
        Some(json!({"at": sample.at, "value": value, "state": state}))
    };
    let points: Vec<Value> = found.samples.iter().filter_map(point).collect();
    (!points.is_empty()).then(|| json!({"title": title, "unit": unit, "min": min, "max": max, "points": points}))
}

pub(super) fn of(status: &RevisionStatus) -> Vec<Value> {
    let shown = |found: &CheckStatus| {
        let check = status.plan.as_ref().and_then(|plan| plan.spec.checks().iter().find(|it| it.name == found.name));
        let charts = [
            chart(found, quantity(check), (found.min, found.max), |sample| Some(sample.value)),
            chart(found, LATENCY, (None, found.max_p99), |sample| sample.p99),
        ];
        json!({
            "name": found.name, "result": found.result, "message": found.message, "onlyReports": check.is_some_and(|it| !it.decides()),
            "charts": charts.into_iter().flatten().collect::<Vec<_>>(),
        })
    };
    status.checks.iter().filter(|found| found.step > 0).map(shown).collect()
}
