//! `rollgate doctor`. It writes nothing, and says so where the caller's rights do not reach.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use futures::StreamExt;
use kube::api::ListParams;
use serde_json::{Value, json};

use super::{
    Session,
    findings::{Finding, Findings, Health},
    free::server_answers,
    freeze,
    installation::{self, Choices},
    inventory,
    outlook::{Examiner, Pretence},
    output::Format,
    protection::{self, Scopes},
    target::Target,
};
use crate::cluster::Place;
use crate::model::{doubts, handle::Handle, json::Json, kind::Kind, names::is_object_name, validate::read_plan_object};

const AT_ONCE: usize = 8;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which"))]
pub struct Arguments {
    /// Also show what a change of this workload would meet, as in deploy/web
    #[arg(group = "which")]
    target: Option<Target>,
    /// Do so for every workload of the namespace, and list those that Rollgate cannot gate
    #[arg(long, group = "which")]
    all: bool,
    /// With --all: in every namespace
    #[arg(short = 'A', long, requires = "all", conflicts_with = "target")]
    all_namespaces: bool,
    /// As if the workload, or with --all the Namespace, had the label rollgate.dev/plan=NAME
    #[arg(long, value_name = "NAME", requires = "which", value_parser = plan_name)]
    plan: Option<String>,
    /// How to print the findings
    #[arg(short, long, default_value = "text")]
    output: Format,
}

fn plan_name(text: &str) -> Result<String, &'static str> {
    is_object_name(text).then(|| text.to_owned()).ok_or("give the name of a plan that is in the cluster")
}

pub async fn run(session: &Session, Arguments { target, all, all_namespaces, plan, output }: Arguments) -> Result<()> {
    let user = session.cluster.own_username().await?;
    let mut findings = Findings::default();
    let choices = installation::check(session, &mut findings).await;
    let rights = async {
        let [approves, bypasses] = [
            session.cluster.may_i("approve", &session.namespace).await?,
            session.cluster.may_i("bypass", &session.namespace).await?,
        ];
        let [approve, bypass] = [(approves, "approver"), (bypasses, "releaser")]
            .map(|(may, role)| if may { "yes".into() } else { format!("no (ClusterRole rollgate-{role})") });
        let stops = approves || session.cluster.may_i("stop", &session.namespace).await?;
        let stop = if stops { "yes" } else { "no (ClusterRole rollgate-operator)" };
        Ok(Ok(format!("{user} in {}: approve {approve}, bypass {bypass}, stop {stop}", session.namespace)))
    };
    findings.add("your rights", rights.await);
    for freeze in freeze::in_force(session, if all_namespaces { "" } else { &session.namespace }).await {
        findings.push("freeze", Health::Warning, &freeze);
    }
    if let Some(target) = &target {
        check_workload(session, target, &choices, plan.as_deref(), &mut findings).await?;
    }
    if all {
        for namespace in namespaces(session, all_namespaces).await? {
            findings.0.extend(check_namespace(&session.within(&namespace), &choices, plan.as_deref()).await);
        }
    } else if plan.is_none() {
        check_protection(session, target.as_ref(), choices.scopes.as_ref(), &mut findings).await;
    }
    if !output.print(|| json!({"items": findings.0}))? {
        findings.print();
    }
    let failures = findings.0.iter().filter(|it| it.result == Health::Failed).count();
    ensure!(failures == 0, "{failures} of {} checks failed; each names its fix", findings.0.len());
    Ok(())
}

async fn namespaces(session: &Session, is_all: bool) -> Result<Vec<String>> {
    let name = |namespace: &Value| Some(namespace["metadata"]["name"].text().to_owned());
    if is_all {
        return Ok(session.cluster.gather(Kind::Namespace, "", ListParams::default(), name).await?);
    }
    let found = session.cluster.get(Place::new(Kind::Namespace, "", &session.namespace)).await;
    ensure!(!matches!(found, Ok(None)), "there is no namespace {}; check -n", session.namespace);
    Ok(vec![session.namespace.clone()])
}

async fn check_namespace(session: &Session, choices: &Choices, plan: Option<&str>) -> Vec<Finding> {
    let (namespace, mut own) = (&session.namespace, Findings::default());
    if !choices.covers(namespace) {
        own.push("scope", Health::Warning, &format!("nothing is gated here: {}", installation::OUT_OF_SCOPE));
        return own.about(namespace, "");
    }
    let handle = |kind, object: &Value| Handle::new(kind, object["metadata"]["name"].text());
    let (handles, others) = futures::join!(inventory::workloads(session, "", handle), inventory::ungated(session, ""));
    match &handles {
        Ok(handles) if handles.is_empty() => {
            own.push("workloads", Health::Ok, "it has no Deployment or DaemonSet, and no gated StatefulSet")
        }
        Ok(_) => {}
        Err(error) => own.add("workloads", Err(error.clone())),
    }
    if let Some(name) = plan {
        let find = |kind| session.cluster.get(Place::new(kind, namespace, name));
        if let (Ok(None), Ok(None)) = futures::join!(find(Kind::ClusterPlan), find(Kind::Plan)) {
            own.push(
                "plan",
                Health::Failed,
                &format!("there is no plan named {name:?}; apply it first, or correct --plan"),
            );
            return own.about(namespace, "");
        }
    }
    let examiner = Examiner::new(session, choices, Pretence::OnNamespace(plan));
    let examine = async |handle: Handle| examiner.examine(&handle).await.about(namespace, &handle.spelled());
    let mut found = own.about(namespace, "");
    found.extend(futures::stream::iter(handles.unwrap_or_default()).map(examine).buffered(AT_ONCE).concat().await);
    for (name, cause) in others {
        let mut kind = Findings::default();
        kind.push("not gated", Health::Warning, &format!("{cause}, so its changes ship at once"));
        found.extend(kind.about(namespace, &name));
    }
    found
}

async fn check_protection(
    session: &Session,
    target: Option<&Target>,
    scopes: Option<&Scopes>,
    findings: &mut Findings,
) {
    let plans = match protection::plans_in_use(session, target.map(|target| &target.0)).await {
        Ok(plans) => plans,
        Err(error) => return findings.add("protection", Err(error)),
    };
    for (plan, users) in &plans {
        let about = |text: String| format!("{}: {text}", protection::title(plan));
        if let Some(gap) = protection::open_config(session, plan, users, scopes).await {
            findings.add("protection", Ok(Err(about(gap))));
        }
        match read_plan_object(plan) {
            Ok(spec) => {
                let found: BTreeSet<String> =
                    users.iter().flat_map(|it| doubts::with_overrides(&spec, &it.vars)).collect();
                found.into_iter().for_each(|doubt| findings.push("protection", Health::Warning, &about(doubt)));
            }
            Err(faults) if target.is_none() => findings.add("plan", Ok(Err(about(faults.to_string())))),
            Err(_) => {}
        }
    }
}

async fn check_workload(
    session: &Session,
    target: &Target,
    choices: &Choices,
    plan: Option<&str>,
    findings: &mut Findings,
) -> Result<()> {
    target.read(session).await?;
    // The webhook does not see a workload before it has the label.
    if plan.is_none() {
        let remedy = "its changes do not reach Rollgate; fix the failures above, or add this namespace to the chart's watchNamespaces";
        let judge = |answers| {
            if answers { Ok(format!("a dry run on {target} reached the webhook")) } else { Err(remedy.into()) }
        };
        findings.add("admission", server_answers(session, target).await.map(judge));
    }
    findings.0.extend(Examiner::new(session, choices, Pretence::OnWorkload(plan)).examine(&target.0).await.0);
    Ok(())
}
