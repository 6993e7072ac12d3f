//! Keeps the CA bundle in the webhook configuration.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, Place, Result, version_of},
    model::{json::Json, kind::Kind},
};

pub fn decode(encoded: &Value) -> String {
    String::from_utf8(STANDARD.decode(encoded.text()).unwrap_or_default()).unwrap_or_default()
}

pub struct Injected {
    pub changed: bool,
    /// What the first webhook trusts now, if there is one.
    pub bundle: Option<String>,
}

/// Gives every webhook the bundle that `wanted` makes of its present one.
pub async fn inject(cluster: &Cluster, configuration: &str, wanted: impl Fn(&str) -> String) -> Result<Injected> {
    let place = Place::new(Kind::WebhookConfiguration, "", configuration);
    let Some(found) = cluster.get(place).await? else { return Ok(Injected { changed: false, bundle: None }) };
    let bundle = found["webhooks"].items().first().map(|webhook| wanted(&decode(&webhook["clientConfig"]["caBundle"])));
    let mut operations =
        vec![json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version_of(&found)})];
    for (index, webhook) in found["webhooks"].items().iter().enumerate() {
        let present = decode(&webhook["clientConfig"]["caBundle"]);
        let bundle = wanted(&present);
        if bundle != present {
            let path = format!("/webhooks/{index}/clientConfig/caBundle");
            operations.push(json!({"op": "add", "path": path, "value": STANDARD.encode(bundle)}));
        }
    }
    if operations.len() == 1 {
        return Ok(Injected { changed: false, bundle });
    }
    cluster.json_patch(place, &operations.into()).await?;
    tracing::info!(configuration, "updated the CA bundle");
    Ok(Injected { changed: true, bundle })
}
