//! The table of the kinds of object that Rollgate reads or writes.

use std::sync::{Mutex, PoisonError};

/// The API version, the name and the plural.
type Facts = (&'static str, &'static str, &'static str);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Deployment,
    DaemonSet,
    ControllerRevision,
    Node,
    ReplicaSet,
    Pod,
    Service,
    EndpointSlice,
    HttpRoute,
    GrpcRoute,
    Ingress,
    TraefikService,
    VirtualService,
    /// A kind of route that the installer has declared.
    Custom(&'static Facts),
    DestinationRule,
    Gateway,
    GatewayClass,
    IngressClass,
    Revision,
    Plan,
    ClusterPlan,
    Namespace,
    Event,
    Secret,
    ConfigMap,
    CronJob,
    Job,
    Lease,
    WebhookConfiguration,
    PodDisruptionBudget,
    ReferenceGrant,
    /// The subresource of a pod.
    PodLog,
    KeptLog,
    StatefulSet,
    Freeze,
    ClusterFreeze,
}

impl Kind {
    /// The built-in kinds that a plan can name.
    pub const ROUTES: [Self; 5] =
        [Self::HttpRoute, Self::GrpcRoute, Self::Ingress, Self::TraefikService, Self::VirtualService];

    /// The route that a message gives as an example.
    pub(crate) const EXAMPLE_ROUTE: Self = Self::HttpRoute;
    /// The kinds that pass [`Self::has_subsets`], in a message's words.
    pub(crate) const THOSE_WITH_SUBSETS: &str = "a VirtualService";
    /// The kinds that pass [`Self::has_class`], in a message's words.
    pub(crate) const THOSE_WITH_A_CLASS: &str = "Gateway API routes and Ingresses";

    /// The built-in kinds that can carry a split.
    pub fn splittable() -> impl Iterator<Item = Self> {
        Self::ROUTES.into_iter().chain([Self::DestinationRule])
    }

    pub fn of_route(name: &str) -> Option<Self> {
        Self::ROUTES.into_iter().find(|kind| kind.name() == name)
    }

    /// Where to look for a plan, in order. A tenant's plan must not shadow the cluster's in a gated Namespace, nor pass
    /// for one that the Namespace lets editors choose.
    pub(crate) fn of_plan(is_namespace_gated: bool, is_among_allowed: bool) -> &'static [Self] {
        match (is_among_allowed, is_namespace_gated) {
            (true, _) => &[Self::ClusterPlan],
            (false, true) => &[Self::ClusterPlan, Self::Plan],
            (false, false) => &[Self::Plan, Self::ClusterPlan],
        }
    }

    /// Each distinct kind is kept for the life of the process, so only the installer's declarations and constants may come here.
    pub fn custom(api_version: &str, name: &str, plural: &str) -> Self {
        static KNOWN: Mutex<Vec<&'static Facts>> = Mutex::new(Vec::new());
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        Self::Custom(known.iter().copied().find(|facts| **facts == (api_version, name, plural)).unwrap_or_else(|| {
            let keep = |text: &str| -> &'static str { text.to_owned().leak() };
            let facts = &*Box::leak(Box::new((keep(api_version), keep(name), keep(plural))));
            known.push(facts);
            facts
        }))
    }

    pub fn is_route(self) -> bool {
        matches!(self, Self::Custom(_)) || Self::splittable().any(|kind| kind == self)
    }

    /// Whether Rollgate puts intents on objects of this kind, with the label by which a standing watch finds them.
    pub(crate) fn takes_intents(self) -> bool {
        self.is_route() || matches!(self, Self::ReplicaSet | Self::Service | Self::PodDisruptionBudget)
    }

    /// Whether this route can tell the canary from stable within one Service.
    pub(crate) fn has_subsets(self) -> bool {
        self == Self::VirtualService
    }

    /// Whether this route can point at a Service of another namespace, if a grant there allows it.
    pub(crate) fn crosses_namespaces(self) -> bool {
        matches!(self, Self::HttpRoute | Self::GrpcRoute)
    }

    /// Whether a class shows which features this route's router has.
    pub(crate) fn has_class(self) -> bool {
        matches!(self, Self::HttpRoute | Self::GrpcRoute | Self::Ingress)
    }

    /// Whether Rollgate may be allowed to get one and not to list them, as a role that is bound in one namespace is for that Namespace.
    pub(crate) fn is_read_by_name(self) -> bool {
        matches!(self, Self::Namespace | Self::Gateway | Self::GatewayClass)
    }

    const fn facts(self) -> Facts {
        match self {
            Self::Custom(facts) => *facts,
            Self::GrpcRoute => ("gateway.networking.k8s.io/v1", "GRPCRoute", "grpcroutes"),
            Self::Gateway => ("gateway.networking.k8s.io/v1", "Gateway", "gateways"),
            Self::GatewayClass => ("gateway.networking.k8s.io/v1", "GatewayClass", "gatewayclasses"),
            Self::Ingress => ("networking.k8s.io/v1", "Ingress", "ingresses"),
            Self::IngressClass => ("networking.k8s.io/v1", "IngressClass", "ingressclasses"),
            Self::TraefikService => ("traefik.io/v1alpha1", "TraefikService", "traefikservices"),
            Self::VirtualService => ("networking.istio.io/v1", "VirtualService", "virtualservices"),
            Self::DestinationRule => ("networking.istio.io/v1", "DestinationRule", "destinationrules"),
            Self::Deployment => ("apps/v1", "Deployment", "deployments"),
            Self::ReplicaSet => ("apps/v1", "ReplicaSet", "replicasets"),
            Self::DaemonSet => ("apps/v1", "DaemonSet", "daemonsets"),
            Self::StatefulSet => ("apps/v1", "StatefulSet", "statefulsets"),
            Self::ControllerRevision => ("apps/v1", "ControllerRevision", "controllerrevisions"),
            Self::Node => ("v1", "Node", "nodes"),
            Self::Pod => ("v1", "Pod", "pods"),
            Self::Service => ("v1", "Service", "services"),
            Self::EndpointSlice => ("discovery.k8s.io/v1", "EndpointSlice", "endpointslices"),
            Self::HttpRoute => ("gateway.networking.k8s.io/v1", "HTTPRoute", "httproutes"),
            Self::Revision => ("rollgate.dev/v1", "RolloutRevision", "rolloutrevisions"),
            Self::Plan => ("rollgate.dev/v1", "RolloutPlan", "rolloutplans"),
            Self::ClusterPlan => ("rollgate.dev/v1", "ClusterRolloutPlan", "clusterrolloutplans"),
            Self::Freeze => ("rollgate.dev/v1", "RolloutFreeze", "rolloutfreezes"),
            Self::ClusterFreeze => ("rollgate.dev/v1", "ClusterRolloutFreeze", "clusterrolloutfreezes"),
            Self::Namespace => ("v1", "Namespace", "namespaces"),
            Self::Event => ("v1", "Event", "events"),
            Self::Secret => ("v1", "Secret", "secrets"),
            Self::ConfigMap => ("v1", "ConfigMap", "configmaps"),
            Self::CronJob => ("batch/v1", "CronJob", "cronjobs"),
            Self::Job => ("batch/v1", "Job", "jobs"),
            Self::PodDisruptionBudget => ("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets"),
            Self::ReferenceGrant => ("gateway.networking.k8s.io/v1beta1", "ReferenceGrant", "referencegrants"),
            Self::PodLog => ("v1", "PodLog", "pods/log"),
            Self::KeptLog => ("logs.rollgate.dev/v1", "RolloutLog", "rolloutlogs"),
            Self::Lease => ("coordination.k8s.io/v1", "Lease", "leases"),
            Self::WebhookConfiguration => {
                ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "mutatingwebhookconfigurations")
            }
        }
    }

    pub const fn api_version(self) -> &'static str {
        self.facts().0
    }

    pub const fn name(self) -> &'static str {
        self.facts().1
    }

    pub const fn plural(self) -> &'static str {
        self.facts().2
    }

    pub const fn is_namespaced(self) -> bool {
        !matches!(
            self,
            Self::ClusterPlan
                | Self::ClusterFreeze
                | Self::Node
                | Self::Namespace
                | Self::WebhookConfiguration
                | Self::GatewayClass
                | Self::IngressClass
        )
    }

    /// The URL path of the collection. An empty namespace means all of them.
    pub fn path(self, namespace: &str) -> String {
        let root = if self.api_version().contains('/') { "apis" } else { "api" };
        let (version, plural) = (self.api_version(), self.plural());
        if self.is_namespaced() && !namespace.is_empty() {
            format!("/{root}/{version}/namespaces/{namespace}/{plural}")
        } else {
            format!("/{root}/{version}/{plural}")
        }
    }
}
