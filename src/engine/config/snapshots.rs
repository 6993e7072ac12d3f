//! Gates configuration: copies each source into a snapshot, and names those in the template, where a change is held like any other.

use serde_json::{Value, json};

use super::rescue;
use crate::effects::{Query, Write};
use crate::engine::pass::{Flow, Known, Pass, Stop, write};
use crate::model::{Json, Kind, Span, hash::value_hash, marks, names, text_hash};
use crate::workloads::config::{Config, Snapshots, Source};
use crate::workloads::{Workload, config, fleet::count};

/// Keeps a Pod hook that cannot be reached from causing a tight loop of deletions.
const LEAST_AGE: Span = Span::seconds(5);

/// Runs only when the rollout itself has nothing to write, so that no trouble here can delay a rollback.
pub(crate) fn sync(pass: &mut Pass<'_>) -> Flow {
    let seen = pass.seen;
    let may_write = !seen.copyable.is_empty() && seen.refusal.is_none() && seen.optional_refusal.is_none();
    match seen.workload().filter(|_| may_write).map_or(Ok(()), |workload| tend(pass, workload)) {
        Err(Stop::Write(write)) => Err(Stop::Write(Box::new(Write { is_optional: true, ..*write }))),
        flow => flow,
    }
}

/// Warns of each snapshot that only `stable` names, and that somebody has deleted. Its source has other content by now.
pub(crate) fn lost(seen: &Known<'_>, workload: &Workload, stable: &Value) -> Flow<Vec<String>> {
    let (current, mut warnings) = (config::snapshots(&workload.template), Vec::new());
    let mut only_stables = config::snapshots(stable);
    only_stables.retain(|source, name| seen.copyable.contains(&source.kind) && current.get(source) != Some(name));
    for (source, name) in only_stables {
        let snapshot = Source { kind: source.kind, name };
        match exists(seen, workload, &snapshot) {
            Ok(true) | Err(Stop::Unreadable(_)) => {}
            Ok(false) => warnings.push(format!(
                "{snapshot}, the stable pods' snapshot of {source}, was deleted, so no new stable pod can start; \
                 create it again with the earlier content, or finish this rollout"
            )),
            Err(stop) => return Err(stop),
        }
    }
    Ok(warnings)
}

/// The copies are read anyway, so only a snapshot that is not among them costs a request.
fn exists(seen: &Known<'_>, workload: &Workload, snapshot: &Source) -> Flow<bool> {
    Ok(seen.copies(workload)?.iter().any(|(it, _)| *it == snapshot) || seen.config(snapshot)?.is_some())
}

fn tend(pass: &mut Pass<'_>, workload: &Workload) -> Flow {
    let seen = pass.seen;
    let (sets, copies) = (seen.all_sets()?, seen.copies(workload)?);
    let spares = rescue::keep_stable_startable(pass, workload)?;
    let wanted = wanted(pass, workload)?;
    if workload.ordinals.current_revision() == Some("") {
        // Admission can hold no change until the controller has recorded the first template.
        return pass.follow(Query::named(workload.handle.kind, &workload.meta.name));
    }
    propose(seen, workload, &wanted)?;
    replace_strays(pass, workload, &wanted)?;
    let recorded = seen.some_revisions().flat_map(|it| [&it.spec.template, &it.spec.stable_template]);
    let templates = sets.map(|set| &set.template).chain(recorded).chain([&workload.template]);
    let used: Vec<String> =
        templates.map(config::snapshots).chain([wanted]).flat_map(Snapshots::into_values).chain(spares).collect();
    let is_unused = |copy: &Config| copy.copy_of.is_some() && !copy.meta.deleting && !used.contains(&copy.meta.name);
    match copies.into_iter().find(|(_, copy)| is_unused(copy)) {
        // A past revision may name it, and those have not always been read.
        Some((source, copy)) => seen.revisions().and_then(|_| write::delete(source.kind, &copy.meta)),
        None => Ok(()),
    }
}

/// The snapshots of the sources as they are now. It creates those that are missing.
fn wanted(pass: &mut Pass<'_>, workload: &Workload) -> Flow<Snapshots> {
    let (seen, present) = (pass.seen, config::snapshots(&workload.template));
    match seen.plan_name()?.map(|_| pass.find_plan()).transpose()? {
        // Deleting a plan ships nothing.
        Some(Err(_)) => return Ok(present),
        Some(Ok(plan)) if plan.spec.gate_config => {}
        _ => return orphans(pass, workload, present),
    }
    let mut wanted = Snapshots::new();
    for (source, is_optional) in config::sources(&workload.template) {
        let is_secret = source.kind == Kind::Secret;
        if !seen.copyable.contains(&source.kind) {
            continue;
        }
        let snapshot = match pass.config(&source)? {
            Some(found) if found.meta.label(marks::GATED) == Some("false") => None,
            Some(found) => snapshot(pass, workload, &source, found)?,
            None if is_secret => None,
            // Otherwise its creation would reach the stable pods.
            None if is_optional => snapshot(pass, workload, &source, &Config::default())?,
            None => present.get(&source).cloned(),
        };
        wanted.extend(snapshot.map(|name| (source, name)));
    }
    Ok(wanted)
}

/// The snapshots that pods need even without the option, because their ConfigMaps are gone.
fn orphans(pass: &mut Pass<'_>, workload: &Workload, present: Snapshots) -> Flow<Snapshots> {
    let (needed, mut orphans) = (config::sources(&workload.template), Snapshots::new());
    for (source, name) in
        present.into_iter().filter(|(it, _)| it.kind == Kind::ConfigMap && needed.get(it) == Some(&false))
    {
        orphans.extend(pass.config(&source)?.is_none().then_some((source, name)));
    }
    Ok(orphans)
}

fn snapshot(pass: &mut Pass<'_>, workload: &Workload, source: &Source, original: &Config) -> Flow<Option<String>> {
    let (seen, origin) = (pass.seen, source.to_string());
    let is_equal = |copy: &&Config| copy.copy_of.as_ref() == Some(&origin) && copy.content == original.content;
    let mut equals = seen.copies(workload)?.into_iter().map(|(_, copy)| copy).filter(is_equal);
    if let Some(copy) = equals.find(|copy| copy.meta.name != rescue::spare_name(workload, source)) {
        pass.follow(Query::named(source.kind, &copy.meta.name))?;
        return Ok(Some(copy.meta.name.clone()));
    }
    // A hash of a Secret's content could be guessed.
    let identity = match source.kind {
        Kind::Secret => format!("{}/{}", original.meta.uid, original.meta.version),
        _ => value_hash(&original.content.clone().into()),
    };
    let name = names::hashed(&source.name, &text_hash(&format!("{}/{identity}", workload.meta.uid), 10));
    if seen.config(&Source { kind: source.kind, name: name.clone() })?.is_some() {
        // The name is someone else's, so the template keeps the snapshot that it has.
        return Ok(config::snapshots(&workload.template).remove(source));
    }
    let mut copy = rescue::manifest(workload, &name, original);
    copy.set_annotation(marks::COPY_OF, Some(&origin));
    copy.put(&["immutable"], true);
    write::create(source.kind, copy)
}

fn propose(seen: &Known<'_>, workload: &Workload, wanted: &Snapshots) -> Flow {
    let (wanted, present) =
        (config::annotation(wanted), workload.template.annotation(marks::CONFIG).unwrap_or_default());
    // Admission refuses a change during a Recreate roll, which is over once the bake has all its pods.
    let is_baking = seen.active_revision().is_some_and(|it| it.status.is_baking())
        && seen.owned_with(&workload.hash).is_some_and(|set| set.available >= workload.replicas);
    let must_wait = workload.recreates && seen.is_handed_over() && !is_baking;
    if workload.undone_config.as_ref().map_or(wanted == present, |undone| *undone == wanted) || must_wait {
        return Ok(());
    }
    let template = json!({"metadata": {"annotations": {marks::CONFIG: Some(wanted).filter(|it| !it.is_empty())}}});
    let patch = json!({"metadata": {"annotations": {marks::CONFIG_UNDONE: null}}, "spec": {"template": template}});
    write::patch(workload.handle.kind, &workload.meta, patch)
}

/// A pod that was created while the Pod hook was down reads the sources themselves. Those go one at a time.
fn replace_strays(pass: &mut Pass<'_>, workload: &Workload, current: &Snapshots) -> Flow {
    if workload.template.annotation(marks::CONFIG).is_none() {
        return Ok(());
    }
    let (pods, sets) = (pass.pods(&workload.selector)?, pass.seen.all_sets()?);
    let is_own = |meta| workload.meta.controls(meta) || sets.clone().any(|set| set.meta.controls(meta));
    let pods: Vec<_> = pods.into_iter().filter(|pod| !pod.ended && is_own(&pod.meta)).collect();
    let is_calm = workload.observed
        && count(&pods) >= workload.replicas
        && pods.iter().all(|pod| pod.is_ready && !pod.meta.deleting);
    for pod in pods.iter().filter(|pod| !pod.meta.deleting && !pod.missed_snapshots.is_empty()) {
        // While it sees the right values, it is not worth more unavailability than its owner allows.
        let differs = pod.missed_snapshots.iter().any(|(source, name)| current.get(source) != Some(name));
        let may_go = !pod.is_ready || (is_calm && (differs || workload.max_unavailable > 0));
        if may_go && pass.is_due(LEAST_AGE.after(pod.meta.created)) {
            return write::delete(Kind::Pod, &pod.meta);
        }
    }
    Ok(())
}
