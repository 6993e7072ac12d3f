//! Argo's AnalysisTemplates, as checks.

use std::{cell::RefCell, collections::BTreeMap};

use serde_json::{Value, json};

use super::{
    condition::{Bound, Bounds, bounds},
    draft::{Draft, compact, slug},
    field::{Field, number, span},
    query::{Subject, require_query, substitute},
};
use crate::model::{json::Json, marks, names, span::Span};

/// Templates can include each other, also in a circle.
const MOST_TEMPLATES: usize = 50;
/// A count often equals a whole limit up to this, as in `errors < 1`, so there the limit itself must not pass.
const LARGEST_COUNT: f64 = 10.0;

#[derive(Default)]
pub struct Analysis {
    pub checks: Vec<String>,
    /// Some of it did not carry over.
    pub is_lost: bool,
}

/// One run of some templates.
pub struct Run<'a> {
    pub templates: Vec<Field<'a>>,
    pub arguments: Field<'a>,
    /// What has the run's `dryRun` and the like.
    pub settings: Field<'a>,
    /// The variables of an experiment, with their values.
    pub hashes: Vec<(String, &'static str)>,
}

impl<'a> Run<'a> {
    pub fn of(block: &Field<'a>) -> Self {
        Self {
            templates: block.key("templates").items(),
            arguments: block.key("args"),
            settings: block.clone(),
            hashes: Vec::new(),
        }
    }
}

/// By `args.NAME`, each value with the field that gives it.
struct Arguments<'a>(BTreeMap<String, (String, Field<'a>)>);

impl Analysis {
    pub fn of<'a>(draft: &mut Draft<'a>, run: &Run<'a>, subject: &Subject) -> Self {
        let mut analysis = Self::default();
        analysis.add(draft, run, subject);
        analysis
    }

    pub fn add<'a>(&mut self, draft: &mut Draft<'a>, run: &Run<'a>, subject: &Subject) {
        let specs = self.templates(draft, run);
        let declared: Vec<Field<'a>> =
            specs.iter().flat_map(|spec| spec.key("args").items()).chain(run.arguments.items()).collect();
        let arguments = Arguments::of(draft, &declared, &run.hashes);
        let settings = || specs.iter().chain([&run.settings]);
        let dry_runs: Vec<Field<'a>> = settings().flat_map(|it| it.key("dryRun").items()).collect();
        for metric in specs.iter().flat_map(|spec| spec.key("metrics").items()) {
            let name = metric.key("name").text().unwrap_or_default();
            let patterns = dry_runs.iter().map(|it| it.key("metricName"));
            let is_dry = patterns.filter(|pattern| pattern.is(name) || pattern.is(".*")).count() > 0;
            let reading =
                Reading { metric: &metric, name, arguments: &arguments, subject, is_dry, texts: RefCell::default() };
            match arguments.fill(metric.value).and_then(|_| reading.check(draft)) {
                Ok(check) => {
                    arguments.settle_those_in(&reading.texts.borrow(), &declared);
                    self.checks.push(draft.add_check(name, check));
                }
                Err(cause) if is_dry => {
                    metric.settle();
                    draft.note(&metric, format!("metric {name} is left out, and was only a dry run: {cause}"));
                }
                Err(cause) => {
                    draft.lose_check(&metric, &format!("metric {name}"), &cause);
                    self.is_lost = true;
                }
            }
        }
        for argument in &declared {
            draft.leave_out_rest(argument, "no check uses it, or the Rollout gives another value");
        }
        dry_runs
            .iter()
            .for_each(|it| draft.leave_out_rest(it, "it names no metric in full; set mode: Report on those it means"));
        for block in settings() {
            draft.leave_out_each(
                block,
                &["measurementRetention", "analysisRunMetadata"],
                "results are kept in the revision",
            );
        }
    }

    /// The specs of the run's templates, and of those that they include.
    fn templates<'a>(&mut self, draft: &mut Draft<'a>, run: &Run<'a>) -> Vec<Field<'a>> {
        let (mut wanted, mut specs, mut index) = (run.templates.clone(), Vec::<Field<'a>>::new(), 0);
        while let Some(reference) = wanted.get(index).cloned() {
            index += 1;
            let kind =
                if reference.key("clusterScope").is_on() { "ClusterAnalysisTemplate" } else { "AnalysisTemplate" };
            let name = reference.key("templateName").text().unwrap_or_default();
            match draft.find(kind, name, None).filter(|_| specs.len() < MOST_TEMPLATES) {
                Some(template) if specs.iter().any(|known| std::ptr::eq(known.document, template)) => {}
                Some(template) => {
                    let spec = draft.open(template).key("spec");
                    wanted.extend(spec.key("templates").items());
                    specs.push(spec);
                }
                None => {
                    let why = "it is not in the input; name its file too";
                    draft.lose_check(&reference.key("templateName"), &format!("{kind} {name}"), why);
                    self.is_lost = true;
                }
            }
        }
        specs
    }
}

impl<'a> Arguments<'a> {
    /// A later one overrides an earlier one.
    fn of(draft: &Draft<'_>, declared: &[Field<'a>], hashes: &[(String, &str)]) -> Self {
        let mut values = BTreeMap::new();
        for argument in declared {
            let name = format!("args.{}", argument.value["name"].text());
            match value_of(draft, argument, hashes) {
                Some(found) => drop(values.insert(name, found)),
                None if argument.key("valueFrom").is_set() => drop(values.remove(&name)),
                None => {}
            }
        }
        Self(values)
    }

    fn fill(&self, value: &Value) -> Result<Value, String> {
        match value {
            Value::String(text) => substitute(text, |name| Some(self.0.get(name)?.0.clone())).map(Value::from),
            Value::Array(items) => items.iter().map(|item| self.fill(item)).collect(),
            Value::Object(fields) => fields.iter().map(|(key, value)| Ok((key.clone(), self.fill(value)?))).collect(),
            other => Ok(other.clone()),
        }
    }

    fn settle_those_in(&self, texts: &str, declared: &[Field<'_>]) {
        let text = texts.replace(' ', "");
        for (name, (_, source)) in self.0.iter().filter(|(name, _)| text.contains(&format!("{{{{{name}}}}}"))) {
            source.settle();
            declared.iter().for_each(|argument| _ = argument.key("name").is(name.trim_start_matches("args.")));
        }
    }
}

fn value_of<'a>(draft: &Draft<'_>, argument: &Field<'a>, hashes: &[(String, &str)]) -> Option<(String, Field<'a>)> {
    let metadata = &draft.source.object["metadata"];
    let keyed = |map: &str, path: &str| {
        metadata[map][path.strip_prefix(&format!("metadata.{map}['"))?.strip_suffix("']")?].as_str()
    };
    let (hash, path) = (argument.get("valueFrom.podTemplateHashValue"), argument.get("valueFrom.fieldRef.fieldPath"));
    let (found, source) = match (hash.value.as_str(), path.value.as_str()) {
        (Some("Latest"), _) => ("{{ canary.hash }}", hash),
        (Some("Stable"), _) => ("{{ stable.hash }}", hash),
        (_, Some("metadata.namespace")) => ("{{ namespace }}", path),
        (_, Some("metadata.name")) => (draft.source.name(), path),
        (_, Some(text)) => (keyed("labels", text).or(keyed("annotations", text))?, path),
        _ => {
            let source = Some(argument.key("value")).filter(Field::is_set)?;
            let text = source.value.as_str().map_or_else(|| source.value.to_string(), str::to_owned);
            let hash_of =
                |name: &str| hashes.iter().find(|(known, _)| known == name).map(|(_, hash)| (*hash).to_owned());
            return Some((substitute(&text, hash_of).ok()?, source));
        }
    };
    Some((found.to_owned(), source))
}

/// Gives the plan the strictest of the metrics' limits, and says which metrics had another.
pub fn set_failure_threshold(draft: &mut Draft<'_>) {
    let limits = std::mem::take(&mut draft.failure_limits);
    let Some(first) = limits.first().map(|(_, limit)| limit.unwrap_or(0)) else { return };
    let strictest = limits.iter().filter_map(|(_, limit)| *limit).min().unwrap_or(first);
    let threshold = strictest.saturating_add(1);
    draft.set("analysis.failureThreshold", threshold);
    for (field, _) in limits.iter().filter(|(_, limit)| *limit != Some(strictest)) {
        let why = format!(
            "a plan has one limit for all checks, so it takes the strictest, and failure number {threshold} of this \
             metric rolls back; to allow more, raise analysis.failureThreshold"
        );
        draft.leave_out(field, &why);
    }
}

struct Reading<'r, 'a> {
    metric: &'r Field<'a>,
    name: &'r str,
    arguments: &'r Arguments<'a>,
    subject: &'r Subject,
    is_dry: bool,
    /// Of the fields that were filled in, which tell what arguments the check uses.
    texts: RefCell<String>,
}

impl<'a> Reading<'_, 'a> {
    fn fill(&self, value: &Value) -> Result<Value, String> {
        self.texts.borrow_mut().push_str(&value.to_string());
        self.arguments.fill(value)
    }

    fn read<T>(&self, field: &Field<'_>, expected: &'static str, parse: fn(&Value) -> Option<T>) -> Option<T> {
        field.read(expected, |value| parse(&self.fill(value).ok()?))
    }

    fn text(&self, field: &Field<'_>) -> Option<String> {
        self.read(field, "text", |value| value.as_str().map(str::to_owned))
    }

    fn number(&self, key: &str) -> Option<u32> {
        self.read(&self.metric.key(key), "a whole number", number)
    }

    fn span(&self, field: &Field<'_>) -> Option<Span> {
        self.read(field, "a duration, such as 90s", span)
    }

    fn bounds(&self) -> Result<Bounds, String> {
        let [success, failure] =
            ["successCondition", "failureCondition"].map(|key| self.text(&self.metric.key(key)).unwrap_or_default());
        bounds(&success, &failure).ok_or(format!("its condition is not a range of one number: {success} {failure}"))
    }

    fn check(&self, draft: &mut Draft<'a>) -> Result<Value, String> {
        let metric = self.metric;
        let (kind, source) = metric.key("provider").entries().into_iter().next().ok_or("it has no provider")?;
        let interval = self.span(&metric.key("interval"));
        if interval > Some(Span::seconds(3600)) {
            return Err("its interval is longer than the hour that a check can have".into());
        }
        let has_body = source.key("body").is_set() || source.key("jsonBody").is_set();
        let method = if has_body { "POST" } else { "GET" };
        let mut check = match kind {
            "job" => self.job(draft, &source)?,
            "prometheus" if !source.key("rangeQuery").is_set() => self.prometheus(draft, &source)?,
            "web" if self.text(&source.key("method")).as_deref().unwrap_or("GET") == method => {
                self.web(draft, &source)?
            }
            "datadog" if source.key("query").is_set() => self.datadog(draft, &source, interval)?,
            _ => return Err(format!("this use of the provider {kind} has no counterpart; use a web or job check")),
        };
        if check["interval"].is_null() {
            check.put(&["interval"], interval.map(String::from));
        }
        let count = self.number("count").max(self.number("consecutiveSuccessLimit")).filter(|count| *count > 1);
        let delay = self.span(&metric.key("initialDelay")).map(String::from);
        json_patch::merge(
            &mut check,
            &json!({"initialDelay": delay, "count": count, "mode": self.is_dry.then_some("Report")}),
        );
        self.failure_limit(draft);
        let why = "a check that errs or has no data waits, and fails at progressDeadline";
        draft.leave_out_each(&source, &["timeout", "timeoutSeconds", "requestTimeout"], why);
        draft.leave_out_each(metric, &["inconclusiveLimit", "consecutiveErrorLimit"], why);
        draft.leave_out(&source.key("insecure"), "put the server's CA in the key ca.crt of a secretRef");
        Ok(compact(check))
    }

    fn failure_limit(&self, draft: &mut Draft<'a>) {
        let field = self.metric.key("failureLimit");
        if self.is_dry {
            return draft.leave_out(&field, "a check with the mode Report never rolls back");
        }
        // -1 turns it off.
        let is_off = self.fill(field.value).is_ok_and(|limit| limit == -1 || limit == "-1");
        let limit = (!is_off).then(|| self.number("failureLimit").unwrap_or(0));
        draft.failure_limits.push((field, limit));
    }

    fn prometheus(&self, draft: &mut Draft<'_>, source: &Field<'_>) -> Result<Value, String> {
        let (bounds, field) = (self.bounds()?, source.key("query"));
        let query = require_query(self.text(&field).as_deref())?;
        let address = self.text(&source.key("address")).unwrap_or_else(|| draft.defaults.prometheus.clone());
        let narrowed = self.subject.narrow(draft, &field, self.name, &query);
        let check = self.limited(draft, json!({"prometheus": {"address": address, "query": narrowed}}), &bounds);
        if narrowed != query && check["onNoData"] == "Pass" {
            let risk = "so it would always pass if the series lack the label that it now selects by; try the query";
            draft.flag(&field, format!("check {} passes on an empty result, {risk}", self.name));
        }
        Ok(check)
    }

    fn web(&self, draft: &mut Draft<'_>, source: &Field<'_>) -> Result<Value, String> {
        let bounds = self.bounds()?;
        let path = self.text(&source.key("jsonPath")).unwrap_or_default();
        let path = path.trim_matches(['{', '}']).trim_start_matches('$');
        let path = format!("${path}{}", bounds.field.as_deref().unwrap_or_default());
        let header = |it: &Field<'_>| Some((self.text(&it.key("key"))?, self.text(&it.key("value"))?));
        let headers: Value = source.key("headers").items().iter().filter_map(header).collect();
        let body = match source.key("jsonBody") {
            body if body.is_set() => Some(self.fill(&body.take())?.to_string()),
            _ => self.text(&source.key("body")),
        };
        let url = self.text(&source.key("url")).filter(|url| !url.is_empty()).ok_or("it has no url")?;
        let web = json!({"url": url, "jsonPath": path, "headers": headers, "body": body});
        self.subject.vet(draft, source, self.name, &web.to_string());
        Ok(self.limited(draft, json!({"web": web}), &bounds))
    }

    fn datadog(&self, draft: &mut Draft<'_>, source: &Field<'_>, interval: Option<Span>) -> Result<Value, String> {
        let (bounds, name) = (self.bounds()?, self.name);
        let query = require_query(self.text(&source.key("query")).as_deref())?;
        self.subject.vet(draft, source, name, &query);
        let window = self.span(&source.key("interval")).unwrap_or(Span::seconds(300));
        let pace = format!("metric {name} is now measured every {window}, its query's window");
        if interval > Some(window) {
            draft.lose(&self.metric.key("interval"), &format!("{pace}, and so ends sooner; raise its count"));
        } else if interval != Some(window) {
            draft.leave_out(&self.metric.key("interval"), &pace);
        }
        let secret = self.text(&source.get("secretRef.name")).unwrap_or("datadog".into());
        let needs =
            format!("the keys datadog_api_key and datadog_application_key, and the label {}=true", marks::READABLE);
        draft.note(source, format!("Secret {secret} needs {needs}"));
        draft.leave_out(&source.key("apiVersion"), "the preset Datadog makes its own request");
        draft.leave_out(&source.get("secretRef.namespaced"), "the Secret must be in the plan's namespace");
        let web = json!({"preset": "Datadog", "url": "https://api.datadoghq.com", "query": query, "secretRef": {"name": secret}});
        Ok(self.limited(draft, json!({"web": web, "interval": window.to_string()}), &bounds))
    }

    fn job(&self, draft: &mut Draft<'_>, job: &Field<'_>) -> Result<Value, String> {
        let template = self.fill(&json!({"metadata": job.key("metadata").take(), "spec": job.key("spec").take()}))?;
        let template = compact(template);
        let text = template.to_string();
        if text.contains("{{") {
            return Err("a Job takes no templates; read ROLLGATE_CANARY_HASH and the like from its environment".into());
        }
        self.subject.vet(draft, job, self.name, &text);
        let stem: String = slug(&format!("{}-{}", draft.source.name(), self.name)).chars().take(40).collect();
        let name = names::job(&stem, &text);
        let spec = json!({"suspend": true, "schedule": "0 0 1 1 *", "jobTemplate": template});
        let mut cron_job = draft.object("batch/v1", "CronJob", &name, spec);
        cron_job.set_label(marks::RUNNABLE, Some("true"));
        if !draft.objects.contains(&cron_job) {
            draft.objects.push(cron_job);
        }
        draft.note(job, "Job checks need this namespace in the chart's jobs.namespaces");
        draft.leave_out_each(self.metric, &["successCondition", "failureCondition"], "a Job succeeds or fails");
        Ok(json!({"job": {"cronJob": name}}))
    }

    /// Adds the limits, and what missing data means.
    fn limited(&self, draft: &mut Draft<'_>, mut check: Value, bounds: &Bounds) -> Value {
        for (key, bound, inwards) in [("min", bounds.min, 1.0), ("max", bounds.max, -1.0)] {
            check.put(&[key], bound.map(|bound| self.inclusive(draft, key, bound, inwards)));
        }
        let refuses_nan = bounds.names_nan && bounds.nan_passes == Some(false);
        let (on_no_data, change) = match (bounds.empty_passes, bounds.nan_passes) {
            (Some(true), Some(true)) => (Some("Pass"), "passes on an empty result, as before"),
            (Some(true), _) if !refuses_nan => {
                (Some("Pass"), "passes on an empty result, as before, and now also on NaN")
            }
            (Some(true), _) => (None, "passed on an empty result and not on NaN, and now waits on both"),
            (_, Some(true)) => (None, "passed on NaN and not on an empty result, and now waits on both"),
            (empty_passes, _) => ((empty_passes.is_some() || refuses_nan).then_some("Fail"), ""),
        };
        if !change.is_empty() {
            draft.note(self.metric, format!("check {} {change}; its onNoData decides that", self.name));
        }
        check.put(&["onNoData"], on_no_data);
        check
    }

    /// A check's limits pass themselves.
    fn inclusive(&self, draft: &mut Draft<'_>, key: &str, Bound { limit, is_strict }: Bound, inwards: f64) -> Value {
        let (name, is_whole) = (self.name, limit.fract() == 0.0);
        if is_strict && is_whole && limit.abs() <= LARGEST_COUNT {
            let nearby = (limit * 10_000.0 + inwards) / 10_000.0;
            draft.note(self.metric, format!("check {name} has {key}: {nearby}, so that exactly {limit} still fails"));
            return nearby.into();
        }
        if is_strict {
            draft.note(
                self.metric,
                format!("check {name} now also passes at exactly {limit}, because {key} is inclusive"),
            );
        }
        if is_whole && limit.abs() < 1e15 { json!(limit as i64) } else { json!(limit) }
    }
}
