//! Keeps what repeats from flooding the log.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub(crate) const QUIET: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Throttle(Mutex<Option<Instant>>);

impl Throttle {
    /// Runs `log` unless one has run lately.
    pub(crate) fn then(&self, log: impl FnOnce()) {
        let mut last = self.0.lock();
        if last.is_none_or(|last| last.elapsed() >= QUIET) {
            *last = Some(Instant::now());
            drop(last);
            log();
        }
    }
}
