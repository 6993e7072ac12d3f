//! The kinds of object that Rollgate reads or writes.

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
}

impl Kind {
    const fn facts(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Deployment => ("apps/v1", "Deployment", "deployments"),
            Self::ReplicaSet => ("apps/v1", "ReplicaSet", "replicasets"),
            Self::DaemonSet => ("apps/v1", "DaemonSet", "daemonsets"),
            Self::ControllerRevision => ("apps/v1", "ControllerRevision", "controllerrevisions"),
            Self::Node => ("v1", "Node", "nodes"),
            Self::Pod => ("v1", "Pod", "pods"),
            Self::Service => ("v1", "Service", "services"),
            Self::EndpointSlice => ("discovery.k8s.io/v1", "EndpointSlice", "endpointslices"),
            Self::HttpRoute => ("gateway.networking.k8s.io/v1", "HTTPRoute", "httproutes"),
            Self::Revision => ("rollgate.dev/v1", "RolloutRevision", "rolloutrevisions"),
            Self::Plan => ("rollgate.dev/v1", "RolloutPlan", "rolloutplans"),
            Self::ClusterPlan => ("rollgate.dev/v1", "ClusterRolloutPlan", "clusterrolloutplans"),
            Self::Namespace => ("v1", "Namespace", "namespaces"),
            Self::Event => ("v1", "Event", "events"),
            Self::Secret => ("v1", "Secret", "secrets"),
            Self::ConfigMap => ("v1", "ConfigMap", "configmaps"),
            Self::CronJob => ("batch/v1", "CronJob", "cronjobs"),
            Self::Job => ("batch/v1", "Job", "jobs"),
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
        !matches!(self, Self::ClusterPlan | Self::Node | Self::Namespace | Self::WebhookConfiguration)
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
