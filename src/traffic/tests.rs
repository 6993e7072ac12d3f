use fastrand::Rng;
use serde_json::{Value, json};

use super::{classes::Classes, rewrite::Rewriter, route::Route};
use crate::{
    admission::{self, Answers, Hook, Request},
    model::{
        custom_router::Layout,
        decision::User,
        json::{Json, to_text},
        kind::Kind,
        marks,
        split::Split,
    },
};

fn split(service: &str, weight: u32) -> Split {
    let canary_service = format!("{service}-canary");
    Split {
        workload: service.into(),
        service: service.into(),
        canary_service,
        weight,
        pod_hash: "new".into(),
        ..Split::default()
    }
}

fn http_route(rules: Value) -> Value {
    json!({"kind": "HTTPRoute", "metadata": {"namespace": "shop"}, "spec": {"rules": rules}})
}

fn rendered(route: &Value, splits: &[Split]) -> Value {
    let (spec, faults) = Rewriter::of(route, "shop", splits).unwrap().render(&route["spec"], splits);
    assert_eq!(faults, []);
    spec
}

#[test]
fn other_backends_keep_their_share() {
    let weights = |backends: Value, splits: &[Split]| {
        let spec = rendered(&http_route(json!([{"backendRefs": backends}])), splits);
        let shown =
            spec["rules"][0]["backendRefs"].items().iter().map(|it| format!("{} {}", it["name"].text(), it["weight"]));
        shown.collect::<Vec<_>>().join(", ")
    };
    assert_eq!(weights(json!([{"name": "web", "weight": 7}]), &[split("web", 10)]), "web 90, web-canary 10");
    assert_eq!(
        weights(json!([{"name": "web", "weight": 3}, {"name": "old"}]), &[split("web", 10)]),
        "web 270, web-canary 30, old 100"
    );
    let heavy = json!([{"name": "web", "weight": 1_000_000}, {"name": "api", "weight": 1_000_000}]);
    assert_eq!(weights(heavy, &[split("web", 50), split("api", 0)]), "web 25, web-canary 25, api 50");
}

#[test]
fn a_namesake_elsewhere_is_left_alone() {
    for backend in [json!({"name": "web", "namespace": "other"}), json!({"name": "web", "kind": "Bucket"})] {
        let route = http_route(json!([{"backendRefs": [backend]}]));
        assert_eq!(rendered(&route, &[split("web", 10)]), route["spec"]);
    }
}

#[test]
fn a_full_rule_is_an_obstacle() {
    let route = |count: usize| {
        let backends: Vec<_> =
            (1..count).map(|n| json!({"name": format!("b{n}")})).chain([json!({"name": "web"})]).collect();
        Route::read(Kind::HttpRoute, &http_route(json!([{"backendRefs": backends}])))
    };
    assert_eq!(route(15).obstacle(&split("web", 1)), None);
    assert!(route(16).obstacle(&split("web", 1)).unwrap().contains("rules[0]"));
}

#[test]
fn a_match_takes_no_request_from_another_backend() {
    let path = json!({"type": "PathPrefix", "value": "/"});
    let admin = json!({"name": "x-admin", "type": "Exact", "value": "1"});
    let route = http_route(json!([
        {"matches": [{"path": path}], "backendRefs": [{"name": "web"}]},
        {"matches": [{"path": path, "headers": [admin]}], "backendRefs": [{"name": "admin"}]},
    ]));
    let matches =
        serde_json::from_value(json!([{"headers": [{"name": "a", "value": "1"}, {"name": "b", "value": "1"}]}]))
            .unwrap();
    let spec = rendered(&route, &[Split { matches, ..split("web", 0) }]);
    let rules = spec["rules"]
        .items()
        .iter()
        .map(|it| (it["backendRefs"][0]["name"].text(), it["matches"][0]["headers"].items().len()));
    assert_eq!(rules.collect::<Vec<_>>(), [("web", 0), ("admin", 1), ("admin", 3), ("web-canary", 2)]);
}

fn ingress(spec: Value) -> Route {
    Route::read(Kind::Ingress, &json!({"metadata": {"name": "web", "namespace": "shop"}, "spec": spec}))
}

#[test]
fn a_default_backend_gets_no_canary() {
    let backend = json!({"service": {"name": "web"}});
    let beside = ingress(json!({"defaultBackend": backend, "rules": [{"http": {"paths": [{"backend": backend}]}}]}));
    assert_eq!(beside.obstacle(&split("web", 10)), None);
    assert_eq!(
        beside.companions(&split("web", 10))[0]["spec"],
        json!({"rules": [{"http": {"paths": [{"backend": {"service": {"name": "web-canary"}}}]}}]})
    );
    let route = ingress(json!({"defaultBackend": {"service": {"name": "web"}}}));
    assert!(route.obstacle(&split("web", 10)).unwrap().starts_with("only defaultBackend"));
    assert!(route.companions(&split("web", 10)).is_empty());
}

#[test]
fn a_header_is_matched_in_the_characters_that_ingress_nginx_takes() {
    let route = ingress(json!({"rules": [{"http": {"paths": [{"backend": {"service": {"name": "web"}}}]}}]}));
    for (name, kind, value, expected) in [
        ("x-a", "Exact", "a b/c", "value: a b/c"),
        ("x-a", "Exact", "a+b@c #1", r"pattern: ^a\+b\x40c\x20\x231$"),
        ("x-a", "RegularExpression", r"[,;]\\@\d{2}", r"pattern: ([\x2c\x3b]\\\x40\d{2})"),
        ("x-a", "RegularExpression", "a{1,3}", "takes no range"),
        ("x!a", "Exact", "b", "cannot match on x!a"),
    ] {
        let matches = json!([{"headers": [{"name": name, "type": kind, "value": value}]}]);
        let split = Split { matches: serde_json::from_value(matches).unwrap(), ..split("web", 0) };
        let found = route.obstacle(&split).unwrap_or_else(|| {
            let canary = route.companions(&split).remove(0);
            let annotations = canary["metadata"]["annotations"].as_object().unwrap().iter();
            annotations.map(|(key, value)| format!("{key}: {}\n", value.text())).collect()
        });
        assert!(found.contains(expected), "{found}");
    }
}

#[test]
fn nginx_gateway_fabric_is_not_trusted_with_sticky_cookies() {
    let feature = "HTTPRouteResponseHeaderModification";
    let route = json!({"metadata": {"namespace": "shop"}, "spec": {"parentRefs": [{"name": "edge"}]}});
    let doubt = |controller: &str| {
        let mut classes = Classes::default();
        let gateway = json!({"metadata": {"name": "edge", "namespace": "shop"}, "spec": {"gatewayClassName": "own"}});
        let class = json!({"metadata": {"name": "own"}, "spec": {"controllerName": controller}, "status": {"supportedFeatures": [feature]}});
        classes.absorb(Kind::Gateway, &gateway);
        classes.absorb(Kind::GatewayClass, &class);
        classes.doubt(&Route::read(Kind::HttpRoute, &route), feature)
    };
    assert_eq!(doubt("traefik.io/gateway-controller"), None);
    assert!(doubt("gateway.nginx.org/nginx-gateway-controller").unwrap().contains("takes no filter on a backend"));
}

fn pick(rng: &mut Rng, choices: Value) -> Value {
    rng.choice(choices.items()).unwrap().clone()
}

fn some(rng: &mut Rng, most: usize, item: impl Fn(&mut Rng) -> Value) -> Value {
    (0..rng.usize(1..=most)).map(|_| item(rng)).collect()
}

fn without_nulls(object: Value) -> Value {
    let mut kept = json!({});
    json_patch::merge(&mut kept, &object);
    kept
}

fn any_route(rng: &mut Rng, kind: &str) -> Value {
    let backends = |rng: &mut Rng, shape: fn(Value) -> Value| {
        some(rng, 3, |rng| {
            let mut backend = shape(pick(rng, json!(["web", "web", "api", "other"])));
            json_patch::merge(
                &mut backend,
                &json!({"weight": pick(rng, json!([null, 0, 1, 3, 100])), "unknown": pick(rng, json!([null, "kept"]))}),
            );
            backend
        })
    };
    let by_name = |name| json!({"name": name, "port": 80});
    let spec = match kind {
        "HTTPRoute" | "GRPCRoute" => json!({"rules": some(rng, 3, |rng| without_nulls(json!({
            "backendRefs": backends(rng, by_name),
            "name": pick(rng, json!([null, "named"])),
            "filters": pick(rng, json!([null, [], [{"type": "RequestHeaderModifier"}]])),
            "matches": pick(rng, json!([null, [{"path": {"type": "PathPrefix", "value": "/cart"}}], [{"headers": [{"name": "x-a", "value": "2"}]}]])),
        })))}),
        "VirtualService" => {
            let rule = |rng: &mut Rng| {
                without_nulls(json!({
                    "route": backends(rng, |host| json!({"destination": {"host": host, "subset": "main"}})),
                    "mirrors": pick(rng, json!([null, [{"destination": {"host": "audit"}}]])),
                    "match": pick(rng, json!([null, [{"uri": {"prefix": "/cart"}}]])),
                }))
            };
            json!({"hosts": ["web"], "http": some(rng, 3, rule), "tcp": [{"route": backends(rng, |host| json!({"destination": {"host": host, "subset": "main"}}))}]})
        }
        "DestinationRule" => {
            json!({"host": "web", "subsets": [without_nulls(json!({"name": "main", "labels": pick(rng, json!([null, {"app": "web"}]))}))]})
        }
        "TraefikService" if rng.bool() => {
            json!({"mirroring": without_nulls(json!({"name": "web", "mirrors": pick(rng, json!([null, [{"name": "audit"}]]))}))})
        }
        "TraefikService" => json!({"weighted": {"services": backends(rng, by_name)}}),
        "Ingress" => {
            let path =
                |rng: &mut Rng| json!({"backend": {"service": {"name": pick(rng, json!(["web", "api", "other"]))}}});
            json!({"rules": some(rng, 3, |rng| json!({"http": {"paths": some(rng, 3, path)}}))})
        }
        _ => json!({"routes": some(rng, 3, |rng| json!({"to": backends(rng, by_name)}))}),
    };
    json!({"kind": kind, "metadata": {"name": "web", "namespace": "shop"}, "spec": spec})
}

fn any_split(rng: &mut Rng, service: &str, kind: &str) -> Split {
    let conditions = json!([[], [], [{"headers": [{"name": "x-a", "value": "1"}]}], [{"cookie": {"name": "c", "value": "1"}}, {"path": {"value": "/cart/new"}}]]);
    let mirror = json!([[], [], [{"percent": 5}], [{"match": [{"method": "GET"}]}]]);
    let layout = Layout {
        backends: vec!["routes[].to".into()],
        service: "name".into(),
        weight: "weight".into(),
        namespace: None,
        max_weight: Some(100),
        observed_generation: None,
    };
    Split {
        matches: serde_json::from_value(pick(rng, conditions)).unwrap(),
        mirror: serde_json::from_value(pick(rng, mirror)).unwrap(),
        sticky: (rng.u8(..4) == 0).then(Default::default),
        baseline_service: (rng.u8(..4) == 0).then(|| format!("{service}-baseline")),
        by_subset: kind == "DestinationRule" || (kind == "VirtualService" && rng.bool()),
        stable_hash: rng.bool().then(|| "old".into()),
        layout: (kind == "Declared").then_some(layout),
        ..split(service, pick(rng, json!([0, 1, 33, 50, 100])).count())
    }
}

fn admit(old: &Value, object: &Value, own: bool) -> Value {
    let now = jiff::Timestamp::UNIX_EPOCH;
    let request = Request { hook: Hook::Route, namespace: "shop", object, old, user: &User::default(), own, now };
    admission::review(request, &Answers::new()).unwrap_or_else(|halt| panic!("{halt:?} for {object:#}")).object
}

fn with_split(stored: &Value, service: &str, split: Option<Split>) -> Value {
    let mut object = stored.clone();
    object.set_annotation(&format!("{}deployment.{service}", marks::SPLIT), split.as_ref().map(to_text).as_deref());
    admit(stored, &object, true)
}

#[test]
fn undoing_every_split_gives_the_route_that_was_applied_last() {
    let kinds =
        ["HTTPRoute", "GRPCRoute", "VirtualService", "DestinationRule", "TraefikService", "Declared", "Ingress"];
    let mut rewritten = [0; 7];
    for seed in 0..crate::fuzz::rounds(1750) {
        let (rng, kind) = (&mut Rng::with_seed(seed), kinds[seed as usize % kinds.len()]);
        let mut applied = any_route(rng, kind);
        let mut stored = applied.clone();
        for _ in 0..4 {
            let service = rng.choice(["web", "web", "api"]).unwrap();
            stored = with_split(&stored, service, Some(any_split(rng, service, kind)));
            assert_eq!(admit(&stored, &stored, false), stored, "seed {seed}: writing back what was read");
            assert_eq!(admit(&stored, &applied, false), stored, "seed {seed}: applying it again");
            rewritten[seed as usize % kinds.len()] += usize::from(stored["spec"] != applied["spec"]);
            if rng.u8(..4) == 0 {
                applied = any_route(rng, kind);
                stored = admit(&stored, &applied, false);
            }
        }
        assert_eq!(with_split(&with_split(&stored, "web", None), "api", None), applied, "seed {seed}");
    }
    let [others @ .., ingresses] = rewritten;
    assert!(others.iter().all(|count| *count > 250), "{rewritten:?}");
    assert_eq!(ingresses, 0, "a second Ingress carries the split");
}
