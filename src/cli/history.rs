//! `rollgate history`.

use anyhow::Result;
use serde_json::Value;

use super::{
    Session, say,
    status::{Arguments, Output},
};
use crate::{
    model::{json::one_line, status::Phase},
    workloads::workload::images,
};

pub async fn run(session: &Session, Arguments { target, output }: Arguments) -> Result<()> {
    let snapshot = target.read(session).await?;
    if output == Output::Json {
        say(format!("{:#}", snapshot.revisions.into_iter().map(|(_, object)| object).collect::<Value>()));
        return Ok(());
    }
    if snapshot.revisions.is_empty() {
        say(format!("{target} has no revision; one appears when its template changes"));
    }
    for (revision, _) in &snapshot.revisions {
        let (spec, created) = (&revision.spec, revision.meta.created.strftime("%F %TZ"));
        let what = one_line(&format!("{} by {}", images(&spec.template), spec.requested_by), 300);
        let shipped = if revision.status.has_shipped() && revision.status.phase == Phase::Superseded {
            " (it became stable)"
        } else {
            ""
        };
        say(format!("{:<4} {:<12} {created} {what}{shipped}", spec.number, revision.status.phase));
        for decision in &spec.decisions {
            let step = decision.step.map(|step| format!(" {step}")).unwrap_or_default();
            let at = decision.at.unwrap_or_default().strftime("%F %TZ");
            say(format!("{:<17} {at} {}{step} {}", "", decision.action, decision.attribution()));
        }
    }
    Ok(())
}
