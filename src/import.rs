//! Turns Flagger's, Argo Rollouts' and Kruise Rollouts' objects into plans, and says what does not carry over.
//!
//! A converter gets the input as `Field`s, which remember whether they were read. What was not is reported.

mod argo;
mod argo_alerts;
mod argo_analysis;
mod argo_objects;
mod argo_routing;
mod backends;
mod bystanders;
mod condition;
mod draft;
mod field;
mod flagger;
mod flagger_changeover;
mod flagger_checks;
mod flagger_objects;
mod kruise;
mod matches;
mod query;

use std::collections::HashSet;

use serde_json::Value;

use self::draft::Draft;
use crate::files::Document;

/// What the old tool had in its own flags.
#[derive(Clone, Debug)]
pub struct Defaults {
    pub flagger_provider: String,
    pub prometheus: String,
}

impl Defaults {
    /// Flagger's own default.
    pub(crate) const FLAGGER_PROVIDER: &str = "istio";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gravity {
    Note,
    /// The plan protects less than its source did, or may.
    Unsafe,
    /// There is no plan.
    Refused,
}

#[derive(Clone, Debug)]
pub struct Remark {
    pub gravity: Gravity,
    /// `FILE:LINE`.
    pub place: String,
    pub text: String,
}

/// What came of one Canary or Rollout.
#[derive(Debug)]
pub struct Converted {
    pub source: String,
    /// The plan first. Empty after a refusal.
    pub objects: Vec<Value>,
    pub remarks: Vec<Remark>,
}

pub fn convert(documents: &[Document], defaults: &Defaults) -> Vec<Converted> {
    convert_all(documents, defaults).0
}

/// Also returns the remarks on the objects that are part of no conversion.
pub(crate) fn convert_all(documents: &[Document], defaults: &Defaults) -> (Vec<Converted>, Vec<Remark>) {
    let (mut results, mut used) = (Vec::<Converted>::new(), HashSet::new());
    for source in documents {
        let converter: fn(&mut Draft<'_>) -> Result<(), String> = match (source.group(), source.kind()) {
            ("flagger.app", "Canary") => flagger::convert,
            ("argoproj.io", "Rollout") => argo::convert,
            ("rollouts.kruise.io", "Rollout") => kruise::convert,
            _ => continue,
        };
        let mut draft = Draft::new(source, documents, defaults);
        let is_taken = results
            .iter()
            .filter_map(|it| it.objects.first())
            .any(|plan| plan["metadata"] == draft.metadata(source.name()));
        let outcome = converter(&mut draft);
        if is_taken {
            draft.flag(
                &draft.fields(source).get("metadata.name"),
                "an earlier plan has the same name, and applying both keeps only this one; rename one",
            );
        }
        let (converted, opened) = draft.finish(outcome);
        results.push(converted);
        used.extend(opened.into_iter().map(std::ptr::from_ref));
    }
    let rest: Vec<&Document> = documents.iter().filter(|it| !used.contains(&std::ptr::from_ref(*it))).collect();
    (results, bystanders::remarks(&rest))
}

#[cfg(test)]
mod completeness;
#[cfg(test)]
mod tests;
