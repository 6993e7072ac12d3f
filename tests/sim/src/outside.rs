//! What the worker's tasks talk to: the canary's pods, hook receivers, load tests and a chat. They outlive its crashes.

use std::collections::BTreeSet;

use rollgate::{
    engine::{Reading, Task, Work},
    logs,
    model::{
        alert::Occasion,
        analysis,
        callback::{self, Finding, Report},
        compare::Tally,
        json::{Json, to_value},
        kind::Kind,
        meta::Meta,
        revision::Revision,
        selector::Selector,
        span::Span,
    },
};
use serde_json::Value;

use crate::{
    Verdict,
    pods::{image, is_ready, version},
    promises::{Judge, Measured},
    store::{Object, ROLLGATE, Store},
    story::INTERVAL,
};

#[derive(Default)]
pub struct Outside {
    /// The tick at which each ends, its token and its finding.
    load_tests: Vec<(u32, String, Finding)>,
    /// The scope of each alert that arrived, and the life of the worker that sent it.
    alerts: BTreeSet<(String, u32)>,
    told_of_the_end: BTreeSet<u32>,
}

fn errs(store: &Store, pod: &Value) -> bool {
    let is_old = Span::seconds(20).after(Meta::read(pod).created) <= store.now();
    image(pod).starts_with("Errs") || (image(pod).starts_with("Decays") && is_old)
}

impl Outside {
    /// Each task has taken one interval.
    pub fn answer(&mut self, store: &Store, task: &Task, life: u32, log: &mut Vec<Measured>) -> Verdict<Reading> {
        let (attempt, began, ended) =
            (task.scope.split('/').next().unwrap_or_default(), store.tick - INTERVAL, store.tick);
        let mut note = |attempt: &str, judge, has_passed| {
            log.push(Measured { attempt: attempt.to_owned(), judge, began, ended, has_passed })
        };
        Ok(match &task.work {
            Work::Probe(probing) => {
                let is_asked =
                    |pod: &&Object| pod.label(probing.hash_label) == Some(&probing.pod_hash) && is_ready(pod);
                let Some(pod) = store.all(Kind::Pod).find(is_asked) else {
                    return Ok(Reading::Error("the canary has no ready pod".into()));
                };
                let revision = store.all(Kind::Revision).find(|it| it["metadata"]["uid"] == attempt);
                if revision.is_some_and(|it| version(&it["spec"]["template"]) != version(pod)) {
                    return Err(format!("Evidence: the probe went to a pod of {}", version(pod)));
                }
                let bad = if errs(store, pod) { 100 } else { 0 };
                note(attempt, Judge::Probe, bad == 0);
                match probing.baseline {
                    Some(_) => {
                        Reading::Counts { canary: Tally { total: 200, bad }, stable: Tally { total: 200, bad: 0 } }
                    }
                    None => Reading::Requests { sent: 200, failed: bad, p99: Span::ZERO, first_failure: String::new() },
                }
            }
            Work::Logs(review) => {
                let pod_of = |pods: &Option<Selector>| {
                    store.all(Kind::Pod).find(|pod| {
                        is_ready(pod) && pods.as_ref().is_some_and(|it| it.matches(&Meta::read(pod).labels))
                    })
                };
                let revision = store.all(Kind::Revision).find(|it| it["metadata"]["uid"] == attempt);
                let has_failed = match (pod_of(&review.canary), &review.canary) {
                    (_, None) => false,
                    (None, _) => return Ok(Reading::Error("no new pod runs a container".into())),
                    (Some(pod), _) if revision.is_some_and(|it| version(&it["spec"]["template"]) != version(pod)) => {
                        return Err(format!("Evidence: the log was that of a pod of {}", version(pod)));
                    }
                    (Some(pod), _) => {
                        note(attempt, Judge::Probe, !errs(store, pod));
                        errs(store, pod)
                    }
                };
                let is_edited = revision.is_none_or(|it| it["status"]["timeline"].to_string().contains("PlanChanged"));
                if review.canary.is_some() && review.stable.is_none() && review.remembered.is_none() && !is_edited {
                    return Err("Evidence: stable's errors were not learnt before its pods went".into());
                }
                let result = if has_failed { analysis::Verdict::Failed } else { analysis::Verdict::Passed };
                let finding = logs::Finding { result, message: String::new(), new_lines: 0 };
                Reading::Logs((finding, Default::default()).into())
            }
            Work::Poll(poll) => store.answer_poll(poll),
            Work::Call { payload, token, .. } => match (token, payload["images"][0].text().starts_with("Errs")) {
                (None, errs) => {
                    note(attempt, Judge::Hook, !errs);
                    if errs { Reading::Error("status 500".into()) } else { Reading::Agreed }
                }
                (Some(token), errs) => {
                    let revision = callback::subject(token).and_then(|(_, name)| store.get(Kind::Revision, name));
                    note(revision.unwrap_or_default()["metadata"]["uid"].text(), Judge::LoadTest, !errs);
                    let finding = if errs { Finding::Fail } else { Finding::Pass };
                    self.load_tests.push((store.tick + store.tick % 7, token.clone(), finding));
                    Reading::Agreed
                }
            },
            Work::Alert(_, message) => {
                if !self.alerts.insert((task.scope.clone(), life)) {
                    return Err(format!("an alert was sent twice with no crash between: {message:?}"));
                }
                self.told_of_the_end
                    .extend(matches!(message.event, Occasion::Promoted | Occasion::Failed).then_some(message.revision));
                Reading::Agreed
            }
            other => return Err(format!("the model has no answer to {other:?}")),
        })
    }

    /// Posts each verdict twice. One that falls into an outage is lost.
    pub fn tick(&mut self, store: &mut Store) -> Verdict {
        for (_, token, result) in self.load_tests.extract_if(.., |(end, ..)| *end <= store.tick).collect::<Vec<_>>() {
            let stored = callback::subject(&token).and_then(|(_, name)| store.get(Kind::Revision, name));
            let Some(stored) = stored.filter(|_| !store.webhook_is_down) else { continue };
            let mut status = Revision::read(&stored).map_err(|error| error.to_string())?.status;
            let mut post = || Report { result, message: None }.record(&mut status, &token, store.now()) == Some(Ok(()));
            match (post(), post()) {
                (_, true) => return Err("a callback token counted twice".into()),
                (true, _) => drop(store.set_status(Kind::Revision, &stored, to_value(&status), ROLLGATE)),
                _ => {}
            }
        }
        Ok(())
    }

    /// A promotion or a failure is told, or the timeline says that it was not.
    pub fn check_end(&self, revision: &Value) -> Verdict {
        let status = &revision["status"];
        let is_due =
            ["Succeeded", "Failed"].contains(&status["phase"].text()) && !status["plan"]["spec"]["alerts"].is_null();
        let is_excused = status["timeline"].items().iter().any(|it| it["reason"] == "AlertFailed");
        if is_due && !is_excused && !self.told_of_the_end.contains(&revision["spec"]["number"].count()) {
            return Err("the last alert was lost".into());
        }
        Ok(())
    }
}
