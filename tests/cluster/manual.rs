//! The manual's links, plans and quoted messages. These tests need no lab.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use regex::Regex;
use rollgate_lab::{process::Run, project};

pub const TESTS: &[(&str, fn())] = &[
    ("manual::every_link_resolves", every_link_resolves),
    ("manual::every_plan_passes_lint", every_plan_passes_lint),
    ("manual::lint_counts_a_step_among_its_selected_nodes", lint_counts_a_step_among_its_selected_nodes),
    ("manual::lint_shows_each_guard_in_its_timeline", lint_shows_each_guard_in_its_timeline),
    ("manual::troubleshooting_quotes_messages_that_exist", troubleshooting_quotes_messages_that_exist),
];

pub struct Page {
    /// Relative to the project.
    path: PathBuf,
    text: String,
}

impl Page {
    pub fn read(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self { text: fs::read_to_string(project().join(&path)).unwrap(), path }
    }

    fn all() -> Vec<Self> {
        let docs = files("docs").into_iter().filter(|path| is_markdown(path));
        ["README.md", "ARCHITECTURE.md", "CONTRIBUTING.md"]
            .map(PathBuf::from)
            .into_iter()
            .chain(docs)
            .map(Self::read)
            .collect()
    }

    /// Each with the offset at which it starts.
    fn events(&self) -> impl Iterator<Item = (usize, Event<'_>)> {
        Parser::new_ext(&self.text, Options::ENABLE_TABLES)
            .into_offset_iter()
            .map(|(event, range)| (range.start, event))
    }

    fn place(&self, offset: usize) -> String {
        format!("{}:{}", self.path.display(), self.text[..offset].matches('\n').count() + 1)
    }

    /// The place and the plain text of each element whose tag is wanted.
    fn texts(&self, is_wanted: impl Fn(&Tag<'_>) -> bool) -> Vec<(String, String)> {
        let (mut events, mut found) = (self.events(), Vec::new());
        while let Some((offset, event)) = events.next() {
            let Event::Start(tag) = event else { continue };
            if is_wanted(&tag) {
                let inner = events.by_ref().map(|(_, it)| it).take_while(|it| *it != Event::End(tag.to_end()));
                let text = inner.filter_map(|it| match it {
                    Event::Text(text) | Event::Code(text) => Some(text.into_string()),
                    _ => None,
                });
                found.push((self.place(offset), text.collect()));
            }
        }
        found
    }

    /// The place and the text of each fenced block of a language.
    pub fn blocks(&self, language: &str) -> Vec<(String, String)> {
        self.texts(|tag| matches!(tag, Tag::CodeBlock(CodeBlockKind::Fenced(it)) if **it == *language))
    }

    /// As GitHub makes them. A heading that is repeated gets a number.
    fn anchors(&self) -> BTreeSet<String> {
        let mut anchors = BTreeSet::new();
        for (_, heading) in self.texts(|tag| matches!(tag, Tag::Heading { .. })) {
            let mut plain = heading.to_lowercase().replace(' ', "-");
            plain.retain(|it| it.is_alphanumeric() || "-_".contains(it));
            let mut names = std::iter::once(plain.clone()).chain((1..).map(|number| format!("{plain}-{number}")));
            anchors.extend(names.find(|name| !anchors.contains(name)));
        }
        anchors
    }

    fn fault_of_link(&self, link: &str) -> Option<&'static str> {
        let (file, anchor) = link.split_once('#').map_or((link, None), |(file, anchor)| (file, Some(anchor)));
        let target = if file.is_empty() { self.path.clone() } else { self.path.parent().unwrap().join(file) };
        match anchor {
            _ if target.is_absolute() || !project().join(&target).exists() => Some("no such file"),
            Some(anchor) if !is_markdown(&target) || !Self::read(target).anchors().contains(anchor) => {
                Some("no such heading")
            }
            _ => None,
        }
    }
}

fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "md")
}

/// Every file under a folder, relative to the project.
fn files(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let entries = fs::read_dir(project().join(&folder)).unwrap();
    let paths = entries.map(|entry| folder.as_ref().join(entry.unwrap().file_name()));
    paths.flat_map(|path| if project().join(&path).is_dir() { files(path) } else { vec![path] }).collect()
}

/// `least` guards against a search that finds nothing to check.
#[track_caller]
fn assert_sound(results: Vec<Option<String>>, least: usize) {
    assert!(results.len() >= least, "only {} were found to check", results.len());
    let faults: Vec<String> = results.into_iter().flatten().collect();
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

fn every_link_resolves() {
    let (mut results, scheme) = (Vec::new(), Regex::new("^[a-z]+:").unwrap());
    for page in Page::all() {
        for (offset, event) in page.events() {
            if let Event::Start(Tag::Link { dest_url: link, .. } | Tag::Image { dest_url: link, .. }) = event
                && !scheme.is_match(&link)
            {
                results.push(page.fault_of_link(&link).map(|fault| format!("{}: {link}: {fault}", page.place(offset))));
            }
        }
    }
    assert_sound(results, 100);
}

/// A block that starts at `spec:` is a part of a plan. A part of any other object must show its `kind`.
fn as_plan(block: &str) -> Option<String> {
    let first = block.lines().find(|line| !line.is_empty() && !line.starts_with('#'))?;
    if first.starts_with("spec:") {
        return Some(format!("apiVersion: rollgate.dev/v1\nkind: RolloutPlan\nmetadata: {{name: fragment}}\n{block}"));
    }
    block.lines().any(|line| line.starts_with("kind:") && line.contains("RolloutPlan")).then(|| block.to_owned())
}

fn every_plan_passes_lint() {
    let lint = |(place, block): (String, String)| {
        let ran =
            Run::new(Command::new(env!("CARGO_BIN_EXE_rollgate"))).arg("lint").arg("-").input(&as_plan(&block)?).run();
        Some((ran.code != 0).then(|| format!("{place}: {}", ran.text)))
    };
    assert_sound(Page::all().iter().flat_map(|page| page.blocks("yaml")).filter_map(lint).collect(), 10);
}

fn lint(plan: &str) -> String {
    Run::new(Command::new(env!("CARGO_BIN_EXE_rollgate"))).arg("lint").arg("-").input(&plan).run().text
}

fn lint_shows_each_guard_in_its_timeline() {
    let plan = "spec:
  gates: {confirmRollout: {approvals: 0, after: [{namespace: staging, soak: 1h}]}}
  blockers: [{name: budget, prometheus: {address: 'http://prometheus:9090', query: burn > 2}}]
  steps: [{replicas: 1}]
  analysis: {checks: [{name: new-errors, logs: {}}]}
  bake: {duration: 30m}
";
    let text = lint(&as_plan(plan).unwrap());
    for detail in [
        "budget can hold up the start",
        "once the same images have succeeded in staging and stayed for 1h",
        "1 of 10 pods, checks new-errors",
        "for 30m, checks new-errors",
    ] {
        assert!(text.contains(detail), "{detail}: {text}");
    }
}

fn lint_counts_a_step_among_its_selected_nodes() {
    let (_, plan) = &Page::read("docs/daemonsets.md").blocks("yaml")[0];
    let text = lint(plan);
    assert!(text.contains("100% of the nodes with pool=staging, for 10m"), "{text}");
    assert!(text.contains("10% of the nodes with pool=live, for 30m"), "{text}");
    assert!(!text.contains("of 10 pods"), "{text}");

    let steps = "[{replicas: 100%, nodes: {selector: {pool: staging}}}, {duration: 1m}, {replicas: 50%}]";
    let text = lint(&as_plan(&format!("spec: {{steps: {steps}}}")).unwrap());
    assert!(text.contains("the same nodes, for 1m") && text.contains("at least 5 of 10 pods"), "{text}");
}

/// People search for these, so a message that is reworded must be reworded on the page too.
///
/// The page quotes each as code at the start of a row, with capitals for the parts that vary. The code puts a message
/// together from parts, so each stretch between those capitals and colons is looked for by itself.
fn troubleshooting_quotes_messages_that_exist() {
    let read = |path: PathBuf| fs::read_to_string(project().join(path)).unwrap();
    let source: String = files("src").into_iter().chain(files("charts/rollgate/templates")).map(read).collect();
    let source = Regex::new(r"\\?\n\s*").unwrap().replace_all(&source.replace(" \\\n", "\n"), " ").into_owned();
    let (page, varying) = (Page::read("docs/troubleshooting.md"), Regex::new(r#"\b[A-Z]+\b|: |""#).unwrap());
    let events: Vec<_> = page.events().collect();
    let quotes = events.windows(4).filter_map(|row| match row {
        [
            (_, Event::Start(Tag::TableRow)),
            (_, Event::Start(Tag::TableCell)),
            (offset, Event::Code(message)),
            (_, Event::End(TagEnd::TableCell)),
        ] => Some((offset, message)),
        _ => None,
    });
    let results = quotes.map(|(offset, message)| {
        let missing = varying.split(message).map(str::trim).find(|part| !source.contains(part));
        missing.map(|part| format!("{}: no message has {part:?}", page.place(*offset)))
    });
    assert_sound(results.collect(), 20);
}
