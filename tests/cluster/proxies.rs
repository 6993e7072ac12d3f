//! Networks whose only way out is an HTTP proxy.

use rollgate_lab::{API_SERVER, proxy::Proxy, receiver::Receiver, scene::Scene};
use serde_json::{Value, json};

use crate::{
    checks::{plan, readable_secret},
    sign_in::{QUERY, assert_hidden, check, zero},
};

crate::tests!(Cluster: commands_choose_their_proxy_as_kubectl_does, calls_go_through_the_proxy_and_the_guard);

const LOGIN: &str = "lab:open-sesame";

fn commands_choose_their_proxy_as_kubectl_does(scene: Scene<'_>) {
    let (lab, proxy) = (scene.lab, Proxy::start(LOGIN, vec![(API_SERVER.into(), API_SERVER.into())]).unwrap());
    let bare = format!("{LOGIN}@{}", proxy.address);
    let url = format!("http://{bare}");
    let plain = lab.sandbox.kubeconfig("dev");
    let mut config: Value = serde_json::from_slice(&std::fs::read(&plain).unwrap()).unwrap();
    config["clusters"][0]["cluster"]["proxy-url"] = url.as_str().into();
    let with_own = lab.sandbox.write("proxied.kubeconfig", config.to_string()).unwrap();
    for (kubeconfig, ambient, exempt, is_proxied) in [
        (&plain, url.as_str(), "", true),
        (&plain, &bare, "other.test", true),
        (&plain, &url, "10.0.0.0/8", false),
        (&plain, &url, API_SERVER, false),
        (&plain, &url, ",other.test,<local>,", true),
        (&plain, &url, "10.0.0.1,", false),
        (&plain, &url, "other.test,*", false),
        (&with_own, "", "10.0.0.1", true),
    ] {
        for command in [scene.kubectl("dev", "get rolloutrevisions"), scene.rollgate("dev", "list")] {
            let command = command.env("KUBECONFIG", kubeconfig.to_str().unwrap()).env("no_proxy", "");
            command.env("HTTPS_PROXY", ambient).env("NO_PROXY", exempt).ok();
            assert_eq!(!proxy.take_asked().is_empty(), is_proxied, "{ambient} {exempt}");
        }
    }
    let unusable = scene.rollgate("dev", "list").env("HTTPS_PROXY", &format!("ftp://{bare}")).env("NO_PROXY", "a.test");
    assert!(!unusable.refused("write it as http://HOST:PORT").text.contains("sesame"));
}

fn calls_go_through_the_proxy_and_the_guard(scene: Scene<'_>) {
    let hosts = ["far.test", "10.2.0.2", "10.2.0.2"];
    let [(named, authority), (numbered, other_authority), (near, near_authority)] = hosts.map(|host| {
        let (server, authority) = Receiver::start_tls_as(host, None).unwrap();
        server.serve(QUERY, |_| zero().to_string());
        (server, authority)
    });
    let plain = Receiver::start().unwrap();
    plain.serve(QUERY, |_| zero().to_string());
    let targets = [("far.test:443", &named), ("alias.test:443", &named), (&numbered.address.to_string(), &numbered)];
    let proxy =
        Proxy::start(LOGIN, targets.map(|(name, server)| (name.into(), server.address.to_string())).into()).unwrap();
    let trust = |name, authority: &str| readable_secret(&scene, name, json!({"ca.crt": authority}));
    trust("far", &authority);
    trust("numbered", &other_authority);
    trust("near", &near_authority);
    let only = |url: &str| plan(json!([check("far", url)]));
    let scene = scene.start(&only("https://far.test"));
    let server = &scene.lab.server;
    let restart = |login: &str| {
        server.stop_all();
        let flags = [
            format!("--egress-proxy=http://{login}@{}", proxy.address),
            format!("--egress-no-proxy=other.test,{}", near.address),
            "--egress-allow=far.test,alias.test,shut.test,10.2.0.0/24".into(),
            // Other tests leave rollouts running.
            format!("--watch-namespaces={}", scene.namespace),
        ];
        server.start(1, &flags.each_ref().map(String::as_str));
        server.await_admission();
    };
    restart("lab:wrong");
    scene.clone().release("v2");
    scene.await_message(1, "the egress proxy answered 407 Proxy Authentication Required for far.test:443");
    scene.set_plan(&only("https://10.3.0.1"));
    scene.await_message(1, "10.3.0.1 may not be called");
    assert!(proxy.take_asked().iter().all(|target| target == "far.test:443"));

    restart(LOGIN);
    scene.set_plan(&only("https://shut.test"));
    scene.await_message(1, "the egress proxy answered 403 Forbidden for shut.test:443");
    // The proxy leads this name to a server that cannot prove it.
    scene.set_plan(&only("https://alias.test"));
    scene.await_message(1, "TLS failed");
    assert!(named.calls(QUERY).is_empty());

    let secure = |name, server: &Receiver| check(name, &format!("https://{}", server.address));
    let mut in_the_clear = check("far", &plain.url(""));
    in_the_clear["name"] = "plain".into();
    scene.set_plan(&plan(json!([
        check("far", "https://far.test"),
        secure("numbered", &numbered),
        secure("near", &near),
        in_the_clear
    ])));
    scene.await_phase(1, "Succeeded");
    let asked = proxy.take_asked();
    assert_eq!([&numbered, &near, &plain].map(|it| asked.contains(&it.address.to_string())), [true, false, false]);
    assert_eq!(named.await_call(QUERY, 0).header("proxy-authorization"), "");
    assert_hidden(&scene, "sesame");
    server.stop_all();
}
