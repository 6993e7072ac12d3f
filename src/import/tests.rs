use serde_json::{Value, json};

use super::{Converted, Defaults, Gravity, convert, convert_all};
use crate::{files, model::validate::read_plan};

const FLAGGER: &str = include_str!("../../tests/import/flagger.yaml");
const ARGO: &str = include_str!("../../tests/import/argo.yaml");
const KRUISE: &str = include_str!("../../tests/import/kruise.yaml");

pub fn defaults() -> Defaults {
    Defaults { flagger_provider: "istio".into(), prometheus: "http://prometheus:9090".into() }
}

fn import(text: &str) -> Converted {
    convert(&files::read("in.yaml", text.as_bytes()).unwrap(), &defaults()).remove(0)
}

fn outline(converted: &Converted) -> String {
    read_plan(&converted.objects[0]["spec"]).unwrap().outline()
}

fn worries(converted: &Converted) -> Vec<String> {
    converted
        .remarks
        .iter()
        .filter(|it| it.gravity > Gravity::Note)
        .map(|it| format!("{}: {}", it.place, it.text))
        .collect()
}

fn spec<'a>(converted: &'a Converted, kind: &str) -> &'a Value {
    &converted.objects.iter().find(|it| it["kind"] == kind).unwrap()["spec"]
}

#[test]
fn a_canary_keeps_its_checks_and_gets_its_objects() {
    let converted = import(FLAGGER);
    assert_eq!(worries(&converted), [""; 0]);
    let checks = "check request-success-rate, timeouts";
    assert_eq!(
        outline(&converted),
        format!("20% for 20s > {checks} > 40% for 20s > {checks} > 60% for 20s > {checks} > promote")
    );
    let plan = spec(&converted, "RolloutPlan");
    let query = r#"sum(rate(timeouts_total{namespace="{{ namespace }}", app="cart", pod=~"cart-{{ canary.hash }}-.+", tier="front"}[{{ interval }}]))"#;
    let prometheus = json!({"address": "http://prometheus:9090", "query": query});
    assert_eq!(
        plan["analysis"]["checks"][1],
        json!({"name": "timeouts", "prometheus": prometheus, "max": 2, "interval": "2m", "onNoData": "Fail"})
    );
    assert_eq!((&plan["hooks"][0]["type"], &plan["alerts"][0]["type"]), (&json!("confirm-promotion"), &json!("Teams")));
    assert_eq!(
        (&spec(&converted, "Service")["selector"], &spec(&converted, "Service")["ports"][1]["port"]),
        (&json!({"name": "cart"}), &json!(9000))
    );
    assert_eq!(spec(&converted, "HTTPRoute")["rules"][0]["timeouts"]["request"], "5s");
    assert_eq!(converted.objects[1]["metadata"]["labels"]["rollgate.dev/plan"], "cart");
}

#[test]
fn a_rollout_becomes_a_deployment_and_a_plan() {
    let converted = import(ARGO);
    assert_eq!(worries(&converted), [""; 0]);
    assert_eq!(
        outline(&converted),
        "0% + match (replicas 1) > confirm-step > 30% for 1m30s > 30% > check error-rate, smoke > promote"
    );
    let plan = spec(&converted, "RolloutPlan");
    assert_eq!(plan["steps"][0]["match"][0]["headers"][0]["value"], r"^qa\..*$");
    let check = &plan["analysis"]["checks"][0];
    assert_eq!(check["prometheus"]["query"], r#"sum(rate(errors_total{pod_template_hash="{{ canary.hash }}"}[1m]))"#);
    assert_eq!(
        [&check["max"], &check["count"], &plan["analysis"]["failureThreshold"]],
        [&json!(0.01), &json!(3), &json!(1)]
    );
    assert_eq!(
        spec(&converted, "VirtualService")["http"][0]["route"],
        json!([{"destination": {"host": "search"}, "weight": 100}])
    );
    assert_eq!(
        (&spec(&converted, "Service")["selector"], &spec(&converted, "Deployment")["replicas"]),
        (&json!({"app": "search"}), &json!(3))
    );
    assert_eq!(spec(&converted, "CronJob")["suspend"], true);
}

#[test]
fn a_kruise_step_without_a_duration_waits_for_an_approval() {
    let converted = import(KRUISE);
    assert_eq!(
        outline(&converted),
        "0% + match (replicas 1) > confirm-step > 40% (replicas 40%) for 2m > 100% (replicas 100%) > promote"
    );
    assert_eq!((worries(&converted), &spec(&converted, "RolloutPlan")["capacity"]), (vec![], &json!("Replace")));
}

#[test]
fn nothing_is_weakened_in_silence() {
    for (source, from, to, worry, gates) in [
        (
            FLAGGER,
            r#"app="{{ target }}""#,
            r#"service="{{ service }}""#,
            r#"in.yaml:44: check timeouts selects by service="cart""#,
            0,
        ),
        (FLAGGER, r#"app="{{ target }}""#, r#"app!="{{ target }}-primary""#, "may now measure stable", 0),
        (FLAGGER, r#"app="{{ target }}""#, r#"pod=~"cart-redis-.*""#, "may now measure stable", 0),
        (FLAGGER, r#"app="{{ target }}""#, r#"reporter="source", app="cart""#, "may now measure stable", 0),
        (FLAGGER, "threshold: 3", "match: [{headers: {x-insider: {exact: a}}}]", "applies to all requests", 0),
        (FLAGGER, "  selector: {matchL", "  replicas: 0\n  selector: {matchL", "cart has no replicas", 0),
        (ARGO, "interval: 1m", "interval: 2h", "longer than the hour", 2),
        (FLAGGER, "query: sum", "query: vector(0) or sum", "its fallback value", 0),
        (FLAGGER, "{{ variables.tier }}", "{{ name | printf }}", "an approval takes its place", 1),
        (FLAGGER, "type: prometheus", "type: cloudwatch", "no provider cloudwatch", 1),
        (FLAGGER, "threshold: 3", "novelty: 3", "spec.analysis.novelty has no counterpart", 0),
        (FLAGGER, "gatewayapi:v1", "contour", "contour is no router", 1),
        (ARGO, "templateName: healthy", "templateName: absent", "AnalysisTemplate absent is left out", 2),
        (ARGO, "result[0] <=", "result[0] * 2 <=", "not a range", 2),
        (ARGO, "istio: {virtualService", "alb: {virtualService", "setHeaderRoute is left out", 1),
        (ARGO, "istio: {virtualService", "appMesh: {virtualService", "AWS ended App Mesh", 1),
        (ARGO, "query: sum(rate(errors_total", "query: ' ' #", "its query is empty", 2),
        (FLAGGER, "query: sum", "query: '' #", "its query is empty", 1),
        (
            FLAGGER,
            "threshold: 3",
            "threshold: three",
            "spec.analysis.threshold is left out: it is not a whole number",
            0,
        ),
        (ARGO, "count: 3", "count: 3.5", "AnalysisTemplate healthy: spec.metrics[0].count is left out", 1),
        (ARGO, "result[0] <=", "len(result) == 0 || result[0] <=", "it would always pass if the series lack", 1),
        (KRUISE, "ingress: {name: feed}", "ingress: {classType: mse}", "any request can reach the canary", 1),
    ] {
        assert!(source.contains(from));
        let converted = import(&source.replace(from, to));
        assert!(worries(&converted).iter().any(|it| it.contains(worry)), "{to}: {:#?}", converted.remarks);
        assert_eq!(outline(&converted).matches("confirm-step").count(), gates, "{to}");
    }
}

#[test]
fn a_refusal_names_its_cause() {
    for (source, from, to, cause) in [
        (KRUISE, "kind: Deployment", "kind: CloneSet", "feed is a CloneSet"),
        (ARGO, "kind: Rollout", "kind: Rollout\nstatus: {stableRS: a, currentPodHash: b}", "unfinished or has failed"),
        (FLAGGER, "kind: Canary", "kind: Canary\nstatus: {phase: Failed}", "unfinished or has failed"),
        (KRUISE, "[{service: feed,", "[{service: other}, {service: feed,", "several Services"),
        (ARGO, "setWeight: 30", "setWeight: 130", "130 is not a percentage"),
        (ARGO, "replicas: 3", "replicas: many", "spec.replicas is not valid"),
        (FLAGGER, "stepWeight: 20", "stepWeight: 0", "none of iterations"),
        (FLAGGER, "port: 80\n", "port: eighty\n", r#"spec.service.port is "eighty"; use a port"#),
        (FLAGGER, "port: 80\n", "port: 80000\n", "use a port from 1 to 65535"),
        (FLAGGER, "    port: 80\n", "", "it has no spec.service.port"),
        (ARGO, "port: 80,", r#"port: "80","#, "spec.ports[0].port is not valid in Service search"),
    ] {
        let converted = import(&source.replace(from, to));
        assert!(converted.objects.is_empty() && converted.remarks[0].text.contains(cause), "{converted:#?}");
    }
}

#[test]
fn capacity_and_other_backends_survive_the_move() {
    let scaler = "---\nkind: HorizontalPodAutoscaler\napiVersion: autoscaling/v2\nmetadata: {name: search}\n\
                  spec: {minReplicas: 10, scaleTargetRef: {kind: Rollout, name: search}}\n";
    let source =
        ARGO.replace("  replicas: 3\n", "").replace("route: [", "route: [{destination: {host: legacy}, weight: 5}, ");
    let converted = import(&(source.replace("result[0] <=", "len(result) > 0 && result[0] <=") + scaler));
    assert_eq!(spec(&converted, "Deployment")["replicas"], 10);
    assert_eq!(spec(&converted, "HorizontalPodAutoscaler")["scaleTargetRef"]["kind"], "Deployment");
    let backends = &spec(&converted, "VirtualService")["http"][0]["route"];
    assert_eq!([&backends[0]["weight"], &backends[1]["weight"]], [5, 100]);
    assert_eq!(spec(&converted, "RolloutPlan")["analysis"]["checks"][0]["onNoData"], "Fail");
    let primary = "---\nkind: Deployment\napiVersion: apps/v1\nmetadata: {name: cart-primary}\nspec: {replicas: 6}\n";
    assert_eq!(spec(&import(&format!("{FLAGGER}{primary}")), "Deployment")["replicas"], 6);
}

/// Its remarks, one to a line.
fn said(converted: &Converted) -> String {
    converted.remarks.iter().map(|it| format!("{}\n", it.text)).collect()
}

#[track_caller]
fn assert_says(converted: &Converted, phrase: &str) {
    assert!(said(converted).contains(phrase), "{phrase}\nis not in\n{}", said(converted));
}

fn object(kind: &str, name: &str, spec: &str) -> String {
    format!("---\napiVersion: v1\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {spec}\n")
}

#[test]
fn flaggers_target_gets_pods_before_it_gets_requests() {
    let scaled = |kind: &str| {
        FLAGGER.replace("  service:\n", &format!("  autoscalerRef: {{kind: {kind}, name: cart}}\n  service:\n"))
    };
    let (by_hpa, by_keda) = (scaled("HorizontalPodAutoscaler"), scaled("ScaledObject"));
    let hpa =
        object("HorizontalPodAutoscaler", "cart", "{minReplicas: 4, scaleTargetRef: {kind: Deployment, name: cart}}");
    let keda = object("ScaledObject", "cart", "{minReplicaCount: 0, scaleTargetRef: {name: cart}}");
    let primary = object("Deployment", "cart-primary", "{replicas: 9}");
    let sized = |source: &str, count: u32| {
        source.replace("  selector: {matchL", &format!("  replicas: {count}\n  selector: {{matchL"))
    };
    let live = "--replicas=$(kubectl get deployment/cart-primary -o jsonpath='{.spec.replicas}')\n";
    for (source, step, printed) in [
        (format!("{by_hpa}{hpa}"), "kubectl scale deployment/cart --replicas=4\n", None),
        (sized(&format!("{by_hpa}{hpa}"), 0), "--replicas=4\n", Some(4)),
        (format!("{by_hpa}{hpa}{primary}"), "--replicas=9\n", Some(9)),
        (sized(FLAGGER, 3), "--replicas=3\n", Some(3)),
        (sized(FLAGGER, 0), live, None),
        (by_hpa.clone(), live, None),
        (format!("{by_keda}{keda}"), "--replicas=1\n", None),
        (by_keda.clone(), "kubectl annotate scaledobject/cart autoscaling.keda.sh/paused-replicas-\n", None),
    ] {
        let converted = import(&source);
        assert_says(&converted, step);
        let order = [step, "rollout status", "apply what", "service/cart-primary"].map(|it| said(&converted).find(it));
        assert!(order.is_sorted(), "{}", said(&converted));
        assert_eq!(spec(&converted, "Deployment")["replicas"].as_u64(), printed, "{step}");
    }
    let parked = import(
        &FLAGGER
            .replace("Deployment", "DaemonSet")
            .replace("{name: cart}\nspec", "{name: cart, namespace: shop}\nspec"),
    );
    assert_says(&parked, r#"{"nodeSelector":{"flagger.app/scale-to-zero":null}}}}}' -n shop"#);
}

#[test]
fn a_rollouts_deployment_starts_with_pods() {
    let paused = import(&ARGO.replace("  replicas: 3\n", "  replicas: 3\n  paused: true\n"));
    assert!(spec(&paused, "Deployment")["paused"].is_null() && spec(&paused, "RolloutPlan")["freezes"].is_array());
    let order = ["rollout status", "/spec/strategy", "patch service search", "delete rollouts."];
    assert!(order.map(|it| said(&paused).find(it).unwrap()).is_sorted());
    let lent =
        import(&ARGO.replace("  replicas: 3\n", "  replicas: 3\n  workloadRef: {kind: Deployment, name: lender}\n"));
    assert_says(&lent, "kubectl scale deployment/lender --replicas=3\n");
    assert_says(&import(&ARGO.replace("  replicas: 3\n", "")), "--replicas=$(kubectl get rollouts.argoproj.io/");
}

#[test]
fn a_service_that_is_still_needed_is_not_deleted() {
    let preview = |kind: &str| object("Service", "search-next", &format!("{{type: {kind}, ports: [{{port: 80}}]}}"));
    let ingress = |name: &str| {
        object(
            "Ingress",
            "qa",
            &format!("{{rules: [{{http: {{paths: [{{backend: {{service: {{name: {name}}}}}}}]}}}}]}}"),
        )
    };
    let own_rule = ARGO.replace("  http:\n", "  http:\n  - route: [{destination: {host: search-next.shop.svc}}]\n");
    for (source, need) in [
        (format!("{ARGO}{}", preview("NodePort")), "it is a NodePort"),
        (format!("{ARGO}{}", ingress("search-next")), "Ingress qa uses it"),
        (own_rule, "VirtualService search uses it"),
    ] {
        let converted = import(&source);
        assert!(worries(&converted).concat().contains(need) && !said(&converted).contains("delete service"), "{need}");
        assert_eq!(spec(&converted, "RolloutPlan")["traffic"]["canaryService"], "search-canary");
    }
    let free = import(&format!("{ARGO}{}{}", preview("ClusterIP"), ingress("search")));
    assert_says(&free, "kubectl delete service search-next\n");
    assert_eq!(
        (worries(&free), &spec(&free, "RolloutPlan")["traffic"]["canaryService"]),
        (vec![], &json!("search-next"))
    );

    let previewed = import(&format!("{FLAGGER}{}", ingress("cart-canary")));
    assert!(
        said(&import(FLAGGER)).contains("service/cart-canary") && !said(&previewed).contains("service/cart-canary")
    );
    assert_eq!(spec(&previewed, "RolloutPlan")["traffic"]["canaryService"], "cart-new-canary");
    assert_says(&import(&format!("{FLAGGER}{}", ingress("cart-primary"))), "point Ingress qa at Service cart alone");
}

#[test]
fn a_canarys_service_keeps_its_type_and_gets_numbers_for_ports() {
    let own = object(
        "Service",
        "cart",
        "{type: NodePort, selector: {name: cart-primary}, ports: [{port: 80, nodePort: 30080}]}",
    );
    let converted = import(
        &(FLAGGER.replace("port: 80\n", "port: '80'\n").replace("targetPort: http", "targetPort: '8080'") + &own),
    );
    let service = spec(&converted, "Service");
    assert_eq!(service["ports"][0], json!({"name": "http", "port": 80, "targetPort": 8080, "nodePort": 30080}));
    assert_eq!((&service["type"], &service["selector"]), (&json!("NodePort"), &json!({"name": "cart"})));
    assert_eq!(spec(&converted, "HTTPRoute")["rules"][0]["backendRefs"][0]["port"], 80);
}

#[test]
fn a_condition_becomes_limits_that_a_person_would_write() {
    for (condition, wanted, remark) in [
        ("result < 150", json!({"max": 150}), "now also passes at exactly 150"),
        ("result > 0.95", json!({"min": 0.95}), "now also passes at exactly 0.95"),
        ("result < 1", json!({"max": 0.9999}), "exactly 1 still fails"),
        ("result > 0", json!({"min": 0.0001}), "exactly 0 still fails"),
        ("len(result) == 0 || result[0] <= 5", json!({"max": 5, "onNoData": "Pass"}), "and now also on NaN"),
        ("default(result, 0) <= 5", json!({"max": 5, "onNoData": "Pass"}), "passes on an empty result"),
        ("default(result, 0) >= 5", json!({"min": 5, "onNoData": "Fail"}), ""),
        ("isNaN(result) || result <= 5", json!({"max": 5}), "passed on NaN and not on an empty result"),
    ] {
        let converted = import(&ARGO.replace("result[0] <= {{args.limit}}", condition));
        let check = &spec(&converted, "RolloutPlan")["analysis"]["checks"][0];
        assert_eq!(
            ["min", "max", "onNoData"].map(|key| &check[key]),
            ["min", "max", "onNoData"].map(|key| &wanted[key])
        );
        assert_says(&converted, remark);
    }
}

#[test]
fn a_failure_limit_is_kept_or_remarked_on() {
    let remark = "AnalysisTemplate healthy: spec.metrics[0].failureLimit is left out";
    for (first, second, threshold, is_remarked) in [(3, 3, 4, false), (3, 1, 2, true), (-1, 2, 3, true)] {
        let source = ARGO.replace("failureLimit: 1", &format!("failureLimit: {first}"));
        let converted = import(&source.replace("name: smoke\n", &format!("name: smoke\n    failureLimit: {second}\n")));
        assert_eq!(spec(&converted, "RolloutPlan")["analysis"]["failureThreshold"], threshold);
        assert_eq!(said(&converted).contains(remark), is_remarked);
    }
}

#[test]
fn subscriptions_become_alerts() {
    let converted = import(include_str!("../../tests/import/argo-blue-green.yaml"));
    let alert = |name: &str, format: &str, severity: &str| json!({"name": name, "type": format, "severity": severity, "secretRef": {"name": name}});
    assert_eq!(
        spec(&converted, "RolloutPlan")["alerts"],
        json!([
            alert("slack-on-call", "Slack", "Error"),
            alert("slack-releases", "Slack", "Info"),
            alert("teams-qa", "Teams", "Warning")
        ])
    );
    assert_says(&converted, "subscribe.on-rollout-aborted.pagerduty is left out");
    assert_says(&converted, "subscribe.on-rollout-step-completed.slack is left out");
}

#[test]
fn a_kustomization_asks_to_be_rendered() {
    for (text, gravity) in
        [("resources: [../base]", Gravity::Note), ("resources: [a.yaml]\nnamePrefix: eu-", Gravity::Unsafe)]
    {
        let (_, remarks) =
            convert_all(&files::read("my app/kustomization.yaml", text.as_bytes()).unwrap(), &defaults());
        assert!(
            remarks[0].gravity == gravity
                && remarks[0].text.ends_with("kubectl kustomize 'my app' | rollgate import -")
        );
    }
}

#[test]
fn an_object_that_is_not_used_is_named() {
    for (from, to, remark) in [
        ("kind: Service\n", "", "search is not converted: import does not know its apiVersion and kind"),
        ("kind: Rollout", "kind: rollout", "rollout search is not converted: import does not know"),
        ("templateName: healthy", "templateName: other", "AnalysisTemplate healthy is not converted"),
        ("stableService: search", "stableService: other", "neither changed nor printed: Service search"),
    ] {
        let (_, remarks) =
            convert_all(&files::read("in.yaml", ARGO.replace(from, to).as_bytes()).unwrap(), &defaults());
        assert!(remarks.iter().any(|it| it.text.contains(remark)), "{remarks:#?}");
    }
}
