//! Makes container images out of programs on this machine, with no registry and no Docker.

use std::{fs, path::Path, process::Command};

use anyhow::Result;
use serde_json::json;

use crate::{process::Run, sandbox::Sandbox};

fn run(program: &str, arguments: &[&str], folder: &Path) -> Result<String> {
    let mut command = Command::new(program);
    command.args(arguments).current_dir(folder);
    Ok(Run::new(command).try_ok()?.stdout)
}

/// Loads one image for each name and environment variable. All run `program`, with the libraries that it links.
pub fn load(sandbox: &Sandbox, program: &Path, images: &[(String, Vec<String>)]) -> Result<()> {
    let folder = sandbox.directory.join("scratch/image");
    let root = folder.join("root");
    fs::create_dir_all(&root)?;
    fs::copy(program, root.join("program"))?;
    // It fails on a program that links none.
    let libraries = run("ldd", &["root/program"], &folder).unwrap_or_default();
    for library in libraries.split_whitespace().filter_map(|word| word.strip_prefix('/')) {
        fs::create_dir_all(root.join(library).parent().unwrap_or(&root))?;
        fs::copy(Path::new("/").join(library), root.join(library))?;
    }
    run("tar", &["-cf", "layer.tar", "--mode=a+rX", "-C", "root", "."], &folder)?;
    fs::remove_dir_all(root)?;
    let digest = run("sha256sum", &["layer.tar"], &folder)?;
    let layer = format!("sha256:{}", digest.split(' ').next().unwrap_or_default());
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let mut manifest = Vec::new();
    for (index, (name, environment)) in images.iter().enumerate() {
        let config = json!({"architecture": architecture, "os": "linux", "rootfs": {"type": "layers", "diff_ids": [layer]},
                            "config": {"Entrypoint": ["/program"], "Env": environment}});
        fs::write(folder.join(format!("{index}.json")), config.to_string())?;
        manifest.push(json!({"Config": format!("{index}.json"), "RepoTags": [name], "Layers": ["layer.tar"]}));
    }
    fs::write(folder.join("manifest.json"), json!(manifest).to_string())?;
    run("tar", &["-cf", "../image.tar", "."], &folder)?;
    run("ctr", &["-n", "k8s.io", "images", "import", "../image.tar"], &folder)?;
    Ok(fs::remove_dir_all(folder)?)
}
