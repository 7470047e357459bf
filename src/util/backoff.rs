//! A pause that doubles with each failure.

use std::time::{Duration, Instant};

/// A time that grows from `shortest` to `longest`.
#[derive(Clone, Copy)]
pub(crate) struct TimeRange {
    pub shortest: Duration,
    pub longest: Duration,
}

impl TimeRange {
    pub(crate) const fn new(shortest: Duration, longest: Duration) -> Self {
        Self { shortest, longest }
    }

    pub(crate) fn clamp(self, time: Duration) -> Duration {
        time.clamp(self.shortest, self.longest)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Backoff {
    failures: u32,
    until: Option<Instant>,
}

impl Backoff {
    pub(crate) fn after(failures: u32) -> Self {
        Self { failures, until: None }
    }

    pub(crate) fn failures(&self) -> u32 {
        self.failures
    }

    /// What the failures so far have brought the pause to.
    pub(crate) fn pause(&self, range: TimeRange) -> Duration {
        range.shortest.saturating_mul(1 << self.failures.min(16)).min(range.longest)
    }

    pub(crate) fn note_failure(&mut self) {
        self.failures = self.failures.saturating_add(1);
    }

    /// Notes a failure, and begins a pause. A failure during the pause belongs to the one that began it.
    pub(crate) fn extend(&mut self, range: TimeRange, now: Instant) {
        if !self.is_running(now) {
            self.until = Some(now + self.pause(range));
            self.note_failure();
        }
    }

    pub(crate) fn is_running(&self, now: Instant) -> bool {
        self.until.is_some_and(|until| now < until)
    }

    pub(crate) fn until(&self) -> Option<Instant> {
        self.until
    }

    pub(crate) fn clear(&mut self) {
        *self = Self::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_doubles_up_to_the_longest_and_counts_one_failure_for_each_pause() {
        let range = TimeRange::new(Duration::from_secs(1), Duration::from_secs(5));
        let mut backoff = Backoff::default();
        let mut now = Instant::now();
        for expected in [1, 2, 4, 5, 5] {
            backoff.extend(range, now);
            backoff.extend(range, now);
            let until = backoff.until().unwrap();
            assert_eq!((until - now).as_secs(), expected);
            now = until;
        }
        assert_eq!(Backoff::after(u32::MAX).pause(range), range.longest);
    }
}
