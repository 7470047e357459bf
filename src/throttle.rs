//! Remembers faults for a while.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub(crate) const QUIET: Duration = Duration::from_secs(10);

/// Keeps a fault that repeats from flooding the log.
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

/// When a fault last happened.
#[derive(Default)]
pub(crate) struct LastFault(Mutex<Option<Instant>>);

impl LastFault {
    /// For how long after a fault a framework's leaving is put down to it.
    const MEMORY: Duration = Duration::from_secs(30);

    pub(crate) fn note(&self) {
        *self.0.lock() = Some(Instant::now());
    }

    pub(crate) fn is_recent(&self) -> bool {
        self.0.lock().is_some_and(|at| at.elapsed() < Self::MEMORY)
    }
}
