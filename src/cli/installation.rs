//! The checks of `rollgate doctor` on the installation itself.

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use kube::api::ListParams;
use serde_json::{Value, json};

use super::{
    Session,
    findings::{Findings, Judgement},
    output::time,
    protection::Scopes,
};
use crate::{
    cluster::{Cluster, Place, Result},
    egress::guard::Allowed,
    model::{
        config_scope::ConfigScope, custom_router::CustomRouter, decision::User, handle::Handle, json::Json, kind::Kind,
        span::Span,
    },
};

const NAME_LABEL: &str = "app.kubernetes.io/name=rollgate";
/// Four times what another replica waits before it takes over, which leaves room for the caller's clock.
const STALE_LEASE: Span = Span::seconds(60);

struct Installation<'a> {
    cluster: &'a Cluster,
    configuration: Value,
    name: String,
    namespace: String,
}

/// What the installer has chosen, as far as the caller may read it.
#[derive(Default)]
pub struct Choices {
    pub routers: Vec<CustomRouter>,
    pub scopes: Option<Scopes>,
    pub server: Option<Server>,
    /// The MutatingWebhookConfiguration.
    configuration: Value,
}

/// What the server's calls depend on.
pub struct Server {
    pub namespace: String,
    pub account: User,
    pub allowed: Vec<Allowed>,
    /// Where checks may judge logs. `*` is everywhere.
    pub log_namespaces: Vec<String>,
}

impl Choices {
    pub fn covers(&self, namespace: &str) -> bool {
        covers(&self.configuration, namespace)
    }
}

pub const OUT_OF_SCOPE: &str =
    "it is Rollgate's own namespace, is in the chart's excludedNamespaces, or is missing from its watchNamespaces";

fn covers(configuration: &Value, namespace: &str) -> bool {
    let terms = configuration["webhooks"][0]["namespaceSelector"]["matchExpressions"].items().iter();
    terms
        .filter(|term| term["key"] == "kubernetes.io/metadata.name")
        .all(|term| term["values"].items().iter().any(|name| name == namespace) == (term["operator"] == "In"))
}

pub async fn check(session: &Session, findings: &mut Findings) -> Choices {
    let cluster = &session.cluster;
    let served = cluster.list(Kind::Revision, &session.namespace, &ListParams::default().limit(1)).await;
    findings.add("resources", served.map(|_| Ok("the CRDs are installed".into())));
    let (found, scope) = match find(session).await {
        Ok(Some(found)) => found,
        other => {
            findings.add("webhook", other.map(|_| Err("no installation is registered; run helm install".into())));
            return Choices::default();
        }
    };
    findings.add(
        "scope",
        Ok(Ok(format!(
            "installation {} in {}: {}",
            found.name,
            found.namespace,
            scope.as_ref().unwrap_or_else(|cause| cause)
        ))),
    );
    let server =
        cluster.get(Place::new(Kind::Deployment, &found.namespace, &found.name)).await.map(Option::unwrap_or_default);
    let arguments =
        server.as_ref().map_or(&[][..], |it| it["spec"]["template"]["spec"]["containers"][0]["args"].items());
    let flag = |name: &'static str| arguments.iter().filter_map(move |it| it.text().strip_prefix(name));
    let gated = if scope.is_ok() {
        session.namespace.as_str()
    } else {
        flag("--watch-namespaces=").next().and_then(|it| it.split(',').next()).unwrap_or("default")
    };
    findings.add("webhook", found.answers(gated).await);
    findings.add("certificate", found.certificate(flag("--cert-secret=").next()).await);
    findings.add("leader", found.leader().await);
    findings.add("server's rights", found.rights(gated).await);
    let scope = |name| ConfigScope(flag(name).flat_map(|list| list.split(',')).map(str::to_owned).collect());
    let scopes =
        Scopes { config_maps: scope("--config-map-namespaces="), secrets: scope("--secret-snapshot-namespaces=") };
    Choices {
        routers: flag("--router=").filter_map(|text| text.parse().ok()).collect(),
        scopes: (!arguments.is_empty()).then_some(scopes),
        server: (!arguments.is_empty()).then(|| Server {
            namespace: found.namespace.clone(),
            account: found.account(),
            allowed: flag("--egress-allow=").flat_map(|it| it.split(',')).filter_map(|it| it.parse().ok()).collect(),
            log_namespaces: scope("--log-namespaces=").0,
        }),
        configuration: found.configuration,
    }
}

/// The installation that gates the session's namespace, or else any, with whether it does.
async fn find(session: &Session) -> Result<Option<(Installation<'_>, Judgement)>> {
    let list = session.cluster.list(Kind::WebhookConfiguration, "", &ListParams::default().labels(NAME_LABEL)).await?;
    let covers = |configuration: &Value| covers(configuration, &session.namespace);
    Ok(list["items"].items().iter().max_by_key(|it| covers(it)).map(|configuration| {
        let namespace = configuration["webhooks"][0]["clientConfig"]["service"]["namespace"].text().to_owned();
        let name = configuration["metadata"]["name"].text().to_owned();
        let scope = if covers(configuration) {
            Ok(format!("it gates namespace {}", session.namespace))
        } else {
            Err(format!("it does not gate namespace {}: {OUT_OF_SCOPE}", session.namespace))
        };
        (Installation { cluster: &session.cluster, configuration: configuration.clone(), name, namespace }, scope)
    }))
}

/// When the last of the certificates in base64 PEM expires.
fn expiry(encoded: &Value) -> Option<Timestamp> {
    let bytes = STANDARD.decode(encoded.text()).ok()?;
    let ends = x509_parser::pem::Pem::iter_from_buffer(&bytes)
        .map_while(|pem| Some(pem.ok()?.parse_x509().ok()?.validity().not_after.timestamp()));
    Timestamp::from_second(ends.max()?).ok()
}

impl Installation<'_> {
    fn look(&self) -> String {
        format!("see: kubectl -n {} logs deploy/{}", self.namespace, self.name)
    }

    /// Only the webhook refuses a plan with an empty step.
    async fn answers(&self, namespace: &str) -> Result<Judgement> {
        let plan = json!({"apiVersion": Kind::Plan.api_version(), "kind": Kind::Plan.name(), "metadata": {"generateName": "doctor-"}, "spec": {"steps": [{}]}});
        match self.cluster.try_create(Kind::Plan, namespace, &plan).await {
            Err(error) if error.to_string().contains("denied the request") => {
                Ok(Ok("the API server reaches it".into()))
            }
            Err(error) => Err(error),
            Ok(_) => Ok(Err(format!(
                "the API server gets no answer; check that the pods run, and that it can reach their webhook's port; {}",
                self.look()
            ))),
        }
    }

    async fn certificate(&self, secret: Option<&str>) -> Result<Judgement> {
        let bundles = self.configuration["webhooks"].items().iter().map(|it| expiry(&it["clientConfig"]["caBundle"]));
        let Some(mut end) = bundles.min().flatten() else {
            return Ok(Err(format!("a webhook has no CA bundle, which a running server writes; {}", self.look())));
        };
        if let Some(name) = secret {
            let stored = self.cluster.get(Place::new(Kind::Secret, &self.namespace, name)).await?.unwrap_or_default();
            let Some(own) = expiry(&stored["data"]["tls.crt"]) else {
                return Ok(Err(format!("Secret {name} has no certificate; {}", self.look())));
            };
            end = end.min(own);
        }
        let what = if secret.is_some() { "it" } else { "the CA of your own certificate" };
        Ok(if end > Timestamp::now() {
            Ok(format!("{what} is valid until {}", time(end)))
        } else {
            Err(format!("{what} expired at {}; renew it, or {}", time(end), self.look()))
        })
    }

    async fn leader(&self) -> Result<Judgement> {
        let lease = self.cluster.get(Place::new(Kind::Lease, &self.namespace, &self.name)).await?.unwrap_or_default();
        let (holder, renewed) =
            (lease["spec"]["holderIdentity"].text(), lease["spec"]["renewTime"].text().parse().unwrap_or_default());
        let is_held = !holder.is_empty() && STALE_LEASE.after(renewed) > Timestamp::now();
        let pod = holder.split('_').next().unwrap_or_default();
        Ok(if is_held {
            Ok(format!("{pod} is the leader"))
        } else {
            Err(format!("no replica holds the Lease, so no rollout moves; {}", self.look()))
        })
    }

    fn account(&self) -> User {
        let groups = [
            "system:authenticated".into(),
            "system:serviceaccounts".into(),
            format!("system:serviceaccounts:{}", self.namespace),
        ]
        .into();
        User { username: format!("system:serviceaccount:{}:{}", self.namespace, self.name), groups, ..User::default() }
    }

    async fn rights(&self, namespace: &str) -> Result<Judgement> {
        let user = self.account();
        let patched = Handle::ALL_KINDS
            .into_iter()
            .chain([Kind::ReplicaSet, Kind::Service, Kind::Revision])
            .chain(Kind::splittable());
        let others = [
            ("create", Kind::ReplicaSet),
            ("create", Kind::Revision),
            ("list", Kind::Pod),
            ("create", Kind::KeptLog),
            ("list", Kind::EndpointSlice),
            ("get", Kind::Plan),
            ("get", Kind::ClusterPlan),
            ("get", Kind::Namespace),
            ("watch", Kind::Freeze),
            ("watch", Kind::ClusterFreeze),
        ];
        let mut missing = Vec::new();
        for (verb, kind) in patched.map(|kind| ("patch", kind)).chain(others) {
            if !self.cluster.may_on(&user, verb, kind, if kind.is_namespaced() { namespace } else { "" }, None).await? {
                missing.push(format!("{verb} {}", kind.plural()));
            }
        }
        let remedy = "run helm upgrade to put its roles back";
        Ok(if missing.is_empty() {
            Ok(format!("it can act in {namespace}"))
        } else {
            Err(format!("in {namespace} it may not {}; {remedy}", missing.join(", ")))
        })
    }
}
