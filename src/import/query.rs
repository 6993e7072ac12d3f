//! Makes a query select the canary. Canary and stable now share a workload name, and the Service has only stable pods.

use super::{draft::Draft, field::Field};

const POD_LABELS: [&str; 4] = ["pod", "pod_name", "kubernetes_pod_name", "exported_pod"];
const WORKLOAD_LABELS: [&str; 8] = [
    "deployment",
    "daemonset",
    "workload",
    "destination_workload",
    "app",
    "destination_app",
    "app_kubernetes_io_name",
    "container",
];

/// The names by which a query can find the workload.
#[derive(Clone, Default)]
pub struct Subject {
    pub workload: String,
    pub is_daemon_set: bool,
    pub service: String,
    /// Only if it will exist.
    pub canary_service: Option<String>,
    /// One that had the canary's pods, and no longer will.
    pub former_service: Option<String>,
}

/// No server could answer an empty one.
pub fn require_query(query: Option<&str>) -> Result<String, String> {
    Ok(query.map(str::trim).filter(|query| !query.is_empty()).ok_or("its query is empty")?.to_owned())
}

fn has_word(text: &str, word: &str) -> bool {
    let is_edge = |c: Option<char>| c.is_none_or(|c| !c.is_ascii_alphanumeric());
    let is_whole =
        |at: usize| is_edge(text[..at].chars().next_back()) && is_edge(text[at + word.len()..].chars().next());
    !word.is_empty() && text.match_indices(word).any(|(at, _)| is_whole(at))
}

/// Replaces each `{{ NAME }}`. An error is the first name that has no value.
pub fn substitute(text: &str, value: impl Fn(&str) -> Option<String>) -> Result<String, String> {
    let (mut filled, mut rest) = (String::new(), text);
    while let Some((before, (name, after))) =
        rest.split_once("{{").and_then(|(before, after)| Some((before, after.split_once("}}")?)))
    {
        filled += before;
        filled += &value(name.trim()).ok_or_else(|| format!("{{{{{name}}}}} has no value that Rollgate can give"))?;
        rest = after;
    }
    Ok(filled + rest)
}

struct Matcher<'a> {
    label: &'a str,
    is_positive: bool,
    value: &'a str,
    /// Of the whole matcher in the query.
    range: std::ops::Range<usize>,
}

/// The matchers of each series selector.
fn selectors(query: &str) -> Vec<Vec<Matcher<'_>>> {
    let (mut all, mut from) = (vec![Vec::new()], 0);
    while let Some(open) = query[from..].find(['"', '\'', '`']).map(|index| from + index) {
        let mut is_escaped = false;
        let is_end = |c: char| {
            !std::mem::replace(&mut is_escaped, false) && {
                is_escaped = c == '\\';
                query[open..].starts_with(c)
            }
        };
        let Some(close) = query[open + 1..].find(is_end).map(|index| open + 1 + index) else { break };
        let head = query[from..open].trim_end();
        let name = head.trim_end_matches(['=', '~', '!']);
        let (operator, name) = (&head[name.len()..], name.trim_end());
        let start = name.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '_').len();
        all.extend(name.contains('{').then(Vec::new));
        let matcher = Matcher {
            label: &name[start..],
            is_positive: !operator.starts_with('!'),
            value: &query[open + 1..close],
            range: from + start..close + 1,
        };
        all.last_mut()
            .filter(|_| !operator.is_empty())
            .into_iter()
            .zip([matcher])
            .for_each(|(list, matcher)| list.push(matcher));
        from = close + 1;
    }
    all
}

impl Subject {
    fn finds_canary(&self, text: &str) -> bool {
        let is_hash = ["canary.hash", "stable.hash", "baseline.hash"].iter().any(|fact| text.contains(fact));
        is_hash || self.canary_service.as_ref().is_some_and(|name| text.contains(name))
    }

    fn is_named_in(&self, text: &str) -> bool {
        has_word(text, &self.workload) || has_word(text, &self.service)
    }

    fn former_service_in(&self, text: &str) -> Option<&str> {
        self.former_service.as_deref().filter(|name| has_word(&text.replace("{{ canary.", ""), name))
    }

    /// The workload's name and then an expression, and not the name of another that begins like it.
    fn is_pod_pattern(&self, value: &str) -> bool {
        let rest = value.trim_start_matches('^').strip_prefix(&self.workload);
        rest.is_some_and(|rest| rest.trim_start_matches('-').starts_with(['.', '[', '(', '\\']) && !rest.contains('|'))
    }

    fn pods(&self, label: &str) -> String {
        if self.is_daemon_set {
            return r#"controller_revision_hash="{{ canary.hash }}""#.to_owned();
        }
        format!(r#"{label}=~"{}-{{{{ canary.hash }}}}-.+""#, self.workload)
    }

    /// Rewrites a PromQL query where that is sure to be right, and flags it where not.
    pub fn narrow(&self, draft: &mut Draft<'_>, field: &Field<'_>, check: &str, query: &str) -> String {
        let query = query.replace("rollouts_pod_template_hash", "pod_template_hash");
        let (mut edits, mut doubts) = (Vec::new(), Vec::new());
        for matchers in selectors(&query) {
            let finds_canary = matchers.iter().any(|it| it.is_positive && self.finds_canary(it.value));
            let naming: Vec<&Matcher<'_>> =
                matchers.iter().filter(|it| !it.label.contains("namespace") && self.is_named_in(it.value)).collect();
            let is_of_callers = matchers.iter().any(|it| (it.label, it.value) == ("reporter", "source"));
            let plain = || naming.iter().filter(|it| it.is_positive && !it.value.contains("primary"));
            match (
                plain().find(|it| POD_LABELS.contains(&it.label) && self.is_pod_pattern(it.value)),
                plain().find(|it| WORKLOAD_LABELS.contains(&it.label) && it.value == self.workload),
            ) {
                _ if finds_canary => {}
                _ if is_of_callers || plain().count() < naming.len() => {
                    doubts.extend(naming.first().map(|it| it.range.clone()))
                }
                (Some(pod), _) => edits.push((pod.range.clone(), self.pods(pod.label))),
                (_, Some(workload)) => {
                    edits.push((workload.range.end..workload.range.end, format!(", {}", self.pods("pod"))))
                }
                _ => doubts.extend(naming.first().map(|it| it.range.clone())),
            }
        }
        let mut narrowed = query.clone();
        edits.iter().rev().for_each(|(range, text)| narrowed.replace_range(range.clone(), text));
        if let Some(service) = self.former_service_in(&query) {
            self.flag(draft, field, check, service);
        } else if let Some(range) = doubts.into_iter().next() {
            self.flag(draft, field, check, &query[range]);
        } else if !edits.is_empty() && ["vector(", "absent"].iter().any(|word| query.contains(word)) {
            draft.flag(field, format!("check {check} now selects the canary's pods, and its fallback value would hide it if the series lack that label; try the query"));
        } else if !edits.is_empty() {
            draft.note(
                field,
                format!(
                    "check {check} selected by workload name, and now by {}; without that label it gets no data",
                    self.pods("pod")
                ),
            );
        } else if !self.finds_canary(&query) {
            draft.note(field, format!("check {check} does not tell the canary from stable, as before"));
        }
        narrowed
    }

    /// For a query in a language that is not rewritten.
    pub fn vet(&self, draft: &mut Draft<'_>, field: &Field<'_>, check: &str, text: &str) {
        if text.contains("rollouts-pod-template-hash") || text.contains("rollouts_pod_template_hash") {
            draft.flag(field, format!("check {check} selects by Argo's own pod label; use pod-template-hash"));
        } else if let Some(service) = self.former_service_in(text) {
            self.flag(draft, field, check, service);
        } else if self.is_named_in(text) && !self.finds_canary(text) {
            self.flag(draft, field, check, &self.workload);
        }
    }

    fn flag(&self, draft: &mut Draft<'_>, field: &Field<'_>, check: &str, by: &str) {
        draft.flag(field, format!("check {check} selects by {by}, which may now measure stable, alone or with the canary; select by {{{{ canary.hash }}}} or {{{{ canary.service }}}}"));
    }
}
