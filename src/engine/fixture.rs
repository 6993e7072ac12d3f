//! A held Deployment `web` with a running revision, for table tests of one function at a time.

use std::fmt::Debug;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    pass::{Flow, Known, Next, Observed, Pass, Stop},
    pods,
    record::{Run, journal},
};
use crate::{
    effects::{Change, Query, Write},
    model::{
        Handle, Hold, Json, Kind, RevisionStatus, Selector, Span, Split,
        hash::template_hash,
        json::{to_text, to_value},
        marks::{self, Pin, Size},
        meta::Meta,
        names,
        validate::read_plan,
    },
};

pub(super) const NOW: Timestamp = Timestamp::constant(2_000_000_000, 0);
const REPLICAS: u32 = 4;

pub(super) fn ago(seconds: u64) -> Timestamp {
    Span::seconds(seconds).before(NOW)
}

fn template(image: &str) -> Value {
    json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"image": image}]}})
}

fn controlled_by(uid: &str) -> Value {
    json!([{"uid": uid, "controller": true}])
}

fn replica_set(image: &str, pod_hash: &str, size: u32, available: u32) -> Value {
    let mut template = template(image);
    template.set_label(marks::POD_HASH, Some(pod_hash));
    json!({
        "metadata": {"name": names::hashed("web", pod_hash), "uid": pod_hash},
        "spec": {"replicas": size, "template": template},
        "status": {"replicas": size, "availableReplicas": available},
    })
}

pub(super) struct Scene {
    objects: Vec<(Kind, Value)>,
    /// What the worker adds.
    pub seen: Observed,
    pub unreadable: Option<Kind>,
}

impl Scene {
    /// It is in step 1 of `plan`, with four stable pods and no canary. `status` is merged into its status.
    pub fn new(plan: Value, status: Value) -> Self {
        let (stable, pending) = (template_hash(&template("v1")), template_hash(&template("v2")));
        let hold = Hold { stable, pending: pending.clone(), requested_at: ago(5), ..Hold::default() };
        let workload = json!({
            "metadata": {"name": "web", "uid": "workload", "labels": {marks::PLAN: "careful", marks::HELD: "waiting"},
                         "annotations": {marks::HOLD: to_text(&hold)}},
            "spec": {"replicas": REPLICAS, "selector": {"matchLabels": {"app": "web"}}, "template": template("v2")},
        });
        let mut stored = to_value(&RevisionStatus::default());
        let copy = json!({"kind": "RolloutPlan", "name": "careful", "hash": "", "spec": read_plan(&plan).unwrap()});
        let running = json!({"phase": "Progressing", "step": 1, "plan": copy, "clock": {"updatedAt": ago(5)}});
        [running, status].iter().for_each(|patch| json_patch::merge(&mut stored, patch));
        let revision = json!({
            "metadata": {"name": "web-1", "uid": "revision", "labels": {marks::WORKLOAD: Handle::from("web").id()}},
            "spec": {"workload": {"kind": "Deployment", "name": "web", "uid": "workload"}, "number": 1, "hash": pending,
                     "template": template("v2"), "requestedBy": "dev", "decisions": []},
            "status": stored,
        });
        let mut stable = replica_set("v1", "old", REPLICAS, REPLICAS);
        stable.put(&["metadata", "labels"], json!({"app": "web", marks::POD_HASH: "old"}));
        stable.put(&["metadata", "ownerReferences"], controlled_by("workload"));
        let service = json!({"metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}}});
        let objects = [
            (Kind::Deployment, workload),
            (Kind::Revision, revision),
            (Kind::ReplicaSet, stable),
            (Kind::Service, service),
        ];
        Self { objects: objects.into(), seen: Observed::new("shop", "web".into()), unreadable: None }
    }

    /// Merges `patch` into the first object of that kind.
    pub fn with(mut self, kind: Kind, patch: Value) -> Self {
        json_patch::merge(&mut self.objects.iter_mut().find(|(it, _)| *it == kind).unwrap().1, &patch);
        self
    }

    pub fn with_hold(self, patch: Value) -> Self {
        let mut hold = to_value(&Hold::read(&self.objects[0].1));
        json_patch::merge(&mut hold, &patch);
        self.with(Kind::Deployment, json!({"metadata": {"annotations": {marks::HOLD: to_text(&hold)}}}))
    }

    pub fn with_canary(mut self, size: u32, available: u32) -> Self {
        let mut canary = replica_set("v2", &names::canary_pod_hash("revision"), size, available);
        let intent = to_text(&Size { workload: "web".into(), replicas: size, or_more: false });
        json_patch::merge(&mut canary["metadata"], &marked(marks::SIZE, intent));
        canary.put(&["metadata", "ownerReferences"], controlled_by("revision"));
        self.objects.push((Kind::ReplicaSet, canary));
        self
    }

    /// Pins the Service, and adds the canary's and a route that gives it `weight`.
    pub fn with_route(mut self, weight: u32) -> Self {
        let workload = Handle::from("web");
        let (service, canary_service) = ("web".to_owned(), "web-canary".to_owned());
        let traffic = json!({"service": service, "canaryService": canary_service, "routes": [{"kind": "HTTPRoute", "name": "web"}]});
        let pod_hash = names::canary_pod_hash("revision");
        let split = Split { workload: workload.clone(), service, canary_service, weight, pod_hash, ..Split::default() };
        let key = format!("{}{}", marks::SPLIT, workload.id());
        let route = json!({
            "metadata": {"name": "web", "labels": {&key: "true"}, "annotations": {&key: to_text(&split)}},
            "spec": {"rules": [{"backendRefs": [{"name": "web"}]}]},
        });
        let mut copy = json!({"metadata": marked(marks::CANARY_OF, "web".into())});
        copy.put(&["metadata", "name"], "web-canary");
        self.objects.extend([(Kind::HttpRoute, route), (Kind::Service, copy)]);
        let pin = to_text(&Pin { workload, pod_hash: "old".into(), switched: false, by_subset: false });
        let pinned = json!({"metadata": marked(marks::PIN, pin), "spec": {"selector": {marks::POD_HASH: "old"}}});
        self.with(Kind::Service, pinned).with(Kind::Revision, json!({"status": {"traffic": traffic}}))
    }

    /// Says in a line how `act` ends, once its reads are answered.
    pub fn run<T: Debug>(&self, act: impl Fn(&mut Run<'_, '_>) -> Flow<T>) -> String {
        self.pass(|pass| {
            let mut line = String::new();
            journal::without_storing(pass, pass.seen.active_revision().unwrap(), |run| {
                let flow = act(run);
                line = describe(&flow, &run.status.message);
                flow.map(drop).or_else(|stop| if matches!(stop, Stop::Ask(_)) { Err(stop) } else { Ok(()) })
            })?;
            Ok(line)
        })
    }

    /// The same for what comes out of the journal.
    pub fn keep(&self, act: impl Fn(&mut Run<'_, '_>) -> Flow) -> String {
        self.pass(|pass| {
            match journal::keep(pass, pass.seen.active_revision().unwrap(), |run, _| act(run), |_, _| Vec::new()) {
                Err(Stop::Ask(question)) => Err(Stop::Ask(question)),
                flow => Ok(describe(&flow, "")),
            }
        })
    }

    fn pass(&self, act: impl Fn(&mut Pass<'_>) -> Flow<String>) -> String {
        let mut seen = self.seen.clone();
        loop {
            let known = Known::read(&seen, pods::of(&seen.handle), NOW);
            match known.and_then(|known| act(&mut Pass::new(&known, NOW))) {
                Ok(line) => return line,
                Err(Stop::Ask(Next::Read(queries))) => queries.into_iter().for_each(|it| self.answer(&mut seen, it)),
                Err(Stop::Ask(Next::Try(write))) => seen.trials.push((*write, None)),
                flow => return describe(&flow, ""),
            }
        }
    }

    fn answer(&self, seen: &mut Observed, query: Query) {
        if self.unreadable == Some(query.kind) {
            return seen.refuse_read(query, "forbidden");
        }
        let matches = |selector: &Selector, meta: Meta| {
            selector.matches(&meta.labels) && query.field.as_ref().is_none_or(|(_, name)| *name == meta.name)
        };
        let found =
            self.objects.iter().filter(|(kind, it)| *kind == query.kind && matches(&query.labels, Meta::read(it)));
        seen.answer(query.clone(), found.map(|(_, object)| object)).unwrap();
    }
}

fn marked(key: &str, value: String) -> Value {
    super::pass::write::intent(&"web".into(), key, Some(value))
}

fn describe<T: Debug>(flow: &Flow<T>, message: &str) -> String {
    match flow {
        Ok(value) => format!("goes on with {value:?}"),
        Err(Stop::Wait) => format!("waits: {message}"),
        Err(Stop::End(cause, message)) => format!("ends with {cause:?}: {message}"),
        Err(Stop::Unreadable(refusal)) => refusal.clone(),
        Err(Stop::Ask(question)) => format!("asks {question:?}"),
        Err(Stop::Write(write)) => {
            let Write { kind, target, change, .. } = &**write;
            let body = match change {
                Change::Create(body) | Change::Patch(body) | Change::Status(body) => body.to_string(),
                Change::Delete => "deleted".into(),
            };
            format!("writes {} {}: {}", kind.name(), target.name, body.replace(['"', '\\'], ""))
        }
    }
}

/// `expected` is the start of the line, and then other parts of it, with `…` between them.
#[track_caller]
pub(super) fn assert_line(line: &str, expected: &str) {
    let mut parts = expected.split('…');
    let is_so = parts.next().is_some_and(|start| line.starts_with(start)) && parts.all(|part| line.contains(part));
    assert!(is_so, "expected: {expected}\n   found: {line}");
}
