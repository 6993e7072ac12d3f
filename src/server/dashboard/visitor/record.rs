//! The little that the first page needs of each workload, and of each revision that has not ended.

use serde_json::Value;

use crate::{
    cluster::version_of,
    model::{
        handle::Handle,
        hold::Hold,
        json::{Json, one_line},
        kind::Kind,
        marks,
        revision::Revision,
    },
    workloads::workload::images,
};

const LONGEST_IMAGES: usize = 300;

pub(crate) struct Record {
    pub namespace: String,
    pub workload: Handle,
    pub version: String,
    pub images: String,
    pub facts: Facts,
}

pub(crate) enum Facts {
    /// `plan` is its own label.
    Workload { plan: Option<String>, hold: Option<Box<Hold>> },
    /// It has enough left to say who may approve it.
    Rollout(Box<Revision>),
}

impl Record {
    pub(super) fn read(kind: Kind, object: &Value) -> Option<Self> {
        let images = one_line(&images(&object["spec"]["template"]), LONGEST_IMAGES);
        let (workload, facts) = if kind == Kind::Revision {
            let revision = Revision::read(object).ok().filter(|it| it.spec.workload.is_known())?;
            (revision.spec.workload.handle(), Facts::Rollout(Box::new(slim(revision))))
        } else {
            let hold = Hold::read(object).map(|hold| Box::new(Hold { nodes: Vec::new(), ..hold }));
            let plan = object.label(marks::PLAN).map(str::to_owned);
            (Handle::new(kind, object["metadata"]["name"].text()), Facts::Workload { plan, hold })
        };
        let namespace = object["metadata"]["namespace"].text().to_owned();
        Some(Self { namespace, workload, version: version_of(object).to_owned(), images, facts })
    }

    pub fn rollout(&self) -> Option<&Revision> {
        match &self.facts {
            Facts::Rollout(revision) => Some(revision),
            Facts::Workload { .. } => None,
        }
    }
}

fn slim(mut revision: Revision) -> Revision {
    let Revision { meta, spec, status } = &mut revision;
    (meta.labels, meta.marks, spec.template, spec.stable_template, spec.lineage) = Default::default();
    (status.timeline, status.checks, status.hooks, status.unsent_alerts, status.nodes, status.warnings) =
        Default::default();
    status.conditions.retain(|condition| condition.status == "True");
    spec.decisions.iter_mut().for_each(|decision| decision.reason = None);
    if let Some(plan) = &mut status.plan {
        (plan.spec.analysis, plan.spec.hooks, plan.spec.alerts, plan.spec.vars) = Default::default();
    }
    revision
}
