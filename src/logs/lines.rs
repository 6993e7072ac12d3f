//! Finds the errors among a log's lines, and the words of each that say what has happened.

use std::sync::LazyLock;

use jiff::Timestamp;
use regex::{Captures, Regex};
use serde_json::Value;

use crate::model::{json::Json, span::Span};

const LEVEL_KEYS: [&str; 9] =
    ["level", "lvl", "severity", "levelname", "log.level", "@level", "@l", "LogLevel", "level_name"];
const MESSAGE_KEYS: [&str; 8] = ["msg", "message", "Message", "@message", "@mt", "@m", "event", "text"];
const ERROR_KEYS: [&str; 4] = ["err", "error", "error.message", "exception"];
/// A level stands near the start of its line.
const HEAD: usize = 160;
/// A stack trace that follows a warning this closely is part of it.
const SAME_ENTRY: Span = Span::millis(50);

pub(super) fn expression(text: &'static str) -> Regex {
    Regex::new(text).expect("a constant, which the tests compile")
}

static COLOUR: LazyLock<Regex> = LazyLock::new(|| expression(r"\x1b\[[0-9;]*m"));
static KLOG: LazyLock<Regex> =
    LazyLock::new(|| expression(r#"^([IWEF])[0-9]{4} [0-9:.]+ +[0-9]+ [^ \]]+\] (?:"((?:[^"\\]|\\.)*)"( |$))?"#));
static PAIR: LazyLock<Regex> = LazyLock::new(|| expression(r#"([A-Za-z0-9_.@-]+)=(?:"((?:[^"\\]|\\.)*)"?|([^ ]*))"#));
static EXCEPTION: LazyLock<Regex> = LazyLock::new(|| {
    expression(
        r"^(Exception in thread |Unhandled [Ee]xception|Uncaught |thread '.*panicked at |[A-Za-z0-9_.$]+(Exception|Error)(:|$))",
    )
});

#[derive(Clone, Copy, PartialEq)]
enum Level {
    Error,
    Warning,
    Other,
}

impl Level {
    fn named(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "error" | "err" | "eror" | "fail" | "fatal" | "ftl" | "panic" | "dpanic" | "pnc" | "crit" | "critical"
            | "severe" | "emerg" | "emergency" => Self::Error,
            "warn" | "warning" | "wrn" => Self::Warning,
            "info" | "inf" | "information" | "notice" | "debug" | "dbg" | "dbug" | "trace" | "trc" => Self::Other,
            _ => return None,
        })
    }
}

/// Reads one container's lines in their order.
#[derive(Default)]
pub(super) struct Reader {
    warned_at: Option<Timestamp>,
    /// Within Python's traceback, which names its exception last: whether that counts as an error.
    traceback: Option<bool>,
}

impl Reader {
    pub fn error_in(&mut self, at: Timestamp, line: &str) -> Option<String> {
        let line = COLOUR.replace_all(line, "");
        let is_frame =
            line.starts_with([' ', '\t']) && (self.traceback.is_some() || line.trim_start().starts_with("at "));
        if is_frame || line.starts_with("Caused by: ") {
            return None;
        }
        let is_of_warning = self.warned_at.is_some_and(|warned| at <= SAME_ENTRY.after(warned));
        if line.starts_with("Traceback (most recent call last)") {
            self.traceback = Some(!is_of_warning);
            return None;
        }
        if let Some(counts) = self.traceback.take().or_else(|| EXCEPTION.is_match(&line).then_some(!is_of_warning)) {
            return counts.then(|| without_fields(&line));
        }
        let (level, message) =
            of_json(&line).or_else(|| of_klog(&line)).or_else(|| of_plain(&line)).or_else(|| of_logfmt(&line))?;
        self.warned_at = (level == Level::Warning).then_some(at);
        (level == Level::Error).then_some(message)
    }
}

/// Most lines are no errors, and their words are not needed.
fn entry(level: Level, message: impl FnOnce() -> String) -> Option<(Level, String)> {
    Some((level, if level == Level::Error { message() } else { String::new() }))
}

fn of_json(line: &str) -> Option<(Level, String)> {
    let object: Value = line.starts_with('{').then(|| serde_json::from_str(line).ok())??;
    let field = |keys: &[&str]| keys.iter().map(|key| &object[*key]).find(|it| !it.is_null() && **it != "");
    let error = field(&ERROR_KEYS).map(|it| it.as_str().unwrap_or(it["message"].text())).filter(|it| !it.is_empty());
    let level = match field(&LEVEL_KEYS).or(object["log"].get("level")) {
        Some(Value::String(name)) => Level::named(name),
        // Those of pino and bunyan.
        Some(number) => (number.count() >= 50).then_some(Level::Error),
        // Kubernetes' own JSON has a verbosity on all lines but errors.
        None => (error.is_some() && object["v"].is_null()).then_some(Level::Error),
    };
    entry(level.unwrap_or(Level::Other), || {
        let parts = field(&MESSAGE_KEYS).map(Json::text).into_iter().chain(error);
        parts.map(|text| without_fields(text.lines().next().unwrap_or_default())).collect::<Vec<_>>().join(" ")
    })
}

fn of_klog(line: &str) -> Option<(Level, String)> {
    let header = KLOG.captures(line)?;
    let level = match &header[1] {
        "I" => Level::Other,
        "W" => Level::Warning,
        _ => Level::Error,
    };
    let (quoted, rest) = (header.get(2).map_or("", |it| it.as_str()), &line[header[0].len()..]);
    entry(level, || without_fields(&format!("{} {rest}", unescaped(quoted))))
}

/// The first level that stands out from the text: in capitals, in brackets, before a colon, or before any other word.
fn of_plain(line: &str) -> Option<(Level, String)> {
    let head = line[..line.floor_char_boundary(HEAD)].split(['=', '"']).next()?;
    let (mut start, mut is_first) = (0, true);
    for word in head.split(|c: char| !c.is_ascii_alphabetic()) {
        let found = start + head[start..].find(word)?;
        let (before, after) = (&line[..found], &line[found + word.len()..]);
        start = found + word.len();
        let is_own_word = !before.ends_with(['/', '_']) && !after.starts_with(['/', '_', '=', '.']);
        let stands_out = is_first
            || word.bytes().all(|it| it.is_ascii_uppercase())
            || before.ends_with(['[', '<'])
            || after.starts_with(':');
        if let Some(level) = Level::named(word).filter(|_| is_own_word && stands_out) {
            return entry(level, || without_fields(after));
        }
        // The T and the Z of a time are no words.
        is_first &= word.len() < 2;
    }
    None
}

fn of_logfmt(line: &str) -> Option<(Level, String)> {
    let pair = PAIR.captures_iter(line).find(|pair| LEVEL_KEYS.contains(&&pair[1]))?;
    entry(Level::named(value(&pair))?, || without_fields(line))
}

fn value<'a>(pair: &Captures<'a>) -> &'a str {
    pair.get(2).or(pair.get(3)).map_or("", |it| it.as_str())
}

fn unescaped(text: &str) -> String {
    text.split("\\n").next().unwrap_or_default().replace("\\\"", "\"")
}

/// Fields hold what varies, and a new version often adds some. Only the message and the error stay.
fn without_fields(text: &str) -> String {
    let telling = |pair: &Captures<'_>| {
        let is_kept = MESSAGE_KEYS.contains(&&pair[1]) || ERROR_KEYS.contains(&&pair[1]);
        if is_kept { unescaped(value(pair)) } else { String::new() }
    };
    PAIR.replace_all(text, telling).into_owned()
}
