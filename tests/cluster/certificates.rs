//! Certificates: repaired, rotated and reloaded, with no failed request.

use std::{collections::BTreeSet, fs, path::Path};

use rollgate_lab::{
    project,
    scene::Scene,
    server::{NAMESPACE, address, decode},
    until, wire,
};
use serde_json::{Value, json};

crate::tests!(Cluster: a_blanked_bundle_or_secret_is_repaired, rotation_fails_no_request, mounted_files_are_reloaded);

fn secret(scene: &Scene<'_>, name: &str) -> Value {
    scene.lab.api.get(NAMESPACE, &format!("secrets/{name}"))["data"].clone()
}

/// A call through the API server on a new connection to each replica, so that every call checks the certificate.
fn assert_admitted(scene: &Scene<'_>) {
    let server = &scene.lab.server;
    server.running().into_iter().for_each(|replica| server.drop_connections(replica));
    scene.kubectl("dev", "set image deploy/web app=app:v2 --dry-run=server").ok().says("Rollgate holds");
    scene.post("", 1, "rollback", "").is(401, "");
    // What one replica hands out must be good for the other too.
    let bundle = server.call("", "GET /ca.crt", "").is(200, "BEGIN CERTIFICATE").body.clone();
    for replica in server.running() {
        let stream = wire::connect_tls(&address(replica, 8444), &bundle).unwrap();
        wire::exchange(stream, &wire::request("GET /ca.crt", "", "")).unwrap().is(200, "");
    }
}

fn a_blanked_bundle_or_secret_is_repaired(scene: Scene<'_>) {
    let (server, scene) = (&scene.lab.server, scene.replicas(1).start(&json!({})));
    let (bundle, files) = (server.authorities(), secret(&scene, "rollgate-tls"));
    let blank = r#"[{"op":"remove","path":"/webhooks/0/clientConfig/caBundle"}]"#;
    scene.kubectl("admin", &format!("patch mutatingwebhookconfiguration rollgate --type json -p {blank}")).ok();
    until("the bundle", || server.authorities() == bundle);
    for damage in ["delete secret rollgate-tls --wait=false", r#"patch secret rollgate-tls -p {"data":null}"#] {
        scene.lab.kubectl("admin", &format!("-n {NAMESPACE} {damage}")).ok();
        until("the Secret", || secret(&scene, "rollgate-tls") == files);
    }
    assert_admitted(&scene);
}

fn restart_with(scene: &Scene<'_>, arguments: &[&str]) {
    scene.lab.server.stop_all();
    (1..=2).for_each(|replica| scene.lab.server.start(replica, arguments));
    scene.lab.server.await_admission();
}

fn rotation_fails_no_request(scene: Scene<'_>) {
    let scene = scene.replicas(1).start(&json!({}));
    scene.lab.server.stop_all();
    scene.lab.kubectl("admin", &format!("-n {NAMESPACE} delete secret rollgate-tls")).ok();
    restart_with(&scene, &["--cert-lifetime=12s", "--ca-lifetime=24s"]);
    let (first, mut leaves) = (decode(&secret(&scene, "rollgate-tls")["signer.crt"]), BTreeSet::new());
    until("the first CA to leave the bundle", || {
        assert_admitted(&scene);
        leaves.insert(decode(&secret(&scene, "rollgate-tls")["tls.crt"]));
        !scene.lab.server.authorities().contains(first.trim())
    });
    assert!(leaves.len() >= 3);
    scene.lab.server.stop_all();
    scene.lab.kubectl("admin", &format!("-n {NAMESPACE} delete secret rollgate-tls")).ok();
}

fn issue(scene: &Scene<'_>, folder: &Path) {
    let script = project().join("certs/issue.sh");
    scene.lab.command(&script, "admin", &format!("{} rollgate {NAMESPACE}", folder.display())).ok();
}

fn mounted_files_are_reloaded(scene: Scene<'_>) {
    let (lab, scene) = (scene.lab, scene.replicas(1).start(&json!({})));
    let [mounted, next] = ["mounted", "next"].map(|name| lab.sandbox.directory.join(name));
    issue(&scene, &mounted);
    issue(&scene, &next);
    restart_with(&scene, &[&format!("--cert-dir={}", mounted.display())]);
    assert_admitted(&scene);
    let log = || fs::read_to_string(lab.sandbox.directory.join("rollgate-1.log")).unwrap();
    let certificate = fs::read(next.join("tls.crt")).unwrap();
    for (bytes, complaint) in
        [(&certificate[..certificate.len() / 2], "cut short"), (&certificate, "the key does not fit")]
    {
        fs::write(mounted.join("tls.crt"), bytes).unwrap();
        until(complaint, || log().contains(complaint));
        assert_admitted(&scene);
    }
    for name in ["tls.key", "ca.crt"] {
        fs::copy(next.join(name), mounted.join(name)).unwrap();
    }
    let authority = fs::read_to_string(next.join("ca.crt")).unwrap();
    let serves_new = |replica| {
        wire::exchange(wire::connect_tls(&address(replica, 8444), &authority).unwrap(), &wire::request("GET /", "", ""))
            .is_ok()
    };
    until("the new certificate", || {
        assert_admitted(&scene);
        (1..=2).all(serves_new)
    });
    lab.server.stop_all();
}
