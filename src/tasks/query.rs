//! Asks Prometheus, or any JSON endpoint, for one number.

use std::time::Duration;

use http::{Request, header::CONTENT_TYPE};
use jsonpath_rust::JsonPath;
use serde_json::Value;

use super::Context;
use crate::{
    egress::{Failure, failure},
    engine::{Reading, Task},
    model::{analysis::Check, json::Json, template::url_encoded},
};

const DEADLINE: Duration = Duration::from_secs(10);

pub async fn run(context: &Context, namespace: &str, task: &Task, check: &Check) -> Result<Reading, Failure> {
    let request = match (&check.prometheus, &check.web) {
        (Some(source), _) => Request::get(format!(
            "{}/api/v1/query?query={}",
            source.address.trim_end_matches('/'),
            url_encoded(&source.query)
        ))
        .body(String::new()),
        (_, Some(source)) => {
            let start = if source.body.is_some() {
                Request::post(&source.url).header(CONTENT_TYPE, "application/json")
            } else {
                Request::get(&source.url)
            };
            let headed = source.headers.iter().fold(start, |request, (name, value)| request.header(name, value));
            headed.body(source.body.clone().unwrap_or_default())
        }
        _ => return Err(failure("the check has no source")),
    };
    let reply =
        tokio::time::timeout(DEADLINE, context.call(namespace, task, check.secret(), request.map_err(failure)?)).await;
    let reply = reply.map_err(|_| failure(format!("no answer within {DEADLINE:?}")))??;
    let document: Result<Value, _> = serde_json::from_slice(&reply.body);
    if !reply.status.is_success() {
        let detail = document
            .ok()
            .filter(|_| check.prometheus.is_some())
            .and_then(|it| Some(format!(": {}", it["error"].as_str()?)));
        return Err(failure(format!("the server answered {}{}", reply.status, detail.unwrap_or_default())));
    }
    let document = document.map_err(|_| failure("the reply is not JSON"))?;
    match &check.web {
        Some(source) => single(&document.query(&source.json_path).map_err(failure)?),
        None => prometheus_result(&document["data"]),
    }
}

fn prometheus_result(data: &Value) -> Result<Reading, Failure> {
    match data["resultType"].text() {
        "scalar" => single(&[&data["result"][1]]),
        "vector" => single(&data["result"].items().iter().map(|series| &series["value"][1]).collect::<Vec<_>>()),
        "matrix" | "string" => Err(failure("the query must give one number, and not a range or a string")),
        _ => Err(failure("the reply is not one of Prometheus; check the address")),
    }
}

fn single(values: &[&Value]) -> Result<Reading, Failure> {
    match values {
        [] | [Value::Null] => Ok(Reading::Empty),
        [value] => value
            .as_f64()
            .or_else(|| value.as_str()?.parse().ok())
            .map(Reading::Number)
            .ok_or_else(|| failure("the result is not a number")),
        several => Ok(Reading::Several(several.len())),
    }
}
