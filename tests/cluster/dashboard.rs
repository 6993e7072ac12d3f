//! The dashboard, in Chromium.

use rollgate_lab::{
    browser::Browser,
    process::{Process, Run},
    scene::Scene,
    try_until, until, wire,
};
use serde_json::json;

use crate::gated;

crate::tests!(Browser: a_release_is_decided_by_keyboard);

const MARKUP: &str = "<img src=x onerror=alert(1)><b>bold</b>";

/// Starts `rollgate dashboard` for the scene's namespace, and returns its link.
pub fn serve(scene: &Scene<'_>, user: &str) -> (Process, String) {
    start(scene, scene.rollgate(user, "dashboard"))
}

pub fn start(scene: &Scene<'_>, command: Run) -> (Process, String) {
    let process = command.spawn(&scene.lab.sandbox, &format!("dashboard-{:08x}", fastrand::u32(..)));
    let link = try_until("the link", || Some(process.log().split_once('\n')?.0.to_owned())).unwrap();
    (process, link)
}

fn assert_guarded(link: &str) {
    let (address, token) = link.trim_start_matches("http://").split_once("/#token=").unwrap();
    let get = |host: &str, more: &str| {
        let request = wire::request("GET /api/revisions", &format!("Host: {host}\r\n{more}"), "");
        wire::exchange(wire::connect(address).unwrap(), &request).unwrap()
    };
    let bearer = format!("Authorization: Bearer {token}");
    assert!(get(address, &bearer).is(200, "alice").head.contains("default-src 'none'"));
    get(address, "Authorization: Bearer guess").is(401, "open the link");
    get("rebound.test", &bearer).is(403, "own page");
    get(address, &format!("{bearer}\r\nOrigin: http://other.test")).is(403, "own page");
}

fn decide(browser: &mut Browser, action: &str, reason: &str) {
    browser.choose(action);
    until("the dialog", || browser.evaluate("document.activeElement.id") == "reason");
    browser.call("Input.insertText", json!({"text": reason}));
    browser.press("Enter");
    browser.await_text(&format!("alice decided {action}: {reason}"));
}

fn a_release_is_decided_by_keyboard(scene: Scene<'_>) {
    let mut scene = Scene::new(scene.lab, "shop");
    let mut plan = gated(json!([{"weight": 10, "duration": "4s"}, {"weight": 25, "duration": "4s"}, {"weight": 50}]));
    plan["analysis"] =
        json!({"interval": "1s", "checks": [{"name": "smoke", "probe": {"rate": 20, "minSuccessRate": 99}}]});
    scene = scene.start(&plan);
    let ((_alice, link), (_dev, watching)) = (serve(&scene, "alice"), serve(&scene, "dev"));
    assert_guarded(&link);
    let mut browser = Browser::start(&scene.lab.sandbox);
    browser.pretend(1100, 920, "light");
    browser.open(&link);
    browser.await_text("Nothing needs your approval");
    scene.release("v2");
    until("the revision to wait for alice", || browser.evaluate("document.title") == "(1) Rollgate");
    browser.photograph("overview");
    browser.choose("shop/web-1");
    browser.await_text("image: app:v2");
    decide(&mut browser, "confirm-rollout", "the diff looks right");
    browser.await_text("Approve the promotion");
    browser.await_text("Traffic: 50%");
    assert_eq!(browser.evaluate("document.querySelectorAll('.chart polyline, .chart .limit').length"), 3);
    browser.photograph("dashboard");
    let background = "getComputedStyle(document.body).backgroundColor";
    let light = browser.evaluate(background);
    browser.pretend(360, 1400, "dark");
    assert_ne!(browser.evaluate(background), light);
    decide(&mut browser, "rollback", MARKUP);
    scene.await_phase(1, "Failed");
    browser.await_text("Retry");
    assert_eq!(browser.evaluate("document.querySelector('#timeline').innerText.split('<img').length - 1"), 1);
    browser.await_text("Traffic while it ran");

    scene.workload["metadata"]["annotations"] = json!({"rollgate.dev/release": MARKUP});
    scene.edit("v3", &[("NOTE", &MARKUP.repeat(3))]);
    scene.apply();
    scene.await_gate(2, "confirm-rollout");
    browser.open(&watching);
    browser.await_text("Needs someone");
    browser.await_text("Nothing needs your approval");
    browser.photograph("phone-overview");
    browser.choose("shop/web-2");
    browser.await_text("you can only watch");
    browser.await_text(&format!("release {MARKUP}"));
    browser.photograph("phone");
    assert_eq!(browser.evaluate("document.querySelectorAll('main img, main b, main button').length"), 0);
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), 360);
    assert_eq!(browser.faults, [json!(null); 0]);
}
