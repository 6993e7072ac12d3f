//! What the engine asks to have measured, what comes back, and how that is judged.

use jiff::Timestamp;

use crate::model::{
    analysis::{Check, Limit, OnNoData, Probe, Verdict},
    hook::Hook,
    json::one_line,
    span::Span,
};

/// One measurement or call. The worker runs it for as long as the engine keeps asking for an equal one.
#[derive(Clone, Debug, PartialEq)]
pub struct Task {
    /// Tells the revision, step and definition that it is for from all others.
    pub scope: String,
    /// The end of the last measurement, which makes this one another task.
    pub after: Option<Timestamp>,
    pub is_of_cluster_plan: bool,
    pub work: Work,
}

impl Task {
    /// A call that is under way is not made again just because the phase in its payload has moved on.
    pub fn is_same_as(&self, other: &Self) -> bool {
        (&self.scope, self.after) == (&other.scope, other.after)
            && (matches!(self.work, Work::Call { .. }) || self.work == other.work)
    }
}

/// Templates are filled in.
#[derive(Clone, Debug, PartialEq)]
pub enum Work {
    /// `pods` changes when the canary is resized or loses a pod, since a probe must then find its pods again.
    Probe {
        probe: Probe,
        interval: Span,
        pod_hash: String,
        pods: (u32, u32),
    },
    Query(Box<Check>),
    Call {
        hook: Hook,
        payload: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Measurement {
    pub scope: String,
    pub ended: Timestamp,
    pub reading: Reading,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    /// A hook said yes.
    Agreed,
    Number(f64),
    Empty,
    Several(usize),
    Error(String),
    Requests {
        sent: u32,
        failed: u32,
        p99: Span,
        first_failure: String,
    },
}

pub(super) fn judge(check: &Check, reading: &Reading) -> (Verdict, String) {
    let no_data = |message: &str| match check.on_no_data.unwrap_or(OnNoData::Wait) {
        OnNoData::Wait => (Verdict::NoData, message.to_owned()),
        OnNoData::Fail => (Verdict::Failed, format!("{message}, and onNoData is Fail")),
        OnNoData::Pass => (Verdict::Passed, format!("{message}, and onNoData is Pass")),
    };
    let (min, max) = (check.min.as_ref().and_then(Limit::number), check.max.as_ref().and_then(Limit::number));
    match reading {
        Reading::Error(cause) => (Verdict::Error, format!("it could not be measured: {}", one_line(cause, 300))),
        Reading::Several(count) => (Verdict::Error, format!("the result has {count} values; aggregate them into one")),
        Reading::Empty | Reading::Agreed => no_data("the result is empty"),
        Reading::Number(value) if value.is_nan() => no_data("the result is NaN, as from a ratio with no traffic"),
        Reading::Number(value) => match (min.filter(|min| value < min), max.filter(|max| value > max)) {
            (Some(min), _) => (Verdict::Failed, format!("{value} is below the minimum of {min}")),
            (_, Some(max)) => (Verdict::Failed, format!("{value} is above the maximum of {max}")),
            _ => (Verdict::Passed, format!("{value} is within its limits")),
        },
        Reading::Requests { sent: 0, .. } => (Verdict::Error, "no request was sent".into()),
        Reading::Requests { sent, failed, p99, first_failure } => {
            let probe = check.probe.clone().unwrap_or_default();
            let needed = probe.min_success_rate.as_ref().and_then(Limit::number).unwrap_or(99.0);
            let succeeded = sent.saturating_sub(*failed);
            let summary = format!("{succeeded} of {sent} requests succeeded");
            match probe.max_p99.and_then(|limit| limit.parse::<Span>().ok()).filter(|limit| p99 > limit) {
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

#[cfg(test)]
mod tests {
    use super::*;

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
}
