//! Whether the server could run a plan's checks, hooks, alerts, blockers and `after`. None of their addresses is contacted.

use http::Uri;

use super::{
    Session,
    findings::{Findings, Health, Judgement},
    installation::{Choices, Server},
};
use crate::{
    cluster::{self, Place},
    egress::{credentials::Credentials, guard},
    engine::diagnosis::Outlook,
    model::{
        analysis::SecretRef,
        blocker::OnError,
        hook::HookType,
        kind::Kind,
        logs::logs_are_off_in,
        marks::{PRECEDES, listed_in},
    },
    tasks::{job, precedents::lack_of_consent},
};

/// What one of them needs.
#[derive(Default)]
struct Call<'a> {
    title: String,
    /// The rollout cannot go on without it.
    decides: bool,
    url: Option<&'a str>,
    secret: Option<&'a SecretRef>,
    cron_job: Option<&'a str>,
    reads_logs: bool,
}

enum Lack {
    Certain(String),
    /// Says why the caller cannot tell.
    Possible(String),
}

pub async fn check(session: &Session, choices: &Choices, outlook: &Outlook, findings: &mut Findings) {
    let Some(plan) = &outlook.fitted else { return };
    let checks = outlook.checks.iter().map(|check| Call {
        title: format!("check {}", check.name),
        decides: check.decides(),
        url: check.url(),
        secret: check.secret(),
        cron_job: check.job.as_ref().map(|job| job.cron_job.as_str()),
        reads_logs: check.logs.is_some(),
    });
    let hooks = plan.spec.hooks.iter().map(|hook| Call {
        title: format!("hook {}", hook.name),
        decides: ![HookType::PostRollout, HookType::Rollback, HookType::Event].into_iter().any(|kind| hook.is(kind)),
        url: Some(&hook.url),
        secret: hook.secret_ref.as_ref(),
        ..Call::default()
    });
    let alerts = plan.spec.alerts.iter().map(|alert| Call {
        title: format!("alert {}", alert.name),
        decides: false,
        url: alert.url.as_deref(),
        secret: alert.secret_ref.as_ref(),
        ..Call::default()
    });
    let blockers = plan.spec.blockers.iter().filter_map(|blocker| {
        let ((url, secret), title) = (blocker.server()?, format!("blocker {}", blocker.name));
        Some(Call {
            title,
            decides: blocker.on_error != Some(OnError::Pass),
            url: Some(url),
            secret,
            ..Call::default()
        })
    });
    let (abroad, at_home): (Vec<_>, Vec<_>) =
        plan.spec.all_gates().flat_map(|gate| &gate.after).partition(|it| it.url.is_some());
    let abroad = abroad.into_iter().map(|after| Call {
        title: format!("after {}", after.place()),
        decides: true,
        url: after.url.as_deref(),
        secret: after.secret_ref.as_ref(),
        ..Call::default()
    });
    for namespace in
        at_home.iter().filter_map(|it| it.namespace_for(&session.namespace)).filter(|it| *it != session.namespace)
    {
        findings.add("after", consent(session, &namespace).await);
    }
    let is_of_cluster_plan = plan.kind == Kind::ClusterPlan.name();
    for mut call in checks.chain(hooks).chain(alerts).chain(blockers).chain(abroad) {
        // The canary's Service does not exist yet.
        call.url.take_if(|url| is_on(url, outlook.canary_service.as_deref()));
        let title = &call.title;
        match examine(session, choices.server.as_ref(), is_of_cluster_plan, &call).await {
            Ok(()) if call.url.is_some() => {
                findings.push("call", Health::Ok, &format!("{title} may be called; its answer is not tested here"))
            }
            Ok(()) => findings.push("call", Health::Ok, &format!("{title} can run")),
            Err(Lack::Possible(cause)) => findings.push("call", Health::Unknown, &format!("{title}: {cause}")),
            Err(Lack::Certain(cause)) => findings.push(
                "call",
                if call.decides { Health::Failed } else { Health::Warning },
                &format!("{title}: {cause}"),
            ),
        }
    }
}

async fn consent(session: &Session, namespace: &str) -> cluster::Result<Judgement> {
    let (object, own) = (session.cluster.get(Place::new(Kind::Namespace, "", namespace)).await?, &session.namespace);
    let agrees = listed_in(&object.unwrap_or_default(), PRECEDES).any(|it| it == own);
    Ok(if agrees { Ok(format!("namespace {namespace} lets {own} ask")) } else { Err(lack_of_consent(namespace, own)) })
}

fn is_on(url: &str, service: Option<&str>) -> bool {
    url.parse::<Uri>().is_ok_and(|url| service.is_some() && url.host().and_then(|it| it.split('.').next()) == service)
}

async fn examine(
    session: &Session,
    server: Option<&Server>,
    is_of_cluster_plan: bool,
    call: &Call<'_>,
) -> Result<(), Lack> {
    if call.url.is_none() && call.secret.is_none() && call.cron_job.is_none() && !call.reads_logs {
        return Ok(());
    }
    let (cluster, namespace) = (&session.cluster, session.namespace.as_str());
    let server =
        server.ok_or_else(|| Lack::Possible("not checked: you may not read the installation's values".into()))?;
    if call.reads_logs && !server.log_namespaces.iter().any(|it| it == "*" || it == namespace) {
        return Err(Lack::Certain(logs_are_off_in(namespace)));
    }
    if let Some(url) = call.url.and_then(|url| url.parse::<Uri>().ok()) {
        let services_of = Some(namespace).filter(|_| !is_of_cluster_plan || call.secret.is_none());
        if !guard::foresee(cluster, &server.allowed, services_of, &url).await.map_err(|it| Lack::Certain(it.0))? {
            let host = url.host().unwrap_or_default();
            return Err(Lack::Possible(format!("egress.allow lacks {host}, so its address must be in a range there")));
        }
    }
    if let Some(SecretRef { name }) = call.secret {
        let home = if is_of_cluster_plan { &server.namespace } else { namespace };
        require_readable(session, server, Place::new(Kind::Secret, home, name), "secrets").await?;
        Credentials::read(cluster, home, name, None).await.map_err(|it| Lack::Certain(it.0))?;
    }
    if let Some(name) = call.cron_job {
        require_readable(session, server, Place::new(Kind::CronJob, namespace, name), "jobs").await?;
        job::template(cluster, namespace, name).await.map_err(|it| Lack::Certain(it.0))?;
    }
    Ok(())
}

/// Both the server and the caller must be able to read it. `option` is the chart's value that lets the server.
async fn require_readable(session: &Session, server: &Server, place: Place<'_>, option: &str) -> Result<(), Lack> {
    let (Place { kind, namespace, name }, cluster) = (place, &session.cluster);
    let unknown = |error| Lack::Possible(format!("not checked: {error}"));
    if !cluster.may_on(&server.account, "get", kind, namespace, Some(name)).await.map_err(unknown)? {
        let (plural, remedy) = (kind.plural(), format!("add it to the chart's {option}.namespaces"));
        return Err(Lack::Certain(format!("Rollgate may not read {plural} in namespace {namespace}; {remedy}")));
    }
    cluster.get(place).await.map(drop).map_err(unknown)
}
