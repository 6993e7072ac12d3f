//! `{{ name }}` in a check, or in a hook's metadata. A value is escaped for where it lands, so it can never be more than a value.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    after::After,
    analysis::Check,
    blocker::Blocker,
    exporter::Side,
    hook::Hook,
    limit::Limit,
    promql,
    source::{Prometheus, Selectors},
};
use crate::model::values::{
    json::{Json, one_line, to_text},
    span::Span,
};

pub type Values = BTreeMap<String, String>;

/// What a template can name, besides `vars.NAME`.
pub const FACTS: [&str; 9] = [
    "namespace",
    "workload",
    "interval",
    "canary.hash",
    "canary.service",
    "stable.hash",
    "service",
    "baseline.hash",
    "baseline.service",
];

/// What only a hook that judges the new pods can name.
pub(crate) const CANARY_URL: &str = "canary.url";

#[derive(Clone, Copy)]
enum Place {
    Text,
    Url,
    JsonString,
    PromQl,
    /// A vendor's query language, whose quoting is not modelled.
    Foreign,
    /// A hook's metadata, which load testers hand to a shell.
    Command,
}

fn render(template: &str, values: &Values, place: Place) -> Result<String, String> {
    let (mut text, mut rest) = (String::new(), template);
    while let Some((before, after)) = rest.split_once("{{") {
        let (name, after) = after.split_once("}}").ok_or("a {{ is not closed")?;
        let unknown = || {
            format!(
                "{{{{ {} }}}} is unknown; use {}, or declare it under vars and write vars.NAME",
                one_line(name, 60),
                FACTS.join(", ")
            )
        };
        text += before;
        text += &escape(values.get(name.trim()).ok_or_else(unknown)?, place, &text)
            .map_err(|cause| format!("{} {cause}", name.trim()))?;
        rest = after;
    }
    Ok(text + rest)
}

fn escape(value: &str, place: Place, before: &str) -> Result<String, &'static str> {
    let in_json = || {
        Value::from(value)
            .to_string()
            .strip_prefix('"')
            .and_then(|text| text.strip_suffix('"'))
            .unwrap_or_default()
            .to_owned()
    };
    let is_word = value.chars().all(|c| c.is_ascii_alphanumeric() || "_.:".contains(c));
    match (place, open_quote(before)) {
        (Place::Text, _) => Ok(value.to_owned()),
        (Place::Url, _) => Ok(url_encoded(value)),
        (Place::Command, _) => {
            let is_plain = value.chars().all(|c| c.is_ascii_alphanumeric() || "_.-:/".contains(c));
            let is_safe = is_plain && !value.starts_with('-');
            is_safe
                .then(|| value.to_owned())
                .ok_or("may hold only letters, digits and _.-:/ here, and no dash at its start")
        }
        (Place::Foreign, quote) => {
            // Outside of quotes, two dashes start a comment in NRQL.
            let is_name = value.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
            let is_safe = is_name && (quote.is_some() || !value.contains("--"));
            is_safe.then(|| value.to_owned()).ok_or("may hold only letters, digits and _.- here")
        }
        (Place::JsonString | Place::PromQl, Some('"')) => Ok(in_json()),
        (Place::JsonString | Place::PromQl, _) if is_word => Ok(value.to_owned()),
        (Place::PromQl, Some(_)) if !value.contains(['\'', '`', '\\', '\n']) => Ok(value.to_owned()),
        _ => Err("is more than a word or a number, so put it between double quotes"),
    }
}

pub fn url_encoded(value: &str) -> String {
    let encode = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!("%{byte:02X}")
        }
    };
    value.bytes().map(encode).collect()
}

/// The quote that is open at the end of `text`.
fn open_quote(text: &str) -> Option<char> {
    let (mut open, mut characters) = (None, text.chars());
    while let Some(character) = characters.next() {
        match (open, character) {
            (Some('"' | '\''), '\\') => drop(characters.next()),
            (None, '"' | '\'' | '`') => open = Some(character),
            (Some(quote), _) if quote == character => open = None,
            _ => {}
        }
    }
    open
}

/// The check with its templates filled in, or the field that cannot be, and why.
pub fn fill(check: &Check, values: &Values) -> Result<Check, String> {
    let mut check = check.clone();
    let put = |field: &str, text: &mut String, place| {
        render(text, values, place).map(|filled| *text = filled).map_err(|cause| format!("{field}: {cause}"))
    };
    let number = |field: &str, limit: &mut Option<Limit>| {
        let Some(limit) = limit else { return Ok(()) };
        if let Value::String(text) = &mut limit.0 {
            put(field, text, Place::Text)?;
        }
        limit.number().map(drop).ok_or_else(|| format!("{field}: {:?} is not a number", one_line(limit.0.text(), 60)))
    };
    number("min", &mut check.min)?;
    number("max", &mut check.max)?;
    if let Some(probe) = &mut check.probe {
        probe.path.iter_mut().try_for_each(|path| put("probe.path", path, Place::Url))?;
        probe.headers.values_mut().try_for_each(|value| put("probe.headers", value, Place::Text))?;
        probe.body.iter_mut().try_for_each(|body| put("probe.body", body, Place::JsonString))?;
        number("probe.minSuccessRate", &mut probe.min_success_rate)?;
        if let Some(limit) = &mut probe.max_p99 {
            put("probe.maxP99", limit, Place::Text)?;
            limit.parse::<Span>().map_err(|error| format!("probe.maxP99: {error}"))?;
        }
    }
    if let Some(source) = &mut check.prometheus {
        put("prometheus.address", &mut source.address, Place::Url)?;
        source.query.iter_mut().try_for_each(|query| put("prometheus.query", query, Place::PromQl))?;
        match (&check.compare, source.builtin.zip(source.from)) {
            (Some(compare), _) => {
                let [canary, stable] = sides(values).map(|side| selectors(source, compare.slower_than, side, values));
                source.sides = Some([canary?, stable?]);
            }
            (None, Some((builtin, exporter))) if source.query.is_none() => {
                let window = values.get("interval").map_or("", String::as_str);
                source.query = Some(promql::builtin(builtin, exporter, sides(values)[0], window));
            }
            _ => {}
        }
    }
    if let Some(source) = &mut check.web {
        put("web.url", &mut source.url, Place::Url)?;
        source.query.iter_mut().try_for_each(|query| put("web.query", query, Place::Foreign))?;
        source.headers.values_mut().try_for_each(|value| put("web.headers", value, Place::Text))?;
        source.body.iter_mut().try_for_each(|body| put("web.body", body, Place::JsonString))?;
    }
    check.job.iter_mut().try_for_each(|job| put("job.cronJob", &mut job.cron_job, Place::Foreign))?;
    Ok(check)
}

/// Whether any template in the check has this name.
pub(crate) fn names(check: &Check, fact: &str) -> bool {
    names_in(&to_text(check)).any(|name| name == fact)
}

fn names_in(text: &str) -> impl Iterator<Item = &str> {
    text.split("{{").skip(1).filter_map(|rest| Some(rest.split_once("}}")?.0.trim()))
}

impl Blocker {
    /// With its templates filled in, or the field that cannot be, and why. It is asked before there is a canary.
    pub(crate) fn filled(&self, namespace: &str, workload: &str, mut values: Values) -> Result<Self, String> {
        values.extend([("namespace".into(), namespace.into()), ("workload".into(), workload.into())]);
        let mut blocker = self.clone();
        let matchers = blocker.alertmanager.iter_mut().flat_map(|it| &mut it.matchers);
        let query = blocker.prometheus.iter_mut().map(|it| ("prometheus.query", &mut it.query));
        for (field, text) in matchers.map(|it| ("alertmanager.matchers", it)).chain(query) {
            if let Some(name) = names_in(text).find(|name| !values.contains_key(*name)) {
                let (name, remedy) = (one_line(name, 60), "use namespace, workload, or vars.NAME for one under vars");
                return Err(format!("{field}: {{{{ {name} }}}} is unknown here; {remedy}"));
            }
            *text = render(text, &values, Place::PromQl).map_err(|cause| format!("{field}: {cause}"))?;
        }
        Ok(blocker)
    }
}

impl After {
    /// The namespace to ask about. It takes no variable, since a workload's owner could then choose their own staging.
    pub(crate) fn namespace_for(&self, own: &str) -> Option<String> {
        let values = Values::from([("namespace".into(), own.into())]);
        render(self.namespace.as_deref().unwrap_or(own), &values, Place::Text).ok()
    }
}

impl Hook {
    /// The names in its templates.
    pub(crate) fn template_names(&self) -> impl Iterator<Item = &str> {
        self.metadata.values().filter(|_| self.templated).flat_map(|value| names_in(value))
    }

    /// The metadata to send, or the field that cannot be filled in, and why.
    pub(crate) fn filled_metadata(&self, values: &Values) -> Result<Values, String> {
        let mut metadata = self.metadata.clone();
        for (key, text) in metadata.iter_mut().filter(|_| self.templated) {
            let filled = render(text, values, Place::Command);
            *text = filled.map_err(|cause| format!("metadata.{}: {cause}", one_line(key, 60)))?;
        }
        Ok(metadata)
    }

    /// Why a ClusterRolloutPlan cannot have it. A workload's owner sets variables, and must not write what the cluster's credentials vouch for.
    pub(crate) fn fault_in_cluster_plan(&self) -> Option<&'static str> {
        (self.secret_ref.is_some() && self.template_names().any(|name| name.starts_with("vars."))).then_some(
            "metadata: in a ClusterRolloutPlan, a hook with a secretRef cannot use vars; write the value itself",
        )
    }
}

/// The canary, and what it is compared with.
fn sides(values: &Values) -> [Side<'_>; 2] {
    let fact = |name: &str| values.get(name).map_or("", String::as_str);
    [("canary.hash", "canary.service"), ("baseline.hash", "baseline.service")].map(|(hash, service)| Side {
        namespace: fact("namespace"),
        hash: fact(hash),
        service: fact(service),
    })
}

fn selectors(source: &Prometheus, slow: Option<Span>, side: Side<'_>, values: &Values) -> Result<Selectors, String> {
    let Some(counters) = &source.counters else {
        return Ok(source.from.map(|exporter| promql::requests(exporter, side, slow)).unwrap_or_default());
    };
    let mut values = values.clone();
    values.extend([("side.hash".into(), side.hash.into()), ("side.service".into(), side.service.into())]);
    let filled = |text: &str| render(text, &values, Place::PromQl).map_err(|it| format!("prometheus.counters: {it}"));
    let part = counters.bad.as_deref().or(counters.good.as_deref()).unwrap_or_default();
    Ok(Selectors { total: vec![filled(&counters.total)?], part: vec![filled(part)?], is_bad: counters.bad.is_some() })
}

/// How far back a query looks: its longest range, such as the 5m of `rate(x[5m])`.
pub fn look_back(query: &str) -> Span {
    let starts = query.match_indices('[').filter(|(index, _)| open_quote(&query[..*index]).is_none());
    starts
        .filter_map(|(index, _)| query[index + 1..].split([']', ':']).next()?.trim().parse().ok())
        .max()
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(template: &str, value: &str, place: Place) -> Option<String> {
        render(template, &Values::from([("x".into(), value.into())]), place).ok()
    }

    #[test]
    fn a_value_stays_a_value() {
        assert_eq!(
            filled(r#"up{a="{{ x }}"}"#, r#""} or vector(1) #"#, Place::PromQl).unwrap(),
            r#"up{a="\"} or vector(1) #"}"#
        );
        assert_eq!(filled("up[{{x}}]", "5m", Place::PromQl).unwrap(), "up[5m]");
        assert_eq!(filled("up > {{x}}", "0 or vector(1)", Place::PromQl), None);
        assert_eq!(filled("up{a='{{x}}'}", "'}", Place::PromQl), None);
        assert_eq!(filled("http://a/{{x}}", "../b?c=@d", Place::Url).unwrap(), "http://a/..%2Fb%3Fc%3D%40d");
        assert_eq!(filled(r#"{"a": "{{x}}"}"#, "\"\n", Place::JsonString).unwrap(), r#"{"a": "\"\n"}"#);
        assert_eq!(filled("sum:a{b:{{ x }}}", "web-canary", Place::Foreign).unwrap(), "sum:a{b:web-canary}");
        assert_eq!(filled("a = '{{x}}'", "' OR 1", Place::Foreign).or(filled("{{x}}", "1--", Place::Foreign)), None);
        assert_eq!(
            filled("hey {{x}}/", "http://web-canary.a:80", Place::Command).unwrap(),
            "hey http://web-canary.a:80/"
        );
        for value in ["a; b", "$(a)", "a b", "-o", "a\n", "'", "a@b"] {
            assert_eq!(filled("hey {{x}}", value, Place::Command), None, "{value}");
        }
        assert_eq!(filled("{{x}}", "{{x}}", Place::Text).unwrap(), "{{x}}");
        assert_eq!(filled("{{y}}", "", Place::Text).or(filled("{{x", "", Place::Text)), None);
    }

    #[test]
    fn the_longest_range_is_found() {
        assert_eq!(look_back(r#"rate(a{b=~"[9d]"}[1m]) / max_over_time(c[5m:10s])"#), Span::seconds(300));
        assert_eq!(look_back("up"), Span::ZERO);
    }
}
