//! The subscriptions in an Argo Rollout's annotations, as alerts.

use std::collections::BTreeMap;

use serde_json::json;

use super::draft::{Draft, slug};
use crate::model::{
    alert::{Format, Severity},
    marks,
};

const PREFIX: &str = "notifications.argoproj.io/";
const MOST_ALERTS: usize = 5;

fn format_of(service: &str) -> Option<Format> {
    match service {
        // Their incoming webhooks take Slack's format.
        "slack" | "mattermost" | "rocketchat" => Some(Format::Slack),
        "teams" | "teams-workflows" => Some(Format::Teams),
        "googlechat" => Some(Format::GoogleChat),
        _ => None,
    }
}

fn severity_of(trigger: &str) -> Option<Severity> {
    match trigger {
        "on-rollout-updated" | "on-rollout-completed" => Some(Severity::Info),
        "on-rollout-paused" => Some(Severity::Warning),
        "on-rollout-aborted" | "on-analysis-run-failed" | "on-analysis-run-error" => Some(Severity::Error),
        _ => None,
    }
}

/// Each recipient gets one alert, of the lowest severity that it has subscribed to.
pub fn convert(draft: &mut Draft<'_>) {
    let mut alerts = BTreeMap::new();
    for (key, field) in draft.fields(draft.source).get("metadata.annotations").entries() {
        let Some(key) = key.strip_prefix(PREFIX) else { continue };
        let (trigger, service) = key.strip_prefix("subscribe.").and_then(|it| it.split_once('.')).unwrap_or_default();
        let recipients = field.text().unwrap_or_default().split(';').map(str::trim).filter(|it| !it.is_empty());
        let recipients: Vec<&str> = recipients.collect();
        let mut skip = |why: &str| draft.note(&field, format!("{} is left out: {why}", field.path));
        match (format_of(service), severity_of(trigger)) {
            (Some(_), None) => skip("alerts are sent when a change is held, waits, is promoted or fails"),
            (Some(format), Some(severity)) if !recipients.is_empty() => {
                for recipient in recipients {
                    let name = slug(&format!("{service}-{recipient}"));
                    if alerts.len() == MOST_ALERTS && !alerts.contains_key(&name) {
                        skip(&format!("a plan has at most {MOST_ALERTS} alerts, so {recipient} gets none"));
                        continue;
                    }
                    let (_, lowest, ..) = alerts.entry(name).or_insert((format, severity, recipient, field.clone()));
                    *lowest = severity.min(*lowest);
                }
            }
            _ => skip("it names no trigger and chat that Rollgate knows; add an alert, if need be of the type Webhook"),
        }
    }
    for (name, (format, severity, recipient, field)) in alerts {
        draft.push("alerts", json!({"name": name, "type": format, "severity": severity, "secretRef": {"name": name}}));
        draft.note(
            &field,
            format!(
                "alert {name} sends nothing until Secret {name} has the URL of an incoming webhook for {recipient} in its \
                 key address, and the label {}=true; the chart's secrets.namespaces and egress.allow must allow it",
                marks::READABLE
            ),
        );
    }
}
