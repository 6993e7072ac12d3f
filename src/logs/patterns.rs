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
const SHORTEST_TOKEN: usize = 16;
/// What follows a word that ends in one of these may be a credential.
const SECRETS: &str = "password passwd pwd passphrase secret token key bearer basic credentials cookie authorization \
                       passwort kennwort passe contraseña senha пароль 密码 密碼 パスワード 비밀번호";

/// Whatever is quoted or in braces, and an option with its value joined to it.
static ENCLOSED: LazyLock<Regex> = LazyLock::new(|| {
    let quoted = r#""([^"\\]|\\.)*("|$)|`[^`]*`|(^|[^A-Za-z])[burf]?'[^']*'|“[^”]*”|‘[^’]*’|«[^»]*»|「[^」]*」"#;
    expression(&format!(r#"{quoted}|\{{[^{{}}"]*\}}|\{{.*\}}|\{{.*| -[a-z][^ ]+"#))
});
/// Chinese and Japanese have no spaces, so an id would take the whole sentence with it.
static UNSPACED: LazyLock<Regex> = LazyLock::new(|| expression("[\u{3040}-\u{30ff}\u{4e00}-\u{9fff}]+[:：]?"));

/// The words of an error, with one mask for each run of values.
pub(super) fn masked(message: &str) -> String {
    let message = ENCLOSED.replace_all(message, " 0 ");
    let (message, mut words) = (UNSPACED.replace_all(&message, " $0 "), Vec::new());
    // Once a secret was named, all that follows a colon may be it, as in "wrong password for ann: open sesame".
    let (mut is_secret, mut has_named_secret, mut is_rest_secret) = (false, false, false);
    for written in message.split_whitespace() {
        let word = written.trim_matches(|c: char| !c.is_alphanumeric());
        let is_link = ["is", "was"].contains(&word);
        let shown = if is_rest_secret || (is_secret && !is_link) || is_value(word) { MASK } else { word };
        if !word.is_empty() && (shown != MASK || words.last() != Some(&MASK)) && words.len() < MOST_WORDS {
            words.push(shown);
        }
        if !word.is_empty() && !is_link {
            let lower = word.to_lowercase();
            is_secret = SECRETS.split(' ').any(|it| lower.ends_with(it));
            has_named_secret |= is_secret && !["key", "token", "secret", "cookie", "basic"].contains(&lower.as_str());
        }
        is_rest_secret |= has_named_secret && written.ends_with([':', '：']);
    }
    words.join(" ")
}

fn is_value(word: &str) -> bool {
    if ["Exception", "Error"].iter().any(|it| word.ends_with(it)) && word.len() <= LONGEST_NAME {
        return word.replace("::", "").contains(is_of_value);
    }
    word.chars().count() > if word.is_ascii() { LONGEST_WORD } else { LONGEST_NAME }
        || word.contains(is_of_value)
        || is_random(word)
        || DATES.split(' ').any(|it| it == word)
}

fn is_of_value(letter: char) -> bool {
    letter.is_numeric() || letter.is_control() || "/\\@=:".contains(letter)
}

/// A key may happen to have no digit. Its letters are then all capitals, or change their case more often than a name's do.
fn is_random(word: &str) -> bool {
    let changes = word.as_bytes().windows(2).filter(|it| it[0].is_ascii_lowercase() && it[1].is_ascii_uppercase());
    word.len() >= SHORTEST_TOKEN && (word.bytes().all(|it| it.is_ascii_uppercase()) || 5 * changes.count() > word.len())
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
