//! Deployments that are changed together.

use rollgate_lab::{api::text, kubelet::add_node};
use serde_json::{Value, json};

use crate::{
    Bench,
    cluster::{self, Watch, change, create, deployment, send_all},
};

const IN_A_NAMESPACE: usize = 10;

pub struct Herd {
    name: String,
    members: Vec<(String, String)>,
}

impl Herd {
    /// In new namespaces.
    pub fn new(bench: &Bench, name: &str, plan: Option<&str>, (count, replicas): (usize, u32)) -> Self {
        let namespace = |index| format!("{name}-{}", index / IN_A_NAMESPACE);
        send_all(&bench.lab.api, (0..count).step_by(IN_A_NAMESPACE).map(|it| cluster::namespace(&namespace(it))));
        Self::within(bench, name, plan, (0..count).map(namespace), replicas)
    }

    /// One member for each of the `namespaces`, which exist.
    pub fn within(
        bench: &Bench,
        name: &str,
        plan: Option<&str>,
        namespaces: impl Iterator<Item = String>,
        replicas: u32,
    ) -> Self {
        let members = namespaces.enumerate().map(|(index, namespace)| (namespace, format!("app-{index}"))).collect();
        let herd = Self { name: name.into(), members };
        let object = |(namespace, member): &(String, String)| {
            let mut object = deployment(member, plan, replicas);
            object["metadata"]["labels"]["herd"] = name.into();
            create(namespace, "deployments", object)
        };
        let watch = herd.watch(bench);
        send_all(&bench.lab.api, herd.members.iter().map(object));
        watch.until_many(herd.members.len(), cluster::is_rolled_out);
        herd
    }

    fn watch(&self, bench: &Bench) -> Watch {
        Watch::start(&bench.lab.api, "", &format!("deployments?labelSelector=herd%3D{}", self.name))
    }

    /// Changes the first `count`, and waits until each is rolled out and no longer held.
    pub fn roll(&self, bench: &Bench, count: usize, version: usize) {
        let watch = self.watch(bench);
        send_all(
            &bench.lab.api,
            self.members[..count].iter().map(|(namespace, name)| change(namespace, name, version)),
        );
        let is_new =
            |it: &Value| text(&it["spec"]["template"]["metadata"]["annotations"]["version"]) == version.to_string();
        watch.until_many(count, |it| is_new(it) && cluster::is_rolled_out(it));
    }
}

/// Makes room for 500 Deployments on simulated nodes, and gives them a cluster plan of this name.
pub fn prepare(bench: &Bench, name: &str) {
    (1..=3).for_each(|it| add_node(&bench.lab.api, &format!("{name}-{it}"), json!({}), json!([])).unwrap());
    let plan = json!({"steps": [{"weight": 50}, {"weight": 100}], "traffic": {"drain": "0s"}});
    cluster::send(&bench.lab.api, cluster::cluster_plan(name, &plan));
}
