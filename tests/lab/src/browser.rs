//! Headless Chromium, driven through its DevTools pipe.

use std::{
    io::{BufRead, BufReader, Write},
    path::PathBuf,
    process::{Child, ChildStdin, Command, Stdio},
    sync::mpsc::{Receiver, channel},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::{PATIENCE, api::text, programs, sandbox::Sandbox, try_until};

pub fn program() -> Option<PathBuf> {
    ["chromium", "chromium-browser", "google-chrome"].into_iter().find_map(programs::find)
}

pub struct Browser {
    child: Child,
    commands: ChildStdin,
    messages: Receiver<Value>,
    session: Option<String>,
    sent: u64,
    /// Uncaught exceptions, and breaches of the page's content security policy.
    pub faults: Vec<Value>,
}

impl Browser {
    pub fn start(sandbox: &Sandbox) -> Self {
        let profile = sandbox.directory.join(format!("scratch/browser-{:08x}", fastrand::u32(..)));
        let mut command = Command::new("sh");
        command
            .args(["-c", r#"exec "$0" "$@" 3<&0 4>&1 >/dev/null 2>&1"#])
            .arg(program().expect("Chromium is installed"));
        // Everything in the lab's namespaces is root, and Chromium has no sandbox of its own for root.
        command.args(["--headless", "--no-sandbox", "--remote-debugging-pipe", "--disable-background-networking"]);
        command.arg(format!("--user-data-dir={}", profile.display())).env("HOME", &profile);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("Chromium starts");
        let (commands, output) = child.stdin.take().zip(child.stdout.take()).expect("it has pipes");
        let (sender, messages) = channel();
        std::thread::spawn(move || {
            let mut lines = BufReader::new(output).split(0).map_while(Result::ok);
            lines.try_for_each(|bytes| sender.send(serde_json::from_slice(&bytes).unwrap_or_default()))
        });
        let mut browser = Self { child, commands, messages, session: None, sent: 0, faults: Vec::new() };
        browser.new_tab();
        browser
    }

    /// Opens an empty tab, which shares nothing but the profile with the others. Later calls go to it.
    pub fn new_tab(&mut self) {
        self.session = None;
        let target = self.call("Target.createTarget", json!({"url": "about:blank"}));
        let attached = self.call("Target.attachToTarget", json!({"targetId": target["targetId"], "flatten": true}));
        self.session = Some(text(&attached["sessionId"]).to_owned());
        ["Runtime.enable", "Log.enable"].into_iter().for_each(|method| drop(self.call(method, json!({}))));
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.sent += 1;
        let mut request = json!({"id": self.sent, "method": method, "params": params});
        self.session.iter().for_each(|session| request["sessionId"] = session.as_str().into());
        write!(self.commands, "{request}\0").expect("Chromium runs");
        loop {
            let mut message: Value = self.messages.recv_timeout(PATIENCE).expect("Chromium answers");
            if message["id"] == self.sent {
                return message["result"].take();
            }
            if message["method"] == "Runtime.exceptionThrown" || message["params"]["entry"]["source"] == "security" {
                self.faults.push(message);
            }
        }
    }

    pub fn open(&mut self, url: &str) {
        self.call("Page.navigate", json!({"url": url}));
    }

    pub fn evaluate(&mut self, script: &str) -> Value {
        self.call("Runtime.evaluate", json!({"expression": script, "returnByValue": true, "awaitPromise": true}))["result"]["value"].take()
    }

    #[track_caller]
    pub fn await_text(&mut self, phrase: &str) {
        let shown = |browser: &mut Self| browser.evaluate("document.body.innerText");
        let found = try_until(phrase, || text(&shown(self)).contains(phrase).then_some(()));
        assert!(found.is_ok(), "the page lacks {phrase:?}: {}", shown(self));
    }

    #[track_caller]
    pub fn await_true(&mut self, script: &str) {
        let found = try_until(script, || (self.evaluate(script) == true).then_some(()));
        assert!(found.is_ok(), "{script} does not hold on: {}", self.evaluate("document.body.innerText"));
    }

    #[track_caller]
    pub fn assert_lacks(&mut self, phrase: &str) {
        let shown = self.evaluate("document.body.innerText");
        assert!(!text(&shown).contains(phrase), "the page has {phrase:?}: {shown}");
    }

    /// Holds the mouse's button down on an element while `meanwhile` runs, and lets go at the same place on the screen.
    #[track_caller]
    pub fn click_slowly(&mut self, id: &str, meanwhile: impl FnOnce(&mut Self)) {
        let element = format!("document.getElementById({id:?})");
        self.await_true(&format!("{element}?.checkVisibility()"));
        let place = self.evaluate(&format!(
            "{element}.scrollIntoView({{block: 'nearest'}}), {element}.getClientRects()[0].toJSON()"
        ));
        let [x, y] = ["x", "y"].map(|axis| place[axis].as_f64().unwrap_or_default() + 8.0);
        let event = |kind: &str| json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1});
        self.call("Input.dispatchMouseEvent", event("mousePressed"));
        meanwhile(self);
        self.call("Input.dispatchMouseEvent", event("mouseReleased"));
    }

    #[track_caller]
    pub fn click(&mut self, id: &str) {
        self.click_slowly(id, |_| ());
    }

    /// Clicks a field, and types over its text.
    #[track_caller]
    pub fn fill(&mut self, id: &str, typed: &str) {
        self.click(id);
        self.evaluate("document.activeElement.select()");
        self.call("Input.insertText", json!({"text": typed}));
    }

    pub fn press(&mut self, key: &str) {
        let (code, typed) = match key {
            "Tab" => (9, ""),
            "Escape" => (27, ""),
            _ => (13, "\r"),
        };
        for kind in ["keyDown", "keyUp"] {
            let event = json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": typed});
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    /// Reaches an element with Tab, and presses Enter on it.
    #[track_caller]
    pub fn choose(&mut self, id: &str) {
        let reach = || {
            self.press("Tab");
            (self.evaluate("document.activeElement.id") == id).then_some(())
        };
        assert!(try_until(id, reach).is_ok(), "the keyboard does not reach {id}");
        self.press("Enter");
    }

    pub fn pretend(&mut self, width: u32, height: u32, scheme: &str) {
        let screen = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600});
        self.call("Emulation.setDeviceMetricsOverride", screen);
        self.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
    }

    /// Saves a picture in the folder that `ROLLGATE_LAB_SCREENSHOTS` names, if any.
    pub fn photograph(&mut self, name: &str) {
        let Some(folder) = std::env::var_os("ROLLGATE_LAB_SCREENSHOTS").map(PathBuf::from) else { return };
        let picture =
            STANDARD.decode(text(&self.call("Page.captureScreenshot", json!({}))["data"])).unwrap_or_default();
        std::fs::write(folder.join(format!("{name}.png")), picture).expect("the folder takes files");
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}
