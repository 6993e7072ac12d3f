//! Judges what a check has measured.

use super::task::{Reading, Task, Work};
use crate::model::{
    analysis::{Check, OnNoData, Verdict},
    compare::{Compare, Conclusion, Evidence, Tally},
    hook::HookType,
    json::one_line,
};

fn without_data(check: &Check, message: &str) -> (Verdict, String) {
    match check.on_no_data.unwrap_or(OnNoData::Wait) {
        OnNoData::Wait => (Verdict::NoData, message.to_owned()),
        OnNoData::Fail => (Verdict::Failed, format!("{message}, and onNoData is Fail")),
        OnNoData::Pass => (Verdict::Passed, format!("{message}, and onNoData is Pass")),
    }
}

/// Adds a reading to the step's `evidence`, and judges the whole of it.
pub(crate) fn weigh(
    check: &Check,
    compare: &Compare,
    evidence: &mut Evidence,
    comparisons: u32,
    reading: &Reading,
) -> (Verdict, String) {
    let Reading::Counts { canary, stable } = *reading else { return judge(check, reading) };
    evidence.add(compare, canary, stable);
    let what = compare.slower_than.map_or("failed".to_owned(), |limit| {
        format!("{}took over {limit}", if check.probe.is_some() { "failed or " } else { "" })
    });
    let (own, other) = (evidence.canary, evidence.stable);
    let counts = format!(
        "{} of the canary's {} requests {what}, and {} of stable's {}",
        own.bad, own.total, other.bad, other.total
    );
    match evidence.conclusion(compare, comparisons) {
        Some(Conclusion::Worse) => (Verdict::Failed, format!("it is worse than stable: {counts}")),
        // Two sides that fail alike, as on a wrong path, show nothing about the canary.
        _ if own.total > 0 && own.bad == own.total && other.bad == other.total => (
            Verdict::Error,
            format!("no request was good on the canary or on stable, so check what is measured: {counts}"),
        ),
        Some(Conclusion::Negligible) => {
            (Verdict::Passed, format!("its rate of bad requests is under {}%: {counts}", compare.negligible_percent()))
        }
        Some(Conclusion::WithinTolerance) => (
            Verdict::Passed,
            format!("its rate of bad requests is under {} times stable's: {counts}", compare.tolerated_ratio()),
        ),
        None if canary.total == 0 => without_data(check, "the canary had no requests"),
        None if stable.total == 0 && own.bad > 0 => {
            without_data(check, &format!("stable had no requests to compare with: {counts}"))
        }
        None if check.on_no_data == Some(OnNoData::Pass) => {
            without_data(check, &format!("not enough evidence: {counts}"))
        }
        None => (Verdict::Inconclusive, format!("not enough evidence: {counts}")),
    }
}

/// With stable gone, only the share of bad requests that counts as negligible is left to judge by.
pub(crate) fn weigh_alone(
    check: &Check,
    compare: &Compare,
    evidence: &mut Evidence,
    canary: Tally,
) -> (Verdict, String) {
    let found = weigh(check, compare, evidence, 1, &Reading::Counts { canary, stable: Tally::default() });
    let (Tally { total, bad }, limit) = (canary, compare.negligible_percent());
    match found {
        _ if f64::from(bad) * 100.0 > limit * f64::from(total) => {
            let cause = format!(
                "with no stable pods to compare with, at most {limit}% may be bad; raise compare.negligible to allow more"
            );
            (Verdict::Failed, format!("{bad} of {total} requests were bad, and {cause}"))
        }
        (Verdict::NoData, message) if total > 0 => (Verdict::Inconclusive, message),
        found => found,
    }
}

/// For the bake. A late failure would drown in the sum of all intervals, so each is also judged by itself, as one of `looks`.
pub(crate) fn weigh_against_before(
    check: &Check,
    compare: &Compare,
    evidence: &mut Evidence,
    (latest, before): (Tally, Tally),
    looks: u32,
) -> (Verdict, String) {
    (evidence.canary, evidence.stable) = (evidence.canary.plus(latest), before);
    let counts = |own: Tally| {
        let (bad, total) = (before.bad, before.total);
        format!("{} of {} requests were bad, and before the promotion {bad} of stable's {total}", own.bad, own.total)
    };
    let parts = [(latest, looks.saturating_mul(2)), (evidence.canary, 2)];
    match parts.into_iter().find(|(own, looks)| compare.is_worse_than_before(*own, before, *looks)) {
        _ if latest.total == 0 => without_data(check, "the new pods had no requests"),
        Some((own, _)) => (Verdict::Failed, format!("it is worse than stable was: {}", counts(own))),
        None => (Verdict::Passed, format!("it is not worse than stable was: {}", counts(evidence.canary))),
    }
}

/// The one number that stands for a reading in a chart.
pub(crate) fn value(reading: &Reading) -> Option<f64> {
    let percent = |part: u32, all: u32| 100.0 * f64::from(part) / f64::from(all);
    let value = match reading {
        Reading::Number(value) => *value,
        Reading::Requests { sent, failed, .. } => percent(sent.saturating_sub(*failed), *sent),
        Reading::Counts { canary, .. } => percent(canary.bad, canary.total),
        Reading::Logs(found) => found.0.new_lines.into(),
        _ => return None,
    };
    value.is_finite().then_some(value)
}

pub(crate) fn judge(check: &Check, reading: &Reading) -> (Verdict, String) {
    let no_data = |message: &str| without_data(check, message);
    let (min, max) = check.limits();
    match reading {
        Reading::Error(cause) => (Verdict::Error, format!("it could not be measured: {}", one_line(cause, 300))),
        Reading::Several(count) => (Verdict::Error, format!("the result has {count} values; aggregate them into one")),
        Reading::Ran { has_succeeded, message } => {
            (if *has_succeeded { Verdict::Passed } else { Verdict::Failed }, one_line(message, 300))
        }
        Reading::Logs(found) if found.0.result == Verdict::NoData => no_data(&found.0.message),
        Reading::Logs(found) => (found.0.result, found.0.message.clone()),
        Reading::Empty | Reading::Agreed | Reading::Counts { .. } | Reading::Polled(..) => {
            no_data("the result is empty")
        }
        Reading::Number(value) if value.is_nan() => no_data("the result is NaN, as from a ratio with no traffic"),
        Reading::Number(value) => match (min.filter(|min| value < min), max.filter(|max| value > max)) {
            (Some(min), _) => (Verdict::Failed, format!("{value} is below the minimum of {min}")),
            (_, Some(max)) => (Verdict::Failed, format!("{value} is above the maximum of {max}")),
            _ => (Verdict::Passed, format!("{value} is within its limits")),
        },
        Reading::Requests { sent: 0, .. } => (Verdict::Error, "no request was sent".into()),
        Reading::Requests { sent, failed, p99, first_failure } => {
            let needed = min.unwrap_or(100.0);
            let succeeded = sent.saturating_sub(*failed);
            let summary = format!("{succeeded} of {sent} requests succeeded");
            match check.latency_limit().filter(|limit| p99 > limit) {
                _ if f64::from(succeeded) * 100.0 < needed * f64::from(*sent) => (
                    Verdict::Failed,
                    format!("{summary}, and {needed}% must; the first failure was {}", one_line(first_failure, 200)),
                ),
                Some(limit) => (Verdict::Failed, format!("the 99th percentile of latency is {p99}, above {limit}")),
                None => (Verdict::Passed, format!("{summary}, with a 99th percentile of {p99}")),
            }
        }
    }
}

impl Task {
    /// Whether this reading can roll the revision back.
    pub(crate) fn is_alarmed_by(&self, reading: &Reading) -> bool {
        let fails = |check: &Check| judge(check, reading).0 == Verdict::Failed;
        match (&self.work, reading) {
            (_, Reading::Counts { canary, .. }) => canary.bad > 0 || canary.total == 0,
            (Work::Probe(probing), _) => fails(&Check { probe: Some(probing.probe.clone()), ..Check::default() }),
            (Work::Query(check, _), _) => fails(check),
            (Work::Job(_) | Work::Logs(_), _) => fails(&Check::default()),
            (Work::Call { hook, .. }, Reading::Agreed) => hook.is(HookType::Rollback),
            (Work::Call { hook, .. }, _) => hook.is(HookType::Rollout) || hook.is(HookType::PreRollout),
            (Work::Count(..) | Work::Alert(..) | Work::Poll(_), _) => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::analysis::Limit;

    #[test]
    fn missing_evidence_passes_only_where_the_plan_says_so() {
        let readings = [
            Reading::Empty,
            Reading::Number(f64::NAN),
            Reading::Several(2),
            Reading::Error("down".into()),
            Reading::Number(f64::INFINITY),
        ];
        let judged = |on_no_data| {
            readings
                .each_ref()
                .map(|it| judge(&Check { max: Some(Limit(1.into())), on_no_data, ..Check::default() }, it))
        };
        let verdicts = |on_no_data| judged(on_no_data).map(|(verdict, _)| verdict);
        use Verdict::{Error, Failed, NoData, Passed};
        assert_eq!(verdicts(None), [NoData, NoData, Error, Error, Failed]);
        assert_eq!(verdicts(Some(OnNoData::Pass)), [Passed, Passed, Error, Error, Failed]);
        assert_eq!(verdicts(Some(OnNoData::Fail)), [Failed, Failed, Error, Error, Failed]);
        assert_eq!(
            judged(None).map(|(_, message)| message).into_iter().collect::<std::collections::BTreeSet<_>>().len(),
            5
        );
    }

    #[test]
    fn a_comparison_passes_only_on_evidence() {
        use Verdict::*;
        for (canary, stable, on_no_data, verdict) in [
            ((50, 0), (50, 0), None, Inconclusive),
            ((50, 0), (50, 0), Some(OnNoData::Fail), Inconclusive),
            ((50, 0), (50, 0), Some(OnNoData::Pass), Passed),
            ((0, 0), (50, 0), None, NoData),
            ((400, 0), (0, 0), None, Passed),
            ((400, 40), (0, 0), None, NoData),
            ((900, 90), (900, 95), None, Passed),
            ((900, 900), (900, 900), Some(OnNoData::Pass), Error),
            ((50, 10), (50, 0), Some(OnNoData::Pass), Failed),
        ] {
            let [canary, stable] = [canary, stable].map(|(total, bad)| Tally { total, bad });
            let (check, reading) = (Check { on_no_data, ..Check::default() }, Reading::Counts { canary, stable });
            assert_eq!(
                weigh(&check, &Compare::default(), &mut Evidence::default(), 1, &reading).0,
                verdict,
                "{reading:?}"
            );
        }
    }
}
