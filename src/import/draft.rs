//! One conversion under way: the objects that it has opened, the plan so far, and the remarks.

use std::collections::BTreeSet;

use k8s_openapi::api::{apps::v1::Deployment, core::v1::Service};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    Converted, Defaults, Gravity, Remark,
    field::{Field, Ledger},
};
use crate::{
    files::Document,
    model::{
        handle::Handle,
        json::{Json, one_line},
        marks, names,
        validate::read_plan,
    },
};

/// What the API server, kubectl and controllers keep in an object for themselves.
const BOOKKEEPING: [&str; 6] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"];
const BOOKKEEPING_ANNOTATIONS: [&str; 3] = [
    "kubectl.kubernetes.io/last-applied-configuration",
    "deployment.kubernetes.io/revision",
    "rollout.argoproj.io/revision",
];
/// Flagger puts these on what it generates, so that Flux leaves it alone.
pub const FLUX_OPT_OUTS: [&str; 2] = ["kustomize.toolkit.fluxcd.io/reconcile", "helm.toolkit.fluxcd.io/driftDetection"];

pub struct Draft<'a> {
    pub source: &'a Document,
    pub defaults: &'a Defaults,
    pub documents: &'a [Document],
    /// The source's.
    pub spec: Field<'a>,
    ledger: Ledger,
    /// The objects of which every field must be converted or remarked on.
    opened: Vec<&'a Document>,
    pub plan: Value,
    pub objects: Vec<Value>,
    /// Argo's metrics each have their own, and a plan has one.
    pub failure_limits: Vec<(Field<'a>, Option<u32>)>,
    remarks: Vec<Remark>,
    said: BTreeSet<String>,
    /// How to label a workload that is not in the input.
    labelling: Option<String>,
    changeover: Vec<String>,
}

/// The object without its null fields.
pub fn compact(object: Value) -> Value {
    let mut kept = json!({});
    json_patch::merge(&mut kept, &object);
    kept
}

/// A name that a check or an alert can have.
pub fn slug(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let slug: String = words.collect::<Vec<_>>().join("-").to_lowercase().chars().take(55).collect();
    Some(slug.trim_end_matches('-')).filter(|slug| !slug.is_empty()).unwrap_or("unnamed").to_owned()
}

/// A name from the input, as one word of a command that the user will paste.
pub fn word(name: &str) -> String {
    shlex::try_quote(name).unwrap_or_default().into_owned()
}

impl<'a> Draft<'a> {
    pub fn new(source: &'a Document, documents: &'a [Document], defaults: &'a Defaults) -> Self {
        let ledger = Ledger::default();
        Self {
            source,
            defaults,
            documents,
            spec: Field::root(source, &ledger).key("spec"),
            ledger,
            opened: vec![source],
            // None of the three skips its steps for a return to an earlier template unless it is told to.
            plan: json!({"fastTrack": {"previous": 0}}),
            objects: Vec::new(),
            failure_limits: Vec::new(),
            remarks: Vec::new(),
            said: BTreeSet::new(),
            labelling: None,
            changeover: Vec::new(),
        }
    }

    pub fn fields(&self, document: &'a Document) -> Field<'a> {
        Field::root(document, &self.ledger)
    }

    /// From now on, what is not read of this object is reported.
    pub fn open(&mut self, document: &'a Document) -> Field<'a> {
        if !self.opened.iter().any(|known| std::ptr::eq(*known, document)) {
            self.opened.push(document);
        }
        self.fields(document)
    }

    pub fn set(&mut self, path: &str, value: impl Into<Value>) {
        Some(value.into())
            .filter(|value| !value.is_null())
            .into_iter()
            .for_each(|value| self.plan.put(&path.split('.').collect::<Vec<_>>(), value));
    }

    pub fn push(&mut self, path: &str, item: Value) {
        match self.plan.pointer_mut(&format!("/{}", path.replace('.', "/"))) {
            Some(Value::Array(items)) => items.push(item),
            _ => self.set(path, vec![item]),
        }
    }

    pub fn is_routed(&self) -> bool {
        !self.plan["traffic"]["routes"].items().is_empty()
    }

    fn remark(&mut self, gravity: Gravity, field: &Field<'_>, text: &str) {
        let text = one_line(text, 600);
        if self.said.insert(text.clone()) {
            self.remarks.push(Remark { gravity, place: field.document.place(&field.path), text });
        }
    }

    pub fn note(&mut self, field: &Field<'_>, text: impl AsRef<str>) {
        self.remark(Gravity::Note, field, text.as_ref());
    }

    /// Says that the plan protects less than the source did.
    pub fn flag(&mut self, field: &Field<'_>, text: impl AsRef<str>) {
        self.remark(Gravity::Unsafe, field, text.as_ref());
    }

    fn title(&self, field: &Field<'_>) -> String {
        let is_own = std::ptr::eq(field.document, self.source);
        if is_own { field.path.clone() } else { format!("{}: {}", field.document.title(), field.path) }
    }

    fn omit(&mut self, gravity: Gravity, field: &Field<'_>, why: &str) {
        field.settle();
        if !field.is_blank() {
            self.remark(gravity, field, &format!("{} is left out: {why}", self.title(field)));
        }
    }

    /// For a field that does not carry over, and is no loss to safety.
    pub fn leave_out(&mut self, field: &Field<'_>, why: &str) {
        self.omit(Gravity::Note, field, why);
    }

    pub fn leave_out_each(&mut self, parent: &Field<'_>, paths: &[&str], why: &str) {
        paths.iter().for_each(|path| self.leave_out(&parent.get(path), why));
    }

    /// For all that has not been read of a field, unless reading it has failed.
    pub fn leave_out_rest(&mut self, field: &Field<'_>, why: &str) {
        field.unread().iter().filter(|part| part.expected().is_none()).for_each(|part| self.leave_out(part, why));
    }

    /// For a field without which the plan protects less.
    pub fn lose(&mut self, field: &Field<'_>, why: &str) {
        self.omit(Gravity::Unsafe, field, why);
    }

    /// The order of the steps must make sense without a router, and it is the traffic's share that suffers.
    pub fn lose_router(&mut self, field: &Field<'_>, router: &str) {
        let remedy = if router.eq_ignore_ascii_case("appmesh") {
            "AWS ended App Mesh on 2026-09-30, so route with Gateway API or Istio"
        } else {
            "route with Gateway API, or declare its kind in the chart's value routers"
        };
        field.settle();
        let effect = format!("{router} is no router of Rollgate's, so traffic follows the number of pods");
        self.flag(field, format!("{} is left out: {effect}; {remedy}", self.title(field)));
    }

    /// An approval stands in for a judgement that does not carry over.
    pub fn lose_check(&mut self, field: &Field<'_>, what: &str, why: &str) {
        field.settle();
        self.flag(field, format!("{what} is left out, and an approval takes its place: {why}"));
    }

    /// Adds a check, unless an equal one is there, and returns its name.
    pub fn add_check(&mut self, name: &str, mut check: Value) -> String {
        let known = self.plan["analysis"]["checks"].items().to_vec();
        for name in
            (1..=known.len() + 1).map(|count| if count == 1 { slug(name) } else { format!("{}-{count}", slug(name)) })
        {
            check.put(&["name"], name.as_str());
            match known.iter().find(|it| it["name"] == name) {
                Some(namesake) if *namesake != check => continue,
                Some(_) => {}
                None => self.push("analysis.checks", check),
            }
            return name;
        }
        slug(name)
    }

    /// Another object of the input. One from the same file wins, and an absent namespace matches any.
    pub fn find(&self, kind: &str, name: &str, namespace: Option<&str>) -> Option<&'a Document> {
        let namespace = namespace.unwrap_or(self.source.namespace());
        let is_near = |it: &Document| namespace.is_empty() || it.namespace().is_empty() || it.namespace() == namespace;
        let found = self.documents.iter().filter(|it| it.kind() == kind && it.name() == name && is_near(it));
        found.min_by_key(|it| (it.namespace() != namespace, it.file != self.source.file))
    }

    pub fn metadata(&self, name: &str) -> Value {
        compact(json!({"name": name, "namespace": self.source.object["metadata"]["namespace"]}))
    }

    pub fn object(&self, api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
        json!({"apiVersion": api_version, "kind": kind, "metadata": self.metadata(name), "spec": compact(spec)})
    }

    /// An object of the input, without what a server or the old tool has added, and the fields of its spec.
    pub fn copy(&mut self, kind: &str, name: &str) -> Option<(Value, Field<'a>)> {
        let found = self.open(self.find(kind, name, None)?);
        let (version, spec) = (&found.value["apiVersion"], found.key("spec"));
        let mut copy =
            json!({"apiVersion": version, "kind": kind, "metadata": self.metadata(name), "spec": spec.take()});
        if !found.document.namespace().is_empty() {
            copy.put(&["metadata", "namespace"], found.document.namespace());
        }
        copy_metadata(&found.key("metadata"), &mut copy);
        Some((copy, spec))
    }

    /// Creating a workload is not gated, so a template that has not been promoted must not be printed as if it had.
    pub fn require_rest(&self, is_at_rest: bool) -> Result<(), String> {
        let remedy = "its status shows a rollout that is unfinished or has failed; promote that, or apply the stable template again";
        if is_at_rest { Ok(()) } else { Err(remedy.into()) }
    }

    /// The objects of the input that scale a workload, such as a HorizontalPodAutoscaler.
    pub fn autoscalers(&self, group: &str, kind: &str, name: &str) -> Vec<&'a Document> {
        let scales = |it: &&Document| {
            let target = &it.object["spec"]["scaleTargetRef"];
            // KEDA takes the target for a Deployment unless it is told otherwise.
            target["kind"].as_str().unwrap_or("Deployment") == kind
                && target["name"] == name
                && target["apiVersion"].as_str().is_none_or(|version| version.split('/').next() == Some(group))
        };
        let is_near =
            |it: &&Document| self.find(it.kind(), it.name(), None).is_some_and(|near| std::ptr::eq(near, *it));
        self.documents.iter().filter(scales).filter(is_near).collect()
    }

    pub fn gate(&mut self, mut workload: Value) {
        workload.set_label(marks::PLAN, Some(self.source.name()));
        self.objects.insert(0, workload);
    }

    /// Prints the workload with its label if it is in the input, and otherwise says how to label it.
    pub fn gate_named(&mut self, reference: &Field<'a>) -> Result<&'a str, String> {
        let [kind, name, version] = ["kind", "name", "apiVersion"].map(|key| reference.key(key).text());
        let (kind, name) = (kind.unwrap_or_default(), name.unwrap_or_default());
        let is_native = version.is_none_or(|version| ["apps/v1", "v1", "extensions/v1beta1"].contains(&version));
        if !names::is_object_name(name) {
            return Err(format!("{} does not name a workload", reference.path));
        }
        if !is_native || !Handle::knows(kind) {
            return Err(format!(
                "Rollgate gates only the Deployments, DaemonSets and StatefulSets of apps/v1, and {name} is a {kind} of {}",
                version.unwrap_or_default()
            ));
        }
        match self.copy(kind, name) {
            Some((workload, _)) => self.gate(workload),
            None => {
                let label = format!("label {}/{name} {}={}", kind.to_lowercase(), marks::PLAN, self.source.name());
                self.labelling =
                    Some(format!("{kind} {name} is not in the input; gate it with: {}", self.kubectl(&label)));
            }
        }
        Ok(name)
    }

    pub fn kubectl(&self, arguments: &str) -> String {
        match self.source.namespace() {
            "" => format!("kubectl {arguments}"),
            namespace => format!("kubectl {arguments} -n {}", word(namespace)),
        }
    }

    /// Adds the next step of the changeover.
    pub fn then(&mut self, step: impl Into<String>) {
        self.changeover.push(step.into());
    }

    pub fn then_run(&mut self, purpose: &str, arguments: &str) {
        self.then(format!("{purpose}: {}", self.kubectl(arguments)));
    }

    pub fn then_apply(&mut self) {
        self.then("apply what import has printed");
        self.changeover.extend(self.labelling.take());
    }

    fn report_unread(&mut self, document: &'a Document) {
        let (root, metadata) = (self.fields(document), self.fields(document).key("metadata"));
        ["apiVersion", "kind", "status", "metadata.name", "metadata.namespace"]
            .iter()
            .for_each(|it| root.get(it).settle());
        BOOKKEEPING.iter().for_each(|key| metadata.key(key).settle());
        BOOKKEEPING_ANNOTATIONS.iter().for_each(|key| metadata.key("annotations").key(key).settle());
        self.leave_out_rest(&metadata, "add it to the printed objects if they need it");
        for field in root.unread() {
            let gravity = if field.value == false { Gravity::Note } else { Gravity::Unsafe };
            match field.expected() {
                Some(expected) => self.lose(&field, &format!("it is not {expected}")),
                None => {
                    self.remark(gravity, &field, &format!("{} has no counterpart, and is left out", self.title(&field)))
                }
            }
        }
    }

    /// The hosts that the plan calls.
    fn validate(&self) -> Result<Vec<String>, String> {
        let name = self.source.name();
        if !names::is_object_name(name) || !names::is_label("plan", name) {
            return Err("its name cannot be a plan's; use up to 63 lower-case letters, digits and dashes".to_owned());
        }
        for object in &self.objects {
            match object["kind"].text() {
                "Deployment" => require_valid::<Deployment>(object)?,
                "Service" => require_valid::<Service>(object)?,
                _ => {}
            }
        }
        let plan = read_plan(&self.plan).map_err(|faults| format!("the plan would be invalid: {faults}"))?;
        let urls = plan.checks().iter().filter_map(|check| check.url()).chain(plan.hooks.iter().map(|hook| &*hook.url));
        let urls = urls.chain(plan.alerts.iter().filter_map(|alert| alert.url.as_deref()));
        Ok(urls.filter_map(|url| Some(url.parse::<http::Uri>().ok()?.host()?.to_owned())).collect())
    }

    /// Also returns the objects of the input that are now accounted for.
    pub fn finish(mut self, outcome: Result<(), String>) -> (Converted, Vec<&'a Document>) {
        let spec = self.spec.clone();
        match outcome.and_then(|()| self.validate()) {
            Ok(hosts) => {
                self.opened.clone().into_iter().for_each(|document| self.report_unread(document));
                for host in hosts.iter().filter(|host| host.contains('.')) {
                    let remedy = "add it to the chart's egress.allow";
                    self.note(&spec, format!("unless {host} is a Service of this namespace, {remedy}"));
                }
                for (number, step) in (1..).zip(std::mem::take(&mut self.changeover)) {
                    // A command must not be cut short.
                    let text = one_line(&format!("step {number}: {step}"), usize::MAX);
                    self.remarks.push(Remark { gravity: Gravity::Note, place: self.source.place("spec"), text });
                }
                let plan = self.object("rollgate.dev/v1", "RolloutPlan", self.source.name(), self.plan.clone());
                self.objects.insert(0, plan);
            }
            Err(cause) => {
                let refusal =
                    Remark { gravity: Gravity::Refused, place: self.source.place(""), text: one_line(&cause, 600) };
                (self.objects, self.remarks, self.opened) = (Vec::new(), vec![refusal], vec![self.source]);
            }
        }
        (Converted { source: self.source.title(), objects: self.objects, remarks: self.remarks }, self.opened)
    }
}

fn require_valid<T: DeserializeOwned>(object: &Value) -> Result<(), String> {
    serde_path_to_error::deserialize::<_, T>(object).map(drop).map_err(|error| {
        let (kind, name) = (object["kind"].text(), object["metadata"]["name"].text());
        format!("{} is not valid in {kind} {name}: {}", error.path(), error.inner())
    })
}

/// The fewest pods that an autoscaler keeps, and at least one.
pub fn least_replicas(autoscaler: &Document) -> u32 {
    let spec = &autoscaler.object["spec"];
    ["minReplicas", "minReplicaCount"].iter().filter_map(|key| super::field::number(&spec[key])).fold(1, u32::max)
}

/// Copies labels and annotations, but for those of the old tool and of the cluster.
pub fn copy_metadata(metadata: &Field<'_>, to: &mut Value) {
    let is_foreign = |key: &str| {
        ["argoproj.io/", "kruise.io/", "flagger.app/", "kubectl.kubernetes.io/", "deployment.kubernetes.io/"]
            .iter()
            .any(|it| key.contains(it) && !key.contains("argocd."))
    };
    for map in ["labels", "annotations"] {
        for (key, entry) in metadata.key(map).entries().into_iter().filter(|(key, _)| !is_foreign(key)) {
            to.put(&["metadata", map, key], entry.take());
        }
    }
}
