//! A route of any kind, as the engine sees it.

use jiff::Timestamp;
use serde_json::Value;

use super::{
    ingress,
    parents::Reports,
    paths,
    rewrite::{Original, Rewriter},
    virtual_service,
};
use crate::model::{
    handle::Handle,
    json::Json,
    kind::Kind,
    marks::{self, MOST_SPLITS},
    meta::Meta,
    span::Span,
    split::Split,
};

/// How long a router that reports nothing is given. Traefik alone may hold a change back for two seconds.
const SETTLING: Span = Span::seconds(3);
/// The AWS Load Balancer Controller stops updating a whole Gateway over a higher one.
const HIGHEST_WEIGHT_ON_AWS: u32 = 999;

/// Traefik's provider for ingress-nginx's Ingresses also sends requests to pods that are shutting down.
pub(crate) fn uses_terminating_pods(kind: Kind) -> bool {
    kind == Kind::Ingress
}

#[derive(Clone, Debug)]
pub struct Route {
    pub kind: Kind,
    pub meta: Meta,
    pub splits: Vec<Split>,
    /// The workload that Rollgate made it for, if it is a companion.
    pub companion_of: Option<Handle>,
    /// As the user applied it.
    pub(super) object: Value,
    /// The stored spec is what its splits call for.
    pub is_applied: bool,
    generation: u32,
    changed_at: Timestamp,
    /// The namespace of the workload that looks at it, if that is not its own.
    guest: Option<String>,
}

/// Why a split cannot be taken to be in force.
pub enum Lag {
    Because(String),
    Until(Timestamp),
}

impl Route {
    pub fn read(kind: Kind, stored: &Value) -> Self {
        let (meta, splits, mut object) = (Meta::read(stored), marks::splits(stored), stored.clone());
        // The items of a list have no kind.
        object.put(&["kind"], kind.name());
        object.discard(&["metadata", "managedFields"]);
        let original: Option<Original> = stored.mark(marks::ORIGINAL);
        let rewriter = Rewriter::of(&object, stored["metadata"]["namespace"].text(), &splits);
        let is_applied = rewriter.is_none_or(|rewriter| {
            original.iter().for_each(|original| rewriter.put_part(&mut object, &original.spec));
            (original.is_some() || splits.is_empty())
                && rewriter.render(&rewriter.part(&object["spec"]), &splits).0 == rewriter.part(&stored["spec"])
        });
        let (generation, changed_at) =
            original.map_or((meta.generation, Timestamp::UNIX_EPOCH), |it| (it.generation, it.changed_at));
        let companion_of = stored.annotation(marks::CANARY_OF).map(Handle::from);
        Self { kind, meta, splits, companion_of, object, is_applied, generation, changed_at, guest: None }
    }

    /// As a workload of `namespace` sees it. From another namespace, its name is `NAMESPACE/NAME`.
    pub(crate) fn seen_from(mut self, namespace: &str) -> Self {
        if !["", namespace].contains(&self.namespace()) {
            self.meta.name = format!("{}/{}", self.namespace(), self.meta.name);
            self.guest = Some(namespace.to_owned());
        }
        self
    }

    pub(crate) fn foreign_namespace(&self) -> Option<&str> {
        self.guest.as_ref().map(|_| self.namespace())
    }

    pub(crate) fn split_key(&self, workload: &Handle) -> String {
        Split::key(workload, self.guest.as_deref())
    }

    /// Why a workload of another namespace may not split it.
    pub(crate) fn lack_of_consent(&self) -> Option<String> {
        let guest = self.guest.as_deref()?;
        let mut listed = self.object.annotation(marks::SPLIT_BY).unwrap_or_default().split(',');
        (!listed.any(|namespace| namespace.trim() == guest)).then(|| {
            format!(
                "{} is in another namespace; its owner can let it be split by adding {guest} to its annotation {}",
                self.title(),
                marks::SPLIT_BY
            )
        })
    }

    /// Its kind and name, for messages.
    pub fn title(&self) -> String {
        format!("{} {}", self.kind.name(), self.meta.name)
    }

    pub fn split(&self, workload: &Handle) -> Option<&Split> {
        self.splits.iter().find(|split| split.workload == *workload && split.namespace == self.guest)
    }

    pub(super) fn namespace(&self) -> &str {
        self.object["metadata"]["namespace"].text()
    }

    pub(super) fn rewriter(&self, split: &Split) -> Option<Rewriter<'_>> {
        Rewriter::of(&self.object, self.namespace(), std::slice::from_ref(split))
    }

    /// Its first host name that is no wildcard.
    pub fn host(&self, split: &Split) -> Option<String> {
        let mut hosts = paths::values(&self.object["spec"], self.rewriter(split)?.0.hosts()).map(Json::text);
        hosts.find(|name| !name.starts_with('*')).map(str::to_owned)
    }

    pub fn points_at(&self, split: &Split) -> bool {
        self.companion_of.is_none()
            && self
                .rewriter(split)
                .is_some_and(|it| it.with(split, |router| router.points_at(&self.object["spec"], &split.service)))
    }

    /// What the route's own shape does not allow, beside the splits of other workloads.
    pub fn obstacle(&self, split: &Split) -> Option<String> {
        if let Some(lack) = ingress::lack_of_rule(&self.object["spec"], &split.service) {
            return Some(lack);
        }
        let mut splits: Vec<Split> = self.splits.iter().filter(|it| it.own_key() != split.own_key()).cloned().collect();
        if splits.len() >= MOST_SPLITS {
            return Some(format!("{MOST_SPLITS} workloads split it already; wait for one of them"));
        }
        let rewriter = self.rewriter(split)?;
        let part = rewriter.part(&self.object["spec"]);
        let (_, before) = rewriter.render(&part, &splits);
        splits.push(split.clone());
        splits.sort_by_key(Split::own_key);
        let (_, faults) = rewriter.render(&part, &splits);
        let (_, fault) = faults.into_iter().find(|(workload, _)| before.iter().all(|(other, _)| other != workload))?;
        if !rewriter.render(&part, std::slice::from_ref(split)).1.is_empty() {
            return Some(fault);
        }
        let others = splits.iter().filter(|it| it.own_key() != split.own_key()).map(|it| it.workload.spelled());
        let (others, cause) = (others.collect::<Vec<_>>().join(", "), fault.split(';').next().unwrap_or_default());
        Some(format!("the split of {others} is in the way ({cause}); this rollout goes on when that one ends"))
    }

    /// What is wrong with it, as the result of a dry run.
    pub(crate) fn objection(&self) -> Option<String> {
        let remedy = "check Rollgate's webhook configuration, and that the route's CRD has the fields";
        (!self.is_applied)
            .then(|| format!("the API server's answer lacks the traffic split that Rollgate asked for; {remedy}"))
    }

    pub fn lag(&self, split: &Split) -> Option<Lag> {
        if !self.is_applied {
            return Some(Lag::Because(
                "its weights were not applied; check Rollgate's webhook configuration".to_owned(),
            ));
        }
        match self.rewriter(split)?.0.progress(&self.object, self.generation) {
            Some(progress) => progress.err().map(Lag::Because),
            None => Some(Lag::Until(SETTLING.after(self.changed_at))),
        }
    }

    /// When its splits last changed.
    pub(crate) fn changed_at(&self) -> Timestamp {
        self.changed_at
    }

    fn reports(&self) -> Reports<'_> {
        Reports::read(&self.object, self.generation)
    }

    /// Why its router, which has accepted it, cannot serve one of its rules.
    pub(crate) fn unserved_rule(&self) -> Option<String> {
        self.reports().unserved_rule()
    }

    /// The split, with weights that its router takes.
    pub(crate) fn fitted(&self, split: Split) -> Split {
        Split { max_weight: self.reports().are_from_aws().then_some(HIGHEST_WEIGHT_ON_AWS), ..split }
    }

    /// AWS's load balancers send requests to node ports, unless they are told to use the pods' addresses.
    pub(crate) fn may_use_node_ports(&self) -> bool {
        self.reports().are_from_aws()
    }

    /// ingress-nginx looks for the canary only once it has found an endpoint of the user's Service.
    pub(crate) fn needs_stable_endpoints(&self) -> bool {
        self.kind == Kind::Ingress
    }

    /// Whether `other` gets this route's split as well. ingress-nginx attaches a canary to a Service's port, not to an Ingress.
    pub(crate) fn also_splits(&self, other: &Self, service: &str) -> bool {
        let [ours, theirs] = [self, other].map(|route| ingress::ports(&route.object["spec"], service));
        other.companion_of.is_none() && ours.iter().any(|port| theirs.contains(port))
    }

    pub fn features(&self, split: &Split) -> Vec<&'static str> {
        self.rewriter(split).map(|it| it.0.features(split)).unwrap_or_default()
    }

    pub fn companions(&self, split: &Split) -> Vec<Value> {
        self.rewriter(split).map(|it| it.0.companions(&self.object, split)).unwrap_or_default()
    }

    /// What [`Route::companions`] says about this object, as it is stored.
    pub fn as_companion(&self) -> Value {
        let mut annotations = self.object["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        annotations.retain(|key, _| ingress::is_copied(key));
        let mut copy = serde_json::json!({"metadata": {"name": self.meta.name}, "spec": self.object["spec"]});
        if !annotations.is_empty() {
            copy.put(&["metadata", "annotations"], annotations);
        }
        copy
    }

    /// Whether `other` is a canary Ingress for a path that this one would need for its own. ingress-nginx takes only one.
    pub fn has_rival(&self, other: &Self, split: &Split) -> bool {
        let (ours, theirs) = (
            ingress::locations(&self.object["spec"], Some(&split.service)),
            ingress::locations(&other.object["spec"], None),
        );
        ingress::setting(&other.object, "canary") == Some("true")
            && other.companion_of.as_ref() != Some(&split.workload)
            && ours.iter().any(|location| theirs.contains(location))
    }

    /// Whether another route of its kind can be a rival.
    pub(crate) fn can_have_rivals(&self) -> bool {
        self.kind == Kind::Ingress
    }

    /// Names the one among `others` that keeps it from having a companion.
    pub(crate) fn rival<'a>(&self, mut others: impl Iterator<Item = &'a Self>, split: &Split) -> Option<String> {
        let rival = others.find(|other| self.has_rival(other, split))?.title();
        Some(format!("{rival} is a canary already, and ingress-nginx takes one for each path; remove it"))
    }

    /// The subsets of the Service that a VirtualService uses, or that a DestinationRule defines.
    pub fn subsets<'a>(&'a self, service: &'a str) -> Vec<&'a str> {
        let (spec, namespace) = (&self.object["spec"], self.namespace());
        let used = virtual_service::destinations(spec, service, namespace).map(|it| &it["subset"]);
        used.chain(paths::values(spec, "subsets[].name")).filter_map(Value::as_str).collect()
    }
}
