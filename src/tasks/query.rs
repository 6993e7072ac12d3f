//! Asks Prometheus, or any JSON endpoint, for one number.

use std::time::Duration;

use http::{Request, header::CONTENT_TYPE};
use http_body_util::Full;
use jsonpath_rust::JsonPath;
use serde_json::Value;

use super::Context;
use crate::{
    egress::{self, Failure, Reply, Transport, credentials::Credentials, failure, guard},
    engine::{Reading, Task},
    model::{json::Json, template::url_encoded},
};

const DEADLINE: Duration = Duration::from_secs(10);

pub async fn run(context: &Context, namespace: &str, task: &Task) -> Result<Reading, Failure> {
    let check = &task.check;
    let request = match (&check.prometheus, &check.web) {
        (Some(source), _) => Request::get(format!(
            "{}/api/v1/query?query={}",
            source.address.trim_end_matches('/'),
            url_encoded(&source.query)
        ))
        .body(Full::default()),
        (_, Some(source)) => {
            let start = if source.body.is_some() {
                Request::post(&source.url).header(CONTENT_TYPE, "application/json")
            } else {
                Request::get(&source.url)
            };
            let headed = source.headers.iter().fold(start, |request, (name, value)| request.header(name, value));
            headed.body(source.body.clone().unwrap_or_default().into())
        }
        _ => return Err(failure("the check has no source")),
    };
    let reply = tokio::time::timeout(DEADLINE, call(context, namespace, task, request.map_err(failure)?)).await;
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

async fn call(
    context: &Context,
    namespace: &str,
    task: &Task,
    mut request: Request<Full<hyper::body::Bytes>>,
) -> Result<Reply, Failure> {
    let secret = task.check.secret();
    // A cluster plan's credentials must never reach a Service that a tenant controls.
    let services_of = Some(namespace).filter(|_| !task.is_of_cluster_plan || secret.is_none());
    let address = guard::resolve(&context.cluster, &context.allowed, services_of, request.uri()).await?;
    let home = if task.is_of_cluster_plan { &context.own_namespace } else { namespace };
    let credentials = match secret {
        Some(secret) => Credentials::read(&context.cluster, home, &secret.name).await?,
        None => Credentials::default(),
    };
    request.headers_mut().extend(credentials.headers);
    let is_tls = request.uri().scheme_str() == Some("https");
    egress::exchange(
        address,
        if is_tls { Transport::Tls(credentials.authorities.as_deref()) } else { Transport::Http1 },
        request,
    )
    .await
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
