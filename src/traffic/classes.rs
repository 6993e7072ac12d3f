//! What serves a route, and the features that it shows.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    gateway_api::RESPONSE_HEADERS,
    ingress::{CANARY_ANNOTATIONS, CLASS_ANNOTATION},
    route::Route,
};
use crate::model::{
    json::{Json, one_line},
    kind::Kind,
};

const NGINX_CONTROLLER: &str = "k8s.io/ingress-nginx";
/// NGINX Gateway Fabric lists response headers, but answers 500 where a backend has a filter of its own.
const FABRIC_CONTROLLERS: &str = "gateway.nginx.org/";
const DEFAULT_CLASS: &str = "ingressclass.kubernetes.io/is-default-class";

#[derive(Clone, Debug, Default)]
pub struct Classes {
    /// Each Gateway's class, by its namespace and name.
    gateways: BTreeMap<(String, String), String>,
    features: BTreeMap<String, Vec<String>>,
    without_backend_filters: BTreeSet<String>,
    /// Whether each IngressClass is ingress-nginx's. The default one is also there under the empty name.
    ingress: BTreeMap<String, bool>,
}

/// Objects that show what a router can do.
pub(crate) struct ClassSource {
    pub kind: Kind,
    pub namespace: Option<String>,
    /// With none, all of that kind.
    pub name: Option<String>,
}

impl Classes {
    pub(crate) fn takes(kind: Kind) -> bool {
        matches!(kind, Kind::Gateway | Kind::GatewayClass | Kind::IngressClass)
    }

    /// What [`Classes::doubt`] needs to have absorbed. One of them can lead to more.
    pub(crate) fn sources(&self, route: &Route) -> Vec<ClassSource> {
        if route.kind == Kind::Ingress {
            return vec![ClassSource { kind: Kind::IngressClass, namespace: None, name: None }];
        }
        let named = |kind, namespace, name: &str| ClassSource { kind, namespace, name: Some(name.to_owned()) };
        let gateways = route.gateways();
        let classes = gateways.iter().filter_map(|it| Some(named(Kind::GatewayClass, None, self.class_of(it)?)));
        let own = gateways.iter().map(|(namespace, name)| named(Kind::Gateway, Some(namespace.clone()), name));
        own.chain(classes).collect()
    }

    pub fn absorb(&mut self, kind: Kind, object: &Value) {
        let (name, spec) = (object["metadata"]["name"].text().to_owned(), &object["spec"]);
        match kind {
            Kind::Gateway => {
                let namespace = object["metadata"]["namespace"].text().to_owned();
                self.gateways.insert((namespace, name), spec["gatewayClassName"].text().to_owned());
            }
            Kind::GatewayClass => {
                if spec["controllerName"].text().starts_with(FABRIC_CONTROLLERS) {
                    self.without_backend_filters.insert(name.clone());
                }
                // Before Gateway API 1.2 they were plain strings.
                let listed = object["status"]["supportedFeatures"].items().iter();
                self.features
                    .insert(name, listed.map(|it| it.as_str().unwrap_or(it["name"].text()).to_owned()).collect());
            }
            _ => {
                let names =
                    (object.annotation(DEFAULT_CLASS) == Some("true")).then(String::new).into_iter().chain([name]);
                self.ingress.extend(names.map(|name| (name, spec["controller"] == NGINX_CONTROLLER)));
            }
        }
    }

    pub fn class_of(&self, gateway: &(String, String)) -> Option<&str> {
        self.gateways.get(gateway).map(String::as_str)
    }

    /// Why the route's router cannot be relied on for a feature.
    pub fn doubt(&self, route: &Route, feature: &str) -> Option<String> {
        let remedy = format!("if the router has it, add {feature} to assumeFeatures in traffic.routes");
        if feature == CANARY_ANNOTATIONS {
            let class = route.object["spec"]["ingressClassName"].as_str().or(route.object.annotation(CLASS_ANNOTATION));
            let is_nginx = self.ingress.get(class.unwrap_or_default()).copied().unwrap_or(class == Some("nginx"));
            let class = class.map_or("the default class".into(), |class| format!("class {}", one_line(class, 100)));
            return (!is_nginx).then(|| format!("{class} is not ingress-nginx's, so its canary annotations would be ignored; use another kind of route, or {remedy}"));
        }
        let what = if feature.ends_with("Mirror") { " (mirroring)" } else { "" };
        if route.gateways().len() < route.object["spec"]["parentRefs"].items().len() {
            return Some(format!(
                "one of its parentRefs is not a Gateway, so no GatewayClass shows that it supports {feature}{what}; {remedy}"
            ));
        }
        let gateways = route.gateways();
        let classes = || gateways.iter().filter_map(|gateway| self.class_of(gateway));
        if let Some(class) =
            classes().find(|it| feature == RESPONSE_HEADERS && self.without_backend_filters.contains(*it))
        {
            return Some(format!(
                "GatewayClass {class} takes no filter on a backend, which the sticky cookie needs; remove traffic.sticky, or {remedy}"
            ));
        }
        let lacks =
            |class: &&str| self.features.get(*class).is_none_or(|features| features.iter().all(|it| it != feature));
        let class = classes().find(lacks)?;
        Some(format!(
            "GatewayClass {class} does not list {feature}{what} in its supportedFeatures; change the plan, or {remedy}"
        ))
    }
}

impl Route {
    /// The namespace and name of each parent that is a Gateway.
    pub fn gateways(&self) -> Vec<(String, String)> {
        let parents = self.object["spec"]["parentRefs"].items().iter();
        let gateways = parents.filter(|parent| parent["kind"].as_str().is_none_or(|kind| kind == Kind::Gateway.name()));
        gateways
            .map(|it| (it["namespace"].as_str().unwrap_or(self.namespace()).to_owned(), it["name"].text().to_owned()))
            .collect()
    }
}
