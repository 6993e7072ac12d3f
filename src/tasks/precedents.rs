//! Finds out what has become of the revisions in a place that a gate's `after` names.

use http::Request;
use serde::Deserialize;

use super::Caller;
use crate::{
    cluster::{self, Cluster, Place},
    effects::Polled,
    egress::{Failure, failure},
    model::{
        analysis::SecretRef,
        kind::Kind,
        marks::{PRECEDES, listed_in},
        precedent::{Precedent, Precedents},
        template::url_encoded,
    },
};

/// Also returns the namespaces that may be told. Without any, nothing is read.
pub(super) async fn at_home(cluster: &Cluster, namespace: &str) -> cluster::Result<(Vec<Precedent>, Vec<String>)> {
    let object = cluster.get(Place::new(Kind::Namespace, "", namespace)).await?.unwrap_or_default();
    let audience: Vec<String> = listed_in(&object, PRECEDES).map(str::to_owned).collect();
    Ok((if audience.is_empty() { Vec::new() } else { cluster.precedents(namespace).await? }, audience))
}

/// It does not tell whether the namespace exists.
pub fn lack_of_consent(namespace: &str, asker: &str) -> String {
    format!("no Namespace {namespace} lists {asker} in its annotation {PRECEDES}; have its owner add that")
}

pub(super) async fn abroad(
    caller: Caller<'_>,
    namespace: &str,
    (url, secret): &(String, SecretRef),
) -> Result<Polled, Failure> {
    let url = format!("{}/api/v1/namespaces/{}/outcomes", url.trim_end_matches('/'), url_encoded(namespace));
    let request = Request::get(url).body(String::new()).map_err(failure)?;
    let reply = caller.fetch(Some(secret), request, &["/error/message"]).await?;
    let found = Precedents::deserialize(&reply);
    found
        .map(|it| Polled::Precedents(it.items))
        .map_err(|_| failure("the reply is not one of Rollgate's HTTP API; check the url"))
}
