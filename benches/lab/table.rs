//! Samples, and the rows that report them.

use std::time::{Duration, Instant};

#[derive(Clone, Default)]
pub struct Samples(pub Vec<f64>);

impl Samples {
    pub fn add(&mut self, took: Duration) {
        self.0.push(took.as_secs_f64() * 1000.0);
    }

    pub fn time<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let (began, result) = (Instant::now(), work());
        self.add(began.elapsed());
        result
    }

    /// By nearest rank.
    pub fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[(sorted.len() * percent).div_ceil(100).max(1) - 1]
    }

    pub fn median(&self) -> f64 {
        self.percentile(50)
    }

    /// The median, with the quartiles.
    pub fn spread(&self, unit: &str) -> String {
        let [low, middle, high] = [25, 50, 75].map(|percent| figure(self.percentile(percent)));
        let middle = format!("{middle} {unit}");
        if self.0.len() == 1 { middle } else { format!("{} ({low}-{high})", middle.trim_end()) }
    }

    pub fn in_seconds(&self) -> Self {
        Self(self.0.iter().map(|millis| millis / 1000.0).collect())
    }
}

pub fn figure(value: f64) -> String {
    format!("{value:.*}", usize::from(value < 100.0))
}

pub fn heading() {
    println!("| What | Rollgate | Baseline | Ratio |\n|---|---|---|---|");
}

pub fn plain(what: &str, measured: &str) {
    println!("| {what} | {measured} | | |");
}

pub fn medians(what: &str, unit: &str, ours: &Samples, baseline: &Samples) {
    let ratio = ours.median() / baseline.median();
    println!("| {what} | {} | {} | {ratio:.2} |", ours.spread(unit), baseline.spread(unit));
}

pub fn tails(what: &str, ours: &Samples, baseline: &Samples) {
    let [ours, baseline] = [ours, baseline].map(|samples| samples.percentile(99));
    println!("| {what}, p99 | {} ms | {} ms | {:.2} |", figure(ours), figure(baseline), ours / baseline);
}
