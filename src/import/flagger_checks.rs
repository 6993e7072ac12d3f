//! Flagger's metrics and MetricTemplates.

use serde_json::{Value, json};

use super::{
    draft::{Draft, compact},
    field::Field,
    query::{Subject, require_query, substitute},
};
use crate::model::{json::Json, marks, span::Span};

pub fn add(draft: &mut Draft<'_>, metrics: &Field<'_>, provider: &str, subject: &Subject) {
    for metric in metrics.items() {
        let name = metric.key("name").text().unwrap_or_default();
        let reading = Reading { field: &metric, name, subject };
        let source = if ["request-success-rate", "request-duration"].contains(&name) {
            reading.builtin(draft, provider)
        } else if !metric.key("query").is_blank() {
            reading.inline(draft, metric.key("query").text().unwrap_or_default())
        } else {
            reading.templated(draft, &metric.key("templateRef"))
        };
        match source {
            Ok(mut check) => {
                let interval = metric.key("interval").span().unwrap_or(Span::seconds(60));
                json_patch::merge(&mut check, &limits(&metric, name));
                json_patch::merge(&mut check, &json!({"interval": interval.to_string(), "onNoData": "Fail"}));
                draft.add_check(name, check);
                draft.leave_out_rest(&metric.key("threshold"), "thresholdRange overrides it");
                for key in ["query", "templateRef", "templateVariables"] {
                    draft.leave_out_rest(&metric.key(key), "the check's query does not use it");
                }
            }
            Err(cause) => {
                draft.lose_check(&metric, &format!("metric {name}"), &cause);
                // The approval must come before all traffic has moved.
                draft.plan.pointer_mut("/steps/0").into_iter().for_each(|step| step.put(&["gate"], json!({})));
            }
        }
    }
}

fn limits(metric: &Field<'_>, name: &str) -> Value {
    let range = metric.key("thresholdRange");
    if range.is_set() {
        return json!({"min": range.key("min").take(), "max": range.key("max").take()});
    }
    let threshold = Some(metric.key("threshold").take()).filter(|it| !it.is_null()).unwrap_or(0.into());
    json!({if name == "request-success-rate" { "min" } else { "max" }: threshold})
}

/// The `secretRef` of a provider.
pub fn secret(draft: &mut Draft<'_>, provider: &Field<'_>) -> Option<Value> {
    let name = provider.get("secretRef.name").text()?;
    draft.note(provider, format!("Secret {name} must be in the plan's namespace, with the label {}=true, and the chart's secrets.namespaces must allow it", marks::READABLE));
    Some(json!({"name": name}))
}

struct Reading<'a> {
    field: &'a Field<'a>,
    name: &'a str,
    subject: &'a Subject,
}

impl Reading<'_> {
    fn address(&self, draft: &mut Draft<'_>) -> String {
        let (default, server) = (draft.defaults.prometheus.clone(), draft.spec.key("metricsServer").text());
        if server.is_none() {
            draft.note(
                self.field,
                format!("Prometheus is taken to be at {default}; --prometheus gives another address"),
            );
        }
        server.map_or(default, str::to_owned)
    }

    fn builtin(&self, draft: &mut Draft<'_>, provider: &str) -> Result<Value, String> {
        let from = match provider {
            "istio" => "Istio",
            "traefik" => "Traefik",
            "nginx" => "IngressNginx",
            "kubernetes" | "gatewayapi" => "Pod",
            "linkerd" => return self.of_linkerd(draft),
            _ => return Err(format!("Rollgate has no built-in query for {provider}; write one, or use a probe")),
        };
        if from == "IngressNginx" && self.name == "request-duration" {
            draft.note(self.field, "request-duration is now the 99th percentile, and no longer the mean");
        }
        Ok(json!({"prometheus": {"address": self.address(draft), "builtin": self.name, "from": from}}))
    }

    fn of_linkerd(&self, draft: &mut Draft<'_>) -> Result<Value, String> {
        let labels = r#"namespace="{{ namespace }}", deployment="{{ target }}", direction="inbound""#;
        let rate = |metric: &str, more: &str| format!("rate({metric}{{ {labels}{more} }}[{{{{ interval }}}}])");
        let query = if self.name == "request-duration" {
            format!("histogram_quantile(0.99, sum by (le) ({}))", rate("response_latency_ms_bucket", ""))
        } else {
            format!(
                "100 * sum({}) / sum({})",
                rate("response_total", r#", classification="success""#),
                rate("response_total", "")
            )
        };
        self.inline(draft, &query)
    }

    fn inline(&self, draft: &mut Draft<'_>, query: &str) -> Result<Value, String> {
        let query = self.filled(draft, query)?;
        Ok(
            json!({"prometheus": {"address": self.address(draft), "query": self.subject.narrow(draft, self.field, self.name, &query)}}),
        )
    }

    fn filled(&self, draft: &Draft<'_>, query: &str) -> Result<String, String> {
        let (spec, workload) = (&draft.source.object["spec"], self.subject.workload.as_str());
        substitute(&require_query(Some(query))?, |name| {
            let value = match name {
                "namespace" => "{{ namespace }}",
                "interval" => "{{ interval }}",
                "name" => draft.source.name(),
                "target" => workload,
                "service" => &self.subject.service,
                "ingress" | "route" => spec[format!("{name}Ref")]["name"].as_str().unwrap_or(workload),
                _ => self.field.key("templateVariables").key(name.strip_prefix("variables.")?).text()?,
            };
            Some(value.to_owned())
        })
    }

    fn templated(&self, draft: &mut Draft<'_>, reference: &Field<'_>) -> Result<Value, String> {
        let name = reference.key("name").text().ok_or("it has no query and no templateRef")?;
        let template = draft.find("MetricTemplate", name, reference.key("namespace").text());
        let template = template.ok_or(format!("MetricTemplate {name} is not in the input; name its file too"))?;
        let spec = draft.fields(template).key("spec");
        let (query, provider) =
            (self.filled(draft, spec.key("query").text().unwrap_or_default())?, spec.key("provider"));
        let (kind, address) = (provider.key("type").text().unwrap_or_default(), provider.key("address").text());
        let preset = match kind {
            "prometheus" => None,
            "datadog" => Some(("Datadog", "https://api.datadoghq.com")),
            "dynatrace" => Some(("Dynatrace", "")),
            "newrelic" | "graphite" => {
                return Err(format!("Rollgate asks {kind} in another way; write it as a web check with that preset"));
            }
            other => return Err(format!("Rollgate has no provider {other}; use a web or job check")),
        };
        draft.open(template);
        let secret = secret(draft, &provider);
        if provider.key("insecureSkipVerify").is_on() {
            draft.leave_out(&provider.key("insecureSkipVerify"), "put the server's CA in the Secret's key ca.crt");
        }
        let Some((preset, default)) = preset else {
            let query = self.subject.narrow(draft, self.field, self.name, &query);
            return Ok(compact(json!({"prometheus": {"address": address, "query": query, "secretRef": secret}})));
        };
        self.subject.vet(draft, self.field, self.name, &query);
        draft.note(self.field, format!("check {} now takes the mean over its interval", self.name));
        Ok(compact(
            json!({"web": {"preset": preset, "url": address.unwrap_or(default), "query": query, "secretRef": secret}}),
        ))
    }
}
