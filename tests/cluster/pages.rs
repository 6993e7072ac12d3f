//! What the dashboard's pages show, and how they behave while things change, in Chromium.

use std::time::Instant;

use futures::{StreamExt, stream};
use http::Method;
use rollgate::model::{hash::template_hash, json::Json};
use rollgate_lab::{
    api::{path, text},
    browser::Browser,
    manifests,
    receiver::Receiver,
    scene::Scene,
    until,
};
use serde_json::json;

use crate::{
    config::{configured, edit_config},
    daemon_sets::by_nodes,
    dashboard::{serve, start},
};

crate::tests!(Browser:
    an_approver_sees_what_changes_and_what_holds_it,
    a_page_stays_true_and_usable_while_things_change,
    a_daemon_set_is_followed_with_rights_in_one_namespace,
    many_workloads_are_searched_and_paged,
);

const DIALOG_IS_OPEN: &str = "document.querySelector('dialog').open";
const BUTTONS: &str = "[...document.querySelectorAll('main button')].map((it) => it.id).join(' ')";

fn browse(scene: &Scene<'_>) -> Browser {
    let mut browser = Browser::start(&scene.lab.sandbox);
    browser.pretend(1100, 760, "light");
    browser
}

/// The printed link, with another page in it.
fn at(link: &str, page: &str) -> String {
    link.replace("/#", &format!("{page}#"))
}

fn origin(link: &str) -> &str {
    link.split_once("/#").unwrap().0
}

fn decide(browser: &mut Browser, action: &str) {
    browser.click(action);
    browser.click("confirm");
    browser.await_true(&format!("!{DIALOG_IS_OPEN}"));
}

/// One pod, which stops at once.
fn small(scene: Scene<'_>) -> Scene<'_> {
    let mut scene = scene.replicas(1);
    scene.container().as_object_mut().unwrap().remove("lifecycle");
    scene
}

fn an_approver_sees_what_changes_and_what_holds_it(scene: Scene<'_>) {
    let (mut scene, receiver) = (small(scene), Receiver::start().unwrap());
    let set_secret = |scene: &Scene<'_>, value: &str| {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"password": value},
                            "metadata": {"name": "login", "labels": {"rollgate.dev/gated": "true"}}});
        scene.kubectl("dev", "apply -f -").input(&secret).ok();
    };
    set_secret(&scene, "open-sesame");
    scene.workload["spec"]["template"]["spec"]["volumes"] =
        json!([{"name": "login", "secret": {"secretName": "login"}}]);
    let scene = configured(scene);
    receiver.answer("tickets", Some(403));
    scene.set_plan(&json!({"gateConfig": true, "gates": {"confirmRollout": {"timeout": "24h"}},
                           "hooks": [{"name": "tickets", "type": "confirm-rollout", "url": receiver.url("tickets")}]}));
    let snapshots =
        || scene.get("deployments/web")["spec"]["template"]["metadata"]["annotations"]["rollgate.dev/config"].clone();
    let before = snapshots();
    edit_config(&scene, "v1-edited");
    set_secret(&scene, "shut-sesame");
    until("both edits to be held", || text(&snapshots()).split(',').all(|it| !text(&before).contains(it)));
    let ((_dev, editor), (_alice, approver), mut browser) =
        (serve(&scene, "dev"), serve(&scene, "alice"), browse(&scene));
    scene.kubectl("lead", "set env deploy/web COLOUR=blue").ok();
    scene.kubectl("dev", "set image deploy/web app=app:v2").ok();
    // A link names the template as its author applied it, with no snapshots.
    let mut template = scene.get("deployments/web")["spec"]["template"].take();
    template.set_annotation("rollgate.dev/config", None);
    let hash = template_hash(&template);
    let changes = format!("/workloads/{}/deployments/web/changes", scene.namespace);

    browser.open(&at(&editor, &format!("{changes}/{hash}")));
    browser.await_text("ConfigMap settings, key VERSION\n-v1\n+v1-edited");
    for phrase in [
        "Container app",
        "+image: app:v2",
        "never shows a Secret's values",
        "requested by dev, with changes by",
        "lead",
    ] {
        browser.await_text(phrase);
    }
    browser.await_text("Hook tickets must agree before this gate opens: status 403");
    browser.await_text("It is rolled back unless it is approved by");
    ["rollgate approve", "rollgate.dev/config"].into_iter().for_each(|phrase| browser.assert_lacks(phrase));
    let sent =
        browser.evaluate("import('/server.js').then((it) => it.call(`/api${location.pathname}`)).then(JSON.stringify)");
    // The last two are the values in base64.
    let leaks = ["sesame", "b3Blbi1zZXNhbW", "c2h1dC1zZXNhbW"].map(|value| text(&sent).contains(value));
    assert!(text(&sent).contains("v1-edited") && leaks == [false; 3], "{sent}");
    browser.photograph("config");
    let links = r#"Promise.all([import('/server.js'), import('/evidence.js')]).then(async ([server, page]) => {
        const data = await server.call(`/api${location.pathname}`);
        data.hooks = ['https://reports.test/1', 'javascript:alert(1)'].map((url) => ({...data.hooks[0], url}));
        return [...page.evidence(data).pop().querySelectorAll('a')].map((it) => `${it.href} ${it.rel}`);
    })"#;
    assert_eq!(browser.evaluate(links), json!(["https://reports.test/1 noopener noreferrer"]));

    let page = browser.evaluate("location.pathname");
    browser.open(&at(&approver, text(&page)));
    browser.await_text("Its values are not shown, because alice may not get configmaps");
    browser.await_text("Next: rollgate approve deploy/web");
    browser.assert_lacks("v1-edited");
    browser.click("confirm-rollout");
    browser.await_text("does not show you all that this revision changes");
    browser.open(&at(&approver, &format!("{changes}/0123")));
    browser.await_text("No revision has exactly the template");
    browser.click(&format!("{}/web-1", scene.namespace));
    browser.await_text("When it ended: Every pod runs the new template");
    browser.assert_lacks("on the new pods");
    browser.click("workload");
    browser.await_text("A change by dev is held");
    browser.photograph("workload");
    assert_eq!(browser.faults, [json!(null); 0]);
}

fn a_page_stays_true_and_usable_while_things_change(scene: Scene<'_>) {
    let mut plan = crate::gated(json!([{"weight": 50}]));
    plan["traffic"]["drain"] = "0s".into();
    plan["analysis"] = json!({"interval": "1s", "failureThreshold": 100, "checks": [
        {"name": "quick", "probe": {"rate": 2, "timeout": "10s", "minSuccessRate": 99.995, "maxP99": "500ms"}},
        {"name": "wording", "mode": "Report", "probe": {"rate": 2, "timeout": "10s", "expectText": "absent"}},
    ]});
    let mut scene = small(scene).start(&plan);
    let ((dashboard, link), mut browser) = (serve(&scene, "alice"), browse(&scene));
    scene.edit("v2", &[("DELAY", "700")]);
    scene.apply();
    browser.open(&link);
    browser.await_text("revision 1");
    for _ in 0..7 {
        browser.new_tab();
        browser.open(&format!("{}/#/{}/web-1", origin(&link), scene.namespace));
        browser.await_text("Approve the start");
    }
    browser.pretend(1100, 500, "light");

    browser.click("confirm-rollout");
    dashboard.signal("STOP");
    browser.click("confirm");
    browser.await_text("It can no longer be cancelled");
    browser.click("cancel");
    (0..3).for_each(|_| browser.press("Escape"));
    browser.await_true(DIALOG_IS_OPEN);
    dashboard.signal("CONT");
    browser.await_text("alice decided confirm-rollout");
    browser.await_true(&format!("!{DIALOG_IS_OPEN}"));

    browser.await_text("ms (at most 500 ms)");
    browser.await_text("Successful requests: 100% (at least 99.995%)");
    browser.await_text("wording Only reports");
    let dots = "[...document.querySelectorAll('#check-quick figure')].map((it) => [...it.querySelectorAll('circle')].pop().className.baseVal)";
    assert_eq!(browser.evaluate(dots), json!(["void", "failed"]));
    assert_eq!(browser.evaluate("document.querySelectorAll('#check-wording .bad').length"), 0);
    let amounts = "import('/charts.js').then(({amount}) => [amount(99.999995, '%'), amount(500000001, '', [5e8]), amount(1 / 3, 'ms')])";
    assert_eq!(browser.evaluate(amounts), json!(["99.999995%", "500.000001M", "0.33333 ms"]));

    let await_redraw = |browser: &mut Browser| {
        let drawing = "document.querySelector('#traffic polyline').getAttribute('points')";
        let before = browser.evaluate(drawing);
        browser.await_true(&format!("{drawing} !== {before}"));
    };
    browser.evaluate("document.getElementById('pause').focus(), getSelection().selectAllChildren(document.querySelector('pre .good')), scrollTo(0, 90)");
    let place =
        "[document.activeElement.id, getSelection().anchorNode.textContent, getSelection().isCollapsed, scrollY]";
    let before = browser.evaluate(place);
    await_redraw(&mut browser);
    assert_eq!((browser.evaluate(place), &before[0], &before[2]), (before.clone(), &json!("pause"), &json!(false)));
    browser.pretend(1100, 1300, "dark");
    browser.photograph("checks");
    browser.click_slowly("rollback", await_redraw);
    browser.await_true(DIALOG_IS_OPEN);
    browser.click("confirm");
    browser.await_text("It is held, and does not run");

    scene.set_plan(&by_nodes(json!([])));
    decide(&mut browser, "retry");
    browser.await_text("deploy/web, revision 2");
    browser.click("older");
    browser.await_text("This template did not become the stable one");
    browser.assert_lacks("on the new pods");
    assert_eq!(browser.evaluate(BUTTONS), "");
    browser.click("newer");
    browser.click("confirm-rollout");
    scene.post("bob", 2, "rollback", "").is(200, "");
    browser.await_text("This decision is no longer open");
    browser.click("cancel");
    browser.await_true(&format!("{BUTTONS} === 'retry'"));
    scene.kubectl("admin", "delete rolloutrevision web-2").ok();
    browser.await_text("it may have been deleted");
    assert_eq!(browser.evaluate(BUTTONS), "");

    browser.click("workload");
    browser.click(&format!("{}/web-1", scene.namespace));
    browser.await_text("Timeline");
    browser.pretend(360, 500, "light");
    browser.evaluate("scrollTo(0, 600)");
    drop(dashboard);
    browser.await_text("This page is out of date");
    assert_eq!(browser.evaluate("scrollY > 0 && document.elementFromPoint(20, innerHeight - 5).id"), "problem");
    assert_eq!(browser.faults, [json!(null); 0]);
}

fn a_daemon_set_is_followed_with_rights_in_one_namespace(scene: Scene<'_>) {
    let mut scene = scene.daemon_set(2, 1.into());
    scene.set_plan(&by_nodes(json!([{"replicas": 1, "nodes": {"selector": {"zone": "1"}}}])));
    scene.apply();
    let (stranger, link) = start(&scene, scene.lab.rollgate("nobody", "dashboard"));
    let mut browser = browse(&scene);
    browser.open(origin(&link));
    browser.await_text("the link that `rollgate dashboard` printed");
    browser.open(&link);
    browser.await_text("start `rollgate dashboard -n NAMESPACE`; otherwise ask for a RoleBinding");
    browser.photograph("no-rights");
    scene.kubectl("admin", "create rolebinding team --clusterrole rollgate-approver --user nobody").ok();
    browser.fill("namespace", &scene.namespace);
    browser.press("Enter");
    browser.await_text("app:v1, plan careful");
    until("the stable pods", || scene.get("daemonsets/web")["status"]["numberAvailable"] == 2);
    scene.release("v2");
    browser.await_true("document.title === '(1) Rollgate'");
    browser.click(&format!("{}/web.ds-1", scene.namespace));
    browser.await_text("replicas 1, on nodes with zone=1");
    decide(&mut browser, "confirm-rollout");
    browser.await_text("Approve the promotion");
    browser.await_text(&format!("Canary nodes: {}", scene.node(1)));
    ["raffic", "%"].into_iter().for_each(|phrase| browser.assert_lacks(phrase));
    browser.photograph("daemon-set");
    drop(stranger);

    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "stopper"},
        "rules": [{"apiGroups": ["rollgate.dev"], "resources": ["rolloutrevisions"], "verbs": ["get", "list", "patch", "stop"]}]});
    scene.kubectl("admin", "apply -f -").input(&role).ok();
    scene.kubectl("admin", "create rolebinding stopper --role stopper --user nobody").ok();
    scene.kubectl("admin", "delete rolebinding team").ok();
    let (_stopper, link) = serve(&scene, "nobody");
    browser.open(&link);
    browser.await_text("Where you may not list daemonsets");
    browser.click(&format!("{}/web.ds-1", scene.namespace));
    browser.await_text("you can only pause and roll back");
    browser.await_text("Next: rollgate wait ds/web");
    assert_eq!(browser.evaluate(BUTTONS), "rollback pause");
    browser.open(&at(&link, "/revisions/default/web-1"));
    browser.await_text("does not show namespace default");
    assert_eq!(browser.faults, [json!(null); 0]);
}

fn many_workloads_are_searched_and_paged(scene: Scene<'_>) {
    let count: usize = std::env::var("ROLLGATE_LAB_WORKLOADS").map_or(110, |count| count.parse().unwrap());
    let mut scene = scene.replicas(0);
    scene.set_plan(&json!({"gates": {"confirmRollout": {}}, "historyLimit": 20}));
    scene.apply();
    for number in 1..=13 {
        scene.release(&format!("v1.{number}"));
        scene.await_gate(number, "confirm-rollout");
    }
    scene.post("bob", 13, "rollback", "").is(200, "");
    scene.await_phase(13, "Failed");
    // They come last, because thousands of them keep the cluster busy for minutes.
    let (api, deployments) = (&scene.lab.api, path(&scene.namespace, "deployments"));
    let create = async |number| {
        let workload = manifests::deployment(&format!("idle-{number:04}"), &format!("build-{number}."), 0);
        api.call(Method::POST, &deployments, &workload).await.unwrap()
    };
    api.runtime.block_on(stream::iter(1..count).map(create).buffer_unordered(8).count());

    let ((dashboard, link), mut browser) = (serve(&scene, "alice"), browse(&scene));
    let (rows, began) = ("document.querySelectorAll('.row')", Instant::now());
    browser.open(&link);
    browser.await_text("1 to 50 of");
    let first_draw = began.elapsed();
    assert_eq!(
        browser.evaluate("document.querySelector('#show-all small').innerText.replace(',', '')"),
        count.to_string()
    );
    browser.await_true(&format!(
        "{rows}.length === 50 && {rows}[0].matches('#stuck *') && {rows}[0].innerText.includes('Rolled back by bob')"
    ));
    browser.photograph("many");
    let costs = browser.evaluate(
        "Promise.all(['/server.js', '/elements.js', '/overview.js'].map((it) => import(it))).then(async ([server, elements, page]) => {
            const [asked, data, answered] = [performance.now(), await server.call('/api/workloads'), performance.now()];
            elements.patch(elements.find('main'), page.overview(data));
            return {bytes: JSON.stringify(data).length, callMillis: answered - asked, redrawMillis: performance.now() - answered};
        })",
    );
    browser.click("next-page");
    browser.await_text("51 to 100 of");
    browser.await_text("idle-0050");
    let began = Instant::now();
    browser.fill("search", "CAREFUL build-107.");
    browser.await_true(&format!("{rows}.length === 1 && {rows}[0].innerText.includes('idle-0107')"));
    let (search, status) = (began.elapsed(), std::fs::read_to_string(format!("/proc/{}/status", dashboard.id())));
    let memory = status.iter().flat_map(|it| it.lines()).find(|line| line.starts_with("VmHWM")).unwrap_or_default();
    println!("{count} workloads: first draw {first_draw:?}, search {search:?}, {costs}, {memory}");
    assert_eq!(
        browser.evaluate("[document.activeElement.id, location.search]"),
        json!(["search", "?search=CAREFUL+build-107."])
    );
    browser.click("show-stuck");
    browser.await_text("No workload matches");
    browser.fill("search", "web");
    browser.click(&format!("{}/deploy/web", scene.namespace));
    browser.await_text("The template of revision 13 was rejected, and stays held");
    assert_eq!(browser.evaluate(&format!("{rows}.length")), 13);
    browser.evaluate("history.back()");
    browser.await_true("document.getElementById('search')?.value === 'web'");
    assert_eq!(browser.faults, [json!(null); 0]);
}
