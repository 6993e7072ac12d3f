//! What can be wrong with a plan's variables and checks.

use http::{HeaderName, Method, Uri};

use super::Faults;
use crate::model::{
    analysis::{Check, Limit, Probe, Protocol},
    names,
    plan::Plan,
    span::Span,
    template::{self, FACTS, Values},
};

const MOST_CHECKS: usize = 20;
const LONGEST_TEXT: usize = 4096;

pub(super) fn is_url(text: &str) -> bool {
    text.parse::<Uri>().is_ok_and(|url| {
        matches!(url.scheme_str(), Some("http" | "https"))
            && url.authority().is_some_and(|it| !it.as_str().contains('@'))
    })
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
                is_unique && names::is_service_name(&check.name),
                &format!("{field}.name"),
                "use a name of its own, in lower-case letters, digits and dashes",
            );
            let is_used = (1..=plan.last_step()).any(|step| plan.checks_at(step).any(|it| it.name == check.name));
            self.require(is_used, &field, "no step with a canary runs it; add one, or remove the check");
            let interval = plan.interval(check);
            self.require(
                (Span::seconds(1)..=Span::seconds(3600)).contains(&interval),
                &format!("{field}.interval"),
                "use 1s to 1h",
            );
            let mut values: Values = FACTS.map(|fact| (fact.to_owned(), "x".to_owned())).into();
            values.extend(plan.values(check));
            let is_short = crate::model::json::to_text(check).len() <= LONGEST_TEXT;
            match template::fill(check, &values) {
                _ if !is_short => self.require(false, &field, &format!("keep a check under {LONGEST_TEXT} characters")),
                Ok(filled) => self.check(&field, &filled),
                Err(fault) => self.0.push(format!("spec.{field}.{fault}")),
            }
        }
    }

    fn check(&mut self, field: &str, check: &Check) {
        let sources = [check.probe.is_some(), check.prometheus.is_some(), check.web.is_some()];
        self.require(
            sources.iter().filter(|is_set| **is_set).count() == 1,
            field,
            "set exactly one of probe, prometheus and web",
        );
        self.require(check.count != Some(0), &format!("{field}.count"), "use 1 or more");
        let (min, max) = (check.min.as_ref().and_then(Limit::number), check.max.as_ref().and_then(Limit::number));
        if let Some(probe) = &check.probe {
            self.require(
                min.or(max).is_none() && check.on_no_data.is_none(),
                field,
                "a probe takes minSuccessRate and maxP99, and not min, max or onNoData",
            );
            return self.probe(&format!("{field}.probe"), probe);
        }
        self.require(min.or(max).is_some(), field, "any value would pass; set min, max or both");
        self.require(
            min.zip(max).is_none_or(|(min, max)| min <= max),
            field,
            "no value would pass; make min no greater than max",
        );
        self.require(
            check.url().is_none_or(is_url),
            field,
            "give a URL that starts with http:// or https://, and keep credentials in secretRef",
        );
        self.require(
            check.secret().is_none_or(|it| names::is_object_name(&it.name)),
            field,
            "give secretRef the name of a Secret",
        );
        if let Some(web) = &check.web {
            let is_path = web.json_path.matches(['(', '[']).count() <= 16
                && jsonpath_rust::parser::parse_json_path(&web.json_path).is_ok();
            self.require(
                is_path,
                &format!("{field}.web.jsonPath"),
                "write a short RFC 9535 path, such as $.errors.rate",
            );
            self.headers(&format!("{field}.web"), &web.headers);
        }
    }

    fn probe(&mut self, field: &str, probe: &Probe) {
        let mut require =
            |holds: bool, name: &str, remedy: &str| self.require(holds, &format!("{field}.{name}"), remedy);
        require(probe.port.is_none_or(|port| (1..=65535).contains(&port)), "port", "use 1 to 65535");
        require(probe.rate.is_none_or(|rate| (1..=200).contains(&rate)), "rate", "use 1 to 200");
        require(
            probe.timeout.is_none_or(|timeout| timeout > Span::ZERO && timeout <= Span::seconds(10)),
            "timeout",
            "use more than 0, up to 10s",
        );
        require(
            probe.path.as_ref().is_none_or(|path| path.starts_with('/') && path.parse::<Uri>().is_ok()),
            "path",
            "start it with /, and use no spaces",
        );
        require(
            probe.method.as_ref().is_none_or(|method| method.parse::<Method>().is_ok() && method != "CONNECT"),
            "method",
            "use one such as GET or POST",
        );
        require(
            probe.expect_status.iter().all(|status| (200..600).contains(status)),
            "expectStatus",
            "use statuses from 200 to 599",
        );
        let rate = probe.min_success_rate.as_ref().and_then(Limit::number);
        require(
            rate.is_none_or(|rate| (0.0..=100.0).contains(&rate)),
            "minSuccessRate",
            "use a percentage from 0 to 100",
        );
        let is_plain = [&probe.path, &probe.method, &probe.body, &probe.expect_text].iter().all(|it| it.is_none())
            && probe.expect_status.is_empty();
        require(
            probe.protocol != Some(Protocol::Grpc) || is_plain,
            "protocol",
            "GRPC calls the health service; remove path, method, body and the expectations",
        );
        self.headers(field, &probe.headers);
    }

    fn headers(&mut self, field: &str, headers: &Values) {
        let is_valid = |(name, value): (&String, &String)| {
            name.parse::<HeaderName>().is_ok() && value.parse::<http::HeaderValue>().is_ok()
        };
        self.require(
            headers.iter().all(is_valid),
            &format!("{field}.headers"),
            "use names without spaces, and values on one line",
        );
    }
}
