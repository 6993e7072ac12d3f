//! Remarks on the objects of the input that no conversion has accounted for.

use std::path::Path;

use super::{Gravity, Remark};
use crate::{files::Document, model::json::one_line};

/// More would bury the remarks that matter.
const MOST_NAMED: usize = 10;

pub fn remarks(documents: &[&Document]) -> Vec<Remark> {
    let (mut remarks, mut others) = (Vec::new(), Vec::new());
    for document in documents {
        let remark = |gravity, text: String| Remark { gravity, place: document.place(""), text };
        if is_kustomization(document) {
            let (gravity, text) = rendering_hint(document);
            remarks.push(remark(gravity, text));
        } else if is_misspelt(document) {
            let remedy = "import does not know its apiVersion and kind; check how they are spelt";
            remarks.push(remark(Gravity::Note, format!("{} is not converted: {remedy}", document.title())));
        } else if is_of_a_peer(document) {
            let cause = "it is part of no plan";
            remarks.push(remark(Gravity::Note, format!("{} is not converted: {cause}", document.title())));
        } else if !document.kind().is_empty() {
            others.push(*document);
        }
    }
    if let Some(first) = others.first() {
        let mut titles: Vec<String> = others.iter().take(MOST_NAMED).map(|it| it.title()).collect();
        titles.extend((others.len() > MOST_NAMED).then(|| format!("and {} more", others.len() - MOST_NAMED)));
        let text = format!("these objects are neither changed nor printed: {}", titles.join(", "));
        remarks.push(Remark { gravity: Gravity::Note, place: first.place(""), text });
    }
    remarks
}

/// Files that are no objects at all, such as a chart's values, have no metadata.
fn is_misspelt(document: &Document) -> bool {
    let kind = document.kind().to_lowercase();
    (kind.is_empty() && !document.name().is_empty()) || ["canary", "rollout"].contains(&kind.as_str())
}

fn is_of_a_peer(document: &Document) -> bool {
    match document.group() {
        // Argo CD and Argo Workflows share this group.
        "argoproj.io" => document.kind().contains("Analysis") || document.kind() == "Experiment",
        group => ["flagger.app", "rollouts.kruise.io"].contains(&group),
    }
}

/// It needs no kind, because kustomize knows it by its name.
fn is_kustomization(document: &Document) -> bool {
    let is_named = Path::new(&document.file).file_stem().is_some_and(|it| it.eq_ignore_ascii_case("kustomization"));
    document.group() == "kustomize.config.k8s.io" || (is_named && document.group().is_empty())
}

fn rendering_hint(document: &Document) -> (Gravity, String) {
    let folder = Path::new(&document.file).parent().and_then(Path::to_str).filter(|it| !it.is_empty()).unwrap_or(".");
    let remedy = format!("render it first: kubectl kustomize {} | rollgate import -", super::draft::word(folder));
    let keys = document.object.as_object().into_iter().flatten().map(|(key, _)| key.as_str());
    let edits: Vec<&str> = keys.filter(|key| !["apiVersion", "kind", "metadata", "resources"].contains(key)).collect();
    if edits.is_empty() {
        return (Gravity::Note, format!("import does not follow the resources of a kustomization; {remedy}"));
    }
    let edits = one_line(&edits.join(", "), 200);
    (Gravity::Unsafe, format!("the files were read without this kustomization's {edits}; {remedy}"))
}
