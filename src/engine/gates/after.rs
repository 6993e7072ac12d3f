//! Keeps a gate shut until the same change has succeeded elsewhere, and has stayed there for a while.

use jiff::Timestamp;

use super::polls::{self, Shut};
use crate::effects::{Polled, Subject};
use crate::engine::record::Run;
use crate::model::precedent::{Fate, Precedent, images_hash, name_hash};
use crate::model::{Action, Note, after::After, marks, one_line, revision::Shortcut, status::DelayReason};

pub(super) fn find(run: &mut Run<'_, '_>, action: Action) -> Vec<Shut> {
    // A restart is no change that could have been anywhere else.
    let gate = run.status.gate_rules(action).filter(|_| run.revision.spec.fast_track != Some(Shortcut::Restart));
    gate.map(|gate| gate.after.clone()).unwrap_or_default().iter().filter_map(|after| judge(run, after)).collect()
}

fn judge(run: &mut Run<'_, '_>, after: &After) -> Option<Shut> {
    let namespace = after.namespace_for(&run.seen.namespace).unwrap_or_default();
    // So one plan can serve both staging and what comes after it.
    if after.url.is_none() && namespace == run.seen.namespace {
        return None;
    }
    let place = After { namespace: Some(namespace.clone()), ..after.clone() }.place();
    let awaited = format!("Waiting for {} in {place}", run.seen.handle.spelled());
    let api = after.url.clone().zip(after.secret_ref.clone());
    let wait = match polls::ask(run, Subject::Revisions { namespace, api }) {
        Some((Polled::Failed(cause), _)) => Some((None, format!("which cannot be asked: {}", one_line(cause, 300)))),
        Some((Polled::Precedents(all), is_recent)) => match wait_for(run, after, all, &awaited) {
            None if !is_recent => return Some(Shut::Asking(awaited)),
            wait => wait,
        },
        _ => return Some(Shut::Asking(awaited)),
    };
    wait.map(|(until, cause)| Shut::Delay(DelayReason::After, until, format!("{awaited}, {cause}")))
}

/// Until when, if that is known, and why.
fn wait_for(
    run: &mut Run<'_, '_>,
    after: &After,
    all: &[Precedent],
    awaited: &str,
) -> Option<(Option<Timestamp>, String)> {
    let spec = &run.revision.spec;
    let (images, release) = (images_hash(&spec.template), spec.release.as_deref().map(name_hash));
    let change = match (after.is_by_release(), &spec.release) {
        (false, _) => "these images".to_owned(),
        (true, Some(release)) => format!("release {}", one_line(release, 100)),
        (true, None) => {
            let remedy = format!("apply it again with the annotation {} and a change of the template", marks::RELEASE);
            return Some((None, format!("but this change names no release; {remedy}")));
        }
    };
    let same = all.iter().filter(|it| if after.is_by_release() { it.release == release } else { it.images == images });
    let Some(found) = same.max_by_key(|it| (it.fate != Fate::Abandoned, it.revision)) else {
        let has_new_images = after.is_by_release() || images != images_hash(&spec.stable_template);
        let remedy = "apply the change there, or restart it there if it runs that already";
        return has_new_images.then(|| (None, format!("which has no revision with {change} yet; {remedy}")));
    };
    let (revision, cause) = (format!("revision {} with {change}", found.revision), one_line(&found.cause, 200));
    let ending = match found.fate {
        Fate::Running => return Some((None, format!("where {revision} is still running"))),
        Fate::Abandoned => {
            return Some((None, format!("where {revision} ended unfinished: {cause}; apply it there again")));
        }
        Fate::Succeeded => {
            let until = after.soak.map(|soak| soak.after(found.since.unwrap_or(Timestamp::MAX)))?;
            let message = format!("where {revision} soaks until {}", until.strftime("%a %F %T UTC"));
            return (!run.pass.is_due(until)).then_some((Some(until), message));
        }
        Fate::Failed => "failed",
        Fate::RolledBack => "was rolled back",
    };
    let failure = format!("where {revision} {ending}: {cause}; let it succeed there, or apply a fix");
    let message = format!("{awaited}, {failure}");
    run.note_once(Note::FailedElsewhere, &message, message.clone());
    Some((None, failure))
}
