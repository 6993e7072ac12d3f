//! A Flagger Canary.

use serde_json::{Value, json};

use super::{
    backends::{canary_name_besides, routes_to},
    draft::{Draft, compact, slug},
    field::Field,
    flagger_changeover, flagger_checks, flagger_objects, matches,
    query::Subject,
};
use crate::model::{json::Json, names, span::Span};

const MOST_RETRIES: u32 = 5;

pub fn convert(draft: &mut Draft<'_>) -> Result<(), String> {
    draft.require_rest(["", "Initialized", "Succeeded"].contains(&draft.source.object["status"]["phase"].text()))?;
    let (spec, target) = (draft.spec.clone(), draft.spec.key("targetRef"));
    let workload = draft.gate_named(&target)?;
    let service = spec.get("service.name").text().filter(|name| !name.is_empty()).unwrap_or(workload);
    let provider = provider(draft);
    flagger_objects::add(draft, &provider, target.value, service)?;
    let deadline = spec.key("progressDeadlineSeconds").strict_number()?;
    draft.set("progressDeadline", deadline.map(|seconds| Span::seconds(seconds.into()).to_string()));
    if spec.key("suspend").is_on() {
        draft.push("freezes", json!({"reason": "the Canary was suspended"}));
    }
    draft.leave_out(&spec.key("revertOnDeletion"), "there is no copy of the workload to revert from");
    draft.note(
        &spec,
        "Flagger also gated ConfigMaps and Secrets; for that, set gateConfig and the chart's configMaps.namespaces",
    );
    let analysis = Some(spec.key("analysis")).filter(Field::is_set).unwrap_or_else(|| spec.key("canaryAnalysis"));
    if !analysis.value.is_object() {
        return Err("it has no spec.analysis".into());
    }
    let is_skipped = spec.key("skipAnalysis").is_on();
    let interval = analysis.key("interval").span().unwrap_or(Span::seconds(60)).max(Span::seconds(10));
    draft.set("analysis.interval", interval.to_string());
    draft.set("analysis.failureThreshold", analysis.key("threshold").number().unwrap_or(1).max(1));
    hooks(draft, &analysis, is_skipped, workload);
    analysis.key("alerts").items().iter().enumerate().for_each(|(index, it)| alert(draft, index, it));
    let is_daemon_set = target.value["kind"] == "DaemonSet";
    if !is_skipped {
        steps(draft, &analysis, &provider, interval, is_daemon_set)?;
    }
    let subject = subject(draft, workload, service, is_daemon_set);
    if is_skipped {
        draft.leave_out_rest(&analysis, "skipAnalysis is set, so the plan has no steps or checks");
    } else {
        flagger_checks::add(draft, &analysis.key("metrics"), &provider, &subject);
    }
    draft.leave_out_rest(&spec.key("metricsServer"), "no converted metric asks it");
    for field in ["primaryReadyThreshold", "canaryReadyThreshold"].map(|key| analysis.key(key)) {
        if !field.is(100) {
            draft.leave_out(&field, "all pods must be ready, or for a DaemonSet readyThreshold of them");
        }
    }
    flagger_changeover::add(draft, &subject, &provider);
    Ok(())
}

/// Rollgate's Service for the canary takes the name of Flagger's, unless a route needs that between rollouts.
fn subject(draft: &mut Draft<'_>, workload: &str, service: &str, is_daemon_set: bool) -> Subject {
    let is_separated = draft.is_routed() || draft.plan["steps"][0]["weight"] == 0;
    let former = format!("{service}-canary");
    let mut subject = Subject {
        canary_service: is_separated.then(|| names::canary_service(service)),
        former_service: None,
        workload: workload.to_owned(),
        is_daemon_set,
        service: service.to_owned(),
    };
    let users = routes_to(draft, &former);
    if !users.is_empty() {
        subject.canary_service = is_separated.then(|| canary_name_besides(service, &former));
        draft.set("traffic.canaryService", subject.canary_service.clone());
        let heir = subject.canary_service.as_ref().map_or(String::new(), |it| format!("; point hooks at Service {it}"));
        let (users, spec) = (users.join(" and "), draft.spec.clone());
        draft.flag(
            &spec,
            format!("Service {former} stays, since it is used by {users}, but no longer previews the canary{heir}"),
        );
        subject.former_service = Some(former);
    }
    subject
}

fn provider(draft: &mut Draft<'_>) -> String {
    let (field, spec) = (draft.spec.key("provider"), draft.spec.value);
    let named = field.text().filter(|name| !name.is_empty());
    let implied = [(&spec["service"]["gatewayRefs"], "gatewayapi"), (&spec["ingressRef"], "nginx")];
    let implied = implied.into_iter().find(|(field, _)| !field.is_null()).map(|(_, provider)| provider);
    let provider =
        named.or(implied).unwrap_or(&draft.defaults.flagger_provider).split(':').next().unwrap_or_default().to_owned();
    if named.is_none() && implied.is_none() {
        draft.note(&field, format!("it names no provider, so {provider} is assumed; --flagger-provider gives another"));
    }
    provider
}

fn steps(
    draft: &mut Draft<'_>,
    analysis: &Field<'_>,
    provider: &str,
    interval: Span,
    is_daemon_set: bool,
) -> Result<(), String> {
    let positive = |key: &str| analysis.key(key).number().filter(|it| *it > 0);
    let conditions = analysis.key("match");
    let mirror =
        || analysis.key("mirror").is_on().then(|| json!([compact(json!({"percent": positive("mirrorWeight")}))]));
    let (tick, size) = (interval.to_string(), if is_daemon_set { json!(1) } else { json!("100%") });
    if is_daemon_set {
        draft.flag(
            &draft.spec.key("targetRef"),
            "a DaemonSet's canary now replaces stable pods node by node, and no longer runs beside them",
        );
    }
    if let Some(iterations) = positive("iterations").or((provider == "kubernetes").then_some(10)) {
        let length = u64::try_from(interval.duration().as_millis()).unwrap_or(0).saturating_mul(iterations.into());
        let mut first = json!({"replicas": size, "weight": 0, "duration": Span::millis(length).to_string()});
        let matched = ab_matches(draft, &conditions, provider);
        if !matched.is_empty() {
            first.put(&["match"], matched);
        } else if let Some(mirror) = draft.is_routed().then(mirror).flatten() {
            first.put(&["mirror"], mirror);
        } else if is_daemon_set && !draft.is_routed() {
            first.discard(&["weight"]);
        }
        draft.push("steps", first);
        if !conditions.is_set() && !is_daemon_set {
            // Flagger asks for the promotion before it moves all traffic.
            let asks = draft.plan["hooks"].items().iter().find(|hook| hook["type"] == "confirm-promotion").cloned();
            if let Some(mut hook) = asks {
                hook.put(&["name"], format!("{}-switch", slug(hook["name"].text())));
                hook.put(&["type"], "confirm-traffic-increase");
                draft.push("hooks", hook);
            }
            draft.push("steps", json!({"weight": 100, "duration": tick}));
        }
    } else {
        draft.lose(&conditions, "a weight now applies to all requests; give the match a step of its own");
        if let Some(mirror) = draft.is_routed().then(mirror).flatten() {
            draft.push("steps", json!({"mirror": mirror, "duration": tick}));
        }
        weighted_steps(draft, analysis, &tick)?;
    }
    for key in ["stepWeight", "stepWeights", "maxWeight", "stepWeightPromotion", "mirror", "mirrorWeight"] {
        draft.leave_out_rest(&analysis.key(key), "it does not apply to this strategy and router");
    }
    Ok(())
}

fn weighted_steps(draft: &mut Draft<'_>, analysis: &Field<'_>, tick: &str) -> Result<(), String> {
    let positive = |key: &str| analysis.key(key).number().filter(|it| *it > 0);
    let listed = analysis.key("stepWeights").items();
    for weight in &listed {
        draft.push("steps", json!({"weight": weight.strict_number()?, "duration": tick}));
    }
    if listed.is_empty() {
        let step = analysis.key("stepWeight").strict_number()?.filter(|it| *it > 0);
        let step = step.ok_or("its analysis has none of iterations, stepWeight and stepWeights")?.min(100);
        // Flagger overshoots maxWeight.
        let last = positive("maxWeight").unwrap_or(100).min(100).next_multiple_of(step).min(100);
        draft.push("steps", json!({"weight": last, "increment": step, "duration": tick}));
    }
    if !draft.is_routed() {
        draft.set("capacity", "Replace");
        return Ok(());
    }
    let hand_back = positive("stepWeightPromotion");
    draft
        .set("traffic.handBack", hand_back.map(|decrement| json!({"decrement": decrement.min(100), "interval": tick})));
    if let Some(cookie) = analysis.get("sessionAffinity.cookieName").text() {
        let age = analysis.get("sessionAffinity.maxAge").number().unwrap_or(86_400);
        draft.set("traffic.sticky", json!({"cookie": cookie, "maxAge": Span::seconds(age.into()).to_string()}));
    }
    Ok(())
}

fn ab_matches(draft: &mut Draft<'_>, conditions: &Field<'_>, provider: &str) -> Vec<Value> {
    let mut entries = Vec::new();
    for condition in conditions.items() {
        let cookie = condition.get("headers.cookie.exact");
        let entry = if !draft.is_routed() {
            Err("only a router can match".to_owned())
        } else if provider == "nginx" && cookie.is_set() {
            Ok(json!({"cookie": {"name": cookie.take(), "value": "always"}}))
        } else {
            matches::entry(&condition.take())
        };
        match entry {
            Ok(entry) => entries.push(entry),
            Err(cause) => draft.lose(&condition, &format!("{cause}, so its requests no longer test the canary")),
        }
    }
    entries
}

fn hooks(draft: &mut Draft<'_>, analysis: &Field<'_>, is_skipped: bool, workload: &str) {
    for (index, source) in analysis.key("webhooks").items().iter().enumerate() {
        let mut hook: Value =
            ["name", "url", "timeout", "metadata"].into_iter().map(|key| (key, source.key(key).take())).collect();
        let kind = source.key("type").text().filter(|kind| !kind.is_empty()).unwrap_or("rollout");
        let is_called = if is_skipped {
            ["confirm-rollout", "post-rollout", "event"].contains(&kind)
        } else {
            !analysis.key("iterations").is_set() || kind != "confirm-traffic-increase"
        };
        if !is_called {
            draft.leave_out(source, &format!("Flagger never called hook {} either", hook["name"].text()));
            continue;
        }
        hook.put(&["type"], kind);
        let retries = source.key("retries").number();
        if retries > Some(MOST_RETRIES) {
            draft.leave_out(&source.key("retries"), &format!("the hook gets the most that it can, {MOST_RETRIES}"));
        }
        hook.put(&["retries"], retries.map(|retries| retries.min(MOST_RETRIES)));
        if draft.plan["hooks"].items().iter().any(|known| known["name"] == hook["name"]) {
            hook.put(&["name"], format!("{}-{}", hook["name"].text(), index + 1));
        }
        let metadata = hook.get_mut("metadata").and_then(Value::as_object_mut).into_iter().flatten();
        metadata.filter(|(_, value)| !value.is_string()).for_each(|(_, value)| *value = value.to_string().into());
        if draft.source.name() != workload {
            draft.flag(
                source,
                format!(
                    "hooks now get the name {workload} in place of {}; correct receivers and gates that go by it",
                    draft.source.name()
                ),
            );
        }
        if [&hook["metadata"], &hook["url"]].iter().any(|it| it.to_string().contains("-primary")) {
            draft
                .flag(source, format!("hook {} names a -primary Service, which no longer exists", hook["name"].text()));
        }
        for (key, why) in
            [("disableTLS", "put the receiver's CA in a secretRef"), ("muteAlert", "hooks send no alerts")]
        {
            if source.key(key).is_on() {
                draft.leave_out(&source.key(key), why);
            }
        }
        draft.push("hooks", compact(hook));
    }
}

fn alert(draft: &mut Draft<'_>, index: usize, alert: &Field<'_>) {
    let [name, namespace] = ["name", "namespace"].map(|key| alert.key("providerRef").key(key).text());
    let provider = draft.find("AlertProvider", name.unwrap_or_default(), namespace);
    let formats = [
        ("slack", "Slack"),
        ("rocket", "Slack"),
        ("msteams", "Teams"),
        ("discord", "Discord"),
        ("gchat", "GoogleChat"),
    ];
    let format =
        provider.and_then(|it| formats.into_iter().find(|(name, _)| draft.fields(it).get("spec.type").is(*name)));
    let Some((provider, (_, format))) = provider.zip(format) else {
        let why = format!("AlertProvider {} is not in the input, or has an unknown type", name.unwrap_or_default());
        return draft.leave_out(alert, &why);
    };
    let spec = draft.open(provider).key("spec");
    let severity = [("info", None), ("warn", Some("Warning")), ("error", Some("Error"))]
        .into_iter()
        .find(|(name, _)| alert.key("severity").is(*name))
        .and_then(|(_, it)| it);
    let secret = flagger_checks::secret(draft, &spec);
    draft.leave_out_each(&spec, &["channel", "username", "proxy"], "an alert goes straight to its URL");
    if secret.is_some() {
        draft.leave_out(&spec.key("address"), "the Secret's address overrides it");
    }
    let name = format!("{}-{}", slug(alert.key("name").text().unwrap_or_default()), index + 1);
    let url = spec.key("address").text().filter(|_| secret.is_none());
    draft.push(
        "alerts",
        compact(json!({"name": name, "type": format, "severity": severity, "url": url, "secretRef": secret})),
    );
}
