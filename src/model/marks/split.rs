//! The intent on a route: which of a Service's requests go to its canary.

use serde::{Deserialize, Serialize};

use super::keys::SPLIT;
use crate::model::{
    plan::{
        custom_router::Layout,
        routing::{MOST_MATCHES, MOST_MIRRORS, Match, Mirror, Sticky},
    },
    values::{handle::Handle, json::is_false, syntax},
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Split {
    pub workload: Handle,
    pub service: String,
    pub canary_service: String,
    pub weight: u32,
    /// The canary's.
    #[serde(default)]
    pub pod_hash: String,
    #[serde(rename = "match", default, skip_serializing_if = "Vec::is_empty")]
    pub matches: Vec<Match>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mirror: Vec<Mirror>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sticky: Option<Sticky>,
    /// It gets the same weight as the canary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline_service: Option<String>,
    /// The canary is a subset of the Service.
    #[serde(default, skip_serializing_if = "is_false")]
    pub by_subset: bool,
    /// The pods that the user's own subsets are narrowed to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stable_hash: Option<String>,
    /// For a kind that the installer has declared. With it in the mark, admission needs no configuration.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layout: Option<Layout>,
    /// Services that are backends even while they have no share, at weight 0.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub standby: Vec<String>,
    /// The workload's, if that is not the route's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The highest weight that the route's gateway takes on a backend, if that is less than its kind allows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_weight: Option<u32>,
}

/// Stable, the canary or the baseline, with its percentage of requests.
#[derive(Clone, Copy)]
pub struct Share<'a> {
    pub role: &'static str,
    pub service: &'a str,
    pub percent: u32,
}

impl Split {
    /// The key of its label and its annotation. No name has an underscore, so two workloads never share one.
    pub(crate) fn key(workload: &Handle, namespace: Option<&str>) -> String {
        let id = workload.id();
        format!("{SPLIT}{}", namespace.map_or(id.clone(), |namespace| syntax::label(&format!("{namespace}_{id}"))))
    }

    pub(crate) fn own_key(&self) -> String {
        Self::key(&self.workload, self.namespace.as_deref())
    }

    /// Whether the canary gets any request.
    pub fn is_active(&self) -> bool {
        self.weight > 0 || !self.matches.is_empty() || !self.mirror.is_empty()
    }

    pub fn has_only_weights(&self) -> bool {
        self.matches.is_empty() && self.mirror.is_empty() && self.stickiness().is_none()
    }

    pub fn only_weights(&self) -> Self {
        Self { matches: Vec::new(), mirror: Vec::new(), sticky: None, ..self.clone() }
    }

    pub fn idle(&self) -> Self {
        Self { weight: 0, ..self.only_weights() }
    }

    /// Without any weight, match or mirror beyond those of `limit`.
    pub(crate) fn within(&self, limit: Option<&Self>) -> Self {
        let (mut kept, none) = (self.clone(), Self::default());
        let limit = limit.unwrap_or(&none);
        kept.weight = kept.weight.min(limit.weight);
        kept.matches.retain(|it| limit.matches.contains(it));
        kept.mirror.retain(|it| limit.mirror.contains(it));
        kept
    }

    /// A copy of a route can carry any mark, and rendering multiplies these lists.
    pub fn is_within_limits(&self) -> bool {
        let mut lists = self.mirror.iter().map(|mirror| &mirror.matches).chain([&self.matches]);
        self.standby.len() <= 2
            && self.mirror.len() <= MOST_MIRRORS
            && lists.all(|matches| matches.len() <= MOST_MATCHES)
    }

    pub fn canary(&self) -> Share<'_> {
        Share { role: "canary", service: &self.canary_service, percent: self.weight.min(100) }
    }

    pub fn shares(&self) -> Vec<Share<'_>> {
        let canary = self.canary();
        let percent = canary.percent.min(100 - canary.percent);
        let baseline = self.baseline_service.as_deref().map(|service| Share { role: "baseline", service, percent });
        let rest = 100 - canary.percent - baseline.map_or(0, |it| it.percent);
        [Share { role: "stable", service: &self.service, percent: rest }, canary].into_iter().chain(baseline).collect()
    }

    /// The sides that a list of backends has, or none if it stays as it is.
    pub(crate) fn backends(&self) -> Vec<Share<'_>> {
        let mut shares = if self.weight > 0 || !self.standby.is_empty() { self.shares() } else { Vec::new() };
        let idle = self.standby.iter().filter(|service| shares.iter().all(|share| share.service != *service));
        shares.extend(idle.map(|service| Share { role: "baseline", service, percent: 0 }).collect::<Vec<_>>());
        shares
    }

    /// At 0 and at 100 every client has to move.
    pub fn stickiness(&self) -> Option<&Sticky> {
        self.sticky.as_ref().filter(|_| (1..100).contains(&self.weight))
    }

    pub fn cookie_name(&self) -> Option<String> {
        Some(self.stickiness()?.cookie.clone().unwrap_or_else(|| format!("rollgate-{}", self.service)))
    }

    /// The value has the canary's hash, so that a cookie from an earlier revision means nothing.
    pub fn cookie_match(&self, share: Share<'_>) -> Option<Match> {
        Some(Match::of_cookie(self.cookie_name()?, format!("{}-{}", share.role, self.pod_hash)))
    }

    pub fn set_cookie(&self, share: Share<'_>) -> Option<String> {
        let cookie = self.cookie_match(share)?.cookie?;
        let age = self.stickiness()?.max_age.map(|age| format!("; Max-Age={}", age.duration().as_secs()));
        Some(format!("{}={}; Path=/; HttpOnly{}", cookie.name, cookie.value, age.unwrap_or_default()))
    }

    /// The conditions under which requests skip the weights, each with where they go. The first has precedence.
    pub fn detours(&self) -> Vec<(Vec<Match>, Share<'_>)> {
        let matched = (!self.matches.is_empty()).then(|| (self.matches.clone(), self.canary()));
        let shares = self.shares().into_iter().filter(|share| share.percent > 0);
        matched.into_iter().chain(shares.filter_map(|share| Some((vec![self.cookie_match(share)?], share)))).collect()
    }
}
