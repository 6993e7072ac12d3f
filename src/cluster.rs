//! The Kubernetes API, on raw JSON. Every call has a deadline.

pub mod access;
pub(crate) mod changes;
mod error;
mod exclusion;
pub(crate) mod follow;
pub mod lease;
mod logs;
pub mod metrics;
pub mod outage;
mod precedents;
pub(crate) mod snapshot;
pub mod watch;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use http::{Method, header::CONTENT_TYPE};
use kube::{
    Client, Config,
    api::{ListParams, VersionMatch},
    core::Request,
};
use serde_json::Value;

pub use self::error::{Error, Result};
use self::{exclusion::Excluded, metrics::Metrics, outage::Outages};
use crate::{
    effects::Query,
    model::{
        json::{Json, one_line},
        kind::Kind,
        marks,
        names::{self, is_path_segment},
    },
};

/// Longer than the API server waits for a webhook, so that its verdict arrives first.
const CALL_DEADLINE: Duration = Duration::from_secs(15);
const PAGE: u32 = 250;
const MERGE_PATCH: &str = "application/merge-patch+json";

/// Where an object lives.
#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    pub kind: Kind,
    pub namespace: &'a str,
    pub name: &'a str,
}

impl<'a> Place<'a> {
    pub fn new(kind: Kind, namespace: &'a str, name: &'a str) -> Self {
        Self { kind, namespace, name }
    }

    /// The object that the engine calls `name`, which for a route may have another namespace in front.
    pub(crate) fn of_write(kind: Kind, namespace: &'a str, name: &'a str) -> Self {
        let (other, name) = if kind.crosses_namespaces() { names::unqualified(name) } else { (None, name) };
        Self::new(kind, other.unwrap_or(namespace), name)
    }

    fn path(self) -> Result<String> {
        Ok(format!("{}/{}", collection(self.kind, self.namespace)?, segment(self.name)?))
    }
}

fn segment(name: &str) -> Result<&str> {
    if is_path_segment(name) {
        Ok(name)
    } else {
        Err(Error::Refused { code: 400, message: format!("{name:?} is not a valid name") })
    }
}

fn collection(kind: Kind, namespace: &str) -> Result<String> {
    Ok(kind.path(if namespace.is_empty() { "" } else { segment(namespace)? }))
}

#[derive(Clone)]
pub struct Cluster {
    client: Client,
    config: Arc<Config>,
    manager: &'static str,
    pub metrics: Arc<Metrics>,
    pub outages: Arc<Outages>,
    excluded: Excluded,
    /// Kinds of route whose CRD is not installed. Their watches rest until a query finds it.
    absent: tokio::sync::watch::Sender<BTreeSet<Kind>>,
}

impl Cluster {
    pub fn connect(mut config: Config) -> Result<Self> {
        // Callers know which failures are worth another try, and bound their own retries.
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(5));
        Ok(Self {
            client: Client::try_from(config.clone())?,
            config: Arc::new(config),
            manager: marks::MANAGER,
            metrics: Arc::default(),
            outages: Arc::default(),
            excluded: Excluded::default(),
            absent: Default::default(),
        })
    }

    /// With connections of its own, which the current runtime drives.
    pub fn apart(&self) -> Result<Self> {
        Ok(Self { client: Client::try_from(Config::clone(&self.config))?, ..self.clone() })
    }

    /// From now on, no call reads or writes in these namespaces.
    pub(crate) fn exclude(&mut self, namespaces: impl IntoIterator<Item = String>) {
        self.excluded = Excluded(namespaces.into_iter().collect());
    }

    pub(crate) fn excludes(&self, namespace: &str) -> bool {
        self.excluded.0.iter().any(|excluded| excluded == namespace)
    }

    pub fn with_manager(&self, manager: &'static str) -> Self {
        Self { manager, ..self.clone() }
    }

    pub async fn get(&self, place: Place<'_>) -> Result<Option<Value>> {
        match self.call(Method::GET, place.path()?, "application/json", None).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            other => other.map(Some),
        }
    }

    /// The list object, with its `items` and `metadata`. An empty namespace means all of them.
    pub async fn list(&self, kind: Kind, namespace: &str, params: &ListParams) -> Result<Value> {
        let collection = Request::new(collection(kind, namespace)?);
        let fields = self.excluded.narrow(kind, namespace, params.field_selector.as_deref().unwrap_or_default());
        let params = &params.clone().fields(&fields);
        // Nodes are large, and only their labels matter.
        let request = if kind == Kind::Node { collection.list_metadata(params) } else { collection.list(params) };
        self.send(request.map_err(kube::Error::BuildRequest)?).await
    }

    /// Every object, read in pages and reduced one by one, so that a long list is never in memory whole.
    pub async fn gather<T>(
        &self,
        kind: Kind,
        namespace: &str,
        mut params: ListParams,
        mut keep: impl FnMut(&Value) -> Option<T>,
    ) -> Result<Vec<T>> {
        let mut kept = Vec::new();
        params.limit = Some(PAGE);
        loop {
            let page = self.list(kind, namespace, &params).await?;
            kept.extend(page["items"].items().iter().filter_map(&mut keep));
            match page["metadata"]["continue"].text() {
                "" => return Ok(kept),
                token => params.continue_token = Some(token.to_owned()),
            }
        }
    }

    /// A kind of route whose CRD is not installed has no objects.
    pub async fn query(&self, namespace: &str, query: &Query) -> Result<Value> {
        let namespace = query.namespace.as_deref().unwrap_or(namespace);
        if query.kind == Kind::PodLog {
            return self.last_lines(namespace, query).await;
        }
        if let Some(name) = query.only_name().filter(|_| query.kind.is_read_by_name()) {
            let is_valid = is_path_segment(name) && (namespace.is_empty() || is_path_segment(namespace));
            let found = if is_valid { self.get(Place::new(query.kind, namespace, name)).await? } else { None };
            return Ok(serde_json::json!({"items": found.as_slice()}));
        }
        let (labels, fields) = selectors(query);
        let mut params = ListParams::default().labels(&labels).fields(&fields);
        if let Some(version) = &query.at {
            params = params.at(version).matching(VersionMatch::Exact);
        }
        match self.list(query.kind, namespace, &params).await {
            Err(error) if query.at.is_some() && error.code().is_some_and(|code| code < 429 || code == 504) => {
                Ok(Value::Null)
            }
            Err(error) if error.code() == Some(404) && query.kind.is_route() => Ok(Value::Null),
            other => other.inspect(|_| _ = self.absent.send_if_modified(|absent| absent.remove(&query.kind))),
        }
    }

    /// Whether a kind of route was not installed when it was last looked for.
    pub(crate) fn lacks(&self, kind: Kind) -> bool {
        self.absent.borrow().contains(&kind)
    }

    pub async fn create(&self, kind: Kind, namespace: &str, object: &Value) -> Result<Value> {
        self.write(Method::POST, collection(kind, namespace)?, "application/json", object).await
    }

    pub async fn replace(&self, place: Place<'_>, object: &Value) -> Result<Value> {
        self.write(Method::PUT, place.path()?, "application/json", object).await
    }

    pub async fn merge(&self, place: Place<'_>, patch: &Value) -> Result<Value> {
        self.write(Method::PATCH, place.path()?, MERGE_PATCH, patch).await
    }

    /// Sends a merge patch through admission without storing it.
    pub async fn try_merge(&self, place: Place<'_>, patch: &Value) -> Result<Value> {
        self.call(Method::PATCH, format!("{}?dryRun=All", place.path()?), MERGE_PATCH, Some(patch)).await
    }

    pub async fn try_create(&self, kind: Kind, namespace: &str, object: &Value) -> Result<Value> {
        self.call(
            Method::POST,
            format!("{}?dryRun=All", collection(kind, namespace)?),
            "application/json",
            Some(object),
        )
        .await
    }

    pub async fn json_patch(&self, place: Place<'_>, operations: &Value) -> Result<Value> {
        self.write(Method::PATCH, place.path()?, "application/json-patch+json", operations).await
    }

    pub async fn set_status(&self, place: Place<'_>, version: &str, status: &Value) -> Result<Value> {
        let operations = serde_json::json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
            {"op": "add", "path": "/status", "value": status},
        ]);
        self.write(Method::PATCH, format!("{}/status", place.path()?), "application/json-patch+json", &operations).await
    }

    pub async fn delete(&self, place: Place<'_>, uid: &str, version: Option<&str>) -> Result<()> {
        // By default a Job would leave its pods behind.
        let options = serde_json::json!({"preconditions": {"uid": uid, "resourceVersion": version}, "propagationPolicy": "Background"});
        self.call(Method::DELETE, place.path()?, "application/json", Some(&options)).await.map(drop)
    }

    /// Deletes a pod if its disruption budget allows that, and otherwise fails with 429.
    pub(crate) async fn evict(&self, place: Place<'_>, uid: &str) -> Result<()> {
        let eviction = serde_json::json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": place.name},
                                          "deleteOptions": {"preconditions": {"uid": uid}}});
        self.call(Method::POST, format!("{}/eviction", place.path()?), "application/json", Some(&eviction))
            .await
            .map(drop)
    }

    /// `subject` is an object reference. A failure is only logged.
    pub async fn record_event(&self, subject: Value, is_warning: bool, reason: &str, message: &str) {
        let now = jiff::Timestamp::now();
        let event = serde_json::json!({
            // Names sort by time, since timestamps have whole seconds only.
            "metadata": {"name": names::event(subject["name"].text(), now)},
            "involvedObject": subject,
            "type": if is_warning { "Warning" } else { "Normal" },
            "reason": reason,
            "message": one_line(message, 1000),
            "source": {"component": "rollgate"},
            "firstTimestamp": now, "lastTimestamp": now, "count": 1,
        });
        if let Err(error) = self.create(Kind::Event, subject["namespace"].text(), &event).await {
            tracing::debug!(%error, "cannot record an Event");
        }
    }

    async fn write(&self, method: Method, path: String, content_type: &str, body: &Value) -> Result<Value> {
        self.call(method, format!("{path}?fieldManager={}", self.manager), content_type, Some(body)).await
    }

    async fn call(&self, method: Method, uri: String, content_type: &str, body: Option<&Value>) -> Result<Value> {
        let body = body.map(|body| body.to_string().into_bytes()).unwrap_or_default();
        let request = http::Request::builder().method(method).uri(uri).header(CONTENT_TYPE, content_type).body(body);
        self.send(request.map_err(kube::Error::HttpError)?).await
    }

    async fn send(&self, request: http::Request<Vec<u8>>) -> Result<Value> {
        self.excluded.admit(request.uri().path())?;
        let method = request.method().clone();
        let result = match tokio::time::timeout(CALL_DEADLINE, self.client.request(request)).await {
            Ok(result) => result.map_err(Error::from),
            Err(_) => Err(Error::Unreachable(format!("no answer within {CALL_DEADLINE:?}"))),
        };
        self.metrics.count_kubernetes_call(&method, result.as_ref().map(drop).map_err(Error::code));
        result
    }
}

fn selectors(query: &Query) -> (String, String) {
    let fields = query.field.as_ref().map(|(path, value)| format!("{path}={value}"));
    (query.labels.to_string(), fields.unwrap_or_default())
}

/// Tells one version of one object from all others.
pub fn identity(object: &Value) -> String {
    format!("{}/{}", object["metadata"]["uid"].text(), version_of(object))
}

pub fn version_of(object: &Value) -> &str {
    object["metadata"]["resourceVersion"].text()
}
