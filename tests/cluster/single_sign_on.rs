//! The hosted dashboard on two replicas, in Chromium, with a real provider.

use std::{
    io::{BufRead, BufReader, Read, Write},
    path::Path,
};

use rollgate_lab::{
    API_SERVER_FLAGS,
    api::{items, text},
    browser::Browser,
    provider::{CLIENT_SECRET, Provider},
    scene::Scene,
    server::{NAMESPACE, address},
    try_until, until,
    wire::{self, Reply},
};
use serde_json::{Value, json};

use crate::PROVIDER;

crate::tests!(Cluster: people_sign_in_and_decide);

const ERIN: &str = "sso:erin@corp.test";

struct Visit<'a> {
    scene: Scene<'a>,
    provider: Provider,
    browser: Browser,
}

fn people_sign_in_and_decide(scene: Scene<'_>) {
    let mut scene = scene.start(&json!({"gates": {"confirmRollout": {"approvals": 2, "groups": ["idp:sre"]}}}));
    scene.release("v2");
    scene.await_gate(1, "confirm-rollout");
    let lab = scene.lab;
    let provider = Provider::start(&lab.sandbox, Path::new(PROVIDER), 1, None).unwrap();
    provider.set(json!({"accounts": accounts()}));
    let mut browser = Browser::start(&lab.sandbox);
    browser.call("Security.setIgnoreCertificateErrors", json!({"ignore": true}));
    let mut visit = Visit { scene, provider, browser };
    visit.install();
    visit.a_link_survives_the_sign_in();
    visit.other_sites_get_nowhere();
    visit.one_person_counts_once();
    visit.only_a_sound_token_signs_in();
    visit.a_session_outlives_the_provider_and_the_replicas();
    visit.a_sign_out_ends_every_copy();
    visit.claims_give_no_more_than_rbac_does();
    visit.sessions_end();
    visit.upgrade(&json!({"dashboard": {"enabled": false}}));
    lab.kubectl("admin", "delete clusterrolebinding sso").ok();
}

fn accounts() -> Value {
    let account =
        |name: &str, groups: Value| json!({"email": format!("{name}@corp.test"), "team": "shop", "groups": groups});
    // Like Entra's, these names cannot be compressed much.
    let many = |count| (0..count).map(|_| format!("{:032x}", fastrand::u128(..))).chain(["sre".into()]).collect();
    json!({
        "erin": account("erin", json!(["sre"])), "guest": account("guest", json!("system:masters")),
        "joiner": account("joiner", many(400)), "hoarder": account("hoarder", many(1500)),
        "unverified": {"email": "erin@corp.test", "email_verified": false, "team": "shop"},
        "outsider": {"email": "outsider@corp.test", "team": "other"},
    })
}

impl Visit<'_> {
    fn install(&self) {
        let (lab, Provider { url, dashboard, certificate, .. }) = (self.scene.lab, &self.provider);
        lab.sandbox.write("provider.crt", certificate).unwrap();
        let flags = format!(
            "--oidc-issuer-url={url} --oidc-client-id=rollgate --oidc-ca-file=provider.crt --oidc-username-claim=email \
             --oidc-username-prefix=sso: --oidc-groups-claim=groups --oidc-groups-prefix=idp: --oidc-required-claim=team=shop"
        );
        let flags = lab.sandbox.write(API_SERVER_FLAGS, flags).unwrap();
        lab.server.stop_all();
        lab.restart_api_server().unwrap();
        std::fs::remove_file(flags).unwrap();
        lab.kubectl("admin", "create clusterrolebinding sso --clusterrole rollgate-approver --group idp:sre").ok();
        self.upgrade(&json!({
            "dashboard": {"enabled": true, "url": dashboard},
            "oidc": {"issuerUrl": url, "clientId": "rollgate", "existingSecret": "oidc", "ca": certificate, "usernameClaim": "email",
                     "usernamePrefix": "sso:", "groupsClaim": "groups", "groupsPrefix": "idp:", "requiredClaims": {"team": "shop"}},
        }));
        self.start_replicas(&[]);
    }

    /// It leaves the replicas stopped.
    fn upgrade(&self, values: &Value) {
        let lab = self.scene.lab;
        lab.server.stop_all();
        let upgrade = format!("upgrade rollgate charts/rollgate -n {NAMESPACE} --reuse-values --force-conflicts -f -");
        lab.helm(&upgrade).input(values).ok();
    }

    fn start_replicas(&self, flags: &[&str]) {
        let lab = self.scene.lab;
        let secret = lab.sandbox.write("client-secret", format!("{CLIENT_SECRET}\n")).unwrap();
        let mounted = format!("--oidc-client-secret-file={}", secret.display());
        for replica in [1, 2] {
            lab.server.start(replica, &[&[mounted.as_str()], flags].concat());
        }
        until("the replicas to have the key", || self.codes("") == [401; 2]);
        lab.server.await_admission();
    }

    fn data(&self) -> String {
        format!("/api/revisions/{}/web-1", self.scene.namespace)
    }

    fn ask(&self, replica: u8, line: &str, headers: &str) -> Reply {
        wire::exchange(wire::connect(&address(replica, 8081)).unwrap(), &wire::request(line, headers, "")).unwrap()
    }

    /// What each replica answers to a request for data.
    fn codes(&self, cookies: &str) -> [u16; 2] {
        [1, 2].map(|replica| self.ask(replica, &format!("GET {}", self.data()), cookies).code)
    }

    /// The header that the browser sends to the dashboard.
    fn cookies(&mut self) -> String {
        let kept = self.browser.call("Network.getCookies", json!({"urls": [self.provider.dashboard]}));
        let pair = |cookie: &Value| {
            assert!(cookie["httpOnly"] == true && cookie["secure"] == true && cookie["sameSite"] == "Lax", "{cookie}");
            format!("{}={}", text(&cookie["name"]), text(&cookie["value"]))
        };
        format!("Cookie: {}", items(&kept["cookies"]).iter().map(pair).collect::<Vec<_>>().join("; "))
    }

    /// By way of an empty page, so that nothing on the last one can pass for the next.
    fn open(&mut self, url: &str) {
        self.browser.open("about:blank");
        self.await_address("about:blank");
        self.browser.open(url);
    }

    fn open_path(&mut self, path: &str) {
        self.open(&format!("{}{path}", self.provider.dashboard));
    }

    #[track_caller]
    fn await_address(&mut self, url: &str) {
        let has_come = try_until(url, || (self.browser.evaluate("location.href") == url).then_some(())).is_ok();
        assert!(has_come, "not at {url}: {}", self.browser.evaluate("location.href + ' ' + document.body.innerText"));
    }

    #[track_caller]
    fn await_path(&mut self, path: &str) {
        self.await_address(&format!("{}{path}", self.provider.dashboard));
    }

    fn log_in(&mut self, account: &str) {
        self.browser.await_text("Who are you?");
        self.browser
            .evaluate(&format!("document.forms[0].login.value = {}; document.forms[0].submit()", json!(account)));
    }

    fn begin_as(&mut self, account: &str) {
        self.browser.call("Network.clearBrowserCookies", json!({}));
        self.open_path("/");
        self.log_in(account);
    }

    /// With the options that the pages use, and under their referrer policy.
    fn post(&mut self, url: &str, more: &str) -> Value {
        let script = format!("fetch('{url}', {{method: 'POST', body: '{{}}', {more}}}).then(reply => reply.status)");
        self.browser.call("Runtime.evaluate", json!({"expression": script, "awaitPromise": true}))["result"]["value"]
            .take()
    }

    fn a_link_survives_the_sign_in(&mut self) {
        self.ask(1, &format!("GET {}", self.data()), "").is(401, r#"{"error""#);
        for path in ["/style.css", "/app.js", "/healthz", "/auth/signed-out"] {
            assert!(self.ask(1, &format!("GET {path}"), "").is(200, "").head.contains("default-src 'none'"));
        }
        let links = [format!("/revisions/{}/web-1", self.scene.namespace), "/workloads/a/deployments/b.js?c=d".into()];
        // Two sign-ins are under way at once, as in two tabs, and after more abandoned ones than a browser keeps.
        let forms = [&["/"; 13][..], &[links[0].as_str(), links[1].as_str()]].concat().into_iter().map(|link| {
            self.open_path(link);
            self.browser.await_text("Who are you?");
            text(&self.browser.evaluate("location.href")).to_owned()
        });
        let forms: Vec<String> = forms.collect();
        assert_eq!(self.cookies().matches("sign-in-").count(), 12);
        for (form, link) in forms[13..].iter().zip(&links) {
            self.open(form);
            self.log_in("erin");
            self.await_path(link);
        }
        let cookies = self.cookies();
        assert_eq!(self.codes(&cookies), [200; 2]);
        assert_eq!(self.codes(&cookies.replace("session-0=1.", "session-0=1.AAAA")), [401; 2]);
    }

    fn other_sites_get_nowhere(&mut self) {
        let (other, cookies) = (self.provider.url.clone(), self.cookies());
        for next in [
            other.clone(),
            other.replace("https:", ""),
            other.replace("https://", "/%5C"),
            other.replace("https://", "@"),
        ] {
            self.open_path(&format!("/auth/sign-in?next={next}"));
            self.await_path("/");
        }
        let foreign = format!("{other}/.well-known/openid-configuration");
        self.open(&foreign);
        self.browser.await_text("jwks_uri");
        let sign_out = format!("{}/auth/sign-out", self.provider.dashboard);
        assert_eq!(self.post(&sign_out, "mode: 'no-cors', credentials: 'include'"), 0);
        for path in [self.data(), "/auth/sign-out".into()] {
            for from in [&format!("Origin: {other}"), "Origin: null", "Sec-Fetch-Site: same-site", "Accept: */*"] {
                self.ask(1, &format!("POST {path}"), &format!("{cookies}\r\n{from}")).is(403, "own pages");
            }
        }
        let cookies = self.cookies();
        assert_eq!(self.codes(&cookies), [200; 2]);
    }

    fn one_person_counts_once(&mut self) {
        self.open_path(&format!("/revisions/{}/web-1", self.scene.namespace));
        self.browser.await_text(ERIN);
        self.browser.choose("confirm-rollout");
        until("the dialog", || self.browser.evaluate("document.activeElement.id") == "reason");
        self.browser.press("Enter");
        self.scene.await_message(1, &format!("1 of 2 approvals ({ERIN})"));

        let token = format!("--token={}", text(&self.provider.get("lastToken")));
        let ask = || self.scene.kubectl("nobody", "auth whoami -o json").arg(&token).try_ok().ok();
        let user = try_until("the API server to know the provider", ask).unwrap().json()["status"]["userInfo"].take();
        assert_eq!([&user["username"], &user["groups"]], [&json!(ERIN), &json!(["idp:sre", "system:authenticated"])]);
        let wish = json!([{"op": "add", "path": "/spec/decisions/-", "value": {"action": "confirm-rollout"}}]);
        self.scene.kubectl("nobody", &format!("patch rolloutrevision web-1 --type json -p {wish}")).arg(&token).ok();
        let decisions = self.scene.get("rolloutrevisions/web-1")["spec"]["decisions"].take();
        assert_eq!((items(&decisions).len(), &decisions[0]["groups"]), (1, &json!(["idp:sre"])));
    }

    fn only_a_sound_token_signs_in(&mut self) {
        let callback = text(&self.provider.get("lastCallback")).to_owned();
        self.ask(1, &format!("GET {callback}"), "").is(400, "has been used, has expired, or began in another browser");
        // Someone who has seen a code tries it in a sign-in of their own.
        let begun = self.ask(1, "GET /auth/sign-in", "").head;
        let cookie = begun.split("set-cookie: ").nth(1).unwrap().split(';').next().unwrap();
        let state = cookie.trim_start_matches("__Host-rollgate-sign-in-").split('=').next().unwrap();
        let code = callback.split(['?', '&']).find(|it| it.starts_with("code=")).unwrap();
        self.ask(2, &format!("GET /auth/callback?{code}&state={state}"), &format!("Cookie: {cookie}"))
            .is(403, "only once");

        self.begin_as("erin");
        self.browser.await_text(ERIN);
        let session =
            |visit: &mut Self| visit.cookies().split("; ").find(|it| it.contains("session-0")).map(str::to_owned);
        let before = session(self);
        for (change, phrase) in [
            (json!({"tamper": {"signer": "stranger"}}), "none of the issuer's keys has signed it"),
            (json!({"tamper": {"header": {"alg": "none"}}}), "not signed with a public key"),
            (json!({"tamper": {"claims": {"exp": 1000}}}), "it has expired"),
            (json!({"tamper": {"claims": {"aud": "wiki"}}}), "its audience is not rollgate"),
            (json!({"tamper": {"claims": {"aud": ["wiki", "rollgate"], "azp": "wiki"}}}), "issued to another client"),
            (json!({"tamper": {"claims": {"iss": "https://other.test"}}}), "its issuer is not"),
            (json!({"tamper": "replay"}), "belongs to another sign-in"),
            (json!({"tamper": null, "down": "/token"}), "cannot reach the provider"),
        ] {
            self.provider.set(change);
            self.open_path("/auth/sign-in?next=/?again");
            self.browser.await_text(phrase);
        }
        assert_eq!(session(self), before);
        self.provider.set(json!({"down": null}));
        self.provider.rotate();
        self.browser.choose("sign-in");
        self.await_path("/?again");
        assert_ne!(session(self), before);
    }

    fn a_session_outlives_the_provider_and_the_replicas(&mut self) {
        let cookies = self.cookies();
        self.provider.set(json!({"down": "/"}));
        self.upgrade(&json!({"log": {"level": "info"}}));
        self.start_replicas(&[]);
        assert_eq!(self.codes(&cookies), [200; 2]);
        self.open_path("/auth/sign-in");
        self.browser.await_text("cannot read the keys of");
        self.provider.set(json!({"down": null}));
        self.browser.choose("sign-in");
        self.browser.await_text(ERIN);
    }

    fn a_sign_out_ends_every_copy(&mut self) {
        let copy = self.cookies();
        let mut changes = BufReader::new(wire::connect(&address(2, 8081)).unwrap());
        changes.get_mut().write_all(&wire::request("GET /api/changes", &copy, "")).unwrap();
        assert!(changes.by_ref().lines().next().unwrap().unwrap().contains("200"));
        self.open_path("/auth/signed-out");
        self.browser.await_text("You are signed out");
        assert_eq!(self.post("/auth/sign-out", "credentials: 'omit'"), 204);
        self.open_path("/");
        self.browser.choose("sign-out");
        self.await_path("/auth/signed-out");
        assert!(!self.cookies().contains("session"));
        until("the copy to be refused", || self.codes(&copy) == [401; 2]);
        assert!(changes.lines().take(20).map(Result::unwrap).count() < 20, "the stream goes on");
        self.browser.choose("sign-in");
        self.browser.await_text(ERIN);
        assert_eq!(self.codes(&copy), [401; 2]);
    }

    fn claims_give_no_more_than_rbac_does(&mut self) {
        for (account, phrase) in [
            ("unverified", "email address is not verified"),
            ("outsider", "its claim team is"),
            ("hoarder", "1501 groups do not fit"),
            ("<b>nobody</b>", "access_denied <b>nobody</b>"),
        ] {
            self.begin_as(account);
            self.browser.await_text(phrase);
            assert_eq!(self.cookies(), "Cookie: ");
        }
        self.begin_as("guest");
        self.await_path("/");
        let (cookies, data) = (self.cookies(), self.data());
        self.ask(1, &format!("GET {data}"), &cookies).is(403, "sso:guest@corp.test");
        let uid = self.scene.get("rolloutrevisions/web-1")["metadata"]["uid"].take();
        let click = json!({"uid": uid, "action": "confirm-rollout"}).to_string();
        let decide = |visit: &mut Self| {
            let headers = format!(
                "{}\r\nOrigin: {}\r\nContent-Type: application/json",
                visit.cookies(),
                visit.provider.dashboard
            );
            wire::exchange(
                wire::connect(&address(2, 8081)).unwrap(),
                &wire::request(&format!("POST {data}"), &headers, &click),
            )
            .unwrap()
        };
        decide(self).is(403, "rollgate-approver");
        self.an_operator_sees_one_namespace();
        decide(self).is(403, "rollgate-approver");
        self.begin_as("joiner");
        self.browser.await_text("sso:joiner@corp.test");
        assert!(self.cookies().contains("session-2"));
        decide(self).is(200, "");
    }

    fn an_operator_sees_one_namespace(&mut self) {
        let other = Scene::new(self.scene.lab, "hidden").replicas(1).start(&json!({}));
        self.scene
            .kubectl("admin", "create rolebinding guest --clusterrole rollgate-operator --user sso:guest@corp.test")
            .ok();
        let cookies = self.cookies();
        until("the rights to count", || self.codes(&cookies) == [200; 2]);
        let listed = || self.ask(1, "GET /api/workloads", &cookies);
        until("the list", || listed().body.contains(&self.scene.namespace));
        assert!(!listed().body.contains("hidden"));
        for path in ["workloads?namespace=hidden", "workloads/hidden/deployments/web", "revisions/hidden/web-1"] {
            self.ask(1, &format!("GET /api/{path}"), &cookies).is(403, "in namespace hidden");
        }
        self.open_path(&format!("/revisions/{}/web-1", self.scene.namespace));
        self.browser.await_text("Roll back");
        assert_eq!(
            self.browser.evaluate("[...document.querySelectorAll('main button')].map(it => it.id).sort()"),
            json!(["pause", "rollback"])
        );
        other.clear();
    }

    fn sessions_end(&mut self) {
        let (lab, cookies) = (self.scene.lab, self.cookies());
        self.open("about:blank");
        drop(lab.server.remove(2));
        lab.server.start(2, &["--session-lifetime=5s"]);
        until("the session to expire", || self.codes(&cookies) == [200, 401]);
        lab.kubectl("admin", &format!("delete secret rollgate-sessions -n {NAMESPACE}")).ok();
        until("a new key", || self.codes(&cookies) == [401; 2]);
        let log = lab.server.log();
        assert!(log.contains("signed in") && !log.contains(CLIENT_SECRET) && !log.contains("eyJ"));
    }
}
