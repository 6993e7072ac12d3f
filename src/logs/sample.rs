//! What was read of one container's log, reduced to its errors.

use std::collections::BTreeMap;

use jiff::Timestamp;
use regex::RegexSet;

use super::{lines::Reader, patterns};
use crate::model::span::Span;

const LONGEST_LINE: usize = 16 << 10;
const MOST_PATTERNS: usize = 500;
/// A log whose first line comes later than this after the container's start may have been rotated.
const FIRST_WORDS: Span = Span::seconds(60);

/// Which part of a log was read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Excerpt {
    /// All that the node has kept.
    Whole,
    Beginning,
    End,
}

#[derive(Debug)]
pub struct Sample {
    pub(super) excerpt: Excerpt,
    pub(super) started: Timestamp,
    pub(super) has_start: bool,
    /// The time that it covers.
    pub(super) span: Span,
    pub(super) lines: usize,
    /// Whether any line is in a format that has levels.
    pub(super) has_levels: bool,
    /// When each pattern was logged.
    pub(super) errors: BTreeMap<String, Vec<Timestamp>>,
}

impl Sample {
    /// Each line of `text` starts with its time, as the kubelet gives it. `started` is when the container did.
    pub fn read(text: &str, excerpt: Excerpt, (started, now): (Timestamp, Timestamp), ignored: &RegexSet) -> Self {
        let (mut reader, mut errors) = (Reader::default(), BTreeMap::<String, Vec<Timestamp>>::new());
        let (mut first, mut lines) = (None, 0);
        for (time, line) in text.lines().filter_map(|line| line.split_once(' ')) {
            let (Ok(at), line) = (time.parse(), &line[..line.floor_char_boundary(LONGEST_LINE)]) else { continue };
            (first, lines) = (first.or(Some(at)), lines + 1);
            let pattern = reader.error_in(at, line).map(|message| patterns::masked(&message));
            let pattern = pattern.filter(|it| !ignored.is_match(line) && !ignored.is_match(it));
            if let Some(pattern) = pattern.filter(|it| errors.len() < MOST_PATTERNS || errors.contains_key(it)) {
                errors.entry(pattern).or_default().push(at);
            }
        }
        let has_start = excerpt != Excerpt::End && first.is_none_or(|at| at <= FIRST_WORDS.after(started));
        let since = first.filter(|_| !has_start).unwrap_or(started);
        Self {
            excerpt,
            started,
            has_start,
            span: Span::between(since, now),
            lines,
            has_levels: reader.knows_format,
            errors,
        }
    }
}
