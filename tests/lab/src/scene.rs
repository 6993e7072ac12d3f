//! One application, `web`, in a namespace of its own: what a test or the demo acts on.

use http::Method;
use serde_json::{Value, json};

use crate::{
    Lab,
    api::{items, path, text},
    load::{self, Load},
    manifests,
    process::{Ran, Run},
    try_until, until,
    wire::Reply,
};

#[derive(Clone)]
pub struct Scene<'a> {
    pub lab: &'a Lab,
    pub namespace: String,
    /// The manifest that [`Scene::apply`] sends.
    pub workload: Value,
    /// What brings requests for [`Scene::host`] to the Service.
    pub routes: Vec<Value>,
}

impl<'a> Scene<'a> {
    /// An empty namespace.
    pub fn new(lab: &'a Lab, namespace: &str) -> Self {
        lab.api.send(Method::POST, &path("", "namespaces"), &json!({"metadata": {"name": namespace}})).unwrap();
        let routes = vec![manifests::route("web", &format!("{namespace}.test"))];
        Self { lab, namespace: namespace.to_owned(), workload: manifests::deployment("web", "v1", 4), routes }
    }

    pub fn replicas(mut self, replicas: u32) -> Self {
        self.workload["spec"]["replicas"] = replicas.into();
        self
    }

    /// Stores the plan and the application, and waits until it serves.
    pub fn start(self, plan: &Value) -> Self {
        self.set_plan(plan);
        self.kubectl("dev", "apply -f -").input(&self.application()).ok();
        self.await_serving("v1");
        self.await_endpoints("v1");
        self
    }

    /// One endpoint is enough to serve, and the others can be seconds behind on a busy machine.
    fn await_endpoints(&self, version: &str) {
        until("an endpoint for each pod", || {
            let slices = self.list("endpointslices?labelSelector=kubernetes.io/service-name%3Dweb");
            let endpoints = || slices.iter().flat_map(|slice| items(&slice["endpoints"]));
            let is_listed = |pod: &String| {
                endpoints().any(|it| it["targetRef"]["name"] == **pod && it["conditions"]["ready"] == true)
            };
            self.pods(version).iter().all(is_listed)
        });
    }

    /// Removes what would keep Rollgate and Traefik busy during later tests.
    pub fn clear(&self) {
        for kind in ["deployments", "daemonsets", "statefulsets", "httproutes"] {
            drop(self.lab.api.send(Method::DELETE, &path(&self.namespace, kind), &Value::Null));
        }
    }

    pub fn host(&self) -> String {
        format!("{}.test", self.namespace)
    }

    pub fn application(&self) -> Value {
        manifests::list([self.workload.clone(), manifests::service("web")].into_iter().chain(self.routes.clone()))
    }

    #[track_caller]
    pub fn set_plan(&self, spec: &Value) {
        let (api, plans) = (&self.lab.api, path(&self.namespace, "rolloutplans"));
        let (method, place, body) = if self.get("rolloutplans/careful").is_null() {
            (Method::POST, plans, manifests::plan("careful", spec))
        } else {
            (Method::PATCH, plans + "/careful", json!([{"op": "replace", "path": "/spec", "value": spec}]))
        };
        api.send(method, &format!("{place}?fieldValidation=Strict"), &body).expect("the plan is stored");
    }

    pub fn kubectl(&self, user: &str, arguments: &str) -> Run {
        self.lab.kubectl(user, &format!("-n {} {arguments}", self.namespace))
    }

    pub fn rollgate(&self, user: &str, arguments: &str) -> Run {
        self.lab.rollgate(user, &format!("-n {} {arguments}", self.namespace))
    }

    pub fn container(&mut self) -> &mut Value {
        &mut self.workload["spec"]["template"]["spec"]["containers"][0]
    }

    /// Changes the manifest to a version with these environment variables, and does not apply it.
    pub fn edit(&mut self, version: &str, environment: &[(&str, &str)]) {
        self.container()["image"] = format!("app:{version}").into();
        self.container()["env"] =
            environment.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
    }

    #[track_caller]
    pub fn apply(&self) -> Ran {
        self.kubectl("dev", "apply -f -").input(&self.workload).ok()
    }

    #[track_caller]
    pub fn release(&mut self, version: &str) -> Ran {
        self.edit(version, &[]);
        self.apply()
    }

    pub fn get(&self, resource: &str) -> Value {
        self.lab.api.get(&self.namespace, resource)
    }

    pub fn list(&self, resource: &str) -> Vec<Value> {
        items(&self.get(resource)["items"]).to_vec()
    }

    /// The workload as the API server has it.
    pub fn stored(&self) -> Value {
        self.get(&format!("{}s/web", text(&self.workload["kind"]).to_lowercase()))
    }

    /// Turns the application into a StatefulSet with this `podManagementPolicy`.
    pub fn stateful_set(mut self, policy: &str) -> Self {
        self.workload["kind"] = "StatefulSet".into();
        self.workload["spec"]["serviceName"] = "peers".into();
        self.workload["spec"]["podManagementPolicy"] = policy.into();
        self.container()["lifecycle"]["preStop"]["sleep"]["seconds"] = 1.into();
        self
    }

    fn is_daemon_set(&self) -> bool {
        self.workload["kind"] == "DaemonSet"
    }

    fn revision(&self, number: u32) -> String {
        match text(&self.workload["kind"]) {
            "DaemonSet" => format!("web.ds-{number}"),
            "StatefulSet" => format!("web.sts-{number}"),
            _ => format!("web-{number}"),
        }
    }

    pub fn status(&self, number: u32) -> Value {
        self.get(&format!("rolloutrevisions/{}", self.revision(number)))["status"].clone()
    }

    #[track_caller]
    pub fn await_status(&self, number: u32, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        match try_until(what, || Some(self.status(number)).filter(&holds)) {
            Ok(status) => status,
            Err(error) => panic!("{error}; revision {number} in {} has {:#}", self.namespace, self.status(number)),
        }
    }

    #[track_caller]
    pub fn await_gate(&self, number: u32, gate: &str) -> Value {
        self.await_status(number, gate, |status| status["waitingFor"] == gate)
    }

    #[track_caller]
    pub fn await_step_gate(&self, number: u32, step: u32) -> Value {
        self.await_status(number, "a step's gate", |status| {
            status["waitingFor"] == "confirm-step" && status["step"] == step
        })
    }

    #[track_caller]
    pub fn await_phase(&self, number: u32, phase: &str) -> Value {
        let has_ended = |status: &Value| !status["decisionsAtEnd"].is_null();
        let status = self.await_status(number, phase, |status| status["phase"] == phase || has_ended(status));
        assert_eq!(status["phase"], phase, "{status:#}");
        status
    }

    #[track_caller]
    pub fn await_message(&self, number: u32, phrase: &str) -> Value {
        self.await_status(number, phrase, |status| text(&status["message"]).contains(phrase))
    }

    #[track_caller]
    pub fn post(&self, user: &str, number: u32, action: &str, body: &str) -> Reply {
        self.lab.server.call(
            user,
            &format!("POST /api/v1/namespaces/{}/revisions/{}/{action}", self.namespace, self.revision(number)),
            body,
        )
    }

    /// Waits for a gate, and approves it over HTTP.
    #[track_caller]
    pub fn approve(&self, number: u32, gate: &str) {
        let status = self.await_gate(number, gate);
        let body = if gate == "confirm-step" { json!({"step": status["step"]}) } else { json!({}) };
        self.post("alice", number, gate, &body.to_string()).is(200, "");
    }

    pub fn load(&self) -> Load {
        Load::start(self.host())
    }

    /// Waits until the measured share of a version is within 5 points of `share`. No request may fail meanwhile.
    #[track_caller]
    pub fn await_share(&self, version: &str, share: u32) {
        let mut last = 0;
        let measure = || {
            let tally = load::sample(&self.host(), 200);
            assert_eq!(tally.failures, Vec::<String>::new());
            last = tally.share(version);
            (last.abs_diff(share) <= if share.is_multiple_of(100) { 0 } else { 5 }).then_some(())
        };
        assert!(
            try_until("the split", measure).is_ok(),
            "{version} has {last}% of the requests, and should have {share}%"
        );
    }

    /// Waits until every pod is of `version` and ready, and answers through Traefik.
    #[track_caller]
    pub fn await_serving(&self, version: &str) {
        until(&format!("{version} to serve"), || {
            let fields = if self.is_daemon_set() {
                ["/status/desiredNumberScheduled", "/status/numberAvailable", "/status/currentNumberScheduled"]
            } else {
                ["/spec/replicas", "/status/availableReplicas", "/status/replicas"]
            };
            let stored = self.stored();
            let [wanted, available, all] =
                fields.map(|field| stored.pointer(field).and_then(Value::as_u64).unwrap_or(0));
            let is_whole = [available, all, self.pods(version).len() as u64] == [wanted; 3]
                && (wanted > 0 || !self.is_daemon_set());
            is_whole && (wanted == 0 || load::sample(&self.host(), 20).share(version) == 100)
        });
    }

    /// The names of the pods of a version that are not terminating.
    pub fn pods(&self, version: &str) -> Vec<String> {
        let is_wanted = |pod: &&Value| {
            items(&pod["spec"]["containers"]).iter().any(|container| container["image"] == format!("app:{version}"))
                && pod["metadata"]["deletionTimestamp"].is_null()
        };
        self.list("pods").iter().filter(is_wanted).map(|pod| text(&pod["metadata"]["name"]).to_owned()).collect()
    }

    pub fn starts(&self, version: &str) -> usize {
        self.lab.kubelet.starts(&self.namespace, version)
    }

    /// Asserts that only the user's own label and annotations mention Rollgate, and that no effect is left.
    #[track_caller]
    pub fn assert_no_trace(&self) {
        let kinds = "deployments daemonsets statefulsets replicasets services httproutes grpcroutes ingresses traefikservices \
                     virtualservices destinationrules virtualrouters trafficsplits poddisruptionbudgets";
        for mut object in kinds.split(' ').flat_map(|kind| self.list(kind)) {
            // kubectl's record of the user's own file is not ours, even if that file was a dump.
            object["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"].take();
            let own = ["plan", "bypass", "release", "var.", "keep-to-stable", "split-by"];
            let stored =
                own.iter().fold(object.to_string(), |stored, key| stored.replace(&format!("rollgate.dev/{key}"), ""));
            assert!(
                !stored.to_lowercase().contains("rollgate")
                    && !stored.contains("-canary\"")
                    && !stored.contains("web-baseline"),
                "a trace is left on {object:#}"
            );
            let selector = &object["spec"]["selector"];
            assert!(
                selector["pod-template-hash"].is_null() && selector["controller-revision-hash"].is_null(),
                "{object:#}"
            );
            let (strategy, own) = (&object["spec"]["updateStrategy"], &self.workload["spec"]["updateStrategy"]);
            assert!(strategy["type"] != "OnDelete" || own["type"] == "OnDelete");
            let [partition, own] = [strategy, own].map(|it| it["rollingUpdate"]["partition"].as_u64().unwrap_or(0));
            assert!(object["spec"]["serviceName"].is_null() || partition == own, "{object:#}");
            assert_eq!(
                object["spec"]["paused"] == true,
                object["spec"]["strategy"].is_object() && self.workload["spec"]["paused"] == true
            );
        }
    }
}
