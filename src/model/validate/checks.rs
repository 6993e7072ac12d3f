//! What can be wrong with a plan's variables and checks.

use http::Uri;

use super::faults::Faults;
use crate::model::{
    plan::{
        analysis::Check,
        compare::Compare,
        limit::Limit,
        source::{Builtin, Preset},
        spec::Plan,
    },
    values::{json::to_text, span::Span, syntax},
};

const MOST_CHECKS: usize = 20;
const LONGEST_TEXT: usize = 4096;

pub fn is_url(text: &str) -> bool {
    text.parse::<Uri>().is_ok_and(|url| {
        matches!(url.scheme_str(), Some("http" | "https"))
            && url.authority().is_some_and(|it| !it.as_str().contains('@'))
    })
}

pub(super) fn is_one_of(choices: &[bool]) -> bool {
    choices.iter().filter(|is_set| **is_set).count() == 1
}

impl Faults {
    pub(super) fn analysis(&mut self, plan: &Plan) {
        let checks = plan.checks();
        self.require(checks.len() <= MOST_CHECKS, "analysis.checks", &format!("use at most {MOST_CHECKS}"));
        self.require(plan.hook_interval() >= Span::seconds(1), "analysis.interval", "use 1s or more");
        self.require(plan.failure_threshold() >= 1, "analysis.failureThreshold", "use 1 or more");
        for (index, step) in (0..).zip(&plan.steps) {
            let field = format!("steps[{index}].checks");
            let named = step.checks.as_deref().unwrap_or_default();
            self.require(
                named.iter().all(|name| checks.iter().any(|it| it.name == *name)),
                &field,
                "name only checks from analysis.checks",
            );
            self.require(
                named.is_empty() || plan.size_at(index + 1, 100) > 0,
                &field,
                "there is no canary yet; give the step replicas or a weight",
            );
        }
        for (index, check) in checks.iter().enumerate().take(MOST_CHECKS) {
            let field = format!("analysis.checks[{index}]");
            let is_unique = checks.iter().filter(|other| other.name == check.name).count() == 1;
            self.require(
                is_unique && syntax::is_service_name(&check.name),
                &format!("{field}.name"),
                "use a name of its own, in lower-case letters, digits and dashes",
            );
            let is_used = (1..=plan.last_step()).any(|step| plan.checks_at(step).any(|it| it.name == check.name));
            self.require(
                is_used || plan.baked_checks().any(|it| it.name == check.name),
                &field,
                "no step with a canary runs it; add one or a bake, or remove the check",
            );
            let interval = plan.interval(check);
            self.require(
                (Span::seconds(1)..=Span::seconds(3600)).contains(&interval),
                &format!("{field}.interval"),
                "use 1s to 1h",
            );
            self.require(
                interval >= Span::seconds(120)
                    || check.web.as_ref().is_none_or(|it| it.preset != Some(Preset::CloudWatch)),
                &format!("{field}.interval"),
                "CloudWatch is asked about the whole minutes within it; use 2m or more",
            );
            let sources = [
                check.probe.is_some(),
                check.prometheus.is_some(),
                check.web.is_some(),
                check.job.is_some(),
                check.logs.is_some(),
            ];
            self.require(is_one_of(&sources), &field, "set exactly one of probe, prometheus, web, job and logs");
            check.prometheus.iter().for_each(|source| self.prometheus(&format!("{field}.prometheus"), source, plan));
            let is_short = to_text(check).len() <= LONGEST_TEXT;
            match plan.example_of(check) {
                _ if !is_short => self.require(false, &field, &format!("keep a check under {LONGEST_TEXT} characters")),
                Ok(filled) => self.check(&field, &filled),
                Err(fault) => self.0.push(format!("spec.{field}.{fault}")),
            }
        }
    }

    fn check(&mut self, field: &str, check: &Check) {
        self.require(check.count != Some(0), &format!("{field}.count"), "use 1 or more");
        self.require(
            check.url().is_none_or(is_url),
            field,
            "give a URL that starts with http:// or https://, and keep credentials in secretRef",
        );
        self.require(
            check.secret().is_none_or(|it| syntax::is_object_name(&it.name)),
            field,
            "give secretRef the name of a Secret",
        );
        self.require(
            check.compare.is_some() || check.prometheus.as_ref().is_none_or(|it| it.counters.is_none()),
            field,
            "counters are for a comparison; add compare: {}",
        );
        check.probe.iter().for_each(|probe| self.probe(&format!("{field}.probe"), probe));
        self.require(
            !check.decides() || check.probe.as_ref().is_none_or(|probe| probe.gateway.is_none()),
            &format!("{field}.mode"),
            "a probe through a gateway also reaches stable pods, whose answers would hide the canary's; set it to Report, and judge with another check",
        );
        check.web.iter().for_each(|web| self.web(&format!("{field}.web"), web));
        self.require(
            check.job.as_ref().is_none_or(|job| syntax::is_object_name(&job.cron_job)),
            &format!("{field}.job.cronJob"),
            "give the name of a CronJob",
        );
        let (min, max) = (check.min.as_ref().and_then(Limit::number), check.max.as_ref().and_then(Limit::number));
        if let Some(compare) = &check.compare {
            self.require(min.or(max).is_none(), field, "compare takes no min or max; put those in a second check");
            return self.compare(&format!("{field}.compare"), compare, check);
        }
        if let Some(logs) = &check.logs {
            self.require(min.or(max).is_none(), field, "logs are judged against stable's; remove min and max");
            return self.logs(&format!("{field}.logs"), logs);
        }
        if check.probe.is_some() || check.job.is_some() {
            let remedy = if check.job.is_some() {
                "a Job succeeds or fails, so remove min, max and onNoData"
            } else {
                "a probe takes minSuccessRate and maxP99, and not min, max or onNoData"
            };
            return self.require(min.or(max).is_none() && check.on_no_data.is_none(), field, remedy);
        }
        self.require(min.or(max).is_some(), field, "any value would pass; set min, max or both");
        self.require(
            min.zip(max).is_none_or(|(min, max)| min <= max),
            field,
            "no value would pass; make min no greater than max",
        );
    }

    fn compare(&mut self, field: &str, compare: &Compare, check: &Check) {
        let (probe, source) = (check.probe.as_ref(), check.prometheus.as_ref());
        self.require(
            probe.is_some_and(|it| it.gateway.is_none()) || source.is_some_and(|it| it.query.is_none()),
            field,
            "it needs request counts from both stable and the canary; use a probe without gateway, or a prometheus builtin or counters",
        );
        self.require(
            probe.is_none_or(|it| it.min_success_rate.is_none() && it.max_p99.is_none()),
            field,
            "it takes no minSuccessRate or maxP99; put those in a second check",
        );
        let mut require =
            |holds: bool, name: &str, remedy: &str| self.require(holds, &format!("{field}.{name}"), remedy);
        require((1.5..=10.0).contains(&compare.tolerated_ratio()), "tolerance", "use a ratio from 1.5 to 10");
        require(
            compare.negligible.is_none_or(|percent| (0.001..=50.0).contains(&percent)),
            "negligible",
            "use a percentage from 0.001 to 50",
        );
        let is_slow = compare.slower_than.is_some();
        require(
            source.is_none_or(|it| is_slow == (it.builtin == Some(Builtin::RequestDuration))),
            "slowerThan",
            "set it for the builtin request-duration, to a bucket boundary (le) of the histogram, and for no other Prometheus source",
        );
        require(
            compare.slower_than.is_none_or(|it| it > Span::ZERO && probe.is_none_or(|probe| it < probe.patience())),
            "slowerThan",
            "use more than 0, and less than a probe's timeout",
        );
    }
}
