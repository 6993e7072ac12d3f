//! What commands print. Text from the cluster never reaches a terminal with its control characters.

use std::io::{ErrorKind, IsTerminal, Write};

use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value;

use crate::model::status::Phase;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Yaml,
}

impl Format {
    /// Returns whether it has printed `value`. Text is the caller's job.
    pub fn print(self, value: impl FnOnce() -> Value) -> Result<bool> {
        match self {
            Self::Text => return Ok(false),
            Self::Json => document(&format!("{:#}", value()))?,
            Self::Yaml => document(&yaml(&value())?)?,
        }
        Ok(true)
    }
}

pub fn yaml(value: &Value) -> Result<String> {
    let text = serde_saphyr::to_string(value)?;
    Ok(text.strip_suffix('\n').unwrap_or(&text).to_owned())
}

/// Prints what a program will read, unchanged. A closed pipe is no failure, and a full disk is one.
pub fn document(text: &str) -> Result<()> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => anyhow::bail!("cannot write the output: {error}"),
        _ => Ok(()),
    }
}

fn harmless(text: &str) -> String {
    text.chars().map(|c| if c.is_control() && c != '\n' { ' ' } else { c }).collect()
}

pub fn say(text: impl AsRef<str>) {
    say_in(Tone::Plain, text);
}

pub fn say_in(tone: Tone, text: impl AsRef<str>) {
    drop(document(&tone.paint(text.as_ref())));
}

/// Prints a line of a pod's log, with its tabs. Returns whether anyone still reads.
pub fn log_line(line: &str) -> bool {
    let cells: Vec<String> = line.trim_end_matches(['\r', '\n']).split('\t').map(harmless).collect();
    writeln!(std::io::stdout(), "{}", cells.join("\t")).is_ok()
}

pub fn complain(text: impl AsRef<str>) {
    drop(writeln!(std::io::stderr(), "{}", harmless(text.as_ref())));
}

pub fn is_terminal() -> bool {
    std::io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Faint,
    Good,
    Busy,
    Waiting,
    Bad,
}

impl Tone {
    pub fn of(phase: Phase, is_waiting: bool) -> Self {
        match phase {
            Phase::Succeeded => Self::Good,
            Phase::Failed | Phase::RollingBack => Self::Bad,
            Phase::Superseded | Phase::Cancelled => Self::Faint,
            _ if is_waiting => Self::Waiting,
            _ => Self::Busy,
        }
    }

    pub fn paint(self, text: &str) -> String {
        let code = match self {
            _ if !is_terminal() || std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) => {
                return harmless(text);
            }
            Self::Plain => return harmless(text),
            Self::Faint => 2,
            Self::Bad => 31,
            Self::Good => 32,
            Self::Waiting => 33,
            Self::Busy => 36,
        };
        format!("\x1b[{code}m{}\x1b[0m", harmless(text))
    }
}

/// Columns as kubectl prints them. The first row is the heading.
pub fn table(rows: &[(Tone, Vec<String>)]) {
    let width = |column: usize| {
        rows.iter().filter_map(|(_, cells)| Some(cells.get(column)?.chars().count())).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows.first().map_or(0, |(_, cells)| cells.len())).map(width).collect();
    for (tone, cells) in rows {
        let line: String =
            cells.iter().zip(&widths).map(|(cell, width)| format!("{:<width$}   ", cell.replace('\n', " "))).collect();
        say_in(*tone, line.trim_end());
    }
}

pub fn time(moment: Timestamp) -> String {
    moment.strftime("%F %TZ").to_string()
}
