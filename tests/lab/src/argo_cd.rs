//! Argo CD's controller and repository server, set up as the manual says, and Applications that follow local repositories.

use std::{fs, path::PathBuf, process::Command};

use anyhow::Result;
use http::Method;
use serde_json::{Value, json};

use crate::{
    Lab,
    api::{path, text},
    manifests,
    process::{Process, Run},
    programs, project, try_until, wire,
};

const VERSION: &str = "argoproj.io/v1alpha1";
const REDIS: &str = "127.0.0.1:6379";
const REPO_SERVER: &str = "127.0.0.1:8081";

pub struct ArgoCd<'a> {
    lab: &'a Lab,
    namespace: String,
    _processes: [Process; 3],
}

impl<'a> ArgoCd<'a> {
    /// Runs it for the Applications in `namespace`. It tracks their objects by `annotation` or by `label`.
    pub fn start(lab: &'a Lab, namespace: &str, tracking: &str) -> Result<Self> {
        configure(lab, namespace, tracking)?;
        let (folder, home) = (programs::install_argo_cd()?, lab.sandbox.directory.join("scratch").join(namespace));
        fs::create_dir_all(home.join("plugins"))?;
        let spawn = |program: &str, name: &str, arguments: &str| {
            let mut command = Command::new(folder.join(program));
            command.args(arguments.split_whitespace()).current_dir(&home).env("HOME", &home).env("TMPDIR", &home);
            command.env("KUBECONFIG", lab.sandbox.kubeconfig("admin")).env("ARGOCD_FAKE_IN_CLUSTER", "true");
            command.env("ARGOCD_BINARY_NAME", name).env("ARGOCD_GPG_ENABLED", "false");
            Process::spawn(&lab.sandbox, name, command.env("ARGOCD_PLUGINSOCKFILEPATH", home.join("plugins")))
        };
        let redis = spawn("redis-server", "redis", "--bind 127.0.0.1")?;
        try_until("Redis", || wire::connect(REDIS).ok())?;
        let repositories = spawn("argocd", "argocd-repo-server", &format!("--redis {REDIS} --address 127.0.0.1"))?;
        try_until("Argo CD's repository server", || wire::connect(REPO_SERVER).ok())?;
        let arguments = format!("--redis {REDIS} --repo-server {REPO_SERVER} -n {namespace}");
        let controller = spawn("argocd", "argocd-application-controller", &arguments)?;
        Ok(Self { lab, namespace: namespace.to_owned(), _processes: [controller, repositories, redis] })
    }

    /// An Application that syncs `objects` to the namespace of its own name, prunes, and heals itself.
    pub fn add(&self, name: &str, sync_options: &[&str], compare_options: &str, objects: &Value) -> Application<'_> {
        let repository = self.lab.sandbox.directory.join("scratch/git").join(name);
        fs::create_dir_all(&repository).unwrap();
        let application = Application { argo_cd: self, name: name.to_owned(), repository };
        application.git("init --initial-branch main");
        application.commit(objects);
        let manifest = json!({"apiVersion": VERSION, "kind": "Application",
            "metadata": {"name": name, "annotations": {"argocd.argoproj.io/compare-options": compare_options}},
            "spec": {
                "project": "default",
                "source": {"repoURL": format!("file://{}", application.repository.display()), "path": ".", "targetRevision": "main"},
                "destination": {"server": "https://kubernetes.default.svc", "namespace": name},
                "syncPolicy": {"automated": {"prune": true, "selfHeal": true}, "syncOptions": sync_options},
        }});
        self.lab.api.send(Method::POST, &path(&self.namespace, "applications"), &manifest).unwrap();
        application
    }
}

fn configure(lab: &Lab, namespace: &str, tracking: &str) -> Result<()> {
    let definitions = ["Application", "AppProject"].map(|kind| {
        let (plural, schema) =
            (format!("{}s", kind.to_lowercase()), json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}));
        json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("{plural}.argoproj.io")},
               "spec": {"group": "argoproj.io", "names": {"kind": kind, "plural": plural}, "scope": "Namespaced",
                        "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}]}})
    });
    lab.kubectl("admin", "apply -f -").input(&manifests::list(definitions)).try_ok()?;
    let health = fs::read_to_string(project().join("examples/gitops/health.lua"))?;
    let metadata = |name: &str| json!({"name": name, "labels": {"app.kubernetes.io/part-of": "argocd"}});
    let settings = manifests::list([
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata("argocd-cm"), "data": {
            "application.resourceTrackingMethod": tracking,
            "resource.customizations.health.apps_Deployment": health,
            "resource.customizations.health.apps_DaemonSet": health,
        }}),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata("argocd-secret"), "stringData": {"server.secretkey": "lab"}}),
        json!({"apiVersion": VERSION, "kind": "AppProject", "metadata": {"name": "default"},
               "spec": {"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}]}}),
    ]);
    let apply = || lab.kubectl("admin", &format!("-n {namespace} apply -f -")).input(&settings).try_ok().ok();
    try_until("Argo CD's settings to be accepted", apply).map(drop)
}

pub struct Application<'a> {
    argo_cd: &'a ArgoCd<'a>,
    name: String,
    repository: PathBuf,
}

impl Application<'_> {
    fn git(&self, arguments: &str) -> String {
        let mut command = Command::new("git");
        command.current_dir(&self.repository).env("GIT_CONFIG_GLOBAL", "/dev/null");
        command.args(["-c", "user.name=dev", "-c", "user.email=dev@lab.invalid"]).args(arguments.split(' '));
        Run::new(command).ok().stdout.trim().to_owned()
    }

    fn commit(&self, objects: &Value) {
        fs::write(self.repository.join("objects.json"), objects.to_string()).unwrap();
        self.git("add .");
        self.git("commit -m release");
    }

    fn get(&self) -> Value {
        self.argo_cd.lab.api.get(&self.argo_cd.namespace, &format!("applications/{}", self.name))
    }

    fn patch(&self, patch: &Value) {
        self.argo_cd.lab.api.patch(&self.argo_cd.namespace, &format!("applications/{}", self.name), patch).unwrap();
    }

    #[track_caller]
    fn await_state(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        match try_until(what, || Some(self.get()).filter(&holds)) {
            Ok(application) => application,
            Err(error) => panic!("{error}; {} has {:#}", self.name, self.get()["status"]),
        }
    }

    /// Has it compare git and the cluster anew, and returns its status.
    #[track_caller]
    pub fn refresh(&self) -> Value {
        let key = "argocd.argoproj.io/refresh";
        self.patch(&json!({"metadata": {"annotations": {key: "normal"}}}));
        let asked = std::cell::Cell::new(std::time::Instant::now());
        let is_done = |it: &Value| {
            // Argo CD puts the replies to its own writes into its cache, where they can hide the request until the next change.
            if asked.get().elapsed().as_secs() >= 10 {
                self.patch(&json!({"metadata": {"annotations": {"asked": jiff::Timestamp::now().to_string()}}}));
                asked.set(std::time::Instant::now());
            }
            it["metadata"]["annotations"][key].is_null()
        };
        self.await_state("a refresh", is_done)["status"].take()
    }

    /// Commits these objects, and waits until they are synced.
    #[track_caller]
    pub fn push(&self, objects: &Value) {
        self.commit(objects);
        self.refresh();
        self.await_sync();
    }

    /// Starts a sync of every object, as the button does, and waits for it.
    #[track_caller]
    pub fn sync(&self) {
        let options = self.get()["spec"]["syncPolicy"]["syncOptions"].take();
        self.patch(&json!({"operation": {"sync": {"prune": true, "syncOptions": options}}, "status": {"operationState": null}}));
        self.await_sync();
    }

    #[track_caller]
    pub fn await_sync(&self) {
        let head = self.git("rev-parse HEAD");
        self.await_state("a sync of the last commit", |it| {
            let state = &it["status"]["operationState"];
            it["operation"].is_null() && state["phase"] == "Succeeded" && text(&state["syncResult"]["revision"]) == head
        });
    }

    #[track_caller]
    pub fn await_health(&self, health: &str) {
        self.await_state(health, |it| it["status"]["health"]["status"] == health);
    }
}

/// Without a finalizer, its objects stay.
impl Drop for Application<'_> {
    fn drop(&mut self) {
        let place = path(&self.argo_cd.namespace, &format!("applications/{}", self.name));
        drop(self.argo_cd.lab.api.send(Method::DELETE, &place, &Value::Null));
    }
}
