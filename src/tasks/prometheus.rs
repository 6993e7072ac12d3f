//! Asks Prometheus for one number, for both sides' requests, or for a blocker's series.

use http::Request;
use jiff::Timestamp;
use serde_json::Value;

use super::{Caller, web::single};
use crate::{
    effects::Reading,
    egress::{Failure, failure},
    model::{
        analysis::SecretRef,
        blocker::Series,
        compare::Tally,
        json::{Json, one_line},
        promql::{self, Selectors},
        source::Prometheus,
        span::Span,
        template::url_encoded,
    },
};

/// Prometheus' own, and those of the gateways that Google, Azure and Amazon put before it.
const COMPLAINTS: [&str; 4] = ["/error", "/error/message", "/message", "/warnings"];

/// With no moment, the server takes its own present.
pub async fn query(
    caller: Caller<'_>,
    source: &Prometheus,
    query: &str,
    at: Option<Timestamp>,
) -> Result<Reading, Failure> {
    let document = answer(caller, (&source.address, source.secret_ref.as_ref()), query, at).await?;
    if let Some(warning) = warning(&document).filter(|_| !source.ignore_warnings) {
        return Err(failure(format!(
            "the data may be partial, because the server warns: {}; to accept that, set prometheus.ignoreWarnings",
            one_line(warning, 180)
        )));
    }
    let data = &document["data"];
    match data["resultType"].text() {
        "scalar" => single(&[&data["result"][1]]),
        "vector" => single(&data["result"].items().iter().map(|series| &series["value"][1]).collect::<Vec<_>>()),
        "matrix" | "string" => Err(failure("the query must give one number, and not a range or a string")),
        _ => Err(failure("the reply is not one of Prometheus; check the address")),
    }
}

async fn answer(
    caller: Caller<'_>,
    (address, secret): (&str, Option<&SecretRef>),
    query: &str,
    at: Option<Timestamp>,
) -> Result<Value, Failure> {
    let time = at.map(|at| format!("&time={}", url_encoded(&at.to_string()))).unwrap_or_default();
    let url = format!("{}/api/v1/query?query={}{time}", address.trim_end_matches('/'), url_encoded(query));
    caller.fetch(secret, Request::get(url).body(String::new()).map_err(failure)?, &COMPLAINTS).await
}

/// How many series a blocker's query returns.
pub async fn series(caller: Caller<'_>, source: &Series) -> Result<usize, Failure> {
    let document = answer(caller, (&source.address, source.secret_ref.as_ref()), &source.query, None).await?;
    match (document["data"]["resultType"].text(), document["data"]["result"].items().len(), warning(&document)) {
        ("vector" | "matrix", 0, Some(warning)) => {
            Err(failure(format!("the data may be partial, because the server warns: {}", one_line(warning, 180))))
        }
        ("vector" | "matrix", count, _) => Ok(count),
        ("scalar" | "string", ..) => Err(failure("the query always has a result; compare a series, as in rate > 2")),
        _ => Err(failure("the reply is not one of Prometheus; check the address")),
    }
}

/// Thanos, and Prometheus before it had `infos`, put mere hints among the warnings.
fn warning(document: &Value) -> Option<&str> {
    document["warnings"].items().iter().map(Json::text).find(|text| !text.contains("PromQL info: "))
}

pub async fn count(caller: Caller<'_>, source: &Prometheus, since: Timestamp) -> Result<Reading, Failure> {
    let Some([canary, stable]) = &source.sides else { return Err(failure("the check has no counters")) };
    let now = Timestamp::now();
    let window = Span::between(since, now).max(Span::millis(1));
    let rise =
        async |selectors: &[String]| match query(caller, source, &promql::rise(selectors, window), Some(now)).await? {
            Reading::Number(rise) => Ok::<_, Failure>(Some(rise.round() as u32)),
            _ => Ok(None),
        };
    let (own, own_part, other, other_part) =
        futures::try_join!(rise(&canary.total), rise(&canary.part), rise(&stable.total), rise(&stable.part))?;
    if !canary.is_bad && own.or(other).is_some() && own_part.or(other_part).is_none() {
        return Err(failure(
            "neither side has a series of good requests; check the labels, and that slowerThan is the edge of a bucket",
        ));
    }
    Ok(Reading::Counts { canary: tally(canary, own, own_part), stable: tally(stable, other, other_part) })
}

fn tally(selectors: &Selectors, total: Option<u32>, part: Option<u32>) -> Tally {
    let total = total.unwrap_or(0);
    let part = part.unwrap_or(0).min(total);
    Tally { total, bad: if selectors.is_bad { part } else { total - part } }
}
