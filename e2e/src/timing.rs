//! What the benchmarks share.

use std::time::Duration;

pub const HEADER: &str =
    "| Measure (µs) | Direct p50 / p99 | Nave p50 / p99 | Added at p50 | Ratio at p50 |\n|---|---|---|---|---|";
/// Samples that are taken first and thrown away. A new CRD makes the API server slow for its first seconds.
pub const WARM_UP: usize = 10;

#[derive(Default)]
pub struct Samples(pub Vec<Duration>);

impl Samples {
    pub fn microseconds(&self, percentile: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_unstable();
        sorted[(sorted.len() - 1) * percentile / 100].as_secs_f64() * 1e6
    }
}

/// Prints one line of the table under [`HEADER`].
pub fn row(measure: &str, direct: &Samples, nave: &Samples) {
    let [direct_50, direct_99, nave_50, nave_99] =
        [(direct, 50), (direct, 99), (nave, 50), (nave, 99)].map(|(samples, at)| samples.microseconds(at));
    let (added, ratio) = (nave_50 - direct_50, nave_50 / direct_50);
    println!("| {measure} | {direct_50:.0} / {direct_99:.0} | {nave_50:.0} / {nave_99:.0} | {added:.0} | {ratio:.2} |");
}
