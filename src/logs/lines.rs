//! Finds the errors among a log's lines, and the words of each that say what has happened.

use std::sync::LazyLock;

use jiff::Timestamp;
use regex::{Captures, Regex};
use serde_json::Value;

use crate::model::{json::Json, span::Span};

const LEVEL_KEYS: [&str; 10] =
    ["level_name", "level", "Level", "lvl", "severity", "levelname", "log.level", "@level", "@l", "LogLevel"];
const MESSAGE_KEYS: [&str; 10] =
    ["msg", "message", "Message", "MessageTemplate", "RenderedMessage", "@message", "@mt", "@m", "event", "text"];
const ERROR_KEYS: [&str; 4] = ["err", "error", "error.message", "exception"];
/// A level stands near the start of its line.
const HEAD: usize = 160;
/// A stack trace that follows a warning this closely is part of it.
const SAME_ENTRY: Span = Span::millis(50);

pub(super) fn expression(text: &str) -> Regex {
    Regex::new(text).expect("a constant, which the tests compile")
}

static COLOUR: LazyLock<Regex> = LazyLock::new(|| expression(r"\x1b\[[0-9;]*m"));
static KLOG: LazyLock<Regex> =
    LazyLock::new(|| expression(r#"^([IWEF])[0-9]{4} [0-9:.]+ +[0-9]+ [^ \]]+\] (?:"((?:[^"\\]|\\.)*)"( |$))?"#));
static PAIR: LazyLock<Regex> =
    LazyLock::new(|| expression(r#"([A-Za-z0-9_.@-]+)=(?:"((?:[^"\\]|\\.)*)"?|('[^']*'|\([^)]*\)|\{[^}]*\}|[^ }]*))"#));
static EXCEPTION: LazyLock<Regex> = LazyLock::new(|| {
    let named = r"(\[[^\]]*\] +)*([A-Za-z0-9_.$:]+(Exception|Error)(:|$| \(| \[)|(\w+::\w+)+ \()";
    expression(&format!(r"^(Exception in thread |Unhandled [Ee]xception|Uncaught |thread '.*panicked at |{named})"))
});
/// Rust's panics and .NET's console put the message on the next line.
static HEADER: LazyLock<Regex> =
    LazyLock::new(|| expression(r"^(thread '.*panicked at .*:|(fail|crit): [A-Za-z0-9_.]+\[[0-9]+\])$"));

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
            | "severe" | "alert" | "emerg" | "emergency" | "erro" | "fata" | "pani" => Self::Error,
            "warn" | "warning" | "wrn" => Self::Warning,
            "info" | "inf" | "information" | "notice" | "debug" | "dbg" | "dbug" | "trace" | "trc" | "log" => {
                Self::Other
            }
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
    header: Option<String>,
    pub knows_format: bool,
}

impl Reader {
    pub fn error_in(&mut self, at: Timestamp, line: &str) -> Option<String> {
        let mut line = COLOUR.replace_all(line, "");
        if let Some(header) = self.header.take() {
            line = format!("{header} {line}").into();
        } else if HEADER.is_match(&line) {
            self.header = Some(line.into_owned());
            return None;
        }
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
        let (level, message) = of_json(&line).or_else(|| of_klog(&line)).or_else(|| of_text(&line))?;
        self.knows_format = true;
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
    let field = |keys: &[&str]| {
        let values = keys.iter().flat_map(|key| [&object[*key], &object["fields"][*key]]);
        values.into_iter().find(|it| !it.is_null() && **it != "")
    };
    let error = field(&ERROR_KEYS).map(|it| it.as_str().unwrap_or(it["message"].text())).filter(|it| !it.is_empty());
    let mut names = LEVEL_KEYS.iter().map(|key| &object[*key]).chain([&object["log"]["level"]]);
    let is_error = || match (object["level"].as_u64(), object["s"].text()) {
        // The levels of pino and bunyan end at 60, and those of Monolog begin at 100.
        (Some(number), _) => (50..100).contains(&number) || number >= 400,
        // Those of MongoDB.
        (_, "E" | "F") => true,
        _ if object["status"] == "error" => true,
        // Kubernetes' own JSON has a verbosity on all lines but errors.
        _ => error.is_some() && object["caller"].is_string() && object["v"].is_null(),
    };
    let level = names.find_map(|name| Level::named(name.text()));
    entry(level.unwrap_or_else(|| if is_error() { Level::Error } else { Level::Other }), || {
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

/// A field that names the level wins over a word that only looks like one, unless that word comes before all fields.
fn of_text(line: &str) -> Option<(Level, String)> {
    let fields = line.find('=').unwrap_or(line.len());
    of_plain(line, fields).or_else(|| of_logfmt(line)).or_else(|| of_plain(line, line.len()))
}

/// The first level that stands out from the text: in capitals, in brackets, as a label, or before any other word.
fn of_plain(line: &str, within: usize) -> Option<(Level, String)> {
    let head = line[..line.floor_char_boundary(HEAD.min(within))].split('"').next()?;
    let (mut start, mut is_first) = (0, true);
    for word in head.split(|c: char| !c.is_ascii_alphabetic()) {
        let found = start + head[start..].find(word)?;
        let (before, after) = (&line[..found], &line[found + word.len()..]);
        start = found + word.len();
        let is_capitals = word.bytes().all(|it| it.is_ascii_uppercase());
        let is_own_word = !before.ends_with(['/', '_', '=', '\''])
            && !after.starts_with(['_', '=', '.'])
            && (is_capitals || !after.starts_with('/'));
        let is_label = after.starts_with(':') && before.trim_end().ends_with([':', ']']);
        let is_bracketed = before.ends_with(['[', '<']) || (before.ends_with(':') && after.starts_with(']'));
        let stands_out = is_first || is_capitals || is_label || is_bracketed || before.ends_with("PHP ");
        if let Some(level) = Level::named(word).filter(|_| is_own_word && stands_out) {
            // Python's default is LEVEL:logger:message.
            let logged = after.strip_prefix(':').and_then(|it| it.split_once(':')).filter(|it| !it.0.contains(' '));
            return entry(level, || without_fields(logged.map_or(after, |(_, message)| message)));
        }
        // The T and the Z of a time are no words.
        is_first &= word.len() < 2;
    }
    None
}

fn of_logfmt(line: &str) -> Option<(Level, String)> {
    let mut levels = PAIR.captures_iter(line).filter(|pair| LEVEL_KEYS.contains(&&pair[1]));
    entry(levels.find_map(|pair| Level::named(value(&pair)))?, || without_fields(line))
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
