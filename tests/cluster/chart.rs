//! The chart and the manifests that are made from it.

use rollgate_lab::{api::items, project, scene::Scene};
use serde_json::{Value, json};

crate::tests!(Namespace:
    the_crds_are_those_of_the_binary,
    every_option_renders_the_same_twice,
    wrong_values_are_refused,
    the_example_plans_are_accepted,
    every_webhook_and_policy_skips_excluded_namespaces,
    openshift_chooses_the_user,
    aks_can_be_told_to_leave_the_webhooks_alone,
    the_values_of_an_earlier_release_are_enough,
    a_release_names_its_image,
    the_dashboard_can_be_reached,
);

fn render(scene: &Scene<'_>, chart: &str, options: &str) -> Vec<Value> {
    let text = scene.lab.helm(&format!("template rollgate {chart} -n own {options}")).ok().stdout;
    serde_saphyr::from_multiple(&text).unwrap()
}

fn render_ours(scene: &Scene<'_>, options: &str) -> Vec<Value> {
    render(scene, "charts/rollgate", &format!("--set crds.install=false {options}"))
}

fn of_kind<'a>(objects: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(move |object| object["kind"] == kind)
}

fn every_webhook_and_policy_skips_excluded_namespaces(scene: Scene<'_>) {
    let objects = render_ours(&scene, "-f examples/routers/values.yaml --set excludedNamespaces={kube-system,vault}");
    let webhooks = of_kind(&objects, "MutatingWebhookConfiguration").flat_map(|it| items(&it["webhooks"]));
    let bindings = of_kind(&objects, "ValidatingAdmissionPolicyBinding").map(|it| &it["spec"]["matchResources"]);
    let scopes: Vec<&Value> = webhooks.chain(bindings).collect();
    assert!(scopes.len() > 20);
    let skip =
        json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["own", "kube-system", "vault"]});
    for scope in scopes {
        assert!(items(&scope["namespaceSelector"]["matchExpressions"]).contains(&skip), "{scope:#}");
    }
    let server = of_kind(&objects, "Deployment").next().unwrap();
    let arguments = items(&server["spec"]["template"]["spec"]["containers"][0]["args"]);
    assert!(
        ["kube-system", "vault"].iter().all(|name| arguments.contains(&json!(format!("--exclude-namespace={name}"))))
    );
    assert!(!json!(render_ours(&scene, "")).to_string().contains("--exclude-namespace"));
}

fn openshift_chooses_the_user(scene: Scene<'_>) {
    for (from, to) in
        [("tests/cluster/shop/Chart.yaml", "Chart.yaml"), ("examples/helm/rollgate-wait.yaml", "templates/wait.yaml")]
    {
        scene.lab.sandbox.write(&format!("hook-only/{to}"), std::fs::read(project().join(from)).unwrap()).unwrap();
    }
    let hook = scene.lab.sandbox.directory.join("hook-only").display().to_string();
    for (options, user) in [("", json!(65532)), ("--api-versions security.openshift.io/v1", Value::Null)] {
        let mut objects = render_ours(&scene, options);
        objects.extend(render(&scene, &hook, &format!("{options} --set rollgate.image=a,rollgate.workload=deploy/b")));
        let pods = of_kind(&objects, "Deployment").chain(of_kind(&objects, "Job"));
        let contexts = pods.map(|it| &it["spec"]["template"]["spec"]["securityContext"]);
        let users: Vec<Value> = contexts.map(|it| json!([it["runAsNonRoot"], it["runAsUser"]])).collect();
        assert_eq!(users, vec![json!([true, user]); 3]);
    }
}

fn aks_can_be_told_to_leave_the_webhooks_alone(scene: Scene<'_>) {
    let objects = render_ours(&scene, r"--set-string webhookAnnotations.admissions\.enforcer/disabled=true");
    let webhooks = of_kind(&objects, "MutatingWebhookConfiguration").next().unwrap();
    assert_eq!(webhooks["metadata"]["annotations"], json!({"admissions.enforcer/disabled": "true"}));
}

/// `helm upgrade --reuse-values` leaves out the defaults of newer values.
fn the_values_of_an_earlier_release_are_enough(scene: Scene<'_>) {
    let newer = [
        "excludedNamespaces",
        "ports",
        "hostNetwork",
        "dnsPolicy",
        "webhookAnnotations",
        "dashboard",
        "oidc",
        "tokenIssuers",
    ];
    let without = newer.map(|value| format!("--set {value}=null")).join(" ");
    assert_eq!(render_ours(&scene, &without), render_ours(&scene, ""));
}

const HOSTED: &str =
    "dashboard.enabled=true,dashboard.url=https://gate.test,oidc.issuerUrl=https://id.test,oidc.clientId=gate";

fn the_dashboard_can_be_reached(scene: Scene<'_>) {
    let options = format!(
        "--set {HOSTED},dashboard.ingress.enabled=true,dashboard.httpRoute.enabled=true,dashboard.httpRoute.parentRefs[0].name=lab,\
         networkPolicy.enabled=true,certificate.existingSecret=own,oidc.existingSecret=client,ports.dashboard=9000 \
         --set networkPolicy.dashboardFrom=null,oidc.scopes=null,dashboard.sessionLifetime=null -n {}",
        scene.namespace
    );
    let objects = render_ours(&scene, &options);
    let named = |kind| of_kind(&objects, kind).find(|it| it["metadata"]["name"] == "rollgate-dashboard").unwrap();
    let first = |kind| of_kind(&objects, kind).next().unwrap();
    let (service, ingress, route) = (named("Service"), named("Ingress"), named("HTTPRoute"));
    let pod = &first("Deployment")["spec"]["template"]["spec"];
    assert_eq!(service["spec"]["ports"], json!([{"name": "dashboard", "port": 80, "targetPort": "dashboard"}]));
    assert!(items(&pod["containers"][0]["ports"]).contains(&json!({"name": "dashboard", "containerPort": 9000})));
    for flag in
        ["--dashboard-address=[::]:9000", "--oidc-scopes=email,profile", "--oidc-client-secret-file=/oidc/clientSecret"]
    {
        assert!(items(&pod["containers"][0]["args"]).contains(&json!(flag)), "{flag}");
    }
    assert!(
        items(&pod["volumes"]).contains(&json!({"name": "oidc", "secret": {"secretName": "client", "optional": true}}))
    );
    assert_eq!([&ingress["spec"]["tls"][0]["hosts"], &route["spec"]["hostnames"]], [&json!(["gate.test"]); 2]);
    assert_eq!(first("NetworkPolicy")["spec"]["ingress"][3], json!({"ports": [{"port": "dashboard"}], "from": []}));
    assert!(items(&first("Role")["rules"]).iter().any(|rule| rule["resourceNames"] == json!(["rollgate-sessions"])));
    let all = [service, ingress, route, first("NetworkPolicy"), first("Deployment")].map(Value::clone);
    scene.kubectl("admin", "apply --dry-run=server -f -").input(&rollgate_lab::manifests::list(all)).ok();
    let off =
        render_ours(&scene, &format!("--set {HOSTED},dashboard.ingress.enabled=true --set dashboard.enabled=false"));
    assert_eq!(off, render_ours(&scene, ""));
}

fn the_crds_are_those_of_the_binary(scene: Scene<'_>) {
    let committed = std::fs::read_to_string(project().join("charts/rollgate/files/crds.yaml")).unwrap();
    assert!(scene.rollgate("nobody", "crds").ok().stdout == committed, "the CRDs have drifted; run deploy/generate.sh");
}

fn every_option_renders_the_same_twice(scene: Scene<'_>) {
    let options = "networkPolicy.enabled=true,certificate.existingSecret=own,podLabels.team=a,podAnnotations.note=b,priorityClassName=high,\
                   nodeSelector.pool=system,image.pullSecrets[0].name=pull,watchNamespaces={default},crds.install=false,\
                   maxRollouts=3,jobs.namespaces={default},failClosed.namespaces={*},flagger.namespaces={default},extraArgs={--shutdown-delay=9s}";
    let render = |more: &str| {
        scene
            .lab
            .helm(&format!("template second charts/rollgate -n {} --set {options}{more}", scene.namespace))
            .ok()
            .stdout
    };
    assert_eq!(render(""), render(""));
    assert!(!render("").contains("caBundle:") && !render("").contains("PRIVATE KEY"));
    scene.lab.kubectl("admin", "apply --dry-run=server -f -").input(&render("")).ok().says("networkpolicy");
    assert!(
        render("").contains("--shutdown-delay=9s")
            && render(&format!(",image.digest=sha256:{:064}", 0)).contains("0.1.0@sha256:")
    );
    let monitored = render(",serviceMonitor.enabled=true,prometheusRule.enabled=true");
    assert!(monitored.contains("kind: ServiceMonitor") && monitored.contains("alert: RollgateHasNoLeader"));
    scene.lab.kubectl("admin", "apply --dry-run=server --server-side --force-conflicts -k deploy").ok();
}

fn wrong_values_are_refused(scene: Scene<'_>) {
    let render = |values: &str| scene.lab.helm(&format!("template rollgate charts/rollgate -n own --set {values}"));
    render("replicas=3").refused("replicas");
    render("log.format=xml").refused("format");
    render("watchNamespaces={own}").refused("cannot gate its own namespace");
    render("watchNamespaces={a,b},excludedNamespaces={b}")
        .refused("b is in both watchNamespaces and excludedNamespaces");
    render("excludedNamespaces={*}").refused("excludedNamespaces");
    render("ports.webhook=443").refused("webhook");
    render("ports.webhook=8080").refused("need a port each");
    render("dashboard.enabled=true").refused("needs dashboard.url, oidc.issuerUrl and oidc.clientId");
    render(&format!("{HOSTED},dashboard.url=https://a.test/rollgate")).refused("with no path");
    render(&format!("{HOSTED},ports.dashboard=8080")).refused("need a port each");
    render(&format!("{HOSTED},dashboard.httpRoute.enabled=true")).refused("parentRefs");
    render("tokenIssuers[0].url=https://ci.test,tokenIssuers[0].audience=a,tokenIssuers[0].prefix=ci:")
        .refused("requiredClaims");
}

fn the_example_plans_are_accepted(scene: Scene<'_>) {
    scene.kubectl("admin", "apply --dry-run=server -f examples/plans.yaml").ok().says("four-eyes");
    scene.kubectl("admin", "apply --dry-run=server -f examples/k6/plan.yaml").ok();
    scene.kubectl("admin", "apply --dry-run=server -f examples/strategies").ok().says("office-hours");
    let pages = std::fs::read_dir(project().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|page| page.is_file());
    let manual: String =
        pages.chain([project().join("README.md")]).map(|page| std::fs::read_to_string(page).unwrap()).collect();
    let plans = manual.split("```").filter_map(|block| block.strip_prefix("yaml\napiVersion: rollgate.dev/v1"));
    let accept = |plan| {
        scene.kubectl("admin", "apply --dry-run=server -f -").input(&format!("apiVersion: rollgate.dev/v1{plan}")).ok()
    };
    assert!(plans.map(accept).count() >= 6);
}

fn a_release_names_its_image(scene: Scene<'_>) {
    let (lab, version) = (scene.lab, env!("CARGO_PKG_VERSION"));
    let (folder, path) =
        (lab.sandbox.directory.join("dist"), format!("{}:/usr/bin:/bin", lab.sandbox.programs.display()));
    let package = |arguments: &str| {
        lab.command(&project().join("deploy/package.sh"), "nobody", arguments).arg(&folder).env("PATH", &path)
    };
    package("registry.test/team 99.0.0").refused("Cargo.toml is of another version");
    package(&format!("https://Registry.test/ {version}")).refused("is no registry");
    package(&format!("registry.test:5000/team {version}")).ok();
    let chart = render(&scene, &format!("{}/rollgate-{version}.tgz", folder.display()), "");
    let plain: Vec<Value> =
        serde_saphyr::from_multiple(&std::fs::read_to_string(folder.join("rollgate.yaml")).unwrap()).unwrap();
    assert_eq!(plain[0]["kind"], "Namespace");
    for objects in [chart, plain] {
        let pod = &of_kind(&objects, "Deployment").next().unwrap()["spec"]["template"]["spec"];
        assert_eq!(pod["containers"][0]["image"], format!("registry.test:5000/team/rollgate:{version}"));
    }
}
