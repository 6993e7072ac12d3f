//! What can be wrong with blockers, with a gate's `after`, and with the bake.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    checks::{is_one_of, is_url},
    faults::Faults,
};
use crate::model::{
    plan::{after::After, blocker::Blocker, secret_ref::SecretRef, spec::Plan},
    values::{
        json::{one_line, to_text},
        span::Span,
        syntax,
    },
};

const MOST_ENTRIES: usize = 10;
const LONGEST_TEXT: usize = 4096;

static MATCHER: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"^ *[a-zA-Z_:][a-zA-Z0-9_:]* *(=~|!~|!=|=) *("([^"\\]|\\.)*"|[^"'=, ][^", ]*) *$"#).ok()
});

fn expression_of(matcher: &str) -> Option<&str> {
    let parts = MATCHER.as_ref()?.captures(matcher).filter(|parts| parts[1].ends_with('~'))?;
    Some(parts.get(2)?.as_str().trim_matches('"'))
}

/// Alertmanager's dialect differs from ours in its escapes, so only what both refuse is a fault.
fn is_closed(expression: &str) -> bool {
    use regex_syntax::ast::{ErrorKind::*, parse::Parser};
    let fault = Parser::new().parse(&expression.replace(r"\\", r"\")).err();
    !fault.is_some_and(|it| matches!(it.kind(), GroupUnclosed | GroupUnopened | ClassUnclosed))
}

impl Faults {
    pub(super) fn blockers(&mut self, plan: &Plan) {
        self.require(plan.blockers.len() <= MOST_ENTRIES, "blockers", &format!("list at most {MOST_ENTRIES}"));
        for (index, blocker) in plan.blockers.iter().enumerate().take(MOST_ENTRIES) {
            let field = format!("blockers[{index}]");
            let is_unique = plan.blockers.iter().filter(|other| other.name == blocker.name).count() == 1;
            self.require(
                is_unique && syntax::is_service_name(&blocker.name),
                &format!("{field}.name"),
                "use a name of its own, in lower-case letters, digits and dashes",
            );
            match blocker.filled("x", "x", plan.values_at(plan.hook_interval())) {
                _ if to_text(blocker).len() > LONGEST_TEXT => {
                    self.require(false, &field, &format!("keep a blocker under {LONGEST_TEXT} characters"))
                }
                Ok(filled) => self.blocker(&field, &filled),
                Err(fault) => self.0.push(format!("spec.{field}.{fault}")),
            }
        }
    }

    fn blocker(&mut self, field: &str, blocker: &Blocker) {
        let sources = [blocker.alertmanager.is_some(), blocker.prometheus.is_some()];
        self.require(is_one_of(&sources), field, "set exactly one of alertmanager and prometheus");
        blocker.server().into_iter().for_each(|(address, secret)| self.server(field, address, secret));
        if let Some(alerts) = &blocker.alertmanager {
            let field = format!("{field}.alertmanager.matchers");
            self.require(
                !alerts.matchers.is_empty(),
                &field,
                r#"any alert would block; add one such as severity="page""#,
            );
            let is_matcher = |text: &String| MATCHER.as_ref().is_some_and(|it| it.is_match(text));
            let remedy = r#"write one in each entry: a label, then =, !=, =~ or !~, and a value in double quotes, as in severity="page""#;
            self.require(alerts.matchers.iter().all(is_matcher), &field, remedy);
            for expression in alerts.matchers.iter().filter_map(|text| expression_of(text)) {
                let remedy = format!("{} is no regular expression; close its brackets", one_line(expression, 60));
                self.require(is_closed(expression), &field, &remedy);
            }
        }
        self.require(
            blocker.prometheus.as_ref().is_none_or(|it| !it.query.trim().is_empty()),
            &format!("{field}.prometheus.query"),
            "write a query that is empty while all is well",
        );
    }

    fn server(&mut self, field: &str, url: &str, secret: Option<&SecretRef>) {
        self.require(
            is_url(url) && !url.contains(['?', '#', '{']),
            field,
            "give a URL that starts with http:// or https://, with no query or template, and keep credentials in secretRef",
        );
        self.require(
            secret.is_none_or(|it| syntax::is_object_name(&it.name)),
            field,
            "give secretRef the name of a Secret",
        );
    }

    pub(super) fn after(&mut self, field: &str, places: &[After]) {
        self.require(places.len() <= MOST_ENTRIES, field, &format!("list at most {MOST_ENTRIES}"));
        for (index, after) in places.iter().enumerate().take(MOST_ENTRIES) {
            let field = format!("{field}[{index}]");
            let remedy = "say where the change goes first; set namespace, or url and secretRef for another cluster";
            self.require(after.namespace.is_some() || after.url.is_some(), &field, remedy);
            self.require(
                after.namespace_for("x").is_some_and(|name| syntax::is_service_name(&name)),
                &format!("{field}.namespace"),
                "give the name of one namespace, in which {{ namespace }} can stand for the workload's own",
            );
            self.require(
                after.url.is_some() || ["x", "y"].iter().any(|own| after.namespace_for(own).as_deref() != Some(own)),
                &format!("{field}.namespace"),
                "no workload can wait for itself; name another namespace, such as {{ namespace }}-staging",
            );
            let remedy = "another cluster needs both url and secretRef, and a namespace of this one neither";
            self.require(after.url.is_some() == after.secret_ref.is_some(), &field, remedy);
            after.url.iter().for_each(|url| self.server(&field, url, after.secret_ref.as_ref()));
        }
    }

    pub(super) fn bake(&mut self, plan: &Plan) {
        let Some(bake) = &plan.bake else { return };
        self.require(bake.duration >= Span::seconds(1), "bake.duration", "use 1s or more, or remove bake");
        let is_check = |name: &String| plan.checks().iter().any(|check| check.name == *name);
        self.require(
            bake.checks.iter().flatten().all(is_check),
            "bake.checks",
            "name only checks from analysis.checks",
        );
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::model::validate::read_plan;

    #[test]
    fn a_slip_is_named_with_its_remedy() {
        let alerts = |matchers: Value| json!({"blockers": [{"name": "a", "alertmanager": {"address": "http://a", "matchers": matchers}}]});
        let series =
            |address, query| json!({"blockers": [{"name": "a", "prometheus": {"address": address, "query": query}}]});
        let after = |entry: Value| json!({"gates": {"confirmRollout": {"approvals": 0, "after": [entry]}}});
        let logs =
            |rule: Value| json!({"analysis": {"checks": [{"name": "a", "logs": rule}]}, "bake": {"duration": "1m"}});
        for (spec, fault) in [
            (alerts(json!([r#"severity="page""#, "team =~ a|b", r#"namespace="{{ namespace }}""#])), ""),
            (alerts(json!([])), "any alert would block"),
            (alerts(json!([r#"{severity="page"}"#])), "write one in each entry"),
            (alerts(json!(["severity='page'"])), "double quotes"),
            (alerts(json!([r#"severity=="page""#])), "write one in each entry"),
            (json!({"blockers": [{"name": "a"}]}), "exactly one of alertmanager and prometheus"),
            (series("prometheus:9090", "up"), "starts with http://"),
            (series("http://a", "up{a='{{ canary.hash }}'}"), "is unknown here"),
            (after(json!({"namespace": "{{ namespace }}-staging", "soak": "1h"})), ""),
            (after(json!({"url": "https://a", "secretRef": {"name": "a"}})), ""),
            (after(json!({})), "say where the change goes first"),
            (after(json!({"namespace": "{{ vars.first }}"})), "the name of one namespace"),
            (after(json!({"url": "https://a"})), "needs both url and secretRef"),
            (after(json!("staging")), "such as {namespace: staging}"),
            (after(json!({"namespace": "{{ namespace }}"})), "wait for itself"),
            (alerts(json!([r#"team=~"(a""#])), "regular expression"),
            (alerts(json!([r#"team=~"a\\.b|{{ namespace }}""#])), ""),
            (json!({"bake": "30m"}), "such as {duration: 30m}"),
            (json!({"bake": {"duration": "0s"}}), "use 1s or more"),
            (json!({"bake": {"duration": "1m", "checks": ["a"]}}), "name only checks"),
            (logs(json!({"ignore": ["reset by peer$"]})), ""),
            (logs(json!({"ignore": ["open("]})), "unclosed group"),
            (logs(json!({"ignore": ["a|"]})), "matches every line"),
        ] {
            let found = read_plan(&spec).err().map(|it| it.to_string()).unwrap_or_default();
            assert!(found.contains(fault) && found.is_empty() == fault.is_empty(), "{spec}: {found}");
        }
    }
}
