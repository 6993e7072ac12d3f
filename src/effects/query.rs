//! A read from the API server.

use serde_json::Value;

use crate::{
    model::{handle::Handle, kind::Kind, marks, names, selector::Selector},
    traffic::endpoints::SERVICE_NAME,
    workloads::{config::Source, pod::Crash},
};

const NAME: &str = "metadata.name";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Query {
    pub kind: Kind,
    pub labels: Selector,
    /// A field's path, and the value that it must have.
    pub field: Option<(&'static str, String)>,
    /// A past resourceVersion to read at. If the server has forgotten it, nothing is found.
    pub at: Option<String>,
    /// Another namespace than the workload's.
    pub namespace: Option<String>,
}

impl Query {
    pub fn labelled(kind: Kind, labels: Selector) -> Self {
        Self { kind, labels, field: None, at: None, namespace: None }
    }

    pub fn all(kind: Kind) -> Self {
        Self::labelled(kind, Selector::default())
    }

    pub fn named(kind: Kind, name: &str) -> Self {
        Self::with_field(kind, NAME, name)
    }

    pub(crate) fn slices_of(service: &str) -> Self {
        Self::labelled(Kind::EndpointSlice, Selector::label(SERVICE_NAME, service))
    }

    /// A ConfigMap, or a Secret if its label lets Rollgate copy it.
    pub(crate) fn opted_in(source: &Source) -> Self {
        let labels =
            if source.kind == Kind::Secret { Selector::label(marks::GATED, "true") } else { Selector::default() };
        Self { labels, ..Self::named(source.kind, &source.name) }
    }

    /// The last lines of a container's log. The labels are the request's parameters.
    pub(crate) fn log_of(pod: &str, crash: &Crash) -> Self {
        let parameters = [("container", crash.container.clone()), ("previous", crash.is_previous.to_string())];
        let labels = Selector::of(parameters.map(|(name, value)| (name.to_owned(), value)).into());
        Self { labels, ..Self::named(Kind::PodLog, pod) }
    }

    pub(crate) fn cordoned_nodes() -> Self {
        Self::with_field(Kind::Node, "spec.unschedulable", "true")
    }

    /// `name` is `NAMESPACE/NAME` for a route of another namespace.
    pub(crate) fn route(kind: Kind, name: &str) -> Self {
        let (namespace, name) = names::unqualified(name);
        Self::named(kind, name).within(namespace)
    }

    pub(crate) fn within(self, namespace: Option<&str>) -> Self {
        Self { namespace: namespace.map(str::to_owned), ..self }
    }

    /// The objects that carry the workload's label.
    pub(crate) fn marked(kind: Kind, workload: &Handle) -> Self {
        Self::labelled(kind, Selector::label(marks::WORKLOAD, &workload.id()))
    }

    /// The name, if nothing else narrows the query.
    pub fn only_name(&self) -> Option<&str> {
        self.field
            .as_ref()
            .filter(|(path, _)| *path == NAME && self.labels == Selector::default())
            .map(|(_, name)| name.as_str())
    }

    /// Whether a watch on its kind shows every change of its answer.
    pub fn is_memorable(&self) -> bool {
        let is_plain =
            self.field.as_ref().is_none_or(|(path, _)| *path == NAME) && self.at.is_none() && self.namespace.is_none();
        is_plain
            && match self.kind {
                // Only Rollgate's own copies are watched.
                Kind::ConfigMap | Kind::Secret => self.labels.match_labels.contains_key(marks::COPY_FOR),
                Kind::Revision | Kind::Plan | Kind::ClusterPlan | Kind::Namespace | Kind::ReferenceGrant => true,
                Kind::ControllerRevision | Kind::Pod | Kind::EndpointSlice => true,
                kind => kind.is_workload() || kind.takes_intents(),
            }
    }

    /// The one look for a restart's stand-in is no reason to watch every pod, though a wider answer can serve it.
    pub(crate) fn is_worth_a_watch(&self) -> bool {
        self.is_memorable() && !self.labels.match_labels.contains_key(marks::STAND_IN)
    }

    /// Whether it finds only objects that Rollgate has marked, so that only Rollgate's own writes add to its answer.
    pub fn is_by_mark(&self) -> bool {
        self.kind.takes_intents()
            && self.namespace.is_none()
            && self.labels.match_labels.keys().any(|key| marks::is_mark(key))
    }

    /// Whether its answer has every object of the other's.
    pub(crate) fn includes(&self, other: &Self) -> bool {
        (self.kind, &self.at, &self.namespace) == (other.kind, &other.at, &other.namespace)
            && (self.field.is_none() || self.field == other.field)
            && self.labels.includes(&other.labels)
    }

    /// For a query that [`Self::is_memorable`].
    pub(crate) fn matches(&self, object: &Value) -> bool {
        let metadata = &object["metadata"];
        self.field.as_ref().is_none_or(|(_, name)| metadata["name"] == **name)
            && self.labels.matches_by(|key| metadata["labels"][key].as_str())
    }

    pub fn with_field(kind: Kind, path: &'static str, value: &str) -> Self {
        Self { field: Some((path, value.to_owned())), ..Self::all(kind) }
    }
}
