//! An Alertmanager for one test.

use std::{path::PathBuf, process::Command};

use anyhow::{Context, Result};
use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};

use crate::{process::Process, programs, scene::Scene, try_until, wire};

/// conda-forge has none, so it is Debian's, or else the makers' own.
pub fn program() -> Option<PathBuf> {
    ["prometheus-alertmanager", "alertmanager"].into_iter().find_map(programs::find)
}

pub struct Alertmanager {
    address: String,
    _process: Process,
}

impl Alertmanager {
    /// `address` must be one that the lab's installation allows. An alert with the label `inhibits` inhibits all others.
    pub fn start(scene: &Scene<'_>, address: &str) -> Result<Self> {
        let (sandbox, name) = (&scene.lab.sandbox, format!("alertmanager-{}", scene.namespace));
        let inhibition = json!({"source_matchers": ["inhibits=yes"], "target_matchers": ["inhibits!=yes"]});
        let config =
            json!({"route": {"receiver": "none"}, "receivers": [{"name": "none"}], "inhibit_rules": [inhibition]});
        let mut command = Command::new(program().context("install the package prometheus-alertmanager")?);
        command.arg("--config.file").arg(sandbox.write(&format!("{name}.yaml"), config.to_string())?);
        command.arg("--storage.path").arg(sandbox.directory.join("scratch").join(&name));
        command.args([&format!("--web.listen-address={address}"), "--cluster.listen-address="]);
        let process = Process::spawn(sandbox, &name, &mut command)?;
        try_until("Alertmanager to listen", || wire::connect(address).ok())?;
        Ok(Self { address: address.to_owned(), _process: process })
    }

    /// For an hour, or with `false` no longer.
    pub fn fire(&self, labels: Value, fires: bool) {
        let now = Timestamp::now();
        let end = if fires { now + 1.hour() } else { now };
        self.post("alerts", &json!([{"labels": labels, "startsAt": now - 1.minute(), "endsAt": end}]));
    }

    pub fn silence(&self, alert: &str) {
        let (now, matchers) = (Timestamp::now(), json!([{"name": "alertname", "value": alert, "isRegex": false}]));
        let silence = json!({"matchers": matchers, "startsAt": now, "endsAt": now + 1.hour(), "createdBy": "lab", "comment": "known"});
        self.post("silences", &silence);
    }

    fn post(&self, resource: &str, body: &Value) {
        let request =
            wire::request(&format!("POST /api/v2/{resource}"), "Content-Type: application/json", &body.to_string());
        wire::connect(&self.address)
            .and_then(|stream| wire::exchange(stream, &request))
            .expect("it answers")
            .is(200, "");
    }
}
