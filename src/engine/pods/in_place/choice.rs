//! Chooses a DaemonSet's canary nodes. A node stays chosen for as long as it lives.

use std::collections::{BTreeMap, BTreeSet};

use crate::engine::pass::{Flow, Stop};
use crate::engine::record::Run;
use crate::model::selector::Labels;
use crate::model::{Note, Selector, one_line, status::ChosenNodes, step::NodeRule, text_hash, to_text};
use crate::workloads::fleet::{count, most_beside_stable, slack};
use crate::workloads::{Fleet, Pod, Workload, placement};

/// Their names must fit into an annotation.
const MOST_NODES: u32 = 1000;

/// Brings the status's nodes up to the step. A change ends the pass, so that it is stored first.
pub(super) fn choose(run: &mut Run<'_, '_>, workload: &Workload, step: u32) -> Flow {
    let sized = (1..=step)
        .rev()
        .filter_map(|number| run.plan.step(number))
        .find_map(|it| Some((it.amount()?, it.nodes.clone())));
    let Some((amount, rule)) = sized else { return Ok(()) };
    let (seen, basis) = (run.seen, text_hash(&to_text(&(step, amount, &rule)), 10));
    let fleet = Fleet::new(workload, seen.pods(&workload.selector)?.into_iter(), run.pass.now);
    let stored = run.status.nodes.clone().unwrap_or_default();
    let (live, between) = fleet.on(&stored.names);
    let is_whole = count(&live) + between >= count(&stored.names);
    if stored.basis == basis && (fleet.missing > 0 || (is_whole && rule.is_some())) {
        return Ok(());
    }
    if fleet.pods.is_empty() && amount.of(workload.replicas) > 0 {
        return take_all(run, basis);
    }
    let nodes = rule.as_ref().map(|_| seen.nodes()).transpose()?;
    let (rule, none) = (rule.unwrap_or_default(), Labels::new());
    let labels = |pod: &Pod| nodes.and_then(|nodes| nodes.get(&pod.node)).unwrap_or(&none);
    let eligible = eligible(&fleet, &rule, nodes);
    let pool = if rule.selector.is_empty() { workload.replicas } else { count(&eligible) };
    if let Some(obstacle) = obstacle(&rule, nodes, &eligible).filter(|_| amount.of(workload.replicas) > 0) {
        return run.wait_for(0, obstacle);
    }
    let mut names: BTreeSet<String> = if between > 0 {
        stored.names.iter().cloned().collect()
    } else {
        live.iter().map(|pod| pod.node.clone()).collect()
    };
    let (taken, free): (Vec<&Pod>, Vec<&Pod>) = eligible.into_iter().partition(|pod| names.contains(&pod.node));
    let wanted = amount
        .of(pool)
        .saturating_sub(count(&taken) + between)
        .min(limit(run, workload, step).saturating_sub(count(&names)));
    // Broken pods use up maxUnavailable, so they must go first, unless the threshold excuses them all.
    let broken = count(fleet.pods.iter().filter(|pod| !pod.is_ready && !fleet.is_on_dead_node(pod)));
    let starts_broken = broken > slack(run.plan.threshold(), workload.replicas);
    let domain = |pod: &Pod| rule.spread_over.as_ref().and_then(|key| labels(pod).get(key));
    names.extend(placement::spread(workload, &taken, free, starts_broken, domain).take(wanted as usize));
    let names: Vec<String> = names.into_iter().collect();
    let is_new = names != stored.names;
    if is_new && stored.basis != basis {
        // An edit of the step has added nodes, and those need its time too.
        run.status.edit().clock.restart_step();
    }
    if is_new {
        let (size, listed) = (names.len(), one_line(&names.join(", "), 200));
        run.note(
            Note::NodesChosen,
            format!("Step {step}: the canary has {size} of {} nodes: {listed}", workload.replicas),
        );
    }
    *run.status.edit().nodes = Some(ChosenNodes { basis, names });
    if is_new { Err(Stop::Wait) } else { Ok(()) }
}

type Nodes<'a> = Option<&'a BTreeMap<String, Labels>>;

fn eligible<'a>(fleet: &Fleet<'a>, rule: &NodeRule, nodes: Nodes<'_>) -> Vec<&'a Pod> {
    let (selector, none) = (Selector::of(rule.selector.clone()), Labels::new());
    let is_chosen = |pod: &Pod| selector.matches(nodes.and_then(|nodes| nodes.get(&pod.node)).unwrap_or(&none));
    fleet.pods.iter().copied().filter(|pod| !fleet.is_on_dead_node(pod) && is_chosen(pod)).collect()
}

fn obstacle(rule: &NodeRule, nodes: Nodes<'_>, eligible: &[&Pod]) -> Option<String> {
    let has_label = |key: &str| eligible.iter().any(|pod| nodes.and_then(|it| it.get(&pod.node)?.get(key)).is_some());
    let cause = match &rule.spread_over {
        _ if eligible.is_empty() && rule.selector.is_empty() => "no node has a pod to replace".to_owned(),
        _ if eligible.is_empty() => {
            format!("no node with a pod matches {}; correct nodes.selector", Selector::of(rule.selector.clone()))
        }
        Some(key) if !has_label(key) => format!("none has the label {key}; correct nodes.spreadOver"),
        _ => return None,
    };
    Some(format!("Cannot choose nodes: {}", one_line(&cause, 400)))
}

/// What would stop any step's choice, as the nodes are now.
pub(super) fn foresee(run: &Run<'_, '_>, workload: &Workload) -> Flow<Option<String>> {
    let fleet = Fleet::new(workload, run.seen.pods(&workload.selector)?.into_iter(), run.pass.now);
    let sized = run.plan.steps.iter().filter(|step| step.amount().is_some_and(|it| it.of(workload.replicas) > 0));
    for rule in sized.filter_map(|step| step.nodes.as_ref()).filter(|_| !fleet.pods.is_empty()) {
        let nodes = Some(run.seen.nodes()?);
        if let Some(obstacle) = obstacle(rule, nodes, &eligible(&fleet, rule, nodes)) {
            return Ok(Some(obstacle));
        }
    }
    Ok(None)
}

/// Only pods show which nodes a DaemonSet runs on. If stable cannot make any, there is nothing to protect either.
fn take_all(run: &mut Run<'_, '_>, basis: String) -> Flow {
    run.await_stable_pod()?;
    let names = run.seen.nodes()?.keys().take(MOST_NODES as usize).cloned().collect();
    *run.status.edit().nodes = Some(ChosenNodes { basis, names });
    run.note(Note::NodesChosen, "No node has a pod, so the canary takes all of them".into());
    Err(Stop::Wait)
}

fn limit(run: &Run<'_, '_>, workload: &Workload, step: u32) -> u32 {
    if !run.is_separated() {
        return MOST_NODES;
    }
    most_beside_stable(workload, &run.plan, step).min(MOST_NODES)
}
