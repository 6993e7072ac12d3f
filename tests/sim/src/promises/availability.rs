//! No request fails because of Rollgate, whether it is up or not.

use std::collections::BTreeSet;

use rollgate::{
    model::{hold::Hold, json::Json, kind::Kind, marks},
    workloads::workload::recreates,
};
use serde_json::Value;

use super::Promises;
use crate::{
    Verdict, chart,
    excuses::{Cause, Promise},
    ledger::Attempt,
    network::Network,
    pods::{cannot_start, is_ready, is_terminating, version},
    store::{Object, Store, name, owner},
    world::DRAIN,
};

fn controllers(store: &Store) -> usize {
    store.all(Kind::Pod).map(|pod| owner(pod).text()).collect::<BTreeSet<_>>().len()
}

impl Promises {
    /// Renews the excuses whose causes last.
    pub fn note_causes(&mut self, store: &Store) {
        let (workload, ledger, excuses) = (store.workload(), &self.ledger, &mut self.excuses);
        let (replicas, hold) = (workload["spec"]["replicas"].count(), Hold::read(&workload));
        excuses.grant_if(replicas == 0, Cause::ScaledToZero);
        let is_down_to_one = store.is_stateful && replicas <= 1 && store.all(Kind::Pod).count() > replicas as usize;
        excuses.grant_if(is_down_to_one, Cause::NoStablePod);
        let history = if store.is_in_place() { Kind::ControllerRevision } else { Kind::ReplicaSet };
        // A workload that is changed before its controller has first seen it has no stable pods.
        let template =
            |it: &Value| version(it.get("data").unwrap_or(it).pointer("/spec/template").unwrap_or(&Value::Null));
        let has_stable =
            store.all(history).any(|it| *owner(it) == workload["metadata"]["uid"] && template(it) == ledger.stable());
        excuses.grant_if(!has_stable && excuses.has(Cause::Created), Cause::Created);
        excuses.grant_if(store.get(Kind::Service, "web").is_none(), Cause::ServiceDeleted);
        let is_stopping = store.all(Kind::Pod).any(|pod| is_terminating(pod));
        let allows_gap = recreates(&workload)
            || (store.is_stateful && replicas <= 1)
            || (store.is_daemon_set
                && replicas <= workload["spec"]["updateStrategy"]["rollingUpdate"]["maxUnavailable"].count());
        let is_emptied = !store.is_in_place() && store.all(Kind::ReplicaSet).all(|set| set["spec"]["replicas"] == 0);
        excuses.grant_if(allows_gap && (is_stopping || is_emptied), Cause::GapAllowed);
        let has_two_sets = store.all(Kind::ReplicaSet).filter(|set| set["spec"]["replicas"] != 0).count() > 1
            || store.all(Kind::ReplicaSet).any(|canary| canary.label("app").is_none());
        excuses.grant_if(
            (has_two_sets || controllers(store) > 1) && (!recreates(&workload) || excuses.has(Cause::WasRolling)),
            Cause::WasRolling,
        );
        excuses.grant_if(hold.as_ref().is_some_and(|it| it.released && it.owner_paused), Cause::OwnerPaused);
        let keeps_pods = hold.as_ref().is_some_and(|hold| hold.keeps_pods);
        let has_intents = hold.is_some_and(|hold| !hold.released) && recreates(&workload) && is_stopping;
        excuses.grant_if(store.webhook_is_down && has_intents, Cause::WebhookDown);
        let has_stable_pod = || store.all(Kind::Pod).any(|pod| is_ready(pod) && version(pod) == ledger.stable());
        let has_lost_pods = [
            Cause::NodesLeft,
            Cause::PodKilled,
            Cause::NoStablePod,
            Cause::GapAllowed,
            Cause::ScaledToZero,
            Cause::WebhookDown,
        ]
        .into_iter()
        .any(|cause| excuses.has(cause));
        let is_broken = cannot_start(ledger.stable());
        excuses.grant_if(is_broken, Cause::StableBroken);
        excuses.grant_if(store.is_in_place() && (has_lost_pods || is_broken) && !has_stable_pod(), Cause::NoStablePod);
        // Its Service was unpinned for that, and a rollback does not pin it again.
        let is_rolling_back = || store.all(Kind::Revision).any(|it| it["status"]["phase"] == "RollingBack");
        excuses.grant_if(excuses.has(Cause::NoStablePod) && is_rolling_back(), Cause::NoStablePod);
        let has_two_shapes =
            store.all(Kind::Pod).any(|pod| chart::shape(pod) != chart::shape(&workload["spec"]["template"]))
                || store.all(Kind::Revision).any(|it| {
                    it["status"]["decisionsAtEnd"].is_null()
                        && chart::shape(&it["spec"]["template"]) != chart::shape(&it["spec"]["stableTemplate"])
                });
        let attempt = ledger.attempts.last().filter(|it| ledger.promoted.contains(&it.version));
        let has_no_room = store.is_in_place()
            || recreates(&workload)
            || workload["spec"]["strategy"]["rollingUpdate"]["maxSurge"] == 0
            || attempt.is_some_and(|it| it.plans.iter().any(|plan| !plan["spec"]["capacity"].is_null()));
        excuses.grant_if(has_two_shapes && attempt.is_some() && has_no_room, Cause::ServiceMoved);
        let serves = |pod: &Object| is_ready(pod) && version(pod) == ledger.stable();
        // One on a canary's node is about to be replaced, so the Service cannot be kept on it.
        let is_chosen = |pod: &Object| {
            let mut running = store.all(Kind::Revision).filter(|it| it["status"]["phase"] == "Progressing");
            running.any(|it| it["status"]["nodes"]["names"].items().contains(&pod["spec"]["nodeName"]))
        };
        let stays = |pod: &Object| serves(pod) && !(has_lost_pods && is_chosen(pod));
        excuses.grant_if(!store.all(Kind::Pod).any(stays), Cause::CanaryAlone);
        let is_overtaken = |it: &Object| {
            let is_promoting = it["status"]["phase"] == "Promoting" || it["status"]["outcome"]["becomesStable"] == true;
            is_promoting
                && it["status"]["decisionsAtEnd"].is_null()
                && it["spec"]["template"] != workload["spec"]["template"]
        };
        let was_cut_short = excuses.has(Cause::ServiceDeleted)
            || (excuses.has(Cause::CanaryAlone) && !excuses.has(Cause::Created))
            || store.all(Kind::Revision).any(is_overtaken);
        excuses.grant_if(has_two_shapes && (was_cut_short || excuses.has(Cause::MixedRoll)), Cause::MixedRoll);
        let mut promoted = store.all(Kind::Pod).filter(|pod| ledger.promoted.contains(&version(pod)));
        let stable = store.all(history).find(|it| template(it) == ledger.stable()).filter(|_| store.is_stateful);
        let stable_shape = stable.map(|it| chart::shape(&it["data"]["spec"]["template"]));
        let has_left_some = stable_shape.is_some_and(|own| promoted.any(|pod| chart::shape(pod) != own));
        excuses.grant_if(has_left_some, Cause::LeftBehind);
        let is_kept = |pod: &Object| {
            let is_over = |it: &Attempt| it.has_ended || it.version != version(&workload["spec"]["template"]);
            let kept = |it: &Attempt| is_over(it) && it.may_have_kept_pods() && it.version == version(pod);
            // Checks that come after the promotion can fail it too.
            ((keeps_pods && version(pod) != ledger.stable()) || !ledger.promoted.contains(&version(pod)))
                && ledger.attempts.iter().any(kept)
        };
        let is_held = store.is_stateful && workload.label(marks::HELD).is_some();
        excuses.grant_if(is_held && store.all(Kind::Pod).any(is_kept), Cause::PodsKept);
        self.is_hopeless = is_broken
            || store.all(Kind::Pod).any(|pod| {
                cannot_start(crate::pods::image(pod))
                    && (store.is_in_place() || ledger.promoted.contains(&version(pod)))
            });
    }

    pub(super) fn route_written(&mut self, store: &Store, before: &Value, after: &Value) -> Verdict {
        let [old, new] = [before, after].map(|route| marks::splits(route).first().map_or(0, |split| split.weight));
        // Taking every request for a stable with no pod, and giving them back, is not a new weight of the step.
        let is_rescue = [old, new].contains(&100) && self.excuses.has(Cause::CanaryAlone);
        for attempt in self.ledger.running().filter(|attempt| new > attempt.top_weight && !is_rescue) {
            (attempt.top_weight, attempt.exposed_since) = (new, store.tick);
        }
        let has_endpoints =
            store.get(Kind::EndpointSlice, "web-canary").is_some_and(|it| !it["endpoints"].items().is_empty());
        self.excuses.require(Promise::Endpoints, new <= old || has_endpoints, || {
            "weight went to a Service with no endpoints".into()
        })
    }

    pub fn after_deletion(&mut self, store: &Store, kind: Kind, before: &Value) -> Verdict {
        if kind == Kind::Pod && store.is_stateful {
            return self.member_stopped(store, before, true);
        }
        if kind != Kind::Pod || !is_ready(before) {
            return Ok(());
        }
        let (workload, ready) = (store.workload(), store.all(Kind::Pod).filter(|pod| is_ready(pod)).count());
        let allowed = workload["spec"]["updateStrategy"]["rollingUpdate"]["maxUnavailable"].count();
        let least = workload["status"]["desiredNumberScheduled"].count().saturating_sub(allowed);
        self.excuses.require(Promise::Budget, ready >= least as usize, || format!("only {ready} pods were left ready"))
    }

    pub fn set_shrunk(&self, store: &Store, set: &Value) -> Verdict {
        let is_stopping = set["spec"]["replicas"] == 0 && set.label("app").is_none();
        let is_early = self.last_weighted.get(name(set)).is_some_and(|tick| store.tick <= tick + DRAIN);
        self.excuses.require(Promise::Drain, !is_stopping || !is_early, || {
            format!("{} stopped before it had drained", name(set))
        })
    }

    pub(super) fn check_requests(&mut self, store: &Store, network: &Network) -> Verdict {
        for backend in network.backends() {
            let pods = network.pods_behind(backend);
            for (set, _) in pods.iter().filter(|_| backend == "web-canary").filter_map(|pod| pod.rsplit_once('-')) {
                self.last_weighted.insert(set.to_owned(), store.tick);
            }
            let answers = !pods.is_empty()
                && pods.iter().all(|pod| store.get(Kind::Pod, pod).is_some_and(|pod| network.reaches(backend, &pod)));
            self.excuses.require(Promise::Answers, answers, || format!("requests to {backend} fail"))?;
        }
        self.excuses.require(Promise::OneVersion, !recreates(&store.workload()) || controllers(store) <= 1, || {
            "two versions of a Recreate Deployment run side by side".into()
        })
    }
}
