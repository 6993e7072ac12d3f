//! An OpenID Connect provider: `oidc-provider` from npm, run by `tests/lab/provider.mjs`.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    process::{Process, Run},
    programs,
    sandbox::Sandbox,
    try_until, wire,
};

/// The last line that runs on Node.js 18 and 20.
const PACKAGE: &str = "oidc-provider@8.8.1";
/// It needs escaping in a header and in a form.
pub const CLIENT_SECRET: &str = "lab: a+b/c%";

pub fn can_run() -> bool {
    ["node", "npm"].into_iter().all(|name| programs::find(name).is_some())
}

/// Installs it into `folder`, once. Call it outside of the sandbox, which has no network.
pub fn install(folder: &Path) -> Result<()> {
    let receipt = folder.join("installed");
    if fs::read_to_string(&receipt).ok().as_deref() != Some(PACKAGE) {
        eprintln!("Installing {PACKAGE} into {}. This happens once.", folder.display());
        fs::create_dir_all(folder)?;
        let npm = Run::new(Command::new("npm")).arg("install").arg("--ignore-scripts").arg("--prefix").arg(folder);
        npm.arg(PACKAGE).try_ok().context("cannot install the OpenID Connect provider")?;
        fs::write(receipt, PACKAGE)?;
    }
    Ok(fs::write(folder.join("provider.mjs"), include_str!("../provider.mjs"))?)
}

pub struct Provider {
    pub url: String,
    /// Where replicas 1 and 2 serve the dashboard in turn, with TLS.
    pub dashboard: String,
    /// The certificate of both, in PEM.
    pub certificate: String,
    control: String,
    _process: Process,
}

impl Provider {
    /// It listens on `10.4.NUMBER.1`, and has that for its name unless one is given.
    pub fn start(sandbox: &Sandbox, folder: &Path, number: u8, name: Option<&str>) -> Result<Self> {
        let [host, front] = [1, 2].map(|last| format!("10.4.{number}.{last}"));
        let name = name.unwrap_or(&host);
        let pair = rcgen::generate_simple_self_signed([name.to_owned(), front.clone()])?;
        let (url, certificate, control) = (format!("https://{name}:9443"), pair.cert.pem(), format!("{host}:9080"));
        let settings = json!({"issuer": url, "host": host, "front": front, "replicas": ["10.1.0.1", "10.1.0.2"],
                              "cert": certificate, "key": pair.signing_key.serialize_pem(), "secret": CLIENT_SECRET});
        let mut node = Command::new("node");
        node.arg(folder.join("provider.mjs")).arg(settings.to_string());
        let mut process = Process::spawn(sandbox, &format!("provider-{number}"), &mut node)?;
        try_until("the provider", || (process.exit_code().is_some() || wire::connect(&control).is_ok()).then_some(()))?;
        ensure!(process.exit_code().is_none(), "the provider ended: {}", process.log());
        Ok(Self { url, dashboard: format!("https://{front}:9443"), certificate, control, _process: process })
    }

    /// Changes these fields of the script's `state`, and returns all of it.
    pub fn set(&self, fields: Value) -> Value {
        self.order("set", &fields).json()
    }

    pub fn get(&self, field: &str) -> Value {
        self.set(json!({}))[field].take()
    }

    /// A token by one of the script's recipes.
    pub fn mint(&self, recipe: Value) -> String {
        self.order("mint", &recipe).body
    }

    /// Withdraws its keys, and signs with new ones.
    pub fn rotate(&self) {
        self.order("rotate", &json!({}));
    }

    fn order(&self, path: &str, body: &Value) -> wire::Reply {
        let request = wire::request(&format!("POST /{path}"), "", &body.to_string());
        wire::connect(&self.control).and_then(|stream| wire::exchange(stream, &request)).expect("the provider answers")
    }
}
