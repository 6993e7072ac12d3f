//! All workloads and running revisions that a visitor may list, from the shared watches.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use kube::api::ListParams;
use serde_json::Value;
use tokio::sync::watch;

use super::{
    mirror::{MOST_RECORDS, Mirror},
    record::{Facts, Record},
    visit::{PATIENCE, Plans, RECENT, Visit},
};
use crate::{
    cluster::Place,
    model::{
        handle::Handle,
        hash::text_hash,
        json::{Json, one_line},
        kind::Kind,
        marks,
    },
    server::base::problem::Problem,
};

/// Someone whose rights are not cluster-wide costs a review for each namespace.
const MOST_NAMESPACES: usize = 1000;
/// With many namespaces the answers are kept longer, so that a visitor causes about ten reviews a second for each right.
const PER_REVIEW: Duration = Duration::from_millis(100);
const REVIEWS_AT_ONCE: usize = 4;

type Names = BTreeSet<String>;

#[derive(Default)]
pub(crate) struct Survey {
    pub records: Vec<Arc<Record>>,
    /// Of the Namespaces that matter and that the visitor may read.
    pub plans: Plans,
    /// What is left out, and why.
    pub notes: Vec<String>,
}

impl Visit {
    /// Within the namespace `wanted`, unless that is empty.
    pub async fn survey(&self, wanted: &str) -> Result<Survey, Problem> {
        let mut survey = Survey::default();
        let bounds = match wanted {
            "" => Some(self.admitted(self.visitor.namespaces.clone())).filter(|_| !self.visitor.namespaces.is_empty()),
            _ => self.admit(wanted).map(|()| Some(Names::from([wanted.to_owned()])))?,
        };
        let reach = self.reach(Kind::Revision, bounds, &mut survey.notes).await?;
        if reach.as_ref().is_some_and(Names::is_empty) {
            return Err(self.has_no_rights(wanted));
        }
        if let Some(names) =
            reach.as_ref().filter(|_| wanted.is_empty() && !self.is_hosted() && self.visitor.namespaces.is_empty())
        {
            let names = one_line(&Vec::from_iter(names.iter().cloned()).join(", "), 200);
            survey.notes.push(format!(
                "You have rights in {names}. If you have them in another namespace too, enter its name above."
            ));
        }
        self.add(&mut survey, Kind::Revision, reach.as_ref()).await?;
        for kind in Handle::ALL_KINDS {
            let own = self.reach(kind, reach.clone(), &mut survey.notes).await?;
            if own != reach {
                let what = kind.plural();
                survey.notes.push(format!("Where you may not list {what}, you see only their running rollouts. The ClusterRole rollgate-viewer has that right."));
            }
            self.add(&mut survey, kind, own.as_ref()).await?;
        }
        let unlabelled = survey.records.iter().filter(|it| matches!(it.facts, Facts::Workload { plan: None, .. }));
        survey.plans = self.plans(unlabelled.map(|it| it.namespace.clone()).collect()).await?;
        Ok(survey)
    }

    /// A value that changes when the workload or its running revision does. It reads nothing from the cluster.
    pub async fn pulse(&self, namespace: &str, workload: &Handle) -> Result<String, Problem> {
        self.admit(namespace)?;
        let mut versions = String::new();
        for kind in [Kind::Revision, workload.kind] {
            if self.may("list", Place::new(kind, namespace, "")).await? {
                let mirror = self.mirror(kind, if self.watches_all(kind).await? { "" } else { namespace });
                let mirror = mirror.borrow();
                versions.extend(
                    mirror.within(namespace).filter(|it| it.workload == *workload).flat_map(|it| [&it.version, " "]),
                );
            }
        }
        Ok(text_hash(&versions, 16))
    }

    /// Those of the namespaces in which the visitor has this verb on all objects of a kind.
    pub async fn permitted(&self, verb: &str, kind: Kind, namespaces: Names) -> Result<Names, Problem> {
        if namespaces.is_empty() || self.may(verb, Place::new(kind, "", "")).await? {
            return Ok(namespaces);
        }
        let age = RECENT.max(PER_REVIEW * namespaces.len().min(MOST_NAMESPACES) as u32);
        let review = |namespace: String| async move {
            // A Namespace counts as an object within itself.
            let name = if kind == Kind::Namespace { namespace.as_str() } else { "" };
            let is_allowed = self.might(verb, Place::new(kind, &namespace, name), age).await?;
            Ok::<_, Problem>(is_allowed.then_some(namespace))
        };
        let answers = stream::iter(namespaces).take(MOST_NAMESPACES).map(review).buffer_unordered(REVIEWS_AT_ONCE);
        Ok(answers.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
    }

    /// The plan labels of those of the Namespaces that the visitor may read.
    pub async fn plans(&self, namespaces: Names) -> Result<Plans, Problem> {
        let (namespaces, mut plans) = (self.admitted(namespaces), Plans::new());
        if namespaces.len() > 1 && self.may("list", Place::new(Kind::Namespace, "", "")).await? {
            let all = self.read_plans("").await?;
            return Ok(namespaces
                .into_iter()
                .filter_map(|name| Some((name.clone(), all.get(&name)?.clone())))
                .collect());
        }
        for name in self.permitted("get", Kind::Namespace, namespaces).await? {
            plans.extend(Plans::clone(&*self.read_plans(&name).await?));
        }
        Ok(plans)
    }

    /// Of one Namespace, or with an empty name of all. The caller has reviewed that.
    async fn read_plans(&self, name: &str) -> Result<Arc<Plans>, Problem> {
        let cluster = &self.visitor.cluster;
        let entry = |it: &Value| Some((it["metadata"]["name"].text().to_owned(), marks::inherited_plans(it)));
        let read = async {
            let found = match name {
                "" => cluster.gather(Kind::Namespace, "", ListParams::default(), entry).await?,
                _ => cluster.get(Place::new(Kind::Namespace, "", name)).await?.iter().filter_map(entry).collect(),
            };
            Ok(Arc::new(Plans::from_iter(found)))
        };
        self.shared.plans.recall(name, RECENT, read).await.map_err(|error| self.failed(error))
    }

    fn admitted(&self, namespaces: impl IntoIterator<Item = String>) -> Names {
        namespaces.into_iter().filter(|name| self.admit(name).is_ok()).collect()
    }

    /// Where among `bounds` the visitor may list a kind. None stands for all namespaces.
    async fn reach(
        &self,
        kind: Kind,
        bounds: Option<Names>,
        notes: &mut Vec<String>,
    ) -> Result<Option<Names>, Problem> {
        if self.may("list", Place::new(kind, "", "")).await? {
            return Ok(bounds);
        }
        let candidates = match bounds {
            Some(names) => names,
            None => self.candidates().await?,
        };
        if candidates.len() > MOST_NAMESPACES {
            notes.push(format!("Your rights were checked in the first {MOST_NAMESPACES} namespaces. To see another one, enter its name above."));
        }
        self.permitted("list", kind, candidates).await.map(Some)
    }

    /// The namespaces that are worth a review. The visitor learns only of those that pass it.
    async fn candidates(&self) -> Result<Names, Problem> {
        let mut names = Names::new();
        if self.is_hosted() {
            for kind in Handle::ALL_KINDS {
                names.extend(self.listed(kind, "").await?.borrow().within("").map(|it| it.namespace.clone()));
            }
        } else {
            names.extend(self.shared.mirrors.namespaces());
            names.insert(self.visitor.cluster.own_namespace().to_owned());
            if self.may("list", Place::new(Kind::Namespace, "", "")).await? {
                names.extend(self.read_plans("").await?.keys().cloned());
            }
        }
        Ok(self.admitted(names))
    }

    fn has_no_rights(&self, wanted: &str) -> Problem {
        let (place, hint) = match (wanted, self.visitor.namespaces.as_slice()) {
            ("", []) if !self.is_hosted() => (
                format!("all namespaces, nor in namespace {}", self.visitor.cluster.own_namespace()),
                "if your rights are in another namespace, enter its name above, or start `rollgate dashboard -n NAMESPACE`; otherwise ",
            ),
            ("", [only]) if !self.is_hosted() => {
                (format!("namespace {only}"), "start `rollgate dashboard` with another -n, or ")
            }
            ("", _) => ("any namespace that has workloads".to_owned(), ""),
            _ => (format!("namespace {wanted}"), ""),
        };
        let who = one_line(&self.user().username, 200);
        let cure = "ask for a RoleBinding to the ClusterRole rollgate-viewer or rollgate-approver";
        Problem::new(403, format!("{who} may not list rolloutrevisions in {place}; {hint}{cure}"))
    }

    /// Whether the client can follow a kind with one watch.
    async fn watches_all(&self, kind: Kind) -> Result<bool, Problem> {
        Ok(self.visitor.namespaces.is_empty()
            && (self.is_hosted() || self.may("list", Place::new(kind, "", "")).await?))
    }

    fn mirror(&self, kind: Kind, scope: &str) -> watch::Receiver<Mirror> {
        self.shared.mirrors.of(&self.visitor.cluster, kind, scope)
    }

    async fn listed(&self, kind: Kind, scope: &str) -> Result<watch::Receiver<Mirror>, Problem> {
        let mut mirror = self.mirror(kind, scope);
        drop(tokio::time::timeout(PATIENCE, mirror.wait_for(|it| it.listed.is_some())).await);
        let listed = mirror.borrow().listed.clone();
        let late = || Problem::new(503, format!("the list of {} has not arrived from the cluster yet", kind.plural()));
        listed.ok_or_else(late)?.map(|()| mirror).map_err(|error| self.failed(error))
    }

    /// The one place where records reach a visitor. `reach` has been reviewed for this kind.
    async fn add(&self, survey: &mut Survey, kind: Kind, reach: Option<&Names>) -> Result<(), Problem> {
        let watches_all = self.watches_all(kind).await?;
        let namespaces: Vec<&str> = reach.map_or(vec![""], |names| names.iter().map(String::as_str).collect());
        let mut is_full = false;
        for namespace in namespaces {
            let mirror = self.listed(kind, if watches_all { "" } else { namespace }).await?;
            let mirror = mirror.borrow();
            survey
                .records
                .extend(mirror.within(namespace).filter(|it| !self.visitor.cluster.excludes(&it.namespace)).cloned());
            is_full |= mirror.is_full;
        }
        let what = kind.plural();
        survey.notes.extend(is_full.then(|| {
            format!("Only {MOST_RECORDS} {what} are followed, so some are missing. `rollgate list` shows all.")
        }));
        Ok(())
    }
}
