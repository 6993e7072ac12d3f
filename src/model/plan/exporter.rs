//! The table of exporters: whose metrics a builtin check can read, and what they are called.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// From 3.7.6, Traefik starts the name of a Gateway API backend with its route's rule. With the rule's hash in the pattern,
/// a namespace that has `-svc-` in its name cannot pass for another.
const TRAEFIK_RULE: &str = ".+-[0-9a-f]{20}-svc-";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Exporter {
    Istio,
    Traefik,
    IngressNginx,
    Pod,
}

impl Exporter {
    /// All of them, in a message's words.
    pub(crate) const CHOICES: &str = "Istio, Traefik, IngressNginx or Pod";

    /// Whether it tells the sides apart by their Services, which only a plan with routes has.
    pub(crate) fn needs_route(self) -> bool {
        matches!(self, Self::Traefik | Self::IngressNginx)
    }

    /// Whether it can see the requests of a route of this kind.
    pub(crate) fn sees(self, route: &str) -> bool {
        self != Self::IngressNginx || route == "Ingress"
    }

    /// Why it cannot count a baseline's requests, if it cannot.
    pub(crate) fn obstacle_to_baseline(self) -> Option<&'static str> {
        (self == Self::IngressNginx).then_some("ingress-nginx cannot send traffic to a baseline")
    }
}

/// The canary or stable. All three are DNS labels, which need no escaping.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub namespace: &'a str,
    pub hash: &'a str,
    pub service: &'a str,
}

pub(super) struct Series {
    pub counter: &'static str,
    pub buckets: &'static str,
    pub millis_in_unit: f64,
    matchers: Vec<String>,
    /// A request that its client gave up on is none.
    pub successes: &'static [&'static str],
}

impl Series {
    pub fn of(exporter: Exporter, Side { namespace, hash, service }: Side<'_>) -> Self {
        let pods = [("namespace", "pod"), ("kubernetes_namespace", "kubernetes_pod_name")]
            .map(|(space, pod)| format!(r#"{space}="{namespace}",{pod}=~".+-{hash}-.+""#));
        // The name of a DaemonSet's pod has no hash.
        let pods = [&pods[..], &[format!(r#"namespace="{namespace}",controller_revision_hash="{hash}""#)]].concat();
        // The Prometheus Operator renames a label that clashes with its own.
        let prefixes = ["", "exported_"];
        match exporter {
            Exporter::Istio => Self {
                counter: "istio_requests_total",
                buckets: "istio_request_duration_milliseconds_bucket",
                millis_in_unit: 1.0,
                matchers: pods.iter().map(|pod| format!(r#"reporter="destination",{pod}"#)).collect(),
                // A gRPC call fails with HTTP status 200. These are its statuses that blame the server.
                successes: &[r#"response_code!~"5..|0",grpc_response_status!~"2|4|12|13|14|15""#],
            },
            Exporter::Traefik => Self {
                counter: "traefik_service_requests_total",
                buckets: "traefik_service_request_duration_seconds_bucket",
                millis_in_unit: 1000.0,
                matchers: prefixes
                    .map(|it| {
                        format!(r#"{it}service=~"({TRAEFIK_RULE})?{namespace}-{service}-(http-)?[0-9]+@kubernetes.*""#)
                    })
                    .into(),
                successes: &[r#"code!~"5..|499""#],
            },
            Exporter::IngressNginx => {
                let direct =
                    prefixes.map(|it| format!(r#"{it}namespace="{namespace}",{it}service="{service}",canary="""#));
                let diverted = format!(r#"canary=~"{namespace}-{service}-[^-]+""#);
                Self {
                    counter: "nginx_ingress_controller_requests",
                    buckets: "nginx_ingress_controller_request_duration_seconds_bucket",
                    millis_in_unit: 1000.0,
                    matchers: direct.into_iter().chain([diverted]).collect(),
                    successes: &[r#"status!~"5..|499""#],
                }
            }
            Exporter::Pod => Self {
                counter: "http_request_duration_seconds_count",
                buckets: "http_request_duration_seconds_bucket",
                millis_in_unit: 1000.0,
                matchers: pods,
                // Named positively, so that a series with neither label is no success.
                successes: &[r#"status=~"[1-4]..""#, r#"code=~"[1-4]..""#],
            },
        }
    }

    pub fn select(&self, metric: &str, filters: &[&str]) -> Vec<String> {
        self.matchers
            .iter()
            .flat_map(|it| filters.iter().map(move |filter| format!("{metric}{{{it},{filter}}}")))
            .collect()
    }
}
