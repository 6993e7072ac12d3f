//! What can be wrong with a plan's traffic, and with how its steps use it.

use http::HeaderName;

use super::faults::Faults;
use crate::model::{
    plan::{
        routing::{MOST_MATCHES, MOST_MIRRORS, Match, SplitBy, Traffic, ValueMatch},
        spec::Plan,
        step::Step,
    },
    values::{kind::Kind, span::Span, syntax},
};

const MOST_ROUTES: usize = 20;
const MOST_CONDITIONS: usize = 8;
const LONGEST_VALUE: usize = 1000;
const NEEDS_ROUTES: &str = "only a router can do that; add traffic.routes, or remove it";

fn is_token(text: &str) -> bool {
    text.len() <= 200 && !text.contains('`') && HeaderName::from_bytes(text.as_bytes()).is_ok()
}

/// A router may put values between backticks in its rules.
fn is_value(text: &str) -> bool {
    (1..=LONGEST_VALUE).contains(&text.len()) && text.chars().all(|c| (' '..='~').contains(&c) && c != '`')
}

impl Faults {
    pub(super) fn traffic(&mut self, plan: &Plan, traffic: &Traffic) {
        for (field, name) in [("service", &traffic.service), ("canaryService", &traffic.canary_service)] {
            self.require(
                name.as_deref().is_none_or(syntax::is_service_name),
                &format!("traffic.{field}"),
                "give a Service's name: up to 63 lower-case letters, digits and dashes",
            );
        }
        let is_routed = !traffic.routes.is_empty();
        if traffic.canary_service.is_some() {
            let field = "traffic.canaryService";
            self.require(traffic.canary_service != traffic.service, field, "use another name than traffic.service");
            let remedy = "it is only created for routes or blue/green; add traffic.routes or remove it";
            self.require(is_routed || plan.switches(), field, remedy);
        }
        self.routes(plan);
        if let Some(sticky) = &traffic.sticky {
            self.require(is_routed, "traffic.sticky", NEEDS_ROUTES);
            let remedy = "clients would stay with stable while its pods go; use capacity Surge, or remove it";
            self.require(!plan.replaces(), "traffic.sticky", remedy);
            let remedy = "give a cookie's name, without spaces or separators";
            self.require(sticky.cookie.as_deref().is_none_or(is_token), "traffic.sticky.cookie", remedy);
            let lasts = sticky.max_age.is_none_or(|age| age >= Span::seconds(1));
            self.require(lasts, "traffic.sticky.maxAge", "use 1s or more");
        }
        if let Some(hand_back) = traffic.hand_back {
            self.require(is_routed, "traffic.handBack", NEEDS_ROUTES);
            self.require((1..=100).contains(&hand_back.decrement), "traffic.handBack.decrement", "use 1 to 100");
            self.require(hand_back.interval >= Span::seconds(1), "traffic.handBack.interval", "use 1s or more");
        }
    }

    fn routes(&mut self, plan: &Plan) {
        self.require(plan.routes().len() <= MOST_ROUTES, "traffic.routes", &format!("list at most {MOST_ROUTES}"));
        for (index, route) in plan.routes().iter().enumerate() {
            let mut require = |holds: bool, field: &str, remedy: &str| {
                self.require(holds, &format!("traffic.routes[{index}].{field}"), remedy)
            };
            let remedy = format!("give a kind as in a manifest, such as {}", Kind::EXAMPLE_ROUTE.name());
            require(syntax::is_kind(&route.kind), "kind", &remedy);
            require(
                route.name.as_deref().is_none_or(syntax::is_object_name),
                "name",
                "give the name of a route in the workload's namespace, or leave it out",
            );
            require(
                route.settle.is_none_or(|settle| settle <= plan.deadline().divided_by(2)),
                "settle",
                "this wait counts towards progressDeadline; use at most half of that",
            );
            let kind = Kind::of_route(&route.kind);
            let remedy = format!("only {} has subsets; remove it", Kind::THOSE_WITH_SUBSETS);
            require(route.split_by.is_none() || kind.is_some_and(Kind::has_subsets), "splitBy", &remedy);
            require(
                (route.split_by == Some(SplitBy::Subset)) == plan.splits_by_subset(),
                "splitBy",
                "with Subset the Service has both versions, which no other route can tell apart; use it for all routes or none",
            );
            require(
                route.assume_features.is_empty() || kind.is_some_and(Kind::has_class),
                "assumeFeatures",
                &format!("only {} are checked against a class; remove it", Kind::THOSE_WITH_A_CLASS),
            );
        }
    }

    /// `index` counts from 0.
    pub(super) fn exposure(&mut self, plan: &Plan, index: u32, step: &Step) {
        let (field, weight) = (format!("steps[{index}]"), plan.weight_at(index + 1));
        let is_routed = !plan.routes().is_empty();
        if plan.switches() {
            self.require(
                [0, 100].contains(&weight),
                &format!("{field}.weight"),
                "with no route, a step with pods and weight 0 makes the Service switch at once; use only 0 and 100, or add traffic.routes",
            );
        }
        self.require(step.matches.is_empty() || is_routed, &format!("{field}.match"), NEEDS_ROUTES);
        self.matches(&format!("{field}.match"), &step.matches);
        let name = format!("{field}.mirror");
        self.require(step.mirror.is_empty() || is_routed, &name, NEEDS_ROUTES);
        self.require(step.mirror.len() <= MOST_MIRRORS, &name, &format!("list at most {MOST_MIRRORS}"));
        for (place, mirror) in step.mirror.iter().enumerate() {
            self.require((1..=100).contains(&mirror.share()), &format!("{name}[{place}].percent"), "use 1 to 100");
            self.matches(&format!("{name}[{place}].match"), &mirror.matches);
        }
        let copies_all = step.mirror.iter().filter(|mirror| mirror.matches.is_empty()).count();
        self.require(copies_all <= 1, &name, "only one entry may be without match; remove the others");
        self.require(
            step.matches.is_empty() || copies_all == step.mirror.len(),
            &name,
            "a request could meet both its match and the step's; use a step for each",
        );
        self.require(
            step.mirror.is_empty() || weight == 0 || plan.sticky().is_none(),
            &name,
            "sticky clients would not be copied; mirror in a step with weight 0",
        );
        if step.baseline {
            self.baseline(plan, index + 1, &format!("{field}.baseline"));
        }
    }

    fn baseline(&mut self, plan: &Plan, step: u32, field: &str) {
        let weight = plan.weight_at(step);
        self.require(plan.size_at(step, 100) > 0, field, "there is no canary yet; give the step replicas or a weight");
        self.require(
            weight <= 50,
            field,
            "the baseline gets the same weight as the canary; use a weight of 50 or less",
        );
        self.require(
            !plan.replaces(),
            field,
            "the baseline's pods run in addition to all the others; use capacity Surge",
        );
        self.require(!plan.splits_by_subset(), field, "it has a Service of its own; use splitBy Host");
        let counted = || plan.checks_at(step).filter(|it| it.compare.is_some()).filter_map(|it| it.prometheus.as_ref());
        self.require(
            counted().next().is_none() || weight > 0 || (plan.routes().is_empty() && !plan.switches()),
            field,
            "at weight 0 it gets no requests for Prometheus to count; give the step a weight, or compare with a probe",
        );
        if let Some(obstacle) = counted().find_map(|source| source.from?.obstacle_to_baseline()) {
            self.require(false, field, &format!("{obstacle}; compare with a probe, or with the pods' own metrics"));
        }
    }

    fn matches(&mut self, field: &str, matches: &[Match]) {
        self.require(matches.len() <= MOST_MATCHES, field, &format!("list at most {MOST_MATCHES}"));
        for (index, entry) in matches.iter().enumerate().take(MOST_MATCHES) {
            let field = format!("{field}[{index}]");
            let remedy = "it would match every request; name headers, a cookie, queryParams, a method or a path";
            self.require(*entry != Match::default(), &field, remedy);
            self.values(&format!("{field}.queryParams"), &entry.query_params);
            let is_cookie = entry.cookie.as_ref().is_none_or(|it| {
                is_token(&it.name) && is_value(&it.value) && it.value.len() <= 200 && !it.value.contains([';', ' '])
            });
            self.require(
                is_cookie,
                &format!("{field}.cookie"),
                "give a name and a value, without spaces or semicolons",
            );
            if is_cookie {
                self.values(&format!("{field}.headers"), &entry.all_headers());
            }
            let methods = ["GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"];
            self.require(
                entry.method.as_deref().is_none_or(|method| methods.contains(&method)),
                &format!("{field}.method"),
                "use a standard method in capitals, such as GET",
            );
            let is_path = |path: &str| path.starts_with('/') && is_value(path) && !path.contains([' ', '?', '#']);
            self.require(
                entry.path.as_ref().is_none_or(|path| is_path(&path.value)),
                &format!("{field}.path"),
                "give a path that starts with /, without a query",
            );
        }
    }

    fn values(&mut self, field: &str, values: &[ValueMatch]) {
        self.require(values.len() <= MOST_CONDITIONS, field, &format!("list at most {MOST_CONDITIONS}"));
        for (index, entry) in values.iter().enumerate().take(MOST_CONDITIONS) {
            let field = format!("{field}[{index}]");
            let is_first = values[..index].iter().all(|other| other.name != entry.name);
            let remedy =
                "give each a name of its own, without spaces or separators; a cookie counts as the header cookie";
            self.require(is_token(&entry.name) && is_first, &format!("{field}.name"), remedy);
            let remedy = format!("use 1 to {LONGEST_VALUE} printable ASCII characters, and no backtick");
            self.require(is_value(&entry.value), &format!("{field}.value"), &remedy);
            self.require(
                !entry.is_expression() || !is_value(&entry.value) || regex_syntax::parse(&entry.value).is_ok(),
                &format!("{field}.value"),
                "this is not a regular expression that RE2 takes; correct it",
            );
        }
    }
}
