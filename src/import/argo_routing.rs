//! An Argo Rollout's Services and routes, without the canary's side.

use serde_json::{Value, json};

use super::{
    backends::{canary_name_besides, routes_to},
    draft::{Draft, compact},
    field::Field,
};
use crate::model::json::Json;

pub const HASH_LABEL: &str = "rollouts-pod-template-hash";

#[derive(Default)]
pub struct Services {
    pub stable: Option<String>,
    /// Argo's for the canary.
    pub former: Option<String>,
    /// The same, if it must stay.
    pub kept: Option<String>,
    /// Rollgate's for the canary, if it will make one in place of Argo's.
    pub canary: Option<String>,
    /// Argo edits Services or routes for this Rollout.
    pub is_steered: bool,
    /// The routers that do not carry over, whose objects go on naming both Services.
    lost_routers: Vec<String>,
}

impl Services {
    pub fn read(draft: &mut Draft<'_>, strategy: &Field<'_>) -> Self {
        let first = |keys: [&str; 3]| keys.iter().find_map(|key| strategy.get(key).text()).map(str::to_owned);
        let stable = first(["stableService", "activeService", "pingPong.pingService"]);
        let former = first(["canaryService", "previewService", "pingPong.pongService"]);
        let why = format!("Service {} is the stable one from now on", stable.as_deref().unwrap_or_default());
        draft.leave_out(&strategy.key("pingPong"), &why);
        draft.set("traffic.service", stable.clone());
        let is_steered = stable.is_some() || former.is_some() || strategy.key("trafficRouting").is_set();
        Self { stable, former, is_steered, ..Self::default() }
    }

    /// Frees the stable Service of Argo's selector, and gives the canary's name to Rollgate if nothing else needs it.
    pub fn hand_over(&mut self, draft: &mut Draft<'_>, strategy: &Field<'_>, is_separated: bool) {
        if let Some(name) = &self.stable {
            free(draft, strategy, name);
        }
        let Some(name) = self.former.clone() else { return };
        let (stable, document) =
            (draft.plan["traffic"]["service"].text().to_owned(), draft.find("Service", &name, None));
        let spec = document.map_or(&Value::Null, |it| &it.object["spec"]);
        let kind = spec["type"].as_str().filter(|kind| *kind != "ClusterIP");
        let needs: Vec<String> = (kind.map(|kind| format!("it is a {kind}")).into_iter())
            .chain((!spec["externalIPs"].items().is_empty()).then(|| "it has externalIPs".to_owned()))
            .chain(routes_to(draft, &name).iter().map(|route| format!("{route} uses it")))
            .chain(self.lost_routers.iter().map(|router| format!("the objects of {router} may use it")))
            .collect();
        if needs.is_empty() {
            self.canary = is_separated.then(|| name.clone());
            if let Some(spec) = document.map(|it| draft.open(it).key("spec")) {
                replace(draft, &spec, &stable, is_separated);
            }
        } else {
            self.canary = is_separated.then(|| canary_name_besides(&stable, &name));
            let heir =
                self.canary.as_ref().map_or(String::new(), |it| format!(", or use Service {it} during a rollout"));
            draft.flag(
                strategy,
                format!(
                    "Service {name} stays, but no longer previews the canary; for that, set canaryLabels and select those{heir}. \
                     Do not delete it: {}",
                    needs.join(", and ")
                ),
            );
            free(draft, strategy, &name);
            self.kept = Some(name);
        }
        draft.set("traffic.canaryService", self.canary.clone());
    }
}

fn free(draft: &mut Draft<'_>, strategy: &Field<'_>, name: &str) {
    let Some((mut service, spec)) = draft.copy("Service", name) else {
        return draft.note(strategy, format!("Service {name} is not in the input"));
    };
    service.discard(&["spec", "selector", HASH_LABEL]);
    draft.leave_out(&spec.key("selector").key(HASH_LABEL), "it selects Argo's pods");
    draft.objects.push(service);
}

/// Rollgate's Service for the canary has the ports of the stable one.
fn replace(draft: &mut Draft<'_>, spec: &Field<'_>, stable: &str, is_separated: bool) {
    if !is_separated {
        return draft.leave_out(spec, "with no router there is no Service for the canary");
    }
    let offered = draft.find("Service", stable, None).map(|it| it.object["spec"]["ports"].items());
    for port in spec.key("ports").items() {
        if offered.is_some_and(|ports| ports.iter().all(|it| it["port"] != port.value["port"])) {
            draft.lose(&port, &format!("the canary gets the ports of Service {stable}; add this one there"));
        }
    }
    draft.leave_out(spec, &format!("Rollgate makes this Service from Service {stable}, and only during a rollout"));
}

/// The field for one and the field for a list.
fn one_or_many<'a>(parent: &Field<'a>, one: &str, many: &str) -> Vec<Field<'a>> {
    [parent.key(one)].into_iter().chain(parent.key(many).items()).filter(Field::is_set).collect()
}

pub fn routes(draft: &mut Draft<'_>, routing: &Field<'_>, services: &mut Services) {
    draft
        .leave_out(&routing.key("managedRoutes"), "Rollgate adds and removes the rules for matches and mirrors itself");
    if !routing.key("maxTrafficWeight").is(100) {
        draft.lose(&routing.key("maxTrafficWeight"), "weights are now out of 100; convert each step's");
    }
    let former = services.former.clone();
    let is_canary =
        |name: &Value| former.as_deref().is_some_and(|canary| name.text().split('.').next() == Some(canary));
    istio(draft, &routing.key("istio"), &is_canary);
    for name in one_or_many(&routing.key("nginx"), "stableIngress", "stableIngresses") {
        draft.push("traffic.routes", json!({"kind": "Ingress", "name": name.text()}));
    }
    let plugin = routing.key("plugins").key("argoproj-labs/gatewayAPI");
    let mut named = vec![("TraefikService", routing.get("traefik.weightedTraefikServiceName"))];
    for (kind, key) in [("HTTPRoute", "httpRoute"), ("GRPCRoute", "grpcRoute")] {
        named.push((kind, plugin.key(key)));
        for route in plugin.key(&format!("{key}s")).items() {
            draft.leave_out(&route.key("useHeaderRoutes"), "matches apply to all of a plan's routes");
            named.push((kind, route.key("name")));
        }
    }
    match (plugin.key("namespace"), draft.source.namespace()) {
        (field, "") => draft.leave_out(&field, "a plan's routes are in its own namespace"),
        (field, own) if !field.is(own) => draft.lose(&field, "a plan's routes are in its own namespace"),
        _ => {}
    }
    for (kind, name) in named.into_iter().filter(|(_, name)| name.is_set()) {
        add_route(draft, &name, json!({"kind": kind, "name": name.text()}), &|backend| is_canary(&backend["name"]));
    }
    let others = ["alb", "smi", "apisix", "ambassador", "appMesh"].map(|router| (router, routing.key(router)));
    for (router, field) in others.into_iter().chain(routing.key("plugins").entries()) {
        if field.is_set() && field.path != plugin.path {
            draft.lose_router(&field, router);
            services.lost_routers.push(router.to_owned());
        }
    }
}

fn istio(draft: &mut Draft<'_>, istio: &Field<'_>, is_canary: &dyn Fn(&Value) -> bool) {
    let rule = istio.key("destinationRule");
    let (name, subset) = (rule.key("name").text().unwrap_or_default(), rule.key("canarySubsetName").text());
    draft.leave_out_each(&rule, &["stableSubsetName", "additionalSubsetNames"], "these subsets stay as they are");
    if let Some((mut copy, spec)) = draft.copy("DestinationRule", name) {
        let mut subsets = Vec::new();
        for field in spec.key("subsets").items() {
            if field.value["name"].as_str() == subset {
                draft.leave_out(&field, "Rollgate adds the canary's subset during a rollout");
                continue;
            }
            draft.leave_out(&field.key("labels").key(HASH_LABEL), "it selects Argo's pods");
            subsets.push(field.take());
        }
        subsets.iter_mut().for_each(|it| it.discard(&["labels", HASH_LABEL]));
        copy.put(&["spec", "subsets"], subsets);
        draft.set("traffic.service", copy["spec"]["host"].text().split('.').next());
        draft.objects.push(copy);
    } else if rule.is_set() {
        let subset = subset.unwrap_or_default();
        draft.note(&rule, format!("remove the subset {subset} and Argo's label from DestinationRule {name}, and set traffic.service to its host"));
    }
    for service in one_or_many(istio, "virtualService", "virtualServices") {
        let why = "every rule that points at the Service is split now, whatever its name";
        draft.leave_out_each(&service, &["routes", "tlsRoutes", "tcpRoutes"], why);
        let is_canary = |it: &Value| {
            is_canary(&it["destination"]["host"])
                || (subset.is_some() && it["destination"]["subset"].as_str() == subset)
        };
        let route = json!({"kind": "VirtualService", "name": service.key("name").text(), "splitBy": rule.is_set().then_some("Subset")});
        add_route(draft, &service, route, &is_canary);
    }
}

fn add_route(draft: &mut Draft<'_>, field: &Field<'_>, route: Value, is_canary: &dyn Fn(&Value) -> bool) {
    let (kind, name) = (route["kind"].text(), route["name"].text());
    match draft.copy(kind, name) {
        Some((mut copy, spec)) => {
            copy.put(&["spec"], without_canary(draft, &spec, is_canary));
            draft.objects.push(copy);
        }
        None => draft.note(field, format!("{kind} {name} is not in the input; remove its backends for the canary")),
    }
    draft.push("traffic.routes", compact(route));
}

/// The canary's weight goes to the stable Service. A list that has only the canary is a preview, and stays.
fn without_canary(draft: &mut Draft<'_>, field: &Field<'_>, is_canary: &dyn Fn(&Value) -> bool) -> Value {
    let (canaries, others): (Vec<_>, Vec<_>) = field.items().into_iter().partition(|it| is_canary(it.value));
    match field.value {
        Value::Array(_) if !canaries.is_empty() && !others.is_empty() => {
            canaries.iter().for_each(|it| draft.leave_out(it, "Rollgate adds the canary's backend during a rollout"));
            let freed = canaries.iter().fold(0u32, |sum, it| sum.saturating_add(it.value["weight"].count()));
            let stable = draft.plan["traffic"]["service"].text();
            let is_stable = |it: &Value| {
                [&it["name"], &it["destination"]["host"]].iter().any(|it| it.text().split('.').next() == Some(stable))
            };
            let mut items: Vec<Value> = others.iter().map(Field::take).collect();
            let place = items.iter().position(is_stable).unwrap_or(0);
            let heir = items.get_mut(place).filter(|it| freed > 0 || it["weight"].is_u64());
            heir.into_iter().for_each(|it| it.put(&["weight"], it["weight"].count().saturating_add(freed)));
            items.into()
        }
        Value::Array(_) => field.items().iter().map(|item| without_canary(draft, item, is_canary)).collect(),
        Value::Object(_) => {
            field.entries().iter().map(|(key, part)| (*key, without_canary(draft, part, is_canary))).collect()
        }
        _ => field.take(),
    }
}
