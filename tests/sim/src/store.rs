//! The API server: versions, conflicts, garbage collection, and the real admission functions.

use std::{collections::BTreeMap, rc::Rc};

use jiff::Timestamp;
use rollgate::{
    admission::{self, Answers, Halt, Hook, Question, Request},
    engine::Query,
    model::{decision::User, json::Json, kind::Kind, marks, meta::Meta},
};
use serde_json::Value;

pub const NAMESPACE: &str = "shop";
pub const ROLLGATE: &str = "rollgate";

#[derive(Debug, PartialEq)]
pub enum Refused {
    Stale,
    Denied(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Read,
    Write,
}

pub type Object = Rc<Value>;

#[derive(Default)]
pub struct Store {
    objects: BTreeMap<Kind, BTreeMap<String, Object>>,
    /// The version at which each kind last changed, which lets a controller skip work.
    changed_at: BTreeMap<Kind, u64>,
    collected_at: u64,
    pub is_daemon_set: bool,
    pub is_stateful: bool,
    pub weather: crate::weather::Weather,
    pub version: u64,
    pub tick: u32,
    pub webhook_is_down: bool,
    /// What a policy or a role denies to Rollgate alone, and until which tick.
    pub denial: Option<(Verb, Kind, u32)>,
    /// Versions that the worker's standing watches have delivered.
    pub wakeups: Vec<String>,
    /// Each change that the feeds have yet to take, with whether the object still exists.
    pub changes: Vec<(Kind, Object, bool)>,
    pub trace: bool,
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].text()
}

pub fn owner(object: &Value) -> &Value {
    &object["metadata"]["ownerReferences"][0]["uid"]
}

/// Whether the chart's selectors send this object to the webhook, and to the worker's watches.
pub fn is_marked(kind: Kind, object: &Value) -> bool {
    match kind {
        Kind::Deployment | Kind::DaemonSet | Kind::StatefulSet => object.label(marks::HELD).is_some(),
        Kind::Revision => !object.is_null() && object["status"]["decisionsAtEnd"].is_null(),
        Kind::Plan => true,
        Kind::ReplicaSet | Kind::Service | Kind::HttpRoute | Kind::PodDisruptionBudget => {
            object.label(marks::MANAGED).is_some()
        }
        _ => false,
    }
}

impl Store {
    pub fn now(&self) -> Timestamp {
        Timestamp::from_second(2_000_000_000 + i64::from(self.tick)).unwrap_or_default()
    }

    pub fn denied(&self) -> Option<(Verb, Kind)> {
        self.denial.filter(|(.., until)| self.tick < *until).map(|(verb, kind, _)| (verb, kind))
    }

    pub fn get(&self, kind: Kind, name: &str) -> Option<Object> {
        self.objects.get(&kind)?.get(name).cloned()
    }

    pub fn kind(&self) -> Kind {
        match () {
            () if self.is_daemon_set => Kind::DaemonSet,
            () if self.is_stateful => Kind::StatefulSet,
            () => Kind::Deployment,
        }
    }

    pub fn is_in_place(&self) -> bool {
        self.kind() != Kind::Deployment
    }

    pub fn workload(&self) -> Object {
        self.web(self.kind())
    }

    /// The object named `web`, or null.
    pub fn web(&self, kind: Kind) -> Object {
        self.get(kind, "web").unwrap_or_default()
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Object> {
        self.objects.get(&kind).into_iter().flat_map(BTreeMap::values)
    }

    pub fn list(&self, kind: Kind) -> Vec<Object> {
        self.all(kind).cloned().collect()
    }

    pub fn changed_at(&self, kinds: &[Kind]) -> u64 {
        kinds.iter().filter_map(|kind| self.changed_at.get(kind)).copied().max().unwrap_or(0)
    }

    pub fn query(&self, query: &Query) -> Vec<Object> {
        let has_field = |object: &Value, (path, value): &(&str, String)| {
            path.split('.').fold(object, |place, key| &place[key]) == value
        };
        let matches = |object: &&Object| {
            query.field.as_ref().is_none_or(|field| has_field(object, field))
                && query.labels.match_labels.iter().all(|(key, value)| object.label(key) == Some(value))
                && (query.labels.match_expressions.is_empty() || query.labels.matches(&Meta::read(object).labels))
        };
        self.all(query.kind).filter(matches).cloned().collect()
    }

    pub fn create(&mut self, kind: Kind, mut object: Value, user: &str) -> Result<Object, Refused> {
        if self.get(kind, name(&object)).is_some() {
            return Err(Refused::Stale);
        }
        object.put(&["metadata", "uid"], format!("uid-{}", self.version));
        object.put(&["metadata", "namespace"], NAMESPACE);
        object.put(&["metadata", "creationTimestamp"], self.now().to_string());
        let mut object = self.admit(kind, &Value::Null, object, user)?;
        object.put(&["metadata", "generation"], 1);
        if let Some(hash) = object.label(marks::REVISION_HASH).filter(|_| kind == Kind::Pod && self.is_daemon_set) {
            object.put(&["metadata", "name"], format!("web-{hash}-{}", self.version));
        }
        Ok(self.commit(kind, &Value::Null, object, user))
    }

    /// Stores an object exactly as it is.
    #[cfg(test)]
    pub fn load(&mut self, kind: Kind, object: Value) {
        self.changed_at.insert(kind, self.version);
        self.objects.entry(kind).or_default().insert(name(&object).to_owned(), Rc::new(object));
    }

    /// A PUT. It conflicts if it names another resourceVersion than the stored one.
    pub fn update(&mut self, kind: Kind, mut object: Value, user: &str) -> Result<Object, Refused> {
        let old = self.current(kind, &object)?;
        for field in ["uid", "namespace", "creationTimestamp", "generation", "resourceVersion"] {
            object.put(&["metadata", field], old["metadata"][field].clone());
        }
        if !old["status"].is_null() {
            object.put(&["status"], old["status"].clone());
        }
        let mut object = self.admit(kind, &old, object, user)?;
        let annotated = kind == Kind::Deployment && object["metadata"]["annotations"] != old["metadata"]["annotations"];
        if annotated || object["spec"] != old["spec"] {
            object.put(&["metadata", "generation"], old["metadata"]["generation"].count() + 1);
        }
        Ok(if object == *old { old } else { self.commit(kind, &old, object, user) })
    }

    pub fn patch(&mut self, kind: Kind, name: &str, patch: &Value, user: &str) -> Result<Object, Refused> {
        let mut object = Value::clone(&*self.get(kind, name).ok_or(Refused::Stale)?);
        json_patch::merge(&mut object, patch);
        self.update(kind, object, user)
    }

    /// A dry run.
    pub fn try_patch(&self, kind: Kind, name: &str, patch: &Value, user: &str) -> Result<Object, Refused> {
        let old = self.get(kind, name).ok_or(Refused::Stale)?;
        let mut object = Value::clone(&old);
        json_patch::merge(&mut object, patch);
        self.admit(kind, &old, object, user).map(Rc::new)
    }

    pub fn set_status(&mut self, kind: Kind, read: &Value, status: Value, user: &str) -> Result<Object, Refused> {
        let old = self.current(kind, read)?;
        if old["status"] == status {
            return Ok(old);
        }
        let mut object = Value::clone(&old);
        object.put(&["status"], status);
        if [Kind::Deployment, Kind::StatefulSet].contains(&kind) && is_marked(kind, &old) && !self.webhook_is_down {
            object = self.review(Hook::WorkloadStatus, &old, &object, user)?;
        }
        let current = &old["status"]["currentRevision"];
        let is_held = old.label(marks::HELD).is_some_and(|state| state != "released");
        if is_held && user != ROLLGATE && !current.is_null() && *current != object["status"]["currentRevision"] {
            return Err(Refused::Denied("a policy keeps the current revision".into()));
        }
        Ok(if object == *old { old } else { self.commit(kind, &old, object, user) })
    }

    pub fn delete(&mut self, kind: Kind, name: &str) {
        let Some(old) = self.objects.entry(kind).or_default().remove(name) else { return };
        self.version += 1;
        self.changed_at.insert(kind, self.version);
        self.wakeups.extend(is_marked(kind, &old).then(String::new));
        let mut last = Value::clone(&old);
        last.put(&["metadata", "resourceVersion"], self.version.to_string());
        self.changes.push((kind, Rc::new(last), false));
        self.say(|| format!("deleted {} {name}", kind.name()));
    }

    pub fn collect_garbage(&mut self) {
        if std::mem::replace(&mut self.collected_at, self.version)
            >= self.changed_at(&[self.kind(), Kind::Revision, Kind::ReplicaSet, Kind::Service])
        {
            return;
        }
        let owners: Vec<Object> = [self.kind(), Kind::Revision].into_iter().flat_map(|kind| self.list(kind)).collect();
        for kind in
            [Kind::Revision, Kind::ReplicaSet, Kind::ControllerRevision, Kind::Service, Kind::PodDisruptionBudget]
        {
            for object in self.list(kind) {
                if !owner(&object).is_null() && owners.iter().all(|it| it["metadata"]["uid"] != *owner(&object)) {
                    self.delete(kind, name(&object));
                }
            }
        }
    }

    pub fn say(&self, text: impl FnOnce() -> String) {
        if self.trace {
            println!("{:>4} {}", self.tick, text());
        }
    }

    fn current(&self, kind: Kind, read: &Value) -> Result<Object, Refused> {
        let version = &read["metadata"]["resourceVersion"];
        self.get(kind, name(read))
            .filter(|old| version.is_null() || old["metadata"]["resourceVersion"] == *version)
            .ok_or(Refused::Stale)
    }

    fn commit(&mut self, kind: Kind, old: &Value, mut object: Value, user: &str) -> Object {
        self.version += 1;
        if (kind != Kind::Pod || self.is_in_place()) && kind != Kind::EndpointSlice {
            self.say(|| format!("{user}: {} {} {}", kind.name(), name(&object), summary(kind, old, &object)));
        }
        object.put(&["metadata", "resourceVersion"], self.version.to_string());
        self.wakeups.extend((is_marked(kind, old) || is_marked(kind, &object)).then(|| self.version.to_string()));
        let object = Rc::new(object);
        self.objects.entry(kind).or_default().insert(name(&object).to_owned(), object.clone());
        self.changed_at.insert(kind, self.version);
        self.changes.push((kind, object.clone(), true));
        object
    }

    fn admit(&self, kind: Kind, old: &Value, object: Value, user: &str) -> Result<Value, Refused> {
        let is_marked = is_marked(kind, old) || is_marked(kind, &object);
        let hook = match kind {
            Kind::Deployment | Kind::DaemonSet | Kind::StatefulSet => Hook::Workload,
            Kind::Pod if self.is_daemon_set && old.is_null() => Hook::Pod,
            Kind::Revision => Hook::Revision,
            Kind::Service | Kind::PodDisruptionBudget if is_marked => Hook::Service,
            Kind::HttpRoute if is_marked => Hook::Route,
            Kind::ReplicaSet if is_marked || object.annotation(marks::HOLD).is_some() => Hook::ReplicaSet,
            _ => return Ok(object),
        };
        if !self.webhook_is_down {
            return self.review(hook, old, &object, user);
        }
        let needs_gate = ["template", "paused", "updateStrategy", "selector", "rules", "decisions"]
            .iter()
            .any(|field| old["spec"][field] != object["spec"][field])
            || (is_marked && old["spec"]["strategy"]["type"] != object["spec"]["strategy"]["type"])
            || old.annotation(marks::BYPASS) != object.annotation(marks::BYPASS)
            || old.label(marks::MANAGED) != object.label(marks::MANAGED)
            || old.label(marks::HELD) != object.label(marks::HELD);
        if needs_gate && kind != Kind::ReplicaSet && kind != Kind::Pod {
            Err(Refused::Denied("the webhook is down".into()))
        } else {
            Ok(object)
        }
    }

    fn review(&self, hook: Hook, old: &Value, object: &Value, user: &str) -> Result<Value, Refused> {
        let caller = User { username: user.into(), ..User::default() };
        let request =
            Request { hook, namespace: NAMESPACE, object, old, user: &caller, own: user == ROLLGATE, now: self.now() };
        let mut answers = Answers::new();
        loop {
            match admission::review(request, &answers) {
                Ok(admitted) => return Ok(admitted.object),
                Err(Halt::Deny(refusal)) => return Err(Refused::Denied(refusal.to_string())),
                Err(Halt::Ask(question)) => {
                    let answer = match &question {
                        Question::May { .. } => true.into(),
                        Question::List { kind, .. } => {
                            serde_json::json!({"items": self.list(*kind).iter().map(|it| &**it).collect::<Vec<_>>()})
                        }
                        Question::Version { .. } | Question::CustomRouters => Value::Null,
                        Question::Read { kind, name } => Value::clone(&self.get(*kind, name).unwrap_or_default()),
                    };
                    answers.insert(question, answer);
                }
            }
        }
    }
}

fn summary(kind: Kind, old: &Value, new: &Value) -> String {
    if kind == Kind::Revision && !new["status"].is_null() && old["spec"] == new["spec"] {
        return format!("{} {}", new["status"]["phase"], new["status"]["message"]);
    }
    let changes = json_patch::diff(old, new);
    let shown = changes
        .iter()
        .map(|change| (change.path().as_str(), new.pointer(change.path().as_str()).unwrap_or(&Value::Null)));
    shown
        .filter(|(path, _)| *path != "/metadata/generation")
        .map(|(path, value)| format!("{path}={value} "))
        .collect::<String>()
        .replace(['\\', '"'], "")
}
