//! An Argo Rollout's strategy.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    argo_alerts,
    argo_analysis::{self, Analysis, Run},
    argo_objects,
    argo_routing::{self, Services},
    draft::{Draft, compact},
    field::{Field, number},
    matches,
    query::Subject,
};
use crate::model::{json::Json, span::Span};

pub fn convert(draft: &mut Draft<'_>) -> Result<(), String> {
    let (spec, status) = (draft.spec.clone(), &draft.source.object["status"]);
    draft.require_rest(status["abort"] != true && status["stableRS"] == status["currentPodHash"])?;
    let (canary, blue_green) = (spec.get("strategy.canary"), spec.get("strategy.blueGreen"));
    let is_canary = canary.value.is_object();
    if is_canary == blue_green.value.is_object() {
        return Err("spec.strategy must have exactly one of canary and blueGreen".into());
    }
    let strategy = if is_canary { canary } else { blue_green };
    let workload = argo_objects::workload(draft, &strategy)?;
    settings(draft, &spec, &strategy)?;
    argo_alerts::convert(draft);
    let mut services = Services::read(draft, &strategy);
    if is_canary {
        argo_routing::routes(draft, &strategy.key("trafficRouting"), &mut services);
    } else if services.stable.is_none() {
        return Err(format!("{} has no activeService", strategy.path));
    }
    let is_separated = !is_canary || draft.is_routed();
    services.hand_over(draft, &strategy, is_separated);
    let subject = Subject {
        workload: workload.to_owned(),
        is_daemon_set: false,
        service: services.stable.clone().unwrap_or_default(),
        canary_service: services.canary.clone(),
        former_service: services.former.clone().filter(|_| services.former != services.canary),
    };
    if is_canary {
        convert_canary(draft, &strategy, subject)?;
    } else {
        convert_blue_green(draft, &strategy, &subject);
    }
    argo_analysis::set_failure_threshold(draft);
    argo_objects::changeover(draft, workload, &services);
    Ok(())
}

fn settings(draft: &mut Draft<'_>, spec: &Field<'_>, strategy: &Field<'_>) -> Result<(), String> {
    let deadline = spec.key("progressDeadlineSeconds").strict_number()?;
    draft.set("progressDeadline", deadline.map(|seconds| Span::seconds(seconds.into()).to_string()));
    draft.set("onDeadline", (spec.key("progressDeadlineAbort").switch() == Some(false)).then_some("Report"));
    let window = spec.get("rollbackWindow.revisions").strict_number()?.unwrap_or(0).min(100);
    draft.set("fastTrack.previous", window);
    draft.set("historyLimit", (window > 10).then_some(window));
    // A Deployment that is created paused starts no pods.
    if spec.key("paused").is_on() {
        draft.push("freezes", json!({"reason": "the Rollout was paused"}));
    }
    draft.leave_out_each(spec, &["analysis", "restartAt"], "it has no bearing on a plan");
    for role in ["canaryMetadata", "previewMetadata"] {
        draft.set("canaryLabels", strategy.key(role).key("labels").take());
        draft.leave_out_rest(&strategy.key(role), "the canary's pods can only get labels");
    }
    draft.leave_out_each(strategy, &["stableMetadata", "activeMetadata"], "only the canary's pods are marked");
    if strategy.key("antiAffinity").is_set() {
        strategy.key("antiAffinity").settle();
        draft.note(
            strategy,
            format!("{}.antiAffinity is left out: new pods may share nodes with stable ones", strategy.path),
        );
    }
    let sizes = [
        "scaleDownDelayRevisionLimit",
        "abortScaleDownDelaySeconds",
        "minPodsPerReplicaSet",
        "replicaProgressThreshold",
    ];
    draft.leave_out_each(strategy, &sizes, "the steps and traffic.drain decide how many pods run, and how long");
    Ok(())
}

fn convert_blue_green<'a>(draft: &mut Draft<'a>, strategy: &Field<'a>, subject: &Subject) {
    let size =
        strategy.key("previewReplicaCount").number().filter(|count| *count > 0).map_or(json!("100%"), Value::from);
    let (is_manual, wait) =
        (strategy.key("autoPromotionEnabled").switch() == Some(false), strategy.key("autoPromotionSeconds"));
    if is_manual {
        draft.leave_out(&wait, "it has no effect while autoPromotionEnabled is false");
    }
    let kept = strategy.key("scaleDownDelaySeconds").span().unwrap_or(Span::seconds(30));
    let preview = json!({"replicas": size, "weight": 0, "duration": wait.span().filter(|_| !is_manual).map(String::from), "gate": is_manual.then(|| json!({}))});
    for (mut step, key) in [
        (preview, "prePromotionAnalysis"),
        (json!({"weight": 100, "duration": kept.to_string()}), "postPromotionAnalysis"),
    ] {
        let analysis = Analysis::of(draft, &Run::of(&strategy.key(key)), subject);
        step.put(&["checks"], analysis.checks);
        if analysis.is_lost {
            step.put(&["gate"], json!({}));
            if step["weight"] == 0 {
                draft.leave_out(&strategy.key("autoPromotionEnabled"), "the preview waits for an approval in any case");
            }
        }
        draft.push("steps", compact(step));
    }
}

fn convert_canary<'a>(draft: &mut Draft<'a>, strategy: &Field<'a>, subject: Subject) -> Result<(), String> {
    if !strategy.key("trafficRouting").is_set() && !subject.service.is_empty() {
        draft.flag(strategy, "with no router, the stable Service now reaches the canary's pods too");
    }
    draft.set("traffic.drain", strategy.key("scaleDownDelaySeconds").span().map(String::from));
    let background = strategy.key("analysis");
    let start = background.key("startingStep").number().unwrap_or(0) as usize;
    let mut steps = Steps { subject, ..Steps::default() };
    for (index, source) in strategy.key("steps").items().iter().enumerate() {
        steps.is_watched = index >= start;
        steps.convert(draft, source)?;
    }
    steps.close(draft, &background);
    let has_baseline = draft.plan["steps"].items().iter().any(|step| step["baseline"] == true);
    let (can_shrink, dynamic) = (!has_baseline && !draft.plan["steps"].is_null(), strategy.key("dynamicStableScale"));
    let shrinks = can_shrink && (!draft.is_routed() || dynamic.is_on());
    draft.leave_out_rest(&dynamic, "it applies only to steps with a router and no baseline");
    draft.set("capacity", shrinks.then_some("Replace"));
    Ok(())
}

/// Argo's steps each change one thing. A plan's steps are whole states.
#[derive(Default)]
struct Steps {
    subject: Subject,
    weight: u32,
    replicas: Value,
    matches: BTreeMap<String, Value>,
    mirrors: BTreeMap<String, Value>,
    has_baseline: bool,
    /// The state has changed since the last step was added.
    is_changed: bool,
    has_canary: bool,
    /// The background analysis has begun.
    is_watched: bool,
    /// Each with whether the background analysis applies to it.
    done: Vec<(Value, bool)>,
}

impl Steps {
    fn convert<'a>(&mut self, draft: &mut Draft<'a>, source: &Field<'a>) -> Result<(), String> {
        if let Some(weight) = source.key("setWeight").strict_number()? {
            self.rise(draft, source, weight);
        }
        for key in ["setCanaryScale", "setHeaderRoute", "setMirrorRoute"] {
            let change = source.key(key);
            let applied = match change.value {
                Value::Null => Ok(()),
                _ if !draft.is_routed() => Err("only a router can do that".to_owned()),
                _ => self.steer(key, &change),
            };
            applied.unwrap_or_else(|cause| draft.lose(&change, &cause));
        }
        let [experiment, analysis, plugin, pause] =
            ["experiment", "analysis", "plugin", "pause"].map(|key| source.key(key));
        if experiment.is_set() {
            self.experiment(draft, &experiment);
        }
        if analysis.is_set() {
            self.judge(draft, &analysis, &[Run::of(&analysis)], json!({}));
        }
        if plugin.is_set() {
            let name = plugin.value["name"].text();
            draft.lose_check(
                &plugin,
                &plugin.path,
                &format!("in place of {name}, call a service of yours with a hook"),
            );
            self.add(json!({"gate": {}}));
        }
        let duration = pause.key("duration");
        match duration.span() {
            Some(duration) => self.add(json!({"duration": duration.to_string()})),
            None if duration.is_set() => return Err(format!("{} is not a duration", duration.path)),
            None if source.value.get("pause").is_some() => self.add(json!({"gate": {}})),
            None => {}
        }
        Ok(())
    }

    fn rise(&mut self, draft: &mut Draft<'_>, field: &Field<'_>, weight: u32) {
        if weight < self.weight {
            draft.flag(field, format!("a weight cannot fall, so it stays at {} in place of {weight}", self.weight));
        } else if weight > self.weight {
            (self.weight, self.is_changed) = (weight, true);
        }
    }

    fn steer(&mut self, key: &str, change: &Field<'_>) -> Result<(), String> {
        let (name, conditions) =
            (|| change.key("name").text().unwrap_or_default().to_owned(), change.key("match").items());
        match key {
            "setCanaryScale" => {
                let share = change.key("weight").number().map(|weight| json!(format!("{}%", weight.min(100))));
                let size = share.or_else(|| change.key("replicas").number().map(Value::from));
                change.key("matchTrafficWeight").is(size.is_none());
                self.replicas = size.filter(|it| number(it) != Some(0)).unwrap_or_default();
            }
            _ if conditions.is_empty() => drop((self.matches.remove(&name()), self.mirrors.remove(&name()))),
            "setHeaderRoute" => {
                let header = |it: &Field<'_>| {
                    matches::value(it.key("headerName").text().unwrap_or_default(), &it.key("headerValue").take())
                };
                self.matches
                    .insert(name(), json!({"headers": conditions.iter().map(header).collect::<Result<Value, _>>()?}));
            }
            _ => {
                let entries = conditions.iter().map(|it| matches::entry(&it.take())).collect::<Result<Value, _>>()?;
                self.mirrors
                    .insert(name(), compact(json!({"percent": change.key("percentage").number(), "match": entries})));
            }
        }
        self.is_changed = true;
        Ok(())
    }

    /// Adds a step with these conditions for leaving it. A gate joins the step before.
    fn add(&mut self, mut step: Value) {
        let is_steered =
            self.weight > 0 || !self.replicas.is_null() || !self.matches.is_empty() || !self.mirrors.is_empty();
        if std::mem::take(&mut self.is_changed) && (is_steered || self.has_canary) {
            let list = |map: &BTreeMap<String, Value>| {
                Some(map.values().cloned().collect::<Vec<_>>()).filter(|all| !all.is_empty())
            };
            let weight = (self.weight > 0 || self.replicas.is_null()).then_some(self.weight);
            let state = json!({"weight": weight, "replicas": self.replicas, "match": list(&self.matches), "mirror": list(&self.mirrors), "baseline": self.has_baseline.then_some(true)});
            json_patch::merge(&mut step, &state);
            self.has_canary = true;
        } else if let Some((last, _)) =
            self.done.last_mut().filter(|(last, _)| step == json!({"gate": {}}) && last["gate"].is_null())
        {
            return last.put(&["gate"], json!({}));
        }
        if step != json!({}) {
            self.done.push((step, self.is_watched && self.has_canary));
        }
    }

    fn judge<'a>(&mut self, draft: &mut Draft<'a>, field: &Field<'_>, runs: &[Run<'a>], mut step: Value) {
        if !self.has_canary && self.weight == 0 && self.replicas.is_null() {
            (self.replicas, self.is_changed) = (1.into(), true);
            if !draft.is_routed() {
                draft.flag(field, "it needs a canary, so one pod starts here, and with no router it gets requests");
            }
        }
        let mut analysis = Analysis::default();
        runs.iter().for_each(|run| analysis.add(draft, run, &self.subject));
        if analysis.is_lost || (analysis.checks.is_empty() && step["duration"].is_null()) {
            step.put(&["gate"], json!({}));
        }
        step.put(&["checks"], analysis.checks);
        self.add(step);
    }

    fn experiment<'a>(&mut self, draft: &mut Draft<'a>, experiment: &Field<'a>) {
        let templates = experiment.key("templates").items();
        let (baselines, canaries): (Vec<_>, Vec<_>) = templates.iter().partition(|it| it.value["specRef"] == "stable");
        let variable =
            |it: &Field<'_>| format!("templates.{}.podTemplateHash", it.key("name").text().unwrap_or_default());
        let hashes: Vec<_> = (baselines.iter().map(|it| (variable(it), "{{ baseline.hash }}")))
            .chain(canaries.iter().map(|it| (variable(it), "{{ canary.hash }}")))
            .collect();
        let heaviest = canaries.iter().map(|it| it.key("weight")).max_by_key(|weight| number(weight.value));
        if let Some(weight) = heaviest.filter(|it| number(it.value) > Some(self.weight)).and_then(|it| it.number()) {
            draft.flag(
                experiment,
                format!("the experiment's weight of {weight} is now the canary's, and stays after it"),
            );
            self.weight = weight;
        }
        let is_by_subset = draft.plan["traffic"]["routes"][0]["splitBy"] == "Subset";
        self.has_baseline = !baselines.is_empty() && self.weight <= 50 && !is_by_subset;
        for template in &templates {
            if !template.key("specRef").is("canary") && self.has_baseline {
                template.key("specRef").is("stable");
            }
            draft.leave_out_rest(template, "the experiment runs on the canary's own pods, and on a baseline like them");
        }
        let step = compact(json!({"duration": experiment.key("duration").span().map(String::from)}));
        let run = |analysis: &Field<'a>| {
            analysis.key("name").settle();
            draft.leave_out(&analysis.key("requiredForCompletion"), "every check of a step must pass");
            Run {
                templates: vec![analysis.clone()],
                arguments: analysis.key("args"),
                settings: experiment.clone(),
                hashes: hashes.clone(),
            }
        };
        let runs: Vec<Run<'a>> = experiment.key("analyses").items().iter().map(run).collect();
        self.is_changed = true;
        self.judge(draft, experiment, &runs, step);
        self.is_changed = std::mem::take(&mut self.has_baseline);
    }

    fn close<'a>(mut self, draft: &mut Draft<'a>, background: &Field<'a>) {
        self.add(json!({}));
        let is_wanted = background.key("templates").is_set();
        if is_wanted && !self.done.iter().any(|(_, is_watched)| *is_watched) {
            (self.weight, self.is_changed, self.is_watched) = (self.weight.max(1), true, true);
            self.add(json!({}));
        }
        let background = Analysis::of(draft, &Run::of(background), &self.subject);
        // The approval must come before all traffic has moved.
        let first = self.done.iter().position(|(_, is_watched)| *is_watched);
        let has_checks = !draft.plan["analysis"]["checks"].is_null();
        for (index, (mut step, is_watched)) in self.done.into_iter().enumerate() {
            let own = step["checks"].clone();
            step.discard(&["checks"]);
            let watching = background.checks.iter().filter(|_| is_watched).map(|name| json!(name));
            if has_checks {
                step.put(&["checks"], own.items().iter().cloned().chain(watching).collect::<Value>());
            }
            if background.is_lost && Some(index) == first {
                step.put(&["gate"], json!({}));
            }
            draft.push("steps", step);
        }
    }
}
