//! Applies splits to a route's spec, and recognises the result when it comes back.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    custom::Custom,
    destination_rule::DestinationRule,
    gateway_api::GatewayApi,
    ingress::{self, Ingress},
    paths,
    router::{ADDED, Edited, Rewrite, Router},
    traefik_service::TraefikService,
    virtual_service::VirtualService,
};
use crate::model::{handle::Handle, json::Json, marks, split::Split};

/// The annotation [`marks::ORIGINAL`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Original {
    /// The parts of the spec that splits change, as the user applied them.
    pub spec: Value,
    /// The generation that brought the current weights. The router must have seen at least this one.
    pub generation: u32,
    /// When that was, for routers that report nothing.
    pub changed_at: Timestamp,
}

/// Rewrites routes of one kind in one namespace.
pub struct Rewriter<'a>(pub(super) Box<dyn Router + 'a>);

impl<'a> Rewriter<'a> {
    /// `None` for a kind that is not built in, unless a split says where its backends are.
    pub fn of(route: &Value, namespace: &'a str, splits: &[Split]) -> Option<Self> {
        let layout = splits.iter().find_map(|split| split.layout.clone()).filter(|layout| layout.fault().is_none());
        Some(Self(match route["kind"].text() {
            "HTTPRoute" => Box::new(GatewayApi { namespace, is_grpc: false, services_in: None, max_weight: None }),
            "GRPCRoute" => Box::new(GatewayApi { namespace, is_grpc: true, services_in: None, max_weight: None }),
            "Ingress" => Box::new(Ingress { has_affinity: ingress::setting(route, "affinity") == Some("cookie") }),
            "TraefikService" => Box::new(TraefikService { namespace }),
            "VirtualService" => Box::new(VirtualService { namespace }),
            "DestinationRule" => Box::new(DestinationRule { namespace }),
            _ => Box::new(Custom { namespace, layout: layout? }),
        }))
    }

    /// The fields of the spec that it changes, with dots between their parts.
    pub fn fields(&self) -> Vec<&str> {
        let mut fields = self.0.fields();
        fields.sort_unstable();
        fields.dedup();
        fields
    }

    /// Calls `act` with the router that knows the split's Service.
    pub(super) fn with<T>(&self, split: &Split, act: impl FnOnce(&dyn Router) -> T) -> T {
        act(self.0.for_split(split).as_deref().unwrap_or(&*self.0))
    }

    fn keys(&self) -> impl Iterator<Item = &str> {
        self.fields().into_iter().filter_map(|field| field.split('.').next())
    }

    /// The part of a spec that it works on.
    pub fn part(&self, spec: &Value) -> Value {
        self.keys().filter_map(|key| Some((key.to_owned(), spec.get(key)?.clone()))).collect()
    }

    pub fn put_part(&self, route: &mut Value, part: &Value) {
        for key in self.keys() {
            match part.get(key) {
                Some(value) => route.put(&["spec", key], value.clone()),
                None => route.discard(&["spec", key]),
            }
        }
    }

    /// The part with every split applied, and what could not be.
    ///
    /// The user's edits must land, so a split that no longer fits keeps just its weights, or else is left out.
    pub fn render(&self, part: &Value, splits: &[Split]) -> (Value, Vec<(Handle, String)>) {
        let (mut rendered, faults) = self.render_tagged(part, splits);
        self.each_rule_list(&mut rendered, |_, rules| rules.iter_mut().for_each(|rule| rule.discard(&[ADDED])));
        (rendered, faults)
    }

    fn render_tagged(&self, part: &Value, splits: &[Split]) -> (Value, Vec<(Handle, String)>) {
        let (mut rendered, mut faults) = (part.clone(), Vec::new());
        for split in splits {
            let attempt = |split: &Split| {
                let mut spec = rendered.clone();
                self.with(split, |router| router.apply(&mut spec, split)).map(|()| spec)
            };
            let fallback = |fault| {
                faults.push((split.workload.clone(), fault));
                attempt(&split.only_weights())
            };
            rendered = attempt(split).or_else(fallback).unwrap_or(rendered);
        }
        (rendered, faults)
    }

    fn each_rule_list(&self, part: &mut Value, mut visit: impl FnMut(&str, &mut Vec<Value>)) {
        for key in self.fields() {
            part.get_mut(key).and_then(Value::as_array_mut).into_iter().for_each(|rules| visit(key, rules));
        }
    }

    /// The user's own part within `part`, which may come from a read of any of the `marked` routes.
    pub fn restore(&self, part: &Value, marked: &[&Value]) -> Result<Value, Edited> {
        let (mut added, mut splits, mut known) = (Vec::new(), Vec::new(), Vec::new());
        for route in marked {
            let Some(Original { spec: original, .. }) = route.mark(marks::ORIGINAL) else { continue };
            let own = marks::splits(route);
            let (mut rendered, _) = self.render_tagged(&original, &own);
            self.each_rule_list(&mut rendered, |_, rules| {
                added.extend(rules.extract_if(.., |rule| rule[ADDED] == true))
            });
            splits.extend(own);
            known.push(Rewrite { original, rendered });
        }
        added.iter_mut().for_each(|rule| rule.discard(&[ADDED]));
        let mut part = part.clone();
        self.each_rule_list(&mut part, |key, rules| {
            rules.retain(|rule| !added.contains(rule) || known.iter().any(|it| it.original[key].items().contains(rule)))
        });
        known.iter().try_for_each(|known| self.0.undo(&mut part, known))?;
        for path in self.0.backend_lists() {
            for place in paths::pointers(&part, path) {
                let Some(backends) = part.pointer_mut(&place) else { continue };
                match source(backends, path, &place, &known) {
                    Some(original) => *backends = original.clone(),
                    None if self.is_edited(backends, path, &added, &splits, &known) => {
                        return Err(Edited(paths::spelled(&place)));
                    }
                    None => {}
                }
            }
        }
        self.0.extended_lists().iter().for_each(|path| shorten(&mut part, path, &known));
        Ok(part)
    }

    /// The canary on its own is the user's, such as a preview path, unless a rule that Rollgate added has it so.
    fn is_edited(&self, backends: &Value, path: &str, added: &[Value], splits: &[Split], known: &[Rewrite]) -> bool {
        let is_original = |backend: &Value| {
            known.iter().any(|it| paths::values(&it.original, path).any(|list| list.items().contains(backend)))
        };
        let is_canary = |backend: &Value, split: &Split| match self.with(split, |router| router.service_of(backend)) {
            Some(service) if split.by_subset => {
                service == split.service && backend["destination"]["subset"].text().ends_with("-canary")
            }
            service => service == Some(&split.canary_service),
        };
        let key = path.rsplit('.').next().unwrap_or_default();
        splits.iter().any(|split| {
            backends.items().iter().any(|backend| is_canary(backend, split) && !is_original(backend))
                && (self.with(split, |router| router.has_service(backends, &split.service))
                    || added.iter().any(|rule| rule[key] == *backends))
        })
    }
}

/// The list that was rewritten into `backends`. Of several, the one in the same place.
fn source<'k>(backends: &Value, path: &str, place: &str, known: &'k [Rewrite]) -> Option<&'k Value> {
    known.iter().find_map(|Rewrite { original, rendered }| {
        let mut places = std::iter::once(place.to_owned()).chain(paths::pointers(rendered, path));
        original.pointer(&places.find(|place| rendered.pointer(place) == Some(backends))?)
    })
}

/// Removes the items that were appended to lists.
fn shorten(part: &mut Value, path: &str, known: &[Rewrite]) {
    let has = |spec: &Value, item: &Value| paths::values(spec, path).any(|list| list.items().contains(item));
    for place in paths::pointers(part, path) {
        let Some(Value::Array(items)) = part.pointer_mut(&place) else { continue };
        let ours = items
            .extract_if(.., |item| known.iter().any(|it| has(&it.rendered, item) && !has(&it.original, item)))
            .count();
        if ours > 0
            && items.is_empty()
            && known.iter().all(|it| it.original.pointer(&place).is_none_or(|list| !list.items().is_empty()))
        {
            paths::remove(part, &place);
        }
    }
}
