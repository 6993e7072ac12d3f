//! Which routes of the input would still send requests to a Service after the changeover.

use serde_json::Value;

use super::draft::Draft;
use crate::{
    files::Document,
    model::{json::Json, names},
};

/// Parts of the names of the kinds that have backends.
const ROUTE_KINDS: [&str; 7] =
    ["Route", "Ingress", "VirtualService", "TraefikService", "HTTPProxy", "Mapping", "TrafficSplit"];
/// The keys under which those have them.
const BACKEND_KEYS: [&str; 13] = [
    "service",
    "services",
    "backend",
    "backends",
    "backendRef",
    "backendRefs",
    "destination",
    "mirror",
    "mirrors",
    "mirroring",
    "to",
    "alternateBackends",
    "serviceName",
];

/// Their titles. What the old tool has generated goes with it, and a printed route takes the place of its original.
pub fn routes_to(draft: &Draft<'_>, service: &str) -> Vec<String> {
    let source = draft.source;
    let uses = |route: &&Document| {
        let is_source = |owner: &Value| owner["kind"] == source.kind() && owner["name"] == source.name();
        let is_near = || draft.find(route.kind(), route.name(), None).is_some_and(|near| std::ptr::eq(near, *route));
        let printed =
            draft.objects.iter().find(|it| it["kind"] == route.kind() && it["metadata"]["name"] == route.name());
        let object = printed.filter(|_| is_near()).unwrap_or(&route.object);
        let is_wanted = |name: &str, namespace: Option<&str>| {
            let namespace = namespace.unwrap_or(route.namespace());
            name == service
                && (namespace == source.namespace() || namespace.is_empty() || source.namespace().is_empty())
        };
        !route.object["metadata"]["ownerReferences"].items().iter().any(is_source)
            && has_backend(&object["spec"], false, &is_wanted)
    };
    let routes = draft.documents.iter().filter(|it| ROUTE_KINDS.iter().any(|kind| it.kind().contains(kind)));
    routes.filter(uses).map(Document::title).collect()
}

fn has_backend(value: &Value, is_backend: bool, is_wanted: &dyn Fn(&str, Option<&str>) -> bool) -> bool {
    let is_host = |host: &Value, namespace: Option<&str>| {
        let mut labels = host.text().split(':').next().unwrap_or_default().split('.');
        is_backend && is_wanted(labels.next().unwrap_or_default(), labels.next().or(namespace))
    };
    match value {
        Value::Array(items) => items.iter().any(|item| has_backend(item, is_backend, is_wanted)),
        Value::Object(fields) => {
            ["name", "host"].iter().any(|key| is_host(&value[key], value["namespace"].as_str()))
                || fields.iter().any(|(key, part)| has_backend(part, BACKEND_KEYS.contains(&key.as_str()), is_wanted))
        }
        _ => is_host(value, None),
    }
}

/// Rollgate takes over no Service, so the canary's needs another name than one that stays.
pub fn canary_name_besides(service: &str, kept: &str) -> String {
    let usual = names::canary_service(service);
    if usual == kept { names::canary_service(&format!("{service}-new")) } else { usual }
}
