//! Asks a blocker's source whether anything fires.

use std::collections::BTreeSet;

use http::Request;

use super::{Caller, prometheus};
use crate::{
    effects::Polled,
    egress::{Failure, failure},
    model::{
        blocker::{Alerts, Series},
        json::{Json, one_line},
        template::url_encoded,
    },
};

const MOST_NAMES: usize = 5;
/// Alertmanager's error is the whole body, as a JSON string.
const COMPLAINTS: [&str; 2] = ["", "/message"];

/// An inhibited alert still fires, so only a silence takes one out.
pub async fn alerts(caller: Caller<'_>, source: &Alerts) -> Result<Polled, Failure> {
    let filters: String = source.matchers.iter().map(|it| format!("&filter={}", url_encoded(it.trim()))).collect();
    let url = format!("{}/api/v2/alerts?silenced=false{filters}", source.address.trim_end_matches('/'));
    let request = Request::get(url).body(String::new()).map_err(failure)?;
    let reply = match caller.fetch(source.secret_ref.as_ref(), request, &COMPLAINTS).await {
        Err(error) => return unless_storm(error),
        Ok(reply) => reply,
    };
    let alerts = reply.as_array().ok_or_else(|| failure("the reply is not one of Alertmanager; check the address"))?;
    let names: BTreeSet<String> = alerts.iter().map(|it| one_line(it["labels"]["alertname"].text(), 50)).collect();
    let more = if names.len() > MOST_NAMES { " and others" } else { "" };
    let listed = names.iter().take(MOST_NAMES).cloned().collect::<Vec<_>>().join(", ");
    Ok(match names.len() {
        0 => Polled::Quiet,
        1 => Polled::Firing(format!("the alert {listed} fires; it must end, or be silenced")),
        _ => Polled::Firing(format!("the alerts {listed}{more} fire; they must end, or be silenced")),
    })
}

pub async fn series(caller: Caller<'_>, source: &Series) -> Result<Polled, Failure> {
    match prometheus::series(caller, source).await {
        Ok(0) => Ok(Polled::Quiet),
        Ok(_) => Ok(Polled::Firing(format!("the query has a result: {}", one_line(&source.query, 200)))),
        Err(error) => unless_storm(error),
    }
}

/// The worst incident has the largest reply, and `onError: Pass` must not let a rollout into it.
fn unless_storm(error: Failure) -> Result<Polled, Failure> {
    if error.is_too_large() {
        Ok(Polled::Firing(format!("too much may be firing, because {error}")))
    } else {
        Err(error)
    }
}
