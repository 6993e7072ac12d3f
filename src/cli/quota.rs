//! Whether a namespace's ResourceQuotas leave room for a canary.

use serde_json::Value;

use super::Session;
use crate::{
    cluster::Result,
    effects::Query,
    engine::diagnosis::Outlook,
    model::{json::Json, kind::Kind},
    workloads::workload::Workload,
};

/// Amounts are in thousandths, so that their sums are exact.
const WHOLE: f64 = 1000.0;

/// The first limit that the canary would exceed. Quotas with scopes are left out.
pub async fn shortfall(session: &Session, workload: &Workload, outlook: &Outlook) -> Result<Option<String>> {
    let (pods, services) = (f64::from(outlook.extra_pods), f64::from(u8::from(outlook.canary_service.is_some())));
    if pods + services == 0.0 {
        return Ok(None);
    }
    let list = async |query| session.cluster.query(&session.namespace, &query).await;
    let quotas = list(Query::all(Kind::custom("v1", "ResourceQuota", "resourcequotas"))).await?;
    let is_plain = |quota: &&Value| quota["spec"]["scopes"].is_null() && quota["spec"]["scopeSelector"].is_null();
    let quotas: Vec<&Value> = quotas["items"].items().iter().filter(is_plain).collect();
    if quotas.is_empty() {
        return Ok(None);
    }
    // A real pod also has the sidecars and the default requests that others add.
    let running = list(Query::labelled(Kind::Pod, workload.selector.clone())).await?;
    let pod = running["items"].items().first().unwrap_or(&workload.template);
    let needed = |resource: &str| match resource.trim_start_matches("count/") {
        "pods" => pods * WHOLE,
        "services" => services * WHOLE,
        _ => pods * demand(pod, resource),
    };
    Ok(quotas.into_iter().find_map(|quota| {
        let (resource, hard) = quota["status"]["hard"].as_object()?.iter().find(|(resource, hard)| {
            needed(resource) > 0.0 && amount(&quota["status"]["used"][resource]) + needed(resource) > amount(hard)
        })?;
        let (name, used) = (quota["metadata"]["name"].text(), quota["status"]["used"][resource].text());
        let remedy = if resource.ends_with("services") { "" } else { ", or set capacity: Replace in the plan" };
        Some(format!(
            "ResourceQuota {name} has too little {resource} left for a canary of {pods} pod(s), with {used} of {} in use; raise it{remedy}",
            hard.text()
        ))
    }))
}

/// What one pod takes of a quota's resource, such as `requests.cpu`.
fn demand(pod: &Value, resource: &str) -> f64 {
    let (side, name) = match resource.strip_prefix("limits.") {
        Some(name) => ("limits", name),
        None => ("requests", resource.trim_start_matches("requests.")),
    };
    let sidecars = pod["spec"]["initContainers"].items().iter().filter(|it| it["restartPolicy"] == "Always");
    pod["spec"]["containers"].items().iter().chain(sidecars).map(|it| amount(&it["resources"][side][name])).sum()
}

/// A quantity as the API server writes it.
fn amount(quantity: &Value) -> f64 {
    let text = quantity.text();
    let (number, suffix) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let power =
        |base: f64| "kMGTPE".find(suffix.replace('K', "k").trim_end_matches('i')).map(|it| base.powi(it as i32 + 1));
    let scale = match suffix {
        "" => Some(1.0),
        "m" => Some(0.001),
        _ => power(if suffix.ends_with('i') { 1024.0 } else { 1000.0 }),
    };
    number.parse::<f64>().ok().zip(scale).map_or(0.0, |(number, scale)| (number * scale * WHOLE).round())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_read_in_thousandths() {
        for (text, expected) in [("100m", 100.0), ("2", 2e3), ("1Ki", 1024e3), ("3M", 3e9), ("1e3", 1e6), ("", 0.0)] {
            assert_eq!(amount(&text.into()), expected, "{text}");
        }
    }
}
