//! What can be wrong with a plan's hooks.

use super::{checks::is_url, faults::Faults};
use crate::model::{
    plan::{hook::HookType, spec::Plan, template::CANARY_URL},
    values::{json::to_text, span::Span, syntax},
};

const MOST_HOOKS: usize = 20;
const LONGEST_TEXT: usize = 4096;

impl Faults {
    pub(super) fn hooks(&mut self, plan: &Plan) {
        self.require(plan.hooks.len() <= MOST_HOOKS, "hooks", &format!("use at most {MOST_HOOKS}"));
        for (index, hook) in plan.hooks.iter().enumerate().take(MOST_HOOKS) {
            let mut require =
                |holds: bool, field: &str, remedy: &str| self.require(holds, &format!("hooks[{index}]{field}"), remedy);
            let is_unique = plan.hooks.iter().filter(|other| other.name == hook.name).count() == 1;
            require(
                is_unique && (1..=63).contains(&hook.name.len()) && !hook.name.contains(char::is_control),
                ".name",
                "use a name of its own, of up to 63 characters",
            );
            require(
                is_url(&hook.url) && !hook.url.contains("{{"),
                ".url",
                "give a URL that starts with http:// or https://, with no credentials or templates",
            );
            let longest = Span::seconds(if hook.is_async { 86_400 } else { 600 });
            require(
                hook.timeout.is_none_or(|it| it > Span::ZERO && it <= longest),
                ".timeout",
                &format!("use more than 0, up to {longest}"),
            );
            require(hook.retries.unwrap_or(0) <= 5, ".retries", "use 5 or less");
            require(
                hook.secret_ref.as_ref().is_none_or(|it| syntax::is_object_name(&it.name)),
                ".secretRef",
                "give the name of a Secret",
            );
            require(to_text(hook).len() <= LONGEST_TEXT, "", &format!("keep a hook under {LONGEST_TEXT} characters"));
            let needs_canary = hook.judges();
            require(needs_canary || !hook.is_async, ".async", "only a pre-rollout or rollout hook can call back");
            require(
                !needs_canary || plan.size_at(plan.last_step(), 100) > 0,
                ".type",
                "it is called for a canary; add a step with replicas or a weight",
            );
            require(
                needs_canary || hook.template_names().all(|name| name != CANARY_URL),
                ".metadata",
                "only a pre-rollout or rollout hook can use canary.url, since the others are also called when there is no canary",
            );
            let needs_weight = hook.is(HookType::ConfirmTrafficIncrease);
            require(
                !needs_weight || plan.weight_at(plan.last_step()) > 0,
                ".type",
                "it is called before a weight rises; add a step with a weight",
            );
            self.0.extend(plan.fault_in_templates(hook).map(|fault| format!("spec.hooks[{index}].{fault}")));
        }
    }
}
