//! Installs the lab's programs from conda-forge into a cache, once.

use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

const KUBERNETES: &str = "1.34.3";
const OTHERS: [&str; 7] =
    ["etcd=3.4.16", "kubernetes-helm=4.2", "traefik=3.7.1", "prometheus=2.34", "k6=1.2", "lua=5.5", "python=3.12"];
const ARGO_CD: [&str; 2] = ["argocd-cli=3.3.6", "redis-server=8"];
const RATTLER: &str = "py-rattler==0.22.*";

pub(crate) const FOLDER: &str = "ROLLGATE_LAB_BIN";
pub(crate) const ARGO_CD_FOLDER: &str = "ROLLGATE_LAB_ARGO_CD_BIN";

/// The folder with the programs.
pub fn install() -> Result<PathBuf> {
    if let Some(folder) = env::var_os(FOLDER) {
        return Ok(folder.into());
    }
    let version = env::var("ROLLGATE_LAB_KUBERNETES").unwrap_or_else(|_| KUBERNETES.into());
    ensure!(
        version.split('.').all(|part| part.parse::<u16>().is_ok()),
        "ROLLGATE_LAB_KUBERNETES is {version:?}; give a version such as {KUBERNETES}"
    );
    let kubernetes = ["server", "client", "node"].map(|part| format!("kubernetes-{part}={version}"));
    let packages: Vec<&str> = kubernetes.iter().map(String::as_str).chain(OTHERS).collect();
    let suffix = if version == KUBERNETES { String::new() } else { format!("-{version}") };
    install_set(&format!("Kubernetes {version}, Traefik and the lab's other programs"), &suffix, &packages)
}

/// The folder with Argo CD and Redis, which only a real node needs.
pub(crate) fn install_argo_cd() -> Result<PathBuf> {
    match env::var_os(ARGO_CD_FOLDER).or_else(|| env::var_os(FOLDER)) {
        Some(folder) => Ok(folder.into()),
        None => install_set("Argo CD", "-argo-cd", &ARGO_CD),
    }
}

fn install_set(what: &str, suffix: &str, packages: &[&str]) -> Result<PathBuf> {
    let home = env::var_os("HOME").map(|home| Path::new(&home).join(".cache"));
    let cache = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or(home)
        .context("set HOME or XDG_CACHE_HOME")?
        .join("rollgate-lab");
    fs::create_dir_all(&cache)?;
    let lock = File::create(cache.join("lock"))?;
    lock.lock()?;
    let (prefix, receipt) = (cache.join(format!("programs{suffix}")), cache.join(format!("installed{suffix}")));
    if fs::read_to_string(&receipt).ok() != Some(packages.join("\n")) || !prefix.exists() {
        eprintln!("Installing {what} into {}. This happens once.", prefix.display());
        if prefix.exists() {
            fs::remove_dir_all(&prefix)?;
        }
        create(&cache, &prefix, packages).context(
            "cannot install the lab's programs; install micromamba, or name a folder that has them in ROLLGATE_LAB_BIN",
        )?;
        fs::write(receipt, packages.join("\n"))?;
    }
    Ok(prefix.join("bin"))
}

fn create(cache: &Path, prefix: &Path, packages: &[&str]) -> Result<()> {
    if find("micromamba").is_some() {
        return run(Command::new("micromamba")
            .args(["create", "-y", "-q", "-c", "conda-forge", "-p"])
            .arg(prefix)
            .args(packages));
    }
    let (venv, script) = (cache.join("venv"), Path::new(env!("CARGO_MANIFEST_DIR")).join("install.py"));
    // Debian and Ubuntu ship venv without pip's bootstrap, so a pip of the system is the second choice.
    let python = if run(Command::new("python3").args(["-m", "venv"]).arg(&venv)).is_ok() {
        venv.join("bin/python")
    } else {
        "python3".into()
    };
    let libraries = cache.join("rattler");
    run(Command::new(&python).args(["-m", "pip", "install", "-q", "--upgrade", RATTLER, "--target"]).arg(&libraries))?;
    run(Command::new(&python).env("PYTHONPATH", libraries).arg(script).arg(prefix).args(packages))
}

fn run(command: &mut Command) -> Result<()> {
    let output = command.output().with_context(|| format!("cannot run {:?}", command.get_program()))?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

pub fn find(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file())
}
