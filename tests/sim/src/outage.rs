//! What a router could miss while it catches up after an outage of the API server.

use std::collections::BTreeMap;

use rollgate::model::{hold::Hold, json::Json, kind::Kind};
use serde_json::Value;

use crate::{
    pods::{image, is_ready},
    store::{Store, name},
};

#[derive(Debug)]
pub struct Standing {
    pub canary_weight: u32,
    pub selector: Value,
    /// Each with its image.
    pub ready_pods: BTreeMap<String, String>,
    /// The Deployment controller is free to replace pods.
    pub is_released: bool,
    pub message: String,
}

impl Standing {
    pub(crate) fn of(store: &Store, revision: &Value) -> Self {
        let (route, pods) = (store.web(Kind::HttpRoute), store.list(Kind::Pod));
        let canary = route["spec"]["rules"][0]["backendRefs"].items().iter().find(|it| it["name"] == "web-canary");
        let ready = pods.iter().filter(|pod| is_ready(pod));
        Self {
            canary_weight: canary.map_or(0, |backend| backend["weight"].count()),
            selector: store.web(Kind::Service)["spec"]["selector"].clone(),
            ready_pods: ready.map(|pod| (name(pod).to_owned(), image(pod).to_owned())).collect(),
            is_released: Hold::read(&store.workload()).is_none_or(|hold| hold.released),
            message: revision["status"]["message"].text().to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use rollgate::model::{decision::Action, status::Phase};
    use serde_json::json;

    use super::*;
    use crate::{
        Record, play,
        story::{Cue, Event, Health, Story},
    };

    fn after(delay: u32, event: Event) -> (Cue, Event) {
        (Cue { phase: None, delay }, event)
    }

    /// The deadline is shorter than the wait, which must not count towards it.
    fn release(plan: Value) -> Story {
        let mut whole =
            json!({"traffic": {"routes": [{"kind": "HTTPRoute"}], "drain": "5s"}, "progressDeadline": "20s"});
        json_patch::merge(&mut whole, &plan);
        Story::calm(4, whole, vec![after(0, Event::Release(Health::Good))])
    }

    fn with_outage(story: &Story, cue: Cue, then: Option<Event>) -> Record {
        let mut story = story.clone();
        story.events.push((cue, Event::Outage(4)));
        story.events.extend(then.map(|event| after(5, event)));
        play(&story, false).unwrap_or_else(|breach| panic!("{breach}\n{story}"))
    }

    /// The last tick of the outage, and the last of the wait.
    fn ends(record: &Record) -> (&Standing, &Standing) {
        (&record.behind[2], record.behind.last().unwrap())
    }

    fn keeps_pods(earlier: &Standing, later: &Standing) -> bool {
        earlier.ready_pods.keys().all(|pod| later.ready_pods.contains_key(pod))
    }

    /// The old version's ready pods, and the new one's.
    fn sizes(standing: &Standing) -> [usize; 2] {
        ["Good-0", "Good-1"].map(|image| standing.ready_pods.values().filter(|it| *it == image).count())
    }

    /// Puts an outage at each second of the release.
    fn assert_it_stands_still(story: Story) {
        for delay in 1.. {
            let record = with_outage(&story, Cue { phase: None, delay }, None);
            let (first, last) = ends(&record);
            let context = format!("an outage after {delay}s: {first:#?} {last:#?}");
            assert_eq!(record.timelines[0].last().unwrap(), "Succeeded", "{context}");
            assert!(first.selector == last.selector || first.selector == json!({"app": "web"}), "{context}");
            assert!(keeps_pods(first, last) || first.is_released, "{context}");
            // The controller can cut an adopted canary while the webhook is down. It then loses weight, and grows again.
            if last.canary_weight < first.canary_weight && !first.is_released {
                assert!(sizes(first)[1] < sizes(last)[1], "{context}");
            } else {
                assert_eq!(first.canary_weight, last.canary_weight, "{context}");
            }
            if last.message == "Every pod runs the new template" {
                return assert!(delay > 5, "{context}");
            }
            assert!(last.message.contains("routers have until"), "{context}");
        }
    }

    #[test]
    fn weight_neither_rises_nor_returns() {
        let (steps, back) = (json!([{"weight": 25}, {"weight": 50}]), json!({"decrement": 20, "interval": "2s"}));
        assert_it_stands_still(release(json!({"steps": steps, "traffic": {"handBack": back}})));
    }

    #[test]
    fn a_service_does_not_switch() {
        let steps = json!([{"replicas": "100%", "weight": 0}, {"weight": 100}]);
        assert_it_stands_still(release(json!({"steps": steps, "traffic": {"routes": []}})));
    }

    #[test]
    fn stable_does_not_shrink() {
        assert_it_stands_still(release(
            json!({"steps": [{"weight": 50}], "traffic": {"routes": []}, "capacity": "Replace"}),
        ));
    }

    #[test]
    fn no_node_changes() {
        let strategy = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}});
        let story = release(json!({"steps": [{"replicas": 2}], "traffic": {"routes": []}}));
        assert_it_stands_still(Story { is_daemon_set: true, strategy, ..story });
    }

    #[test]
    fn a_baseline_stays_and_the_canary_still_follows_a_scale() {
        let steps = json!([{"weight": 25, "baseline": true}, {"weight": 25, "duration": "1m"}]);
        let mut story = release(json!({"steps": steps, "traffic": {"drain": "20s"}}));
        story.events.extend([after(20, Event::Outage(4)), after(15, Event::Scale(8))]);
        let record = play(&story, false).unwrap();
        let (first, last) = ends(&record);
        assert_eq!([first, last].map(sizes), [[4 + 1, 1], [8 + 1, 2]]);
    }

    #[test]
    fn a_promotion_that_waits_follows_a_scale() {
        let mut story = release(json!({"steps": [{"weight": 50, "duration": "20s"}], "capacity": "Replace"}));
        story.events.extend([after(20, Event::Outage(4)), after(20, Event::Scale(8))]);
        let record = play(&story, false).unwrap();
        let (first, last) = ends(&record);
        assert!(keeps_pods(first, last));
        assert_eq!(sizes(last), [4, 4], "{last:#?}");
    }

    #[test]
    fn a_rollback_moves_traffic_at_once_and_keeps_the_pods() {
        let story = release(json!({"steps": [{"weight": 50, "duration": "1m"}]}));
        let cue = Cue { phase: Some(Phase::Progressing), delay: 15 };
        let record = with_outage(&story, cue, Some(Event::Decide(Action::Rollback)));
        assert_eq!([4, 5].map(|tick| record.behind[tick].canary_weight), [50, 0]);
        let (first, last) = ends(&record);
        assert!(keeps_pods(first, last) && last.message.contains("routers have until"), "{last:#?}");
    }

    #[test]
    fn a_bypass_goes_ahead() {
        let story = release(json!({"steps": [{"weight": 50, "duration": "1m"}]}));
        let cue = Cue { phase: Some(Phase::Progressing), delay: 15 };
        let record = with_outage(&story, cue, Some(Event::Decide(Action::Bypass)));
        let (_, last) = ends(&record);
        assert_eq!((sizes(last), last.message.as_str()), ([0, 4], "Every pod runs the new template"));
    }

    #[test]
    fn a_fix_waits_for_the_canary_before_it_unless_it_is_bypassed() {
        let mut story = release(json!({"steps": [{"weight": 50, "duration": "1m"}]}));
        story.events.extend([after(15, Event::Outage(4)), after(5, Event::Release(Health::Good))]);
        let record = play(&story, false).unwrap();
        let (first, last) = ends(&record);
        assert!(keeps_pods(first, last) && last.message.contains("rollgate.dev/bypass"), "{last:#?}");
        story.events.push(after(1, Event::BypassAnnotation));
        let record = play(&story, false).unwrap();
        assert!(ends(&record).1.ready_pods.values().all(|image| image == "Good-2"), "{:#?}", ends(&record));
    }
}
