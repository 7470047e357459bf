//! What a real master would have spent on the simulated one's work. docs/performance.md has the measurements.

use std::time::Duration;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Spent {
    pub runs: u64,
    /// Summed over all runs.
    pub agents_visited: u64,
    pub offers: u64,
    pub calls: u64,
    pub revives: u64,
    pub tasks: u64,
}

impl Spent {
    pub(crate) fn time(self) -> Duration {
        let micros = [
            (self.runs, 250),
            (self.agents_visited, 6),
            (self.offers, 210),
            (self.calls, 250),
            (self.tasks, 1500),
        ];
        Duration::from_micros(micros.into_iter().map(|(count, each)| count * each).sum())
    }
}
