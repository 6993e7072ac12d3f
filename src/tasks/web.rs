//! Asks any JSON endpoint, or a monitoring service whose API is known, for one number.

use http::{HeaderValue, Request, header::CONTENT_TYPE};
use jiff::Timestamp;
use jsonpath_rust::JsonPath;
use serde_json::{Value, json};

use super::{Caller, cloud_watch};
use crate::{
    effects::Reading,
    egress::{Failure, failure},
    model::{
        json::Json,
        source::{Preset, Web},
        span::Span,
        template::url_encoded,
    },
};

const NRQL: &str =
    "query($account: Int!, $nrql: Nrql!) { actor { account(id: $account) { nrql(query: $nrql) { results } } } }";

pub async fn run(caller: Caller<'_>, web: &Web, interval: Span) -> Result<Reading, Failure> {
    let (url, body) = match web.preset {
        Some(preset) => question(preset, web, interval, Timestamp::now()),
        None => (web.url.clone(), web.body.clone()),
    };
    let start =
        if body.is_some() { Request::post(url).header(CONTENT_TYPE, "application/json") } else { Request::get(url) };
    let headed = web.headers.iter().fold(start, |request, (name, value)| request.header(name, value));
    let mut request = headed.body(body.unwrap_or_default()).map_err(failure)?;
    if web.preset == Some(Preset::CloudWatch) {
        for (name, value) in cloud_watch::HEADERS {
            request.headers_mut().insert(name, HeaderValue::from_static(value));
        }
    }
    let complaints: &[&str] = match web.preset {
        None => &[],
        Some(Preset::CloudWatch) => &["/message", "/Message", "/__type", "/Messages", "/MetricDataResults"],
        Some(_) => &["/errors/0", "/errors/0/message", "/error", "/error/message"],
    };
    let document = caller.fetch(web.secret_ref.as_ref(), request, complaints).await?;
    match web.preset {
        Some(preset) => answer(preset, &document),
        None => single(&document.query(web.json_path.as_deref().unwrap_or("$")).map_err(failure)?),
    }
}

/// The URL, and the body of a POST.
fn question(preset: Preset, web: &Web, interval: Span, now: Timestamp) -> (String, Option<String>) {
    let (address, query) = (web.url.trim_end_matches('/'), web.query.as_deref().unwrap_or_default());
    let (encoded, start, seconds) = (url_encoded(query), interval.before(now), interval.duration().as_secs());
    let path = match preset {
        Preset::Datadog => format!("/api/v1/query?query={encoded}&from={}&to={}", start.as_second(), now.as_second()),
        Preset::Graphite => format!("/render?target={encoded}&from=-{seconds}s&format=json"),
        Preset::Dynatrace => {
            let (from, to) = (start.as_millisecond(), now.as_millisecond());
            format!("/api/v2/metrics/query?metricSelector={encoded}&resolution=Inf&from={from}&to={to}")
        }
        Preset::CloudWatch => return (format!("{address}/"), Some(cloud_watch::body(query, interval, now))),
        Preset::NewRelic => {
            let variables = json!({"account": web.account, "nrql": format!("{query} SINCE {seconds} seconds ago")});
            return (format!("{address}/graphql"), Some(json!({"query": NRQL, "variables": variables}).to_string()));
        }
    };
    (format!("{address}{path}"), None)
}

/// The mean of the one series' points. A point with no value is no zero.
fn answer(preset: Preset, document: &Value) -> Result<Reading, Failure> {
    // These report a bad query with status 200.
    let cause = match preset {
        Preset::CloudWatch => cloud_watch::shortfall(document),
        _ => document["error"].as_str().or(document["errors"][0]["message"].as_str()),
    };
    if let Some(cause) = cause {
        return Err(failure(format!("the server answered: {cause}")));
    }
    let (series, points) = match preset {
        Preset::Datadog => (&document["series"], "$.pointlist[*][1]"),
        Preset::NewRelic => (&document["data"]["actor"]["account"]["nrql"]["results"], "$.*"),
        Preset::Dynatrace if document["result"].items().len() > 1 => (&document["result"], ""),
        Preset::Dynatrace => (&document["result"][0]["data"], "$.values[*]"),
        Preset::CloudWatch => (&document["MetricDataResults"], "$.Values[*]"),
        Preset::Graphite => (document, "$.datapoints[*][0]"),
    };
    let series = match series.items() {
        _ if !series.is_array() => return Err(failure(format!("the reply is not one of {preset:?}; check the URL"))),
        [] => return Ok(Reading::Empty),
        [only] => only,
        several => return Ok(Reading::Several(several.len())),
    };
    let mut points = series.query(points).map_err(failure)?;
    if preset == Preset::NewRelic {
        // Each is a column, and percentile() wraps its value in a map.
        let flat = points.iter().flat_map(|it| it.as_object().map_or(vec![*it], |map| map.values().collect()));
        return single(&flat.collect::<Vec<_>>());
    }
    points.retain(|point| !point.is_null());
    let sum = points.iter().map(|point| number(point)).sum::<Result<f64, _>>()?;
    Ok(if points.is_empty() { Reading::Empty } else { Reading::Number(sum / points.len() as f64) })
}

fn number(value: &Value) -> Result<f64, Failure> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok()).ok_or_else(|| failure("the result is not a number"))
}

pub fn single(values: &[&Value]) -> Result<Reading, Failure> {
    match values {
        [] | [Value::Null] => Ok(Reading::Empty),
        [value] => number(value).map(Reading::Number),
        several => Ok(Reading::Several(several.len())),
    }
}

#[cfg(test)]
mod tests {
    use super::{Preset::*, Reading::*, *};

    #[test]
    fn each_preset_tells_no_data_from_zero_and_from_an_error() {
        let nrql = |results| json!({"data": {"actor": {"account": {"nrql": {"results": results}}}}});
        let metric =
            |status, values| json!({"MetricDataResults": [{"StatusCode": status, "Values": values}], "Messages": []});
        for (preset, reply, reading) in [
            (CloudWatch, metric("Complete", json!([1, 2.0])), Some(Number(1.5))),
            (CloudWatch, metric("Complete", json!([])), Some(Empty)),
            (CloudWatch, metric("PartialData", json!([1])), None),
            (CloudWatch, metric("Forbidden", json!([])), None),
            (CloudWatch, json!({"MetricDataResults": [{}, {}]}), Some(Several(2))),
            (CloudWatch, json!({"MetricDataResults": [], "Messages": [{"Value": "too many metrics"}]}), None),
            (CloudWatch, json!({"MetricDataResults": [{"Values": [1]}], "NextToken": "more"}), None),
            (
                Datadog,
                json!({"status": "ok", "series": [{"pointlist": [[1.0, 2.0], [2.0, null], [3.0, 4.0]]}]}),
                Some(Number(3.0)),
            ),
            (Datadog, json!({"status": "ok", "series": [{"pointlist": [[1.0, null]]}]}), Some(Empty)),
            (Datadog, json!({"status": "ok", "series": [{}, {}]}), Some(Several(2))),
            (Datadog, json!({"status": "error", "error": "cannot parse", "series": []}), None),
            (NewRelic, nrql(json!([{"percentile.duration": {"99": 0.5}}])), Some(Number(0.5))),
            (NewRelic, nrql(json!([{"average.duration": null}])), Some(Empty)),
            (NewRelic, nrql(json!([{"count": 1, "average.duration": 2}])), Some(Several(2))),
            (
                NewRelic,
                json!({"data": {"actor": {"account": {"nrql": null}}}, "errors": [{"message": "NRQL Syntax Error"}]}),
                None,
            ),
            (Dynatrace, json!({"result": [{"data": [{"values": [null]}]}]}), Some(Empty)),
            (Dynatrace, json!({"result": [{"data": [{"values": [0]}]}]}), Some(Number(0.0))),
            (Graphite, json!([{"datapoints": [["1", 10], [null, 20]]}]), Some(Number(1.0))),
            (Dynatrace, json!({"result": [{"data": [{"values": [0]}]}, {"data": []}]}), Some(Several(2))),
            (Graphite, json!([]), Some(Empty)),
            (Graphite, json!({"healthy": true}), None),
        ] {
            assert_eq!(answer(preset, &reply).ok(), reading, "{reply}");
        }
    }
}
