//! The HTTP API's operations. The router and the OpenAPI document are both made from this one list.

use std::sync::Arc;

use axum::{
    Extension, Json, Router,
    handler::Handler,
    routing::{MethodFilter, MethodRouter, on},
};
use http::Method;
use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Value, json};

use super::{
    authorities,
    callback::{self, Receipt},
    diff::{self, Diff},
    listing::{self, Filter, Page},
    outcomes,
    revisions::{self, RevisionObject, Wish},
    state::Api,
    workloads::{
        decide::{self, WorkloadWish},
        wait::{self, Goal, WorkloadState},
    },
};
use crate::{
    model::{callback::Posted, decision::Action, handle::Handle, json::Json as _, kind::Kind, precedent::Precedents},
    server::base::problem::Envelope,
};

type Describe = fn(&mut SchemaGenerator) -> Schema;

struct Operation {
    id: String,
    method: Method,
    path: String,
    summary: &'static str,
    handler: MethodRouter<Arc<Api>>,
    query: Option<Describe>,
    /// With whether it is required.
    body: Option<(Describe, bool)>,
    reply: Describe,
    media_type: &'static str,
    errors: &'static [u16],
}

fn operation<Reply: JsonSchema, T: 'static>(
    id: &str,
    (method, path): (Method, &str),
    handler: impl Handler<T, Arc<Api>>,
    summary: &'static str,
    errors: &'static [u16],
) -> Operation {
    let handler = on(if method == Method::GET { MethodFilter::GET } else { MethodFilter::POST }, handler);
    Operation {
        id: id.to_owned(),
        method,
        path: path.to_owned(),
        summary,
        handler,
        query: None,
        body: None,
        reply: SchemaGenerator::subschema_for::<Reply>,
        media_type: "application/json",
        errors,
    }
}

fn of_workloads(kind: Kind) -> [Operation; 2] {
    let path = format!("/api/v1/namespaces/{{namespace}}/{}/{{name}}", kind.plural());
    let show = operation::<WorkloadState, _>(
        &format!("get{}", kind.name()),
        (Method::GET, &path),
        wait::show,
        "The workload's state. With any query parameter it waits, and the errors 408 and 409 have the state too. It needs the verb get, on revisions and on the workload.",
        &[400, 401, 403, 404, 408, 409, 429, 503],
    );
    let decide = operation::<RevisionObject, _>(
        &format!("decideOn{}", kind.name()),
        (Method::POST, &format!("{path}/{{action}}")),
        decide::decide,
        "Stores a decision on the workload's revision. An approval and a bypass must name the revision or the release. It needs the same verbs as decide.",
        &[400, 401, 403, 404, 408, 409, 413, 429, 503],
    );
    [
        Operation { query: Some(Goal::json_schema), ..show },
        Operation { body: Some((SchemaGenerator::subschema_for::<WorkloadWish>, false)), ..decide },
    ]
    .map(|operation| Operation { handler: operation.handler.layer(Extension(kind)), ..operation })
}

fn operations() -> impl Iterator<Item = Operation> {
    let list = operation::<Page, _>(
        "listRevisions",
        (Method::GET, "/api/v1/revisions"),
        listing::list,
        "A page of revisions, or with watch a stream of them. It needs the verb list, and then watch too.",
        &[400, 401, 403, 404, 410, 429, 503],
    );
    let show = operation::<RevisionObject, _>(
        "getRevision",
        (Method::GET, "/api/v1/namespaces/{namespace}/revisions/{name}"),
        revisions::show,
        "One revision. It needs the verb get.",
        &[401, 403, 404, 429, 503],
    );
    let decide = operation::<RevisionObject, _>(
        "decide",
        (Method::POST, "/api/v1/namespaces/{namespace}/revisions/{name}/{action}"),
        revisions::decide,
        "Stores a decision. Repeating your own changes nothing. It needs the verb approve, or bypass for that action. For rollback and pause, stop is enough.",
        &[400, 401, 403, 404, 408, 409, 413, 429, 503],
    );
    let report = operation::<Receipt, _>(
        "reportVerdict",
        (Method::POST, "/api/v1/callbacks/{token}"),
        callback::receive,
        "Stores the verdict of an async hook. The token in the path is the right to do so.",
        &[400, 404, 408, 409, 413, 429, 503],
    );
    let diff = operation::<Diff, _>(
        "getDiff",
        (Method::GET, "/api/v1/namespaces/{namespace}/revisions/{name}/diff"),
        diff::show,
        "What a revision changes. It needs the verb get.",
        &[401, 403, 404, 429, 503],
    );
    let authorities = operation::<String, _>(
        "getAuthorities",
        (Method::GET, "/ca.crt"),
        authorities::show,
        "The certificate authorities to trust for this API, as PEM.",
        &[503],
    );
    let outcomes = operation::<Precedents, _>(
        "listOutcomes",
        (Method::GET, "/api/v1/namespaces/{namespace}/outcomes"),
        outcomes::list,
        "What has become of each revision of a namespace, for a gate's after in another cluster. It needs the verb list.",
        &[401, 403, 404, 429, 503],
    );
    [
        diff,
        outcomes,
        Operation { media_type: authorities::PEM, ..authorities },
        Operation { query: Some(Filter::json_schema), ..list },
        show,
        Operation { body: Some((SchemaGenerator::subschema_for::<Wish>, false)), ..decide },
        Operation { body: Some((SchemaGenerator::subschema_for::<Posted>, true)), ..report },
        operation::<Value, _>(
            "getOpenApi",
            (Method::GET, "/api/v1/openapi.json"),
            async || Json(document()),
            "This document.",
            &[],
        ),
    ]
    .into_iter()
    .chain(Handle::ALL_KINDS.into_iter().flat_map(of_workloads))
}

pub(super) fn routes() -> Router<Arc<Api>> {
    operations().fold(Router::new(), |router, operation| router.route(&operation.path, operation.handler))
}

pub fn document() -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut schemas = settings.into_generator();
    let info = json!({"title": "Rollgate", "version": env!("CARGO_PKG_VERSION"), "license": {"name": "Apache-2.0", "identifier": "Apache-2.0"}});
    let mut document = json!({"openapi": "3.1.0", "info": info});
    for operation in operations() {
        let method = operation.method.as_str().to_lowercase();
        document.put(&["paths", &operation.path, &method], describe(&operation, &mut schemas));
    }
    let token = json!({"type": "http", "scheme": "bearer", "description": "A token that the Kubernetes API accepts."});
    document.put(
        &["components"],
        json!({"schemas": schemas.take_definitions(true), "securitySchemes": {"kubernetes": token}}),
    );
    document
}

fn describe(operation: &Operation, schemas: &mut SchemaGenerator) -> Value {
    let content = |schema: Schema| json!({"application/json": {"schema": schema}});
    let mut parameters = Vec::new();
    for name in operation.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')) {
        let schema =
            if name == "action" { schemas.subschema_for::<Action>() } else { schemas.subschema_for::<String>() };
        parameters.push(json!({"name": name, "in": "path", "required": true, "schema": schema}));
    }
    let query = operation.query.map(|describe| describe(schemas).to_value()).unwrap_or_default();
    let fields = query["properties"].as_object().into_iter().flatten();
    parameters.extend(fields.map(
        |(name, schema)| json!({"name": name, "in": "query", "description": schema["description"], "schema": schema}),
    ));
    let security = if operation.errors.contains(&401) { json!([{"kubernetes": []}]) } else { json!([]) };
    let mut described = json!({"operationId": operation.id, "summary": operation.summary, "parameters": parameters, "security": security});
    let reply = json!({operation.media_type: {"schema": (operation.reply)(schemas)}});
    described.put(&["responses", "200"], json!({"description": "OK", "content": reply}));
    if query["properties"].get("watch").is_some() {
        described.put(&["responses", "200", "content", "text/event-stream", "schema", "type"], "string");
    }
    for code in operation.errors {
        let description = http::StatusCode::from_u16(*code).ok().and_then(|status| status.canonical_reason());
        described.put(
            &["responses", &code.to_string()],
            json!({"description": description, "content": content(schemas.subschema_for::<Envelope>())}),
        );
    }
    if let Some((describe, required)) = operation.body {
        described.put(&["requestBody"], json!({"required": required, "content": content(describe(schemas))}));
    }
    described
}
