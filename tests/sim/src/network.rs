//! A model of the EndpointSlice controller and of a router. Both lag.

use std::collections::BTreeMap;

use fastrand::Rng;
use rollgate::{
    model::{json::Json, kind::Kind, selector::Selector},
    traffic::endpoints::SERVICE_NAME,
};
use serde_json::{Value, json};

use crate::{
    deployment_controller::catches_up,
    pods::is_ready,
    store::{Object, Store, labels, name},
};

#[derive(Default)]
pub struct Network {
    /// The route and the endpoints that the router serves from.
    route: Object,
    pub endpoints: BTreeMap<String, Vec<String>>,
    lag: [u8; 2],
    /// Before this tick the router reads routes, but learns of no new endpoint of the canary's.
    pub stale_until: u32,
}

impl Network {
    pub fn tick(&mut self, store: &mut Store, noise: u8, rng: &mut Rng) {
        if catches_up(&mut self.lag[0], noise, rng) {
            write_slices(store);
        }
        if !catches_up(&mut self.lag[1], noise, rng) {
            return;
        }
        let pods = |slice: &Value| {
            slice["endpoints"].items().iter().map(|it| it["targetRef"]["name"].text().to_owned()).collect()
        };
        let known = self.endpoints.remove("web-canary").unwrap_or_default();
        self.endpoints =
            store.list(Kind::EndpointSlice).iter().map(|slice| (name(slice).to_owned(), pods(slice))).collect();
        if let Some(canary) = self.endpoints.get_mut("web-canary").filter(|_| store.tick < self.stale_until) {
            canary.retain(|pod| known.contains(pod));
        }
        self.route = store.web(Kind::HttpRoute);
        let accepted =
            json!({"type": "Accepted", "status": "True", "observedGeneration": self.route["metadata"]["generation"]});
        drop(store.set_status(
            Kind::HttpRoute,
            &self.route,
            json!({"parents": [{"conditions": [accepted]}]}),
            "router",
        ));
    }

    /// The Services that get requests now.
    pub fn backends(&self) -> impl Iterator<Item = &str> {
        let backends = self.route["spec"]["rules"].items().iter().flat_map(|rule| rule["backendRefs"].items());
        backends.filter(|backend| backend["weight"] != 0).map(|backend| backend["name"].text())
    }
}

fn write_slices(store: &mut Store) {
    for slice in store.list(Kind::EndpointSlice) {
        if store.get(Kind::Service, name(&slice)).is_none() {
            store.delete(Kind::EndpointSlice, name(&slice));
        }
    }
    let ready: Vec<_> =
        store.list(Kind::Pod).into_iter().filter(|pod| is_ready(pod)).map(|pod| (labels(&pod), pod)).collect();
    for service in store.list(Kind::Service) {
        let selector = Selector::of(serde_json::from_value(service["spec"]["selector"].clone()).unwrap_or_default());
        let selected = ready.iter().filter(|(labels, _)| selector.matches(labels));
        let endpoints: Value = selected.map(|(_, pod)| json!({"targetRef": {"name": name(pod)}})).collect();
        let mut slice = json!({"metadata": {"name": name(&service), "labels": service["metadata"]["labels"]}, "endpoints": endpoints});
        slice.set_label(SERVICE_NAME, Some(name(&service)));
        drop(
            store
                .update(Kind::EndpointSlice, slice.clone(), "endpoints")
                .or_else(|_| store.create(Kind::EndpointSlice, slice, "endpoints")),
        );
    }
}
