//! Reduces errors to patterns. As in Drain, what looks like a value is masked, and then lines that differ in few words are one.

use std::sync::LazyLock;

use regex::Regex;

use super::lines::expression;
use crate::model::hash::text_hash;

const MASK: &str = "<*>";
const MOST_WORDS: usize = 20;
const LONGEST_WORD: usize = 24;
const LONGEST_NAME: usize = 80;
const DATES: &str = "Mon Tue Wed Thu Fri Sat Sun Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec AM PM";
/// What follows a word that ends in one of these may be a credential.
const SECRETS: [&str; 11] =
    ["password", "passwd", "pwd", "passphrase", "secret", "token", "key", "bearer", "basic", "credentials", "cookie"];

static QUOTED: LazyLock<Regex> = LazyLock::new(|| expression(r#""[^"]*("|$)|`[^`]*`|(^|[ (\[:=])'[^']*'|\{.*\}|\{.*"#));

/// The words of an error, with one mask for each run of values.
pub(super) fn masked(message: &str) -> String {
    let (message, mut words, mut is_secret) = (QUOTED.replace_all(message, " 0 "), Vec::new(), false);
    for word in message.split_whitespace().map(|word| word.trim_matches(|c: char| !c.is_alphanumeric())) {
        let is_link = ["is", "was"].contains(&word);
        let shown = if (is_secret && !is_link) || is_value(word) { MASK } else { word };
        if !word.is_empty() && (shown != MASK || words.last() != Some(&MASK)) && words.len() < MOST_WORDS {
            words.push(shown);
        }
        if !word.is_empty() && !is_link {
            is_secret = SECRETS.iter().any(|it| word.to_ascii_lowercase().ends_with(it));
        }
    }
    words.join(" ")
}

fn is_value(word: &str) -> bool {
    let is_name = !word.is_ascii() || word.ends_with("Exception") || word.ends_with("Error");
    word.chars().count() > if is_name { LONGEST_NAME } else { LONGEST_WORD }
        || word.contains(|c: char| c.is_numeric() || c.is_control() || "/\\@=:".contains(c))
        || DATES.split(' ').any(|it| it == word)
}

/// A hash of each word, which is all that is kept of stable's errors. A mask is 0.
#[derive(Clone, PartialEq)]
pub(super) struct Print(Vec<u16>);

impl Print {
    pub fn of(pattern: &str) -> Self {
        let hash =
            |word| if word == MASK { 0 } else { u16::from_str_radix(&text_hash(word, 4), 16).unwrap_or(1).max(1) };
        Self(pattern.split_whitespace().map(hash).collect())
    }

    pub fn parse(text: &str) -> Self {
        let word = |index: usize| u16::from_str_radix(text.get(4 * index..4 * index + 4)?, 16).ok();
        Self((0..MOST_WORDS).map_while(word).collect())
    }

    pub fn text(&self) -> String {
        self.0.iter().map(|word| format!("{word:04x}")).collect()
    }

    fn agrees(&self, other: &Self, is_alike: impl Fn(u16, u16) -> bool) -> bool {
        self.0.len() == other.0.len() && self.0.iter().zip(&other.0).all(|(own, other)| is_alike(*own, *other))
    }

    /// Whether every line of the other is one of this.
    pub fn covers(&self, other: &Self) -> bool {
        self.agrees(other, |own, other| own == other || own == 0)
    }

    /// Whether some line could be of both.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.agrees(other, |own, other| own == other || own == 0 || other == 0)
    }

    fn resembles(&self, other: &Self) -> bool {
        let differences = self.0.iter().zip(&other.0).filter(|(own, other)| own != other).count();
        self.0.len() == other.0.len() && 4 * differences <= self.0.len()
    }
}

/// Lines of one pattern.
pub(super) struct Group<Line> {
    pub pattern: String,
    pub print: Print,
    pub lines: Vec<Line>,
}

impl<Line> Group<Line> {
    /// Joins the first of `groups` that it resembles, whose pattern then masks the words that differ.
    pub fn join(self, groups: &mut Vec<Self>) {
        let Some(group) = groups.iter_mut().find(|it| it.print.resembles(&self.print)) else {
            return groups.push(self);
        };
        if !group.print.covers(&self.print) {
            let words = group.pattern.split(' ').zip(self.pattern.split(' '));
            group.pattern =
                words.map(|(own, other)| if own == other { own } else { MASK }).collect::<Vec<_>>().join(" ");
            group.print = Print::of(&group.pattern);
        }
        group.lines.extend(self.lines);
    }
}
