//! Compares the canary's errors with stable's.
//!
//! Every program logs a rare error now and then, so one line that stable lacks shows little. If both sides behave alike,
//! each occasion of an error falls to the canary with its share of the time that was read. A new error fails once it is
//! too unlikely that all of its occasions did.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{
    patterns::{Group, Print},
    sample::{Excerpt, Sample},
};
use crate::model::{
    analysis::Verdict,
    json::one_line,
    logs::{KnownError, KnownErrors, Logs},
    span::Span,
};

const RISK: f64 = 0.001;
/// With next to nothing of stable's log, an error that goes on must still fail in the end.
const LARGEST_SHARE: f64 = 0.9;
/// A known error fails at this multiple of stable's peak, and this many lines more.
const FAR_MORE: u32 = 5;
const MOST_KNOWN: usize = 200;
/// Lines that are this close are one occasion, since errors come in bursts.
const OCCASION: Span = Span::seconds(1);
/// For so long after its start, a program logs what it never logs again.
const STARTUP: Span = Span::seconds(30);

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub result: Verdict,
    pub message: String,
    /// The lines of errors that stable does not have.
    pub new_lines: u32,
}

/// The index of its sample, and its time.
type Line = (usize, Timestamp);
/// An error that stable has too, with stable's peak.
type Familiar = (Group<Line>, u32);

fn groups(samples: &[Sample]) -> impl Iterator<Item = Group<Line>> {
    samples.iter().enumerate().flat_map(|(index, sample)| {
        sample.errors.iter().map(move |(pattern, times)| Group {
            pattern: pattern.clone(),
            print: Print::of(pattern),
            lines: times.iter().map(|at| (index, *at)).collect(),
        })
    })
}

fn number(count: usize) -> u32 {
    u32::try_from(count).unwrap_or(u32::MAX)
}

/// The most lines of one sample within any `window`.
fn peak(mut lines: Vec<Line>, window: Span) -> Vec<Line> {
    lines.sort();
    let within = |(index, (sample, at)): (usize, &Line)| {
        index..lines.partition_point(|line| *line <= (*sample, window.after(*at)))
    };
    lines[lines.iter().enumerate().map(within).max_by_key(|range| range.len()).unwrap_or(0..0)].to_vec()
}

/// Sums up stable's samples. Peaks are counted over as long as the canary has run, and at least over `interval`.
pub fn learn(stable: &[Sample], canary: &[Sample], interval: Span) -> KnownErrors {
    let recent = || stable.iter().filter(|it| it.excerpt != Excerpt::Beginning);
    // A talkative container's sample covers far less time than a quiet one's, and its rare errors are the ones that are missed.
    let shortest = recent().map(|it| it.span).min().unwrap_or_default();
    let window = canary.iter().map(|it| it.span).fold(interval, Span::max).min(shortest).max(OCCASION);
    let mut all = Vec::new();
    groups(stable).for_each(|group| group.join(&mut all));
    all.sort_by_key(|group| std::cmp::Reverse(group.lines.len()));
    let known =
        |group: Group<Line>| KnownError { words: group.print.text(), peak: number(peak(group.lines, window).len()) };
    KnownErrors {
        seconds: number(recent().count()).saturating_mul(shortest.duration().as_secs().try_into().unwrap_or(u32::MAX)),
        window,
        has_start: stable.iter().any(|it| it.has_start),
        patterns: all.into_iter().take(MOST_KNOWN).map(known).collect(),
    }
}

pub fn judge(rule: &Logs, canary: &[Sample], known: &KnownErrors, (interval, now): (Span, Timestamp)) -> Finding {
    let case = Case { canary, known, span: canary.iter().map(|it| it.span).max().unwrap_or_default() };
    let (familiar, mut new) = case.sort_out();
    new.sort_by_key(|group| std::cmp::Reverse((group.lines.len(), group.pattern.len())));
    let new_lines = number(new.iter().map(|group| group.lines.len()).sum());
    let finding = |result, message| Finding { result, message, new_lines };
    let quote = |group: &Group<Line>| {
        let count = group.lines.len();
        format!("in {count} line{}: {}", if count == 1 { "" } else { "s" }, one_line(&group.pattern, 200))
    };
    let is_certain = |group: &&Group<Line>| match rule.min_lines {
        Some(least) => number(case.counted(group).count()) >= least,
        None => case.chance_of(case.occasions(case.counted(group)).len()) < RISK,
    };
    if let Some(group) = new.iter().find(is_certain) {
        return finding(Verdict::Failed, format!("the new pods log an error that stable does not, {}", quote(group)));
    }
    for (group, usual) in &familiar {
        let lines = peak(case.counted(group).collect(), known.window);
        let own = number(lines.len());
        if own >= usual.saturating_add(1).saturating_mul(FAR_MORE) && case.chance_of(case.excess(lines, *usual)) < RISK
        {
            let (window, pattern) = (Span::seconds(known.window.duration().as_secs()), one_line(&group.pattern, 200));
            let rates = format!("{own} times in {window}, and a stable one at most {usual}");
            return finding(Verdict::Failed, format!("a new pod logs a known error {rates}: {pattern}"));
        }
    }
    let lines: usize = canary.iter().map(|it| it.lines).sum();
    match (new.iter().find(|group| case.may_go_on(group, interval, now)), new.first()) {
        _ if lines == 0 => finding(Verdict::NoData, "the new pods have logged nothing".into()),
        (Some(group), _) => {
            finding(Verdict::Inconclusive, format!("watching whether a new error goes on, {}", quote(group)))
        }
        (_, Some(group)) => finding(Verdict::Passed, format!("a new error is too rare to count, {}", quote(group))),
        _ if !canary.iter().any(|it| it.has_levels) => {
            let limit = "none has a level, so only a stack trace could fail this check";
            finding(Verdict::Passed, format!("{lines} lines have no error that stable lacks, but {limit}"))
        }
        _ => finding(Verdict::Passed, format!("{lines} lines have no error that stable lacks")),
    }
}

struct Case<'a> {
    canary: &'a [Sample],
    known: &'a KnownErrors,
    span: Span,
}

impl Case<'_> {
    /// The canary's errors that stable has too, and the others.
    ///
    /// Lines are looked up before they are grouped, so that a new error cannot hide behind a known one that resembles it.
    fn sort_out(&self) -> (Vec<Familiar>, Vec<Group<Line>>) {
        let known: Vec<_> = self.known.patterns.iter().map(|it| (Print::parse(&it.words), it.peak)).collect();
        let (mut by_known, mut rest): (Vec<Vec<Group<Line>>>, _) =
            (known.iter().map(|_| Vec::new()).collect(), Vec::new());
        for group in groups(self.canary) {
            let place = known.iter().zip(&mut by_known).find(|((print, _), _)| print.covers(&group.print));
            group.join(place.map_or(&mut rest, |(_, groups)| groups));
        }
        let with_peaks = by_known.into_iter().zip(&known).map(|(groups, (_, peak))| (groups, *peak));
        let mut familiar: Vec<_> =
            with_peaks.flat_map(|(all, peak)| all.into_iter().map(move |it| (it, peak))).collect();
        let mut new = Vec::new();
        for group in rest {
            let peaks = known.iter().filter(|(print, _)| print.overlaps(&group.print)).map(|(_, peak)| *peak);
            match peaks.reduce(u32::saturating_add) {
                Some(peak) => familiar.push((group, peak)),
                None => new.push(group),
            }
        }
        (familiar, new)
    }

    /// Without the lines of a start, if there is no start of stable to hold them against.
    fn counted<'g>(&'g self, group: &'g Group<Line>) -> impl Iterator<Item = Line> + 'g {
        let is_starting =
            |(index, at): &Line| self.canary.get(*index).is_some_and(|it| *at < STARTUP.after(it.started));
        group.lines.iter().copied().filter(move |line| self.known.has_start || !is_starting(line))
    }

    /// The number of lines in each.
    fn occasions(&self, lines: impl Iterator<Item = Line>) -> Vec<u32> {
        // A flood fills its sample within seconds.
        let is_flood = self.canary.iter().any(|it| it.excerpt == Excerpt::End);
        let length = if is_flood { OCCASION.min(self.span.divided_by(100)) } else { OCCASION };
        let millis = i64::try_from(length.duration().as_millis()).unwrap_or(1).max(1);
        let mut sizes = BTreeMap::<i64, u32>::new();
        lines.for_each(|(_, at)| *sizes.entry(at.as_millisecond() / millis).or_default() += 1);
        sizes.into_values().collect()
    }

    /// The fewest occasions that account for all lines beyond `usual`. One large burst can fall to either side.
    fn excess(&self, lines: Vec<Line>, usual: u32) -> usize {
        let (mut sizes, mut sum) = (self.occasions(lines.into_iter()), 0);
        sizes.sort();
        let is_beyond = |size: &u32| {
            sum += size;
            sum > usual
        };
        sizes.into_iter().filter(is_beyond).count()
    }

    /// That a canary which behaves like stable has these many occasions of some error to itself. Each rare one of stable hints at more.
    fn chance_of(&self, occasions: usize) -> f64 {
        let own = self.span.max(OCCASION).duration().as_secs_f64() * self.canary.len() as f64;
        let share = (own / (own + f64::from(self.known.seconds))).min(LARGEST_SHARE);
        let rare = self.known.patterns.iter().filter(|it| it.peak == 1).count();
        (1 + rare) as f64 * share.powf(occasions as f64)
    }

    /// Whether it is too early to say that a new error has stopped.
    fn may_go_on(&self, group: &Group<Line>, interval: Span, now: Timestamp) -> bool {
        let times = || group.lines.iter().map(|(_, at)| *at);
        let (Some(first), Some(last)) = (times().min(), times().max()) else { return false };
        let silence = Span::between(last, now);
        match self.occasions(group.lines.iter().copied()).len() as u64 {
            // Single lines must not hold up for ever a program that always has some.
            1 => silence < interval && self.span.divided_by(3) < interval.max(STARTUP.divided_by(3)),
            count => silence < interval || silence.divided_by(3) < Span::between(first, last).divided_by(count - 1),
        }
    }
}
