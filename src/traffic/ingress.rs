//! An Ingress of ingress-nginx. Its own spec never changes: a second Ingress with canary annotations carries the split.

use serde_json::{Map, Value, json};

use super::{
    paths,
    router::{Fit, Router, Weighting, refuse},
};
use crate::model::{
    json::Json,
    names,
    routing::{Match, ValueMatch},
    split::{Share, Split},
};

pub const PREFIX: &str = "nginx.ingress.kubernetes.io/";
pub const CLASS_ANNOTATION: &str = "kubernetes.io/ingress.class";
/// No class lists this. It stands for being served by ingress-nginx, or by a controller that imitates it.
pub const CANARY_ANNOTATIONS: &str = "CanaryAnnotations";

pub struct Ingress {
    pub has_affinity: bool,
}

pub fn setting<'a>(ingress: &'a Value, name: &str) -> Option<&'a str> {
    ingress.annotation(&format!("{PREFIX}{name}"))
}

/// Each host and path at which it serves the Service, or any Service.
pub fn locations(spec: &Value, service: Option<&str>) -> Vec<(Value, Value)> {
    let of_rule = |rule: &Value| {
        let paths = rule["http"]["paths"].items().iter();
        let served = paths.filter(|path| service.is_none_or(|name| path["backend"]["service"]["name"] == name));
        served.map(|path| (rule["host"].clone(), path["path"].clone())).collect::<Vec<_>>()
    };
    spec["rules"].items().iter().flat_map(of_rule).collect()
}

/// The ports of the Service that its rules use, each by its name or its number.
pub(super) fn ports<'a>(spec: &'a Value, service: &str) -> Vec<&'a Value> {
    let backends = paths::values(spec, "rules[].http.paths[].backend.service");
    backends.filter(|backend| backend["name"] == service).map(|backend| &backend["port"]).collect()
}

/// Why no canary Ingress can stand beside it.
pub(super) fn lack_of_rule(spec: &Value, service: &str) -> Option<String> {
    let remedy = "add a rule for the Service, or name the routes to use in traffic.routes";
    (spec["defaultBackend"]["service"]["name"] == service && locations(spec, Some(service)).is_empty()).then(|| {
        format!("only defaultBackend names the Service, and a canary of that would take other applications' requests; {remedy}")
    })
}

impl Router for Ingress {
    fn backend_lists(&self) -> Vec<&str> {
        Vec::new()
    }

    fn hosts(&self) -> &str {
        "rules[].host"
    }

    fn weighting(&self) -> Weighting<'_> {
        Weighting::NONE
    }

    fn service_of<'a>(&self, backend: &'a Value) -> Option<&'a str> {
        backend["service"]["name"].as_str()
    }

    fn points_at(&self, spec: &Value, service: &str) -> bool {
        !locations(spec, Some(service)).is_empty() || self.service_of(&spec["defaultBackend"]) == Some(service)
    }

    fn aim(&self, backend: &mut Value, share: Share<'_>, _: &Split) {
        backend.put(&["service", "name"], share.service);
    }

    fn apply(&self, _: &mut Value, split: &Split) -> Fit {
        refuse(split, "an Ingress", &["mirror", "baseline"])?;
        if split.stickiness().is_some() && !self.has_affinity {
            return Err(format!("sticky sessions need its annotation {PREFIX}affinity: cookie; add that"));
        }
        match_settings(&split.matches).map(drop)
    }

    fn features(&self, _: &Split) -> Vec<&'static str> {
        vec![CANARY_ANNOTATIONS]
    }

    /// There is none at weight 0, since clients with an affinity cookie would stay with it.
    fn companions(&self, route: &Value, split: &Split) -> Vec<Value> {
        if !split.is_active() || locations(&route["spec"], Some(&split.service)).is_empty() {
            return Vec::new();
        }
        let mut annotations: Map<String, Value> =
            route["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        annotations.retain(|key, _| is_copied(key) && !key.ends_with("-snippet") && !key.contains("/canary"));
        let own = [("canary", "true".to_owned()), ("canary-weight", split.weight.to_string())];
        let settings = own.into_iter().chain(match_settings(&split.matches).unwrap_or_default());
        annotations.extend(settings.map(|(name, value)| (format!("{PREFIX}{name}"), value.into())));
        let name = names::companion(route["metadata"]["name"].text(), &split.canary_service);
        vec![
            json!({"metadata": {"name": name, "annotations": annotations}, "spec": self.canary_spec(&route["spec"], split)}),
        ]
    }
}

/// Others could order a certificate or claim a DNS name.
pub fn is_copied(annotation: &str) -> bool {
    annotation.starts_with(PREFIX) || annotation == CLASS_ANNOTATION
}

impl Ingress {
    fn canary_spec(&self, own: &Value, split: &Split) -> Value {
        let (mut spec, is_ours) = (own.clone(), |backend: &Value| self.service_of(backend) == Some(&split.service));
        if let Some(Value::Array(rules)) = spec.get_mut("rules") {
            let lists = rules.iter_mut().filter_map(|rule| rule.pointer_mut("/http/paths")?.as_array_mut());
            lists.for_each(|paths| paths.retain(|path| is_ours(&path["backend"])));
            rules.retain(|rule| !rule["http"]["paths"].items().is_empty());
        }
        // ingress-nginx would attach it to every backend without a host, whoever owns that.
        spec.discard(&["defaultBackend"]);
        for place in paths::pointers(&spec, "rules[].http.paths[].backend") {
            spec.pointer_mut(&place).into_iter().for_each(|backend| self.aim(backend, split.canary(), split));
        }
        spec
    }
}

/// ingress-nginx looks at one header, and at one cookie whose value is `always`.
fn match_settings(matches: &[Match]) -> Fit<Vec<(&'static str, String)>> {
    let is_switch =
        |it: &Match| it.headers.is_empty() && it.cookie.as_ref().is_some_and(|cookie| cookie.value == "always");
    let switch = matches.iter().find(|it| is_switch(it));
    let headers: Vec<Vec<ValueMatch>> =
        matches.iter().filter(|it| Some(*it) != switch).map(Match::all_headers).collect();
    let is_one_header = headers
        .iter()
        .all(|all| all.len() == 1 && all.first().map(|it| &it.name) == headers[0].first().map(|it| &it.name));
    if !is_one_header || !matches.iter().all(Match::has_only_headers) {
        return Err("an Ingress can match on only one header or on cookies, with one condition in each match; besides those, one match may name a cookie with the value \"always\"; simplify the step's match".into());
    }
    let mut settings =
        Vec::from_iter(switch.and_then(|it| it.cookie.clone()).map(|cookie| ("canary-by-cookie", cookie.name)));
    let headers = headers.concat();
    settings.extend(headers.first().map(|first| ("canary-by-header", first.name.clone())));
    if let Some((_, name)) = settings.iter().find(|(_, name)| !name.chars().all(is_plain)) {
        return Err(format!("ingress-nginx cannot match on {name}; use a name of letters, digits and -._~"));
    }
    match &headers[..] {
        [] => {}
        [only] if !only.is_expression() && only.value.chars().all(|c| c == ' ' || is_plain(c)) => {
            settings.push(("canary-by-header-value", only.value.clone()))
        }
        _ => {
            let pattern = |it: &ValueMatch| {
                if it.is_expression() {
                    format!("({})", it.value)
                } else {
                    format!("^{}$", regex_syntax::escape(&it.value))
                }
            };
            let all = headers.iter().map(pattern).collect::<Vec<_>>().join("|");
            settings.push(("canary-by-header-pattern", escaped(&all)?));
        }
    }
    Ok(settings)
}

/// ingress-nginx drops a name or a value with any other character, and only logs that.
fn is_plain(character: char) -> bool {
    character.is_ascii_alphanumeric() || "-._~/:".contains(character)
}

/// The same expression, with a code for each character that ingress-nginx does not take in one.
fn escaped(pattern: &str) -> Fit<String> {
    let (mut escaped, mut is_quoted) = (String::new(), false);
    for character in pattern.chars() {
        if is_plain(character) || r"^$[](){}*+?|&=\".contains(character) {
            escaped.push(character);
        } else {
            escaped.extend([if is_quoted { "" } else { r"\" }, &format!("x{:02x}", u32::from(character))]);
        }
        is_quoted = character == '\\' && !is_quoted;
    }
    // A code stands for the character itself, so it cannot replace one that is syntax.
    if escaped != pattern && regex_syntax::ast::parse::Parser::new().parse(&escaped).is_err() {
        return Err(
            "ingress-nginx takes no range such as {1,3} and no named group in an expression; write it without".into()
        );
    }
    Ok(escaped)
}
