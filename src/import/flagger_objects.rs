//! The Service and the route that Flagger generated from a Canary. They are the user's own from now on.

use serde_json::{Value, json};

use super::{
    draft::{Draft, FLUX_OPT_OUTS, compact, copy_metadata},
    field::{Field, number},
    matches,
};
use crate::model::json::Json;

/// Flagger discovers no ports of these.
const SIDECARS: [&str; 2] = ["istio-proxy", "envoy"];

pub fn add(draft: &mut Draft<'_>, provider: &str, target: &Value, service: &str) -> Result<(), String> {
    let (spec, settings) = (draft.spec.clone(), draft.spec.key("service"));
    let (port, apex) = (port(&settings.key("port"))?, settings.key("apex"));
    if let Some(port) = port {
        let mut object = service_object(draft, target, service, port)?;
        copy_metadata(&apex, &mut object);
        draft.objects.push(object);
        draft.set("traffic.service", service);
    }
    draft.leave_out_each(
        &settings,
        &["primary", "canary", "unmanagedMetadata"],
        "Rollgate makes only a canary Service, from yours",
    );
    let port = port.ok_or("it has no spec.service.port, which its route needs");
    let mut route = match provider {
        "kubernetes" => return Ok(()),
        "istio" => virtual_service(draft, &settings, service, port?),
        "gatewayapi" | "linkerd" => http_route(draft, &settings, service, port?)?,
        "traefik" => draft.object(
            "traefik.io/v1alpha1",
            "TraefikService",
            service,
            json!({"weighted": {"services": [{"name": service, "port": port?}]}}),
        ),
        "nginx" => {
            let ingress = spec.key("ingressRef");
            ingress.key("apiVersion").accept_group(&["networking.k8s.io", "extensions"]);
            ingress.key("kind").is("Ingress");
            draft.push("traffic.routes", compact(json!({"kind": "Ingress", "name": ingress.key("name").text()})));
            return Ok(());
        }
        _ => {
            draft.leave_out_each(&spec, &["routeRef", "upstreamRef", "ingressRef"], "its router is not supported");
            draft.lose_router(&spec.key("provider"), provider);
            return Ok(());
        }
    };
    draft.push("traffic.routes", json!({"kind": route["kind"], "name": service}));
    copy_metadata(&apex, &mut route);
    draft.objects.push(route);
    Ok(())
}

/// Templates often quote a port, which the API server takes for a name, or refuses.
fn port(field: &Field<'_>) -> Result<Option<u32>, String> {
    let value = field.take();
    match number(&value).filter(|port| (1..=65535).contains(port) && !value.text().ends_with('%')) {
        None if field.is_set() => Err(format!("{} is {value}; use a port from 1 to 65535", field.path)),
        port => Ok(port),
    }
}

fn service_object(draft: &mut Draft<'_>, target: &Value, name: &str, port: u32) -> Result<Value, String> {
    let settings = draft.spec.key("service");
    let workload =
        draft.find(target["kind"].text(), target["name"].text(), None).map_or(&Value::Null, |it| &it.object["spec"]);
    let ports = ports(draft, &settings, workload, name, port)?;
    let headless = settings.key("headless").is_on().then_some("None");
    let spec = json!({"clusterIP": headless, "trafficDistribution": settings.key("trafficDistribution").text()});
    let mut service = draft.object("v1", "Service", name, spec);
    let mut selector = workload["selector"]["matchLabels"].clone();
    service.put(&["spec", "ports"], ports);
    // Flagger sets only the selector and the ports of a Service that is there, which may well be a LoadBalancer.
    if let Some((mut own, spec)) = draft.copy("Service", name) {
        for key in FLUX_OPT_OUTS {
            own.set_annotation(key, None);
            draft
                .leave_out(&draft.fields(spec.document).get("metadata.annotations").key(key), "Flux may manage it now");
        }
        for port in service["spec"]["ports"].as_array_mut().into_iter().flatten() {
            let former = spec.value["ports"].items().iter().find(|it| it["port"] == port["port"]);
            json_patch::merge(port, &json!({"nodePort": former.map(|it| &it["nodePort"])}));
        }
        if selector.is_null() && spec.value["selector"].is_object() {
            let labels = spec.key("selector").entries().into_iter();
            selector = labels.map(|(key, it)| (key, it.value.text().trim_end_matches("-primary"))).collect();
        }
        draft.leave_out_each(&spec, &["selector", "ports"], "as under Flagger, the workload and the Canary decide it");
        own.discard(&["spec", "selector"]);
        json_patch::merge(&mut own, &service);
        service = own;
    }
    if selector.is_null() {
        selector = json!({"app": target["name"]});
        let (kind, workload) = (target["kind"].text().to_lowercase(), target["name"].text());
        draft.then_run(
            &format!(
                "Service {name} is taken to select app={workload}, and would have no pods if that is wrong; \
                 add the workload to the input, or compare with its selector"
            ),
            &format!("get {kind}/{workload} -o wide"),
        );
    }
    service.put(&["spec", "selector"], selector);
    Ok(service)
}

fn ports(
    draft: &mut Draft<'_>,
    settings: &Field<'_>,
    workload: &Value,
    name: &str,
    main: u32,
) -> Result<Vec<Value>, String> {
    let target = settings.key("targetPort");
    let served = match target.value {
        Value::String(name) if name.contains(|c: char| c.is_ascii_alphabetic()) => target.take(),
        // A dump has that where it was not set.
        _ if target.is(0) => main.into(),
        _ => port(&target)?.unwrap_or(main).into(),
    };
    let [port_name, protocol] = ["portName", "appProtocol"].map(|key| settings.key(key).text());
    let mut ports = vec![compact(
        json!({"name": port_name.unwrap_or("http"), "port": main, "targetPort": served, "appProtocol": protocol}),
    )];
    let discovery = settings.key("portDiscovery");
    if !discovery.is_on() {
        return Ok(ports);
    }
    let containers = workload["template"]["spec"]["containers"].items().iter();
    for container in containers.filter(|it| !SIDECARS.contains(&it["name"].text())) {
        for (index, other) in container["ports"].items().iter().enumerate() {
            let is_new =
                ![&other["name"], &other["containerPort"]].contains(&&served) && other["containerPort"] != main;
            let name =
                other["name"].as_str().map_or(format!("tcp-{}-{index}", container["name"].text()), str::to_owned);
            ports.extend(is_new.then(|| json!({"name": name, "port": other["containerPort"]})));
        }
    }
    if ports.len() == 1 {
        draft.leave_out(
            &discovery,
            &format!("the input shows no other ports of the workload; add any to Service {name}"),
        );
    }
    Ok(ports)
}

fn virtual_service(draft: &mut Draft<'_>, settings: &Field<'_>, service: &str, port: u32) -> Value {
    let is_tcp = settings.value["appProtocol"].text().eq_ignore_ascii_case("tcp");
    let version = "networking.istio.io/v1";
    let policy = settings.key("trafficPolicy").take();
    if !policy.is_null() {
        draft.objects.push(draft.object(
            version,
            "DestinationRule",
            service,
            json!({"host": service, "trafficPolicy": policy}),
        ));
    }
    let keys: &[&str] =
        if is_tcp { &["match"] } else { &["match", "rewrite", "timeout", "retries", "headers", "corsPolicy"] };
    let mut rule = compact(keys.iter().map(|key| (*key, settings.key(key).take())).collect());
    rule.discard(&["rewrite", "type"]);
    draft.leave_out(&settings.get("rewrite.type"), "it applies only to Gateway API");
    rule.put(&["route"], json!([{"destination": {"host": service, "port": {"number": port}}}]));
    let mut spec = json!({if is_tcp { "tcp" } else { "http" }: [rule]});
    if !settings.key("delegation").is_on() {
        let mut hosts = settings.key("hosts").items().iter().map(Field::take).collect::<Vec<_>>();
        hosts.extend((!hosts.iter().any(|host| host == "*" || host == service)).then(|| service.into()));
        spec.put(&["hosts"], hosts);
        spec.put(&["gateways"], settings.key("gateways").take());
    }
    draft.object(version, "VirtualService", service, spec)
}

fn http_route(draft: &mut Draft<'_>, settings: &Field<'_>, service: &str, port: u32) -> Result<Value, String> {
    let parent = |it: &Field<'_>| {
        let mut parent = it.take();
        parent.put(&["port"], self::port(&it.key("port"))?);
        Ok(compact(parent))
    };
    let mut parents = settings.key("gatewayRefs").items().iter().map(parent).collect::<Result<Value, String>>()?;
    if parents.items().is_empty() {
        parents = json!([{"group": "core", "kind": "Service", "name": service, "port": port}]);
        draft.note(
            &draft.spec.key("provider"),
            "an HTTPRoute on the Service takes the place of the TrafficSplit, which needs Linkerd 2.14 or later",
        );
    }
    let mut filters = Vec::new();
    let path = settings.get("rewrite.uri").text().map(|uri| {
        let kind = settings.get("rewrite.type");
        if !kind.is("ReplaceFullPath") && kind.is("ReplacePrefixMatch") {
            json!({"type": "ReplacePrefixMatch", "replacePrefixMatch": uri})
        } else {
            json!({"type": "ReplaceFullPath", "replaceFullPath": uri})
        }
    });
    let rewrite = compact(json!({"hostname": settings.get("rewrite.authority").text(), "path": path}));
    filters.extend((rewrite != json!({})).then(|| json!({"type": "URLRewrite", "urlRewrite": rewrite})));
    for (side, kind) in [("request", "RequestHeaderModifier"), ("response", "ResponseHeaderModifier")] {
        let edits = settings.key("headers").key(side);
        let pairs = |key: &str| {
            let all = edits.key(key).entries().into_iter().map(|(name, it)| json!({"name": name, "value": it.take()}));
            Some(all.collect::<Vec<_>>()).filter(|all| !all.is_empty())
        };
        let modifier = compact(json!({"add": pairs("add"), "set": pairs("set"), "remove": edits.key("remove").take()}));
        filters.extend(edits.is_set().then(|| json!({"type": kind, format!("{side}HeaderModifier"): modifier})));
    }
    let mirrors = settings.key("mirror").items();
    filters.extend(mirrors.iter().map(|mirror| json!({"type": "RequestMirror", "requestMirror": mirror.take()})));
    let field = settings.key("match");
    let conditions = field.items().iter().map(|it| matches::entry(&it.take())).collect::<Result<Vec<_>, _>>();
    let conditions = conditions
        .inspect_err(|cause| draft.lose(&field, &format!("{cause}, so the route takes every request")))
        .unwrap_or_default();
    let timeouts = compact(
        json!({"request": settings.key("timeout").text(), "backendRequest": settings.key("backendTimeout").text()}),
    );
    let rule = compact(json!({
        "backendRefs": [{"name": service, "port": port}],
        "matches": Some(conditions).filter(|it| !it.is_empty()),
        "filters": Some(filters).filter(|it| !it.is_empty()),
        "timeouts": Some(timeouts).filter(|it| *it != json!({})),
    }));
    let spec = json!({"parentRefs": parents, "hostnames": settings.key("hosts").take(), "rules": [rule]});
    Ok(draft.object("gateway.networking.k8s.io/v1", "HTTPRoute", service, spec))
}
