//! Changes of a revision's copy of its plan. None of them loses a gate that the plan has asked for.

use super::{
    gate::{Gate, Gates},
    spec::Plan,
    step::Step,
};

impl Plan {
    /// The plan as it applies to a restart or a return, which `is_fast`, or to a workload that `recreates` its pods.
    pub(crate) fn fitted(mut self, is_fast: bool, recreates: bool) -> Self {
        if is_fast {
            (self.steps, self.bake) = (Vec::new(), None);
            self.analysis.iter_mut().for_each(|analysis| analysis.checks.clear());
            if self.fast_track_skips_gates() {
                self.gates = None;
                self.hooks.retain(|hook| !hook.confirms());
            }
        }
        if recreates {
            // A canary would run beside a singleton.
            self.drop_steps();
        }
        self
    }

    /// For a workload that can have no canary. The approvals that the steps ask for are still needed, and so are the checks.
    pub(crate) fn drop_steps(&mut self) {
        for gate in std::mem::take(&mut self.steps).into_iter().filter_map(|step| step.gate) {
            require(&mut self.gates.get_or_insert_default().confirm_promotion, &gate);
        }
    }

    /// For a workload that has none of the routes. A step of weight 0 keeps its pods, and says so if a Service could reach them.
    pub(crate) fn drop_routes(&mut self, has_service: bool) {
        let unweighted = (1..=self.last_step()).take_while(|step| self.weight_at(*step) == 0).count();
        for step in self.steps.iter_mut().take(unweighted).filter(|step| step.sets_state()) {
            (step.replicas, step.weight) = (step.amount(), has_service.then_some(0));
        }
        self.steps.iter_mut().for_each(|step| (step.matches, step.mirror) = (Vec::new(), Vec::new()));
        if let Some(traffic) = &mut self.traffic {
            (traffic.routes, traffic.sticky, traffic.hand_back) = (Vec::new(), None, None);
        }
    }

    /// Keeps the approvals and the confirming hooks that `old` has before the first step and before the promotion.
    pub(crate) fn keep_gates_of(&mut self, old: &Self) {
        let Gates { confirm_rollout, confirm_promotion } = old.gates.clone().unwrap_or_default();
        if let Some(gate) = confirm_rollout.as_ref().and_then(approvals_of) {
            require(&mut self.gates.get_or_insert_default().confirm_rollout, &gate);
        }
        if let Some(gate) = confirm_promotion.as_ref().and_then(approvals_of) {
            require(&mut self.gates.get_or_insert_default().confirm_promotion, &gate);
        }
        let mut dropped = old.hooks.clone();
        dropped.retain(|hook| {
            hook.confirms() && !self.hooks.iter().any(|it| it.name == hook.name && it.kind == hook.kind)
        });
        self.hooks.retain(|hook| dropped.iter().all(|kept| kept.name != hook.name));
        self.hooks.extend(dropped);
    }

    /// The kind of a plan says whose Secrets are read. So what is kept from a tenant's plan would get the installer's.
    pub(crate) fn drop_secrets_beyond(&mut self, own: &Self) {
        self.hooks.iter_mut().filter(|hook| !own.hooks.contains(hook)).for_each(|hook| hook.secret_ref = None);
        let checks = self.analysis.iter_mut().flat_map(|analysis| &mut analysis.checks);
        for check in checks.filter(|check| !own.checks().contains(check)) {
            check.prometheus.iter_mut().for_each(|source| source.secret_ref = None);
            check.web.iter_mut().for_each(|source| source.secret_ref = None);
        }
    }

    /// Keeps the gates of the old steps from `first` on, in this plan's steps from `from` on.
    pub(crate) fn keep_step_gates_of(&mut self, old: &Self, first: u32, from: u32) {
        (first..=old.last_step()).fold(from, |from, step| keep_step_gate(old, step, self, from));
    }
}

/// Makes `gate` at least as strict as `required`.
fn require(gate: &mut Option<Gate>, required: &Gate) {
    let gate = gate.get_or_insert_with(|| required.clone());
    if gate.needed() < required.needed() {
        gate.approvals = required.approvals;
    }
    if gate.windows.is_empty() {
        gate.windows.clone_from(&required.windows);
    }
    let missing: Vec<_> = required.after.iter().filter(|it| !gate.after.contains(it)).cloned().collect();
    gate.after.extend(missing);
    gate.timeout = gate.timeout.into_iter().chain(required.timeout).min();
    gate.allow_self_approval = required.allow_self_approval.filter(|allowed| !allowed).or(gate.allow_self_approval);
    if !required.groups.is_empty() {
        gate.groups.retain(|group| required.groups.contains(group));
        if gate.groups.is_empty() {
            gate.groups.clone_from(&required.groups);
        }
    }
}

/// The part of a gate that an edit cannot take away. Windows and `after` follow the edit.
fn approvals_of(gate: &Gate) -> Option<Gate> {
    (gate.needed() > 0).then(|| Gate { windows: Vec::new(), after: Vec::new(), ..gate.clone() })
}

/// Puts the gate of an old step into `new`, at step `from` or later and at no higher weight. Returns where.
fn keep_step_gate(old: &Plan, step: u32, new: &mut Plan, from: u32) -> u32 {
    let Some((source, gate)) = old.step(step).and_then(|it| Some((it, approvals_of(it.gate.as_ref()?)?))) else {
        return from;
    };
    let weight = old.weight_at(step);
    let within = || (from..=new.last_step()).take_while(|step| new.weight_at(*step) <= weight);
    let gated = within().find(|step| new.step(*step).is_some_and(|it| it.gate.is_some()));
    let place = gated.or_else(|| within().filter(|step| new.weight_at(*step) == weight).last());
    let after = within().last().unwrap_or(from - 1);
    let number = place.unwrap_or_else(|| {
        let weight = Some(weight.max(new.weight_at(after)));
        let mut kept = Step { weight, duration: None, checks: None, gate: None, ..source.clone() };
        // The step had its pods from an earlier one, and would now stop a canary that may still be draining.
        if new.size_at(after, 100) == 0 && kept.amount().is_none_or(|amount| amount.of(100) == 0) {
            let earlier = (1..=step).filter_map(|step| old.step(step)?.amount());
            kept.replicas = earlier.filter(|amount| amount.of(100) > 0).max_by_key(|amount| amount.of(100));
        }
        new.steps.insert(after as usize, kept);
        after + 1
    });
    if let Some(kept) = new.steps.get_mut(number as usize - 1) {
        require(&mut kept.gate, &gate);
    }
    number + 1
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::validate::read_plan;

    fn plan(steps: Value) -> Plan {
        read_plan(&json!({"steps": steps})).unwrap()
    }

    #[test]
    fn a_step_gate_survives_every_edit() {
        let old = plan(json!([{"weight": 10}, {"weight": 50, "gate": {}}]));
        for (steps, outline) in [
            (json!([{"weight": 50}]), "50% > confirm-step > promote"),
            (json!([{"weight": 40, "gate": {}}, {"weight": 80}]), "40% > confirm-step > 80% > promote"),
            (json!([{"weight": 20}, {"weight": 80}]), "20% > 50% > confirm-step > 80% > promote"),
            (json!([]), "50% > confirm-step > promote"),
        ] {
            let mut new = plan(steps);
            keep_step_gate(&old, 2, &mut new, 1);
            assert_eq!(new.outline(), outline);
        }
    }

    #[test]
    fn a_kept_step_keeps_the_pods_of_the_steps_before_it() {
        let mut new = plan(json!([{"weight": 50}]));
        keep_step_gate(&plan(json!([{"replicas": 2, "weight": 0}, {"weight": 0, "gate": {}}])), 2, &mut new, 1);
        assert_eq!(new.size_at(1, 10), 2);
    }

    #[test]
    fn an_edit_cannot_weaken_a_gate() {
        let strict = Gate {
            windows: Vec::new(),
            after: Vec::new(),
            approvals: Some(2),
            groups: vec!["sre".into()],
            allow_self_approval: Some(false),
            timeout: Some(crate::model::span::Span::seconds(9)),
        };
        let mut edited =
            Some(Gate { groups: vec!["everyone".into()], allow_self_approval: Some(true), ..Gate::default() });
        require(&mut edited, &strict);
        assert_eq!(edited, Some(strict));
    }

    #[test]
    fn a_step_of_weight_0_stays_one_without_routes() {
        let matched = json!({"match": [{"method": "GET"}]});
        for (steps, has_service, outline) in [
            (
                json!([matched, {"gate": {}}, {"weight": 50}]),
                true,
                "0% (replicas 1) > 0% > confirm-step > 50% > promote",
            ),
            (json!([{"mirror": [{"percent": 30}]}]), true, "0% (replicas 30%) > promote"),
            (json!([{"replicas": 2, "weight": 0}]), false, "by pod count (replicas 2) > promote"),
            (json!([{"weight": 10, "mirror": [{}]}]), true, "10% > promote"),
        ] {
            let mut plan = read_plan(&json!({"traffic": {"routes": [{"kind": "HTTPRoute"}]}, "steps": steps})).unwrap();
            plan.drop_routes(has_service);
            assert_eq!(plan.outline(), outline);
        }
    }

    #[test]
    fn recreate_keeps_the_approvals_of_its_steps() {
        assert_eq!(
            plan(json!([{"weight": 10, "gate": {}}])).fitted(false, true).outline(),
            "confirm-promotion > promote"
        );
    }
}
