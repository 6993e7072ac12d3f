//! The parts of a plan that say which requests reach the canary. Doc comments here are what `kubectl explain` prints.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::values::{names, span::Span};

/// In one step, or one mirror.
pub const MOST_MATCHES: usize = 8;
pub const MOST_MIRRORS: usize = 4;
pub const COOKIE_HEADER: &str = "cookie";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Traffic {
    /// The Service in front of the workload. Default: the Service with the workload's name, or else the only one that selects its pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<String>,
    /// The name of the Service that Rollgate creates for the canary pods, with routes or for blue/green. Default: SERVICE-canary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub canary_service: Option<String>,
    /// The routes whose weights Rollgate moves. With none, traffic splits by pod count, or the Service switches if a step has pods and weight 0.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub routes: Vec<RouteRef>,
    /// Keeps each client on the side that it first met, by a cookie. The weight then splits new clients. Write {} for the defaults.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sticky: Option<Sticky>,
    /// After the promotion, returns the canary's weight to the Service in steps. Default: at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hand_back: Option<HandBack>,
    /// How long canary pods and their Service outlive their last share of traffic. Default 30s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain: Option<Span>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RouteRef {
    /// HTTPRoute, GRPCRoute, Ingress, TraefikService, VirtualService, or a kind that the installer has declared.
    pub kind: String,
    /// One route, by its name without a namespace. Default: all that point at the Service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// If true, a workload that has no such route is split by pod count. Default: its rollout waits for the route.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    /// For a VirtualService: Host (the default) sends the canary's share to its own Service, and Subset to a subset that Rollgate adds to your DestinationRule.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub split_by: Option<SplitBy>,
    /// Features that the router has although its GatewayClass or IngressClass does not show them, by the names in Rollgate's message.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub assume_features: Vec<String>,
    /// The least time that a change of the route is given to take effect, for a load balancer that reports it sooner. Default: until its status shows the change, or 3s if it never does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settle: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SplitBy {
    Host,
    Subset,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sticky {
    /// The cookie's name. Workloads behind one host need different ones. Default: rollgate-SERVICE.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cookie: Option<String>,
    /// How long a client keeps it. Default: until the browser closes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_age: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HandBack {
    /// By how many percentage points the weight falls each time.
    pub decrement: u32,
    /// The time between two falls.
    pub interval: Span,
}

/// All that one entry names must hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Match {
    /// Request headers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<ValueMatch>,
    /// Query parameters.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub query_params: Vec<ValueMatch>,
    /// A cookie with an exact value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cookie: Option<CookieMatch>,
    /// The HTTP method, such as GET.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    /// The path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<PathMatch>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ValueMatch {
    /// Its name.
    pub name: String,
    /// Its value.
    pub value: String,
    /// Exact (the default) or RegularExpression. Anchor an expression with ^ and $, since routers differ without.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<ValueType>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ValueType {
    Exact,
    RegularExpression,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CookieMatch {
    /// Its name.
    pub name: String,
    /// Its value.
    pub value: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PathMatch {
    /// A path that starts with a slash.
    pub value: String,
    /// PathPrefix (the default), which compares whole segments, or Exact.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<PathType>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PathType {
    PathPrefix,
    Exact,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Mirror {
    /// The percentage of requests to copy, from 1 to 100. Default 100.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub percent: Option<u32>,
    /// Copy only requests that match one of these. Default: all.
    #[serde(rename = "match", default, skip_serializing_if = "Vec::is_empty")]
    pub matches: Vec<Match>,
}

impl RouteRef {
    pub(crate) fn title(&self) -> String {
        self.name.as_ref().map_or_else(|| self.kind.clone(), |name| format!("{} {name}", self.kind))
    }

    /// Whether it stands for this route. One of another namespace is `NAMESPACE/NAME`.
    pub(crate) fn covers(&self, kind: &str, route: &str) -> bool {
        self.kind == kind && self.name.as_ref().is_none_or(|name| name == names::unqualified(route).1)
    }
}

impl Match {
    pub fn of_cookie(name: String, value: String) -> Self {
        Self { cookie: Some(CookieMatch { name, value }), ..Self::default() }
    }

    /// The headers, in lower case, with the cookie as one more. Its expression works whether or not a router anchors it.
    pub fn all_headers(&self) -> Vec<ValueMatch> {
        let cookie = self.cookie.as_ref().map(|CookieMatch { name, value }| ValueMatch {
            name: COOKIE_HEADER.into(),
            value: format!(r"^(.*;\s*)?{}={}(;.*)?$", regex_syntax::escape(name), regex_syntax::escape(value)),
            kind: Some(ValueType::RegularExpression),
        });
        self.headers.iter().map(|it| ValueMatch { name: it.name.to_lowercase(), ..it.clone() }).chain(cookie).collect()
    }

    pub fn has_only_headers(&self) -> bool {
        self.query_params.is_empty() && self.method.is_none() && self.path.is_none()
    }
}

impl ValueMatch {
    pub fn is_expression(&self) -> bool {
        self.kind == Some(ValueType::RegularExpression)
    }
}

impl PathMatch {
    pub fn is_exact(&self) -> bool {
        self.kind == Some(PathType::Exact)
    }
}

impl Mirror {
    pub fn share(&self) -> u32 {
        self.percent.unwrap_or(100)
    }
}
