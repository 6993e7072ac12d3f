//! One simulated pod, from its binding to its deletion, with the statuses that a kubelet would write.

use std::{net::Ipv4Addr, time::Duration};

use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch, task::JoinSet, time::sleep};

use crate::{
    api::{Api, items, path, text},
    app::{self, Environment},
};

/// A kubelet's first is 10 seconds.
const BACK_OFF: Duration = Duration::from_secs(1);

pub struct Life {
    api: Api,
    pod: Value,
    address: Ipv4Addr,
    environment: Environment,
    started: String,
}

fn now() -> String {
    Timestamp::now().strftime("%FT%TZ").to_string()
}

fn waiting(reason: &str, message: &str) -> Value {
    json!({"state": {"waiting": {"reason": reason, "message": message}}})
}

fn environment_of(container: &Value) -> Environment {
    let tag = text(&container["image"]).rsplit(':').next().unwrap_or_default();
    let variables = items(&container["env"]).iter().map(|it| (text(&it["name"]), text(&it["value"])));
    Environment(
        [("VERSION", tag)]
            .into_iter()
            .chain(variables)
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect(),
    )
}

/// A container listens on the first port that it declares.
fn port_of(container: &Value) -> Option<u16> {
    container["ports"][0]["containerPort"].as_u64()?.try_into().ok()
}

impl Life {
    pub fn new(api: Api, pod: Value, address: Ipv4Addr) -> Self {
        Self { api, address, environment: environment_of(&pod["spec"]["containers"][0]), pod, started: now() }
    }

    pub fn identity(&self) -> (String, String) {
        (self.namespace().to_owned(), self.environment.text("VERSION").to_owned())
    }

    fn namespace(&self) -> &str {
        text(&self.pod["metadata"]["namespace"])
    }

    fn container(&self) -> &Value {
        &self.pod["spec"]["containers"][0]
    }

    pub async fn live(
        self,
        mut terminating: watch::Receiver<bool>,
        sick: watch::Receiver<Vec<(String, String)>>,
        mut is_lingering: watch::Receiver<bool>,
    ) {
        let mut terminated =
            std::pin::pin!(async move { terminating.wait_for(|terminating| *terminating).await.is_ok() });
        let restarts = tokio::select! {
            restarts = self.start() => Some(restarts),
            _ = &mut terminated => None,
        };
        if let (Some(_), Ok(code)) = (restarts, self.environment.text("EXIT").parse()) {
            self.exit(code).await;
            terminated.await;
        } else if let (Some(restarts), Ok(listener)) =
            (restarts, TcpListener::bind((self.address, port_of(self.container()).unwrap_or(8080))).await)
        {
            let _sidecars = self.start_sidecars().await;
            let stop = async {
                let is_graceful = tokio::select! {
                    () = self.probe(restarts, sick) => true,
                    is_graceful = terminated => is_graceful,
                };
                if is_graceful && self.environment.text("READY") == "until-stopped" {
                    self.report(json!({"state": {"running": {"startedAt": self.started}}}), restarts, false).await;
                }
                let pre_stop =
                    self.container()["lifecycle"]["preStop"]["sleep"]["seconds"].as_u64().filter(|_| is_graceful);
                sleep(Duration::from_secs(pre_stop.unwrap_or(0))).await;
                drop(is_lingering.wait_for(|is_lingering| !is_lingering).await);
            };
            app::serve(listener, self.full_environment().await, stop).await;
        }
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": self.pod["metadata"]["uid"]}});
        self.insist(Method::DELETE, "", &options).await;
    }

    /// They end when the result is dropped.
    async fn start_sidecars(&self) -> JoinSet<()> {
        let mut sidecars = JoinSet::new();
        for container in items(&self.pod["spec"]["containers"]).iter().skip(1) {
            let Some(port) = port_of(container) else { continue };
            if let Ok(listener) = TcpListener::bind((self.address, port)).await {
                sidecars.spawn(app::serve(listener, environment_of(container), std::future::pending()));
            }
        }
        sidecars
    }

    /// With the ConfigMaps of `envFrom`, as they are at the start.
    async fn full_environment(&self) -> Environment {
        let mut environment = self.environment.clone();
        for name in
            items(&self.container()["envFrom"]).iter().filter_map(|source| source["configMapRef"]["name"].as_str())
        {
            let found =
                self.api.call(Method::GET, &path(self.namespace(), &format!("configmaps/{name}")), &Value::Null).await;
            let data = found.unwrap_or_default()["data"].take();
            environment.0.extend(
                data.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), text(value).to_owned())),
            );
        }
        environment
    }

    async fn exit(&self, code: u8) {
        let container = json!({"name": self.container()["name"], "image": self.container()["image"], "imageID": "", "ready": false,
                               "restartCount": 0, "state": {"terminated": {"exitCode": code}}});
        let status = json!({"phase": if code == 0 { "Succeeded" } else { "Failed" }, "containerStatuses": [container]});
        self.insist(Method::PATCH, "/status", &json!({"status": status})).await;
    }

    /// Returns the number of restarts once the container stays up.
    async fn start(&self) -> u32 {
        while let Some(state) = self.obstacle().await {
            self.report(state, 0, false).await;
            sleep(BACK_OFF).await;
        }
        for restarts in 0.. {
            let exit = match self.environment.text("CRASH") {
                "oom" => json!({"exitCode": 137, "reason": "OOMKilled"}),
                "always" => json!({"exitCode": 1, "reason": "Error"}),
                "once" if restarts == 0 => json!({"exitCode": 1, "reason": "Error"}),
                _ => {
                    sleep(self.environment.time("STARTUP")).await;
                    return restarts;
                }
            };
            let mut state = waiting("CrashLoopBackOff", "back-off restarting failed container");
            state["lastState"] = json!({"terminated": exit});
            self.report(state, restarts, false).await;
            sleep(BACK_OFF * 2u32.pow(restarts.min(6))).await;
        }
        0
    }

    async fn obstacle(&self) -> Option<Value> {
        let image = text(&self.container()["image"]);
        if image.contains("missing") {
            return Some(waiting("ImagePullBackOff", &format!("Back-off pulling image {image:?}")));
        }
        for source in items(&self.container()["envFrom"]) {
            let missing = self.missing("configmap", &source["configMapRef"]["name"]).await;
            if let Some(message) = missing.or(self.missing("secret", &source["secretRef"]["name"]).await) {
                return Some(waiting("CreateContainerConfigError", &message));
            }
        }
        for volume in items(&self.pod["spec"]["volumes"]) {
            if let Some(message) = self.missing("configmap", &volume["configMap"]["name"]).await {
                let meta = &self.pod["metadata"];
                let event = json!({"metadata": {"name": meta["uid"]}, "type": "Warning", "reason": "FailedMount",
                    "message": format!("MountVolume.SetUp failed for volume {} : {message}", volume["name"]),
                    "involvedObject": {"kind": "Pod", "namespace": meta["namespace"], "name": meta["name"], "uid": meta["uid"]}});
                drop(self.api.call(Method::POST, &path(self.namespace(), "events"), &event).await);
                return Some(waiting("ContainerCreating", ""));
            }
        }
        None
    }

    async fn missing(&self, kind: &str, name: &Value) -> Option<String> {
        let place = path(self.namespace(), &format!("{kind}s/{}", name.as_str()?));
        self.api.call(Method::GET, &place, &Value::Null).await.err().map(|_| format!("{kind} {name} not found"))
    }

    /// Stands in for a load balancer's controller, which opens a readiness gate once a route has a backend with this pod.
    async fn await_registration(&self) {
        let list = async |plural| {
            self.api.call(Method::GET, &path(self.namespace(), plural), &Value::Null).await.unwrap_or_default()
        };
        while !self.pod["spec"]["readinessGates"].is_null() {
            let (routes, services) = (list("httproutes").await, list("services").await);
            let rules = items(&routes["items"]).iter().flat_map(|route| items(&route["spec"]["rules"]));
            let backends: Vec<&Value> =
                rules.flat_map(|rule| items(&rule["backendRefs"])).map(|it| &it["name"]).collect();
            let has_pod = |service: &Value| {
                let mut selector = service["spec"]["selector"].as_object().into_iter().flatten();
                backends.contains(&&service["metadata"]["name"])
                    && selector.all(|(key, value)| self.pod["metadata"]["labels"][key] == *value)
            };
            if items(&services["items"]).iter().any(has_pod) {
                return;
            }
            sleep(BACK_OFF).await;
        }
    }

    async fn probe(&self, restarts: u32, mut sick: watch::Receiver<Vec<(String, String)>>) {
        self.await_registration().await;
        let (mode, mut reported) = (self.environment.text("READY"), None);
        loop {
            let is_well = !sick.borrow_and_update().contains(&self.identity());
            let ready = is_well && mode != "never" && (mode != "flicker" || reported != Some(true));
            if reported.replace(ready) != Some(ready) {
                self.report(json!({"state": {"running": {"startedAt": self.started}}}), restarts, ready).await;
            }
            tokio::select! {
                Ok(()) = sick.changed() => {}
                () = sleep(if mode == "flicker" { BACK_OFF } else { Duration::MAX }) => {}
            }
        }
    }

    async fn report(&self, mut container: Value, restarts: u32, ready: bool) {
        let is_pending = restarts == 0 && container["lastState"].is_null() && container["state"]["running"].is_null();
        let known = json!({"name": self.container()["name"], "image": self.container()["image"], "imageID": "", "ready": ready, "restartCount": restarts});
        known.as_object().into_iter().flatten().for_each(|(key, value)| container[key] = value.clone());
        let condition = |name: &str, holds: bool| json!({"type": name, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now()});
        let status = json!({
            "phase": if is_pending { "Pending" } else { "Running" }, "startTime": self.started,
            "podIP": self.address, "podIPs": [{"ip": self.address}], "containerStatuses": [container],
            "conditions": [condition("PodScheduled", true), condition("ContainersReady", ready), condition("Ready", ready)],
        });
        self.insist(Method::PATCH, "/status", &json!({"status": status})).await;
    }

    /// Outlasts a restart of the API server.
    async fn insist(&self, method: Method, subresource: &str, body: &Value) {
        let place = path(self.namespace(), &format!("pods/{}{subresource}", text(&self.pod["metadata"]["name"])));
        for _ in 0..120 {
            match self.api.call(method.clone(), &place, body).await {
                Err(kube::Error::Api(status)) if status.code < 500 => return,
                Err(_) => sleep(Duration::from_millis(500)).await,
                Ok(_) => return,
            }
        }
    }
}
