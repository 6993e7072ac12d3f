//! Argo Rollouts' conditions on one number, as a check's `min`, `max` and `onNoData`.

const DEEPEST: usize = 16;
/// Each with its opposite.
const OPERATORS: [(&str, &str); 6] = [(">=", "<"), ("<=", ">"), ("==", "!="), ("!=", "=="), (">", "<="), ("<", ">=")];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bound {
    pub limit: f64,
    /// The limit itself does not pass.
    pub is_strict: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bounds {
    pub min: Option<Bound>,
    pub max: Option<Bound>,
    /// What follows `result`, as in `.errors.rate`.
    pub field: Option<String>,
    /// Whether an empty result passes. `None` if Argo calls it an error, or inconclusive.
    pub empty_passes: Option<bool>,
    pub nan_passes: Option<bool>,
    /// The conditions say in words what NaN means.
    pub names_nan: bool,
}

enum Test {
    Any(Vec<Test>),
    All(Vec<Test>),
    Not(Box<Test>),
    IsEmpty,
    IsNan,
    Compare { field: String, fallback: Option<f64>, operator: (&'static str, &'static str), limit: f64 },
}

#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Empty,
    Nan,
    /// Some number, of which nothing is known.
    Number,
}

/// The values that meet `success` and do not meet `failure`. `None` unless those are one range.
pub fn bounds(success: &str, failure: &str) -> Option<Bounds> {
    let mut bounds = Bounds { names_nan: success.contains("isNaN") || failure.contains("isNaN"), ..Bounds::default() };
    let mut tests = [None, None];
    for (index, text) in [success, failure].into_iter().enumerate().filter(|(_, text)| !text.trim().is_empty()) {
        let words = text.split_whitespace().map(|word| match word {
            "and" => "&&",
            "or" => "||",
            "not" => "!",
            word => word,
        });
        let test = Test::parse(&words.collect::<String>(), DEEPEST)?;
        bounds.narrow(&test, index == 0)?;
        tests[index] = Some(test);
    }
    [bounds.empty_passes, bounds.nan_passes] = [Outcome::Empty, Outcome::Nan].map(|outcome| match &tests {
        [Some(success), Some(failure)] => match (success.holds(outcome)?, failure.holds(outcome)?) {
            (_, true) => Some(false),
            (succeeds, false) => succeeds.then_some(true),
        },
        [Some(success), None] => success.holds(outcome),
        [None, failure] => failure.as_ref()?.holds(outcome).map(|fails| !fails),
    });
    bounds.min.or(bounds.max).map(|_| bounds)
}

/// Splits at each `joint` outside of parentheses.
fn split<'a>(text: &'a str, joint: &str) -> Vec<&'a str> {
    let (mut parts, mut start, mut depth) = (Vec::new(), 0, 0);
    for (index, character) in text.char_indices() {
        depth += i32::from(character == '(') - i32::from(character == ')');
        if depth == 0 && index >= start && text[index..].starts_with(joint) {
            parts.push(&text[start..index]);
            start = index + joint.len();
        }
    }
    parts.push(&text[start..]);
    parts
}

impl Test {
    fn parse(text: &str, depth: usize) -> Option<Self> {
        let parse = |text: &str| Self::parse(text, depth.checked_sub(1)?);
        for (joint, join) in [("||", Self::Any as fn(_) -> _), ("&&", Self::All)] {
            let parts = split(text, joint);
            if parts.len() > 1 {
                return parts.into_iter().map(parse).collect::<Option<Vec<_>>>().map(join);
            }
        }
        if let Some(inner) = text.strip_prefix('!') {
            return parse(inner).map(|test| Self::Not(Box::new(test)));
        }
        if let Some(inner) = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
            return parse(inner);
        }
        match text {
            "isNaN(result)" | "isNaN(result[0])" => Some(Self::IsNan),
            "len(result)==0" | "len(result)<1" | "isNil(result)" | "result==nil" => Some(Self::IsEmpty),
            "len(result)>0" | "len(result)>=1" | "len(result)!=0" | "result!=nil" => {
                Some(Self::Not(Box::new(Self::IsEmpty)))
            }
            _ => Self::comparison(text),
        }
    }

    fn comparison(text: &str) -> Option<Self> {
        let operator = OPERATORS.into_iter().find(|(operator, _)| text.contains(operator))?;
        let (subject, limit) = text.split_once(operator.0)?;
        let number = |text: &str| text.parse::<f64>().ok().filter(|number| number.is_finite());
        let call = |name: &str| subject.strip_prefix(name)?.strip_suffix(')');
        let (inner, fallback) = match call("default(").and_then(|arguments| arguments.split_once(',')) {
            Some((inner, fallback)) => (inner, Some(number(fallback)?)),
            None => (call("asFloat(").unwrap_or(subject), None),
        };
        let field = Some(inner.strip_prefix("result")?).filter(|field| *field != "[0]").unwrap_or_default();
        let is_path = field.starts_with('.') && field.chars().all(|c| c.is_ascii_alphanumeric() || "._".contains(c));
        let limit = number(limit)?;
        (field.is_empty() || is_path).then(|| Self::Compare { field: field.to_owned(), fallback, operator, limit })
    }

    /// `None` where it cannot be told. As in Argo, the first part that decides ends the evaluation.
    fn holds(&self, outcome: Outcome) -> Option<bool> {
        let until = |tests: &[Self], decisive: bool| {
            let mut results = tests.iter().map(|test| test.holds(outcome));
            results.find(|result| *result != Some(!decisive)).unwrap_or(Some(!decisive))
        };
        match self {
            Self::Any(tests) => until(tests, true),
            Self::All(tests) => until(tests, false),
            Self::Not(test) => test.holds(outcome).map(|holds| !holds),
            Self::IsEmpty => Some(outcome == Outcome::Empty),
            Self::IsNan => (outcome != Outcome::Empty).then_some(outcome == Outcome::Nan),
            Self::Compare { fallback, operator: (operator, _), limit, .. } => {
                let value = match outcome {
                    Outcome::Empty => (*fallback)?,
                    Outcome::Nan => return Some(*operator == "!="),
                    Outcome::Number => return None,
                };
                Some(match *operator {
                    "!=" => value != *limit,
                    _ if value == *limit => operator.contains('='),
                    _ => operator.starts_with(if value < *limit { '<' } else { '>' }),
                })
            }
        }
    }
}

impl Bounds {
    /// Keeps the numbers for which the test gives `wanted`.
    fn narrow(&mut self, test: &Test, wanted: bool) -> Option<()> {
        match (test, wanted) {
            (Test::Not(test), _) => self.narrow(test, !wanted),
            (Test::All(tests), true) | (Test::Any(tests), false) => {
                tests.iter().try_for_each(|test| self.narrow(test, wanted))
            }
            (Test::All(tests) | Test::Any(tests), _) => {
                let choices: Vec<&Test> =
                    tests.iter().filter(|it| it.holds(Outcome::Number) != Some(!wanted)).collect();
                if let [only] = choices[..] { self.narrow(only, wanted) } else { None }
            }
            (Test::IsEmpty | Test::IsNan, _) => (!wanted).then_some(()),
            (Test::Compare { field, operator: (operator, opposite), limit, .. }, _) => {
                let operator = if wanted { *operator } else { *opposite };
                if operator == "!=" || self.field.replace(field.clone()).is_some_and(|known| known != *field) {
                    return None;
                }
                let bound = Bound { limit: *limit, is_strict: !operator.contains('=') };
                for (known, sign, other_side) in [(&mut self.min, 1.0, '<'), (&mut self.max, -1.0, '>')] {
                    let tightness = |bound: Bound| (sign * bound.limit, bound.is_strict);
                    if !operator.starts_with(other_side) && known.is_none_or(|it| tightness(bound) > tightness(it)) {
                        *known = Some(bound);
                    }
                }
                Some(())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Bound, bounds};

    #[test]
    fn only_a_range_is_taken() {
        let show = |bound: Option<Bound>| {
            bound.map_or("any".to_owned(), |it| format!("{}{}", it.limit, if it.is_strict { " excluded" } else { "" }))
        };
        for (success, failure, wanted) in [
            ("result[0] >= 0.99", "", Some("0.99 to any")),
            ("isNaN(result) || asFloat(result) <= 5 and result >= 1", "", Some("1 to 5")),
            ("", "len(result) > 0 && result[0] > 5", Some("any to 5")),
            ("default(result, 0) < 1", "result < 0", Some("0 to 1 excluded")),
            ("(len(result) == 0 || result[0] <= 5) && !(result[0] >= 5)", "", Some("any to 5 excluded")),
            ("result == 2", "", Some("2 to 2")),
            ("result < 1 || result > 5", "", None),
            ("(result < 1 || result > 5) && result < 9", "", None),
            ("", "result > 1 && result < 5", None),
            ("result[0] * 100 >= 99", "", None),
            ("result.a < 1 && result.b < 1", "", None),
            ("result[1] < 1", "", None),
            ("result == \"ok\"", "", None),
            ("", "", None),
            (&"(".repeat(100_000), "", None),
        ] {
            let found = bounds(success, failure).map(|it| format!("{} to {}", show(it.min), show(it.max)));
            assert_eq!(found.as_deref(), wanted, "{success} / {failure}");
        }
    }

    #[test]
    fn missing_data_is_judged_as_argo_does() {
        for (success, failure, empty_passes, nan_passes) in [
            ("result[0] < 5", "", None, Some(false)),
            ("", "result[0] > 5", None, Some(true)),
            ("result[0] < 5", "result[0] > 9", None, None),
            ("len(result) == 0 || result[0] < 5", "", Some(true), Some(false)),
            ("result[0] < 5 || len(result) == 0", "", None, Some(false)),
            ("len(result) > 0 && result[0] < 5", "", Some(false), Some(false)),
            ("", "len(result) > 0 && result[0] > 5", Some(true), Some(true)),
            ("isNaN(result) || result < 5", "", None, Some(true)),
            ("default(result, 0) < 5", "", Some(true), Some(false)),
            ("default(result, 0) >= 5", "", Some(false), Some(false)),
        ] {
            let found = bounds(success, failure).unwrap();
            assert_eq!((found.empty_passes, found.nan_passes), (empty_passes, nan_passes), "{success} / {failure}");
        }
    }
}
