//! Amazon's Prometheus and CloudWatch, and who may use Rollgate's own identity there.

use std::path::Path;

use rollgate_lab::{api::items, moto::Moto, receiver::Receiver, scene::Scene};
use serde_json::{Value, json};

use crate::{
    checks::readable_secret,
    sign_in::{QUERY, assert_hidden, check, installers_secret, set_cluster_plan, waiting, zero},
};

crate::tests!(Cluster: only_a_cluster_plan_assumes_a_role, a_tenants_own_keys_sign_as_botocore_does);

pub const MOTO: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/moto");
const WEB_TOKEN: &str = "header.rollgates-own-identity.signature";

/// A role that may do anything, and 3 errors in each minute around now.
const ACCOUNT: &str = r#"
import boto3, json, time
anything = json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]})
iam = boto3.client("iam")
iam.create_role(RoleName="reader", AssumeRolePolicyDocument="{}")
iam.put_role_policy(RoleName="reader", PolicyName="anything", PolicyDocument=anything)
point = {"MetricName": "Errors", "Dimensions": [{"Name": "Service", "Value": "web-canary"}], "Value": 3}
points = [dict(point, Timestamp=time.time() + 60 * minute) for minute in range(-5, 15)]
boto3.client("cloudwatch").put_metric_data(Namespace="Shop", MetricData=points)
"#;

/// Prints the signature that Amazon's own library gives to the call on its input.
const SIGN: &str = r#"
import json, sys
from botocore import auth, awsrequest, credentials
call = json.load(sys.stdin)
names = call["headers"]["authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
request = awsrequest.AWSRequest("GET", call["url"], {name: call["headers"][name] for name in names})
request.context["timestamp"] = call["headers"]["x-amz-date"]
signer = auth.SigV4Auth(credentials.Credentials("AKIDTENANT", "tenants/secret"), "aps", "eu-west-1")
print(signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request), end="")
"#;

fn cloud_watch(name: &str, url: &str, query: &str) -> Value {
    let web = json!({"preset": "CloudWatch", "url": url, "query": query, "secretRef": {"name": "amazon"}});
    json!({"name": name, "interval": "2m", "min": 3, "max": 3, "web": web})
}

fn only_a_cluster_plan_assumes_a_role(scene: Scene<'_>) {
    let (lab, service) = (scene.lab, Receiver::start().unwrap());
    let moto = Moto::start(&lab.sandbox, Path::new(MOTO)).unwrap();
    moto.script(ACCOUNT).ok();
    // Only one call gets by without a signature, so every query must share the session that it gives.
    moto.authenticate_after(1).unwrap();
    service.serve(QUERY, |_| zero().to_string());
    let metric = json!({"Namespace": "Shop", "MetricName": "Errors", "Dimensions": [{"Name": "Service", "Value": "{{ canary.service }}"}]});
    let listed = json!([{"Id": "errors", "MetricStat": {"Metric": metric, "Period": 60, "Stat": "Sum"}}]);
    let plan = waiting(json!([
        check("amazon", &service.url("")),
        cloud_watch("listed", &moto.url, &listed.to_string()),
        cloud_watch("selected", &moto.url, "SELECT SUM(Errors) FROM Shop"),
    ]));
    set_cluster_plan(&scene, &plan);
    let role = |sts: &str| json!({"aws_region": "eu-west-1", "aws_role_arn": "arn:aws:iam::123456789012:role/reader", "aws_sts_url": sts});
    let scope = format!("--watch-namespaces={}", scene.namespace);
    let restart = |flags: &[&str]| {
        lab.server.stop_all();
        lab.server.start(1, &[flags, &[&scope]].concat());
        lab.server.await_admission();
    };
    let identity = format!("--aws-token-file={}", lab.sandbox.write("aws-token", WEB_TOKEN).unwrap().display());
    let mut scene = scene.start(&plan);
    scene.release("v2");
    let follow =
        |name: &str| scene.kubectl("oncall", &format!("label deploy/web --overwrite rollgate.dev/plan={name}")).ok();
    installers_secret(&scene, "amazon", role(&service.url("sts")));
    follow(&scene.namespace);
    scene.await_message(1, "Rollgate has no web identity; set the chart's aws.webIdentity");

    // A tenant names a server of their own as STS.
    readable_secret(&scene, "amazon", role(&service.url("sts")));
    follow("careful");
    scene.await_message(1, "only a ClusterRolloutPlan may");
    restart(&[&identity]);
    let asked = jiff::Timestamp::now();
    scene.await_status(1, "a refusal by the new server", |status| {
        let check = &status["checks"][0];
        check["measuredAt"].as_str().is_some_and(|at| at.parse::<jiff::Timestamp>().unwrap() > asked)
            && check["message"].to_string().contains("only a ClusterRolloutPlan may")
    });
    assert!(service.calls("sts").is_empty() && service.calls(QUERY).is_empty());

    service
        .handle("sts", |call| (400, "", format!("<Code>InvalidIdentityToken</Code><Message>{}</Message>", call.body)));
    follow(&scene.namespace);
    scene.await_message(1, "RoleSessionName=rollgate&WebIdentityToken=REDACTED");
    assert!(service.await_call("sts", 0).body.ends_with(WEB_TOKEN));
    assert_hidden(&scene, WEB_TOKEN);

    installers_secret(&scene, "amazon", role(&moto.url));
    scene.await_status(1, "all three to pass", |status| {
        items(&status["checks"]).iter().filter(|check| check["result"] == "Passed").count() == 3
    });
    let call = service.await_call(QUERY, 2);
    assert!(call.header("authorization").contains("/eu-west-1/aps/aws4_request"), "{call:?}");
    assert!(!call.header("x-amz-security-token").is_empty());

    // The session is still kept, and an exact copy of the Secret does not find it.
    readable_secret(&scene, "amazon", role(&moto.url));
    follow("careful");
    scene.await_message(1, "only a ClusterRolloutPlan may");
    lab.server.stop_all();
}

fn a_tenants_own_keys_sign_as_botocore_does(scene: Scene<'_>) {
    let (moto, service) = (Moto::start(&scene.lab.sandbox, Path::new(MOTO)).unwrap(), Receiver::start().unwrap());
    let path = format!("workspaces/ws-1/{QUERY}");
    service.serve(&path, |_| zero().to_string());
    let keys = json!({"aws_region": "eu-west-1", "aws_access_key_id": "AKIDTENANT", "aws_secret_access_key": "tenants/secret"});
    readable_secret(&scene, "amazon", keys);
    let source = json!({"address": service.url("workspaces/ws-1"), "builtin": "request-success-rate", "from": "Pod", "secretRef": {"name": "amazon"}});
    let mut plan = waiting(json!([{"name": "amazon", "compare": {}, "prometheus": source}]));
    plan["hooks"] =
        json!([{"name": "hook", "type": "event", "url": service.url("hook"), "secretRef": {"name": "amazon"}}]);
    let mut scene = scene.start(&plan);
    scene.release("v2");
    let call = service.await_call(&path, 0);
    let url = format!("{}?{}", service.url(&path), call.query);
    let expected = moto.script(SIGN).input(&json!({"url": url, "headers": call.headers})).ok().stdout;
    assert_eq!(call.header("authorization").rsplit_once("Signature=").unwrap().1, expected);
    assert_eq!(service.await_call("hook", 0).header("authorization"), "");
}
