//! Gateway API's HTTPRoute and GRPCRoute.

use serde_json::{Value, json};

use super::{
    conditions::{Overlap, PATH_CLASH, REWRITE_CLASH, overlap},
    parents::Reports,
    paths,
    router::{Fit, Router, Weighting, added, is_local, refuse},
};
use crate::model::{
    json::Json,
    routing::{Match, Mirror, ValueMatch},
    split::{Share, Split},
};

const MOST_RULES: usize = 16;
const MOST_BACKENDS: usize = 16;
const MOST_MATCHES_IN_A_RULE: usize = 64;
const MOST_MATCHES: usize = 128;
/// What sticky sessions need.
pub(super) const RESPONSE_HEADERS: &str = "HTTPRouteResponseHeaderModification";

pub struct GatewayApi<'a> {
    pub namespace: &'a str,
    pub is_grpc: bool,
    /// The namespace whose Services count, if that is not the route's.
    pub services_in: Option<&'a str>,
    /// If its gateway takes less than the API does.
    pub max_weight: Option<u32>,
}

impl Router for GatewayApi<'_> {
    fn backend_lists(&self) -> Vec<&str> {
        vec!["rules[].backendRefs"]
    }

    fn extended_lists(&self) -> &[&str] {
        &["rules[].filters"]
    }

    fn hosts(&self) -> &str {
        "hostnames[]"
    }

    fn weighting(&self) -> Weighting<'_> {
        let highest = self.max_weight.unwrap_or(1_000_000).into();
        Weighting { field: "weight", default: 1, highest, ignores_lone_weight: false }
    }

    fn service_of<'a>(&self, backend: &'a Value) -> Option<&'a str> {
        let is_service =
            backend["group"].text().is_empty() && backend["kind"].as_str().is_none_or(|kind| kind == "Service");
        let named = &backend["namespace"];
        let is_there = self.services_in.map_or(is_local(named, self.namespace), |namespace| named == namespace);
        backend["name"].as_str().filter(|_| is_service && is_there)
    }

    fn for_split<'s>(&'s self, split: &'s Split) -> Option<Box<dyn Router + 's>> {
        Some(Box::new(GatewayApi { services_in: split.namespace.as_deref(), max_weight: split.max_weight, ..*self }))
    }

    fn aim(&self, backend: &mut Value, share: Share<'_>, _: &Split) {
        backend.put(&["name"], share.service);
    }

    /// A backend takes only one filter of this type.
    fn set_cookie(&self, backend: &mut Value, cookie: String) {
        let (kind, header) = ("ResponseHeaderModifier", json!({"name": "Set-Cookie", "value": cookie}));
        let filters = backend.get_mut("filters").and_then(Value::as_array_mut);
        match filters.and_then(|filters| filters.iter_mut().find(|filter| filter["type"] == kind)) {
            Some(filter) => paths::append(&mut filter["responseHeaderModifier"], "add", header),
            None => {
                paths::append(backend, "filters", json!({"type": kind, "responseHeaderModifier": {"add": [header]}}))
            }
        }
    }

    fn apply(&self, spec: &mut Value, split: &Split) -> Fit {
        if (!split.is_active() && split.standby.is_empty()) || !self.points_at(spec, &split.service) {
            return Ok(());
        }
        if self.is_grpc {
            refuse(split, "a GRPCRoute", &["sticky"])?;
            if !conditions(split).all(Match::has_only_headers) {
                return Err("a GRPCRoute can match only on headers; remove the other conditions".into());
            }
        }
        let own = spec["rules"].items().to_vec();
        check_room(&own)?;
        let copy_all = split.mirror.iter().find(|mirror| mirror.matches.is_empty());
        let weighted = |rule: &mut Value, mirror: Option<&Mirror>| {
            mirror.into_iter().for_each(|mirror| self.add_mirror(rule, mirror, split));
            rule.put(&["backendRefs"], self.divide(&rule["backendRefs"], split));
        };
        let mut rules = own.clone();
        let is_ours = |rule: &&mut Value| self.has_service(&rule["backendRefs"], &split.service);
        rules.iter_mut().filter(is_ours).for_each(|rule| weighted(rule, copy_all));
        let mut placed = Vec::new();
        for (mut matches, share) in split.detours() {
            matches.extend(over_cookies(&matches, split));
            let divert = |rule: &mut Value| rule.put(&["backendRefs"], self.divert(&rule["backendRefs"], share, split));
            placed.extend(self.branches(&own, &matches, split, divert)?);
        }
        for mirror in split.mirror.iter().filter(|mirror| !mirror.matches.is_empty()) {
            placed.extend(self.branches(&own, &mirror.matches, split, |rule| weighted(rule, Some(mirror)))?);
        }
        placed.extend(rules.into_iter().enumerate());
        placed.sort_by_key(|(place, _)| *place);
        let rules: Vec<Value> = placed.into_iter().map(|(_, rule)| rule).collect();
        check_room(&rules)?;
        spec.put(&["rules"], rules);
        Ok(())
    }

    fn features(&self, split: &Split) -> Vec<&'static str> {
        let needed = [
            ("HTTPRouteRequestMirror", !split.mirror.is_empty()),
            ("HTTPRouteRequestPercentageMirror", split.mirror.iter().any(|mirror| mirror.share() < 100)),
            ("HTTPRouteQueryParamMatching", conditions(split).any(|it| !it.query_params.is_empty())),
            ("HTTPRouteMethodMatching", conditions(split).any(|it| it.method.is_some())),
            (RESPONSE_HEADERS, split.stickiness().is_some()),
        ];
        needed.into_iter().filter(|(_, is_needed)| *is_needed).map(|(feature, _)| feature).collect()
    }

    fn progress(&self, route: &Value, generation: u32) -> Option<Result<(), String>> {
        Reports::read(route, generation).progress()
    }
}

fn conditions(split: &Split) -> impl Iterator<Item = &Match> {
    split.matches.iter().chain(split.mirror.iter().flat_map(|mirror| &mirror.matches))
}

/// A header outranks a query parameter, so a step's match needs a twin for each sticky cookie that would beat it.
fn over_cookies(matches: &[Match], split: &Split) -> Vec<Match> {
    let cookies = split.shares().into_iter().filter(|share| share.service != split.canary_service);
    let cookies: Vec<Match> = cookies.filter_map(|share| split.cookie_match(share)).collect();
    let outranked = matches.iter().filter(|it| it.all_headers().is_empty());
    outranked
        .flat_map(|it| cookies.iter().map(|cookie| Match { cookie: cookie.cookie.clone(), ..it.clone() }))
        .collect()
}

fn check_room(rules: &[Value]) -> Fit {
    let counts = || rules.iter().map(|rule| rule["matches"].items().len());
    if let Some(full) = rules.iter().position(|rule| rule["backendRefs"].items().len() > MOST_BACKENDS) {
        Err(format!("rules[{full}] has no room for the canary, as a rule takes {MOST_BACKENDS} backends; remove one"))
    } else if rules.len() > MOST_RULES {
        Err(format!("it would need {} rules, and a route takes {MOST_RULES}; move some to a second route", rules.len()))
    } else if counts().sum::<usize>() > MOST_MATCHES || counts().any(|count| count > MOST_MATCHES_IN_A_RULE) {
        Err("it would have more matches than a route takes; move some rules to a second route".into())
    } else {
        Ok(())
    }
}

impl GatewayApi<'_> {
    fn add_mirror(&self, rule: &mut Value, mirror: &Mirror, split: &Split) {
        let ours = rule["backendRefs"].items().iter().find(|backend| self.service_of(backend) == Some(&split.service));
        let port = ours.map(|backend| backend["port"].clone());
        let mut copy =
            json!({"backendRef": {"group": "", "kind": "Service", "name": split.canary_service, "port": port}});
        self.services_in.into_iter().for_each(|namespace| copy.put(&["backendRef", "namespace"], namespace));
        if mirror.share() < 100 {
            copy.put(&["percent"], mirror.share());
        }
        paths::append(rule, "filters", json!({"type": "RequestMirror", "requestMirror": copy}));
    }

    /// For each rule of the Service, a copy that also needs one of `wanted`, and that `change` has changed.
    ///
    /// Precedence goes by how specific a match is. So a more specific rule of another backend gets an unchanged copy
    /// too, which keeps its requests from the new rules.
    ///
    /// Of equal matches the first wins, so each comes with the index of the rule that it must stand before.
    fn branches(
        &self,
        rules: &[Value],
        wanted: &[Match],
        split: &Split,
        change: impl Fn(&mut Value),
    ) -> Fit<Vec<(usize, Value)>> {
        let is_ours = |rule: &Value| self.has_service(&rule["backendRefs"], &split.service);
        let mut changed = Vec::new();
        for (index, rule) in rules.iter().enumerate().filter(|(_, rule)| is_ours(rule)) {
            let matches = self.joined(rules, &matches_of(rule), wanted)?;
            let place = if matches.iter().any(|it| matches_of(rule).contains(it)) { index } else { rules.len() };
            changed.extend(branch(rule, matches)?.into_iter().map(|rule| (place, rule)));
        }
        changed.iter_mut().for_each(|(_, rule)| change(rule));
        let target = |it: &Value| target_of(it, self.is_grpc);
        let taken: Vec<Value> = changed.iter().flat_map(|(_, rule)| rule["matches"].items()).map(target).collect();
        let has_paths = wanted.iter().any(|it| it.path.is_some());
        let mut guards = Vec::new();
        for rule in rules.iter().filter(|rule| !is_ours(rule)) {
            let mut rivals = matches_of(rule);
            rivals.retain(|it| {
                is_conditional(it)
                    && (taken.contains(&target(it)) || (has_paths && it["path"]["type"] != "RegularExpression"))
            });
            let mut matches = self.joined(rules, &rivals, wanted)?;
            matches.retain(|it| taken.contains(&target(it)));
            guards.extend(branch(rule, matches)?.into_iter().map(|rule| (rules.len(), rule)));
        }
        Ok([guards, changed].concat())
    }

    fn joined(&self, rules: &[Value], theirs: &[Value], wanted: &[Match]) -> Fit<Vec<Value>> {
        let pairs = theirs.iter().flat_map(|theirs| wanted.iter().map(move |ours| (theirs, ours)));
        pairs.filter_map(|(theirs, ours)| self.join(rules, theirs, ours).transpose()).collect()
    }

    /// `None` if no request of the rule can meet both.
    fn join(&self, rules: &[Value], theirs: &Value, ours: &Match) -> Fit<Option<Value>> {
        let mut both = theirs.clone();
        if !self.is_grpc {
            let Some(path) = narrowed_path(rules, theirs, ours)? else { return Ok(None) };
            both.put(&["path"], path);
        }
        if let Some(method) = &ours.method {
            if theirs["method"].as_str().is_some_and(|other| other != method) {
                return Ok(None);
            }
            both.put(&["method"], method.as_str());
        }
        for (key, values) in [("headers", &ours.all_headers()), ("queryParams", &ours.query_params)] {
            for value in values {
                if !add_value(&mut both, key, value)? {
                    return Ok(None);
                }
            }
        }
        Ok(Some(both))
    }
}

fn branch(rule: &Value, matches: Vec<Value>) -> Fit<Vec<Value>> {
    let replaces_prefix = rule.to_string().contains("ReplacePrefixMatch");
    let is_narrowed = |it: &Value| matches_of(rule).iter().all(|own| path_of(own) != path_of(it));
    if replaces_prefix && matches.iter().any(is_narrowed) {
        return Err(REWRITE_CLASH.into());
    }
    // A rule that replaces its prefix takes only one match.
    let each = if replaces_prefix { 1 } else { MOST_MATCHES_IN_A_RULE };
    Ok(matches.chunks(each).map(|matches| added(rule, "matches", matches.to_vec())).collect())
}

pub fn is_conditional(found: &Value) -> bool {
    !found["headers"].items().is_empty() || !found["queryParams"].items().is_empty() || found["method"].is_string()
}

/// What ranks a match before its conditions do.
pub fn target_of(found: &Value, is_grpc: bool) -> Value {
    if is_grpc { found["method"].clone() } else { path_of(found) }
}

pub fn matches_of(rule: &Value) -> Vec<Value> {
    if rule["matches"].items().is_empty() { vec![json!({})] } else { rule["matches"].items().to_vec() }
}

/// Returns whether the match can still be met.
fn add_value(both: &mut Value, key: &str, ours: &ValueMatch) -> Fit<bool> {
    let kind = if ours.is_expression() { "RegularExpression" } else { "Exact" };
    let is_same = |it: &&Value| {
        it["name"] == *ours.name || (key == "headers" && it["name"].text().eq_ignore_ascii_case(&ours.name))
    };
    let Some(theirs) = both[key].items().iter().find(is_same) else {
        paths::append(both, key, json!({"name": ours.name, "type": kind, "value": ours.value}));
        return Ok(true);
    };
    let exact = theirs["value"].as_str().filter(|_| theirs["type"] != "RegularExpression");
    let is_equal = theirs["type"] == kind && theirs["value"] == *ours.value;
    Ok(overlap(&ours.name, is_equal, exact, (!ours.is_expression()).then_some(&ours.value))? == Overlap::Same)
}

fn path_of(found: &Value) -> Value {
    let path = &found["path"];
    json!({"type": path["type"].as_str().unwrap_or("PathPrefix"), "value": path["value"].as_str().unwrap_or("/")})
}

fn contains(outer: &Value, inner: &Value) -> bool {
    let rest = inner["value"].text().strip_prefix(outer["value"].text().trim_end_matches('/'));
    outer == inner
        || (outer["type"] == "PathPrefix" && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/')))
}

fn narrowed_path(rules: &[Value], theirs: &Value, ours: &Match) -> Fit<Option<Value>> {
    let own = path_of(theirs);
    let wanted = ours.path.as_ref().filter(|path| path.is_exact() || path.value != "/");
    let Some(wanted) =
        wanted.map(|it| json!({"type": if it.is_exact() { "Exact" } else { "PathPrefix" }, "value": it.value}))
    else {
        return Ok(Some(own));
    };
    if own["type"] == "RegularExpression" {
        return Err(PATH_CLASH.into());
    }
    if contains(&wanted, &own) {
        return Ok(Some(own));
    }
    // A longer path has precedence, so the narrowed one must not take requests from a rule between the two.
    let is_between = |other: Value| !contains(&other, &own) && contains(&other, &wanted);
    let is_taken = rules.iter().flat_map(matches_of).any(|other| is_between(path_of(&other)));
    Ok((contains(&own, &wanted) && !is_taken).then_some(wanted))
}
