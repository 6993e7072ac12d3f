//! A workload with no running revision: sweep up, end a hold that is over, or start the next attempt.

use super::{new_revision, warnings};
use crate::effects::Query;
use crate::engine::config;
use crate::engine::pass::{Flow, Pass, write};
use crate::engine::steering::{budgets, intents};
use crate::engine::{pods, pods::holds};
use crate::model::{Kind, lineage::surplus, marks};

/// So many revisions may outstay `historyLimit` while the webhook for records is down.
const MOST_UNSENT_RECORDS: usize = 100;

pub(super) fn advance(pass: &mut Pass<'_>) -> Flow {
    let flow = tend(pass);
    match pass.refusal_in(&flow) {
        Some(refusal) => new_revision::explain_absence(
            pass,
            format!("{refusal}. Fix that, or take the change back with `rollgate undo`"),
        ),
        None => flow,
    }
}

fn tend(pass: &mut Pass<'_>) -> Flow {
    let (seen, pods) = (pass.seen, pods::of(&pass.seen.handle));
    sweep(pass)?;
    pass.attempt(prune(pass))?;
    let Some((workload, hold)) = seen.held() else {
        return seen.marked_sets().try_for_each(pods::ensure_unsized);
    };
    if hold.is_handed_over() && workload.hash != hold.stable {
        // The revision was removed in mid-promotion. The roll was approved, so it may finish.
        return pods.finish_alone(seen, workload);
    }
    holds::end_if_over(workload)?;
    let is_ungated = seen.plan_name()?.is_none();
    let rejected = hold.rejected.as_ref().map(|it| it.revision);
    let failed = seen.revisions()?.find(|it| Some(it.spec.number) == rejected);
    let newly_ungated = is_ungated && failed.is_none_or(|it| it.status.bypass.is_none());
    let wanted =
        rejected.is_none() || hold.bypass.is_some() || newly_ungated || failed.is_some_and(|it| it.revival().is_some());
    pods.guard(pass, workload, hold)?;
    if wanted && (hold.bypass.is_some() || pass.is_due(hold.quiet_until())) {
        let flow = config::sync(pass);
        pass.attempt(flow)?;
        return new_revision::create(pass, workload, hold, failed);
    }
    if rejected.is_some() {
        failed.map_or(Ok(()), |it| pass.follow(Query::named(Kind::Revision, &it.meta.name)))?;
        pods.settle(pass, workload, hold)?;
        warnings::of_outage_after_rollback(pass, workload, hold, failed)?;
    }
    Ok(())
}

fn prune(pass: &Pass<'_>) -> Flow {
    let seen = pass.seen;
    let unsent = seen.revisions()?.filter(|it| it.status.is_record_due()).count();
    let keeps_unsent = seen.outreach.archive.is_some() && unsent <= MOST_UNSENT_RECORDS;
    let oldest = surplus(seen.revisions()?.collect()).filter(|it| !(keeps_unsent && it.status.is_record_due()));
    oldest.map_or(Ok(()), |it| write::delete(Kind::Revision, &it.meta))
}

/// Removes intents whose revision is gone.
fn sweep(pass: &Pass<'_>) -> Flow {
    let seen = pass.seen;
    intents::ensure_unsplit(seen)?;
    let id = seen.handle.id();
    match seen.marked_sets().find(|set| set.is_unadopted_canary() && set.meta.label(marks::WORKLOAD) == Some(&id)) {
        Some(canary) => write::delete(Kind::ReplicaSet, &canary.meta),
        None => intents::ensure_traffic_restored(seen).and_then(|()| budgets::restore(seen)),
    }
}
