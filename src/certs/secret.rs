//! Self-issued certificates, kept in a Secret. Every replica does this, and resourceVersion settles who writes.

use std::{pin::pin, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use futures::StreamExt;
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::{
    Error, Serving,
    issue::{self, BUNDLE, Files, Policy, SERVING},
    trust,
};
use crate::{
    cluster::{Cluster, Place},
    model::{json::Json, kind::Kind, span::Span},
};

const RETRY: Duration = Duration::from_secs(1);
/// Renewal is due by the wall clock, which a long sleep does not follow.
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

pub struct SelfIssued {
    pub cluster: Cluster,
    pub namespace: String,
    pub secret: String,
    pub configuration: String,
    pub policy: Policy,
}

impl SelfIssued {
    pub async fn maintain(&self, serving: &Serving) {
        let watch =
            |kind, name: &str| self.cluster.watch_metadata(kind, &self.namespace, "", &format!("metadata.name={name}"));
        let mut changes = pin!(futures::stream::select(
            watch(Kind::Secret, &self.secret),
            watch(Kind::WebhookConfiguration, &self.configuration)
        ));
        let mut known = Files::new();
        loop {
            let pause = match self.reconcile(&mut known, serving).await {
                Ok(due) => {
                    Span::between(Timestamp::now(), due).duration().clamp(Duration::from_millis(100), LONGEST_SLEEP)
                }
                Err(Error::Cluster(error)) if error.code() == Some(409) => Duration::from_millis(100),
                Err(error) => {
                    tracing::warn!(%error, "cannot maintain the certificate");
                    RETRY
                }
            };
            if let Ok(None) = tokio::time::timeout(pause, changes.next()).await {
                return;
            }
        }
    }

    async fn reconcile(&self, known: &mut Files, serving: &Serving) -> Result<Timestamp, Error> {
        let place = Place::new(Kind::Secret, &self.namespace, &self.secret);
        let found = self.cluster.get(place).await?;
        let data = found.iter().flat_map(|secret| secret["data"].as_object()).flatten();
        let stored: Files = data.map(|(name, encoded)| (name.clone(), trust::decode(encoded))).collect();
        // Putting back what was in use keeps a deleted or blanked Secret from costing any request.
        let base = if issue::pair(&stored, SERVING).is_ok() || known.is_empty() { &stored } else { &*known };
        let (files, due) = issue::renew(base, &self.policy, Timestamp::now())?;
        if files != stored {
            let data: Map<String, Value> =
                files.iter().map(|(name, text)| (name.clone(), STANDARD.encode(text).into())).collect();
            match found {
                Some(mut secret) => {
                    secret.put(&["data"], data);
                    self.cluster.replace(place, &secret).await?
                }
                None => {
                    let secret = json!({"metadata": {"name": self.secret}, "data": data});
                    self.cluster.create(Kind::Secret, &self.namespace, &secret).await?
                }
            };
        }
        *known = files;
        trust::inject(&self.cluster, &self.configuration, |_| issue::file(known, BUNDLE).to_owned()).await?;
        serving.publish(issue::file(known, BUNDLE));
        serving.install(issue::pair(known, SERVING)?, &self.cluster.metrics);
        Ok(due)
    }
}
