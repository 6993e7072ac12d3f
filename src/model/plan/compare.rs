//! Compares the canary's bad requests with stable's, by tests that stay valid however often they are looked at.
//!
//! Each test keeps a likelihood ratio that is not expected to grow while its hypothesis holds,
//! so the chance that it ever reaches 1/α is at most α.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::values::span::Span;

/// The chance that a plan's comparisons fail a healthy canary, and that one passes a canary beyond its tolerance.
const RISK: f64 = 0.05;
/// The regressions that are looked for, as multiples of stable's rate.
const RATIOS: [f64; 4] = [1.5, 2.0, 4.0, 8.0];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Compare {
    /// Count requests that take longer than this as bad. For a probe, errors stay bad too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slower_than: Option<Span>,
    /// The canary passes once it is shown to have less than this multiple of stable's rate of bad requests. Default 2.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tolerance: Option<f64>,
    /// It also passes once less than this percentage of its requests is shown to be bad. Default 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub negligible: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tally {
    /// Requests.
    pub total: u32,
    /// The failed or slow ones among them.
    pub bad: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    /// The canary's requests.
    pub canary: Tally,
    /// Stable's requests over the same time.
    pub stable: Tally,
    /// The log-likelihood of 1.5, 2, 4 and 8 times stable's rate, against an equal one.
    pub worse: [f64; 4],
    /// The log-likelihood of an equal rate, against the tolerance.
    pub alike: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conclusion {
    Worse,
    WithinTolerance,
    Negligible,
}

impl Tally {
    pub(crate) fn plus(self, other: Self) -> Self {
        Self { total: self.total.saturating_add(other.total), bad: self.bad.saturating_add(other.bad) }
    }

    fn percent(self) -> f64 {
        100.0 * f64::from(self.bad) / f64::from(self.total.max(1))
    }
}

impl Compare {
    /// Whether `own` is worse than what stable showed at an earlier time. The risk is shared out among `looks`.
    ///
    /// Rates drift with the time of day, so the difference must also be beyond what the comparison tolerates.
    pub(crate) fn is_worse_than_before(&self, own: Tally, before: Tally, looks: u32) -> bool {
        let mut evidence = Evidence::default();
        evidence.add(self, own, before);
        evidence.conclusion(self, looks) == Some(Conclusion::Worse)
            && own.percent() > self.negligible_percent().max(self.tolerated_ratio() * before.percent())
    }

    pub fn tolerated_ratio(&self) -> f64 {
        self.tolerance.unwrap_or(2.0)
    }

    pub fn negligible_percent(&self) -> f64 {
        self.negligible.unwrap_or(1.0)
    }
}

impl Evidence {
    /// Takes in one interval. A bad request is the canary's in proportion to its share of that interval's requests.
    pub fn add(&mut self, compare: &Compare, canary: Tally, stable: Tally) {
        if canary.total > 0 && stable.total > 0 {
            let share = f64::from(canary.total) / (f64::from(canary.total) + f64::from(stable.total));
            let (own, all) = (f64::from(canary.bad), f64::from(canary.bad) + f64::from(stable.bad));
            let likelihood = |ratio: f64| own * ratio.ln() - all * (share * ratio + 1.0 - share).ln();
            self.worse.iter_mut().zip(RATIOS).for_each(|(sum, ratio)| *sum += likelihood(ratio));
            self.alike -= likelihood(compare.tolerated_ratio());
        }
        for (sum, new) in [(&mut self.canary, canary), (&mut self.stable, stable)] {
            *sum = sum.plus(new);
        }
    }

    /// The risk of a false failure is shared out among `comparisons`.
    pub fn conclusion(&self, compare: &Compare, comparisons: u32) -> Option<Conclusion> {
        let mixture = self.worse.iter().map(|sum| sum.exp()).sum::<f64>() / RATIOS.len() as f64;
        // A tenth of the limit, against the limit.
        let limit = compare.negligible_percent() / 100.0;
        let (bad, good) = (f64::from(self.canary.bad), f64::from(self.canary.total.saturating_sub(self.canary.bad)));
        let rare = bad * 0.1f64.ln() + good * ((1.0 - limit / 10.0) / (1.0 - limit)).ln();
        match -RISK.ln() {
            _ if mixture >= f64::from(comparisons) / RISK => Some(Conclusion::Worse),
            enough if rare >= enough => Some(Conclusion::Negligible),
            enough if self.alike >= enough => Some(Conclusion::WithinTolerance),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// Draws the gaps between bad requests, which is quicker than a draw for each request.
    fn draw(rng: &mut Rng, total: u32, rate: f64) -> Tally {
        let gaps = std::iter::repeat_with(|| ((1.0 - rng.f64()).ln() / (1.0 - rate).ln()).floor() + 1.0);
        let places = gaps.scan(0.0, |place, gap| Some((*place += gap, *place).1));
        Tally { total, bad: places.take_while(|place| *place <= total.into()).count() as u32 }
    }

    /// Looks after each interval of 100 requests. Returns the canary's requests at the first conclusion that `ends`.
    fn run(
        seed: u64,
        share: u32,
        rates: impl Fn(u32) -> [f64; 2],
        ends: fn(Conclusion) -> bool,
    ) -> Option<(Conclusion, u32)> {
        let (mut rng, mut evidence, compare) = (Rng::with_seed(seed), Evidence::default(), Compare::default());
        (0..1000).find_map(|look| {
            let [canary, stable] = rates(look);
            evidence.add(&compare, draw(&mut rng, share, canary), draw(&mut rng, 100 - share, stable));
            Some((evidence.conclusion(&compare, 1).filter(|it| ends(*it))?, evidence.canary.total))
        })
    }

    #[test]
    fn at_most_5_percent_of_healthy_canaries_fail_in_1000_looks() {
        for (share, usual, in_bursts) in [(50, 0.01, 0.01), (10, 0.01, 0.01), (50, 0.002, 0.2), (1, 0.05, 0.05)] {
            let rates = |look| [if look % 50 == 0 { in_bursts } else { usual }; 2];
            let failed = (0..2000).filter_map(|seed| run(seed, share, rates, |it| it == Conclusion::Worse)).count();
            println!("share {share}%, rate {usual} with bursts of {in_bursts}: {failed} of 2000 failed");
            assert!((20..=100).contains(&failed), "{failed}");
        }
    }

    #[test]
    fn a_regression_is_caught_and_a_healthy_canary_passes() {
        for (share, ratio, most_requests) in
            [(50, 1.0, 3000), (50, 2.0, 2500), (50, 5.0, 300), (10, 1.0, 2000), (10, 2.0, 1200), (10, 5.0, 120)]
        {
            let mut ends: Vec<_> =
                (0..2000).filter_map(|seed| run(seed, share, |_| [0.01 * ratio, 0.01], |_| true)).collect();
            let right = ends.iter().filter(|(it, _)| (*it == Conclusion::Worse) == (ratio > 1.0)).count();
            ends.sort_by_key(|(_, requests)| *requests);
            let (median, ninth_decile) = (ends[1000].1, ends[1800].1);
            println!(
                "share {share}%, {ratio}x: {right} of 2000 right, after {median} requests, and 9 in 10 by {ninth_decile}"
            );
            assert!(right >= 1860 && median <= most_requests);
        }
    }

    #[test]
    fn a_bake_seldom_fails_a_version_that_is_like_its_predecessor() {
        let compare = Compare::default();
        let fails = |seed, earlier: u32, [before, after]: [f64; 2]| {
            let rng = &mut Rng::with_seed(seed);
            let (before, mut sum) = (draw(rng, earlier, before), Tally::default());
            (0..60).any(|_| {
                let latest = draw(rng, 300, after);
                sum = sum.plus(latest);
                compare.is_worse_than_before(latest, before, 120) || compare.is_worse_than_before(sum, before, 2)
            })
        };
        let count = |earlier, rates| (0..500).filter(|seed| fails(*seed, earlier, rates)).count();
        for (earlier, rate) in [(100, 0.02), (300, 0.015), (3000, 0.01), (300, 0.2)] {
            assert!(count(earlier, [rate; 2]) <= 25, "{earlier} at {rate}");
        }
        assert!(count(3000, [0.01, 0.05]) >= 490);
    }

    #[test]
    fn a_clean_canary_passes_after_332_requests() {
        let after = |total| {
            Evidence { canary: Tally { total, bad: 0 }, ..Evidence::default() }.conclusion(&Compare::default(), 1)
        };
        assert_eq!((after(331), after(332)), (None, Some(Conclusion::Negligible)));
    }
}
