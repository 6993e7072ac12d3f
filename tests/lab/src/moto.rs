//! moto, which stands in for Amazon's STS and CloudWatch, and Amazon's own client library beside it.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use crate::{
    process::{Process, Run},
    programs,
    sandbox::Sandbox,
    try_until, wire,
};

const PACKAGES: [&str; 4] = ["moto[cloudwatch,sts]==5.2.7", "boto3==1.45.9", "flask==3.1.3", "flask-cors==6.0.5"];
const ADDRESS: &str = "10.2.0.3:5000";

/// Installs it from PyPI into `folder`, once. Call it outside of the sandbox, which has no network.
pub fn install(folder: &Path) -> Result<()> {
    let receipt = folder.join("installed");
    if fs::read_to_string(&receipt).ok() == Some(PACKAGES.join("\n")) {
        return Ok(());
    }
    eprintln!("Installing moto into {}. This happens once.", folder.display());
    let mut pip = Command::new(programs::install()?.join("python"));
    pip.args(["-m", "pip", "install", "-q", "--upgrade", "--target"]).arg(folder).args(PACKAGES);
    Run::new(pip).try_ok().context("cannot install moto")?;
    Ok(fs::write(receipt, PACKAGES.join("\n"))?)
}

pub struct Moto {
    /// On an address that the lab's installation allows.
    pub url: String,
    python: PathBuf,
    folder: PathBuf,
    _process: Option<Process>,
}

impl Moto {
    pub fn start(sandbox: &Sandbox, folder: &Path) -> Result<Self> {
        let (url, python) = (format!("http://{ADDRESS}"), sandbox.program("python"));
        let moto = Self { url, python, folder: folder.to_owned(), _process: None };
        let (host, port) = ADDRESS.split_once(':').context("no port")?;
        let process =
            Process::spawn(sandbox, "moto", moto.command().args(["-m", "moto.server", "-H", host, "-p", port]))?;
        try_until("moto to listen", || wire::connect(ADDRESS).ok())?;
        Ok(Self { _process: Some(process), ..moto })
    }

    /// A Python script, in which boto3 talks to this moto and to nothing else.
    pub fn script(&self, text: &str) -> Run {
        Run::new(self.command()).arg("-c").arg(text)
    }

    /// After this many further calls, it checks the signature, the session and the rights of each.
    pub fn authenticate_after(&self, calls: u32) -> Result<()> {
        let request = wire::request("POST /moto-api/reset-auth", &format!("Host: {ADDRESS}"), &calls.to_string());
        wire::exchange(wire::connect(ADDRESS)?, &request)?.is(200, "ok");
        Ok(())
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.python);
        command.env_clear().env("PYTHONPATH", &self.folder).env("HOME", &self.folder).envs([
            ("AWS_ENDPOINT_URL", self.url.as_str()),
            ("AWS_DEFAULT_REGION", "eu-west-1"),
            ("AWS_ACCESS_KEY_ID", "lab"),
            ("AWS_SECRET_ACCESS_KEY", "lab"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ]);
        command
    }
}
