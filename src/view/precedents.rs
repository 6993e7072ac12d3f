//! What has become of each revision of a namespace, as a gate's `after` elsewhere is told.

use serde_json::Value;

use crate::model::{
    json::one_line,
    precedent::{Fate, Precedent, images_hash, name_hash},
    revision::{Revision, Shortcut},
    status::Phase,
};

/// The little of a revision that is needed to judge it beside the others of its workload.
pub(crate) struct Trace {
    precedent: Precedent,
    hash: String,
    lineage: Vec<String>,
    stable_images: String,
    is_restart: bool,
    /// Its template runs there, or is on its way to.
    takes_effect: bool,
}

impl Trace {
    pub fn read(object: &Value) -> Option<Self> {
        let Revision { spec, status, .. } = Revision::read(object).ok().filter(|it| it.spec.workload.is_known())?;
        let (fate, cause) = match &status.outcome {
            None => (Fate::Running, ""),
            Some(outcome) if outcome.phase == Phase::Succeeded => (Fate::Succeeded, ""),
            Some(outcome) if outcome.phase == Phase::Failed => (Fate::Failed, outcome.message.as_str()),
            Some(outcome) => (Fate::Abandoned, outcome.message.as_str()),
        };
        let precedent = Precedent {
            workload: spec.workload.handle().spelled(),
            revision: spec.number,
            images: images_hash(&spec.template),
            release: spec.release.as_deref().map(name_hash),
            fate,
            since: status.outcome.as_ref().filter(|_| fate == Fate::Succeeded).map(|outcome| outcome.at),
            cause: one_line(cause, 200),
        };
        Some(Self {
            precedent,
            stable_images: images_hash(&spec.stable_template),
            is_restart: spec.fast_track == Some(Shortcut::Restart),
            takes_effect: fate == Fate::Running || status.has_shipped(),
            hash: spec.hash,
            lineage: spec.lineage,
        })
    }
}

pub(crate) fn of(mut traces: Vec<Trace>) -> Vec<Precedent> {
    traces.sort_by_cached_key(|it| (it.precedent.workload.clone(), it.precedent.revision));
    let histories = traces.chunk_by(|one, other| one.precedent.workload == other.precedent.workload);
    histories.flat_map(|history| (0..history.len()).filter_map(|place| judge(history.split_at(place)))).collect()
}

/// Judges the first of `rest`.
fn judge((earlier, rest): (&[Trace], &[Trace])) -> Option<Precedent> {
    let (own, later) = rest.split_first()?;
    let mut precedent = own.precedent.clone();
    // An undo takes the template back and leaves the annotation, and so does a restart after a failure or an undo.
    let is_leftover = |first: &Trace| {
        goes_back(earlier, first, own) || (own.is_restart && first.precedent.images != own.precedent.images)
    };
    precedent
        .release
        .take_if(|name| earlier.iter().find(|it| it.precedent.release.as_ref() == Some(name)).is_some_and(is_leftover));
    if precedent.fate != Fate::Succeeded {
        return Some(precedent);
    }
    // A restart does not begin the soak again.
    if own.is_restart {
        let original = earlier.iter().rfind(|it| it.takes_effect && !it.is_restart);
        precedent.since = original
            .filter(|it| it.precedent.images == precedent.images)
            .and_then(|it| it.precedent.since)
            .or(precedent.since);
    }
    if let Some(back) = later.iter().find(|it| it.takes_effect && goes_back(earlier, own, it)) {
        (precedent.fate, precedent.since) = (Fate::RolledBack, None);
        precedent.cause = format!("revision {} goes back to an earlier version", back.precedent.revision);
    }
    Some(precedent)
}

/// Whether `later` has a template, or only the images, that were stable before `own`.
fn goes_back(earlier: &[Trace], own: &Trace, later: &Trace) -> bool {
    let images = &later.precedent.images;
    let mut before = earlier.iter().filter(|it| it.precedent.revision < own.precedent.revision).chain([own]);
    (later.hash != own.hash && own.lineage.contains(&later.hash))
        || (*images != own.precedent.images && before.any(|it| it.stable_images == *images))
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use serde_json::json;

    use super::*;
    use crate::model::{
        hash::template_hash,
        json::to_value,
        status::{Outcome, RevisionStatus},
    };

    /// Plays attempts from the image `a`. Each is an image, a variant of its template, a release, and how it ends.
    fn play(attempts: &[(&str, &str, &str, Option<Phase>)]) -> Vec<Precedent> {
        let template =
            |image: &str, variant: &str| json!({"spec": {"hostname": variant, "containers": [{"image": image}]}});
        let mut stables = vec![template("a", "")];
        let trace = |(number, (image, variant, release, phase)): (i64, &(&str, &str, &str, Option<Phase>))| {
            let (new, at) = (template(image, variant), Timestamp::from_second(number).unwrap());
            let becomes_stable = *phase == Some(Phase::Succeeded);
            let outcome =
                phase.map(|phase| Outcome { phase, reason: String::new(), message: "why".into(), at, becomes_stable });
            let spec = json!({
                "workload": {"kind": "Deployment", "name": "web", "uid": ""}, "number": number, "hash": template_hash(&new),
                "template": new, "stableTemplate": stables.last(), "requestedBy": "dev", "release": release,
                "lineage": stables.iter().map(template_hash).collect::<Vec<_>>(), "fastTrack": (*variant == "restart").then_some("Restart"),
            });
            stables.extend(becomes_stable.then_some(new));
            Trace::read(
                &json!({"spec": spec, "status": to_value(&RevisionStatus { outcome, ..RevisionStatus::default() })}),
            )
            .unwrap()
        };
        of((1..).zip(attempts).map(trace).collect())
    }

    const DONE: Option<Phase> = Some(Phase::Succeeded);

    #[test]
    fn a_success_counts_until_someone_goes_back_on_it() {
        for (next, fate) in [
            (("c", "", "2", DONE), Fate::Succeeded),
            (("b", "tuned", "2", DONE), Fate::Succeeded),
            (("a", "", "2", Some(Phase::Failed)), Fate::Succeeded),
            (("a", "", "2", DONE), Fate::RolledBack),
            (("a", "", "2", None), Fate::RolledBack),
            (("a", "reverted in git", "2", DONE), Fate::RolledBack),
        ] {
            assert_eq!(play(&[("b", "", "1", DONE), next])[0].fate, fate, "{next:?}");
        }
    }

    #[test]
    fn an_undo_is_no_success_of_the_release_that_it_takes_back() {
        let all = play(&[("b", "", "1", DONE), ("a", "", "1", DONE), ("a", "restart", "1", DONE)]);
        let named: Vec<Fate> = all.iter().filter(|it| it.release.is_some()).map(|it| it.fate).collect();
        assert_eq!(named, [Fate::RolledBack]);
    }

    #[test]
    fn a_restart_keeps_the_time_of_the_success() {
        let all = play(&[("b", "", "1", DONE), ("b", "restart", "1", DONE), ("b", "tuned", "1", DONE)]);
        assert_eq!(Vec::from_iter(all.iter().map(|it| it.since.unwrap().as_second())), [1, 1, 3]);
    }
}
